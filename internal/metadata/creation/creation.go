// Package creation creates topics and partitions, many to a request, and gives each topic an answer of its own: a topic that the cluster
// refuses does not fail the others. kadm can only give all topics of a request the same configs and partition count.
package creation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Topics has an answer for every topic: nil if it was created, and otherwise the cluster's objection to that topic.
// A topic with more partitions than one request can create gets the rest in further requests.
func Topics(ctx context.Context, client cluster.Client, topics []kmsg.CreateTopicsRequestTopic, mayWrite func() error) map[string]error {
	var rest []Growth
	items := make([]item[kmsg.CreateTopicsRequestTopic], len(topics))
	for i, topic := range topics {
		if topic.NumPartitions > recordsPerRequest {
			rest = append(rest, Growth{Topic: topic.Topic, From: recordsPerRequest, To: topic.NumPartitions})
			topic.NumPartitions = recordsPerRequest
		}
		items[i] = item[kmsg.CreateTopicsRequestTopic]{topic.Topic, 1 + len(topic.Configs) + int(topic.NumPartitions), topic}
	}
	errs := sendAll(ctx, client, items, func(client cluster.Client, topics []kmsg.CreateTopicsRequestTopic) (map[string]error, error) {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.Topics, request.TimeoutMillis = topics, int32(cluster.Timeout.Milliseconds())
		reply, err := cluster.Change[*kmsg.CreateTopicsResponse](ctx, client, request, mayWrite)
		if err != nil {
			return nil, err
		}
		answers := make(map[string]error, len(topics))
		for _, topic := range reply.Topics {
			answers[topic.Topic] = cluster.ErrorOf(topic.ErrorCode, topic.ErrorMessage)
		}
		return answers, nil
	})
	if !client.Rehearsing {
		rest = slices.DeleteFunc(rest, func(growth Growth) bool { return errs[growth.Topic] != nil })
		maps.Copy(errs, Partitions(ctx, client, rest, mayWrite))
	}
	return errs
}

// Growth raises a topic's count of partitions.
type Growth struct {
	Topic    string
	From, To int32
}

// Partitions has an answer for every topic, as Topics has. A large growth is made in steps, and a rehearsal tries only the first.
func Partitions(ctx context.Context, client cluster.Client, growths []Growth, mayWrite func() error) map[string]error {
	var rest []Growth
	items := make([]item[kmsg.CreatePartitionsRequestTopic], len(growths))
	for i, growth := range growths {
		added := min(growth.To-growth.From, recordsPerRequest)
		if growth.From += added; growth.From < growth.To {
			rest = append(rest, growth)
		}
		items[i] = item[kmsg.CreatePartitionsRequestTopic]{growth.Topic, int(added), kmsg.CreatePartitionsRequestTopic{Topic: growth.Topic, Count: growth.From}}
	}
	errs := sendAll(ctx, client, items, func(client cluster.Client, topics []kmsg.CreatePartitionsRequestTopic) (map[string]error, error) {
		request := kmsg.NewPtrCreatePartitionsRequest()
		request.Topics, request.TimeoutMillis = topics, int32(cluster.Timeout.Milliseconds())
		reply, err := cluster.Change[*kmsg.CreatePartitionsResponse](ctx, client, request, mayWrite)
		if err != nil {
			return nil, err
		}
		answers := make(map[string]error, len(topics))
		for _, topic := range reply.Topics {
			if answers[topic.Topic] = cluster.ErrorOf(topic.ErrorCode, topic.ErrorMessage); grownAlready(answers[topic.Topic]) {
				answers[topic.Topic] = nil
			}
		}
		return answers, nil
	})
	if rest = slices.DeleteFunc(rest, func(growth Growth) bool { return errs[growth.Topic] != nil }); len(rest) > 0 && !client.Rehearsing {
		maps.Copy(errs, Partitions(ctx, client, rest, mayWrite))
	}
	return errs
}

// grownAlready recognizes the answer to a growth that has been made before: its reply was lost, or a broker's metadata lagged. Only the
// text tells that from a refused count, since the code is the same and metadata can lag. A test on real Kafka holds the text.
func grownAlready(answer error) bool {
	return errors.Is(answer, kerr.InvalidPartitions) && strings.Contains(answer.Error(), "already has")
}

// Bare gives a topic with none of the source's configs that accepts acks=all. Chosen is the option's replication factor, or 0.
// Where min.insync.replicas is too high for the factor, Bare raises a factor that was not chosen, or else lowers that config.
func Bare(name cluster.DestinationTopic, partitions int, chosen int16, defaults topicconfig.Defaults, brokers int) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: string(name), NumPartitions: int32(partitions), ReplicationFactor: -1}
	inSync := defaults.Config.Number(topicconfig.MinInSyncReplicas)
	if chosen == 0 && int64(defaults.ReplicationFactor) >= inSync {
		return topic
	}
	if topic.ReplicationFactor = cmp.Or(chosen, int16(min(inSync+1, int64(brokers)))); int64(topic.ReplicationFactor) < inSync {
		return With(topic, topicconfig.Change{Key: topicconfig.MinInSyncReplicas, Value: strconv.Itoa(int(topic.ReplicationFactor))})
	}
	return topic
}

// With gives the topic with some more configs, which replace any of the same key.
func With(topic kmsg.CreateTopicsRequestTopic, changes ...topicconfig.Change) kmsg.CreateTopicsRequestTopic {
	topic.Configs = slices.Clone(topic.Configs)
	for _, change := range changes {
		topic.Configs = slices.DeleteFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == change.Key })
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: change.Key, Value: &change.Value})
	}
	return topic
}

