package route

import (
	"errors"
	"slices"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// maskedBytes is what a partition's part of a fetch may take once it is masked, beyond twice its size. The rest is left for the next fetch.
const maskedBytes = 64 << 10

// Masker rewrites fetches by a mask. It keeps buffers, and is for one goroutine.
type Masker struct {
	reader  *batch.Reader
	builder batch.Builder
	built   batch.Batch
	spans   []Span
	// next is the span that the builder is making.
	next  Span
	codec batch.Codec
	bytes int
}

// NewMasker gives a Masker that opens batches with a reader, and so within that reader's limit.
func NewMasker(reader *batch.Reader) *Masker { return &Masker{reader: reader} }

// Scan is the package's [Scan] for a log with a mask, which may be nil. Each batch is built anew, and so is no part of the fetch.
// With an error it gives the spans before the batch concerned, and nothing of that batch.
func (m *Masker) Scan(offset int64, fetched cluster.Fetched, mask batch.Mask) ([]Span, error) {
	spans, damage := Scan(offset, fetched)
	if mask == nil {
		return spans, damage
	}
	m.spans, m.bytes = nil, 0
	defer func() { m.spans = nil }()
	for _, span := range spans {
		if m.bytes > 2*len(fetched.Batches)+maskedBytes {
			return m.spans, nil
		}
		if span.Kind != Data {
			m.spans = append(m.spans, span)
		} else if err := m.rewrite(span, mask); err != nil {
			return Below(m.spans, span.From), err
		}
	}
	return m.spans, damage
}

func (m *Masker) rewrite(span Span, mask batch.Mask) error {
	if err := m.reader.Reset(span.Batch); err != nil {
		return err
	}
	m.builder.Reset()
	m.next, m.codec = Span{InTransaction: span.InTransaction, Epoch: span.Epoch, From: span.From, To: span.From}, span.Batch.Codec()
	for record, ok := m.reader.Next(); ok; record, ok = m.reader.Next() {
		if record.Offset < span.From {
			continue
		}
		body, err := mask(record)
		if err != nil {
			return err
		}
		if m.gapUpTo(record.Offset, Hole); body == nil {
			m.gapUpTo(record.Offset+1, Dropped)
			continue
		}
		if !m.builder.Fits(record.Timestamp, body, maxBuiltBytes) {
			m.finish()
		}
		m.builder.Add(record.Timestamp, body)
		m.next.To++
	}
	m.gapUpTo(span.To, Hole)
	m.finish()
	return m.reader.Err()
}

func (m *Masker) gapUpTo(offset int64, kind Kind) {
	if offset > m.next.To {
		m.finish()
		m.spans = appendGap(m.spans, Span{Kind: kind, Epoch: m.next.Epoch, From: m.next.To, To: offset})
		m.next.From, m.next.To = offset, offset
	}
}

// finish makes a span of the records that the builder has, if it has any.
func (m *Masker) finish() {
	if m.builder.Count() == 0 {
		return
	}
	span := m.next
	m.built = m.builder.Finish(m.built, m.codec)
	span.Batch = slices.Clone(m.built)
	span.Batch.SetBaseOffset(span.From)
	m.builder.Reset()
	m.spans, m.next.From, m.bytes = append(m.spans, span), span.To, m.bytes+cap(span.Batch)
}

// Mask is [Masker.Scan] with a Masker that is used again, since its codecs are costly to make. An unusually large batch waits its turn to be opened.
func (s *Shared) Mask(offset int64, fetched cluster.Fetched, mask batch.Mask) ([]Span, error) {
	masker, found := s.maskers.Get().(*Masker)
	if !found {
		masker = NewMasker(batch.NewReader(UsualInflatedBytes))
	}
	defer s.maskers.Put(masker)
	spans, err := masker.Scan(offset, fetched, mask)
	switch {
	case !errors.Is(err, batch.ErrTooLarge):
		return spans, err
	case len(spans) > 0:
		return spans, nil
	}
	s.large.Lock()
	defer s.large.Unlock()
	return NewMasker(batch.NewReader(MaxInflatedBytes)).Scan(offset, fetched, mask)
}
