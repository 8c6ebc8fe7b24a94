package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
)

// stateSize measures the state topic.
type stateSize struct {
	// Records and Bytes count what has no tombstone, and so would outlast the cleaner.
	Records, Bytes int64
	DiskBytes      int64
}

// stateReader follows the state topic as an ordinary consumer.
type stateReader struct {
	next    int64
	records map[string]stateRecord // by record key
}

type stateRecord struct {
	Key     string `json:"key"`
	Deleted bool   `json:"deleted"`
	bytes   int64
}

func (r *stateReader) catchUp(ctx context.Context, destination *site) error {
	ends, err := destination.stableEnds(ctx, coordinator.DefaultTopic, 1)
	if err != nil || ends[0] <= r.next {
		return err
	}
	return destination.consume(ctx, coordinator.DefaultTopic, 0, r.next, kgo.ReadUncommitted(), func(record *kgo.Record) bool {
		r.apply(record)
		return r.next < ends[0]
	})
}

func (r *stateReader) apply(record *kgo.Record) {
	if r.next = record.Offset + 1; record.Value == nil {
		delete(r.records, string(record.Key))
		return
	}
	read := stateRecord{bytes: int64(len(record.Key) + len(record.Value))}
	_ = json.Unmarshal(record.Value, &read) // A record that cannot be read still counts.
	if r.records == nil {
		r.records = make(map[string]stateRecord)
	}
	r.records[string(record.Key)] = read
}

// hasTopic reports whether the mirror still has its record of a topic.
func (r *stateReader) hasTopic(name string) bool {
	for _, record := range r.records {
		if !record.Deleted && strings.HasSuffix(record.Key, "/topics/"+name) {
			return true
		}
	}
	return false
}

func (r *stateReader) count() (size stateSize) {
	for _, record := range r.records {
		size.Records, size.Bytes = size.Records+1, size.Bytes+record.bytes
	}
	return size
}

func (r *stateReader) measure(ctx context.Context, destination *site) (stateSize, error) {
	if err := r.catchUp(ctx, destination); err != nil {
		return stateSize{}, err
	}
	size := r.count()
	err := await(ctx, "find the state topic's size", func(ctx context.Context) error {
		dirs, err := destination.admin.DescribeBrokerLogDirs(ctx, onlyBroker, kadm.TopicsSet{coordinator.DefaultTopic: {0: {}}})
		size.DiskBytes = dirs.Size()
		return err
	})
	return size, err
}
