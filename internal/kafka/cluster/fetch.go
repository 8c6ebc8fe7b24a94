package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// topicIDsVersion is the first Fetch and Produce version that names topics by ID alone.
const topicIDsVersion = 13

// fencedSessionsVersion is the Fetch version of Kafka 2.3. An older broker checks leader epochs only in a session's first request.
const fencedSessionsVersion = 11

// Isolation says whether a fetch stops at the first undecided transaction.
type Isolation int8

// The isolation levels, as on the wire.
const (
	ReadUncommitted Isolation = 0
	ReadCommitted   Isolation = 1
)

// Want asks for a log's batches from an offset on.
type Want struct {
	Log
	Offset   int64
	MaxBytes int32
}

// Aborted is a transaction whose records a reader must drop.
type Aborted struct{ ProducerID, FirstOffset int64 }

// Fetched is one partition's part of a reply.
type Fetched struct {
	// Batches aliases the reply's buffer, and may end inside a batch.
	Batches                  []byte
	Aborted                  []Aborted
	HighWatermark, StableEnd int64
	Err                      error
}

// Session is a fetch session with one broker: each request names only the partitions whose Want has changed. The zero Session is ready
// for use.
type Session struct {
	// Throttled says that a quota delayed the last fetch. An empty reply then does not mean that there are no new records.
	Throttled bool
	// Uncommitted has the session read up to the high watermarks, and not only up to the first open transaction.
	Uncommitted bool

	id, epoch int32
	known     map[lifecycle.TopicPartition]Want
	// byName is fixed for a session: a broker refuses one that mixes names and IDs.
	byName bool
	// unfenced is set for a broker older than fencedSessionsVersion, which therefore gets full requests and no session.
	unfenced bool
}

// Fetch asks one leader for batches. A partition that is missing from
// the result has nothing new. After an error the next call starts a new session.
func (s *Session) Fetch(ctx context.Context, c Client, wants []Want, maxBytes int32, maxWait time.Duration) (map[lifecycle.TopicPartition]Fetched, error) {
	byName := slices.ContainsFunc(wants, func(want Want) bool { return want.TopicID == TopicID{} })
	if !s.open() || s.byName != byName {
		s.epoch, s.byName, s.known = 0, byName, make(map[lifecycle.TopicPartition]Want, len(wants))
	}
	changed := s.changed(wants)
	return s.send(ctx, c, wants, changed, s.forget(wants), maxBytes, maxWait)
}

// FetchAgain is Fetch for the same wants as last time. It saves comparing them.
func (s *Session) FetchAgain(ctx context.Context, c Client, wants []Want, maxBytes int32, maxWait time.Duration) (map[lifecycle.TopicPartition]Fetched, error) {
	if !s.open() {
		return s.Fetch(ctx, c, wants, maxBytes, maxWait)
	}
	return s.send(ctx, c, wants, nil, nil, maxBytes, maxWait)
}

func (s *Session) open() bool { return s.id != 0 && s.epoch != 0 && !s.unfenced }

func (s *Session) send(ctx context.Context, c Client, wants, changed []Want, forgotten []kmsg.FetchRequestForgottenTopic,
	maxBytes int32, maxWait time.Duration,
) (map[lifecycle.TopicPartition]Fetched, error) {
	isolation := ReadCommitted
	if s.Uncommitted {
		isolation = ReadUncommitted
	}
	request := fetchRequest(isolation, changed, maxBytes)
	request.MaxWaitMillis, request.MinBytes = int32(maxWait.Milliseconds()), 1
	request.SessionID, request.SessionEpoch, request.ForgottenTopics = s.id, s.epoch, forgotten
	if s.unfenced {
		request.SessionEpoch = -1
	}

	var addressed kmsg.Request = request
	if s.byName {
		addressed = fetchByName{request}
	}
	reply, err := ask[*kmsg.FetchResponse](ctx, c, wants[0].Leader, addressed)
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		s.Reset()
		return nil, err
	}
	s.id, s.epoch, s.Throttled = reply.SessionID, s.epoch%math.MaxInt32+1, reply.ThrottleMillis > 0
	s.unfenced = reply.Version < fencedSessionsVersion
	return fetchedOf(reply, wants), nil
}

// Reset makes the next request a full one, which also closes the broker's side of the session.
func (s *Session) Reset() { s.epoch = 0 }

// Renew makes sure that the next reply has an answer for a partition, whether or not anything has changed.
func (s *Session) Renew(tp lifecycle.TopicPartition) {
	if _, known := s.known[tp]; known {
		s.Reset()
	}
}

func (s *Session) changed(wants []Want) []Want {
	var changed []Want
	for _, want := range wants {
		if known, ok := s.known[want.TopicPartition]; !ok || known != want {
			s.known[want.TopicPartition] = want
			changed = append(changed, want)
		}
	}
	return changed
}

