package fetch

import (
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// A broker sends a reply's first batch whole, whatever was asked for. Among many mirrors a fetch is often smaller than
// a batch, and hundreds of such replies would overrun the budget that they share. So those mirrors reserve room for a batch.

const (
	// usualLargestBatch is about a broker's default message.max.bytes.
	usualLargestBatch = 1 << 20
	// idleBytes is all that a fetch which expects nothing takes of a shared budget.
	idleBytes = 64 << 10
)

// droppedReply keeps room for a partition's large batch until it has come, although its neighbours' replies are small meanwhile.
type droppedReply struct {
	largest lifecycle.TopicPartition
	bytes   int64
}

// after gives what is still to be waited for once a reply has been taken.
func (d droppedReply) after(wants []cluster.Want, parts map[lifecycle.TopicPartition]cluster.Fetched) droppedReply {
	if d.bytes == 0 || len(parts[d.largest].Batches) > 0 ||
		!slices.ContainsFunc(wants, func(want cluster.Want) bool { return want.TopicPartition == d.largest }) {
		return droppedReply{}
	}
	return d
}

// sizeOfFetch gives how much to ask for, and how much memory to reserve for it.
func (r *reader) sizeOfFetch() (size, room int64) {
	env := r.sources.env
	env.mu.Lock()
	size = pacing.FetchBytes(r.sources.memoryPerBroker(), r.replyLimit, r.broker.roundTrip, r.quiet)
	unchanged := r.unchanged
	env.mu.Unlock()
	size = min(size, r.sources.rate.step(), r.broker.allowance.Bytes())
	switch {
	case env.shared == nil:
		return size, size
	case !r.quiet || r.idling.hasRung():
		return size, max(size, r.oversize, r.dropped.bytes, usualLargestBatch)
	case unchanged:
		return min(size, idleBytes), min(size, idleBytes)
	}
	return size, max(size, r.oversize, r.dropped.bytes)
}

// overruns reports whether a reply must be dropped, since it exceeds its room and the shared budget is full.
// No machine hears of it, and the next fetch waits for enough room and asks for everything anew.
func (r *reader) overruns(parts map[lifecycle.TopicPartition]cluster.Fetched, reply *partition.Reply, room int64) bool {
	env := r.sources.env
	if env.shared == nil {
		return false
	}
	var bytes int64
	var largest lifecycle.TopicPartition
	for tp, part := range parts {
		if bytes += int64(len(part.Batches)); len(part.Batches) > len(parts[largest].Batches) {
			largest = tp
		}
	}
	if bytes > reply.MaxBytes {
		r.oversize = bytes
	} else if bytes > 0 {
		r.oversize = 0
	}
	// Batches differ a little in size, and that is not worth a second fetch.
	if bytes <= room+room/4 || env.shared.Memory.Fits(bytes-room) {
		r.dropped = r.dropped.after(r.wants, parts)
		return false
	}
	r.dropped = droppedReply{largest, bytes}
	r.session.Reset()
	env.mu.Lock()
	defer env.mu.Unlock()
	r.unchanged, reply.Bytes = false, bytes
	return true
}
