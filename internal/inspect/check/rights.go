package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/rights"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/kafka/statetopic"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

type operation = kmsg.ACLOperation

const (
	opRead, opWrite, opCreate, opDelete = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete
	opAlter, opAlterConfigs             = kmsg.ACLOperationAlter, kmsg.ACLOperationAlterConfigs
	opDescribe, opDescribeConfigs       = kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs

	topicResource, groupResource, clusterResource = "Topic", "Group", "Cluster"
	clusterName                                   = "kafka-cluster"
)

// operationNames spells operations as kafka-acls.sh takes them.
var operationNames = map[operation]string{
	opRead: "Read", opWrite: "Write", opCreate: "Create", opDelete: "Delete", opAlter: "Alter",
	opAlterConfigs: "AlterConfigs", opDescribe: "Describe", opDescribeConfigs: "DescribeConfigs",
}

// missing is the finding for operations that the mirror may not do on a resource.
func missing(side cluster.Side, resource, name, purpose string, operations ...operation) Finding {
	right := Right{Cluster: string(side), Resource: resource, Name: name}
	right.Operations = lists.Map(operations, func(o operation) string { return operationNames[o] })
	finding := problem(AspectRights, "the mirror needs %s on %s %s of the %s, %s",
		strings.Join(right.Operations, ", "), resource, name, side, purpose)
	finding.Right = &right
	return finding
}

// checkRights follows the table in docs/reference/security.md.
func (c *check) checkRights(ctx context.Context) {
	c.checkSourceTopics(ctx)
	c.checkDestinationTopics(ctx)
	c.checkGroups(ctx)
	c.checkMarkers(ctx)
	aclsExplained := c.checkACLRights(ctx)
	apisExplained := slices.ContainsFunc(c.Findings, func(f Finding) bool { return f.Aspect == AspectAPI && f.Problem })
	for _, kind := range slices.Sorted(maps.Keys(c.syncErrors)) {
		switch err := c.syncErrors[kind]; {
		case err == nil, aclsExplained && errors.Is(err, kerr.ClusterAuthorizationFailed), apisExplained && errors.Is(err, kerr.UnsupportedVersion):
		default:
			c.find(unchecked("the sync of "+string(kind), err))
		}
	}
	for _, t := range c.Topics {
		if t.refusedRead != nil && !hasProblem(t.Findings) {
			t.find(unchecked("its logs", t.refusedRead))
		}
	}
}

// checkSourceTopics tries each right, since a source before Kafka 2.3 does not list them.
func (c *check) checkSourceTopics(ctx context.Context) {
	parallel.Do(c.Topics, func(t *Topic) {
		var lacks []operation
		if log, err := c.Source.Log(t.partition(0)); err == nil && t.refusedRead != nil {
			attempt, cancel := context.WithTimeout(ctx, stateTimeout)
			defer cancel()
			if _, err := sample.Fetch(attempt, c.Source.Client, cluster.Want{Log: log, MaxBytes: 1}); errors.Is(err, kerr.TopicAuthorizationFailed) {
				lacks = append(lacks, opRead)
			}
		}
		if errors.Is(c.sourceConfigs[t.Topic].Err, kerr.TopicAuthorizationFailed) {
			lacks = append(lacks, opDescribeConfigs)
		}
		if len(lacks) > 0 {
			t.find(missing(cluster.Source, topicResource, string(t.names.Source), "to copy it", lacks...))
		}
	})
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	_, err := c.Source.ledger().Definitions.List(ctx)
	if store, inKafka := c.Source.Store.(*coordinator.TopicStore); inKafka && errors.Is(err, kerr.TopicAuthorizationFailed) {
		c.find(missing(cluster.Source, topicResource, store.Topic(), "whether or not it exists, to rule out loops and to fail back", opRead))
	} else if err != nil {
		c.find(unchecked("the source's state", err))
	}
}

// creations lists the topics that the mirror may have to create. The state topic gets the settings that the store would give it.
func (c *check) creations(names []string, present cluster.Metadata, stateTopic string) (topics []kmsg.CreateTopicsRequestTopic) {
	for _, name := range names {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: -1}
		if name == stateTopic {
			replicas := statetopic.Replicas(int(c.ReplicationFactor), len(c.Destination.Brokers))
			topic.ReplicationFactor = int16(replicas)
			for key, value := range statetopic.SafetyConfigs(replicas) {
				topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
			}
		}
		recreated := c.Policy == lifecycle.Rebuild && name != stateTopic && name != ledger.StrandedTopic
		if recreated || present.Topics[name].Err != nil {
			topics = append(topics, topic)
		}
	}
	return topics
}

