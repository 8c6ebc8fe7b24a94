// Package failover makes a mirror's topics writable: at once after a disaster ([Stop]), or with no loss in a
// planned move ([Promote]). [Reverse] promotes, and then mirrors back. Most programs call these through mirror.Admin.
//
// Failing back needs no call: it is a mirror in the other direction, which finds the positions
// that a stop has stored. Its rules are in internal/control/failback.
//
// To follow a stop in the code, read stop.go, which takes the topics from the hosts, and then pass.go. That calls the steps in
// turn: positions.go, markers.go, aftermath.go, cut.go, commits.go, headroom.go and unlock.go. The file summary.go gives the
// verdict, and schemas.go makes the schema registry writable.
//
// To follow a promotion, read promote.go. It shuts out the source's producers (shutout.go), waits for the copy (drain.go), and
// stops. Before and after that stop it looks for records that the copy lacks (loss.go).
package failover

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Request says which topics to make writable.
type Request struct {
	Destination          *kgo.Client
	DestinationClusterID string
	Store                coordinator.Store
	Mirror               string
	// Topics holds whole-name RE2 expressions. With none, all of the mirror's topics are taken.
	Topics []string
	// Headroom is how many offsets to leave unused after the last mirrored one. If no more
	// than that are stranded on the source, a failback keeps new records at identical offsets.
	Headroom int64
	// Quiet is how long a promotion must see the source's logs stand still. If it is 0,
	// that is 1 s where the writers could be shut out and 10 s elsewhere.
	Quiet time.Duration
	// AcceptLoss has a promotion go on where it would fail with [ErrRecordsMissing].
	AcceptLoss bool
	// DryRun changes nothing, and reports what would come of it as things stand.
	DryRun bool
	// Actor and Reason go into the history.
	Actor, Reason string
	// OnStep, if set, is told of each step and how far it has come.
	OnStep func(lifecycle.Step)
	// Registry says how to reach the destination's schema registry, if the mirror syncs schemas.
	// Without it, that is made writable with no login, at the URLs that the hosts have stored.
	Registry []sr.ClientOpt
}

// begin checks the request. The run that it gives carries the request through every step.
func (r Request) begin() (control.Run, error) {
	if r.Destination == nil || r.DestinationClusterID == "" || r.Store == nil || r.Mirror == "" {
		return control.Run{}, errors.New("a request needs its Destination, DestinationClusterID, Store and Mirror")
	}
	run := control.Order(r).Begin()
	return run, run.CheckBounds()
}

// operation is what a stop and a promotion share.
type operation struct {
	control.Run
	// snapshot is the mirror's state as it was last read.
	snapshot ledger.Snapshot
	// audits holds, by topic, what a promotion's latest check for missing records found. A plain stop has none.
	audits map[string]ledger.Audit
}

func (o *operation) refresh(ctx context.Context) error {
	snapshot, err := o.Book().Read(ctx, o.snapshot)
	if err == nil {
		o.snapshot = snapshot
	}
	return err
}

// Report says what a failover did, and what may have been lost.
type Report struct {
	// Topics is sorted by name.
	Topics []TopicReport
	// Risks lists what keeps the failover from being safe, the worst first. See [Report.Safe].
	Risks []Risk
	// RecoveryPoint is the earliest of the topics'. There is none if one of them has none.
	RecoveryPoint lifecycle.RecoveryPoint
	// Transactions says whether those of the atomic set are whole. For other topics see [TopicReport].Torn.
	Transactions lifecycle.Transactions
	// Groups is sorted by name.
	Groups []GroupReport
	// GroupsSyncedAt is the time up to which the groups' commits have followed. It is zero if
	// that is not known. Consumers read again what they consumed after it, except for those of a whole atomic set.
	GroupsSyncedAt time.Time
	// UnsyncedGroups lists the groups whose positions were not in step, and why.
	UnsyncedGroups []lifecycle.Skipped
	// Warnings holds what else an operator should know.
	Warnings []string
	// ProposedHeadroom is set by a dry run. It covers each partition's known lag, and 20 s more at PeakRate, which is the most
	// offsets a second that a partition has taken in the last ten minutes that the source was seen. It is 0 if no rate is known.
	ProposedHeadroom, PeakRate int64
}

// TopicReport is one topic's part of a [Report].
type TopicReport struct {
	// Topic is the name on the destination, and SourceTopic that on the source.
	Topic, SourceTopic string
	// State is STOPPED once applications may write.
	State lifecycle.State
	// Incomplete says why the copy lacks more than its last moments, if it does.
	Incomplete string
	// Partitions is empty if the destination has no copy.
	Partitions []PartitionReport
	// ShutOut lists the principals to which a promotion has denied Write on the source's topic.
	ShutOut  []string
	Warnings []string
	// RecoveryPoint is a time before which the copy has all that the source acknowledged, or zero if none is known.
	RecoveryPoint time.Time
	// Torn says why a transaction may be in the topic in part. It is empty if none can be.
	Torn string

	aftermath ledger.Aftermath
	uncovered string
}

// PartitionReport is one partition's part of a [Report].
type PartitionReport struct {
	Partition int32
	// Position is the first source offset that was not copied.
	Position int64
	// PositionEstimated means that Position is too low, and the lag too high: the partition's gaps are closed, and its
	// host ended before it had told where its last records came from. A failback finds the true position.
	PositionEstimated bool
	// End is the destination offset that the record at Position would have had.
	End int64
	// SourceEnd is the last that was seen of the source. Anything written there since is lost too.
	SourceEnd lifecycle.Reading
	// KnownLost counts the offsets that the source is known to have decided, and that the copy lacks. It leaves out Undecided, which
	// is the part of the lag from the oldest open transaction on. Markers and aborted records among them count too.
	KnownLost, Undecided int64
	// Lost lists source offsets that were dropped there before they could be copied.
	Lost []lifecycle.Range
	// Missing is source offsets that were copied, and that the destination had dropped while the source kept their records.
	Missing lifecycle.Range
	// Unfenced means that the partition's host did not answer and no marker could shut it
	// out. Its lease has run out, but a write that it sent before could still land.
	Unfenced bool
}

// Lag gives how many source offsets are known not to have been copied, as of SourceEnd.At.
func (p PartitionReport) Lag() (offsets int64, known bool) {
	return max(0, p.SourceEnd.Offset-p.Position), !p.SourceEnd.At.IsZero()
}
