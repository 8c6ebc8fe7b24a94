package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// These tests show what a fetch.Copy does for a pool, through faults that the conformance suite cannot cause.

// onNextWrite gives the host's next Produce request a fate.
func (w *world) onNextWrite(fate brokermodel.Fate) {
	var met atomic.Bool
	w.west.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
		if _, produce := call.Request.(*kmsg.ProduceRequest); produce && !met.Swap(true) {
			return fate
		}
		return brokermodel.Fate{}
	})
}

func TestOffsetsAreIdenticalUntilTheFirstGap(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.east.Append(orders, w.records(3)...)
		h := w.runPlain()
		before := h.partition().OffsetsIdentical
		w.transact(w.east)
		settle()
		if w.assertCopied(h, w.east, w.west); !before || h.partition().OffsetsIdentical {
			w.t.Errorf("identical before the gap: %t, and after it: %t", before, h.partition().OffsetsIdentical)
		}
	})
}

func TestPassingFaultsAndChangesOfPoolLoseAndRepeatNothing(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				h, random := w.runPlain(), rand.New(rand.NewPCG(seed, 0))
				faults := []func(){
					func() { moveLeader(w.east) },
					func() { moveLeader(w.west) },
					func() { w.onNextWrite(brokermodel.Fate{DropReply: true}) },
					func() { w.onNextWrite(brokermodel.Fate{DropReply: true, Silent: true}) },
					func() { w.onNextWrite(brokermodel.Fate{DropRequest: true}) },
					func() { w.store.down.Store(!w.store.down.Load()) },
					// Until the pool has seen that the log has lost its tail, a write would be a divergence.
					func() { w.west.ElectUnclean(orders, 2); settle() },
					func() { h.stop(); h = w.runPlain() },
					func() { h.stop(); h = w.run(w.east, w.west) },
				}
				for range 12 {
					fault := random.IntN(len(faults))
					w.t.Log("fault", fault)
					faults[fault]()
					w.transact(w.east)
					w.east.Append(orders, w.records(random.IntN(2)+1)...)
					time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
				}
				w.store.down.Store(false)
				time.Sleep(90 * time.Second)
				w.assertCopied(h, w.east, w.west)
			})
		})
	}
}

var seeds = flag.Int("seeds", 3, "the number of random histories")

func TestNothingIsWrittenAfterAGapThatCannotBeStored(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.transact(w.east)
		h := w.runPlain()
		end := w.west.State(orders).End
		w.store.down.Store(true)
		w.transact(w.east)
		w.transact(w.east)
		settle()
		if _, known := h.partition().Lag(); known || w.west.State(orders).End != end || !strings.Contains(h.partition().Fault, "the store is down") {
			w.t.Errorf("the log has grown from %d to %d, and the status says %v", end, w.west.State(orders).End, h.partition())
		}
	})
}

func TestAGroupIsPlacedRightAmongThousandsOfGaps(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		for range 1500 {
			w.transact(w.east)
		}
		w.east.CommitOffset("billing", orders, w.east.Committed(orders, 0)[701].Offset)
		w.runPlain().stop()
		h := w.runPlain()
		w.assertCopied(h, w.east, w.west)
		if got := w.west.GroupOffset("billing", orders); got != 701 {
			w.t.Errorf("the group stands at %d, want 701", got)
		}
	})
}

func TestAnUncleanElectionOnTheSourceHaltsUntilAPolicyIsChosen(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.transact(w.east)
		w.east.Append(orders, w.records(1)...)
		w.east.Append(orders, w.records(2)...)
		h := w.runPlain()
		w.east.ElectUnclean(orders, 2)
		w.east.Append(orders, w.records(4)...)
		settle()
		w.assertFailed(h, mirror.ErrDiverged, "")
		ctx, admin := w.admin()
		_, err := admin.Recover(ctx, "dr", mirror.UsingPolicy(mirror.Append))
		mirrortest.Must(w.t, "recover", err)
		settle()
		w.assertCaughtUp(h)
		if got, end := h.partition().Stranded, w.west.State(orders).End; len(got) != 1 || got[0] != (mirror.Range{From: 3, To: 5}) || end != 9 {
			w.t.Errorf("%v is stranded in a log that ends at %d, want 3-4 and 9", got, end)
		}
	})
}

func TestWhatTheSourceDropsUnreadIsLost(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.east.Append(orders, w.records(3)...)
		h := w.runPlain()
		w.east.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			_, fetch := call.Request.(*kmsg.FetchRequest)
			return brokermodel.Fate{DropRequest: fetch}
		})
		settle()
		w.east.Append(orders, w.records(4)...)
		w.east.Append(orders, w.records(2)...)
		w.east.Trim(orders, 7)
		w.east.SetHook("host", nil)
		settle()
		if w.assertCaughtUp(h); fmt.Sprint(h.partition().Lost) != "[3-6]" || w.west.State(orders).End != 5 {
			w.t.Errorf("%v is lost, and the log ends at %d", h.partition().Lost, w.west.State(orders).End)
		}
	})
}

