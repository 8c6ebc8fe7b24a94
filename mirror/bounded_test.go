package mirror_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func (r race) storedKeys(part string) (keys []string) {
	entries, err := r.store.List(r.t.Context(), "")
	mirrortest.Must(r.t, "list the store", err)
	for _, entry := range entries {
		if strings.Contains(entry.Key, part) {
			keys = append(keys, entry.Key)
		}
	}
	return keys
}

func (r race) book() ledger.Book {
	id, _, _ := strings.Cut(r.storedKeys("/definitions/")[0], "/")
	return ledger.Open(r.store, id).Book("dr")
}

func TestTheHistoryKeepsToItsRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRace(t)
		r.run(mirror.WithTopics("t"), mirror.WithHistoryRetention(2*time.Minute))
		ctx, admin := r.admin()
		_, err := admin.Pause(ctx, "dr")
		mirrortest.Must(t, "pause", err)
		time.Sleep(90 * time.Second)
		_, err = admin.Resume(ctx, "dr")
		mirrortest.Must(t, "resume", err)
		before, _ := admin.History(ctx, "dr")
		time.Sleep(time.Minute)
		after, err := admin.History(ctx, "dr")
		if err != nil || len(before) < 2 || len(after) != 1 || !after[0].At.Equal(before[len(before)-1].At) {
			t.Errorf("the history went from %+v to %+v (%v), and should keep only the resumption", before, after, err)
		}
	})
}

func TestWhatDeadHostsLeaveGoesButForWhatAStopNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRace(t)
		for range 3 {
			_, stop := r.run(mirror.WithTopics("t"))
			stop()
		}
		// A crash loop has left these, under a clock that is a year ahead.
		book, future := r.book(), time.Now().AddDate(1, 0, 0)
		for i := range 500 {
			id := rand.Text()
			_, err := book.Hosts.Set(t.Context(), id, ledger.Host{Slots: 1 << (i % 3), LeaseMillis: 10_000, At: future, Format: ledger.Format})
			mirrortest.Must(t, "store a host", err)
			_, err = book.Reports.Set(t.Context(), ledger.ReportName(id, 0), ledger.Report{At: future, Sequence: 1, ValidMillis: 10_000})
			mirrortest.Must(t, "store a report", err)
		}
		r.source.Close()
		r.run(mirror.WithTopics("t"))

		state, err := book.Read(t.Context(), ledger.Snapshot{})
		mirrortest.Must(t, "read the state", err)
		if len(state.Hosts) != 1 || len(state.Reports) > 4 || state.Control.Unanswered.Slots&7 != 7 {
			t.Errorf("%d hosts and %d pages are left, and the slots to fence are %b", len(state.Hosts), len(state.Reports), state.Control.Unanswered.Slots)
		}
		if last := state.Reported(time.Now())[mirror.TopicPartition{Topic: "t"}].Source; last.Offset != 1 || last.At.IsZero() {
			t.Errorf("the source's last known end is %+v", last)
		}
	})
}

// usedCluster gives a destination whose state topic has seen that many restarts and actions, and has been cleaned.
// Each stores and deletes what a real one does, with a retention for the history.
func usedCluster(t testing.TB, restarts int) (_ *brokermodel.Cluster, records int) {
	ctx, destination := t.Context(), brokermodel.New(brokermodel.Options{Name: "west", Brokers: 1})
	t.Cleanup(destination.Close)
	mirrortest.Must(t, "create the state topic",
		destination.CreateTopic(coordinator.DefaultTopic, 1, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1"}))
	site, store := mirrortest.NewSite(t, destination.ClientOpts("site")...), coordinator.NewTopicStore(destination.ClientOpts("host"))
	defer store.Close()
	metadata, err := site.Admin.BrokerMetadata(ctx)
	mirrortest.Must(t, "ask for the cluster's ID", err)
	state := ledger.Open(store, metadata.Cluster)
	book := state.Book("dr")
	mirrortest.Must(t, "restart and act", parallel.Each(make([]struct{}, restarts), func(struct{}) error {
		id := rand.Text()
		host, err := book.Hosts.Put(ctx, id, coordinator.Absent, ledger.Host{})
		if err != nil {
			return err
		}
		page, err := book.Reports.Put(ctx, ledger.ReportName(id, 0), coordinator.Absent, ledger.Report{})
		if err != nil {
			return err
		}
		return multierr.Combine(book.Record(ctx, mirror.Transition{}), book.Hosts.Delete(ctx, id, host.Version), book.Reports.Delete(ctx, ledger.ReportName(id, 0), page.Version))
	}))
	mirrortest.Must(t, "prune the history", book.PruneHistory(ctx, time.Now().Add(time.Second)))
	_, err = state.Definitions.Set(ctx, "dr", ledger.Definition{})
	mirrortest.Must(t, "register", err)
	log := brokermodel.TopicPartition{Topic: coordinator.DefaultTopic}
	// The first pass starts the tombstones' time, and the second removes them.
	for range 2 {
		destination.Compact(log)
		time.Sleep(5 * time.Millisecond)
	}
	return destination, len(destination.Uncommitted(log, 0))
}

func describeAfresh(t testing.TB, destination *brokermodel.Cluster) {
	admin, err := mirror.NewAdmin(mirror.Cluster(destination.ClientOpts("admin")...))
	mirrortest.Must(t, "make an admin", err)
	defer admin.Close()
	_, err = admin.Describe(t.Context(), "dr")
	mirrortest.Must(t, "describe", err)
}

func TestTheStateTopicDoesNotGrowWithRestartsAndActions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		destination, records := usedCluster(t, 2_000)
		if t.Logf("the topic holds %d records", records); records > 300 {
			t.Error("that is too many")
		}
		describeAfresh(t, destination)
	})
}

func BenchmarkDescribeAfterRestarts(b *testing.B) {
	for _, restarts := range []int{10, 1_000, 10_000} {
		b.Run(fmt.Sprint(restarts), func(b *testing.B) {
			destination, records := usedCluster(b, restarts)
			for b.Loop() {
				describeAfresh(b, destination)
			}
			b.ReportMetric(float64(records), "records")
		})
	}
}
