package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/failure"
	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/pattern"
	"github.com/clustermirror/clustermirror/internal/rehearsal"
	"github.com/clustermirror/clustermirror/metasync"
)

// stateTimeout bounds the reading of a whole store, which would retry for ever.
const stateTimeout = time.Minute

// Check tells what running the mirror would meet, and changes nothing on either cluster or in the store.
// It needs no host, and may run beside one. With patterns it covers the source's topics that they
// match, as [Admin.Start] would take them, and otherwise the mirror's. A paused or stopped topic is checked as if it were not.
//
// What is wrong with the clusters is in the result. The error is for a bad pattern, or for ctx.
func (m *Mirror) Check(ctx context.Context, topics ...string) (Preflight, error) {
	asked, err := pattern.Compile(topics)
	if err != nil {
		return Preflight{}, invalid("a topic pattern", "is bad: %v", err)
	}
	c := &check{Mirror: m, patterns: topics, asked: asked, notes: make(rehearsal.Notes)}
	if c.from, c.to, err = m.openSites(); err != nil {
		return Preflight{}, err
	}
	defer c.from.close()
	defer c.to.close()
	if c.reach(ctx) && c.readState(ctx) {
		c.rehearse(ctx)
		c.listTopics(ctx)
		c.checkLogs(ctx)
		c.checkRights(ctx)
	}
	if ctx.Err() != nil {
		return Preflight{}, ctx.Err()
	}
	for _, t := range c.topics {
		c.result.Topics = append(c.result.Topics, t.conclude())
	}
	return c.result, nil
}

// check is one call of Check.
type check struct {
	*Mirror
	patterns []string
	asked    pattern.List
	from, to *site
	// source lists all topics, and destination those of the check.
	source, destination cluster.Metadata

	// draft starts as a copy of the destination's state. before and after are the mirror's part of it, around the rehearsal.
	draft         *coordinator.MemoryStore
	before, after ledger.Snapshot
	notes         rehearsal.Notes
	// syncErrors are the rehearsals' own, by kind. A missing right often explains them better.
	syncErrors map[metasync.Kind]error

	topics []*topicCheck
	result Preflight
}

// topicCheck is a TopicCheck in the making.
type topicCheck struct {
	TopicCheck
	// refusal is why the rehearsal did not make the topic ready.
	refusal error
	// refusedRead is set if one of the clusters would not let its logs be read.
	refusedRead error
	// grows means that the destination's topic needs more partitions.
	grows bool
	// maxBatchBytes is the destination's limit, or 0 if it is unknown.
	maxBatchBytes int
}

func (c *check) find(findings ...Finding) { c.result.Findings = append(c.result.Findings, findings...) }

func (t *topicCheck) find(findings ...Finding) { t.Findings = append(t.Findings, findings...) }

func (c *check) covers(topic string) bool { return len(c.asked) == 0 || c.asked.Match(topic) }

func (c *check) syncs(kind metasync.Kind) bool {
	return slices.ContainsFunc(c.schedules, func(s schedule) bool { return s.kind == kind })
}

func (c *check) reach(ctx context.Context) bool {
	var sourceErr, destinationErr error
	var both sync.WaitGroup
	both.Go(func() { c.source, sourceErr = greet(ctx, c.from.client, c.from.client.DescribeAll, &c.result.Source) })
	both.Go(func() {
		c.destination, destinationErr = greet(ctx, c.to.client, c.to.client.DescribeDestination, &c.result.Destination)
	})
	both.Wait()
	if sourceErr != nil {
		c.find(problem(AspectReach, "the source cannot be used: %v", sourceErr))
	}
	if destinationErr != nil {
		c.find(problem(AspectReach, "the destination cannot be used: %v", destinationErr))
	}
	if id := c.source.ClusterID; id != "" && id == c.destination.ClusterID {
		c.find(problem(AspectReach, "%v", errOneCluster(id)))
	}
	return len(c.result.Findings) == 0
}

