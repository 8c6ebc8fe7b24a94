package pooltest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/fetch"
)

func TestTheBuiltInPoolPasses(t *testing.T) {
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if err := check.run(t.Context(), fetch.NewPool); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

// fault makes the built-in pool break one rule. Its functions may be nil.
type fault struct {
	config   func(*fetch.Config)
	task     func(fetch.Config, *fetch.Task)
	release  func(context.Context, fetch.Pool, []lifecycle.TopicPartition) error
	progress func(*lifecycle.Progress)
}

type faultyPool struct {
	fetch.Pool
	fault
	given fetch.Config
}

func (f fault) factory(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
	if f.config != nil {
		f.config(&config)
	}
	pool, err := fetch.NewPool(ctx, config)
	return faultyPool{pool, f, config}, err
}

func (p faultyPool) Assign(tasks []fetch.Task) {
	for i := 0; i < len(tasks) && p.task != nil; i++ {
		p.task(p.given, &tasks[i])
	}
	p.Pool.Assign(tasks)
}

func (p faultyPool) Release(ctx context.Context, partitions []lifecycle.TopicPartition) error {
	if p.release != nil {
		return p.release(ctx, p.Pool, partitions)
	}
	return p.Pool.Release(ctx, partitions)
}

func (p faultyPool) Progress() []lifecycle.Progress {
	all := p.Pool.Progress()
	for i := 0; i < len(all) && p.progress != nil; i++ {
		p.progress(&all[i])
	}
	return all
}

// copyFirstRecordAgain does what a pool does that resumes too early.
func copyFirstRecordAgain(config fetch.Config, task *fetch.Task) {
	ctx := context.Background()
	producer, _ := kgo.NewClient(config.Destination...)
	defer producer.Close()
	if ends, _ := kadm.NewClient(producer).ListEndOffsets(ctx, task.Topic); ends[task.Topic][0].Offset == 0 {
		return
	}
	consumer, _ := kgo.NewClient(append(slices.Clone(config.Source), kgo.ConsumeTopics(task.SourceTopic))...)
	defer consumer.Close()
	first := consumer.PollFetches(ctx).Records()[0]
	first.Topic = task.Topic
	producer.ProduceSync(ctx, first)
}

func TestFaultyPoolsAreCaught(t *testing.T) {
	for name, test := range map[string]struct {
		fault
		check, want string
	}{
		"duplicates after a restart": {fault{task: copyFirstRecordAgain}, "restart", `key "key-1"`},
		"releases at once": {
			fault{release: func(context.Context, fetch.Pool, []lifecycle.TopicPartition) error { return nil }}, "release", "while a write was in flight",
		},
		"writes after Release": {fault{release: func(ctx context.Context, _ fetch.Pool, _ []lifecycle.TopicPartition) error {
			if deadline, _ := ctx.Deadline(); time.Until(deadline) < watchFor {
				return context.DeadlineExceeded
			}
			return nil
		}}, "release", "nothing may be written after Release"},
		"claims no lag": {fault{progress: func(p *lifecycle.Progress) { p.Source.Offset = p.Position }}, "lag", "the lag of an open transaction"},
		"hides a failure": {
			fault{progress: func(p *lifecycle.Progress) { p.State, p.Failure = lifecycle.Mirroring, nil }}, "foreign write", "the state FAILED",
		},
		"ignores masks": {
			fault{config: func(c *fetch.Config) { c.Masks = nil }, task: func(_ fetch.Config, t *fetch.Task) { t.MaskVersion = "" }}, "mask", "as its mask leaves it",
		},
		"ignores the lease":         {fault{config: func(c *fetch.Config) { c.Held = func() bool { return true } }}, "lost lease", "Config.Held is false"},
		"ignores the source's name": {fault{task: func(_ fetch.Config, t *fetch.Task) { t.SourceTopic = "" }}, "records", "waited in vain"},
		"records nothing":           {fault{config: func(c *fetch.Config) { c.Store = coordinator.NewMemoryStore() }}, "records", "has not recorded"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				check := checks[slices.IndexFunc(checks, func(c check) bool { return c.name == test.check })]
				if err := check.run(t.Context(), test.factory); err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want an error with %q", err, test.want)
				}
			})
		})
	}
}

func TestCheckGivesTheFirstBrokenRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := Check(t.Context(), fault{task: copyFirstRecordAgain}.factory); err == nil || !strings.HasPrefix(err.Error(), "records: ") {
			t.Errorf("got %v", err)
		}
	})
}
