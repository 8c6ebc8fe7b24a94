package ledger

import (
	"context"

	"go.uber.org/multierr"
)

// Subject is what a mirror has done to one subject of the destination's schema registry.
// All mirrors into a destination share the record, so that only one of them can hold a subject.
type Subject struct {
	Mirror string `json:"mirror"`
	// SourceName is the subject's name in the source's registry, and Topic the key of the mirror's topic that it belongs to, if any.
	SourceName string `json:"sourceName"`
	Topic      string `json:"topic,omitempty"`
	// Held says that the mirror may have put the subject in IMPORT mode, in which applications cannot register a schema.
	Held bool `json:"held,omitempty"`
	// Via lists the IDs of the clusters from whose registries the subject has come.
	Via []string `json:"via"`
	// IDs holds, by version, the ID of each schema that the mirror may have imported.
	IDs map[int]int `json:"ids,omitempty"`
	// Compatibility lists the levels that the mirror may have set. Any other level is an operator's.
	Compatibility []string `json:"compatibility,omitempty"`
}

// Registry is what a stop must know of a mirror's schemas when no host can tell it. It holds no secret.
type Registry struct {
	// URLs are the destination registry's.
	URLs []string `json:"urls"`
	// Failing names some of the subjects that the last round could not bring in step.
	Failing string `json:"failing,omitempty"`
}

// Subjects gives the subjects that mirrors have imported into, by the [EntityName] of the destination's subject.
func (l Ledger) Subjects() Table[Subject] { return Table[Subject]{l.store, l.prefix + "subjects/"} }

// Registries has a record for each mirror that has synced schemas, by mirror.
func (l Ledger) Registries() Table[Registry] {
	return Table[Registry]{l.store, l.prefix + "registries/"}
}

// ForgetRegistry is for a mirror that is being deleted. Any subject that its stop could not release is then free for another mirror to take.
func (l Ledger) ForgetRegistry(ctx context.Context, mirror string) error {
	rows, err := l.Subjects().List(ctx)
	for name, row := range rows {
		if row.Value.Held && row.Value.Mirror == mirror {
			row.Value.Held = false
			_, putErr := l.Subjects().Put(ctx, name, row.Version, row.Value)
			err = multierr.Append(err, putErr)
		}
	}
	return multierr.Append(err, l.Registries().Drop(ctx, mirror, nil))
}
