package contract

import (
	"slices"
	"testing"
	"time"
)

// filled returns a batch with some tombstones for a key and then its record, all with one timestamp.
func filled(key string, tombstones int, timestamp int64) batch {
	b := stamped(slices.Repeat([]int64{timestamp}, tombstones+1)...)
	for i := range b.records {
		b.records[i].Key = []byte(key)
	}
	b.records[tombstones].Value = []byte("value")
	return b.compressed("zstd")
}

var cleanAtOnce = []string{"cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0"}

func TestCleanerRemovesTombstonesThatARecordSupersedes(t *testing.T) {
	p, then := newPartition(t, singleBroker(t), append(cleanAtOnce, "delete.retention.ms=9999999999")...), ago(day)
	p.write(filled("a", 999, then))
	p.write(filled("b", 0, then+10))
	eventually(t, "the cleaner", func() bool { return p.storedBatch(0).NumRecords == 1 })

	expect(t, "offset of the record that stays", p.read(0)[0].Offset, 999)
	expect(t, "lookup of its time", p.offsetAt(then), 999)
	expect(t, "lookup of a later time", p.offsetAt(then+1), 1000)
}

func TestSegmentIsClosedByTimestampsAndNotByTheClock(t *testing.T) {
	p, then := newPartition(t, singleBroker(t), "segment.ms=1"), ago(day)
	for _, earlyEnough := range []int64{then, then - 1000, then + 1} {
		p.write(stamped(earlyEnough))
	}
	expect(t, "segments after records within segment.ms of the first", len(p.segmentSizes()), 1)
	p.write(stamped(then + 2))
	expect(t, "segments after a later record", len(p.segmentSizes()), 2)
	must(t, p.mark(atEpoch(0)))
	expect(t, "segments after a marker", len(p.segmentSizes()), 3)
}

func TestCompactionLagProtectsAWholeSegment(t *testing.T) {
	p, then := newPartition(t, singleBroker(t), append(cleanAtOnce, "min.compaction.lag.ms=3600000")...), ago(day)
	p.write(filled("a", 9, then))
	mixed := filled("b", 9, then+10)
	mixed.records[9].TimestampDelta64, mixed.MaxTimestamp = ago(time.Minute)-then-10, ago(time.Minute)
	p.write(mixed)
	p.write(filled("c", 0, ago(0)))
	eventually(t, "the cleaner", func() bool { return p.storedBatch(0).NumRecords == 1 })

	expect(t, "records of the old batch that has one recent record", p.storedBatch(10).NumRecords, 10)
}
