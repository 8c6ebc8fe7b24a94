package metasync

import (
	"cmp"
	"context"
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// logsAtOnce bounds the memory of pairing, in which each partition holds a window of both logs.
const logsAtOnce = 8

// refiner gives what is needed to find the detail of one partition's offset map.
func (r Round) refiner(source, destination cluster.Metadata, topic ledger.Topic, tp lifecycle.TopicPartition) (align.Refiner, error) {
	log, err := destination.Log(tp)
	if err != nil {
		return align.Refiner{}, fmt.Errorf("finding the destination's leader: %w", err)
	}
	return align.NewRefiner(r.source(), source, align.Side{Client: r.destination(), Log: log}, topic, r.book().Pages)
}

// refinedMaps keeps, by partition, the offset map with the detail that the last round needed.
// A group that stands still then costs no fetch, and one that moves only those for the records that it has read since.
type refinedMaps map[lifecycle.TopicPartition]*refinedMap

type refinedMap struct {
	// The detail holds for as long as the stored record and both leaders stay the same. Only the answers outlast a new record.
	version coordinator.Version
	history copyHistory
	record  ledger.Partition
	answers map[int64]groups.Refined
}

// copyHistory changes whenever records that were copied may have been replaced.
type copyHistory struct {
	source, destination cluster.Log
	producerEpoch       int16
}

// refine gives the view its answers for the commits that the stored maps do not translate exactly.
func (kept refinedMaps) refine(ctx context.Context, round Round, source cluster.Metadata, view *groups.View) refinedMaps {
	offsets, next := make(map[lifecycle.TopicPartition][]int64), make(refinedMaps)
	var partitions []lifecycle.TopicPartition
	for _, at := range view.Unmapped() {
		if tp := at.TopicPartition; next[tp] == nil {
			next[tp], partitions = new(refinedMap), append(partitions, tp)
		}
		offsets[at.TopicPartition] = append(offsets[at.TopicPartition], at.Offset)
	}
	parallel.AtMost(logsAtOnce, partitions, func(tp lifecycle.TopicPartition) error {
		refiner, err := round.refiner(source, view.Metadata, view.Snapshot.Topics[tp.Topic].Value, tp)
		*next[tp] = cmp.Or(kept[tp], new(refinedMap)).update(ctx, refiner, err, view.Snapshot.Partition(tp), offsets[tp], view.Ends[tp].Offset)
		return nil
	})
	view.Refined = make(map[groups.SourceOffset]groups.Refined)
	for tp, refined := range next {
		for offset, answer := range refined.answers {
			view.Refined[groups.SourceOffset{TopicPartition: tp, Offset: offset}] = answer
		}
	}
	return next
}

// mostKeptSegments bounds a refined map, at some 400 KB. A larger one starts again from the stored one.
const mostKeptSegments = 16 << 10

func (m refinedMap) update(ctx context.Context, refiner align.Refiner, err error, stored ledger.Row[ledger.Partition], offsets []int64, end int64) refinedMap {
	next := refinedMap{
		version: stored.Version, history: copyHistory{refiner.Source.Log, refiner.Destination.Log, stored.Value.ProducerEpoch},
		record: stored.Value, answers: make(map[int64]groups.Refined),
	}
	if m.history != next.history {
		m = refinedMap{}
	} else if m.version == next.version && len(m.record.Segments) < mostKeptSegments {
		next.record = m.record
	}
	for _, answer := range m.answers {
		if answer.Err == nil && len(answer.Segments) > 0 {
			refiner.Known = append(refiner.Known, answer.Segments[0])
		}
	}
	for _, offset := range offsets {
		place := offsetmap.Place{Offset: offset}
		if answer, has := m.answers[offset]; has && answer.Err == nil && !answer.Ahead && answer.Segments.ExactAt(place) {
			next.answers[offset] = answer
			continue
		}
		if err == nil {
			next.record, err = refiner.Refine(ctx, next.record, place, end)
		}
		// The answer needs only the two segments around the offset.
		segment, following := next.record.Segments.Around(place)
		next.answers[offset] = groups.Refined{Segments: offsetmap.Map{segment, following}, Err: err}
		if copied, _ := next.record.Segments.Position(end); offset > copied && segment.Destination >= end {
			// The group is ahead of the copy, and goes to its end. That is exact, but only for now.
			next.answers[offset] = groups.Refined{Ahead: true, Err: err}
		}
	}
	return next
}
