package mirror_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// refusingStore fails its listings once err is set.
type refusingStore struct {
	coordinator.Store
	err atomic.Pointer[error]
}

func (r *refusingStore) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	if err := r.err.Load(); err != nil {
		return nil, *err
	}
	return r.Store.List(ctx, prefix)
}

func TestNoTopicIsRenamedWhileALoopCannotBeRuledOut(t *testing.T) {
	a, b, hidden := mirrortest.FakeSite(t), mirrortest.FakeSite(t), &refusingStore{Store: coordinator.NewMemoryStore()}
	a.CreateFilled("dr", 1, 3)
	hidden.err.Store(new(error(kerr.TopicAuthorizationFailed)))

	failure := mirrortest.Start(t, "dr", a, b, mirror.WithTopicPrefix("a."), mirror.WithSourceStore(hidden)).AwaitFailure("a.dr", 0, mirror.ErrRefused)

	if !strings.Contains(failure.Detail, "loop cannot be ruled out") || b.HasTopic("a.dr") {
		t.Errorf("the failure is %v", failure)
	}
}

func TestALoopBetweenMirrorsWithSeparateStoresEnds(t *testing.T) {
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	a.CreateFilled("x", 1, 3)
	half := func(prefix string, from, to *mirrortest.Site) *mirrortest.Host {
		return mirrortest.Start(t, prefix, from, to, mirror.WithStore(coordinator.NewMemoryStore()), mirror.WithTopics(".*x"), mirror.WithTopicPrefix(prefix+"."))
	}
	half("b", b, a)

	failure := half("a", a, b).AwaitFailure("a.b.a.x", 0, mirror.ErrLoop)

	if !strings.Contains(failure.Remedy, "this topic is b.a.x") {
		t.Errorf("the failure is %v", failure)
	}
}

func TestAPrefixMendsAConflictOfATopicThatWasStartedByName(t *testing.T) {
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	a.CreateFilled("x", 1, 3)
	a.CreateFilled("dr", 1, 3)
	b.CreateFilled("x", 1, 7)
	host := mirrortest.Start(t, "dr", a, b)
	host.AwaitCaughtUp("dr")
	admin, err := mirror.NewAdmin(b.Cluster())
	mirrortest.Must(t, "make an admin", err)
	defer admin.Close()
	if _, err := admin.Start(t.Context(), "dr", mirror.OnTopics("x")); !errors.Is(err, mirror.ErrTopicConflict) {
		t.Fatalf("the start gives %v", err)
	}
	host.Stop()

	mirrortest.Start(t, "dr", a, b, mirror.WithTopicPrefix("a."))

	b.AwaitEnd("a.x", 0, 3)
}

func TestAFaultOfTheSourcesStoreHoldsUpOnlyNewTopics(t *testing.T) {
	a, b, store := mirrortest.FakeSite(t), mirrortest.FakeSite(t), &refusingStore{Store: coordinator.NewMemoryStore()}
	a.CreateFilled("dr", 1, 3)
	host := mirrortest.Start(t, "dr", a, b, mirror.WithSourceStore(store))
	host.AwaitCaughtUp("dr")
	store.err.Store(new(errors.New("the store is down")))
	a.CreateFilled("dr-new", 1, 3)
	host.AwaitSyncError(mirror.SyncTopics, "the store is down")

	a.GrowTopic("dr", 2)

	b.AwaitPartitions("dr", 2)
}
