package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

var orders = brokermodel.TopicPartition{Topic: "orders"}

// world is two modelled clusters on a fake clock.
type world struct {
	t          *testing.T
	east, west *brokermodel.Cluster
	store      *faultyStore
	written    int
}

// faultyStore refuses to store a partition's record while it is down.
type faultyStore struct {
	coordinator.Store
	down atomic.Bool
}

func (s *faultyStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	if s.down.Load() && strings.Contains(key, "/partitions/") {
		return expected, errors.New("the store is down")
	}
	return s.Store.Swap(ctx, key, expected, value)
}

func inWorld(t *testing.T, configs map[string]string, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, east: brokermodel.New(brokermodel.Options{Name: "east", Brokers: 3}), west: brokermodel.New(brokermodel.Options{Name: "west", Brokers: 3}),
			store: &faultyStore{Store: coordinator.NewMemoryStore()},
		}
		t.Cleanup(w.east.Close)
		t.Cleanup(w.west.Close)
		mirrortest.Must(t, "create the topic", w.east.CreateTopic(orders.Topic, 1, configs))
		test(w)
	})
}

// settle takes only fake time.
func settle() { time.Sleep(20 * time.Second) }

func (w *world) records(count int) (records []brokermodel.Record) {
	for range count {
		w.written++
		records = append(records, brokermodel.Record{Key: fmt.Append(nil, w.written), Value: []byte("value")})
	}
	return records
}

// transact commits a transaction and aborts another.
func (w *world) transact(cluster *brokermodel.Cluster) {
	committed, aborted := cluster.Begin("committer"), cluster.Begin("aborter")
	committed.Append(orders, w.records(2)...)
	aborted.Append(orders, w.records(1)...)
	committed.Commit()
	aborted.Abort()
}

type host struct {
	*mirror.Mirror
	stop func()
}

func (w *world) run(from, to *brokermodel.Cluster, options ...mirror.Option) host {
	m, err := mirror.New("dr", mirror.Cluster(from.ClientOpts("host")...), mirror.Cluster(to.ClientOpts("host")...),
		append(options, mirror.WithStore(w.store), mirror.WithSourceStore(w.store), mirror.WithMetadataRefreshInterval(5*time.Second))...)
	mirrortest.Must(w.t, "make the mirror", err)
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan error, 1)
	go func() { done <- m.Run(ctx) }()
	stop := sync.OnceFunc(func() { cancel(); <-done })
	w.t.Cleanup(stop)
	settle()
	return host{m, stop}
}

func (w *world) runPlain(options ...mirror.Option) host {
	return w.run(w.east, w.west, append(options, mirror.WithPool(NewPool))...)
}

func (w *world) admin() (context.Context, *mirror.Admin) {
	admin, err := mirror.NewAdmin(mirror.Cluster(w.west.ClientOpts("admin")...), mirror.WithStore(w.store), mirror.WithSourceStore(w.store))
	mirrortest.Must(w.t, "make an admin", err)
	w.t.Cleanup(admin.Close)
	ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Minute)
	w.t.Cleanup(cancel)
	return ctx, admin
}

func (h host) partition() mirror.PartitionStatus { return h.Status().Partitions[0] }

// assertCaughtUp checks the status, Verify and the recovery point.
func (w *world) assertCaughtUp(h host) {
	w.t.Helper()
	if lag, known := h.partition().Lag(); !known || lag != 0 || h.partition().State != mirror.Mirroring {
		w.t.Fatalf("the status says %v", h.partition())
	}
	if verification, err := h.Verify(w.t.Context()); err != nil || !verification.OK() || verification.Partitions[0].Lag != 0 {
		w.t.Fatalf("Verify gives %v, %v", verification.Partitions, err)
	}
	if age := time.Since(h.Status().RecoveryPoint.At); age > 10*time.Second {
		w.t.Fatalf("the recovery point is %v old", age)
	}
}

// assertCopied checks that the clusters have the same records, and that each offset translates to its copy's.
func (w *world) assertCopied(h host, from, to *brokermodel.Cluster) {
	w.t.Helper()
	w.assertCaughtUp(h)
	originals, copies := from.Committed(orders, 0), to.Committed(orders, 0)
	if len(originals) != len(copies) {
		w.t.Fatalf("%d records have %d copies", len(originals), len(copies))
	}
	for i, original := range originals {
		if string(original.Key) != string(copies[i].Key) {
			w.t.Fatalf("record %s is in the place of %s", copies[i].Key, original.Key)
		}
		if i%(1+len(originals)/20) != 0 {
			continue
		}
		if at, err := h.Translate(w.t.Context(), mirror.TopicPartition(orders), original.Offset); err != nil || !at.Exact || at.Offset != copies[i].Offset {
			w.t.Fatalf("offset %d was copied to %d, and translates to %+v, %v", original.Offset, copies[i].Offset, at, err)
		}
	}
}

func (w *world) assertFailed(h host, cause mirror.Cause, phrase string) {
	w.t.Helper()
	if p := h.partition(); p.State != mirror.Failed || p.Failure.Cause != cause || !strings.Contains(p.Failure.Detail, phrase) {
		w.t.Fatalf("the status says %v, want %s with %q", p, cause, phrase)
	}
}

func moveLeader(cluster *brokermodel.Cluster) {
	cluster.MoveLeader(orders, cluster.State(orders).Leader%3+1)
}
