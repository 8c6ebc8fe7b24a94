// Package metrics exposes mirrors to Prometheus. It is a package of its own,
// so that a host that imports only package mirror does not link the Prometheus client.
//
// Gauges describe the whole mirror, so every host of a mirror gives about the same: aggregate them with
// max. Only clustermirror_ready is of this host. Counters count this host's work: aggregate them with sum.
// A figure that is unknown has no sample.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/internal/measures"
)

// Option configures a collector.
type Option interface{ apply(*collector) }

type perPartition struct{}

func (perPartition) apply(c *collector) { c.perPartition = true }

// PerPartition adds series for each partition and topic. With thousands of partitions that is many, so they are off by default.
func PerPartition() Option { return perPartition{} }

// NewCollector gives a collector for the host's own registry. Each mirror needs
// its own, and the names of the mirrors in one registry must differ. A scrape does no I/O.
func NewCollector(m *mirror.Mirror, options ...Option) prometheus.Collector {
	c := &collector{mirror: m, all: make(map[*measures.Measure]metric)}
	for _, option := range options {
		option.apply(c)
	}
	for _, measure := range measures.All {
		name, kind := "clustermirror_"+measure.Name, prometheus.GaugeValue
		if measure.Counter {
			name, kind = name+"_total", prometheus.CounterValue
		}
		c.all[measure] = metric{prometheus.NewDesc(name, measure.Help, measure.Labels, prometheus.Labels{"mirror": m.Name()}), kind}
	}
	return c
}

type collector struct {
	mirror       *mirror.Mirror
	perPartition bool
	all          map[*measures.Measure]metric
}

type metric struct {
	description *prometheus.Desc
	kind        prometheus.ValueType
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, m := range c.all {
		descriptions <- m.description
	}
}

func (c *collector) Collect(samples chan<- prometheus.Metric) {
	measures.Collect(c.mirror, c.perPartition, func(measure *measures.Measure, value float64, labels ...string) {
		m := c.all[measure]
		sample, err := prometheus.NewConstMetric(m.description, m.kind, value, labels...)
		if err != nil {
			sample = prometheus.NewInvalidMetric(m.description, err)
		}
		samples <- sample
	})
}
