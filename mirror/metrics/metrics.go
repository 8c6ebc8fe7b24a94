// Package metrics exposes mirrors to Prometheus. It is a package of its own,
// so that a host that imports only package mirror does not link the Prometheus client.
//
// Gauges describe the whole mirror, so every host of a mirror gives about the same: aggregate them with
// max. Only clustermirror_ready is of this host. Counters count this host's work: aggregate them with sum.
// A figure that is unknown has no sample.
package metrics

import (
	"cmp"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/mirror"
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
	c := &collector{mirror: m}
	for _, option := range options {
		option.apply(c)
	}
	gauge, counter := c.definer(prometheus.GaugeValue), c.definer(prometheus.CounterValue)
	c.ready = gauge("ready", "1 if this host has its lease.")
	c.hosts = gauge("hosts", "Hosts that are running the mirror.")
	c.partitions = gauge("partitions", "Partitions by state.", "state")
	c.heldBack = gauge("partitions_held_back", "Partitions that are behind, by what holds them back.", "by")
	c.unknownLag = gauge("partitions_lag_unknown", "Partitions that should be copying and whose lag, in offsets or in time, is unknown.")
	c.shifted = gauge("partitions_shifted", "Partitions whose offsets are not all identical.")
	c.lag = gauge("lag_offsets", "Source offsets still to copy, in the partitions of known lag. Absent in place of 0 while one that is not FAILED has an unknown lag.")
	c.lagTime = gauge("lag_seconds", "How far back the copy is whole, in the partition that is known to be furthest behind. Absent in place of 0 while one that is not FAILED has an unknown lag.")
	c.recoveryPoint = gauge("recovery_point_timestamp_seconds", "The time before which all that the source acknowledged is on the destination, in the topics that have such a time and are not stopped.")
	c.unrecovered = gauge("topics_without_recovery_point", "Topics that are not stopped and have no recovery point, as during their first copy.")
	c.whole = gauge("transactions_whole", "1 if a stop now would leave the atomic set's transactions whole. Absent if there is no such set.")
	c.lost = gauge("lost_offsets", "Source offsets that were dropped before they could be copied.")
	c.missing = gauge("missing_offsets", "Offsets that the destination has dropped and whose records the source keeps.")
	c.readOnly = gauge("topics_read_only", "Mirror topics by how they are kept from other writers.", "protection")
	c.syncAge = gauge("sync_age_seconds", "Time since the last good round began. Absent if there was none.", "kind")
	c.syncFailing = gauge("sync_failing", "1 if the last round ended in an error.", "kind")
	c.syncSkipped = gauge("sync_skipped", "What the last round left undone on purpose.", "kind")
	c.records = counter("written_records_total", "Records that this host has written. For padding these are markers.", "route")
	c.bytes = counter("written_bytes_total", "Bytes that this host has written.", "route")
	c.copyErrors = counter("copy_errors_total", "Attempts at a partition that failed on this host.")
	c.syncErrors = counter("sync_errors_total", "Rounds of metadata sync that failed on this host.", "kind")
	c.dropped = counter("dropped_events_total", "Events that the host's channel had no room for.")
	c.partitionState = gauge("partition_state", "1 for the partition's state.", "topic", "partition", "state")
	c.partitionLag = gauge("partition_lag_offsets", "Source offsets still to copy. Absent if unknown.", "topic", "partition")
	c.partitionLagTime = gauge("partition_lag_seconds", "How far back the copy is whole. Absent if unknown.", "topic", "partition")
	c.topicRecoveryPoint = gauge("topic_recovery_point_timestamp_seconds", "The topic's recovery point. Absent if it has none.", "topic")
	return c
}

type collector struct {
	mirror       *mirror.Mirror
	perPartition bool
	all          []metric

	ready, hosts, partitions, heldBack, unknownLag, shifted, lag, lagTime, lost, missing, readOnly metric
	recoveryPoint, topicRecoveryPoint, unrecovered, whole                                          metric
	syncAge, syncFailing, syncSkipped                                                              metric
	records, bytes, copyErrors, syncErrors, dropped                                                metric
	partitionState, partitionLag, partitionLagTime                                                 metric
}

type metric struct {
	description *prometheus.Desc
	kind        prometheus.ValueType
}

func (c *collector) definer(kind prometheus.ValueType) func(name, help string, labels ...string) metric {
	return func(name, help string, labels ...string) metric {
		m := metric{prometheus.NewDesc("clustermirror_"+name, help, labels, prometheus.Labels{"mirror": c.mirror.Name()}), kind}
		c.all = append(c.all, m)
		return m
	}
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, m := range c.all {
		descriptions <- m.description
	}
}

type scrape chan<- prometheus.Metric

func (s scrape) send(m metric, value float64, labels ...string) {
	sample, err := prometheus.NewConstMetric(m.description, m.kind, value, labels...)
	if err != nil {
		sample = prometheus.NewInvalidMetric(m.description, err)
	}
	s <- sample
}

