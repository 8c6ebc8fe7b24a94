package pacing

import (
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

// measured gives the times of a host that merges a byte of lz4 in 10 ns, and of a broker with that round trip and time for each batch.
func measured(roundTrip, handling time.Duration, now time.Time) (*HostTimes, *BrokerTimes) {
	host, broker := new(HostTimes), new(BrokerTimes)
	broker.Acknowledged(1, 0, roundTrip, now)
	for range 200 {
		host.Merged(batch.LZ4, 0, 1e6, 10*time.Millisecond, now)
		broker.Acknowledged(100, 0, roundTrip+100*handling, now)
	}
	return host, broker
}

func TestMergingFollowsWhatBinds(t *testing.T) {
	const near, far, quick, slow = 100 * time.Microsecond, 20 * time.Millisecond, 40 * time.Microsecond, 400 * time.Microsecond
	now := time.Unix(1_700_000_000, 0)
	for name, c := range map[string]struct {
		roundTrip, handling time.Duration
		load                Load
		from, to            int
	}{
		"a quick broker":                 {near, quick, Load{Sharing: 1, Cores: 4, Depth: 64}, 7900, 8500},
		"a slow broker":                  {near, slow, Load{Sharing: 1, Cores: 4, Depth: 64}, 79_000, 85_000},
		"a slow broker, and little CPU":  {near, slow, Load{Sharing: 1, Cores: 0.4, Depth: 64}, 7900, 8500},
		"three requests at a time":       {near, slow, Load{Sharing: 12, Cores: 4, Depth: 64}, 26_000, 27_000},
		"far, one batch a round":         {far, quick, Load{Sharing: 1, Cores: 4, Depth: 1}, fullCompressedBytes, fullCompressedBytes},
		"far, until the rounds are full": {far, quick, Load{Sharing: 1, Cores: 16, Depth: 64}, 64 << 10, 64 << 10},
		"far, with many streams":         {far, quick, Load{Sharing: 300, Cores: 4, Depth: 64}, 2600, 2700},
	} {
		host, broker := measured(c.roundTrip, c.handling, now)
		c.load.RoundBytes = 4 << 20
		below := MergeBelow(host, broker, c.load, now)
		if got := below[batch.LZ4]; got < c.from || got > c.to || below[batch.None] < got || below[batch.Gzip] > got {
			t.Errorf("%s: got %v, want lz4 from %d to %d, between gzip and none", name, below, c.from, c.to)
		}
	}
}

func TestABadMomentIsForgotten(t *testing.T) {
	now, load := time.Unix(1_700_000_000, 0), Load{Sharing: 1, Cores: 1, Depth: 64}
	host, broker := new(HostTimes), new(BrokerTimes)
	usual := MergeBelow(host, broker, load, now)[batch.LZ4]
	if host.Merged(batch.LZ4, 1, 1000, time.Second, now); MergeBelow(host, broker, load, now)[batch.LZ4] < usual*3/4 {
		t.Error("one pause has changed much")
	}
	for range 100 {
		host.Merged(batch.LZ4, 1, 1000, time.Second, now)
	}
	// Nothing is merged any more, so no later measurement would correct this one.
	if during, after := MergeBelow(host, broker, load, now)[batch.LZ4], MergeBelow(host, broker, load, now.Add(time.Minute))[batch.LZ4]; during > 1 || after != usual {
		t.Errorf("the size goes from %d to %d and then %d", usual, during, after)
	}
}

func TestTheRoundTripFollowsABrokerThatHasSlowed(t *testing.T) {
	now, broker := time.Unix(1_700_000_000, 0), new(BrokerTimes)
	broker.Acknowledged(1, 0, time.Millisecond, now)
	if broker.Acknowledged(100, 4<<20, time.Second, now.Add(time.Minute)); broker.RoundTrip() != time.Millisecond {
		t.Errorf("a large round has made it %v", broker.RoundTrip())
	}
	for second := range time.Duration(30) {
		if broker.Acknowledged(1, 0, 9*time.Millisecond, now.Add(second*time.Second)); second == 3 && broker.RoundTrip() != time.Millisecond {
			t.Errorf("a few slow rounds have made it %v", broker.RoundTrip())
		}
	}
	if broker.RoundTrip() != 9*time.Millisecond {
		t.Errorf("it stays at %v", broker.RoundTrip())
	}
}
