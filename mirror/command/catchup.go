package command

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

const (
	catchUpPoll = 500 * time.Millisecond
	// steadyLag is the lag that is normal for a mirror under load, and gets no progress bar.
	steadyLag = 3 * time.Second
)

// partitionBacklog is one partition's part of a backlog, in source offsets.
type partitionBacklog struct {
	position, end int64
	filling       bool
}

// backlog is what a mirror has left to copy, over all of its hosts.
type backlog struct {
	// offsets counts the offsets still to copy, and copied counts those copied since the first poll.
	offsets, copied int64
	// behind counts the partitions that lag by more than steadyLag. unknown counts those that should copy and whose lag is unknown.
	behind, unknown, failed int
	filling                 bool
	// heldBackBy is the bottleneck of the partition with the most lag.
	heldBackBy mirror.Bottleneck
	partitions map[mirror.TopicPartition]partitionBacklog
}

// after gives the backlog at the next poll. A partition whose lag has become unknown keeps its last figures, so the total does not jump.
func (b backlog) after(status mirror.Status) backlog {
	next, worst := backlog{copied: b.copied, partitions: make(map[mirror.TopicPartition]partitionBacklog)}, int64(0)
	for _, p := range status.Partitions {
		last, seen := b.partitions[p.TopicPartition]
		now := partitionBacklog{position: p.Position, end: p.Source.Offset}
		switch lag, known := p.Lag(); {
		case p.State == mirror.Pausing, p.State == mirror.Paused, p.State == mirror.Stopping, p.State == mirror.Stopped:
			continue
		case p.State == mirror.Failed:
			next.failed++
			continue
		case p.HeldBackBy == mirror.ByFiller && !p.Source.At.IsZero():
			// Nothing is fetched while filler is written, so the source's end offset goes stale. The first one seen stays the goal.
			if now.filling = true; last.filling {
				now.end = max(last.end, now.position)
			}
		case !known:
			if next.unknown++; !seen {
				continue
			}
			now = last
		default:
			if lagTime, known := p.LagTime(); !known || lagTime > steadyLag {
				next.behind++
			}
			if lag > worst {
				worst, next.heldBackBy = lag, p.HeldBackBy
			}
		}
		if now.filling {
			next.filling = true
			next.behind++
		}
		if seen {
			next.copied += max(0, now.position-last.position)
		}
		next.offsets, next.partitions[p.TopicPartition] = next.offsets+max(0, now.end-now.position), now
	}
	return next
}

func (b backlog) label() string {
	label := "catching up"
	switch {
	case b.filling:
		label = "writing filler"
	case b.heldBackBy != "" && b.heldBackBy != mirror.BySource && b.heldBackBy != mirror.ByDestination:
		label += " (" + string(b.heldBackBy) + ")"
	}
	if b.unknown > 0 {
		label += fmt.Sprintf(" (partitions of unknown lag: %d)", b.unknown)
	}
	return label
}

// showCatchUp shows progress whenever the mirror is behind, and logs the states that its topics reach, until ctx ends.
func (c *command) showCatchUp(ctx context.Context, m *mirror.Mirror, logger *slog.Logger) {
	states := make(loggedStates)
	next := func(before backlog) (_ backlog, running bool) {
		select {
		case <-ctx.Done():
			return backlog{}, false
		case <-time.After(catchUpPoll):
			status := m.Status()
			states.log(logger, status)
			return before.after(status), true
		}
	}
	for now, running := next(backlog{}); running; now, running = next(now) {
		if now.behind == 0 {
			continue
		}
		bar := c.progressWith(now.label(), func(text string) { logger.Info("progress", "mirror", m.Name(), "step", text) })
		// A backlog is not over just because its size is no longer known.
		for now.copied = 0; now.behind+now.unknown > 0; now, running = next(now) {
			if now.behind > 0 {
				bar.step(now.label(), now.copied, now.copied+now.offsets)
			} else {
				bar.step(now.label(), now.copied, 0)
			}
		}
		switch bar.finish(); {
		case !running || !bar.shown:
		case now.failed > 0:
			logger.Warn("the backlog that is left is of FAILED partitions: --describe --failed tells what to do", "mirror", m.Name(), "failed", now.failed)
		case len(now.partitions) > 0:
			logger.Info("caught up", "mirror", m.Name(), "partitions", len(now.partitions), "lag", now.offsets)
		}
	}
}
