package metasync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/failure"
	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/retry"
	"github.com/clustermirror/clustermirror/internal/topicconfig"
)

// partitionsPerRequest keeps a request under the controller's limit of 10,000 metadata records.
const partitionsPerRequest = 4000

// create makes or adopts the destination's topics, and leaves them with their configs right.
func (a *admission) create(ctx context.Context) error {
	var missing, existing []string
	for _, name := range namesOf(a.jobs) {
		if a.destination.Topics[name].Err != nil {
			missing = append(missing, name)
		} else {
			existing = append(existing, name)
		}
	}
	errs := addPartitions(ctx, a.round, existing, a.source, a.destination)
	if len(missing) > 0 {
		a.applier.refresh(ctx, a.round, missing[0])
		a.createMissing(ctx, missing, errs)
	}
	a.each(func(job *topicJob) error {
		if err := errs[job.name]; refusedForGood(err) {
			return failure.CreationRefused(job.name, err)
		}
		return errs[job.name]
	})
	present := a.jobs
	if a.round.rehearsing {
		present = a.rehearseConfigs(ctx)
	} else if err := a.awaitTopics(ctx); err != nil {
		return err
	}
	a.applier.apply(ctx, a.round, present, a.report)
	a.each(func(job *topicJob) error {
		if why := a.applier.refusals[job.name].reasons[topicconfig.TimestampType]; why != nil && !job.have.KeepsTimestamps() {
			return restamping(job.name, why)
		}
		return nil
	})
	return nil
}

func restamping(topic string, why error) error {
	return failure.CreationRefused(topic, fmt.Errorf("it would replace the records' timestamps: %w", why))
}

func refusedForGood(err error) bool {
	return topicconfig.Refused(err) || slices.ContainsFunc([]error{
		kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.InvalidReplicationFactor, kerr.InvalidTopicException, kerr.InvalidPartitions,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

func (a *admission) createMissing(ctx context.Context, missing []string, errs map[string]error) {
	defaults := a.applier.defaults
	replicas, inSync := replication(a.rules.ReplicationFactor, defaults, len(a.destination.Brokers))
	var jobs []*topicJob
	for _, job := range a.jobs {
		if _, found := slices.BinarySearch(missing, job.name); found {
			job.plan = topicconfig.Make(job.settings, topicconfig.Mirroring, defaults.Config, defaults.Config)
			job.settings = job.plan.During
			jobs = append(jobs, job)
		}
	}
	storeSettings(ctx, a.round, jobs, func(job *topicJob) ledger.Settings { return job.settings })

	var topics []kmsg.CreateTopicsRequestTopic
	for _, job := range jobs {
		if job.err != nil {
			continue
		}
		topic := kmsg.CreateTopicsRequestTopic{Topic: job.name, NumPartitions: int32(len(a.source.Topics[job.name].Logs)), ReplicationFactor: replicas, Configs: inSync}
		if rebuild := a.own.Topics[job.name].Value.Rebuild; rebuild != nil && rebuild.ReplicationFactor > 0 {
			topic.ReplicationFactor = rebuild.ReplicationFactor
		}
		job.bare = topic
		for _, change := range job.plan.Changes {
			// A key that the destination does not know is tried once the topic exists.
			if _, known := defaults.Config[change.Key]; (known || len(defaults.Config) == 0) && (inSync == nil || change.Key != topicconfig.MinInSyncReplicas) {
				topic.Configs = append(slices.Clip(topic.Configs), kmsg.CreateTopicsRequestTopicConfig{Name: change.Key, Value: &change.Value})
			}
		}
		topics = append(topics, topic)
	}
	createTopics(ctx, a.round, topics, errs)

	// The configs of a topic that was refused are set one by one afterwards, which finds the culprit.
	topics = slices.DeleteFunc(topics, func(topic kmsg.CreateTopicsRequestTopic) bool { return !topicconfig.Refused(errs[topic.Topic]) })
	for i := range topics {
		topics[i].Configs = inSync
	}
	createTopics(ctx, a.round, topics, errs)
}

// replication gives a replication factor, and any config, with which a topic accepts acks=all.
func replication(chosen int16, defaults topicconfig.Defaults, brokers int) (int16, []kmsg.CreateTopicsRequestTopicConfig) {
	inSync := defaults.Config.Number(topicconfig.MinInSyncReplicas)
	switch {
	case chosen == 0 && int64(defaults.ReplicationFactor) >= inSync:
		return -1, nil
	case chosen == 0:
		chosen = int16(min(inSync+1, int64(brokers)))
	}
	if int64(chosen) >= inSync {
		return chosen, nil
	}
	return chosen, []kmsg.CreateTopicsRequestTopicConfig{{Name: topicconfig.MinInSyncReplicas, Value: new(strconv.Itoa(int(chosen)))}}
}

func createTopics(ctx context.Context, round Round, topics []kmsg.CreateTopicsRequestTopic, errs map[string]error) {
	for len(topics) > 0 {
		request := kmsg.NewPtrCreateTopicsRequest()
		request.TimeoutMillis = int32(cluster.Timeout.Milliseconds())
		for partitions := 0; len(topics) > 0 && len(request.Topics) < topicconfig.TopicsPerRequest && partitions < partitionsPerRequest; topics = topics[1:] {
			request.Topics, partitions = append(request.Topics, topics[0]), partitions+int(topics[0].NumPartitions)
		}
		reply, err := cluster.Change[*kmsg.CreateTopicsResponse](ctx, round.destination(), request, round.mayWrite)
		for _, topic := range request.Topics {
			errs[topic.Topic] = cluster.OrNoAnswer(err)
		}
		if err == nil {
			for _, topic := range reply.Topics {
				errs[topic.Topic] = cluster.ErrorOf(topic.ErrorCode, topic.ErrorMessage)
			}
		}
	}
}

// addPartitions gives each destination topic as many partitions as the source's has.
func addPartitions(ctx context.Context, round Round, names []string, source, destination cluster.Metadata) map[string]error {
	errs := make(map[string]error)
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return len(destination.Topics[name].Logs) >= len(source.Topics[name].Logs) })
	for chunk := range slices.Chunk(names, topicconfig.TopicsPerRequest) {
		request := kmsg.NewPtrCreatePartitionsRequest()
		request.TimeoutMillis = int32(cluster.Timeout.Milliseconds())
		for _, name := range chunk {
			request.Topics = append(request.Topics, kmsg.CreatePartitionsRequestTopic{Topic: name, Count: int32(len(source.Topics[name].Logs))})
		}
		reply, err := cluster.Change[*kmsg.CreatePartitionsResponse](ctx, round.destination(), request, round.mayWrite)
		for _, name := range chunk {
			errs[name] = cluster.OrNoAnswer(err)
		}
		if err == nil {
			for _, topic := range reply.Topics {
				errs[topic.Topic] = cluster.ErrorOf(topic.ErrorCode, topic.ErrorMessage)
			}
		}
	}
	return errs
}

// awaitTopics waits until the news of the topics has reached a broker, and keeps their IDs.
func (a *admission) awaitTopics(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	names := namesOf(a.jobs)
	return retry.Forever(ctx, func() (err error) {
		if a.destination, err = a.round.describeDestination(ctx, names...); err != nil {
			return err
		}
		for _, name := range names {
			if len(a.destination.Topics[name].Logs) < len(a.source.Topics[name].Logs) {
				return fmt.Errorf("the destination does not show topic %s yet", name)
			}
		}
		return nil
	}, nil)
}
