package reporter

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const lease = 10 * time.Second

// rig is a host with caught-up partitions, and a reader that watches it.
type rig struct {
	t        *testing.T
	book     ledger.Book
	reporter *Reporter
	syncs    ledger.Report
	progress []lifecycle.Progress
	state    ledger.Snapshot
}

func newRig(t *testing.T, partitions int) *rig {
	book := ledger.Open(coordinator.NewMemoryStore(), "c").Book("m")
	r := &rig{t: t, book: book, reporter: New(book, "h", lease), progress: make([]lifecycle.Progress, partitions)}
	for i := range r.progress {
		r.progress[i].Partition, r.progress[i].State = int32(i), lifecycle.Mirroring
	}
	r.readEnds()
	return r
}

func (r *rig) must(_ any, err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) readEnds() {
	for i := range r.progress {
		r.progress[i].Source.At, r.progress[i].Destination.At = time.Now(), time.Now()
	}
}

// renew lets time pass, and renews the host's record.
func (r *rig) renew(after time.Duration) {
	time.Sleep(after)
	r.must(r.book.Hosts.Set(r.t.Context(), "h", ledger.Host{At: time.Now(), LeaseMillis: lease.Milliseconds(), Format: ledger.Format}))
	r.read()
}

func (r *rig) read() {
	var err error
	r.state, err = r.book.Read(r.t.Context(), r.state)
	r.must(nil, err)
}

// publish gives the pages that were written.
func (r *rig) publish() []int {
	r.read()
	before := r.state.Reports
	r.must(nil, r.reporter.Publish(r.t.Context(), r.syncs, r.progress, r.state))
	r.read()
	return slices.DeleteFunc([]int{0, 1, 2}, func(page int) bool {
		return r.state.Reports[ledger.ReportName("h", page)].Version == before[ledger.ReportName("h", page)].Version
	})
}

func (r *rig) reported(partition int32) ledger.Reported {
	return r.state.Reported(time.Now())[lifecycle.TopicPartition{Partition: partition}]
}

func TestWhichPagesAreWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, ctx := newRig(t, pagePartitions+1), t.Context()
		halfALease := func() { r.renew(lease / 2) }
		for _, step := range []struct {
			name    string
			change  func()
			written []int
		}{
			{"at first", func() {}, []int{0, 1, 2}},
			{"a figure is only read again", func() { r.progress[0].Source.At = time.Now().Add(1) }, nil},
			{"a partition moves", func() { r.progress[pagePartitions].Destination.Offset++ }, []int{2}},
			{"a sync begins", func() { r.syncs.Syncs = []lifecycle.SyncStatus{{Kind: lifecycle.SyncACLs, LastSuccess: time.Now()}} }, []int{0}},
			{"it succeeds again", func() {
				r.syncs.Syncs = []lifecycle.SyncStatus{{Kind: lifecycle.SyncACLs, LastSuccess: time.Now().Add(1)}}
			}, nil},
			{"half a lease passes", halfALease, []int{0}},
			{"a caught-up partition waits for an answer", func() { r.progress[0].WaitingFor = "an answer" }, nil},
			{"a figure goes stale", func() { r.progress[0].Source.Stale = true }, []int{1}},
			{"the wait ends", func() { r.progress[0].WaitingFor = "" }, []int{1}},
			{"a partition falls behind", func() { r.progress[pagePartitions].Source.Offset++ }, []int{2}},
			{"it stays behind", halfALease, []int{0, 2}},
			{"it catches up", func() { r.progress[pagePartitions].Position++ }, []int{2}},
			{"another host deletes a page", func() { r.must(nil, r.book.Reports.Drop(ctx, "h/1", nil)); halfALease() }, []int{0, 1}},
			{"a host of the first release joins", func() {
				r.must(r.book.Hosts.Set(ctx, "old", ledger.Host{LeaseMillis: time.Hour.Milliseconds()}))
				halfALease()
			}, []int{0, 1, 2}},
			{"a sync fails", func() { r.renew(lease / 4); r.syncs.Syncs = nil }, []int{0}},
			{"the old host leaves as the pages fall due", func() { r.must(nil, r.book.Hosts.Drop(ctx, "old", nil)); r.renew(lease / 4) }, []int{0}},
			{"a promotion shuts producers out", func() {
				r.must(r.book.Topics.Set(ctx, "t", ledger.Topic{State: lifecycle.Mirroring, ShutOut: []string{"User:app"}}))
				halfALease()
			}, []int{0, 1, 2}},
			{"it ends", func() { r.must(r.book.Topics.Set(ctx, "t", ledger.Topic{State: lifecycle.Mirroring})); halfALease() }, []int{0}},
			{"a page is left empty", func() { r.progress = r.progress[:pagePartitions] }, []int{2}},
			{"few partitions are left", func() { r.progress = r.progress[:fewPartitions] }, []int{1}},
			{"those are written again, and the empty page is not", halfALease, []int{0, 1}},
		} {
			step.change()
			if written := r.publish(); !slices.Equal(written, step.written) {
				t.Errorf("%s: pages %v were written, want %v", step.name, written, step.written)
			}
		}
	})
}

