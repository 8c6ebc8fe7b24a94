// Package batchtest encodes batches as a source broker would hold them, for
// tests. It is built on franz-go and shares no encoding with package batch, so
// that each checks the other.
package batchtest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

// Record is a record at its absolute offset. A nil key or value is null.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           []kmsg.Header
}

// Spec describes a batch. Fields that its magic lacks are ignored.
type Spec struct {
	// Magic is the message format. Note that the zero value is format 0.
	Magic int8
	Codec batch.Codec
	// BaseOffset and LastOffset may lie outside the records, as after
	// compaction. If both are 0, they are those of the first and last record;
	// if only LastOffset is, it is that of the last record.
	BaseOffset, LastOffset int64
	Records                []Record
	// ProducerID is written as it is, with ProducerEpoch and sequence 0 unless it is
	// negative.
	ProducerEpoch                               int16
	ProducerID                                  int64
	Transactional, LogAppendTime, DeleteHorizon bool
	// AppendTime is the broker's time under LogAppendTime, and the horizon
	// under DeleteHorizon.
	AppendTime  int64
	LeaderEpoch int32
}

const (
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

// Encode returns the wire form of s: one entry, except that uncompressed
// formats 0 and 1 take one entry for each record.
func Encode(s Spec) []byte {
	if n := len(s.Records); n > 0 && s.LastOffset == 0 {
		s.LastOffset = s.Records[n-1].Offset
		if s.BaseOffset == 0 {
			s.BaseOffset = s.Records[0].Offset
		}
	}
	if s.Magic < 2 {
		return encodeLegacy(s)
	}
	return encodeBatch(s, 0)
}

// Marker returns the control batch that ends a transaction.
func Marker(offset, producerID int64, commit bool) []byte {
	return MarkerOfEpoch(offset, producerID, 0, commit)
}

// MarkerOfEpoch is [Marker] with a producer epoch.
func MarkerOfEpoch(offset, producerID int64, epoch int16, commit bool) []byte {
	key := kmsg.ControlRecordKey{Type: kmsg.ControlRecordKeyTypeAbort}
	if commit {
		key.Type = kmsg.ControlRecordKeyTypeCommit
	}
	return encodeBatch(Spec{
		BaseOffset:    offset,
		LastOffset:    offset,
		Records:       []Record{{Offset: offset, Key: key.AppendTo(nil), Value: new(kmsg.EndTxnMarker).AppendTo(nil)}},
		ProducerID:    producerID,
		ProducerEpoch: epoch,
		Transactional: true,
	}, controlBit)
}

func encodeBatch(s Spec, attributes int16) []byte {
	b := kmsg.RecordBatch{
		FirstOffset:          s.BaseOffset,
		PartitionLeaderEpoch: s.LeaderEpoch,
		Magic:                2,
		Attributes:           attributes | int16(s.Codec),
		LastOffsetDelta:      int32(max(s.LastOffset-s.BaseOffset, 0)),
		FirstTimestamp:       -1,
		MaxTimestamp:         maxTimestamp(s),
		ProducerID:           s.ProducerID,
		ProducerEpoch:        s.ProducerEpoch,
		NumRecords:           int32(len(s.Records)),
	}
	if len(s.Records) > 0 {
		b.FirstTimestamp = s.Records[0].Timestamp
	}
	if s.ProducerID < 0 {
		b.ProducerEpoch, b.FirstSequence = -1, -1
	}
	if attributes&controlBit != 0 {
		b.FirstSequence = -1
	}
	if s.Transactional {
		b.Attributes |= transactionalBit
	}
	if s.LogAppendTime {
		b.Attributes |= logAppendTimeBit
	}
	if s.DeleteHorizon {
		b.Attributes |= deleteHorizonBit
		b.FirstTimestamp = s.AppendTime
	}
	for _, r := range s.Records {
		record := kmsg.Record{
			TimestampDelta64: r.Timestamp - b.FirstTimestamp,
			OffsetDelta:      int32(r.Offset - s.BaseOffset),
			Key:              r.Key,
			Value:            r.Value,
			Headers:          r.Headers,
		}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of 0 takes one byte
		b.Records = record.AppendTo(b.Records)
	}
	b.Records = compress(s.Codec, b.Records)
	out := b.AppendTo(nil)
	binary.BigEndian.PutUint32(out[8:], uint32(len(out)-12))
	binary.BigEndian.PutUint32(out[17:], crc32.Checksum(out[21:], crc32.MakeTable(crc32.Castagnoli)))
	return out
}

func encodeLegacy(s Spec) []byte {
	var attributes int8
	if s.LogAppendTime && s.Magic == 1 {
		attributes = logAppendTimeBit
	}
	var messages []byte
	for _, r := range s.Records {
		if s.Codec == batch.None {
			if s.LogAppendTime {
				r.Timestamp = s.AppendTime
			}
			messages = append(messages, encodeMessage(s.Magic, attributes, r)...)
			continue
		}
		if s.Magic == 1 {
			r.Offset -= s.BaseOffset
		}
		messages = append(messages, encodeMessage(s.Magic, 0, r)...)
	}
	if s.Codec == batch.None || len(s.Records) == 0 {
		return messages
	}
	return encodeMessage(s.Magic, attributes|int8(s.Codec), Record{
		Offset:    s.Records[len(s.Records)-1].Offset,
		Timestamp: maxTimestamp(s),
		Value:     compress(s.Codec, messages),
	})
}

func encodeMessage(magic, attributes int8, r Record) []byte {
	var out []byte
	if magic == 0 {
		out = (&kmsg.MessageV0{Offset: r.Offset, Attributes: attributes, Key: r.Key, Value: r.Value}).AppendTo(nil)
	} else {
		out = (&kmsg.MessageV1{
			Offset: r.Offset, Magic: 1, Attributes: attributes, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value,
		}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(out[8:], uint32(len(out)-12))
	binary.BigEndian.PutUint32(out[12:], crc32.ChecksumIEEE(out[16:]))
	return out
}

func maxTimestamp(s Spec) int64 {
	if s.LogAppendTime {
		return s.AppendTime
	}
	highest := int64(-1)
	for _, r := range s.Records {
		highest = max(highest, r.Timestamp)
	}
	return highest
}

var compressors = map[batch.Codec]kgo.Compressor{
	batch.Gzip:   newCompressor(kgo.GzipCompression()),
	batch.Snappy: newCompressor(kgo.SnappyCompression()),
	batch.LZ4:    newCompressor(kgo.Lz4Compression()),
	batch.Zstd:   newCompressor(kgo.ZstdCompression()),
}

func newCompressor(codec kgo.CompressionCodec) kgo.Compressor {
	compressor, err := kgo.DefaultCompressor(codec)
	if err != nil {
		panic(err)
	}
	return compressor
}

func compress(c batch.Codec, src []byte) []byte {
	if c == batch.None || len(src) == 0 {
		return src
	}
	out, used := compressors[c].Compress(new(bytes.Buffer), src)
	if int(used) != int(c) {
		panic(fmt.Sprintf("batchtest: asked for %v, but franz-go used codec %d", c, used))
	}
	return out
}
