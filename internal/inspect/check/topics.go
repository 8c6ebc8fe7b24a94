package check

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// listTopics finds the topics that the mirror would have after the rehearsal.
func (c *check) listTopics(ctx context.Context) {
	var err error
	if c.after, err = c.draftBook().Read(ctx, c.before); err != nil {
		c.find(unchecked("the topics", err))
	}
	source := discovery.Finder{Rules: c.Selection, SourceStore: c.Source.Store, DestinationClusterID: c.Destination.ClusterID}.Name(ctx, c.listing, c.after)
	c.Source.Metadata = source.Metadata
	for _, name := range slices.Sorted(maps.Keys(ledger.Members(c.after.Topics))) {
		// This leaves out a topic that was never ready and has no note: the patterns have dropped it, and the next sync would forget it.
		row := c.after.Topics[name]
		switch {
		case !c.covers(name) || !row.Value.Ready && row.Err == nil && row.Value.State == lifecycle.Mirroring && c.notes[name] == nil:
		case scope.Unnamed(name):
			c.unnamed = append(c.unnamed, c.newTopic(name))
		default:
			c.Topics = append(c.Topics, c.newTopic(name))
		}
	}
	c.checkSelection(ctx)
	if described, err := c.Destination.Client.Describe(ctx, cluster.OnDestination(c.keys()...)...); err != nil {
		c.find(unchecked("the destination's topics", err))
	} else {
		c.Destination.Topics = described.Topics
	}
}

// keys gives the keys of the checked topics, sorted.
func (c *check) keys() []string {
	return lists.Map(c.Topics, func(t *Topic) string { return t.Topic })
}

// SourceTopic gives the topic's name on the source.
func (t *Topic) SourceTopic() string { return string(t.names.Source) }

func (t *Topic) partition(partition int32) lifecycle.TopicPartition {
	return lifecycle.TopicPartition{Topic: t.Topic, Partition: partition}
}

// newTopic starts a topic's result with what the rehearsals have found out about it.
func (c *check) newTopic(name string) *Topic {
	note, before, after := c.notes.Of(name), c.before.Topics[name], c.after.Topics[name].Value
	t := &Topic{
		Topic: name, names: c.after.Names(name)[0], Partitions: int32(len(c.Source.Topics[name].Logs)),
		Translated: after.Translated, Plan: PlanCopy, refusal: note.Err,
		maxBatchBytes: int(after.Settings.MaxBatchBytes), compacted: topicconfig.Load(after.Settings.Source).Compacts(),
	}
	switch {
	case before.Err != nil:
		t.refusal = failure.Unreadable(failure.Whole(name), before.Err)
	case note.Failback:
		t.Plan = PlanFailback
	case before.Value.State == lifecycle.Stopped:
		t.Plan = PlanRestart
	case before.Value.Ready:
		t.Plan = PlanContinue
	}
	if state := before.Value.State; before.Exists() && before.Err == nil && state != lifecycle.Mirroring {
		remedy := "--resume"
		switch state {
		case lifecycle.Stopped:
			remedy = "--start"
		case lifecycle.Stopping:
			remedy = "--stop to its end, and then --start"
		}
		finding := warning(AspectSelection, "it is %s, and nothing is copied until you run %s", state, remedy)
		t.find(finding.problemIf(state == lifecycle.Stopping))
	}
	switch protection := note.Protection; {
	case t.refusal != nil:
	case !c.syncs(lifecycle.SyncACLs):
		t.ReadOnly = status.Detected
		t.find(warning(AspectReadOnly, "a foreign write is detected but not prevented: ACL sync is off"))
	case protection == nil && c.syncErrors[lifecycle.SyncACLs] == nil:
		t.find(warning(AspectReadOnly, "not known before the first run: the mirror has rights that no ACL gives it, as a super user or by allow.everyone.if.no.acl.found"))
	case protection == nil:
	case protection.Enforced:
		t.ReadOnly = status.Enforced
	default:
		t.ReadOnly = status.Detected
		t.find(warning(AspectReadOnly, "a foreign write is detected but not prevented: %s", protection.Reason))
	}
	return t
}

var plainName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// checkSelection finds patterns that select nothing.
func (c *check) checkSelection(ctx context.Context) {
	expressions, side := c.Patterns, cluster.Destination
	if len(expressions) == 0 {
		expressions, side = c.IncludeTopics, cluster.Source
	}
	if len(expressions) == 0 && c.TopicsChosen {
		finding := unchecked("the topics that the host's own sync has yet to admit", errors.New("name them with OnTopics"))
		c.find(finding.problemIf(len(c.Topics) == 0))
	} else if len(expressions) == 0 && len(c.Topics) == 0 {
		c.find(warning(AspectSelection, "topics.include is empty, so nothing is mirrored until topics are started by name"))
	}
	for _, expression := range expressions {
		one, _ := pattern.Compile([]string{expression})
		if slices.ContainsFunc(slices.Concat(c.Topics, c.unnamed), func(t *Topic) bool { return one.Match(t.names.On(side)) }) {
			continue
		}
		if plainName.MatchString(expression) {
			// A listing leaves out the topics that the mirror may not describe. Only a request by name shows the refusal.
			name := expression
			if side == cluster.Destination {
				name = strings.TrimPrefix(name, c.Selection.Naming.Prefix)
			}
			names := cluster.Alike(name)
			if described, _ := c.Source.Client.Describe(ctx, names); errors.Is(described.Topics[names.Key()].Err, kerr.TopicAuthorizationFailed) {
				c.find(missing(cluster.Source, topicResource, name, "to see and copy it, if it exists", opRead, opDescribeConfigs))
				continue
			}
		}
		finding := warning(AspectSelection, "%q selects no topic: the source has none that matches, is not excluded and may be described. "+
			"A pattern is a regular expression for a whole name, such as orders-.*", expression)
		c.find(finding.problemIf(len(c.Topics) == 0 || len(c.Patterns) > 0))
	}
}

// conclude adds the rehearsal's refusal, unless a missing right says the same more exactly.
func (t *Topic) conclude() {
	lacksRights := slices.ContainsFunc(t.Findings, func(f Finding) bool { return f.Right != nil && f.Problem })
	failed, isFailure := errors.AsType[*lifecycle.Failure](t.refusal)
	switch {
	case t.refusal == nil, lacksRights && isFailure && failed.Cause == lifecycle.ErrRefused:
	case isFailure:
		t.find(failureFinding(failed))
	case errors.Is(t.refusal, kerr.UnsupportedVersion):
		t.find(problem(AspectAPI, "it cannot be prepared: %v", t.refusal))
	default:
		t.find(unchecked("its preparation", t.refusal))
	}
	for i := range t.Findings {
		t.Findings[i].Message = t.names.Advise(t.Findings[i].Message)
	}
}

func failureFinding(failed *lifecycle.Failure) Finding {
	aspect := AspectClash
	switch failed.Cause {
	case lifecycle.ErrPaddingBudget:
		aspect = AspectPadding
	case lifecycle.ErrDiverged, lifecycle.ErrForeignWrite:
		aspect = AspectDivergence
	}
	// The finding stands under its topic, so only a partition needs naming.
	return problem(aspect, "%s", strings.TrimPrefix(failed.Error(), failed.Topic+": "))
}