func one(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

func (c *collector) Collect(samples chan<- prometheus.Metric) {
	s, status, totals := scrape(samples), c.mirror.Status(), c.mirror.Totals()
	s.send(c.ready, one(c.mirror.Ready() == nil))
	for _, route := range []fetch.Route{fetch.PassThrough, fetch.Merge, fetch.Reencode, fetch.Filler, fetch.Padding} {
		s.send(c.records, float64(totals.Written[route].Records), string(route))
		s.send(c.bytes, float64(totals.Written[route].Bytes), string(route))
	}
	s.send(c.copyErrors, float64(totals.CopyErrors))
	s.send(c.dropped, float64(totals.DroppedEvents))
	// Until this host has read the mirror's state, the gauges below would be zeros that pass for "all is well".
	if status.At.IsZero() {
		return
	}
	s.send(c.hosts, float64(status.Hosts))
	c.collectStanding(s, status)
	c.collectRecovery(s, status)
	if c.perPartition {
		c.collectPartitions(s, status.Partitions)
	}
	for _, protection := range []mirror.Protection{mirror.Enforced, mirror.Detected} {
		s.send(c.readOnly, count(status.Topics, func(t mirror.TopicStatus) bool { return t.ReadOnly == protection }), string(protection))
	}
	for _, sync := range status.Syncs {
		if !sync.LastSuccess.IsZero() {
			s.send(c.syncAge, time.Since(sync.LastSuccess).Seconds(), string(sync.Kind))
		}
		s.send(c.syncFailing, one(sync.LastErrorAt.After(sync.LastSuccess)), string(sync.Kind))
		s.send(c.syncSkipped, float64(len(sync.Skipped)+sync.MoreSkipped), string(sync.Kind))
		s.send(c.syncErrors, float64(totals.SyncErrors[sync.Kind]), string(sync.Kind))
	}
}

func count[T any](items []T, is func(T) bool) (n float64) {
	for _, item := range items {
		n += one(is(item))
	}
	return n
}

func (c *collector) collectStanding(s scrape, status mirror.Status) {
	standing := status.Standing()
	for _, state := range []mirror.State{mirror.LogAlignment, mirror.Mirroring, mirror.ULERecovery, mirror.Failed, mirror.Pausing, mirror.Paused, mirror.Stopping, mirror.Stopped} {
		s.send(c.partitions, float64(standing.States[state]), string(state))
	}
	for _, by := range []mirror.Bottleneck{
		mirror.BySource, mirror.ByOpenTransaction, mirror.ByRateLimit, mirror.ByDestination, mirror.ByPadding, mirror.ByFiller,
		mirror.BySourceQuota, mirror.ByDestinationQuota,
	} {
		s.send(c.heldBack, count(status.Partitions, func(p mirror.PartitionStatus) bool { return p.HeldBackBy == by }), string(by))
	}
	s.send(c.shifted, count(status.Partitions, func(p mirror.PartitionStatus) bool { return !p.OffsetsIdentical }))
	s.send(c.lost, float64(standing.Lost))
	s.send(c.missing, float64(standing.Missing))
	s.send(c.unknownLag, float64(standing.Unknown))
	if offsets := float64(standing.Lag); lagIsShown(offsets, standing) {
		s.send(c.lag, offsets)
	}
	if seconds := standing.LagTime.Seconds(); lagIsShown(seconds, standing) {
		s.send(c.lagTime, seconds)
	}
}

func (c *collector) collectRecovery(s scrape, status mirror.Status) {
	seconds := func(at time.Time) float64 { return float64(at.UnixMilli()) / 1000 }
	var earliest time.Time
	var without float64
	for _, topic := range status.Topics {
		at, stopped := topic.RecoveryPoint.At, topic.ReadOnly == ""
		if c.perPartition && !at.IsZero() {
			s.send(c.topicRecoveryPoint, seconds(at), topic.Topic)
		}
		if without += one(at.IsZero() && !stopped); !at.IsZero() && !stopped && (earliest.IsZero() || at.Before(earliest)) {
			earliest = at
		}
	}
	s.send(c.unrecovered, without)
	// A new topic takes the mirror's recovery point away, and must not silence the alert on the others.
	if at := cmp.Or(status.RecoveryPoint.At, earliest); !at.IsZero() {
		s.send(c.recoveryPoint, seconds(at))
	}
	if set := status.Transactions; set.Whole || set.Reason != "" {
		s.send(c.whole, one(set.Whole))
	}
}

// lagIsShown decides whether to export a lag that was summed over only the partitions whose lag is known. A lag above 0
// is a lower bound, on which an alert can fire. A lag of 0 reads as "caught up", so it is shown only if no partition's lag
// is unknown, apart from FAILED ones, which can last for weeks and have their own alert.
func lagIsShown(figure float64, standing mirror.Standing) bool {
	copying := standing.States[mirror.LogAlignment] + standing.States[mirror.Mirroring] + standing.States[mirror.ULERecovery]
	return figure > 0 || copying > 0 && standing.Unknown == standing.States[mirror.Failed]
}

func (c *collector) collectPartitions(s scrape, partitions []mirror.PartitionStatus) {
	for _, p := range partitions {
		number := strconv.Itoa(int(p.Partition))
		s.send(c.partitionState, 1, p.Topic, number, string(p.State))
		if records, known := p.Lag(); known {
			s.send(c.partitionLag, float64(records), p.Topic, number)
		}
		if behind, known := p.LagTime(); known {
			s.send(c.partitionLagTime, behind.Seconds(), p.Topic, number)
		}
	}
}
