package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/kafkatest"
	"github.com/clustermirror/clustermirror/internal/retry"
)

// site is a broker with a client.
type site struct {
	kafka  *kafkatest.Cluster
	client cluster.Client
}

func startSite(ctx context.Context) (site, error) {
	// A deleted copy goes at once, so that the disk does not write it out during the next run.
	kafka, err := kafkatest.Start(ctx, kafkatest.Options{Tuned: true, Properties: map[string]string{"log.segment.delete.delay.ms": "0"}})
	if err != nil {
		return site{}, err
	}
	client, err := cluster.Dial(kafka.ClientOpts())
	if err != nil {
		return site{}, errors.Join(err, kafka.Close())
	}
	return site{kafka, client}, nil
}

func (s site) close() {
	s.client.Close()
	if err := s.kafka.Close(); err != nil {
		log.Printf("stopping a broker: %v", err)
	}
}

// createTopic returns once every partition serves.
func (s site) createTopic(ctx context.Context, w workload) error {
	if _, err := kadm.NewClient(s.client.Client).CreateTopic(ctx, w.Partitions, 1, nil, w.Name); err != nil {
		return err
	}
	return retry.Forever(ctx, func() error {
		metadata, err := s.client.Describe(ctx, w.Name)
		logs := metadata.Topics[w.Name].Logs
		if len(logs) != int(w.Partitions) {
			return fmt.Errorf("%s does not show yet: %w", w.Name, cluster.OrNoAnswer(err))
		}
		for _, end := range s.client.HighWatermarks(ctx, logs...) {
			err = errors.Join(err, end.Err)
		}
		return err
	}, nil)
}

// deleteTopic returns once the topic is gone, if it ever existed.
func (s site) deleteTopic(ctx context.Context, topic string) error {
	if _, err := kadm.NewClient(s.client.Client).DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	return retry.Forever(ctx, func() error {
		metadata, err := s.client.Describe(ctx, topic)
		if err == nil && metadata.Topics[topic].Err == nil {
			return fmt.Errorf("%s still shows", topic)
		}
		return err
	}, nil)
}
