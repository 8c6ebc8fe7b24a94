package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

const (
	brokerCount = 3
	// askTime bounds one request of the campaign's own.
	askTime = 3 * time.Second
)

// side is one of the two clusters. Each is the source and the destination in turn. Brokers go by their index, which is their ID less 1.
type side struct {
	*kafkatest.Cluster
	closers
	name   string
	client *kgo.Client
	// brokers has a line to each broker, so that a frozen one holds up no request to another.
	brokers []*kgo.Broker
	// gates stand before the listeners through which the brokers replicate.
	gates []*proxy.Gate
	// down is set while a fault keeps the broker from answering.
	down [brokerCount]atomic.Bool
}

func (s *side) start(ctx context.Context, options kafkatest.Options) (err error) {
	options.Advertise = func(_, addr string) (string, error) {
		gate, err := proxy.StartGate(addr)
		if err != nil {
			return "", err
		}
		s.gates = append(s.gates, gate)
		s.onClose(gate.Close)
		return gate.Addr(), nil
	}
	if s.Cluster, err = kafkatest.Start(ctx, options); err != nil {
		return err
	}
	s.closers = append(s.closers, s.Close)
	if s.client, err = kgo.NewClient(s.direct()...); err != nil {
		return err
	}
	s.onClose(s.client.Close)
	for _, addr := range s.Addrs() {
		client, err := kgo.NewClient(kgo.SeedBrokers(addr))
		if err != nil {
			return err
		}
		s.brokers = append(s.brokers, client.SeedBrokers()[0])
		s.onClose(client.Close)
	}
	return nil
}

// direct gives the options of a client that passes no proxy, and soon gives up on a frozen broker.
func (s *side) direct(more ...kgo.Opt) []kgo.Opt {
	return slices.Concat(s.ClientOpts(), []kgo.Opt{
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.MetadataMaxAge(2 * time.Second), kgo.RequestTimeoutOverhead(2 * time.Second),
		kgo.ProduceRequestTimeout(2 * time.Second), kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }),
		kgo.DisableClientMetrics(),
	}, more)
}

func (s *side) askOne(ctx context.Context, broker int, request kmsg.Request) (kmsg.Response, error) {
	if s.down[broker].Load() {
		return nil, fmt.Errorf("broker %d of %s is down", broker+1, s.name)
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	return s.brokers[broker].Request(ctx, request)
}

// ask takes the first broker that answers.
func (s *side) ask(ctx context.Context, request kmsg.Request) (reply kmsg.Response, err error) {
	for broker := range s.brokers {
		if reply, err = s.askOne(ctx, broker, request); err == nil {
			break
		}
	}
	return reply, err
}

// layout is one broker's view of the cluster.
type layout struct {
	topicIDs   map[string][16]byte
	partitions map[checker.Partition]kmsg.MetadataResponseTopicPartition
}

func layoutOf(reply kmsg.Response, err error) (layout, error) {
	l := layout{make(map[string][16]byte), make(map[checker.Partition]kmsg.MetadataResponseTopicPartition)}
	if err != nil {
		return l, err
	}
	for _, topic := range reply.(*kmsg.MetadataResponse).Topics {
		l.topicIDs[*topic.Topic] = topic.TopicID
		for _, p := range topic.Partitions {
			l.partitions[checker.Partition{Topic: *topic.Topic, Number: p.Partition}] = p
		}
	}
	return l, nil
}

func (s *side) layout(ctx context.Context) (layout, error) {
	return layoutOf(s.ask(ctx, kmsg.NewPtrMetadataRequest()))
}

// awaitInSync asks every broker, since one that has just been thawed still shows how things were.
func (s *side) awaitInSync(ctx context.Context) error {
	return await(ctx, "the replicas of "+s.name, func(ctx context.Context) error {
		for broker := range s.brokers {
			l, err := layoutOf(s.askOne(ctx, broker, kmsg.NewPtrMetadataRequest()))
			if err := cmp.Or(err, l.checkInSync()); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkInSync asks less of the stranded topic. It is idle, and after a kill a replica can stay out of its ISR for minutes.
func (l layout) checkInSync() error {
	for name, p := range l.partitions {
		wanted := brokerCount
		if name.Topic == strandedTopic {
			wanted--
		}
		if len(p.ISR) < wanted || p.Leader < 0 {
			return fmt.Errorf("%s has leader %d and %v in sync", name, p.Leader, p.ISR)
		}
	}
	return nil
}

// logEnds asks each replica where its own log ends, and gives the answers by partition in rising order.
func (s *side) logEnds(ctx context.Context, partitions []checker.Partition) map[checker.Partition][]int64 {
	// With this ID followers answer too, and none stops at the high watermark.
	const debuggingReplica, latest = -2, -1
	var asking sync.WaitGroup
	var mu sync.Mutex
	ends := make(map[checker.Partition][]int64)
	for broker := range s.brokers {
		request := kmsg.NewPtrListOffsetsRequest()
		request.ReplicaID = debuggingReplica
		for _, p := range partitions {
			asked := kmsg.NewListOffsetsRequestTopicPartition()
			asked.Partition, asked.Timestamp = p.Number, latest
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}})
		}
		asking.Go(func() {
			reply, err := s.askOne(ctx, broker, request)
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, topic := range reply.(*kmsg.ListOffsetsResponse).Topics {
				for _, answer := range topic.Partitions {
					if p := (checker.Partition{Topic: topic.Topic, Number: answer.Partition}); answer.ErrorCode == 0 {
						ends[p] = append(ends[p], answer.Offset)
						slices.Sort(ends[p])
					}
				}
			}
		})
	}
	asking.Wait()
	return ends
}

// assign gives partitions these replicas, and waits until they are in sync if that is asked for. It passes over a topic that a rebuild has deleted.
func (s *side) assign(ctx context.Context, replicas map[checker.Partition][]int32, inSync bool) error {
	return await(ctx, "a reassignment on "+s.name, func(ctx context.Context) error {
		l, err := s.layout(ctx)
		if err != nil {
			return err
		}
		request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		for name, wanted := range replicas {
			if p, exists := l.partitions[name]; exists && (!slices.Equal(p.Replicas, wanted) || inSync && len(p.ISR) != len(wanted)) {
				request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{
					Topic: name.Topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: name.Number, Replicas: wanted}},
				})
			}
		}
		if len(request.Topics) == 0 {
			return nil
		}
		_, err = s.ask(ctx, request)
		return multierr.Append(fmt.Errorf("%d partitions lack their replicas", len(request.Topics)), err)
	})
}

