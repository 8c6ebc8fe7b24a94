// Package control carries out an operator's actions by changing a mirror's stored state, on which its hosts then act.
//
// An [Order] says what is asked, and a [Run] carries it out in three steps: plan each topic's change of state
// (transitions.go), store the changes (this file), and wait until the hosts have acted on them (wait.go).
// actions.go has the simplest examples. Package failover builds stop and promote from the same steps.
package control

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Order is what an operator asks of one mirror. It is the public failover.Request, which documents the fields, under an
// internal name. Each converts to the other, so the compiler keeps their fields the same and no code copies them.
type Order struct {
	Destination          *kgo.Client
	DestinationClusterID string
	Store                coordinator.Store
	Mirror               string
	Topics               []string
	Headroom             int64
	Quiet                time.Duration
	AcceptLoss           bool
	DryRun               bool
	Actor, Reason        string
	OnStep               func(lifecycle.Step)
	Registry             []sr.ClientOpt
}

// MaxHeadroom is the most that a failover pads. That many markers take 78 GB in each partition.
const MaxHeadroom = 1_000_000_000

// CheckBounds refuses a headroom or a quiet period that no failover can use.
func (o Order) CheckBounds() error {
	if o.Headroom < 0 || o.Headroom > MaxHeadroom || o.Quiet < 0 {
		return fmt.Errorf("the headroom must be from 0 to %d, and the quiet period not negative", MaxHeadroom)
	}
	return nil
}

// Run is an order that is being carried out.
type Run struct {
	Order
	// Client is the destination's.
	Client cluster.Client
	Ledger ledger.Ledger
}

// Begin does no I/O. The run repeats a call to the store for as long as it times out, and tells OnStep so.
func (o Order) Begin() Run {
	r := Run{Order: o, Client: cluster.Client{Client: o.Destination, Side: cluster.Destination}}
	// Calls to the store are made side by side, but OnStep is promised one call at a time.
	if mu := new(sync.Mutex); o.OnStep != nil {
		r.OnStep = func(step lifecycle.Step) {
			mu.Lock()
			defer mu.Unlock()
			o.OnStep(step)
		}
	}
	r.Ledger = ledger.Open(o.Store, o.DestinationClusterID).Retrying(func(_ int, err error) bool {
		r.Retrying(err)
		return true
	})
	return r
}

// Book gives the mirror's state.
func (r Run) Book() ledger.Book { return r.Ledger.Book(r.Mirror) }

// Move is one topic's change of state.
type Move struct {
	Topic    string
	From, To lifecycle.State
}

// Outcome is what an action did, or in a dry run would do.
type Outcome struct {
	Moves []Move
	// Hosts counts the hosts that have acted on the moves, or in a dry run the hosts that seem to be running.
	Hosts int
}

// TopicsOf lists the moves' topics. The lists of topics in this package and in failover are all sorted.
func TopicsOf(moves []Move) []string {
	return lists.Map(moves, func(move Move) string { return move.Topic })
}

// Unleased stands in where a host would check its lease before a write. An admin holds no lease, and may always write.
func Unleased() error { return nil }

// Read gives the mirror's state, or an error if the mirror is not registered.
func (r Run) Read(ctx context.Context) (ledger.Snapshot, error) {
	if _, err := r.Ledger.Definition(ctx, r.Mirror); err != nil {
		return ledger.Snapshot{}, err
	}
	return r.Book().Read(ctx, ledger.Snapshot{})
}

// UpdateTopics changes the topics' records side by side. Change returns ledger.ErrUnchanged to leave a record as it is.
func (r Run) UpdateTopics(ctx context.Context, names []string, change func(name string, topic *ledger.Topic) error) error {
	return parallel.Each(names, func(name string) error {
		_, err := r.Book().Topics.Update(ctx, name, func(row *ledger.Row[ledger.Topic]) error {
			if !row.Exists() {
				return ledger.ErrUnchanged
			}
			return change(name, &row.Value)
		})
		return err
	})
}

// Apply stores the moves, and adds them to the history. Change, unless nil, edits each topic that enters a new state.
func (r Run) Apply(ctx context.Context, action lifecycle.Action, moves []Move, change func(name string, topic *ledger.Topic)) error {
	moves = slices.DeleteFunc(slices.Clone(moves), func(move Move) bool { return move.From == move.To })
	if len(moves) == 0 {
		return nil
	}
	// The history is written first, so that it misses no change that took effect.
	if err := r.Record(ctx, action, moves[0].To, TopicsOf(moves)); err != nil {
		return err
	}
	return r.UpdateTopics(ctx, TopicsOf(moves), func(name string, topic *ledger.Topic) error {
		to, err := r.next(action, name, *topic)
		if err == nil && to == topic.State {
			return ledger.ErrUnchanged
		}
		if topic.State = to; change != nil {
			change(name, topic)
		}
		return err
	})
}

// Complete ends an action that passes through a state, such as STOPPING to STOPPED. It skips the topics that have left that state.
func (r Run) Complete(ctx context.Context, action lifecycle.Action, names []string, from, to lifecycle.State,
	change func(name string, topic *ledger.Topic),
) error {
	err := r.UpdateTopics(ctx, names, func(name string, topic *ledger.Topic) error {
		if topic.State != from {
			return ledger.ErrUnchanged
		}
		if topic.State = to; change != nil {
			change(name, topic)
		}
		return nil
	})
	if err != nil || len(names) == 0 {
		return err
	}
	return r.Record(ctx, action, to, names)
}

// Record adds to the history.
func (r Run) Record(ctx context.Context, action lifecycle.Action, state lifecycle.State, subjects []string) error {
	return r.Book().Record(ctx, lifecycle.Transition{Actor: r.Actor, Action: action, Subjects: subjects, State: state, Reason: r.Reason})
}
