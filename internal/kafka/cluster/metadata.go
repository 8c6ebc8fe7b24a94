package cluster

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// ErrTooOld means that a cluster predates leader epochs in requests.
var ErrTooOld = errors.New("the cluster is older than Kafka 2.1, the oldest that can be mirrored safely: upgrade it")

// ErrNoTopicIDs means that a cluster is too old to be a destination.
var ErrNoTopicIDs = errors.New("the cluster or its inter.broker.protocol.version is older than Kafka 2.8, " +
	"and a destination must tell topic IDs and producers' state: upgrade it")

// leaderEpochsVersion is the first Metadata version with leader epochs, from Kafka 2.1.
const leaderEpochsVersion = 7

// TopicID tells a topic from an earlier one of the same name. It is zero before Kafka 2.8.
type TopicID [16]byte

// String spells the ID as Kafka's tools do.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText spells the ID as Kafka's tools do.
func (id TopicID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *TopicID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not a topic ID", text)
	}
	*id = TopicID(raw)
	return nil
}

// Replaced reports whether the topic was re-created: both IDs are known, and they differ.
func (id TopicID) Replaced(current TopicID) bool {
	return id != TopicID{} && current != TopicID{} && id != current
}

// Log is a partition as served by one leader in one leader epoch.
type Log struct {
	// TopicPartition has the topic's key, on either cluster.
	lifecycle.TopicPartition
	// NameOnCluster is what the cluster that holds this log calls the topic.
	NameOnCluster string
	TopicID       TopicID
	// Leader is negative while there is none.
	Leader, Epoch int32
}

// Topic is one topic's metadata.
type Topic struct {
	Names    Names
	ID       TopicID
	Internal bool
	// Replicas is the first partition's replication factor.
	Replicas int16
	// InSync lists each partition's in-sync replicas.
	InSync [][]int32
	// Logs is indexed by partition.
	Logs []Log
	Err  error
}

// Metadata is one broker's view of its cluster.
type Metadata struct {
	ClusterID string
	// Brokers lists the IDs of the live ones.
	Brokers []int32
	// Topics is indexed by key.
	Topics map[string]Topic
}

// Logs gives all partitions of some topics, which are named by their keys.
func (m Metadata) Logs(keys ...string) []Log {
	return lists.FlatMap(keys, func(key string) []Log { return m.Topics[key].Logs })
}

// Log finds a partition, and fails if it has no leader.
func (m Metadata) Log(tp lifecycle.TopicPartition) (Log, error) {
	topic, listed := m.Topics[tp.Topic]
	switch {
	case topic.Err != nil:
		return Log{}, topic.Err
	case !listed || int(tp.Partition) >= len(topic.Logs):
		return Log{}, kerr.UnknownTopicOrPartition
	case topic.Logs[tp.Partition].Leader < 0:
		return Log{}, kerr.LeaderNotAvailable
	}
	return topic.Logs[tp.Partition], nil
}

// Describe asks afresh for the named topics, or only for the cluster's identity if there are none. kadm's Metadata answers from a cache,
// and fails for all topics if one is not authorized.
func (c Client) Describe(ctx context.Context, topics ...Names) (Metadata, error) {
	if len(topics) < manyTopics {
		return c.describe(ctx, c, topics)
	}
	// franz-go learns the brokers' addresses only from the replies that it caches, so it gets a small one.
	if _, err := c.describe(ctx, c, nil); err != nil {
		return Metadata{}, err
	}
	return c.describe(ctx, uncached{c}, topics)
}

// manyTopics is the number from which franz-go's deep copy of a reply, for a cache that nobody reads, costs more than another request.
const manyTopics = 50

// uncached sends a request under another type, which franz-go does not take for one whose reply it should cache.
type uncached struct{ kmsg.Requestor }

func (u uncached) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return u.Requestor.Request(ctx, struct{ kmsg.Request }{request})
}

// InSync gives the in-sync replicas of a log on the destination, as its leader knows them.
func (c Client) InSync(ctx context.Context, log Log) ([]int32, error) {
	metadata, err := c.DescribeAt(ctx, log.Leader, OnDestination(log.Topic)...)
	if err == nil {
		_, err = metadata.Log(log.TopicPartition)
	}
	if err != nil {
		return nil, err
	}
	return metadata.Topics[log.Topic].InSync[log.Partition], nil
}

// DescribeAt is Describe from one broker, whose view may be out of date.
func (c Client) DescribeAt(ctx context.Context, broker int32, topics ...Names) (Metadata, error) {
	return c.describe(ctx, c.Broker(int(broker)), topics)
}

func (c Client) describe(ctx context.Context, from kmsg.Requestor, topics []Names) (Metadata, error) {
	request, asked := kmsg.NewPtrMetadataRequest(), make(map[string][]Names, len(topics))
	request.Topics = make([]kmsg.MetadataRequestTopic, 0, len(topics))
	for _, names := range topics {
		name := names.On(c.Side)
		if asked[name] = append(asked[name], names); len(asked[name]) == 1 {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: new(name)})
		}
	}
	return c.metadata(ctx, from, request, asked)
}

