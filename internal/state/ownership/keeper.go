package ownership

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// View is what a host knows and may do after one complete read of the store.
type View struct {
	ledger.Snapshot
	// Term is nil unless the whole read fell within one term.
	Term *Term
	// Slots is what the host may write for in that term.
	Slots Slots
	// Asked is when the read began.
	Asked time.Time
	// Barrier is the one that the previous read found, so this read has every change that was stored before it.
	Barrier int64
}

// Keeper keeps one host's membership, its record in the store and its lease.
type Keeper struct {
	// ID is new for every run of a host.
	ID string
	// Changed fires when there is a new View.
	Changed retry.Signal
	// Follower is in the context of each term. The host puts it into its other contexts.
	Follower *ledger.Follower

	book    ledger.Book
	logger  *slog.Logger
	member  *member
	lease   *Lease
	wake    retry.Signal
	profile Profile
	// renewed is the record as it was last stored.
	renewed ledger.Host
	// readsFail is set while the host cannot read the store.
	readsFail bool
	// refresh is set while a Refresh has yet to be served.
	refresh atomic.Bool
	// seenUnanswered is the stored record of unanswered writes, which this host has seen unchanged since unansweredSince.
	seenUnanswered  ledger.Unanswered
	unansweredSince time.Time

	mu   sync.Mutex
	view View
	// inUse is the slots that the host has taken and not yet finished with.
	inUse                  Slots
	acknowledged, released int64
	waiting                string
	options                map[string]string
	// unanswered is the slots from NoteUnanswered that have yet to be stored.
	unanswered Slots
	groupFault error
	storeFault error
}

// Profile is what a host tells the others of itself.
type Profile struct {
	Mirror  string
	Session time.Duration
	// Name and Options go into the host's record.
	Name    string
	Options map[string]string
	// StoreID is [ledger.Ledger.StoreID], and HasCopies says that the store knows of a topic that the mirror has copied.
	StoreID   string
	HasCopies bool
}

// NewKeeper does no I/O. The client must serve only keepers, so that no other request delays a heartbeat.
func NewKeeper(ctx context.Context, client cluster.Client, book ledger.Book, profile Profile, logger *slog.Logger) *Keeper {
	k := &Keeper{
		ID: rand.Text(), Changed: retry.NewSignal(),
		book: book, profile: profile, options: profile.Options, logger: logger, wake: retry.NewSignal(),
	}
	k.Follower = ledger.NewFollower(book, k.ID, profile.Session)
	k.lease = newLease(k.Follower.In(ctx), profile.Session)
	k.member = &member{
		client: client, group: GroupName(profile.Mirror), session: profile.Session, lease: k.lease, storeID: profile.StoreID,
		hasCopies: func() bool { return profile.HasCopies || ledger.HasCopies(k.Peek().Topics) },
		changed:   k.wake, rejoin: retry.NewSignal(), fault: func(err error) { k.noteFault(&k.groupFault, err) },
	}
	return k
}

// SetOptions changes those in the host's record.
func (k *Keeper) SetOptions(options map[string]string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.options = options
}

// Run returns when ctx ends, or with an error that retrying cannot mend.
func (k *Keeper) Run(ctx context.Context) error {
	defer k.lease.close()
	group, ctx := errgroup.WithContext(k.Follower.In(ctx))
	group.Go(func() error { return k.member.run(ctx) })
	group.Go(func() error {
		for ctx.Err() == nil {
			if err := k.step(ctx); ctx.Err() == nil {
				k.noteFault(&k.storeFault, err)
			}
			retry.Wait(ctx, min(k.profile.Session/10, 250*time.Millisecond), k.wake)
		}
		return nil
	})
	return group.Wait()
}

// step stores the host's claim before it reads the store, so that of two hosts that claim one slot, at least one sees the other.
func (k *Keeper) step(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, k.profile.Session)
	defer cancel()
	assigned := k.member.slots()
	k.mu.Lock()
	earlier := k.view
	claim := ledger.Host{
		Slots: uint64(assigned | k.inUse | earlier.Slots), Acknowledged: k.acknowledged, Released: k.released, Waiting: k.waiting, Format: ledger.Format,
		Options: k.options, Changes: ledger.Changes(ctx),
	}
	k.mu.Unlock()
	if k.readsFail {
		// A host that cannot read cannot acknowledge a barrier. It stops renewing, or admin actions would wait for it for ever.
		if _, err := k.book.Read(ctx, earlier.Snapshot); err != nil {
			return err
		}
	}
	if err := k.storeUnanswered(ctx); err != nil {
		return err
	}
	if err := k.renew(ctx, claim); err != nil {
		return err
	}

	view := View{Term: k.lease.Term(), Asked: time.Now(), Barrier: earlier.Control.Barrier}
	read := k.book.Glance
	// Nothing that was learned in one term holds in the next.
	if k.refresh.Swap(false) || k.readsFail || view.Term != earlier.Term {
		read = k.book.Read
	}
	var err error
	view.Snapshot, err = read(ctx, earlier.Snapshot)
	if k.readsFail = err != nil; k.readsFail {
		return err
	}
	k.lease.prove(proofRead, view.Asked)
	if k.lease.Term() != view.Term {
		view.Term = nil
		k.wake.Fire() // A term may just have begun, and only a read within it counts.
	}
	if view.Control.Barrier != view.Barrier {
		k.wake.Fire()
	}
	if view.Term != nil {
		view.Slots = usable(assigned, k.ID, view.Snapshot)
		if view.Term == earlier.Term {
			// A newcomer's claim does not take a slot from its holder.
			view.Slots |= assigned & earlier.Slots
		}
	}
	k.mu.Lock()
	k.view = view
	k.mu.Unlock()
	k.Changed.Fire()
	k.sweep(ctx, view.Snapshot)
	k.expireUnanswered(ctx, view.Control.Unanswered)
	return nil
}

