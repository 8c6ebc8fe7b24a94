package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Importer does one round.
type Importer struct {
	Scope               Scope
	Source, Destination *Client
	Ledger              ledger.Ledger
	MayWrite            func() error
	// Due gives the time from which a version that has vanished from the source may be deleted.
	Due func(Place) time.Time

	// These are the compatibility levels of the two registries as a whole.
	sourceDefault, destinationDefault string
	// ready holds the versions that the destination is known to have as the source does. Only those may be referred to.
	ready map[Place]bool
	jobs  map[string]*job
}

// Outcome is what a round has done and left undone.
type Outcome struct {
	Changes int
	Skipped []lifecycle.Skipped
}

// job is the work on one of the destination's subjects.
type job struct {
	course
	difference
	row ledger.Row[ledger.Subject]
	// holding says that the subject is in IMPORT mode for this mirror.
	holding bool
	// tried holds the versions whose import has begun in this round.
	tried   map[int]bool
	outcome Outcome
}

func (j *job) skip(reason string) {
	j.outcome.Skipped = append(j.outcome.Skipped, lifecycle.Skipped{Subject: "subject " + j.name, Reason: reason})
}

func (j *job) fail(err error) { j.err = multierr.Append(j.err, err) }

// Run brings every subject in step. One that fails holds up only those that refer to it.
func (im *Importer) Run(ctx context.Context, source Catalog) (outcome Outcome, err error) {
	if err := im.plan(ctx, source); err != nil {
		return outcome, err
	}
	jobs := lists.Map(slices.Sorted(maps.Keys(im.jobs)), func(name string) *job { return im.jobs[name] })
	// A stop must be able to find the registry before any subject is held.
	if err := im.note(ctx, func(*ledger.Registry) {}); err != nil {
		return outcome, err
	}
	each(jobs, func(j *job) error { return im.prepare(ctx, j) })
	for _, j := range jobs {
		for _, version := range j.missing {
			im.importVersion(ctx, version.Place)
		}
	}
	im.deleteVersions(ctx, jobs)
	var failing []string
	for _, j := range jobs {
		outcome.Changes, outcome.Skipped = outcome.Changes+j.outcome.Changes, append(outcome.Skipped, j.outcome.Skipped...)
		for _, cause := range multierr.Errors(j.err) {
			err = multierr.Append(err, fmt.Errorf("subject %s: %w", j.name, cause))
		}
		if im.outOfStep(j) {
			failing = append(failing, j.name)
		}
	}
	return outcome, multierr.Append(err, im.note(ctx, func(record *ledger.Registry) { record.Failing = lists.Some(failing) }))
}

// outOfStep reports whether the IDs of a subject that follows may not give the source's schemas. A failure to set its compatibility does not count.
func (im *Importer) outOfStep(j *job) bool {
	lacks := slices.ContainsFunc(j.missing, func(version Version) bool { return !im.ready[version.Place] })
	return j.standing == followed && j.err != nil && (j.clashes != nil || lacks || len(j.same)+len(j.missing) == 0)
}

// each does a step for each job that has not failed yet.
func each(jobs []*job, step func(*job) error) {
	parallel.AtMost(width, lists.Filter(jobs, func(j *job) bool { return j.err == nil }), func(j *job) bool {
		j.fail(step(j))
		return true
	})
}

// note stores the mirror's record of its registry, if that has changed.
func (im *Importer) note(ctx context.Context, change func(*ledger.Registry)) error {
	_, err := im.Ledger.Registries().Update(ctx, im.Scope.Mirror, func(row *ledger.Row[ledger.Registry]) error {
		before := row.Value
		row.Value.URLs = im.Destination.URLs
		change(&row.Value)
		return cmp.Or(ledger.StoreIf(before.Failing != row.Value.Failing || !slices.Equal(before.URLs, row.Value.URLs)), im.MayWrite())
	})
	return err
}

