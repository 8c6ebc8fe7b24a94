package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kind says how a topic is written and mirrored. It ends the topic's name, which is how the hosts' patterns know it.
type kind string

const (
	plain      kind = "plain"
	compacted  kind = "compacted"
	padded     kind = "padded"
	packed     kind = "packed"
	translated kind = "translated"
	atomicSet  kind = "atomic"
)

func (k kind) transactional() bool { return k != plain && k != compacted }
func (k kind) keepsOffsets() bool  { return k != packed && k != translated }

// retention is how long records stay as they are. Every record is compared well before it ends.
const retention = 10 * time.Minute

// topic is a topic of the source, and how far it has been compared with its copy.
type topic struct {
	name string
	kind kind
	// last holds each partition's last record that was compared. It begins at offset -1.
	last []offsetPair
}

type offsetPair struct{ source, destination int64 }

func newTopic(prefix string, k kind, partitions int) *topic {
	t := &topic{name: prefix + "-" + string(k), kind: k}
	for range partitions {
		t.addPartition()
	}
	return t
}

func (t *topic) addPartition() { t.last = append(t.last, offsetPair{-1, -1}) }

func (s *site) create(ctx context.Context, t *topic) error {
	millis := new(strconv.FormatInt(retention.Milliseconds(), 10))
	configs := map[string]*string{"segment.ms": new("60000"), "retention.ms": millis}
	if t.kind == compacted {
		configs["cleanup.policy"], configs["min.compaction.lag.ms"] = new("compact"), millis
	}
	return await(ctx, "create "+t.name, func(ctx context.Context) error {
		_, err := s.admin.CreateTopic(ctx, int32(len(t.last)), 1, configs, t.name)
		return unless(err, kerr.TopicAlreadyExists)
	})
}

func (s *site) grow(ctx context.Context, t *topic) error {
	t.addPartition()
	return await(ctx, "grow "+t.name, func(ctx context.Context) error {
		grown, err := s.admin.UpdatePartitions(ctx, len(t.last), t.name)
		return unless(errors.Join(err, grown.Error()), kerr.InvalidPartitions)
	})
}

func (s *site) delete(ctx context.Context, t *topic) error {
	return await(ctx, "delete "+t.name, func(ctx context.Context) error {
		_, err := s.admin.DeleteTopic(ctx, t.name)
		return unless(err, kerr.UnknownTopicOrPartition)
	})
}

// unless drops the error which says that an earlier try has done the work.
func unless(err, done error) error {
	if errors.Is(err, done) {
		return nil
	}
	return err
}

// compare reads what the source has committed since the last call, waits for its copy, and gives the number of records.
// The copy is read uncommitted, so that an aborted record would show.
func (t *topic) compare(ctx context.Context, source, destination *site) (records int64, _ error) {
	ends, err := source.stableEnds(ctx, t.name, len(t.last))
	if err != nil {
		return 0, err
	}
	if _, err := destination.stableEnds(ctx, t.name, len(t.last)); err != nil {
		return 0, fmt.Errorf("on the destination: %w", err)
	}
	for partition, end := range ends {
		last := &t.last[partition]
		if end <= last.source+1 {
			continue
		}
		var originals, copies []*kgo.Record
		if err := source.consume(ctx, t.name, partition, last.source+1, kgo.ReadCommitted(), func(r *kgo.Record) bool {
			if !r.Attrs.IsControl() {
				originals = append(originals, r)
			}
			return r.Offset+1 < end
		}); err != nil {
			return records, fmt.Errorf("on the source: %w", err)
		}
		if len(originals) == 0 {
			continue
		}
		if t.kind == packed && last.destination < 0 {
			if err := destination.awaitTrim(ctx, t.name, partition); err != nil {
				return records, err
			}
		}
		if err := destination.consume(ctx, t.name, partition, last.destination+1, kgo.ReadUncommitted(), func(r *kgo.Record) bool {
			if !r.Attrs.IsControl() {
				copies = append(copies, r)
			}
			return len(copies) < len(originals)
		}); err != nil {
			return records, fmt.Errorf("on the destination, with %d of %d records read: %w", len(copies), len(originals), err)
		}
		for i, original := range originals {
			if err := difference(original, copies[i], t.kind.keepsOffsets()); err != nil {
				return records, err
			}
			*last = offsetPair{original.Offset, copies[i].Offset}
			records++
		}
	}
	return records, nil
}

// awaitTrim waits out the filler with which a packed history begins. Unlike the load's records, filler has no key.
func (s *site) awaitTrim(ctx context.Context, topic string, partition int) error {
	return await(ctx, fmt.Sprintf("see the filler of %s-%d go", topic, partition), func(ctx context.Context) error {
		var first *kgo.Record
		err := s.consume(ctx, topic, partition, 0, kgo.ReadUncommitted(), func(r *kgo.Record) bool {
			first = r
			return r.Attrs.IsControl()
		})
		if err == nil && first.Key == nil {
			err = fmt.Errorf("offset %d has no key", first.Offset)
		}
		return err
	})
}

func difference(original, copied *kgo.Record, sameOffset bool) error {
	content := func(r *kgo.Record) string {
		return fmt.Sprintf("time %d, key %q, value %q, tombstone %t, headers %q", r.Timestamp.UnixMilli(), r.Key, r.Value, r.Value == nil, r.Headers)
	}
	if want, got := content(original), content(copied); want != got || sameOffset && original.Offset != copied.Offset {
		return fmt.Errorf("%s-%d differs: the source has offset %d, %s, and the destination has offset %d, %s",
			original.Topic, original.Partition, original.Offset, want, copied.Offset, got)
	}
	return nil
}
