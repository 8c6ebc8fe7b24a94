package checker

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// second gives a time in the tests' stories.
func second(n int) Stamp { return Stamp(1e15).Add(time.Duration(n) * time.Second) }

// logOf makes a record of each key, at even offsets. Record i is made and acknowledged in second 100 i. A key that ends in "!" is a tombstone.
func logOf(keys ...string) (log []Record) {
	for i, key := range keys {
		id := second(100 * i)
		log = append(log, Record{Offset: int64(2 * i), ID: id, Acked: id + 1, Sum: uint64(id), Key: uint64(key[0]), Tombstone: strings.HasSuffix(key, "!")})
	}
	return log
}

func moved(r Record, offset int64) Record {
	r.Offset = offset
	return r
}

// promoted is a true copy of a log. Its records are as a consumer gets them.
func promoted(log []Record) *Copy {
	read := slices.Clone(log)
	for i := range read {
		read[i].Acked = 0
	}
	end := log[len(log)-1].Offset + 1
	return &Copy{Acknowledged: log, Source: read, Destination: slices.Clone(read), SourceEnd: end, Report: Report{Promoted: true, Position: end}}
}

// stopAt makes it a copy that a disaster has ended after that many records.
func (c *Copy) stopAt(records int) {
	c.Report.Promoted, c.Report.Position, c.Destination = false, c.Source[records].Offset, c.Destination[:records]
}

type harms = map[Harm]int

type story struct {
	change  func(*Copy)
	want    harms
	excused Excuse
}

func tell(t *testing.T, base func() *Copy, stories map[string]story) {
	t.Helper()
	for name, s := range stories {
		c, v := base(), Verdict{}
		s.change(c)
		c.Check(&v, second(450))
		if !maps.Equal(v.Harms, s.want) || len(v.Harms) > 0 != (len(v.Findings) > 0) {
			t.Errorf("%s: got %v, want %v\n%s", name, v.Harms, s.want, strings.Join(v.Findings, "\n"))
		}
		if excused := slices.Collect(maps.Keys(v.Excuses)); s.excused == "" && len(excused) > 0 || s.excused != "" && !slices.Equal(excused, []Excuse{s.excused}) {
			t.Errorf("%s: the excuses are %v, want %q", name, excused, s.excused)
		}
	}
}

func holding(records ...Record) func(*Copy) { return func(c *Copy) { c.Destination = records } }

