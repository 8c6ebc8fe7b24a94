package ledger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Names gives what each cluster calls the topic whose record has a key.
func (t Topic) Names(key string) cluster.Names {
	return cluster.Names{Source: cmp.Or(t.SourceName, cluster.SourceTopic(key)), Destination: cluster.DestinationTopic(key)}
}

// SetNames stores the source's name, if it is not the key. It leaves alone a topic that keeps its name.
func (t *Topic) SetNames(names cluster.Names) {
	if t.KeepsName() {
		return
	}
	if t.SourceName = names.Source; string(names.Source) == names.Key() {
		t.SourceName = ""
	}
}

// KeepsName reports whether the topic's name is settled. Until then another prefix or rename gives it another.
func (t Topic) KeepsName() bool { return t.Ready || t.Generation > 0 || t.Returns }

// CameFrom reports whether the topic was mirrored straight from that cluster.
func (t Topic) CameFrom(clusterID string) bool {
	return len(t.Lineage) > 0 && t.Lineage[len(t.Lineage)-1] == clusterID
}

// IsCopy reports whether the destination's topic with that ID is this record's copy, or is about to be.
// A record outlives its copy, and a topic that was never prepared has had none.
func (t Topic) IsCopy(id cluster.TopicID) bool {
	return t.Live() || t.Generation > 0 && t.DestinationID == id
}

// Loops reports whether the topic with that ID is a copy of a cluster's records that has not been failed over to.
func (t Topic) Loops(id cluster.TopicID, clusterID string) bool {
	return t.IsCopy(id) && t.State != lifecycle.Stopped && slices.Contains(t.Lineage, clusterID)
}

// Names gives what each cluster calls some of the mirror's topics, from their keys.
func (s Snapshot) Names(keys ...string) []cluster.Names {
	return lists.Map(keys, func(key string) cluster.Names { return s.Topics[key].Value.Names(key) })
}

// Keys gives the key of each topic that has a record, by its name on the source.
func (s Snapshot) Keys() map[cluster.SourceTopic]cluster.DestinationTopic {
	keys := s.KeptNames()
	for key, row := range s.Topics {
		if names := row.Value.Names(key); keys[names.Source] == "" {
			keys[names.Source] = names.Destination
		}
	}
	return keys
}

// KeptNames is like Keys, but has only the topics whose name is settled.
func (s Snapshot) KeptNames() map[cluster.SourceTopic]cluster.DestinationTopic {
	kept := make(map[cluster.SourceTopic]cluster.DestinationTopic, len(s.Topics))
	for key, row := range s.Topics {
		// A host of the first release can copy a renamed topic once more under the source's name. The renamed copy then counts.
		if names := row.Value.Names(key); row.Value.KeepsName() && (kept[names.Source] == "" || row.Value.SourceName != "") {
			kept[names.Source] = names.Destination
		}
	}
	return kept
}

// GroupNaming is how the groups that read a topic are called on the destination. At most one field is set.
type GroupNaming struct {
	// Prefix is groups.prefix as it was when the topic's first copy began.
	Prefix string `json:"prefix,omitempty"`
	// Strip is for a failback: it is the prefix that the opposite mirror has added.
	Strip string `json:"strip,omitempty"`
}

// Name gives a group's name on the destination. In a failback a group without the prefix has none: it is the source's own,
// and its name belongs to another group on the destination.
func (g GroupNaming) Name(group string) (_ string, follows bool) {
	rest, follows := strings.CutPrefix(group, g.Strip)
	return g.Prefix + rest, follows && rest != ""
}

// OnSource undoes Name.
func (g GroupNaming) OnSource(group string) (_ string, follows bool) { return g.Reversed().Name(group) }

// Reversed gives the naming for a failback.
func (g GroupNaming) Reversed() GroupNaming { return GroupNaming{Prefix: g.Strip, Strip: g.Prefix} }

// GroupNamings gives the namings of the topics that are being mirrored, each once.
func (s Snapshot) GroupNamings() map[GroupNaming]bool {
	namings := make(map[GroupNaming]bool)
	for _, row := range s.Topics {
		if row.Value.Ready && !row.Value.Ended() {
			namings[row.Value.Groups] = true
		}
	}
	return namings
}
