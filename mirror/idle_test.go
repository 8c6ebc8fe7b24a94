package mirror_test

import (
	"context"
	"errors"
	"flag"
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

var idleTopics = flag.Int("idle-topics", 6, "how many topics of 50 idle partitions to mirror")

// meteredStore counts the bytes of the keys and values that pass in either direction.
type meteredStore struct {
	*coordinator.MemoryStore
	bytes atomic.Int64
}

func (s *meteredStore) count(entries ...coordinator.Entry) {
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
	s.count(changes.Entries...)
	return changes, err
}

func (s *meteredStore) ListsChangesOf(store coordinator.Store) bool { return store == s }

func (s *meteredStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	s.count(coordinator.Entry{Key: key, Value: value})
	return s.MemoryStore.Swap(ctx, key, expected, value)
}

func TestIdlePartitionsCostTheStoreLittleAndStayWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &meteredStore{MemoryStore: coordinator.NewMemoryStore()}
		r := race{t, brokermodel.New(brokermodel.Options{Name: "east", Brokers: 1}), brokermodel.New(brokermodel.Options{Name: "west", Brokers: 1}), store}
		t.Cleanup(r.source.Close)
		t.Cleanup(r.destination.Close)
		for i := range *idleTopics {
			mirrortest.Must(t, "create a topic", r.source.CreateTopic("idle"+strconv.Itoa(i), 50, nil))
		}
		m, _ := r.run(mirror.WithTopics("idle.*"))
		mirrortest.Must(t, "catch up", m.WaitCaughtUp(t.Context()))
		settle()

		const seconds = 60
		store.bytes.Store(0)
		time.Sleep(seconds * time.Second)
		perSecond := store.bytes.Load() / seconds
		if t.Logf("the store sees %d bytes a second", perSecond); perSecond > 10_000 {
			t.Error("that is too much")
		}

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
