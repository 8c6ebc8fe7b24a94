package offsetmap

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// history is a map beside the naive table that it stands for.
type history struct {
	segments Map
	pages    map[Segment]Map
	// sources holds, by destination offset, the source offset of the record there, or -1 for a stranded one.
	sources   []int64
	sourceEnd int64
}

func randomHistory(random *rand.Rand, runs int) history {
	h := history{pages: make(map[Segment]Map)}
	for range runs {
		if random.IntN(50) == 0 {
			h.sources = append(h.sources, slices.Repeat([]int64{-1}, 1+random.IntN(20))...)
		} else {
			h.sourceEnd += random.Int64N(5)
		}
		if end := int64(len(h.sources)); !h.segments.Continues(h.sourceEnd, end) {
			h.segments = h.segments.Extend(Segment{Source: h.sourceEnd, Destination: end})
		}
		for range 1 + random.IntN(6) {
			h.sources, h.sourceEnd = append(h.sources, h.sourceEnd), h.sourceEnd+1
		}
		if random.IntN(20) == 0 {
			var pages []Page
			h.segments, pages = h.segments.Shrink(int64(len(h.sources)))
			for _, page := range pages {
				h.pages[page.For] = page.Segments
			}
		}
	}
	return h
}

func (h history) detailAt(place Place) Map {
	m := h.segments
	for segment, _ := m.Around(place); segment.Level > 0; segment, _ = m.Around(place) {
		m = m.Detail(place, h.pages[segment])
	}
	return m
}

func TestAMapStaysSmallAndEvenHoweverLongItsLog(t *testing.T) {
	// Each run of 400 records follows a marker. That many fill a page of pages.
	const runs, records = 40_000, 400
	h := history{pages: make(map[Segment]Map)}
	for run := range int64(runs) {
		h.segments = append(h.segments, Segment{Source: run*(records+1) + 1, Destination: run * records})
		if run%25 > 0 {
			continue
		}
		var pages []Page
		if h.segments, pages = h.segments.Shrink(run * records); len(h.segments) > exactSegments+3*pageSegments {
			t.Fatalf("%d segments after %d gaps", len(h.segments), run)
		}
		for _, page := range pages {
			if h.pages[page.For] != nil {
				t.Fatalf("the page for %+v is written twice", page.For)
			}
			h.pages[page.For] = page.Segments
		}
	}
	if h.segments[0].Level != 2 {
		t.Errorf("the map begins with %+v", h.segments[0])
	}
	for want := int64(0); want < runs*records; want += 9973 {
		source := want + want/records + 1
		if got, _ := h.detailAt(Place{Offset: source}).Translate(source); got > want || want-got > CheckpointRecords {
			t.Fatalf("offset %d translates to %d, and its record is at %d", source, got, want)
		}
	}
}

func TestAnOpenMapIsExactOnlyUpToItsCheckpoint(t *testing.T) {
	m := Map{{Source: 10, Destination: 5}, {Source: 30, Destination: 20}}.OpenAt(20, 15)
	for place, want := range map[Place]bool{{Offset: 20}: true, {Offset: 21}: false, {15, true}: true, {16, true}: false} {
		if m.ExactAt(place) != want || !m.Open() {
			t.Errorf("%v at %+v: want %t", m, place, want)
		}
	}
	if closed := m.Through(20, 15); closed.Open() || !closed.Continues(21, 16) {
		t.Errorf("closed again it is %v", closed)
	}
}

func TestTranslateIsExactUntilThinnedAndNeverSkips(t *testing.T) {
	for seed := range uint64(15) {
		runs := []int{10, 200, 6000}[seed%3]
		h := randomHistory(rand.New(rand.NewPCG(seed, 0)), runs)
		if len(h.segments) > 3*exactSegments {
			t.Fatalf("seed %d: %d segments", seed, len(h.segments))
		}
		next, inexact, lastInexact := 0, 0, int64(-1)
		for source := range h.sourceEnd {
			for h.sources[next] < source {
				next++
			}
			got, exact := h.detailAt(Place{Offset: source}).Translate(source)
			// Stranded records may lie between the answer and the next record, but none of the source's.
			reRead := slices.ContainsFunc(h.sources[min(got, int64(next)):next], func(s int64) bool { return s >= 0 })
			if got > int64(next) || exact && reRead || int64(next)-got > CheckpointRecords {
				t.Fatalf("seed %d: %d translates to %d (exact: %t), and its next record is at %d", seed, source, got, exact, next)
			}
			if !exact {
				inexact, lastInexact = inexact+1, source
			}
			if back, exact := h.segments.Position(int64(next)); back > h.sources[next] || exact && back != h.sources[next] {
				t.Fatalf("seed %d: destination offset %d is placed at %d, want %d", seed, next, back, h.sources[next])
			}
		}
		if thinned := runs > 2*exactSegments; thinned != (inexact > 0) {
			t.Errorf("seed %d: %d inexact answers after %d runs", seed, inexact, runs)
		}
		if recent := h.segments[max(0, len(h.segments)-exactSegments)]; lastInexact >= recent.Source {
			t.Errorf("seed %d: offset %d is inexact, though among the latest segments", seed, lastInexact)
		}
	}
}

