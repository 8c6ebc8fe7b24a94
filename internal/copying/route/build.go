package route

import (
	"cmp"
	"slices"
	"sort"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// build makes one batch of the records from the cursor on, up to the first gap
// that must be padded, the size limit, or a batch that is better passed through.
func (s *Shaper) build(spans []Span, at Cursor, rules Rules) (Write, error) {
	s.builder.Reset()
	write := Write{Route: Reencode, Epoch: spans[0].Epoch, From: at, To: at}
	codec := spans[0].Batch.Codec()
	for i, more := 0, true; more; i, more = nextToMerge(spans, i, rules) {
		before := write.To
		stop, err := s.addRecords(spans[i], &write, rules)
		switch {
		case err != nil && i == 0:
			return Write{}, err
		case err != nil:
			// The sound batches go first, so that the error is later reported at the bad batch's own offset.
			return s.build(spans[:i], at, rules)
		case write.To == at:
			return crossGap(Span{Kind: Hole, Epoch: write.Epoch, To: stop}, at, rules), nil
		case i > 0 && write.To != before:
			write.Route = Merge
			if codec == batch.None {
				codec = spans[i].Batch.Codec()
			}
		}
		if stop < spans[i].To {
			break
		}
	}
	write.Batch, write.Built = s.finish(codec, rules), true
	return write, nil
}

func (s *Shaper) finish(codec batch.Codec, rules Rules) batch.Batch {
	buffer := s.borrow()
	if codec == batch.None {
		defer s.builder.Use(slices.Grow((*buffer)[:0], s.builder.Size()))
		*buffer = s.builder.Take()
	} else if *buffer = s.builder.Finish(*buffer, codec); len(*buffer) > rules.MaxBatchBytes && rules.MaxBatchBytes > batch.HeaderSize {
		// Only a lone record can be over the limit. It is sent all the same, since the broker may accept it.
		// A limit that no batch can meet only asks for a lone record, and is not worth the memory of another codec.
		*buffer = s.builder.Finish(*buffer, strongest(codec))
	}
	return *buffer
}

// addRecords adds a span's records to the write for as long as they can follow.
// It gives the offset of the first record that could not, or the span's end.
func (s *Shaper) addRecords(span Span, write *Write, rules Rules) (stop int64, err error) {
	if err := s.reader.Reset(span.Batch); err != nil {
		return 0, err
	}
	write.Transactional = write.Transactional || span.InTransaction
	limit := min(rules.MaxBatchBytes, cmp.Or(rules.BuiltBytes, maxBuiltBytes), maxBuiltBytes)
	for record, ok := s.reader.Next(); ok; record, ok = s.reader.Next() {
		if record.Offset < write.To.Source {
			continue
		}
		empty := s.builder.Count() == 0
		if !s.builder.Fits(record.Timestamp, record.Body, limit) || rules.MaxRecords > 0 && s.builder.Count() == rules.MaxRecords {
			return record.Offset, nil
		}
		if record.Offset > write.To.Source {
			if empty || !rules.Translated || rules.MaxRecords == 0 && len(write.Jumps) == maxStoredJumps {
				return record.Offset, nil
			}
			write.Jumps = append(write.Jumps, offsetmap.Segment{Source: record.Offset, Destination: write.To.Destination})
		}
		s.builder.Add(record.Timestamp, record.Body)
		write.To = Cursor{record.Offset + 1, write.To.Destination + 1}
	}
	return span.To, s.reader.Err()
}

// Consume drops the spans that lie wholly below a source offset, and lets go of their batches.
func Consume(spans []Span, offset int64) []Span {
	for len(spans) > 0 && spans[0].To <= offset {
		spans[0], spans = Span{}, spans[1:]
	}
	return spans
}

// From is Consume for a caller that may yet need the spans below the offset.
func From(spans []Span, offset int64) []Span {
	return spans[sort.Search(len(spans), func(i int) bool { return spans[i].To > offset }):]
}

// Below gives the spans as far as they lie below a source offset, which must not fall inside a batch.
func Below(spans []Span, offset int64) []Span {
	n := sort.Search(len(spans), func(i int) bool { return spans[i].From >= offset })
	if n == 0 || spans[n-1].To <= offset || spans[n-1].Kind == Data {
		return spans[:n]
	}
	clipped := slices.Clone(spans[:n])
	clipped[n-1].To = offset
	return clipped
}

// strongest gives the codec to try when a producer has compressed harder than the mirror does.
// It keeps clear of zstd, which the consumers of a topic that does not use zstd may not know.
func strongest(codec batch.Codec) batch.Codec {
	if codec == batch.Snappy || codec == batch.LZ4 {
		return batch.Gzip
	}
	return codec
}
