package offsetmap

import (
	"encoding/json"
	"slices"
	"testing"
)

func FuzzUnmarshal(f *testing.F) {
	f.Add([]byte(`[[0,0],[10,4],[100,90,2],[5,5]]`), int64(12))
	f.Add([]byte(`[[9223372036854775807,0],[1,1]]`), int64(0))
	f.Fuzz(func(t *testing.T, text []byte, offset int64) {
		var read, again Map
		if json.Unmarshal(text, &read) != nil {
			return
		}
		read.Translate(offset)
		read.Position(offset)
		written, err := json.Marshal(read)
		if err != nil || json.Unmarshal(written, &again) != nil || !slices.Equal(read, again) {
			t.Errorf("%v is written as %s and read as %v: %v", read, written, again, err)
		}
	})
}
