package partition

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// warmedUp is a stream that has written offsets 44 to 51, one at a time, and whose batches are too large to merge.
func warmedUp(t *testing.T, task Task) *script {
	task.MaxBatchBytes = 200
	s := start(t, task).streaming()
	for offset := int64(44); offset < 52; offset++ {
		s.fetch(data(offset, offset+1)).send().on(s.ack(offset))
	}
	return s
}

func singles(from, to int64) (spans []route.Span) {
	for offset := from; offset < to; offset++ {
		spans = append(spans, data(offset, offset+1))
	}
	return spans
}

// sendAll is send for a writer that allows so many bytes in flight. It reports whether the record was stored first.
func (s *script) sendAll(bytes int) (stored bool) {
	s.t.Helper()
	limits := appender.Limits{Markers: 1000, Budget: 50, PipelinedBytes: bytes, Depth: 64}
	s.on(must[*Shape](s.on(WriterReady{})).Next(route.NewShaper(new(route.Shared)), route.Rules{MaxBatchBytes: 1 << 30}, limits, s.clock))
	if _, ok := find[CheckMarkers](s); ok {
		s.on(MarkersChecked{})
	}
	store, stored := find[Store](s)
	if stored {
		s.on(Stored{Version: store.Version + 1})
	}
	return stored
}

func TestWhatGoesBehindABatch(t *testing.T) {
	size, later := len(data(0, 1).Batch), data(54, 55)
	later.Epoch = 1
	for name, c := range map[string]struct {
		task   Task
		idle   time.Duration
		spans  []route.Span
		bytes  int
		behind int
	}{
		"all that is queued":   {Task{Pipelined: true}, 0, singles(52, 57), 1 << 20, 4},
		"up to the count":      {Task{Pipelined: true}, 0, singles(52, 200), 1 << 20, 63},
		"up to the bytes":      {Task{Pipelined: true}, 0, singles(52, 57), 3 * size, 2},
		"up to a gap":          {Task{Pipelined: true}, 0, append(singles(52, 54), gap(route.Transactional, 54, 55), data(55, 56)), 1 << 20, 1},
		"up to the next epoch": {Task{Pipelined: true}, 0, append(singles(52, 54), later), 1 << 20, 1},
		"after a pause":        {Task{Pipelined: true}, time.Second, singles(52, 57), 1 << 20, 0},
		"beside an old host":   {Task{}, 0, singles(52, 57), 1 << 20, 0},
	} {
		s := warmedUp(t, c.task).after(c.idle).fetch(c.spans...)
		stored, produce := s.sendAll(c.bytes), must[Produce](s)
		if len(produce.Behind) != c.behind || stored != (c.behind > 0) {
			t.Errorf("%s: %d go behind, and stored is %t", name, len(produce.Behind), stored)
		}
		for i, behind := range produce.Behind {
			if got := batch.Batch(behind).BaseSequence(); got != int32(9+i) {
				t.Errorf("%s: batch %d has sequence %d", name, i, got)
			}
		}
	}
}

func TestBatchesInFlightCountOnlyOnceTheLastIsAcknowledged(t *testing.T) {
	s := warmedUp(t, Task{Pipelined: true}).fetch(singles(52, 55)...)
	s.sendAll(1 << 20)
	s.on(s.ack(52), s.ack(53)).expect(streaming{}, "").says("lag 3")
	s.fetch(append(singles(55, 57), gap(route.Transactional, 57, 58))...).expect(streaming{}, "")
	s.on(s.ack(54)).expect(streaming{}, "ReportWrite ReportWrite ReportWrite Free Offer").says("lag 3")
	if s.sendAll(1 << 20) {
		t.Error("the anchor was stored again")
	}
	s.on(s.ack(55), s.ack(56)).sendAll(1 << 20)
	if s.on(s.ack(58)).fetch(data(58, 59)).sendAll(1 << 20); s.stream().shape.appender.Record.Anchor != nil {
		t.Error("the anchor outlasts a marker")
	}
}