const (
	preferredElection = 0
	uncleanElection   = 1
)

// elect returns the partitions that have got a new leader by it.
func (s *side) elect(ctx context.Context, how int8, partitions []checker.Partition) (elected []checker.Partition, _ error) {
	request := kmsg.NewPtrElectLeadersRequest()
	request.ElectionType = how
	for _, p := range partitions {
		i := slices.IndexFunc(request.Topics, func(t kmsg.ElectLeadersRequestTopic) bool { return t.Topic == p.Topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: p.Topic})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, p.Number)
	}
	reply, err := s.ask(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, topic := range reply.(*kmsg.ElectLeadersResponse).Topics {
		for _, p := range topic.Partitions {
			if p.ErrorCode == 0 {
				elected = append(elected, checker.Partition{Topic: topic.Topic, Number: p.Partition})
			}
		}
	}
	return elected, nil
}

// setQuota holds the hosts to a rate, or with 0 frees them.
func (s *side) setQuota(ctx context.Context, key string, rate float64) error {
	return await(ctx, "a quota on "+s.name, func(ctx context.Context) error {
		request := kmsg.NewPtrAlterClientQuotasRequest()
		request.Entries = []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: new(hostClientID)}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: rate, Remove: rate == 0}},
		}}
		reply, err := s.ask(ctx, request)
		if err != nil {
			return err
		}
		for _, entry := range reply.(*kmsg.AlterClientQuotasResponse).Entries {
			return kerr.ErrorForCode(entry.ErrorCode)
		}
		return errors.New("the reply is empty")
	})
}

// read gives the topics' logs, and their ends. It waits for open transactions.
func (s *side) read(ctx context.Context, n names) (logs checker.Logs, ends checker.Ends, err error) {
	if ends, err = s.stableEnds(ctx, n); err != nil {
		return nil, nil, err
	}
	reader, err := checker.Follow(s.direct(), n.starts())
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = reader.Await(ctx, ends)
	logs, _ = reader.Close()
	return logs, ends, err
}

func (s *side) stableEnds(ctx context.Context, n names) (ends checker.Ends, err error) {
	err = await(ctx, "the ends on "+s.name, func(ctx context.Context) (err error) {
		if ends, err = checker.ListStableEnds(ctx, s.client, n.topics()); err != nil {
			return err
		}
		logEnds := s.logEnds(ctx, n.partitions())
		for _, p := range n.partitions() {
			if answers := logEnds[p]; len(answers) != brokerCount || answers[brokerCount-1] != ends[p] {
				return fmt.Errorf("%s is decided up to %d, and its replicas end at %v", p, ends[p], answers)
			}
		}
		return nil
	})
	return ends, err
}
