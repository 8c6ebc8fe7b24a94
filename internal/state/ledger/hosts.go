package ledger

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

const (
	// unreadableLease is the lease that is assumed for a host whose record cannot be read.
	unreadableLease = time.Minute
	// longestWatch is how long a reader that has just arrived waits for a host to renew its record.
	longestWatch = 5 * time.Second
	watchPoll    = 100 * time.Millisecond
)

// Host is a running host's claim to its slots. The host writes it again several times a lease, so a record whose version stays the
// same for a whole lease is a dead host's.
type Host struct {
	// Slots has a bit for each slot that the host may be writing for.
	Slots       uint64    `json:"slots"`
	LeaseMillis int64     `json:"leaseMs"`
	At          time.Time `json:"at"`
	// Acknowledged is the highest Control.Barrier that the host has acted on.
	Acknowledged int64 `json:"acknowledged,omitempty"`
	// Released is like Acknowledged, but allows for one sync round that will not end and has been forbidden to write for a whole
	// lease. Such a round is no greater risk than a frozen host, whose lease has run out.
	Released int64 `json:"released,omitempty"`
	// Waiting says what keeps the host from acknowledging, if anything does.
	Waiting string `json:"waiting,omitempty"`
	// Format is the newest format of records that the host reads. A host of the first release leaves it 0.
	Format int `json:"format,omitempty"`
	// Name tells an operator which process the host is.
	Name string `json:"name,omitempty"`
	// Options holds, by key, those of the host's options that concern the whole mirror. A host of an older release leaves it nil.
	Options map[string]string `json:"options,omitempty"`
	// Changes rises when the host has written to the book, which tells the other hosts to list it. See [Book.Glance].
	Changes int64 `json:"changes,omitempty"`
}

// Census tells live hosts from dead ones by watching their records, so it compares no two machines' clocks.
// A host is alive if the watcher has seen its record change within a lease, and dead once the watcher has
// seen it stand still for a whole lease. After only one look it is neither. The zero Census has seen nothing.
type Census struct {
	// asked is when the latest listing was asked for.
	asked time.Time
	hosts map[string]sighting
}

// sighting is one version of a host's record. Its times are the watcher's.
type sighting struct {
	version coordinator.Version
	lease   time.Duration
	// The host wrote this version before firstSeen, and after writtenAfter unless that is zero, as it is at a first look.
	writtenAfter, firstSeen time.Time
}

// Observe gives the census after one more listing, which was asked for and answered at the given times.
func (c Census) Observe(hosts map[string]Row[Host], asked, answered time.Time) Census {
	next := Census{asked: asked, hosts: make(map[string]sighting, len(hosts))}
	for id, row := range hosts {
		if next.hosts[id] = c.hosts[id]; next.hosts[id].version != row.Version {
			lease := time.Duration(AssumedHost(row).LeaseMillis) * time.Millisecond
			next.hosts[id] = sighting{version: row.Version, lease: lease, writtenAfter: c.asked, firstSeen: answered}
		}
	}
	return next
}

// Asked gives when the latest listing was asked for.
func (c Census) Asked() time.Time { return c.asked }

// Alive reports whether the host is known to have renewed its record within the last lease.
func (c Census) Alive(id string, now time.Time) bool {
	seen := c.hosts[id]
	return !seen.writtenAfter.IsZero() && now.Sub(seen.writtenAfter) < seen.lease
}

// Dead reports whether the host has no record, or its lease is known to have run out.
func (c Census) Dead(id string) bool {
	seen, listed := c.hosts[id]
	return !listed || c.asked.Sub(seen.firstSeen) >= seen.lease
}

// undecided reports whether a little more watching could show one more host to be alive.
func (c Census) undecided(now time.Time) bool {
	for id, seen := range c.hosts {
		if still := c.asked.Sub(seen.firstSeen); !c.Dead(id) && still < longestWatch && now.Sub(seen.writtenAfter) > min(seen.lease/2, longestWatch) {
			return true
		}
	}
	return false
}

// AssumedHost gives a host's record. If that cannot be read, it assumes the worst: that the host holds every slot.
func AssumedHost(row Row[Host]) Host {
	if row.Err != nil {
		return Host{Slots: ^uint64(0), LeaseMillis: unreadableLease.Milliseconds()}
	}
	return row.Value
}

// HostsAreCurrent reports whether every host that may be running reads this release's format. Until then
// the mirror keeps to the ways of the older hosts, so that a rolling upgrade halts no partition.
func (s Snapshot) HostsAreCurrent() bool {
	older := func(id string, row Row[Host]) bool {
		return row.Err == nil && row.Value.Format < Format && !s.Census.Dead(id)
	}
	return len(lists.Keys(s.Hosts, older)) == 0
}

// Acknowledged reports whether every host that may be running has acted on a barrier.
func (s Snapshot) Acknowledged(barrier int64) bool {
	behind := func(id string, row Row[Host]) bool { return row.Value.Acknowledged < barrier && !s.Census.Dead(id) }
	return len(lists.Keys(s.Hosts, behind)) == 0
}

// Watch is Read for a process that does not read the book all the time, and wants to know which hosts are
// running. It waits until each has renewed its record, about a second, and gives up on the others after five.
func (b Book) Watch(ctx context.Context, earlier Snapshot) (Snapshot, error) {
	census := earlier.Census
	for began := time.Now(); ; {
		asked := time.Now()
		hosts, err := b.Hosts.List(ctx)
		if err != nil {
			return Snapshot{}, err
		}
		// Hosts that keep coming and going, or a store that is slower than their lease, must not keep the reader for ever.
		if census = census.Observe(hosts, asked, time.Now()); !census.undecided(time.Now()) || time.Since(began) > 2*longestWatch {
			break
		}
		if !retry.Wait(ctx, watchPoll, nil) {
			return Snapshot{}, ctx.Err()
		}
	}
	earlier.Census = census
	snapshot, err := b.Read(ctx, earlier)
	snapshot.watched = true
	return snapshot, err
}

// ControlName is the name of the only record in Book.Control.
const ControlName = "control"

// Control is what admins ask of a mirror's hosts.
type Control struct {
	// Barrier only rises. A host that acknowledges it has acted on all that was stored before.
	Barrier int64 `json:"barrier"`
	// Requests holds patterns of topics to start, until a host has looked them up on the source.
	Requests []string `json:"requests,omitempty"`
	// StoppedGroups is the status of the group sync when the latest stop began. It is kept since hosts stop that sync afterwards.
	StoppedGroups *lifecycle.SyncStatus `json:"stoppedGroups,omitempty"`
	Unanswered    Unanswered            `json:"unanswered,omitzero"`
	// LatestSince is when start.position=latest first took effect. Topics that are found later begin at that time.
	LatestSince time.Time `json:"latestSince,omitzero"`
}

// Unanswered names the slots in which a write may still land, because it got no answer or its host died. A stop fences their
// partitions. A host clears the record once it has seen no addition for longer than such a write can take.
type Unanswered struct {
	Slots uint64 `json:"slots"`
	// At changes with each addition.
	At time.Time `json:"at"`
}