func TestAConfirmedPageIsCurrentOnlyWhileItsHostVouchesForIt(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"the host dies":            func(r *rig) { time.Sleep(lease); r.read() },
		"the host stops reporting": func(r *rig) { r.renew(lease / 2); r.renew(lease / 2) },
		"an earlier write lands late": func(r *rig) {
			r.must(r.book.Reports.Set(r.t.Context(), "h/1", r.state.Reports["h/1"].Value))
			r.read()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, pagePartitions)
				stale := lifecycle.Reading{At: time.Now(), Stale: true}
				for range 6 {
					r.renew(lease / 2)
					r.readEnds()
					r.progress[1].Destination.At, r.progress[2].Source = time.Now().Add(-time.Second), stale
					r.publish()
				}
				got := r.reported(1)
				if _, known := got.Lag(); !got.Current || !known || time.Since(got.Source.At) != 0 || time.Since(got.Destination.At) != time.Second {
					t.Errorf("after three leases: %+v", got)
				}
				if got := r.reported(2).Source; !got.Stale || !got.At.Equal(stale.At) {
					t.Errorf("a stale figure has become %+v", got)
				}
				end(r)
				if _, known := r.reported(1).Lag(); known || r.reported(1).Current {
					t.Errorf("in the end: %+v", r.reported(1))
				}
			})
		})
	}
}

func TestTheHistoryHasEachFailureAndItsEndOnce(t *testing.T) {
	book := ledger.Open(coordinator.NewMemoryStore(), "c").Book("m")
	reporter, sound := New(book, "h", time.Minute), lifecycle.Progress{State: lifecycle.Mirroring}
	failing := func(cause lifecycle.Cause) lifecycle.Progress {
		return lifecycle.Progress{State: lifecycle.Failed, Failure: &lifecycle.Failure{Cause: cause}}
	}
	refused, aligning := failing(lifecycle.ErrRefused), lifecycle.Progress{State: lifecycle.LogAlignment}
	for _, progress := range []lifecycle.Progress{sound, refused, aligning, refused, failing(lifecycle.ErrDiverged), sound, sound} {
		if err := reporter.Publish(t.Context(), ledger.Report{}, []lifecycle.Progress{progress}, ledger.Snapshot{}); err != nil {
			t.Fatal(err)
		}
	}
	rows, err := book.History.List(t.Context())
	var states []lifecycle.State
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		states = append(states, rows[name].Value.State)
	}
	if err != nil || !slices.Equal(states, []lifecycle.State{lifecycle.Failed, lifecycle.Failed, lifecycle.Mirroring}) {
		t.Errorf("the history has %v, %v", states, err)
	}
}

func TestADeadHostsFiguresKeepTheTimeOfTheirLastConfirmation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, pagePartitions)
		r.must(r.book.Topics.Set(t.Context(), r.progress[0].Topic, ledger.Topic{}))
		for range 6 {
			r.renew(lease / 2)
			r.readEnds()
			r.publish()
		}
		r.must(nil, r.book.Hosts.Drop(t.Context(), "h", nil))
		if r.read(); len(r.state.ObsoleteReports()) > 0 || time.Since(r.reported(1).Source.At) != 0 {
			t.Errorf("obsolete are %v, and the figure is %+v", r.state.ObsoleteReports(), r.reported(1).Source)
		}
		r.must(nil, r.book.Topics.Drop(t.Context(), r.progress[0].Topic, nil))
		if r.read(); len(r.state.ObsoleteReports()) != 2 {
			t.Errorf("once the topic has left, only %v are obsolete", r.state.ObsoleteReports())
		}
	})
}
