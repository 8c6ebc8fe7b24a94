package failover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// describe asks one broker while the promotion only waits, and every broker once it may act: a deposed leader gives an old end.
func (p *promotion) describe(ctx context.Context, client cluster.Client) (cluster.Latest, error) {
	if p.deciding {
		return client.DescribeLatest(ctx, p.snapshot.Names(p.pending...)...)
	}
	metadata, err := client.Describe(ctx, p.snapshot.Names(p.pending...)...)
	return cluster.Latest{Metadata: metadata}, err
}

// sourceLogs gives the source's logs, or an error if the cluster or a topic is not the one that was mirrored.
func (p *promotion) sourceLogs(ctx context.Context) ([]cluster.Log, error) {
	metadata, err := p.describe(ctx, p.source)
	if err != nil {
		return nil, fmt.Errorf("reaching the source (if it is lost, fail over with --stop): %w", err)
	}
	if metadata.ClusterID != p.sourceID {
		return nil, fmt.Errorf("%w: the mirror's source is cluster %s, and the address given for the source leads to %s: correct that address",
			lifecycle.ErrClusterChanged, p.sourceID, metadata.ClusterID)
	}
	p.unconfirmed = metadata.Unconfirmed
	var logs []cluster.Log
	for _, name := range p.pending {
		topic := metadata.Topics[name]
		if topic.Err == nil && p.snapshot.Topics[name].Value.SourceID.Replaced(topic.ID) {
			topic.Err = lifecycle.ErrTopicRecreated
		}
		if topic.Err != nil {
			return nil, fmt.Errorf("topic %s on the source: %w", p.snapshot.Names(name)[0].Source, topic.Err)
		}
		logs = append(logs, topic.Logs...)
	}
	return logs, nil
}

// dropDeleted stops draining the topics that the source has deleted, which would hold up the others, and lists them.
func (p *promotion) dropDeleted(ctx context.Context) (deleted []string, err error) {
	unknown := func(metadata cluster.Metadata) []string {
		return slices.DeleteFunc(slices.Clone(p.pending), func(name string) bool {
			topic, now := p.snapshot.Topics[name].Value, metadata.Topics[name]
			// A topic that was created again has records that nobody copied. It stays in, and fails the promotion, until an operator stops it.
			return metadata.ClusterID != p.sourceID || !topic.DeletedIn(now) || now.Err == nil && !topic.Ended()
		})
	}
	// An error is dropped here, since the next look at the source meets the fault again and explains it.
	if metadata, err := p.source.Describe(ctx, p.snapshot.Names(p.pending...)...); err != nil || len(unknown(metadata)) == 0 {
		return nil, nil
	}
	latest, err := p.source.DescribeLatest(ctx, p.snapshot.Names(p.pending...)...)
	if err != nil || latest.Unconfirmed {
		return nil, err
	}
	deleted = unknown(latest.Metadata)
	p.pending = slices.DeleteFunc(p.pending, func(name string) bool { return lists.Has(deleted, name) })
	return deleted, nil
}

// sourceEnds gives the logs' true ends, which cover what was acknowledged with acks=1, or else their high watermarks.
func (p *promotion) sourceEnds(ctx context.Context, logs []cluster.Log) cluster.Offsets {
	answers := p.source.Ends(ctx, logs...)
	for _, answer := range answers {
		if errors.Is(answer.Err, kerr.ClusterAuthorizationFailed) || errors.Is(answer.Err, kerr.UnsupportedVersion) {
			return p.source.HighWatermarks(ctx, logs...)
		}
	}
	return answers
}

// openTransactions fails if a transaction includes a promoted topic. The logs' ends do not show a transaction that has
// written nothing yet. Sources before Kafka 3.0 cannot be asked, and later ones list only what the principal may describe.
func (p *promotion) openTransactions(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	if supported, err := p.source.Supports(ctx, kmsg.ListTransactions); err != nil || !supported {
		return err
	}
	admin := kadm.NewClient(p.source.Client)
	open, err := admin.ListTransactions(ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"})
	if err != nil || len(open) == 0 {
		return err
	}
	described, err := admin.DescribeTransactions(ctx, open.TransactionalIDs()...)
	for _, transaction := range described {
		for _, topic := range p.snapshot.Names(p.pending...) {
			if _, included := transaction.Topics[string(topic.Source)]; included {
				return fmt.Errorf("transaction %q is open on the source's topic %s: stop its producer, and let it end or time out", transaction.TxnID, topic.Source)
			}
		}
	}
	return err
}

// groupWarnings names the groups that read a promoted topic and will go on committing on the source.
func (p *promotion) groupWarnings(ctx context.Context) (warnings []string) {
	listed, err := groups.List(ctx, p.source)
	if err != nil {
		warnings = append(warnings, "not all of the source's groups could be listed: "+err.Error())
	}
	positions, keys := groups.Fetch(ctx, p.source, listed), p.snapshot.Keys()
	for _, name := range slices.Sorted(maps.Keys(positions)) {
		reads, others := false, make(map[string]bool)
		for tp := range positions[name].Commits {
			if key := string(keys[cluster.SourceTopic(tp.Topic)]); lists.Has(p.pending, key) {
				reads = true
			} else if !p.snapshot.Topics[key].Value.Ended() {
				others[tp.Topic] = true
			}
		}
		if reads && listed[name].Active {
			warnings = append(warnings, fmt.Sprintf("group %q is still active on the source, and what it commits from now on does not follow: stop its consumers there", name))
		}
		if reads && len(others) > 0 {
			warnings = append(warnings, fmt.Sprintf("group %q also reads topics that are not promoted: %v", name, slices.Sorted(maps.Keys(others))))
		}
	}
	return warnings
}
