package ledger

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

type ranges = []lifecycle.Range

func span(from, to int64) lifecycle.Range { return lifecycle.Range{From: from, To: to} }

func shifted(source, destination int64) offsetmap.Map {
	return offsetmap.Map{{Source: source, Destination: destination}}
}

// change is one event in a partition's life. Do gives the method's result, or nil.
type change struct {
	before Partition
	do     func(*Partition) any
	after  Partition
	result any
}

func spell(record Partition) string {
	text, _ := json.Marshal(record)
	return string(text)
}

// checkChanges also checks that no method writes through what a record shares with its copies.
func checkChanges(t *testing.T, changes map[string]change) {
	t.Helper()
	for name, c := range changes {
		record, shared := c.before, spell(c.before)
		if result := c.do(&record); result != c.result {
			t.Errorf("%s: the result is %v, want %v", name, result, c.result)
		}
		if spell(record) != spell(c.after) {
			t.Errorf("%s:\n got %s\nwant %s", name, spell(record), spell(c.after))
		}
		if spell(c.before) != shared {
			t.Errorf("%s: a copy of the record has changed to %s", name, spell(c.before))
		}
	}
}

func TestAlignmentsChangeARecord(t *testing.T) {
	halted := &lifecycle.Failure{Detail: "halted"}
	join := func(fork Point, end int64, translated bool) func(*Partition) any {
		return func(p *Partition) any { p.ContinueFrom(fork, end, translated); return nil }
	}
	keep := func(end int64) func(*Partition) any {
		return func(p *Partition) any { p.KeepStranded(end, false); return nil }
	}
	skip := func(firstLook, filler bool) func(*Partition) any {
		return func(p *Partition) any { p.SkipToSourceStart(span(10, 50), firstLook, filler); return nil }
	}
	meet := func(compacted bool) func(*Partition) any {
		return func(p *Partition) any { p.MeetLeaders(4, EpochStart{Epoch: 7, Offset: 30}, compacted); return nil }
	}
	checkChanges(t, map[string]change{
		"a join where both logs end": {
			before: Partition{Join: &Join{}, FillTo: 9, Shared: Shared{End: 60}, SourceEpochs: Epochs{{1, 0}, {2, 50}}, Superseded: []Superseded{{}}},
			do:     join(Point{50, 50}, 50, false),
			after:  Partition{Adopted: true, Checkpoint: Checkpoint{End: 50}, Shared: Shared{End: 50}, SourceEpochs: Epochs{{1, 0}}},
		},
		"a source that is ahead is padded up to": {
			before: Partition{Segments: shifted(60, 50)}, do: join(Point{60, 50}, 50, false),
			after: Partition{Adopted: true, Checkpoint: Checkpoint{End: 50}, PadTo: 60, Segments: offsetmap.Map{{Source: 60, Destination: 50}, {Source: 60, Destination: 60}}},
		},
		"a translated topic is not padded": {
			before: Partition{Segments: shifted(60, 50), PadTo: 55}, do: join(Point{60, 50}, 50, true),
			after: Partition{Adopted: true, Checkpoint: Checkpoint{End: 50}, Segments: shifted(60, 50)},
		},
		"append keeps the stranded records": {
			before: Partition{Divergence: &Divergence{Fork: Point{50, 50}}, Failure: halted, CompleteAsOf: time.Unix(1, 0)}, do: keep(70),
			after: Partition{Adopted: true, Checkpoint: Checkpoint{End: 70}, Stranded: ranges{span(50, 70)}, Segments: shifted(50, 70)},
		},
		"append after the log was cut below the fork": {
			before: Partition{Divergence: &Divergence{Fork: Point{50, 50}}, Failure: halted}, do: keep(40),
			after: Partition{Adopted: true, Checkpoint: Checkpoint{End: 40}},
		},
		"a lost tail takes its checkpoint and epochs with it": {
			before: Partition{Checkpoint: Checkpoint{End: 90, DataEnd: 40}, SourceEpochs: Epochs{{1, 0}, {2, 60}}, Segments: shifted(80, 70)},
			do:     func(p *Partition) any { position, _ := p.Rewind(60); return position },
			after:  Partition{SourceEpochs: Epochs{{1, 0}}}, result: int64(60),
		},
		"a tail that is lost below the join needs no padding": {
			before: Partition{Adopted: true, Checkpoint: Checkpoint{End: 50}, PadTo: 60, Segments: offsetmap.Map{{Source: 60, Destination: 50}, {Source: 60, Destination: 60}}},
			do:     func(p *Partition) any { position, _ := p.Rewind(40); return position },
			after:  Partition{Adopted: true, Checkpoint: Checkpoint{End: 40}}, result: int64(40),
		},
		"nothing is lost at the first look":     {do: skip(true, true), after: Partition{Origin: 50, FillTo: 50}},
		"a start that moves on during the fill": {before: Partition{Origin: 30}, do: skip(false, true), after: Partition{Origin: 30, FillTo: 50, Lost: ranges{span(30, 50)}}},
		"a second loss joins the first":         {before: Partition{Lost: ranges{span(5, 10)}}, do: skip(false, false), after: Partition{Lost: ranges{span(5, 50)}}},
		"the filler is trimmed":                 {before: Partition{FillTo: 50}, do: func(p *Partition) any { p.FillerTrimmed(); return nil }},
		"leaders of a log without holes":        {do: meet(false), after: Partition{DestinationEpoch: 4}},
		"leaders of a compacted log":            {do: meet(true), after: Partition{DestinationEpoch: 4, OneLeader: &EpochStart{7, 30}}},
		"the destination's epoch never falls":   {before: Partition{DestinationEpoch: 5}, do: meet(false), after: Partition{DestinationEpoch: 5}},
		"a new producer": {
			before: Partition{ProducerIDs: []int64{5}, ProducerEpoch: lastEpoch, Inherited: &Producer{}},
			do:     func(p *Partition) any { p.BeginProducer(Producer{ID: 7, Epoch: 2}); return p.NeedsProducer() },
			after:  Partition{ProducerIDs: []int64{5, 7}, ProducerEpoch: 2, BatchEpoch: 2}, result: false,
		},
		"the producer's epoch never falls": {
			before: Partition{ProducerEpoch: 9}, do: func(p *Partition) any { p.ResumeProducer(3); return p.BeginBatchEpoch() },
			after: Partition{ProducerEpoch: 10, BatchEpoch: 10}, result: int16(10),
		},
	})
}

