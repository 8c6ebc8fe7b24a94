package mirror

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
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
	wake func()

	mu     sync.Mutex
	latest sighting
}

// sighting is a listing of the source.
type sighting struct {
	listing cluster.Listing
	reuseTo time.Time
	// passedOver holds the unrecorded topics of the last look that found none to take up. In an active-active pair there always are some.
	passedOver map[cluster.SourceTopic]cluster.TopicID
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
	if unrecorded := l.finder.Rules.Unrecorded(seen.listing, snapshot); len(unrecorded) > 0 && !maps.Equal(unrecorded, seen.passedOver) {
		source := l.finder.Name(ctx, seen.listing, snapshot)
		if topics = source.Undiscovered(snapshot); len(topics) > 0 {
			l.wake()
		} else if source.Unsettled == nil && !ledger.Dormant(snapshot.Topics) {
			seen.passedOver = unrecorded
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest = seen
	return topics, nil
}