func (c *check) checkDestinationTopics(ctx context.Context) {
	own, stateTopic := make(map[string]string), ""
	if store, inKafka := c.Destination.Store.(*coordinator.TopicStore); inKafka {
		stateTopic = store.Topic()
		own[stateTopic] = "to keep its state"
	}
	if c.Policy == lifecycle.Rebuild {
		own[ledger.StrandedTopic] = "to save stranded records under divergence.policy=rebuild"
	}
	ownNames := slices.Sorted(maps.Keys(own))
	names := append(c.keys(), ownNames...)
	held, err := rights.OnTopics(ctx, c.Destination.Client, names)
	var present cluster.Metadata
	if err == nil {
		present, err = c.Destination.Client.Describe(ctx, cluster.OnDestination(names...)...)
	}
	if err != nil {
		c.find(unchecked("the rights on the destination's topics", err))
		return
	}
	objections := rights.TryCreating(ctx, c.Destination.Client, c.creations(names, present, stateTopic))
	lacks := func(name string, needed ...operation) []operation {
		lacking := slices.DeleteFunc(needed, held[name].Has)
		if errors.Is(objections[name], kerr.TopicAuthorizationFailed) {
			return append([]operation{opCreate}, lacking...)
		}
		return lacking
	}
	for _, name := range ownNames {
		if operations := lacks(name, opRead, opWrite); len(operations) > 0 {
			c.find(missing(cluster.Destination, topicResource, name, own[name], operations...))
		} else if objection := objections[name]; objection != nil && !rights.IsAnswer(objection) {
			c.find(unchecked("the creation of topic "+name, objection))
		} else if objection != nil && !errors.Is(objection, kerr.TopicAlreadyExists) {
			c.find(problem(AspectClash, "the destination refuses topic %s, which the mirror needs %s: %v", name, own[name], objection))
		}
	}
	for _, t := range c.Topics {
		if operations := lacks(t.Topic, c.rightsToCopy(t)...); len(operations) > 0 {
			t.find(missing(cluster.Destination, topicResource, t.Topic, "to keep the copy", operations...))
		} else if objection := objections[t.Topic]; objection != nil && t.refusal == nil && !rights.IsAnswer(objection) {
			t.find(unchecked("the right to create it", objection))
		}
	}
	if fixed := slices.DeleteFunc(c.keys(), func(name string) bool { return held[name].Has(opAlter) }); len(fixed) > 0 {
		purpose := fmt.Sprintf("once the source's topic gets more partitions (it lacks that on %s)", plural(len(fixed), "topic"))
		c.find(missing(cluster.Destination, topicResource, fixed[0], purpose, opAlter).problemIf(false))
	}
}

// rightsToCopy gives the operations that the mirror needs on a destination topic, apart from creating it.
func (c *check) rightsToCopy(t *Topic) []operation {
	needed := []operation{opRead, opWrite, opDescribeConfigs, opAlterConfigs}
	if c.syncs(lifecycle.SyncLogStart) || t.needsFiller() || c.Policy == lifecycle.Rebuild {
		needed = append(needed, opDelete)
	}
	if t.grows {
		needed = append(needed, opAlter)
	}
	return needed
}

func (c *check) checkMarkers(ctx context.Context) {
	if !slices.ContainsFunc(c.Topics, func(t *Topic) bool { return !t.Translated }) {
		return
	}
	refusal, err := rights.MarkerRefusal(ctx, c.Destination.Client, c.Destination.Brokers[0])
	if err != nil {
		finding := unchecked("whether the destination takes markers, which gaps need,", err)
		c.find(finding.problemIf(slices.ContainsFunc(c.Topics, (*Topic).needsMarkers)))
	}
	if err != nil || refusal == nil {
		return
	}
	finding := func(when string) Finding {
		if errors.Is(refusal, kerr.ClusterAuthorizationFailed) {
			purpose := "to pad gaps " + when + " (before Kafka 3.8: ClusterAction); topics.translated does without"
			return missing(cluster.Destination, clusterResource, clusterName, purpose, opAlter)
		}
		return problem(AspectPadding, "the destination takes no markers (%v), so gaps cannot be padded %s: use topics.translated", refusal, when)
	}
	for _, t := range c.Topics {
		if t.needsMarkers() {
			t.find(finding("such as this topic has"))
		}
	}
	if !c.Destination.lacks(kmsg.WriteTxnMarkers) {
		c.find(finding("once a topic has a transaction or is compacted").problemIf(false))
	}
}