func greet(ctx context.Context, client cluster.Client, describe func(context.Context) (cluster.Metadata, error), into *ClusterCheck) (cluster.Metadata, error) {
	metadata, err := describe(ctx)
	if err == nil && len(metadata.Brokers) == 0 {
		err = errors.New("it lists no broker")
	}
	if err != nil {
		return metadata, err
	}
	*into = ClusterCheck{ID: metadata.ClusterID, Brokers: len(metadata.Brokers)}
	into.Version, err = client.Version(ctx)
	return metadata, err
}

// readState makes the draft, and does in it what an operator would have to do first.
func (c *check) readState(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	var err error
	if c.draft, err = ledger.Open(c.to.store, c.destination.ClusterID).Draft(ctx); errors.Is(err, kerr.TopicAuthorizationFailed) {
		// The check of rights names the topic. All that follows takes the mirror for a new one.
		c.draft, err = coordinator.NewMemoryStore(), nil
	}
	var definition ledger.Row[ledger.Definition]
	if err == nil {
		definition, err = ledger.Open(c.draft, c.destination.ClusterID).Definitions.Get(ctx, c.name)
	}
	if was := definition.Value.SourceClusterID; err == nil && definition.Exists() && was != c.source.ClusterID {
		changed := failure.ClusterChanged(failure.Whole(c.name), failure.Source, was, c.source.ClusterID)
		c.find(problem(AspectReach, "%s: %s", changed.Detail, changed.Remedy))
		return false
	}
	if err == nil {
		c.before, err = c.book().Read(ctx, ledger.Snapshot{})
	}
	if err == nil {
		err = c.startInDraft(ctx)
	}
	if err != nil {
		c.find(unchecked("the destination's state", err))
	}
	return err == nil
}

func (c *check) book() ledger.Book { return ledger.Open(c.draft, c.destination.ClusterID).Book(c.name) }

func (c *check) startInDraft(ctx context.Context) error {
	for name, row := range c.before.Topics {
		if topic := row.Value; c.covers(name) && (topic.State == Stopped || topic.State == Paused || topic.State == Pausing) {
			if topic.State == Stopped {
				topic.Restart()
			}
			topic.State = Mirroring
			if _, err := c.book().Topics.Set(ctx, name, topic); err != nil {
				return err
			}
		}
	}
	_, err := c.book().Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		row.Value.Requests = append(row.Value.Requests, c.patterns...)
		return nil
	})
	return err
}

func (c *check) rehearse(ctx context.Context) {
	stage := rehearsal.Stage{
		Mirror: c.name, Source: c.from.client.Client, Destination: c.to.client.Client,
		SourceClusterID: c.source.ClusterID, DestinationClusterID: c.destination.ClusterID,
		Draft: c.draft, SourceStore: c.from.store, Covers: c.covers, Logger: c.config.logger,
	}
	c.syncErrors = make(map[metasync.Kind]error)
	// Configs come first, while the draft has only topics that exist.
	for _, kind := range []metasync.Kind{metasync.KindConfigs, metasync.KindTopics, metasync.KindACLs} {
		i := slices.IndexFunc(c.schedules, func(s schedule) bool { return s.kind == kind })
		if i < 0 {
			continue
		}
		if actor, builtIn := c.schedules[i].synchronizer.(rehearsal.Actor); builtIn {
			c.syncErrors[kind] = actor.Rehearse(ctx, stage, c.notes)
		} else {
			c.find(unchecked("the sync of "+string(kind), errors.New("the host has replaced it")))
		}
	}
}

func (c *check) listTopics(ctx context.Context) {
	var err error
	if c.after, err = c.book().Read(ctx, c.before); err != nil {
		c.find(unchecked("the topics", err))
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(c.after.Topics)) {
		// A topic that failed earlier and is no longer selected gets no note, and a round would forget it.
		if row := c.after.Topics[name]; c.covers(name) && (row.Value.Ready || row.Err != nil || row.Value.State != Mirroring || c.notes[name] != nil) {
			names = append(names, name)
			c.topics = append(c.topics, c.outlook(name))
		}
	}
	c.checkSelection(ctx, names)
	if described, err := c.to.client.Describe(ctx, names...); err != nil {
		c.find(unchecked("the destination's topics", err))
	} else {
		c.destination.Topics = described.Topics
	}
}

