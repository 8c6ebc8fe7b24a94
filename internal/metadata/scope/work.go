package scope

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Rules holds the patterns of topics.include with topics.exclude, and of topics.translated, and the rules for names.
type Rules struct {
	Selected, Translated cluster.TopicFilter
	Naming               Naming
}

// mirrorable is false for the topics that Kafka and mirrors keep for themselves.
func mirrorable(from cluster.Topic) bool {
	return !from.Internal && !slices.Contains([]cluster.SourceTopic{coordinator.DefaultTopic, ledger.StrandedTopic}, from.Names.Source)
}

// Requested gives the keys of the topics that an operator's requests add to the mirror. Requests go by the destination's names.
// Each key is true if a request spells out that very name. Only such a request overrides an exclusion.
func (r Rules) Requested(source Source, snapshot ledger.Snapshot) (map[string]bool, error) {
	patterns, err := pattern.Compile(snapshot.Control.Requests)
	requested := make(map[string]bool)
	for key, from := range source.Topics {
		byName := slices.Contains(snapshot.Control.Requests, key)
		// A wide pattern such as ".*" must not turn one half of an active-active pair against the other.
		_, copied := source.Copies[key]
		asked := byName || patterns.Match(key) && !r.Selected.Excludes(from.Names.Source) && !copied
		if asked && mirrorable(from) && !snapshot.Topics[key].Value.Ready {
			requested[key] = byName
		}
	}
	return requested, err
}

// Work is what one round of the topic sync has to do.
type Work struct {
	// These are topics of the source, sorted by key. Admit are not ready yet, Grow have
	// gained partitions, and Rebuild have diverged under the policy to rebuild.
	Admit, Grow, Rebuild []cluster.Topic
	// These are keys. Translate were added to topics.translated, Forget never became ready
	// and are not wanted any more or have got another name, and Abandon were to be rebuilt from a topic that has gone since.
	Translate, Forget, Abandon []string
	// Carry holds, by its new key, the old record of each topic that an operator has asked for and that has got another name.
	Carry map[string]ledger.Topic
}

// Work compares a listing of the source with the mirror's state.
func (r Rules) Work(source Source, snapshot ledger.Snapshot) (work Work) {
	keys := make(map[cluster.SourceTopic]string, len(source.Topics))
	for key, from := range source.Topics {
		keys[from.Names.Source] = key
	}
	work.Carry = make(map[string]ledger.Topic)
	for key, row := range snapshot.Topics {
		topic := row.Value
		newKey, listed := keys[topic.Names(key).Source]
		renamed := listed && newKey != key && !topic.KeepsName()
		switch {
		case topic.Ready && topic.Rebuild != nil && Missing(source.Metadata, key, topic):
			work.Abandon = append(work.Abandon, key)
		case topic.State != lifecycle.Mirroring || topic.Ready || source.Unsettled != nil:
		case renamed || !topic.Requested && !source.Wants(key):
			if work.Forget = append(work.Forget, key); topic.Requested {
				work.Carry[newKey] = topic
			}
		}
	}
	discovering := !ledger.Dormant(snapshot.Topics)
	for _, key := range slices.Sorted(maps.Keys(source.Topics)) {
		from, row := source.Topics[key], snapshot.Topics[key]
		switch topic := row.Value; {
		case from.Err != nil || len(from.Logs) == 0 || row.Err != nil:
		case row.Exists() && topic.State != lifecycle.Mirroring:
		case !topic.Ready && source.Unsettled != nil:
		case !topic.Ready && (topic.Requested || work.Carry[key].Requested || discovering && source.Wants(key)):
			work.Admit = append(work.Admit, from)
		case !topic.Ready || topic.SourceID.Replaced(from.ID):
		case topic.Rebuild != nil || snapshot.ToRebuild(key):
			work.Rebuild = append(work.Rebuild, from)
		default:
			if len(from.Logs) > int(topic.Partitions) {
				work.Grow = append(work.Grow, from)
			}
			if !topic.Translated && r.Translated.Match(from.Names.Source) {
				work.Translate = append(work.Translate, key)
			}
		}
	}
	return work
}

// Undiscovered gives the keys of the topics that the topic sync would admit, and of which the mirror has no record yet.
func (s Source) Undiscovered(snapshot ledger.Snapshot) []string {
	if ledger.Dormant(snapshot.Topics) {
		return nil
	}
	return lists.Keys(s.Topics, func(key string, from cluster.Topic) bool {
		return !snapshot.Topics[key].Exists() && from.Err == nil && len(from.Logs) > 0 && s.Wants(key)
	})
}

// Missing reports whether a listing of the source lacks the topic that a record belongs to, or has a new topic of that name.
func Missing(source cluster.Metadata, key string, record ledger.Topic) bool {
	from, listed := source.Topics[key]
	return !listed || record.SourceID.Replaced(from.ID)
}

// PassedOver names the topics that the patterns select, that are not mirrored, and that status would not show otherwise.
func (r Rules) PassedOver(source Source, snapshot ledger.Snapshot) (skipped []lifecycle.Skipped) {
	for key, from := range source.Topics {
		var reason string
		switch row := snapshot.Topics[key]; {
		case source.Copies[key].State == lifecycle.Stopped && !row.Exists() && r.selects(from):
			reason = fmt.Sprintf("the source's topic %s is a stopped copy of it: to fail back, run --start --topics %s", from.Names.Source, key)
		case !source.Wants(key):
		case !row.Exists() && (from.Err != nil || len(from.Logs) == 0):
			reason = fmt.Sprintf("the source does not describe it: %v", cluster.OrNoAnswer(from.Err))
		case row.Value.Removed && row.Value.SourceID.Replaced(from.ID):
			reason = "the source has made it anew, and the destination still has the copy of the old one: delete that, or add the topic to topics.exclude"
		case row.Value.Removed:
			reason = "an operator has taken it out of the mirror: run --start --topics with its name, or add it to topics.exclude"
		case row.Value.State == lifecycle.Stopped && row.Value.SourceID.Replaced(from.ID):
			reason = "the source has made it anew since the copy that is STOPPED: to mirror the new one, run --delete --topics with its name and delete the destination's topic"
		}
		if reason != "" {
			skipped = append(skipped, lifecycle.Skipped{Subject: "topic " + key, Reason: from.Names.Advise("not mirrored: " + reason)})
		}
	}
	return skipped
}

// Unmet names those of some wanted topics that the source lacks or that may not be mirrored. Neither kind gets a record, so status
// would not show them otherwise. The names are the source's.
func (r Rules) Unmet(wanted []string, source Source, snapshot ledger.Snapshot) (skipped []lifecycle.Skipped) {
	if len(wanted) == 0 {
		return nil
	}
	listed, recorded := make(map[cluster.SourceTopic]cluster.Topic, len(source.Topics)), snapshot.Keys()
	for _, from := range source.Topics {
		listed[from.Names.Source] = from
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		topic := cluster.SourceTopic(name)
		from, exists := listed[topic]
		_, hasRecord := recorded[topic]
		var reason string
		switch {
		case hasRecord:
		case !exists:
			reason = "the source has no topic of this name, or does not let the mirror describe it"
		case !mirrorable(from):
			reason = "Kafka or a mirror keeps it for itself"
		case r.Selected.Excludes(topic):
			reason = "topics.exclude leaves it out"
		}
		if reason != "" {
			skipped = append(skipped, lifecycle.Skipped{Subject: "topic " + name, Reason: "not mirrored: " + reason})
		}
	}
	return skipped
}
