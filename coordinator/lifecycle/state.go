// Package lifecycle names the states and failures that every part of a mirror
// shares. Package mirror has aliases for them, so most hosts never import it.
package lifecycle

import "fmt"

// State is where a partition stands in its life.
type State string

// The states of a partition.
const (
	// LogAlignment finds where the destination stands, before any record is copied.
	LogAlignment State = "LOG_ALIGNMENT"
	// Mirroring copies records as they arrive.
	Mirroring State = "MIRRORING"
	// ULERecovery reconciles a destination that holds what the source does not.
	ULERecovery State = "ULE_RECOVERY"
	// Pausing waits for the last write before a pause.
	Pausing State = "PAUSING"
	// Paused copies nothing, and the topic stays read-only.
	Paused State = "PAUSED"
	// Stopping is a failover under way.
	Stopping State = "STOPPING"
	// Stopped is no longer mirrored, and applications may write to it.
	Stopped State = "STOPPED"
	// Failed needs a person. The partition's [Failure] says what to do.
	Failed State = "FAILED"
)

// TopicPartition names one partition.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// String gives Kafka's usual spelling, such as "orders-3".
func (tp TopicPartition) String() string { return fmt.Sprintf("%s-%d", tp.Topic, tp.Partition) }

// Range is the offsets from From up to, but not including, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Len is the number of offsets in the range.
func (r Range) Len() int64 { return max(0, r.To-r.From) }

// Contains reports whether the offset lies in the range.
func (r Range) Contains(offset int64) bool { return r.From <= offset && offset < r.To }

// String gives the first and the last offset, such as "400-999".
func (r Range) String() string {
	if r.Len() == 0 {
		return "none"
	}
	return fmt.Sprintf("%d-%d", r.From, r.To-1)
}
