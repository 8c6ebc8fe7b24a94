package main

import (
	"bufio"
	"context"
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
	file, err := os.Create(filepath.Join(dir, "00000000000000000000.log"))
	if err != nil {
		return v, err
	}
	// The writer keeps its first error for Flush.
	segment := bufio.NewWriter(file)
	v = w.encode(func(wire []byte) { _, _ = segment.Write(wire) })
	if err := multierr.Append(segment.Flush(), file.Close()); err != nil {
		return v, err
	}
	return v, source.createTopic(ctx, topic, 1, w.configs())
}

func partitionDir(s site) string { return filepath.Join(s.kafka.DataDir(1), topic+"-0") }

// recordInterval lies between the timestamps of a laid log, so that a lookup by time has one right answer.
const recordInterval = 5 * time.Millisecond

// encode gives the batches of a laid log, whose last record is from now.
func (w workload) encode(write func([]byte)) (v volume) {
	random, first := newRandom(), time.Now().Add(-time.Duration(w.Records)*recordInterval)
	spec := batchtest.Spec{Magic: 2, ProducerID: -1, Transactional: w.Transactional}
	if w.Transactional {
		spec.ProducerID = 1 << 40
	}
	var offset int64
	for i := range w.Records {
		last := i == w.Records-1
		if !last {
			offset += w.Holes
		}
		record, at := w.record(random, i), first.Add(time.Duration(i)*recordInterval)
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