// recordsPerRequest stays well under the 10,000 metadata records that a KRaft controller writes for one request.
// A topic, each of its configs and each of its partitions take one record.
const recordsPerRequest = 4000

// errClosed means that the cluster closed the connection although it answers other requests. A request with several topics is split.
var errClosed = errors.New("the destination closes the connection when it is asked to create or grow this topic")

// item is one topic's entry in a request.
type item[T any] struct {
	topic   string
	records int
	entry   T
}

// request sends entries once. It gives the answers by topic, or an error if there was no reply.
type request[T any] func(cluster.Client, []T) (map[string]error, error)

// sender collects the answers to the requests of one call.
type sender[T any] struct {
	client  cluster.Client
	request request[T]
	errs    map[string]error
	// halted is set once further requests are pointless. It is the answer for all topics that are left.
	halted error
}

func sendAll[T any](ctx context.Context, shared cluster.Client, items []item[T], request request[T]) map[string]error {
	s := sender[T]{request: request, errs: make(map[string]error, len(items))}
	if len(items) == 0 {
		return s.errs
	}
	if s.client, s.halted = dial(shared); s.halted == nil {
		defer s.client.Close()
	}
	for len(items) > 0 {
		count := fitting(items)
		s.send(ctx, items[:count])
		items = items[count:]
	}
	return s.errs
}

// dial makes a client for these requests alone. A broker can close their connection, or mute it for as long
// as a quota demands, and neither may hold up the shared client's other requests.
// This client does not resend them, since a request that is too large would only fail again.
func dial(shared cluster.Client) (cluster.Client, error) {
	client, err := kgo.NewClient(append(slices.Clone(shared.Opts()), kgo.RetryTimeoutFn(func(key int16) time.Duration {
		if key == kmsg.CreateTopics.Int16() || key == kmsg.CreatePartitions.Int16() {
			return time.Nanosecond
		}
		return cluster.Timeout
	}))...)
	return cluster.Client{Client: client, Side: shared.Side, Rehearsing: shared.Rehearsing}, err
}

// fitting counts the first items that go into one request. That is at least one.
func fitting[T any](items []item[T]) int {
	count, records := 1, items[0].records
	for count < min(len(items), topicconfig.TopicsPerRequest) && records+items[count].records <= recordsPerRequest {
		count, records = count+1, records+items[count].records
	}
	return count
}

// send halves a request that fails as a whole, until each topic has an answer of its own.
func (s *sender[T]) send(ctx context.Context, items []item[T]) {
	answers, err := s.try(ctx, items)
	if len(items) == 1 && errors.Is(err, errClosed) {
		// A connection can close by chance, so the topic is blamed only if it happens twice.
		answers, err = s.try(ctx, items)
	}
	if len(items) > 1 && (errors.Is(err, errClosed) || err == nil && refusedAsAWhole(answers)) {
		s.send(ctx, items[:len(items)/2])
		s.send(ctx, items[len(items)/2:])
		return
	}
	for i, item := range items {
		if s.errs[item.topic] = err; err == nil {
			s.errs[item.topic] = s.heedQuota(answers[i])
		}
	}
}

// try gives an answer for each item, in order.
func (s *sender[T]) try(ctx context.Context, items []item[T]) ([]error, error) {
	if s.halted != nil {
		return nil, s.halted
	}
	byTopic, err := s.request(s.client, lists.Map(items, func(item item[T]) T { return item.entry }))
	if connectionClosed(err) {
		if _, s.halted = s.client.Describe(ctx); s.halted == nil {
			return nil, fmt.Errorf("%w: %w", errClosed, err)
		}
	}
	if err != nil {
		s.halted = err
		return nil, err
	}
	answers := make([]error, len(items))
	for i, item := range items {
		answer, answered := byTopic[item.topic]
		if answers[i] = answer; !answered {
			answers[i] = cluster.ErrNoAnswer
		}
	}
	return answers, nil
}

func (s *sender[T]) heedQuota(answer error) error {
	if !errors.Is(answer, kerr.ThrottlingQuotaExceeded) {
		return answer
	}
	if s.client.Rehearsing {
		// A controller applies the quota after all its other checks, so the topic has passed those.
		return nil
	}
	s.halted = answer
	return answer
}

func connectionClosed(err error) bool {
	_, onSocket := errors.AsType[*net.OpError](err)
	_, atFirstRead := errors.AsType[*kgo.ErrFirstReadEOF](err)
	// If franz-go notices first that the connection is gone, it gives an error of its own, which only this call identifies.
	return onSocket || atFirstRead || kgo.IsRetryableBrokerErr(err) && !errors.Is(err, context.DeadlineExceeded)
}

// refusedAsAWhole reports whether the answers could be one objection to the request, which a broker repeats for every topic in it.
// A request that is too large gets POLICY_VIOLATION or INVALID_REQUEST, and one for which a policy has thrown an exception UNKNOWN_SERVER_ERROR.
func refusedAsAWhole(answers []error) bool {
	first := answers[0]
	objection := topicconfig.Refused(first) || errors.Is(first, kerr.UnknownServerError) || errors.Is(first, kerr.MessageTooLarge)
	return objection && !slices.ContainsFunc(answers, func(answer error) bool { return answer == nil || answer.Error() != first.Error() })
}
