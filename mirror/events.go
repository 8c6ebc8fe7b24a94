package mirror

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// Event is what a mirror sends to the channel of [WithEvents]: a [StateChanged], [Diverged], [RecordsLost] or [SyncFailed].
// Tell them apart with a type switch. Later releases may add kinds.
type Event interface {
	// Origin gives what all kinds share.
	Origin() EventOrigin
	isEvent()
}

// EventOrigin says which mirror an event is about, and when this host noticed it.
type EventOrigin struct {
	Mirror string
	At     time.Time
}

// Origin implements [Event].
func (o EventOrigin) Origin() EventOrigin { return o }

func (EventOrigin) isEvent() {}

// StateChanged tells that a partition has entered a state. Every host sends it, for all of the mirror's partitions. States are
// sampled about four times a second, so a briefer one may be passed over. From is empty for the first state that a run sees.
type StateChanged struct {
	EventOrigin
	TopicPartition
	From, To State
	// Failure is set if To is FAILED.
	Failure *Failure
}

// String gives the partition and its new state, with any failure.
func (e StateChanged) String() string {
	if e.Failure != nil {
		return fmt.Sprintf("%s is %s: %v", e.TopicPartition, e.To, e.Failure)
	}
	return fmt.Sprintf("%s is %s", e.TopicPartition, e.To)
}

// Diverged tells that the destination holds what the source does not. Only the host that finds it sends it.
type Diverged struct {
	EventOrigin
	Failure *Failure
	// Policy is what is being done about it.
	Policy Policy
}

// RecordsLost tells of source offsets that were dropped before they could be copied. Every host
// sends it, and each run tells of the stored ranges again.
type RecordsLost struct {
	EventOrigin
	TopicPartition
	Offsets Range
}

// String gives the partition and the offsets.
func (e RecordsLost) String() string {
	return fmt.Sprintf("%s has lost offsets %s", e.TopicPartition, e.Offsets)
}

// SyncFailed tells of a round of metadata sync that ended in an error, on the host that ran it.
type SyncFailed struct {
	EventOrigin
	Kind SyncKind
	Err  error
}

// WithEvents has the mirror send events to a channel, which it never closes. It never waits
// either: what the channel has no room for is dropped, and counted in [Totals].
func WithEvents(events chan<- Event) Option {
	return notNil("WithEvents", events, func(c *config) *chan<- Event { return &c.events })
}

func (m *Mirror) origin() EventOrigin { return EventOrigin{Mirror: m.name, At: time.Now()} }

func (m *Mirror) emit(event Event) {
	select {
	case m.config.events <- m.config.wording.event(event):
	default:
		if m.config.events != nil {
			m.count(func(t *Totals) { t.DroppedEvents++ })
		}
	}
}

// watchStatus sends the events that are changes in status.
func (m *Mirror) watchStatus(ctx context.Context) {
	seen := make(map[TopicPartition]PartitionStatus)
	for m.config.events != nil && retry.Wait(ctx, 250*time.Millisecond, nil) {
		for _, now := range m.Status().Partitions {
			for _, event := range changes(m.origin(), seen[now.TopicPartition], now) {
				m.emit(event)
			}
			seen[now.TopicPartition] = now
		}
	}
}

func changes(origin EventOrigin, before, now PartitionStatus) (events []Event) {
	if before.State != now.State || now.Failure != nil && before.Failure != nil && now.Failure.Cause != before.Failure.Cause {
		events = append(events, StateChanged{origin, now.TopicPartition, before.State, now.State, now.Failure})
	}
	for _, lost := range now.Lost {
		if !slices.Contains(before.Lost, lost) {
			events = append(events, RecordsLost{origin, now.TopicPartition, lost})
		}
	}
	return events
}
