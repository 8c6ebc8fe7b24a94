// Package setting holds the rules by which values that are set by key follow the source: client quotas and group configs.
//
// [Plan] decides for one entity, and a [Keeper] carries that out. Each value that a mirror writes is recorded first, with the clusters
// that it has come through. That is how a mirror tells its own values from an operator's and from another mirror's, and
// how [Origins.Trace] keeps a value from returning to a cluster that it came from.
package setting

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Values is what is set for one entity, by key.
type Values map[string]string

// Wanted is a value that should follow, with the clusters that it has come through.
type Wanted struct {
	Value string
	Via   []string
}

// Origins is what the mirrors into a source have recorded of their values there, by entity.
type Origins map[string][]ledger.Copies

// Add takes one listing of the source's records. One that cannot be read is an error, since its values could be echoes.
func (o Origins) Add(rows map[string]ledger.Row[ledger.Copies]) error {
	for name, row := range rows {
		if row.Err != nil {
			return row.Err
		}
		o[ledger.EntityOf(name)] = append(o[ledger.EntityOf(name)], row.Value)
	}
	return nil
}

// Trace gives those of a source's values that did not come from the destination. If two clusters that mirror
// each other passed those back, a value that is removed from the one would return from the other.
func (o Origins) Trace(entity string, values Values, sourceID, destinationID string) map[string]Wanted {
	wanted := make(map[string]Wanted, len(values))
	for key, value := range values {
		via := []string{sourceID}
		for _, record := range o[entity] {
			if copied := record.Keys[key]; slices.Contains(copied.Values, value) {
				via = lists.Union(via, copied.Via)
			}
		}
		if !slices.Contains(via, destinationID) {
			wanted[key] = Wanted{Value: value, Via: via}
		}
	}
	return wanted
}

// Change sets or removes one key.
type Change struct {
	Key, Value string
	Remove     bool
}

// Step takes one entity from what it has to what it should have.
type Step struct {
	// Record is to be stored before the changes are made. It keeps each key that is to be removed.
	Record  ledger.Copies
	Changes []Change
	// Left says, by key, why a value that differs from the source's stays.
	Left map[string]string
}

// rememberedValues bounds the record of a key whose writes keep failing while the source's value keeps changing.
const rememberedValues = 4

// Plan gives a mirror's step for one entity, from what should follow, what the destination has, and what mirrors have recorded.
func Plan(mirror string, wanted map[string]Wanted, present Values, record ledger.Copies) Step {
	step := Step{Record: ledger.Copies{Keys: maps.Collect(maps.All(record.Keys))}, Left: make(map[string]string)}
	for _, key := range lists.Union(slices.Collect(maps.Keys(wanted)), slices.Collect(maps.Keys(record.Keys))) {
		want, isWanted := wanted[key]
		have, isSet := present[key]
		copied := record.Keys[key]
		isCopy := isSet && slices.Contains(copied.Values, have)
		isOwn := isCopy && copied.Mirror == mirror
		claim := func(values ...string) {
			step.Record.Keys[key] = ledger.CopiedValue{Mirror: mirror, Values: values, Via: want.Via}
		}
		switch {
		case !isWanted && isOwn:
			step.Changes = append(step.Changes, Change{Key: key, Remove: true})
		case !isWanted && copied.Mirror == mirror:
			delete(step.Record.Keys, key)
		case !isWanted:
		case !isSet:
			// A write of a recorded value may still land, even another mirror's. It must then count as a copy, and be corrected.
			earlier := lists.Filter(copied.Values, func(value string) bool { return value != want.Value })
			claim(append(earlier[max(0, len(earlier)-rememberedValues):], want.Value)...)
			step.Changes = append(step.Changes, Change{Key: key, Value: want.Value})
		case isOwn && have != want.Value:
			claim(have, want.Value)
			step.Changes = append(step.Changes, Change{Key: key, Value: want.Value})
		case isOwn:
			claim(have)
		case have == want.Value:
		case isCopy:
			step.Left[key] = fmt.Sprintf("mirror %s has set it to %q, and this mirror's source has %q: make the sources agree, or select it in only one mirror",
				copied.Mirror, have, want.Value)
		default:
			step.Left[key] = fmt.Sprintf("it is set to %q on the destination, and the source has %q: remove it there to have it follow", have, want.Value)
		}
	}
	return step
}
