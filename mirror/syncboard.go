package mirror

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/metasync"
)

// maxSkipped keeps a status record small when thousands of groups are held back for one reason.
const maxSkipped = 100

// syncBoard holds the outcome of each kind's rounds on this host.
type syncBoard struct {
	mu     sync.Mutex
	byKind map[SyncKind]SyncStatus
	// synced is ledger.Report.Synced.
	synced map[SyncKind]int64
}

func newSyncBoard() *syncBoard { return &syncBoard{byKind: make(map[SyncKind]SyncStatus)} }

// run notes which kinds the host is running now. None of them has had a good round yet.
func (b *syncBoard) run(schedules []schedule) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.synced = make(map[SyncKind]int64)
	for _, s := range schedules {
		b.synced[s.kind] = -1
	}
}

// note reports whether the round failed in a way that the one before did not.
func (b *syncBoard) note(kind SyncKind, barrier int64, began time.Time, report metasync.Report, err error) (isNews bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := b.byKind[kind]
	status.Kind = kind
	if err != nil {
		text := clip(err.Error())
		isNews = text != status.LastError || status.LastSuccess.After(status.LastErrorAt)
		status.LastError, status.LastErrorAt = text, time.Now()
	} else {
		status.LastSuccess, b.synced[kind] = began, barrier
	}
	if err == nil || len(report.Skipped) > 0 {
		skipped := slices.SortedFunc(slices.Values(report.Skipped), func(a, b Skipped) int { return cmp.Compare(a.Subject, b.Subject) })
		kept := min(len(skipped), maxSkipped)
		status.Skipped, status.MoreSkipped = skipped[:kept:kept], len(skipped)-kept
	}
	b.byKind[kind] = status
	return isNews
}

func (b *syncBoard) report() ledger.Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	return ledger.Report{Syncs: sortedSyncs(maps.Values(b.byKind)), Synced: maps.Clone(b.synced)}
}