func TestHarmToRecordsIsCounted(t *testing.T) {
	log := logOf("a", "a", "b")
	a, b, c := log[0], log[1], log[2]
	foreign := Record{Offset: 1, ID: second(1), Sum: 1}
	tell(t, func() *Copy { return promoted(log) }, map[string]story{
		"a true copy":                   {change: func(*Copy) {}},
		"nothing":                       {change: holding(), want: harms{Lost: 3}},
		"a key's earlier record":        {change: holding(b, c), want: harms{Lost: 1}},
		"no tail":                       {change: holding(a, b), want: harms{Lost: 1}},
		"a duplicate in a gap":          {change: holding(a, moved(a, 1), b, c), want: harms{Duplicated: 1}},
		"a duplicate that shifts":       {change: holding(a, moved(a, 2), moved(b, 3), moved(c, 5)), want: harms{Duplicated: 1, Misplaced: 2}},
		"a duplicate in another's spot": {change: holding(a, moved(a, 2), c), want: harms{Duplicated: 1, Lost: 1}},
		"a swap":                        {change: holding(a, moved(c, 2), moved(b, 4)), want: harms{Reordered: 1, Misplaced: 2}},
		"an aborted or altered record":  {change: holding(a, foreign, b, c), want: harms{Misplaced: 1}},
		"filler in a plain topic":       {change: holding(a, Record{Offset: 1, Key: b.Key, Tombstone: true}, b, c), want: harms{Misplaced: 1}},
		"another offset":                {change: holding(a, moved(b, 3), c), want: harms{Misplaced: 1}},

		"a consumer got another offset": {change: func(c *Copy) { c.Followed = []Record{moved(b, 3)} }, want: harms{Misplaced: 1}},
		"a consumer got a stranger":     {change: func(c *Copy) { c.Followed = []Record{foreign} }, want: harms{Misplaced: 1}},
		"a consumer got what is gone":   {change: func(c *Copy) { c.stopAt(2); c.Followed = log }, want: harms{Misplaced: 1}},
		"an election took what it got":  {change: func(c *Copy) { c.stopAt(2); c.Followed, c.DestinationElections = log, []Election{{}} }},

		"a stop":                         {change: func(c *Copy) { c.stopAt(1); c.Report.KnownLost = 3 }},
		"a position that is too high":    {change: func(c *Copy) { c.stopAt(1); c.Report.Position = 3 }, want: harms{Lost: 1}},
		"a position that is too low":     {change: func(c *Copy) { c.stopAt(2); c.Report.Position = 1 }, want: harms{FalseFigure: 1}},
		"the same, said to be estimated": {change: func(c *Copy) { c.stopAt(2); c.Report.Position, c.Report.Estimated = 1, true }},
		"more lost than there was":       {change: func(c *Copy) { c.stopAt(1); c.Report.KnownLost = 4 }, want: harms{FalseFigure: 1}},
		"a cut passes over a record": {excused: PassedOver, change: func(p *Copy) {
			p.Report, p.Destination = Report{Position: 5, Cut: true, KnownLost: 1}, []Record{a, c}
		}},
		"and does not count it": {want: harms{Lost: 1}, change: func(p *Copy) { p.Report, p.Destination = Report{Position: 5, Cut: true}, []Record{a, c} }},

		"the source lacks a record":     {change: func(p *Copy) { p.Source, p.Destination = []Record{a, c}, []Record{a, c} }, want: harms{SourceBroken: 1}},
		"the source shows an abort":     {change: func(c *Copy) { c.Aborted = map[Stamp]bool{b.ID: true} }, want: harms{SourceBroken: 1}},
		"an unanswered write is copied": {change: func(c *Copy) { c.Acknowledged = nil }},
		"and must be":                   {change: func(c *Copy) { c.Acknowledged, c.Destination = nil, log[1:] }, want: harms{Lost: 1}},
		"a duplicate on both clusters":  {change: func(p *Copy) { p.Source = []Record{a, moved(a, 1), b, c}; p.Destination = p.Source }},
		"and on the source alone":       {change: func(p *Copy) { p.Source = []Record{a, moved(a, 1), b, c} }, want: harms{Lost: 1}},
	})
}

func TestShiftedOffsetsAreHeldToTheMirrorsWord(t *testing.T) {
	log := logOf("a", "b", "c")
	packed := func() *Copy {
		c := promoted(log)
		c.Destination, c.MayShift, c.Report.IdenticalFrom = []Record{moved(log[0], 1), moved(log[1], 3), log[2]}, true, 4
		return c
	}
	tell(t, packed, map[string]story{
		"a packed history":         {change: func(*Copy) {}},
		"a translated topic":       {change: func(c *Copy) { c.Report.IdenticalFrom = -1 }},
		"a horizon that is false":  {change: func(c *Copy) { c.Report.IdenticalFrom = 2 }, want: harms{Misplaced: 1}},
		"nobody chose a shift":     {change: func(c *Copy) { c.MayShift = false }, want: harms{Misplaced: 2, FalseFigure: 1}},
		"filler that is trimmed":   {change: func(c *Copy) { c.Followed = []Record{{Offset: 0}} }, excused: TrimmedFiller},
		"filler among the records": {change: func(c *Copy) { c.Followed = []Record{{Offset: 2}} }, want: harms{Misplaced: 1}},
		"a shift hides no swap":    {change: holding(moved(log[1], 0), moved(log[0], 1), log[2]), want: harms{Reordered: 1}},
	})
}

