// Package masking applies a program's masks to the source's records. It does no I/O.
//
// Whatever reads a masked topic on the source sees it as the destination is to have it: changed records in place of the
// originals, and gaps for the dropped ones. So the copy, its alignment and a verification need no rule of their own. Start with [Masks.For].
package masking

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Mask is the public fetch.Mask, which documents the fields.
type Mask struct {
	Topics  []string
	Version string
	Apply   func(*kgo.Record) (keep bool, err error)
}

// Masks is a mirror's masks, of which the first that matches a topic counts. The zero Masks has none.
type Masks struct {
	masks  []Mask
	topics []cluster.TopicFilter
}

// Compile checks the masks.
func Compile(masks []Mask) (compiled Masks, _ error) {
	for _, mask := range masks {
		if mask.Version == "" || mask.Apply == nil || len(mask.Topics) == 0 {
			return Masks{}, fmt.Errorf("the mask of version %q needs topics, a version and a function", mask.Version)
		}
		topics, err := cluster.NewTopicFilter(mask.Topics, nil)
		if err != nil {
			return Masks{}, err
		}
		compiled.masks, compiled.topics = append(compiled.masks, mask), append(compiled.topics, topics)
	}
	return compiled, nil
}

func (m Masks) of(topic cluster.SourceTopic) Mask {
	if i := slices.IndexFunc(m.topics, func(topics cluster.TopicFilter) bool { return topics.Match(topic) }); i >= 0 {
		return m.masks[i]
	}
	return Mask{}
}

// Version gives the version of a topic's mask, or "" if it has none.
func (m Masks) Version(topic cluster.SourceTopic) string { return m.of(topic).Version }

// Check fails unless a topic's mask is the one that its copy was begun with.
func (m Masks) Check(names cluster.Names, partition int32, stored string) error {
	if version := m.Version(names.Source); version != stored {
		return failure.OtherMask(lifecycle.TopicPartition{Topic: names.Key(), Partition: partition}, stored, version)
	}
	return nil
}

// Func is one topic's mask. It changes no field of a record but the key, the value and the headers, and its errors are failures.
type Func func(*kgo.Record) (keep bool, err error)

// For gives a topic's mask, or nil if it has none.
func (m Masks) For(names cluster.Names) Func {
	apply := m.of(names.Source).Apply
	if apply == nil {
		return nil
	}
	return func(record *kgo.Record) (keep bool, err error) {
		// The function gets only what every reader of the source can give it, so that all get the same result.
		shown := &kgo.Record{
			Topic: string(names.Source), Partition: record.Partition, Offset: record.Offset, Timestamp: record.Timestamp,
			Key: record.Key, Value: record.Value, Headers: record.Headers,
		}
		defer func() {
			record.Key, record.Value, record.Headers = shown.Key, shown.Value, shown.Headers
			if how := describe(err, recover()); how != "" {
				keep, err = false, failure.MaskFailed(lifecycle.TopicPartition{Topic: names.Key(), Partition: record.Partition}, record.Offset, how)
			}
		}()
		return apply(shown)
	}
}

// describe gives only the type of an error or a panic. Its text may quote the record, as a parser's does, and a failure is stored on the destination.
func describe(err error, panicked any) string {
	switch {
	case panicked != nil:
		return fmt.Sprintf("panicked with a %T", panicked)
	case err != nil:
		return fmt.Sprintf("returned a %T", err)
	}
	return ""
}

// Under is [Masks.OfLog] for readers that no alignment has checked. If a topic's mask is not the stored one, reading its records fails.
func (m Masks) Under(state ledger.Snapshot) func(cluster.Log) batch.Mask {
	return func(log cluster.Log) batch.Mask {
		if err := m.Check(log.Names(), log.Partition, state.Topics[log.Topic].Value.Mask); err != nil {
			return func(batch.Record) ([]byte, error) { return nil, err }
		}
		return m.OfLog(log)
	}
}

// OfLog gives the mask for the batches of one of the source's logs, or nil if it has none.
func (m Masks) OfLog(log cluster.Log) batch.Mask {
	apply := m.For(log.Names())
	if apply == nil {
		return nil
	}
	return func(original batch.Record) ([]byte, error) {
		// The function may write into what it is given, and a batch may be masked again after an alignment.
		original.Body = bytes.Clone(original.Body)
		record := &kgo.Record{
			Partition: log.Partition, Offset: original.Offset, Timestamp: time.UnixMilli(original.Timestamp), Key: original.Key(), Value: original.Value(),
			Headers: lists.Map(original.Headers(), func(header batch.Header) kgo.RecordHeader { return kgo.RecordHeader(header) }),
		}
		if keep, err := apply(record); !keep {
			return nil, err
		}
		return batch.AppendBody(nil, record.Key, record.Value, lists.Map(record.Headers, func(header kgo.RecordHeader) batch.Header { return batch.Header(header) })...), nil
	}
}

type contextKey struct{}

// Offer gives a context under which the built-in synchronizers find the masks, whoever has made or wrapped them.
func (m Masks) Offer(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, m)
}

// From gives the masks that a context offers.
func From(ctx context.Context) Masks {
	masks, _ := ctx.Value(contextKey{}).(Masks)
	return masks
}
