// Package startposition turns start.position into the source offsets at which a topic's first copy begins.
package startposition

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
)

// Position is where a first copy begins. The zero Position is the start of the log.
type Position struct {
	// Latest is the end of the log. Otherwise the position is At, or else Age before the first copy.
	Latest bool
	At     time.Time
	Age    time.Duration
}

// String spells the position as the value of start.position.
func (p Position) String() string {
	switch {
	case p.Latest:
		return "latest"
	case !p.At.IsZero():
		return p.At.UTC().Format(time.RFC3339Nano)
	case p.Age > 0:
		return p.Age.String()
	}
	return "earliest"
}

// millis gives the timestamp to look up. It is false for a position that lies before every record.
func (p Position) millis(now time.Time) (int64, bool) {
	at := p.At
	if p.Age > 0 {
		at = now.Add(-p.Age)
	}
	return at.UnixMilli(), at.UnixMilli() > 0
}

// Resolve gives the offset for each of a topic's logs, or nil if no offset is left out.
// None lies past an open transaction, whose records may yet be committed and must not be cut in two.
func (p Position) Resolve(ctx context.Context, source cluster.Client, logs []cluster.Log, now time.Time) ([]int64, error) {
	millis, timed := p.millis(now)
	if !p.Latest && !timed {
		return nil, nil
	}
	// The ends are read first, so that a record which comes during the lookup is copied.
	ends, starts := source.StableEnds(ctx, logs...), make([]int64, len(logs))
	err := parallel.Each(logs, func(log cluster.Log) error {
		start := ends[log.TopicPartition]
		if start.Err == nil && !p.Latest {
			if found := source.OffsetAt(ctx, log, millis); found.Err != nil || 0 <= found.Offset && found.Offset < start.Offset {
				start = found
			}
		}
		if starts[log.Partition] = start.Offset; start.Err != nil {
			return fmt.Errorf("finding start.position in partition %d: %w", log.Partition, start.Err)
		}
		return nil
	})
	if err != nil || slices.Max(starts) == 0 {
		return nil, err
	}
	return starts, nil
}
