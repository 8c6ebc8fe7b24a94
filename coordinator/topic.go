package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// DefaultTopic is where a [TopicStore] keeps its state unless told otherwise.
const DefaultTopic = "__clustermirror_state"

var errStoreClosed = errors.New("the store is closed")

// TopicStore is a [Store] in a compacted Kafka topic with one partition, which
// any number of processes may share. Its records are JSON that a console
// consumer can read. Only the latest few hundred deleted keys leave a record.
//
// The first write creates the topic if it is missing; until then the store is
// empty. An existing topic is refused if it has several partitions or its
// cleanup.policy is not compact alone.
//
// Reading needs the Read right on the topic, writing also Write, and creating
// it Create. Without DescribeConfigs the cleanup policy goes unchecked.
//
// A call retries passing faults, such as an unreachable cluster, until its
// context ends, so give it a deadline. Concurrent calls share requests.
type TopicStore struct {
	clientOpts []kgo.Opt
	config     topicConfig

	mu     sync.Mutex
	worker *topicWorker // nil until first use
	closed bool
}

var (
	_ Store        = (*TopicStore)(nil)
	_ ChangeLister = (*TopicStore)(nil)
)

// TopicOption configures a [TopicStore]. A bad value makes every call fail.
type TopicOption interface{ applyTopic(*topicConfig) }

type topicOption func(*topicConfig)

func (o topicOption) applyTopic(c *topicConfig) { o(c) }

type topicConfig struct {
	name              string
	replicationFactor int // 0 to go by the number of brokers
}

// WithTopic names the topic. The default is [DefaultTopic]. Stores with
// different topics know nothing of each other's mirrors.
func WithTopic(name string) TopicOption {
	return topicOption(func(c *topicConfig) { c.name = name })
}

// WithReplicationFactor sets the number of replicas of a topic that the store
// creates. The default, also meant by 0, is three, or the number of live
// brokers if that is less. A write needs all replicas but one, so with fewer
// than three the loss of one disk can lose state.
func WithReplicationFactor(n int16) TopicOption {
	return topicOption(func(c *topicConfig) { c.replicationFactor = int(n) })
}

func (c topicConfig) validate() error {
	if c.name == "" {
		return errors.New("the topic's name is empty")
	}
	if c.replicationFactor < 0 {
		return fmt.Errorf("replication factor %d is out of range", c.replicationFactor)
	}
	return nil
}

// NewTopicStore returns a store on the cluster that clientOpts connect to. They
// should hold only connection settings: seeds, TLS and SASL. It does no I/O and
// starts no goroutine until first use. Call [TopicStore.Close] when done.
func NewTopicStore(clientOpts []kgo.Opt, opts ...TopicOption) *TopicStore {
	s := &TopicStore{clientOpts: slices.Clone(clientOpts), config: topicConfig{name: DefaultTopic}}
	for _, opt := range opts {
		opt.applyTopic(&s.config)
	}
	return s
}

// Get implements [Store].
func (s *TopicStore) Get(ctx context.Context, key string) (Entry, error) {
	reply := s.do(ctx, &topicCall{kind: topicGet, key: key})
	return reply.entry, reply.err
}

// List implements [Store].
func (s *TopicStore) List(ctx context.Context, prefix string) ([]Entry, error) {
	reply := s.do(ctx, &topicCall{kind: topicList, key: prefix})
	return reply.entries, reply.err
}

// ListChanges implements [ChangeLister]. A cursor holds only for the TopicStore that gave it.
func (s *TopicStore) ListChanges(ctx context.Context, prefix string, since Cursor) (Changes, error) {
	reply := s.do(ctx, &topicCall{kind: topicListChanges, key: prefix, since: since})
	return reply.changes, reply.err
}

// ListsChangesOf implements [ChangeLister].
func (s *TopicStore) ListsChangesOf(store Store) bool { return store == s }

// Swap implements [Store].
func (s *TopicStore) Swap(ctx context.Context, key string, expected Version, value []byte) (Version, error) {
	if err := checkLimits(key, value); err != nil {
		return Absent, err
	}
	reply := s.do(ctx, &topicCall{kind: topicSwap, key: key, expected: expected, record: encodeTopicValue(key, value)})
	return reply.version, reply.err
}

// Delete implements [Store].
func (s *TopicStore) Delete(ctx context.Context, key string, expected Version) error {
	return s.do(ctx, &topicCall{kind: topicDelete, key: key, expected: expected, record: encodeTopicDeletion(key)}).err
}

// Topic gives the name of the store's topic.
func (s *TopicStore) Topic() string { return s.config.name }

// Close stops all that the store started, and waits for it. Calls in progress
// and later ones fail. It may be called more than once.
func (s *TopicStore) Close() {
	s.mu.Lock()
	s.closed = true
	worker := s.worker
	s.mu.Unlock()
	if worker != nil {
		worker.stop()
	}
}

func (s *TopicStore) do(ctx context.Context, call *topicCall) topicReply {
	worker, err := s.startWorker()
	reply := topicReply{err: err}
	if err == nil {
		reply = worker.do(ctx, call)
	}
	if reply.err != nil && !errors.Is(reply.err, ErrNotFound) && !errors.Is(reply.err, ErrConflict) {
		reply.err = fmt.Errorf("state topic %q: %w", s.config.name, reply.err)
	}
	return reply
}

func (s *TopicStore) startWorker() (*topicWorker, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errStoreClosed
	}
	if s.worker != nil {
		return s.worker, nil
	}
	if err := s.config.validate(); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(s.clientOpts,
		kgo.RequiredAcks(kgo.AllISRAcks()), // the client sets the acks of even a raw request
		kgo.RequestRetries(0),              // the worker retries, and can then name the fault
	)...)
	if err != nil {
		return nil, err
	}
	s.worker = startTopicWorker(newTopicLog(cluster.Client{Client: client, Side: cluster.Destination}, s.config))
	return s.worker, nil
}
