package batch

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A run is many records that differ only in their offsets, such as the tombstones for one gap. To spell out 100 million of them
// and have an encoder find the repeats takes twice the time that a broker needs for them. So this file writes the repeats
// themselves, as zstd blocks (RFC 8878, section 3.1.1).
//
// A block holds sequences, each of which is a few literal bytes and then a copy of earlier output. Here the literals are a record's
// offset, and the copy is all that follows up to the next record's offset.

const (
	// MaxRunBody is the largest body that [Builder.AddRun] takes, so that a period of records fits one block.
	MaxRunBody = 2000
	// period is after how many records the first byte of an offset repeats, since a varint has 6 of its bits there.
	period        = 64
	maxBlockBytes = 128 << 10

	rawBlock, compressedBlock = 0, 2
)

// zstdHeader begins a frame with a window of 1 MiB, and no size or checksum.
var zstdHeader = []byte{0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x50}

// runs is the part of a batch that is already in zstd blocks.
type runs struct {
	blocks []byte
	// inflated is the size of what the blocks stand for, and distance is how far back their last copy reached.
	inflated, distance int
}

// RunBytes bounds what [Builder.AddRun] adds to a finished batch: so many bytes once, and so many for each record.
func RunBytes(body []byte) (once, each int) { return 3 * (2*len(body) + 5*period), 2 }

// AddRun is like count calls of Add. The batch will then be in zstd, with all other records stored as they are.
func (w *Builder) AddRun(timestamp int64, body []byte, count int32) {
	for end := w.count + count; w.count < end; {
		// Records are equally long for as long as their offsets take the same number of bytes.
		offsetBytes := varintSize(int64(w.count))
		last := int32(min(int64(end), 1<<(7*offsetBytes-1))) - 1
		before := w.Size()
		if w.Add(timestamp, body); last-w.count > 1 {
			w.repeat(w.Size()-before, offsetBytes, body, last)
		}
	}
}

// repeat adds copies of the record that was just added, up to and including the one with the last offset.
func (w *Builder) repeat(size, offsetBytes int, body []byte, last int32) {
	offsetOf := func(record int32) []byte { return binary.AppendVarint(make([]byte, 0, 5), int64(record)) }
	w.plain = append(w.plain, w.plain[len(w.plain)-size:len(w.plain)-len(body)-offsetBytes]...)
	w.flush()
	var literals []byte
	next := w.count
	for ; next < min(last, w.count+period); next++ {
		literals = append(literals, offsetOf(next)...)
	}
	w.runs.addSequences(literals, offsetBytes, size, size)
	if w.plain = append(w.plain, offsetOf(next)[0]); next < last {
		w.flush()
	}
	// From here on a record is copied from one period before, so its literal is the same throughout a period.
	for next < last {
		records, high, earlier := min(last-next, period-next%period), offsetOf(next)[1:], offsetOf(next - period)[1:]
		if slices.Equal(high[1:], earlier[1:]) {
			high = high[:1]
		}
		literals = literals[:0]
		for range records {
			literals = append(literals, high...)
		}
		w.runs.addSequences(literals, len(high), size, period*size)
		next += records
	}
	w.plain, w.count = append(append(w.plain, offsetOf(last)[1:]...), body...), last+1
}

// flush moves the bytes that were added as they are into blocks.
func (w *Builder) flush() {
	w.runs.blocks, w.runs.inflated = appendRaw(w.runs.blocks, w.plain[HeaderSize:]), w.runs.inflated+len(w.plain)-HeaderSize
	w.plain = w.plain[:HeaderSize]
}

// appendFrame appends the whole frame, which ends with some bytes as they are.
func (r *runs) appendFrame(dst, rest []byte) []byte {
	const lastAndEmpty = 1
	return append(appendRaw(append(append(dst, zstdHeader...), r.blocks...), rest), lastAndEmpty, 0, 0)
}

func appendRaw(dst, data []byte) []byte {
	for chunk := range slices.Chunk(data, maxBlockBytes) {
		dst = append(dst, 0, 0, 0)
		putBlockHeader(dst[len(dst)-3:], rawBlock, len(chunk))
		dst = append(dst, chunk...)
	}
	return dst
}

func putBlockHeader(header []byte, kind, size int) {
	value := kind<<1 | size<<3
	header[0], header[1], header[2] = byte(value), byte(value>>8), byte(value>>16)
}

// addSequences adds sequences of size bytes. Each takes some of the literals, and copies the rest from a distance back.
func (r *runs) addSequences(literals []byte, each, size, distance int) {
	// A block can have only one kind of distance: a new one, to which the format adds 3, or 1 for the same again.
	if r.distance != distance {
		r.addBlock(literals[:each], each, size, distance+3)
		literals, r.distance = literals[each:], distance
	}
	if len(literals) > 0 {
		r.addBlock(literals, each, size, 1)
	}
}

// copyLengths lists, from code 32 on, the shortest copy that each of the format's codes stands for.
var copyLengths = []int{35, 37, 39, 41, 43, 47, 51, 59, 67, 83, 99, 131, 259, 515, 1027, 2051}

func (r *runs) addBlock(literals []byte, each, size, distance int) {
	const rawLiterals, repeatedLiteral, oneCodeForEachField = 0b0100, 0b0101, 0b01010100
	count, start := len(literals)/each, len(r.blocks)
	out := append(r.blocks, 0, 0, 0)
	if slices.Min(literals) == slices.Max(literals) {
		out = append(binary.LittleEndian.AppendUint16(out, uint16(repeatedLiteral|len(literals)<<4)), literals[0])
	} else {
		out = append(binary.LittleEndian.AppendUint16(out, uint16(rawLiterals|len(literals)<<4)), literals...)
	}

	// A length or a distance is a code, which all sequences share, and extra bits for each sequence.
	length := size - each
	lengthCode, lengthBits, extra := length-3, 0, 0
	if above, _ := slices.BinarySearch(copyLengths, length+1); above > 0 {
		shortest := copyLengths[above-1]
		lengthCode, lengthBits, extra = 31+above, bits.Len(uint(copyLengths[above]-shortest))-1, length-shortest
	}
	distanceBits := bits.Len(uint(distance)) - 1
	extra |= (distance - 1<<distanceBits) << lengthBits
	out = append(out, byte(count), oneCodeForEachField, byte(each), byte(distanceBits), byte(lengthCode))
	pending, pendingBits := 0, 0
	for i := 0; i < count && lengthBits+distanceBits > 0; i++ {
		pending |= extra << pendingBits
		for pendingBits += lengthBits + distanceBits; pendingBits >= 8; pendingBits -= 8 {
			out, pending = append(out, byte(pending)), pending>>8
		}
	}
	// A set bit ends the extra bits.
	r.blocks, r.inflated = append(out, byte(pending|1<<pendingBits)), r.inflated+count*size
	putBlockHeader(r.blocks[start:], compressedBlock, len(r.blocks)-start-3)
}
