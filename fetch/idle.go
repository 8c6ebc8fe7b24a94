package fetch

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/shared"
)

const (
	// idleAfter is how long a quiet reader goes on with a long poll of its own, after its last news.
	idleAfter = 2 * time.Second
	// idleCheck is the time between an idle reader's own fetches. It is below partition.EndsInterval, so they still show the ends.
	idleCheck = 750 * time.Millisecond
)

// idling spares the quiet reader of a mirror that shares its clients a connection and a goroutine, while its streams get no records.
// The reader sets an alarm on the poll that all mirrors share, and only checks for itself now and then, without waiting for records.
// So what the machines hear still comes from the reader's own fetches. A nil idling never rests.
type idling struct {
	alarm *shared.Alarm
	// resting is set from when the alarm is set until the reader sees that it has rung, or has other wants.
	resting bool
	// newsAt is when the reader last had a reason to poll for itself.
	newsAt time.Time
}

// startIdling gives the reader an alarm for as long as its broker is in use.
func (r *reader) startIdling() {
	env := r.sources.env
	r.idling = &idling{alarm: env.shared.NewAlarm(r.client, r.broker.id, r.loop.Wake)}
	env.running.Add(1)
	context.AfterFunc(r.broker.ctx, func() {
		defer env.running.Done()
		r.idling.alarm.Close()
	})
}

func (i *idling) hasRung() bool { return i.resting && !i.alarm.IsSet() }

// onlyChecks comes before each fetch, and reports whether the reader is still at rest. Unchanged says that it wants the same as before.
func (i *idling) onlyChecks(unchanged bool) bool {
	if i != nil && (!unchanged || i.hasRung()) {
		i.stir()
	}
	return i != nil && i.resting
}

// stir has the reader poll for itself for a while.
func (i *idling) stir() {
	if i == nil {
		return
	}
	if i.resting {
		i.alarm.Clear()
	}
	i.resting, i.newsAt = false, time.Now()
}

// rests follows a good fetch, and reports whether the next can wait for idleCheck or the alarm.
func (r *reader) rests(underQuota bool) bool {
	i := r.idling
	if i == nil {
		return false
	}
	r.sources.env.mu.Lock()
	unchanged := r.unchanged
	r.sources.env.mu.Unlock()
	if !unchanged || underQuota {
		i.stir()
	} else if !i.resting && time.Since(i.newsAt) >= idleAfter {
		i.resting = true
		i.alarm.Set(r.wants)
	}
	return i.resting
}
