package mirror

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/retry"
)

const (
	// pagePartitions keeps a page under a store's size limit even if every partition has failed.
	pagePartitions = 250
	maxErrorBytes  = 700
)

// reporter stores the host's status, for other processes. Page 0 has the syncs.
type reporter struct {
	host    *host
	written []ledger.Report
}

func (r *reporter) run(ctx context.Context) {
	for retry.Wait(ctx, min(r.host.config.sessionTimeout/10, time.Second), nil) {
		attempt, cancel := context.WithTimeout(ctx, r.host.config.sessionTimeout)
		// A store that is away already shows as the keeper's fault.
		_ = r.publish(attempt)
		cancel()
	}
}

// publish writes the pages that have news, and the others twice a lease, to keep them current.
func (r *reporter) publish(ctx context.Context) error {
	h := r.host
	pages := []ledger.Report{{Syncs: h.syncs.statuses()}}
	for page := range slices.Chunk(h.progress(), pagePartitions) {
		pages = append(pages, ledger.Report{Partitions: page})
	}
	for len(pages) < len(r.written) {
		pages = append(pages, ledger.Report{})
	}
	r.written = append(r.written, make([]ledger.Report, len(pages)-len(r.written))...)
	for i, page := range pages {
		page.At, page.ValidMillis = time.Now(), h.config.sessionTimeout.Milliseconds()
		if page.At.Sub(r.written[i].At) < h.config.sessionTimeout/2 && sameNews(page, r.written[i]) {
			continue
		}
		if _, err := h.book.Reports.Set(ctx, ledger.ReportName(h.keeper.ID, i), page); err != nil {
			return err
		}
		r.written[i] = page
	}
	return nil
}

// sameNews compares two pages but for the times at which their figures were confirmed.
func sameNews(a, b ledger.Report) bool {
	return slices.EqualFunc(a.Partitions, b.Partitions, func(a, b Progress) bool {
		a.Source.At, a.Destination.At = b.Source.At, b.Destination.At
		return a == b
	}) && slices.EqualFunc(a.Syncs, b.Syncs, func(a, b SyncStatus) bool {
		return a.Kind == b.Kind && a.LastError == b.LastError && slices.Equal(a.Skipped, b.Skipped) &&
			a.LastSuccess.After(a.LastErrorAt) == b.LastSuccess.After(b.LastErrorAt)
	})
}

// progress lists the host's own partitions in order.
func (h *host) progress() []Progress {
	h.mu.Lock()
	shift := h.shift
	h.mu.Unlock()
	if shift == nil {
		return nil
	}
	progress := shift.pool.Progress()
	for i := range progress {
		progress[i].Fault = clip(progress[i].Fault)
	}
	slices.SortFunc(progress, func(a, b Progress) int { return comparePartitions(a.TopicPartition, b.TopicPartition) })
	return progress
}

// clip bounds an error's text, which may list thousands of topics.
func clip(text string) string {
	if len(text) <= maxErrorBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxErrorBytes], "") + "…"
}
