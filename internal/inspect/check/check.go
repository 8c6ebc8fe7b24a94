// Package check foresees what running a mirror would meet, with requests that change nothing. It implements mirror.Check.
//
// Start at [Job.Run], which lists the steps. The check copies the mirror's state into a draft in memory, rehearses the
// built-in syncs on that draft, and then looks at each topic's configs, logs and rights. Each step has a file of its own.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/inspect/rights"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// stateTimeout bounds a step that would otherwise retry for ever, such as the reading of a whole store.
const stateTimeout = time.Minute

// Job is one check of a mirror. Most of its fields are the mirror's options, which the caller has validated.
type Job struct {
	Mirror              string
	Source, Destination *Cluster
	// Patterns, if there are any, select the topics to check in place of the mirror's own, by their names on the destination.
	Patterns  []string
	Selection scope.Rules
	// TopicsChosen says that a user's synchronizer chooses the topics, and no pattern.
	TopicsChosen bool
	// Syncs has a key for each kind of sync that is on. The value is nil if its synchronizer cannot rehearse.
	Syncs map[lifecycle.SyncKind]rehearsal.Actor
	// Advisers has those of the synchronizers that give advice.
	Advisers map[lifecycle.SyncKind]rehearsal.Adviser

	IncludeTopics, ExcludeConfigs, IncludeGroups, ExcludeGroups []string
	AtomicTopics, AtomicGroups                                  []string
	PackedTopics, TranslatedTopics                              []string
	PositionGroup, Principal                                    string
	FreezeConfigs, CopiesACLs                                   bool
	ReplicationFactor                                           int16
	PaddingBudget                                               int64
	Policy                                                      lifecycle.Policy
	Logger                                                      *slog.Logger
}

// Cluster is one side of the mirror. The caller sets Client and Store, and gives the Cluster to the client as a hook.
type Cluster struct {
	Client cluster.Client
	Store  coordinator.Store
	// Identity is filled by the check, and becomes a mirror.ClusterCheck.
	Identity struct {
		ID      string
		Brokers int
		Version string
	}
	// Metadata lists all topics of the source, and only the checked topics of the destination.
	cluster.Metadata
	offered   rights.APIs
	throttled atomic.Bool
}

// check is the state of one run of a Job.
type check struct {
	Job
	Result
	atomicTopics        cluster.TopicFilter
	asked, atomicGroups pattern.List
	// listing is the source's topics before they have their keys.
	listing cluster.Listing
	// unnamed holds the topics that can have no name on the destination. They stay out of Topics until the end, since no step can ask about them.
	unnamed       []*Topic
	sourceConfigs map[string]topicconfig.Described
	// brokerConfig is the config of one of the destination's brokers. It is empty if the mirror may not read it.
	brokerConfig topicconfig.Config

	// draft starts as a copy of the destination's state. before and after are the mirror's part of it, around the rehearsal.
	draft         *coordinator.MemoryStore
	before, after ledger.Snapshot
	notes         rehearsal.Notes
	// running is the status of the mirror's partitions as they are at present.
	running []status.Partition
	// syncErrors holds the error of each rehearsal. It is reported last, since a missing right often explains it better.
	syncErrors map[lifecycle.SyncKind]error
	inspector  *sample.Inspector
}

// Run does the check. What is wrong with the clusters is in the result, and the error is for a bad pattern or for ctx.
func (j Job) Run(ctx context.Context) (Result, error) {
	asked, askedErr := pattern.Compile(j.Patterns)
	atomicTopics, topicsErr := cluster.NewTopicFilter(j.AtomicTopics, nil)
	atomicGroups, groupsErr := pattern.Compile(j.AtomicGroups)
	if err := cmp.Or(askedErr, topicsErr, groupsErr); err != nil {
		return Result{}, err
	}
	c := &check{Job: j, asked: asked, atomicTopics: atomicTopics, atomicGroups: atomicGroups, notes: make(rehearsal.Notes), inspector: sample.NewInspector()}
	if c.reach(ctx) && c.learnAPIs(ctx) && c.readState(ctx) {
		c.rehearse(ctx)
		c.listTopics(ctx)
		c.checkConfigs(ctx)
		c.checkLogs(ctx)
		c.checkAPIs(c.otherAPIs())
		c.checkRights(ctx)
		c.checkQuotas(ctx)
		c.takeAdvice(ctx)
		c.checkSCRAM(ctx)
		c.checkAtomicSet(ctx)
		c.findApplications(ctx)
	}
	c.Topics = append(c.Topics, c.unnamed...)
	slices.SortFunc(c.Topics, func(a, b *Topic) int { return cmp.Compare(a.Topic, b.Topic) })
	for _, t := range c.Topics {
		t.conclude()
	}
	return c.Result, ctx.Err()
}

func (c *check) covers(key string) bool {
	return len(c.Patterns) == 0 || c.asked.Match(key)
}

func (c *check) syncs(kind lifecycle.SyncKind) bool {
	_, on := c.Syncs[kind]
	return on
}

