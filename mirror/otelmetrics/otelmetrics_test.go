package otelmetrics_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/promise"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/metrics"
	"github.com/clustermirror/clustermirror/mirror/otelmetrics"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// collect gives each data point by its name and attributes, and each instrument as it is promised.
func collect(t *testing.T, reader sdk.Reader) (points map[string]float64, instruments []string) {
	var collected metricdata.ResourceMetrics
	mirrortest.Must(t, "collect", reader.Collect(t.Context(), &collected))
	points = make(map[string]float64)
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(kind string, attributes attribute.Set, value float64) {
				var keys []string
				for _, pair := range attributes.ToSlice() {
					keys = append(keys, string(pair.Key))
				}
				points[m.Name+" "+attributes.Encoded(attribute.DefaultEncoder())] = value
				instruments = append(instruments, fmt.Sprintf("%s{%s} %s %q", m.Name, strings.Join(keys, ","), kind, m.Unit))
			}
			switch data := m.Data.(type) {
			case metricdata.Gauge[float64]:
				for _, point := range data.DataPoints {
					add("gauge", point.Attributes, point.Value)
				}
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					add("counter", point.Attributes, float64(point.Value))
				}
			}
		}
	}
	return points, slices.Compact(slices.Sorted(slices.Values(instruments)))
}

// scrape gives Prometheus's samples under the names that OpenTelemetry should have.
func scrape(t *testing.T, m *mirror.Mirror) map[string]float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(m, metrics.PerPartition()))
	families, err := registry.Gather()
	mirrortest.Must(t, "scrape", err)
	samples := make(map[string]float64)
	for _, family := range families {
		name := strings.Replace(strings.TrimSuffix(family.GetName(), "_total"), "_", ".", 1)
		for _, sample := range family.GetMetric() {
			var labels []string
			for _, label := range sample.GetLabel() {
				labels = append(labels, label.GetName()+"="+label.GetValue())
			}
			samples[name+" "+strings.Join(labels, ",")] = sample.GetGauge().GetValue() + sample.GetCounter().GetValue()
		}
	}
	return samples
}

func TestPromisedNamesAndTheSameSamplesAsPrometheus(t *testing.T) {
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	host := testkit.Start(t, "dr", east, west, mirror.WithAtomicTopics("orders"), mirror.WithBatchMerging(false))
	reader := sdk.NewManualReader()
	_, err := otelmetrics.Register(sdk.NewMeterProvider(sdk.WithReader(reader)), host.Mirror, otelmetrics.PerPartition())
	mirrortest.Must(t, "register", err)
	host.Sync()

	var instruments []string
	testkit.Eventually(t, func() error {
		var points map[string]float64
		points, instruments = collect(t, reader)
		for _, late := range []string{"recovery_point_timestamp_seconds", "transactions_whole", "lag_seconds"} {
			if _, has := points["clustermirror."+late+" mirror=dr"]; !has {
				return errors.New("there is no " + late)
			}
		}
		samples := scrape(t, host.Mirror)
		for name := range points {
			// These move with the clock.
			if _, both := samples[name]; both && strings.Contains(name, "_seconds") {
				samples[name] = points[name]
			}
		}
		if !maps.Equal(points, samples) || points["clustermirror.topic_written_records mirror=dr,route=pass-through,topic=orders"] != 3 {
			return fmt.Errorf("OpenTelemetry has\n%v\nand Prometheus\n%v", points, samples)
		}
		return nil
	})
	promise.Keep(t, "testdata/promised.txt", instruments)
}

func TestMirrorsComeAndGoAndAnUnknownLagIsAbsent(t *testing.T) {
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a")
	running := testkit.Start(t, "running", east, west)
	idle, err := mirror.New("idle", east.Config(), west.Config())
	mirrortest.Must(t, "make a mirror", err)
	reader := sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	_, err = otelmetrics.Register(provider, running.Mirror)
	mirrortest.Must(t, "register", err)
	registration, err := otelmetrics.Register(provider, idle)
	mirrortest.Must(t, "register", err)
	await := func(want map[string]bool) {
		t.Helper()
		testkit.Eventually(t, func() error {
			points, _ := collect(t, reader)
			for name, wanted := range want {
				if _, has := points["clustermirror."+name]; has != wanted {
					return fmt.Errorf("that there is %s is %t", name, has)
				}
			}
			return nil
		})
	}
	await(map[string]bool{
		"lag_offsets mirror=running": true, "ready mirror=idle": true, "copy_errors mirror=idle": true, "lag_offsets mirror=idle": false,
		"topic_copy_errors mirror=running,topic=orders": false,
	})

	mirrortest.Must(t, "unregister", registration.Unregister())
	east.Down()
	await(map[string]bool{"lag_offsets mirror=running": false, "ready mirror=running": true, "ready mirror=idle": false, "copy_errors mirror=idle": false})

	if _, err := otelmetrics.Register(noop.NewMeterProvider(), idle); err != nil {
		t.Errorf("with a provider that does nothing: %v", err)
	}
	if _, err := otelmetrics.Register(nil, idle); !errors.Is(err, mirror.ErrInvalid) {
		t.Errorf("with no provider: %v", err)
	}
}
