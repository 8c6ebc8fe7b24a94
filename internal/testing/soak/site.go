package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

// patience is how long any one step may take. It covers a broker's restart on a busy machine.
const patience = 5 * time.Minute

// site is one cluster, with ordinary clients.
type site struct {
	cluster *kafkatest.Cluster
	admin   *kadm.Client
}

func (s *site) start(ctx context.Context) (err error) {
	s.cluster, err = kafkatest.Start(ctx, kafkatest.Options{Properties: map[string]string{
		"log.retention.check.interval.ms": "10000", "log.cleaner.backoff.ms": "5000", "log.segment.delete.delay.ms": "1000",
	}})
	if err != nil {
		return err
	}
	client, err := s.dial()
	if err == nil {
		s.admin = kadm.NewClient(client)
	}
	return err
}

func (s *site) close() error {
	if s.admin != nil {
		s.admin.Close()
	}
	if s.cluster == nil {
		return nil
	}
	return s.cluster.Close()
}

func (s *site) dial(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(s.cluster.ClientOpts(), []kgo.Opt{kgo.MetadataMinAge(250 * time.Millisecond)}, options)...)
}

// stableEnds gives, by partition, the offset below which every transaction is decided.
func (s *site) stableEnds(ctx context.Context, topic string, partitions int) (ends []int64, err error) {
	err = await(ctx, "list the ends of "+topic, func(ctx context.Context) error {
		listed, err := s.admin.ListCommittedOffsets(ctx, topic)
		if err != nil {
			return err
		}
		if len(listed[topic]) != partitions {
			return fmt.Errorf("it has %d partitions, and should have %d", len(listed[topic]), partitions)
		}
		ends = make([]int64, partitions)
		listed.Each(func(o kadm.ListedOffset) { ends[max(0, o.Partition)] = o.Offset })
		return listed.Error()
	})
	return ends, err
}

// consume hands visit the records and markers of one partition from an offset on, until visit has had enough.
func (s *site) consume(ctx context.Context, topic string, partition int, from int64, isolation kgo.IsolationLevel, visit func(*kgo.Record) (more bool)) error {
	consumer, err := s.dial(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {int32(partition): kgo.NewOffset().At(from)}}),
		kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(), kgo.FetchMaxWait(500*time.Millisecond))
	if err != nil {
		return err
	}
	defer consumer.Close()
	return await(ctx, fmt.Sprintf("read %s-%d from offset %d", topic, partition, from), func(ctx context.Context) error {
		for {
			fetches := consumer.PollFetches(ctx)
			for record := range fetches.RecordsAll() {
				if !visit(record) {
					return nil
				}
			}
			if err := fetches.Err(); err != nil {
				return err
			}
		}
	})
}

// await tries until it succeeds, or patience runs out.
func await(ctx context.Context, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if pause(ctx, 500*time.Millisecond); ctx.Err() != nil {
			return fmt.Errorf("could not %s: %w", what, err)
		}
	}
}

func pause(ctx context.Context, period time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(period):
	}
}
