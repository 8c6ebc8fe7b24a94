package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// fleet runs mirrors that share all they can. Mirror i copies the source's topic t to mi.t.
type fleet struct {
	t                   *testing.T
	source, destination *brokermodel.Cluster
	from, to            mirror.ClusterConfig
	shared              *mirror.Shared
	costs               mirrortest.Costs
	mirrors             []*mirror.Mirror
	stops               []func()
}

func onFleet(t *testing.T, brokers int, memory int64, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{
			t: t, source: brokermodel.New(brokermodel.Options{Name: "east", Brokers: brokers}),
			destination: brokermodel.New(brokermodel.Options{Name: "west", Brokers: brokers}),
		}
		t.Cleanup(f.source.Close)
		t.Cleanup(f.destination.Close)
		f.from = mirror.Cluster(append(f.source.ClientOpts("host"), kgo.WithHooks(&f.costs))...)
		f.to = mirror.Cluster(append(f.destination.ClientOpts("host"), kgo.WithHooks(&f.costs))...)
		mirrortest.Must(t, "create the topic", f.source.CreateTopic("t", brokers, nil))
		var err error
		f.shared, err = mirror.NewShared(memory)
		mirrortest.Must(t, "share", err)
		test(t, f)
	})
}

func (f *fleet) add(count int, options ...mirror.Option) {
	for range count {
		name := fmt.Sprint("m", len(f.mirrors))
		m, err := mirror.New(name, f.from, f.to, append([]mirror.Option{mirror.WithShared(f.shared), mirror.WithTopicPrefix(name + ".")}, options...)...)
		mirrortest.Must(f.t, "make a mirror", err)
		ctx, cancel := context.WithCancel(f.t.Context())
		done := make(chan error, 1)
		go func() { done <- m.Run(ctx) }()
		stop := sync.OnceFunc(func() { cancel(); mirrortest.Must(f.t, "run", <-done) })
		f.t.Cleanup(stop)
		f.mirrors, f.stops = append(f.mirrors, m), append(f.stops, stop)
	}
}

// write appends batches of one record to each partition.
func (f *fleet) write(batches, bytes int) {
	for partition := range f.source.Partitions("t") {
		tp := brokermodel.TopicPartition{Topic: "t", Partition: int32(partition)}
		for range batches {
			f.source.Append(tp, brokermodel.Record{Key: fmt.Append(nil, f.source.State(tp).End), Value: make([]byte, bytes)})
		}
	}
}

func (f *fleet) assertCopied(mirrors ...int) {
	f.t.Helper()
	for _, i := range mirrors {
		for partition := range int32(f.source.Partitions("t")) {
			want := f.source.Committed(brokermodel.TopicPartition{Topic: "t", Partition: partition}, 0)
			got := f.destination.Committed(brokermodel.TopicPartition{Topic: fmt.Sprintf("m%d.t", i), Partition: partition}, 0)
			if !reflect.DeepEqual(got, want) {
				f.t.Errorf("mirror %d has %d records of partition %d, which are not the source's %d", i, len(got), partition, len(want))
			}
		}
	}
}

func (f *fleet) assertUntroubled(mirrors ...int) {
	f.t.Helper()
	for _, i := range mirrors {
		if totals := f.mirrors[i].Totals(); totals.CopyErrors > 0 || len(totals.SyncErrors) > 0 {
			f.t.Errorf("mirror %d has had errors: %+v", i, totals)
		}
	}
}

// stall keeps the answers to some mirrors' writes back.
func (f *fleet) stall(delay time.Duration, prefixes ...string) {
	f.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
		produce, ok := call.Request.(*kmsg.ProduceRequest)
		if ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(produce.Topics[0].Topic, prefix) }) {
			return brokermodel.Fate{DelayReply: delay}
		}
		return brokermodel.Fate{}
	})
}

func TestAFurtherIdleMirrorCostsLittleHoweverManyBrokersThereAre(t *testing.T) {
	onFleet(t, 6, 128<<20, func(t *testing.T, f *fleet) {
		const mirrors = 30
		cost := func() mirrortest.Cost {
			time.Sleep(12 * time.Second)
			synctest.Wait()
			return f.costs.Now()
		}
		none := f.costs.Now()
		f.write(1, 10)
		f.add(1)
		one := cost()
		f.add(mirrors-1, mirror.WithEvents(make(chan mirror.Event)))
		all := cost()
		t.Logf("no mirror: %+v, one: %+v, %d: %+v", none, one, mirrors, all)
		if all.Connections-one.Connections > 4*(mirrors-1) || all.Goroutines-one.Goroutines > 15*(mirrors-1) {
			t.Error("that is too much")
		}
		for i, m := range f.mirrors {
			if status := m.Status(); !status.CaughtUp() {
				t.Errorf("idle mirror %d has %+v", i, status.Partitions)
			}
		}

		f.write(1, 10)
		// This is far less than the time between an idle reader's own fetches.
		time.Sleep(20 * time.Millisecond)
		for i := range f.mirrors {
			f.assertCopied(i)
		}
		for _, stop := range f.stops {
			stop()
		}
		synctest.Wait()
		if left := f.costs.Now(); left.Connections > 0 || left.Goroutines > none.Goroutines {
			t.Errorf("%+v is left when all have ended", left)
		}
	})
}

