package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// session is a [Copy] from a Resume to the first error. It has one producer and one leader on each side.
type session struct {
	tracker  *Tracker
	task     Task
	job      align.Job
	mask     func(*kgo.Record) (keep bool, err error)
	producer *kgo.Client
	// appender holds the partition's record and the cursor, and version is that of the stored record.
	appender *appender.Appender
	version  coordinator.Version

	source, destination lifecycle.Reading
	undecided           lifecycle.Range
	// wholeAsOf is when the source's end was read that the copy last reached, and located when the leaders were last checked.
	wholeAsOf, located time.Time
}

func (s *session) cursor() route.Cursor { return s.appender.Cursor }

func (s *session) write(ctx context.Context, consumed []*kgo.Record) error {
	if err := s.readSourceEnd(ctx); err != nil {
		return err
	}
	kept, err := s.keep(consumed)
	if err != nil {
		return err
	}
	if len(kept) == 0 {
		err = s.rest(ctx)
	}
	limit, _ := s.producer.OptValue(kgo.ProducerBatchMaxBytes).(int32)
	for len(kept) > 0 && err == nil {
		n := appender.FitInBatch(kept, min(int(limit), partition.Task(s.task).BatchLimit()), sizeOf)
		err, kept = s.append(ctx, kept[:n]), kept[n:]
	}
	if err != nil {
		return err
	}
	if s.cursor().Source >= s.source.Offset {
		s.wholeAsOf = s.source.At
	}
	s.appender.NoteSource(s.source, s.task.TombstoneRetention)
	return s.store(ctx)
}

// readSourceEnd asks the leader with which the session began. So it fails after an election, in which the source may have lost records.
func (s *session) readSourceEnd(ctx context.Context) error {
	source, asked := s.job.Source, time.Now()
	if asked.Sub(s.located) > leadersInterval {
		// A deposed leader can go on answering.
		logs, err := s.tracker.locate(ctx, s.task)
		if err != nil {
			return err
		}
		if s.located = asked; logs.Source != source.Log || logs.Destination != s.job.Destination.Log {
			return errors.New("a leader has moved")
		}
	}
	end := source.Client.HighWatermarks(ctx, source.Log)[s.task.TopicPartition]
	if end.Err != nil {
		return fmt.Errorf("reading the source's end: %w", end.Err)
	}
	if end.Offset < s.cursor().Source {
		return fmt.Errorf("the source's log ends at %d, and is copied up to %d", end.Offset, s.cursor().Source)
	}
	s.source, s.undecided = lifecycle.Reading{Offset: end.Offset, At: asked}, lifecycle.Range{}
	return nil
}

// keep gives the records to copy, as the mask leaves them. It refuses records that cannot be the next of this partition.
func (s *session) keep(consumed []*kgo.Record) (kept []*kgo.Record, _ error) {
	log, next := s.job.Source.Log, s.cursor().Source
	for _, original := range consumed {
		if original.Topic != log.NameOnCluster || original.Partition != log.Partition {
			return nil, fmt.Errorf("the pool has consumed %s-%d, and its task is to copy %s-%d", original.Topic, original.Partition, log.NameOnCluster, log.Partition)
		}
		if original.Attrs.IsControl() {
			continue
		}
		record := new(*original)
		if s.mask != nil {
			if keep, err := s.mask(record); err != nil {
				return nil, err
			} else if !keep {
				continue
			}
		}
		if record.Offset < next || record.Offset >= s.source.Offset || log.Epoch >= 0 && record.LeaderEpoch > log.Epoch {
			return nil, fmt.Errorf("the pool has consumed offset %d of leader epoch %d, where the next record must lie from %d to the end at %d, in no later epoch than %d",
				record.Offset, record.LeaderEpoch, next, s.source.Offset, log.Epoch)
		}
		kept, next = append(kept, record), record.Offset+1
	}
	return kept, nil
}

// rest is for a moment with nothing to write. It makes sure that neither another writer nor a lost tail passes for a copy
// that has caught up, and moves the position over what the consumer will never show.
func (s *session) rest(ctx context.Context) error {
	source, destination, at, asked := s.job.Source, s.job.Destination, s.cursor(), time.Now()
	end := destination.Client.Ends(ctx, destination.Log)[s.task.TopicPartition]
	if end.Err != nil {
		return fmt.Errorf("reading the destination's end: %w", end.Err)
	}
	if end.Offset != at.Destination {
		return fmt.Errorf("the destination's log ends at %d and should end at %d", end.Offset, at.Destination)
	}
	if s.destination.At = asked; at.Source == s.source.Offset {
		return nil
	}
	stable := source.Client.StableEnds(ctx, source.Log)[s.task.TopicPartition]
	if stable.Err != nil {
		return fmt.Errorf("reading the source's stable end: %w", stable.Err)
	}
	if stable.Offset < s.source.Offset {
		s.undecided = lifecycle.Range{From: stable.Offset, To: s.source.Offset}
	}
	gaps, err := align.LeadingGaps(ctx, source, lifecycle.Range{From: at.Source, To: min(stable.Offset, s.source.Offset)})
	if err != nil {
		return fmt.Errorf("reading the source from offset %d: %w", at.Source, err)
	}
	if len(gaps) == 0 {
		return nil
	}
	if err := s.checkGaps(ctx, lifecycle.Range{From: at.Source, To: gaps[len(gaps)-1].To}); err != nil {
		return err
	}
	next := s.appender.Pass(gaps)
	if err := s.store(ctx); err != nil {
		return err
	}
	s.appender.Cursor = next
	return nil
}