func TestHistoryThatIsLeftOutIsNotLost(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.east.Append(orders, w.records(3)...)
		h := w.runPlain(mirror.WithStartPosition(mirror.StartPosition{Latest: true}))
		w.east.Append(orders, w.records(2)...)
		settle()
		if w.assertCaughtUp(h); len(h.partition().Lost) > 0 || w.west.State(orders).End != 2 {
			w.t.Errorf("%v is lost, and the log ends at %d", h.partition().Lost, w.west.State(orders).End)
		}
	})
}

func TestATombstoneThatMayHaveBeenMissedHalts(t *testing.T) {
	for name, away := range map[string]time.Duration{"in time": time.Minute, "too late": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "3600000"}, func(w *world) {
				w.east.Append(orders, w.records(3)...)
				w.runPlain().stop()
				w.east.Append(orders, brokermodel.Record{Key: []byte("1"), Value: []byte("replaced")})
				w.east.Append(orders, brokermodel.Record{Key: []byte("1")})
				w.east.Append(orders, w.records(1)...)
				w.east.Compact(orders)
				time.Sleep(away)
				w.east.Compact(orders)
				if h := w.runPlain(); away < time.Hour {
					w.assertCaughtUp(h)
				} else {
					w.assertFailed(h, mirror.ErrDiverged, "keeps tombstones")
				}
			})
		})
	}
}

func TestAStopFencesAWriteThatIsStillOnItsWay(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.transact(w.east)
		w.runPlain()
		position := w.east.State(orders).End
		w.west.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			if _, produce := call.Request.(*kmsg.ProduceRequest); produce {
				return brokermodel.Fate{DelayRequest: 2 * time.Minute}
			}
			return brokermodel.Fate{}
		})
		w.east.Append(orders, w.records(2)...)
		time.Sleep(time.Second)
		ctx, admin := w.admin()
		report, err := admin.Stop(ctx, "dr")
		mirrortest.Must(w.t, "stop", err)
		time.Sleep(3 * time.Minute)
		if p, copies := report.Topics[0].Partitions[0], w.west.Committed(orders, 0); p.Position != position || p.End != 2 || len(copies) != 2 {
			w.t.Errorf("the report says %+v, want position %d, and the destination has %d records", p, position, len(copies))
		}
	})
}

func TestAStopFencesTheWriteOfAProducerThatWasGivenUp(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.transact(w.east)
		w.runPlain()
		w.west.SetHook("host", holdingFirstProducer())
		w.east.Append(orders, w.records(2)...)
		time.Sleep(45 * time.Second)
		before := len(w.west.Committed(orders, 0))
		ctx, admin := w.admin()
		_, err := admin.Stop(ctx, "dr")
		mirrortest.Must(w.t, "stop", err)
		time.Sleep(3 * time.Minute)
		if after := len(w.west.Committed(orders, 0)); before != 4 || after != 4 {
			w.t.Errorf("the destination has %d records at the stop and %d later, want 4", before, after)
		}
	})
}

// holdingFirstProducer delays every batch of the first producer that it sees.
func holdingFirstProducer() func(brokermodel.Call) brokermodel.Fate {
	var first atomic.Pointer[int64]
	return func(call brokermodel.Call) brokermodel.Fate {
		var batch kmsg.RecordBatch
		if produce, is := call.Request.(*kmsg.ProduceRequest); is && batch.ReadFrom(produce.Topics[0].Partitions[0].Records) == nil {
			if first.CompareAndSwap(nil, &batch.ProducerID); *first.Load() == batch.ProducerID {
				return brokermodel.Fate{DelayRequest: 2 * time.Minute}
			}
		}
		return brokermodel.Fate{}
	}
}

func TestAStopWithNoHostAndNoSourceFindsAWriteThatGotNoAnswer(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.transact(w.east)
		h := w.runPlain()
		w.west.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			_, produce := call.Request.(*kmsg.ProduceRequest)
			return brokermodel.Fate{DropReply: produce, Silent: produce}
		})
		aborted := w.east.Begin("aborter")
		aborted.Append(orders, w.records(2)...)
		w.east.Append(orders, w.records(1)...)
		position := w.east.State(orders).End
		aborted.Abort()
		time.Sleep(time.Second)
		h.stop()
		w.east.Close()
		ctx, admin := w.admin()
		report, err := admin.Stop(ctx, "dr")
		mirrortest.Must(w.t, "stop", err)
		if p := report.Topics[0].Partitions[0]; p.Position != position || p.End != 3 || p.PositionEstimated {
			w.t.Errorf("the report says %+v, want position %d and end 3", p, position)
		}
	})
}

