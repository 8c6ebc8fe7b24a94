// Package fetch has the [Pool], the part of a mirror that copies records. Most programs never import it.
//
// A mirror builds its pool with [NewPool], unless mirror.WithPool gives it another [Factory]. A factory of your own can change
// the [Config], wrap the built-in pool, or build one that does the copying by itself. That last kind writes through a [Tracker],
// which records where each copy stands. Package pooltest checks a pool, and the repository's docs/go/pools.md shows a whole one.
//
// The built-in pool has the goroutines, connections and memory, and leaves every rule to a state machine for each
// partition. Start with assignment.go, which hands the machine's actions to a locator, aligner, reader or writer.
package fetch

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// Pool copies the partitions that a host owns. It lives for one lease, which is the time for which the host may write.
// When the host loses its lease the mirror closes the pool, and builds another later.
// Its methods may be called from several goroutines. No release adds a method: extras come as optional interfaces.
type Pool interface {
	// Assign starts to copy partitions that the pool does not have yet. It does not block.
	Assign(tasks []Task)
	// Release stops copying partitions, and returns once none has a write in
	// flight. If ctx ends first it returns ctx's error, and may be called again.
	Release(ctx context.Context, partitions []lifecycle.TopicPartition) error
	// Progress tells how each assigned partition stands. The caller owns the slice.
	Progress() []lifecycle.Progress
	// Close abandons any write in flight, and returns once nothing is left running.
	Close()
}

// Factory builds a [Pool], which must stop writing when ctx ends.
type Factory func(ctx context.Context, config Config) (Pool, error)

// Config is what a [Pool] works with.
type Config struct {
	// Mirror is the mirror's name.
	Mirror string
	// Source and Destination are options for the clients that the pool makes.
	Source, Destination []kgo.Opt
	// SourceClusterID and DestinationClusterID are the clusters that those options must lead to.
	SourceClusterID, DestinationClusterID string
	Store                                 coordinator.Store
	// Held reports whether this host may still write. Ask before each write.
	Held func() bool
	// BufferMemory bounds, in bytes, what is fetched and not yet written.
	BufferMemory int64
	// PaddingBudget bounds the markers that one partition spends on compaction holes.
	PaddingBudget int64
	// Policy is what to do about a divergence. The empty one halts.
	Policy lifecycle.Policy
	// AtomicGroups holds whole-name RE2 expressions for the groups whose commits belong to the transactions of the Atomic tasks.
	AtomicGroups []string
	// Masks change or drop records. A pool of your own needs a [Tracker] for them, whose [Copy.Write] applies them.
	Masks []Mask
	// PassThrough keeps batches from being merged, which takes the least CPU.
	PassThrough bool
	// RateLimit gives the bytes a second that may be fetched at present, or 0 for no limit. It may be nil.
	RateLimit func() int64
	Observer  Observer
	Logger    *slog.Logger
}

// Observer hears what a [Pool] does. Its functions may be nil, and must not block or call the pool.
type Observer struct {
	// Wrote is called for each write that the destination has acknowledged.
	Wrote func(route Route, records, bytes int64)
	// Faulted is called for each attempt at a partition that has failed.
	Faulted func()
	// WroteTo and FaultedAt are called after Wrote and Faulted, and not in their place. They give each topic's counts.
	WroteTo   func(partition lifecycle.TopicPartition, route Route, records, bytes int64)
	FaultedAt func(lifecycle.TopicPartition)
	// Unanswered is called, before the partition is released, for a write that
	// got no answer and so may still land. A stop fences such a partition, whether or not this is set.
	Unanswered func(lifecycle.TopicPartition)
	// Diverged is called when a divergence is found.
	Diverged func(failure lifecycle.Failure, policy lifecycle.Policy)
}

func (o Observer) wrote(partition lifecycle.TopicPartition, route Route, records, bytes int64) {
	if o.Wrote != nil {
		o.Wrote(route, records, bytes)
	}
	if o.WroteTo != nil {
		o.WroteTo(partition, route, records, bytes)
	}
}

func (o Observer) faulted(partition lifecycle.TopicPartition) {
	if o.Faulted != nil {
		o.Faulted()
	}
	if o.FaultedAt != nil {
		o.FaultedAt(partition)
	}
}

// Route is the way in which the pool made a write from what the source holds. Totals and metrics count writes by route.
type Route string

// The routes.
const (
	// PassThrough is a source batch with a new header.
	PassThrough Route = "pass-through"
	// Merge is several small batches as one.
	Merge Route = "merge"
	// Reencode is records from a batch that a broker would refuse or misread.
	Reencode Route = "re-encode"
	// Filler is empty records below the source's first offset, which are trimmed, or a batch in which tombstones fill a compacted history's gaps.
	Filler Route = "filler"
	// Padding is markers in the gaps that transactions and compaction leave.
	Padding Route = "padding"
)

// Task is one partition to copy. When a field changes, the mirror releases the partition and assigns it again.
type Task struct {
	// TopicPartition has the topic's name on the destination, and SourceTopic is its name on the source. If that is empty they are the same.
	lifecycle.TopicPartition
	SourceTopic string
	// SourceTopicID and DestinationTopicID are the topics that the copy belongs to.
	SourceTopicID, DestinationTopicID [16]byte
	// Translated closes gaps, where other topics pad them to keep offsets identical.
	Translated bool
	// MaxBatchBytes is the destination's limit, or 0 if it is unknown.
	MaxBatchBytes int32
	// TombstoneRetention is the source's delete.retention.ms if it compacts the topic, and else 0.
	TombstoneRetention time.Duration
	// Start is the source offset below which records are left out.
	Start int64
	// Packed closes the gaps in the history that the source has when the copy begins. Offsets are identical from there on.
	Packed bool
	// Checkpoints lets a translated partition store its offset map now and then. Otherwise it stores each gap first, as older hosts need.
	Checkpoints bool
	// Tombstones lets tombstones fill the gaps of a compacted history. The config sync then has the destination clean them away.
	Tombstones bool
	// CompactionLag is the source's min.compaction.lag.ms.
	CompactionLag time.Duration
	// Atomic puts the partition in the set whose transactions are copied whole. One pool gets all of that set.
	Atomic bool
	// Pipelined lets several batches be in flight. Older hosts could not tell how many of them a foreign write has displaced.
	Pipelined bool
	// MaskVersion is the version of the mask that the copy was begun with, or empty if it is not masked.
	MaskVersion string
}
