package fetch

import (
	"time"

	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// pipeline sends a round in which some streams have several batches. A request takes only one batch of a
// partition, and only the last request waits for the replicas, so each stream's last batch goes in that one.
func (w *writer) pipeline(turns []*turn, sent time.Time) {
	batches, depth, bytes := make([][][]byte, len(turns)), 0, 0
	for i, t := range turns {
		produce := t.action.(partition.Produce)
		batches[i], t.stream.lastWrite = append([][]byte{produce.Batch}, produce.Behind...), len(produce.Batch)
		depth = max(depth, len(batches[i]))
	}
	requests := make([][]cluster.Append, depth)
	for i, t := range turns {
		for j, batch := range batches[i] {
			at := depth - len(batches[i]) + j
			requests[at], bytes = append(requests[at], cluster.Append{Log: t.action.(partition.Produce).Log, Batch: batch}), bytes+len(batch)
		}
	}
	answers, asked, err := w.client.Pipeline(w.broker.ctx, requests, w.env.mayWrite)
	w.broker.allowance.AfterWrite(int64(bytes), w.broker.quota(cluster.ProduceQuota))
	for i, t := range turns {
		events := make([]partition.Event, len(batches[i]))
		for j, batch := range batches[i] {
			if at := depth - len(batches[i]) + j; at < asked {
				events[j] = partition.WriteResult(batch, answers[at][t.stream.owner.task.TopicPartition], sent)
			} else {
				events[j] = partition.NotSent{Err: err}
			}
		}
		t.earlier, t.event = events[:len(events)-1], events[len(events)-1]
	}
}
