package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control/failback"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// admitter makes new topics ready. Each step takes all topics at once, and a
// topic drops out at the first step that sets its job's error.
type admitter struct {
	round   Round
	rules   topicRules
	applier *configApplier
	report  *Report
	jobs    topicJobs
	// own is this mirror's state.
	own         ledger.Snapshot
	destination cluster.Metadata
	// unnamed says, by key, why a topic can have no name on the destination.
	unnamed map[string]string

	// upstream holds the mirrors into the source by topic, and books their state by mirror. Hidden is set if neither may be read.
	upstream map[cluster.SourceTopic]ledger.Holder
	books    map[string]ledger.Snapshot
	hidden   error
}

func (a *admitter) run(ctx context.Context) error {
	// A topic is recorded before the checks, so that of two mirrors that want it at once, one sees the other.
	a.update(ctx, func(job *topicJob, topic *ledger.Topic) {
		job.failedBefore = topic.Failure != nil
		topic.SetNames(job.Names)
		topic.Partitions = cmp.Or(topic.Partitions, int32(len(job.from.Logs)))
		// The lineage starts here, so that two mirrors that face each other see the loop and do not each wait for the other.
		if len(topic.Lineage) == 0 {
			topic.Lineage = []string{a.round.SourceClusterID}
		}
	})
	a.jobs.each(func(job *topicJob) error {
		if why, unnamed := a.unnamed[job.Key()]; unnamed {
			return failure.Unnamed(job.Key(), why)
		}
		return nil
	})
	if err := a.check(ctx); err != nil {
		return err
	}
	for _, job := range a.jobs {
		job.settings.Source = job.past.Configs
	}
	if err := followSource(ctx, a.round, a.rules, a.jobs); err != nil {
		return err
	}
	a.jobs.each(func(job *topicJob) error { return a.chooseHistory(ctx, job) })
	if err := cmp.Or(a.noteLatest(ctx), a.chooseFiller(ctx)); err != nil {
		return err
	}
	// Other mirrors ignore a failed topic. If one passes now, its failure is cleared, so that they see it, and it is checked again.
	if slices.ContainsFunc(a.jobs, func(job *topicJob) bool { return job.failedBefore && job.err == nil }) {
		a.update(ctx, func(_ *topicJob, topic *ledger.Topic) { topic.Failure = nil })
		if err := a.check(ctx); err != nil {
			return err
		}
	}
	a.jobs.each(func(job *topicJob) error { return a.claim(ctx, job.Key(), true) })
	if err := a.create(ctx); err != nil {
		return err
	}
	if err := a.takeOver(ctx); err != nil {
		return err
	}
	a.update(ctx, a.markReady)
	for _, job := range a.jobs {
		if errors.Is(job.err, kerr.TopicAuthorizationFailed) {
			job.err = failure.Unauthorized(failure.Whole(job.Key()), lifecycle.None, job.err)
		}
	}
	return nil
}

// update changes the record of each topic that has no error yet.
func (a *admitter) update(ctx context.Context, change func(*topicJob, *ledger.Topic)) {
	a.jobs.each(func(job *topicJob) error {
		_, err := a.round.updateTopic(ctx, job.Key(), func(topic *ledger.Topic) { change(job, topic) })
		return err
	})
}

// markReady completes a topic's record, from which the hosts then start to copy.
func (a *admitter) markReady(job *topicJob, topic *ledger.Topic) {
	upstream := a.upstream[job.Source]
	topic.SourceID, topic.DestinationID, topic.Partitions = job.from.ID, a.destination.Topics[job.Key()].ID, int32(len(job.from.Logs))
	topic.Translated, topic.Generation = a.translated(job), max(topic.Generation, upstream.Generation)+1
	topic.Starts, topic.Packed, topic.Groups, topic.Mask = job.starts, a.packed(job), a.groupNaming(job), a.mask(job)
	// A destination that has a cleanup.policy of its own would keep the tombstones for ever.
	topic.Tombstones = job.tombstones && !slices.Contains(job.plan.Own, "cleanup.policy")
	if topic.Lineage = []string{a.round.SourceClusterID}; upstream.Live() {
		topic.Lineage = slices.Concat(upstream.Lineage, topic.Lineage)
	}
	if topic.Ready, topic.Stop, topic.Rebuild = true, nil, nil; job.past.Kind == failback.Original {
		// The DENYs of this mirror's last promotion became the opposite mirror's guards, and went when that mirror stopped.
		topic.ShutOut = nil
	}
}

