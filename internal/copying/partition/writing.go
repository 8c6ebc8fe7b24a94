package partition

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// writing is the destination's half of a stream. A write is offered, shaped, stored if need be, sent, and answered.
type writing struct {
	// arrived holds the spans that were fetched since a writer last had the stream.
	arrived []route.Span
	// runs holds the first offset of each run among them.
	runs []int64
	// offeredAt is set while the stream waits for a writer.
	offeredAt time.Time
	shape     Shape
	// preparing is set from [WriterReady] until next is sent or dropped.
	preparing bool
	next      Shaped
	inFlight  inFlight
	// version is that of the partition's record in the store.
	version coordinator.Version
	// recentPadding is above 0 while markers make up a good part of the latest writes.
	recentPadding int
	// stage is that of a history which is being filled with tombstones. It stays the same throughout a stream.
	stage ledger.FillerStage
	// packing says that the stream copies a packed history, and ends at its horizon.
	packing bool
	// awaitsRecordAfter is set while the queue holds only a gap up to that source offset, whose tombstones need the next record's key.
	awaitsRecordAfter int64
	// troubled is set once a write or a store has ended the stream.
	troubled bool
	// lastWriteDoubtful says that the log may hold an earlier attempt's records in place of the last acknowledged batch.
	lastWriteDoubtful bool
}

// busy reports whether a writer has the stream.
func (w *writing) busy() bool { return w.preparing || len(w.inFlight.steps) > 0 }

// unexpected reports whether an event answers a step of a write that the stream is not waiting for.
func (s *stream) unexpected(event Event) bool {
	switch event.(type) {
	case WriterReady:
		return s.offeredAt.IsZero()
	case Shaped, MarkersChecked, Stored:
		return !s.preparing
	case Acknowledged, Refused, NoAnswer, NotSent:
		return !s.inFlight.unanswered()
	}
	return false
}

func (m *Machine) offer(s *stream) {
	// A stream has one writer at a time, since only one connection keeps its writes in order.
	if s.offeredAt.IsZero() && !s.busy() {
		s.offeredAt = m.now
		m.do(Offer{})
	}
}

// Shape is the action that lends a stream's queue and appender to a writer, so that batches are built outside any lock.
type Shape struct {
	action
	task      *Task
	queue     []route.Span
	appender  *appender.Appender
	narrowing narrowing
	// fetchable is the source's stable end.
	fetchable int64
	// last says that the stream is ending, and wants a writer only to store its offset map.
	last bool
}

func (m *Machine) shape(s *stream) {
	s.offeredAt, s.preparing = time.Time{}, true
	s.shape.queue, s.shape.narrowing = join(s.shape.queue, s.takeWritable()), m.notes.narrowing
	s.shape.fetchable = s.stableEnd
	s.shape.appender.NoteFetchable(s.stableEnd)
	s.shape.appender.NoteSource(m.offsets.source, m.task.TombstoneRetention)
	m.do(&s.shape)
}

