package metasync

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// NewTopics gives the synchronizer of [lifecycle.SyncTopics]. A topic is copied only once this has made it ready.
func NewTopics(rules TopicRules) (Synchronizer, error) {
	compiled, err := rules.compile()
	if err != nil {
		return nil, err
	}
	return &topics{rules: compiled}, nil
}

type topics struct {
	rules     topicRules
	applier   configApplier
	snapshot  ledger.Snapshot
	deletions deletions
}

func (t *topics) Sync(ctx context.Context, round Round) (Report, error) {
	return t.sync(ctx, round, nil)
}

// sync does one round. Named holds the topics that a program has asked for by name, each of which the report must account for.
func (t *topics) sync(ctx context.Context, round Round, named []string) (report Report, err error) {
	if t.rules, err = t.rules.within(round.Exclusions); err != nil {
		return report, err
	}
	book := round.book()
	round.masks = masking.From(ctx)
	if t.snapshot, err = book.Glance(ctx, t.snapshot); err != nil || ledger.Dormant(t.snapshot.Topics) && len(t.snapshot.Control.Requests) == 0 {
		return report, err
	}
	source, err := round.listSource(ctx, t.rules, t.snapshot)
	if err != nil {
		return report, err
	}
	// Each of these steps can leave a topic to be admitted, so the state is read again after them.
	errs := multierr.Combine(
		t.deletions.follow(ctx, round, t.rules, source.Metadata, t.snapshot, &report),
		t.takeRequests(ctx, round, source),
		rebuildTopics(ctx, round, t.rules.selection.Work(source, t.snapshot).Rebuild),
	)
	if t.snapshot, err = book.Glance(ctx, t.snapshot); err != nil {
		return report, err
	}
	work := t.rules.selection.Work(source, t.snapshot)
	report.Changes += len(work.Forget) + len(work.Translate)
	report.Skipped = slices.Concat(report.Skipped, t.rules.selection.PassedOver(source, t.snapshot), t.rules.selection.Unmet(named, source, t.snapshot))
	errs = multierr.Combine(
		errs, source.Unsettled,
		t.forget(ctx, round, source, work),
		round.updateTopics(ctx, work.Translate, translate),
		// With the rebuild called off, the hosts take these topics up again and report that the source has lost them.
		round.updateTopics(ctx, work.Abandon, func(_ string, topic *ledger.Topic) { topic.Rebuild = nil }),
		t.grow(ctx, round, work.Grow, &report),
		t.admit(ctx, round, source, work.Admit, &report),
		restoreGroups(ctx, round, t.snapshot, &report),
	)
	return report, errs
}

// SyncOnly is Sync with some names in place of the rules' Include. It serves [Round].Admit.
func (t *topics) SyncOnly(ctx context.Context, round Round, names []string) (report Report, err error) {
	rules := t.rules.TopicRules
	if rules.Include = lists.Map(names, regexp.QuoteMeta); len(names) > 0 {
		// One expression for all is much faster to match than thousands.
		rules.Include = []string{strings.Join(rules.Include, "|")}
	}
	if t.rules, err = rules.compile(); err != nil {
		return report, err
	}
	return t.sync(ctx, round, names)
}

func translate(_ string, topic *ledger.Topic) { topic.Translated = true }

// forget removes the records of topics that were never prepared. An operator's request for one first moves to the topic's new name.
func (t *topics) forget(ctx context.Context, round Round, source scope.Source, work scope.Work) error {
	if err := round.updateTopics(ctx, slices.Collect(maps.Keys(work.Carry)), func(key string, topic *ledger.Topic) {
		topic.SetNames(source.Topics[key].Names)
		topic.Requested, topic.Selection = true, work.Carry[key].Selection
	}); err != nil {
		return err
	}
	// The record of a name that has passed to another topic stays, and becomes that topic's.
	keys := slices.DeleteFunc(work.Forget, func(key string) bool { return work.Carry[key].Requested || source.Wants(key) })
	return deleteRows(ctx, round, round.book().Topics, t.snapshot.Topics, keys)
}

