// Package scope decides which topics a mirror works on: which its patterns select, and which its syncs see. It does no I/O.
// [Rules.Name] in source.go gives the source's topics their names on the destination, and
// [Rules.Work] in work.go sorts them by what the topic sync must do with each.
package scope

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Expected gives the topics that the mirror has, and the source's topics that it should have, sorted by key.
func Expected(state ledger.Snapshot, source Source) []cluster.Names {
	expected := state.Names(slices.Collect(maps.Keys(ledger.Members(state.Topics)))...)
	for key, topic := range source.Topics {
		if source.Wants(key) && !state.Topics[key].Exists() {
			expected = append(expected, topic.Names)
		}
	}
	slices.SortFunc(expected, func(a, b cluster.Names) int { return cmp.Compare(a.Key(), b.Key()) })
	return expected
}

// Awaited gives the source's logs that a mirror must copy to catch up: those of its expected topics that are not idle.
func Awaited(state ledger.Snapshot, source Source) (logs []cluster.Log, _ error) {
	if ledger.Dormant(state.Topics) {
		// A mirror whose topics are all stopped takes up no new ones.
		source.selected = nil
	}
	expected := Expected(state, source)
	if len(expected) == 0 {
		return nil, errors.New("the source shows no topic that the mirror selects")
	}
	for _, names := range expected {
		if topic := source.Topics[names.Key()]; !Idle(state.Topics[names.Key()].Value.State) {
			if len(topic.Logs) == 0 {
				return nil, fmt.Errorf("the source does not show topic %s: %w", names.Source, cluster.OrNoAnswer(topic.Err))
			}
			logs = append(logs, topic.Logs...)
		}
	}
	return logs, nil
}

// Idle reports whether an operator has said that a partition is not to be copied.
func Idle(state lifecycle.State) bool {
	return state == lifecycle.Pausing || state == lifecycle.Paused || state == lifecycle.Stopping || state == lifecycle.Stopped
}

// notes words each selection that an operator should know of.
var notes = map[ledger.Selection]string{
	ledger.Excluded:   "it matches topics.exclude, so it is paused until the exclusion goes",
	ledger.Unselected: "it no longer matches topics.include, and is still mirrored: exclude, pause or stop it to end that",
	ledger.Named:      "it matches topics.exclude, and is mirrored because an operator started it",
}

// Note says what the patterns have done to a topic, if they do not simply select it.
func Note(topic ledger.Topic) string {
	if topic.PausedByExclusion() || topic.State == lifecycle.Mirroring && topic.Selection != ledger.Excluded {
		return notes[topic.Selection]
	}
	return ""
}

// Selector finds the topics whose records no longer agree with the patterns, as after a restart with other options.
type Selector struct {
	Patterns cluster.TopicFilter
	// checked holds the version of each record that agreed last time, which spares matching every name in every snapshot.
	checked map[string]coordinator.Version
}

// Reselect gives a topic's record as the patterns would have it.
func (s *Selector) Reselect(names cluster.Names, topic ledger.Topic) (_ ledger.Topic, changed bool) {
	after := topic.Reselect(s.Patterns.Includes(names.Source), s.Patterns.Excludes(names.Source))
	return after, after.State != topic.State || after.Selection != topic.Selection
}

// Outdated gives the topics whose records must change, and the keys of those among them that an exclusion pauses.
func (s *Selector) Outdated(snapshot ledger.Snapshot) (outdated []cluster.Names, excluded map[string]bool) {
	excluded = make(map[string]bool)
	checked := make(map[string]coordinator.Version, len(snapshot.Topics))
	for key, row := range snapshot.Topics {
		if s.checked[key] != row.Version {
			names := snapshot.Names(key)[0]
			if after, changed := s.Reselect(names, row.Value); changed {
				if outdated = append(outdated, names); after.PausedByExclusion() {
					excluded[key] = true
				}
				continue
			}
		}
		checked[key] = row.Version
	}
	s.checked = checked
	return outdated, excluded
}

// Syncs is the part of a mirror's state that the syncs' work depends on. When it changes they run at once.
type Syncs struct {
	// Topics holds the keys of the topics that are being copied, sorted.
	Topics                        []string
	filling, readable, rebuilding []string
	// stages holds, by topic, what its tombstone filler is waiting for.
	stages map[string]map[int32]ledger.FillerStage
	// needs holds, by topic, what the copy has asked the config sync to arrange.
	needs map[string]ledger.Needs
	// dormant says that every topic is stopped, and requested that an operator has since asked to start some.
	dormant, requested bool
}

// OfSyncs picks that part from a snapshot.
func OfSyncs(snapshot ledger.Snapshot) Syncs {
	scope := Syncs{needs: make(map[string]ledger.Needs), stages: make(map[string]map[int32]ledger.FillerStage), dormant: ledger.Dormant(snapshot.Topics)}
	scope.requested = scope.dormant && len(snapshot.Control.Requests) > 0
	for _, key := range slices.Sorted(maps.Keys(snapshot.Topics)) {
		if topic := snapshot.Topics[key].Value; topic.Copying() {
			scope.Topics = append(scope.Topics, key)
			if needs := topic.Settings.Needs; needs.BatchBytes > 0 || len(needs.NullKeysBelow) > 0 {
				// The config sync stores in Needs why it could not meet them. That is left out, or it would wake the sync again.
				scope.needs[key] = ledger.Needs{BatchBytes: needs.BatchBytes, NullKeysBelow: needs.NullKeysBelow}
			}
			if stages := snapshot.FillerStages(key); stages != nil {
				scope.stages[key] = stages
			}
			if snapshot.ToRebuild(key) {
				scope.rebuilding = append(scope.rebuilding, key)
			}
			if snapshot.Filling(key) {
				scope.filling = append(scope.filling, key)
			} else if snapshot.Readable(key) {
				scope.readable = append(scope.readable, key)
			}
		}
	}
	return scope
}

// Allows reports whether a kind of sync may run. Once every topic is stopped, nothing may come
// from the source, so even a user's synchronizer rests. Only the sync of topics runs then, to start requested ones.
func (s Syncs) Allows(kind lifecycle.SyncKind) bool {
	return !s.dormant || s.requested && kind == lifecycle.SyncTopics
}
