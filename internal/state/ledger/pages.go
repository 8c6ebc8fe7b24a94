package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// MapPage is a page of a partition's offset map. It is stored before the record that refers to it.
type MapPage struct {
	DestinationID cluster.TopicID `json:"destinationId"`
	Segments      offsetmap.Map   `json:"segments"`
}

// Pages holds the pages of all of a mirror's offset maps.
type Pages struct{ Table[MapPage] }

func pageName(tp lifecycle.TopicPartition, segment offsetmap.Segment) string {
	return fmt.Sprintf("%s/%d-%d-%d", PartitionName(tp), segment.Level, segment.Source, segment.Destination)
}

// Store writes the pages that [Partition.ShrinkMap] has given.
func (p Pages) Store(ctx context.Context, tp lifecycle.TopicPartition, id cluster.TopicID, pages []offsetmap.Page) error {
	return parallel.Each(pages, func(page offsetmap.Page) error {
		_, err := p.Set(ctx, pageName(tp, page.For), MapPage{DestinationID: id, Segments: page.Segments})
		return err
	})
}

// Around gives a record whose offset map has all the stored detail around some places.
func (p Pages) Around(ctx context.Context, tp lifecycle.TopicPartition, record Partition, places ...offsetmap.Place) (Partition, error) {
	for _, place := range places {
		for segment, _ := record.Segments.Around(place); segment.Level > 0; segment, _ = record.Segments.Around(place) {
			row, err := p.Get(ctx, pageName(tp, segment))
			if err != nil {
				return record, err
			}
			record.Segments = record.Segments.Detail(place, row.Value.detailOf(segment, record.DestinationID))
		}
	}
	return record, nil
}

// detailOf gives the page's segments if they are those of a segment, and else that segment as a plain checkpoint.
// So a page that was pruned costs only precision, and a damaged one cannot lead in a circle.
func (m MapPage) detailOf(segment offsetmap.Segment, id cluster.TopicID) offsetmap.Map {
	starts := len(m.Segments) > 0 && m.Segments[0].Source == segment.Source && m.Segments[0].Destination == segment.Destination
	if starts && m.DestinationID == id && !slices.ContainsFunc(m.Segments, func(s offsetmap.Segment) bool { return s.Level >= segment.Level }) {
		return m.Segments
	}
	return offsetmap.Map{{Source: segment.Source, Destination: segment.Destination, Thinned: true}}
}

// Whole gives a record whose offset map has all stored detail.
func (p Pages) Whole(ctx context.Context, tp lifecycle.TopicPartition, record Partition) (Partition, error) {
	if !slices.ContainsFunc(record.Segments, func(s offsetmap.Segment) bool { return s.Level > 0 }) {
		return record, nil
	}
	rows, err := p.under(PartitionName(tp)).List(ctx)
	for level := slices.MaxFunc(record.Segments, byLevel).Level; level > 0 && err == nil; level-- {
		var finer offsetmap.Map
		for i, segment := range record.Segments {
			if segment.Level != level {
				finer = append(finer, segment)
				continue
			}
			row := rows[strings.TrimPrefix(pageName(tp, segment), PartitionName(tp)+"/")]
			finer = append(finer, row.Value.detailOf(segment, record.DestinationID).Before(record.Segments[i+1:])...)
			err = cmp.Or(err, row.Err)
		}
		record.Segments = finer
	}
	return record, err
}

func byLevel(a, b offsetmap.Segment) int { return cmp.Compare(a.Level, b.Level) }

// Prune deletes a partition's pages that describe only offsets below the start of the destination's log, or an earlier copy.
func (p Pages) Prune(ctx context.Context, log cluster.Log, start int64) error {
	table := p.under(PartitionName(log.TopicPartition))
	rows, err := table.List(ctx)
	spent := lists.Keys(rows, func(_ string, row Row[MapPage]) bool {
		segments := row.Value.Segments
		return len(segments) > 0 && (row.Value.DestinationID != log.TopicID || segments[len(segments)-1].Destination < start)
	})
	return multierr.Append(err, parallel.Each(spent, func(name string) error { return table.Delete(ctx, name, rows[name].Version) }))
}
