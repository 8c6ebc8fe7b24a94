package main

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// This file has the figures that only a history with gaps gets.

// diskMB gives what the partition takes on one broker. It goes by blocks, since index files are sparse.
func diskMB(s site) (megabytes float64) {
	// A file or the directory can go at any moment, and then takes nothing.
	entries, _ := os.ReadDir(partitionDir(s))
	for _, entry := range entries {
		var stat syscall.Stat_t
		if syscall.Stat(filepath.Join(partitionDir(s), entry.Name()), &stat) == nil {
			megabytes += float64(stat.Blocks) * 512 / 1e6
		}
	}
	return megabytes
}

// copyHistory watches the destination's disk during a copy, and looks times up on both clusters after it.
func (b *bench) copyHistory(ctx context.Context, t task) (sample, error) {
	watching, stop := context.WithCancel(ctx)
	peak := make(chan float64)
	go func() {
		var most float64
		for ; watching.Err() == nil; retry.Wait(watching, 100*time.Millisecond, nil) {
			most = max(most, diskMB(b.destination))
		}
		peak <- most
	}()
	s, err := spawn(ctx, t)
	stop()
	most := <-peak
	if err != nil || t.partial() {
		return s, err
	}
	s[peakDisk], s[extraDisk] = most, diskMB(b.destination)-diskMB(b.source)
	s[exactLookups], err = b.compareLookups(ctx, t.Trial.Log)
	return s, err
}

// compareLookups gives the percentage of 200 times, spread over the history, for which both brokers find the same record.
func (b *bench) compareLookups(ctx context.Context, w workload) (percent float64, _ error) {
	const lookups = 200
	// Each record has a timestamp of its own, and a marker that of the copy.
	find := func(s site, millis int64) (int64, error) {
		listed, err := kadm.NewClient(s.client.Client).ListOffsetsAfterMilli(ctx, millis, topic)
		return listed[topic][0].Timestamp, multierr.Append(err, listed.Error())
	}
	first, err := find(b.source, 2)
	for i := int64(0); i < lookups && err == nil; i++ {
		millis := first + (w.Records-1)*recordInterval.Milliseconds()*i/lookups
		original, sourceErr := find(b.source, millis)
		copied, destinationErr := find(b.destination, millis)
		if err = multierr.Append(sourceErr, destinationErr); original == copied {
			percent += 100.0 / lookups
		}
	}
	return math.Round(percent*10) / 10, err
}
