// Package offsetmap maps a partition's source offsets to destination offsets.
//
// A stored map has the latest gaps exactly, and before them a checkpoint every [CheckpointRecords]. Older checkpoints
// move to pages, which are written once. offsetmap.go has the lookups, and pages.go keeps a map small.
package offsetmap

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Segment says that the source offsets from Source on lie one after another
// from Destination on, until the next segment starts on either side.
type Segment struct {
	Source, Destination int64
	// Thinned marks a checkpoint: only its first offset is exact, and the gaps that follow are not recorded.
	Thinned bool
	// Level, if it is above 0, says that a [Page] has the detail of this thinned segment.
	Level uint8
}

// Map is a list of segments that rises on both sides. Below the first segment,
// and so in the zero Map, offsets are identical. Methods never change a Map in place.
type Map []Segment

// covering gives the last segment that does not start beyond a point, and the index after it.
func (m Map) covering(startsBeyond func(Segment) bool) (Segment, int) {
	next := sort.Search(len(m), func(i int) bool { return startsBeyond(m[i]) })
	if next == 0 {
		return Segment{}, 0
	}
	return m[next-1], next
}

// Translate gives the destination offset from which a consumer reads what it
// would have read from the source offset. An inexact answer is too low, so the
// consumer reads records again and never skips one. The caller must cap the
// answer at a log end that it read before it read the map.
func (m Map) Translate(source int64) (destination int64, exact bool) {
	segment, next := m.covering(func(s Segment) bool { return s.Source > source })
	if segment.Thinned {
		return segment.Destination, source == segment.Source
	}
	destination = segment.Destination + source - segment.Source
	if next < len(m) {
		destination = min(destination, m[next].Destination)
	}
	return destination, true
}

// Ceiling is like Translate, except that an inexact answer is too high.
func (m Map) Ceiling(source int64) int64 {
	destination, exact := m.Translate(source)
	if exact {
		return destination
	}
	if _, next := m.covering(func(s Segment) bool { return s.Source > source }); next < len(m) {
		return m[next].Destination
	}
	return math.MaxInt64
}

// Position gives the source offset whose record belongs at a destination offset. An inexact answer is too low.
func (m Map) Position(destination int64) (source int64, exact bool) {
	segment, next := m.covering(func(s Segment) bool { return s.Destination > destination })
	if segment.Thinned {
		return segment.Source, destination == segment.Destination
	}
	source = segment.Source + destination - segment.Destination
	if next < len(m) {
		source = min(source, m[next].Source)
	}
	return source, true
}

// Origin gives the source offset of the record at a destination offset. No checkpoint tells that, since a gap may follow it.
func (m Map) Origin(destination int64) (source int64, known bool) {
	segment, _ := m.Around(Place{Offset: destination, OnDestination: true})
	source, _ = m.Position(destination)
	return source, !segment.Thinned
}

// Continues reports whether the last segment already maps the source offset to the destination offset.
func (m Map) Continues(source, destination int64) bool {
	var last Segment
	if len(m) > 0 {
		last = m[len(m)-1]
	}
	return !last.Thinned && destination-source == last.Destination-last.Source
}

// IdenticalFrom gives the source offset from which on every record has the same offset
// on both sides, which is 0 if all have. It is not known if the latest are shifted.
func (m Map) IdenticalFrom() (source int64, known bool) {
	for i, segment := range slices.Backward(m) {
		last := i == len(m)-1
		// A segment with no length on one side holds no record.
		if !last && (m[i+1].Destination == segment.Destination || m[i+1].Source == segment.Source) || !segment.Thinned && segment.Source == segment.Destination {
			continue
		}
		if last {
			return 0, false
		}
		return m[i+1].Source, true
	}
	return 0, true
}

// Inverse gives the map for the other direction.
func (m Map) Inverse() Map {
	return lists.Map(m, func(s Segment) Segment {
		return Segment{Source: s.Destination, Destination: s.Source, Thinned: s.Thinned, Level: s.Level}
	})
}

// Extend adds rising segments. They replace any that do not start before the first of them.
func (m Map) Extend(segments ...Segment) Map {
	if len(segments) == 0 {
		return m
	}
	first := segments[0]
	// A segment at the same source offset and a lower destination offset stays. It ends a run of offsets that only the source has.
	_, keep := m.covering(func(s Segment) bool {
		return s.Source > first.Source || s.Source == first.Source && s.Destination >= first.Destination
	})
	return slices.Concat(m[:keep], segments)
}

