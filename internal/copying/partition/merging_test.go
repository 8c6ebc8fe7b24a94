package partition

import (
	"testing"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func run(from, to int64) route.Span { return route.Span{Kind: route.Run, From: from, To: to} }

func mergedInto(spans ...route.Span) Merged {
	for i := range spans {
		spans[i].Merged, spans[i].Final = true, true
	}
	return Merged{Spans: spans}
}

func TestRunsAreWrittenInOrderWhicheverIsMergedFirst(t *testing.T) {
	s := start(t).streaming().fetch(data(44, 45), run(45, 50), run(50, 55), data(55, 56)).expect(streaming{}, "Merge Merge Offer")
	s.send().on(s.ack(44)).expect(streaming{}, "ReportWrite Free")
	s.on(mergedInto(data(50, 52), data(52, 55))).expect(streaming{}, "")
	s.on(mergedInto(data(45, 50))).expect(streaming{}, "Offer")
	for _, offset := range []int64{45, 50, 52, 55} {
		if s.Position() != offset {
			t.Fatalf("the position is %d, want %d", s.Position(), offset)
		}
		s.send().on(s.ack(offset))
	}
	s.says("lag 0")
}

func TestAStreamWaitsForItsRunsOnlyIfItWillWriteThem(t *testing.T) {
	s := start(t).streaming().fetch(run(44, 50)).on(moved(cluster.Source)).expect(draining{}, "StopFetching")
	if s.on(mergedInto(data(44, 50))).send().on(s.ack(44)); s.Position() != 50 || s.stream() != nil {
		t.Errorf("a draining stream is in state %T at position %d", s.state, s.Position())
	}
	start(t).streaming().fetch(run(44, 50)).on(Release{}).expect(released{}, "CloseStream Gone")
}
