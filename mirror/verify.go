package mirror

import (
	"context"
	"fmt"
	"slices"

	"github.com/clustermirror/clustermirror/internal/inspect/compare"
	"github.com/clustermirror/clustermirror/internal/inspect/verify"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Verification is what [Mirror.Verify] found.
type Verification struct {
	Mirror string
	// Partitions is sorted by topic and partition.
	Partitions []PartitionVerification
}

// OK reports whether there are partitions, and each is a true copy as far as it goes.
func (v Verification) OK() bool {
	return len(v.Partitions) > 0 && !slices.ContainsFunc(v.Partitions, func(p PartitionVerification) bool { return !p.OK() })
}

// PartitionVerification is what [Mirror.Verify] found in one partition.
// Its counts are complete only if it is OK.
type PartitionVerification struct {
	TopicPartition
	// SourceTopic is the topic's name on the source.
	SourceTopic string
	// Compared counts the records that are equal on both clusters.
	Compared    int64
	NotCompared NotCompared
	// Lag counts the source offsets that lie beyond the verified prefix.
	Lag int64
	// Missing is source offsets that the destination has dropped, and whose records the source keeps. Err then wraps [ErrRecordsMissing].
	Missing Range
	// Difference is the first one in the partition, or nil.
	Difference *Difference
	// Err says why the partition cannot pass, whatever its records are: it is FAILED (then
	// Err wraps a [*Failure]), it is missing on one of the clusters, or it could not be read.
	Err error
}

// OK reports whether the destination holds a true prefix of the source. It may still be behind.
func (p PartitionVerification) OK() bool { return p.Difference == nil && p.Err == nil }

// String gives the partition and the verdict.
func (p PartitionVerification) String() string {
	switch {
	case p.Err != nil:
		return fmt.Sprintf("%s: %v", p.TopicPartition, p.Err)
	case p.Difference != nil:
		return fmt.Sprintf("%s: %v", p.TopicPartition, p.Difference)
	}
	return fmt.Sprintf("%s: %d records are equal, lag %d", p.TopicPartition, p.Compared, p.Lag)
}

// NotCompared counts what only one cluster holds, for a reason that is no fault of the copy.
type NotCompared struct {
	// Trimmed counts the offsets below one log's start and not the other's, except those in [PartitionVerification.Missing].
	Trimmed int64
	// Lost counts the offsets that the source dropped before the mirror could read them.
	Lost int64
	// Compacted counts the records that only one cluster's cleaner has removed so far.
	Compacted int64
	// Unmapped counts the old records of a translated topic that its offset map can no longer pair.
	Unmapped int64
	// Stranded counts the offsets, on either cluster, whose records the append policy has kept.
	Stranded int64
	// LeftOut counts the source's offsets below start.position.
	LeftOut int64
}

// Total adds up the counts.
func (n NotCompared) Total() int64 {
	return n.Trimmed + n.Lost + n.Compacted + n.Unmapped + n.Stranded + n.LeftOut
}

// Difference is a place where the clusters disagree.
type Difference struct {
	// SourceOffset and DestinationOffset are where the record is, or would be.
	SourceOffset, DestinationOffset int64
	// Detail says what differs. It never shows a key, a value or a header.
	Detail string
}

// String gives the place and the detail.
func (d Difference) String() string {
	if d.SourceOffset == d.DestinationOffset {
		return fmt.Sprintf("at offset %d %s", d.SourceOffset, d.Detail)
	}
	return fmt.Sprintf("at source offset %d (destination offset %d) %s", d.SourceOffset, d.DestinationOffset, d.Detail)
}

// Verify reads both clusters with ordinary consumers, and compares each record's offset, key,
// value, headers and timestamp. It writes nothing and needs no running host. On a live
// mirror it compares up to where the destination ended when the call began.
//
// It takes [OnStep], and [OnTopics], each of whose patterns must match a topic. Without that, all are
// compared. A topic that the mirror's options select counts even if no host has seen it yet.
//
// The error is for a comparison that could not be made at all. The verdict is [Verification.OK].
func (m *Mirror) Verify(ctx context.Context, options ...ActionOption) (verified Verification, err error) {
	defer m.config.wording.err(&err)
	defer m.config.wording.verification(&verified)
	act, err := newAction(m.name, []optionName{onTopics, onStep}, options)
	if err != nil {
		return Verification{}, err
	}
	source, destination, err := m.config.connectBoth(m.source, m.destination)
	if err != nil {
		return Verification{}, err
	}
	defer source.close()
	defer destination.close()
	book, definition, err := destination.book(ctx, m.name)
	if err != nil {
		return Verification{}, err
	}
	partitions, err := verify.Job{
		Mirror: m.name, Book: book, SourceClusterID: definition.SourceClusterID, Finder: m.finder(source, destination.id()), Patterns: act.Topics, OnStep: act.OnStep,
		Source:      compare.Cluster{Client: source.client, Options: m.source.options, Masks: m.config.compiledMasks},
		Destination: compare.Cluster{Client: destination.client, Options: m.destination.options},
	}.Run(m.config.compiledMasks.Offer(ctx))
	if err != nil {
		return Verification{}, err
	}
	return Verification{Mirror: m.name, Partitions: lists.Map(partitions, func(p *verify.Partition) PartitionVerification {
		return PartitionVerification{
			TopicPartition: p.TopicPartition, SourceTopic: string(p.Source), Compared: p.Compared, NotCompared: NotCompared(p.NotCompared), Lag: p.Lag,
			Missing: p.Missing, Difference: (*Difference)(p.Difference), Err: p.Err,
		}
	})}, nil
}
