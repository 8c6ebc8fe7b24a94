package setting

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Keeper changes a destination's values and the record of them together.
type Keeper struct {
	Mirror   string
	Records  ledger.Table[ledger.Copies]
	MayWrite func() error
	// Alter makes all of an entity's changes, or none.
	Alter func(ctx context.Context, entity string, changes []Change) error
	// Describe names an entity in a message.
	Describe func(entity string) string

	rows map[string]ledger.Row[ledger.Copies]
}

// Load reads the records, and gives the entities for which the mirror has set something.
func (k *Keeper) Load(ctx context.Context) (own []string, err error) {
	k.rows, err = k.Records.List(ctx)
	names := lists.Keys(k.rows, func(_ string, row ledger.Row[ledger.Copies]) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(row.Value.Keys)), func(copied ledger.CopiedValue) bool { return copied.Mirror == k.Mirror })
	})
	return lists.Map(names, ledger.EntityOf), err
}

// Outcome is what became of some entities.
type Outcome struct {
	Changes int
	// Skipped lists the values that were left alone, and those that the destination refuses.
	Skipped []lifecycle.Skipped
	// Denied lists the entities that the mirror may not change, sorted. Err has all other failures.
	Denied []string
	Err    error
}

// Move brings each entity of wanted in step, as of Load. It touches no other entity, and one that fails holds up no other.
func (k *Keeper) Move(ctx context.Context, wanted map[string]map[string]Wanted, present map[string]Values) (all Outcome) {
	entities := slices.Sorted(maps.Keys(wanted))
	for i, one := range parallel.Map(entities, func(entity string) Outcome { return k.move(ctx, entity, wanted[entity], present[entity]) }) {
		all.Changes, all.Skipped = all.Changes+one.Changes, append(all.Skipped, one.Skipped...)
		if Denied(one.Err) {
			all.Denied = append(all.Denied, entities[i])
		} else if one.Err != nil {
			all.Err = multierr.Append(all.Err, fmt.Errorf("%s: %w", k.Describe(entities[i]), one.Err))
		}
	}
	return all
}

// Denied reports whether a broker has answered that the mirror lacks a right on a group or on the cluster.
func Denied(err error) bool {
	return errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed)
}

// move records a value before it writes it, and forgets one only after it is gone.
func (k *Keeper) move(ctx context.Context, entity string, wanted map[string]Wanted, present Values) (outcome Outcome) {
	row := k.rows[ledger.EntityName(entity)]
	if row.Err != nil {
		return Outcome{Err: row.Err}
	}
	step := Plan(k.Mirror, wanted, present, row.Value)
	if row, outcome.Err = k.store(ctx, entity, row, step.Record); outcome.Err != nil {
		return outcome
	}
	after := ledger.Copies{Keys: maps.Clone(step.Record.Keys)}
	for i, err := range k.alter(ctx, entity, step.Changes) {
		switch change := step.Changes[i]; {
		case topicconfig.Refused(err):
			step.Left[change.Key] = fmt.Sprintf("the destination refuses it, so change its brokers' limits or set a value there: %v", err)
		case err != nil:
			outcome.Err = err
		default:
			if outcome.Changes++; change.Remove {
				delete(after.Keys, change.Key)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(step.Left)) {
		outcome.Skipped = append(outcome.Skipped, lifecycle.Skipped{Subject: key + " of " + k.Describe(entity), Reason: step.Left[key]})
	}
	_, err := k.store(ctx, entity, row, after)
	outcome.Err = multierr.Append(outcome.Err, err)
	return outcome
}

// alter gives each change's error. It first tries all together, since a broker checks some keys against others.
func (k *Keeper) alter(ctx context.Context, entity string, changes []Change) []error {
	if len(changes) == 0 {
		return nil
	}
	together := k.Alter(ctx, entity, changes)
	return lists.Map(changes, func(change Change) error {
		if len(changes) > 1 && topicconfig.Refused(together) {
			return k.Alter(ctx, entity, []Change{change})
		}
		return together
	})
}

// store fails with a conflict if another mirror has written the record since it was read.
func (k *Keeper) store(ctx context.Context, entity string, row ledger.Row[ledger.Copies], record ledger.Copies) (ledger.Row[ledger.Copies], error) {
	if maps.EqualFunc(row.Value.Keys, record.Keys, func(a, b ledger.CopiedValue) bool { return reflect.DeepEqual(a, b) }) {
		return row, nil
	}
	if err := k.MayWrite(); err != nil {
		return row, err
	}
	if len(record.Keys) == 0 {
		return ledger.Row[ledger.Copies]{}, k.Records.Delete(ctx, ledger.EntityName(entity), row.Version)
	}
	return k.Records.Put(ctx, ledger.EntityName(entity), row.Version, record)
}