// reach reports whether both clusters answer, are recent enough, and are not one and the same.
func (c *check) reach(ctx context.Context) bool {
	var sourceErr, destinationErr error
	var both sync.WaitGroup
	both.Go(func() { sourceErr = c.Source.identify(ctx, c.listSource) })
	both.Go(func() { destinationErr = c.Destination.identify(ctx, c.Destination.Client.DescribeDestination) })
	both.Wait()
	if sourceErr != nil {
		c.find(problem(AspectReach, "the source cannot be used: %v", sourceErr))
	}
	if errors.Is(destinationErr, cluster.ErrNoTopicIDs) {
		// A service that only speaks Kafka's protocol can be recent and still lack this request.
		if offers, err := c.Destination.Client.Supports(ctx, kmsg.DescribeProducers); err == nil && !offers {
			destinationErr = fmt.Errorf("it does not offer DescribeProducers, without which no copy can resume: %w", destinationErr)
		}
	}
	if destinationErr != nil {
		c.find(problem(AspectReach, "the destination cannot be used: %v", destinationErr))
	}
	if id := c.Source.ClusterID; id != "" && id == c.Destination.ClusterID {
		c.find(problem(AspectReach, "%v", failure.OneCluster(id)))
	}
	return len(c.Findings) == 0
}

func (c *check) listSource(ctx context.Context) (_ cluster.Metadata, err error) {
	c.listing, err = c.Source.Client.List(ctx)
	return cluster.Metadata{ClusterID: c.listing.ClusterID, Brokers: c.listing.Brokers}, err
}

func (c *Cluster) identify(ctx context.Context, describe func(context.Context) (cluster.Metadata, error)) (err error) {
	if c.Metadata, err = describe(ctx); err != nil {
		return err
	}
	if len(c.Brokers) == 0 {
		return errors.New("it lists no broker")
	}
	c.Identity.ID, c.Identity.Brokers = c.ClusterID, len(c.Brokers)
	c.Identity.Version, err = c.Client.Version(ctx)
	return err
}

// ledger gives the stored state of the mirrors into the cluster.
func (c *Cluster) ledger() ledger.Ledger { return ledger.Open(c.Store, c.ClusterID) }

// readState copies the stored state into the draft, and reports whether the check can go on.
func (c *check) readState(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	var err error
	if c.draft, err = c.Destination.ledger().Draft(ctx); errors.Is(err, kerr.TopicAuthorizationFailed) {
		// checkRights will name the missing right on the state topic. The other steps take the mirror for a new one.
		c.draft, err = coordinator.NewMemoryStore(), nil
	}
	var definition ledger.Row[ledger.Definition]
	if err == nil {
		definition, err = ledger.Open(c.draft, c.Destination.ClusterID).Definitions.Get(ctx, c.Mirror)
	}
	if was := definition.Value.SourceClusterID; err == nil && definition.Exists() && was != c.Source.ClusterID {
		changed := failure.ClusterChanged(failure.Whole(c.Mirror), cluster.Source, was, c.Source.ClusterID)
		c.find(problem(AspectReach, "%s: %s", changed.Detail, changed.Remedy))
		return false
	}
	if err == nil {
		c.before, err = c.draftBook().Read(ctx, ledger.Snapshot{})
	}
	watched := c.before
	if err == nil && len(c.before.Hosts) > 0 {
		watched, err = c.Destination.ledger().Book(c.Mirror).Watch(ctx, ledger.Snapshot{})
	}
	c.running = status.Partitions(watched, time.Now())
	if err == nil {
		err = c.startInDraft(ctx)
	}
	if err != nil {
		c.find(unchecked("the destination's state", err))
	}
	return err == nil
}

func (c *check) draftBook() ledger.Book {
	return ledger.Open(c.draft, c.Destination.ClusterID).Book(c.Mirror)
}

// startInDraft does in the draft what an operator would have to do first: start or resume the topics to check.
func (c *check) startInDraft(ctx context.Context) error {
	for name, row := range c.before.Topics {
		topic := row.Value
		halted := topic.State == lifecycle.Stopped || topic.State == lifecycle.Paused || topic.State == lifecycle.Pausing
		if halted && c.covers(name) && (!topic.Removed || len(c.Patterns) > 0) {
			if topic.State == lifecycle.Stopped {
				topic.Restart()
			}
			topic.State = lifecycle.Mirroring
			if _, err := c.draftBook().Topics.Set(ctx, name, topic); err != nil {
				return err
			}
		}
	}
	_, err := c.draftBook().Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		row.Value.Requests = append(row.Value.Requests, c.Patterns...)
		return nil
	})
	return err
}

func (c *check) stage() rehearsal.Stage {
	return rehearsal.Stage{
		Mirror: c.Mirror, Source: c.Source.Client.Client, Destination: c.Destination.Client.Client,
		SourceClusterID: c.Source.ClusterID, DestinationClusterID: c.Destination.ClusterID,
		Draft: c.draft, SourceStore: c.Source.Store, Covers: c.covers, Logger: c.Logger,
	}
}

func (c *check) rehearse(ctx context.Context) {
	c.syncErrors = make(map[lifecycle.SyncKind]error)
	// Configs come first, because the rehearsal of topics adds topics to the draft that the destination does not have.
	for _, kind := range []lifecycle.SyncKind{lifecycle.SyncConfigs, lifecycle.SyncTopics, lifecycle.SyncACLs} {
		if actor, on := c.Syncs[kind]; actor != nil {
			c.syncErrors[kind] = actor.Rehearse(ctx, c.stage(), c.notes)
		} else if on {
			c.find(unchecked("the sync of "+string(kind), errors.New("the host has replaced it")).problemIf(false))
		}
	}
}
