package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/copying/stranded"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Translation converts to mirror.Translation, which documents it.
type Translation struct {
	Offset        int64
	Exact, Beyond bool
}

// Translate gives the destination offset for a source offset, from the stored offset map and the destination's log.
// With a source, which may be nil, it is exact between the map's checkpoints too.
func (r Run) Translate(ctx context.Context, source *cluster.Client, partition lifecycle.TopicPartition, offset int64) (Translation, error) {
	if _, err := r.Ledger.Definition(ctx, r.Mirror); err != nil {
		return Translation{}, err
	}
	topic, err := r.Book().Topics.Get(ctx, partition.Topic)
	if err != nil {
		return Translation{}, err
	}
	if partition.Partition < 0 || partition.Partition >= topic.Value.Partitions || topic.Value.DestinationID == (cluster.TopicID{}) {
		return Translation{}, fmt.Errorf("%w: mirror %s has no copy of partition %s", lifecycle.ErrUnknownTopic, r.Mirror, partition)
	}
	metadata, err := r.Client.Describe(ctx, cluster.OnDestination(partition.Topic)...)
	if err != nil {
		return Translation{}, err
	}
	log, err := metadata.Log(partition)
	if err != nil {
		return Translation{}, fmt.Errorf("partition %s on the destination: %w", partition, err)
	}
	if topic.Value.DestinationID.Replaced(log.TopicID) {
		return Translation{}, failure.Recreated(partition, cluster.Destination, topic.Value.DestinationID, log.TopicID)
	}
	// The end is read before the record, so that the offset map covers every offset below that end.
	side := align.Side{Client: r.Client, Log: log}
	extent, extentErr := align.Visible(ctx, side)
	record, err := align.Load(ctx, r.Book().Partitions, log)
	if err = multierr.Append(extentErr, err); err == nil {
		record.Value, err = align.Landed(ctx, side, extent, record.Value)
	}
	place := offsetmap.Place{Offset: offset}
	// The two logs can be paired only under the mask that made the copy, and the command has none.
	if err == nil && (source == nil || masking.From(ctx).Check(topic.Value.Names(partition.Topic), partition.Partition, topic.Value.Mask) != nil) {
		record.Value, err = r.Book().Pages.Around(ctx, partition, record.Value, place)
	} else if err == nil {
		record.Value, err = r.refine(ctx, *source, topic.Value, side, record.Value, place, extent.To)
	}
	if err != nil {
		return Translation{}, fmt.Errorf("partition %s: %w", partition, err)
	}
	return translate(record.Value, extent.To, offset), nil
}

func (r Run) refine(ctx context.Context, source cluster.Client, topic ledger.Topic, destination align.Side, record ledger.Partition, place offsetmap.Place, end int64) (ledger.Partition, error) {
	tp := destination.Log.TopicPartition
	definition, err := r.Ledger.Definition(ctx, r.Mirror)
	if err != nil || record.Segments.ExactAt(place) {
		return record, err
	}
	metadata, err := source.Describe(ctx, topic.Names(tp.Topic))
	if was := definition.Value.SourceClusterID; err == nil && metadata.ClusterID != was {
		err = failure.ClusterChanged(tp, cluster.Source, was, metadata.ClusterID)
	}
	if err != nil {
		return record, fmt.Errorf("reaching the source: %w", err)
	}
	refiner, err := align.NewRefiner(source, metadata, destination, topic, r.Book().Pages)
	if err != nil {
		return record, err
	}
	return refiner.Refine(ctx, record, place, record.Mirrored(end).Destination)
}

// translate never gives an offset beyond the last mirrored position of a log that ends at end.
func translate(record ledger.Partition, end, offset int64) Translation {
	mirrored := record.Mirrored(end)
	// Under an open map the position is only that of the last checkpoint.
	if offset >= mirrored.Source && record.Segments.ExactAt(offsetmap.Place{Offset: mirrored.Destination, OnDestination: true}) {
		return Translation{Offset: mirrored.Destination, Exact: true, Beyond: offset > mirrored.Source}
	}
	destination, exact := record.Segments.Translate(offset)
	return Translation{Offset: min(destination, mirrored.Destination), Exact: exact}
}

// EachStranded shows visit the stranded records of the order's topics: those still in the topics, then those that rebuilds have saved.
func (r Run) EachStranded(ctx context.Context, visit func(stranded.Record) error) error {
	// A deleted mirror has no definition, but its records can still be exported.
	snapshot, err := r.Book().Read(ctx, ledger.Snapshot{})
	if err == nil && len(snapshot.Topics) == 0 {
		_, err = r.Ledger.Definition(ctx, r.Mirror)
	}
	if err != nil {
		return err
	}
	names, unmatched, _ := Select(snapshot.Topics, r.Topics)
	if len(unmatched) > 0 {
		return Unknown(unmatched, "of mirror "+r.Mirror)
	}
	metadata, err := r.Client.Describe(ctx, cluster.OnDestination(names...)...)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := r.eachInTopic(ctx, snapshot, name, metadata.Topics[name], visit); err != nil {
			return err
		}
	}
	rebuilt := slices.DeleteFunc(names, func(name string) bool { return !snapshot.Topics[name].Value.Salvaged })
	if len(rebuilt) == 0 {
		return nil
	}
	return stranded.EachSaved(ctx, r.Mirror, r.Client, func(record stranded.Record) error {
		// If the rebuild has not deleted the old topic yet, its records were visited above.
		if !lists.Has(rebuilt, record.Topic) || record.TopicID == metadata.Topics[record.Topic].ID {
			return nil
		}
		return visit(record)
	})
}

func (r Run) eachInTopic(ctx context.Context, snapshot ledger.Snapshot, name string, topic cluster.Topic,
	visit func(stranded.Record) error,
) error {
	if err := snapshot.Topics[name].Err; err != nil {
		return err
	}
	if topic.Err != nil && !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("topic %s: %w", name, topic.Err)
	}
	for _, log := range topic.Logs {
		row := snapshot.Stored(log.TopicPartition)
		if row.Err == nil && (row.Value.DestinationID != log.TopicID || row.Value.Divergence == nil && len(row.Value.Stranded) == 0) {
			continue
		}
		extent := align.Settled(ctx, r.Client, log)[log.TopicPartition]
		if errors.Is(extent.Err, align.ErrUnsettled) {
			extent.Err = nil
		}
		err := multierr.Append(row.Err, extent.Err)
		if err == nil {
			side, settings := align.Side{Client: r.Client, Log: log}, snapshot.Topics[name].Value.Settings
			err = stranded.Each(ctx, r.Mirror, side, settings, stranded.Ranges(row.Value, extent.Range), visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
