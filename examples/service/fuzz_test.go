package main

import (
	"bytes"
	"encoding/json"
	"testing"
)

// FuzzSpec checks that a spec is one JSON value, and keeps its meaning when the service shows it and it is put again.
func FuzzSpec(f *testing.F) {
	f.Add([]byte(`{"source":"east:9092","topics":["a.*"],"groups":[],"rateLimit":5}`))
	f.Add([]byte(`{"exclude":[]} {}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		first, err := readSpec(bytes.NewReader(body))
		if err != nil {
			return
		}
		shown, _ := json.Marshal(first)
		second, err := readSpec(bytes.NewReader(shown))
		if again, _ := json.Marshal(second); err != nil || !json.Valid(body) || !bytes.Equal(again, shown) || (first.Groups == nil) != (second.Groups == nil) {
			t.Errorf("it is shown as %s, and then as %s: %v", shown, again, err)
		}
	})
}
