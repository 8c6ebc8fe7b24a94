package mirror

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/inspect/check"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Check tells what running the mirror would meet, and changes nothing on either cluster or in the store.
// It needs no host, and may run beside one. With [OnTopics] it covers the source's topics whose names on the
// destination would match, as [Admin.Start] would take them, and otherwise the mirror's. A paused or stopped topic is checked as if it were not.
//
// What is wrong with the clusters is in the result. The error is for a bad option, or for ctx.
func (m *Mirror) Check(ctx context.Context, options ...ActionOption) (checked Preflight, err error) {
	defer m.config.wording.err(&err)
	defer m.config.wording.preflight(&checked)
	act, err := newAction(m.name, []optionName{onTopics}, options)
	if err != nil {
		return Preflight{}, err
	}
	present := m.setup.Load()
	c := present.config
	job := check.Job{
		Mirror: m.name, Patterns: act.Topics, Source: new(check.Cluster), Destination: new(check.Cluster), Logger: c.logger,
		Selection: present.topics, IncludeTopics: c.topics.Include, ExcludeConfigs: c.topics.ExcludeConfigs, FreezeConfigs: c.switchedOff(SyncConfigs),
		IncludeGroups: c.groups.Include, ExcludeGroups: c.groups.Exclude, PositionGroup: c.positionGroup,
		ReplicationFactor: c.topics.ReplicationFactor, PaddingBudget: c.topics.PaddingBudget, Policy: c.policy,
		PackedTopics: c.topics.Packed, TranslatedTopics: c.topics.Translated, AtomicTopics: c.atomicTopics, AtomicGroups: c.atomicGroups,
		Principal: c.acls.Principal, CopiesACLs: len(c.acls.Include) > 0, Syncs: make(map[SyncKind]rehearsal.Actor),
	}
	job.TopicsChosen = present.topicsChosen
	job.Advisers = present.advisers()
	for kind, s := range present.schedules {
		job.Syncs[kind], _ = s.checked.(rehearsal.Actor)
	}
	source, destination, err := c.connectBoth(m.source.with(kgo.WithHooks(job.Source)), m.destination.with(kgo.WithHooks(job.Destination)))
	if err != nil {
		return Preflight{}, err
	}
	defer source.close()
	defer destination.close()
	job.Source.Client, job.Source.Store = source.client, source.store
	job.Destination.Client, job.Destination.Store = destination.client, destination.store
	found, err := job.Run(c.compiledMasks.Offer(ctx))
	if err != nil {
		return Preflight{}, err
	}
	result := Preflight{
		Source: ClusterCheck(job.Source.Identity), Destination: ClusterCheck(job.Destination.Identity), Findings: findingsOf(found.Findings),
		Applications: lists.Map(found.Applications, func(a check.Application) Application { return Application(a) }), AtomicLines: found.AtomicLines,
	}
	result.Choices = lists.Map(found.Choices, func(c check.Choice) Choice { return Choice{c.Line, c.Topics, Cost(c.Cost), c.GivesUp} })
	for _, t := range found.Topics {
		result.Topics = append(result.Topics, TopicCheck{
			Topic: t.Topic, SourceTopic: t.SourceTopic(), Partitions: t.Partitions, Plan: Plan(t.Plan), Translated: t.Translated, ReadOnly: Protection(t.ReadOnly),
			Cost: (*Cost)(t.Cost), Stranded: t.Stranded, Findings: findingsOf(t.Findings),
		})
	}
	return result, nil
}

func findingsOf(found []check.Finding) []Finding {
	return lists.Map(found, func(f check.Finding) Finding {
		return Finding{Aspect: Aspect(f.Aspect), Problem: f.Problem, Message: f.Message, Right: (*Right)(f.Right)}
	})
}

// Preflight is what [Mirror.Check] has found.
type Preflight struct {
	Source, Destination ClusterCheck
	// Findings are about the mirror as a whole.
	Findings []Finding
	// Topics is sorted by name. It is empty if a cluster could not be reached, or lacks a request that every mirror needs.
	Topics []TopicCheck
	// Choices are other ways to copy the topics whose default would be slow or costly, the one that gives up least first.
	Choices []Choice
	// Applications lists the source's Kafka Streams applications that use a topic of the mirror, sorted.
	Applications []Application
	// AtomicLines are the lines for the mirror's properties file that put them all in the atomic set. There are none if they are in it.
	AtomicLines []string
}

// Application is a Kafka Streams application, as far as the source shows it.
type Application struct {
	// Group is its application.id.
	Group string
	// Topics lists, by the source's names, those that it reads, its internal ones, and those that its producers have lately written to. Check it for any that is seldom written.
	Topics []string
	// InSet says that the group and all of those topics are in the atomic set.
	InSet bool
}

