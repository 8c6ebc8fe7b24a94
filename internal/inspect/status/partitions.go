// Package status holds the rules by which a mirror's stored state becomes its status. It does no I/O and reads no clock.
//
// Start with [Of], which gives one partition's state. The rules for topics and hosts are in warnings.go, and those for syncs in syncs.go.
package status

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Partition becomes a mirror.PartitionStatus, which documents the fields.
type Partition struct {
	lifecycle.Progress
	OffsetsIdentical bool
	IdenticalFrom    int64
	Stranded, Lost   []lifecycle.Range
	Missing          lifecycle.Range
}

// Partitions gives the status of all of a mirror's partitions, sorted.
func Partitions(snapshot ledger.Snapshot, now time.Time) (partitions []Partition) {
	reported := snapshot.Reported(now)
	for _, topic := range slices.Sorted(maps.Keys(ledger.Members(snapshot.Topics))) {
		lacking := snapshot.Audit(topic).Lacking()
		// A topic whose partitions are not known still needs a row to show its state.
		for partition := range max(snapshot.Topics[topic].Value.Partitions, 1) {
			tp := lifecycle.TopicPartition{Topic: topic, Partition: partition}
			status := Of(snapshot, tp, reported[tp])
			status.Missing = lacking[partition]
			partitions = append(partitions, status)
		}
	}
	return partitions
}

// Of gives a partition's status, except for Missing, from what the operator asked for, what is stored, and what a host last said.
func Of(snapshot ledger.Snapshot, tp lifecycle.TopicPartition, reported ledger.Reported) Partition {
	topic, stored := snapshot.Topics[tp.Topic], snapshot.Partition(tp)
	status := Partition{
		Progress: reported.Progress, IdenticalFrom: -1,
		Lost: slices.Clone(stored.Value.Lost), Stranded: slices.Clone(stored.Value.Stranded),
	}
	// A packed partition's offset map is empty until its first alignment has planned the shift.
	unplanned := topic.Value.Packed && len(stored.Value.ProducerIDs) == 0
	if from, known := stored.Value.IdenticalFrom(); known && !topic.Value.Translated && !unplanned && topic.Err == nil && stored.Err == nil {
		status.IdenticalFrom, status.OffsetsIdentical = from, from == 0
	}
	status.TopicPartition = tp
	if !reported.Current || !topic.Value.Copying() {
		status.Progress = ledger.Outdated(status.Progress)
		status.State, status.Failure, status.RetryAttempt, status.WaitingFor = lifecycle.LogAlignment, nil, 0, ""
		status.SetFault(nil)
		switch {
		case topic.Value.Copying() && topic.Value.Handover:
			status.WaitingFor = "every host to see that it has entered or left the atomic set"
		case topic.Value.Copying():
			status.Fault = "no host reports on this partition"
		case topic.Value.State == lifecycle.Mirroring && topic.Value.Failure == nil:
			status.WaitingFor = "the sync of topics to prepare it on the destination"
		}
	}
	failed := topic.Value.Failure
	if topic.Value.Ready {
		failed = stored.Value.Failure
	}
	if err := cmp.Or(topic.Err, stored.Err); err != nil {
		failed = failure.Unreadable(tp, err)
	}
	switch divergence := stored.Value.Divergence; {
	case topic.Err == nil && topic.Value.State != lifecycle.Mirroring:
		status.State = topic.Value.State
	case status.Failure != nil && failure.Lasting(status.Failure):
		// No policy can mend a deleted or replaced log, so the failure shows even during a recovery.
	case topic.Value.Failure == nil && (topic.Value.Rebuild != nil || divergence != nil && divergence.Policy != ""):
		status.State, status.Failure = lifecycle.ULERecovery, nil
	case failed != nil:
		status.State, status.Failure = lifecycle.Failed, failed
		status.SetFault(nil)
	}
	if status.Failure != nil {
		// The caller gets a copy, which it may change.
		status.Failure = new(*status.Failure)
		status.Failure.Remedy = topic.Value.Names(tp.Topic).Advise(status.Failure.Remedy)
	}
	return status
}

// Behind gives the [*lifecycle.Failure] of a FAILED partition, or else an error that
// names a partition which has not reached its target on the source. Idle topics need not reach theirs.
func Behind(partitions []Partition, targets cluster.Offsets) error {
	known, idle := make(map[lifecycle.TopicPartition]Partition, len(partitions)), make(map[string]bool)
	for _, p := range partitions {
		if p.State == lifecycle.Failed {
			return p.Failure
		}
		known[p.TopicPartition], idle[p.Topic] = p, scope.Idle(p.State)
	}
	for tp, target := range targets {
		if p := known[tp]; !idle[tp.Topic] && (p.State != lifecycle.Mirroring || !p.Destination.Known() || p.Position < target.Offset) {
			return errors.New(Because(fmt.Sprintf("partition %s is at offset %d of %d", tp, p.Position, target.Offset), cmp.Or(p.Fault, p.WaitingFor)))
		}
	}
	return nil
}
