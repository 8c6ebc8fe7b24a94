// Package reporter stores a host's status for other processes to read, and adds its partitions' failures to the history.
package reporter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// pagePartitions keeps a page under a store's size limit even if every partition has failed.
const pagePartitions = 250

// Reporter writes one host's status in pages. Page 0 has the syncs, and the other pages the partitions.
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

// Publish writes the pages that have news, and the others twice a lease, to keep them current.
func (r *Reporter) Publish(ctx context.Context, syncs ledger.Report, progress []lifecycle.Progress, sequence int64) error {
	pages := []ledger.Report{syncs}
	for page := range slices.Chunk(progress, pagePartitions) {
		pages = append(pages, ledger.Report{Partitions: page})
	}
	// A page that is not needed any more is emptied, or it would go on vouching for its partitions.
	pages = append(pages, make([]ledger.Report, max(0, len(r.written)-len(pages)))...)
	r.written = append(r.written, make([]ledger.Row[ledger.Report], len(pages)-len(r.written))...)
	for i, page := range pages {
		page.At, page.Sequence, page.ValidMillis = time.Now(), sequence, r.lease.Milliseconds()
		if last := r.written[i].Value; page.At.Sub(last.At) < r.lease/2 && sameNews(page, last) {
			continue
		}
		row, err := r.book.Reports.Put(ctx, ledger.ReportName(r.host, i), r.written[i].Version, page)
		if errors.Is(err, coordinator.ErrConflict) {
			row, err = r.book.Reports.Set(ctx, ledger.ReportName(r.host, i), page)
		}
		if err != nil {
			return err
		}
		r.written[i] = row
	}
	return r.recordFailures(ctx, progress)
}

// recordFailures adds to the history the partitions that have become FAILED, by cause, and those that are MIRRORING again.
func (r *Reporter) recordFailures(ctx context.Context, progress []lifecycle.Progress) error {
	changes := make(map[lifecycle.Cause][]lifecycle.Progress)
	for _, p := range progress {
		if was := r.failed[p.TopicPartition]; p.Failure != nil && p.Failure.Cause != was {
			changes[p.Failure.Cause] = append(changes[p.Failure.Cause], p)
		} else if p.State == lifecycle.Mirroring && was != "" {
			changes[""] = append(changes[""], p)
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

// sameNews compares two pages but for the times at which their figures were confirmed.
func sameNews(a, b ledger.Report) bool {
	return maps.Equal(a.Synced, b.Synced) && maps.Equal(a.Read, b.Read) && slices.EqualFunc(a.Partitions, b.Partitions, func(a, b lifecycle.Progress) bool {
		a.Source.At, a.Destination.At, a.WholeAsOf = b.Source.At, b.Destination.At, b.WholeAsOf
		return a == b
	}) && slices.EqualFunc(a.Syncs, b.Syncs, func(a, b lifecycle.SyncStatus) bool {
		return a.Kind == b.Kind && a.LastError == b.LastError && slices.Equal(a.Skipped, b.Skipped) &&
			a.LastSuccess.After(a.LastErrorAt) == b.LastSuccess.After(b.LastErrorAt)
	})
}
