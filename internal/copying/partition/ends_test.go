package partition

import (
	"testing"
	"time"
)

func TestThousandsOfIdleEndsAreReadLessOftenButNeverGoStale(t *testing.T) {
	for partitions, seconds := range map[int]time.Duration{0: 1, 1000: 1, 1001: 2, 2000: 2, 2001: 3, 1_000_000: 3} {
		if got := IdleEndsInterval(partitions); got != seconds*time.Second || got+2*EndsInterval > staleAfter {
			t.Errorf("%d partitions are read every %v, want %d s", partitions, got, seconds)
		}
	}
}
