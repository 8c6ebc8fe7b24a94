package partition

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func TestOneBatchFromFetchToAcknowledgement(t *testing.T) {
	s := start(t).streaming().says("MIRRORING, lag 0")
	s.fetch(data(44, 46)).says("lag 2")
	if produce := must[Produce](s.send()); produce.Leader != 7 || batch.Batch(produce.Batch).ProducerID() != 9 {
		t.Errorf("got %+v", produce)
	}
	s.fetch(data(46, 48)).expect(streaming{}, "")
	s.on(s.ack(44)).expect(streaming{}, "ReportWrite Free Offer").says("lag 2")
	if free, wrote := must[Free](s), must[ReportWrite](s); free.Below != 46 || wrote.Offsets != 2 || wrote.Route != route.PassThrough {
		t.Errorf("got %+v and %+v", free, wrote)
	}
	s.send().on(s.ack(46)).says("lag 0")
}

func TestTheFirstMarkerIsCheckedAndStoredBeforeItIsSent(t *testing.T) {
	shaped := func() *script {
		s := start(t).streaming().fetch(gap(route.Hole, 44, 54))
		return s.on(s.next()).expect(streaming{}, "CheckMarkers")
	}
	s := shaped()
	if store := must[Store](s.on(MarkersChecked{Refusal: errBroken})); store.Record.ProducerEpoch != 1 || store.Version != 1 {
		t.Errorf("got %+v", store)
	}
	if pad := must[Pad](s.on(Stored{Version: 2})); pad.Count != 1 || pad.ProducerEpoch != 1 || !pad.ReadEnd {
		t.Errorf("got %+v", pad)
	}
	// The topic is not compacted, so its first hole is worth one warning.
	s.on(s.ack(45)).expect(streaming{}, "ReportWrite Log Free Offer")
	if pad := must[Pad](s.send()); pad.Count != 8 || s.status().HeldBackBy != lifecycle.ByPadding {
		t.Errorf("got %+v and %+v", pad, s.status())
	}
	s.on(s.ack(53)).expect(streaming{}, "ReportWrite Free Offer")

	shaped().on(MarkersChecked{}, Stored{Err: errBroken}).expect(waiting{}, "CloseStream ReportFault Log Wait").says("writing to the destination: broken")

	s = shaped().on(MarkersChecked{Refusal: kerr.ClusterAuthorizationFailed}).expect(waiting{}, "CloseStream ReportFault Log Wait")
	s.says("refuses the marker").streaming().fetch(gap(route.Hole, 44, 54))
	if !must[CheckMarkers](s.on(s.next())).RefusedBefore {
		t.Error("the refusal is forgotten")
	}
}

