package main

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

// A long log is one lap of batches over and over, since making and compressing every record would take longer than copying it.
// A partition's share of a lap is several times the largest batch, so no compressor sees a repeat.
const (
	lapRecords = 96_000
	// lapTime is how far the timestamps advance in a lap.
	lapTime = time.Second
)

// repeatLap appends the source's one lap to it so many times more.
func repeatLap(ctx context.Context, source site, w workload, times int64) error {
	logs, err := logsOf(ctx, source.client, topic)
	if err != nil {
		return err
	}
	scripts, offsets := make([]script, len(logs)), lifecycle.Range{From: w.Start, To: w.Start + lapRecords/int64(w.Partitions)}
	for i, log := range logs {
		if err := align.Walk(ctx, align.Side{Client: source.client, Log: log}, offsets, func(span route.Span, _ int64) error {
			scripts[i] = append(scripts[i], slices.Clone(span.Batch))
			return nil
		}); err != nil {
			return err
		}
	}
	p, err := newPlayer(ctx, source.kafka.Addrs(), nil)
	if err != nil {
		return err
	}
	defer p.close()
	for range times {
		for _, b := range slices.Concat(scripts...) {
			postpone(b, lapTime)
		}
		p.load(scripts)
		if err := p.play(ctx); err != nil {
			return err
		}
	}
	return nil
}

// postpone moves all of a batch's timestamps, which the records store as distances from the header's.
func postpone(b batch.Batch, by time.Duration) {
	const crcAt, attributesAt, baseTimestampAt, maxTimestampAt = 17, 21, 27, 35
	for _, field := range [][]byte{b[baseTimestampAt:], b[maxTimestampAt:]} {
		binary.BigEndian.PutUint64(field, binary.BigEndian.Uint64(field)+uint64(by.Milliseconds()))
	}
	binary.BigEndian.PutUint32(b[crcAt:], crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli)))
}
