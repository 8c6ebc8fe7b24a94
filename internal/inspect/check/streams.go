package check

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
)

// Application becomes a mirror.Application.
type Application struct {
	Group  string
	Topics []string
	InSet  bool
}

// Kafka Streams names its group after the application, and its internal topics and transactional IDs after these patterns.
const internalTopicSuffix = "-.*-(changelog|repartition)"

var (
	internalTopic   = regexp.MustCompile(`-(changelog|repartition)$`)
	transactionalID = regexp.MustCompile(`(?s)^(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}-\d+$`)
)

// traces is what the source shows of its Streams applications, under its own names.
type traces struct {
	// inputs holds the topics in which each group has commits.
	inputs map[string][]string
	// transactional holds the producer ID of each transactional ID, and producers the producer IDs that each topic has.
	transactional map[string]int64
	producers     map[string][]int64
	topics        []string
}

// findApplications proposes an atomic set for the source's Streams applications. What the mirror
// may not see makes the proposal smaller, and is no problem of the mirror's, so errors are dropped.
func (c *check) findApplications(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	client, found := c.Source.Client, traces{transactional: make(map[string]int64)}
	found.topics = lists.Map(slices.Sorted(maps.Keys(c.listing.Topics)), func(name cluster.SourceTopic) string { return string(name) })
	admin := kadm.NewClient(client.Client)
	transactions, _ := admin.ListTransactions(ctx, nil, nil)
	for id, transaction := range transactions {
		if transactionalID.MatchString(id) {
			found.transactional[id] = transaction.ProducerID
		}
	}
	if len(found.transactional) == 0 && !slices.ContainsFunc(lists.Map(c.Topics, (*Topic).SourceTopic), internalTopic.MatchString) {
		return
	}
	listed, _ := groups.List(ctx, client)
	found.inputs, found.producers = make(map[string][]string), make(map[string][]int64)
	for group, positions := range groups.Fetch(ctx, client, listed) {
		found.inputs[group] = lists.Union(lists.Map(slices.Collect(maps.Keys(positions.Commits)), func(tp lifecycle.TopicPartition) string { return tp.Topic }))
	}
	var partitions kadm.TopicsSet
	for _, topic := range c.listing.Topics {
		for _, log := range topic.Logs {
			if !topic.Internal {
				partitions.Add(log.NameOnCluster, log.Partition)
			}
		}
	}
	described, _ := admin.DescribeProducers(ctx, partitions)
	described.EachProducer(func(p kadm.DescribedProducer) {
		found.producers[p.Topic] = append(found.producers[p.Topic], p.ProducerID)
	})
	c.propose(found.applications())
}

// applications gives each application with its inputs, its internal topics, and the topics that its producers have written to. It does no I/O.
func (t traces) applications() (found []Application) {
	topics, producers := make(map[string][]string), make(map[string][]int64)
	for _, topic := range lists.Filter(t.topics, internalTopic.MatchString) {
		// Of the groups "pay" and "pay-eu", the longer has the topic "pay-eu-totals-changelog".
		if owners := lists.Keys(t.inputs, func(group string, _ []string) bool { return strings.HasPrefix(topic, group+"-") }); len(owners) > 0 {
			owner := owners[len(owners)-1]
			topics[owner], producers[owner] = append(topics[owner], topic), append(producers[owner], t.producers[topic]...)
		}
	}
	for id, producer := range t.transactional {
		group := transactionalID.FindStringSubmatch(id)[1]
		if _, exists := t.inputs[group]; exists {
			producers[group] = append(producers[group], producer)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(producers)) {
		outputs := lists.Keys(t.producers, func(_ string, ids []int64) bool {
			return slices.ContainsFunc(ids, func(id int64) bool { return slices.Contains(producers[group], id) })
		})
		found = append(found, Application{Group: group, Topics: lists.Union(t.inputs[group], topics[group], outputs)})
	}
	return found
}

// propose keeps the applications that have a topic in the mirror, and gives the lines that put them all in the set.
func (c *check) propose(applications []Application) {
	checked := lists.Union(lists.Map(c.Topics, (*Topic).SourceTopic))
	mirrored := func(name string) bool { return lists.Has(checked, name) }
	var topics, names, internal []string
	for _, a := range applications {
		if !slices.ContainsFunc(a.Topics, mirrored) {
			continue
		}
		if left := lists.Filter(a.Topics, func(name string) bool { return !mirrored(name) }); len(left) > 0 && len(c.Patterns) == 0 {
			c.find(warning(AspectTransactions, "Streams application %q also uses %s, which the mirror leaves out", a.Group, lists.Some(left)))
		}
		outside := lists.Filter(a.Topics, func(name string) bool { return !c.atomicTopics.Match(cluster.SourceTopic(name)) })
		a.InSet = len(outside) == 0 && c.atomicGroups.Match(a.Group)
		if c.Applications = append(c.Applications, a); a.InSet {
			continue
		}
		c.find(warning(AspectTransactions, "Streams application %q is not wholly in the atomic set, so a disaster can leave its results wrong", a.Group))
		isOwn := func(name string) bool { return strings.HasPrefix(name, a.Group+"-") && internalTopic.MatchString(name) }
		if topics = append(topics, slices.DeleteFunc(slices.Clone(outside), isOwn)...); slices.ContainsFunc(outside, isOwn) {
			// A pattern takes in the internal topics that a later version of the application makes.
			internal = append(internal, literal(a.Group)+internalTopicSuffix)
		}
		if !c.atomicGroups.Match(a.Group) {
			names = append(names, a.Group)
		}
	}
	if len(topics)+len(internal)+len(names) > 0 {
		c.AtomicLines = []string{
			hostoptions.AtomicKey + "=" + patternsFor(slices.Concat(c.AtomicTopics, internal), lists.Union(topics)),
			"transactions.atomic.groups=" + patternsFor(c.AtomicGroups, names),
		}
	}
}
