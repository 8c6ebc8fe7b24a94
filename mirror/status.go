package mirror

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// Status is how a mirror stands, across all of its hosts. [Mirror.Status] gives it on a host, and [Admin.Describe] anywhere.
// [Status.CaughtUp] and [Status.Standing] sum its partitions up.
type Status struct {
	Mirror string
	// At is when the mirror's state was last read from the store. It is zero if it never was.
	At time.Time
	// Hosts counts the hosts that have shown a sign of life within their lease.
	Hosts int
	// Fault is what keeps this host from working at present, such as an unreachable
	// destination. It is set only by [Mirror.Status]. [Status.Err] gives it as an error.
	Fault string
	fault error
	// Warnings holds what an operator should know of the mirror as a whole, such as hosts whose options differ.
	Warnings []string
	// RecoveryPoint is the earliest of those of the topics that are not stopped. There is none while one of them has none.
	RecoveryPoint RecoveryPoint
	// Transactions says whether a stop now would leave the transactions of the atomic set whole.
	Transactions Transactions
	// Partitions is sorted by topic and partition.
	Partitions []PartitionStatus
	// Topics is sorted by name.
	Topics []TopicStatus
	// StateTopic is zero if the state is not kept in a topic, or ACL sync has not looked at it.
	StateTopic TopicStatus
	// Syncs is sorted by kind.
	Syncs []SyncStatus
}

// Err gives the Fault as an error, such as one that wraps [ErrNotRunning], or nil. It is about this host alone:
// each partition and each sync has an Err of its own.
func (s Status) Err() error {
	if s.Fault == "" {
		return nil
	}
	return &namedError{s.Fault, s.fault}
}

// Protection is how a topic is kept from other writers.
type Protection string

// The protections. A stopped topic has the empty one.
const (
	// Enforced means that, as of the last ACL sync, no one but the mirror and super users can write.
	Enforced Protection = "enforced"
	// Detected means that others may be able to write. In a mirror topic that fails the partition.
	Detected Protection = "detected"
)

// TopicStatus is how one topic stands as a whole.
type TopicStatus struct {
	// Topic is the name on the destination, and SourceTopic that on the source. The state topic has no SourceTopic.
	Topic, SourceTopic string
	ReadOnly           Protection
	// Reason says why ReadOnly is not Enforced.
	Reason string
	// Warning is what else an operator should know of the topic, if anything, such as why it is paused though nobody asked for that.
	Warning string
	// RecoveryPoint is measured about once a second. That of a stopped topic is the one that its stop found.
	RecoveryPoint RecoveryPoint
}

// PartitionStatus is how one partition stands.
type PartitionStatus struct {
	Progress
	// OffsetsIdentical is false for a translated topic, and for any whose records have ever been shifted.
	OffsetsIdentical bool
	// IdenticalFrom is the source offset from which records have identical offsets, or -1 while new ones are shifted.
	IdenticalFrom int64
	// Stranded lists the destination offsets that the append policy has kept.
	Stranded []Range
	// Lost lists the source offsets that were dropped before the mirror could read them.
	Lost []Range
	// Missing is source offsets that were copied, that the destination has since dropped, and whose records
	// the source still keeps. A failover would lose them. Where compaction of the destination's own has
	// dropped them, it is a sample: some of these offsets are missing, and others may be. It is as of the last round of the sync "completeness".
	Missing Range
}

// CaughtUp reports whether the mirror has partitions, and each is known to be MIRRORING with no lag and nothing missing.
// The answer holds for the times in each partition's readings, which lie a moment back.
func (s Status) CaughtUp() bool {
	return len(s.Partitions) > 0 && !slices.ContainsFunc(s.Partitions, func(p PartitionStatus) bool {
		lag, known := p.Lag()
		return p.State != Mirroring || !known || lag > 0 || p.Missing.Len() > 0
	})
}

// Status does no I/O. This host's partitions are up to date, and other hosts' as
// they last reported. Outside Run it has no partitions.
func (m *Mirror) Status() Status {
	view, fault := m.currentView()
	result := statusOf(m.name, view.Snapshot, view.Asked)
	result.Fault, result.fault = textOf(fault), fault
	m.config.wording.status(&result)
	return result
}

