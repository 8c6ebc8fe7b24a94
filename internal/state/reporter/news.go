package reporter

import (
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// sameProgress compares two pages but for the times at which their figures were confirmed.
func sameProgress(now, last []lifecycle.Progress) bool {
	return slices.EqualFunc(now, last, func(a, b lifecycle.Progress) bool {
		if a.Source.Known() != b.Source.Known() || a.Destination.Known() != b.Destination.Known() {
			return false
		}
		// One slow answer makes thousands of caught-up partitions wait at once. That is news only once their figures have gone stale.
		if lag, known := a.Lag(); known && lag == 0 && a.State == lifecycle.Mirroring && b.WaitingFor == "" {
			a.WaitingFor = ""
		}
		a.Source.At, a.Destination.At, a.WholeAsOf = b.Source.At, b.Destination.At, b.WholeAsOf
		// Only a fault's text is stored, so the error behind it is no news.
		sameFault := a.Fault == b.Fault
		a.SetFault(nil)
		b.SetFault(nil)
		return sameFault && a == b
	})
}

// sameSyncs compares two versions of page 0 but for the times of their rounds.
func sameSyncs(a, b ledger.Report) bool {
	return maps.Equal(a.Synced, b.Synced) && maps.Equal(a.Read, b.Read) && slices.EqualFunc(a.Syncs, b.Syncs, func(a, b lifecycle.SyncStatus) bool {
		return a.Kind == b.Kind && a.LastError == b.LastError && slices.Equal(a.Skipped, b.Skipped) &&
			a.LastSuccess.After(a.LastErrorAt) == b.LastSuccess.After(b.LastErrorAt)
	})
}

// lagging reports whether a partition is known to be behind. Its lag in time then rests on times of its own, which no confirmation carries.
func lagging(page []lifecycle.Progress) bool {
	for i := range page {
		if lag, _ := page[i].Lag(); lag > 0 {
			return true
		}
	}
	return false
}
