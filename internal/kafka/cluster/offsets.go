package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Offset is one partition's answer to a request about offsets.
type Offset struct {
	Offset int64
	// Epoch is set only by EpochEnd.
	Epoch int32
	// HasAppendTime is set only by Produce. The broker has either replaced the batch's timestamps or taken it for a duplicate.
	HasAppendTime bool
	Err           error
}

// Offsets has an answer or an error for every log that was asked about.
type Offsets map[lifecycle.TopicPartition]Offset

// ListOffsets takes these in place of a timestamp.
const earliest, latest = -2, -1

// Starts gives the log start offsets.
func (c Client) Starts(ctx context.Context, logs ...Log) Offsets {
	return c.listOffsets(ctx, logs, earliest, ReadUncommitted)
}

// HighWatermarks gives the ends that consumers see. A write that is not acknowledged yet may lie above.
func (c Client) HighWatermarks(ctx context.Context, logs ...Log) Offsets {
	return c.listOffsets(ctx, logs, latest, ReadUncommitted)
}

// StableEnds gives the ends that read_committed consumers see. An open transaction holds them below the high watermarks.
func (c Client) StableEnds(ctx context.Context, logs ...Log) Offsets {
	return c.listOffsets(ctx, logs, latest, ReadCommitted)
}

// OffsetAt gives the offset of the first record whose timestamp is at least the given one, or -1 if there is none.
func (c Client) OffsetAt(ctx context.Context, log Log, millis int64) Offset {
	answer := c.listOffsets(ctx, []Log{log}, millis, ReadUncommitted)[log.TopicPartition]
	// OffsetNotAvailable means either that there is no such record, or that the leader is too new to know its high
	// watermark. In the second case HighWatermarks fails too.
	if errors.Is(answer.Err, kerr.OffsetNotAvailable) {
		return Offset{Offset: -1, Err: c.HighWatermarks(ctx, log)[log.TopicPartition].Err}
	}
	return answer
}

// Ends gives the log end offsets, which count the writes that are not acknowledged yet.
func (c Client) Ends(ctx context.Context, logs ...Log) Offsets {
	return c.EpochEnds(ctx, logs, func(log Log) int32 { return log.Epoch })
}

// EpochEnd gives the highest leader epoch of the log that is not above epoch,
// and where it ends. Both are -1 if the broker cannot tell.
func (c Client) EpochEnd(ctx context.Context, log Log, epoch int32) Offset {
	return c.EpochEnds(ctx, []Log{log}, func(Log) int32 { return epoch })[log.TopicPartition]
}

func (c Client) listOffsets(ctx context.Context, logs []Log, timestamp int64, isolation Isolation) Offsets {
	return perLeader(logs, func(led []Log, set setAnswer) error {
		request := kmsg.NewPtrListOffsetsRequest()
		request.TimeoutMillis, request.IsolationLevel = int32(Timeout.Milliseconds()/3), int8(isolation)
		for _, group := range groupBy(led, topicName) {
			partitions := lists.Map(group, func(log Log) kmsg.ListOffsetsRequestTopicPartition {
				return kmsg.ListOffsetsRequestTopicPartition{Partition: log.Partition, CurrentLeaderEpoch: log.Epoch, Timestamp: timestamp}
			})
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: group[0].NameOnCluster, Partitions: partitions})
		}
		reply, err := ask[*kmsg.ListOffsetsResponse](ctx, c, led[0].Leader, request)
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				answer := Offset{Offset: p.Offset, Err: kerr.ErrorForCode(p.ErrorCode)}
				if answer.Err == nil && answer.Offset < 0 {
					answer.Err = kerr.OffsetNotAvailable
				}
				set(topic.Topic, p.Partition, answer)
			}
		}
		return nil
	})
}

// EpochEnds is EpochEnd for many logs.
func (c Client) EpochEnds(ctx context.Context, logs []Log, epochOf func(Log) int32) Offsets {
	return perLeader(logs, func(led []Log, set setAnswer) error {
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		for _, group := range groupBy(led, topicName) {
			partitions := lists.Map(group, func(log Log) kmsg.OffsetForLeaderEpochRequestTopicPartition {
				return kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: log.Partition, CurrentLeaderEpoch: log.Epoch, LeaderEpoch: epochOf(log)}
			})
			request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: group[0].NameOnCluster, Partitions: partitions})
		}
		reply, err := ask[*kmsg.OffsetForLeaderEpochResponse](ctx, c, led[0].Leader, request)
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				set(topic.Topic, p.Partition, Offset{Offset: p.EndOffset, Epoch: p.LeaderEpoch, Err: kerr.ErrorForCode(p.ErrorCode)})
			}
		}
		return nil
	})
}