func usable(assigned Slots, self string, snapshot ledger.Snapshot) Slots {
	for id, row := range snapshot.Hosts {
		if id != self && !snapshot.Census.Dead(id) {
			assigned &^= Slots(ledger.AssumedHost(row).Slots)
		}
	}
	return assigned
}

// renew writes the record at least once a second, since that is how other processes see that the host is running.
func (k *Keeper) renew(ctx context.Context, record ledger.Host) error {
	record.LeaseMillis, record.Name, record.At = k.profile.Session.Milliseconds(), k.profile.Name, k.renewed.At
	if reflect.DeepEqual(record, k.renewed) && time.Since(k.renewed.At) < min(k.profile.Session/5, time.Second) {
		return nil
	}
	record.At = time.Now()
	// After a write with an unknown outcome the stored record is unknown too, so the next step must write again.
	k.renewed = ledger.Host{}
	if _, err := k.book.Hosts.Set(ctx, k.ID, record); err != nil {
		return err
	}
	k.renewed = record
	k.lease.prove(proofRenewal, record.At)
	return nil
}

// Peek gives the latest view without claiming its slots, so the caller must not write under it.
func (k *Keeper) Peek() View {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.view
}

// Take gives the latest view. Its slots stay claimed until a later Settle leaves them out.
func (k *Keeper) Take() View {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.inUse |= k.view.Slots
	return k.view
}

// Leftover is the work that a view does not allow, and that has not ended yet. The zero Leftover is none.
type Leftover struct {
	// Writes says that the pool has not let go of all partitions.
	Writes bool
	// Round names a sync whose round was told to end and has not. Overdue says that it was told over a lease ago.
	Round   lifecycle.SyncKind
	Overdue bool
}

// Settle says how far the host has acted on a view. The host keeps the slots of any leftover work, and acknowledges the view's
// barrier only once there is none.
func (k *Keeper) Settle(view View, left Leftover) {
	k.mu.Lock()
	defer k.mu.Unlock()
	inUse, acknowledged, released := k.inUse, k.acknowledged, k.released
	switch {
	case left.Writes:
		k.waiting = "waits for its pool to end a write"
	case left.Round != "":
		k.waiting, k.inUse = fmt.Sprintf("waits for a round of its %s sync to end", left.Round), view.Slots|k.inUse&MetadataSlot
		if left.Overdue {
			k.released = view.Barrier
		}
	default:
		k.waiting, k.inUse, k.acknowledged = "", view.Slots, view.Barrier
	}
	if k.inUse != inUse || k.acknowledged != acknowledged || k.released != released {
		k.wake.Fire()
	}
}

// Refresh asks for a view of all that is stored now, without waiting for the next regular one.
func (k *Keeper) Refresh() {
	k.refresh.Store(true)
	k.wake.Fire()
}

// Leave is called after Run has returned. Clean says that no write is in flight. The host then gives up its slots, so that its
// successor need not wait for the lease to run out.
func (k *Keeper) Leave(ctx context.Context, clean bool) {
	if clean && k.storeUnanswered(ctx) == nil {
		// If this fails, the successor waits for the lease to run out.
		_ = k.withdraw(ctx)
	}
	k.member.leave(ctx)
}

// withdraw removes the host's record. It tries again after a conflict, since a renewal that was cut off by the exit can still land.
func (k *Keeper) withdraw(ctx context.Context) error {
	for {
		if err := k.book.Hosts.Drop(ctx, k.ID, nil); !errors.Is(err, coordinator.ErrConflict) {
			return err
		}
	}
}

// Fault gives what keeps the host from its lease at present, if anything.
func (k *Keeper) Fault() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return multierr.Append(k.groupFault, k.storeFault)
}

func (k *Keeper) noteFault(fault *error, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if *fault == nil && err != nil {
		k.logger.Warn("retrying", "error", err)
	}
	*fault = err
}