func TestAnIdleMirrorNoticesAMovedLeaderAndALostSource(t *testing.T) {
	onFleet(t, 3, 128<<20, func(t *testing.T, f *fleet) {
		f.add(2)
		settle()
		moveLeader(f.source, 1)
		f.write(1, 10)
		time.Sleep(5 * time.Second)
		f.assertCopied(0, 1)
		f.source.Close()
		time.Sleep(7 * time.Second)
		if standing := f.mirrors[0].Status().Standing(); standing.Unknown != 3 {
			t.Errorf("with the source gone: %+v", standing)
		}
	})
}

func TestAMirrorThatIsStuckAndThenEndsHoldsUpNoOther(t *testing.T) {
	onFleet(t, 1, 2<<20, func(_ *testing.T, f *fleet) {
		f.add(3)
		settle()
		f.stall(time.Minute, "m0.")
		f.write(400, 16<<10)
		time.Sleep(5 * time.Second)
		f.assertCopied(1, 2)

		// Mirror 0 gives up its write in flight while those of the others are in flight too.
		f.stall(200*time.Millisecond, "m")
		f.write(400, 16<<10)
		f.stops[0]()
		settle()
		f.assertCopied(1, 2)
		f.assertUntroubled(1, 2)

		f.stall(0)
		f.mirrors, f.stops = nil, nil
		f.add(1)
		settle()
		f.assertCopied(0)
	})
}

func TestAMirrorThatCannotJoinHoldsUpNoOther(t *testing.T) {
	onFleet(t, 1, 128<<20, func(t *testing.T, f *fleet) {
		f.add(1)
		settle()
		f.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			if join, ok := call.Request.(*kmsg.JoinGroupRequest); ok && strings.HasSuffix(join.Group, ".m1") {
				return brokermodel.Fate{DelayRequest: time.Minute}
			}
			return brokermodel.Fate{}
		})
		f.add(1)
		time.Sleep(time.Second)
		f.add(1)
		f.write(10, 10)
		settle()
		f.assertCopied(0, 2)
		f.assertUntroubled(0, 2)
		if f.mirrors[0].Ready() != nil || f.mirrors[1].Ready() == nil {
			t.Errorf("mirror 0 says %v, and mirror 1, which cannot join, %v", f.mirrors[0].Ready(), f.mirrors[1].Ready())
		}
	})
}

// failingStore keeps its mirror from renewing its lease.
type failingStore struct {
	coordinator.Store
	down atomic.Bool
}

func (s *failingStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	if s.down.Load() {
		return coordinator.Absent, errors.New("the store is down")
	}
	return s.Store.Swap(ctx, key, expected, value)
}

func TestAMirrorThatLosesItsLeaseWithWritesInFlightHarmsNoOther(t *testing.T) {
	onFleet(t, 1, 4<<20, func(t *testing.T, f *fleet) {
		store := &failingStore{Store: coordinator.NewMemoryStore()}
		f.add(1, mirror.WithStore(store))
		f.add(2)
		settle()
		f.stall(700*time.Millisecond, "m")
		f.write(1000, 16<<10)
		time.Sleep(2 * time.Second)
		store.down.Store(true)
		time.Sleep(12 * time.Second)
		if f.mirrors[0].Ready() == nil || f.mirrors[1].Status().CaughtUp() {
			t.Fatal("the lease has not run out while the others were copying")
		}
		store.down.Store(false)
		f.stall(0)
		settle()
		f.assertCopied(0, 1, 2)
		f.assertUntroubled(1, 2)
	})
}

func TestMirrorsStayExactWhileTheirSharedConnectionsAreCut(t *testing.T) {
	onFleet(t, 3, 8<<20, func(t *testing.T, f *fleet) {
		f.add(4, mirror.WithBatchMerging(false))
		settle()
		var writes, pipelined atomic.Int64
		f.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			produce, ok := call.Request.(*kmsg.ProduceRequest)
			if !ok || !strings.HasPrefix(produce.Topics[0].Topic, "m") {
				return brokermodel.Fate{}
			}
			if call.Queued {
				pipelined.Add(1)
			}
			n := writes.Add(1)
			return brokermodel.Fate{DelayRequest: time.Millisecond, DropReply: n%101 == 0, DropRequest: n%173 == 0}
		})
		f.write(200, 1000)
		time.Sleep(time.Minute)
		if f.assertCopied(0, 1, 2, 3); pipelined.Load() == 0 {
			t.Error("no writes were pipelined")
		}
	})
}

