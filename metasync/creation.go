package metasync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/creation"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// showGrace is how long new topics that the destination's metadata shows wait for the others of their round.
const showGrace = 2 * time.Second

// errQuota is reported as skipped, not as a failure: a later round goes on where this one had to end.
var errQuota = errors.New("waiting for the destination's controller_mutation_rate quota, which limits how fast the mirror may create partitions")

var errNotShown = errors.New("waiting for the destination to show the topic, which its controller has created")

// create makes or adopts the destination's topics, and leaves them with their configs right.
func (a *admitter) create(ctx context.Context) error {
	var missing topicJobs
	var existing []cluster.Topic
	for _, job := range a.jobs.live() {
		if a.destination.Topics[job.Key()].Err != nil {
			missing = append(missing, job)
		} else {
			existing = append(existing, job.from)
		}
	}
	errs := addPartitions(ctx, a.round, existing, a.destination)
	if len(missing) > 0 {
		a.applier.refresh(ctx, a.round, missing[0].Key())
		a.createMissing(ctx, missing)
	}
	a.jobs.each(func(job *topicJob) error { return errs[job.Key()] })
	a.postpone(errQuota)
	if a.round.rehearsing {
		a.applier.apply(ctx, a.round, a.rehearseConfigs(ctx), a.report)
	} else {
		if err := a.awaitTopics(ctx); err != nil {
			return err
		}
		a.applier.apply(ctx, a.round, a.jobs, a.report)
	}
	a.jobs.each(func(job *topicJob) error {
		if why := a.applier.refusals[job.Key()].reasons[topicconfig.TimestampType]; why != nil && !job.have.KeepsTimestamps() {
			return failure.WouldRestamp(job.Key(), why)
		}
		return nil
	})
	return nil
}

// postpone leaves the topics that wait for a reason to a later round, and names the reason in the report.
func (a *admitter) postpone(reason error) {
	a.jobs = slices.DeleteFunc(a.jobs, func(job *topicJob) bool {
		waits := errors.Is(job.err, reason)
		if waits {
			a.report.skip("topic "+job.Key(), job.err.Error())
		}
		return waits
	})
}

// explain turns the destination's objection to a creation or growth into a failure with a remedy, or into a reason to wait.
func explain(from cluster.Topic, objection error) error {
	if failed := failure.NotCreated(from.Names.Key(), len(from.Logs), objection); failed != nil {
		return failed
	}
	switch {
	case errors.Is(objection, kerr.ThrottlingQuotaExceeded):
		return errQuota
	case errors.Is(objection, kerr.TopicAlreadyExists):
		// Someone else may have created the topic, so the next round checks it before it is adopted.
		return fmt.Errorf("%w: %w", errNotShown, objection)
	}
	return objection
}

func (a *admitter) createMissing(ctx context.Context, jobs topicJobs) {
	defaults := a.applier.defaults
	for _, job := range jobs {
		job.plan = topicconfig.Make(job.settings, job.phase, defaults.Config, defaults.Config)
		job.settings = job.plan.During
	}
	storeSettings(ctx, a.round, jobs, func(job *topicJob) ledger.Settings { return job.settings })
	jobs = jobs.live()
	for _, job := range jobs {
		job.bare = creation.Bare(job.Destination, len(job.from.Logs), a.rules.ReplicationFactor, defaults, len(a.destination.Brokers))
		if rebuild := a.own.Topics[job.Key()].Value.Rebuild; rebuild != nil && rebuild.ReplicationFactor > 0 {
			job.bare.ReplicationFactor = rebuild.ReplicationFactor
		}
	}
	objections := a.createTopics(ctx, jobs, func(job *topicJob) []topicconfig.Change {
		// A key that the destination does not know, or that the bare topic sets, is tried once the topic exists.
		return slices.DeleteFunc(slices.Clone(job.plan.Changes), func(change topicconfig.Change) bool {
			_, known := defaults.Config[change.Key]
			return !known && len(defaults.Config) > 0 || len(job.bare.Configs) > 0 && change.Key == topicconfig.MinInSyncReplicas
		})
	})
	// A topic that was refused is created bare. Its configs are then set one by one, which finds the culprit.
	refused := jobs.where(func(job *topicJob) bool { return topicconfig.Refused(objections[job.Key()]) })
	maps.Copy(objections, a.createTopics(ctx, refused, func(*topicJob) []topicconfig.Change { return nil }))
	for _, job := range jobs {
		job.err = explain(job.from, objections[job.Key()])
	}
}

// createTopics creates each job's bare topic with the configs that pick gives.
func (a *admitter) createTopics(ctx context.Context, jobs topicJobs, pick func(*topicJob) []topicconfig.Change) map[string]error {
	topics := lists.Map(jobs, func(job *topicJob) kmsg.CreateTopicsRequestTopic { return creation.With(job.bare, pick(job)...) })
	return creation.Topics(ctx, a.round.destination(), topics, a.round.mayWrite)
}

// addPartitions gives the copy of each of the source's topics as many partitions as that topic has.
func addPartitions(ctx context.Context, round Round, topics []cluster.Topic, destination cluster.Metadata) map[string]error {
	var growths []creation.Growth
	for _, from := range topics {
		if have := len(destination.Topics[from.Names.Key()].Logs); have < len(from.Logs) {
			growths = append(growths, creation.Growth{Topic: from.Names.Key(), From: int32(have), To: int32(len(from.Logs))})
		}
	}
	errs := creation.Partitions(ctx, round.destination(), growths, round.mayWrite)
	for _, from := range topics {
		if objection := errs[from.Names.Key()]; objection != nil {
			errs[from.Names.Key()] = explain(from, objection)
		}
	}
	return errs
}

// awaitTopics waits until a broker's metadata shows the new topics, and keeps that metadata for their IDs. Once some topics are shown, it
// leaves those that lag to a later round.
func (a *admitter) awaitTopics(ctx context.Context) error {
	names := a.jobs.keys()
	if len(names) == 0 {
		return nil
	}
	lags := func(job *topicJob) bool { return len(a.destination.Topics[job.Key()].Logs) < len(job.from.Logs) }
	waiting, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	var firstShown time.Time
	unreachable := cluster.ErrNoAnswer
	// The outcome is in firstShown and unreachable.
	_ = retry.Forever(waiting, func() error {
		described, err := a.round.describeDestination(waiting, names...)
		if err != nil {
			if waiting.Err() == nil {
				unreachable = err
			}
			return err
		}
		a.destination, unreachable = described, nil
		lagging := len(a.jobs.where(lags))
		if firstShown.IsZero() && lagging < len(names) {
			firstShown = time.Now()
		}
		if lagging > 0 && (firstShown.IsZero() || time.Since(firstShown) < showGrace) {
			return errNotShown
		}
		return nil
	}, nil)
	if err := cmp.Or(ctx.Err(), unreachable); err != nil {
		return err
	}
	for _, job := range a.jobs.where(lags) {
		job.err = errNotShown
	}
	// A round that admits a topic is followed by another at once. If it admits none, it must fail in order to be repeated soon.
	if !firstShown.IsZero() {
		a.postpone(errNotShown)
	}
	return nil
}
