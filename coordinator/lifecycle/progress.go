package lifecycle

import (
	"fmt"
	"time"
)

// Reading is an offset and the time at which it was last seen to hold. The
// zero Reading is unknown, which is not the same as offset 0.
type Reading struct {
	Offset int64     `json:"offset"`
	At     time.Time `json:"at"`
	// Stale means that the offset held at that time, and nobody can say whether it still does.
	Stale bool `json:"stale,omitempty"`
}

// Known reports whether the offset can be taken as current.
func (r Reading) Known() bool { return !r.At.IsZero() && !r.Stale }

// Bottleneck is what keeps a partition from catching up.
type Bottleneck string

// The bottlenecks. A partition that has caught up has the empty one.
const (
	// BySource means that the writer waits for fetches.
	BySource Bottleneck = "source"
	// ByOpenTransaction means that the rest lies behind an undecided transaction on the source.
	ByOpenTransaction Bottleneck = "open transaction"
	// ByRateLimit means that fetches are being throttled.
	ByRateLimit Bottleneck = "rate limit"
	// ByDestination means that fetched records wait for the destination.
	ByDestination Bottleneck = "destination"
	// ByPadding means that fetched records wait for the markers that fill gaps.
	ByPadding Bottleneck = "padding"
	// ByFiller means that the destination is being advanced to the source's first offset.
	ByFiller Bottleneck = "filler"
	// BySourceQuota means that the source's broker holds the mirror to a quota on fetched bytes or on request time.
	BySourceQuota Bottleneck = "source quota"
	// ByDestinationQuota means that the destination's broker holds the mirror to a quota on produced bytes or on request time.
	ByDestinationQuota Bottleneck = "destination quota"
)

// Progress is how the copy of one partition stands.
type Progress struct {
	TopicPartition
	State State `json:"state"`
	// Source is the source's high watermark. It is unknown while the source does not answer.
	Source Reading `json:"source,omitzero"`
	// Destination is the end of the destination's log.
	Destination Reading `json:"destination,omitzero"`
	// Position is the next source offset to copy. It is valid when Destination
	// is known, and equals it while offsets are identical.
	Position int64 `json:"position"`
	// Undecided is the source's last offsets, from its oldest open transaction on. They count as lag, and cannot be copied yet.
	Undecided Range `json:"undecided,omitzero"`
	// WholeAsOf is, while there is lag, a time up to which all has been copied. It is zero if none is known.
	WholeAsOf  time.Time  `json:"wholeAsOf,omitzero"`
	HeldBackBy Bottleneck `json:"heldBackBy,omitempty"`
	// WaitingFor says, in words for people, what the copy is waiting for. A wait is no error. It is empty while records flow.
	WaitingFor string `json:"waitingFor,omitempty"`
	// RetryAttempt counts the attempts that have failed in a row.
	RetryAttempt int `json:"retryAttempt,omitempty"`
	// Fault is the passing error that is being retried, if any. [Progress.Err] gives it as an error.
	Fault string `json:"fault,omitempty"`
	fault error
	// Failure is set in state FAILED.
	Failure *Failure `json:"failure,omitempty"`
}

// Lag is the number of source offsets still to copy. It is unknown unless both
// ends are known and nothing puts the copy in doubt.
func (p Progress) Lag() (offsets int64, known bool) {
	if !p.Source.Known() || !p.Destination.Known() || p.State == Failed || p.Position > p.Source.Offset {
		return 0, false
	}
	return p.Source.Offset - p.Position, true
}

// LagTime is how far back the copy is whole: what a failover would lose. It rests on when the source's ends
// were seen, and in a backlog on the timestamp of the last record copied.
func (p Progress) LagTime() (behind time.Duration, known bool) {
	offsets, known := p.Lag()
	if !known || offsets == 0 {
		return 0, known
	}
	if p.WholeAsOf.IsZero() {
		return 0, false
	}
	return max(0, p.Source.At.Sub(p.WholeAsOf)), true
}

// Step is what a long call is doing.
type Step struct {
	// Name is a phrase for people, and may quote a cluster.
	Name string
	// Done counts toward Total, which is 0 if it is unknown.
	Done, Total int64
}

// String gives the partition, its state, and its lag or what is wrong.
func (p Progress) String() string {
	switch lag, known := p.Lag(); {
	case p.Failure != nil:
		return fmt.Sprintf("%s %s: %s: %s", p.TopicPartition, p.State, p.Failure.Cause, p.Failure.Detail)
	case p.Fault != "":
		return fmt.Sprintf("%s %s, retrying: %s", p.TopicPartition, p.State, p.Fault)
	case p.WaitingFor != "" && known:
		return fmt.Sprintf("%s %s, lag %d, waiting for %s", p.TopicPartition, p.State, lag, p.WaitingFor)
	case p.WaitingFor != "":
		return fmt.Sprintf("%s %s, lag unknown, waiting for %s", p.TopicPartition, p.State, p.WaitingFor)
	case known:
		return fmt.Sprintf("%s %s, lag %d", p.TopicPartition, p.State, lag)
	}
	return fmt.Sprintf("%s %s, lag unknown", p.TopicPartition, p.State)
}

// SyncKind names a kind of metadata sync, in options and in status.
type SyncKind string

// The built-in kinds.
const (
	// SyncTopics finds topics on the source, and creates and grows them on the destination.
	SyncTopics SyncKind = "topics"
	// SyncConfigs keeps topic configs in step.
	SyncConfigs SyncKind = "configs"
	// SyncLogStart deletes from the destination what the source has deleted, after a delay.
	SyncLogStart SyncKind = "log-start"
	// SyncGroups keeps the positions of consumer, Streams and share groups in step.
	SyncGroups SyncKind = "groups"
	// SyncACLs keeps ACLs in step, and mirror topics read-only.
	SyncACLs SyncKind = "acls"
	// SyncPosition commits the mirror's position to a consumer group on the source. It is off by default.
	SyncPosition SyncKind = "position"
	// SyncGroupConfigs keeps the configs of the synced groups in step, where both clusters run Kafka 4.
	SyncGroupConfigs SyncKind = "group-configs"
	// SyncQuotas keeps client quotas in step. It is off by default.
	SyncQuotas SyncKind = "quotas"
	// SyncSchemas keeps schemas and their IDs in step between two registries. It is off by default.
	SyncSchemas SyncKind = "schemas"
)

// SyncStatus is how one kind of metadata sync stands.
type SyncStatus struct {
	Kind SyncKind `json:"kind"`
	// LastSuccess is when the last round without an error began. It is zero if there was none.
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	// Pending says that some of what that round read is not applied yet, as commits that wait for their outputs.
	// AsOf is then the time up to which all is applied, or zero if that is not known.
	Pending bool      `json:"pending,omitempty"`
	AsOf    time.Time `json:"asOf,omitzero"`
	// LastError stays after later rounds succeed: compare LastErrorAt with LastSuccess, as [SyncStatus.Err] does.
	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
	lastError   error
	// Skipped is what the last round left undone. MoreSkipped counts what did not fit.
	Skipped     []Skipped `json:"skipped,omitempty"`
	MoreSkipped int       `json:"moreSkipped,omitempty"`
}

// InStepAt gives the time up to which the source's changes are known to be applied, or zero.
func (s SyncStatus) InStepAt() time.Time {
	if s.Pending {
		return s.AsOf
	}
	return s.LastSuccess
}

// Skipped is something that a metadata sync left undone on purpose.
type Skipped struct {
	// Subject is the topic, config key, group or ACL.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
}