// outlook words what the rehearsals have found out about a topic.
func (c *check) outlook(name string) *topicCheck {
	note, before := c.notes.Of(name), c.before.Topics[name]
	t := &topicCheck{refusal: note.Err, maxBatchBytes: int(c.after.Topics[name].Value.Settings.MaxBatchBytes), TopicCheck: TopicCheck{
		Topic: name, Partitions: int32(len(c.source.Topics[name].Logs)), Translated: c.after.Topics[name].Value.Translated, Plan: PlanCopy,
	}}
	switch {
	case before.Err != nil:
		t.refusal = failure.Unreadable(failure.Whole(name), before.Err)
	case note.Failback:
		t.Plan = PlanFailback
	case before.Value.State == Stopped:
		t.Plan = PlanRestart
	case before.Value.Ready:
		t.Plan = PlanContinue
	}
	if state := before.Value.State; before.Exists() && before.Err == nil && state != Mirroring {
		t.find(Finding{Aspect: AspectSelection, Problem: state == Stopping, Message: fmt.Sprintf("it is %s, and nothing is copied until an operator changes that", state)})
	}
	for _, key := range slices.Sorted(maps.Keys(note.Configs)) {
		t.find(warning(AspectConfig, "%s will not follow the source: %s", key, note.Configs[key]))
	}
	switch protection := note.Protection; {
	case t.refusal != nil:
	case !c.syncs(metasync.KindACLs):
		t.ReadOnly = Detected
		t.find(warning(AspectReadOnly, "a foreign write is detected but not prevented: ACL sync is off"))
	case protection == nil && c.syncErrors[metasync.KindACLs] == nil:
		t.find(warning(AspectReadOnly, "not known before the first run: the mirror has rights that no ACL gives it, as a super user or by allow.everyone.if.no.acl.found"))
	case protection == nil:
	case protection.Enforced:
		t.ReadOnly = Enforced
	default:
		t.ReadOnly = Detected
		t.find(warning(AspectReadOnly, "a foreign write is detected but not prevented: %s", protection.Reason))
	}
	return t
}

var plainName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// checkSelection finds patterns that select nothing. A listing is silent about the topics that may not be described.
func (c *check) checkSelection(ctx context.Context, names []string) {
	expressions := c.patterns
	if len(expressions) == 0 {
		expressions = c.config.topics.Include
	}
	if len(expressions) == 0 && len(names) == 0 {
		c.find(warning(AspectSelection, "topics.include is empty, so nothing is mirrored until topics are started by name"))
	}
	for _, expression := range expressions {
		if list, _ := pattern.Compile([]string{expression}); slices.ContainsFunc(names, list.Match) {
			continue
		}
		if plainName.MatchString(expression) {
			if described, _ := c.from.client.Describe(ctx, expression); errors.Is(described.Topics[expression].Err, kerr.TopicAuthorizationFailed) {
				c.find(missing(onSource(topicResource, expression, sourceTopicRights...), "to see and copy it, if it exists"))
				continue
			}
		}
		finding := warning(AspectSelection, "%q selects no topic: the source has none that matches, is not excluded and may be described", expression)
		finding.Problem = len(names) == 0 || len(c.patterns) > 0
		c.find(finding)
	}
}

// conclude adds the rehearsal's refusal, unless a missing right says the same more exactly.
func (t *topicCheck) conclude() TopicCheck {
	lacksRights := slices.ContainsFunc(t.Findings, func(f Finding) bool { return f.Right != nil && f.Problem })
	failed, isFailure := errors.AsType[*Failure](t.refusal)
	switch {
	case t.refusal == nil, lacksRights && isFailure && failed.Cause == ErrRefused:
	case isFailure:
		t.find(failureFinding(failed))
	default:
		t.find(unchecked("its preparation", t.refusal))
	}
	return t.TopicCheck
}

func failureFinding(failed *Failure) Finding {
	aspect := AspectClash
	switch failed.Cause {
	case ErrPaddingBudget:
		aspect = AspectPadding
	case ErrDiverged, ErrForeignWrite:
		aspect = AspectDivergence
	}
	return problem(aspect, "%v", failed)
}
