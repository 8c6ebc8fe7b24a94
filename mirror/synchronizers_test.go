package mirror_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
)

type contextSync func(context.Context, metasync.Round) (metasync.Report, error)

func (f contextSync) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	return f(ctx, round)
}

func assertTopics(t *testing.T, m *mirror.Mirror, want ...string) {
	t.Helper()
	if got := lists.Map(m.Status().Topics, func(topic mirror.TopicStatus) string { return topic.Topic }); !slices.Equal(got, want) {
		t.Errorf("the topics are %q, want %q", got, want)
	}
}

func TestAWrappedSynchronizerKeepsTheOptionsAndItsPartInTheCheck(t *testing.T) {
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	a.CreateFilled("dr-orders", 1, 3)
	a.CreateFilled("other", 1, 3)
	var rounds atomic.Int64
	counting := func(inner metasync.Synchronizer) metasync.Synchronizer {
		return contextSync(func(ctx context.Context, round metasync.Round) (metasync.Report, error) {
			rounds.Add(1)
			return inner.Sync(ctx, round)
		})
	}
	options := append(mirrortest.Options("dr"), mirror.WithSyncWrapper(mirror.SyncTopics, counting), mirror.WithTopicPrefix("east."))
	m, err := mirror.New("dr", a.Cluster(), b.Cluster(), options...)
	mirrortest.Must(t, "make the mirror", err)

	found, err := m.Check(t.Context())
	unchecked := slices.ContainsFunc(found.Findings, func(f mirror.Finding) bool { return f.Aspect == mirror.AspectUnchecked })
	if err != nil || unchecked || len(found.Topics) != 1 || found.Topics[0].Topic != "east.dr-orders" || rounds.Load() != 0 {
		t.Errorf("the check finds %+v and %v, after %d rounds", found, err, rounds.Load())
	}
	host := mirrortest.Start(t, "dr", a, b, options...)
	mirrortest.Must(t, "catch up", host.WaitCaughtUp(t.Context()))
	if assertTopics(t, host.Mirror, "east.dr-orders"); rounds.Load() == 0 {
		t.Error("the wrapper was never called")
	}
	if _, err := mirror.New("dr", a.Cluster(), b.Cluster(), mirror.WithSyncWrapper("grups", counting)); !errors.Is(err, mirror.ErrInvalid) {
		t.Errorf("a misspelt kind gives %v", err)
	}
}

func TestAReplacedSyncOfTopicsAdmitsWhatItChooses(t *testing.T) {
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	for _, topic := range []string{"a.b", "axb", "later", "secret"} {
		a.CreateFilled(topic, 1, 3)
	}
	var catalogue atomic.Pointer[[]string]
	catalogue.Store(&[]string{"a.b", "secret"})
	chooser := contextSync(func(ctx context.Context, round metasync.Round) (metasync.Report, error) {
		return round.Admit(ctx, *catalogue.Load()...)
	})
	idle := contextSync(func(context.Context, metasync.Round) (metasync.Report, error) { return metasync.Report{}, nil })
	m, err := mirror.New("dr", a.Cluster(), b.Cluster(), mirror.WithTopics(".*"), mirror.WithoutTopics("secret"),
		mirror.WithSynchronizer(mirror.SyncTopics, time.Hour, chooser), mirror.WithSynchronizer(mirror.SyncConfigs, time.Hour, idle))
	mirrortest.Must(t, "make the mirror", err)
	if found, err := m.Check(t.Context(), mirror.OnTopics("later")); err != nil || !found.OK() || len(found.Topics) != 1 {
		t.Errorf("the check finds %+v and %v", found, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), mirrortest.Patience)
	done := make(chan error)
	go func() { done <- m.Run(ctx) }()
	defer func() { cancel(); <-done }()

	mirrortest.Must(t, "catch up", m.WaitCaughtUp(ctx))
	assertTopics(t, m, "a.b")
	catalogue.Store(&[]string{"later"})
	mirrortest.Must(t, "catch up again", m.WaitCaughtUp(ctx))
	assertTopics(t, m, "a.b", "later")
	mirrortest.AssertIdentical(t, a, b, "later")
}

func TestStatusNamesTheTopicsThatAdmitCannotTake(t *testing.T) {
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	a.CreateFilled("orders", 1, 3)
	a.CreateFilled("secret", 1, 3)
	chooser := contextSync(func(ctx context.Context, round metasync.Round) (metasync.Report, error) {
		return round.Admit(ctx, "orders", "refunds", "secret", "refunds")
	})
	host := mirrortest.Start(t, "dr", a, b, mirror.WithTopicPrefix("east."), mirror.WithoutTopics("secret"),
		mirror.WithSynchronizer(mirror.SyncTopics, 50*time.Millisecond, chooser))
	awaitSkipped := func(subjects ...string) {
		t.Helper()
		host.AwaitSync(mirror.SyncTopics, "to skip "+strings.Join(subjects, " and "), func(s mirror.SyncStatus) bool {
			return slices.Equal(lists.Map(s.Skipped, func(skipped mirror.Skipped) string { return skipped.Subject }), subjects)
		})
	}
	awaitSkipped("topic refunds", "topic secret")
	host.AwaitSkipped(mirror.SyncTopics, "refunds", "the source has no topic of this name")
	host.AwaitSkipped(mirror.SyncTopics, "secret", "topics.exclude leaves it out")

	a.CreateFilled("refunds", 1, 3)
	awaitSkipped("topic secret")
	mirrortest.Must(t, "catch up", host.WaitCaughtUp(t.Context()))
	assertTopics(t, host.Mirror, "east.orders", "east.refunds")
}

func TestFiltersChangeWhileAMirrorRuns(t *testing.T) {
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	for _, topic := range []string{"dr", "new"} {
		a.CreateFilled(topic, 1, 3)
		a.Commit("group", topic, 2)
	}
	host := mirrortest.StartSyncing(t, "dr", a, b)
	mirrortest.Must(t, "sync", host.WaitSynced(t.Context()))
	for _, bad := range []mirror.Option{mirror.WithTopics("("), mirror.WithTopicPrefix("east."), nil} {
		if err := host.SetFilters(mirror.WithTopics(".*"), bad); !errors.Is(err, mirror.ErrInvalid) {
			t.Errorf("a bad option gives %v", err)
		}
	}
	mirrortest.Must(t, "sync", host.WaitSynced(t.Context()))
	if assertTopics(t, host.Mirror, "dr"); len(b.Commits("group", "dr")) > 0 {
		t.Error("a group that is not selected has followed")
	}

	mirrortest.Must(t, "widen the filters", host.SetFilters(mirror.WithTopics(".*"), mirror.WithGroups("group")))
	mirrortest.Must(t, "sync", host.WaitSynced(t.Context()))
	mirrortest.AssertIdentical(t, a, b, "new")
	mirrortest.AssertOffsets(t, "the commits", b.Committed("group", "new"), 2)

	for _, step := range []struct {
		excluded []string
		want     mirror.State
	}{{[]string{"dr"}, mirror.Paused}, {nil, mirror.Mirroring}} {
		mirrortest.Must(t, "change the exclusions", host.SetFilters(mirror.WithoutTopics(step.excluded...)))
		host.AwaitPartition("dr", 0, "to be "+string(step.want), func(p mirror.PartitionStatus) bool { return p.State == step.want })
	}
}
