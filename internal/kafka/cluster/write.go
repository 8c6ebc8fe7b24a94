package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// The requests of this file go only to a destination, where a topic's name is its key. So they send Log.Topic.

// Append is one batch for one log.
type Append struct {
	Log
	Batch []byte
}

// Produce sends batches to their common leader, once, and gives each one's base offset.
func (c Client) Produce(ctx context.Context, appends []Append) Offsets {
	return c.ProduceWith(ctx, appends, AllReplicas)
}

// ProduceWith is Produce for a caller that may have another way to wait for the replicas.
func (c Client) ProduceWith(ctx context.Context, appends []Append, acks Acks) Offsets {
	reply, err := c.produce(ctx, appends, acks, func() {})
	return produceAnswers(appends, reply, err)
}

// Acks says who must have a batch before it is acknowledged.
type Acks int16

// The values, as on the wire.
const (
	AllReplicas Acks = -1
	LeaderOnly  Acks = 1
)

func (c Client) produce(ctx context.Context, appends []Append, acks Acks, begin func()) (*kmsg.ProduceResponse, error) {
	return ask[*kmsg.ProduceResponse](ctx, c, appends[0].Leader, ownProduce{produceRequest(appends, acks), begin})
}

// ownProduce tells when franz-go begins to write it, after which no later request can get before it. Being of
// another type than kmsg's, it also keeps its own acks, which franz-go would replace with the client's.
type ownProduce struct {
	*kmsg.ProduceRequest
	begin func()
}

func (r ownProduce) AppendTo(dst []byte) []byte {
	r.begin()
	// Growing once saves copying the earlier batches again for each later one.
	const framing = 512
	size := 0
	for _, topic := range r.Topics {
		for _, p := range topic.Partitions {
			size += framing + len(p.Records)
		}
	}
	return r.ProduceRequest.AppendTo(slices.Grow(dst, size))
}

func produceRequest(appends []Append, acks Acks) *kmsg.ProduceRequest {
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = int16(acks), int32(Timeout.Milliseconds())
	for _, group := range groupBy(appends, func(a Append) string { return a.Topic }) {
		topic := kmsg.ProduceRequestTopic{Topic: group[0].Topic, TopicID: group[0].TopicID}
		for _, a := range group {
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: a.Partition, Records: a.Batch})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func produceAnswers(appends []Append, reply *kmsg.ProduceResponse, err error) Offsets {
	logs, names := make([]Log, len(appends)), make(map[TopicID]string)
	for i, a := range appends {
		logs[i], names[a.TopicID] = a.Log, a.Topic
	}
	if err != nil {
		return complete(logs, nil, err)
	}
	answers := make(Offsets, len(appends))
	for _, topic := range reply.Topics {
		if reply.Version >= topicIDsVersion {
			topic.Topic = names[topic.TopicID]
		}
		for _, p := range topic.Partitions {
			answer := Offset{Offset: p.BaseOffset, HasAppendTime: p.LogAppendTime > 0, Err: ErrorOf(p.ErrorCode, p.ErrorMessage)}
			answers[lifecycle.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = answer
		}
	}
	return complete(logs, answers, nil)
}

const (
	// MarkerBytes is what one marker takes in a log.
	MarkerBytes = 78
	// MaxMarkers caps the markers in one request. A broker writes that many in about 10 ms,
	// which bounds how long markers can go on landing after their client has gone.
	MaxMarkers = 1000
)

// Padding is a run of markers for one log.
type Padding struct {
	Log
	ProducerID    int64
	ProducerEpoch int16
	Count         int64
}

// Pad sends each run of markers to its log's leader, once, in requests of at most [MaxMarkers]. It refuses a longer run.
// The answers carry no offset, and success for a run of several does not prove that all were written.
func (c Client) Pad(ctx context.Context, paddings []Padding) Offsets {
	answers := make(Offsets, len(paddings))
	for _, left := range groupBy(paddings, func(p Padding) int32 { return p.Leader }) {
		for len(left) > 0 {
			fit := 0
			for markers := int64(0); fit < len(left) && markers+left[fit].Count <= MaxMarkers; fit++ {
				markers += left[fit].Count
			}
			if fit == 0 {
				answers[left[0].TopicPartition] = Offset{Err: fmt.Errorf("a run of %d markers fits in no request", left[0].Count)}
			} else {
				maps.Copy(answers, c.writeMarkers(ctx, left[:fit]))
			}
			left = left[max(fit, 1):]
		}
	}
	return answers
}

// writeMarkers makes one request. kadm's WriteTxnMarkers would resend it after a lost reply, and so pad twice.
func (c Client) writeMarkers(ctx context.Context, paddings []Padding) Offsets {
	request := kmsg.NewPtrWriteTxnMarkersRequest()
	logs := make([]Log, len(paddings))
	for i, padding := range paddings {
		logs[i] = padding.Log
		marker := kmsg.WriteTxnMarkersRequestMarker{
			ProducerID: padding.ProducerID, ProducerEpoch: padding.ProducerEpoch, Committed: true,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: padding.Topic, Partitions: []int32{padding.Partition}}},
		}
		for range padding.Count {
			request.Markers = append(request.Markers, marker)
		}
	}
	reply, err := ask[*kmsg.WriteTxnMarkersResponse](ctx, c, paddings[0].Leader, request)
	if err != nil {
		return complete(logs, nil, err)
	}
	answers := make(Offsets, len(paddings))
	for _, marker := range reply.Markers {
		for _, topic := range marker.Topics {
			for _, p := range topic.Partitions {
				tp := lifecycle.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
				if answers[tp].Err == nil {
					answers[tp] = Offset{Err: kerr.ErrorForCode(p.ErrorCode)}
				}
			}
		}
	}
	return complete(logs, answers, nil)
}

// MarkersRefused reports whether an error of Pad means that the cluster takes no markers from this client.
func MarkersRefused(err error) bool {
	return errors.Is(err, kerr.ClusterAuthorizationFailed) || errors.Is(err, kerr.UnsupportedVersion) ||
		errors.Is(err, kerr.InvalidRequest) || errors.Is(err, kerr.PolicyViolation)
}

// NewProducerID gets an ID that no other producer of the cluster has.
func (c Client) NewProducerID(ctx context.Context, broker int32) (int64, error) {
	reply, err := ask[*kmsg.InitProducerIDResponse](ctx, c, broker, kmsg.NewPtrInitProducerIDRequest())
	if err != nil {
		return 0, err
	}
	return reply.ProducerID, kerr.ErrorForCode(reply.ErrorCode)
}

// ProducerState is what a leader remembers of one producer.
type ProducerState struct {
	Epoch int16
	// LastSequence is -1 if the epoch has no batch yet.
	LastSequence int32
}

// Producers gives the state that a log's leader has of each producer, by producer ID.
func (c Client) Producers(ctx context.Context, log Log) (map[int64]ProducerState, error) {
	request := kmsg.NewPtrDescribeProducersRequest()
	request.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: log.Topic, Partitions: []int32{log.Partition}}}
	reply, err := ask[*kmsg.DescribeProducersResponse](ctx, c, log.Leader, request)
	if err != nil {
		return nil, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return nil, ErrNoAnswer
	}
	partition := reply.Topics[0].Partitions[0]
	states := make(map[int64]ProducerState, len(partition.ActiveProducers))
	for _, producer := range partition.ActiveProducers {
		states[producer.ProducerID] = ProducerState{Epoch: int16(producer.ProducerEpoch), LastSequence: producer.LastSequence}
	}
	return states, ErrorOf(partition.ErrorCode, partition.ErrorMessage)
}
