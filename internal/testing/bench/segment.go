package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

// preloadSegment lays one partition's log in the broker's directory, where the new topic finds it. A request for each batch would take minutes.
func preloadSegment(ctx context.Context, source site, w workload) (v volume, err error) {
	dir := partitionDir(source)
	// An earlier topic's directory is renamed a moment after its deletion shows.
	if err := retry.Forever(ctx, func() error { return os.Mkdir(dir, 0o700) }, nil); err != nil {
		return v, err
	}
	// A segment must stay under 2 GiB. This is Kafka's default.
	const segmentBytes = 1 << 30
	var segment []byte
	var base int64
	flush := func() {
		err = multierr.Append(err, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%020d.log", base)), segment, 0o600))
		segment = segment[:0]
	}
	v = w.encode(func(wire []byte) {
		if len(segment)+len(wire) > segmentBytes {
			flush()
			base = batch.Batch(wire).BaseOffset()
		}
		segment = append(segment, wire...)
	})
	if flush(); err != nil {
		return v, err
	}
	return v, source.createTopic(ctx, topic, 1, w.configs())
}

func partitionDir(s site) string { return filepath.Join(s.kafka.DataDir(1), topic+"-0") }

// recordInterval lies between the timestamps of a laid log, so that a lookup by time has one right answer.
const recordInterval = 5 * time.Millisecond

// encode gives the batches of a laid log, whose last record is from now.
func (w workload) encode(write func([]byte)) (v volume) {
	first := time.Now().Add(-time.Duration(w.Records) * recordInterval)
	spec := batchtest.Spec{Magic: 2, ProducerID: -1, Transactional: w.Transactional}
	if w.Transactional {
		spec.ProducerID = 1 << 40
	}
	var offset int64
	for i, record := range w.records() {
		last := i == w.Records-1
		if !last {
			offset += w.Holes
		}
		at := first.Add(time.Duration(i) * recordInterval)
		spec.Records = append(spec.Records, batchtest.Record{Offset: offset, Timestamp: at.UnixMilli(), Key: record.Key, Value: record.Value})
		if offset++; int64(len(spec.Records)) < w.LaidBatch && !last {
			continue
		}
		wire := batchtest.Encode(spec)
		write(wire)
		v.batches, v.plainBytes, v.storedBytes = v.batches+1, v.plainBytes+int64(len(wire)-batch.HeaderSize), v.storedBytes+int64(len(wire))
		if spec.Records = spec.Records[:0]; w.Transactional {
			write(batchtest.Marker(offset, spec.ProducerID, true))
			offset++
		}
	}
	return v
}