// takeRequests records the topics that an operator has asked for, and then removes the requests.
func (t *topics) takeRequests(ctx context.Context, round Round, source scope.Source) error {
	requests := t.snapshot.Control.Requests
	if len(requests) == 0 || source.Unsettled != nil {
		return nil
	}
	byName, err := t.rules.selection.Requested(source, t.snapshot)
	if err != nil {
		return err
	}
	if err := round.updateTopics(ctx, slices.Collect(maps.Keys(byName)), func(key string, topic *ledger.Topic) {
		topic.SetNames(source.Topics[key].Names)
		if topic.Request(); byName[key] {
			topic.RequestByName()
		}
	}); err != nil {
		return err
	}
	_, err = round.book().Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		row.Value.Requests = slices.DeleteFunc(row.Value.Requests, func(request string) bool { return slices.Contains(requests, request) })
		return round.mayWrite()
	})
	return err
}

// grow adds partitions on the destination first, and only then to the record from which hosts take their work.
func (t *topics) grow(ctx context.Context, round Round, grown []cluster.Topic, report *Report) (errs error) {
	if len(grown) == 0 {
		return nil
	}
	destination, err := round.describeDestination(ctx, keysOf(grown)...)
	if err != nil {
		return err
	}
	grown = slices.DeleteFunc(grown, func(from cluster.Topic) bool {
		return !t.snapshot.Topics[from.Names.Key()].Value.IntactIn(from, destination.Topics[from.Names.Key()])
	})
	objections, counts := addPartitions(ctx, round, grown, destination), make(map[string]int32)
	for _, from := range grown {
		key := from.Names.Key()
		if errors.Is(objections[key], errQuota) {
			report.skip("topic "+key, errQuota.Error())
		} else if report.Changes++; !multierr.AppendInto(&errs, about(key, objections[key])) {
			counts[key] = int32(len(from.Logs))
		}
	}
	record := func(key string, topic *ledger.Topic) { topic.Partitions = counts[key] }
	return multierr.Append(errs, round.updateTopics(ctx, slices.Collect(maps.Keys(counts)), record))
}

func (t *topics) newAdmitter(round Round, source scope.Source, wanted []cluster.Topic, report *Report) *admitter {
	a := &admitter{round: round, rules: t.rules, applier: &t.applier, own: t.snapshot, unnamed: source.Obstacles, report: report}
	for _, from := range wanted {
		settings := t.snapshot.Topics[from.Names.Key()].Value.Settings
		a.jobs = append(a.jobs, &topicJob{Names: from.Names, from: from, stored: settings, settings: settings})
	}
	return a
}

// admit takes new topics through the checks and their creation. A topic that needs a person is
// stored as failed, and is tried again in the next round.
func (t *topics) admit(ctx context.Context, round Round, source scope.Source, wanted []cluster.Topic, report *Report) error {
	if len(wanted) == 0 {
		return nil
	}
	a := t.newAdmitter(round, source, wanted, report)
	if err := a.run(ctx); err != nil {
		return err
	}
	for _, job := range a.jobs {
		if failed, ok := errors.AsType[*lifecycle.Failure](job.err); ok {
			report.skip("topic "+job.Key(), failed.Error())
		}
	}
	var errs error
	if admitted := a.jobs.keys(); len(admitted) > 0 {
		report.Changes += len(admitted)
		errs = round.book().Record(ctx, lifecycle.Transition{
			Actor: "host", Action: lifecycle.Observe, Subjects: admitted, State: lifecycle.LogAlignment, Reason: "the destination's topic is ready",
		})
	}
	return multierr.Append(errs, parallel.Each(a.jobs, func(job *topicJob) error {
		failed, ok := errors.AsType[*lifecycle.Failure](job.err)
		if !ok {
			return about(job.Key(), job.err)
		}
		_, err := round.updateTopic(ctx, job.Key(), func(topic *ledger.Topic) { topic.Failure = failed })
		if before := t.snapshot.Topics[job.Key()].Value.Failure; err == nil && (before == nil || before.Cause != failed.Cause) {
			round.Logger.Error("topic failed", "topic", job.Key(), "error", failed)
			err = round.book().Record(ctx, lifecycle.Transition{
				Actor: "host", Action: lifecycle.Observe, Subjects: []string{job.Key()}, State: lifecycle.Failed, Reason: failed.Error(),
			})
		}
		return about(job.Key(), err)
	}))
}
