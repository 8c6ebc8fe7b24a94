package failover

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// checkNotMovedBack is for the topics that an earlier promotion has finished with. To promote those again copies
// nothing, so it is not safe if their applications have gone back to the source since.
func (p *promotion) checkNotMovedBack(ctx context.Context) []Risk {
	p.pending = lists.Filter(p.selected, func(name string) bool {
		stop := p.snapshot.Topics[name].Value.Stop
		return stop != nil && stop.Lossless
	})
	if len(p.pending) == 0 {
		return nil
	}
	topics, err := p.grownOnSource(ctx)
	switch {
	case err != nil:
		return []Risk{{"an earlier promotion has stopped topics whose source cannot be checked for later writes: " + status.Clip(err.Error()), "mend that, and run this again"}}
	case len(topics) > 0:
		return []Risk{{
			fmt.Sprintf("the source has been written to in %s since an earlier promotion, and none of that is copied", lists.Some(topics)),
			"run --start to copy what is new there, and promote once the topics are MIRRORING",
		}}
	}
	return nil
}

func (p *promotion) grownOnSource(ctx context.Context) ([]string, error) {
	if _, err := p.dropDeleted(ctx); err != nil || len(p.pending) == 0 {
		return nil, err
	}
	logs, err := p.sourceLogs(ctx)
	if err != nil {
		return nil, err
	}
	// The destination is read last, so that it has all that a failback has written to the source by then.
	from := p.sourceEnds(ctx, logs)
	destination, err := p.describe(ctx, p.Client)
	if err != nil {
		return nil, err
	}
	return outgrown(p.snapshot, logs, from, p.Client.HighWatermarks(ctx, destination.Logs(p.pending...)...))
}

// outgrown lists the topics that have grown by more offsets on the source (from) than on the destination (to) since
// their promotion. A failback cannot have done that, since it writes only what the destination has gained.
func outgrown(snapshot ledger.Snapshot, logs []cluster.Log, from, to cluster.Offsets) (topics []string, _ error) {
	for _, log := range logs {
		tp := log.TopicPartition
		if err := cmp.Or(from[tp].Err, to[tp].Err); err != nil {
			return nil, fmt.Errorf("partition %s: %w", tp, err)
		}
		if source, destination := endsAtPromotion(snapshot, tp); from[tp].Offset-source > max(0, to[tp].Offset-destination) {
			topics = append(topics, tp.Topic)
		}
	}
	return slices.Compact(topics), nil
}

// endsAtPromotion gives zeros for a partition that was added later.
func endsAtPromotion(snapshot ledger.Snapshot, tp lifecycle.TopicPartition) (source, destination int64) {
	if ends := snapshot.Topics[tp.Topic].Value.Stop.SourceEnds; int(tp.Partition) < len(ends) {
		source = ends[tp.Partition].Offset
	}
	if stop := snapshot.Stored(tp).Value.Stop; stop != nil {
		destination = stop.Destination
	}
	return source, destination
}