// Next makes the stream's next write. There is none if only skipped gaps were queued.
// The rules come with the limits of the broker, and Next adds those of the partition.
func (s *Shape) Next(shaper *route.Shaper, rules route.Rules, limits appender.Limits, now time.Time) Shaped {
	tp, retention, brokerLimit := s.task.TopicPartition, s.task.TombstoneRetention, rules.MaxBatchBytes
	for {
		at := s.appender.Cursor
		s.queue = route.Consume(s.queue, at.Source)
		if s.appender.StageEnded() {
			return Shaped{Step: s.appender.Rest(true, now), cause: &setback{}}
		}
		if len(s.queue) == 0 || s.last || s.appender.AtHorizon() {
			return Shaped{Step: s.appender.Rest(s.last, now)}
		}
		spans := s.queue
		if s.appender.Packing() {
			spans = route.Below(spans, s.appender.Record.Packing.Horizon)
		}
		rules.Translated, rules.MaxBatchBytes = s.task.Translated || s.appender.Packing(), min(brokerLimit, s.narrowing.limit(at.Source, s.task.BatchLimit()))
		if s.appender.Checkpointing() {
			rules.MaxRecords = appender.MaxUnstoredRecords
		}
		rules.Fill = s.appender.Fill(s.fetchable)
		write, err := shaper.Next(spans, at, rules)
		if err != nil {
			return Shaped{cause: &setback{fault: failure.Corrupt(tp, at.Source, err)}}
		}
		if write.Route == route.Await {
			return Shaped{awaitsRecordAfter: spans[len(spans)-1].To}
		}
		if behind, tooLong := s.appender.MayMissTombstone(write, retention, now); tooLong {
			return Shaped{cause: &setback{}, diverged: divergedAt(at, failure.MissedTombstones(tp, at.Source, behind, retention))}
		}
		step, err := s.appender.Prepare(write, limits, now)
		if err != nil {
			return Shaped{Step: step, cause: &setback{fault: overBudget(tp, at.Source, err)}}
		}
		if step.Route != route.Skip {
			if markers, follow := s.markersBehind(step, shaper, rules, limits); follow {
				return Shaped{Step: step, markers: &markers, send: true}
			}
			behind := s.behind(&step, shaper, rules, limits)
			return Shaped{Step: step, Behind: behind, send: true}
		}
		if err := s.appender.Acknowledge(step, at.Destination); err != nil {
			return Shaped{cause: &setback{fault: err}}
		}
	}
}

func overBudget(tp lifecycle.TopicPartition, offset int64, err error) error {
	over, ok := errors.AsType[appender.BudgetError](err)
	if !ok {
		return err
	}
	what := "the holes that compaction left up to here"
	if over.Kind == route.Lost {
		what = "the records that the source dropped before they were read"
	}
	return failure.OverBudget(tp, offset, what, over.Markers, over.Budget)
}

func (m *Machine) shaped(s *stream, e Shaped) {
	s.next, m.notes.evidence.diverged = e, cmp.Or(e.diverged, m.notes.evidence.diverged)
	if s.awaitsRecordAfter = e.awaitsRecordAfter; s.awaitsRecordAfter > 0 {
		// The memory that is held would keep the stream out of the next fetch.
		m.do(Free{Below: s.awaitsRecordAfter})
	}
	if e.send && e.Step.Route == route.Padding && e.Step.StoreFirst {
		// A stream's first marker raises the stored producer epoch, so retrying against a broker that refuses markers would use up all epochs.
		m.do(CheckMarkers{RefusedBefore: m.notes.markersRefused})
	} else {
		m.storeOrSend(s)
	}
}

// markersChecked lets the markers go if the check itself failed: their own answer will tell.
func (m *Machine) markersChecked(s *stream, refusal error) {
	if m.notes.markersRefused = cluster.MarkersRefused(refusal); m.notes.markersRefused {
		s.next = Shaped{cause: &setback{fault: failure.MarkersRefused(m.task.TopicPartition, s.next.Step.From.Source, refusal)}}
	}
	m.storeOrSend(s)
}

func (m *Machine) stored(s *stream, e Stored) {
	s.version, s.next.Step.StoreFirst = e.Version, false
	if e.Err != nil {
		s.next = Shaped{cause: cmp.Or(s.next.cause, &setback{fault: e.Err})}
	}
	m.storeOrSend(s)
}