// plan makes a job for each subject that follows or that the mirror holds. It changes nothing.
func (im *Importer) plan(ctx context.Context, source Catalog) error {
	rows, err := im.Ledger.Subjects().List(ctx)
	if err != nil {
		return err
	}
	if mode, err := im.Destination.mode(ctx, ""); err != nil {
		return err
	} else if mode == "" {
		return errors.New("the destination's registry has no modes, and so cannot import IDs: check schemas.destination.url, or use a registry that has IMPORT mode")
	}
	destination, destinationErr := im.Destination.Catalog(ctx)
	var sourceDefaultErr, destinationDefaultErr error
	im.sourceDefault, sourceDefaultErr = im.Source.compatibility(ctx, "")
	im.destinationDefault, destinationDefaultErr = im.Destination.compatibility(ctx, "")
	if err := cmp.Or(destinationErr, sourceDefaultErr, destinationDefaultErr); err != nil {
		return err
	}
	held := lists.Keys(rows, func(_ string, row ledger.Row[ledger.Subject]) bool {
		return row.Value.Held && row.Value.Mirror == im.Scope.Mirror
	})
	im.jobs, im.ready = make(map[string]*job), make(map[Place]bool)
	for _, name := range held {
		im.jobs[ledger.EntityOf(name)] = &job{course: course{name: ledger.EntityOf(name), standing: left}, row: rows[name]}
	}
	for name, c := range im.Scope.courses(source, lists.Map(held, func(name string) string { return rows[name].Value.SourceName })) {
		im.jobs[name] = &job{course: c, row: rows[ledger.EntityName(name)], tried: make(map[int]bool)}
		im.jobs[name].fail(im.jobs[name].row.Err)
	}
	with := comparison{destination: destination, byID: destination.byID(), same: func(wanted, has Version) (bool, error) {
		if speltAlike(wanted, has) {
			return true, nil
		}
		if !slices.Equal(wanted.targets(), has.targets()) {
			return false, nil
		}
		return im.Destination.takesFor(ctx, wanted.Content, has)
	}}
	each(slices.Collect(maps.Values(im.jobs)), func(j *job) error {
		wanted := lists.Map(source.versions(j.source), func(version Version) Version { return im.Scope.renamed(version, j.name) })
		j.difference = with.compare(j.name, wanted, im.own(j))
		return im.ruleOutOwnCopy(ctx, j, rows[ledger.EntityName(j.source)].Value)
	})
	for _, j := range im.jobs {
		for _, place := range j.same {
			im.ready[place] = true
		}
	}
	return nil
}

// ruleOutOwnCopy is for two URLs that lead to one registry. A renamed copy then shows in the source's, and would be copied again without end.
func (im *Importer) ruleOutOwnCopy(ctx context.Context, j *job, namesake ledger.Subject) error {
	if !namesake.Held || namesake.Mirror != im.Scope.Mirror || namesake.SourceName == j.source || j.row.Exists() {
		return nil
	}
	mode, err := im.Source.mode(ctx, j.source)
	if mode == importMode && !im.Scope.Upstream[ledger.EntityName(j.source)].Value.Held {
		j.standing, j.why = left, "it would be a copy of this mirror's own copy: the two URLs seem to lead to one registry"
	}
	return err
}

// own gives the mirror's record of a subject, which is empty if another mirror has made the record.
func (im *Importer) own(j *job) ledger.Subject {
	if j.row.Value.Mirror != im.Scope.Mirror {
		return ledger.Subject{}
	}
	return j.row.Value
}

// importVersion imports a missing version after those that it refers to.
func (im *Importer) importVersion(ctx context.Context, place Place) {
	j := im.jobs[place.Subject]
	if j == nil || !j.holding || j.tried[place.Version] {
		return
	}
	j.tried[place.Version] = true
	i := slices.IndexFunc(j.missing, func(version Version) bool { return version.Place == place })
	if i < 0 {
		return
	}
	version := j.missing[i]
	for _, target := range version.targets() {
		// A reference goes by subject and version, so it would silently mean whatever else the destination has there.
		if im.importVersion(ctx, target); !im.ready[target] {
			j.fail(fmt.Errorf("version %d refers to %s, which the destination's registry does not have as the source's does: mend that subject first", place.Version, target))
			return
		}
	}
	// A listing by pages can miss a version, and the import would overwrite it.
	has, exists, err := im.Destination.version(ctx, place, sr.ShowDeleted)
	if exists && has.ID != version.ID {
		err = fmt.Errorf("clash of IDs: it has ID %d in the source's registry and ID %d in the destination's", version.ID, has.ID)
	}
	if err == nil {
		err = im.Destination.register(ctx, version, im.MayWrite)
	}
	if err != nil {
		j.fail(fmt.Errorf("importing version %d: %w", place.Version, err))
		return
	}
	if j.outcome.Changes++; version.Deleted {
		j.withdrawn = append(j.withdrawn, version)
	}
	im.ready[place] = true
}

// deleteVersions soft-deletes what the source has deleted. Nothing is deleted permanently, since the copy's records may still carry its ID.
func (im *Importer) deleteVersions(ctx context.Context, jobs []*job) {
	var doomed []Version
	for _, j := range lists.Filter(jobs, func(j *job) bool { return j.holding }) {
		doomed = append(doomed, j.withdrawn...)
		for _, version := range j.vanished {
			if due := im.Due(version.Place); time.Now().Before(due) {
				j.skip(fmt.Sprintf("pending: the source's registry no longer has version %d, and the destination's follows at %s", version.Version, due.UTC().Format(time.RFC3339)))
			} else {
				doomed = append(doomed, version)
			}
		}
	}
	// A registry refuses to delete a version that a live one refers to, and a schema is younger than those that it refers to.
	slices.SortFunc(doomed, func(a, b Version) int { return cmp.Compare(b.ID, a.ID) })
	for _, version := range doomed {
		j := im.jobs[version.Subject]
		// A listing by pages can miss a live version.
		_, live, err := im.Source.version(ctx, Place{j.source, version.Version})
		if err == nil && !live {
			if err = im.Destination.change(ctx, im.MayWrite, http.MethodDelete, versionPath(version.Place), nil, nil); err == nil {
				j.outcome.Changes++
			}
		}
		if err != nil {
			j.fail(fmt.Errorf("deleting version %d: %w", version.Version, err))
		}
	}
}
