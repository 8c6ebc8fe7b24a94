package brokermodel

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Call is a request that a broker is about to serve.
type Call struct {
	Client string
	Broker int32
	// Request must not be changed. Topics that it names by ID have their names filled in.
	Request kmsg.Request
	// Connection tells the cluster's connections apart. Queued says that the request was sent before its predecessor there was answered.
	Connection int
	Queued     bool
	// SentBy is when the client last wrote to the connection, by its own clock. The request was sent no later.
	SentBy time.Time
}

// Fate is what becomes of a request. The zero Fate lets it pass.
type Fate struct {
	// DelayRequest holds back the request, and those behind it on its connection. It is then carried out even if its client has gone.
	DelayRequest time.Duration
	// DelayRead holds back a fetch between noting its partitions' high watermarks and stable offsets, and reading
	// their logs. Batches that are committed meanwhile are in the reply, above the ends that it gives.
	DelayRead time.Duration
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
func (c *Cluster) SetHook(client string, hook Hook) {
	c.mu.Lock()
	defer c.unlock()
	c.hooks[client] = hook
}

// Disconnect cuts a client's connections. Requests that it has sent are still carried out.
func (c *Cluster) Disconnect(client string) {
	c.mu.Lock()
	defer c.unlock()
	for _, l := range c.links {
		if l.client == client {
			l.pipe.cut()
		}
	}
}

// nameTopics fills in the names of topics that a request gives by ID. That of an unknown ID stays empty.
func (c *Cluster) nameTopics(request kmsg.Request) {
	name := func(name *string, id [16]byte) {
		if t := c.topicsByID[id]; t != nil {
			*name = t.name
		}
	}
	switch r := request.(type) {
	case *kmsg.ProduceRequest:
		for i := range r.Topics {
			name(&r.Topics[i].Topic, r.Topics[i].TopicID)
		}
	case *kmsg.FetchRequest:
		for i := range r.Topics {
			name(&r.Topics[i].Topic, r.Topics[i].TopicID)
		}
	case *kmsg.OffsetCommitRequest:
		for i := range r.Topics {
			name(&r.Topics[i].Topic, r.Topics[i].TopicID)
		}
	case *kmsg.OffsetFetchRequest:
		for _, g := range r.Groups {
			for i := range g.Topics {
				name(&g.Topics[i].Topic, g.Topics[i].TopicID)
			}
		}
	}
}
