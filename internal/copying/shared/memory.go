package shared

import "sync/atomic"

// leastShare lets a mirror go on, a batch or two at a time, whatever the others hold.
const leastShare = 256 << 10

// Memory counts what all pools hold.
type Memory struct {
	limit int64
	used  atomic.Int64
}

// newMemory lets the pools hold about a quarter of a large allowance. Go's collector lets as much garbage pile up as there is in use,
// and among many mirrors most batches are in a request too, which is a copy.
func newMemory(allowed int64) *Memory { return &Memory{limit: min(allowed, allowed/4+8<<20)} }

// Charge never waits. Negative bytes are given back.
func (m *Memory) Charge(bytes int64) { m.used.Add(bytes) }

// Fits reports whether so many more bytes would be within the limit.
func (m *Memory) Fits(bytes int64) bool { return m.used.Load()+bytes <= m.limit }

// Share gives the most that a pool may hold, given what it holds now: half of what the others leave.
// Of 60 MiB, one busy pool gets 30, and two get 20 each. One that is stuck with 30 leaves the next 15.
func (m *Memory) Share(held int64) int64 {
	return max(leastShare, (m.limit-(m.used.Load()-held))/2)
}
