package clustermirror_test

import (
	"context"
	"log/slog"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/pgstore"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/command"
	"github.com/clustermirror/clustermirror/mirror/metrics"
	"github.com/clustermirror/clustermirror/mirror/otelmetrics"
	"github.com/clustermirror/clustermirror/mirror/properties"
	"github.com/clustermirror/clustermirror/mirror/properties/kerberos"
	"github.com/clustermirror/clustermirror/mirror/properties/mskiam"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// This is the manual's code that no Example or example program has. Only its test is run, and TestTheManualsCodeCompiles holds the pages against it.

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

var _ = func(t *testing.T, url string) {
	open := func(ctx context.Context) (coordinator.Store, func(), error) {
		store, err := pgstore.Open(ctx, url) // a new handle on the same data each time
		if err != nil {
			return nil, nil, err
		}
		return store, store.Close, nil
	}
	storetest.Run(t, open)
	storetest.Run(t, storetest.RequireChanges(open))
}

var _ = runOnPostgres

func runOnPostgres(ctx context.Context, source, destination mirror.ClusterConfig) error {
	store, err := pgstore.Open(ctx, "postgres://mirror@db.west/mirrors")
	if err != nil {
		return err
	}
	defer store.Close()
	// An admin takes the same option: mirror.NewAdmin(destination, mirror.WithStore(store))
	m, err := mirror.New("dr", source, destination, mirror.WithStore(store))
	if err != nil {
		return err
	}
	return m.Run(ctx)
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

var _ = monitoring

func monitoring(m *mirror.Mirror) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(m))
	probe := func(check func() error) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		}
	}
	routes := http.NewServeMux()
	routes.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("/healthz", probe(m.Live))
	routes.Handle("/readyz", probe(m.Ready))
	return routes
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