// check claims each topic, reads what both clusters have under its name, and finds any obstacle.
func (a *admitter) check(ctx context.Context) (err error) {
	a.jobs.each(func(job *topicJob) error { return a.claim(ctx, job.Key(), false) })
	if a.upstream, a.hidden = discovery.Holders(ctx, a.round.sourceLedger()); a.hidden != nil && !errors.Is(a.hidden, discovery.ErrHidden) {
		return a.hidden
	}
	if err := a.readUpstreamBooks(ctx); err != nil {
		return err
	}
	if a.destination, err = a.round.describeDestination(ctx, a.jobs.keys()...); err != nil {
		return err
	}
	ends := a.round.destination().Ends(ctx, a.destination.Logs(a.jobs.keys()...)...)
	a.jobs.each(func(job *topicJob) error {
		job.past = failback.Decide(failback.Evidence{
			SourceClusterID: a.round.SourceClusterID, DestinationClusterID: a.round.DestinationClusterID,
			Source: job.from, Destination: a.destination.Topics[job.Key()], Own: a.own.Topics[job.Key()].Value, Upstream: a.upstream[job.Source].Topic,
		})
		return a.obstacle(job, ends)
	})
	return nil
}

// claim makes the topic this mirror's, unless another mirror is copying it. Renew is for the last claim before the topic is created. It
// always writes, so that a rival that has just seen this mirror's topic as failed gets a conflict.
func (a *admitter) claim(ctx context.Context, name string, renew bool) error {
	state := a.round.ledger()
	_, err := state.Claims.Update(ctx, name, func(row *ledger.Row[ledger.Claim]) error {
		switch owner := row.Value.Mirror; {
		case owner == a.round.Mirror && !renew:
			return ledger.ErrUnchanged
		case owner != a.round.Mirror && row.Exists():
			theirs, err := state.Book(owner).Topics.Get(ctx, name)
			if err != nil {
				return err
			}
			if theirs.Value.Live() {
				return failure.Claimed(name, owner)
			}
			// A stopped mirror keeps its claim, and with it its position, until this one is sure to go ahead.
			if !renew {
				return ledger.ErrUnchanged
			}
		}
		row.Value.Mirror = a.round.Mirror
		return a.round.mayWrite()
	})
	return err
}

// obstacle says why the destination cannot take a topic, if it cannot. A [lifecycle.Failure] needs a person,
// and any other error may be gone in a later round. It does no I/O.
func (a *admitter) obstacle(job *topicJob, ends cluster.Offsets) error {
	key, to, upstream := job.Key(), a.destination.Topics[job.Key()], a.upstream[job.Source]
	cannotRuleOut := func(what string) error {
		return failure.Unauthorized(failure.Whole(key), lifecycle.None, fmt.Errorf("%s cannot be ruled out: %w", what, a.hidden))
	}
	switch related := job.past.Kind != failback.Unrelated; {
	case upstream.Loops(job.from.ID, a.round.DestinationClusterID):
		return failure.Loop(key, upstream.Mirror, a.round.DestinationClusterID)
	case upstream.Live() && !a.books[upstream.Mirror].Readable(upstream.Key):
		// Until the upstream copy is ready its lineage is incomplete, and could yet turn out to include the destination.
		return fmt.Errorf("waiting for mirror %q to prepare the source's topic and trim its filler", upstream.Mirror)
	case job.Names != cluster.Alike(key) && a.hidden != nil && !related:
		// Under its own name a topic that came from the destination would meet its original there.
		return cannotRuleOut("the topic gets another name, and a loop")
	case a.rules.selection.Naming.Circles(job.Source) && upstream.Mirror == "" && !a.own.Topics[key].Value.Requested:
		return failure.SeemsToLoop(key, a.rules.Prefix)
	case errors.Is(to.Err, kerr.UnknownTopicOrPartition):
		return nil
	case errors.Is(to.Err, kerr.TopicAuthorizationFailed):
		return failure.NotCreated(key, len(job.from.Logs), to.Err)
	case to.Err != nil:
		return to.Err
	case len(to.Logs) > len(job.from.Logs):
		return failure.Occupied(key, fmt.Sprintf("with %d partitions where the source has %d", len(to.Logs), len(job.from.Logs)))
	case job.past.Kind == failback.Original && upstream.Mask != "":
		return failure.MaskedCopy(key)
	case related && a.hidden != nil:
		return cannotRuleOut("a failback since the stop")
	case related:
		return nil
	}
	for _, log := range to.Logs {
		if end := ends[log.TopicPartition]; end.Err != nil {
			return fmt.Errorf("reading its end on the destination: %w", end.Err)
		} else if end.Offset != 0 {
			what := fmt.Sprintf("with records that this mirror did not write (partition %d ends at offset %d)", log.Partition, end.Offset)
			if a.hidden != nil {
				what += fmt.Sprintf(", and no position to fail back from can be read (%v)", a.hidden)
			}
			return failure.Occupied(key, what)
		}
	}
	// A mirror that owns some of the topic's configs has set out to create the topic itself.
	if a.hidden != nil && len(job.settings.Owned) == 0 {
		return cannotRuleOut("the destination has an empty topic of this name, and a loop")
	}
	return nil
}

