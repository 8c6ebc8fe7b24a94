package batch

import (
	"encoding/binary"

	"github.com/klauspost/compress/zstd"
)

// Builder builds one dense v2 batch with CreateTime timestamps. The zero value
// is ready. It is for one goroutine at a time, starts none and needs no closing.
type Builder struct {
	// plain is the uncompressed batch, with room for its header, less what has moved to runs. It is empty until the first record.
	plain         []byte
	runs          runs
	count         int32
	baseTimestamp int64
	maxTimestamp  int64
	deflater      deflater
}

// Reset empties the builder for the next batch.
func (w *Builder) Reset() {
	w.plain, w.count, w.runs = recycle(w.plain), 0, runs{blocks: w.runs.blocks[:0]}
}

// Add copies in the next record. The body is a [Record.Body].
func (w *Builder) Add(timestamp int64, body []byte) {
	if w.count == 0 {
		w.baseTimestamp, w.maxTimestamp = timestamp, timestamp
		w.plain = append(w.plain[:0], make([]byte, HeaderSize)...)
	}
	w.maxTimestamp = max(w.maxTimestamp, timestamp)

	const attributes = 0
	out := binary.AppendVarint(w.plain, int64(w.recordLength(timestamp, body)))
	out = append(out, attributes)
	out = binary.AppendVarint(out, w.timestampDelta(timestamp))
	out = binary.AppendVarint(out, int64(w.count))
	w.plain = append(out, body...)
	w.count++
}

// Count is the number of records added.
func (w *Builder) Count() int32 { return w.count }

// Size is the batch's size without compression, header included. Finish never
// returns more for a batch without runs.
func (w *Builder) Size() int { return max(HeaderSize, len(w.plain)) + w.runs.inflated }

// SizeWith is what Size would be after Add with the same arguments.
func (w *Builder) SizeWith(timestamp int64, body []byte) int {
	length := w.recordLength(timestamp, body)
	return w.Size() + varintSize(int64(length)) + length
}

// Fits reports whether Add would keep Size within a limit. The first record always fits.
func (w *Builder) Fits(timestamp int64, body []byte, limit int) bool {
	const mostFraming = 1 + 2*binary.MaxVarintLen32 + binary.MaxVarintLen64
	return w.Size()+len(body)+mostFraming <= limit || w.count == 0 || w.SizeWith(timestamp, body) <= limit
}

// Finish appends the batch to dst[:0], with base offset 0 and no producer. It
// uses c only if that is smaller. The builder keeps its records, so Finish may
// be called again. Brokers refuse a batch with no records.
func (w *Builder) Finish(dst []byte, c Codec) Batch {
	records := w.plain[min(HeaderSize, len(w.plain)):]
	if w.runs.inflated > 0 {
		return w.describe(w.runs.appendFrame(append(dst[:0], make([]byte, HeaderSize)...), records), Zstd)
	}
	out, ok := w.deflater.deflate(append(dst[:0], make([]byte, HeaderSize)...), records, c)
	if !ok || len(out) >= w.Size() {
		out, c = append(out[:HeaderSize], records...), None
	}
	return w.describe(out, c)
}

// Use empties the builder, and has it build the next batch in the given buffer.
func (w *Builder) Use(buffer []byte) { w.plain, w.count = buffer[:0], 0 }

// Take is Finish with no compression and no copy, for at least one record. The builder gives up its buffer, and is left empty.
func (w *Builder) Take() Batch {
	defer w.Use(nil)
	return w.describe(w.plain, None)
}

// describe fills in the header.
func (w *Builder) describe(b Batch, c Codec) Batch {
	baseTimestamp, maxTimestamp := w.baseTimestamp, w.maxTimestamp
	if w.count == 0 {
		baseTimestamp, maxTimestamp = -1, -1
	}
	b.putInt32(lengthAt, int32(len(b)-prefixSize))
	b[magicAt] = currentMagic
	b[attributesAt+1] = byte(c)
	b.putInt32(lastOffsetDeltaAt, max(w.count-1, 0))
	b.putInt64(baseTimestampAt, baseTimestamp)
	b.putInt64(maxTimestampAt, maxTimestamp)
	b.putInt32(countAt, w.count)
	b.setProducer(Producer{ID: -1, Epoch: -1, Sequence: -1})
	b.seal()
	return b
}

// timestampDelta may overflow. That is harmless, as a reader's addition overflows back to the true timestamp.
func (w *Builder) timestampDelta(timestamp int64) int64 {
	if w.count == 0 {
		return 0
	}
	return timestamp - w.baseTimestamp
}

// recordLength is the size of the next record after its length field.
func (w *Builder) recordLength(timestamp int64, body []byte) int {
	const attributesSize = 1
	return attributesSize + varintSize(w.timestampDelta(timestamp)) + varintSize(int64(w.count)) + len(body)
}

// FillerTimestamp is the time of every filler record, in milliseconds.
const FillerTimestamp = 1

// Filler returns a batch of count records with a null key, a null value and
// timestamp 1, to use up offsets. It is compressed with zstd unless that is no
// smaller. Building it is costly: keep it, and stamp it for each write.
func Filler(count int32) Batch {
	body := AppendBody(nil, nil, nil)
	var w Builder
	// The default level compresses large fillers best. If this encoder cannot be made, Finish makes its usual one.
	if encoder, err := newZstdEncoder(zstd.SpeedDefault); err == nil {
		w.deflater.zstd = encoder
	}
	for range count {
		w.Add(FillerTimestamp, body)
	}
	return w.Finish(nil, Zstd)
}
