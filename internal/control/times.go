package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// searchesAtOnce bounds the memory, as each search holds a fetch and may open a batch.
const searchesAtOnce = 8

// TimeOffset converts to mirror.TimeOffset, which documents it.
type TimeOffset struct {
	lifecycle.TopicPartition
	Offset    int64
	Timestamp time.Time
	Err       error
}

// OffsetsAt finds the first record at or after a time, in each partition of the order's topics. It reads only the destination.
func (r Run) OffsetsAt(ctx context.Context, at time.Time) ([]TimeOffset, error) {
	snapshot, err := r.Read(ctx)
	if err != nil {
		return nil, err
	}
	names, unmatched, _ := Select(ledger.Members(snapshot.Topics), r.Topics)
	if len(unmatched) > 0 {
		return nil, Unknown(unmatched, "of mirror "+r.Mirror)
	}
	metadata, err := r.Client.Describe(ctx, cluster.OnDestination(names...)...)
	if err != nil {
		return nil, err
	}
	var searches []*timeSearch
	var telling sync.Mutex
	var read int64
	passed := func(offsets int64) {
		telling.Lock()
		defer telling.Unlock()
		read += offsets
		r.Tell("reading past markers", read, 0)
	}
	for _, name := range names {
		// A stopped topic may have gained partitions, and one that was never copied still needs a row for its error.
		for partition := range max(1, snapshot.Topics[name].Value.Partitions, int32(len(metadata.Topics[name].Logs))) {
			s := &timeSearch{millis: at.UnixMilli(), passed: passed}
			s.TopicPartition, s.side.Client = lifecycle.TopicPartition{Topic: name, Partition: partition}, r.Client
			s.Err = s.locate(snapshot, metadata)
			searches = append(searches, s)
		}
	}
	errs := parallel.AtMost(searchesAtOnce, searches, func(s *timeSearch) error {
		if s.Err == nil {
			s.Err = s.run(ctx)
		}
		return ctx.Err()
	})
	return lists.Map(searches, func(s *timeSearch) TimeOffset { return s.TimeOffset }), cmp.Or(errs...)
}

// timeSearch is the search in one partition.
type timeSearch struct {
	TimeOffset
	millis    int64
	side      align.Side
	compacted bool
	// fillerEnd is the offset below which the log may still hold filler.
	fillerEnd int64
	passed    func(offsets int64)
}

func (s *timeSearch) locate(snapshot ledger.Snapshot, metadata cluster.Metadata) (err error) {
	topic, record := snapshot.Topics[s.Topic], snapshot.Stored(s.TopicPartition)
	if err := cmp.Or(topic.Err, record.Err); err != nil {
		return err
	}
	if topic.Value.DestinationID == (cluster.TopicID{}) {
		return fmt.Errorf("%w: the mirror has no copy of it yet", lifecycle.ErrUnknownTopic)
	}
	if s.side.Log, err = metadata.Log(s.TopicPartition); err != nil {
		return fmt.Errorf("finding it on the destination: %w", err)
	}
	if id := topic.Value.DestinationID; id.Replaced(s.side.Log.TopicID) {
		return failure.Recreated(s.TopicPartition, cluster.Destination, id, s.side.Log.TopicID)
	}
	s.compacted, s.fillerEnd = topicconfig.Load(topic.Value.Settings.Source).Compacts(), record.Value.FillTo
	return nil
}

var errFound = errors.New("found")

// run begins where the broker's own lookup lands, since nothing before that is late enough. That is often a marker, which
// bears the time of the copy. From there it reads on, for timestamps need not rise, and a bisection could skip records.
func (s *timeSearch) run(ctx context.Context) error {
	client, log := s.side.Client, s.side.Log
	end, from := client.StableEnds(ctx, log)[s.TopicPartition], client.Starts(ctx, log)[s.TopicPartition]
	if from.Err == nil && s.millis > batch.FillerTimestamp {
		from = client.OffsetAt(ctx, log, s.millis)
	}
	if s.Offset = end.Offset; end.Err != nil || from.Err != nil || from.Offset < 0 {
		return cmp.Or(end.Err, from.Err)
	}
	reader := batch.NewReader(route.MaxInflatedBytes)
	err := align.Walk(ctx, s.side, lifecycle.Range{From: max(from.Offset, s.fillerEnd), To: end.Offset}, func(span route.Span, _ int64) error {
		s.passed(span.To - span.From)
		if span.Kind != route.Data || span.Batch.MaxTimestamp() < s.millis {
			return nil
		}
		// reader.Err returns the same error below.
		_ = reader.Reset(span.Batch)
		for record, ok := reader.Next(); ok; record, ok = reader.Next() {
			if record.Offset >= span.From && record.Timestamp >= s.millis {
				s.Offset, s.Timestamp = record.Offset, time.UnixMilli(record.Timestamp)
				return errFound
			}
		}
		return reader.Err()
	})
	if errors.Is(err, errFound) || align.EndsInHole(s.compacted, err) {
		return nil
	}
	return err
}
