package scenario

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// These tests count the whole process's goroutines and heap, so they run beside no other.

const manyMirrors, sharedMemory = 30, 128 << 20

func TestManyMirrorsShareAProcess(t *testing.T) {
	shared, err := mirror.NewShared(sharedMemory)
	mirrortest.Must(t, "share", err)
	f := newFleet(t, mirror.WithShared(shared))
	mirrortest.Eventually(t, "idle mirrors to cost little", func() error {
		if each := f.costOfEach(); each.connections > 4 || each.goroutines > 15 {
			return fmt.Errorf("each further mirror costs %+v", each)
		}
		return nil
	})
	grown := f.load()
	if t.Logf("the heap has grown by %d MiB", grown>>20); grown > sharedMemory+100<<20 {
		t.Error("that is too much")
	}
}

// BenchmarkManyMirrors gives the figures of docs/reference/performance.md.
func BenchmarkManyMirrors(b *testing.B) {
	shared, err := mirror.NewShared(sharedMemory)
	mirrortest.Must(b, "share", err)
	for _, c := range []struct {
		name   string
		option mirror.Option
	}{{"shared", mirror.WithShared(shared)}, {"apart", mirror.WithBufferMemory(sharedMemory)}} {
		b.Run(c.name, func(b *testing.B) {
			f := newFleet(b, c.option)
			// The clients that only the start has needed close meanwhile.
			time.Sleep(15 * time.Second)
			b.Logf("idle: no mirror %+v, one %+v, all %+v, each further one %+v", f.none, f.first, f.costs.Now(), f.costOfEach())
			began := time.Now()
			b.ReportMetric(float64(f.load()>>20), "peak-MiB")
			b.Logf("the load took %v", time.Since(began))
		})
	}
}

// fleet is many mirrors of one topic, each under a prefix of its own.
type fleet struct {
	t           testing.TB
	source, to  *mirrortest.Site
	topic       string
	mirrors     []*mirror.Mirror
	costs       mirrortest.Costs
	none, first mirrortest.Cost
}

const fleetPartitions = 6

func newFleet(t testing.TB, option mirror.Option) *fleet {
	name := scaled("", "three-")
	options := kafkatest.Options{Brokers: scaled(1, 3)}
	f := &fleet{
		t: t, topic: mirrortest.Name(t),
		source: mirrortest.NewSite(t, kafkatest.Shared(t, name+"a", options).ClientOpts()...),
		to:     mirrortest.NewSite(t, kafkatest.Shared(t, "b", kafkatest.Options{}).ClientOpts()...),
	}
	f.source.DeleteTopicsAtEnd()
	f.to.DeleteTopicsAtEnd()
	f.source.CreateFilled(f.topic, fleetPartitions, 1)
	from, to := f.source.Via(kgo.WithHooks(&f.costs)).Cluster(), f.to.Via(kgo.WithHooks(&f.costs)).Cluster()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() { cancel(); running.Wait() })
	f.none = f.costs.Now()
	for i := range manyMirrors {
		m, err := mirror.New(fmt.Sprint(f.topic, i), from, to, option, mirror.WithTopics(regexp.QuoteMeta(f.topic)), mirror.WithTopicPrefix(f.prefix(i)))
		mirrortest.Must(t, "make a mirror", err)
		running.Go(func() {
			if err := m.Run(ctx); err != nil {
				t.Error(err)
			}
		})
		if f.mirrors = append(f.mirrors, m); i == 0 {
			f.awaitCaughtUp()
			f.first = f.costs.Now()
		}
	}
	f.awaitCaughtUp()
	return f
}

func (f *fleet) prefix(i int) string { return fmt.Sprintf("%s.%d.", f.topic, i) }

func (f *fleet) awaitCaughtUp() {
	ctx, cancel := context.WithTimeout(f.t.Context(), scaled(1, time.Duration(5))*mirrortest.Patience)
	defer cancel()
	for _, m := range f.mirrors {
		mirrortest.Must(f.t, "catch up", m.WaitCaughtUp(ctx))
	}
}

type meanCost struct{ clients, connections, goroutines float32 }

func (f *fleet) costOfEach() meanCost {
	all, mean := f.costs.Now(), func(all, first int) float32 { return float32(all-first) / (manyMirrors - 1) }
	return meanCost{mean(all.Clients, f.first.Clients), mean(all.Connections, f.first.Connections), mean(all.Goroutines, f.first.Goroutines)}
}

// load gives all mirrors a backlog at once, of large batches and of small compressed ones, and gives the heap's greatest growth.
func (f *fleet) load() (grown int64) {
	large := f.source.NewTransactor(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(50*time.Millisecond))
	small := f.source.NewTransactor(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(16<<10))
	for partition := range int32(fleetPartitions) {
		records := make([]*kgo.Record, scaled(1, 4)*1024)
		for i := range records {
			records[i] = &kgo.Record{Value: make([]byte, 1024)}
			rand.Read(records[i].Value[:512])
		}
		[]*mirrortest.Transactor{large, small}[partition%2].Write(f.topic, partition, records...)
	}
	peak := mirrortest.WatchHeap()
	large.Commit()
	small.Commit()
	f.awaitCaughtUp()
	grown = peak()
	for _, i := range []int{0, manyMirrors - 1} {
		mirrortest.AssertIdenticalAs(f.t, f.source, f.topic, f.to, f.prefix(i)+f.topic)
	}
	return grown
}
