package partition

import (
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

const (
	// staleAfter is the age at which an offset no longer counts as known.
	staleAfter = 5 * time.Second
	// slowAfter is how long a running stream may wait for something before its status says so.
	slowAfter    = time.Second
	bothMetadata = "metadata from both clusters"
)

// offsets is how far the copy has come, and the ends of the two logs.
type offsets struct {
	source, destination lifecycle.Reading
	// position is the next source offset to copy.
	position int64
	// undecided is what the last reply showed behind an open transaction.
	undecided lifecycle.Range
	// target is an end of the source that the position has yet to reach. When it does, wholeAsOf becomes the time of that reading.
	target    lifecycle.Reading
	wholeAsOf time.Time
	// filling lasts through the alignments between the strides of a fill.
	filling bool
	// packsFrom is where a packed history begins, while filler is written below it. Position then counts that filler, and no source offsets.
	packsFrom *int64
	// guesses counts the alignments that could not tell where on the source the copy's last record came from.
	guesses int
}

func (o *offsets) aligned(cursor route.Cursor, sourceEnd int64, began time.Time) {
	if cursor.Source < o.position {
		// The destination has lost its tail, or the source's was dropped.
		o.wholeAsOf, o.target = time.Time{}, lifecycle.Reading{}
	}
	o.position, o.undecided = cursor.Source, lifecycle.Range{}
	o.source, o.destination = lifecycle.Reading{Offset: sourceEnd, At: began}, lifecycle.Reading{Offset: cursor.Destination, At: began}
}

func (o *offsets) sawSource(end int64, asked time.Time) {
	o.source = lifecycle.Reading{Offset: end, At: asked}
	o.copied(o.position, time.Time{})
}

// copied takes the position and the timestamp of the last record copied, if any. In a backlog that says more than the ends do.
func (o *offsets) copied(position int64, lastRecord time.Time) {
	o.position = position
	for _, end := range [...]*lifecycle.Reading{&o.target, &o.source} {
		if position >= end.Offset && end.At.After(o.wholeAsOf) {
			o.wholeAsOf = end.At
		}
	}
	if o.target.At.IsZero() || position >= o.target.Offset {
		o.target = o.source
	}
	// A timestamp from the future must not hide lag.
	if lastRecord.After(o.wholeAsOf) && lastRecord.Before(o.target.At) {
		o.wholeAsOf = lastRecord
	}
}

// doubt makes the lag unknown until both ends have been read again.
func (o *offsets) doubt() {
	o.source.Stale, o.destination.Stale = !o.source.At.IsZero(), !o.destination.At.IsZero()
}

// Activity is what the goroutines that serve a partition are doing at one moment.
type Activity struct {
	// Call is what the aligner or writer that last had the partition is waiting for, or nil.
	Call *Call
	// AnswerDue is set while the stream's reader has a fetch in flight.
	AnswerDue *time.Time
	// RateLimited and OutOfMemory say what keeps that reader from fetching.
	RateLimited, OutOfMemory bool
	// Quota gives the quota that a broker has enforced of late, if any.
	Quota func(side cluster.Side, broker int32) cluster.Quota
}

// Call is a request that is outstanding, in the words of Progress.WaitingFor.
type Call struct {
	What  string
	Since time.Time
}

// AnswerFrom words a wait for a broker.
func AnswerFrom(side cluster.Side, broker int32) string {
	return fmt.Sprintf("an answer from %s broker %d", side, broker)
}

// Progress gives the partition's status.
func (m *Machine) Progress(activity Activity, now time.Time) lifecycle.Progress {
	o, h, s := &m.offsets, &m.health, m.stream()
	progress := lifecycle.Progress{
		TopicPartition: m.task.TopicPartition, State: lifecycle.LogAlignment,
		Source: Aged(o.source, now), Destination: Aged(o.destination, now), Position: o.position, Undecided: o.undecided,
		RetryAttempt: h.attempts, Failure: h.failure,
	}
	if progress.SetFault(h.fault); o.packsFrom != nil {
		progress.Position = min(o.position, *o.packsFrom)
	}
	if m.Behind() {
		progress.WholeAsOf = o.wholeAsOf
	}
	switch {
	case h.recovering:
		progress.State, progress.Failure = lifecycle.ULERecovery, nil
	case h.failure != nil:
		progress.State = lifecycle.Failed
		return progress
	case o.filling || s != nil && s.stage != "":
		progress.HeldBackBy = lifecycle.ByFiller
	case s != nil:
		progress.State, progress.HeldBackBy = lifecycle.Mirroring, m.bottleneck(s, activity.RateLimited)
	}
	progress.WaitingFor = m.waitingFor(activity, now)
	if by, quota := m.heldByQuota(progress.HeldBackBy, activity); by != "" {
		progress.HeldBackBy = by
		if s != nil || is[aligning](m.state) {
			progress.WaitingFor = quota
		}
	}
	return progress
}

// Aged marks a reading as stale once it is too old to count as known.
func Aged(reading lifecycle.Reading, now time.Time) lifecycle.Reading {
	reading.Stale = reading.Stale || reading.Known() && now.Sub(reading.At) > staleAfter
	return reading
}

func (m *Machine) bottleneck(s *stream, rateLimited bool) lifecycle.Bottleneck {
	switch o := &m.offsets; {
	case o.position < s.offset && s.recentPadding > 0:
		return lifecycle.ByPadding
	case o.position < s.offset:
		return lifecycle.ByDestination
	case !m.Behind() && o.source.Known():
		return ""
	case o.position >= s.stableEnd && o.undecided.Len() > 0 && o.source.Known():
		return lifecycle.ByOpenTransaction
	case rateLimited:
		return lifecycle.ByRateLimit
	}
	return lifecycle.BySource
}

// waitingFor leaves out a stream's requests while they take their usual time.
func (m *Machine) waitingFor(activity Activity, now time.Time) string {
	s, call := m.stream(), activity.Call
	slow := func(since time.Time) bool { return !since.IsZero() && now.Sub(since) > slowAfter }
	switch state := m.state.(type) {
	case waiting:
		return state.reason
	case locating:
		return bothMetadata
	case queued:
		return "its turn among the partitions that are being aligned"
	}
	switch source := m.leaders.Source.log.Leader; {
	case call != nil && (is[aligning](m.state) || s != nil && s.busy() && slow(call.Since)):
		return call.What
	case s != nil && slow(s.offeredAt):
		return fmt.Sprintf("earlier writes to destination broker %d", m.leaders.Destination.log.Leader)
	case !is[streaming](m.state) || m.offsets.position < s.offset:
	case activity.AnswerDue != nil && slow(*activity.AnswerDue):
		return AnswerFrom(cluster.Source, source)
	case slow(s.starvedSince):
		return fmt.Sprintf("a slow read on source broker %d, as from tiered storage", source)
	case activity.OutOfMemory && now.Sub(s.placement.Fed) > slowAfter && m.Behind():
		return "room in buffer.memory"
	}
	return ""
}

// heldByQuota names the quota behind a bottleneck, if any. Between streams the quota of either leader counts.
func (m *Machine) heldByQuota(held lifecycle.Bottleneck, activity Activity) (by lifecycle.Bottleneck, waitingFor string) {
	bottlenecks := Pair[lifecycle.Bottleneck]{lifecycle.BySourceQuota, lifecycle.ByDestinationQuota}
	var sides []cluster.Side
	switch located := m.leaders.Source.log != (cluster.Log{}); {
	case m.stream() == nil && located:
		sides = []cluster.Side{cluster.Source, cluster.Destination}
	case held == lifecycle.BySource:
		sides = []cluster.Side{cluster.Source}
	case held == lifecycle.ByDestination, held == lifecycle.ByPadding, held == lifecycle.ByFiller:
		sides = []cluster.Side{cluster.Destination}
	}
	for _, side := range sides {
		broker := m.leaders.On(side).log.Leader
		if quota := activity.Quota(side, broker); quota != "" {
			return *bottlenecks.On(side), fmt.Sprintf("the quota (%s) of %s broker %d", quota, side, broker)
		}
	}
	return "", ""
}

// Releasing reports whether the partition has been asked to let go, and waits for a write or an alignment to end.
func (m *Machine) Releasing() bool { return m.releasing }
