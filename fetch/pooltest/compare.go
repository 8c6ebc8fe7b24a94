package pooltest

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// content spells all of a record that a copy must keep.
func content(record *kgo.Record) string {
	spell := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return fmt.Sprintf("%q", b)
	}
	parts := []string{fmt.Sprint("time ", record.Timestamp.UnixMilli()), "key " + spell(record.Key), "value " + spell(record.Value)}
	for _, header := range record.Headers {
		parts = append(parts, "header "+header.Key+"="+spell(header.Value))
	}
	return strings.Join(parts, ", ")
}

func difference(originals, copies []*kgo.Record) error {
	for i := range max(len(originals), len(copies)) {
		switch {
		case i == len(copies):
			return fmt.Errorf("the destination lacks the source's offset %d", originals[i].Offset)
		case i == len(originals):
			return fmt.Errorf("the destination has a record too many at offset %d (%.200s)", copies[i].Offset, content(copies[i]))
		case content(originals[i]) != content(copies[i]):
			return fmt.Errorf("the destination's offset %d has (%.200s) in place of the source's offset %d (%.200s)",
				copies[i].Offset, content(copies[i]), originals[i].Offset, content(originals[i]))
		}
	}
	return nil
}

// checkCopy holds the destination against the records that it should have, and the stored offset map against both.
func (r *rig) checkCopy(originals []*kgo.Record) {
	copies := r.destination.read()
	r.must("each committed record must be copied once, in order, and as its mask leaves it", difference(originals, copies))
	segments := r.record().Segments
	for i, original := range originals {
		// Between checkpoints the answer may be too low, and a consumer then reads some records again.
		if at, exact := segments.Translate(original.Offset); at > copies[i].Offset || exact && at != copies[i].Offset {
			r.failf("the source's offset %d was copied to %d, and is recorded at %d", original.Offset, copies[i].Offset, at)
		}
	}
}

// staysAt gives a check that the destination's log has not grown.
func (r *rig) staysAt(end int64) func() error {
	return func() error {
		if now := r.destination.end(); now != end {
			return fmt.Errorf("the destination's log has grown from %d to %d", end, now)
		}
		return nil
	}
}
