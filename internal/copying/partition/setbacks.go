package partition

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
)

const (
	// replicationPatience covers a follower that is dropped from the in-sync replicas, which takes 30 s by default.
	replicationPatience = 45 * time.Second
	// syncPatience covers a few rounds of the config sync at its default interval.
	syncPatience = 2 * time.Minute
)

// setback is why a stream or an alignment ends. With the zero setback nothing is wrong, and the partition is aligned again at once.
type setback struct {
	// fault is counted, and retried after a backoff. A *lifecycle.Failure also shows the partition as FAILED.
	fault error
	wait  *wait
	// readAlone has the next alignment probe the source's next batch.
	readAlone bool
}

func faultf(format string, args ...any) setback { return setback{fault: fmt.Errorf(format, args...)} }

// wait is for something that is expected to pass by itself, and so is no fault.
type wait struct {
	reason string
	// patience is how long the partition retries, with backoff, before each retry counts as a fault. overdue, if it is set, is that fault.
	// With no patience the partition retries after each quiet period, and never has a fault.
	patience time.Duration
	overdue  error
}

var (
	forQuiet       = &wait{reason: "the destination's log to stand still, in case an earlier write is still on its way"}
	forRecovery    = &wait{reason: "the divergence to be reconciled under its policy"}
	forReplication = &wait{reason: "the destination's replicas to catch up with its leader", patience: replicationPatience}
)

func awaitConfigSync(change string, overdue error) setback {
	return setback{wait: &wait{reason: "the config sync " + change, patience: syncPatience, overdue: overdue}}
}

// health is what has gone wrong since the partition last made progress.
// FAILED and ULE_RECOVERY are not states of the machine, because such a partition goes on being aligned.
type health struct {
	attempts, backoffs int
	fault              error
	failure            *lifecycle.Failure
	// waitingSince is when the present run of waits with patience began.
	waitingSince time.Time
	// recovering is set from a divergence that has a policy until the next stream or failure.
	recovering bool
	// damage is what the last read of a bad batch found.
	damage       *lifecycle.Failure
	warnedOfHole bool
}

func (h *health) recovered() {
	h.attempts, h.backoffs, h.fault, h.failure, h.waitingSince = 0, 0, nil, nil, time.Time{}
}

// confirmDamage lets a claim of corruption stand only if an earlier read found the very same. The
// detail of a bad CRC holds the checksum of the bytes that came, so damage in transit does not repeat.
func (h *health) confirmDamage(fault error) error {
	found, failed := errors.AsType[*lifecycle.Failure](fault)
	if !failed || found.Cause != lifecycle.ErrCorruptBatch || h.damage != nil && *h.damage == *found {
		return fault
	}
	h.damage = found
	return fmt.Errorf("reading offset %d again, since %s", found.Offset, found.Detail)
}

// restart takes a partition with nothing under way back to the start, after the delay that the cause calls for.
func (m *Machine) restart(cause setback) {
	if s := m.stream(); s != nil {
		m.notes.tombstoneTarget = s.shape.appender.Target()
		if m.notes.unstored = (unstoredMap{}); !s.lastWriteDoubtful {
			m.notes.unstored = unstoredMap{s.version, s.shape.appender.Remembered()}
		}
		m.do(CloseStream{})
	}
	switch {
	case m.releasing:
		m.enter(released{})
		m.do(Gone{})
	case cause.wait != nil:
		m.await(cause.wait)
	case cause.fault != nil:
		m.noteFault(m.health.confirmDamage(cause.fault))
		m.backOff("the next attempt")
	default:
		m.notes.probe.due = m.notes.probe.due || cause.readAlone
		m.enter(locating{})
		m.do(Locate{})
	}
}

func (m *Machine) await(w *wait) {
	h := &m.health
	if w == forRecovery {
		h.recovering, h.failure, h.fault = true, nil, nil
	}
	if w.patience == 0 {
		m.enter(waiting{w.reason})
		m.do(Wait{Delay: align.QuietPeriod})
		return
	}
	m.offsets.doubt()
	if h.waitingSince.IsZero() {
		h.waitingSince = m.now
	}
	if m.now.Sub(h.waitingSince) >= w.patience {
		m.noteFault(cmp.Or(w.overdue, fmt.Errorf("waiting for %s, for more than %v", w.reason, w.patience)))
	}
	m.backOff(w.reason)
}

func (m *Machine) backOff(reason string) {
	m.health.backoffs++
	m.enter(waiting{reason})
	m.do(Wait{Backoff: m.health.backoffs})
}

// noteFault counts a failed attempt, and logs it if it is news.
func (m *Machine) noteFault(fault error) {
	h := &m.health
	h.attempts++
	m.do(ReportFault{})
	m.offsets.doubt()
	failed, isFailure := errors.AsType[*lifecycle.Failure](fault)
	if !isFailure {
		if h.fault == nil {
			m.warn("retrying a partition", slog.Any("error", fault))
		}
		h.fault = fault
		return
	}
	// The detail is not compared, since a broker's words can differ from one attempt to the next.
	if was := h.failure; was == nil || was.Cause != failed.Cause || was.Offset != failed.Offset || was.Remedy != failed.Remedy {
		m.do(Log{Level: slog.LevelError, Message: "partition failed", Detail: slog.Any("error", failed)})
	}
	h.failure, h.fault, h.recovering = failed, nil, false
}

func (m *Machine) warn(message string, detail slog.Attr) {
	m.do(Log{Level: slog.LevelWarn, Message: message, Detail: detail})
}

// Explain turns an error that retrying will not end into a failure.
func Explain(tp lifecycle.TopicPartition, offset int64, err error) error {
	switch _, failed := errors.AsType[*lifecycle.Failure](err); {
	case failed:
	case errors.Is(err, lifecycle.ErrUnreadableState):
		return failure.Unreadable(tp, err)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return failure.Unauthorized(tp, offset, err)
	case errors.Is(err, kerr.UnsupportedVersion):
		return failure.NotOffered(tp, offset, err)
	}
	return err
}
