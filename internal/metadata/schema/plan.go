package schema

import (
	"fmt"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// difference is how one of the destination's subjects differs from what it should be.
type difference struct {
	// same lists the versions that the destination has as it should, and missing those to import.
	same    []Place
	missing []Version
	// withdrawn lists the mirror's own versions that the source has soft-deleted, and vanished those of which it has no trace.
	withdrawn, vanished []Version
	// kept describes the differences that are not the mirror's to mend.
	kept []string
	// diverged says that the destination's subject has a history of its own, so that nothing may be written to it.
	diverged bool
	// clashes has an error for each version that cannot be imported.
	clashes error
}

// comparison holds what is needed to compare subjects with the destination's.
type comparison struct {
	destination Catalog
	byID        map[schemaID]Version
	// same reports whether a schema is one that the destination has.
	same func(wanted, has Version) (bool, error)
}

// compare takes a subject's versions as the destination should have them, the oldest first, and the mirror's own record of the subject.
func (c comparison) compare(subject string, wanted []Version, record ledger.Subject) (d difference) {
	own := func(version Version) bool {
		id, imported := record.IDs[version.Version]
		return imported && id == version.ID
	}
	newestForeign, inSource := 0, make(map[int]bool, len(wanted))
	for _, want := range wanted {
		inSource[want.Version] = true
	}
	for _, has := range c.destination.versions(subject) {
		switch {
		case inSource[has.Version] || has.Deleted:
		case own(has):
			d.vanished = append(d.vanished, has)
		default:
			newestForeign = has.Version
			d.kept = append(d.kept, fmt.Sprintf("only the destination has version %d", has.Version))
		}
	}
	for _, want := range wanted {
		has, exists := c.destination[subject][want.Version]
		if err := c.clash(want, newestForeign, &d); err != nil {
			d.clashes = multierr.Append(d.clashes, err)
			continue
		}
		switch {
		case !exists, has.Deleted && !want.Deleted && own(has):
			d.missing = append(d.missing, want)
			continue
		case has.Deleted == want.Deleted:
		case own(has):
			d.withdrawn = append(d.withdrawn, has)
		default:
			d.kept = append(d.kept, fmt.Sprintf("version %d is deleted in only one registry, and the mirror did not import it", has.Version))
		}
		d.same = append(d.same, want.Place)
	}
	return d
}

// clash says why the destination can never have a version as the source does. A registry in IMPORT mode would overwrite a version without a word.
func (c comparison) clash(want Version, newestForeign int, d *difference) error {
	const remedy = "Nothing is overwritten: delete that version there permanently, or leave the subject out of schemas.include"
	has, exists := c.destination[want.Subject][want.Version]
	switch {
	case exists && has.ID != want.ID:
		d.diverged = true
		return fmt.Errorf("clash of IDs: version %d has ID %d in the source's registry and ID %d in the destination's. %s", want.Version, want.ID, has.ID, remedy)
	case !exists && want.Version < newestForeign:
		d.diverged = true
		return fmt.Errorf("clash of versions: the destination's registry lacks version %d, and has a version %d of its own. %s", want.Version, newestForeign, remedy)
	case !exists:
		if has, exists = c.byID[want.schemaID()]; !exists {
			return nil
		}
	}
	if same, err := c.same(want, has); same || err != nil {
		return err
	}
	d.diverged = d.diverged || has.Subject == want.Subject
	return fmt.Errorf("clash of IDs: version %d has ID %d, by which the destination's registry knows another schema, %s. %s", want.Version, want.ID, has.Place, remedy)
}

// levels is the compatibility levels of a subject and of its whole registry. The subject's is "" if it has none of its own.
type levels struct{ subject, registry string }

// wantedLevel gives the level that a subject should have of its own, or "". A default that differs between the registries
// follows as each subject's own level, since the destination's default also governs subjects that are not the mirror's.
func wantedLevel(source levels, destinationDefault string) string {
	if source.subject == "" && source.registry != destinationDefault {
		return source.registry
	}
	return source.subject
}