func (a *admitter) readUpstreamBooks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	a.books = make(map[string]ledger.Snapshot)
	for _, job := range a.jobs.live() {
		holder := a.upstream[job.Source]
		if _, read := a.books[holder.Mirror]; holder.Mirror == "" || read {
			continue
		}
		snapshot, err := a.round.sourceLedger().Book(holder.Mirror).Read(ctx, ledger.Snapshot{})
		if err != nil {
			return fmt.Errorf("reading the state of mirror %q into the source: %w", holder.Mirror, err)
		}
		a.books[holder.Mirror] = snapshot
	}
	return nil
}

// takeOver stores, for each partition of a topic that is started again or failed back, where the copy is to go on.
func (a *admitter) takeOver(ctx context.Context) error {
	reversed := a.jobs.where(func(job *topicJob) bool { return job.past.Kind == failback.Original })
	if err := a.forgetGroups(ctx, reversed.keys()); err != nil {
		return err
	}
	a.jobs.each(func(job *topicJob) error {
		err := acl.AdoptGuards(ctx, a.round.book().ACLs, job.Destination, job.past.ShutOut)
		if err != nil || job.past.Kind == failback.Unrelated {
			return err
		}
		return parallel.Each(job.from.Logs, func(log cluster.Log) error { return a.storeJoin(ctx, job, log.TopicPartition) })
	})
	return nil
}

func (a *admitter) storeJoin(ctx context.Context, job *topicJob, tp lifecycle.TopicPartition) error {
	holder, id := a.upstream[job.Source], a.destination.Topics[job.Key()].ID
	theirs := a.books[holder.Mirror].Stored(lifecycle.TopicPartition{Topic: holder.Key, Partition: tp.Partition})
	if job.past.Kind == failback.Original && theirs.Err == nil {
		theirs.Value, theirs.Err = a.round.sourceLedger().Book(holder.Mirror).Pages.Whole(ctx, lifecycle.TopicPartition{Topic: holder.Key, Partition: tp.Partition}, theirs.Value)
	}
	_, err := a.round.book().Partitions.Update(ctx, ledger.PartitionName(tp), func(row *ledger.Row[ledger.Partition]) error {
		row.Value = row.Value.For(id)
		if job.past.Kind == failback.OwnCopy {
			row.Value.Restart()
		} else if theirs.Err != nil {
			return theirs.Err
		} else {
			row.Value.Reverse(theirs.Value, holder.Stop, holder.Start(tp.Partition))
		}
		if err := a.round.mayWrite(); err != nil {
			return err
		}
		return a.round.book().Pages.Store(ctx, tp, id, row.Value.ShrinkMap(math.MaxInt64))
	})
	return err
}

// forgetGroups drops what this mirror knew of the groups when it last ran in this direction. Their commits on the destination
// since then must not count as progress to protect: the opposite mirror has carried those commits to the source.
func (a *admitter) forgetGroups(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	table := a.round.book().Groups
	rows, err := table.List(ctx)
	if err != nil {
		return err
	}
	names := lists.Filter(slices.Collect(maps.Keys(rows)), func(name string) bool { return lists.Has(topics, ledger.TopicOf(name)) })
	return deleteRows(ctx, a.round, table, rows, names)
}
