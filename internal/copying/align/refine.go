package align

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/pairing"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// windowRecords bounds the memory of a pairing, at some 2 MB for each log. A longer stretch takes several windows.
const windowRecords = 50_000

// Refiner finds what a partition's stored offset map leaves out: first in the map's pages, and then by pairing the two logs.
type Refiner struct {
	Source, Destination Side
	Pages               ledger.Pages
	// Known lists pairs of offsets that an earlier lookup in the same logs has found. Pairing goes on from the nearest.
	Known []offsetmap.Segment
}

// NewRefiner finds the source's log that goes with a copy.
func NewRefiner(source cluster.Client, metadata cluster.Metadata, destination Side, topic ledger.Topic, pages ledger.Pages) (Refiner, error) {
	tp := destination.Log.TopicPartition
	log, err := metadata.Log(tp)
	if err != nil {
		return Refiner{}, fmt.Errorf("finding the source's leader: %w", err)
	}
	if topic.SourceID.Replaced(log.TopicID) {
		return Refiner{}, failure.Recreated(tp, cluster.Source, topic.SourceID, log.TopicID)
	}
	destination.Compacted = topicconfig.TombstoneRetention(topic.Settings.Source) > 0
	return Refiner{Source: Side{Client: source, Log: log, Compacted: destination.Compacted}, Destination: destination, Pages: pages}, nil
}

// Refine gives a record whose offset map is exact at a place, if the logs still show enough. End is that of the
// destination's log, and must have been read before the record. The record is for lookups, and must not be stored.
func (r Refiner) Refine(ctx context.Context, record ledger.Partition, place offsetmap.Place, end int64) (ledger.Partition, error) {
	refined, unpaired, err := r.refine(ctx, record, place, end)
	if unpaired == nil || place.OnDestination {
		return refined, err
	}
	// The logs disagree from some point on, so nothing beyond that point can be trusted.
	record, err = r.Pages.Around(ctx, r.Destination.Log.TopicPartition, record, place)
	checkpoint, _ := record.Segments.Around(place)
	last := offsetmap.Map{{Source: unpaired.Source, Destination: unpaired.Destination, Thinned: true}}
	if err == nil && place.Offset == unpaired.Source {
		record.Refine(place, append(offsetmap.Map{checkpoint}.Before(last), last...))
	}
	return record, err
}

// CopiedAll reports whether the copy, up to its end, has every record of the source up to that log's end.
func (r Refiner) CopiedAll(ctx context.Context, record ledger.Partition, ends ledger.Point) (bool, error) {
	record, unpaired, err := r.refine(ctx, record, offsetmap.Place{Offset: ends.Destination, OnDestination: true}, ends.Destination)
	if err != nil || unpaired != nil {
		return false, err
	}
	position, _ := record.Segments.Position(ends.Destination)
	rest, err := readWindow(ctx, r.Source, lifecycle.Range{From: position, To: ends.Source}, nil, 1, maphash.MakeSeed())
	return len(rest.Records) == 0 && !rest.Trimmed && rest.End >= ends.Source, err
}

// refine also gives the position from which the copy has records that the source cannot account for, if there is one.
func (r Refiner) refine(ctx context.Context, record ledger.Partition, place offsetmap.Place, end int64) (_ ledger.Partition, unpaired *ledger.Point, err error) {
	if record, err = r.Pages.Around(ctx, r.Destination.Log.TopicPartition, record, place); err != nil || record.Segments.ExactAt(place) {
		return record, nil, err
	}
	from, next := record.Segments.Around(place)
	if end <= from.Destination {
		return record, nil, nil
	}
	checkpoint := from
	for _, known := range r.Known {
		if known.Source > from.Source && known.Destination >= from.Destination && known.Destination <= end && !place.Before(known) {
			from = known
		}
	}
	finer, unpaired, err := r.pairFrom(ctx, record, from, ledger.Point{Source: next.Source, Destination: min(next.Destination, end)}, place)
	if err != nil {
		return record, nil, fmt.Errorf("pairing the two logs from source offset %d: %w", from.Source, err)
	}
	if n := len(finer); finer[n-1].Destination == next.Destination && n > 1 && finer[n-2].Thinned {
		// Where the source's last records stood is a guess, and the next checkpoint is not.
		finer = finer[:n-1]
	} else if finer[n-1].Destination == next.Destination {
		// No record lies between here and the next segment.
		finer[n-1].Thinned = false
	}
	record.Refine(place, append(offsetmap.Map{checkpoint}.Before(finer), finer...))
	return record, unpaired, nil
}