func TestMirrorsShareOneRateLimitFairly(t *testing.T) {
	onFleet(t, 1, 128<<20, func(t *testing.T, f *fleet) {
		const rate, seconds = 100_000, 20
		f.shared.SetRateLimit(rate)
		f.add(4)
		f.add(1, mirror.WithRateLimit(rate/20))
		settle()
		f.write(1500, 1000)
		time.Sleep(seconds * time.Second)
		var each []int64
		var sum int64
		for _, m := range f.mirrors {
			var bytes int64
			for _, volume := range m.Totals().Written {
				bytes += volume.Bytes
			}
			each, sum = append(each, bytes/seconds), sum+bytes/seconds
		}
		if sum < rate*8/10 || sum > rate*11/10 || slices.Min(each[:4]) < rate/6 || each[4] > rate/18 {
			t.Errorf("the mirrors copied %v bytes a second, under a limit of %d for all and %d for the last", each, rate, rate/20)
		}
		f.shared.SetRateLimit(0)
		time.Sleep(2 * time.Second)
		f.assertCopied(0, 1, 2, 3)
	})
}

func TestMirrorsThatCannotWriteHoldNoMoreThanTheSharedBudget(t *testing.T) {
	const budget = 16 << 20
	onFleet(t, 1, budget, func(t *testing.T, f *fleet) {
		heap := func() int64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		f.add(30)
		time.Sleep(5 * time.Second)
		f.stall(time.Minute, "m")
		before := heap()
		f.write(160, 64<<10)
		time.Sleep(5 * time.Second)
		// The model's logs and connections are in this heap too, and take about 20 MiB.
		if grown := heap() - before; grown < budget || grown > budget+40<<20 {
			t.Errorf("the heap has grown by %d MiB", grown>>20)
		}
	})
}

func TestBatchesLargerThanTheSharedBudgetAreCopied(t *testing.T) {
	onFleet(t, 2, 1<<20, func(_ *testing.T, f *fleet) {
		f.add(3)
		settle()
		for _, bytes := range []int{10, 900_000, 10, 300_000} {
			f.write(3, bytes)
			time.Sleep(time.Second)
		}
		settle()
		f.assertCopied(0, 1, 2)
		f.assertUntroubled(0, 1, 2)
	})
}

func TestOnlyOneAndTheSameClusterConfigSharesClients(t *testing.T) {
	onFleet(t, 1, 128<<20, func(t *testing.T, f *fleet) {
		var mu sync.Mutex
		writers := make(map[string]bool)
		for _, login := range []string{"host", "other", "wrapped"} {
			f.destination.SetHook(login, func(call brokermodel.Call) brokermodel.Fate {
				if produce, ok := call.Request.(*kmsg.ProduceRequest); ok {
					mu.Lock()
					defer mu.Unlock()
					writers[login+" "+produce.Topics[0].Topic] = true
				}
				return brokermodel.Fate{}
			})
		}
		f.write(1, 10)
		f.add(1)
		f.add(1, mirror.WithPool(func(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
			config.Destination = append(config.Destination, kgo.Dialer(f.destination.Dialer("wrapped")))
			return fetch.NewPool(ctx, config)
		}))
		first := f.to
		f.to = mirror.Cluster(f.destination.ClientOpts("other")...)
		f.add(1)
		settle()
		mu.Lock()
		want := map[string]bool{
			"host m0.t": true, "wrapped m1.t": true, "other m2.t": true, "host __clustermirror_state": true, "other __clustermirror_state": true,
		}
		if !reflect.DeepEqual(writers, want) {
			t.Errorf("these logins wrote to these topics: %v", writers)
		}
		mu.Unlock()

		before := f.costs.Now()
		admin, err := mirror.NewAdmin(first, mirror.WithShared(f.shared))
		mirrortest.Must(t, "make an admin", err)
		if listed, err := admin.List(t.Context()); len(listed) != 3 || f.costs.Now().Clients > before.Clients {
			t.Errorf("an admin lists %v (%v), and the clients went from %d to %d", listed, err, before.Clients, f.costs.Now().Clients)
		}
		_, err = admin.Stop(t.Context(), "m1")
		mirrortest.Must(t, "stop a mirror", err)
		admin.Close()
		admin.Close()
		f.write(1, 10)
		settle()
		f.assertCopied(0, 2)
		f.assertUntroubled(0, 2)
	})
}

func TestABadSharedIsRefused(t *testing.T) {
	if _, err := mirror.NewShared(1000); !errors.Is(err, mirror.ErrInvalid) {
		t.Errorf("too little memory gives %v", err)
	}
	for _, shared := range []*mirror.Shared{nil, {}} {
		if _, err := mirror.NewAdmin(mirror.Cluster(kgo.SeedBrokers("127.0.0.1:1")), mirror.WithShared(shared)); !errors.Is(err, mirror.ErrInvalid) {
			t.Errorf("%v gives %v", shared, err)
		}
	}
}
