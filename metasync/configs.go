package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/control/failback"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// recheckAfter is how long the mirror trusts the destination's defaults and refusals before it asks again.
const recheckAfter = 10 * time.Minute

// configsSpread is how long a broker may still show a config from before the mirror changed it.
const configsSpread = 5 * time.Second

// NewConfigs gives the synchronizer of [lifecycle.SyncConfigs]. Besides following the source,
// it has the destination accept what the copy must write: filler, large batches and null keys.
func NewConfigs(rules TopicRules) (Synchronizer, error) {
	compiled, err := rules.compile()
	if err != nil {
		return nil, err
	}
	return &configs{rules: compiled}, nil
}

type configs struct {
	rules    topicRules
	snapshot ledger.Snapshot
	applier  configApplier
	rolls    rollRequests
}

// topicJob is one topic's way through a round of the topic sync or the config sync.
type topicJob struct {
	cluster.Names
	// stored is the settings in the topic's record, and settings what they should be.
	stored, settings ledger.Settings
	phase            topicconfig.Phase
	// have is the destination's config, from which the plan starts.
	have topicconfig.Config
	plan topicconfig.Plan
	// err takes the topic out of the round's remaining steps.
	err error

	// The remaining fields are for admission. From is the source's topic.
	from cluster.Topic
	past failback.Past
	// sourceCompacts holds even if cleanup.policy is left to the destination.
	sourceCompacts bool
	// tombstones says that they may fill the gaps of the topic's history.
	tombstones bool
	// starts is where the copy of each partition is to begin.
	starts []int64
	// bare creates the topic with none of the source's configs. It is set only if the destination lacks the topic.
	bare kmsg.CreateTopicsRequestTopic
	// failedBefore is set for a topic that an earlier round could not make ready.
	failedBefore bool
}

type topicJobs []*topicJob

// where gives the jobs that have no error yet and pass a test.
func (jobs topicJobs) where(test func(*topicJob) bool) topicJobs {
	return lists.Filter(jobs, func(job *topicJob) bool { return job.err == nil && test(job) })
}

// live gives the jobs that have no error yet.
func (jobs topicJobs) live() topicJobs { return jobs.where(func(*topicJob) bool { return true }) }

// each runs a step for the live jobs, in parallel.
func (jobs topicJobs) each(step func(*topicJob) error) {
	parallel.Do(jobs.live(), func(job *topicJob) { job.err = step(job) })
}

// keys lists the live jobs.
func (jobs topicJobs) keys() []string {
	return lists.Map(jobs.live(), (*topicJob).Key)
}

func (c *configs) Sync(ctx context.Context, round Round) (report Report, err error) {
	if c.rules, err = c.rules.within(round.Exclusions); err != nil {
		return report, err
	}
	if c.snapshot, err = round.book().Read(ctx, c.snapshot); err != nil {
		return report, err
	}
	var jobs topicJobs
	rolls := make(rollRequests)
	for _, names := range c.snapshot.Names(slices.Sorted(maps.Keys(c.snapshot.Topics))...) {
		topic := c.snapshot.Topics[names.Key()].Value
		job := &topicJob{Names: names, stored: topic.Settings, settings: topic.Settings}
		if topic.Copying() {
			job.phase, jobs = c.rolls.phaseOf(c.snapshot, job.Key(), rolls, time.Now()), append(jobs, job)
		}
	}
	if c.rolls = rolls; len(rolls) > 0 {
		report.NextWithin = rollWindow / 4
	}
	if c.rules.FreezeConfigs {
		jobs = c.cede(ctx, round, jobs)
	}
	if len(jobs) == 0 {
		return report, nil
	}
	_, destination, intact, err := round.describeIntact(ctx, c.snapshot, jobs.keys(), &report)
	if err != nil {
		return report, err
	}
	jobs = slices.DeleteFunc(jobs, func(job *topicJob) bool { return !lists.Has(intact, job.Key()) })
	if !c.rules.FreezeConfigs {
		if err := followSource(ctx, round, c.rules, jobs); err != nil {
			return report, err
		}
	}
	for _, job := range jobs {
		job.settings.Needs.NullKeysBelow = c.nullKeysAhead(ctx, round, job, destination)
	}
	c.applier.apply(ctx, round, jobs, &report)
	for _, job := range jobs {
		report.Skipped = append(report.Skipped, topicconfig.Waiting(job.Key(), job.settings, c.rules.DestructiveDelay)...)
		err = multierr.Append(err, about(job.Key(), job.err))
	}
	return report, err
}

