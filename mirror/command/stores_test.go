//go:build linux

package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/storeserver"
)

// East's state is in etcd and west's in PostgreSQL, so the failback must look in both.
func TestFailoverAndFailbackOnOtherStores(t *testing.T) {
	t.Parallel()
	postgres := strings.Replace(storeserver.Postgres(t), "test@", "test:s3cret@", 1)
	etcd := "etcd://" + storeserver.StartEtcd(t, "http").Address
	east, west := mirrortest.FakeSite(t, kfake.ClusterID("east")), mirrortest.FakeSite(t, kfake.ClusterID("west"))
	east.CreateTopic("orders", 1)
	east.Write("orders", 0, mirrortest.Records(0, 5)...)
	on := func(site *mirrortest.Site, args ...string) *process {
		return start(t, append(args, "--bootstrap-server", address(site))...)
	}
	from := func(site *mirrortest.Site) string { return writeFile(t, "bootstrap.servers="+address(site)) }

	host := on(west, "--run", "--mirror", "dr", "--mirror-config", from(east), "--store", postgres, "--source-store", "topic")
	west.AwaitEnd("orders", 0, 5)
	on(west, "--stop", "--mirror", "dr").wait(exitFailed).expectNotes(`unknown mirror "dr"`, coordinator.DefaultTopic, `cluster "west"`, "give --store")
	on(west, "--list").wait(exitDone).expectTable(listHead).expectNotes("no mirror", "give --store")
	wrong := on(west, "--stop", "--mirror", "other", "--store", postgres).wait(exitFailed).expectNotes("the store is postgres://127.0.0.1:")
	on(west, "--stop", "--mirror", "dr", "--store", postgres).wait(exitDone)
	host.stop(os.Interrupt)

	west.Write("orders", 0, mirrortest.Records(5, 2)...)
	back := on(east, "--run", "--mirror", "dr", "--mirror-config", from(west), "--store", etcd, "--source-store", postgres)
	east.AwaitEnd("orders", 0, 7)
	mirrortest.AssertIdentical(t, west, east, "orders")
	on(east, "--describe", "--store", etcd).wait(exitDone).expectOutput("orders")
	back.stop(os.Interrupt)
	for _, p := range []*process{host, wrong, back} {
		if strings.Contains(p.stdout.String()+p.stderr.String(), "s3cret") {
			t.Errorf("the password is in\n%s%s", &p.stdout, &p.stderr)
		}
	}
	if east.HasTopic(coordinator.DefaultTopic) || west.HasTopic(coordinator.DefaultTopic) {
		t.Error("some state is in Kafka")
	}
}

type closingStore struct {
	coordinator.Store
	closed int
}

func (s *closingStore) Close() error { s.closed++; return nil }

func TestACommandAroundAStoreOfOnesOwn(t *testing.T) {
	t.Parallel()
	source, destination := mirrortest.FakeSite(t, kfake.ClusterID("east")), mirrortest.FakeSite(t)
	store := &closingStore{Store: coordinator.NewMemoryStore()}
	open := func(_ context.Context, url string) (*closingStore, error) {
		if url != "mine://up" {
			return nil, fmt.Errorf("cannot reach %s with s3/cret", url)
		}
		return store, nil
	}
	call := func(status int, want string, args ...string) {
		t.Helper()
		var output bytes.Buffer
		got := Run(t.Context(), append(args, "--bootstrap-server", address(destination)), nil, &output, &output, WithStore("mine", open), WithDefaultStore("mine://up"))
		if got != status || !strings.Contains(output.String(), want) || strings.Contains(output.String(), "cret") {
			t.Errorf("%q ends with %d, want %d and %q:\n%s", args, got, status, want, &output)
		}
	}
	call(exitDone, "", "--create", "--mirror", "dr", "--mirror-config", writeFile(t, "bootstrap.servers="+address(source)))
	call(exitDone, "east", "--list")
	call(exitDone, "east", "--list", "--source-store", "mine://lost-with-the-source")
	if store.closed != 3 {
		t.Errorf("three calls have closed the store %d times", store.closed)
	}
	call(exitFailed, "looked in the topic "+coordinator.DefaultTopic, "--list", "--mirror", "dr", "--store", "topic")
	call(exitFailed, "opening --store mine://down: cannot reach mine://down with xxxxx", "--list", "--json", "--store", "mine://u:s3%2Fcret@down")
	call(exitUsage, "this program knows mine://..., topic", "--list", "--store", "other://u:s3cret@a")
	call(exitUsage, "percent-encoded", "--list", "--store", "mine://u:1/s3cret@a")
	call(exitUsage, "--store is empty", "--list", "--store", "")
	call(exitUsage, "unexpected argument", "--list", "mine://u:s3cret@a")
	call(exitDone, "mine://..., topic", "--help")
}

func TestAURLIsShownWithoutItsSecrets(t *testing.T) {
	for url, want := range map[storeURL]string{
		"postgres://u:s3cret@db:5432/state?sslmode=require": "postgres://db:5432/state",
		"postgres://db/state?user=a%40b&password=s3cret":    "postgres://db/state",
		"postgres://u:p@s3cret?x@db/state":                  "a malformed URL",
		"postgres://u:12/s3cret?c@db/state":                 "a malformed URL",
		"ETCD://u:s3@cret@a:1,[::1]:2":                      "etcd://a:1,[::1]:2",
		"etcd://u:s3cret":                                   "etcd://...",
		"mine://host=a;password=s3cret":                     "mine://...",
		"postgres://u:1?s3cret@db":                          "a malformed URL",
		"postgres://u:1#s3cret@db":                          "a malformed URL",
		"host=db password=s3cret":                           "a malformed URL",
	} {
		if hidden := url.hide(errors.New("at " + string(url))).Error(); url.String() != want || hidden != "at "+want {
			t.Errorf("%s is shown as %s, and in an error as %s", string(url), url, hidden)
		}
	}
}

func TestAStoreThatWasDownIsOpenedLater(t *testing.T) {
	down := errors.New("down")
	late := newLateStore(func(context.Context) (coordinator.Store, error) { return coordinator.NewMemoryStore(), down })
	if _, err := late.List(t.Context(), ""); err == nil || late.ListsChangesOf(late) {
		t.Errorf("a store that is down gives %v", err)
	}
	down = nil
	if _, err := late.Swap(t.Context(), "key", coordinator.Absent, nil); err != nil || !late.ListsChangesOf(late) {
		t.Fatalf("a store that is back gives %v", err)
	}
	if changes, err := late.ListChanges(t.Context(), "", ""); err != nil || len(changes.Entries) != 1 {
		t.Errorf("its changes are %+v, %v", changes, err)
	}
}
