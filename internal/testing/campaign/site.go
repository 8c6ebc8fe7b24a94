package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
)

// patience bounds each wait for something that must come to pass.
const patience = 2 * time.Minute

// sourceOptions outlast every freeze. A lone broker whose session runs out can skip a
// transaction's marker, and the source then shows aborted records as committed.
var sourceOptions = kafkatest.Options{Properties: map[string]string{
	"broker.session.timeout.ms": fmt.Sprint((pastLease.most + 3*time.Second).Milliseconds()),
}}

var destinationOptions = kafkatest.Options{Brokers: 3, Properties: map[string]string{
	"min.insync.replicas":                      "2",
	"broker.session.timeout.ms":                fmt.Sprint(lease.Milliseconds()),
	"producer.id.expiration.ms":                "600000",
	"producer.id.expiration.check.interval.ms": "500",
	// Without this a broker that has had a fault would lead nothing, and its next would hit no write.
	"auto.leader.rebalance.enable":            "true",
	"leader.imbalance.check.interval.seconds": "5",
}}

// site is everything that a campaign runs.
type site struct {
	dir string
	log *log.Logger

	source, destination             *kafkatest.Cluster
	sourceClient, destinationClient *kgo.Client
	admin                           *mirror.Admin
	hosts                           []*host
	traffic                         *traffic
	load                            *load
	// consumer reads the destination all through the campaign.
	consumer *checker.Reader
	// closers run in reverse.
	closers []func() error
}

// direct gives the options of a client that passes no proxy, and soon gives up on a frozen broker.
func direct(cluster *kafkatest.Cluster) []kgo.Opt {
	return append(cluster.ClientOpts(), kgo.MetadataMinAge(250*time.Millisecond), kgo.RequestTimeoutOverhead(3*time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }))
}

func (s *site) onClose(closer func()) {
	s.closers = append(s.closers, func() error { closer(); return nil })
}

func (s *site) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = multierr.Append(err, closer())
	}
	return err
}

// open returns once three hosts share the mirror and every topic is being copied.
func (s *site) open(ctx context.Context, seed uint64) (err error) {
	if err := s.startClusters(ctx, sourceOptions, destinationOptions); err != nil {
		return err
	}
	for _, topic := range topics {
		if _, err := kadm.NewClient(s.sourceClient).CreateTopic(ctx, partitions, 1, topicConfigs[topic], topic); err != nil {
			return fmt.Errorf("create topic %s: %w", topic, err)
		}
	}
	s.load = startLoad(ctx, direct(s.source), seed)
	s.onClose(func() { s.load.cancel(); _ = s.load.writers.Wait() })
	if err := s.startHosts(); err != nil {
		return err
	}
	if err := await(ctx, "the mirror to start", s.checkStarted); err != nil {
		return err
	}
	if s.consumer, err = checker.Follow(direct(s.destination), topics); err == nil {
		s.onClose(s.consumer.Close)
	}
	return err
}

func (s *site) startClusters(ctx context.Context, source, destination kafkatest.Options) (err error) {
	var starts errgroup.Group
	starts.Go(func() (err error) { s.source, err = kafkatest.Start(ctx, source); return err })
	starts.Go(func() (err error) { s.destination, err = kafkatest.Start(ctx, destination); return err })
	err = starts.Wait()
	for _, cluster := range s.clusters() {
		s.closers = append(s.closers, cluster.Close)
	}
	if err != nil {
		return err
	}
	if s.sourceClient, err = kgo.NewClient(direct(s.source)...); err != nil {
		return err
	}
	s.onClose(s.sourceClient.Close)
	if s.destinationClient, err = kgo.NewClient(direct(s.destination)...); err != nil {
		return err
	}
	s.onClose(s.destinationClient.Close)
	return nil
}

// clusters gives those that have started, by name.
func (s *site) clusters() map[string]*kafkatest.Cluster {
	clusters := map[string]*kafkatest.Cluster{"source": s.source, "destination": s.destination}
	maps.DeleteFunc(clusters, func(_ string, cluster *kafkatest.Cluster) bool { return cluster == nil })
	return clusters
}

func (s *site) startHosts() (err error) {
	if s.admin, err = mirror.NewAdmin(mirror.Cluster(s.destination.ClientOpts()...)); err != nil {
		return err
	}
	s.onClose(s.admin.Close)
	s.traffic = &traffic{brokers: s.destination.Addrs(), writes: make(chan write)}
	for i := range hostCount {
		p := proxy.New()
		s.onClose(p.Close)
		addr, err := p.Listen(slices.Concat(s.source.Addrs(), s.destination.Addrs()), s.traffic.observer(i))
		if err != nil {
			return err
		}
		h := &host{
			order: hostOrder{Proxy: addr, Source: s.source.Addrs(), Destination: s.destination.Addrs()},
			proxy: p, logPath: filepath.Join(s.dir, fmt.Sprintf("host-%d.log", i+1)),
		}
		s.hosts, s.closers = append(s.hosts, h), append(s.closers, h.kill)
		if err := h.start(); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) checkStarted(ctx context.Context) error {
	status, err := s.admin.Describe(ctx, mirrorName)
	if err != nil {
		return err
	}
	idle := slices.ContainsFunc(status.Partitions, func(p mirror.PartitionStatus) bool { return p.State != mirror.Mirroring })
	if status.Hosts != hostCount || len(status.Partitions) != len(topics)*partitions || idle {
		return fmt.Errorf("its status is %+v", status)
	}
	details, err := kadm.NewClient(s.destinationClient).ListTopics(ctx, topics...)
	for name, detail := range details {
		s.traffic.topicIDs.Store(name, [16]byte(detail.ID))
	}
	return multierr.Append(err, details.Error())
}

func (s *site) awaitInSync(ctx context.Context) error {
	return await(ctx, "the destination's replicas", func(ctx context.Context) error {
		details, err := kadm.NewClient(s.destinationClient).ListTopicsWithInternal(ctx)
		details.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) != destinationOptions.Brokers {
				err = fmt.Errorf("%s-%d has only %v in sync", p.Topic, p.Partition, p.ISR)
			}
		})
		return err
	})
}

// await repeats a check until it passes.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; pause(ctx, 2*tick) {
		attempt, cancel := context.WithTimeout(ctx, patience/4)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

// saveBrokers kills the brokers, and moves their logs and data beside the hosts' logs.
func (s *site) saveBrokers() (err error) {
	for name, cluster := range s.clusters() {
		for _, id := range cluster.BrokerIDs() {
			_ = cluster.Kill(id) // It may be down already.
			// The brokers' directory may be on another file system, which os.Rename cannot cross.
			move := exec.Command("mv", filepath.Dir(cluster.DataDir(id)), filepath.Join(s.dir, fmt.Sprint(name, "-", id)))
			err = multierr.Append(err, move.Run())
		}
	}
	return err
}
