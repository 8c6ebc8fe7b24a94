package mirror

import (
	"maps"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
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
	// Topics has the share of each topic that this host has worked on, by its name on the destination. A topic's entry goes when the topic
	// leaves the mirror, and the counts above keep its share. It is empty under a pool that leaves out [fetch.Observer]'s WroteTo and FaultedAt.
	Topics map[string]TopicTotals
}

// TopicTotals is one topic's part of the [Totals].
type TopicTotals struct {
	Written    map[fetch.Route]Volume
	CopyErrors int64
}

// Volume is what the destination has acknowledged. For padding, records are markers.
type Volume struct{ Records, Bytes int64 }

func (v Volume) plus(records, bytes int64) Volume {
	return Volume{v.Records + records, v.Bytes + bytes}
}

// Totals does no I/O.
func (m *Mirror) Totals() Totals {
	m.totalsMu.Lock()
	defer m.totalsMu.Unlock()
	counts := m.totals
	counts.Written, counts.SyncErrors, counts.Topics = maps.Clone(counts.Written), maps.Clone(counts.SyncErrors), maps.Clone(counts.Topics)
	for name, topic := range counts.Topics {
		topic.Written = maps.Clone(topic.Written)
		counts.Topics[name] = topic
	}
	return counts
}

func (m *Mirror) count(change func(*Totals)) {
	m.totalsMu.Lock()
	defer m.totalsMu.Unlock()
	change(&m.totals)
}

func (t *Totals) topic(name string) TopicTotals {
	if _, has := t.Topics[name]; !has {
		t.Topics[name] = TopicTotals{Written: make(map[fetch.Route]Volume)}
	}
	return t.Topics[name]
}

// forgetTopics keeps the totals from growing for ever where topics come and go.
func (m *Mirror) forgetTopics(state ledger.Snapshot) {
	m.count(func(t *Totals) {
		maps.DeleteFunc(t.Topics, func(name string, _ TopicTotals) bool {
			row := state.Topics[name]
			return !row.Exists() || row.Value.Removed
		})
	})
}

// observer turns what a pool does into totals and events. The mirror's counts do not
// rest on the topics' hooks, since a wrapped pool that is older than those may drop them.
func (m *Mirror) observer() fetch.Observer {
	return fetch.Observer{
		Wrote: func(route fetch.Route, records, bytes int64) {
			m.count(func(t *Totals) { t.Written[route] = t.Written[route].plus(records, bytes) })
		},
		WroteTo: func(partition TopicPartition, route fetch.Route, records, bytes int64) {
			m.count(func(t *Totals) {
				written := t.topic(partition.Topic).Written
				written[route] = written[route].plus(records, bytes)
			})
		},
		Faulted: func() { m.count(func(t *Totals) { t.CopyErrors++ }) },
		FaultedAt: func(partition TopicPartition) {
			m.count(func(t *Totals) {
				topic := t.topic(partition.Topic)
				topic.CopyErrors++
				t.Topics[partition.Topic] = topic
			})
		},
		Diverged: func(failure Failure, policy Policy) { m.emit(Diverged{m.origin(), &failure, policy}) },
	}
}
