package partition

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
)

// RequestOverhead is more than a Produce request takes for one partition besides the batch.
const RequestOverhead = 512

// The error codes that prove that a batch was not written, by what they object to.
var (
	tooLarge    = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge}
	badSequence = []error{kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber, kerr.InvalidProducerEpoch, kerr.UnknownProducerID}
	invalid     = []error{
		kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.CorruptMessage, kerr.UnsupportedCompressionType, kerr.UnsupportedForMessageFormat,
	}
)

func oneOf(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// WriteResult gives the event for the answer to a batch, or to markers if the batch is nil. It may open the batch, so hold no lock.
func WriteResult(b batch.Batch, answer cluster.Offset, sent time.Time) Event {
	if answer.Err == nil {
		return Acknowledged{Answer: answer, Sent: sent}
	}
	if _, refused := errors.AsType[*kerr.Error](answer.Err); !refused {
		return NoAnswer{Err: answer.Err}
	}
	return Refused{err: answer.Err, nullKey: b != nil && errors.Is(answer.Err, kerr.InvalidRecord) && hasNullKey(b)}
}

// hasNullKey is false for a batch that is too large to open here.
func hasNullKey(b batch.Batch) bool {
	reader := batch.NewReader(route.UsualInflatedBytes)
	if reader.Reset(b) != nil {
		return false
	}
	for record, ok := reader.Next(); ok; record, ok = reader.Next() {
		if record.Key() == nil {
			return true
		}
	}
	return false
}

func divisible(step appender.Step) bool { return step.Offsets() > 1 && !step.Indivisible }

// afterRefusal says what a broker's error code means, and notes what the next alignment must know.
func (n *notes) afterRefusal(tp lifecycle.TopicPartition, step appender.Step, e Refused) setback {
	err, offset := e.err, step.From.Source
	switch {
	case step.Route == route.Padding && cluster.MarkersRefused(err):
		n.markersRefused = true
		return setback{fault: failure.MarkersRefused(tp, offset, err)}
	case oneOf(err, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend):
		n.lateWrite.possible = true
		return faultf("the partition has fewer replicas in sync than its min.insync.replicas: %w", err)
	case step.Route == route.Padding:
		// A part of the run may have been written.
		n.lateWrite.possible = true
	case oneOf(err, badSequence...):
		n.refusals.add(step.From.Destination)
	case step.Route == route.Filler && errors.Is(err, kerr.InvalidRecord):
		return awaitConfigSync("to set cleanup.policy=delete on the destination, since a compacted topic refuses filler", nil)
	case (oneOf(err, tooLarge...) || oneOf(err, invalid...)) && divisible(step):
		n.narrowing = narrowing{bytes: len(step.Batch) / 2, until: max(n.narrowing.until, step.To.Source)}
		return setback{}
	case oneOf(err, tooLarge...):
		return n.require(tp, need{offset: offset, bytes: len(step.Batch)}, err)
	case e.nullKey:
		return n.require(tp, need{offset: offset}, err)
	case oneOf(err, invalid...):
		return setback{fault: failure.RecordRefused(tp, offset, err)}
	case oneOf(err, kerr.TopicAuthorizationFailed, kerr.UnsupportedVersion):
		return setback{fault: Explain(tp, offset, fmt.Errorf("writing to the destination: %w", err))}
	default:
		n.lateWrite.possible = true
	}
	return setback{fault: err}
}

func (n *notes) afterNoAnswer(tp lifecycle.TopicPartition, step appender.Step, e NoAnswer) setback {
	if e.RequestLimit > 0 && !divisible(step) && len(step.Batch)+RequestOverhead > e.RequestLimit {
		why := fmt.Errorf("the request is over the broker's socket.request.max.bytes of %d", e.RequestLimit)
		return setback{fault: failure.RequestTooLarge(tp, step.From.Source, len(step.Batch), why)}
	}
	n.lateWrite.possible = true
	if e.RequestLimit > 0 {
		// The writers have learnt the limit, and will keep to it.
		return setback{}
	}
	return setback{fault: e.Err}
}

// afterMisplaced follows a write that was acknowledged at another offset than the one that it was meant for.
func (n *notes) afterMisplaced(tp lifecycle.TopicPartition, step appender.Step, offset int64, err error) {
	switch landed := (lifecycle.Range{From: offset, To: offset + step.Offsets()}); {
	case step.Route == route.Padding:
		n.lateWrite.possible = true
	case offset > step.From.Destination:
		n.evidence.diverged = divergedAt(step.From, failure.Diverged(tp, step.From.Source, err.Error()))
	default:
		n.refusals.add(step.From.Destination)
		// A batch for 44-45 that is acknowledged at 42 was only taken for a duplicate of the batch before it.
		if landed.To != step.From.Destination {
			n.evidence.landedLow = landed
		}
	}
}

// require notes a need. The write is tried again in any case, since an operator may change the setting.
func (n *notes) require(tp lifecycle.TopicPartition, needed need, refusal error) setback {
	if before := n.need; before != nil && before.offset == needed.offset && before.unmet != "" {
		if before.unmet == topicconfig.NotCompacting {
			return setback{fault: failure.RecordRefused(tp, needed.offset, refusal)}
		}
		needed.unmet, refusal = before.unmet, fmt.Errorf("%w; %s", refusal, before.unmet)
	}
	n.need = &needed
	change := "to switch compaction off on the destination until the records with null keys are copied"
	failed := failure.NullKey(tp, needed.offset, refusal)
	if needed.bytes > 0 {
		change = fmt.Sprintf("to let the destination take a batch of %d bytes", needed.bytes)
		failed = failure.TooLarge(tp, needed.offset, needed.bytes, topicconfig.LimitFor(needed.bytes), refusal)
	}
	if needed.unmet != "" {
		return setback{fault: failed}
	}
	return awaitConfigSync(change, failed)
}
