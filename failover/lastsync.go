package failover

import (
	"context"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/inspect/recovery"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// A stop gives the last sync of groups lastSyncTime, of which a host has hostAnswerTime to show that it runs.
const lastSyncTime, hostAnswerTime = 3 * time.Second, time.Second

// syncOnceMore has the host sync the groups and measure the recovery point once more, if the source still answers it.
// Whatever goes wrong, the stop goes on, and its report says when the groups were last in step.
func (s *stopping) syncOnceMore(ctx context.Context, names []string) error {
	failing := func(snapshot ledger.Snapshot) bool { return control.SyncError(snapshot, lifecycle.SyncGroups) != "" }
	copying := slices.ContainsFunc(names, func(name string) bool { return s.snapshot.Topics[name].Value.Copying() })
	if _, running := s.snapshot.RunningSyncs(); !running || !copying || failing(s.snapshot) {
		return nil
	}
	s.Tell("syncing the groups once more", 0, 0)
	barrier, err := ownership.Raise(ctx, s.Book())
	if err != nil {
		return err
	}
	kinds := append(s.schemaKinds(ctx), lifecycle.SyncGroups, recovery.Kind)
	brief, cancel := context.WithTimeout(ctx, lastSyncTime)
	defer cancel()
	began, quiet := time.Now(), s.Run
	quiet.OnStep = nil
	// The error says only that the time is up, or that the store fails, which the next step meets too.
	_, _ = quiet.Await(brief, func(snapshot ledger.Snapshot) error {
		if failing(snapshot) || time.Since(began) > hostAnswerTime && len(snapshot.LiveHosts(time.Now())) == 0 {
			return nil
		}
		return snapshot.Unsynced(barrier, kinds...)
	})
	return s.refresh(ctx)
}
