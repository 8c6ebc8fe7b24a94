package partition

import (
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/route"
)

// inFlight is the writes that one writer has sent together, in order, and the answers so far.
type inFlight struct {
	steps   []appender.Step
	answers []Event
	// markers is sent once the one batch in steps is acknowledged in its place.
	markers *appender.Step
}

func (q *inFlight) unanswered() bool { return len(q.answers) < len(q.steps) }

// behind makes the batches that can follow a first one at once, for as long as all stay within the limits.
func (s *Shape) behind(first *appender.Step, shaper *route.Shaper, rules route.Rules, limits appender.Limits) (steps []appender.Step) {
	if !s.task.Pipelined || first.From.Source < s.narrowing.until || !s.appender.MayPipeline(*first) {
		return nil
	}
	for last, spans := *first, s.queue; len(steps)+1 < limits.Depth; {
		// The next batch is taken to be as large as the last, since building it would be wasted if it were not sent.
		if limits.PipelinedBytes -= len(last.Batch); limits.PipelinedBytes < len(last.Batch) {
			break
		}
		if last.Built {
			if limits.BuiltBytes -= len(last.Batch); limits.BuiltBytes < len(last.Batch) {
				break
			}
		}
		if spans = route.From(spans, last.To.Source); len(spans) == 0 || spans[0].Kind != route.Data {
			break
		}
		write, err := shaper.Next(spans, last.To, rules)
		if err != nil {
			// The batch is met again when it comes first, and then fails the partition at its own offset.
			break
		}
		var follows bool
		if last, follows = s.appender.PrepareBehind(first, write); !follows {
			break
		}
		steps = append(steps, last)
	}
	return steps
}

// markersBehind makes the markers that end a batch's transaction, if the two can share one wait for the replicas.
func (s *Shape) markersBehind(first appender.Step, shaper *route.Shaper, rules route.Rules, limits appender.Limits) (appender.Step, bool) {
	spans := route.From(s.queue, first.To.Source)
	if len(spans) == 0 || spans[0].Kind != route.Transactional || !s.appender.MayLeadMarkers(first) {
		return appender.Step{}, false
	}
	write, err := shaper.Next(spans, first.To, rules)
	if err != nil {
		return appender.Step{}, false
	}
	return s.appender.PrepareMarkersBehind(first, write, limits)
}

// inPlace reports whether an answer proves that the leader has a write where it belongs, and as it was sent.
func inPlace(step appender.Step, answer Event) bool {
	e, acknowledged := answer.(Acknowledged)
	return acknowledged && step.CheckOffset(e.Answer.Offset) == nil && !e.Answer.HasAppendTime
}

// answered takes the answer to the oldest unanswered write, and decides once all have one. Only the last has waited for the
// replicas, so none counts as copied unless all are acknowledged. The next alignment finds those that have landed all the same.
func (m *Machine) answered(s *stream, answer Event) {
	q := &s.inFlight
	if q.answers = append(q.answers, answer); q.unanswered() {
		return
	}
	steps, answers, markers := q.steps, q.answers, q.markers
	// A stream that is stopping sends the markers too, or its batch would be left unknown.
	if q.markers = nil; markers != nil && inPlace(steps[0], answer) {
		q.steps = append(steps, *markers)
		m.pad(s, *markers)
		return
	}
	q.steps, q.answers = steps[:0], answers[:0]
	// The slices are used again, and must not keep a batch alive.
	defer clear(steps)
	for i, step := range steps {
		if _, acknowledged := answers[i].(Acknowledged); acknowledged && len(steps) == 1 && markers == nil || inPlace(step, answers[i]) {
			continue
		}
		cause := m.notes.afterSurprise(m.task.TopicPartition, step, answers[i])
		// A write behind the first that went wrong may yet land.
		m.notes.lateWrite.possible = m.notes.lateWrite.possible || i < len(steps)-1
		m.writeFailed(s, cause)
		return
	}
	var lastRecord time.Time
	var cause *setback
	for i, step := range steps {
		if cause = m.acknowledged(s, step, answers[i].(Acknowledged)); cause != nil && cause.fault != nil {
			m.writeFailed(s, *cause)
			return
		}
		if step.Batch != nil && step.Route != route.Filler && step.Batch.MaxTimestamp() > 0 {
			lastRecord = time.UnixMilli(step.Batch.MaxTimestamp())
		}
	}
	m.finishWrite(s, lastRecord, cause)
}

// afterSurprise says what any answer but the expected one means.
func (n *notes) afterSurprise(tp lifecycle.TopicPartition, step appender.Step, answer Event) (cause setback) {
	switch e := answer.(type) {
	case Refused:
		cause = n.afterRefusal(tp, step, e)
	case NoAnswer:
		cause = n.afterNoAnswer(tp, step, e)
	case NotSent:
		cause.fault = e.Err
	case Acknowledged:
		if cause.fault = step.CheckOffset(e.Answer.Offset); cause.fault != nil {
			n.afterMisplaced(tp, step, e.Answer.Offset, cause.fault)
		} else {
			n.evidence.stamped = new(step.From)
		}
	}
	return cause
}
