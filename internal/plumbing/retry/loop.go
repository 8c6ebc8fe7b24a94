package retry

import (
	"context"
	"math"
	"sync"
	"time"
)

// UntilWoken is the delay of a [Loop] that has nothing to do.
const UntilWoken time.Duration = math.MaxInt64

// Loop repeats a step, and has no goroutine between two steps. Steps never overlap.
type Loop struct {
	ctx  context.Context
	step func() time.Duration
	done func()

	mu                 sync.Mutex
	timer              *time.Timer
	busy, woken, ended bool
}

// StartLoop calls step after the delay, and again after each delay that step gives, until ctx ends.
// The loop counts in running until then, and until its last step has returned.
func StartLoop(ctx context.Context, running *sync.WaitGroup, delay time.Duration, step func() time.Duration) *Loop {
	running.Add(1)
	l := &Loop{ctx: ctx, step: step, done: running.Done}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(time.Hour, l.run)
	l.sleep(delay)
	context.AfterFunc(ctx, l.Wake)
	return l
}

// Wake cuts the present delay short, or the next if a step is under way. It never blocks.
func (l *Loop) Wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.woken && !l.busy && !l.ended {
		l.timer.Stop()
		go l.run()
	}
	l.woken = true
}

func (l *Loop) sleep(delay time.Duration) {
	if delay == UntilWoken {
		l.timer.Stop()
	} else {
		l.timer.Reset(delay)
	}
}

func (l *Loop) run() {
	l.mu.Lock()
	if l.busy || l.ended {
		l.mu.Unlock()
		return
	}
	for l.busy = true; l.ctx.Err() == nil; {
		l.woken = false
		l.mu.Unlock()
		delay := l.step()
		l.mu.Lock()
		if !l.woken && l.ctx.Err() == nil {
			l.busy = false
			l.sleep(delay)
			l.mu.Unlock()
			return
		}
	}
	l.ended = true
	l.timer.Stop()
	l.mu.Unlock()
	l.done()
}
