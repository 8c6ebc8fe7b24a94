package fetch

import (
	"context"
	"sync/atomic"

	"github.com/clustermirror/clustermirror/internal/copying/shared"
)

// rateLimit holds all readers together to Config.RateLimit, and to the limit that the mirror shares with others.
type rateLimit struct{ own, common *shared.Rate }

func newRateLimit(bytesPerSecond func() int64, resources *shared.Resources) rateLimit {
	l := rateLimit{own: shared.NewRate(bytesPerSecond)}
	if resources != nil {
		l.common = resources.Rate
	}
	return l
}

// step is the most to fetch at once.
func (l rateLimit) step() int64 {
	if l.common == nil {
		return l.own.Step()
	}
	return min(l.own.Step(), l.common.Step())
}

// count has the caller count as a reader of the common limit, until it calls done.
func (l rateLimit) count() (done func()) {
	if l.common == nil {
		return func() {}
	}
	l.common.Readers.Add(1)
	return func() { l.common.Readers.Add(-1) }
}

// waitOff waits for as long as the bytes that were just fetched take, and sets waiting meanwhile.
func (l rateLimit) waitOff(ctx context.Context, bytes int64, waiting *atomic.Bool) {
	if l.own.WaitOff(ctx, bytes, waiting); l.common != nil {
		defer l.count()()
		l.common.WaitOff(ctx, bytes, waiting)
	}
}
