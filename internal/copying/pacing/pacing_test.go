package pacing

import (
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func TestOnlyABusyStreamLeavesTheQuietFetch(t *testing.T) {
	for _, test := range []struct {
		name           string
		streams        int
		backlog, quota bool
		pause          time.Duration
		leaves         bool
	}{
		{"a backlog", 1, true, false, time.Minute, true},
		{"a backlog under a quota", 1, true, true, time.Minute, false},
		{"hot among a few", 12, false, false, time.Millisecond, false},
		{"hot in a crowd", crowd + 1, false, false, time.Millisecond, true},
		{"a trickle in a crowd", crowd + 1, false, false, 2 * hotWithin, false},
	} {
		p, now := Place(0, false), time.Unix(1, 0)
		for range hotStreak {
			now = now.Add(test.pause)
			p.Moves(true, test.backlog, test.quota, test.streams, now)
		}
		if p.Moves(false, false, test.quota, test.streams, now.Add(coolAfter/2)) || p.Busy != test.leaves {
			t.Errorf("%s: busy is %t", test.name, p.Busy)
		}
		if p.Moves(false, false, test.quota, test.streams, now.Add(coolAfter)) != test.leaves || p.Busy {
			t.Errorf("%s: the stream is not back", test.name)
		}
	}
	if Place(backlogOffsets-1, false).Busy || !Place(backlogOffsets, false).Busy || Place(backlogOffsets, true).Busy {
		t.Error("a stream starts out busy with a backlog and no quota, and only then")
	}
}

func TestReadAheadFollowsTheLinkInsideTheBudget(t *testing.T) {
	const memory = 84 << 20
	if near, far := ReadAheadFor(memory, 12, time.Millisecond, 0).Next(0), ReadAheadFor(memory, 12, 100*time.Millisecond, 0).Next(0); near != 1<<20 || far < 4*near {
		t.Errorf("%d bytes on a short link and %d on a long one", near, far)
	}
	for behind := 1; behind < 200; behind++ {
		for held := int64(0); held < memory; held += 50 << 10 {
			if next := ReadAheadFor(memory, behind, time.Second, maxWindowBytes).Next(held); next > 0 && int64(behind)*(held+next) > memory*2/3 {
				t.Fatalf("%d streams can each hold %d bytes and fetch %d", behind, held, next)
			}
		}
	}
}

func TestWritesGrowUntilAQuotaOnBytesThrottlesThem(t *testing.T) {
	a := ForWrites()
	for i, step := range []struct {
		bytes int64
		quota Quota
		want  int64
	}{
		{64 << 10, Quota{}, 17 << 10},
		{1 << 30, Quota{}, 2 << 20},
		{1 << 20, Quota{cluster.RequestQuota, time.Second}, 2 << 20},
		{1 << 20, Quota{cluster.ProduceQuota, time.Second}, 512 << 10},
		{1 << 10, Quota{cluster.ProduceQuota, time.Second}, 16 << 10},
	} {
		if a.AfterWrite(step.bytes, step.quota); a.Bytes() != step.want {
			t.Errorf("after step %d the allowance is %d, want %d", i, a.Bytes(), step.want)
		}
	}
	if binds := (Quota{Binding: cluster.ProduceQuota}); WriterPause(true, binds) == 0 || WriterPause(false, binds) > 0 {
		t.Error("under a quota on bytes exactly the spare writers rest")
	}
}

func TestWritesAreLargeAtOnceWithoutAQuotaUntilOneIsThrottled(t *testing.T) {
	a := ForWrites()
	if a.Unmeter(); a.Bytes() != 4<<20 {
		t.Errorf("without a quota the allowance is %d", a.Bytes())
	}
	a.AfterWrite(4<<20, Quota{})
	a.AfterWrite(4<<20, Quota{cluster.ProduceQuota, time.Second})
	if a.Unmeter(); a.Bytes() != 40<<10 {
		t.Errorf("after a throttled write the allowance is %d", a.Bytes())
	}
}

func TestFewLargeWritesShareARequest(t *testing.T) {
	a := ForWrites()
	a.Unmeter()
	for _, test := range []struct {
		streams int
		bytes   int64
		want    int
	}{{1, 1 << 20, 1}, {4, 1 << 20, 1}, {8, 1 << 20, 2}, {500, 1 << 20, Writers}, {2, 8 << 20, Writers}, {4, 256 << 10, Writers}, {4, 0, Writers}} {
		if got := a.Rounds(test.streams, test.bytes, false); got != test.want {
			t.Errorf("%d streams with writes of %d bytes get %d requests, want %d", test.streams, test.bytes, got, test.want)
		}
	}
}

func TestEmptiedFetchesShrinkAndAtLastStartANewSession(t *testing.T) {
	var e EmptyFetches
	a, now := ForFetches(), time.Unix(1, 0)
	for i, step := range []struct {
		after, throttle time.Duration
		want            int64
		newSession      bool
	}{
		{0, 0, 8 << 20, false},
		{100 * time.Millisecond, 0, 8 << 20, false},
		{time.Second, 2 * time.Second, 1 << 20, false},
		{15 * time.Second, 0, 512 << 10, true},
		{time.Second, 0, 256 << 10, false},
	} {
		now = now.Add(step.after)
		if got := e.Throttled(a, a.Bytes(), Quota{cluster.FetchQuota, step.throttle}, now); got != step.newSession || a.Bytes() != step.want {
			t.Errorf("step %d gave %t and %d bytes", i, got, a.Bytes())
		}
	}
	if e.Served(a, 256<<10); e.Throttled(a, 1, Quota{Binding: cluster.RequestQuota}, now.Add(time.Minute)) || a.Bytes() != 288<<10 {
		t.Errorf("a served fetch has not ended the run, or the allowance is %d", a.Bytes())
	}
}

func TestTheSizeAndTheWaitOfAFetch(t *testing.T) {
	for i, sizes := range [][2]int64{
		{FetchBytes(1<<40, 1<<40, 0, false), 16 << 20}, {FetchBytes(1<<40, 1<<40, 0, true), 4 << 20},
		{FetchBytes(9<<20, 1<<40, 0, false), 1<<20 + 1}, {FetchBytes(1<<40, 2<<20, 0, false), 1 << 20},
		{FetchBytes(9<<20, 1<<40, time.Second, false), 2<<20 + 2},
	} {
		if sizes[0] != sizes[1] {
			t.Errorf("size %d is %d, want %d", i, sizes[0], sizes[1])
		}
	}
	for i, polls := range [][2]time.Duration{
		{Poll(0, false, false, true), LongestPoll}, {Poll(0, false, false, false), busyPoll}, {Poll(0, true, true, true), cluster.SlowReadWait},
		{Poll(0, false, true, true), ShortestPoll}, {Poll(ShortestPoll, false, true, true), 2 * ShortestPoll}, {Poll(time.Second, false, true, true), busyPoll},
	} {
		if polls[0] != polls[1] {
			t.Errorf("poll %d is %v, want %v", i, polls[0], polls[1])
		}
	}
}

func TestTheWindowGrowsWithTheRoundTripUnlessAQuotaMayBind(t *testing.T) {
	a := ForWrites()
	if got := a.Window(time.Second); got != leastAllowance {
		t.Errorf("a broker that may have a quota gets %d bytes", got)
	}
	a.Unmeter()
	for roundTrip, want := range map[time.Duration]int64{time.Millisecond: 4 << 20, 10 * time.Millisecond: 8000 << 10, time.Second: 16 << 20} {
		if got := a.Window(roundTrip); got != want {
			t.Errorf("%v gives %d bytes, want %d", roundTrip, got, want)
		}
	}
}

func TestABacklogOfSmallBatchesGoesInWiderRequests(t *testing.T) {
	a := ForWrites()
	if live, backlog, large := a.Rounds(12, 3000, false), a.Rounds(12, 3000, true), a.Rounds(12, 70_000, true); live != 3 || backlog != 2 || large != 3 {
		t.Errorf("got %d, %d and %d rounds", live, backlog, large)
	}
}

func TestTheStreamsOfARoundShareItsDepth(t *testing.T) {
	for streams, want := range map[int]int{0: 512, 1: 512, 4: 128, 500: 64} {
		if got := Depth(streams); got != want {
			t.Errorf("%d streams get %d batches each, want %d", streams, got, want)
		}
	}
}
