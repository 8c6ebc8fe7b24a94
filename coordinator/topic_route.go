package coordinator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// topicAnyBroker leaves the choice of a broker to the client.
	topicAnyBroker = -1
	// topicRequestTimeout keeps a silent broker from holding up the worker.
	topicRequestTimeout = 10 * time.Second
	// topicRouteTimeout is shorter, as another broker can answer instead.
	topicRouteTimeout = 4 * time.Second
)

// topicLeadership is one leader's term on one incarnation of the topic.
type topicLeadership struct {
	exists  bool
	topicID [16]byte
	leader  int32
	epoch   int32
}

// topicRoute is what one broker believes about the topic.
type topicRoute struct {
	topicLeadership
	inSync  []int32
	brokers []int32
}

// witnesses says which brokers can vouch for the route, and how many must.
//
// A deposed leader serves old data with no error. But no successor can have
// acknowledged a write unless most replicas know of it, so the leader together
// with half of the others in sync cannot all be behind. Likewise one broker's
// word is not enough to call the topic missing.
func (r topicRoute) witnesses() (candidates []int32, needed int) {
	if !r.exists {
		return slices.Clone(r.brokers), min(len(r.brokers)/2+1, 3)
	}
	followers := slices.DeleteFunc(slices.Clone(r.inSync), func(id int32) bool { return id == r.leader })
	if len(followers) == 0 {
		return []int32{r.leader}, 1
	}
	return followers, (len(followers) + 1) / 2
}

// locate finds the current leader. It begins with the last witness, so that as
// a rule one request both finds and confirms the route.
func (l *topicLog) locate(ctx context.Context) (topicRoute, error) {
	first := l.witness
	route, err := l.askRoute(ctx, first)
	if err != nil {
		return topicRoute{}, err
	}
	candidates, needed := route.witnesses()
	if i := slices.Index(candidates, first); i >= 0 {
		candidates, needed = slices.Delete(candidates, i, i+1), needed-1
	}
	err = errors.New("too few brokers are up")
	for _, i := range rand.Perm(len(candidates)) {
		if needed == 0 {
			break
		}
		var other topicRoute
		if other, err = l.askRoute(ctx, candidates[i]); err != nil {
			continue
		}
		if other.topicLeadership != route.topicLeadership {
			return topicRoute{}, errors.New("the brokers disagree on the topic's leader")
		}
		l.witness = candidates[i]
		needed--
	}
	if needed > 0 {
		return topicRoute{}, fmt.Errorf("confirming the leader: %w", err)
	}
	return route, nil
}

func (l *topicLog) askRoute(ctx context.Context, broker int32) (topicRoute, error) {
	ctx, cancel := context.WithTimeout(ctx, topicRouteTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.config.name}}
	response, err := topicRequest[*kmsg.MetadataResponse](ctx, l, broker, request)
	if err != nil {
		return topicRoute{}, err
	}
	return parseTopicRoute(response)
}

var errTopicNoAnswer = errors.New("the broker's reply leaves out the topic")

func parseTopicRoute(response *kmsg.MetadataResponse) (topicRoute, error) {
	var route topicRoute
	for _, broker := range response.Brokers {
		route.brokers = append(route.brokers, broker.NodeID)
	}
	if len(response.Topics) != 1 {
		return topicRoute{}, errTopicNoAnswer
	}
	topic := response.Topics[0]
	switch err := kerr.ErrorForCode(topic.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return route, nil
	case err != nil:
		return topicRoute{}, topicBrokerError("describing the topic", "Read", err)
	case len(topic.Partitions) == 0:
		return topicRoute{}, errTopicNoAnswer
	case len(topic.Partitions) > 1:
		return topicRoute{}, topicRefusal{fmt.Errorf("it has %d partitions, but writes can be ordered only in one; "+
			"name another topic, or delete this one if it holds no state", len(topic.Partitions))}
	}
	partition := topic.Partitions[0]
	if partition.Leader < 0 {
		return topicRoute{}, kerr.LeaderNotAvailable
	}
	route.topicLeadership = topicLeadership{exists: true, topicID: topic.TopicID, leader: partition.Leader, epoch: partition.LeaderEpoch}
	route.inSync = partition.ISR
	return route, nil
}
