// Package brokermodel is a Kafka cluster in memory, for simulations under
// testing/synctest. It speaks the wire protocol over in-memory connections and
// passes the tests of internal/testing/contract that real Kafka passes.
//
// It shares no code with the mirror's copy path. It draws no random numbers,
// polls nothing and blocks only durably. All methods are safe for concurrent
// use. Controls never wait, and panic if they name a broker, topic or partition
// that does not exist, since that is a bug in the test.
//
// It enforces no ACLs, has no static members or quota but that on fetched bytes,
// and serves only the classic group protocol and share groups' offsets. Transactions are
// made with [Cluster.Begin], not over the wire. Followers copy at once unless
// they are stopped, the controller never fails, and a crash loses nothing that
// a broker had written.
package brokermodel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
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
	// retention, run the cleaner and expire producers. At 0 they do so only when told to.
	Housekeeping time.Duration
	// StampDuplicates acknowledges a resent batch as Kafka does: with the stored batch's highest timestamp as its
	// log append time, on a CreateTime topic too.
	StampDuplicates bool
	// OneRemoteRead makes a fetch read only its first partition from remote storage, as Kafka did before 4.2.
	OneRemoteRead bool
	// LoseMarkerReplies leaves a WriteTxnMarkers request unanswered where Kafka does: its last entry names only
	// partitions that the broker does not host, and earlier entries were done with at once.
	LoseMarkerReplies bool
	// KeepACLs stores, lists and deletes ACLs in place of refusing to. Nothing enforces them.
	KeepACLs bool
	// TransactionVersion2 raises a producer's epoch with each transaction, as Kafka 4.0 and its clients do.
	TransactionVersion2 bool
	// Observer is told of each change, in order, with the cluster locked: it must not block or call the cluster.
	Observer func(Event)
}

// Cluster is a running model. Make it inside the synctest bubble that uses it.
type Cluster struct {
	opts    Options
	codecs  codecs
	serving sync.WaitGroup

	mu             sync.Mutex
	closed         bool
	brokers        []*broker
	topics         map[string]*topic
	topicsByID     map[[16]byte]*topic
	partitions     []*partition // Of all topics, in the order of their creation.
	groups         map[string]*group
	transactions   map[string]*Transaction // The latest of each transactional ID.
	hooks          map[string]Hook
	fetchQuotas    map[string]int // Bytes a second, by client.
	throttledUntil time.Time      // The latest time that any client was told to wait until.
	acls           []acl
	links          []*link
	dialed         int
	waiters        []*waiter
	timers         map[*time.Timer]struct{}
	chores         *time.Timer
	// The last identities given out.
	lastTopic, lastProducer, lastMember int64
	lastSession                         int32
}

const brokerPort = 9092

type broker struct {
	id                   int32
	host                 string
	down, frozen, fenced bool
	sessions             map[int32]*fetchSession
	fetched              map[string]meter // By client, for those with a quota.
}

// registered reports whether the controller counts on the broker.
func (b *broker) registered() bool { return !b.down && !b.fenced }

func (b *broker) running() bool { return !b.down && !b.frozen }

func (b *broker) address() string { return fmt.Sprint(b.host, ":", brokerPort) }

// New starts a cluster. The caller must Close it.
func New(o Options) *Cluster {
	o.Name, o.TopicDefaults = cmp.Or(o.Name, "model"), maps.Clone(o.TopicDefaults)
	if err := checkConfigs(o.TopicDefaults); err != nil {
		panic("brokermodel: TopicDefaults: " + err.Error())
	}
	c := &Cluster{
		opts:         o,
		topics:       make(map[string]*topic),
		topicsByID:   make(map[[16]byte]*topic),
		groups:       make(map[string]*group),
		transactions: make(map[string]*Transaction),
		hooks:        make(map[string]Hook),
		fetchQuotas:  make(map[string]int),
		timers:       make(map[*time.Timer]struct{}),
	}
	for i := range int32(max(o.Brokers, 1)) {
		c.brokers = append(c.brokers, &broker{
			id: i + 1, host: fmt.Sprintf("%s-%d.invalid", o.Name, i+1),
			sessions: make(map[int32]*fetchSession), fetched: make(map[string]meter),
		})
	}
	return c
}

// Close cuts all connections, drops delayed requests and waits for the cluster's goroutines.
func (c *Cluster) Close() {
	c.mu.Lock()
	c.closed = true
	for _, l := range c.links {
		l.abandon()
	}
	for timer := range c.timers {
		timer.Stop()
	}
	c.unlock()
	c.serving.Wait()
}

// BrokerIDs returns the IDs of all brokers, running or not, in rising order.
func (c *Cluster) BrokerIDs() (ids []int32) {
	for _, b := range c.brokers {
		ids = append(ids, b.id)
	}
	return ids
}

// Addrs returns the brokers' addresses, which only this cluster's dialers know.
func (c *Cluster) Addrs() (addresses []string) {
	for _, b := range c.brokers {
		addresses = append(addresses, b.address())
	}
	return addresses
}

func (c *Cluster) hasBroker(id int32) bool { return id >= 1 && int(id) <= len(c.brokers) }

func (c *Cluster) mustBroker(id int32) *broker {
	if !c.hasBroker(id) {
		panic(fmt.Sprintf("brokermodel: cluster %s has no broker %d", c.opts.Name, id))
	}
	return c.brokers[id-1]
}

func (c *Cluster) mustPartition(tp TopicPartition) *partition {
	p := c.topics[tp.Topic].partition(tp.Partition)
	if p == nil {
		panic(fmt.Sprintf("brokermodel: cluster %s has no partition %s-%d", c.opts.Name, tp.Topic, tp.Partition))
	}
	return p
}

// A waiter is a connection's goroutine that waits for a condition on the cluster.
type waiter struct {
	ready func() bool
	wake  chan struct{}
}

// unlock wakes those whose wait is over, so that no change needs to know who waits for it.
func (c *Cluster) unlock() {
	c.waiters = slices.DeleteFunc(c.waiters, func(w *waiter) bool {
		ready := w.ready()
		if ready {
			close(w.wake)
		}
		return ready
	})
	c.mu.Unlock()
}

// after runs a change later, with the cluster locked, unless it is cancelled or the cluster closed.
func (c *Cluster) after(d time.Duration, change func()) *time.Timer {
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.unlock()
		if _, wanted := c.timers[timer]; wanted && !c.closed {
			delete(c.timers, timer)
			change()
		}
	})
	c.timers[timer] = struct{}{}
	return timer
}

func (c *Cluster) cancel(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
		delete(c.timers, timer)
	}
}

func nowMillis() int64 { return time.Now().UnixMilli() }

func millis(count int32) time.Duration { return time.Duration(count) * time.Millisecond }
