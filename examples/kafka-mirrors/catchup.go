package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

const (
	catchUpPoll = 500 * time.Millisecond
	// steadyLag is how far a mirror under load may be behind without having to catch up.
	steadyLag = 3 * time.Second
)

// backlog is what a mirror has left to copy, over all of its hosts.
type backlog struct {
	offsets int64
	// behind counts the partitions with more than a steady lag, and unknown those that should copy and whose lag is not known.
	behind, unknown, failed int
	// heldBackBy is the cause in the partition with the most lag.
	heldBackBy mirror.Bottleneck
	positions  map[mirror.TopicPartition]int64
}

func backlogOf(status mirror.Status) backlog {
	b, worst := backlog{positions: make(map[mirror.TopicPartition]int64)}, int64(0)
	for _, p := range status.Partitions {
		lag, known := p.Lag()
		switch {
		case p.State == mirror.Pausing || p.State == mirror.Paused || p.State == mirror.Stopping || p.State == mirror.Stopped:
			continue
		case p.State == mirror.Failed:
			b.failed++
			continue
		case !known:
			b.unknown++
			continue
		}
		b.offsets, b.positions[p.TopicPartition] = b.offsets+lag, p.Position
		if lagTime, known := p.LagTime(); !known || lagTime > steadyLag {
			b.behind++
		}
		if lag > worst {
			worst, b.heldBackBy = lag, p.HeldBackBy
		}
	}
	return b
}

// copiedSince leaves out a partition that has appeared, vanished or begun again.
func (b backlog) copiedSince(before map[mirror.TopicPartition]int64) (offsets int64) {
	for partition, position := range b.positions {
		if earlier, known := before[partition]; known {
			offsets += max(0, position-earlier)
		}
	}
	return offsets
}

func (b backlog) label() string {
	label := "catching up"
	switch b.heldBackBy {
	case "", mirror.BySource, mirror.ByDestination:
	case mirror.ByFiller:
		label = "writing filler"
	default:
		label += " (" + string(b.heldBackBy) + ")"
	}
	if b.unknown > 0 {
		label += fmt.Sprintf(" (partitions of unknown lag: %d)", b.unknown)
	}
	return label
}

// showCatchUp shows each backlog of the mirror until ctx ends.
func (c *command) showCatchUp(ctx context.Context, m *mirror.Mirror, logger *slog.Logger) {
	next := func() (_ backlog, running bool) {
		select {
		case <-ctx.Done():
			return backlog{}, false
		case <-time.After(catchUpPoll):
			return backlogOf(m.Status()), true
		}
	}
	for now, running := next(); running; now, running = next() {
		if now.behind == 0 {
			continue
		}
		bar := c.progressWith(now.label(), func(text string) { logger.Info("progress", "mirror", m.Name(), "step", text) })
		// A backlog is not over just because its size is no longer known.
		for copied, seen := int64(0), now.positions; now.behind+now.unknown > 0; now, running = next() {
			copied += now.copiedSince(seen)
			if maps.Copy(seen, now.positions); now.behind > 0 {
				bar.step(now.label(), copied, copied+now.offsets)
			} else {
				bar.step(now.label(), copied, 0)
			}
		}
		switch bar.finish(); {
		case !running || !bar.shown:
		case now.failed > 0:
			logger.Warn("the backlog that is left is of FAILED partitions", "mirror", m.Name(), "failed", now.failed)
		case len(now.positions) > 0:
			logger.Info("caught up", "mirror", m.Name(), "partitions", len(now.positions), "lag", now.offsets)
		}
	}
}
