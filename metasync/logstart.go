package metasync

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// NewLogStart gives the synchronizer of [lifecycle.SyncLogStart]. The destination's start follows
// the source's once that has stood for the delay, which begins anew on another host.
func NewLogStart(delay time.Duration) Synchronizer { return &logStart{delay: delay} }

type logStart struct {
	delay   time.Duration
	sighted map[cluster.Log]sighting
}

// sighting says that the source's log start offset has been at least start ever since some time.
type sighting struct {
	start int64
	since time.Time
}

// observe keeps an earlier sighting until it has been followed. Otherwise a start that moves all the time would never wait out the delay.
func (s sighting) observe(start int64, now time.Time) sighting {
	if s.since.IsZero() {
		return sighting{start, now}
	}
	return sighting{min(s.start, start), s.since}
}

func (l *logStart) Sync(ctx context.Context, round Round) (report Report, err error) {
	// The snapshot is not kept between rounds: with thousands of partitions it takes megabytes, and rounds are rare.
	snapshot, err := round.book().Glance(ctx, ledger.Snapshot{})
	if err != nil {
		return report, err
	}
	topics := slices.DeleteFunc(slices.Clone(round.Topics), func(name string) bool {
		topic := snapshot.Topics[name].Value
		return !topic.Copying() || snapshot.Filling(name) || !topicconfig.Load(topic.Settings.Source).Deletes()
	})
	if len(topics) == 0 {
		return report, nil
	}
	source, destination, topics, err := round.describeIntact(ctx, snapshot, topics, &report)
	if err != nil {
		return report, err
	}
	var from, to []cluster.Log
	for _, name := range topics {
		both := min(len(source.Topics[name].Logs), len(destination.Topics[name].Logs))
		from, to = append(from, source.Topics[name].Logs[:both]...), append(to, destination.Topics[name].Logs[:both]...)
	}
	wanted := round.source().Starts(ctx, from...)
	starts, ends := round.destination().Starts(ctx, to...), round.destination().HighWatermarks(ctx, to...)
	// The state is read again after the ends, so that each offset map covers all records below its end.
	if snapshot, err = round.book().Read(ctx, snapshot); err != nil {
		return report, err
	}

	sighted := make(map[cluster.Log]sighting)
	var cuts []cluster.Cut
	for _, log := range to {
		tp, key := log.TopicPartition, cluster.Log{TopicPartition: log.TopicPartition, TopicID: log.TopicID}
		if unread := multierr.Combine(wanted[tp].Err, starts[tp].Err, ends[tp].Err); unread != nil {
			sighted[key], err = l.sighted[key], multierr.Append(err, fmt.Errorf("partition %s: %w", tp, unread))
			continue
		}
		extent := lifecycle.Range{From: starts[tp].Offset, To: ends[tp].Offset}
		seen, record := l.sighted[key].observe(wanted[tp].Offset, time.Now()), snapshot.Partition(tp)
		var unread error
		record.Value, unread = round.book().Pages.Around(ctx, tp, record.Value, offsetmap.Place{Offset: wanted[tp].Offset}, offsetmap.Place{Offset: seen.start})
		if err = multierr.Append(err, unread); unread != nil {
			continue
		}
		cutAt := func(start int64) int64 { return cutFor(snapshot.Topics[tp.Topic].Value, record, start, extent) }
		if cutAt(wanted[tp].Offset) <= extent.From {
			continue
		}
		if cutAt(seen.start) <= extent.From {
			seen = sighting{wanted[tp].Offset, time.Now()}
		}
		if sighted[key] = seen; time.Since(seen.since) >= l.delay {
			cuts = append(cuts, cluster.Cut{Log: log, Before: cutAt(seen.start)})
		} else {
			report.skip("partition "+tp.String(), fmt.Sprintf("pending: the source has deleted its records below offset %d, and the destination follows at %s",
				seen.start, seen.since.Add(l.delay).UTC().Format(time.RFC3339)))
		}
	}
	l.sighted = sighted
	if lease := round.mayWrite(); lease != nil {
		return report, lease
	}
	for tp, answer := range round.destination().Trim(ctx, cuts...) {
		if answer.Err != nil {
			err = multierr.Append(err, fmt.Errorf("trimming partition %s: %w", tp, answer.Err))
		} else {
			report.Changes++
		}
	}
	return report, err
}

// cutFor translates the source's log start into the destination's, within the destination's extent. A failed partition is not trimmed,
// since it may have stranded records that are still to be saved.
func cutFor(topic ledger.Topic, record ledger.Row[ledger.Partition], sourceStart int64, extent lifecycle.Range) int64 {
	if !record.Exists() || record.Err != nil || record.Value.Failure != nil || record.Value.Join != nil || !topic.Copying() {
		return extent.From
	}
	// After a failback the source may start where start.position had its own copy begin. It has then deleted nothing.
	if began := record.Value.CopyBegan; began != (ledger.Point{}) && sourceStart <= began.Source {
		return extent.From
	}
	cut, _ := record.Value.Segments.Translate(sourceStart)
	// Stranded records are kept. The source's start says nothing of them, since the source does not have them.
	for _, kept := range record.Value.Stranded {
		if kept.To > extent.From {
			cut = min(cut, kept.From)
		}
	}
	return min(cut, extent.To)
}
