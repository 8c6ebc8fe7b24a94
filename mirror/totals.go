package mirror

import (
	"maps"
	"sync"

	"github.com/clustermirror/clustermirror/fetch"
)

// Totals counts what one [Mirror] value has done on this host, over all of its runs.
type Totals struct {
	// Written has an entry for each route that was used.
	Written map[fetch.Route]Volume
	// CopyErrors counts the attempts at a partition that ended in a fault or a failure.
	CopyErrors int64
	// SyncErrors counts the rounds that ended in an error, by kind.
	SyncErrors    map[SyncKind]int64
	DroppedEvents int64
}

// Volume is what the destination has acknowledged. For padding, records are markers.
type Volume struct{ Records, Bytes int64 }

type totals struct {
	mu     sync.Mutex
	counts Totals
}

func newTotals() *totals {
	return &totals{counts: Totals{Written: make(map[fetch.Route]Volume), SyncErrors: make(map[SyncKind]int64)}}
}

func (t *totals) add(change func(*Totals)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.counts)
}

// Totals does no I/O.
func (m *Mirror) Totals() Totals {
	m.totals.mu.Lock()
	defer m.totals.mu.Unlock()
	counts := m.totals.counts
	counts.Written, counts.SyncErrors = maps.Clone(counts.Written), maps.Clone(counts.SyncErrors)
	return counts
}

// observer turns what a pool does into totals and events.
func (m *Mirror) observer() fetch.Observer {
	return fetch.Observer{
		Wrote: func(route fetch.Route, records, bytes int64) {
			m.totals.add(func(t *Totals) {
				t.Written[route] = Volume{t.Written[route].Records + records, t.Written[route].Bytes + bytes}
			})
		},
		Faulted:  func() { m.totals.add(func(t *Totals) { t.CopyErrors++ }) },
		Diverged: func(failure Failure, policy Policy) { m.emit(Diverged{m.origin(), &failure, policy}) },
	}
}
