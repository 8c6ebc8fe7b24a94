package lifecycle

import (
	"errors"
	"fmt"
)

// Cause is the kind of a [Failure]. It is an error, for use with errors.Is.
type Cause string

// Error gives the cause in words.
func (c Cause) Error() string { return string(c) }

// The causes of a [Failure].
const (
	// ErrForeignWrite means that another producer wrote to a mirror topic.
	ErrForeignWrite Cause = "foreign write"
	// ErrDiverged means that the destination holds what the source does not.
	ErrDiverged Cause = "logs diverged"
	// ErrTopicRecreated means that a topic was deleted and created again, on either cluster.
	ErrTopicRecreated Cause = "topic re-created"
	// ErrTopicDeleted means that a topic no longer exists, on either cluster.
	ErrTopicDeleted Cause = "topic deleted"
	// ErrTopicConflict means that the destination's topic has other records or belongs to another mirror.
	ErrTopicConflict Cause = "topic conflict"
	// ErrLoop means that records would return to the cluster they came from.
	ErrLoop Cause = "mirror loop"
	// ErrClusterChanged means that an address now leads to another cluster.
	ErrClusterChanged Cause = "cluster changed"
	// ErrCorruptBatch means that the source served a batch that cannot be read.
	ErrCorruptBatch Cause = "corrupt batch"
	// ErrRefused means that a cluster refused a record, a marker, a topic or a read.
	ErrRefused Cause = "refused"
	// ErrPaddingBudget means that identical offsets would take more markers than allowed.
	ErrPaddingBudget Cause = "padding budget exceeded"
	// ErrMask means that a topic's mask has failed on a record, or is not the one that its copy was begun with.
	ErrMask Cause = "mask failed"
	// ErrUnreadableState means that a stored record is damaged or comes from a newer release.
	ErrUnreadableState Cause = "unreadable state"
)

// None stands in a [Failure] for a partition or an offset that does not apply.
const None = -1

// Failure says why a partition or a whole topic is FAILED.
type Failure struct {
	Topic string `json:"topic"`
	// Partition is None when the whole topic is concerned.
	Partition int32 `json:"partition"`
	// Offset is the first offset concerned, or None.
	Offset int64  `json:"offset"`
	Cause  Cause  `json:"cause"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy"`
}

// Error names the place, the cause and the remedy.
func (f *Failure) Error() string {
	place := f.Topic
	if f.Partition != None {
		place = TopicPartition{f.Topic, f.Partition}.String()
	}
	if f.Offset != None {
		place += fmt.Sprintf(" at offset %d", f.Offset)
	}
	return fmt.Sprintf("%s: %s: %s. To go on, %s", place, f.Cause, f.Detail, f.Remedy)
}

// Unwrap gives the Cause.
func (f *Failure) Unwrap() error { return f.Cause }

// ErrLeaseLost is what a pool's or a synchronizer's write returns once its host may no longer write.
var ErrLeaseLost = errors.New("this host no longer holds the mirror's lease")
