package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control/failback"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/creation"
	"github.com/clustermirror/clustermirror/internal/metadata/startposition"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// The steps of admission in this file choose how a topic's history is copied.

func (a *admitter) translated(job *topicJob) bool {
	return job.past.Translated || a.rules.selection.Translated.Match(job.Source)
}

// packed is decided for each new copy. One that is started again keeps its mode, and a failback has no history to pack.
func (a *admitter) packed(job *topicJob) bool {
	if job.past.Kind == failback.OwnCopy {
		return a.own.Topics[job.Key()].Value.Packed
	}
	return job.past.Kind == failback.Unrelated && !a.translated(job) && a.mask(job) == "" && a.rules.packed.Match(job.Source)
}

// mask gives the version of the topic's mask. A new copy takes the host's. One that was masked is never copied again without a mask,
// since a host that lacks the option must not let the records through.
func (a *admitter) mask(job *topicJob) string {
	stored := a.own.Topics[job.Key()].Value.Mask
	if job.past.Kind != failback.Unrelated {
		return stored
	}
	return cmp.Or(a.round.masks.Version(job.Source), stored)
}

// groupNaming is settled with the topic's name, since consumers come to rely on both. A failback undoes the opposite mirror's.
func (a *admitter) groupNaming(job *topicJob) ledger.GroupNaming {
	switch own, upstream := a.own.Topics[job.Key()].Value, a.upstream[job.Source]; {
	case own.Generation > 0:
		return own.Groups
	case upstream.IsCopy(job.from.ID) && upstream.CameFrom(a.round.DestinationClusterID):
		return upstream.Groups.Reversed()
	}
	return ledger.GroupNaming{Prefix: a.rules.GroupPrefix}
}

var errOlderHosts = errors.New("prefixes, renames, masks, topics.packed and start.position wait until no host of an earlier release is running, since that could not copy the topic")

var errOtherMasks = errors.New("no first copy begins while the hosts have different masks, since it could begin without the right one")

// chooseHistory settles how much of a topic's history is copied, and whether all hosts can do that.
func (a *admitter) chooseHistory(ctx context.Context, job *topicJob) error {
	if err := a.findStarts(ctx, job); err != nil {
		return err
	}
	if job.past.Kind == failback.Unrelated && !a.round.rehearsing && !hostoptions.Agree(a.own, hostoptions.MasksKey) {
		return errOtherMasks
	}
	renames := job.Names != cluster.Alike(job.Key()) || a.groupNaming(job) != ledger.GroupNaming{}
	if (renames || a.mask(job) != "" || job.starts != nil || a.packed(job)) && !a.round.rehearsing && !a.own.HostsAreCurrent() {
		return errOlderHosts
	}
	return nil
}

// findStarts applies start.position to a topic's very first copy. A later one, as in a rebuild, begins where the first did,
// or it would drop all that was copied since. A compacted topic is copied whole, since its oldest record may hold a current value.
func (a *admitter) findStarts(ctx context.Context, job *topicJob) (err error) {
	switch before := a.own.Topics[job.Key()].Value; {
	case before.Generation > 0 && !before.SourceID.Replaced(job.from.ID) && before.CameFrom(a.round.SourceClusterID):
		job.starts = before.Starts
	case job.past.Kind == failback.Unrelated && !job.sourceCompacts && !a.failsBack():
		position := startposition.Position(a.rules.Start)
		if since := a.own.Control.LatestSince; position.Latest && !since.IsZero() {
			// A topic that was created since then has no history, and its first records came before it was found.
			position = startposition.Position{At: since}
		}
		job.starts, err = position.Resolve(ctx, a.round.source(), job.from.Logs, time.Now())
	}
	return err
}

// failsBack reports whether the source took over from the destination in this mirror's name, or for one of its topics.
// A topic that only the source has was then created since. Other mirrors between the two clusters say nothing about this one.
func (a *admitter) failsBack() bool {
	recorded := a.own.Keys()
	for topic, holder := range a.upstream {
		if holder.State != lifecycle.Stopped || !holder.CameFrom(a.round.DestinationClusterID) {
			continue
		}
		if holder.Mirror == a.round.Mirror || recorded[topic] != "" || slices.ContainsFunc(a.jobs, func(job *topicJob) bool { return job.Source == topic }) {
			return true
		}
	}
	return false
}

