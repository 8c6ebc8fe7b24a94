package fetch

import (
	"sync"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

func TestAStreamThatMovesJoinsTheLeastBusyReadersSessionAnew(t *testing.T) {
	b := &sourceBroker{broker: &broker{streams: make(map[*stream]bool)}}
	for _, streams := range [][]*stream{nil, {{}}, nil} {
		loop := retry.StartLoop(t.Context(), new(sync.WaitGroup), retry.UntilWoken, func() time.Duration { return retry.UntilWoken })
		b.readers = append(b.readers, &reader{broker: b, streams: streams, loop: loop, wake: retry.NewSignal()})
	}
	all, s := &sources{brokers: map[int32]*sourceBroker{0: b}}, &stream{}
	for _, want := range []int{0, 2, 0} {
		// A session that does not hear of the stream anew would keep quiet about it.
		s.inSession = true
		all.place(s, want > 0)
		if s.reader != b.readers[want] || s.inSession || len(b.readers[want].streams) != 1 || len(b.readers[2-want].streams) != 0 {
			t.Errorf("the stream is not with reader %d alone, or is not listed anew", want)
		}
	}
}

func TestARoundHoldsNoMoreMarkersThanOneRequestMay(t *testing.T) {
	for streams := 1; streams <= roundStreams; streams++ {
		if each := markersEach(streams); each < 1 || each*int64(streams) > cluster.MaxMarkers {
			t.Fatalf("%d streams may send %d markers each", streams, each)
		}
	}
}
