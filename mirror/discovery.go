package mirror

import (
	"context"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// A listing of more than freelyListed partitions is reused, for listingPause per partition beyond those.
const freelyListed, listingPause = 2_000, 200 * time.Microsecond

// discovery looks for new topics between the rounds of the topic sync, since the recovery point and the commits
// must not pass the records of a topic that the mirror has yet to find.
type discovery struct {
	source cluster.Client
	rules  scope.Rules
	view   func() ownership.View
	// wake starts a round of the topic sync.
	wake retry.Signal

	mu      sync.Mutex
	listing cluster.Metadata
	reuseTo time.Time
}

func (d *discovery) undiscovered(ctx context.Context) (topics []string, err error) {
	d.mu.Lock()
	listing, stale := d.listing, !time.Now().Before(d.reuseTo)
	d.mu.Unlock()
	if stale {
		if listing, err = d.source.DescribeAll(ctx); err != nil {
			return nil, err
		}
		beyond := -freelyListed
		for _, topic := range listing.Topics {
			beyond += len(topic.Logs)
		}
		d.mu.Lock()
		d.listing, d.reuseTo = listing, time.Now().Add(time.Duration(beyond)*listingPause)
		d.mu.Unlock()
	}
	if topics = d.rules.Undiscovered(listing, d.view().Snapshot); len(topics) > 0 {
		d.wake.Fire()
	}
	return topics, nil
}
