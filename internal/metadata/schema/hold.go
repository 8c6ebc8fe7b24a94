package schema

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// prepare holds or releases a subject, and brings its compatibility level in step.
func (im *Importer) prepare(ctx context.Context, j *job) error {
	record, holder := im.own(j), j.row.Value
	switch {
	case j.standing == paused:
		return nil
	case j.standing == left:
		if j.why != "" && len(j.missing) > 0 {
			j.skip(j.why)
		}
		if !record.Held {
			return nil
		}
		j.outcome.Changes++
		return release(ctx, im.Destination, im.Ledger.Subjects(), im.Scope.Mirror, j.name, im.MayWrite)
	case j.diverged:
		return j.clashes
	case holder.Held && holder.Mirror != im.Scope.Mirror:
		if len(j.missing) == 0 {
			return j.clashes
		}
		return multierr.Append(j.clashes, fmt.Errorf("mirror %s imports into it, and has not brought version %d: "+
			"leave the subject out of one mirror's schemas.include, or give the topics different names", holder.Mirror, j.missing[0].Version))
	}
	for _, reason := range j.kept {
		j.skip(reason)
	}
	if wantsHold(j, record) {
		if err := im.hold(ctx, j, record); err != nil {
			return multierr.Append(j.clashes, err)
		}
	}
	return multierr.Append(j.clashes, im.followCompatibility(ctx, j))
}

// wantsHold reports whether a subject should be in IMPORT mode. One that is equal in both registries is left writable until there is
// something to import: two clusters that mirror each other would otherwise both hold it, and nobody could register a version.
// After a stop and a start the mirror takes its subjects back, unless they have since gone the other way.
func wantsHold(j *job, record ledger.Subject) bool {
	resumes := record.Mirror != "" && len(j.kept) == 0 && (j.topic != "" || !j.returns)
	return record.Held || len(j.missing) > 0 || resumes
}

// hold records a subject with the versions to import, and only then puts it in IMPORT mode.
func (im *Importer) hold(ctx context.Context, j *job, record ledger.Subject) error {
	mode, err := im.Destination.mode(ctx, j.name)
	if err != nil {
		return err
	}
	if readOnly(mode) {
		return fmt.Errorf("an operator has put it in %.40s mode in the destination's registry: remove that mode to have it follow", mode)
	}
	record.Mirror, record.SourceName, record.Topic, record.Via, record.Held = im.Scope.Mirror, j.source, j.topic, j.via, true
	if len(j.missing) > 0 {
		record.IDs = maps.Collect(maps.All(record.IDs))
	}
	for _, version := range j.missing {
		record.IDs[version.Version] = version.ID
	}
	if err := im.store(ctx, j, record); err != nil {
		return err
	}
	if mode != importMode {
		if err := im.Destination.setMode(ctx, j.name, importMode, im.MayWrite); err != nil {
			return fmt.Errorf("putting it in IMPORT mode, which the registry must allow with mode.mutability=true: %w", err)
		}
		j.outcome.Changes++
	}
	j.holding = true
	return nil
}

func readOnly(mode string) bool { return mode != "" && mode != importMode && mode != readWriteMode }

// store fails with a conflict if another mirror, or a stop, has written the record since it was read.
func (im *Importer) store(ctx context.Context, j *job, record ledger.Subject) error {
	if reflect.DeepEqual(record, j.row.Value) {
		return nil
	}
	if err := im.MayWrite(); err != nil {
		return err
	}
	row, err := im.Ledger.Subjects().Put(ctx, ledger.EntityName(j.name), j.row.Version, record)
	if err == nil {
		j.row = row
	}
	return err
}

// followCompatibility changes the level only of a subject that the mirror holds, and only if no operator has set one.
func (im *Importer) followCompatibility(ctx context.Context, j *job) error {
	onSource, sourceErr := im.Source.compatibility(ctx, j.source)
	has, destinationErr := im.Destination.compatibility(ctx, j.name)
	if err := cmp.Or(sourceErr, destinationErr); err != nil {
		return err
	}
	want, record := wantedLevel(levels{onSource, im.sourceDefault}, im.destinationDefault), im.own(j)
	switch isOwn := has == "" || slices.Contains(record.Compatibility, has); {
	case want == has && (!j.holding || !isOwn || has == "" && record.Compatibility == nil):
		return nil
	case !j.holding || !isOwn:
		if here, there := cmp.Or(has, im.destinationDefault), cmp.Or(onSource, im.sourceDefault); here != there {
			j.skip(fmt.Sprintf("its compatibility is %.40s in the destination's registry and %.40s in the source's, and is not the mirror's to change", here, there))
		}
		return nil
	}
	record.Compatibility = lists.Filter(lists.Union([]string{has, want}), func(level string) bool { return level != "" })
	if err := im.store(ctx, j, record); err != nil || want == has {
		return err
	}
	if err := im.Destination.setCompatibility(ctx, j.name, want, im.MayWrite); err != nil {
		return fmt.Errorf("setting its compatibility: %w", err)
	}
	j.outcome.Changes++
	return nil
}
