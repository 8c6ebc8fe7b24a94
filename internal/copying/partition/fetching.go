package partition

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// starvedAfter is how long shared fetches may bring none of the records that the source has, before the partition is read alone.
const starvedAfter = 2 * time.Second

// fetching is the source's half of a stream.
type fetching struct {
	// offset is where the next fetch starts: all below it is queued or written.
	offset int64
	// maxBytes stays the same until records come, because a fetch session resends only the partitions that change.
	maxBytes int32
	// largestBatch keeps fetches large enough for the log's batches.
	largestBatch int
	stableEnd    int64
	// starvedSince is set while fetches that have room bring none of the records that the source has.
	starvedSince time.Time
	// slow is set from a starved fetch until the stream has caught up, since its records may lie in tiered storage.
	slow      bool
	placement pacing.Placement
}

// Reply describes one fetch of many streams.
type Reply struct {
	Asked time.Time
	// MaxBytes is what the fetch asked for in all, and Bytes is what came.
	MaxBytes, Bytes int64
	// Throttled says that a quota held this fetch back, and UnderQuota that the broker has throttled any request of late.
	Throttled, UnderQuota bool
	// QuietStreams counts the streams of the broker's quiet reader.
	QuietStreams int
}

// Part is one partition's part of a reply, after [route.Scan].
type Part struct {
	cluster.Fetched
	// Spans covers the sound batches, and Damage is what is wrong with the batch after them.
	Spans        []route.Span
	Damage       error
	LargestBatch int
}

// Behind reports whether the source has offsets that are not copied yet.
func (m *Machine) Behind() bool { return m.offsets.position < m.offsets.source.Offset }

// Position gives the next source offset to copy, as far as the destination has acknowledged.
func (m *Machine) Position() int64 { return m.offsets.position }

// Guesses counts the alignments whose position may lie below records that were copied, and that the source has dropped since.
// A fetch from there is harmless, but records that were read before such an alignment must not be written after it.
func (m *Machine) Guesses() int { return m.offsets.guesses }

// Failed reports whether the partition needs a person.
func (m *Machine) Failed() bool { return m.health.failure != nil }

// KeepsUp reports whether the partition is being copied in the plain way, and lacks at most the source's last moments.
func (m *Machine) KeepsUp(now time.Time) bool {
	const moments = 2 * time.Second
	s, ok := m.state.(streaming)
	return ok && s.stage == "" && !s.packing && (m.offsets.position >= s.stableEnd || now.Sub(m.offsets.wholeAsOf) < moments)
}

// NextFetch gives what to ask the source for, if anything. Slow says that the broker may need time for a read from tiered storage.
func (m *Machine) NextFetch(readAhead int64) (want cluster.Want, slow, ok bool) {
	s, ok := m.state.(streaming)
	if !ok {
		return cluster.Want{}, false, false
	}
	maxBytes := cmp.Or(s.maxBytes, int32(max(readAhead, int64(s.largestBatch))))
	return cluster.Want{Log: m.leaders.Source.log, Offset: s.offset, MaxBytes: maxBytes}, s.slow && s.offset < s.stableEnd, true
}

func (m *Machine) fetched(s *stream, e Fetched) {
	before := s.offset
	s.maxBytes = e.MaxBytes
	if e.Part == nil && e.Reply.Throttled {
		// A reply that a quota has emptied says nothing about the partitions that it leaves out.
		s.starvedSince = time.Time{}
	} else if cause, ends := m.receive(s, e.Part, e.Reply.Asked); ends {
		m.drain(s, cause)
		return
	} else if s.offset == before && e.Reply.Bytes < e.Reply.MaxBytes/2 && s.starves(e.Reply, m.now) {
		m.drain(s, setback{readAlone: true})
		return
	}
	fed, backlog := s.offset > before, s.offset < s.stableEnd
	if s.placement.Moves(fed, backlog, e.Reply.UnderQuota, e.Reply.QuietStreams, m.now) {
		m.do(Fetch{Busy: s.placement.Busy})
	}
	if fed {
		m.advance(s)
	}
}

// receive queues what came, and reports whether the stream must end. A nil part means that nothing has changed.
func (m *Machine) receive(s *stream, part *Part, asked time.Time) (cause setback, ends bool) {
	tp := m.task.TopicPartition
	switch {
	case part == nil:
		m.offsets.sawSource(m.offsets.source.Offset, asked)
	case part.Err != nil:
		return setback{fault: fetchFault(tp, s.offset, part.Err)}, true
	case s.offset >= s.stableEnd && len(part.Spans) > 0 && part.Spans[0].StartsInsideItsBatch():
		// The log ended at this offset, and now a batch spans it. Without topic IDs, nothing else shows a re-created topic.
		return setback{}, true
	default:
		// A broker reads the two ends one after the other, so the stable end can be the higher.
		m.offsets.sawSource(max(part.HighWatermark, part.StableEnd), asked)
		if s.stableEnd, m.offsets.undecided = part.StableEnd, (lifecycle.Range{}); 0 <= part.StableEnd && part.StableEnd < part.HighWatermark {
			m.offsets.undecided = lifecycle.Range{From: part.StableEnd, To: part.HighWatermark}
		}
		if n := len(part.Spans); n > 0 {
			s.offset, s.maxBytes, s.largestBatch, s.starvedSince = part.Spans[n-1].To, 0, part.LargestBatch, time.Time{}
			m.queue(s, part.Spans)
		}
		if errors.Is(part.Damage, batch.ErrTruncated) {
			return setback{readAlone: true}, true
		} else if part.Damage != nil {
			return setback{fault: failure.Corrupt(tp, s.offset, part.Damage)}, true
		}
	}
	if m.offsets.position >= s.stableEnd {
		m.health.recovered()
	}
	return setback{}, false
}

func join(spans, more []route.Span) []route.Span {
	if len(spans) == 0 {
		return more
	}
	return append(spans, more...)
}

// starves follows a fetch that had room and brought the stream nothing, and reports whether to give up on shared fetches.
// The next batch may just be larger than the stream's share, so the stream first asks for more, up to the whole of a fetch.
func (f *fetching) starves(reply *Reply, now time.Time) bool {
	switch whole := int32(reply.MaxBytes); {
	case f.offset >= f.stableEnd:
		f.starvedSince, f.slow = time.Time{}, false
	case f.maxBytes < whole:
		f.maxBytes = min(4*f.maxBytes, whole)
	case f.starvedSince.IsZero():
		f.starvedSince, f.slow = now, true
	default:
		return reply.Asked.Sub(f.starvedSince) >= starvedAfter
	}
	return false
}

// fetchFailed keeps the stream through an outage: the next fetch that gets through checks its leader epoch.
func (m *Machine) fetchFailed(s *stream, err error) {
	switch {
	case m.releasing:
		// Nothing will be retried, and a pool that is closing has cancelled the fetch itself.
	case errors.Is(err, cluster.ErrReplyTooLarge):
		m.drain(s, setback{readAlone: true})
	default:
		destination := m.offsets.destination
		m.noteFault(fmt.Errorf("fetching from the source: %w", err))
		m.offsets.destination = destination
	}
}

// fetchFault says what a partition's error in a fetch means.
func fetchFault(tp lifecycle.TopicPartition, offset int64, err error) error {
	if errors.Is(err, kerr.CorruptMessage) || errors.Is(err, cluster.ErrReplyTooLarge) {
		return failure.Corrupt(tp, offset, err)
	}
	return Explain(tp, offset, fmt.Errorf("fetching from the source: %w", err))
}