// Choice is a setting that would make some topics cheaper to copy.
type Choice struct {
	// Line is for the mirror's properties file, in place of any line with the same key.
	Line string
	// Topics lists the topics that it helps, and Cost is theirs with the setting.
	Topics []string
	Cost   Cost
	// GivesUp says, in words for people, what the setting costs in another way.
	GivesUp string
}

// OK reports whether no finding is a problem. Anything that could not be checked counts as a problem.
func (p Preflight) OK() bool {
	return !hasProblem(p.Findings) && !slices.ContainsFunc(p.Topics, func(t TopicCheck) bool { return !t.OK() })
}

// ClusterCheck is what one cluster says of itself. It is zero if the cluster could not be reached.
type ClusterCheck struct {
	ID      string
	Brokers int
	// Version is a guess from the requests that one broker knows, such as "v3.9" or "at least v4.1".
	Version string
}

// Plan is what running the mirror would do with a topic.
type Plan string

// The plans.
const (
	// PlanCopy copies the topic from its start, into a new or empty topic.
	PlanCopy Plan = "copy"
	// PlanContinue goes on with a topic that the mirror already has.
	PlanContinue Plan = "continue"
	// PlanFailback copies only the new records, since the source's topic is a stopped copy of the destination's.
	PlanFailback Plan = "failback"
	// PlanRestart goes on with a stopped topic.
	PlanRestart Plan = "restart"
)

// TopicCheck is what the check has found for one topic.
type TopicCheck struct {
	// Topic is the name on the destination, and SourceTopic that on the source.
	Topic, SourceTopic string
	Partitions         int32
	Plan               Plan
	Translated         bool
	// ReadOnly is empty if it cannot be known yet. A finding then says why, as it does for [Detected].
	ReadOnly Protection
	// Cost is nil if the source's logs could not be read.
	Cost *Cost
	// Stranded holds, by partition, the destination offsets that the source does not share.
	Stranded map[int32]Range
	Findings []Finding
}

// OK reports whether no finding is a problem.
func (t TopicCheck) OK() bool { return !hasProblem(t.Findings) }

// Cost is what identical offsets will take for a topic's present records, over all of its partitions.
type Cost struct {
	// Filler is the empty records that bring the destination to the source's first offset.
	Filler int64
	// Markers is an estimate, from samples, of the offsets to pad.
	Markers int64
	// Bytes is the most disk that filler, markers and tombstones take on each replica.
	Bytes int64
	// Time is a rough figure for writing them, at the rates measured on a small three-broker cluster.
	Time time.Duration
	// Tombstones is an estimate of the offsets in a compacted history that are filled, and then cleaned by the destination.
	Tombstones int64
	// Kept is the part of Bytes that stays for as long as the records do.
	Kept int64
}

// Aspect is what a [Finding] is about.
type Aspect string

// The aspects.
const (
	// AspectReach is a cluster that does not answer, is too old, or is the wrong one.
	AspectReach Aspect = "reach"
	// AspectSelection is a pattern that selects nothing, or a topic that an operator has paused or stopped.
	AspectSelection Aspect = "selection"
	// AspectRights is a missing right.
	AspectRights Aspect = "rights"
	// AspectClash is whatever keeps the destination from taking a topic.
	AspectClash Aspect = "clash"
	// AspectConfig is a topic or group config that will not follow the source, or by which the destination would drop or refuse records.
	AspectConfig Aspect = "config"
	// AspectReadOnly is a topic that cannot be kept from other writers.
	AspectReadOnly Aspect = "read-only"
	// AspectPadding is what filler and gaps will cost.
	AspectPadding Aspect = "padding"
	// AspectDivergence is records that only one cluster has.
	AspectDivergence Aspect = "divergence"
	// AspectAPI is a kind of request that a cluster does not offer.
	AspectAPI Aspect = "api"
	// AspectQuota is a quota that can slow the mirror, or that will not follow the source.
	AspectQuota Aspect = "quota"
	// AspectTransactions is whatever keeps transactions from failing over whole.
	AspectTransactions Aspect = "transactions"
	// AspectCredentials is a user who could not log in to the destination.
	AspectCredentials Aspect = "credentials"
	// AspectSchemas is whatever keeps schemas from following, such as a clash of IDs.
	AspectSchemas Aspect = "schemas"
	// AspectUnchecked is a part of the check that failed.
	AspectUnchecked Aspect = "unchecked"
)

// Finding is one thing that an operator should know before running a mirror.
type Finding struct {
	Aspect Aspect
	// Problem means that something would fail, or could not be checked. Other findings are warnings.
	Problem bool
	Message string
	// Right is set for [AspectRights].
	Right *Right
}

// Right is a set of operations on one resource, in the words of Kafka's ACLs.
type Right struct {
	// Cluster is "source" or "destination".
	Cluster string
	// Resource is "Topic", "Group" or "Cluster".
	Resource, Name string
	Operations     []string
}

func hasProblem(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Problem })
}