func TestWritesChangeARecord(t *testing.T) {
	reserve := func(p *Partition) any { return p.ReserveHole(100) }
	epoch := func(p *Partition) any { return p.EnterSourceEpoch(2, 30) }
	transaction := func(p *Partition) any { return p.SeeTransaction() }
	forget := func(p *Partition) any { return p.ForgetAttempts() }
	mapWrite := func(from Point, mayBeRetry bool) func(*Partition) any {
		return func(p *Partition) any { return p.MapWrite(from, nil, mayBeRetry) }
	}
	checkChanges(t, map[string]change{
		"a new source epoch":   {Partition{SourceEpochs: Epochs{{1, 0}}}, epoch, Partition{SourceEpochs: Epochs{{1, 0}, {2, 30}}}, true},
		"the same epoch":       {Partition{SourceEpochs: Epochs{{2, 0}}}, epoch, Partition{SourceEpochs: Epochs{{2, 0}}}, false},
		"a first transaction":  {Partition{}, transaction, Partition{Transactional: true}, true},
		"a later transaction":  {Partition{Transactional: true}, transaction, Partition{Transactional: true}, false},
		"identical offsets":    {Partition{}, mapWrite(Point{10, 10}, true), Partition{}, false},
		"a skipped gap":        {Partition{}, mapWrite(Point{15, 10}, false), Partition{Segments: shifted(15, 10)}, true},
		"a gap before a retry": {Partition{}, mapWrite(Point{15, 10}, true), Partition{Segments: shifted(15, 10), Superseded: []Superseded{{At: 10}}}, true},
		"a new hole":           {Partition{HolesEnd: 99}, reserve, Partition{HolesEnd: 100 + holesAhead}, true},
		"a reserved hole":      {Partition{HolesEnd: 100}, reserve, Partition{HolesEnd: 100}, false},
		"a padded hole":        {Partition{PaddedHoles: 3}, func(p *Partition) any { p.PadHole(4); return nil }, Partition{PaddedHoles: 7}, nil},
		"attempts to forget":   {Partition{Superseded: []Superseded{{}}}, forget, Partition{}, true},
		"none to forget":       {Partition{}, forget, Partition{}, false},
		"a fence": {
			Partition{ProducerEpoch: 2, HolesEnd: 1000}, func(p *Partition) any { return p.Fence(Point{30, 20}) },
			Partition{ProducerEpoch: 3, HolesEnd: 30, FenceBelow: 20}, int16(3),
		},
		"a checkpoint": {do: func(p *Partition) any { p.ReachCheckpoint(Checkpoint{9, 5}); return nil }, after: Partition{Checkpoint: Checkpoint{9, 5}}},
		"times are stored in UTC": {
			do:    func(p *Partition) any { p.CatchUp(time.Unix(5, 0).In(time.FixedZone("", 3600))); return nil },
			after: Partition{CompleteAsOf: time.Unix(5, 0).UTC()},
		},
	})
}

