package scope

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Source is a listing of the source in which each topic has both of its names.
type Source struct {
	cluster.Metadata
	// Obstacles says, by key, why a topic is [Unnamed].
	Obstacles map[string]string
	// Copies holds, by key, the topics whose records came from the destination, and that the patterns alone do not send back.
	Copies map[string]ledger.Holder
	// Unsettled says why the mirrors into the source could not be read. The topics that keep no name may then have wrong ones.
	Unsettled error
	// selected holds the keys of the topics that the patterns select.
	selected map[string]bool
}

// Wants reports whether the mirror takes up a topic by itself.
func (s Source) Wants(key string) bool { return s.selected[key] }

// Upstream is the mirrors into the source, as a mirror into one destination sees them.
type Upstream struct {
	DestinationClusterID string
	Holders              map[cluster.SourceTopic]ledger.Holder
}

// rank says which of two topics that ask for one name gets it.
type rank int

const (
	unselected rank = iota
	selected
	// returning is a copy of the destination's topic of that name.
	returning
	// named is a topic that already has the name.
	named
)

type request struct {
	cluster.Names
	rank rank
	// copied is set for a topic of [Source.Copies].
	copied *ledger.Holder
}

// Name gives each listed topic its name on the destination. A topic keeps the name that it was first given, a copy of
// the destination's topic goes back under that topic's name, and any other is named by the rules.
func (r Rules) Name(listing cluster.Listing, snapshot ledger.Snapshot, upstream Upstream) Source {
	source := Source{Obstacles: make(map[string]string), Copies: make(map[string]ledger.Holder), selected: make(map[string]bool)}
	kept, byName := snapshot.KeptNames(), make(map[cluster.DestinationTopic][]request)
	for from, to := range kept {
		// A name stays taken even if the source has deleted the topic.
		byName[to] = append(byName[to], request{Names: cluster.Names{Source: from, Destination: to}, rank: named})
	}
	requested := make(map[cluster.SourceTopic]bool)
	for key, row := range snapshot.Topics {
		if row.Value.Requested {
			requested[row.Value.Names(key).Source] = true
		}
	}
	for name, topic := range listing.Topics {
		if _, has := kept[name]; !has {
			asked := r.request(topic, requested[name], upstream)
			byName[asked.Destination] = append(byName[asked.Destination], asked)
		}
	}
	keys := make(map[cluster.SourceTopic]cluster.DestinationTopic, len(listing.Topics))
	for _, rivals := range byName {
		for _, asked := range rivals {
			if why := obstacle(asked, rivals); why != "" {
				asked.Destination = cluster.DestinationTopic(unnamedPrefix + asked.Source)
				source.Obstacles[asked.Key()] = fmt.Sprintf("the source's topic %s %s", asked.Source, why)
			}
			topic, listed := listing.Topics[asked.Source]
			if keys[asked.Source] = asked.Destination; asked.copied != nil {
				source.Copies[asked.Key()] = *asked.copied
			} else if listed && r.selects(topic) {
				source.selected[asked.Key()] = true
			}
		}
	}
	source.Metadata = listing.Named(keys)
	return source
}

func (r Rules) selects(from cluster.Topic) bool {
	return mirrorable(from) && r.Selected.Match(from.Names.Source)
}

func (r Rules) request(from cluster.Topic, requested bool, upstream Upstream) request {
	topic := from.Names.Source
	asked := request{Names: cluster.Names{Source: topic, Destination: r.Naming.Apply(topic)}}
	if requested || r.Selected.Match(topic) {
		asked.rank = selected
	}
	holder, byRules := upstream.Holders[topic], asked.Destination
	loops := holder.Loops(from.ID, upstream.DestinationClusterID)
	direct := holder.IsCopy(from.ID) && holder.CameFrom(upstream.DestinationClusterID)
	if direct {
		asked.Destination = cluster.DestinationTopic(holder.Names(holder.Key).Source)
	}
	// A mirror that renames is for the source's own topics, as one half of an active-active pair is. It must not
	// fail on the other half's copies, nor make the destination's originals read-only because that half was stopped.
	if renames := string(byRules) != string(topic); (loops || direct) && renames && (!direct || byRules != asked.Destination) {
		if asked.copied = &holder; !requested {
			asked.rank = unselected
		}
	}
	if direct && asked.rank == selected {
		asked.rank = returning
	}
	return asked
}

// obstacle says why a topic cannot have the name that it and its rivals ask for, if it cannot. Of equal rivals none gets it.
func obstacle(asked request, rivals []request) string {
	if asked.rank == named {
		return ""
	}
	others := lists.Filter(rivals, func(rival request) bool { return rival.Source != asked.Source && rival.rank >= asked.rank })
	// A copy that is not wanted still needs its name, so that an operator can ask for it.
	if len(others) == 0 || asked.copied != nil && !slices.ContainsFunc(others, func(rival request) bool { return rival.rank > asked.rank || rival.copied != nil }) {
		return refusal(asked.Names)
	}
	names := lists.Union(lists.Map(others, func(rival request) string { return string(rival.Source) }))
	return fmt.Sprintf("would be called %s on the destination, and so would %s", asked.Destination, strings.Join(names[:min(len(names), 3)], " and "))
}

// Unrecorded gives the IDs of the topics that the patterns select, and of which the mirror has no record.
func (r Rules) Unrecorded(listing cluster.Listing, snapshot ledger.Snapshot) map[cluster.SourceTopic]cluster.TopicID {
	ids, recorded := make(map[cluster.SourceTopic]cluster.TopicID), snapshot.Keys()
	for name, topic := range listing.Topics {
		if _, has := recorded[name]; !has && topic.Err == nil && len(topic.Logs) > 0 && r.selects(topic) {
			ids[name] = topic.ID
		}
	}
	return ids
}

// NeedsUpstream reports whether a topic is about to be named, for which [Rules.Name] must know the mirrors into the source.
func (r Rules) NeedsUpstream(listing cluster.Listing, snapshot ledger.Snapshot) bool {
	for _, row := range snapshot.Topics {
		if !row.Value.KeepsName() {
			return true
		}
	}
	return len(snapshot.Control.Requests) > 0 || len(r.Unrecorded(listing, snapshot)) > 0
}