func TestOnlyWhatACleanerMayDoIsAllowed(t *testing.T) {
	log := logOf("a", "b", "a", "b!", "c")
	keeping := func(kept time.Duration, indexes ...int) func(*Copy) {
		return func(c *Copy) {
			c.TombstonesKept, c.Source, c.Destination = kept, c.Source[2:], nil
			for _, i := range indexes {
				c.Destination = append(c.Destination, log[i])
			}
		}
	}
	filling := func(key Record) func(*Copy) {
		return func(c *Copy) {
			keeping(time.Hour, 2, 3, 4)(c)
			c.Destination = slices.Insert(c.Destination, 1, Record{Offset: 5, Key: key.Key, Tombstone: true})
		}
	}
	tell(t, func() *Copy { return promoted(log) }, map[string]story{
		"superseded values go":          {change: keeping(time.Hour, 2, 3, 4)},
		"or stay on the destination":    {change: keeping(time.Hour, 0, 1, 2, 3, 4)},
		"an old tombstone goes":         {change: keeping(time.Minute, 2, 4)},
		"a young tombstone goes":        {change: keeping(time.Hour, 2, 4), want: harms{Lost: 1}},
		"a deleted value comes back":    {change: keeping(time.Minute, 1, 2, 4), want: harms{Lost: 1}},
		"a key keeps its earlier value": {change: keeping(time.Minute, 0, 3, 4), want: harms{Lost: 1}},
		"a key's only value goes":       {change: keeping(time.Minute, 2, 3), want: harms{Lost: 1}},
		"filler before its key":         {change: filling(log[3])},
		"filler that deletes a key":     {change: filling(log[2]), want: harms{Misplaced: 1}},
		"cleaned for what a stop left":  {change: func(c *Copy) { c.stopAt(2); keeping(time.Hour)(c) }},
		"not cleaned, and absent":       {change: func(c *Copy) { c.stopAt(2); c.TombstonesKept, c.Destination = time.Hour, nil }, want: harms{Lost: 2}},
	})
}

func TestAnUncleanElectionOnTheSource(t *testing.T) {
	log := logOf("a", "b", "c")
	// The election takes b, and c gets its offset. The append policy keeps b.
	a, b, c := log[0], log[1], moved(log[2], 2)
	appended := func() *Copy {
		p := promoted([]Record{a, c})
		p.Acknowledged, p.SourceElections = []Record{a, b, c}, []Election{{second(99), second(110)}}
		p.Destination, p.MayShift, p.Report.IdenticalFrom, p.Report.Stranded = []Record{a, b, moved(c, 3)}, true, -1, []Range{{2, 3}}
		return p
	}
	tell(t, appended, map[string]story{
		"append":                   {change: func(*Copy) {}},
		"rebuild":                  {change: func(p *Copy) { p.Destination, p.Report.Stranded, p.Rebuilt = p.Source, nil, true }},
		"the fork goes unreported": {change: func(p *Copy) { p.Report.Stranded = nil }, want: harms{Misplaced: 1}},
		"the fork goes unnoticed":  {change: func(p *Copy) { p.Destination, p.Report.Stranded = []Record{a, b}, nil }, want: harms{Misplaced: 1, Lost: 1}},
		"a fork that is too low": {want: harms{Misplaced: 1}, change: func(p *Copy) {
			p.SourceElections[0].Began = second(1)
			p.Destination, p.Report.Stranded = []Record{p.Source[0], b, moved(p.Source[0], 3), moved(c, 4)}, []Range{{0, 3}}
		}},
		"there was no election": {change: func(p *Copy) { p.SourceElections = nil }, want: harms{SourceBroken: 1, Misplaced: 1}},
	})
}

func TestAFailback(t *testing.T) {
	log := logOf("a", "b", "c")
	// The disaster left b behind, and the applications went on with c.
	a, b, c := log[0], log[1], log[2]
	appended := func() *Copy {
		p := promoted([]Record{a, c})
		p.Acknowledged, p.SourceBefore, p.SourceStart = []Record{c}, p.Source[:1], 4
		p.DestinationBefore, p.LeftBehind, p.Exported = []Record{a, b}, []Record{b}, map[uint64]bool{b.Sum: true}
		p.Destination, p.Report.Stranded = log, []Range{{1, 3}}
		return p
	}
	tell(t, appended, map[string]story{
		"append":                    {change: func(*Copy) {}},
		"rebuild":                   {change: func(p *Copy) { p.Destination, p.Report.Stranded, p.Rebuilt = p.Source, nil, true }},
		"a rebuild that saves none": {change: func(p *Copy) { p.Destination, p.Report.Stranded, p.Rebuilt, p.Exported = p.Source, nil, true, nil }, want: harms{NotExported: 1}},
		"nor a compacted key's last": {want: harms{NotExported: 1}, change: func(p *Copy) {
			p.Destination, p.Report.Stranded, p.Rebuilt, p.Exported, p.TombstonesKept = p.Source, nil, true, nil, time.Hour
		}},
		"a stranded record vanishes":  {change: holding(a, c), want: harms{Lost: 1}},
		"the shared part comes again": {change: holding(a, b, moved(a, 3), c), want: harms{Duplicated: 1}},
		"the new part is absent":      {change: holding(a, b), want: harms{Lost: 1}},
	})
}

