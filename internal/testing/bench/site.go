package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// Every broker has these listeners beside its plain one, so that their trials run on brokers that are warm.
const (
	tlsListener = "TLS"
	// slowListener is advertised through a proxy that adds a round trip of answerTime.
	slowListener = "SLOW"
	answerTime   = 20 * time.Millisecond
)

// site is a cluster with a client.
type site struct {
	kafka  *kafkatest.Cluster
	client cluster.Client
	lines  []*proxy.DelayLine
}

// layout is the shape of a cluster.
type layout struct {
	brokers int16
	// replicationTime is the round trip that a proxy adds between brokers, or 0 for no proxy.
	replicationTime time.Duration
}

func startSite(ctx context.Context, l layout, keyStore string) (s site, err error) {
	roundTrips := map[string]time.Duration{slowListener: answerTime, kafkatest.InternalListener: l.replicationTime}
	advertise := func(listener, addr string) (string, error) {
		if roundTrips[listener] == 0 {
			return addr, nil
		}
		line, err := proxy.StartDelayLine(addr, roundTrips[listener])
		if err != nil {
			return "", err
		}
		s.lines = append(s.lines, line)
		return line.Addr(), nil
	}
	listeners := map[string]kafkatest.Listener{tlsListener: {Protocol: kafkatest.SSL, KeyStore: keyStore}, slowListener: {Protocol: kafkatest.Plaintext}}
	s.kafka, err = kafkatest.Start(ctx, kafkatest.Options{Brokers: int(l.brokers), Tuned: true, Listeners: listeners, Advertise: advertise, Properties: map[string]string{
		// A deleted copy goes at once, so that the disk does not write it out during the next run.
		"log.segment.delete.delay.ms": "0",
		// These are Kafka's defaults, which the test clusters lower.
		"num.network.threads": "3", "num.io.threads": "8", "broker.heartbeat.interval.ms": "2000", "broker.session.timeout.ms": "9000",
		"log.index.size.max.bytes": "10485760", "log.cleaner.backoff.ms": "15000", "producer.id.expiration.check.interval.ms": "600000",
	}})
	if err == nil {
		s.client, err = cluster.Dial(cluster.Destination, s.kafka.ClientOpts())
	}
	if err != nil {
		s.close()
		return site{}, err
	}
	return s, nil
}

func (s site) close() {
	if s.client.Client != nil {
		s.client.Close()
	}
	if s.kafka != nil {
		if err := s.kafka.Close(); err != nil {
			log.Printf("stopping a cluster: %v", err)
		}
	}
	for _, line := range s.lines {
		line.Close()
	}
}

func (s site) processes() (pids []int) {
	for _, broker := range s.kafka.BrokerIDs() {
		pids = append(pids, s.kafka.PID(broker))
	}
	return pids
}

func (s site) producer(w workload, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(s.kafka.ClientOpts(), options,
		[]kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), w.Codec.option(), kgo.ProducerBatchMaxBytes(w.BatchBytes)})...)
}

// createTopic returns once every partition serves. The topic may exist.
func (s site) createTopic(ctx context.Context, name string, partitions int32, configs map[string]*string) error {
	if _, err := kadm.NewClient(s.client.Client).CreateTopic(ctx, partitions, -1, configs, name); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	return retry.Forever(ctx, func() error {
		logs, err := logsOf(ctx, s.client, name)
		if err == nil {
			_, err = total(s.client.HighWatermarks(ctx, logs...))
		}
		return err
	}, nil)
}

// deleteTopic returns once the topic is gone, if it ever existed.
func (s site) deleteTopic(ctx context.Context, name string) error {
	if _, err := kadm.NewClient(s.client.Client).DeleteTopic(ctx, name); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	return retry.Forever(ctx, func() error {
		metadata, err := s.client.Describe(ctx, cluster.Alike(name))
		if err == nil && metadata.Topics[name].Err == nil {
			return fmt.Errorf("%s still shows", name)
		}
		return err
	}, nil)
}

func logsOf(ctx context.Context, client cluster.Client, name string) ([]cluster.Log, error) {
	metadata, err := client.Describe(ctx, cluster.Alike(name))
	if logs := metadata.Topics[name].Logs; len(logs) > 0 {
		return logs, err
	}
	return nil, fmt.Errorf("topic %s does not show: %w", name, cluster.OrNoAnswer(err))
}

// total adds up the answers, or gives one of their errors.
func total(answers cluster.Offsets) (sum int64, _ error) {
	for tp, answer := range answers {
		if answer.Err != nil {
			return 0, fmt.Errorf("partition %s: %w", tp, answer.Err)
		}
		sum += answer.Offset
	}
	return sum, nil
}
