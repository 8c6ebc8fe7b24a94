package simulation

import (
	"fmt"
	"slices"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
)

// transaction is one of an application's, with all that it has written and consumed.
type transaction struct {
	*brokermodel.Transaction
	writes []write
	// commits holds the offsets that it commits for the group, and consumed the records that it was the first to pass.
	commits  map[partitionID]int64
	consumed []write
}

// write is a record in a partition.
type write struct {
	partitionID
	offset int64
	id     recordID
}

// writer gives the open transaction of one of the producers.
func (l *load) writer(i int) *transaction {
	if l.open[i] == nil {
		l.open[i] = &transaction{Transaction: l.site.Begin(fmt.Sprint("writer-", i)), commits: make(map[partitionID]int64)}
	}
	return l.open[i]
}

func (l *load) appendIn(t *transaction, tp partitionID, records []brokermodel.Record) {
	first := t.Append(l.site.named(tp), records...)
	for i, record := range records {
		t.writes = append(t.writes, write{tp, first + int64(i), idOf(record)})
	}
}

// acknowledged reports whether every replica in sync has the record. A producer commits only then.
func (l *load) acknowledged(w write) bool {
	if !l.site.has(w.partitionID) || w.offset < 0 || w.offset >= l.site.state(w.partitionID).HighWatermark {
		return false
	}
	there := l.site.Uncommitted(l.site.named(w.partitionID), w.offset)
	return len(there) > 0 && idOf(there[0]) == w.id
}

// decide ends a producer's transaction, if it has one.
func (l *load) decide(i int) {
	t := l.open[i]
	if l.open[i] = nil; t == nil {
		return
	}
	if l.oneIn(3) || slices.ContainsFunc(t.writes, func(w write) bool { return !l.acknowledged(w) }) {
		t.Abort()
		return
	}
	t.Commit()
	for _, tp := range l.partitions {
		if offset, commits := t.commits[tp]; commits {
			t.consumed = append(t.consumed, l.markConsumed(tp, offset)...)
		}
	}
	l.site.committed = append(l.site.committed, t)
}
