package main

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

// examine ends the load, waits for the copy and judges it.
func (s *site) examine(ctx context.Context, injected []*injection) (r report, err error) {
	s.log.Print("waiting for the copy to catch up")
	ctx, cancel := context.WithTimeout(ctx, 4*patience)
	defer cancel()
	if err := s.load.finish(ctx); err != nil {
		return r, err
	}
	r = report{injected: injected, aborted: len(s.load.aborted), leaderOnly: s.traffic.leaderOnly.Load()}
	r.unsettled = await(ctx, "the copy to catch up", s.checkCaughtUp)
	if r.halts, err = s.halts(ctx, injected); err != nil {
		return r, err
	}

	source, _, err := readAll(ctx, s.source, s.sourceClient)
	if err != nil {
		return r, fmt.Errorf("reading the source: %w", err)
	}
	truth, err := checker.Establish(checker.Evidence{
		Acknowledged: s.load.acknowledged, Aborted: s.load.aborted, Source: source,
		Compacted: map[string]time.Duration{compactedTopic: tombstoneRetention},
	})
	if err != nil {
		return r, err
	}
	copied, ends, err := readAll(ctx, s.destination, s.destinationClient)
	if err != nil {
		return r, fmt.Errorf("reading the destination: %w", err)
	}
	consumed, err := s.consumer.Until(ctx, ends)
	if err != nil {
		return r, fmt.Errorf("following the destination: %w", err)
	}
	now := time.Now()
	r.records, r.source, r.afterwards, r.live = truth.Len(), truth.Check(source, now), truth.Check(copied, now), truth.Check(consumed, now)
	r.unsettled = multierr.Append(r.unsettled, await(ctx, "the destination to forget the producers of month-old data", s.checkForgotten))
	return r, nil
}

func (s *site) checkCaughtUp(ctx context.Context) error {
	source, sourceErr := checker.ListEnds(ctx, s.sourceClient, topics)
	destination, destinationErr := checker.ListEnds(ctx, s.destinationClient, topics)
	if err := multierr.Append(sourceErr, destinationErr); err != nil {
		return err
	}
	if !maps.Equal(source, destination) {
		return fmt.Errorf("the source ends at %v and the destination at %v", source, destination)
	}
	status, err := s.admin.Describe(ctx, mirrorName)
	if err == nil && (!status.CaughtUp() || status.Hosts != hostCount) {
		err = fmt.Errorf("the logs end alike, but the status is %+v", status)
	}
	return err
}

// checkForgotten proves that the month-old data has had no protection from sequence numbers.
func (s *site) checkForgotten(ctx context.Context) error {
	described, err := kadm.NewClient(s.destinationClient).DescribeProducers(ctx, kadm.TopicsSet{monthOldTopic: nil})
	found := described.SortedPartitions()
	if err == nil && len(found) != partitions {
		err = fmt.Errorf("%d partitions were described", len(found))
	}
	for _, p := range found {
		if err = multierr.Append(err, p.Err); len(p.ActiveProducers) > 0 {
			err = fmt.Errorf("partition %d still has one", p.Partition)
		}
	}
	return err
}

func readAll(ctx context.Context, cluster *kafkatest.Cluster, client *kgo.Client) (_ []checker.Record, ends checker.Ends, _ error) {
	if err := await(ctx, "the ends", func(ctx context.Context) (err error) {
		ends, err = checker.ListEnds(ctx, client, topics)
		return err
	}); err != nil {
		return nil, nil, err
	}
	reader, err := checker.Follow(direct(cluster), topics)
	if err != nil {
		return nil, nil, err
	}
	defer reader.Close()
	records, err := reader.Until(ctx, ends)
	return records, ends, err
}