// Cut asks for the records of a log below an offset to be deleted.
type Cut struct {
	Log
	Before int64
}

// Trim deletes records, and gives the new log start offsets.
func (c Client) Trim(ctx context.Context, cuts ...Cut) Offsets {
	logs := make([]Log, len(cuts))
	before := make(map[lifecycle.TopicPartition]int64, len(cuts))
	for i, cut := range cuts {
		logs[i], before[cut.TopicPartition] = cut.Log, cut.Before
	}
	return perLeader(logs, func(led []Log, set setAnswer) error {
		request := kmsg.NewPtrDeleteRecordsRequest()
		request.TimeoutMillis = int32(Timeout.Milliseconds())
		for _, group := range groupBy(led, topicName) {
			partitions := lists.Map(group, func(log Log) kmsg.DeleteRecordsRequestTopicPartition {
				return kmsg.DeleteRecordsRequestTopicPartition{Partition: log.Partition, Offset: before[log.TopicPartition]}
			})
			request.Topics = append(request.Topics, kmsg.DeleteRecordsRequestTopic{Topic: group[0].NameOnCluster, Partitions: partitions})
		}
		reply, err := ask[*kmsg.DeleteRecordsResponse](ctx, c, led[0].Leader, request)
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				set(topic.Topic, p.Partition, Offset{Offset: p.LowWatermark, Err: kerr.ErrorForCode(p.ErrorCode)})
			}
		}
		return nil
	})
}

// setAnswer takes one partition's part of a reply, under the name that the reply has for the topic.
type setAnswer func(nameOnCluster string, partition int32, answer Offset)

// perLeader asks all leaders at once, so that a dead one fails only its own partitions.
func perLeader(logs []Log, askLeader func(led []Log, set setAnswer) error) Offsets {
	groups := groupBy(logs, func(log Log) int32 { return log.Leader })
	if len(groups) == 1 {
		return fromLeader(logs, askLeader)
	}
	all := make(Offsets, len(logs))
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, led := range groups {
		wg.Go(func() {
			answers := fromLeader(led, askLeader)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(all, answers)
		})
	}
	wg.Wait()
	return all
}

func fromLeader(led []Log, askLeader func(led []Log, set setAnswer) error) Offsets {
	if led[0].Leader < 0 {
		return complete(led, nil, kerr.LeaderNotAvailable)
	}
	answers, keys := make(Offsets, len(led)), make(map[string]string)
	for i, log := range led {
		if i == 0 || log.NameOnCluster != led[i-1].NameOnCluster {
			keys[log.NameOnCluster] = log.Topic
		}
	}
	err := askLeader(led, func(name string, partition int32, answer Offset) {
		answers[lifecycle.TopicPartition{Topic: keys[name], Partition: partition}] = answer
	})
	// Most replies answer for just the logs that were asked about, and need no second map.
	if len(answers) == len(led) && !slices.ContainsFunc(led, func(log Log) bool { _, answered := answers[log.TopicPartition]; return !answered }) {
		return answers
	}
	return complete(led, answers, err)
}

// complete gives exactly one answer for each log, whatever the reply held.
func complete(logs []Log, answers Offsets, err error) Offsets {
	completed := make(Offsets, len(logs))
	for _, log := range logs {
		answer, answered := answers[log.TopicPartition]
		if !answered {
			answer.Err = OrNoAnswer(err)
		}
		completed[log.TopicPartition] = answer
	}
	return completed
}

// groupBy splits items by a key. Both the groups and their items keep the order of the input.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := make(map[K]int)
	for len(items) > 0 {
		// Thousands of logs often come in a few runs with one key each, and a group that is one run need not be copied.
		k, length := key(items[0]), 1
		for length < len(items) && key(items[length]) == k {
			length++
		}
		if i, seen := index[k]; seen {
			groups[i] = append(groups[i], items[:length]...)
		} else {
			index[k], groups = len(groups), append(groups, slices.Clip(items[:length]))
		}
		items = items[length:]
	}
	return groups
}

func topicName(log Log) string { return log.NameOnCluster }
