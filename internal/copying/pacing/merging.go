package pacing

import (
	"cmp"
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

// A batch is merged with its neighbours if opening it takes the host at most half the time that it would take the destination as a batch of its
// own. Both times are measured. Say a broker spends 40 µs on each batch, and the host 10 ns on each byte of lz4, with four cores
// to spare. Then lz4 batches under 8 KB are merged, and larger ones pass through.

const (
	// believedFor is how long a measurement counts if no later one confirms it.
	believedFor = 5 * time.Second
	// A batch costs a broker about as much as brokerBatchBytes of records, and the host as much as hostBatchBytes.
	brokerBatchBytes, hostBatchBytes = 64 << 10, 200
	// Batches from these sizes on are nearly as large as a merged one.
	fullPlainBytes, fullCompressedBytes = 512 << 10, 128 << 10
	// usualHandling stands in for a broker's time for a batch until that is measured.
	usualHandling = 100 * time.Microsecond
	// leastGain keeps the host from spending much CPU to save the destination little.
	leastGain = 2
)

// usualOpening stands in for the nanoseconds that it takes to merge a byte, until that is measured.
var usualOpening = [...]float64{batch.None: 0.5, batch.Gzip: 40, batch.Snappy: 8, batch.LZ4: 10, batch.Zstd: 25}

// rate is the nanoseconds that a unit of work has taken of late.
type rate struct {
	nanoseconds float64
	at          time.Time
}

// add lets no single measurement count for much, since a cold start or a pause can make one a hundred times too high.
func (r *rate) add(took time.Duration, units, usual float64, now time.Time) {
	const weight, mostRise = 0.1, 3
	before := r.or(usual, now)
	if took > 0 {
		*r = rate{before + weight*(min(float64(took)/units, mostRise*before)-before), now}
	}
}

func (r *rate) or(usual float64, now time.Time) float64 {
	if r.at.IsZero() || now.Sub(r.at) > believedFor {
		return usual
	}
	return r.nanoseconds
}

// HostTimes is what merging takes the host. The times are by the clock, so they rise while other work wants the CPU.
type HostTimes struct{ opening [len(usualOpening)]rate }

// Merged takes the time in which so many batches, of so many bytes in all, were merged.
func (h *HostTimes) Merged(codec batch.Codec, batches, bytes int, took time.Duration, now time.Time) {
	h.opening[codec].add(took, float64(bytes+batches*hostBatchBytes), usualOpening[codec], now)
}

// BrokerTimes is what writes take one destination broker.
type BrokerTimes struct {
	// quickest holds the least time that a round has taken since period began, and in the period before.
	quickest [2]time.Duration
	period   time.Time
	handling rate
}

// Acknowledged takes the time from a round's first request to its last answer.
func (b *BrokerTimes) Acknowledged(batches, bytes int, took time.Duration, now time.Time) {
	// A small round shows the round trip, and a large one the broker's work.
	const smallUnits = 4
	units := float64(batches) + float64(bytes)/brokerBatchBytes
	if b.period.IsZero() || units < smallUnits && now.Sub(b.period) > believedFor {
		b.quickest, b.period = [2]time.Duration{took, b.quickest[0]}, now
	}
	if b.quickest[0] = min(b.quickest[0], took); units >= 2*smallUnits {
		b.handling.add(took-b.RoundTrip(), units, float64(usualHandling), now)
	}
}

// RoundTrip is the time that a round takes however little it holds, with the wait for the replicas.
func (b *BrokerTimes) RoundTrip() time.Duration {
	return min(b.quickest[0], cmp.Or(b.quickest[1], b.quickest[0]))
}

// Load is what a stream competes with, and what it could do without merging.
type Load struct {
	// Sharing counts the broker's streams that have something to write, and Cores is the CPU that the host can spare for them.
	Sharing int
	Cores   float64
	// Depth is how many batches the stream may send in one round, and RoundBytes is what a round may hold.
	Depth      int
	RoundBytes int64
}

// MergeBelow gives the sizes up to which merging pays.
func MergeBelow(host *HostTimes, broker *BrokerTimes, load Load, now time.Time) (below route.MergeBelow) {
	sharing := float64(max(1, load.Sharing))
	rounds, batchesInFlight := min(sharing, Writers), sharing*float64(load.Depth)
	handling := broker.handling.or(float64(usualHandling), now) / rounds
	waiting := float64(broker.RoundTrip()) / batchesInFlight
	// Batches of this size fill the rounds as they are, so larger ones would save no round trip.
	filling := rounds * float64(load.RoundBytes) / batchesInFlight
	for codec := range below {
		bytesPerNanosecond, full := load.Cores/leastGain/host.opening[codec].or(usualOpening[codec], now), fullCompressedBytes
		if batch.Codec(codec) == batch.None {
			full = fullPlainBytes
		}
		pays := max(handling*bytesPerNanosecond, min((handling+waiting)*bytesPerNanosecond, filling))
		below[codec] = int(min(pays, float64(full)))
	}
	return below
}

// UsualMergeBelow is for a writer that measures nothing, and sends one batch at a time for each of so many streams.
func UsualMergeBelow(sharing int) route.MergeBelow {
	return MergeBelow(new(HostTimes), new(BrokerTimes), Load{Sharing: sharing, Cores: 1, Depth: 1}, time.Time{})
}