// DescribeDestination is Describe with no topics. It also checks that the cluster is recent enough to be a destination.
func (c Client) DescribeDestination(ctx context.Context) (Metadata, error) {
	metadata, err := c.Describe(ctx)
	if errors.Is(err, ErrTooOld) {
		return metadata, ErrNoTopicIDs
	} else if err != nil {
		return metadata, err
	}
	versions, err := versionsOf(ctx, c)
	switch {
	case err != nil:
	case !versions.HasKey(kmsg.DescribeProducers.Int16()):
		err = ErrNoTopicIDs
	case versions.HasKey(kmsg.LeaderAndISR.Int16()):
		// A broker that offers LeaderAndISR runs under ZooKeeper, where an old inter-broker protocol leaves topics without IDs.
		err = c.requireTopicIDs(ctx)
	}
	return metadata, err
}

func (c Client) requireTopicIDs(ctx context.Context) error {
	all, err := c.DescribeAll(ctx)
	var without bool
	for _, topic := range all.Topics {
		if topic.ID != (TopicID{}) {
			return nil
		}
		without = without || topic.Err == nil
	}
	if without {
		return ErrNoTopicIDs
	}
	return err
}

// Rediscover refreshes the addresses of the brokers, briefly. It returns no error: the caller's next request reports the same fault.
func (c Client) Rediscover(ctx context.Context) { _ = c.rediscover(ctx) }

func (c Client) rediscover(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := c.Describe(ctx)
	return err
}

// List asks a source afresh for every topic that the client may see.
func (c Client) List(ctx context.Context) (Listing, error) {
	all, err := c.DescribeAll(ctx)
	listing := Listing{ClusterID: all.ClusterID, Brokers: all.Brokers, Topics: make(map[SourceTopic]Topic, len(all.Topics))}
	for _, topic := range all.Topics {
		listing.Topics[topic.Names.Source] = topic
	}
	return listing, err
}

// DescribeAll is List for a destination, where each topic's name is its key.
func (c Client) DescribeAll(ctx context.Context) (Metadata, error) {
	return c.metadata(ctx, c, kmsg.NewPtrMetadataRequest(), nil)
}

func (c Client) metadata(ctx context.Context, from kmsg.Requestor, request *kmsg.MetadataRequest, asked map[string][]Names) (Metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request.AllowAutoTopicCreation = false
	reply, err := request.RequestWith(ctx, from)
	switch {
	case err != nil:
		return Metadata{}, err
	case reply.Version < leaderEpochsVersion:
		return Metadata{}, ErrTooOld
	case reply.ClusterID == nil || *reply.ClusterID == "":
		return Metadata{}, errors.New("the broker does not know its cluster ID yet")
	}
	c.lanes.noteAddresses(reply.Brokers)
	metadata := Metadata{ClusterID: *reply.ClusterID, Topics: make(map[string]Topic, len(reply.Topics))}
	metadata.Brokers = lists.Map(reply.Brokers, func(broker kmsg.MetadataResponseBroker) int32 { return broker.NodeID })
	var moving []Log
	for _, listed := range reply.Topics {
		if listed.Topic == nil {
			continue
		}
		known := asked[*listed.Topic]
		if len(known) == 0 {
			known = []Names{Alike(*listed.Topic)}
		}
		for _, names := range known {
			topic := topicOf(listed, names)
			if metadata.Topics[names.Key()] = topic; reply.Version < freshEpochsVersion {
				moving = append(moving, mayBeMoving(listed, topic.Logs)...)
			}
		}
	}
	c.correctEpochs(ctx, metadata, moving)
	return metadata, nil
}

func topicOf(reply kmsg.MetadataResponseTopic, names Names) Topic {
	topic := Topic{Names: names, ID: reply.TopicID, Internal: reply.IsInternal, Err: kerr.ErrorForCode(reply.ErrorCode)}
	if topic.Err != nil && !LegalName(*reply.Topic) {
		// Brokers have several answers for such a name, and all mean that there is no such topic.
		topic.Err = kerr.UnknownTopicOrPartition
	}
	topic.Logs, topic.InSync = make([]Log, len(reply.Partitions)), make([][]int32, len(reply.Partitions))
	for i := range topic.Logs {
		tp := lifecycle.TopicPartition{Topic: names.Key(), Partition: int32(i)}
		topic.Logs[i] = Log{TopicPartition: tp, NameOnCluster: *reply.Topic, TopicID: topic.ID, Leader: -1}
	}
	for _, partition := range reply.Partitions {
		if partition.Partition >= 0 && int(partition.Partition) < len(topic.Logs) {
			topic.Replicas = cmp.Or(topic.Replicas, int16(len(partition.Replicas)))
			topic.InSync[partition.Partition] = partition.ISR
			log := &topic.Logs[partition.Partition]
			log.Leader, log.Epoch = partition.Leader, partition.LeaderEpoch
		}
	}
	return topic
}
