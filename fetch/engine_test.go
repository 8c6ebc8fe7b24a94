package fetch

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

var onlyPartition = brokermodel.TopicPartition{Topic: "t"}

// rig is an engine that copies one partition between two modelled clusters, on a fake clock.
type rig struct {
	*engine
	t    *testing.T
	a, b *brokermodel.Cluster
	// storeHangs makes writes to the store wait.
	storeHangs atomic.Bool
	faults     atomic.Int64
}

type hangingStore struct {
	coordinator.Store
	hangs *atomic.Bool
}

func (s hangingStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	for s.hangs.Load() && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return s.Store.Swap(ctx, key, expected, value)
}

func newRig(t *testing.T, brokers int) *rig {
	r := &rig{t: t, a: brokermodel.New(brokermodel.Options{Name: "a", Brokers: brokers}), b: brokermodel.New(brokermodel.Options{Name: "b", Brokers: brokers})}
	for _, c := range []*brokermodel.Cluster{r.a, r.b} {
		t.Cleanup(c.Close)
		if err := c.CreateTopic(onlyPartition.Topic, 1, nil); err != nil {
			t.Fatal(err)
		}
	}
	pool, err := NewPool(t.Context(), Config{
		Mirror: "m", SourceClusterID: "a", DestinationClusterID: "b", Source: r.a.ClientOpts("host"), Destination: r.b.ClientOpts("host"),
		Store: hangingStore{coordinator.NewMemoryStore(), &r.storeHangs}, Held: func() bool { return true }, BufferMemory: 4 << 20,
		Observer: Observer{Faulted: func() { r.faults.Add(1) }},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	r.engine = pool.(*engine)
	r.Assign([]Task{{TopicPartition: lifecycle.TopicPartition{Topic: onlyPartition.Topic}}})
	r.write()
	r.awaitCopy()
	return r
}

func (r *rig) write() { r.a.Append(onlyPartition, brokermodel.Record{Value: []byte("v")}) }

func (r *rig) await(what string, wanted func(lifecycle.Progress) bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !wanted(r.Progress()[0]); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("waited for %s, and have %+v", what, r.Progress()[0])
		}
	}
}

func (r *rig) awaitCopy() {
	r.t.Helper()
	r.await("the copy", func(p lifecycle.Progress) bool {
		_, known := p.Lag()
		return known && p.Position == r.a.State(onlyPartition).End && p.WaitingFor == ""
	})
}

func TestTheWorkersOfReplacedBrokersAreRetired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const brokers = 3
		r := newRig(t, brokers)
		workers := func() string {
			stacks := make([]byte, 4<<20)
			all := string(stacks[:runtime.Stack(stacks, true)])
			r.env.mu.Lock()
			defer r.env.mu.Unlock()
			return fmt.Sprintf("%d source brokers, %d destination brokers, %d queues of aligners, %d readers and %d writers",
				len(r.sources.brokers), len(r.destinations.brokers), len(r.aligners.queues),
				strings.Count(all, "fetch.(*reader).run("), strings.Count(all, "fetch.(*writer).run("))
		}
		// The last move goes back to a broker that has been retired.
		for range brokers {
			for _, c := range []*brokermodel.Cluster{r.a, r.b} {
				if !c.MoveLeader(onlyPartition, c.State(onlyPartition).Leader%brokers+1) {
					t.Fatal("the leader stays")
				}
			}
			r.write()
			r.awaitCopy()
			// Only the reader of the one long poll has work.
			time.Sleep(90 * time.Second)
			if got, want := workers(), "1 source brokers, 1 destination brokers, 0 queues of aligners, 1 readers and 0 writers"; got != want {
				t.Fatalf("there are %s, want %s", got, want)
			}
		}
	})
}

func TestEveryWaitSaysWhatItIsFor(t *testing.T) {
	slow := func(c *brokermodel.Cluster, key kmsg.Key) (mend func()) {
		c.SetHook("host", func(call brokermodel.Call) (fate brokermodel.Fate) {
			if call.Request.Key() == key.Int16() {
				fate.DelayReply = 4 * time.Second
			}
			return fate
		})
		return func() { c.SetHook("host", nil) }
	}
	// A partition that is assigned anew cannot know what its last owner has left in flight.
	reassign := func(r *rig) {
		tp := r.Progress()[0].TopicPartition
		if err := r.Release(r.t.Context(), []lifecycle.TopicPartition{tp}); err != nil {
			r.t.Fatal(err)
		}
		r.Assign([]Task{{TopicPartition: tp}})
	}
	for phrase, cause := range map[string]func(*rig) (mend func()){
		"an answer from source broker":      func(r *rig) func() { return slow(r.a, kmsg.Fetch) },
		"an answer from destination broker": func(r *rig) func() { return slow(r.b, kmsg.Produce) },
		"metadata":                          func(r *rig) func() { defer reassign(r); return slow(r.a, kmsg.Metadata) },
		"stand still":                       func(r *rig) func() { reassign(r); return func() {} },
		"the store": func(r *rig) func() {
			// The first marker's epoch is stored before it is sent.
			r.storeHangs.Store(true)
			transaction := r.a.Begin("x")
			transaction.Append(onlyPartition, brokermodel.Record{})
			transaction.Commit()
			return func() { r.storeHangs.Store(false) }
		},
	} {
		t.Run(phrase, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, 1)
				mend := cause(r)
				r.write()
				r.await(phrase, func(p lifecycle.Progress) bool { return strings.Contains(p.WaitingFor, phrase) })
				mend()
				if r.awaitCopy(); r.faults.Load() > 0 {
					t.Errorf("the wait counted as %d faults", r.faults.Load())
				}
			})
		})
	}
}

func TestAnUnsettledLogIsAWaitAndLaterAFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 3)
		r.b.HoldReplication(onlyPartition)
		r.write()
		r.await("the wait", func(p lifecycle.Progress) bool { return strings.Contains(p.WaitingFor, "replicas to catch up") })
		faults := r.faults.Load()
		if time.Sleep(20 * time.Second); r.faults.Load() > faults {
			t.Errorf("the wait counts as a fault at once: %+v", r.Progress()[0])
		}
		r.await("the fault", func(p lifecycle.Progress) bool { return strings.Contains(p.Fault, "replicas to catch up") })
		r.b.ResumeReplication(onlyPartition)
		r.awaitCopy()
	})
}
