package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// Tracker records where the copies of a pool of your own stand, which groups, status, a failover and a failback all go by.
// The pool brings the consumers, the producers and the goroutines, and passes each partition's records through a [Copy].
type Tracker struct {
	ctx     context.Context
	config  Config
	book    ledger.Book
	clients partition.Pair[cluster.Client]
	// unanswered tells the host of a write that may still land, which a stop must fence.
	unanswered func(lifecycle.TopicPartition)
}

// NewTracker takes the arguments of a [Factory]. Once ctx ends, its copies write nothing and abandon what is in flight.
func NewTracker(ctx context.Context, config Config) (*Tracker, error) {
	if config.Store == nil || config.Held == nil {
		return nil, errors.New("fetch: a Config needs a Store and Held")
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	masks, err := config.masks()
	if err != nil {
		return nil, fmt.Errorf("fetch: %w", err)
	}
	t := &Tracker{ctx: ctx, config: config, book: ledger.Open(config.Store, config.DestinationClusterID).Book(config.Mirror)}
	if t.clients.Source, err = cluster.Dial(cluster.Source, config.Source); err != nil {
		return nil, err
	}
	if t.clients.Destination, err = cluster.Dial(cluster.Destination, config.Destination); err != nil {
		t.clients.Source.Close()
		return nil, err
	}
	t.clients.Source.Masks, t.unanswered = masks.OfLog, ownership.AttachUnansweredHook(ctx)
	return t, nil
}

// Track gives the copy for a task, to keep for as long as the task is assigned. It does no I/O, and may be called from several goroutines.
func (t *Tracker) Track(task Task) *Copy {
	return &Copy{tracker: t, task: task, progress: lifecycle.Progress{TopicPartition: task.TopicPartition, State: lifecycle.LogAlignment}}
}

// Close closes the tracker's two clients. Call it once no copy is in use.
func (t *Tracker) Close() {
	t.clients.Source.Close()
	t.clients.Destination.Close()
}

func (t *Tracker) mayWrite() error {
	if t.ctx.Err() != nil || !t.config.Held() {
		return lifecycle.ErrLeaseLost
	}
	return nil
}

// locate finds a task's logs, if the clusters and the topics are still those that the copy belongs to.
func (t *Tracker) locate(ctx context.Context, task Task) (logs partition.Pair[cluster.Log], _ error) {
	clusterIDs := partition.Pair[string]{Source: t.config.SourceClusterID, Destination: t.config.DestinationClusterID}
	topicIDs := partition.Pair[cluster.TopicID]{Source: task.SourceTopicID, Destination: task.DestinationTopicID}
	for _, side := range []cluster.Side{cluster.Source, cluster.Destination} {
		metadata, err := t.clients.On(side).Describe(ctx, partition.Task(task).Names())
		if err != nil {
			return logs, fmt.Errorf("reaching the %s: %w", side, err)
		}
		if was := *clusterIDs.On(side); metadata.ClusterID != was {
			return logs, failure.ClusterChanged(task.TopicPartition, side, was, metadata.ClusterID)
		}
		if was, is := *topicIDs.On(side), metadata.Topics[task.Topic].ID; was.Replaced(is) {
			return logs, failure.Recreated(task.TopicPartition, side, was, is)
		}
		if *logs.On(side), err = metadata.Log(task.TopicPartition); err != nil {
			return logs, fmt.Errorf("finding the %s's leader: %w", side, err)
		}
	}
	return logs, nil
}
