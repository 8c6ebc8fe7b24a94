package mirror_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

var busy = brokermodel.TopicPartition{Topic: "busy"}

var withSmallBatches = mirrortest.WithBatchLimit(1000)

// backlog is 30 batches of one record each.
func (r race) backlog() {
	mirrortest.Must(r.t, "create the topic", r.source.CreateTopic(busy.Topic, 1, nil))
	for i := range 30 {
		r.source.Append(busy, brokermodel.Record{Key: fmt.Append(nil, i), Value: make([]byte, 600)})
	}
}

// onBatchInFlight gives the nth request that does not wait for the replicas a fate, and counts those requests.
func (r race) onBatchInFlight(nth int64, fate func() brokermodel.Fate) *atomic.Int64 {
	seen := new(atomic.Int64)
	r.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
		if produce, is := call.Request.(*kmsg.ProduceRequest); is && produce.Acks == 1 && seen.Add(1) == nth {
			return fate()
		}
		return brokermodel.Fate{DelayRequest: time.Millisecond}
	})
	return seen
}

func TestAFaultAmongBatchesInFlightLosesAndRepeatsNothing(t *testing.T) {
	for name, fate := range map[string]func(race) brokermodel.Fate{
		"lost request": func(race) brokermodel.Fate { return brokermodel.Fate{DropRequest: true} },
		"lost reply":   func(race) brokermodel.Fate { return brokermodel.Fate{DropReply: true} },
		"late": func(r race) brokermodel.Fate {
			r.destination.Disconnect("host")
			return brokermodel.Fate{DelayRequest: 5 * time.Second}
		},
		"new leader": func(r race) brokermodel.Fate {
			r.destination.MoveLeader(busy, r.destination.State(busy).Leader%3+1)
			return brokermodel.Fate{}
		},
	} {
		for nth := range int64(4) {
			t.Run(fmt.Sprint(name, nth), func(t *testing.T) {
				onModel(t, func(t *testing.T, r race) {
					r.backlog()
					seen := r.onBatchInFlight(1+3*nth, func() brokermodel.Fate { return fate(r) })
					m, _ := r.run(withSmallBatches)
					copied := r.destination.Committed(busy, 0)
					if standing := m.Status().Standing(); seen.Load() <= 3*nth || len(copied) != 30 || !standing.LagKnown {
						t.Fatalf("after %d such requests there are %d records, and the status is %+v", seen.Load(), len(copied), standing)
					}
					for i, record := range copied {
						if string(record.Key) != fmt.Sprint(i) || record.Offset != int64(i) {
							t.Errorf("offset %d has record %s", record.Offset, record.Key)
						}
					}
				})
			})
		}
	}
}

func TestAForeignWriteBeforeBatchesInFlightIsFoundWithoutTheirHost(t *testing.T) {
	for _, stops := range []bool{false, true} {
		t.Run(fmt.Sprint("by a stop ", stops), func(t *testing.T) {
			onModel(t, func(t *testing.T, r race) {
				r.backlog()
				dying, kill := r.cutOff()
				var foreign atomic.Int64
				r.onBatchInFlight(2, func() brokermodel.Fate {
					foreign.Store(r.destination.Append(busy, value()))
					kill()
					return brokermodel.Fate{}
				})
				_, stop := dying.run(withSmallBatches)
				if stop(); int64(len(r.destination.Committed(busy, 0))) < foreign.Load()+4 {
					t.Fatal("too few batches have followed the foreign one")
				}
				if stops {
					if got := r.stop().Topics[0].Partitions[0].Position; got != foreign.Load() {
						t.Errorf("the position is %d, and the foreign record at %d", got, foreign.Load())
					}
					return
				}
				m, _ := r.run()
				if failure := m.Status().Partitions[0].Failure; failure == nil || !errors.Is(failure, mirror.ErrForeignWrite) || failure.Offset != foreign.Load() {
					t.Errorf("the failure is %v, and the foreign record at %d", failure, foreign.Load())
				}
			})
		})
	}
}

func TestABatchThatGoesWithItsLeaderIsSentAgainBeforeItsMarker(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		mirrortest.Must(t, "create the topic", r.source.CreateTopic(busy.Topic, 1, nil))
		for range 6 {
			transaction := r.source.Begin("writer")
			transaction.Append(busy, value())
			transaction.Commit()
		}
		var held, moved atomic.Bool
		r.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			if produce, is := call.Request.(*kmsg.ProduceRequest); is && produce.Acks == 1 && !held.Swap(true) {
				r.destination.HoldReplication(busy)
			} else if call.Request.Key() == kmsg.WriteTxnMarkers.Int16() && held.Load() && !moved.Swap(true) {
				r.destination.MoveLeader(busy, r.destination.State(busy).Leader%3+1)
				r.destination.ResumeReplication(busy)
			}
			return brokermodel.Fate{}
		})
		r.run()
		copied := r.destination.Committed(busy, 0)
		if !moved.Load() || len(copied) != 6 || copied[1].Offset != 2 || copied[5].Offset != 10 {
			t.Errorf("moved is %t, and the copy is %+v", moved.Load(), copied)
		}
	})
}
