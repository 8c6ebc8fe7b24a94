package mirror

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// A listing of more than freelyListed partitions is reused, for listingPause per partition beyond those.
const freelyListed, listingPause = 2_000, 200 * time.Microsecond

// lookout looks for new topics between the rounds of the topic sync, since the recovery point and the commits
// must not pass the records of a topic that the mirror has yet to find.
type lookout struct {
	finder discovery.Finder
	view   func() ownership.View
	// wake starts a round of the topic sync.
	wake retry.Signal

	mu     sync.Mutex
	latest sighting
}

// sighting is a listing of the source, with the mirrors into the source as they were last read.
type sighting struct {
	listing  cluster.Listing
	reuseTo  time.Time
	upstream scope.Upstream
	// upstreamFor holds the topics that were about to be named at that read. In an active-active pair there always are some.
	upstreamFor map[cluster.SourceTopic]cluster.TopicID
}

func (l *lookout) undiscovered(ctx context.Context) (topics []string, err error) {
	l.mu.Lock()
	seen := l.latest
	l.mu.Unlock()
	if !time.Now().Before(seen.reuseTo) {
		if seen.listing, err = l.finder.Source.List(ctx); err != nil {
			return nil, err
		}
		beyond := -freelyListed
		for _, topic := range seen.listing.Topics {
			beyond += len(topic.Logs)
		}
		seen.reuseTo = time.Now().Add(time.Duration(beyond) * listingPause)
	}
	snapshot := l.view().Snapshot
	unnamed := make(map[cluster.SourceTopic]cluster.TopicID)
	for _, topic := range l.finder.Rules.NeedsUpstream(seen.listing, snapshot) {
		unnamed[topic.Names.Source] = topic.ID
	}
	if len(unnamed) > 0 && !maps.Equal(unnamed, seen.upstreamFor) {
		if seen.upstream, err = l.finder.Upstream(ctx, seen.listing); err != nil {
			return nil, err
		}
		seen.upstreamFor = unnamed
	}
	l.mu.Lock()
	l.latest = seen
	l.mu.Unlock()
	if len(unnamed) == 0 {
		return nil, nil
	}
	if topics = l.finder.Rules.Name(seen.listing, snapshot, seen.upstream).Undiscovered(snapshot); len(topics) > 0 {
		l.wake.Fire()
	}
	return topics, nil
}
