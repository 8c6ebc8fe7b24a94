package offsetmap

import (
	"encoding/json"
	"fmt"
)

// MarshalJSON writes each segment as its distance from the one before, on the
// source and on the destination, with a third number, 1, if it is thinned.
// Distances keep a full map to a few bytes a segment.
func (m Map) MarshalJSON() ([]byte, error) {
	steps := make([][]int64, len(m))
	var previous Segment
	for i, segment := range m {
		steps[i] = []int64{segment.Source - previous.Source, segment.Destination - previous.Destination}
		if segment.Thinned {
			steps[i] = append(steps[i], 1)
		}
		previous = segment
	}
	return json.Marshal(steps)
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
		if segment.Source < previous.Source || segment.Destination < previous.Destination {
			return fmt.Errorf("segment %d starts before the one it follows", i)
		}
		segments, previous = append(segments, segment), segment
	}
	*m = segments
	return nil
}