func TestFalseFiguresAreCounted(t *testing.T) {
	// In second 150 the source has offsets 0 and 2, and the destination has 0.
	sampled := func() *Copy {
		c := promoted(logOf("a", "b", "c"))
		c.Samples = []Sample{{
			Asked: second(150), Read: second(151), RecoveryPoint: second(90),
			Position: Figure{2, second(149)}, SourceEnd: Figure{3, second(149)}, SourceLog: 3, DestinationLog: 2,
		}}
		return c
	}
	late := func(c *Copy) { c.Samples[0].RecoveryPoint = second(101) }
	ahead := func(c *Copy) { c.Samples[0].Position.Offset = 3 }
	low := func(c *Copy) { c.Samples[0].SourceEnd.Offset = 2 }
	recent, long := []Election{{second(140), second(145)}}, []Election{{second(10), second(20)}}
	tell(t, sampled, map[string]story{
		"true figures":                {change: func(*Copy) {}},
		"a point that is too late":    {change: late, want: harms{FalsePoint: 1}},
		"just after a lost tail":      {change: func(c *Copy) { late(c); c.DestinationElections = recent }, excused: DestinationLostTail},
		"long after a lost tail":      {change: func(c *Copy) { late(c); c.DestinationElections = long }, want: harms{FalsePoint: 1}},
		"a stop's point":              {change: func(c *Copy) { c.stopAt(2); c.Report.RecoveryPoint = second(199) }},
		"a stop's point is too late":  {change: func(c *Copy) { c.stopAt(2); c.Report.RecoveryPoint = second(201) }, want: harms{FalsePoint: 1}},
		"a position never reached":    {change: ahead, want: harms{FalseFigure: 1}},
		"in a translated topic too":   {change: func(c *Copy) { ahead(c); c.MayShift = true }, want: harms{FalseFigure: 1}},
		"padding never written":       {change: func(c *Copy) { c.Samples[0].DestinationLog = 1 }, want: harms{FalseFigure: 1}},
		"just after a source's fork":  {change: func(c *Copy) { ahead(c); c.SourceElections = recent }, excused: SourceLostTail},
		"long after a source's fork":  {change: func(c *Copy) { ahead(c); c.SourceElections = long }, want: harms{FalseFigure: 1}},
		"no lag where there is some":  {change: low, want: harms{FalseFigure: 1}},
		"as of an earlier time":       {change: func(c *Copy) { low(c); c.Samples[0].SourceEnd.At = second(99) }},
		"by a deposed leader's word":  {change: func(c *Copy) { low(c); c.SourceMoves = []Stamp{second(145)} }, excused: DeposedLeader},
		"long after it was deposed":   {change: func(c *Copy) { low(c); c.SourceMoves = []Stamp{second(120)} }, want: harms{FalseFigure: 1}},
		"an end the source never had": {change: func(c *Copy) { c.Samples[0].SourceEnd.Offset = 4 }, want: harms{FalseFigure: 1}},
		"a lag in time":               {change: func(c *Copy) { c.Samples[0].WholeAsOf = second(100) }},
		"one that is too short":       {change: func(c *Copy) { c.Samples[0].WholeAsOf = second(102) }, want: harms{FalseFigure: 1}},
		"an end the copy never had":   {change: func(c *Copy) { c.Samples[0].DestinationEnd = 3 }, want: harms{FalseFigure: 1}},
		"a loss that never was":       {change: func(c *Copy) { c.Samples[0].Dropped = 1 }, want: harms{FalseFigure: 1}},
	})
}