// pairFrom pairs the logs between a checkpoint and a limit, until it has passed a place. The map ends in a checkpoint.
func (r Refiner) pairFrom(ctx context.Context, record ledger.Partition, from offsetmap.Segment, limit ledger.Point, place offsetmap.Place) (
	finer offsetmap.Map, unpaired *ledger.Point, _ error,
) {
	seed, size := maphash.MakeSeed(), windowRecords
	if !place.OnDestination {
		// A group is usually close to a checkpoint.
		size = min(size, 2*offsetmap.CheckpointRecords)
	}
	var passed offsetmap.Map
	for ; ; size = min(4*size, windowRecords) {
		copied, err := readWindow(ctx, r.Destination, lifecycle.Range{From: from.Destination, To: limit.Destination}, record.Stranded, size, seed)
		if err != nil {
			return nil, nil, err
		}
		// The source cannot have had more records copied than the copy has offsets. One more shows what follows them.
		wanted := min(copied.End-from.Destination, int64(size)) + 1
		source, err := readWindow(ctx, r.Source, lifecycle.Range{From: from.Source, To: limit.Source}, record.SourceStranded, int(wanted), seed)
		if err != nil {
			return nil, nil, err
		}
		whole := copied.End >= limit.Destination
		// What pairing guesses of a trimmed source is safe only for the position of the copy.
		source.Trimmed = source.Trimmed && place.OnDestination
		paired := pairing.Pair(from, source, copied, whole && copied.Ends && limit.Source == math.MaxInt64)
		// Of the windows before the last only their starts are kept, since a map of the first release can leave millions of gaps to pair.
		finer = slices.Concat(passed, paired.Segments)
		if from.Thinned = true; paired.Pairs > 0 {
			passed, from = append(passed, from), paired.End()
		}
		switch more := !whole || paired.Unpaired > 0 && len(source.Records) > size; {
		case place.Before(from):
			return finer, nil, nil
		case more && (paired.Pairs > 0 || size < windowRecords):
		case more:
			return finer, &ledger.Point{Source: from.Source, Destination: from.Destination}, nil
		default:
			finer, unpaired = conclude(finer, paired, copied.End)
			return finer, unpaired, nil
		}
	}
}

// conclude takes the map on from the last pair to the end of the copy.
func conclude(finer offsetmap.Map, paired pairing.Result, end int64) (_ offsetmap.Map, unpaired *ledger.Point) {
	last, next := paired.End(), paired.Next
	if !paired.Dropped {
		// They stand where the source has other records, or none. The map goes on as if they belonged, so that the fork can be found in it.
		return finer.Through(last.Source, last.Destination).Through(next.Offset, last.Destination).OpenAt(next.Offset+end-last.Destination, end),
			&ledger.Point{Source: last.Source, Destination: last.Destination}
	}
	// The source has dropped the unpaired records since. Each took at least one offset there, and what lies beyond may not have been copied.
	return finer.OpenAt(last.Source+paired.Unpaired, end), nil
}

var errWindowFull = errors.New("the window is full")

