package mirror_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// These are orders of events that a random seed seldom finds. They run on the broker model and a fake clock.

var racedPartition = brokermodel.TopicPartition{Topic: "t"}

type race struct {
	t                   *testing.T
	source, destination *brokermodel.Cluster
	store               coordinator.Store
}

func newRace(t *testing.T) race {
	r := race{
		t, brokermodel.New(brokermodel.Options{Name: "east", Brokers: 3}), brokermodel.New(brokermodel.Options{Name: "west", Brokers: 3}),
		coordinator.NewMemoryStore(),
	}
	t.Cleanup(r.source.Close)
	t.Cleanup(r.destination.Close)
	mirrortest.Must(t, "create the topic", r.source.CreateTopic(racedPartition.Topic, 1, map[string]string{"cleanup.policy": "compact"}))
	r.write("first")
	return r
}

func (r race) write(keys ...string) {
	var records []brokermodel.Record
	for _, key := range keys {
		records = append(records, brokermodel.Record{Key: []byte(key), Value: []byte("value")})
	}
	r.source.Append(racedPartition, records...)
}

// settle takes only fake time.
func settle() { time.Sleep(20 * time.Second) }

func (r race) run(options ...mirror.Option) (m *mirror.Mirror, stop func()) {
	m, err := mirror.New("dr", mirror.Cluster(r.source.ClientOpts("host")...), mirror.Cluster(r.destination.ClientOpts("host")...),
		append(options, mirror.WithStore(r.store))...)
	mirrortest.Must(r.t, "make the mirror", err)
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() { done <- m.Run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); <-done })
	r.t.Cleanup(stop)
	settle()
	return m, stop
}

func (r race) admin() (context.Context, *mirror.Admin) {
	admin, err := mirror.NewAdmin(mirror.Cluster(r.destination.ClientOpts("admin")...), mirror.WithStore(r.store))
	mirrortest.Must(r.t, "make an admin", err)
	r.t.Cleanup(admin.Close)
	ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Minute)
	r.t.Cleanup(cancel)
	return ctx, admin
}

func moveLeader(cluster *brokermodel.Cluster, times int) {
	for range times {
		cluster.MoveLeader(racedPartition, cluster.State(racedPartition).Leader%3+1)
	}
}

func keysIn(cluster *brokermodel.Cluster) (keys []string) {
	for _, record := range cluster.Committed(racedPartition, 0) {
		keys = append(keys, string(record.Key))
	}
	return keys
}

// holdNextBatch has it land after the host has given it up and aligned, and before the host has fetched its records again.
func (r race) holdNextBatch(meanwhile func()) (held *atomic.Bool) {
	held = new(atomic.Bool)
	r.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
		if _, produce := call.Request.(*kmsg.ProduceRequest); !produce || held.Swap(true) {
			return brokermodel.Fate{}
		}
		meanwhile()
		time.AfterFunc(10*time.Millisecond, func() { r.destination.Disconnect("host") })
		r.source.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			if fetch, ok := call.Request.(*kmsg.FetchRequest); ok && fetch.MaxWaitMillis > 0 && fetch.SessionEpoch >= 0 {
				return brokermodel.Fate{DelayReply: 5 * time.Second}
			}
			return brokermodel.Fate{}
		})
		time.AfterFunc(10*time.Second, func() { r.source.SetHook("host", nil) })
		return brokermodel.Fate{DelayRequest: 2 * time.Second}
	})
	return held
}

func TestALateBatchIsPlacedRightThoughALeaderEpochHasChanged(t *testing.T) {
	changes := map[string]func(race){
		"source":      func(r race) { moveLeader(r.source, 1) },
		"destination": func(r race) { moveLeader(r.destination, 3) },
	}
	for side, change := range changes {
		for _, translated := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/translated=%t", side, translated), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newRace(t)
					var options []mirror.Option
					if translated {
						options = append(options, mirror.WithTranslatedTopics(racedPartition.Topic))
					}
					_, stop := r.run(options...)
					stop()
					// The batch begins a leader epoch, and in the translated copy a segment begins inside it.
					moveLeader(r.source, 1)
					r.write("second", "last", "last", "last")
					r.source.Compact(racedPartition)
					held := r.holdNextBatch(func() { change(r) })

					m, _ := r.run(options...)
					settle()

					if got, want := keysIn(r.destination), []string{"first", "second", "last"}; !held.Load() || !slices.Equal(got, want) || !m.Status().CaughtUp() {
						t.Errorf("the copy has %q, want %q (held: %t), and status says %+v", got, want, held.Load(), m.Status().Partitions)
					}
				})
			})
		}
	}
}

