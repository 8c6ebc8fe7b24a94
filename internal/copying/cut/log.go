package cut

import (
	"bytes"
	"errors"
	"fmt"
	"sort"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// entryBytes is about what the bookkeeping of one batch takes, with that of its transaction.
const entryBytes = 256

// log is one partition of the set, or of __consumer_offsets.
type log struct {
	partition    lifecycle.TopicPartition
	holdsCommits bool
	// entries holds the batches from start up to next. The first released of them lie below prefix.
	entries             []entry
	released            int
	start, prefix, next int64
	// open holds, by producer, the parts whose marker is still to come.
	open map[int64]*part
}

type entry struct {
	// batch is nil in a log of commits, which is not copied.
	batch batch.Batch
	to    int64
	// part is nil for a marker, and for a record outside any transaction.
	part *part
}

// inCut reports whether the entry has records that the destination is to get.
func (e entry) inCut() bool {
	if e.part == nil {
		return !e.batch.IsControl()
	}
	return e.part.transaction.taken && !e.part.aborted
}

// settled reports whether the copy may pass the entry. It waits for the marker in this very log, so that it never passes the stable end.
func (e entry) settled() bool {
	return e.part == nil || e.part.marker >= 0 && (e.part.aborted || e.part.transaction.taken)
}

// Follow adds a log that is to be read from an offset, which must not lie above its stable end.
func (s *Set) Follow(tp lifecycle.TopicPartition, nameOnSource string, from int64) {
	s.logs[tp] = &log{partition: tp, holdsCommits: tp.Topic == OffsetsTopic, start: from, prefix: from, next: from, open: make(map[int64]*part)}
	s.onSource[lifecycle.TopicPartition{Topic: nameOnSource, Partition: tp.Partition}] = s.logs[tp]
}

// Next gives the offset from which a log is to be fetched.
func (s *Set) Next(tp lifecycle.TopicPartition) int64 { return s.logs[tp].next }

// Read takes the result of an uncommitted fetch from [Set.Next]. After an error the set is of no more use.
func (s *Set) Read(tp lifecycle.TopicPartition, batches []byte) error {
	l := s.logs[tp]
	for len(batches) > 0 {
		b, rest, err := batch.Next(batches)
		if errors.Is(err, batch.ErrTruncated) {
			break
		}
		if batches = rest; err == nil && b.LastOffset() >= l.next {
			err = s.add(l, b)
		}
		if err != nil {
			return fmt.Errorf("partition %s at offset %d: %w", tp, l.next, err)
		}
	}
	s.release(l)
	return nil
}

func (s *Set) add(l *log, b batch.Batch) (err error) {
	e, id := entry{to: b.LastOffset() + 1}, producerEpoch{b.ProducerID(), b.ProducerEpoch()}
	switch {
	case b.IsControl():
		err = s.decide(l, id, b.LastOffset(), b.IsAbortMarker())
	case l.holdsCommits:
		e.part, err = s.addCommits(l, b)
	case b.IsTransactional():
		e.part, err = s.extend(l, id, b.BaseOffset(), b.LastOffset())
	}
	if err != nil {
		return err
	}
	if !l.holdsCommits {
		// A batch that waits must not keep its whole reply alive.
		e.batch = bytes.Clone(b)
	}
	l.entries, l.next, s.bytes = append(l.entries, e), e.to, s.bytes+int64(len(e.batch))+entryBytes
	return nil
}

// release moves a log's prefix up to its first record outside the cut.
func (s *Set) release(l *log) {
	for ; l.released < len(l.entries) && l.entries[l.released].settled(); l.released++ {
		l.prefix = l.entries[l.released].to
	}
	if l.holdsCommits {
		s.forget(l, l.prefix)
	}
}

// Prefix gives the offset up to which a log may be copied.
func (s *Set) Prefix(tp lifecycle.TopicPartition) int64 { return s.logs[tp].prefix }

// Has reports whether the set can serve a log from an offset.
func (s *Set) Has(tp lifecycle.TopicPartition, offset int64) bool { return offset >= s.logs[tp].start }

// Written frees what the destination has of a log, up to the prefix.
func (s *Set) Written(tp lifecycle.TopicPartition, below int64) { s.forget(s.logs[tp], below) }

func (s *Set) forget(l *log, below int64) {
	for l.released > 0 && l.entries[0].to <= below {
		l.start, s.bytes = l.entries[0].to, s.bytes-int64(len(l.entries[0].batch))-entryBytes
		l.entries[0], l.entries, l.released = entry{}, l.entries[1:], l.released-1
	}
}

// Serve answers like a broker whose stable end is until, and for which every transaction outside the cut is aborted.
// The batches are copies, of about maxBytes, since a write changes them.
func (s *Set) Serve(tp lifecycle.TopicPartition, from, until int64, maxBytes int) cluster.Fetched {
	l := s.logs[tp]
	fetched := cluster.Fetched{HighWatermark: l.next, StableEnd: until}
	for _, e := range l.from(from) {
		if e.to > until || len(fetched.Batches) >= maxBytes {
			break
		}
		if e.part != nil && !e.inCut() {
			fetched.Aborted = append(fetched.Aborted, cluster.Aborted{ProducerID: e.batch.ProducerID(), FirstOffset: e.batch.BaseOffset()})
		}
		fetched.Batches = append(fetched.Batches, e.batch...)
	}
	return fetched
}

func (l *log) from(offset int64) []entry {
	return l.entries[sort.Search(len(l.entries), func(i int) bool { return l.entries[i].to > offset }):]
}

// Remainder is what a log has beyond its prefix.
type Remainder struct {
	// End is the offset after the cut's last record, or the prefix if that is later.
	End int64
	// Omitted lists the offsets below End whose records are outside the cut, and are not known to be aborted.
	Omitted []lifecycle.Range
	// LeftOut counts those of their records that are known to be committed.
	LeftOut int64
}

// Remainder tells what it takes to complete the cut in a log. Only a stop can do that, since the offsets that it passes are used up.
func (s *Set) Remainder(tp lifecycle.TopicPartition) Remainder {
	l := s.logs[tp]
	rest := Remainder{End: l.prefix}
	var passed []lifecycle.Range
	var committed int64
	for _, e := range l.entries[l.released:] {
		if e.inCut() {
			rest = Remainder{End: e.to, Omitted: passed, LeftOut: committed}
		} else if e.part != nil && !e.part.aborted {
			passed = append(passed, lifecycle.Range{From: e.batch.BaseOffset(), To: e.to})
			if e.part.transaction.committed {
				committed += int64(e.batch.Count())
			}
		}
	}
	return rest
}
