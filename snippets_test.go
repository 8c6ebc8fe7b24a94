package clustermirror_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/fetch/pooltest"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/command"
	"github.com/clustermirror/clustermirror/mirror/otelmetrics"
	"github.com/clustermirror/clustermirror/mirror/properties"
	"github.com/clustermirror/clustermirror/mirror/properties/kerberos"
	"github.com/clustermirror/clustermirror/mirror/properties/mskiam"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// This is the manual's code. Only its test is run, and TestTheManualsCodeCompiles holds the pages against it.

var _ = runMirror

func runMirror(ctx context.Context) error {
	source := mirror.Cluster(kgo.SeedBrokers("east:9092")) // any franz-go option: TLS, SASL, dialers
	destination := mirror.Cluster(kgo.SeedBrokers("west:9092"))

	m, err := mirror.New("dr", source, destination,
		mirror.WithTopics("orders.*"),
		mirror.WithLogger(slog.Default()),
	)
	if err != nil {
		return err
	}
	// Run this in as many processes as you like: they share the partitions.
	// It returns when ctx ends, with everything that it started stopped.
	return m.Run(ctx)
}

var _ = func() (*properties.File, error) {
	file, err := properties.Load("client.properties", properties.WithLogins(mskiam.Login(), kerberos.Login()))
	return file, err
}

var _ = func(t *testing.T, Open func(context.Context, string) (*coordinator.TopicStore, error), url string) {
	storetest.Run(t, func(ctx context.Context) (coordinator.Store, func(), error) {
		store, err := Open(ctx, url) // a new handle on the same data each time
		if err != nil {
			return nil, nil, err
		}
		return store, store.Close, nil
	})
}

var _ = func(source, destination mirror.ClusterConfig, store coordinator.Store) (*mirror.Mirror, error) {
	m, err := mirror.New("dr", source, destination, mirror.WithStore(store))
	return m, err
}

var _ = func(destination mirror.ClusterConfig, store coordinator.Store) (*mirror.Admin, error) {
	admin, err := mirror.NewAdmin(destination, mirror.WithStore(store))
	return admin, err
}

func TestBillingGoesOnAfterADisaster(t *testing.T) {
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	east.Consume("billing", "orders", 2)
	testkit.Start(t, "dr", east, west).Sync()

	east.Down()
	if _, err := west.Admin().Stop(t.Context(), "dr"); err != nil {
		t.Fatal(err)
	}
	west.Write("orders", "d")
	if got := west.Consume("billing", "orders", 2).String(); got != "c@2 d@3" {
		t.Errorf("billing has read %s", got)
	}
}

func observe(provider metric.MeterProvider, m *mirror.Mirror) (metric.Registration, error) {
	return otelmetrics.Register(provider, m, otelmetrics.PerPartition())
}

var _ = observe

func follow(m *mirror.Mirror, teams []string) error {
	return m.SetFilters(mirror.WithTopics(teams...), mirror.WithoutGroups("console-.*"))
}

var withoutCards = mirror.WithMasks(mirror.Mask{
	Topics:  []string{"payments"},
	Version: "1",
	Apply: func(record *kgo.Record) (keep bool, err error) {
		record.Headers = nil
		return string(record.Key) != "test", nil
	},
})

type timed struct{ inner metasync.Synchronizer }

func (t timed) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	defer func(began time.Time) { round.Logger.Info("synced", "took", time.Since(began)) }(time.Now())
	return t.inner.Sync(ctx, round)
}

var timedGroups = mirror.WithSyncWrapper(mirror.SyncGroups, func(inner metasync.Synchronizer) metasync.Synchronizer { return timed{inner} })

type fromCatalogue struct {
	topics func(context.Context) ([]string, error)
}

func (c fromCatalogue) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	topics, err := c.topics(ctx)
	if err != nil {
		return metasync.Report{}, err
	}
	return round.Admit(ctx, topics...)
}

var _ = []any{follow, withoutCards, timedGroups, metasync.Synchronizer(fromCatalogue{})}

var _ = copyPartition

func copyPartition(ctx context.Context, config fetch.Config, task fetch.Task, c *fetch.Copy) error {
	producer, err := kgo.NewClient(append(slices.Clone(config.Destination),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected())...)
	if err != nil {
		return err
	}
	defer producer.Close()
	offset, err := c.Resume(ctx, producer)
	if err != nil {
		return err
	}
	from := map[string]map[int32]kgo.Offset{cmp.Or(task.SourceTopic, task.Topic): {task.Partition: kgo.NewOffset().At(offset)}}
	consumer, err := kgo.NewClient(append(slices.Clone(config.Source),
		kgo.ConsumePartitions(from), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		poll, cancel := context.WithTimeout(ctx, time.Second)
		fetches := consumer.PollFetches(poll)
		cancel()
		if err := fetches.Err(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if err := c.Write(ctx, fetches.Records()); err != nil {
			return err
		}
	}
}

var NewPool = fetch.NewPool

var _ = func(t *testing.T) {
	pooltest.Run(t, NewPool)
}

var _ = main

var Open func(context.Context, string) (*coordinator.TopicStore, error)

func main() {
	command.Main(command.WithStore("consul", Open), command.WithDefaultStore("consul://state.internal/mirrors"))
}

var _ = runAll

func runAll(ctx context.Context, teams []string) error {
	shared, err := mirror.NewShared(256 << 20) // the memory for all of them
	if err != nil {
		return err
	}
	shared.SetRateLimit(100 << 20)
	// Make each cluster's value once: only mirrors with the same value share clients.
	east, west := mirror.Cluster(kgo.SeedBrokers("east:9092")), mirror.Cluster(kgo.SeedBrokers("west:9092"))

	var running errgroup.Group
	for _, team := range teams {
		running.Go(func() error {
			m, err := mirror.New(team, east, west, mirror.WithShared(shared), mirror.WithTopics(team+"-.*"))
			if err != nil {
				return err
			}
			return m.Run(ctx)
		})
	}
	return running.Wait()
}