func TestHarmToAGroupIsCounted(t *testing.T) {
	// The source's offsets 0, 2, 4 and 6 are 0 to 3 on the destination. The group has read three records, and two of its outputs were copied.
	stopped := func() *Copy {
		c := promoted(logOf("a", "b", "c", "d"))
		for i := range c.Destination {
			c.Destination[i].Offset = int64(i)
		}
		c.MayShift, c.Report = true, Report{Position: 7, IdenticalFrom: -1}
		c.Group = &Group{
			OnSource: 5, OnDestination: 2, SyncedAt: second(50), Outputs: map[Stamp]bool{1: true, 2: true},
			Commits: []Commit{{1, second(10), 1}, {3, second(110), 2}, {5, second(210), 3}},
		}
		return c
	}
	tell(t, stopped, map[string]story{
		"at its last output":          {change: func(*Copy) {}},
		"a little earlier":            {change: func(c *Copy) { c.Group.OnDestination = 1 }},
		"earlier than the report has": {change: func(c *Copy) { c.Group.OnDestination = 0 }, want: harms{Repeated: 1}},
		"and named as not in step":    {change: func(c *Copy) { c.Group.OnDestination, c.Group.Unsynced = 0, true }, excused: NamedUnsynced},
		"past its outputs":            {change: func(c *Copy) { c.Group.OnDestination = 3 }, want: harms{Skipped: 1}},
		"and named as ahead":          {change: func(c *Copy) { c.Group.OnDestination, c.Group.Ahead = 3, true }, excused: NamedAhead},
		"not translated at all":       {change: func(c *Copy) { c.Group.OnDestination, c.Group.Ahead = 5, true }, want: harms{Skipped: 1}, excused: NamedAhead},
		"a promotion must be exact":   {change: func(c *Copy) { c.Report.Promoted, c.Group.Unsynced = true, true }, want: harms{Repeated: 1}},
	})
}

func TestATornSetIsCounted(t *testing.T) {
	// Inputs 0 and 1 are one transaction, and input 2 another. Each has an output.
	in, out := logOf("a", "b", "c"), logOf("x", "y", "z")
	for i := range in {
		in[i].Ref, out[i].Ref = second(i/2), in[i].ID
	}
	for name, test := range map[string]struct {
		inputs, outputs []Record
		commit          int64
		want            harms
	}{
		"all":                         {in, out, 5, nil},
		"a cut":                       {in[:2], out[:1], 1, nil},
		"half a transaction":          {in[:1], out[:1], 1, harms{Torn: 1}},
		"an output before its commit": {in, out[:2], 1, harms{Torn: 1}},
		"a commit before its output":  {in, out[:1], 3, harms{Torn: 1}},
		"an output without its input": {in[:2], out, 5, harms{Torn: 1}},
	} {
		var v Verdict
		input := SetInput{&Copy{Source: in, Destination: test.inputs}, Group{OnSource: 5, OnDestination: test.commit}}
		if CheckSet(&v, []SetInput{input}, []*Copy{{Source: out, Destination: test.outputs}}, second(-1)); !maps.Equal(v.Harms, test.want) {
			t.Errorf("%s: got %v, want %v", name, v.Findings, test.want)
		}
	}
}

func TestTheSumCoversAllOfARecord(t *testing.T) {
	sums := make(map[uint64]string)
	for name, change := range map[string]func(*kgo.Record){
		"nothing":        func(*kgo.Record) {},
		"key":            func(r *kgo.Record) { r.Key = []byte("x") },
		"null key":       func(r *kgo.Record) { r.Key = nil },
		"value":          func(r *kgo.Record) { r.Value = []byte("x") },
		"null value":     func(r *kgo.Record) { r.Value = nil },
		"timestamp":      func(r *kgo.Record) { r.Timestamp = r.Timestamp.Add(time.Millisecond) },
		"another header": func(r *kgo.Record) { r.Headers = append(r.Headers, kgo.RecordHeader{}) },
		"header's name":  func(r *kgo.Record) { r.Headers[0].Key = "x" },
		"header's value": func(r *kgo.Record) { r.Headers = Label(1, 3) },
	} {
		r := &kgo.Record{Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(1), Headers: Label(1, 2)}
		if got := RecordOf(r); got.ID != 1 || got.Ref != 2 {
			t.Fatalf("the label reads as %d and %d", got.ID, got.Ref)
		}
		if change(r); sums[RecordOf(r).Sum] != "" {
			t.Errorf("a change of %s has the sum of one of %s", name, sums[RecordOf(r).Sum])
		}
		sums[RecordOf(r).Sum] = name
	}
}

func TestTheCheckerImportsNothingOfTheMirror(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{if .Main}}{{$.ImportPath}}{{end}}{{end}}", ".").Output()
	if own := strings.Fields(string(output)); err != nil || len(own) != 1 {
		t.Errorf("of this module the checker may use only itself, and uses %v (%v)", own, err)
	}
}
