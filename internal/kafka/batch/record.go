package batch

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Record is one record as a consumer sees it.
type Record struct {
	Offset    int64
	Timestamp int64 // milliseconds since the epoch, or -1 for none
	// Body is the v2 encoding of the key, the value and the headers. It aliases
	// the batch or the reader's buffer.
	Body []byte
}

// Header is one record header. A null value is nil.
type Header struct {
	Key   string
	Value []byte
}

// Key returns the key: nil if null, non-nil if empty. It aliases Body.
func (r Record) Key() []byte {
	key, _, _ := cutBytes(r.Body)
	return key
}

// Value returns the value: nil if null, non-nil if empty. It aliases Body.
func (r Record) Value() []byte {
	_, rest, _ := cutBytes(r.Body)
	value, _, _ := cutBytes(rest)
	return value
}

// Headers returns the headers in a new slice. Their values alias Body.
func (r Record) Headers() []Header {
	_, rest, _ := cutBytes(r.Body)
	_, rest, _ = cutBytes(rest)
	count, rest, _ := cutVarint(rest)
	var headers []Header
	for range count {
		key, value, after, ok := cutHeader(rest)
		if !ok {
			break
		}
		headers = append(headers, Header{Key: string(key), Value: value})
		rest = after
	}
	return headers
}

// AppendBody appends a [Record.Body]. A nil key or value is null.
func AppendBody(dst, key, value []byte, headers ...Header) []byte {
	dst = binary.AppendVarint(appendBytes(appendBytes(dst, key), value), int64(len(headers)))
	for _, header := range headers {
		dst = appendBytes(append(binary.AppendVarint(dst, int64(len(header.Key))), header.Key...), header.Value)
	}
	return dst
}

// Mask gives the body that a record is to have on the destination, or nil if it is to be dropped.
type Mask func(Record) (body []byte, err error)

// wireRecord is a v2 record, still relative to its batch.
type wireRecord struct {
	timestampDelta int64
	offsetDelta    int32
	body           []byte
}

// cutRecord cuts the first v2 record off buf and checks all of its framing.
func cutRecord(buf []byte) (record wireRecord, rest []byte, ok bool) {
	fields, rest, _ := cutBytes(buf)
	if len(fields) == 0 {
		return wireRecord{}, nil, false
	}
	fields = fields[1:] // the attributes, of which Kafka defines none
	timestampDelta, n := binary.Varint(fields)
	if n <= 0 {
		return wireRecord{}, nil, false
	}
	offsetDelta, body, ok := cutVarint(fields[n:])
	return wireRecord{timestampDelta, offsetDelta, body}, rest, ok && validBody(body)
}

func validBody(body []byte) bool {
	// A failed cut leaves nothing, so the later ones fail too.
	_, rest, _ := cutBytes(body)
	_, rest, _ = cutBytes(rest)
	count, rest, ok := cutVarint(rest)
	for ; ok && count > 0; count-- {
		_, _, rest, ok = cutHeader(rest)
	}
	return ok && count == 0 && len(rest) == 0
}

func cutHeader(buf []byte) (key, value, rest []byte, ok bool) {
	key, rest, _ = cutBytes(buf)
	value, rest, ok = cutBytes(rest)
	return key, value, rest, ok && key != nil
}

// cutBytes cuts off a varint length and that many bytes. As in Kafka, any
// negative length means null.
func cutBytes(buf []byte) (field, rest []byte, ok bool) {
	length, rest, ok := cutVarint(buf)
	switch {
	case !ok || int(length) > len(rest):
		return nil, nil, false
	case length < 0:
		return nil, rest, true
	default:
		return rest[:length:length], rest[length:], true
	}
}

func cutVarint(buf []byte) (v int32, rest []byte, ok bool) {
	if len(buf) > 0 && buf[0] < 0x80 {
		return int32(buf[0]>>1) ^ -int32(buf[0]&1), buf[1:], true
	}
	wide, n := binary.Varint(buf)
	if n <= 0 || n > binary.MaxVarintLen32 || wide < math.MinInt32 || wide > math.MaxInt32 {
		return 0, nil, false
	}
	return int32(wide), buf[n:], true
}

func appendBytes(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func varintSize(v int64) int {
	zigzag := uint64(v<<1) ^ uint64(v>>63)
	return (bits.Len64(zigzag|1) + 6) / 7
}