func TestWhatShapingFinds(t *testing.T) {
	t.Run("a gap over the budget", func(t *testing.T) {
		start(t).streaming().fetch(gap(route.Hole, 44, 999)).send().says("FAILED: padding budget exceeded: the holes")
		start(t).streaming().fetch(gap(route.Lost, 44, 999)).send().says("FAILED: padding budget exceeded: the records that the source dropped")
	})
	t.Run("a skipped gap is stored, and nothing is sent", func(t *testing.T) {
		s := start(t, Task{Translated: true}).streaming().fetch(gap(route.Transactional, 44, 50))
		s.on(s.next()).expect(streaming{}, "Store").says("lag 6").on(Stored{}).expect(streaming{}, "Free").says("lag 0")
	})
	t.Run("a hole that may have held a tombstone", func(t *testing.T) {
		s, aligned := start(t, Task{TombstoneRetention: time.Hour}), alignedAt(44)
		aligned.Appender.Record.CompleteAsOf = s.clock.Add(-2 * time.Hour)
		s.open(aligned).fetch(gap(route.Hole, 44, 46)).send().expect(locating{}, "CloseStream Locate")
		if err := must[*Align](s.align()).LowerFork(nil); !strings.Contains(err.Error(), "keeps tombstones") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("an idle compacted topic stores that it is complete", func(t *testing.T) {
		s := start(t, Task{TombstoneRetention: time.Hour}).streaming()
		s.on(s.destinationEnd(cluster.Offset{Offset: 44})).expect(streaming{}, "Offer")
		if store := must[Store](s.on(s.next())); store.Record.CompleteAsOf.IsZero() {
			t.Errorf("got %+v", store.Record)
		}
	})
}

func TestWhatAFailedWriteMeans(t *testing.T) {
	var (
		one     = func(s *script) *script { return s.streaming().fetch(data(44, 45)) }
		two     = func(s *script) *script { return s.streaming().fetch(data(44, 46)) }
		nullKey = func(s *script) *script { return s.streaming().fetch(keyless(44)) }
		marker  = func(s *script) *script { return s.streaming().fetch(gap(route.Transactional, 44, 45)) }
		filler  = func(s *script) *script { return s.open(fillTo(10)) }
	)
	for _, test := range []struct {
		write   func(*script) *script
		err     error
		status  string
		mayLand bool
	}{
		{two, errBroken, "retrying: writing to the destination: broken pipe", true},
		{two, kerr.RequestTimedOut, "retrying", true},
		{two, kerr.NotEnoughReplicasAfterAppend, "min.insync.replicas", true},
		{two, kerr.OutOfOrderSequenceNumber, "retrying", false},
		{two, kerr.TopicAuthorizationFailed, "FAILED: refused", false},
		{two, kerr.UnsupportedVersion, "FAILED: refused", false},
		{two, kerr.MessageTooLarge, "waiting for metadata", false},
		{two, kerr.InvalidTimestamp, "waiting for metadata", false},
		{one, kerr.MessageTooLarge, "the config sync to let the destination take a batch", false},
		{one, kerr.InvalidRecord, "FAILED: refused: the destination refuses the batch", false},
		{nullKey, kerr.InvalidRecord, "the config sync to switch compaction off", false},
		{filler, kerr.InvalidRecord, "cleanup.policy=delete", false},
		{marker, kerr.ClusterAuthorizationFailed, "FAILED: refused: the destination refuses the marker", false},
		{marker, kerr.InvalidProducerEpoch, "retrying", true},
		{marker, errBroken, "retrying", true},
	} {
		t.Run(test.status, func(t *testing.T) {
			s := test.write(start(t)).send().fail(test.err).says(test.status)
			if waits := must[*Align](s.align()).CheckExtent(record(), align.Extent{}, s.clock) != nil; waits != test.mayLand {
				t.Errorf("after %v, waiting for a late write is %t", test.err, waits)
			}
		})
	}
}

func TestARequestOverTheBrokersLimit(t *testing.T) {
	over := NoAnswer{Err: errBroken, RequestLimit: 600}
	start(t).streaming().fetch(data(44, 46)).send().on(over).expect(locating{}, "Rediscover CloseStream Locate")
	start(t).streaming().fetch(data(44, 45)).send().on(over).says("socket.request.max.bytes of 600")
}

func TestBatchesNarrowUntilTheRefusedRecordIsIn(t *testing.T) {
	s := start(t)
	for _, want := range []int32{8, 3, 1} {
		if got := batch.Batch(must[Produce](s.streaming().fetch(data(44, 52)).send()).Batch).Count(); got != want {
			t.Fatalf("a batch has %d records, want %d", got, want)
		}
		s.fail(kerr.MessageTooLarge)
	}
	s.says("the config sync").streaming().fetch(data(44, 52)).send().on(s.ack(44))
	if got := batch.Batch(must[Produce](s.send()).Batch).Count(); got != 7 {
		t.Errorf("the batch after the refused record has %d records, want 7", got)
	}
}

func TestOnlyAFirstBatchThatMayDifferFromALateWriteIsCompared(t *testing.T) {
	for _, test := range []struct {
		name     string
		task     Task
		epoch    int32
		compared bool
	}{
		{"the same records", Task{}, 0, false},
		{"a new source leader", Task{}, 1, true},
		{"translated and compacted", Task{Translated: true, TombstoneRetention: time.Hour}, 0, true},
	} {
		first, second := data(44, 46), data(46, 48)
		first.Epoch, second.Epoch = test.epoch, test.epoch+1
		s := start(t, test.task).streaming().fetch(first).send()
		if s.on(s.ack(44)); is[locating](s.state) != test.compared {
			t.Errorf("%s: the first batch leads to %s", test.name, name(s.state))
		}
		if test.compared {
			s.open(alignedAt(46))
		}
		if s.fetch(second).send().on(s.ack(46)); !is[streaming](s.state) {
			t.Errorf("%s: the second batch leads to %s", test.name, name(s.state))
		}
	}
}