// checkGaps takes source offsets from a gap on. It fails if a gap among them may stand for something that the copy needs.
func (s *session) checkGaps(ctx context.Context, offsets lifecycle.Range) error {
	source, at, retention := s.job.Source, s.cursor(), s.task.TombstoneRetention
	start := source.Client.Starts(ctx, source.Log)[s.task.TopicPartition]
	if start.Err != nil {
		return fmt.Errorf("reading the source's start: %w", start.Err)
	}
	if start.Offset > offsets.From {
		// The next Resume stores the loss.
		return fmt.Errorf("the source has dropped offsets %s before they were copied", lifecycle.Range{From: offsets.From, To: start.Offset})
	}
	behind, tooLong := s.appender.MayMissTombstone(route.Write{Kind: route.Hole}, retention, time.Now())
	if !tooLong {
		return nil
	}
	if found, err := align.HasHole(ctx, source, offsets); !found {
		return err
	}
	return s.diverged(ledger.Divergence{Fork: ledger.Point(at)}, failure.MissedTombstones(s.task.TopicPartition, at.Source, behind, retention))
}

// append stores what must be known of some records, and then writes them.
func (s *session) append(ctx context.Context, records []*kgo.Record) error {
	origins, copies := make([]appender.Origin, len(records)), make([]*kgo.Record, len(records))
	var bytes int64
	for i, r := range records {
		origins[i] = appender.Origin{Offset: r.Offset, Epoch: r.LeaderEpoch, Transactional: r.Attrs.IsTransactional()}
		copies[i] = &kgo.Record{Topic: s.task.Topic, Partition: s.task.Partition, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: r.Headers}
		bytes += int64(sizeOf(r))
	}
	if gaps := s.appender.FromFirstGap(origins); gaps.Len() > 0 {
		if err := s.checkGaps(ctx, gaps); err != nil {
			return err
		}
	}
	next := s.appender.Map(origins)
	if err := s.store(ctx); err != nil {
		return err
	}
	if err := cmp.Or(ctx.Err(), s.tracker.mayWrite()); err != nil {
		return err
	}
	sent := time.Now()
	if err := s.checkLanding(records, copies, s.produce(copies)); err != nil {
		return err
	}
	s.appender.Cursor, s.destination = next, lifecycle.Reading{Offset: next.Destination, At: sent}
	s.tracker.config.Observer.wrote(s.task.TopicPartition, Reencode, int64(len(records)), bytes)
	return nil
}

// produce gives the error of each record that has one. An idempotent producer retries for ever, so only closing it ends a write.
func (s *session) produce(records []*kgo.Record) map[*kgo.Record]error {
	ctx, cancel := context.WithTimeout(s.tracker.ctx, 2*cluster.Timeout)
	defer cancel()
	closed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(closed)
		s.producer.Close()
	})
	errs := make(map[*kgo.Record]error)
	for _, result := range s.producer.ProduceSync(ctx, records...) {
		if result.Err != nil {
			errs[result.Record] = cmp.Or(ctx.Err(), result.Err)
		}
	}
	if !stop() {
		<-closed
	}
	if len(errs) > 0 {
		s.tracker.unanswered(s.task.TopicPartition)
		if unanswered := s.tracker.config.Observer.Unanswered; unanswered != nil {
			unanswered(s.task.TopicPartition)
		}
	}
	return errs
}

// checkLanding fails unless each copy has been acknowledged at the offset that the stored map gives it.
func (s *session) checkLanding(originals, copies []*kgo.Record, errs map[*kgo.Record]error) (first error) {
	tp, record := s.task.TopicPartition, s.appender.Record
	for i, copied := range copies {
		switch err, want := errs[copied], s.cursor().Destination+int64(i); {
		case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge), errors.Is(err, kerr.InvalidRecord), errors.Is(err, kerr.InvalidTimestamp):
			first = cmp.Or[error](first, failure.PoolRefused(tp, originals[i].Offset, err))
		case err != nil:
			first = cmp.Or(first, fmt.Errorf("writing to the destination: %w", err))
		case copied.Offset > want:
			return s.diverged(ledger.Divergence{Fork: record.Mirrored(want)}, failure.ForeignWrite(tp, lifecycle.Range{From: want, To: copied.Offset}))
		case copied.Offset < want:
			source, exact := record.Segments.Position(copied.Offset)
			what := fmt.Sprintf("a record for the destination's offset %d has landed at %d", want, copied.Offset)
			return s.diverged(ledger.Divergence{Fork: ledger.Point{Source: source, Destination: copied.Offset}, Doubtful: !exact}, failure.Diverged(tp, source, what))
		}
	}
	return first
}

func (s *session) diverged(found ledger.Divergence, cause *lifecycle.Failure) error {
	return &misplacement{Diverged: &align.Diverged{Divergence: found, Failure: cause}, log: s.job.Destination.Log, producer: s.appender.Record.ProducerID()}
}

// store fails if another host or a stop has changed the record since.
func (s *session) store(ctx context.Context) (err error) {
	if !s.appender.Unstored {
		return nil
	}
	record, pages := s.appender.ToStore()
	if s.version, err = s.job.Store(ctx, s.version, record, pages...); err != nil {
		return fmt.Errorf("storing where the copy stands: %w", err)
	}
	s.appender.Unstored = false
	return nil
}

// sizeOf is no less than what a record takes in a batch before compression.
func sizeOf(record *kgo.Record) int {
	const recordFraming, headerFraming = 36, 10
	size := recordFraming + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerFraming + len(header.Key) + len(header.Value)
	}
	return size
}
