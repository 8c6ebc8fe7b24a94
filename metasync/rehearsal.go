package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/control/failback"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// rehearsing gives the round of a preflight, which runs the same code as a real round and so cannot drift from it. The destination only
// validates each change, and the store is a scratch copy. Each Rehearse works on a fresh synchronizer, since a host may be running the
// original.
func rehearsing(r rehearsal.Stage) Round {
	return Round{
		Mirror: r.Mirror, Source: r.Source, Destination: r.Destination, SourceClusterID: r.SourceClusterID, DestinationClusterID: r.DestinationClusterID,
		Store: r.Draft, SourceStore: r.SourceStore, Held: func() bool { return true }, Logger: r.Logger, rehearsing: true,
	}
}

// Rehearse implements rehearsal.Actor.
func (c *configs) Rehearse(ctx context.Context, stage rehearsal.Stage, notes rehearsal.Notes) error {
	c = &configs{rules: c.rules}
	report, err := c.Sync(ctx, rehearsing(stage))
	for name, row := range c.snapshot.Topics {
		if row.Value.Copying() {
			notes.Of(name).Defaults = c.applier.defaults.Config
		}
	}
	noteConfigs(notes, report)
	return err
}

func noteConfigs(notes rehearsal.Notes, report Report) {
	for _, skipped := range report.Skipped {
		if topic, key, ok := topicconfig.ParseSubject(skipped.Subject); ok {
			notes.Of(topic).Configs[key] = skipped.Reason
		}
	}
}

// Rehearse implements rehearsal.Actor.
func (t *topics) Rehearse(ctx context.Context, stage rehearsal.Stage, notes rehearsal.Notes) (err error) {
	round := rehearsing(stage)
	t, round.masks = &topics{rules: t.rules}, masking.From(ctx)
	if t.snapshot, err = round.book().Read(ctx, t.snapshot); err != nil {
		return err
	}
	source, err := round.listSource(ctx, t.rules, t.snapshot)
	if err = cmp.Or(err, source.Unsettled); err == nil {
		err = t.takeRequests(ctx, round, source)
	}
	if err == nil {
		t.snapshot, err = round.book().Read(ctx, t.snapshot)
	}
	if err != nil {
		return err
	}
	work := t.rules.selection.Work(source, t.snapshot)
	if err := round.updateTopics(ctx, work.Translate, translate); err != nil {
		return err
	}
	destination, err := round.describeDestination(ctx, keysOf(work.Grow)...)
	if err != nil {
		return err
	}
	for key, err := range addPartitions(ctx, round, work.Grow, destination) {
		notes.Of(key).Err = err
	}
	wanted := slices.DeleteFunc(work.Admit, func(from cluster.Topic) bool { return !stage.Covers(from.Names.Key()) })
	if len(wanted) == 0 {
		return nil
	}
	var report Report
	a := t.newAdmitter(round, source, wanted, &report)
	err = a.run(ctx)
	noteConfigs(notes, report)
	for _, job := range a.jobs {
		note := notes.Of(job.Key())
		note.Err, note.Failback = job.err, job.past.Kind == failback.Original
		note.Defaults, note.Creation = a.applier.defaults.Config, job.bare
	}
	return err
}

// rehearseConfigs is for topics that do not exist, whose configs can be validated only as part of a creation. It tries all of a topic's
// configs together, and then one by one if that fails. It returns the jobs of the topics that do exist.
func (a *admitter) rehearseConfigs(ctx context.Context) (present topicJobs) {
	var suspects topicJobs
	for _, job := range a.jobs {
		if job.bare.Topic == "" {
			present = append(present, job)
		} else if job.err == nil {
			suspects = append(suspects, job)
			job.settings.MaxBatchBytes = job.plan.After.MaxBatchBytes
		}
	}
	defer storeSettings(ctx, a.round, slices.Clone(suspects), func(job *topicJob) ledger.Settings { return job.settings })
	errs := a.createTopics(ctx, suspects, func(job *topicJob) []topicconfig.Change { return job.plan.Changes })
	suspects = slices.DeleteFunc(suspects, func(job *topicJob) bool { return errs[job.Key()] == nil || len(job.plan.Changes) == 0 })
	for i := 0; len(suspects) > 0; i++ {
		errs = a.createTopics(ctx, suspects, func(job *topicJob) []topicconfig.Change { return job.plan.Changes[i : i+1] })
		for _, job := range suspects {
			if err := errs[job.Key()]; topicconfig.Refused(err) {
				a.rehearseRefusal(job, job.plan.Changes[i].Key, err)
			} else if err != nil {
				job.err = fmt.Errorf("trying its configs on the destination: %w", err)
			}
		}
		suspects = slices.DeleteFunc(suspects, func(job *topicJob) bool { return i+1 == len(job.plan.Changes) })
	}
	return present
}

// rehearseRefusal leaves a new topic with the destination's default for a key.
func (a *admitter) rehearseRefusal(job *topicJob, key string, why error) {
	a.report.skipRefused(job.Key(), key, why)
	switch defaults := a.applier.defaults.Config; {
	case key == topicconfig.TimestampType && !defaults.KeepsTimestamps():
		job.err = failure.WouldRestamp(job.Key(), why)
	case key == topicconfig.MaxMessageBytes:
		job.settings.MaxBatchBytes = defaults.MaxBatchBytes()
	}
}

// Rehearse implements rehearsal.Actor.
func (s *aclSync) Rehearse(ctx context.Context, stage rehearsal.Stage, notes rehearsal.Notes) (err error) {
	round := rehearsing(stage)
	s = &aclSync{rules: s.rules, filter: s.filter, topics: s.topics}
	if s.snapshot, err = round.book().Read(ctx, s.snapshot); err != nil {
		return err
	}
	facts := s.facts(ctx, round)
	if facts.Destination, err = acl.List(ctx, round.destination()); errors.Is(err, acl.ErrNoAuthorizer) {
		for _, topic := range facts.Guarded {
			notes.Of(topic).Protection = &ledger.Protection{Reason: noAuthorizer}
		}
		return nil
	} else if err != nil {
		return fmt.Errorf("listing the destination's ACLs: %w", err)
	}
	keeper := round.aclKeeper()
	if err := multierr.Append(loadOwned(ctx, round, keeper, &facts), s.readSource(ctx, round, &facts)); err != nil {
		return err
	}
	// The preflight tells the protection that each topic will have once all are prepared and filled.
	facts.Unprepared, facts.Unreadable = nil, nil
	err = keeper.FindPrivilege(ctx, &facts)
	least := acl.Make(facts).Protections
	if errors.Is(err, acl.ErrPrivilegeUnknown) {
		facts.Privilege = acl.SuperUser
	} else if err != nil {
		return err
	}
	// A protection stays unknown if it depends on whether the mirror is a super user.
	most := acl.Make(facts).Protections
	for _, topic := range facts.Guarded {
		if most[topic].Enforced == least[topic].Enforced {
			notes.Of(topic).Protection = new(most[topic])
		}
	}
	return nil
}
