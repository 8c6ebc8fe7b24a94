package ownership

import (
	"context"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// sweepLimit bounds the deletions of each kind in one step. A crash loop can leave thousands of records, and the lease must not wait for those.
const sweepLimit = 64

// sweep removes dead hosts' records, once their slots are noted as having unanswered writes. Their reports hold the last known lag,
// so those stay until newer ones replace them. Errors are dropped, since every host sweeps again at its next step.
func (k *Keeper) sweep(ctx context.Context, snapshot ledger.Snapshot) {
	dead := lists.Keys(snapshot.Hosts, func(id string, row ledger.Row[ledger.Host]) bool {
		return id != k.ID && snapshot.Census.Dead(id) && row.Err == nil
	})
	dead = dead[:min(len(dead), sweepLimit)]
	var slots Slots
	for _, id := range dead {
		slots |= Slots(snapshot.Hosts[id].Value.Slots)
	}
	if k.addUnanswered(ctx, slots) == nil {
		parallel.Do(dead, func(id string) { _ = k.book.Hosts.Delete(ctx, id, snapshot.Hosts[id].Version) })
	}
	obsolete := snapshot.ObsoleteReports()
	parallel.Do(obsolete[:min(len(obsolete), sweepLimit)], func(name string) { _ = k.book.Reports.Delete(ctx, name, snapshot.Reports[name].Version) })
}
