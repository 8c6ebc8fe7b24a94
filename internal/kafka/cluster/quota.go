package cluster

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrThrottled means that a broker kept answering fetches with nothing but a throttle time.
var ErrThrottled = errors.New("the broker holds this client to a quota (consumer_byte_rate or request_percentage), and has served nothing")

const (
	// ThrottledPause is the least wait after a fetch that a quota has emptied. The broker may ask for only a few milliseconds, yet each
	// such fetch makes it read the records and throw them away.
	ThrottledPause = 50 * time.Millisecond
	// quotaMemory is how long a quota counts as binding after its last throttle. It is about the window over which brokers measure.
	quotaMemory = 10 * time.Second
	// longestThrottle bounds the time that a broker can add to a request's deadline.
	longestThrottle = 5 * time.Minute
)

// Quota is a limit that a broker puts on a client, by its name in kafka-configs.sh.
type Quota string

// The quotas that show as a throttle time.
const (
	FetchQuota   Quota = "consumer_byte_rate"
	ProduceQuota Quota = "producer_byte_rate"
	RequestQuota Quota = "request_percentage"
)

// LacksQuota reports whether a broker says that no client has a kind of quota. It needs DescribeConfigs on the cluster.
// kadm's DescribeClientQuotas would ask any broker, and go on retrying one that is dead.
func (c Client) LacksQuota(ctx context.Context, broker int32, quota Quota) bool {
	reply, err := ask[*kmsg.DescribeClientQuotasResponse](ctx, c, broker, kmsg.NewPtrDescribeClientQuotasRequest())
	if err != nil || reply.ErrorCode != 0 {
		return false
	}
	for _, entry := range reply.Entries {
		for _, value := range entry.Values {
			if Quota(value.Key) == quota {
				return false
			}
		}
	}
	return true
}

// quotaOf guesses the quota behind a throttled reply, since the reply does not name it. RequestQuota throttles Fetch and Produce too, but
// can be told for certain only from the other requests.
func quotaOf(key kmsg.Key) Quota {
	switch key {
	case kmsg.Fetch:
		return FetchQuota
	case kmsg.Produce:
		return ProduceQuota
	}
	return RequestQuota
}

// Throttles remembers how one cluster's brokers have throttled the clients that share it.
// The zero Throttles is ready for use, and a nil one remembers nothing.
type Throttles struct {
	mu    sync.Mutex
	until map[throttle]time.Time
}

type throttle struct {
	broker int32
	quota  Quota
}

func (t *Throttles) note(broker int32, response kmsg.Response) {
	reply, tells := response.(kmsg.ThrottleResponse)
	if t == nil || !tells {
		return
	}
	millis, _ := reply.Throttle()
	if millis <= 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.until == nil {
		t.until = make(map[throttle]time.Time)
	}
	maps.DeleteFunc(t.until, func(_ throttle, until time.Time) bool { return time.Since(until) > quotaMemory })
	key := throttle{broker, quotaOf(kmsg.Key(response.Key()))}
	if until := time.Now().Add(min(time.Duration(millis)*time.Millisecond, longestThrottle)); until.After(t.until[key]) {
		t.until[key] = until
	}
}

func (t *Throttles) end(broker int32, quota Quota) time.Time {
	if t == nil {
		return time.Time{}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.until[throttle{broker, quota}]
}

// Remaining gives how much longer a broker has asked the clients to wait under a quota.
func (t *Throttles) Remaining(broker int32, quota Quota) time.Duration {
	return max(0, time.Until(t.end(broker, quota)))
}

// Binding gives the quota that a broker has enforced within quotaMemory, or "" if there is none.
func (t *Throttles) Binding(broker int32) Quota {
	for _, quota := range [...]Quota{RequestQuota, ProduceQuota, FetchQuota} {
		if time.Since(t.end(broker, quota)) < quotaMemory {
			return quota
		}
	}
	return ""
}
