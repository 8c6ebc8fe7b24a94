package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/inspect/compare"
	"github.com/clustermirror/clustermirror/internal/inspect/completeness"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// survey is all that a verification learns before it reads a record.
type survey struct {
	topics              []cluster.Names
	state               ledger.Snapshot
	source, destination surveyedCluster
	masks               masking.Masks
	audits              map[string]*completeness.Finding
}

type surveyedCluster struct {
	completeness.Cluster
	configs map[string]topicconfig.Described
	extents compare.Extents
}

func (j Job) survey(ctx context.Context) (s survey, err error) {
	s.source.Client, s.destination.Client, s.masks = j.Source.Client, j.Destination.Client, j.Source.Masks
	if s.state, err = j.Book.Watch(ctx, ledger.Snapshot{}); err != nil {
		return s, err
	}
	if s.destination.Metadata, err = j.Destination.Client.DescribeAll(ctx); err != nil {
		return s, fmt.Errorf("reaching the destination: %w", err)
	}
	source, err := j.Finder.Find(ctx, s.state)
	if s.source.Metadata = source.Metadata; err != nil {
		return s, err
	}
	if id := s.source.Metadata.ClusterID; id != j.SourceClusterID {
		return s, fmt.Errorf("%w: mirror %s copies cluster %s, and the source's address leads to cluster %s: correct the address",
			lifecycle.ErrClusterChanged, j.Mirror, j.SourceClusterID, id)
	}
	if s.topics, err = narrowTopics(scope.Expected(s.state, source), j.Patterns); err != nil {
		return s, err
	}

	// A host may be copying. With the destination's ends read first, the offset map and the source's ends cover all below them.
	s.destination.measure(ctx, j.Destination, s.topics)
	if s.state, err = j.Book.Read(ctx, s.state); err != nil {
		return s, err
	}
	s.source.measure(ctx, j.Source, s.topics)
	ready := lists.Filter(lists.Map(s.topics, cluster.Names.Key), func(key string) bool { return s.state.Topics[key].Value.Ready })
	auditor := completeness.Auditor{Source: s.source.Cluster, Destination: s.destination.Cluster, State: s.state, Pages: j.Book.Pages}
	s.audits = auditor.Audit(ctx, auditor.Intact(ready))
	return s, ctx.Err()
}

func (c *surveyedCluster) measure(ctx context.Context, logs compare.Cluster, topics []cluster.Names) {
	topics = slices.DeleteFunc(slices.Clone(topics), func(names cluster.Names) bool { return len(c.Metadata.Topics[names.Key()].Logs) == 0 })
	c.configs = topicconfig.Describe(ctx, c.Client, topics)
	c.extents = logs.Extents(ctx, topics...)
}

// narrowTopics keeps the topics that match. It refuses a pattern that matches nothing, so that a misspelt topic does not pass.
func narrowTopics(topics []cluster.Names, expressions []string) ([]cluster.Names, error) {
	if len(topics) == 0 {
		return nil, errors.New("the mirror has no topics to verify")
	}
	wanted, err := pattern.Compile(expressions)
	if err != nil || len(expressions) == 0 {
		return topics, err
	}
	for i, expression := range expressions {
		if !slices.ContainsFunc(topics, func(names cluster.Names) bool { return wanted[i].MatchString(names.Key()) }) {
			return nil, fmt.Errorf("none of the mirror's topics matches %q as a whole, by its name on the destination", expression)
		}
	}
	return slices.DeleteFunc(topics, func(names cluster.Names) bool { return !wanted.Match(names.Key()) }), nil
}

// partitions covers every partition that either cluster or the mirror's state knows of. It does no I/O.
func (s survey) partitions(now time.Time) (partitions []*Partition) {
	reported := s.state.Reported(now)
	for _, names := range s.topics {
		key := names.Key()
		source, destination := s.source.Metadata.Topics[key], s.destination.Metadata.Topics[key]
		for partition := range max(1, s.state.Topics[key].Value.Partitions, int32(len(source.Logs)), int32(len(destination.Logs))) {
			p := &Partition{TopicPartition: lifecycle.TopicPartition{Topic: key, Partition: partition}, Source: names.Source}
			p.comparison, p.Err = s.comparison(p.TopicPartition, now)
			if failed := status.Of(s.state, p.TopicPartition, reported[p.TopicPartition]).Failure; failed != nil {
				p.Err = failed
			}
			if audit := s.audits[key]; audit != nil && p.Err == nil {
				p.Missing, p.Err = audit.Lacking()[partition], incompleteness(audit, partition)
			}
			partitions = append(partitions, p)
		}
	}
	return partitions
}