// cede is for frozen configs. It gives up the keys that someone has changed on the destination, and returns only the topics whose copy
// needs a change of config.
func (c *configs) cede(ctx context.Context, round Round, jobs topicJobs) topicJobs {
	have := topicconfig.Describe(ctx, round.destination(), cluster.OnDestination(jobs.keys()...))
	for _, job := range jobs {
		if described := have[job.Key()]; described.Err == nil && time.Since(c.applier.changed[job.Key()]) > configsSpread {
			job.settings = topicconfig.Cede(job.settings, described.Config)
		}
	}
	storeSettings(ctx, round, jobs, func(job *topicJob) ledger.Settings { return job.settings })
	return slices.DeleteFunc(jobs, func(job *topicJob) bool {
		return job.err == nil && job.phase == topicconfig.Mirroring && !job.settings.Holding && !job.settings.Forcing && !topicconfig.HasOpenNeeds(job.settings)
	})
}

// nullKeysAhead gives the job's need for null keys, less the partitions whose copy has passed them all, so that compaction can resume.
func (c *configs) nullKeysAhead(ctx context.Context, round Round, job *topicJob, destination cluster.Metadata) map[int32]int64 {
	below := job.settings.Needs.NullKeysBelow
	if len(below) == 0 {
		return nil
	}
	ahead := maps.Clone(below)
	for tp, end := range round.destination().HighWatermarks(ctx, destination.Topics[job.Key()].Logs...) {
		if end.Err == nil && c.snapshot.Partition(tp).Value.Mirrored(end.Offset).Source >= below[tp.Partition] {
			delete(ahead, tp.Partition)
		}
	}
	if len(ahead) == 0 {
		return nil
	}
	return ahead
}

// followSource takes the source's present configs into each job's settings.
func followSource(ctx context.Context, round Round, rules topicRules, jobs topicJobs) error {
	// An upstream mirror records an override before it makes it, and forgets it after it has undone it.
	// So each override that the configs show is in its record just before they are read, or just after.
	before, beforeErr := discovery.Holders(ctx, round.sourceLedger())
	described := topicconfig.Describe(ctx, round.source(), lists.Map(jobs.live(), func(job *topicJob) cluster.Names { return job.Names }))
	after, afterErr := discovery.Holders(ctx, round.sourceLedger())
	if err := cmp.Or(beforeErr, afterErr); err != nil && !errors.Is(err, discovery.ErrHidden) {
		return err
	}
	jobs.each(func(job *topicJob) error {
		source := described[job.Key()]
		if source.Err != nil {
			return fmt.Errorf("reading its configs on the source: %w", source.Err)
		}
		for _, holder := range lists.Filter([]ledger.Holder{before[job.Source], after[job.Source]}, ledger.Holder.Live) {
			source.Config = source.Config.WithoutOverrides(holder.Settings)
		}
		job.settings, job.sourceCompacts = topicconfig.Follow(job.settings, source.Config, rules.configs, time.Now()), source.Config.Compacts()
		return nil
	})
	return nil
}

// configApplier changes the configs of destination topics. It remembers defaults and refusals, so as not to ask in every round.
type configApplier struct {
	since    time.Time
	defaults topicconfig.Defaults
	// refusals holds, by topic, the changes that were refused and why.
	refusals map[string]refusal
	// changed holds, by topic, when its configs were last changed.
	changed map[string]time.Time
}

type refusal struct {
	changes []topicconfig.Change
	reasons map[string]error
}

