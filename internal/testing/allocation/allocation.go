// Package allocation lets a fuzz target check that a parser's memory follows the size of its input, and not a length that the input claims.
package allocation

import (
	"runtime/metrics"
	"testing"
)

// Bounded fails the test if parse allocates more than 4 MiB, and 1 KiB for each byte of input.
// It counts for the whole process, so no other test may run beside it.
func Bounded(t testing.TB, inputBytes int, parse func()) {
	t.Helper()
	before := allocated()
	parse()
	if used, limit := allocated()-before, uint64(4<<20+inputBytes<<10); used > limit {
		t.Errorf("%d bytes of input took %d bytes of memory, and the limit is %d", inputBytes, used, limit)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
