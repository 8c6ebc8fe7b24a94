package partition

import (
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func TestStatusNamesTheBottleneckAndTheWait(t *testing.T) {
	var (
		then    = start(t).clock
		queued  = func(s *script) *script { return s.streaming().fetch(data(44, 46)) }
		writing = func(s *script) *script { return queued(s).send() }
		behind  = func(s *script) *script {
			return s.streaming().on(Fetched{Reply: &Reply{Asked: s.clock}, Part: s.reply(50).Part})
		}
		undecided = func(s *script) *script {
			fetched := s.streaming().reply(44)
			fetched.Part.HighWatermark = 50
			return s.on(fetched)
		}
		quota = func(on cluster.Side) Activity {
			return Activity{Quota: func(side cluster.Side, _ int32) cluster.Quota { return map[cluster.Side]cluster.Quota{on: "q"}[side] }}
		}
	)
	for _, test := range []struct {
		reach      func(*script) *script
		activity   Activity
		after      time.Duration
		heldBackBy lifecycle.Bottleneck
		waitingFor string
	}{
		{func(s *script) *script { return s.on(Due{}) }, quota(cluster.Source), 0, "", bothMetadata},
		{func(s *script) *script { return s.on(Due{}, bothLeaders) }, quota(cluster.Source), 0, lifecycle.BySourceQuota, "its turn"},
		{(*script).align, Activity{Call: &Call{"the store", then}}, 0, "", "the store"},
		{(*script).align, quota(cluster.Destination), 0, lifecycle.ByDestinationQuota, "the quota (q) of destination broker 7"},
		{(*script).streaming, Activity{Call: &Call{"another stream's write", then}}, 2 * time.Second, "", ""},
		{(*script).streaming, Activity{AnswerDue: &then}, 2 * time.Second, "", "an answer from source broker 7"},
		{(*script).streaming, Activity{OutOfMemory: true}, 2 * time.Second, "", ""},
		{behind, Activity{OutOfMemory: true}, 0, lifecycle.BySource, "room in buffer.memory"},
		{behind, Activity{RateLimited: true}, 0, lifecycle.ByRateLimit, ""},
		{behind, quota(cluster.Source), 0, lifecycle.BySourceQuota, "the quota (q) of source broker 7"},
		{behind, quota(cluster.Destination), 0, lifecycle.BySource, ""},
		{undecided, Activity{}, 0, lifecycle.ByOpenTransaction, ""},
		{queued, Activity{}, 0, lifecycle.ByDestination, ""},
		{queued, Activity{}, 2 * time.Second, lifecycle.ByDestination, "earlier writes to destination broker 7"},
		{queued, quota(cluster.Destination), 0, lifecycle.ByDestinationQuota, "the quota"},
		{writing, Activity{Call: &Call{"an answer", then}}, 0, lifecycle.ByDestination, ""},
		{writing, Activity{Call: &Call{"an answer", then}}, 2 * time.Second, lifecycle.ByDestination, "an answer"},
		{func(s *script) *script { return s.open(fillTo(1)).send().on(s.ack(0)) }, Activity{}, 0, lifecycle.ByFiller, bothMetadata},
	} {
		s := test.reach(start(t))
		if test.activity.Quota == nil {
			test.activity.Quota = noQuota
		}
		got := s.Progress(test.activity, s.clock.Add(test.after))
		if got.HeldBackBy != test.heldBackBy || !strings.HasPrefix(got.WaitingFor, test.waitingFor) || test.waitingFor == "" && got.WaitingFor != "" {
			t.Errorf("got %q and %q, want %q and %q", got.HeldBackBy, got.WaitingFor, test.heldBackBy, test.waitingFor)
		}
	}
}

func TestTheLagIsKnownOnlyWhileBothEndsAreRead(t *testing.T) {
	s := start(t).streaming()
	if _, due := s.EndToRead(cluster.Destination, false, s.clock); due {
		t.Error("a fresh end is read again")
	}
	s.after(staleAfter + time.Second).says("lag unknown")
	for _, side := range []cluster.Side{cluster.Source, cluster.Destination} {
		before, due := s.EndToRead(side, false, s.clock)
		if !due {
			t.Errorf("the %s's end is not read", side)
		}
		s.says("lag unknown").on(EndRead{Side: side, Before: before, End: cluster.Offset{Offset: 44}, Asked: s.clock})
	}
	s.says("lag 0").on(EndRead{Side: cluster.Source, End: cluster.Offset{Offset: 50}, Asked: s.clock.Add(-time.Second)}).says("lag 0")

	s.fetch(data(44, 46)).after(time.Second)
	_, due := s.EndToRead(cluster.Destination, false, s.clock)
	if _, underQuota := s.EndToRead(cluster.Destination, true, s.clock); due || !underQuota {
		t.Error("the end of a log that waits for a writer is read under a quota, and only then")
	}
}

func TestFillerBelowAPackedHistoryDoesNotCountAsCopied(t *testing.T) {
	packed := fillTo(1)
	packed.SourceEnd = 50
	packed.Appender.Record.BeginPacking(lifecycle.Range{To: 50}, 1)
	s := start(t).open(packed).send()
	if got := s.on(s.ack(0)).Progress(Activity{Quota: noQuota}, s.clock); got.Position != 0 || got.Destination.Offset != 1 {
		t.Errorf("with one record of filler the position is %d, and the destination ends at %d", got.Position, got.Destination.Offset)
	}
	s.streaming().says("lag 0")
}

func TestWholeAsOfFollowsTheEndsThatTheCopyHasPassed(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	var o offsets
	for i, step := range []struct {
		do   func()
		want time.Time
	}{
		{func() { o.sawSource(10, at(100)) }, time.Time{}},
		{func() { o.copied(5, at(50)) }, at(50)},
		{func() { o.copied(6, at(9999)) }, at(50)},
		{func() { o.sawSource(20, at(110)) }, at(50)},
		{func() { o.copied(10, time.Time{}) }, at(100)},
		{func() { o.copied(20, time.Time{}) }, at(110)},
		{func() { o.aligned(route.Cursor{Source: 15}, 20, at(120)) }, time.Time{}},
	} {
		if step.do(); !o.wholeAsOf.Equal(step.want) {
			t.Errorf("after step %d the copy is whole as of %v, want %v", i, o.wholeAsOf, step.want)
		}
	}
}