func TestDivergenceAndFailoverChangeARecord(t *testing.T) {
	cause := &lifecycle.Failure{Detail: "halted"}
	halted := func(d Divergence) Partition { return Partition{Divergence: &d, Failure: cause} }
	diverge := func(d Divergence, configured lifecycle.Policy) func(*Partition) any {
		return func(p *Partition) any { return p.Diverge(d, cause, configured) }
	}
	stop := func(mark StopMark) func(*Partition) any { return func(p *Partition) any { p.StopAt(mark); return nil } }
	consent := func(p *Partition) any { return p.Consent(lifecycle.Append) }
	restart := func(p *Partition) any { p.Restart(); return nil }
	const none = lifecycle.Policy("")
	mark, fence := StopMark{Point: Point{50, 50}, End: 55}, StopMark{Fence: true}
	appended, rebuilt, doubtful := Divergence{Policy: lifecycle.Append}, Divergence{Policy: lifecycle.Rebuild}, Divergence{Doubtful: true}
	checkChanges(t, map[string]change{
		"policy halt":                       {Partition{}, diverge(Divergence{}, lifecycle.Halt), halted(Divergence{}), none},
		"policy rebuild":                    {Partition{}, diverge(Divergence{}, lifecycle.Rebuild), halted(rebuilt), lifecycle.Rebuild},
		"a doubt overrides the policy":      {Partition{}, diverge(doubtful, lifecycle.Rebuild), halted(doubtful), none},
		"consent covers an earlier fork":    {halted(appended), diverge(Divergence{}, lifecycle.Halt), halted(appended), lifecycle.Append},
		"consent covers no doubtful fork":   {halted(appended), diverge(doubtful, lifecycle.Append), halted(doubtful), none},
		"a chosen policy stays":             {halted(appended), diverge(rebuilt, lifecycle.Append), halted(rebuilt), lifecycle.Rebuild},
		"an operator consents":              {halted(Divergence{}), consent, halted(appended), true},
		"there is nothing to consent to":    {Partition{}, consent, Partition{}, false},
		"a stop ends the map":               {Partition{Segments: shifted(70, 60), Join: &Join{}, PadTo: 60}, stop(mark), Partition{Stop: &mark}, nil},
		"a stop's fence gets an epoch":      {Partition{ProducerEpoch: 2}, stop(fence), Partition{ProducerEpoch: 3, Stop: &fence}, nil},
		"a second stop keeps the first":     {Partition{Stop: &mark}, stop(fence), Partition{Stop: &mark}, nil},
		"a dry run only marks":              {Partition{PadTo: 60}, func(p *Partition) any { p.PreviewStop(fence); return nil }, Partition{PadTo: 60, Stop: &fence}, nil},
		"only a stopped partition restarts": {halted(appended), restart, halted(appended), nil},
		"a restart looks for the divergence again": {
			before: Partition{Stop: &mark, FillTo: 9, Divergence: &appended, Failure: cause}, do: restart, after: Partition{Join: &Join{Point: mark.Point}},
		},
		"a restart keeps a doubtful one": {
			before: Partition{Stop: &mark, Divergence: &doubtful, Failure: cause}, do: restart,
			after: Partition{Join: &Join{Point: mark.Point}, Divergence: &doubtful, Failure: cause},
		},
		"a failback swaps the sides": {
			before: Partition{DestinationID: cluster.TopicID{1}, DestinationEpoch: 3, Stranded: ranges{span(1, 2)}, ProducerIDs: []int64{7}, Stop: &mark},
			do: func(p *Partition) any {
				p.Reverse(Partition{
					Stop: &StopMark{Point: Point{50, 70}, End: 75, Epoch: 6}, Stranded: ranges{span(20, 40)}, SourceEpochs: Epochs{{2, 0}},
					Segments: offsetmap.Map{{Source: 20, Destination: 40}, {Source: 90, Destination: 80}},
				}, &TopicStop{At: time.Unix(5, 0)}, 0)
				return nil
			},
			after: Partition{
				DestinationID: cluster.TopicID{1}, DestinationEpoch: 3, Stranded: ranges{span(1, 2)}, SourceStranded: ranges{span(20, 40)}, Segments: shifted(40, 20),
				Join: &Join{Point: Point{70, 50}, Epochs: Epochs{{2, 0}}}, Shared: Shared{End: 70, Epoch: 6}, CompleteAsOf: time.Unix(5, 0),
			},
		},
		"a partition added after the failover": {do: func(p *Partition) any { p.Reverse(Partition{}, nil, 0); return nil }, after: Partition{Join: &Join{}}},
		"a failback from a translated copy that left records out": {
			do: func(p *Partition) any {
				p.Reverse(Partition{Origin: 40, Segments: shifted(40, 0)}, nil, 40)
				return nil
			},
			after: Partition{Join: &Join{}, Segments: shifted(0, 40), CopyBegan: Point{0, 40}},
		},
		"the next change of direction": {
			do:    func(p *Partition) any { p.Reverse(Partition{CopyBegan: Point{0, 40}}, nil, 0); return nil },
			after: Partition{Join: &Join{}, CopyBegan: Point{40, 0}},
		},
	})
}

