// Package measures defines a mirror's metrics, and takes their samples, for both the Prometheus and the OpenTelemetry bridge.
package measures

// Measure is one metric. Each of its samples also has the label "mirror".
type Measure struct {
	// Name has no prefix, and a counter's lacks Prometheus's "_total".
	Name, Help string
	Labels     []string
	Counter    bool
}

// All lists every measure.
var All []*Measure

func gauge(name, help string, labels ...string) *Measure {
	measure := &Measure{Name: name, Help: help, Labels: labels}
	All = append(All, measure)
	return measure
}

func counter(name, help string, labels ...string) *Measure {
	measure := gauge(name, help, labels...)
	measure.Counter = true
	return measure
}

var (
	ready          = gauge("ready", "1 if this host has its lease.")
	hosts          = gauge("hosts", "Hosts that are running the mirror.")
	byState        = gauge("partitions", "Partitions by state.", "state")
	heldBack       = gauge("partitions_held_back", "Partitions that are behind, by what holds them back.", "by")
	unknownLag     = gauge("partitions_lag_unknown", "Partitions that should be copying and whose lag, in offsets or in time, is unknown.")
	shifted        = gauge("partitions_shifted", "Partitions whose offsets are not all identical.")
	lag            = gauge("lag_offsets", "Source offsets still to copy, in the partitions of known lag. Absent in place of 0 while one that is not FAILED has an unknown lag.")
	lagTime        = gauge("lag_seconds", "How far back the copy is whole, in the partition that is known to be furthest behind. Absent in place of 0 while one that is not FAILED has an unknown lag.")
	recoveryPoint  = gauge("recovery_point_timestamp_seconds", "The time before which all that the source acknowledged is on the destination, in the topics that have such a time and are not stopped.")
	unrecovered    = gauge("topics_without_recovery_point", "Topics that are not stopped and have no recovery point, as during their first copy.")
	whole          = gauge("transactions_whole", "1 if a stop now would leave the atomic set's transactions whole. Absent if there is no such set.")
	lost           = gauge("lost_offsets", "Source offsets that were dropped before they could be copied.")
	missing        = gauge("missing_offsets", "Offsets that the destination has dropped and whose records the source keeps.")
	readOnly       = gauge("topics_read_only", "Mirror topics by how they are kept from other writers.", "protection")
	syncAge        = gauge("sync_age_seconds", "Time since the last good round began. Absent if there was none.", "kind")
	syncFailing    = gauge("sync_failing", "1 if the last round ended in an error.", "kind")
	syncSkipped    = gauge("sync_skipped", "What the last round left undone on purpose.", "kind")
	writtenRecords = counter("written_records", "Records that this host has written. For padding these are markers.", "route")
	writtenBytes   = counter("written_bytes", "Bytes that this host has written.", "route")
	copyErrors     = counter("copy_errors", "Attempts at a partition that failed on this host.")
	syncErrors     = counter("sync_errors", "Rounds of metadata sync that failed on this host.", "kind")
	dropped        = counter("dropped_events", "Events that the host's channel had no room for.")
)

// These have samples only on request, since there may be thousands of each.
var (
	partitionState     = gauge("partition_state", "1 for the partition's state.", "topic", "partition", "state")
	partitionLag       = gauge("partition_lag_offsets", "Source offsets still to copy. Absent if unknown.", "topic", "partition")
	partitionLagTime   = gauge("partition_lag_seconds", "How far back the copy is whole. Absent if unknown.", "topic", "partition")
	topicRecoveryPoint = gauge("topic_recovery_point_timestamp_seconds", "The topic's recovery point. Absent if it has none.", "topic")
	topicRecords       = counter("topic_written_records", "Records that this host has written to the topic. For padding these are markers.", "topic", "route")
	topicBytes         = counter("topic_written_bytes", "Bytes that this host has written to the topic.", "topic", "route")
	topicErrors        = counter("topic_copy_errors", "Attempts at a partition of the topic that failed on this host.", "topic")
)
