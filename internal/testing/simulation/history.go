package simulation

import (
	"bytes"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

// recordID is a record's value, which no other record has. Filler has the empty one.
type recordID string

// tombstoneHeader holds the ID of an application's tombstone, which has no value.
const tombstoneHeader = "deletes"

func idOf(r brokermodel.Record) recordID {
	if len(r.Headers) > 0 && r.Headers[0].Key == tombstoneHeader {
		return recordID(r.Headers[0].Value)
	}
	return recordID(r.Value)
}

// entry is a record that a read_committed consumer could read at some time.
type entry struct {
	brokermodel.Record
	id    recordID
	since time.Time
	// cleaned says that compaction or a trim has removed it.
	cleaned bool
	// dropped is when a lost tail or the topic's deletion took it.
	dropped time.Time
}

func (e *entry) isDropped() bool { return !e.dropped.IsZero() }

func (e *entry) sameContent(other *entry) bool {
	return e.Timestamp == other.Timestamp && bytes.Equal(e.Key, other.Key) && (e.Key == nil) == (other.Key == nil) && (e.Value == nil) == (other.Value == nil) &&
		slices.EqualFunc(e.Headers, other.Headers, func(a, b brokermodel.Header) bool { return a.Key == b.Key && bytes.Equal(a.Value, b.Value) })
}

// history is what one partition on one cluster has held, as its consumers saw it.
type history struct {
	// entries is the log in order, cleaned records included and dropped ones not.
	entries []*entry
	// byID holds each record's latest entry, dropped or not.
	byID map[recordID]*entry
	// stable is the offset up to which entries is complete, and highest the highest high watermark so far.
	stable, highest int64
	// staleUntil is when its last deposed leader learns the truth.
	staleUntil time.Time
	// expiredBelow is the highest start that retention has given the log.
	expiredBelow int64
	// expired says that retention has moved its start at all.
	expired bool
	// masked says that entries has the records as the mask leaves them.
	masked bool
}

// catchUp reports whether the log has grown.
func (h *history) catchUp(s *site, tp partitionID) bool {
	if !s.has(tp) {
		return false
	}
	state := s.state(tp)
	if h.highest = max(h.highest, state.HighWatermark); state.StableEnd <= h.stable {
		return false
	}
	for _, record := range s.Committed(s.named(tp), h.stable) {
		keep := idOf(record) != ""
		if h.masked {
			record, keep = asMasked(record)
		}
		if keep {
			e := &entry{Record: record, id: idOf(record), since: time.Now()}
			h.entries, h.byID[e.id] = append(h.entries, e), e
		}
	}
	h.stable = state.StableEnd
	return true
}

// truncate follows a lost tail.
func (h *history) truncate(end int64) {
	kept := len(h.below(end))
	for _, e := range h.entries[kept:] {
		e.dropped = time.Now()
	}
	h.entries, h.stable = h.entries[:kept], min(h.stable, end)
}

func (h *history) markCleaned(left []brokermodel.Record) {
	for _, e := range h.entries {
		e.cleaned = !slices.ContainsFunc(left, func(r brokermodel.Record) bool { return r.Offset == e.Offset })
	}
}

func (h *history) below(offset int64) []*entry {
	n, _ := slices.BinarySearchFunc(h.entries, offset, func(e *entry, offset int64) int { return int(e.Offset - offset) })
	return h.entries[:n]
}

func (h *history) from(offset int64) []*entry { return h.entries[len(h.below(offset)):] }

// held gives the record's entry if the log has it, or had it until it was cleaned.
func (h *history) held(id recordID) *entry {
	if e := h.byID[id]; e != nil && !e.isDropped() {
		return e
	}
	return nil
}
