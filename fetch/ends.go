package fetch

import (
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// endWatch holds what is reused from one reading of a broker's ends to the next.
type endWatch struct {
	// asked is when the last reading began.
	asked    time.Time
	streams  []*stream
	readings []endReading
	logs     []cluster.Log
}

type endReading struct {
	stream *stream
	before lifecycle.Reading
}

// inOrder lists the broker's streams by topic, as a request has them, and sorts them only when some have come or gone.
func (w *endWatch) inOrder(streams map[*stream]bool) []*stream {
	if len(w.streams) != len(streams) || slices.ContainsFunc(w.streams, func(s *stream) bool { return !streams[s] }) {
		w.streams = slices.SortedFunc(maps.Keys(streams), func(a, b *stream) int {
			return comparePartitions(a.owner.task.TopicPartition, b.owner.task.TopicPartition)
		})
	}
	return w.streams
}

// readEnds reads, in one request, the ends of the logs that the machines want to see.
func (b *broker) readEnds() {
	client, asked := b.env.clients.On(b.side), time.Now()
	underQuota, readings, logs := client.Throttles.Binding(b.id) != "", b.ends.readings[:0], b.ends.logs[:0]
	b.env.mu.Lock()
	// This is called once in each EndsInterval, so half of that picks the nearest call.
	if b.side == cluster.Destination && asked.Sub(b.ends.asked) < partition.IdleEndsInterval(len(b.streams))-partition.EndsInterval/2 {
		b.env.mu.Unlock()
		return
	}
	b.ends.asked = asked
	for _, s := range b.ends.inOrder(b.streams) {
		if b.side == cluster.Source && s.reader.watchesEnds(asked) {
			continue
		}
		if before, due := s.owner.machine.EndToRead(b.side, underQuota, asked); due {
			readings, logs = append(readings, endReading{s, before}), append(logs, *s.logs.On(b.side))
		}
	}
	b.env.mu.Unlock()

	read := client.Ends
	if b.side == cluster.Source {
		read = client.HighWatermarks
	}
	ends := read(b.ctx, logs...)

	b.env.mu.Lock()
	defer b.env.mu.Unlock()
	now := time.Now()
	for _, r := range readings {
		r.stream.handle(partition.EndRead{Side: b.side, Before: r.before, End: ends[r.stream.owner.task.TopicPartition], Asked: asked}, now)
	}
	clear(readings)
	b.ends.readings, b.ends.logs = readings, logs
}
