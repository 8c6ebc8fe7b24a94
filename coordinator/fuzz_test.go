package coordinator

import (
	"bytes"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/allocation"
)

// FuzzTopicRecord takes its input both as a record of the state topic, and as a key and a value to store.
func FuzzTopicRecord(f *testing.F) {
	f.Add("k/1/00000000000000ff.1", []byte(`{"format":1,"key":"k","value":{"n": 1}}`))
	f.Add("a/b/12/7000000000000001.3", []byte(`{"format":1,"key":"a/b","base64":"/w=="}`))
	f.Add("k/2/00000000000000ff.1", []byte(`{"format":1,"key":"k","deleted":true}`))
	f.Add("floor-A", []byte(`{"format":2,"floor":7}`))
	f.Add("k\n<", []byte(`1,"deleted":true`))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		v := newTopicView(0)
		allocation.Bounded(t, len(key)+len(value), func() { v.apply(0, time.Time{}, key, append([]byte{}, value...)) })
		record, err := decodeTopicRecord(key, value)
		entries, listErr := v.list("")
		switch {
		case (err == nil) != (listErr == nil):
			t.Errorf("the record gives %v, and a listing %v", err, listErr)
		case err == nil && record.floor > 0:
			next := topicAttempt{key: "k", generation: v.nextGeneration("k"), version: 1, try: 1}
			if _, valid := parseTopicAttempt(next.recordKey()); !valid || len(entries) > 0 {
				t.Errorf("a floor leaves the entries %v, and the next write is %s", entries, next.recordKey())
			}
		case err == nil && record.recordKey() != key:
			t.Errorf("its tombstone would have the key %q", record.recordKey())
		case err == nil && record.deleted != (len(entries) == 0):
			t.Errorf("%+v is listed as %+v", record, entries)
		}

		if checkLimits(key, value) != nil {
			return
		}
		attempt := topicAttempt{key: key, generation: 7, version: 255, try: 2}
		stored, err := decodeTopicRecord(attempt.recordKey(), encodeTopicValue(key, value))
		if err != nil || stored.topicAttempt != attempt || stored.deleted || !bytes.Equal(stored.value, value) {
			t.Errorf("the value comes back as %+v, %v", stored, err)
		}
		if deletion, err := decodeTopicRecord(attempt.recordKey(), encodeTopicDeletion(key)); err != nil || !deletion.deleted {
			t.Errorf("its deletion comes back as %+v, %v", deletion, err)
		}
	})
}