func (s *Session) forget(wants []Want) []kmsg.FetchRequestForgottenTopic {
	if len(s.known) == len(wants) {
		return nil
	}
	wanted := make(map[lifecycle.TopicPartition]bool, len(wants))
	for _, want := range wants {
		wanted[want.TopicPartition] = true
	}
	var forgotten []kmsg.FetchRequestForgottenTopic
	for tp, known := range s.known {
		if !wanted[tp] {
			delete(s.known, tp)
			forgotten = append(forgotten, kmsg.FetchRequestForgottenTopic{Topic: known.NameOnCluster, TopicID: known.TopicID, Partitions: []int32{tp.Partition}})
		}
	}
	return forgotten
}

// SlowReadWait is the time that a fetch allows a broker for a read from tiered storage.
// Kafka 3.6 to 3.8 take it from the request, and later releases from remote.fetch.max.wait.ms.
const SlowReadWait = 2 * time.Second

// Fetch reads from one log without waiting for new records. The first batch comes whole, whatever its size. If a quota empties the reply,
// Fetch retries for a while with smaller requests, so that the caller does not take the empty reply for the log's end.
func (c Client) Fetch(ctx context.Context, want Want, isolation Isolation) (Fetched, error) {
	for began := time.Now(); ; want.MaxBytes = max(1, want.MaxBytes/2) {
		fetched, err := c.fetchOnce(ctx, want, isolation)
		if !errors.Is(err, ErrThrottled) || time.Since(began) > 2*Timeout || !retry.Wait(ctx, ThrottledPause, nil) {
			return fetched, err
		}
	}
}

func (c Client) fetchOnce(ctx context.Context, want Want, isolation Isolation) (Fetched, error) {
	done, err := c.lanes.awaitRead(ctx, want.Leader)
	if err != nil {
		return Fetched{}, err
	}
	defer done()
	// Only want.MaxBytes limits the reply. kfake omits the aborted transactions from a reply that the request's own limit cuts short.
	request := fetchRequest(isolation, []Want{want}, maxReplyBytes)
	// With MinBytes at 0, only a read from tiered storage uses this time.
	request.MaxWaitMillis = int32(SlowReadWait.Milliseconds())
	reply, err := ask[*kmsg.FetchResponse](ctx, c, want.Leader, Addressed(request))
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	if err != nil {
		return Fetched{}, err
	}
	fetched, answered := fetchedOf(reply, []Want{want})[want.TopicPartition]
	if !answered && reply.ThrottleMillis > 0 {
		return Fetched{}, ErrThrottled
	}
	if !answered {
		return Fetched{}, ErrNoAnswer
	}
	return fetched, fetched.Err
}

// Addressed caps a fetch at the last version that names topics, if one of its topics has no ID. A recent broker under ZooKeeper offers
// the later versions even while its inter-broker protocol has no IDs.
func Addressed(request *kmsg.FetchRequest) kmsg.Request {
	if slices.ContainsFunc(request.Topics, func(topic kmsg.FetchRequestTopic) bool { return topic.TopicID == TopicID{} }) {
		return fetchByName{request}
	}
	return request
}

type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return topicIDsVersion - 1 }

func fetchRequest(isolation Isolation, wants []Want, maxBytes int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch = -1, -1
	request.IsolationLevel, request.MaxBytes = int8(isolation), maxBytes
	for _, group := range groupBy(wants, func(want Want) string { return want.Topic }) {
		topic := kmsg.FetchRequestTopic{Topic: group[0].NameOnCluster, TopicID: group[0].TopicID}
		for _, want := range group {
			partition := kmsg.NewFetchRequestTopicPartition()
			partition.Partition, partition.CurrentLeaderEpoch = want.Partition, want.Epoch
			partition.FetchOffset, partition.PartitionMaxBytes = want.Offset, want.MaxBytes
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func fetchedOf(reply *kmsg.FetchResponse, wants []Want) map[lifecycle.TopicPartition]Fetched {
	results := make(map[lifecycle.TopicPartition]Fetched)
	if len(reply.Topics) == 0 {
		return results
	}
	// A reply names its topics either by ID or by name, and leaves the other empty.
	type address struct {
		id   TopicID
		name string
	}
	keys := make(map[address]string)
	for _, want := range wants {
		if reply.Version >= topicIDsVersion {
			keys[address{id: want.TopicID}] = want.Topic
		} else {
			keys[address{name: want.NameOnCluster}] = want.Topic
		}
	}
	for _, topic := range reply.Topics {
		key := keys[address{topic.TopicID, topic.Topic}]
		for _, p := range topic.Partitions {
			fetched := Fetched{Batches: p.RecordBatches, HighWatermark: p.HighWatermark, StableEnd: p.LastStableOffset, Err: kerr.ErrorForCode(p.ErrorCode)}
			for _, aborted := range p.AbortedTransactions {
				fetched.Aborted = append(fetched.Aborted, Aborted{aborted.ProducerID, aborted.FirstOffset})
			}
			results[lifecycle.TopicPartition{Topic: key, Partition: p.Partition}] = fetched
		}
	}
	return results
}