func TestJSONKeepsAMap(t *testing.T) {
	want := randomHistory(rand.New(rand.NewPCG(1, 0)), 6000).segments
	data, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	var got Map
	if err := json.Unmarshal(data, &got); err != nil || !slices.Equal(got, want) {
		t.Fatalf("the map came back changed, with error %v", err)
	}
	for _, damaged := range []string{`[[1]]`, `[[5,5],[-1,0]]`, `[[9223372036854775807,0],[1,0]]`, `{}`, `[[1,1,0]]`, `[[1,1,99]]`} {
		if json.Unmarshal([]byte(damaged), &got) == nil {
			t.Errorf("%s was accepted", damaged)
		}
	}
}

func TestUntilDropsSegmentsBeyondTheEnd(t *testing.T) {
	m := Map{{Source: 10, Destination: 5}, {Source: 20, Destination: 8}, {Source: 30, Destination: 9}}
	for end, want := range map[int64]int64{4: 4, 7: 12, 8: 20, 9: 30, 12: 33} {
		if got, exact := m.Until(end).Position(end); got != want || !exact {
			t.Errorf("a log that ends at %d resumes at %d, want %d", end, got, want)
		}
	}
}

func TestExtendReplacesATruncatedPast(t *testing.T) {
	m := Map{{Source: 10, Destination: 5}, {Source: 20, Destination: 8}}.Extend(Segment{Source: 12, Destination: 40})
	if want := (Map{{Source: 10, Destination: 5}, {Source: 12, Destination: 40}}); !slices.Equal(m, want) {
		t.Errorf("got %v, want %v", m, want)
	}
}

func TestThroughKeepsWhatIsLeftOfARun(t *testing.T) {
	// Only the source has its 10 to 19, and only the destination its 10 to 29.
	m := Map{{Source: 20, Destination: 10}, {Source: 20, Destination: 30}}
	for at, want := range map[Segment]Map{
		{Source: 5, Destination: 5}:   {},
		{Source: 15, Destination: 10}: {{Source: 15, Destination: 10}},
		{Source: 20, Destination: 25}: {m[0], {Source: 20, Destination: 25}},
		{Source: 25, Destination: 35}: m,
	} {
		if got := m.Through(at.Source, at.Destination); !slices.Equal(got, want) {
			t.Errorf("through %v: got %v, want %v", at, got, want)
		}
	}
}

func TestCeilingIsNeverTooLow(t *testing.T) {
	m := Map{{Source: 10, Destination: 5, Thinned: true}, {Source: 40, Destination: 20}, {Source: 60, Destination: 30, Thinned: true}}
	for source, want := range map[int64]int64{3: 3, 10: 5, 11: 20, 45: 25, 61: math.MaxInt64} {
		if got := m.Ceiling(source); got != want {
			t.Errorf("source offset %d: got %d, want %d", source, got, want)
		}
	}
}

func TestIdenticalFrom(t *testing.T) {
	for name, test := range map[string]struct {
		m     Map
		from  int64
		known bool
	}{
		"no segments":                   {nil, 0, true},
		"shifted":                       {Map{{Source: 10, Destination: 15}}, 0, false},
		"shifted, then identical again": {Map{{Source: 10, Destination: 15}, {Source: 40, Destination: 40}}, 40, true},
		"a shift that holds no record":  {Map{{Source: 60, Destination: 50}, {Source: 60, Destination: 60}}, 0, true},
		"thinned":                       {Map{{Source: 10, Destination: 10, Thinned: true}, {Source: 40, Destination: 40}}, 40, true},
	} {
		if from, known := test.m.IdenticalFrom(); from != test.from || known != test.known {
			t.Errorf("%s: got %d, %t", name, from, known)
		}
	}
}

func TestInverseSwapsTheSides(t *testing.T) {
	m := Map{{Source: 10, Destination: 5, Thinned: true}, {Source: 40, Destination: 20}}
	if got := m.Inverse(); !slices.Equal(got, Map{{Source: 5, Destination: 10, Thinned: true}, {Source: 20, Destination: 40}}) {
		t.Errorf("got %v", got)
	}
}
