package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func (r Round) source() cluster.Client {
	return cluster.Client{Client: r.Source, Side: cluster.Source, Masks: r.masks.OfLog}
}

func (r Round) destination() cluster.Client {
	return cluster.Client{Client: r.Destination, Side: cluster.Destination, Rehearsing: r.rehearsing}
}

func (r Round) ledger() ledger.Ledger       { return ledger.Open(r.Store, r.DestinationClusterID) }
func (r Round) sourceLedger() ledger.Ledger { return ledger.Open(r.SourceStore, r.SourceClusterID) }
func (r Round) book() ledger.Book           { return r.ledger().Book(r.Mirror).WithoutReports() }

func (r Round) mayWrite() error {
	if !r.Held() {
		return lifecycle.ErrLeaseLost
	}
	return nil
}

// checked passes metadata on only if it comes from the cluster that the mirror belongs to.
func checked(side cluster.Side, wantID string, metadata cluster.Metadata, err error) (cluster.Metadata, error) {
	if err != nil {
		return metadata, fmt.Errorf("reaching the %s: %w", side, err)
	}
	if metadata.ClusterID != wantID {
		return metadata, fmt.Errorf("%w: the %s was cluster %s and is now cluster %s", lifecycle.ErrClusterChanged, side, wantID, metadata.ClusterID)
	}
	return metadata, nil
}

// listSource gives all of the source's topics, under the keys that they have in a snapshot or are to get.
func (r Round) listSource(ctx context.Context, rules topicRules, snapshot ledger.Snapshot) (scope.Source, error) {
	listing, err := r.source().List(ctx)
	if _, err := checked(cluster.Source, r.SourceClusterID, cluster.Metadata{ClusterID: listing.ClusterID}, err); err != nil {
		return scope.Source{}, err
	}
	return discovery.Finder{Rules: rules.selection, SourceStore: r.SourceStore, DestinationClusterID: r.DestinationClusterID}.Name(ctx, listing, snapshot), nil
}

// describeIntact gives both clusters' metadata, and the keys of the topics that neither cluster has deleted or re-created.
// It reports the other topics as skipped: nothing of a new topic must reach the copy of an old one.
func (r Round) describeIntact(ctx context.Context, snapshot ledger.Snapshot, keys []string, report *Report) (
	source, destination cluster.Metadata, intact []string, err error,
) {
	source, err = r.source().Describe(ctx, snapshot.Names(keys...)...)
	if source, err = checked(cluster.Source, r.SourceClusterID, source, err); err == nil {
		destination, err = r.describeDestination(ctx, keys...)
	}
	if err != nil {
		return source, destination, nil, err
	}
	for _, key := range keys {
		if snapshot.Topics[key].Value.IntactIn(source.Topics[key], destination.Topics[key]) {
			intact = append(intact, key)
		} else {
			report.skip("topic "+key, "it was deleted or re-created on one of the clusters, or cannot be seen")
		}
	}
	return source, destination, intact, nil
}

func (r *Report) skip(subject, reason string) {
	r.Skipped = append(r.Skipped, lifecycle.Skipped{Subject: subject, Reason: reason})
}

func (r Round) describeDestination(ctx context.Context, topics ...string) (cluster.Metadata, error) {
	metadata, err := r.destination().Describe(ctx, cluster.OnDestination(topics...)...)
	return checked(cluster.Destination, r.DestinationClusterID, metadata, err)
}

// errInterrupted means that an operator paused or stopped a topic during the round.
var errInterrupted = errors.New("the topic was paused or stopped meanwhile")

// updateTopic stores a change to a topic's record, unless an operator has taken the topic out of mirroring.
func (r Round) updateTopic(ctx context.Context, name string, change func(*ledger.Topic)) (ledger.Topic, error) {
	row, err := r.book().Topics.Update(ctx, name, func(row *ledger.Row[ledger.Topic]) error {
		before := row.Value
		if !row.Exists() {
			row.Value.State = lifecycle.Mirroring
		}
		if row.Value.State != lifecycle.Mirroring {
			return errInterrupted
		}
		change(&row.Value)
		return cmp.Or(ledger.StoreIf(!reflect.DeepEqual(before, row.Value)), r.mayWrite())
	})
	return row.Value, err
}

// updateTopics is updateTopic for many topics at once.
func (r Round) updateTopics(ctx context.Context, keys []string, change func(key string, topic *ledger.Topic)) error {
	return parallel.Each(keys, func(key string) error {
		_, err := r.updateTopic(ctx, key, func(topic *ledger.Topic) { change(key, topic) })
		return about(key, err)
	})
}

// deleteRows deletes records at the versions at which they were read.
func deleteRows[T any](ctx context.Context, round Round, table ledger.Table[T], rows map[string]ledger.Row[T], names []string) error {
	return parallel.Each(names, func(name string) error {
		if err := round.mayWrite(); err != nil {
			return err
		}
		return table.Delete(ctx, name, rows[name].Version)
	})
}

func keysOf(topics []cluster.Topic) []string {
	return lists.Map(topics, func(topic cluster.Topic) string { return topic.Names.Key() })
}

// about names the topic in an error, and drops one that only says that the topic was paused.
func about(topic string, err error) error {
	if err == nil || errors.Is(err, errInterrupted) {
		return nil
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}

// committer has connections that no other mirror uses, until done is called. A commit that waited behind theirs could land after the lease has ended.
func (r Round) committer(ctx context.Context, destination cluster.Metadata) (_ groups.Committer, done func(), _ error) {
	client, done, err := r.destination().AloneIn(ctx)
	return groups.Committer{Client: client, Topics: destination, Records: r.book().Groups, MayWrite: r.mayWrite}, done, err
}
