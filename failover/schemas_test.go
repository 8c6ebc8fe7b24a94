package failover

import (
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestAFailingSyncOfSchemasIsARiskIfRecordsWentOn(t *testing.T) {
	synced := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	sync := schemaSync{copying: true, SyncStatus: lifecycle.SyncStatus{LastSuccess: synced, LastErrorAt: synced.Add(time.Hour)}}
	for copiedFor, want := range map[time.Duration]int{20 * time.Second: 0, time.Hour: 1} {
		if got := sync.risks(ledger.Registry{}, synced.Add(copiedFor)); len(got) != want {
			t.Errorf("with records of %v more: %v", copiedFor, got)
		}
	}
}