// Until drops the segments that start beyond the destination's end: they were
// stored ahead of records that never arrived.
func (m Map) Until(end int64) Map {
	_, keep := m.covering(func(s Segment) bool { return s.Destination > end })
	return m[:keep:keep]
}

// Through cuts the map at a pair of offsets, and has it go on from that pair. If the pair lies inside a run of offsets that only one
// side has, the part of the run below it stays.
func (m Map) Through(source, destination int64) Map {
	_, keep := m.covering(func(s Segment) bool { return s.Source > source || s.Destination > destination })
	if m = m[:keep:keep]; m.Continues(source, destination) {
		return m
	}
	return m.Extend(Segment{Source: source, Destination: destination})
}

// Open reports whether the map ends in a checkpoint, so that the log may go on with gaps that are not recorded.
func (m Map) Open() bool { return len(m) > 0 && m[len(m)-1].Thinned }

// OpenAt cuts the map at a pair of offsets, and leaves open what follows.
func (m Map) OpenAt(source, destination int64) Map {
	return m.Through(source, destination).Extend(Segment{Source: source, Destination: destination, Thinned: true})
}

// Place is an offset on one of the two sides.
type Place struct {
	Offset        int64
	OnDestination bool
}

// Before reports whether the place lies before the start of a segment.
func (p Place) Before(s Segment) bool {
	if p.OnDestination {
		return p.Offset < s.Destination
	}
	return p.Offset < s.Source
}

// Around gives the segment that holds a place, and where the next begins. After the last segment that is beyond all offsets.
func (m Map) Around(place Place) (segment, next Segment) {
	segment, after := m.covering(place.Before)
	if after == len(m) {
		return segment, Segment{Source: math.MaxInt64, Destination: math.MaxInt64, Thinned: true}
	}
	return segment, m[after]
}

// ExactAt reports whether the map knows the other side's offset for a place.
func (m Map) ExactAt(place Place) bool {
	segment, _ := m.Around(place)
	return !segment.Thinned || (Place{place.Offset - 1, place.OnDestination}).Before(segment)
}

// Detail replaces the thinned segment that holds a place with finer ones, the first of which begins where it does.
func (m Map) Detail(place Place, finer Map) Map {
	_, after := m.covering(place.Before)
	return slices.Concat(m[:max(0, after-1)], finer.Before(m[after:]), m[after:])
}

// Before leaves out the segments that do not begin before another map does. A page can reach beyond a map that was cut later.
func (m Map) Before(rest Map) Map {
	if len(rest) == 0 {
		return m
	}
	next := rest[0]
	_, keep := m.covering(func(s Segment) bool {
		return s.Source > next.Source || s.Destination > next.Destination || s.Source == next.Source && s.Destination == next.Destination
	})
	return m[:keep:keep]
}

// MarshalJSON writes each segment as its distance from the one before, on the
// source and on the destination, with a third number, 1 more than its level, if it is thinned.
// Distances keep a full map to a few bytes a segment.
func (m Map) MarshalJSON() ([]byte, error) {
	text := append(make([]byte, 0, 2+10*len(m)), '[')
	var previous Segment
	for i, segment := range m {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(append(text, '['), segment.Source-previous.Source, 10)
		text = strconv.AppendInt(append(text, ','), segment.Destination-previous.Destination, 10)
		if segment.Thinned {
			text = strconv.AppendInt(append(text, ','), 1+int64(segment.Level), 10)
		}
		text, previous = append(text, ']'), segment
	}
	return append(text, ']'), nil
}

// UnmarshalJSON reads what MarshalJSON wrote, and refuses a map that does not rise.
func (m *Map) UnmarshalJSON(data []byte) error {
	var steps [][]int64
	if err := json.Unmarshal(data, &steps); err != nil {
		return err
	}
	var segments Map
	var previous Segment
	for i, step := range steps {
		if len(step) != 2 && len(step) != 3 {
			return fmt.Errorf("segment %d has %d numbers", i, len(step))
		}
		segment := Segment{Source: previous.Source + step[0], Destination: previous.Destination + step[1], Thinned: len(step) == 3}
		if segment.Thinned {
			if step[2] < 1 || step[2] > 1+maxLevel {
				return fmt.Errorf("segment %d has the unknown kind %d", i, step[2])
			}
			segment.Level = uint8(step[2] - 1)
		}
		if segment.Source < previous.Source || segment.Destination < previous.Destination {
			return fmt.Errorf("segment %d starts before the one it follows", i)
		}
		segments, previous = append(segments, segment), segment
	}
	*m = segments
	return nil
}
