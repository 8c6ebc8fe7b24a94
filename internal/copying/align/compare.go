package align

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// mismatch is the first source offset at which the two logs disagree.
type mismatch struct {
	offset int64
	what   string
}

func (m *mismatch) Error() string { return fmt.Sprintf("at offset %d %s", m.offset, m.what) }

// comparison compares the source's records with the destination's tail. A record that only one side has is no mismatch if the other
// side has a hole there, since each cluster compacts on its own.
type comparison struct {
	side     Side
	segments offsetmap.Map
	markers  []lifecycle.Range
	// Below holesEnd, a marker may stand for a record that an earlier source leader had compacted away and this one has not.
	holesEnd int64
	// filled says that a tombstone in the copy may be filler, which stands for whatever the source has there.
	// In any compacted log one may be left over from that, if its own record never came.
	filled, compacted bool
	source            *batch.Reader
	copies            *batch.Reader
	// copy is the next record of the mirror's last data batch on the destination, if hasCopy.
	copy    batch.Record
	hasCopy bool
}

func newComparison(side Side, t tail, record ledger.Partition) (*comparison, error) {
	holesEnd := record.OtherReplicasHolesEnd(side.Log.Epoch)
	c := &comparison{side: side, segments: record.Segments, holesEnd: holesEnd, markers: t.markers, source: side.newReader()}
	c.filled, c.compacted = record.Unclean(), record.OneLeader != nil
	if t.data != nil {
		c.copies = side.newReader()
		if err := c.copies.Reset(t.data); err != nil {
			return c, side.unlessTooLarge(err)
		}
		c.copy, c.hasCopy = c.copies.Next()
	}
	return c, nil
}

// copyFrom gives the first copied record whose source offset is at least offset, and that source offset.
func (c *comparison) copyFrom(offset int64) (batch.Record, int64, bool) {
	for ; c.hasCopy; c.copy, c.hasCopy = c.copies.Next() {
		if position, known := c.segments.Origin(c.copy.Offset); known && position >= offset && (!c.filled || c.copy.Value() != nil) {
			return c.copy, position, true
		}
	}
	return batch.Record{}, 0, false
}

var gapsWithoutRecords = map[route.Kind]string{
	route.Transactional: "the source has a marker or an aborted record", route.Dropped: "the mask drops the source's",
}

// check takes the source's spans in rising order, and looks at offsets below end.
func (c *comparison) check(span route.Span, end int64) error {
	if instead, isGap := gapsWithoutRecords[span.Kind]; isGap {
		if copied, position, found := c.copyFrom(span.From); found && position < min(span.To, end) && (!c.compacted || copied.Value() != nil) {
			return &mismatch{position, "the destination has a record and " + instead}
		}
	}
	return c.side.unlessTooLarge(eachIn(c.source, span, end, c.checkRecord))
}

func (c *comparison) checkRecord(record batch.Record) error {
	if copied, position, found := c.copyFrom(record.Offset); found && position == record.Offset {
		if copied.Timestamp != record.Timestamp || !bytes.Equal(copied.Body, record.Body) {
			return &mismatch{record.Offset, "the two clusters have different records"}
		}
		return nil
	}
	at, exact := c.segments.Translate(record.Offset)
	if exact && record.Offset >= c.holesEnd && slices.ContainsFunc(c.markers, func(r lifecycle.Range) bool { return r.Contains(at) }) {
		return &mismatch{record.Offset, "the source has a record and the destination has a marker"}
	}
	return nil
}

// compareTail compares the source with the tail. If a checkpoint lies between the last data batch and the tail's start, it compares
// that batch too, and skips the markers in between.
func compareTail(ctx context.Context, source Side, t tail, record ledger.Partition, within lifecycle.Range) error {
	segments := record.Segments
	c, err := newComparison(source, t, record)
	if err != nil {
		return err
	}
	from, _ := segments.Position(t.from)
	if t.data != nil && t.data.BaseOffset() < t.from {
		first, _ := segments.Position(t.data.BaseOffset())
		last, _ := segments.Position(t.data.LastOffset())
		if err := Walk(ctx, source, lifecycle.Range{From: max(first, within.From), To: min(last+1, from)}, c.check); err != nil {
			return err
		}
	}
	return Walk(ctx, source, lifecycle.Range{From: max(from, within.From), To: within.To}, c.check)
}