func TestTheMapFollowsTheAttemptThatLanded(t *testing.T) {
	// The first attempt put source offsets 10 to 12 at 10 to 12. The retry, after 11 was compacted away, puts 12 at 11.
	var record Partition
	record.MapWrite(Point{10, 10}, shifted(12, 11), true)
	if record.AttemptsDiffer() || record.NoteRetry(span(10, 11), nil) {
		t.Error("a batch that ends before the maps differ needs no fingerprint")
	}
	before, sum := record, func() uint32 { return 77 }
	if !record.NoteRetry(span(10, 12), sum) || record.NoteRetry(span(10, 12), sum) || !record.AttemptsDiffer() || before.AttemptsDiffer() {
		t.Errorf("a retry must be noted once, and in this copy of the record alone: %s", spell(record))
	}
	for name, test := range map[string]struct {
		landed    Fingerprint
		compacted bool
		at11      int64
	}{
		"the retry":                        {Fingerprint{12, 77}, false, 12},
		"the retry, compacted since":       {Fingerprint{12, 5}, true, 12},
		"the first attempt":                {Fingerprint{13, 5}, false, 11},
		"an attempt of the same length":    {Fingerprint{12, 5}, false, 11},
		"the first attempt, and compacted": {Fingerprint{13, 5}, true, 11},
	} {
		resolved := record
		resolved.AttemptLanded(test.landed, test.compacted)
		if got, _ := resolved.Segments.Position(11); got != test.at11 || resolved.Superseded != nil {
			t.Errorf("%s: offset 11 stands for %d, want %d, in %s", name, got, test.at11, spell(resolved))
		}
	}
}

func TestAThirdAttemptThatIsShorterThanTheSecondKeepsItsMap(t *testing.T) {
	// The first attempt put source offset 10 at 10. The second holds 13, 14 and 18, and the third only 13 and 14.
	var record Partition
	record.MapWrite(Point{13, 10}, shifted(18, 12), true)
	record.NoteRetry(span(10, 13), func() uint32 { return 2 })
	second := record.Segments
	record.Segments = second.Until(11)
	record.Supersede(second, 10)
	record.NoteRetry(span(10, 12), func() uint32 { return 3 })
	for landed, want := range map[Fingerprint]int64{{11, 1}: 10, {13, 2}: 13, {12, 3}: 13} {
		resolved := record
		resolved.AttemptLanded(landed, false)
		if got, _ := resolved.Segments.Position(10); got != want {
			t.Errorf("after attempt %d offset 10 stands for %d, want %d", landed.Checksum, got, want)
		}
	}
}

func TestWhatAnAlignmentLeavesStored(t *testing.T) {
	stored := Partition{Segments: shifted(80, 70), SourceEpochs: Epochs{{2, 80}}}
	want := stored
	want.DestinationEpoch = 4
	if got := stored.AfterAlignment(Partition{DestinationEpoch: 4}); !reflect.DeepEqual(got, want) {
		t.Errorf("the batch that these segments describe may still land: %s", spell(got))
	}
	if aligned := (Partition{ProducerEpoch: 1}); !reflect.DeepEqual(stored.AfterAlignment(aligned), aligned) {
		t.Error("any other change must be stored")
	}
}

