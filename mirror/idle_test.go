package mirror_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

var idleTopics = flag.Int("idle-topics", 20, "how many topics of 50 idle partitions to mirror")

// meteredStore counts the bytes of the keys and values that pass in either direction.
type meteredStore struct {
	*coordinator.MemoryStore
	bytes, calls atomic.Int64
}

func (s *meteredStore) count(entries ...coordinator.Entry) {
	s.calls.Add(1)
	for _, entry := range entries {
		s.bytes.Add(int64(len(entry.Key) + len(entry.Value)))
	}
}

func (s *meteredStore) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	entry, err := s.MemoryStore.Get(ctx, key)
	s.count(entry)
	return entry, err
}

func (s *meteredStore) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	entries, err := s.MemoryStore.List(ctx, prefix)
	s.count(entries...)
	return entries, err
}

func (s *meteredStore) ListChanges(ctx context.Context, prefix string, since coordinator.Cursor) (coordinator.Changes, error) {
	changes, err := s.MemoryStore.ListChanges(ctx, prefix, since)
	s.count(append(changes.Entries, coordinator.Entry{Key: prefix + string(since) + string(changes.Cursor)})...)
	return changes, err
}

func (s *meteredStore) ListsChangesOf(store coordinator.Store) bool { return store == s }

func (s *meteredStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	s.count(coordinator.Entry{Key: key, Value: value})
	return s.MemoryStore.Swap(ctx, key, expected, value)
}

// idleMirror runs a mirror of topics of 50 partitions, each with a record, and with a group that has committed in up to 1,000 of them.
func idleMirror(t *testing.T, store coordinator.Store, topics int) (race, *mirror.Mirror) {
	r := race{t, brokermodel.New(brokermodel.Options{Name: "east", Brokers: 1}), brokermodel.New(brokermodel.Options{Name: "west", Brokers: 1}), store}
	t.Cleanup(r.source.Close)
	t.Cleanup(r.destination.Close)
	for i := range topics {
		topic := "idle" + strconv.Itoa(i)
		mirrortest.Must(t, "create a topic", r.source.CreateTopic(topic, 50, nil))
		for partition := range int32(50) {
			tp := brokermodel.TopicPartition{Topic: topic, Partition: partition}
			if r.source.Append(tp, brokermodel.Record{Value: []byte("value")}); i < 20 {
				r.source.CommitOffset("billing", tp, 1)
			}
		}
	}
	m, _ := r.run(mirror.WithTopics("idle.*"))
	mirrortest.Must(t, "catch up", m.WaitCaughtUp(t.Context()))
	settle()
	return r, m
}

// wantLoad measures over two rounds of the metadata syncs.
func (s *meteredStore) wantLoad(t *testing.T, state string, limit int64) {
	t.Helper()
	const seconds = 60
	s.bytes.Store(0)
	s.calls.Store(0)
	time.Sleep(seconds * time.Second)
	perSecond := s.bytes.Load() / seconds
	if t.Logf("%s, the store sees %d bytes and %d calls a second", state, perSecond, s.calls.Load()/seconds); perSecond > limit {
		t.Errorf("the limit is %d bytes", limit)
	}
}

// The limits are a tenth of what the first release takes.
func TestAStoreWithOnlyFourMethodsIsSeldomListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &meteredStore{MemoryStore: coordinator.NewMemoryStore()}
		r, _ := idleMirror(t, struct{ coordinator.Store }{store}, *idleTopics)
		store.wantLoad(t, "idle", int64(*idleTopics)*11_000)
		ctx, admin := r.admin()
		began := time.Now()
		_, err := admin.Pause(ctx, "dr", mirror.OnTopics("idle0"))
		if mirrortest.Must(t, "pause", err); time.Since(began) > 2*time.Second {
			t.Errorf("the host took %v to obey", time.Since(began))
		}
		_, err = admin.Stop(ctx, "dr")
		mirrortest.Must(t, "stop", err)
		settle()
		store.wantLoad(t, "with every topic stopped", int64(*idleTopics)*9_500)
	})
}

func TestHostsOnAStoreWithOnlyFourMethodsSeeEachOthersWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &meteredStore{MemoryStore: coordinator.NewMemoryStore()}
		r, first := idleMirror(t, struct{ coordinator.Store }{store}, 4)
		second, stopSecond := r.run(mirror.WithTopics("idle.*"))
		store.wantLoad(t, "with two hosts", 2*4*11_000)
		for range 20 {
			time.Sleep(700 * time.Millisecond)
			if !first.Status().CaughtUp() || !second.Status().CaughtUp() {
				t.Fatalf("an idle mirror stands at %+v and %+v", first.Status().Standing(), second.Status().Standing())
			}
		}
		// The hosts take turns with a topic's partitions.
		for partition := range int32(4) {
			r.destination.Append(brokermodel.TopicPartition{Topic: "idle0", Partition: partition}, brokermodel.Record{Value: []byte("foreign")})
			mirrortest.Must(t, "wait for its host", awaitFailed(partition+1, first, second))
		}
		stopSecond()
		last := brokermodel.TopicPartition{Topic: "idle1", Partition: 1}
		for partition := range int32(50) {
			r.source.Append(brokermodel.TopicPartition{Topic: "idle1", Partition: partition}, brokermodel.Record{Value: []byte("more")})
		}
		r.source.CommitOffset("billing", last, 2)
		if time.Sleep(7 * time.Second); r.destination.GroupOffset("billing", last) != 2 {
			t.Errorf("after a handover the group is at %d", r.destination.GroupOffset("billing", last))
		}
	})
}

// awaitFailed wants both hosts to show that many failed partitions soon after one of them does.
func awaitFailed(count int32, hosts ...*mirror.Mirror) error {
	shows := func(m *mirror.Mirror) bool { return m.Status().Standing().States[mirror.Failed] == int(count) }
	for began := time.Now(); !slices.ContainsFunc(hosts, shows) && time.Since(began) < time.Minute; {
		time.Sleep(100 * time.Millisecond)
	}
	if time.Sleep(2 * time.Second); !shows(hosts[0]) || !shows(hosts[1]) {
		return fmt.Errorf("the hosts show %+v and %+v", hosts[0].Status().Standing(), hosts[1].Status().Standing())
	}
	return nil
}

func TestIdlePartitionsCostTheStoreLittleAndStayWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &meteredStore{MemoryStore: coordinator.NewMemoryStore()}
		r, m := idleMirror(t, store, *idleTopics)
		store.wantLoad(t, "idle", 10_000)

		ctx, admin := r.admin()
		describe := func() mirror.Status {
			status, err := admin.Describe(ctx, "dr")
			mirrortest.Must(t, "describe", err)
			return status
		}
		status := describe()
		if p := status.Partitions[0]; !status.CaughtUp() || max(time.Since(p.Source.At), time.Since(p.Destination.At)) > 7*time.Second {
			t.Errorf("another process sees %+v", p)
		}
		r.destination.Append(brokermodel.TopicPartition{Topic: "idle0"}, brokermodel.Record{Value: []byte("foreign")})
		if err := m.WaitCaughtUp(ctx); !errors.Is(err, mirror.ErrForeignWrite) {
			t.Errorf("a wait right after a foreign write gives %v", err)
		}
		time.Sleep(time.Second)
		if status = describe(); status.CaughtUp() {
			t.Errorf("after a foreign write: %+v", status.Partitions[0])
		}
		r.source.Close()
		time.Sleep(7 * time.Second)
		if standing := describe().Standing(); standing.Unknown != len(status.Partitions) {
			t.Errorf("with the source gone: %+v", standing)
		}
	})
}
