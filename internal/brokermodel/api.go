// Package brokermodel is a Kafka cluster in memory, for simulations under
// testing/synctest. It speaks the wire protocol over in-memory connections and
// passes the tests of internal/contract that real Kafka passes.
//
// It shares no code with the mirror's copy path. It draws no random numbers,
// polls nothing and blocks only durably. All methods are safe for concurrent
// use. Controls never wait, and panic if they name a broker, topic or partition
// that does not exist, since that is a bug in the test.
package brokermodel

import (
	"context"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Options describes a cluster. The zero value is one broker.
type Options struct {
	// Name is the cluster ID and part of the brokers' host names. It is "model" by default.
	Name string
	// Brokers is the number of brokers, 1 by default. Their IDs count from 1.
	Brokers int
	// TopicDefaults replace Kafka's defaults, by topic config name, such as min.insync.replicas.
	TopicDefaults map[string]string
	// Housekeeping is how long after a write or a config change the brokers apply
	// retention and expire producers. At 0 they do so only when told to.
	Housekeeping time.Duration
	// Observer is told of each change, in order, with the cluster locked: it must not block or call the cluster.
	Observer func(Event)
}

// Cluster is a running model. Make it inside the synctest bubble that uses it.
type Cluster struct{}

// New starts a cluster. The caller must Close it.
func New(o Options) *Cluster { panic("not built yet") }

// Close cuts all connections, drops delayed requests and waits for the cluster's goroutines.
func (c *Cluster) Close() {}

// BrokerIDs returns the IDs of all brokers, running or not, in rising order.
func (c *Cluster) BrokerIDs() []int32 { return nil }

// Addrs returns the brokers' addresses, which only this cluster's dialers know.
func (c *Cluster) Addrs() []string { return nil }

// Dialer returns a function for kgo.Dialer. Hooks and events know its connections by the client's name.
func (c *Cluster) Dialer(client string) func(ctx context.Context, network, address string) (net.Conn, error) {
	return nil
}

// ClientOpts returns the seed brokers and the dialer for a client of that name.
func (c *Cluster) ClientOpts(client string) []kgo.Opt { return nil }

// Call is a request that a broker is about to serve.
type Call struct {
	Client string
	Broker int32
	// Request must not be changed. Topics that it names by ID have their names filled in.
	Request kmsg.Request
}

// Fate is what becomes of a request. The zero Fate lets it pass.
type Fate struct {
	// DelayRequest holds back the request, and those behind it on its connection. It is then carried out even if its client has gone.
	DelayRequest time.Duration
	// DelayReply holds back the reply.
	DelayReply time.Duration
	// DropRequest cuts the connection in place of carrying out the request.
	DropRequest bool
	// DropReply carries out the request and cuts the connection in place of the reply.
	DropReply bool
	// Silent makes a drop leave the connection open and dead, so that the client has to time out.
	Silent bool
	// OnlyMarkers, if above 0, writes only the first so many markers of a WriteTxnMarkers request, and reports success for the rest.
	OnlyMarkers int
}

// Hook chooses a request's fate. It runs on the connection's goroutine with the
// cluster unlocked, so it may call the cluster's controls and may block durably until before Close.
type Hook func(Call) Fate

// SetHook sets the hook for a client's connections, present and future. Nil removes it.
func (c *Cluster) SetHook(client string, hook Hook) {}

// Disconnect cuts a client's connections. Requests that it has sent are still carried out.
func (c *Cluster) Disconnect(client string) {}

// EventKind says what changed.
type EventKind int

// The kinds of event.
const (
	// BatchAppended and MarkerAppended mean that a leader's log grew. The write need not ever commit.
	BatchAppended EventKind = iota + 1
	MarkerAppended
	OffsetCommitted
	ConfigChanged
	TopicCreated
	TopicDeleted
	PartitionsAdded
	RecordsDeleted
)

// Event is one change to a cluster.
type Event struct {
	Kind EventKind
	// Client is empty for a change made through a control.
	Client string
	TopicPartition
	// Offset is the first offset appended, the offset committed, the new log start or the new number of partitions.
	Offset int64
	// Count is the number of offsets appended.
	Count         int64
	ProducerID    int64
	ProducerEpoch int16
	// Stale marks an append to a deposed leader, which never commits.
	Stale bool
	Group string
	// Configs holds the values set on the topic after a creation or change.
	Configs map[string]string
	wire    []byte
}

// Records decodes the batch of a BatchAppended event.
func (e Event) Records() []Record { return nil }

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Header is a record's header.
type Header struct {
	Key   string
	Value []byte
}

// Record is a record as a consumer sees it.
type Record struct {
	// Offset is ignored on append.
	Offset int64
	// Timestamp is in milliseconds. On append, 0 stands for now.
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}

// CreateTopic makes a topic with a replica on each broker, three at most. Leaders go round the brokers.
func (c *Cluster) CreateTopic(topic string, partitions int, configs map[string]string) error {
	return nil
}

// Partitions returns a topic's number of partitions, or 0 if it does not exist.
func (c *Cluster) Partitions(topic string) int { return 0 }

// Configs returns the values that are set on a topic.
func (c *Cluster) Configs(topic string) map[string]string { return nil }

// Append writes one batch to the leader's log, as with acks=1, and returns its
// first offset. It checks nothing. If the partition has no leader it writes nothing and returns -1.
func (c *Cluster) Append(tp TopicPartition, records ...Record) int64 { return 0 }

// AppendCompressed is Append with a codec.
func (c *Cluster) AppendCompressed(tp TopicPartition, codec kgo.CompressionCodec, records ...Record) int64 {
	return 0
}

// Transaction is open from Begin to Commit or Abort, and ListTransactions shows it meanwhile.
type Transaction struct{}

// Begin opens a transaction. No other open one may have the same transactional ID.
func (c *Cluster) Begin(transactionalID string) *Transaction { return nil }

// Append is [Cluster.Append] inside the transaction.
func (t *Transaction) Append(tp TopicPartition, records ...Record) int64 { return 0 }

// Commit writes a commit marker to each partition that the transaction wrote to; where there is no leader, once there is one.
func (t *Transaction) Commit() {}

// Abort is Commit with abort markers.
func (t *Transaction) Abort() {}

// LogState is a partition as its leader, or its last one, has it.
type LogState struct {
	Start, StableEnd, HighWatermark, End int64
	// Leader is -1 while there is none.
	Leader, LeaderEpoch int32
	Replicas, InSync    []int32
}

// State returns a partition's offsets and leadership.
func (c *Cluster) State(tp TopicPartition) LogState { return LogState{} }

// Committed returns what a read_committed consumer sees from an offset on, or from the log's start if that is higher.
func (c *Cluster) Committed(tp TopicPartition, from int64) []Record { return nil }

// Uncommitted returns every data record from an offset on, aborted ones and those above the high watermark included.
func (c *Cluster) Uncommitted(tp TopicPartition, from int64) []Record { return nil }

// CommitOffset stores a group's offset, whatever the group's state.
func (c *Cluster) CommitOffset(group string, tp TopicPartition, offset int64) {}

// GroupOffset returns a group's committed offset, or -1.
func (c *Cluster) GroupOffset(group string, tp TopicPartition) int64 { return 0 }

// MoveLeader elects another replica cleanly, and reports whether it could: the broker must be running and in sync.
// Writes that had not been replicated are lost.
func (c *Cluster) MoveLeader(tp TopicPartition, to int32) bool { return false }

// HoldReplication stops a partition's followers, which stay in sync, so that its high watermark stands still.
func (c *Cluster) HoldReplication(tp TopicPartition) {}

// ResumeReplication undoes HoldReplication.
func (c *Cluster) ResumeReplication(tp TopicPartition) {}

// ElectUnclean makes the next running replica the leader, without the log's last n offsets, committed or not.
// Whole batches are lost, so it can be more. It returns the new end, or -1 if no replica runs.
func (c *Cluster) ElectUnclean(tp TopicPartition, n int64) int64 { return 0 }

// Depose is MoveLeader, but the old leader learns of it only after a while. Until then it gives stale
// answers and metadata, and takes writes that never commit.
func (c *Cluster) Depose(tp TopicPartition, to int32, unaware time.Duration) bool { return false }

// Kill crashes a broker. The controller notices at once: it leaves the in-sync sets, and its partitions and groups move.
func (c *Cluster) Kill(broker int32) {}

// Restart starts a broker again, after killing it if it runs. It forgets the producers whose last timestamp is over a day old.
func (c *Cluster) Restart(broker int32) {}

// Freeze suspends a broker. It answers and replicates nothing, but stays leader and in sync until Fence.
func (c *Cluster) Freeze(broker int32) {}

// Fence is the controller giving up on a frozen broker: it leaves the in-sync sets, and its partitions and groups move.
func (c *Cluster) Fence(broker int32) {}

// Thaw resumes a frozen broker. Where it was deposed meanwhile, it gives stale answers for a moment.
func (c *Cluster) Thaw(broker int32) {}

// ExpireProducers runs Kafka's periodic check now: it forgets the producers without an open
// transaction whose last timestamp is at least that old. Kafka's default is a day; 0 forgets all.
func (c *Cluster) ExpireProducers(age time.Duration) {}

// Trim raises a log's start, at most to the high watermark, whatever the cleanup policy.
func (c *Cluster) Trim(tp TopicPartition, below int64) {}

// ApplyRetention runs Kafka's periodic check of retention.ms and retention.bytes now.
func (c *Cluster) ApplyRetention() {}

// Compact rolls the log and runs the cleaner once, up to the last stable offset, whatever the cleanup policy.
// Tombstones and spent markers go in a pass that comes delete.retention.ms after the one that first met them.
func (c *Cluster) Compact(tp TopicPartition) {}
