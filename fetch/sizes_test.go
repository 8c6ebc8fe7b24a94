package fetch

import (
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func TestRoomForADroppedBatchIsKeptUntilItsPartitionDelivers(t *testing.T) {
	large, busy := lifecycle.TopicPartition{Topic: "large"}, lifecycle.TopicPartition{Topic: "busy"}
	wants := []cluster.Want{{Log: cluster.Log{TopicPartition: busy}}, {Log: cluster.Log{TopicPartition: large}}}
	from := func(tp lifecycle.TopicPartition) map[lifecycle.TopicPartition]cluster.Fetched {
		return map[lifecycle.TopicPartition]cluster.Fetched{tp: {Batches: make([]byte, 100)}}
	}
	dropped := droppedReply{largest: large, bytes: 8 << 20}
	if got := dropped.after(wants, from(busy)); got != dropped {
		t.Errorf("a neighbour's reply leaves %+v", got)
	}
	if got := dropped.after(wants, from(large)); got.bytes != 0 {
		t.Errorf("the partition's own reply leaves %+v", got)
	}
	if got := dropped.after(wants[:1], from(busy)); got.bytes != 0 {
		t.Errorf("a partition that is no longer fetched leaves %+v", got)
	}
}