// noteLatest stores when start.position=latest first took effect.
func (a *admitter) noteLatest(ctx context.Context) error {
	if !a.rules.Start.Latest || !a.own.Control.LatestSince.IsZero() {
		return nil
	}
	_, err := a.round.book().Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		row.Value.LatestSince = cmp.Or(row.Value.LatestSince, time.Now().UTC())
		return nil
	})
	return err
}

// chooseFiller decides what fills the gaps of compacted histories. Where that must be markers it samples the
// logs, so that a topic which is too sparse for them fails before anything is written.
func (a *admitter) chooseFiller(ctx context.Context) error {
	compacted := a.jobs.where(func(job *topicJob) bool {
		return job.sourceCompacts && !a.translated(job) && !a.packed(job) && job.past.Kind == failback.Unrelated
	})
	for _, job := range a.jobs.live() {
		job.tombstones = job.past.Kind == failback.OwnCopy && a.own.Topics[job.Key()].Value.Tombstones
	}
	if len(compacted) == 0 {
		return nil
	}
	obstacle, err := a.cleaningObstacle(ctx, compacted[0].Key())
	if err != nil {
		return err
	}
	var logs []cluster.Log
	var jobs topicJobs
	for _, job := range compacted {
		if job.tombstones = obstacle == "" && topicconfig.Load(job.settings.Source).Compacts(); !job.tombstones {
			logs, jobs = append(logs, job.from.Logs...), append(jobs, slices.Repeat(topicJobs{job}, len(job.from.Logs))...)
		} else if topicconfig.Load(job.settings.Source).Deletes() {
			job.phase = topicconfig.Swollen
		}
	}
	// A partition that cannot be sampled passes. The budget still holds while it is copied.
	for i, estimate := range sample.Holes(ctx, a.round.source(), logs, a.rules.PaddingBudget) {
		if job := jobs[i]; job.err == nil && estimate > a.rules.PaddingBudget {
			what := fmt.Sprintf("tombstones cannot fill its gaps, as %s, and the holes that compaction left", cmp.Or(obstacle, "cleanup.policy is left to the destination"))
			job.err = failure.OverBudget(failure.Whole(job.Key()), lifecycle.None, what, estimate, a.rules.PaddingBudget)
		}
	}
	return ctx.Err()
}

// cleaningObstacle says why the mirror could not have filler cleaned away, if it knows of a reason.
func (a *admitter) cleaningObstacle(ctx context.Context, topic string) (string, error) {
	if !a.round.rehearsing && !a.own.HostsAreCurrent() {
		return "a host of an earlier release is running", nil
	}
	client := a.round.destination()
	if offered, err := client.Supports(ctx, kmsg.IncrementalAlterConfigs); err != nil || !offered {
		return "the destination does not offer IncrementalAlterConfigs", err
	}
	for _, broker := range a.destination.Brokers {
		// The right to read a broker's configs is optional. Without it, a cleaner that is off shows only once it is waited for.
		if settings, _ := client.BrokerConfig(ctx, broker, "log.cleaner.enable", "log.cleaner.threads"); settings["log.cleaner.enable"] == "false" || settings["log.cleaner.threads"] == "0" {
			return fmt.Sprintf("the log cleaner of destination broker %d is off", broker), nil
		}
	}
	client.Rehearsing = true
	probe := creation.Bare(cluster.DestinationTopic(topicconfig.UnusedName(topic)), 1, a.rules.ReplicationFactor, a.applier.defaults, len(a.destination.Brokers))
	try := func(changes ...topicconfig.Change) error {
		return creation.Topics(ctx, client, []kmsg.CreateTopicsRequestTopic{creation.With(probe, changes...)}, a.round.mayWrite)[probe.Topic]
	}
	if refusal := try(topicconfig.ForcedCleaning()...); topicconfig.Refused(refusal) && try() == nil {
		return fmt.Sprintf("the destination refuses the settings that have it clean at once (%v)", refusal), nil
	}
	return "", nil
}
