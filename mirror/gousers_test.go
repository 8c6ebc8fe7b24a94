package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

func TestRemediesNameGoUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a")
	west.Write("orders", "its own")
	host := testkit.Start(t, "dr", east, west)
	const goName = "WithoutTopics for topics.exclude"

	failure, failed := errors.AsType[*mirror.Failure](host.WaitCaughtUp(t.Context()))
	if !failed || !strings.Contains(failure.Remedy, goName) {
		t.Errorf("the wait ended with %v", failure)
	}
	if err := host.Status().Partitions[0].Err(); !errors.Is(err, mirror.ErrTopicConflict) || !strings.Contains(err.Error(), goName) {
		t.Errorf("the status has %v", err)
	}
	if checked, err := host.Check(t.Context()); err != nil || !strings.Contains(fmt.Sprint(checked.Topics), goName) {
		t.Errorf("the check found %v, %v", checked, err)
	}
	host.End()
	for admin, want := range map[*mirror.Admin]bool{west.Admin(): true, west.Admin(mirror.WithoutGoNames()): false} {
		status, err := admin.Describe(t.Context(), "dr")
		if err != nil {
			t.Fatal(err)
		}
		if remedy := status.Partitions[0].Failure.Remedy; strings.Contains(remedy, "in Go") != want || !strings.Contains(remedy, "topics.exclude") {
			t.Errorf("with Go names %t, the remedy is %s", want, remedy)
		}
		if _, err := admin.Promote(t.Context(), "dr", east.Config()); err == nil || strings.Contains(err.Error(), "[in Go: ") != want {
			t.Errorf("with Go names %t, a promotion ends with %v", want, err)
		}
	}
}

var errRegistryDown = errors.New("the registry is down")

type failsUntilMended struct{ mended *atomic.Bool }

func (f failsUntilMended) Sync(context.Context, metasync.Round) (metasync.Report, error) {
	if f.mended.Load() {
		return metasync.Report{}, nil
	}
	return metasync.Report{}, fmt.Errorf("syncing: %w", errRegistryDown)
}

func TestFaultsComeAsErrors(t *testing.T) {
	t.Parallel()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a")
	fault := east.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "orders", Err: kerr.UnknownServerError, Count: -1})
	var mended atomic.Bool
	host := testkit.Start(t, "dr", east, west, mirror.WithSynchronizer("registry", 50*time.Millisecond, failsUntilMended{&mended}))
	errorsOf := func(status mirror.Status) (partition, sync error) {
		if i := slices.IndexFunc(status.Syncs, func(s mirror.SyncStatus) bool { return s.Kind == "registry" }); i >= 0 && len(status.Partitions) > 0 {
			return status.Partitions[0].Err(), status.Syncs[i].Err()
		}
		return nil, nil
	}
	await := func(status func() mirror.Status, wanted func(partition, sync error) bool) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if partition, sync := errorsOf(status()); !wanted(partition, sync) {
				return errors.Join(errors.New("the errors are others"), partition, sync)
			}
			return nil
		})
	}
	await(host.Status, func(partition, sync error) bool {
		return errors.Is(partition, kerr.UnknownServerError) && errors.Is(sync, errRegistryDown)
	})
	// Any other reader has the texts alone.
	admin := west.Admin()
	await(func() mirror.Status { status, _ := admin.Describe(t.Context(), "dr"); return status }, func(partition, sync error) bool {
		return strings.Contains(fmt.Sprint(partition), "UNKNOWN_SERVER_ERROR") && fmt.Sprint(sync) == "syncing: the registry is down" && !errors.Is(sync, errRegistryDown)
	})

	fault.Remove()
	mended.Store(true)
	host.Sync()
	await(host.Status, func(partition, sync error) bool { return partition == nil && sync == nil })
	if totals := host.Totals(); totals.CopyErrors == 0 || totals.Topics["orders"].CopyErrors != totals.CopyErrors {
		t.Errorf("the totals are %+v", totals)
	}
	if err := host.Status().Err(); err != nil {
		t.Errorf("a sound host has %v", err)
	}
	host.End()
	if err := host.Status().Err(); !errors.Is(err, mirror.ErrNotRunning) {
		t.Errorf("after its run the host has %v", err)
	}
}

func recordsIn(written map[fetch.Route]mirror.Volume) (records int64) {
	for _, volume := range written {
		records += volume.Records
	}
	return records
}

func TestTotalsHaveEachTopicWhileItIsMirrored(t *testing.T) {
	t.Parallel()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	east.Write("payments", "d")
	host := testkit.Start(t, "dr", east, west, mirror.WithTopicPrefix("east."))
	await := func(want string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			totals, byTopic := host.Totals(), make(map[string]int64)
			for name, topic := range totals.Topics {
				byTopic[name] = recordsIn(topic.Written)
				clear(topic.Written) // The caller owns them.
			}
			if got := fmt.Sprint(recordsIn(totals.Written), byTopic); got != want {
				return fmt.Errorf("the totals are %s, want %s", got, want)
			}
			return nil
		})
	}
	host.Sync()
	await("4 map[east.orders:3 east.payments:1]")

	admin := west.Admin()
	if _, err := admin.Stop(t.Context(), "dr", mirror.OnTopics("east.payments")); err != nil {
		t.Fatal(err)
	}
	await("4 map[east.orders:3 east.payments:1]")
	if _, err := admin.Delete(t.Context(), "dr", mirror.OnTopics("east.payments")); err != nil {
		t.Fatal(err)
	}
	await("4 map[east.orders:3]")
}

func TestAWrappedPoolThatDropsTheTopicsHooksIsStillCounted(t *testing.T) {
	t.Parallel()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b")
	host := testkit.Start(t, "dr", east, west, mirror.WithPool(func(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
		config.Observer = fetch.Observer{Wrote: config.Observer.Wrote}
		return fetch.NewPool(ctx, config)
	}))
	host.Sync()
	if totals := host.Totals(); recordsIn(totals.Written) != 2 || len(totals.Topics) != 0 {
		t.Errorf("the totals are %+v", totals)
	}
}