func (a *configApplier) refresh(ctx context.Context, round Round, unusedName string) {
	if time.Since(a.since) > recheckAfter {
		a.since, a.refusals = time.Now(), make(map[string]refusal)
		a.defaults = topicconfig.Probe(ctx, round.destination(), unusedName)
	}
}

// apply plans and makes each job's changes. It stores which keys the mirror owns before it changes them, and again afterwards.
func (a *configApplier) apply(ctx context.Context, round Round, jobs topicJobs, report *Report) {
	names := jobs.keys()
	if len(names) == 0 {
		return
	}
	a.refresh(ctx, round, topicconfig.UnusedName(names[0]))
	have := topicconfig.Describe(ctx, round.destination(), cluster.OnDestination(names...))
	for _, described := range have {
		a.defaults.Learn(described.Config)
	}
	for _, job := range jobs.live() {
		if described := have[job.Key()]; described.Err != nil {
			job.err = fmt.Errorf("reading its configs on the destination: %w", described.Err)
		} else {
			job.have = described.Config
			job.plan = topicconfig.Make(job.settings, job.phase, job.have, a.defaults.Config)
		}
	}
	storeSettings(ctx, round, jobs, func(job *topicJob) ledger.Settings { return job.plan.During })

	changes := make(map[string][]topicconfig.Change)
	for _, job := range jobs {
		if !slices.Equal(job.plan.Changes, a.refusals[job.Key()].changes) {
			delete(a.refusals, job.Key())
			if job.err == nil && len(job.plan.Changes) > 0 {
				changes[job.Key()] = job.plan.Changes
			}
		}
	}
	outcomes := topicconfig.Apply(ctx, round.destination(), changes, round.mayWrite)
	a.changed = maps.Collect(maps.All(a.changed))
	maps.DeleteFunc(a.changed, func(_ string, at time.Time) bool { return time.Since(at) > configsSpread })
	for topic := range changes {
		a.changed[topic] = time.Now()
	}
	for _, job := range jobs {
		a.note(job, outcomes[job.Key()], report)
	}
	storeSettings(ctx, round, jobs, func(job *topicJob) ledger.Settings {
		settings := job.plan.After
		if _, refused := a.refusals[job.Key()]; refused {
			settings = job.plan.During
		}
		settings.Needs = job.plan.Unmet(job.have, a.refusals[job.Key()].reasons)
		return settings
	})
}

func (a *configApplier) note(job *topicJob, outcome topicconfig.Outcome, report *Report) {
	report.Changes += outcome.Made
	if outcome.Err != nil {
		job.err = fmt.Errorf("changing its configs on the destination: %w", outcome.Err)
	}
	if len(outcome.Refused) > 0 {
		left := slices.DeleteFunc(slices.Clone(job.plan.Changes), func(change topicconfig.Change) bool { return outcome.Refused[change.Key] == nil })
		a.refusals[job.Key()] = refusal{changes: left, reasons: outcome.Refused}
	}
	for key, reason := range a.refusals[job.Key()].reasons {
		report.skipRefused(job.Key(), key, reason)
	}
	for _, key := range job.plan.Own {
		report.skip(topicconfig.Subject(job.Key(), key), "the destination has a setting of its own, which differs from the source's")
	}
}

func (r *Report) skipRefused(topic, key string, reason error) {
	r.skip(topicconfig.Subject(topic, key), "the destination refuses it: "+reason.Error())
}

// storeSettings writes the settings that pick gives for each job, where they differ from the stored ones.
func storeSettings(ctx context.Context, round Round, jobs topicJobs, pick func(*topicJob) ledger.Settings) {
	jobs.each(func(job *topicJob) (err error) {
		if settings := pick(job); !reflect.DeepEqual(settings, job.stored) {
			_, err = round.updateTopic(ctx, job.Key(), func(topic *ledger.Topic) {
				needs := topic.Settings.Needs
				// A need that the copy has stored since the round began is kept, for the next round to meet.
				if topic.Settings = settings; !reflect.DeepEqual(needs, job.stored.Needs) {
					topic.Settings.Needs = needs
				}
			})
			job.stored = settings
		}
		return err
	})
}