// currentView gives the state as the host last read it, with the host's present figures in place
// of those that it has stored, and what keeps the host from working. The view is empty before the first read.
func (m *Mirror) currentView() (view ownership.View, fault error) {
	h := m.running()
	if h == nil {
		return view, multierr.Append(ErrNotRunning, m.runError())
	}
	h.mu.Lock()
	keeper, err := h.keeper, h.fault
	h.mu.Unlock()
	if keeper != nil {
		view = keeper.Peek()
		own := h.syncs.Report(time.Now())
		own.At, own.Partitions = time.Now(), h.progress(nil)
		view.Snapshot, err = view.WithOwnReport(keeper.ID, own), cmp.Or(keeper.Fault(), err)
	}
	return view, err
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func statusOf(name string, snapshot ledger.Snapshot, read time.Time) Status {
	now := time.Now()
	hosts, syncs := snapshot.LiveHosts(now), snapshot.Syncs()
	result := Status{Mirror: name, At: read, Hosts: len(hosts), Syncs: status.SortSyncs(syncs), Warnings: status.HostWarnings(snapshot, hosts)}
	_, aclSyncRuns := syncs[SyncACLs]
	points, earliest := status.RecoveryPoints(snapshot)
	result.RecoveryPoint, result.Transactions = status.RecoveryPoint(snapshot, earliest, now), status.Transactions(snapshot, now)
	topicStatus := func(topic string) TopicStatus {
		protection, reason := status.ReadOnly(snapshot, topic, aclSyncRuns)
		var source cluster.SourceTopic
		if row := snapshot.Topics[topic]; row.Exists() {
			source = row.Value.Names(topic).Source
		}
		return TopicStatus{
			Topic: topic, SourceTopic: string(source), ReadOnly: Protection(protection), Reason: reason, Warning: status.TopicWarning(snapshot, topic),
			RecoveryPoint: status.RecoveryPoint(snapshot, points[topic], now),
		}
	}
	for topic := range snapshot.Protections {
		if !snapshot.Topics[topic].Exists() {
			result.StateTopic = topicStatus(topic)
		}
	}
	result.Topics = lists.Map(slices.Sorted(maps.Keys(ledger.Members(snapshot.Topics))), topicStatus)
	result.Partitions = lists.Map(status.Partitions(snapshot, now), func(p status.Partition) PartitionStatus { return PartitionStatus(p) })
	return result
}

// Standing is the states, lag and losses of some partitions taken together. [Status.Standing] gives it.
type Standing struct {
	// States counts the partitions in each state.
	States map[State]int
	// Lag is the sum and LagTime the largest, among the partitions that are neither paused nor stopped.
	// LagKnown and LagTimeKnown are true only if there are such partitions and every one has a known figure.
	// Otherwise the figure is a lower bound, from the partitions that have one.
	Lag                    int64
	LagTime                time.Duration
	LagKnown, LagTimeKnown bool
	// Unknown counts the partitions, neither paused nor stopped, whose lag in records or in time is unknown.
	Unknown int
	// Lost counts the source offsets that were dropped before they could be copied.
	Lost int64
	// Missing counts the offsets that the destination has dropped and whose records the source keeps.
	Missing int64
}

// Standing sums up the named topics, or with none the whole mirror.
func (s Status) Standing(topics ...string) Standing {
	sum := Standing{States: make(map[State]int)}
	copying, unknownRecords := 0, 0
	for _, p := range s.Partitions {
		if len(topics) > 0 && !slices.Contains(topics, p.Topic) {
			continue
		}
		sum.States[p.State]++
		sum.Missing += p.Missing.Len()
		for _, lost := range p.Lost {
			sum.Lost += lost.Len()
		}
		if scope.Idle(p.State) {
			continue
		}
		lag, known := p.Lag()
		behind, timeKnown := p.LagTime()
		if copying++; !known {
			unknownRecords++
		}
		if !timeKnown {
			sum.Unknown++
		}
		sum.Lag, sum.LagTime = sum.Lag+lag, max(sum.LagTime, behind)
	}
	sum.LagKnown, sum.LagTimeKnown = copying > 0 && unknownRecords == 0, copying > 0 && sum.Unknown == 0
	return sum
}
