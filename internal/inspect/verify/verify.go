// Package verify compares a mirror's copy with its source. It implements mirror.Verify.
//
// [Job.Run] first surveys both clusters and the mirror's state, to decide what each partition must be compared with.
// Package compare then reads the records, and package completeness finds those that the destination has dropped.
package verify

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/inspect/compare"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// partitionsAtOnce bounds the memory, as each comparison holds up to some tens of MiB of buffers.
const partitionsAtOnce = 16

// Job is one verification of a mirror.
type Job struct {
	Mirror, SourceClusterID string
	Book                    ledger.Book
	Source, Destination     compare.Cluster
	// Finder has the mirror's own patterns. Patterns, if there are any, narrow the verification to some of its topics.
	Finder   discovery.Finder
	Patterns []string
	// OnStep, which may be nil, is told how many of the destination's offsets have been compared.
	OnStep func(lifecycle.Step)
}

// Partition becomes a mirror.PartitionVerification, which documents the fields.
type Partition struct {
	lifecycle.TopicPartition
	Source cluster.SourceTopic
	compare.Result
	Missing lifecycle.Range
	Err     error
	// comparison is nil if there is nothing to compare. A FAILED partition has both Err and a comparison, to show where it differs.
	comparison *compare.Job
}

// Run gives the partitions in order. The error is for a verification that could not be made at all.
func (j Job) Run(ctx context.Context) ([]*Partition, error) {
	s, err := j.survey(ctx)
	if err != nil {
		return nil, err
	}
	partitions := s.partitions(time.Now())
	reportProgress(partitions, j.OnStep)
	return partitions, cmp.Or(parallel.AtMost(partitionsAtOnce, partitions, func(p *Partition) error {
		if ctx.Err() == nil && p.comparison != nil {
			if err := s.detailMap(ctx, j.Book.Pages, p); err != nil {
				p.Err = cmp.Or(p.Err, err)
			} else {
				p.compare(ctx)
			}
		}
		return ctx.Err()
	})...)
}

// detailMap gives a comparison all the checkpoints of its offset map, and one at the end of the copy.
// The comparison pairs the records between them by itself, so it would show a wrong one.
func (s survey) detailMap(ctx context.Context, pages ledger.Pages, p *Partition) error {
	record, err := pages.Whole(ctx, p.TopicPartition, s.state.Partition(p.TopicPartition).Value)
	end := p.comparison.Destination.End
	if place := (offsetmap.Place{Offset: end, OnDestination: true}); err == nil && !record.Segments.ExactAt(place) {
		destination := align.Side{Client: s.destination.Client, Log: s.destination.Metadata.Topics[p.Topic].Logs[p.Partition]}
		var refiner align.Refiner
		if refiner, err = align.NewRefiner(s.source.Client, s.source.Metadata, destination, s.state.Topics[p.Topic].Value, pages); err == nil {
			record, err = refiner.Refine(ctx, record, place, end)
		}
	}
	p.comparison.Map = record.Segments
	return err
}

func (p *Partition) compare(ctx context.Context) {
	result, err := p.comparison.Run(ctx)
	p.Result, p.Err = result, cmp.Or(p.Err, err)
	p.NotCompared.Trimmed = max(0, p.NotCompared.Trimmed-p.Missing.Len())
	if reached := p.comparison.Reached; reached != nil {
		reached(p.comparison.Destination.End)
	}
}

// reportProgress has the comparisons add up the destination offsets that they have read, and tell the sum.
func reportProgress(partitions []*Partition, tell func(lifecycle.Step)) {
	var mu sync.Mutex
	step := lifecycle.Step{Name: "comparing offsets"}
	for _, p := range partitions {
		if p.comparison == nil || tell == nil {
			continue
		}
		counted := p.comparison.Destination.Start
		step.Total += max(0, p.comparison.Destination.End-counted)
		p.comparison.Reached = func(offset int64) {
			mu.Lock()
			defer mu.Unlock()
			// A further pass over a compacted log begins at its start again, and must not count twice.
			if offset > counted {
				step.Done, counted = step.Done+offset-counted, offset
			}
			tell(step)
		}
	}
}
