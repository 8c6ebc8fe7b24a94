package fetch

import (
	"context"
	"sync"
	"sync/atomic"
)

// budget is the memory that all of a mirror's fetches share. A reader reserves
// what it asks for, and is then charged what came, which one large batch can exceed.
type budget struct {
	mu    sync.Mutex
	limit int64
	used  int64
	freed chan struct{}
	// pinned is the part of used that lies in whole replies.
	pinned atomic.Int64
}

// mayPin keeps whole replies to a third of the budget. A slow partition
// holds one for long, and for more than its own share.
func (b *budget) mayPin(bytes int64) bool { return b.pinned.Load()+bytes <= b.limit/3 }

// newBudget uses about half of a large allowance, since Go's collector lets as much garbage pile up as there is in use.
func newBudget(allowed int64) *budget { return &budget{limit: min(allowed, allowed/2+20<<20)} }

// reserve waits until the bytes fit, and reports whether ctx is still live.
func (b *budget) reserve(ctx context.Context, bytes int64) bool {
	for {
		b.mu.Lock()
		if b.used == 0 || b.used+bytes <= b.limit {
			b.used += bytes
			b.mu.Unlock()
			return true
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return false
		}
	}
}

// charge never waits. Negative bytes are given back.
func (b *budget) charge(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += bytes
	if bytes < 0 && b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// buffer is memory that stays charged, whole, while any parcel points into it.
type buffer struct {
	budget *budget
	bytes  int64
	// reply is set for a fetch's own buffer, which several partitions share.
	reply bool
	users int
}

func (b *buffer) hold() {
	if b.users++; b.users == 1 {
		b.charge(b.bytes)
	}
}

func (b *buffer) release() {
	if b.users--; b.users == 0 {
		b.charge(-b.bytes)
	}
}

func (b *buffer) charge(bytes int64) {
	if b.reply {
		b.budget.pinned.Add(bytes)
	}
	b.budget.charge(bytes)
}