// storeOrSend takes the shaped write a step further. No write is sent before the epochs and segments that it depends on are stored.
func (m *Machine) storeOrSend(s *stream) {
	next := s.next
	if next.Step.StoreFirst {
		record, pages := s.shape.appender.ToStore()
		m.do(Store{Record: record, Pages: pages, Version: s.version})
		return
	}
	s.preparing, s.next = false, Shaped{}
	if !next.send {
		m.finishWrite(s, time.Time{}, next.cause)
		return
	}
	s.inFlight.steps, s.inFlight.markers = append(append(s.inFlight.steps, next.Step), next.Behind...), next.markers
	if next.Step.Route == route.Padding {
		m.pad(s, next.Step)
	} else {
		behind := lists.Map(next.Behind, func(step appender.Step) []byte { return step.Batch })
		m.do(Produce{Append: cluster.Append{Log: m.leaders.Destination.log, Batch: next.Step.Batch}, Behind: behind, MarkersFollow: next.markers != nil})
	}
}

func (m *Machine) pad(s *stream, step appender.Step) {
	producer := s.shape.appender.Producer
	padding := cluster.Padding{Log: m.leaders.Destination.log, ProducerID: producer.ID, ProducerEpoch: producer.Epoch, Count: step.Offsets()}
	m.do(Pad{Padding: padding, ReadEnd: step.ReadEnd})
}

// acknowledged moves the copy over a write, and gives the reason to end the stream, if there is one.
func (m *Machine) acknowledged(s *stream, step appender.Step, e Acknowledged) (cause *setback) {
	if err := s.shape.appender.Acknowledge(step, e.Answer.Offset); err != nil {
		return new(m.notes.afterSurprise(m.task.TopicPartition, step, e))
	}
	m.offsets.destination = lifecycle.Reading{Offset: step.To.Destination, At: e.Sent}
	m.report(s, step)
	if s.lastWriteDoubtful = m.notes.lateWrite.mustCompare(m.task, step) || e.Answer.HasAppendTime; s.lastWriteDoubtful {
		cause = &setback{}
	}
	if e.Answer.HasAppendTime {
		m.notes.evidence.stamped = new(step.From)
	}
	return cause
}

func (m *Machine) report(s *stream, step appender.Step) {
	// Padding adds 2 and a batch takes away 1, so a stream that writes them in turn stays above 0, and its status shows padding.
	const remembered = 8
	bytes, weight := int64(len(step.Batch)), -1
	if step.Route == route.Padding {
		bytes, weight = step.Offsets()*cluster.MarkerBytes, 2
	}
	s.recentPadding = min(max(s.recentPadding+weight, 0), remembered)
	m.do(ReportWrite{Route: step.Route, Offsets: step.Offsets(), Bytes: bytes})
	if step.Kind == route.Hole && !m.task.compacted() && !m.health.warnedOfHole {
		m.health.warnedOfHole = true
		m.warn("the source skips offsets of a topic that is not compacted: unless it once was, its log is damaged",
			slog.Int64("offset", step.From.Source))
	}
}

func (m *Machine) writeFailed(s *stream, cause setback) {
	if m.notes.lateWrite.possible {
		m.do(Rediscover{})
	}
	m.finishWrite(s, time.Time{}, &cause)
}

// finishWrite takes the stream back from its writer, and ends it if there is a cause. Skipped gaps move the position even with no write.
func (m *Machine) finishWrite(s *stream, lastRecord time.Time, cause *setback) {
	if position := s.shape.appender.Cursor.Source; position > m.offsets.position {
		s.shape.queue = route.Consume(s.shape.queue, position)
		m.notes.clearNeedIfCopied(position)
		m.offsets.copied(position, lastRecord)
		if m.offsets.source.Known() || m.offsets.filling {
			m.health.recovered()
		}
		if position >= s.stableEnd {
			s.shape.appender.CaughtUp()
		}
		m.do(Free{Below: position})
	}
	if cause == nil && s.shape.appender.AtHorizon() && !is[stopping](m.state) {
		m.stop(s, setback{})
		return
	}
	if cause == nil {
		m.advance(s)
		return
	}
	s.troubled = true
	if cause.fault != nil {
		cause.fault = fmt.Errorf("writing to the destination: %w", cause.fault)
	}
	m.stop(s, *cause)
}