func TestEitherPoolFailsBack(t *testing.T) {
	for name, pool := range map[string]fetch.Factory{"built-in": fetch.NewPool, "plain": NewPool} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				w.transact(w.east)
				w.transact(w.east)
				w.runPlain()
				ctx, admin := w.admin()
				_, err := admin.Reverse(ctx, "dr", mirror.Cluster(w.east.ClientOpts("admin")...))
				mirrortest.Must(w.t, "reverse", err)
				w.transact(w.west)
				w.transact(w.west)
				w.west.CommitOffset("billing", orders, w.west.Committed(orders, 0)[6].Offset)
				h := w.run(w.west, w.east, mirror.WithPool(pool))
				w.assertCopied(h, w.west, w.east)
				if got, want := w.east.GroupOffset("billing", orders), w.east.Committed(orders, 0)[6].Offset; got != want || h.partition().OffsetsIdentical {
					w.t.Errorf("the group stands at %d, want %d, and the status says %+v", got, want, h.partition())
				}
			})
		})
	}
}

func TestTheAtomicSetIsRefused(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.transact(w.east)
		w.assertFailed(w.runPlain(mirror.WithAtomicTopics(orders.Topic)), mirror.ErrRefused, "atomic set")
	})
}

func TestNoRecordTakesThePlaceOfOneThatIsTooLarge(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		h := w.runPlain()
		w.east.Append(orders, w.records(1)[0], brokermodel.Record{Value: make([]byte, 2<<20)}, w.records(1)[0])
		settle()
		if w.assertFailed(h, mirror.ErrRefused, "MESSAGE_TOO_LARGE"); w.west.State(orders).End != 1 {
			w.t.Errorf("the log ends at %d, want 1", w.west.State(orders).End)
		}
	})
}

func TestMisuseOfACopyIsRefused(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.east.Append(orders, w.records(3)...)
		var config fetch.Config
		w.run(w.east, w.west, mirror.WithPool(func(ctx context.Context, given fetch.Config) (fetch.Pool, error) {
			config = given
			return NewPool(ctx, given)
		})).stop()
		ctx := w.t.Context()
		config.Held = func() bool { return true }
		tracker, err := fetch.NewTracker(ctx, config)
		mirrortest.Must(w.t, "make a tracker", err)
		defer tracker.Close()
		c := tracker.Track(fetch.Task{TopicPartition: mirror.TopicPartition(orders)})
		expect := func(err error, phrase string) {
			w.t.Helper()
			if err == nil || !strings.Contains(err.Error(), phrase) {
				w.t.Errorf("got %v, want an error with %q", err, phrase)
			}
		}
		var producer *kgo.Client
		resume := func(options ...kgo.Opt) error {
			producer, err = kgo.NewClient(append(w.west.ClientOpts("producer"), options...)...)
			mirrortest.Must(w.t, "make a producer", err)
			w.t.Cleanup(producer.Close)
			_, err := c.Resume(ctx, producer)
			return err
		}
		manual, stops := kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected()
		expect(c.Write(ctx, nil), "needs a Resume")
		expect(resume(stops), "ManualPartitioner")
		expect(resume(manual), "StopProducerOnDataLossDetected")
		expect(resume(manual, stops, kgo.DisableIdempotentWrite()), "must not have")
		expect(resume(manual, stops, kgo.TransactionalID("x")), "must not have")
		w.east.Append(orders, w.records(2)...)
		for phrase, record := range map[string]*kgo.Record{
			"consumed offset 2": {Topic: orders.Topic, Offset: 2}, "consumed offset 5": {Topic: orders.Topic, Offset: 5},
			"consumed other-0": {Topic: "other", Offset: 3}, "leader epoch 9": {Topic: orders.Topic, Offset: 3, LeaderEpoch: 9},
		} {
			mirrortest.Must(w.t, "resume", resume(manual, stops))
			expect(c.Write(ctx, []*kgo.Record{record}), phrase)
		}
		if end := w.west.State(orders).End; end != 3 {
			w.t.Errorf("the log ends at %d, want 3", end)
		}
		mirrortest.Must(w.t, "resume", resume(manual, stops))
		next := w.east.Committed(orders, 3)[0]
		mirrortest.Must(w.t, "write", c.Write(ctx, []*kgo.Record{{Topic: orders.Topic, Offset: 3, Key: next.Key, Value: next.Value, Timestamp: time.UnixMilli(next.Timestamp)}}))
		_, err = c.Resume(ctx, producer)
		expect(err, "resume with a new one")
	})
}
