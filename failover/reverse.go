package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Reversal is the result of [Reverse].
type Reversal struct {
	Promotion Report
	// Started holds the topics that are MIRRORING in the opposite mirror, each with the state that it had there before.
	Started map[string]lifecycle.State
	// Hosts counts the opposite mirror's running hosts. With none, nothing is copied back until one is run.
	Hosts int
}

// Reverse does as [Promote] does, and then registers and starts the topics in the opposite mirror: the mirror of the
// same name from the destination to the source. SourceStore holds the state of mirrors into the source. It can be run again.
func Reverse(ctx context.Context, request Request, source *kgo.Client, sourceStore coordinator.Store) (reversal Reversal, err error) {
	if sourceStore == nil {
		return reversal, errors.New("a reversal needs the store of the mirrors into the source")
	}
	p := promotion{sourceStore: sourceStore}
	if reversal.Promotion, err = p.run(ctx, request, source); err != nil {
		return reversal, err
	}
	old, err := p.source.Describe(ctx, p.snapshot.Names(p.selected...)...)
	if err != nil {
		return reversal, fmt.Errorf("the topics are promoted, but the old source does not answer; run this again once it does: %w", err)
	}
	// A reversal must not bring back a topic that either cluster has deleted.
	topics := slices.DeleteFunc(slices.Clone(reversal.Promotion.Topics), func(topic TopicReport) bool {
		return len(topic.Partitions) == 0 || p.snapshot.Topics[topic.Topic].Value.DeletedIn(old.Topics[topic.Topic])
	})
	if left := len(reversal.Promotion.Topics) - len(topics); left > 0 {
		reversal.Promotion.Warnings = append(reversal.Promotion.Warnings, fmt.Sprintf("the opposite mirror is not asked for %d of the topics, "+
			"which one of the clusters has deleted: its hosts still copy back any that their topics.include selects", left))
	}
	if len(topics) == 0 {
		return reversal, nil
	}
	request.Destination, request.DestinationClusterID, request.Store = source, old.ClusterID, sourceStore
	outcome, err := p.startOpposite(ctx, control.Order(request).Begin(), topics)
	reversal.Hosts, reversal.Started = outcome.Hosts, make(map[string]lifecycle.State)
	for _, move := range outcome.Moves {
		reversal.Started[move.Topic] = move.From
	}
	if err != nil {
		err = fmt.Errorf("the topics are promoted, but the opposite mirror is not copying all of them; run this again once that is mended: %w", err)
	}
	return reversal, err
}

// checkReversible refuses a topic that must not be copied back.
func (p *promotion) checkReversible(ctx context.Context) error {
	for _, names := range p.snapshot.Names(p.selected...) {
		own := p.snapshot.Topics[names.Key()].Value
		if own.Mask != "" {
			return failure.MaskedCopy(string(names.Source))
		}
		if own.State != lifecycle.Stopped {
			continue
		}
		opposite, err := ledger.Open(p.sourceStore, p.sourceID).Book(p.Mirror).Topics.Get(ctx, string(names.Source))
		if err != nil {
			return fmt.Errorf("reading the opposite mirror's state: %w", err)
		}
		// To go on would copy nothing, and turn the topic that applications now use into a copy.
		if opposite.Value.Ended() && opposite.Value.Generation > own.Generation {
			return fmt.Errorf("%w: cannot reverse: topic %s is STOPPED from an earlier time, and has failed over to the source since: "+
				"run --start to copy what is new there, and reverse once it is MIRRORING", lifecycle.ErrIllegalTransition, names.Destination)
		}
	}
	return nil
}

// startOpposite hands each topic to the opposite mirror with the promotion's DENYs as its guards, and only then starts it.
// A stop of the opposite mirror can then make the topic writable again, even if no host of that mirror ever runs.
func (p *promotion) startOpposite(ctx context.Context, opposite control.Run, topics []TopicReport) (control.Outcome, error) {
	outcome, err := opposite.Create(ctx, p.Client.As(cluster.Source))
	if err != nil || p.DryRun {
		return outcome, err
	}
	// The opposite mirror's key for a topic is the name that the topic has on the old source.
	byKey := make(map[string]TopicReport)
	for _, topic := range topics {
		byKey[topic.SourceTopic] = topic
	}
	keys := slices.Sorted(maps.Keys(byKey))
	if err := parallel.Each(keys, func(key string) error {
		names := cluster.Names{Source: cluster.SourceTopic(byKey[key].Topic), Destination: cluster.DestinationTopic(key)}
		if _, err := opposite.Book().Topics.Update(ctx, key, func(row *ledger.Row[ledger.Topic]) error { return handOver(row, names) }); err != nil {
			return err
		}
		return acl.AdoptGuards(ctx, opposite.Book().ACLs, names.Destination, byKey[key].ShutOut)
	}); err != nil {
		return outcome, err
	}
	opposite.Topics = lists.Map(keys, regexp.QuoteMeta)
	return opposite.Start(ctx)
}

// handOver gives the opposite mirror a record of a topic, unless it has one from an earlier time in that direction.
func handOver(row *ledger.Row[ledger.Topic], names cluster.Names) error {
	if has := row.Value.Names(names.Key()); row.Value.KeepsName() && has != names {
		return fmt.Errorf("%w: the opposite mirror's topic %s is a copy of %s, not of %s", lifecycle.ErrTopicConflict, names.Destination, has.Source, names.Source)
	} else if row.Value.KeepsName() {
		return ledger.ErrUnchanged
	}
	if !row.Exists() {
		row.Value.State = lifecycle.Mirroring
	}
	row.Value.SetNames(names)
	row.Value.Requested, row.Value.Returns = true, row.Value.SourceName != ""
	return nil
}
