package reporter

import (
	"context"
	"log/slog"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// PruneHistory deletes the history's entries that are older than the retention, whenever leads says that this host has the metadata
// slot. It returns when ctx ends, and at once for a retention of 0, which is none.
func PruneHistory(ctx context.Context, book ledger.Book, retention time.Duration, leads func() bool, logger *slog.Logger) {
	var due time.Time
	for retention > 0 && retry.Wait(ctx, time.Second, nil) {
		if !leads() || time.Now().Before(due) {
			continue
		}
		if err := book.PruneHistory(ctx, time.Now().Add(-retention)); err != nil && ctx.Err() == nil {
			logger.Warn("could not delete old entries of the history, and will try again", "error", err)
		}
		due = time.Now().Add(min(retention/10, 10*time.Minute))
	}
}
