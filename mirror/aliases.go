package mirror

import "github.com/clustermirror/clustermirror/coordinator/lifecycle"

// Types that mirror shares with the packages below it. Package lifecycle documents them.
type (
	// State is where a partition stands in its life.
	State = lifecycle.State
	// TopicPartition names one partition.
	TopicPartition = lifecycle.TopicPartition
	// Range is a run of offsets.
	Range = lifecycle.Range
	// Failure says why a partition is FAILED, with offset, cause and remedy.
	Failure = lifecycle.Failure
	// Cause is the kind of a Failure, for errors.Is.
	Cause = lifecycle.Cause
	// Reading is an offset, with the time at which it was read from a broker.
	Reading = lifecycle.Reading
	// Progress is how the copy of one partition stands.
	Progress = lifecycle.Progress
	// Bottleneck is what keeps a partition from catching up.
	Bottleneck = lifecycle.Bottleneck
	// RecoveryPoint is a time before which all that the source acknowledged is copied.
	RecoveryPoint = lifecycle.RecoveryPoint
	// Transactions says whether the atomic set's transactions fail over whole.
	Transactions = lifecycle.Transactions
	// Step tells what a long call is doing, and how far it has come. See [OnStep].
	Step = lifecycle.Step
	// SyncKind names a kind of metadata sync.
	SyncKind = lifecycle.SyncKind
	// SyncStatus is how one kind of metadata sync stands.
	SyncStatus = lifecycle.SyncStatus
	// Skipped is something that a metadata sync left undone on purpose.
	Skipped = lifecycle.Skipped
	// Policy says what to do about a divergence.
	Policy = lifecycle.Policy
	// Action is what was done in a Transition, such as a pause or a stop.
	Action = lifecycle.Action
	// Transition is one entry of a mirror's history.
	Transition = lifecycle.Transition
	// TransitionError is an action that a topic's state does not allow.
	TransitionError = lifecycle.TransitionError
)

// The states of a partition.
const (
	LogAlignment = lifecycle.LogAlignment
	Mirroring    = lifecycle.Mirroring
	ULERecovery  = lifecycle.ULERecovery
	Pausing      = lifecycle.Pausing
	Paused       = lifecycle.Paused
	Stopping     = lifecycle.Stopping
	Stopped      = lifecycle.Stopped
	Failed       = lifecycle.Failed
)

// What can keep a partition from catching up.
const (
	BySource           = lifecycle.BySource
	ByOpenTransaction  = lifecycle.ByOpenTransaction
	ByRateLimit        = lifecycle.ByRateLimit
	ByDestination      = lifecycle.ByDestination
	ByPadding          = lifecycle.ByPadding
	ByFiller           = lifecycle.ByFiller
	BySourceQuota      = lifecycle.BySourceQuota
	ByDestinationQuota = lifecycle.ByDestinationQuota
)

// The built-in kinds of metadata sync.
const (
	SyncTopics   = lifecycle.SyncTopics
	SyncConfigs  = lifecycle.SyncConfigs
	SyncLogStart = lifecycle.SyncLogStart
	SyncGroups   = lifecycle.SyncGroups
	SyncACLs     = lifecycle.SyncACLs
	SyncPosition = lifecycle.SyncPosition

	SyncGroupConfigs = lifecycle.SyncGroupConfigs
	SyncQuotas       = lifecycle.SyncQuotas
	SyncSchemas      = lifecycle.SyncSchemas
)

// The divergence policies.
const (
	Halt    = lifecycle.Halt
	Append  = lifecycle.Append
	Rebuild = lifecycle.Rebuild
)

// The causes of a [Failure].
const (
	ErrForeignWrite    = lifecycle.ErrForeignWrite
	ErrDiverged        = lifecycle.ErrDiverged
	ErrTopicRecreated  = lifecycle.ErrTopicRecreated
	ErrTopicDeleted    = lifecycle.ErrTopicDeleted
	ErrTopicConflict   = lifecycle.ErrTopicConflict
	ErrLoop            = lifecycle.ErrLoop
	ErrClusterChanged  = lifecycle.ErrClusterChanged
	ErrCorruptBatch    = lifecycle.ErrCorruptBatch
	ErrRefused         = lifecycle.ErrRefused
	ErrPaddingBudget   = lifecycle.ErrPaddingBudget
	ErrMask            = lifecycle.ErrMask
	ErrUnreadableState = lifecycle.ErrUnreadableState
)
