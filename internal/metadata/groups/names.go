package groups

import (
	"cmp"
	"slices"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Names turns what the source says of its groups into the destination's names, which all other rules of this package go by.
type Names struct {
	topics  map[string]ledger.Row[ledger.Topic]
	keys    map[cluster.SourceTopic]cluster.DestinationTopic
	namings map[ledger.GroupNaming]bool
}

// NamesIn gives the names that hold for a mirror's topics.
func NamesIn(snapshot ledger.Snapshot) Names {
	return Names{snapshot.Topics, snapshot.Keys(), snapshot.GroupNamings()}
}

// Of gives the names that a group of the source can have on the destination. Topics that began under different groups.prefix give it several.
func (n Names) Of(group string) (names []string) {
	for naming := range n.namings {
		if name, follows := naming.Name(group); follows {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Origins is the inverse of Of: it gives the source's groups that a group of the destination would follow.
func (n Names) Origins(group string) (origins []string) {
	for naming := range n.namings {
		if origin, has := naming.Reversed().Name(group); has {
			origins = append(origins, origin)
		}
	}
	return origins
}

// Follows reports whether a group of the destination would follow one that the filter selects on the source.
func (n Names) Follows(group string, filter pattern.Filter) bool {
	return slices.ContainsFunc(n.Origins(group), filter.Match)
}

// Keyed gives the commits in the mirror's topics by those topics' keys.
func (n Names) Keyed(source Positions) Positions {
	keyed := Positions{Err: source.Err}
	for tp, commit := range source.Commits {
		if key, has := n.keys[cluster.SourceTopic(tp.Topic)]; has {
			keyed.add(string(key), tp.Partition, commit, nil)
		}
	}
	return keyed
}

// Listing gives the source's listing as it should be on the destination.
func (n Names) Listing(source Listing) Listing {
	renamed := Listing{Groups: make(map[string]Group), Positions: make(map[string]Positions)}
	for origin, positions := range source.Positions {
		keyed := n.Keyed(positions)
		for _, name := range n.Of(origin) {
			if group, listed := source.Groups[origin]; listed {
				renamed.Groups[name] = group
			}
			positions := renamed.Positions[name]
			positions.Err = cmp.Or(positions.Err, keyed.Err)
			for tp, commit := range keyed.Commits {
				if own, follows := n.topics[tp.Topic].Value.Groups.Name(origin); follows && own == name {
					positions.add(tp.Topic, tp.Partition, commit, nil)
				}
			}
			renamed.Positions[name] = positions
		}
	}
	return renamed
}

// LeftBehind names the source's groups that read a topic which is failing back, and that lack the prefix of those which came with it.
func (n Names) LeftBehind(source Listing) []string {
	return lists.Keys(source.Positions, func(group string, positions Positions) bool {
		for tp := range positions.Commits {
			topic := n.topics[string(n.keys[cluster.SourceTopic(tp.Topic)])].Value
			if _, follows := topic.Groups.Name(group); !follows && topic.Groups.Strip != "" && topic.Copying() {
				return true
			}
		}
		return false
	})
}
