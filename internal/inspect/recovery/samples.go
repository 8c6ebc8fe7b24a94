package recovery

import (
	"math"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// mostSamples bounds the readings that wait for the copy. They then lie a tenth of their age apart, or a fifth after a day's wait.
const mostSamples = 64

// End is a source partition's high watermark, and the epoch of the leader that gave it.
type End struct {
	Offset int64
	Epoch  int32
}

// Sample is one reading of the source's ends, and what waits for the copy to reach them.
type Sample[T any] struct {
	ledger.Moment
	// Ends has the topics of which every partition answered.
	Ends    map[string][]End
	Waiting T
}

// thin drops the sample that is least missed, if there are too many: the one whose neighbours are closest, for its age.
// The oldest and the newest stay, so a copy that is far behind gets on and one that keeps up loses nothing.
func thin[T any](samples []Sample[T]) []Sample[T] {
	if len(samples) <= mostSamples {
		return samples
	}
	now, drop, least := samples[len(samples)-1].At, 1, math.Inf(1)
	for i := 1; i < len(samples)-1; i++ {
		gap, age := samples[i+1].At.Sub(samples[i-1].At), now.Sub(samples[i].At)+time.Nanosecond
		if share := gap.Seconds() / age.Seconds(); share < least {
			drop, least = i, share
		}
	}
	return slices.Delete(samples, drop, drop+1)
}

// position gives how far the source's log is copied, if the destination's ends at end. Where gaps are
// closed the stored offset map lags behind the log, and the host's report says more.
func position(record ledger.Partition, end int64, host lifecycle.Progress) int64 {
	mapped, seen := record.Mirrored(end).Source, host.Destination
	// A report from before the logs were last joined counts source offsets that have since been replaced.
	outdated := record.Join != nil || record.Divergence != nil || record.Adopted && seen.Offset <= record.Checkpoint.End
	if seen.At.IsZero() || seen.Offset > end || outdated {
		return mapped
	}
	return max(mapped, host.Position)
}

// peak is the highest rate that a topic's busiest partition has had of late.
type peak struct {
	rate int64
	at   time.Time
}

// after takes two readings of a topic's ends, of which the later was made at now.
func (p peak) after(earlier, later []End, apart time.Duration, now time.Time) peak {
	const remembered = 10 * time.Minute
	var most int64
	for i := range min(len(earlier), len(later)) {
		most = max(most, later[i].Offset-earlier[i].Offset)
	}
	// Over a short time a single batch would pass for a high rate.
	rate := int64(math.Ceil(float64(most) / max(apart, time.Second).Seconds()))
	if rate >= p.rate || now.Sub(p.at) > remembered {
		return peak{rate, now}
	}
	return p
}