// readWindow reads up to some number of a range's committed records, except for stranded ones.
func readWindow(ctx context.Context, side Side, offsets lifecycle.Range, stranded []lifecycle.Range, most int, seed maphash.Seed) (pairing.Window, error) {
	tp := side.Log.TopicPartition
	start, stable := side.Client.Starts(ctx, side.Log)[tp], side.Client.StableEnds(ctx, side.Log)[tp]
	if err := cmp.Or(start.Err, stable.Err); err != nil {
		return pairing.Window{}, err
	}
	offsets.To = max(offsets.From, min(offsets.To, stable.Offset))
	w := pairing.Window{End: offsets.From, Last: pairing.Gap{ClearFrom: offsets.From}, Trimmed: start.Offset > offsets.From, Ends: offsets.To == stable.Offset}
	holeUpTo := func(offset int64) {
		if offset > w.End {
			w.Last, w.End = pairing.Gap{Holes: w.Last.Holes + offset - w.End, ClearFrom: offset}, offset
		}
	}
	reader := side.newReader()
	err := Walk(ctx, side, lifecycle.Range{From: max(offsets.From, start.Offset), To: offsets.To}, func(span route.Span, end int64) error {
		if holeUpTo(span.From); span.Kind == route.Transactional || span.Kind == route.Dropped {
			w.End = min(span.To, end)
		}
		return eachIn(reader, span, end, func(record batch.Record) error {
			if holeUpTo(record.Offset); len(w.Records) == most {
				return errWindowFull
			}
			if w.End++; !slices.ContainsFunc(stranded, func(r lifecycle.Range) bool { return r.Contains(record.Offset) }) {
				w.Records = append(w.Records, pairing.Record{
					Offset: record.Offset, Content: maphash.Bytes(seed, record.Body) ^ maphash.Comparable(seed, record.Timestamp),
					Key: maphash.Bytes(seed, record.Key()), Transient: record.Key() == nil || record.Value() == nil, Gap: w.Last,
				})
				w.Last.ClearFrom = w.End
			}
			return nil
		})
	})
	if errors.Is(err, errWindowFull) {
		return w, nil
	}
	if err != nil && !EndsInHole(side.Compacted, err) {
		return w, fmt.Errorf("on the %s: %w", side.Client.Side, err)
	}
	holeUpTo(offsets.To)
	return w, nil
}

func (j Job) refiner() Refiner {
	j.Source.Compacted, j.Destination.Compacted = j.Compacted, j.Compacted
	return Refiner{Source: j.Source, Destination: j.Destination, Pages: j.Pages}
}

// completeMap makes the offset map exact at a destination offset at which the copy ends or is to go on.
// It gives the position from which the source cannot account for the copy's records, if there is one.
func (j Job) completeMap(ctx context.Context, record ledger.Partition, end int64) (ledger.Partition, *ledger.Point, error) {
	place := offsetmap.Place{Offset: end, OnDestination: true}
	if record.Segments.ExactAt(place) {
		return record, nil, nil
	}
	record, err := j.Pages.Around(ctx, j.Destination.Log.TopicPartition, record, place)
	if err != nil {
		return record, nil, err
	}
	// Later checkpoints describe records that the log has lost.
	if !record.Segments.ExactAt(place) {
		record.Rewind(end)
	}
	return j.refiner().refine(ctx, record, place, end)
}

// settleJoin finds the offset that a stop could only estimate, now that both logs are at hand.
func (j Job) settleJoin(ctx context.Context, record ledger.Partition) (_ ledger.Partition, unpaired *ledger.Point, err error) {
	switch at := record.Join.Point; {
	case record.Join.SourceEstimated:
		if record, unpaired, err = j.completeMap(ctx, record, min(at.Destination, j.Extent.To)); err == nil {
			at.Destination = min(at.Destination, j.Extent.To)
			at.Source, _ = record.Segments.Position(at.Destination)
			record.SettleJoin(record.Segments, at)
		}
	case record.Join.DestinationEstimated:
		// At a failback the source's log is the copy. The pages of the offset map play no part at its end.
		swapped, place := j.refiner(), offsetmap.Place{Offset: at.Source, OnDestination: true}
		swapped.Source, swapped.Destination = swapped.Destination, swapped.Source
		var opposite ledger.Partition
		if opposite, unpaired, err = swapped.refine(ctx, record.Inverse(), place, at.Source); err == nil {
			at.Destination, _ = opposite.Segments.Position(at.Source)
			record.SettleJoin(opposite.Segments.Inverse(), at)
		}
		if unpaired != nil {
			unpaired = &ledger.Point{Source: unpaired.Destination, Destination: unpaired.Source}
		}
	}
	return record, unpaired, err
}

// placeFork makes a divergence exact whose fork lies where the offset map is thinned. Below the fork the two logs still pair.
func (j Job) placeFork(ctx context.Context, record ledger.Partition, found *Diverged) error {
	place := offsetmap.Place{Offset: found.Fork.Source}
	if !found.unplaced {
		return found
	}
	record, err := j.refiner().Refine(ctx, record, place, j.Extent.To)
	if err != nil {
		return err
	}
	if destination, exact := record.Segments.Translate(place.Offset); exact {
		found.Fork.Destination, found.Doubtful = destination, false
	}
	return found
}
