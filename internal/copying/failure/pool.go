package failure

import "github.com/clustermirror/clustermirror/coordinator/lifecycle"

// NeedsBuiltInPool is for a partition that a pool with an ordinary producer cannot copy.
func NeedsBuiltInPool(tp lifecycle.TopicPartition, why string) *lifecycle.Failure {
	return at(tp, lifecycle.None, lifecycle.ErrRefused, "this host's pool cannot copy it, since "+why, "run the hosts with the built-in pool while that is so")
}

// PoolRefused is for a record that a pool's ordinary producer, or the destination, will not take.
func PoolRefused(tp lifecycle.TopicPartition, offset int64, why error) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrRefused, "the pool's producer cannot write the batch: "+why.Error(),
		"if it is too large, raise that producer's batch limit and the destination's max.message.bytes. Otherwise relax the topic setting that refuses it"+goesOn)
}
