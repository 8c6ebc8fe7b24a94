package fetch

import (
	"runtime"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/copying/shared"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

// mergers merge the runs of all streams, in the order of their arrival. They exist only while there are runs.
type mergers struct {
	env     *env
	shaping *route.Shared
	shapers sync.Pool
	// These need env.mu.
	queue   []mergeJob
	running int
	times   pacing.HostTimes
}

type mergeJob struct {
	stream *stream
	run    route.Span
}

func (m *mergers) most() int {
	return min(runtime.GOMAXPROCS(0), max(2, int(m.env.config.BufferMemory/shared.MemoryPerCodec)))
}

// spareCores leaves half of the CPU to fetching, writing and the rest of the host's service.
func (m *mergers) spareCores() float64 {
	return min(float64(runtime.GOMAXPROCS(0))/2, float64(m.most()))
}

func (m *mergers) add(s *stream, run route.Span) {
	most := m.most()
	if run.Batch.Codec() == batch.None {
		// These take less time than their requests, which would wait if every core were merging.
		most = min(most, max(1, runtime.GOMAXPROCS(0)-1))
	}
	if m.queue = append(m.queue, mergeJob{s, run}); m.running < most {
		m.running++
		m.env.running.Go(m.run)
	}
}

func (m *mergers) run() {
	shaper, found := m.shapers.Get().(*route.Shaper)
	if !found {
		shaper = route.NewShaper(m.shaping)
	}
	defer m.shapers.Put(shaper)
	m.env.mu.Lock()
	defer m.env.mu.Unlock()
	for len(m.queue) > 0 {
		job := m.queue[0]
		if m.queue[0], m.queue = (mergeJob{}), m.queue[1:]; job.stream.open() {
			m.merge(job, shaper)
		}
	}
	m.queue = nil
	m.running--
}

// merge is called with env.mu, and lets go of it while it works.
func (m *mergers) merge(job mergeJob, shaper *route.Shaper) {
	s := job.stream
	m.env.mu.Unlock()
	done := m.env.shared.Equip(shaper)
	began := time.Now()
	merged := shaper.Merge(job.run, s.largestMerged())
	now := time.Now()
	done()
	m.env.mu.Lock()
	if !s.open() {
		return
	}
	m.times.Merged(job.run.Batch.Codec(), merged.Batches, merged.OpenedBytes, now.Sub(began), now)
	s.exchange(merged)
	s.handle(partition.Merged{Spans: merged.Spans}, now)
}

// largestMerged needs no lock.
func (s *stream) largestMerged() int {
	return min(s.owner.task.BatchLimit(), int(s.destination.allowance.Bytes()))
}

// mergeBelow gives the sizes up to which it pays to merge a stream's batches. It needs env.mu.
func (s *stream) mergeBelow(hasBacklog bool, now time.Time) route.MergeBelow {
	b := s.destination
	if b.env.config.PassThrough {
		return route.MergeBelow{}
	}
	// A stream that keeps up shares its further batches' requests with hardly any other, and its records would wait for them.
	load := pacing.Load{Sharing: 1, Depth: 1, Cores: b.all.mergers.spareCores(), RoundBytes: b.window()}
	if hasBacklog {
		all := 0
		for _, other := range b.all.brokers {
			all += other.sharing()
		}
		if load.Sharing = max(1, b.sharing()); s.owner.machine.Batching().Pipelined {
			load.Depth = pacing.Depth(load.Sharing / pacing.Writers)
		}
		load.Cores *= float64(load.Sharing) / float64(max(load.Sharing, all))
	}
	return pacing.MergeBelow(&b.all.mergers.times, &b.times, load, now)
}

// merging says which of a stream's batches are to be merged before a writer has them. It needs env.mu.
func (s *stream) merging(now time.Time) route.Merging {
	if !s.open() || !s.owner.machine.Batching().Ahead {
		return route.Merging{}
	}
	return route.Merging{Below: s.mergeBelow(true, now), BatchBytes: s.largestMerged()}
}
