package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

const (
	topicFetchSize   = 4 << 20
	topicMaxInflated = 64 << 20
)

// topicLog keeps a view in step with the topic, and appends to it. Only the
// worker uses it.
type topicLog struct {
	client cluster.Client
	config topicConfig
	view   *topicView

	location  topicLocation
	confirmer int32 // the broker that last confirmed the location
	// checked is the leader and epoch that the view and floor were last checked against.
	checked cluster.Log
	// floor is the log's true end when its leader was checked. A read must get that far, since a new leader's high watermark can be
	// below writes that the old leader acknowledged.
	floor int64
	// caughtUp is when the last read began that took the view to the log's end.
	caughtUp time.Time

	reader  *batch.Reader
	builder batch.Builder
}

func newTopicLog(client cluster.Client, config topicConfig) *topicLog {
	return &topicLog{client: client, config: config, view: newTopicView(0), confirmer: topicAnyBroker, reader: batch.NewReader(topicMaxInflated)}
}

// catchUp brings the view past every write that completed before the call.
func (l *topicLog) catchUp(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			l.confirmer, l.checked = topicAnyBroker, cluster.Log{}
		}
	}()
	location, err := l.locate(ctx)
	if err != nil {
		return err
	}
	if location.exists() != l.location.exists() || location.log.TopicID != l.location.log.TopicID {
		l.view, l.checked = newTopicView(0), cluster.Log{}
	}
	l.location = location
	if !location.exists() {
		return nil
	}
	if l.checked != location.log {
		if err := l.checkLeader(ctx); err != nil {
			return err
		}
		l.checked = location.log
	}
	began, from, holes := time.Now(), l.view.next, l.view.holes
	err = l.readToEnd(ctx)
	if from > 0 && l.view.holes != holes && mayHaveMissedTombstones(l.caughtUp, time.Now()) {
		l.view, l.caughtUp = newTopicView(0), began
		return errors.New("the log was cleaned since it was last read; reading it again")
	}
	if err == nil || from == 0 {
		l.caughtUp = began
	}
	return err
}

// checkLeader runs for each new leader. It checks the topic's configs, and that the leader has all that the view has read.
func (l *topicLog) checkLeader(ctx context.Context) (err error) {
	if err := l.checkConfigs(ctx); err != nil {
		return err
	}
	if l.view.lastEpoch >= 0 {
		end, err := l.endOfEpoch(ctx, l.view.lastEpoch)
		if err != nil {
			return err
		}
		if end < l.view.next { // an unclean election took records that we had read
			l.view = newTopicView(0)
		}
	}
	l.floor, err = l.endOfEpoch(ctx, l.location.log.Epoch)
	return err
}

// endOfEpoch gives, for the current epoch, the log's true end rather than its high watermark.
func (l *topicLog) endOfEpoch(ctx context.Context, epoch int32) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, topicRequestTimeout)
	defer cancel()
	end := l.client.EpochEnd(ctx, l.location.log, epoch)
	return end.Offset, topicBrokerError("finding the log's end", "Read", end.Err)
}

func (l *topicLog) readToEnd(ctx context.Context) error {
	const unknown = -1
	for end := int64(unknown); ; {
		from, holes := l.view.next, l.view.holes
		fetched, err := l.fetch(ctx)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			return l.startOver(ctx)
		}
		if err != nil {
			return err
		}
		if err := applyTopicBatches(l.view, l.reader, fetched.Batches); err != nil {
			return topicRefusal{fmt.Errorf("reading offset %d: %w", l.view.next, err)}
		}
		if end == unknown {
			end = max(fetched.HighWatermark, l.floor)
		}
		switch {
		case l.view.holes != holes:
			// Compaction has removed records on the way. The records that replaced them may lie past the end that was known.
			end = unknown
		case l.view.next >= end:
			return nil
		case l.view.next == from:
			return fmt.Errorf("the leader serves nothing at offset %d yet, though its log ends at %d", from, end)
		}
	}
}

// fetch does not wait for new records.
func (l *topicLog) fetch(ctx context.Context) (cluster.Fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, topicRequestTimeout)
	defer cancel()
	fetched, err := l.client.Fetch(ctx, cluster.Want{Log: l.location.log, Offset: l.view.next, MaxBytes: topicFetchSize}, cluster.ReadUncommitted)
	return fetched, topicBrokerError("reading", "Read", err)
}

// startOver drops the view, to read the log from its start. It always returns an error, so that the round is tried again.
func (l *topicLog) startOver(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, topicRequestTimeout)
	defer cancel()
	start := l.client.Starts(ctx, l.location.log)[l.location.log.TopicPartition]
	if start.Err != nil {
		return topicBrokerError("finding the log's start", "Read", start.Err)
	}
	missing := l.view.next
	l.view = newTopicView(start.Offset)
	return fmt.Errorf("offset %d is outside the log; reading it again from %d", missing, start.Offset)
}

func applyTopicBatches(v *topicView, reader *batch.Reader, buf []byte) error {
	for {
		b, rest, err := batch.Next(buf)
		if errors.Is(err, batch.ErrTruncated) {
			return nil
		}
		if err != nil {
			return err
		}
		if !b.IsControl() {
			if err := reader.Reset(b); err != nil {
				return err
			}
			for record, ok := reader.Next(); ok; record, ok = reader.Next() {
				v.apply(record.Offset, time.UnixMilli(record.Timestamp), string(record.Key()), record.Value())
			}
			if err := reader.Err(); err != nil {
				return err
			}
		}
		v.skipTo(b.LastOffset() + 1)
		v.lastEpoch, buf = b.LeaderEpoch(), rest
	}
}

// append sends the records once. After an error they may land all the same.
func (l *topicLog) append(ctx context.Context, writes []topicWrite) error {
	l.builder.Reset()
	now := time.Now().UnixMilli()
	var body []byte
	for _, write := range writes {
		body = batch.AppendBody(body[:0], []byte(write.key), write.value)
		l.builder.Add(now, body)
	}
	ctx, cancel := context.WithTimeout(ctx, topicRequestTimeout)
	defer cancel()
	log, built := l.location.log, l.builder.Finish(nil, batch.None)
	err := l.client.Produce(ctx, []cluster.Append{{Log: log, Batch: built}})[log.TopicPartition].Err
	if errors.Is(err, kerr.MessageTooLarge) {
		return fmt.Errorf("writing %d bytes: %w; raise the topic's max.message.bytes to 1 MiB", len(built), err)
	}
	return topicBrokerError("writing", "Write", err)
}

// topicBrokerError says what failed, and adds the remedy to a refusal for lack of a right.
func topicBrokerError(action, right string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("%s: %w; grant this principal %s on the topic", action, err, right)
	}
	return fmt.Errorf("%s: %w", action, err)
}
