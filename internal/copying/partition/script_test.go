package partition

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

var (
	orders      = lifecycle.TopicPartition{Topic: "orders"}
	errBroken   = errors.New("broken pipe")
	bothLeaders = Located{Metadata: &Pair[cluster.Metadata]{*metadata("a", 5), *metadata("b", 5)}}
)

func metadata(clusterID string, epoch int32) *cluster.Metadata {
	log := cluster.Log{TopicPartition: orders, NameOnCluster: orders.Topic, TopicID: cluster.TopicID{1}, Leader: 7, Epoch: epoch}
	return &cluster.Metadata{ClusterID: clusterID, Topics: map[string]cluster.Topic{orders.Topic: {ID: log.TopicID, Logs: []cluster.Log{log}}}}
}

// script drives a machine as the pool would. Its methods can be chained, and it remembers the last event's actions.
type script struct {
	*Machine
	t        *testing.T
	clock    time.Time
	streamID StreamID
	last     []Action
}

func start(t *testing.T, task ...Task) *script {
	task = append(task, Task{})
	task[0].TopicPartition = orders
	return &script{Machine: New(task[0], Pair[string]{"a", "b"}), t: t, clock: time.Unix(1_700_000_000, 0)}
}

func (s *script) on(events ...Event) *script {
	for _, event := range events {
		about := s.streamID
		switch event.(type) {
		case Due, Located, AlignerReady, Aligned, NotAligned, Release:
			about = NoStream
		}
		s.last = slices.Clone(s.Handle(event, about, s.clock))
		if opened, ok := find[OpenStream](s); ok {
			s.streamID = opened.ID
		}
	}
	return s
}

func (s *script) after(d time.Duration) *script {
	s.clock = s.clock.Add(d)
	return s
}

func find[A Action](s *script) (found A, ok bool) {
	for _, action := range s.last {
		if found, ok = action.(A); ok {
			break
		}
	}
	return found, ok
}

func must[A Action](s *script) A {
	s.t.Helper()
	found, ok := find[A](s)
	if !ok {
		s.t.Fatalf("state %s gave %q, and no %T", name(s.state), names(s.last), found)
	}
	return found
}

func name(value any) string {
	text := fmt.Sprintf("%T", value)
	return text[strings.Index(text, ".")+1:]
}

func names[T any](values []T) string {
	var all []string
	for _, value := range values {
		all = append(all, name(value))
	}
	return strings.Join(all, " ")
}

// expect checks the state, and the last event's actions by name.
func (s *script) expect(want state, actions string) *script {
	s.t.Helper()
	if name(s.state) != name(want) || names(s.last) != actions {
		s.t.Errorf("got state %s and actions %q, want %s and %q", name(s.state), names(s.last), name(want), actions)
	}
	return s
}

// align takes a partition that is waiting or locating to the start of an alignment.
func (s *script) align() *script { return s.on(Due{}, bothLeaders, AlignerReady{}) }

// alignedAt is an alignment that finds both logs ending at an offset.
func alignedAt(offset int64) Aligned {
	a := &appender.Appender{Cursor: route.Cursor{Source: offset, Destination: offset}, Record: record(), Producer: batch.Producer{ID: 9}}
	return Aligned{Result: align.Result{Appender: a, SourceEnd: offset, Version: 1}}
}

func record() ledger.Partition {
	return ledger.Partition{ProducerIDs: []int64{9}, SourceEpochs: ledger.Epochs{{Epoch: 0, Offset: 0}}}
}

// open starts a stream, after an alignment that has waited out any late write.
func (s *script) open(aligned Aligned) *script {
	s.t.Helper()
	plan := must[*Align](s.align())
	for plan.CheckExtent(record(), align.Extent{}, s.clock) != nil {
		s.after(align.QuietPeriod)
	}
	return s.on(aligned)
}

// streaming opens a stream at offset 44.
func (s *script) streaming() *script { return s.open(alignedAt(44)) }

func fillTo(end int64) Aligned {
	aligned := alignedAt(0)
	aligned.LeadIn, aligned.SourceEnd = route.Span{Kind: route.Trimmed, Epoch: batch.NoEpoch, To: end}, end
	aligned.Appender.Record.SourceEpochs = nil
	return aligned
}

func records(from, to int64, key []byte) batch.Batch {
	spec := batchtest.Spec{Magic: 2, ProducerID: -1}
	for offset := from; offset < to; offset++ {
		spec.Records = append(spec.Records, batchtest.Record{Offset: offset, Timestamp: 1000, Key: key, Value: make([]byte, 100)})
	}
	return batchtest.Encode(spec)
}

func data(from, to int64) route.Span {
	return route.Span{From: from, To: to, Batch: records(from, to, []byte("k"))}
}

func keyless(offset int64) route.Span {
	return route.Span{From: offset, To: offset + 1, Batch: records(offset, offset+1, nil)}
}

func gap(kind route.Kind, from, to int64) route.Span {
	return route.Span{Kind: kind, From: from, To: to}
}

// reply is a fetch that finds the source's log ending at an offset.
func (s *script) reply(end int64, spans ...route.Span) Fetched {
	part := &Part{Fetched: cluster.Fetched{HighWatermark: end, StableEnd: end}, Spans: spans}
	return Fetched{Reply: &Reply{Asked: s.clock, MaxBytes: 1 << 20}, Part: part, MaxBytes: 1 << 20}
}

func (s *script) fetch(spans ...route.Span) *script {
	return s.on(s.reply(spans[len(spans)-1].To, spans...))
}

func (s *script) partError(err error) Fetched {
	fetched := s.reply(0)
	fetched.Part.Err = err
	return fetched
}

// next has a writer take the stream, and gives the write that it makes.
func (s *script) next() Shaped {
	s.t.Helper()
	shape := must[*Shape](s.on(WriterReady{}))
	return shape.Next(route.NewShaper(new(route.Shared)), route.Rules{MaxBatchBytes: 1 << 30, MergeBelow: route.MergeBelow{batch.None: 128 << 10}}, appender.Limits{Markers: 1000, Budget: 50}, s.clock)
}

// send takes the next write as far as its request.
func (s *script) send() *script {
	s.t.Helper()
	if _, ok := find[CheckMarkers](s.on(s.next())); ok {
		s.on(MarkersChecked{})
	}
	if store, ok := find[Store](s); ok {
		s.on(Stored{Version: store.Version + 1})
	}
	return s
}

func (s *script) ack(offset int64) Event {
	return WriteResult(nil, cluster.Offset{Offset: offset}, s.clock)
}

func (s *script) fail(err error) *script {
	produce, _ := find[Produce](s)
	return s.on(WriteResult(produce.Batch, cluster.Offset{Err: err}, s.clock))
}

func (s *script) destinationEnd(end cluster.Offset) EndRead {
	return EndRead{Side: cluster.Destination, Before: s.offsets.destination, End: end, Asked: s.clock}
}

func moved(side cluster.Side) LeadersRead {
	return LeadersRead{Side: side, Metadata: metadata(*(&Pair[string]{"a", "b"}).On(side), 6)}
}

func noQuota(cluster.Side, int32) cluster.Quota { return "" }

func (s *script) status() lifecycle.Progress { return s.Progress(Activity{Quota: noQuota}, s.clock) }

// says checks that the partition's status holds a phrase.
func (s *script) says(phrase string) *script {
	s.t.Helper()
	if got := s.status().String(); !strings.Contains(got, phrase) {
		s.t.Errorf("the status is %q, want %q in it", got, phrase)
	}
	return s
}
