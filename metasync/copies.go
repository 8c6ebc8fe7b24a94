package metasync

import (
	"context"
	"fmt"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/setting"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// checkClusters makes sure that each address still leads to the cluster that the mirror belongs to.
func (r Round) checkClusters(ctx context.Context) error {
	source, err := r.source().Describe(ctx)
	if _, err = checked(cluster.Source, r.SourceClusterID, source, err); err == nil {
		_, err = r.describeDestination(ctx)
	}
	return err
}

// readOrigins calls read, which lists values on the source, and gives what the mirrors into the source have recorded of theirs. Such a mirror
// records a value before it sets it, and forgets it after it is gone. Reading its records both before and after therefore finds them all.
func readOrigins(ctx context.Context, records ledger.Table[ledger.Copies], read func() error) (setting.Origins, error) {
	origins := make(setting.Origins)
	add := func() error {
		rows, err := listUpstream(ctx, records)
		if err != nil {
			return err
		}
		return origins.Add(rows)
	}
	for _, step := range []func() error{add, read, add} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return origins, nil
}

// listUpstream lists a table of the mirrors into the source.
func listUpstream[T any](ctx context.Context, records ledger.Table[T]) (map[string]ledger.Row[T], error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	rows, err := records.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("looking for mirrors into the source, which takes Read on its state topic: %w", err)
	}
	return rows, nil
}
