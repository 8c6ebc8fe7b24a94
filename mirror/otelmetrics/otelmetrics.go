// Package otelmetrics exposes mirrors to OpenTelemetry, with the measures that package metrics gives to Prometheus.
// It is a package of its own, so that a host links only the library that it uses.
//
// Gauges describe the whole mirror, so every host of a mirror gives about the same: aggregate them with
// max. Only clustermirror.ready is of this host. Counters count this host's work: aggregate them with sum.
// A figure that is unknown has no data point.
package otelmetrics

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/internal/measures"
)

const scope = "github.com/clustermirror/clustermirror/mirror/otelmetrics"

// Option configures [Register].
type Option interface{ apply(*settings) }

type settings struct{ perPartition bool }

type perPartition struct{}

func (perPartition) apply(s *settings) { s.perPartition = true }

// PerPartition adds data points for each partition and topic. With thousands of partitions
// that is many, and may pass the provider's cardinality limit, so they are off by default.
func PerPartition() Option { return perPartition{} }

// Register has a provider observe a mirror until the registration is unregistered. The names of
// the mirrors of one provider must differ. A collection does no I/O.
func Register(provider metric.MeterProvider, m *mirror.Mirror, options ...Option) (metric.Registration, error) {
	if provider == nil || m == nil {
		return nil, fmt.Errorf("%w: Register needs a provider and a mirror", mirror.ErrInvalid)
	}
	var chosen settings
	for _, option := range options {
		option.apply(&chosen)
	}
	meter, instruments := provider.Meter(scope), make(map[*measures.Measure]metric.Observable)
	var all []metric.Observable
	for _, measure := range measures.All {
		instrument, err := newInstrument(meter, measure)
		if err != nil {
			return nil, fmt.Errorf("making the instrument for %s: %w", measure.Name, err)
		}
		instruments[measure], all = instrument, append(all, instrument)
	}
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		measures.Collect(m, chosen.perPartition, func(measure *measures.Measure, value float64, labels ...string) {
			attributes := []attribute.KeyValue{attribute.String("mirror", m.Name())}
			for i, label := range labels {
				attributes = append(attributes, attribute.String(measure.Labels[i], label))
			}
			if measure.Counter {
				observer.ObserveInt64(instruments[measure].(metric.Int64Observable), int64(value), metric.WithAttributes(attributes...))
			} else {
				observer.ObserveFloat64(instruments[measure].(metric.Float64Observable), value, metric.WithAttributes(attributes...))
			}
		})
		return nil
	}, all...)
}

func newInstrument(meter metric.Meter, measure *measures.Measure) (metric.Observable, error) {
	name, description, unit := "clustermirror."+measure.Name, metric.WithDescription(measure.Help), metric.WithUnit(unitOf(measure.Name))
	if measure.Counter {
		return meter.Int64ObservableCounter(name, description, unit)
	}
	return meter.Float64ObservableGauge(name, description, unit)
}

// unitOf gives no unit for a count, since an exporter to Prometheus would add "_ratio" to the name of a gauge with the unit "1".
func unitOf(name string) string {
	switch {
	case strings.HasSuffix(name, "_seconds"):
		return "s"
	case strings.HasSuffix(name, "_bytes"):
		return "By"
	}
	return ""
}
