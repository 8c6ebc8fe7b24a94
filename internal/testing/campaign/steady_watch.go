package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/mirror"
)

// The kinds of finding. A steady run must have none.
const (
	failedStates = "FAILED states"
	faultsSeen   = "Faults"
	errorLines   = "Log lines at error level"
	falseFigures = "False figures"
	differing    = "Partitions that differ"
)

var findingKinds = []string{failedStates, faultsSeen, errorLines, falseFigures, differing}

// findings counts by kind, and keeps the first of each. It is also the mirror's log.
type findings struct {
	log io.Writer

	mu       sync.Mutex
	counts   map[string]int
	first    map[string]string
	warnings int
}

func newFindings(log io.Writer) *findings {
	return &findings{log: log, counts: make(map[string]int), first: make(map[string]string)}
}

func (f *findings) add(kind, format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.counts[kind]++; f.counts[kind] == 1 {
		f.first[kind] = fmt.Sprintf(format, args...)
	}
}

func (f *findings) Write(line []byte) (int, error) {
	if strings.Contains(string(line), " level=ERROR ") {
		f.add(errorLines, "%s", strings.TrimSpace(string(line)))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if strings.Contains(string(line), " level=WARN ") {
		f.warnings++
	}
	return f.log.Write(line)
}

// seenEnds is the source's high watermarks, as they were at some time before at.
type seenEnds struct {
	at   time.Time
	ends checker.Ends
}

// falseFigure holds one partition's status against the clusters' own answers, and gives "" if they bear it out.
// Earlier is the source's ends before the status was taken, oldest first. The other two ends were read after it.
func falseFigure(p mirror.PartitionStatus, earlier []seenEnds, sourceEnd, destinationEnd int64) string {
	switch {
	case p.Destination.Known() && p.Position != p.Destination.Offset:
		return fmt.Sprintf("position %d is not the destination's offset %d", p.Position, p.Destination.Offset)
	case p.Destination.Known() && p.Position > destinationEnd:
		return fmt.Sprintf("position %d is claimed, and the destination ends at %d", p.Position, destinationEnd)
	case p.Source.Known() && p.Source.Offset > sourceEnd:
		return fmt.Sprintf("the source's end is given as %d, and is %d", p.Source.Offset, sourceEnd)
	}
	// The mirror runs in this process, so both times come from one clock.
	for _, seen := range slices.Backward(earlier) {
		if end := seen.ends[checker.Partition{Topic: p.Topic, Number: p.Partition}]; p.Source.Known() && seen.at.Before(p.Source.At) && p.Source.Offset < end {
			return fmt.Sprintf("the source's end is given as %d, with a lag of %d, and was %d before that was confirmed", p.Source.Offset, p.Source.Offset-p.Position, end)
		}
	}
	return ""
}

// watcher samples the mirror's status.
type watcher struct {
	*findings
	mirror              *mirror.Mirror
	source, destination *kadm.Client

	earlier []seenEnds
	// lags holds the lag of each sampled partition, unless it was unknown.
	lags             []int64
	samples, unknown int
}

func (w *watcher) sample(ctx context.Context) error {
	// A figure counts as known for 5 seconds, which this many samples cover.
	const keptEnds = 100
	status := w.mirror.Status()
	listed, err := w.source.ListEndOffsets(ctx, steadyTopic)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return fmt.Errorf("reading the source's ends: %w", err)
	}
	seen := seenEnds{time.Now(), make(checker.Ends)}
	listed.Each(func(o kadm.ListedOffset) {
		seen.ends[checker.Partition{Topic: o.Topic, Number: o.Partition}] = o.Offset
	})
	// The high watermark can trail an acknowledged marker for a moment, and the end of the only leader epoch cannot.
	var request kadm.OffsetForLeaderEpochRequest
	for partition := range int32(steadyPartitions) {
		request.Add(steadyTopic, partition, 0)
	}
	written, err := w.destination.OffsetForLeaderEpoch(ctx, request)
	if err != nil {
		return fmt.Errorf("reading the destination's ends: %w", err)
	}

	if w.samples++; status.Fault != "" {
		w.add(faultsSeen, "the host: %s", status.Fault)
	}
	if len(status.Partitions) != steadyPartitions {
		w.add(falseFigures, "the status has %d partitions", len(status.Partitions))
	}
	for _, p := range status.Partitions {
		if p.State == mirror.Failed {
			w.add(failedStates, "%v", p.Failure)
		}
		if p.Fault != "" {
			w.add(faultsSeen, "%s: %s", p.TopicPartition, p.Fault)
		}
		end := written[steadyTopic][p.Partition]
		if end.Err != nil {
			return fmt.Errorf("reading the destination's end of %s: %w", p.TopicPartition, end.Err)
		}
		if wrong := falseFigure(p, w.earlier, seen.ends[checker.Partition{Topic: p.Topic, Number: p.Partition}], end.EndOffset); wrong != "" {
			w.add(falseFigures, "%s: %s", p.TopicPartition, wrong)
		}
		if lag, known := p.Lag(); known {
			w.lags = append(w.lags, lag)
		} else {
			w.unknown++
		}
	}
	w.earlier = append(w.earlier[max(0, len(w.earlier)-keptEnds):], seen)
	return nil
}
