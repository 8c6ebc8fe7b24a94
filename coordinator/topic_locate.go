package coordinator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/kafka/statetopic"
)

const (
	// topicAnyBroker leaves the choice of a broker to the client.
	topicAnyBroker = -1
	// topicRequestTimeout keeps a silent broker from holding up the worker.
	topicRequestTimeout = 10 * time.Second
	// topicLocateTimeout is shorter, since another broker can say where the topic is.
	topicLocateTimeout = 4 * time.Second
)

// topicLocation is what one broker believes about the topic.
type topicLocation struct {
	// log is the topic's one partition under its present leader. It is zero if the topic does not exist.
	log     cluster.Log
	inSync  []int32
	brokers []int32
}

func (r topicLocation) exists() bool { return r.log != cluster.Log{} }

// confirmers says which brokers can vouch for the location, and how many must.
//
// A deposed leader serves old data with no error. But no successor can have
// acknowledged a write unless most replicas know of it, so the leader together
// with half of the others in sync cannot all be behind. Likewise one broker's
// word is not enough to call the topic missing.
func (r topicLocation) confirmers() (candidates []int32, needed int) {
	if !r.exists() {
		return slices.Clone(r.brokers), min(len(r.brokers)/2+1, 3)
	}
	followers := slices.DeleteFunc(slices.Clone(r.inSync), func(id int32) bool { return id == r.log.Leader })
	if len(followers) == 0 {
		return []int32{r.log.Leader}, 1
	}
	return followers, (len(followers) + 1) / 2
}

// locate finds the current leader. It first asks the broker that confirmed the leader last time, so that usually one request both
// finds and confirms it.
func (l *topicLog) locate(ctx context.Context) (topicLocation, error) {
	first := l.confirmer
	location, err := l.askLocation(ctx, first)
	if err != nil {
		return topicLocation{}, err
	}
	candidates, needed := location.confirmers()
	if i := slices.Index(candidates, first); i >= 0 {
		candidates, needed = slices.Delete(candidates, i, i+1), needed-1
	}
	err = errors.New("too few brokers are up")
	for _, i := range rand.Perm(len(candidates)) {
		if needed == 0 {
			break
		}
		var other topicLocation
		if other, err = l.askLocation(ctx, candidates[i]); err != nil {
			continue
		}
		if other.log != location.log {
			return topicLocation{}, errors.New("the brokers disagree on the topic's leader")
		}
		l.confirmer = candidates[i]
		needed--
	}
	if needed > 0 {
		return topicLocation{}, fmt.Errorf("confirming the leader: %w", err)
	}
	return location, nil
}

func (l *topicLog) askLocation(ctx context.Context, broker int32) (_ topicLocation, err error) {
	ctx, cancel := context.WithTimeout(ctx, topicLocateTimeout)
	defer cancel()
	var metadata cluster.Metadata
	if names := cluster.OnDestination(l.config.name); broker == topicAnyBroker {
		metadata, err = l.client.Describe(ctx, names...)
	} else {
		metadata, err = l.client.DescribeAt(ctx, broker, names...)
	}
	if err != nil {
		return topicLocation{}, topicBrokerError("describing the topic", "Read", err)
	}
	return locationIn(metadata, l.config.name)
}

func locationIn(metadata cluster.Metadata, name string) (topicLocation, error) {
	switch topic := metadata.Topics[name]; {
	case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return topicLocation{brokers: metadata.Brokers}, nil
	case topic.Err != nil || len(topic.Logs) == 0:
		return topicLocation{}, topicBrokerError("describing the topic", "Read", cluster.OrNoAnswer(topic.Err))
	case len(topic.Logs) > 1:
		return topicLocation{}, topicRefusal{fmt.Errorf("it has %d partitions, but writes can be ordered only in one; "+
			"name another topic, or delete this one if it holds no state", len(topic.Logs))}
	case topic.Logs[0].Leader < 0:
		return topicLocation{}, kerr.LeaderNotAvailable
	default:
		return topicLocation{log: topic.Logs[0], inSync: topic.InSync[0], brokers: metadata.Brokers}, nil
	}
}

func topicTuningConfigs() map[string]*string {
	return map[string]*string{
		// Segments are small, since the active one is never compacted and every process has to read it.
		"segment.bytes": new("4194304"),
		"segment.ms":    new("3600000"),
		// A writer needs time to read back who won before compaction removes the evidence.
		"min.compaction.lag.ms": new("60000"),
		// A reader that may have missed a tombstone reads the log again.
		"delete.retention.ms": new("600000"),
		"max.message.bytes":   new("1048588"),
		// With the broker's timestamps, a host's wrong clock can neither get its writes refused nor hold up compaction.
		"message.timestamp.type": new("LogAppendTime"),
	}
}

// create asks for the topic to be created. A later round finds it.
func (l *topicLog) create(ctx context.Context) error {
	replicas := statetopic.Replicas(l.config.replicationFactor, len(l.location.brokers))
	configs := topicTuningConfigs()
	maps.Copy(configs, statetopic.SafetyConfigs(replicas))
	err := l.createWith(ctx, replicas, configs)
	if errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig) {
		// Managed clusters restrict what may be tuned.
		err = l.createWith(ctx, replicas, statetopic.SafetyConfigs(replicas))
	}
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists):
		return errors.New("the topic is being created or deleted")
	case isTopicRefusal(err):
		return fmt.Errorf("creating it with replication factor %d: %w; let this principal create it, "+
			"or create it yourself with one partition and cleanup.policy=compact", replicas, err)
	default:
		return err
	}
}

func (l *topicLog) createWith(ctx context.Context, replicas int, configs map[string]*string) error {
	ctx, cancel := context.WithTimeout(ctx, topicRequestTimeout)
	defer cancel()
	response, err := kadm.NewClient(l.client.Client).CreateTopic(ctx, 1, int16(replicas), configs, l.config.name)
	if err != nil && response.ErrMessage != "" {
		return fmt.Errorf("%w (%s)", err, response.ErrMessage)
	}
	return err
}

func (l *topicLog) checkConfigs(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, topicRequestTimeout)
	defer cancel()
	const key = "cleanup.policy"
	configs, err := l.client.ConfigAt(ctx, l.location.log.Leader, kmsg.ConfigResourceTypeTopic, l.config.name, key)
	// The right to describe configs is optional.
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("describing the topic's configs: %w", err)
	}
	if strings.Contains(configs[key], "delete") {
		return topicRefusal{fmt.Errorf("its cleanup.policy is %q, so retention would erase the state; set cleanup.policy=compact on it", configs[key])}
	}
	return nil
}