func TestASurpriseInAnyPositionDrainsTheQueueAndAligns(t *testing.T) {
	for name, surprise := range map[string]func(offset int64) cluster.Offset{
		"no answer":   func(int64) cluster.Offset { return cluster.Offset{Err: errBroken} },
		"refused":     func(int64) cluster.Offset { return cluster.Offset{Err: kerr.NotLeaderForPartition} },
		"too high":    func(offset int64) cluster.Offset { return cluster.Offset{Offset: offset + 5} },
		"a duplicate": func(offset int64) cluster.Offset { return cluster.Offset{Offset: offset, HasAppendTime: true} },
	} {
		for position := range int64(3) {
			t.Run(fmt.Sprint(name, " at ", position), func(t *testing.T) {
				s := warmedUp(t, Task{Pipelined: true}).fetch(singles(52, 55)...)
				s.sendAll(1 << 20)
				for offset := int64(52); offset < 55; offset++ {
					if s.stream() == nil {
						t.Fatal("the stream has ended with a write in flight")
					}
					answer := cluster.Offset{Offset: offset}
					if offset == 52+position {
						answer = surprise(offset)
					}
					s.on(WriteResult(nil, answer, s.clock))
				}
				if must[CloseStream](s); s.Position() != 52 || position < 2 && !s.notes.lateWrite.possible {
					t.Errorf("the position is %d, and the late write is %+v", s.Position(), s.notes.lateWrite)
				}
				if found := s.notes.evidence.diverged; name == "too high" && (found == nil || found.Fork.Destination != 52+position) {
					t.Errorf("the divergence is %+v", found)
				}
			})
		}
	}
}

// transacting is a stream that has copied one transaction, at offsets 44 and 45, and so has fenced late writes.
func transacting(t *testing.T) *script {
	s, marker := start(t).streaming(), gap(route.Transactional, 45, 46)
	marker.Epoch = 0
	if produce := must[Produce](s.fetch(data(44, 45), marker).send()); produce.MarkersFollow {
		t.Error("the marker that fences has not gone alone")
	}
	return s.on(s.ack(44)).send().on(s.ack(46))
}

func TestABatchAndItsMarkerShareOneWait(t *testing.T) {
	s := transacting(t).fetch(data(46, 48), gap(route.Transactional, 48, 49)).send().expect(streaming{}, "Produce")
	if !must[Produce](s).MarkersFollow {
		t.Error("the batch waits by itself")
	}
	s.on(s.ack(46)).expect(streaming{}, "Pad").says("lag 3")
	s.on(s.ack(0)).expect(streaming{}, "ReportWrite ReportWrite Free").says("lag 0")
}

func TestMarkersGoAloneWhereTheyNeedTheRecordStored(t *testing.T) {
	later := gap(route.Transactional, 48, 49)
	later.Epoch = 1
	for name, after := range map[string]route.Span{"a hole": gap(route.Hole, 48, 49), "another source leader": later} {
		if must[Produce](transacting(t).fetch(data(46, 48), after).send()).MarkersFollow {
			t.Errorf("markers for %s follow at once", name)
		}
	}
}

func TestABatchThatOnlyTheLeaderHasDoesNotCount(t *testing.T) {
	for name, answers := range map[string][]cluster.Offset{
		"the batch gets no answer":  {{Err: errBroken}},
		"the batch lands too high":  {{Offset: 47}},
		"the batch is a duplicate":  {{Offset: 46, HasAppendTime: true}},
		"the marker gets no answer": {{Offset: 46}, {Err: errBroken}},
		"the marker is refused":     {{Offset: 46}, {Err: kerr.NotEnoughReplicas}},
	} {
		s := transacting(t).fetch(data(46, 48), gap(route.Transactional, 48, 49)).send()
		for _, answer := range answers {
			s.on(WriteResult(nil, answer, s.clock))
		}
		if _, padded := find[Pad](s); padded || s.stream() != nil || s.Position() != 46 {
			t.Errorf("%s: the state is %T, with %q at position %d", name, s.state, names(s.last), s.Position())
		}
	}
}

func TestANewSourceLeaderShutsOutLateBatchesOfTheOldOne(t *testing.T) {
	s, later := warmedUp(t, Task{Pipelined: true}).fetch(singles(52, 55)...), singles(55, 57)
	s.sendAll(1 << 20)
	later[0].Epoch, later[1].Epoch = 1, 1
	stored := s.on(s.ack(52), s.ack(53), s.ack(54)).fetch(later...).sendAll(1 << 20)
	if produce := must[Produce](s); !stored || len(produce.Behind) > 0 || batch.Batch(produce.Batch).ProducerEpoch() != 1 || batch.Batch(produce.Batch).BaseSequence() != 0 {
		t.Errorf("stored is %t, and the write is %+v", stored, produce)
	}
}
