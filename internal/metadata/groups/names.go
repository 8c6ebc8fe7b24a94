package groups

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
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
		names = append(names, naming.Name(group))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Follows reports whether a group of the destination would follow one that the filter selects on the source.
func (n Names) Follows(group string, filter pattern.Filter) bool {
	for naming := range n.namings {
		if slices.ContainsFunc(naming.Origins(group), filter.Match) {
			return true
		}
	}
	return false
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
	// In a failback the groups "east.pay" and "pay" both become "pay". The longer name is the one that the opposite mirror has
	// given, so it comes last, and its commits replace the other's.
	order := slices.SortedFunc(maps.Keys(source.Positions), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	for _, origin := range order {
		keyed := n.Keyed(source.Positions[origin])
		for _, name := range n.Of(origin) {
			if group, listed := source.Groups[origin]; listed {
				renamed.Groups[name] = group
			}
			positions := renamed.Positions[name]
			positions.Err = cmp.Or(positions.Err, keyed.Err)
			for tp, commit := range keyed.Commits {
				if n.nameIn(tp, origin) == name {
					positions.add(tp.Topic, tp.Partition, commit, nil)
				}
			}
			renamed.Positions[name] = positions
		}
	}
	return renamed
}

func (n Names) nameIn(tp lifecycle.TopicPartition, group string) string {
	return n.topics[tp.Topic].Value.Groups.Name(group)
}