func incompleteness(audit *completeness.Finding, partition int32) error {
	if missing := audit.Lacking()[partition]; missing.Len() > 0 {
		return fmt.Errorf("%w: the destination has dropped records within offsets %s. To mend that, %s",
			completeness.ErrRecordsMissing, missing, completeness.Remedy)
	}
	return cmp.Or(audit.Errs[partition], audit.ConfigErr)
}

var errUnclean = errors.New("its history is still being copied, and holds tombstones that the destination's cleaner has yet to remove: verify it once it is MIRRORING")

var errUnprepared = errors.New("the mirror has not set this partition up on the destination: run a host, and look at the mirror's status")

// comparison says what to compare in a partition, or why it cannot be compared.
func (s survey) comparison(tp lifecycle.TopicPartition, now time.Time) (*compare.Job, error) {
	topic, stored := s.state.Topics[tp.Topic], s.state.Partition(tp)
	switch err := cmp.Or(topic.Err, stored.Err); {
	case err != nil:
		return nil, err
	case !topic.Value.Ready || s.state.Stored(tp).Value.Join != nil && stored.Value.Failure == nil:
		return nil, errUnprepared
	}
	if err := s.masks.Check(topic.Value.Names(tp.Topic), tp.Partition, topic.Value.Mask); err != nil {
		return nil, err
	}
	if stored.Value.Unclean() && !topic.Value.Ended() && stored.Value.Failure == nil {
		return nil, errUnclean
	}
	if err := cmp.Or(s.source.intact(tp, topic.Value.SourceID), s.destination.intact(tp, topic.Value.DestinationID)); err != nil {
		return nil, err
	}
	if int(tp.Partition) >= len(s.source.Metadata.Topics[tp.Topic].Logs) {
		return nil, fmt.Errorf("%w: the source has no such partition", lifecycle.ErrDiverged)
	}
	if tp.Partition >= topic.Value.Partitions {
		return nil, errUnprepared
	}
	source, sourceErr := s.source.extents.Side(tp, stored.Value.SourceStranded, false)
	destination, destinationErr := s.destination.extents.Side(tp, stored.Value.Stranded, stored.Value.Adopted)
	if err := cmp.Or(sourceErr, destinationErr); err != nil {
		return nil, err
	}
	// Filler is left out: the source has no such records, and the copy is about to trim them.
	destination.Start = max(destination.Start, min(stored.Value.FillTo, destination.End))
	stranded := source.Count(stored.Value.SourceStranded) + destination.Count(stored.Value.Stranded)
	job := &compare.Job{
		Source: source, Destination: destination, Map: stored.Value.Segments, Masked: topic.Value.Mask != "",
		Lost: stored.Value.Lost, Stranded: stranded, Translated: topic.Value.Translated || destination.End < stored.Value.Packing.Horizon, Start: topic.Value.Start(tp.Partition),
	}
	// Only the source's configs excuse a missing record. One that the destination alone has compacted away is lost to a failover.
	job.Compacted, job.TombstonesExpire = cleaning(now, s.source.configs[tp.Topic].Config, topicconfig.Load(topic.Value.Settings.Source))
	return job, nil
}

// intact checks that the cluster still has the topic that the mirror knows, and shows its configs.
func (c surveyedCluster) intact(tp lifecycle.TopicPartition, id cluster.TopicID) error {
	topic, listed := c.Metadata.Topics[tp.Topic]
	switch {
	case !listed || errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return failure.Deleted(tp, c.Client.Side)
	case id.Replaced(topic.ID):
		return failure.Recreated(tp, c.Client.Side, id, topic.ID)
	}
	if err := cmp.Or(topic.Err, c.configs[tp.Topic].Err); err != nil {
		return fmt.Errorf("describing the topic on the %s: %w", c.Client.Side, err)
	}
	return nil
}

// cleaning reports whether any of the configs compacts a topic, and up to which timestamp tombstones may be gone.
func cleaning(now time.Time, configs ...topicconfig.Config) (compacted bool, tombstonesExpire time.Time) {
	for _, config := range configs {
		if !config.Compacts() {
			continue
		}
		expire := time.UnixMilli(max(-1, now.UnixMilli()-config.Number("delete.retention.ms")))
		if !compacted || expire.After(tombstonesExpire) {
			compacted, tombstonesExpire = true, expire
		}
	}
	return compacted, tombstonesExpire
}