func TestMirroredPosition(t *testing.T) {
	for name, test := range map[string]struct {
		record Partition
		want   Point
	}{
		"copying":            {Partition{Segments: shifted(30, 20)}, Point{60, 50}},
		"stopped":            {Partition{Stop: &StopMark{Point: Point{70, 70}}}, Point{70, 70}},
		"diverged":           {Partition{Divergence: &Divergence{Fork: Point{40, 40}}}, Point{40, 40}},
		"cut below the fork": {Partition{Divergence: &Divergence{Fork: Point{60, 60}}}, Point{50, 50}},
		"joining":            {Partition{Join: &Join{Point: Point{45, 40}}}, Point{45, 40}},
		"cut below the join": {Partition{Join: &Join{Point: Point{60, 60}}}, Point{50, 50}},
	} {
		if got := test.record.Mirrored(50); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestDeposed(t *testing.T) {
	for epoch, want := range map[int32]bool{3: true, 4: false, 5: false} {
		if got := (Partition{DestinationEpoch: 4}).Deposed(cluster.Log{Epoch: epoch}); got != want {
			t.Errorf("a leader of epoch %d is deposed: %t", epoch, got)
		}
	}
}

func TestARecreatedTopicInheritsTheNextEpoch(t *testing.T) {
	second, third := cluster.TopicID{2}, cluster.TopicID{3}
	old := Partition{ProducerIDs: []int64{5, 7}, ProducerEpoch: 9}
	for name, record := range map[string]Partition{"once": old.For(second), "twice, with no write between": old.For(second).For(third)} {
		if got, _ := record.InheritedProducer(); got != (Producer{ID: 7, Epoch: 10}) {
			t.Errorf("re-created %s: got %+v, want ID 7 at epoch 10", name, got)
		}
	}
	for _, old := range []Partition{{}, {ProducerIDs: []int64{7}, ProducerEpoch: lastEpoch}} {
		if got, inherited := old.For(second).InheritedProducer(); inherited {
			t.Errorf("%+v leaves %+v, want none", old, got)
		}
	}
}

func TestLostRangesStayBoundedAndCoverEverything(t *testing.T) {
	var lost []lifecycle.Range
	for i := range int64(3 * keptRanges) {
		lost = addRange(addRange(lost, span(10*i, 10*i+3)), span(10*i+2, 10*i+5))
	}
	for i := range int64(3 * keptRanges) {
		if !slices.ContainsFunc(lost, func(r lifecycle.Range) bool { return r.Contains(10*i) && r.Contains(10*i+4) }) || len(lost) != keptRanges {
			t.Fatalf("range %d is missing among %d", i, len(lost))
		}
	}
}

func TestRewindKeepsWhatIsLeftOfOthersRecords(t *testing.T) {
	// Offsets 50 to 69 are stranded, and source offset 50 follows them.
	stored := Partition{
		Adopted: true, Checkpoint: Checkpoint{End: 70}, Stranded: []lifecycle.Range{span(50, 70)},
		Segments: offsetmap.Map{{Source: 50, Destination: 70}},
	}
	for end, want := range map[int64]struct {
		position int64
		stranded []lifecycle.Range
	}{60: {50, []lifecycle.Range{span(50, 60)}}, 40: {40, nil}} {
		record := stored
		position, _ := record.Rewind(end)
		if next, _ := record.Segments.Translate(position); position != want.position || next != end || stored.Mirrored(end).Source != position {
			t.Errorf("cut at %d: the copy goes on from %d, at %d", end, position, next)
		}
		if record.Checkpoint.End != end || !slices.Equal(record.Stranded, want.stranded) {
			t.Errorf("cut at %d: got %+v", end, record)
		}
	}
}

func TestStrandedRunsOnBothSidesStayApart(t *testing.T) {
	// Source offsets 116 to 126 are stranded there, and the destination's own begin at 116 too.
	stored := Partition{Segments: offsetmap.Map{{Source: 127, Destination: 116}}}
	for end, resume := range map[int64]int64{120: 127, 140: 140} {
		record := stored
		record.ContinueFrom(Point{Source: 127, Destination: 116}, end, false)
		segments := record.Segments
		run, _ := segments.Translate(118)
		next, _ := segments.Translate(127)
		if position, _ := segments.Position(118); run != 116 || next != resume || position != 127 {
			t.Errorf("end %d: 118 goes to %d, 127 to %d, and the destination's 118 stands for %d", end, run, next, position)
		}
	}
}

func TestAMarkerPassesForAHoleOnlyIfAnotherLeaderWasRead(t *testing.T) {
	first, second := cluster.Log{Epoch: 3}, cluster.Log{Epoch: 4}
	record := Partition{HolesEnd: 1100}
	for _, step := range []struct {
		what           string
		leader         cluster.Log
		position, want int64
	}{
		{"nothing is known of the leaders", first, 10, 1100},
		{"the same leader", first, 50, 10},
		{"another leader", second, 70, 1100},
		{"that one again, after a lost tail", second, 60, 70},
		{"and again", second, 90, 60},
	} {
		if got := record.OtherReplicasHolesEnd(step.leader.Epoch); got != step.want {
			t.Errorf("%s: markers pass below %d, want %d", step.what, got, step.want)
		}
		record.MeetLeaders(0, EpochStart{step.leader.Epoch, step.position}, false)
	}
}
