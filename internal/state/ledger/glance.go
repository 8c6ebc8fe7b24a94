package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// A store that cannot list changes would have to send the whole book at each read. A glance reads only the few records that change
// while a mirror is idle, and lists the book when they show that more has happened. No writer has to do anything new for that to be
// safe: the hosts' claims and the barrier, on which the lease and every action rest, are read afresh each time.

// stamp says when a reader last listed everything, and how many writes its host had made by then.
type stamp struct {
	asked  time.Time
	writes int64
}

// Glance is [Book.Read] for a host's loops. It has the present hosts and control record, all that was stored before the present
// barrier, and all of the host's own writes. Another host's writes can be missing until that host next renews its record, which
// it does at once, and any other write for less than a lease. So it suits a caller for whom a read that was made a moment
// earlier would do. One that has seen something on a cluster, and needs the state from after that, calls Read.
func (b Book) Glance(ctx context.Context, earlier Snapshot) (Snapshot, error) {
	f := followerIn(ctx)
	if f == nil || f.book.prefix != b.prefix || b.store.lister() != nil {
		return b.Read(ctx, earlier)
	}
	base, quiet, asked := earlier, f.quiet, time.Now()
	if shared := b.sharedIn(ctx); shared != nil {
		// The shared snapshot is about to be listed anew, and that will serve this reader too.
		quiet += quiet / 8
		if latest := shared.latest(); !latest.listed.asked.Before(earlier.listed.asked) {
			base = latest
		}
	}
	// An action stores more after its barrier, so the book is listed each time for a while.
	if asked.Sub(base.listed.asked) >= quiet || asked.Sub(base.barrierSeen) < f.quiet || base.listed.writes != f.changes.Load() ||
		base.Reports == nil && !b.skipsReports {
		return b.Read(ctx, earlier)
	}
	read, idle, err := b.lookForNews(ctx, base, f.host)
	if err != nil {
		return Snapshot{}, fmt.Errorf("reading state: %w", err)
	}
	if !idle {
		return b.Read(ctx, earlier)
	}
	snapshot := b.apply(read, base)
	snapshot.listed, snapshot.barrierSeen = base.listed, base.barrierSeen
	return snapshot.after(earlier, asked)
}

// seenAtAGlance reports whether a glance reads a record, so that writing it is no reason to list the book.
func (b Book) seenAtAGlance(key string) bool {
	return strings.HasPrefix(key, b.Hosts.prefix) || key == b.Recovery.prefix+RecoveryName ||
		strings.HasPrefix(key, b.Reports.prefix) && strings.HasSuffix(key, ReportName("", 0))
}

// lookForNews gives the changes to the records that a glance reads, and reports whether they leave the others as base has them.
func (b Book) lookForNews(ctx context.Context, base Snapshot, self string) (read listing, idle bool, err error) {
	if read.Entries, err = b.store.List(ctx, b.Hosts.prefix); err != nil {
		return read, false, err
	}
	hosts := b.Hosts.pick(read.Entries, base.Hosts)
	if !onlyRenewed(hosts, base.Hosts, self) {
		return read, false, nil
	}
	get := func(key string) coordinator.Entry {
		if err != nil {
			return coordinator.Entry{}
		}
		var entry coordinator.Entry
		if entry, err = b.store.Get(ctx, key); errors.Is(err, coordinator.ErrNotFound) {
			err, read.Deleted = nil, append(read.Deleted, key)
		} else if err == nil {
			read.Entries = append(read.Entries, entry)
		}
		return entry
	}
	for id, row := range hosts {
		if name := ReportName(id, 0); !b.skipsReports && row.Version != base.Hosts[id].Version {
			// The page may tell of a sync's success before the host's record tells of what that sync has stored.
			if page := get(b.Reports.prefix + name); id != self && decode[Report](page).Value.Changes != base.Reports[name].Value.Changes {
				return read, false, err
			}
		}
	}
	// The pages are read after the point, so that a topic which has fallen behind never seems to share it.
	if get(b.Recovery.prefix+RecoveryName).Version != base.Recovery.Version && err == nil {
		var pages []coordinator.Entry
		pages, err = b.store.List(ctx, b.Recovered.prefix)
		read.Entries = append(read.Entries, pages...)
	}
	idle = get(b.Control.prefix+ControlName).Version == base.control.Version
	return read, idle, err
}

// onlyRenewed reports whether the same hosts are there, with nothing new but the time. A host of the first release does not
// tell of its writes, so with one of those the answer is always no.
func onlyRenewed(now, before map[string]Row[Host], self string) bool {
	for id, row := range now {
		host, was := row.Value, before[id].Value
		if host.At = was.At; id == self {
			host.Changes = was.Changes
		}
		if row.Err != nil || host.Format < Format || host.Changes == uncounted && id != self || !reflect.DeepEqual(host, was) {
			return false
		}
	}
	return len(now) == len(before)
}

// ReadCovering is for a caller that has just read the ends of some logs on the destination, and needs offset maps that cover all
// records below them. If earlier was read after those very ends, under the same leaders, it has such maps, and a glance will do.
func (b Book) ReadCovering(ctx context.Context, earlier Snapshot, logs []cluster.Log, ends cluster.Offsets) (Snapshot, error) {
	if b.store.lister() != nil {
		return b.Read(ctx, earlier)
	}
	covered := make(map[cluster.Log]int64, len(logs))
	for _, log := range logs {
		if end := ends[log.TopicPartition]; end.Err == nil {
			covered[log] = end.Offset
		}
	}
	read := b.Read
	if maps.Equal(covered, earlier.covered) {
		read = b.Glance
	}
	snapshot, err := read(ctx, earlier)
	if err == nil {
		snapshot.covered = covered
	}
	return snapshot, err
}

// Glance is [Table.Refresh] for a table that, between two barriers, only the host with the metadata slot writes. While
// that host has written nothing, it keeps to the earlier listing for less than a lease, unless the store lists changes.
func (t Table[T]) Glance(ctx context.Context, earlier Listed[T]) (Listed[T], error) {
	f := followerIn(ctx)
	if f == nil || t.store.lister() != nil {
		return t.Refresh(ctx, earlier)
	}
	shared, now := f.book.sharedIn(ctx), stamp{time.Now(), f.others.Load()}
	if shared != nil && shared == earlier.shared && now.writes == earlier.listed.writes && now.asked.Sub(earlier.listed.asked) < f.quiet {
		return earlier, nil
	}
	listed, err := t.Refresh(ctx, earlier)
	if err == nil {
		listed.shared, listed.listed = shared, now
	}
	return listed, err
}
