package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// maxSkipped keeps a status record small when thousands of groups are held back for one reason.
const maxSkipped = 100

// Syncs holds the outcome of one host's rounds of each kind of sync. Its methods may be called from several goroutines.
type Syncs struct {
	mu     sync.Mutex
	byKind map[lifecycle.SyncKind]lifecycle.SyncStatus
	// synced, read and skippedAt become the fields of a ledger.Report.
	synced, read map[lifecycle.SyncKind]int64
	skippedAt    map[lifecycle.SyncKind]time.Time
	underWay     map[lifecycle.SyncKind]roundUnderWay
}

// roundUnderWay is a round that has begun and not ended. From hangsAt on it shows as an error.
type roundUnderWay struct{ began, hangsAt time.Time }

// NewSyncs returns Syncs with no round yet.
func NewSyncs() *Syncs {
	return &Syncs{
		byKind:    make(map[lifecycle.SyncKind]lifecycle.SyncStatus),
		skippedAt: make(map[lifecycle.SyncKind]time.Time), underWay: make(map[lifecycle.SyncKind]roundUnderWay),
	}
}

// SetRunning notes which kinds the host has started to run. None of them counts as having had a good round yet.
func (s *Syncs) SetRunning(kinds ...lifecycle.SyncKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.synced, s.read = make(map[lifecycle.SyncKind]int64), make(map[lifecycle.SyncKind]int64)
	for _, kind := range kinds {
		s.synced[kind] = -1
	}
}

// Begin notes that a round is under way, until the result is called.
func (s *Syncs) Begin(kind lifecycle.SyncKind, now time.Time, hangsAfter time.Duration) (ended func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay[kind] = roundUnderWay{began: now, hangsAt: now.Add(hangsAfter)}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.underWay, kind)
	}
}

// Outcome is how a round has ended. The fields that it shares with metasync.Report are documented there.
type Outcome struct {
	// Barrier is the one under which the round ran, and BarrierAt when the host began to sync under it.
	Barrier   int64
	BarrierAt time.Time
	Began     time.Time
	Skipped   []lifecycle.Skipped
	Pending   bool
	AsOf      time.Time
	Err       error
}

// Note takes the outcome of a round. It reports whether that failed in a way that the round
// before did not, and whether it is the first to bring the kind in step since the barrier.
func (s *Syncs) Note(kind lifecycle.SyncKind, round Outcome, now time.Time) (newError, inStep bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, skipped, err := s.byKind[kind], round.Skipped, round.Err
	status.Kind = kind
	if err != nil {
		text := Clip(err.Error())
		newError = text != status.LastError || status.LastSuccess.After(status.LastErrorAt)
		status.SetLastError(err, now)
		status.LastError = text
	} else {
		status.LastSuccess, status.Pending, status.AsOf = round.Began, round.Pending, round.AsOf
		if round.Pending {
			s.read[kind] = round.Barrier
		}
		if inStep = s.synced[kind] != round.Barrier && (!round.Pending || !round.AsOf.Before(round.BarrierAt)); inStep {
			s.synced[kind] = round.Barrier
		}
	}
	if err == nil || len(skipped) > 0 {
		skipped = slices.SortedFunc(slices.Values(skipped), func(a, b lifecycle.Skipped) int { return cmp.Compare(a.Subject, b.Subject) })
		kept := min(len(skipped), maxSkipped)
		status.Skipped, status.MoreSkipped = skipped[:kept:kept], len(skipped)-kept
		s.skippedAt[kind] = now
	}
	s.byKind[kind] = status
	return newError, inStep
}

// Report gives the page of the host's report that tells of its syncs.
func (s *Syncs) Report(now time.Time) ledger.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	byKind := maps.Clone(s.byKind)
	for kind, round := range s.underWay {
		// A round that hangs returns no error, so status would otherwise go on showing the last success.
		if status := byKind[kind]; now.After(round.hangsAt) {
			status.Kind = kind
			status.SetLastError(fmt.Errorf("the round that began at %s has not ended", round.began.UTC().Format(time.RFC3339)), round.hangsAt)
			byKind[kind] = status
		}
	}
	return ledger.Report{Syncs: SortSyncs(byKind), Synced: maps.Clone(s.synced), Read: maps.Clone(s.read), SkippedAt: maps.Clone(s.skippedAt)}
}

// SortSyncs lists the statuses by kind.
func SortSyncs(byKind map[lifecycle.SyncKind]lifecycle.SyncStatus) []lifecycle.SyncStatus {
	return slices.SortedFunc(maps.Values(byKind), func(a, b lifecycle.SyncStatus) int { return cmp.Compare(a.Kind, b.Kind) })
}
