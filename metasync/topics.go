package metasync

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/failure"
	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/parallel"
)

// NewTopics gives the synchronizer of [KindTopics]. A topic is copied only once this has made it ready.
func NewTopics(rules TopicRules) (Synchronizer, error) {
	compiled, err := rules.compile()
	if err != nil {
		return nil, err
	}
	return &topics{rules: compiled}, nil
}

type topics struct {
	rules   topicRules
	applier configApplier
}

// topicWork is what one round has to do, by topic name.
type topicWork struct {
	// admit are not ready yet, grow have more partitions on the source, and translate
	// were added to topics.translated. forget never became ready and are not wanted any more.
	admit, grow, translate, forget []string
}

func (r topicRules) wants(source cluster.Metadata, name string) bool {
	topic, listed := source.Topics[name]
	return listed && !topic.Internal && name != coordinator.DefaultTopic && r.selected.Match(name)
}

func (r topicRules) work(source cluster.Metadata, records map[string]ledger.Row[ledger.Topic]) topicWork {
	var work topicWork
	for _, name := range slices.Sorted(maps.Keys(source.Topics)) {
		from, row := source.Topics[name], records[name]
		switch topic := row.Value; {
		case from.Err != nil || len(from.Logs) == 0 || row.Err != nil:
		case row.Exists() && topic.State != lifecycle.Mirroring:
		case !topic.Ready && r.wants(source, name):
			work.admit = append(work.admit, name)
		case topic.Ready && !topic.SourceID.Replaced(from.ID):
			if len(from.Logs) > int(topic.Partitions) {
				work.grow = append(work.grow, name)
			}
			if !topic.Translated && r.translated.Match(name) {
				work.translate = append(work.translate, name)
			}
		}
	}
	for name, row := range records {
		if row.Value.State == lifecycle.Mirroring && !row.Value.Ready && !r.wants(source, name) {
			work.forget = append(work.forget, name)
		}
	}
	return work
}

func (t *topics) Sync(ctx context.Context, round Round) (Report, error) {
	records, err := round.book().Topics.List(ctx)
	if err != nil || ledger.Dormant(records) {
		return Report{}, err
	}
	source, err := round.describeWholeSource(ctx)
	if err != nil {
		return Report{}, err
	}
	work := t.rules.work(source, records)
	report := Report{Changes: len(work.forget) + len(work.translate)}
	return report, multierr.Combine(
		parallel.Each(work.forget, func(name string) error {
			if err := round.mayWrite(); err != nil {
				return err
			}
			return about(name, round.book().Topics.Delete(ctx, name, records[name].Version))
		}),
		parallel.Each(work.translate, func(name string) error {
			_, err := round.updateTopic(ctx, name, func(topic *ledger.Topic) { topic.Translated = true })
			return about(name, err)
		}),
		growTopics(ctx, round, work.grow, source, records, &report),
		t.admit(ctx, round, work.admit, source, records, &report),
	)
}

// growTopics adds partitions on the destination first, and only then to the record from which hosts take their work.
func growTopics(ctx context.Context, round Round, names []string, source cluster.Metadata, records map[string]ledger.Row[ledger.Topic], report *Report) error {
	if len(names) == 0 {
		return nil
	}
	destination, err := round.describeDestination(ctx, names...)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !intact(name, records[name].Value, source, destination) })
	errs := addPartitions(ctx, round, names, source, destination)
	report.Changes += len(names)
	return parallel.Each(names, func(name string) error {
		err := errs[name]
		if err == nil {
			_, err = round.updateTopic(ctx, name, func(topic *ledger.Topic) { topic.Partitions = int32(len(source.Topics[name].Logs)) })
		}
		return about(name, err)
	})
}

// admit takes topics through the checks and their creation. One that needs a person is
// stored as failed, and tried again in the next round.
func (t *topics) admit(ctx context.Context, round Round, names []string, source cluster.Metadata, records map[string]ledger.Row[ledger.Topic], report *Report) error {
	if len(names) == 0 {
		return nil
	}
	a := &admission{round: round, rules: t.rules, applier: &t.applier, source: source, report: report}
	for _, name := range names {
		a.jobs = append(a.jobs, &topicJob{name: name, stored: records[name].Value.Settings, settings: ledger.Settings{Owned: records[name].Value.Settings.Owned}})
	}
	if err := a.run(ctx); err != nil {
		return err
	}
	for _, job := range a.jobs {
		if errors.Is(job.err, kerr.TopicAuthorizationFailed) {
			job.err = failure.Unauthorized(failure.Whole(job.name), lifecycle.None, job.err)
		}
		if failed, ok := errors.AsType[*lifecycle.Failure](job.err); ok {
			report.skip("topic "+job.name, failed.Error())
		}
	}
	report.Changes += len(namesOf(a.jobs))
	return parallel.Each(a.jobs, func(job *topicJob) error {
		failed, ok := errors.AsType[*lifecycle.Failure](job.err)
		if !ok {
			return about(job.name, job.err)
		}
		if before := records[job.name].Value.Failure; before == nil || *before != *failed {
			round.Logger.Error("topic failed", "topic", job.name, "error", failed)
		}
		_, err := round.updateTopic(ctx, job.name, func(topic *ledger.Topic) { topic.Failure = failed })
		return about(job.name, err)
	})
}
