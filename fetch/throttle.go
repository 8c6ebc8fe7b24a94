package fetch

import (
	"golang.org/x/time/rate"
)

// throttleSteps is into how many waits a second's worth of bytes is cut, so that a new rate soon takes effect.
const throttleSteps = 10

// throttledSize keeps a fetch to what the rate allows in a moment.
func (e *engine) throttledSize(size int64) int64 {
	if limit := e.config.RateLimit(); limit > 0 {
		return min(size, limit/throttleSteps+1)
	}
	return size
}

// throttle waits off the bytes that were just fetched. All readers share the one limiter.
func (e *engine) throttle(bytes int64) {
	for limit := e.config.RateLimit(); limit > 0 && bytes > 0 && e.ctx.Err() == nil; limit = e.config.RateLimit() {
		step := min(bytes, limit/throttleSteps+1)
		e.limiter.SetLimit(rate.Limit(limit))
		e.limiter.SetBurst(int(limit/throttleSteps + 1))
		// It fails if another reader has just set a lower rate, and is then tried again in smaller steps.
		if e.limiter.WaitN(e.ctx, int(step)) == nil {
			bytes -= step
		}
	}
}