// hearOnlyTheLeader keeps the other brokers from telling an admin in time who leads.
func hearOnlyTheLeader(cluster *brokermodel.Cluster, drop ...kmsg.Key) {
	leader := cluster.State(racedPartition).Leader
	cluster.SetHook("admin", func(call brokermodel.Call) brokermodel.Fate {
		key := kmsg.Key(call.Request.Key())
		if key == kmsg.Metadata && call.Broker != leader {
			return brokermodel.Fate{DelayReply: 6 * time.Second}
		}
		return brokermodel.Fate{DropRequest: slices.Contains(drop, key)}
	})
}

func assertWarns(t *testing.T, report mirror.FailoverReport, mention string) {
	t.Helper()
	if warnings := report.Topics[0].Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], mention) {
		t.Errorf("the warnings are %q, want one about %q", warnings, mention)
	}
}

func TestAPromotionThatHeardOneBrokerStillWarnsWhenItIsRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRace(t)
		r.run()
		ctx, admin := r.admin()
		cutOff := mirror.OnStep(func(step mirror.Step) {
			if step.Name == "making the topics writable" {
				hearOnlyTheLeader(r.source)
			}
		})
		for _, options := range [][]mirror.ActionOption{{cutOff}, nil} {
			report, err := admin.Promote(ctx, "dr", mirror.Cluster(r.source.ClientOpts("admin")...), options...)
			mirrortest.Must(t, "promote", err)
			assertWarns(t, report, "only one of the source's brokers")
			r.source.SetHook("admin", nil)
		}
	})
}

func TestAStopWarnsOfPositionsThatAnEarlierTryHadFromOneBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRace(t)
		_, stop := r.run()
		stop()
		ctx, admin := r.admin()
		hearOnlyTheLeader(r.destination, kmsg.DescribeConfigs)

		var retried atomic.Bool
		report, err := admin.Stop(ctx, "dr", mirror.OnStep(func(step mirror.Step) {
			if strings.HasPrefix(step.Name, "trying again") {
				retried.Store(true)
				r.destination.SetHook("admin", nil)
			}
		}))

		mirrortest.Must(t, "stop", err)
		if assertWarns(t, report, "only one of the destination's brokers"); !retried.Load() {
			t.Error("the stop took one try")
		}
	})
}

func TestRecordsThatReplaceALeftOutTailAreNotLeftOut(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r.write("second", "third")
		latest := mirror.WithStartPosition(mirror.StartPosition{Latest: true})
		_, stop := r.run(latest)
		stop()
		r.source.ElectUnclean(racedPartition, 2)
		r.write("new")
		r.write("newer", "newest")

		m, _ := r.run(latest)

		if failure := m.Status().Partitions[0].Failure; failure == nil || failure.Cause != mirror.ErrDiverged || failure.Offset != 1 {
			t.Errorf("the failure is %v, and the copy has %v", failure, keysIn(r.destination))
		}
	})
}

func TestFillerShutsOutALateMarkerForTheSameGap(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		m, _ := r.run()
		var held atomic.Bool
		r.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			if call.Request.Key() != kmsg.WriteTxnMarkers.Int16() || held.Swap(true) {
				return brokermodel.Fate{}
			}
			r.destination.Trim(racedPartition, 1)
			r.destination.Disconnect("host")
			return brokermodel.Fate{DelayRequest: 10 * time.Second}
		})
		r.write("dropped", "before", "they were copied")
		r.source.Trim(racedPartition, 4)
		r.write("kept")
		settle()
		r.write("later")
		settle()

		got := r.destination.Committed(racedPartition, 0)
		if !held.Load() || len(got) != 2 || got[1].Offset != 5 || !m.Status().CaughtUp() {
			t.Errorf("the copy has %v, and is %v", got, m.Status().Partitions)
		}
	})
}

// A gap's only marker gets no answer, nor does the fence that is sent in its place. The first lands, and the second much later.
func TestTheNextBatchShutsOutAFenceWhoseGapALateMarkerHasFilled(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		m, _ := r.run()
		var markers atomic.Int32
		fenceSent := make(chan struct{})
		r.destination.SetHook("host", func(call brokermodel.Call) (fate brokermodel.Fate) {
			if call.Request.Key() != kmsg.WriteTxnMarkers.Int16() {
				return fate
			}
			switch markers.Add(1) {
			case 1:
				r.destination.Disconnect("host")
				<-fenceSent
			case 2:
				r.destination.Disconnect("host")
				close(fenceSent)
				fate.DelayRequest = 10 * time.Second
			}
			return fate
		})
		transaction := r.source.Begin("writer")
		transaction.Append(racedPartition, brokermodel.Record{Key: []byte("committed"), Value: []byte("value")})
		transaction.Commit()
		r.write("after the gap")
		settle()
		r.write("later")
		settle()

		got := r.destination.Committed(racedPartition, 0)
		if markers.Load() != 2 || len(got) != 4 || got[3].Offset != 4 || !m.Status().CaughtUp() {
			t.Errorf("after %d markers the copy has %v, and is %v", markers.Load(), got, m.Status().Partitions)
		}
	})
}