// checkACLRights reports whether a right that the ACL sync needs is missing.
func (c *check) checkACLRights(ctx context.Context) (found bool) {
	if !c.syncs(lifecycle.SyncACLs) {
		return false
	}
	_, err := acl.List(ctx, c.Destination.Client)
	if errors.Is(err, acl.ErrNoAuthorizer) {
		return false
	}
	switch held, clusterErr := rights.OnCluster(ctx, c.Destination.Client); {
	case errors.Is(clusterErr, kerr.UnsupportedVersion):
		// The cluster cannot tell the rights, but a principal that may not list ACLs may not make them either.
		found = errors.Is(err, kerr.ClusterAuthorizationFailed)
	case clusterErr != nil:
		c.find(unchecked("the rights on the destination cluster", clusterErr))
	default:
		found = !held.Has(opAlter)
	}
	if found {
		c.find(missing(cluster.Destination, clusterResource, clusterName, "to list and make ACLs, and so to keep mirror topics read-only", opAlter))
	}
	if !c.CopiesACLs {
		return found
	}
	if _, err := acl.List(ctx, c.Source.Client); errors.Is(err, kerr.ClusterAuthorizationFailed) {
		c.find(missing(cluster.Source, clusterResource, clusterName, "to list its ACLs", opDescribe))
		return true
	}
	return found
}

// checkGroups finds the missing rights on consumer groups.
func (c *check) checkGroups(ctx context.Context) {
	purposes := map[string]string{ownership.GroupName(c.Mirror): "for its hosts to share the partitions"}
	if c.syncs(lifecycle.SyncGroups) && !c.Source.lacks(kmsg.FindCoordinator, kmsg.ListGroups, kmsg.OffsetFetch) {
		for _, name := range c.syncedGroups(ctx) {
			purposes[name] = "to sync its position"
		}
	}
	if c.Destination.lacks(kmsg.Heartbeat) {
		// The right is tried with a heartbeat.
		clear(purposes)
	}
	c.tryGroups(ctx, c.Destination, purposes)
	if c.PositionGroup != "" {
		c.tryGroups(ctx, c.Source, map[string]string{c.PositionGroup: "to commit its position"})
	}
}

// tryGroups finds which groups of a cluster the mirror may not read. Purposes says, by group, what it needs each for.
func (c *check) tryGroups(ctx context.Context, on *Cluster, purposes map[string]string) {
	names := slices.Sorted(maps.Keys(purposes))
	errs := parallel.Map(names, func(group string) error { return rights.TryGroup(ctx, on.Client, on.Brokers[0], group) })
	var unknown error
	for i, group := range names {
		if errors.Is(errs[i], kerr.GroupAuthorizationFailed) {
			c.find(missing(on.Client.Side, groupResource, group, purposes[group], opRead))
		} else {
			unknown = multierr.Append(unknown, errs[i])
		}
	}
	if unknown != nil {
		c.find(unchecked("the rights on the "+string(on.Client.Side)+"'s groups", unknown))
	}
}

// syncedGroups gives the destination's names for the groups that have a position in one of the topics.
func (c *check) syncedGroups(ctx context.Context) []string {
	filter, _ := pattern.NewFilter(c.IncludeGroups, c.ExcludeGroups)
	listed, err := groups.List(ctx, c.Source.Client)
	if err != nil {
		c.find(unchecked("the source's groups", err))
	}
	maps.DeleteFunc(listed, func(name string, _ groups.Group) bool { return !filter.Match(name) || name == c.PositionGroup })
	positions := groups.Fetch(ctx, c.Source.Client, listed)
	for _, group := range slices.Sorted(maps.Keys(listed)) {
		switch found := positions[group]; {
		case errors.Is(found.Err, kerr.GroupAuthorizationFailed):
			// This is only a warning, since the group may have no position in the checked topics.
			c.find(missing(cluster.Source, groupResource, group, "if its position is to be synced", opDescribe).problemIf(false))
		case found.Err != nil:
			c.find(unchecked("group "+group+" of the source", found.Err))
		}
	}
	keys := c.keys()
	return lists.Keys(groups.NamesIn(c.after).Listing(groups.Listing{Positions: positions}).Positions, func(_ string, found groups.Positions) bool {
		return found.Err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(found.Commits)), func(tp lifecycle.TopicPartition) bool { return lists.Has(keys, tp.Topic) })
	})
}
