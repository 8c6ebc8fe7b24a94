package ownership

import (
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/ledger"
)

// unreadableLease is assumed of a host whose record cannot be read.
const unreadableLease = time.Minute

// Census tells live hosts from dead ones by watching their records. It compares
// no clocks: a host is dead once the watcher has seen its record stand still for a whole lease.
type Census struct{ seen map[string]sighting }

type sighting struct {
	version coordinator.Version
	since   time.Time
}

// Observe takes a listing that was asked for and answered at the given times, and splits it.
func (c *Census) Observe(hosts map[string]ledger.Row[ledger.Host], asked, answered time.Time) (live, dead map[string]ledger.Row[ledger.Host]) {
	live, dead = make(map[string]ledger.Row[ledger.Host]), make(map[string]ledger.Row[ledger.Host])
	seen := make(map[string]sighting, len(hosts))
	for id, row := range hosts {
		if seen[id] = c.seen[id]; seen[id].version != row.Version {
			seen[id] = sighting{version: row.Version, since: answered}
		}
		row.Value = assumed(row)
		if asked.Sub(seen[id].since).Milliseconds() >= row.Value.LeaseMillis {
			dead[id] = row
		} else {
			live[id] = row
		}
	}
	c.seen = seen
	return live, dead
}

// assumed takes a host whose record cannot be read to hold everything.
func assumed(row ledger.Row[ledger.Host]) ledger.Host {
	if row.Err != nil {
		return ledger.Host{Slots: ^uint64(0), LeaseMillis: unreadableLease.Milliseconds()}
	}
	return row.Value
}
