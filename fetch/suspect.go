package fetch

import (
	"errors"
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/internal/align"
	"github.com/clustermirror/clustermirror/internal/appender"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/failure"
	"github.com/clustermirror/clustermirror/internal/route"
)

// A broker owes a whole batch only to the first partition of a reply, and answers a damaged length on its disk
// with nothing or with too much. A partition that a shared fetch does not serve is therefore read alone.

const (
	starvedAfter = 2 * time.Second
	// emptyFor allows for tiered storage, which answers with nothing when it is slow.
	emptyFor = 5 * time.Second
)

var errSuspect = errors.New("the partition is to be read alone")

// starves follows a fetch that had room and brought the stream nothing. Its next batch may just be
// larger than its share, so it first asks for more, up to the whole of a fetch.
func (s *stream) starves(asked time.Time, whole int32) bool {
	switch {
	case s.fetchOffset >= s.stableEnd || s.ending != nil:
		s.starvedSince = time.Time{}
	case s.fetchBytes < whole:
		s.fetchBytes = min(4*s.fetchBytes, whole)
	case s.starvedSince.IsZero():
		s.starvedSince = time.Now()
	default:
		return asked.Sub(s.starvedSince) >= starvedAfter
	}
	return false
}

func (r *reader) suspectAll(streams []*stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range streams {
		r.end(s, errSuspect)
	}
	r.lastBytes = 0
}

// probe reads the batch at an offset, and clears the partition if it is sound.
func (e *engine) probe(p *partition, log cluster.Log, offset int64) error {
	tp, h := p.task.TopicPartition, &p.hints
	fetched, err := e.source.Fetch(e.ctx, cluster.Want{Log: log, Offset: offset, MaxBytes: 1}, cluster.ReadCommitted)
	if errors.Is(err, cluster.ErrReplyTooLarge) {
		return failure.Corrupt(tp, offset, err)
	}
	if err != nil {
		return fetchFault(tp, offset, err)
	}
	spans, err := route.Scan(offset, fetched)
	if len(spans) > 0 || err == nil && offset >= fetched.StableEnd {
		h.suspect, h.emptySince, h.probedBytes = false, time.Time{}, len(fetched.Batches)
		return nil
	}
	if err != nil {
		return failure.Corrupt(tp, offset, err)
	}
	err = fmt.Errorf("on the source, %w", align.NothingServed(offset, fetched))
	if p.task.TombstoneRetention > 0 {
		// Padding would bury the records, were they there after all.
		return fmt.Errorf("%w: either its log is damaged, or compaction has removed the last records and copying goes on with the next new one", err)
	}
	if h.emptySince.IsZero() {
		h.emptySince = time.Now()
	}
	if time.Since(h.emptySince) < emptyFor {
		return err
	}
	return failure.Corrupt(tp, offset, fmt.Errorf("%w: its log is damaged, unless its tiered storage is only slow", err))
}

// noteHole warns, once, of missing offsets in a topic that is not compacted. It may have been so once.
func (e *engine) noteHole(p *partition, step appender.Step) {
	if step.Kind == route.Hole && p.task.TombstoneRetention == 0 && !p.hints.holeNoted {
		p.hints.holeNoted = true
		e.config.Logger.Warn("the source skips offsets of a topic that is not compacted: unless it once was, its log is damaged",
			"partition", p.task.String(), "offset", step.From.Source)
	}
}
