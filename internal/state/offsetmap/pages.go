package offsetmap

import (
	"slices"
)

const (
	// CheckpointRecords is the most records between two checkpoints, and so the most that an inexact answer has a consumer read again.
	CheckpointRecords = 1000
	// exactSegments is how many of the latest segments stay as they are.
	exactSegments = 256
	// pageSegments is how many segments make a page. That many pages are listed in a page of the next level.
	pageSegments = 128
	// maxLevel is more than any log can reach.
	maxLevel = 9
)

// Page is the detail of one segment.
type Page struct {
	// For is the segment that stands for the page in the map.
	For Segment
	// Segments ends in a checkpoint at the start of the segment that follows.
	Segments Map
}

// Shrink keeps a map to a few hundred segments, however long its log grows. It gives the pages that must be stored
// before the result is. It leaves alone what lies beyond a destination offset, as those records may never arrive.
func (m Map) Shrink(written int64) (Map, []Page) {
	old := len(m.Until(written)) - exactSegments
	if old <= 0 {
		return m, nil
	}
	shrunk := m[:old+1].checkpoints()
	var pages []Page
	// The last checkpoint may still grow, and the segment after it is only there to say where it ends.
	for i := 0; i+pageSegments < len(shrunk)-1; i++ {
		first, next := shrunk[i], shrunk[i+pageSegments]
		if slices.ContainsFunc(shrunk[i:i+pageSegments], func(s Segment) bool { return s.Level != first.Level }) {
			continue
		}
		page := Page{
			For:      Segment{Source: first.Source, Destination: first.Destination, Thinned: true, Level: first.Level + 1},
			Segments: append(slices.Clone(shrunk[i:i+pageSegments]), Segment{Source: next.Source, Destination: next.Destination, Thinned: true}),
		}
		// The new segment may complete a page of the next level, so the search begins again.
		pages, shrunk, i = append(pages, page), slices.Replace(shrunk, i, i+pageSegments, page.For), -1
	}
	return append(shrunk, m[old+1:]...), pages
}

// checkpoints joins neighbours for as long as they hold at most CheckpointRecords together. The last segment stays as it is.
func (m Map) checkpoints() Map {
	// Offsets that only the destination has, such as stranded ones, are no gap that the logs could show again.
	joinable := func(from, to Segment) bool {
		records := to.Destination - from.Destination
		return from.Level == 0 && records <= CheckpointRecords && records <= to.Source-from.Source
	}
	joined := Map{m[0]}
	for i := 1; i < len(m); i++ {
		if last := &joined[len(joined)-1]; i+1 < len(m) && joinable(*last, m[i]) && joinable(m[i], m[i+1]) && joinable(*last, m[i+1]) {
			last.Thinned = true
		} else {
			joined = append(joined, m[i])
		}
	}
	return joined
}
