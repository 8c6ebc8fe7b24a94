package mirrortest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// AssertIdentical holds all that b has of a topic against what is committed on a:
// the logs' starts and ends, and every record. It gives the number of records.
func AssertIdentical(t testing.TB, a, b *Site, topic string) (records int) {
	t.Helper()
	return AssertIdenticalAs(t, a, topic, b, topic)
}

// AssertIdenticalAs is [AssertIdentical] for a topic that has another name on b.
func AssertIdenticalAs(t testing.TB, a *Site, topic string, b *Site, renamed string) (records int) {
	t.Helper()
	if want, got := a.DecidedEnds(topic), b.Ends(renamed); !slices.Equal(want, got) {
		t.Fatalf("%s ends at %v on the source and at %v on the destination", topic, want, got)
	}
	if want, got := a.Starts(topic), b.Starts(renamed); !slices.Equal(want, got) {
		t.Fatalf("%s starts at %v on the source and at %v on the destination", topic, want, got)
	}
	copies := b.ReadUncommitted(renamed)
	for partition, originals := range a.ReadCommitted(topic) {
		AssertRecords(t, originals, copies[partition])
		records += len(originals)
	}
	return records
}

// AssertRecords compares the records of one partition, with their offsets.
func AssertRecords(t testing.TB, want, got []*kgo.Record) {
	t.Helper()
	Must(t, "compare records", difference(want, got, func(a, b *kgo.Record) bool { return a.Offset == b.Offset && sameContent(a, b) }))
}

// AssertContents is [AssertRecords] without the offsets.
func AssertContents(t testing.TB, want, got []*kgo.Record) {
	t.Helper()
	Must(t, "compare contents", difference(want, got, sameContent))
}

func difference(want, got []*kgo.Record, same func(a, b *kgo.Record) bool) error {
	for i := range max(len(want), len(got)) {
		if i >= len(want) || i >= len(got) || !same(want[i], got[i]) {
			return fmt.Errorf("got %d records, want %d; at index %d\n got %s\nwant %s", len(got), len(want), i, describe(got, i), describe(want, i))
		}
	}
	return nil
}

func sameContent(a, b *kgo.Record) bool {
	return sameBytes(a.Key, b.Key) && sameBytes(a.Value, b.Value) && a.Timestamp.UnixMilli() == b.Timestamp.UnixMilli() &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) })
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

func describe(records []*kgo.Record, i int) string {
	if i >= len(records) {
		return "nothing"
	}
	r := records[i]
	text := fmt.Sprintf("%s-%d offset %d, time %d, key %s, value %s", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), quote(r.Key), quote(r.Value))
	for _, header := range r.Headers {
		text += fmt.Sprintf(", header %s=%s", header.Key, quote(header.Value))
	}
	return text
}

func quote(b []byte) string {
	if b == nil {
		return "null"
	}
	return fmt.Sprintf("%.40q (%d bytes)", b, len(b))
}
