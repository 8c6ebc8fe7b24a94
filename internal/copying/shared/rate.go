package shared

import (
	"context"
	"math"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// Rate holds readers together to a number of bytes a second, which may change. They are served in turn.
type Rate struct {
	bytesPerSecond func() int64
	limiter        *rate.Limiter
	// Readers counts those that are fetching records or waiting them off. Only a Rate of several mirrors needs it.
	Readers atomic.Int64
}

// NewRate takes a function that gives 0 for no limit.
func NewRate(bytesPerSecond func() int64) *Rate {
	return &Rate{bytesPerSecond: bytesPerSecond, limiter: rate.NewLimiter(0, 0)}
}

// Step is the most to fetch at once: a tenth of a second's worth, so that a new rate soon takes effect.
// A fetch is paid for afterwards, so it is less if there are so many readers that they would overshoot by seconds.
func (r *Rate) Step() int64 {
	const readersPerStep = 4
	if limit := r.bytesPerSecond(); limit > 0 {
		return limit/10/max(1, r.Readers.Load()/readersPerStep) + 1
	}
	return math.MaxInt64
}

// WaitOff waits for as long as the bytes that were just fetched take at the rate, and sets waiting meanwhile.
func (r *Rate) WaitOff(ctx context.Context, bytes int64, waiting *atomic.Bool) {
	defer waiting.Store(false)
	for limit := r.bytesPerSecond(); limit > 0 && bytes > 0 && ctx.Err() == nil; limit = r.bytesPerSecond() {
		waiting.Store(true)
		r.limiter.SetLimit(rate.Limit(limit))
		r.limiter.SetBurst(int(limit/10 + 1))
		// WaitN fails if another reader has just set a lower rate. The loop then goes on in smaller steps.
		if step := min(bytes, r.Step()); r.limiter.WaitN(ctx, int(step)) == nil {
			bytes -= step
		}
	}
}
