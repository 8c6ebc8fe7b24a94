// Package reporter stores a host's status for other processes to read, and adds its partitions' failures to the history.
package reporter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const (
	// pagePartitions keeps a page under a store's size limit even if every partition has failed.
	pagePartitions = 250
	// fewPartitions is how many a host can write again and again at little cost, so that the first release's command can still follow them.
	fewPartitions = 50
)

// Reporter writes one host's status in pages. Page 0 has the syncs, and confirms the other pages, which have the partitions.
type Reporter struct {
	book    ledger.Book
	host    string
	lease   time.Duration
	written []ledger.Row[ledger.Report]
	// failed holds the cause that the history last gave for each partition.
	failed map[lifecycle.TopicPartition]lifecycle.Cause
}

// New takes the host's ID, and the length of its lease, for which a page counts as current.
func New(book ledger.Book, host string, lease time.Duration) *Reporter {
	return &Reporter{book: book, host: host, lease: lease, failed: make(map[lifecycle.TopicPartition]lifecycle.Cause)}
}

// Publish writes the pages that have news. It keeps the others current twice a lease: by writing page 0, which confirms them,
// or else by writing them too. State is the host's latest read of the store. The reporter keeps none of the slice of progress.
func (r *Reporter) Publish(ctx context.Context, syncs ledger.Report, progress []lifecycle.Progress, state ledger.Snapshot) error {
	pages := slices.Collect(slices.Chunk(progress, pagePartitions))
	// A page that is not needed any more is emptied, or it would go on vouching for its partitions.
	pages = append(pages, make([][]lifecycle.Progress, max(0, len(r.written)-1-len(pages)))...)
	r.written = append(r.written, make([]ledger.Row[ledger.Report], 1+len(pages)-len(r.written))...)
	sequence, confirming := state.NextSequence(), len(progress) > fewPartitions && state.HostsAreCurrent() && !shuttingOut(state)
	var failed error
	for i, partitions := range pages {
		number, last := i+1, r.written[i+1]
		news := !last.Exists() || !sameProgress(partitions, last.Value.Partitions)
		// The store may have another version after a write with an unknown outcome, or none if another host took this one for dead.
		intact := state.Reports[ledger.ReportName(r.host, number)].Version == last.Version
		switch {
		case !news && intact && len(partitions) == 0:
			// An empty page has nothing to keep current.
		case !news && confirming && intact && !lagging(partitions):
			syncs.Confirmed.Add(number, last.Version, partitions)
		case failed == nil && (news || r.due(number)):
			failed = r.write(ctx, number, ledger.Report{Partitions: slices.Clone(partitions), Sequence: sequence})
		}
	}
	// Page 0 goes last, since it ends the confirmation of the pages that were replaced.
	if syncs.Sequence = sequence; r.due(0) || !sameSyncs(syncs, r.written[0].Value) || r.awaitsConfirmation(syncs.Confirmed) {
		failed = cmp.Or(failed, r.write(ctx, 0, syncs))
	}
	if failed != nil {
		return failed
	}
	return r.recordFailures(ctx, progress)
}

// shuttingOut reports whether a promotion keeps the source's producers waiting. If it is the first release's, it goes on only with fresh pages.
func shuttingOut(state ledger.Snapshot) bool {
	for _, topic := range state.Topics {
		if len(topic.Value.ShutOut) > 0 && !topic.Value.Ended() {
			return true
		}
	}
	return false
}

func (r *Reporter) due(page int) bool { return time.Since(r.written[page].Value.At) >= r.lease/2 }

// awaitsConfirmation reports whether a page that is due rests on a confirmation that the stored page 0 lacks.
func (r *Reporter) awaitsConfirmation(next ledger.Confirmation) bool {
	stored := r.written[0].Value.Confirmed.Versions
	for i, version := range next.Versions {
		if version != coordinator.Absent && r.due(i+1) && (i >= len(stored) || stored[i] != version) {
			return true
		}
	}
	return false
}

func (r *Reporter) write(ctx context.Context, number int, page ledger.Report) error {
	page.At, page.ValidMillis, page.Changes = time.Now(), r.lease.Milliseconds(), ledger.Changes(ctx)
	row, err := r.book.Reports.Put(ctx, ledger.ReportName(r.host, number), r.written[number].Version, page)
	if errors.Is(err, coordinator.ErrConflict) {
		row, err = r.book.Reports.Set(ctx, ledger.ReportName(r.host, number), page)
	}
	if err == nil {
		r.written[number] = row
	}
	return err
}

// recordFailures adds to the history the partitions that have become FAILED, by cause, and those that are MIRRORING again.
func (r *Reporter) recordFailures(ctx context.Context, progress []lifecycle.Progress) error {
	changes := make(map[lifecycle.Cause][]lifecycle.Progress)
	for i := range progress {
		p := &progress[i]
		if was := r.failed[p.TopicPartition]; p.Failure != nil && p.Failure.Cause != was {
			changes[p.Failure.Cause] = append(changes[p.Failure.Cause], *p)
		} else if p.State == lifecycle.Mirroring && was != "" {
			changes[""] = append(changes[""], *p)
		}
	}
	for cause, changed := range changes {
		entry := lifecycle.Transition{Actor: "host", Action: lifecycle.Observe, State: changed[0].State, Reason: "the failure has ended"}
		if cause != "" {
			entry.Reason = changed[0].Failure.Error()
		}
		entry.Subjects = lists.Map(changed, func(p lifecycle.Progress) string { return p.TopicPartition.String() })
		if err := r.book.Record(ctx, entry); err != nil {
			return err
		}
		for _, p := range changed {
			r.failed[p.TopicPartition] = cause
		}
	}
	return nil
}
