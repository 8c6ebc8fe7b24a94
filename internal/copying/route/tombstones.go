package route

import (
	"cmp"
	"errors"
	"math"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

// Fill is the rules for filling gaps with tombstones. Each bears the key and the timestamp of the record after its gap.
type Fill struct {
	// Below is the source offset at which the filling ends, just after the record that follows the last gap.
	Below int64
	// Fetchable is the source offset up to which more records may yet be fetched.
	Fetchable int64
	// Protected is the timestamp from which records must not share a segment with filler.
	Protected int64
	// LastGapBefore bounds the timestamps up to the last gap. Past it no record can close their segment, so that gap takes markers, which can.
	LastGapBefore int64
	// AtLeast raises the tombstones' timestamps, so that they close the segment before them.
	AtLeast int64
}

// batchTombstones bounds a batch's records, at what a broker checks in about 20 ms.
const batchTombstones = 100_000

// shortestRun is the gap from which on its tombstones cost an encoder more time than their record does.
const shortestRun = 64

// maxFilledBytes keeps a batch with tombstones, before compression, to what an alignment opens without waiting its turn.
const maxFilledBytes = UsualInflatedBytes

// withTombstones builds one batch of the records from the cursor on, with the gaps between them filled. Where the gap at
// the cursor cannot be filled it gives padding, and where the record at the cursor must stay apart it builds that as usual.
func (s *Shaper) withTombstones(spans []Span, at Cursor, rules Rules) (Write, error) {
	s.builder.Reset()
	f := filling{builder: &s.builder, Fill: *rules.Fill, write: Write{Route: Reencode, Epoch: spans[0].Epoch, From: at, To: at}, sameEpochBelow: math.MaxInt64}
	f.room = min(rules.MaxBatchBytes, cmp.Or(rules.BuiltBytes, maxBuiltBytes), maxBuiltBytes) - batch.HeaderSize
	codec, more := batch.None, true
	for i := 0; more && i < len(spans); i++ {
		span := spans[i]
		if span.Epoch != f.write.Epoch {
			f.sameEpochBelow = min(f.sameEpochBelow, span.From)
		}
		f.write.Transactional = f.write.Transactional || span.InTransaction
		if f.gap = max(f.gap, span.Kind); span.Kind != Data {
			continue
		}
		codec = cmp.Or(codec, span.Batch.Codec())
		var err error
		if more, err = s.fillSpan(&f, span); err != nil && i > 0 && spans[i-1].To > at.Source && f.write.To != at {
			// The sound batches go first, so that the error is later reported at the bad batch's own offset.
			rules.Fill.Fetchable = span.From
			return s.withTombstones(spans[:i], at, rules)
		} else if err != nil {
			// The usual routes say what is wrong, or have a way with a batch of that size.
			f.write.To, more = at, false
		}
	}
	switch end := spans[len(spans)-1].To; {
	case f.write.To == at && more && end < min(f.Below, f.Fetchable):
		return Write{Route: Await, From: at, To: at}, nil
	case f.write.To == at:
		rules.Fill = nil
		return s.Next(spans, at, rules)
	case f.write.Filled > 0:
		// A tombstone takes less than a byte in zstd, and over four in the other codecs.
		f.write.Route, codec = Tombstones, batch.Zstd
	}
	f.write.Batch, f.write.Built = s.finish(codec, rules), true
	return f.write, nil
}

// fillSpan adds a span's records, and reports whether the batch has room for more. An unusually large batch waits its turn to be opened.
func (s *Shaper) fillSpan(f *filling, span Span) (more bool, err error) {
	reader := s.reader
	if err = reader.Reset(span.Batch); errors.Is(err, batch.ErrTooLarge) {
		s.shared.large.Lock()
		defer s.shared.large.Unlock()
		reader = batch.NewReader(MaxInflatedBytes)
		err = reader.Reset(span.Batch)
	}
	if err != nil {
		return false, err
	}
	for record, ok := reader.Next(); ok; record, ok = reader.Next() {
		if record.Offset >= f.write.To.Source && !f.add(record) {
			return false, nil
		}
	}
	return true, reader.Err()
}

// filling is a batch with tombstones that is being built.
type filling struct {
	Fill
	builder *batch.Builder
	write   Write
	// room is what is left of the size limit, in which a tombstone counts as it is once compressed.
	room int
	// sameEpochBelow is where the source's next leader epoch begins. A write stays within one.
	sameEpochBelow int64
	// gap is the weightiest kind of span since the last record.
	gap    Kind
	newest int64
	body   []byte
	inRuns bool
}

// add adds a record and the tombstones before it, as far as they fit, and reports whether the batch may go on.
func (f *filling) add(record batch.Record) bool {
	f.newest = max(f.newest, record.Timestamp)
	gap := record.Offset - f.write.To.Source
	lastGap := gap > 0 && record.Offset+1 >= f.Below
	if record.Timestamp >= f.Protected || gap > 0 && record.Key() == nil || lastGap && (f.newest >= f.LastGapBefore || record.Offset >= f.Below) {
		return false
	}
	if gap > 0 && !f.addTombstones(record, min(record.Offset, f.sameEpochBelow)-f.write.To.Source) {
		return false
	}
	size := f.builder.SizeWith(record.Timestamp, record.Body)
	if f.room -= size - f.builder.Size(); record.Offset >= f.sameEpochBelow || f.builder.Count() > 0 && (f.room < 0 || size > maxFilledBytes) {
		return false
	}
	f.builder.Add(record.Timestamp, record.Body)
	f.write.To, f.gap = Cursor{record.Offset + 1, record.Offset + 1}, Data
	return record.Offset+1 < f.Below
}

// addTombstones reports whether all of them did fit. A gap that would fit into an empty batch with its record is not
// split, since a copy that is stopped between the two has lost the key's earlier value.
func (f *filling) addTombstones(record batch.Record, count int64) bool {
	const framing = 20
	f.body = batch.AppendBody(f.body[:0], record.Key(), nil)
	once, compressed := batch.RunBytes(f.body)
	if f.write.Filled == 0 {
		// Runs are quick to build, but leave the rest of their batch uncompressed. So the first gap decides for all.
		f.inRuns = count >= shortestRun && len(f.body) <= batch.MaxRunBody && f.room >= 2*once
	} else if f.inRuns && len(f.body) > batch.MaxRunBody {
		return false
	}
	if !f.inRuns {
		once = len(f.body) + framing
	}
	room := f.room - once
	fit := func(room, size int) int64 {
		return int64(min(room/compressed, (maxFilledBytes-size)/(len(f.body)+framing), batchTombstones-int(f.builder.Count())))
	}
	withRecord := len(record.Body) + framing
	if f.builder.Count() > 0 && count <= batchTombstones/10 && count > fit(room-withRecord, f.builder.Size()+withRecord) {
		return false
	}
	added := min(count, fit(room, f.builder.Size()))
	if f.builder.Count() == 0 {
		added = min(count, max(1, added))
	}
	if added <= 0 {
		return false
	}
	if timestamp := max(record.Timestamp, f.AtLeast); f.inRuns {
		f.builder.AddRun(timestamp, f.body, int32(added))
	} else {
		for range added {
			f.builder.Add(timestamp, f.body)
		}
	}
	w := &f.write
	w.Filled, w.To = w.Filled+added, Cursor{w.To.Source + added, w.To.Destination + added}
	w.LastFilled, f.room = w.To.Destination-1, room-compressed*int(added)
	if f.gap != Transactional {
		w.Kind = Hole
	}
	return added == count
}
