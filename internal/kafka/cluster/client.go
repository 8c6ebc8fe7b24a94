// Package cluster makes the Kafka requests that a mirror needs, each with a time limit and typed results. It holds no policy.
//
// Start with [Client], [Names] and [Client.Describe]. Describe gives a [Log] for each partition, which the requests in fetch.go,
// offsets.go and write.go take. Those requests go once to that Log's leader, so that the caller hears of every change of leader. kadm
// cannot make them: it picks the leader itself, resends, and names no current leader epoch.
package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

const (
	// Timeout bounds one request, on top of any time that it asks the broker to wait.
	Timeout = 15 * time.Second
	// maxReplyBytes leaves room for the largest batch that a broker takes by default, 100 MiB.
	maxReplyBytes = 128 << 20
)

// Client is a franz-go client with the requests of this package.
type Client struct {
	*kgo.Client
	// Side says which of a topic's two names the client sends.
	Side Side
	// Rehearsing makes [Change] send requests as validate-only, so that a preflight changes nothing.
	Rehearsing bool
	// Throttles records the throttle times in replies from single brokers. It may be nil, and clients of one cluster may share it.
	Throttles *Throttles
	// Masks, unless it is nil, gives the masks through which a source's records are to be seen.
	Masks func(Log) batch.Mask

	// lanes and release are set for a client that comes from [Clients].
	lanes   *lanes
	release func()
}

// Mask gives a log's mask, or nil if it has none.
func (c Client) Mask(log Log) batch.Mask {
	if c.Masks == nil {
		return nil
	}
	return c.Masks(log)
}

// Options combines a user's options with the mirror's defaults. The user cannot override acks=all.
func Options(user []kgo.Opt) []kgo.Opt {
	defaults := []kgo.Opt{
		kgo.ClientID("clustermirror"),
		kgo.DisableClientMetrics(),
		kgo.BrokerMaxReadBytes(maxReplyBytes),
		kgo.BrokerMaxWriteBytes(maxReplyBytes),
	}
	return slices.Concat(defaults, user, []kgo.Opt{kgo.RequiredAcks(kgo.AllISRAcks())})
}

// Dial makes a client. It connects on first use.
func Dial(side Side, user []kgo.Opt) (Client, error) {
	client, err := kgo.NewClient(Options(user)...)
	return Client{Client: client, Side: side, Throttles: new(Throttles)}, err
}

// As gives the same connections with another Side. A failback swaps the sides of the two clusters.
func (c Client) As(side Side) Client {
	c.Side = side
	return c
}

// ReplyLimit gives the size of the largest reply that the client reads. A user's option may have changed it.
func (c Client) ReplyLimit() int64 {
	limit, _ := c.OptValue(kgo.BrokerMaxReadBytes).(int32)
	return int64(limit)
}

// ask sends a request to one broker, once: franz-go does not resend it after any byte was written.
func ask[R kmsg.Response](ctx context.Context, c Client, broker int32, request kmsg.Request) (reply R, err error) {
	// franz-go holds a request back until an earlier reply's throttle time is over.
	ctx, cancel := context.WithTimeout(ctx, 2*Timeout+c.Throttles.Remaining(broker, quotaOf(kmsg.Key(request.Key()))))
	defer cancel()
	if reply, err = typed[R](c.Broker(int(broker)).Request(ctx, request)); err == nil {
		c.Throttles.note(broker, reply)
	}
	// franz-go has no exported error, and no hook, that tells of this case. errors_test.go holds the text.
	if err != nil && strings.HasSuffix(err.Error(), "response exceeds BrokerMaxReadBytes") {
		err = fmt.Errorf("%w: %w", ErrReplyTooLarge, err)
	}
	return reply, err
}

// Read sends a request that changes nothing, within [Timeout].
func Read[R kmsg.Response](ctx context.Context, from kmsg.Requestor, request kmsg.Request) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return typed[R](from.Request(ctx, request))
}

// Change sends a request that changes a cluster, if mayWrite allows it. franz-go may resend it, so it must be safe to repeat.
func Change[R kmsg.Response](ctx context.Context, c Client, request kmsg.Request, mayWrite func() error) (reply R, err error) {
	if err := mayWrite(); err != nil {
		return reply, err
	}
	if c.Rehearsing && !validateOnly(request) {
		return reply, fmt.Errorf("%s cannot be rehearsed", kmsg.NameForKey(request.Key()))
	}
	ctx, cancel := context.WithTimeout(ctx, 2*Timeout)
	defer cancel()
	return typed[R](c.Request(ctx, request))
}

// validateOnly sets a request's ValidateOnly flag, and reports whether its kind has one.
func validateOnly(request kmsg.Request) bool {
	switch request := request.(type) {
	case *kmsg.CreateTopicsRequest:
		request.ValidateOnly = true
	case *kmsg.CreatePartitionsRequest:
		request.ValidateOnly = true
	case *kmsg.IncrementalAlterConfigsRequest:
		request.ValidateOnly = true
	case *kmsg.AlterClientQuotasRequest:
		request.ValidateOnly = true
	default:
		return false
	}
	return true
}

func typed[R kmsg.Response](response kmsg.Response, err error) (R, error) {
	reply, ok := response.(R)
	if err == nil && !ok {
		err = ErrNoAnswer
	}
	return reply, err
}

// Request is franz-go's, with errors that have passed through [Client.Explain].
func (c Client) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return requestor{c, c.Client}.Request(ctx, request)
}

// Broker sends requests to one broker, with errors that have passed through [Client.Explain].
func (c Client) Broker(id int) kmsg.Requestor {
	if c.lanes != nil {
		return requestor{c, laneRequestor{c.lanes, int32(id), c.Client.Broker(id)}}
	}
	return requestor{c, c.Client.Broker(id)}
}

type requestor struct {
	client Client
	inner  kmsg.Requestor
}

func (r requestor) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response, err := r.inner.Request(ctx, request)
	return response, r.client.Explain(kmsg.Key(request.Key()), err)
}
