package fetch

import (
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// endWatch holds what is reused from one reading of a broker's ends to the next.
type endWatch struct {
	readings []endReading
	logs     []cluster.Log
}

type endReading struct {
	stream *stream
	before lifecycle.Reading
}

// readEnds reads, in one request, the ends of the logs that the machines want to see.
func (b *broker) readEnds() {
	client, asked := b.env.clients.On(b.side), time.Now()
	underQuota, readings, logs := client.Throttles.Binding(b.id) != "", b.ends.readings[:0], b.ends.logs[:0]
	b.env.mu.Lock()
	for s := range b.streams {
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
