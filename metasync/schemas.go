package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/metadata/schema"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// SchemaRules says which subjects follow from one Confluent-compatible schema registry to another.
type SchemaRules struct {
	// Source and Destination say how to reach each registry. Each needs at least [sr.URLs].
	Source, Destination []sr.ClientOpt
	// Include holds RE2 expressions that must match a whole subject on the source. The subjects that those refer to follow too.
	Include []string
}

// NewSchemas gives the synchronizer of [lifecycle.SyncSchemas]. It needs the topic rules to rename the subjects of
// renamed topics, and for the delay before it deletes a version of which the source has no trace.
func NewSchemas(rules SchemaRules, topics TopicRules) (Synchronizer, error) {
	include, includeErr := pattern.Compile(rules.Include)
	compiled, topicsErr := topics.compile()
	if err := multierr.Append(includeErr, topicsErr); err != nil {
		return nil, err
	}
	source, destination, err := rules.dial()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(source.URLs, func(address string) bool { return slices.Contains(destination.URLs, address) }) {
		return nil, errors.New("the source's registry is the destination's, and clusters that share a registry need no sync of schemas")
	}
	return &schemaSync{rules: rules, include: include, topics: compiled}, nil
}

func (r SchemaRules) dial() (source, destination *schema.Client, err error) {
	if source, err = schema.Dial(cluster.Source, r.Source); err != nil {
		return nil, nil, fmt.Errorf("the source's registry %w", err)
	}
	if destination, err = schema.Dial(cluster.Destination, r.Destination); err != nil {
		return nil, nil, fmt.Errorf("the destination's registry %w", err)
	}
	return source, destination, nil
}

type schemaSync struct {
	rules   SchemaRules
	include pattern.List
	topics  topicRules
	// vanished holds when each version was first seen to be gone from the source.
	vanished map[schema.Place]time.Time
}

func (s *schemaSync) Sync(ctx context.Context, round Round) (report Report, err error) {
	if s.topics, err = s.topics.within(round.Exclusions); err != nil {
		return report, err
	}
	snapshot, err := round.book().Read(ctx, ledger.Snapshot{})
	if err != nil || allIdle(snapshot) {
		return report, err
	}
	source, destination, err := s.rules.dial()
	if err != nil {
		return report, err
	}
	defer source.Close()
	defer destination.Close()
	destination.Rehearsing = round.rehearsing
	// If no round ever gets further, a stop must still know that schemas were to follow.
	if _, err := round.ledger().Registries().Update(ctx, round.Mirror, func(row *ledger.Row[ledger.Registry]) error {
		row.Value = ledger.Registry{URLs: destination.URLs, Failing: "all subjects"}
		return cmp.Or(ledger.StoreIf(!row.Exists()), round.mayWrite())
	}); err != nil {
		return report, err
	}
	catalog, err := source.Catalog(ctx)
	if err != nil {
		return report, err
	}
	// A mirror into the source records a subject before it imports, so these records cover all copies in the catalog.
	inScope, err := s.scope(ctx, round, snapshot)
	if err != nil {
		return report, err
	}
	vanished := make(map[schema.Place]time.Time)
	importer := schema.Importer{Scope: inScope, Source: source, Destination: destination, Ledger: round.ledger(), MayWrite: round.mayWrite}
	importer.Due = func(place schema.Place) time.Time {
		if vanished[place] = s.vanished[place]; vanished[place].IsZero() {
			vanished[place] = time.Now()
		}
		return vanished[place].Add(s.topics.DestructiveDelay)
	}
	outcome, err := importer.Run(ctx, catalog)
	s.vanished = vanished
	return Report{Changes: outcome.Changes, Skipped: outcome.Skipped}, err
}

// allIdle reports whether the mirror has topics, and all of them are paused or stopped.
func allIdle(snapshot ledger.Snapshot) bool {
	busy := func(row ledger.Row[ledger.Topic]) bool { return !scope.Idle(row.Value.State) }
	return len(snapshot.Topics) > 0 && !slices.ContainsFunc(slices.Collect(maps.Values(snapshot.Topics)), busy)
}

func (s *schemaSync) scope(ctx context.Context, round Round, snapshot ledger.Snapshot) (schema.Scope, error) {
	upstream, upstreamErr := listUpstream(ctx, round.sourceLedger().Subjects())
	claims, claimsErr := round.ledger().Claims.List(ctx)
	return schema.Scope{
		Mirror: round.Mirror, SourceClusterID: round.SourceClusterID, DestinationClusterID: round.DestinationClusterID,
		Include: s.include, Topics: snapshot.Topics, Keys: snapshot.Keys(), Claims: claims, Upstream: upstream,
		Foresee: func(topic cluster.SourceTopic) cluster.DestinationTopic {
			if s.topics.selection.Selected.Match(topic) {
				return s.topics.selection.Naming.Apply(topic)
			}
			return cluster.DestinationTopic(topic)
		},
	}, multierr.Append(upstreamErr, claimsErr)
}

// Advise implements rehearsal.Adviser. A registry cannot validate a change, so the rights to write stay untried.
func (s *schemaSync) Advise(ctx context.Context, stage rehearsal.Stage) rehearsal.Advice {
	report, err := (&schemaSync{rules: s.rules, include: s.include, topics: s.topics}).Sync(ctx, rehearsing(stage))
	return rehearsal.Advice{Skipped: report.Skipped, Err: err}
}
