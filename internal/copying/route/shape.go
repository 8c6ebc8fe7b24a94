package route

import (
	"errors"
	"sync"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

const (
	// MaxInflatedBytes bounds the memory that one batch may take when it is opened.
	MaxInflatedBytes = 64 << 20
	// UsualInflatedBytes is what any number of goroutines may open at once. They take turns with larger batches.
	UsualInflatedBytes = 4 << 20
	// maxBuiltBytes keeps a built batch, before compression, to a size that consumers handle well.
	maxBuiltBytes = 1 << 20
	// maxStoredJumps bounds the segments that one write adds to an offset map which is stored before it.
	maxStoredJumps = 512
	// fillerRecords makes a batch of about 60 KB, which a broker checks in about 10 ms.
	fillerRecords = 100_000
)

// Route is how a write came about.
type Route uint8

// The routes.
const (
	// PassThrough is a source batch with a new header.
	PassThrough Route = iota
	// Merge is several small batches as one.
	Merge
	// Reencode is records from a batch that a broker would refuse or misread.
	Reencode
	// Filler is a batch of empty records that will be trimmed.
	Filler
	// Tombstones is records with the gaps between them filled by tombstones, which the destination's cleaner will remove.
	Tombstones
	// Padding is markers.
	Padding
	// Skip writes nothing: the offset map takes up the gap.
	Skip
	// Await writes nothing yet: the gap is to take tombstones, and the record after it has not been fetched.
	Await
)

// Cursor is the next offset to copy and the offset at which it will land.
type Cursor struct{ Source, Destination int64 }

// Write is a partition's next step.
type Write struct {
	Route Route
	// Kind is what the source holds there.
	Kind     Kind
	Epoch    int32
	From, To Cursor
	// Batch is nil for Padding and Skip.
	Batch batch.Batch
	// Built says that the batch is in memory of the shaper's.
	Built bool
	// Indivisible marks a batch that is over the size limit and too large to open, so it can only go whole.
	Indivisible bool
	// Transactional says that the write has records of a transaction, or passes over aborted ones.
	Transactional bool
	// Jumps lists where the batch steps over a gap, in a translated topic.
	Jumps []offsetmap.Segment
	// Filled counts the batch's tombstones, and LastFilled is the destination offset of the last.
	Filled, LastFilled int64
}

// Offsets is how many destination offsets the write takes.
func (w Write) Offsets() int64 { return w.To.Destination - w.From.Destination }

// Rules is what a partition's writes must keep to.
type Rules struct {
	// Translated closes gaps where other topics pad them.
	Translated bool
	// MaxRecords, unless it is 0, bounds a built batch in place of maxStoredJumps, since its gaps need not be stored.
	MaxRecords    int32
	MaxBatchBytes int
	// BuiltBytes, unless it is 0, is a further cap on the size of the batches that are merged or re-encoded.
	BuiltBytes int
	// Fill, unless it is nil, has tombstones fill the gaps.
	Fill *Fill
	// MergeBelow says which batches are merged with those that wait behind them.
	MergeBelow MergeBelow
}

func (r *Rules) small(span Span) bool { return !span.Final && r.MergeBelow.holds(span.Batch) }

// Shaper makes writes. It keeps buffers, and nothing about any partition.
type Shaper struct {
	// Tools may be exchanged between two calls, since no result points into them.
	*Tools
	filler batch.Batch
	shared *Shared
	// lent holds the buffers of the batches that were made since the last Reclaim.
	lent []*batch.Batch
}

// Tools holds the codecs, which take most of a Shaper's memory once they have been used.
type Tools struct {
	reader  *batch.Reader
	builder batch.Builder
	// compressed is where a run's batches are built.
	compressed batch.Batch
}

// NewTools allocates little.
func NewTools() *Tools { return &Tools{reader: batch.NewReader(UsualInflatedBytes)} }

// Shared is what the Shapers of one or several mirrors have in common. The zero Shared is ready for use.
type Shared struct {
	// large is held while a batch that inflates to more than UsualInflatedBytes is open.
	large                sync.Mutex
	spare, full, maskers sync.Pool
}

// NewShaper returns a Shaper for one goroutine.
func NewShaper(shared *Shared) *Shaper {
	return &Shaper{Tools: NewTools(), shared: shared}
}

func (s *Shaper) borrow() *batch.Batch {
	buffer, found := s.shared.spare.Get().(*batch.Batch)
	if !found {
		buffer = new(batch.Batch)
	}
	s.lent = append(s.lent, buffer)
	return buffer
}

// Reclaim lets go of the batches that were made so far. Their buffers are used again if
// reusable is set, so set it only if nothing will read those batches any more.
func (s *Shaper) Reclaim(reusable bool) {
	for i, buffer := range s.lent {
		// Were large buffers kept for small batches, a round of many partitions would in time hold a large one for each.
		if s.lent[i] = nil; reusable && cap(*buffer) <= min(2*maxBuiltBytes, max(16<<10, 4*len(*buffer))) {
			s.shared.spare.Put(buffer)
		}
	}
	s.lent = s.lent[:0]
}

// Next gives the write that starts at the cursor, which lies in the first span.
// It changes no span. An error concerns the batch at the cursor.
func (s *Shaper) Next(spans []Span, at Cursor, rules Rules) (Write, error) {
	head := spans[0]
	switch {
	case head.Kind == Trimmed:
		return s.fill(head, at, rules), nil
	case rules.Fill != nil && at.Source == at.Destination && (head.Kind != Data || !whole(head, at, rules) || rules.small(head)):
		return s.withTombstones(spans, at, rules)
	case head.Kind != Data:
		return crossGap(head, at, rules), nil
	case whole(head, at, rules) && !mergeable(spans, rules):
		return passThrough(head, at), nil
	}
	write, err := s.build(spans, at, rules)
	switch {
	case !errors.Is(err, batch.ErrTooLarge):
		return write, err
	case whole(head, at, rules):
		// The batch is too large to open cheaply, and was opened only to be merged.
		return passThrough(head, at), nil
	}
	s.shared.large.Lock()
	defer s.shared.large.Unlock()
	write, err = (&Shaper{Tools: &Tools{reader: batch.NewReader(MaxInflatedBytes)}, shared: s.shared}).build(spans[:1], at, rules)
	if errors.Is(err, batch.ErrTooLarge) && head.Batch.CanPassThrough() && head.Batch.BaseOffset() == at.Source {
		// The batch was opened only to be split, and the destination's limit can be raised instead.
		write, err = passThrough(head, at), nil
		write.Indivisible = true
	}
	return write, err
}

func passThrough(span Span, at Cursor) Write {
	write := Write{Route: PassThrough, Epoch: span.Epoch, Batch: span.Batch, From: at, To: Cursor{span.To, at.Destination + span.To - at.Source}}
	if write.Transactional = span.InTransaction; span.Merged {
		write.Route = Merge
	}
	return write
}

// whole reports whether the destination would take the batch as it is.
func whole(span Span, at Cursor, rules Rules) bool {
	return span.Batch.CanPassThrough() && span.Batch.BaseOffset() == at.Source && len(span.Batch) <= rules.MaxBatchBytes
}

// mergeable reports whether a small batch has another queued behind it.
// Batches queue up only if the rate of requests is what holds the partition back.
func mergeable(spans []Span, rules Rules) bool {
	_, found := nextToMerge(spans, 0, rules)
	return found && rules.small(spans[0])
}

// nextToMerge finds the batch that may join the one at index i.
func nextToMerge(spans []Span, i int, rules Rules) (int, bool) {
	epoch := spans[i].Epoch
	for i++; i < len(spans) && spans[i].Epoch == epoch; i++ {
		if spans[i].Kind == Data {
			return i, rules.small(spans[i])
		}
		if !rules.Translated {
			break
		}
	}
	return 0, false
}

// crossGap pads or skips a gap. A destination that stranded records have put ahead skips first, to get back to
// identical offsets: at source 10 and destination 13, a gap up to 15 skips three offsets and then takes two markers.
func crossGap(gap Span, at Cursor, rules Rules) Write {
	write := Write{Route: Skip, Kind: gap.Kind, Epoch: gap.Epoch, From: at, To: Cursor{gap.To, at.Destination}, Transactional: gap.InTransaction}
	switch {
	case rules.Translated:
	case at.Destination > at.Source:
		write.To.Source = min(gap.To, at.Destination)
	default:
		write.Route = Padding
		write.To.Destination += gap.To - at.Source
	}
	return write
}

func (s *Shaper) fill(span Span, at Cursor, rules Rules) Write {
	// A filler record takes less than a byte, so this many always fit.
	count := min(span.To-at.Source, fillerRecords, int64(max(1, rules.MaxBatchBytes/8)))
	if s.filler == nil || int64(s.filler.Count()) != count {
		s.filler = batch.Filler(int32(count))
	}
	buffer := s.borrow()
	*buffer = append((*buffer)[:0], s.filler...)
	return Write{
		Route: Filler, Kind: Trimmed, Epoch: batch.NoEpoch, Batch: *buffer, Built: true,
		From: at, To: Cursor{at.Source + count, at.Destination + count},
	}
}
