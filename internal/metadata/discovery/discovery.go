// Package discovery lists a source's topics under the names that they have, or are to get, on the destination.
// It makes the requests, and leaves the rules to [scope.Rules.Name].
package discovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Finder lists one mirror's source.
type Finder struct {
	Rules  scope.Rules
	Source cluster.Client
	// SourceStore holds the state of the mirrors into the source.
	SourceStore          coordinator.Store
	DestinationClusterID string
}

// Find lists the source afresh.
func (f Finder) Find(ctx context.Context, snapshot ledger.Snapshot) (scope.Source, error) {
	listing, err := f.Source.List(ctx)
	if err != nil {
		return scope.Source{}, fmt.Errorf("reaching the source: %w", err)
	}
	return f.Name(ctx, listing, snapshot), nil
}

// Name names the topics of a listing that has just been made.
func (f Finder) Name(ctx context.Context, listing cluster.Listing, snapshot ledger.Snapshot) scope.Source {
	var upstream scope.Upstream
	var err error
	if f.Rules.NeedsUpstream(listing, snapshot) {
		upstream, err = f.Upstream(ctx, listing)
	}
	source := f.Rules.Name(listing, snapshot, upstream)
	source.Unsettled = err
	return source
}

// Upstream reads the mirrors into the source. A mirror records a topic before it creates it, so they cover all copies in an earlier listing.
// Without the right to read them it gives none, and a topic's admission then says what cannot be ruled out.
func (f Finder) Upstream(ctx context.Context, listing cluster.Listing) (scope.Upstream, error) {
	holders, err := Holders(ctx, ledger.Open(f.SourceStore, listing.ClusterID))
	if errors.Is(err, ErrHidden) {
		err = nil
	}
	return scope.Upstream{DestinationClusterID: f.DestinationClusterID, Holders: holders}, err
}

// ErrHidden means that the mirror cannot tell whether the source has mirrors into it.
var ErrHidden = errors.New("grant the mirror's principal Read on the source's state topic, whether or not it exists")

// Holders gives the mirrors whose destination is the source, by topic.
func Holders(ctx context.Context, source ledger.Ledger) (map[cluster.SourceTopic]ledger.Holder, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	holders, err := source.Holders(ctx)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, ErrHidden
	}
	if err != nil {
		return nil, fmt.Errorf("looking for mirrors into the source: %w", err)
	}
	return holders, nil
}
