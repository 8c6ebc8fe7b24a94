package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Register gives the mirror's definition, and stores it if there is none. Only then
// does it need the source, so a known mirror starts and reports with the source down.
func (r Run) Register(ctx context.Context, source cluster.Client) (ledger.Definition, error) {
	created := false
	row, err := r.Ledger.Definitions.Update(ctx, r.Mirror, func(row *ledger.Row[ledger.Definition]) error {
		if created = !row.Exists() && !r.DryRun; row.Exists() {
			return ledger.ErrUnchanged
		}
		metadata, err := source.Describe(ctx)
		if err != nil {
			return fmt.Errorf("reaching the source: %w", err)
		}
		if metadata.ClusterID == r.DestinationClusterID {
			return failure.OneCluster(metadata.ClusterID)
		}
		seeds, _ := source.OptValue(kgo.SeedBrokers).([]string)
		row.Value = ledger.Definition{SourceClusterID: metadata.ClusterID, SourceBootstrap: seeds}
		return ledger.StoreIf(!r.DryRun)
	})
	if err == nil && created {
		err = r.Record(ctx, lifecycle.Create, "", nil)
	}
	return row.Value, err
}

// Create registers the mirror, unless its name is taken by a mirror from another source.
func (r Run) Create(ctx context.Context, source cluster.Client) (Outcome, error) {
	definition, err := r.Register(ctx, source)
	if err != nil {
		return Outcome{}, err
	}
	if metadata, err := source.Describe(ctx); err != nil {
		return Outcome{}, fmt.Errorf("reaching the source: %w", err)
	} else if metadata.ClusterID != definition.SourceClusterID {
		return Outcome{}, fmt.Errorf("%w: mirror %s exists, from cluster %s and not %s: choose another name",
			lifecycle.ErrClusterChanged, r.Mirror, definition.SourceClusterID, metadata.ClusterID)
	}
	hosts, err := r.runningHosts(ctx)
	return Outcome{Hosts: hosts}, err
}

// Delete unregisters a mirror whose topics are all stopped. Their records stay: a failback
// needs the positions, and a host that comes back must find the topics stopped.
// With patterns it only takes the topics that match out of the mirror.
func (r Run) Delete(ctx context.Context) (Outcome, error) {
	snapshot, err := r.watch(ctx)
	if err != nil {
		return Outcome{}, err
	}
	moves, err := r.Plan(lifecycle.Delete, snapshot.Topics)
	outcome := Outcome{Moves: moves, Hosts: len(snapshot.LiveHosts(time.Now()))}
	if err == nil && len(snapshot.Topics) == 0 && outcome.Hosts > 0 {
		err = fmt.Errorf("%w: cannot delete: a host of mirror %s is looking for topics; end it first", lifecycle.ErrIllegalTransition, r.Mirror)
	}
	if err != nil || r.DryRun {
		return outcome, err
	}
	if len(r.Topics) > 0 {
		return outcome, r.remove(ctx, moves)
	}
	book := r.Book()
	if err := multierr.Combine(r.ChangeACLs(ctx, withoutGuards),
		book.Groups.Clear(ctx), book.SavedGroups.Clear(ctx), book.Protections.Clear(ctx), book.Audits.Clear(ctx),
		book.Recovered.Clear(ctx), book.Recovery.Clear(ctx), book.Outputs.Clear(ctx), book.Cut.Clear(ctx), r.Ledger.ForgetRegistry(ctx, r.Mirror)); err != nil {
		return outcome, err
	}
	definition, err := r.Ledger.Definition(ctx, r.Mirror)
	if err == nil {
		err = r.Record(ctx, lifecycle.Delete, "", nil)
	}
	if err != nil {
		return outcome, err
	}
	return outcome, r.Ledger.Definitions.Delete(ctx, r.Mirror, definition.Version)
}

// withoutGuards drops the DENYs that keep copies read-only, except any that is also a copy of the source's. It also lets go of other mirrors' ACLs.
func withoutGuards(owned acl.Owned) acl.Owned {
	kept := make(acl.Owned)
	for a, purpose := range owned {
		if purpose.Guard, purpose.Shared = false, false; purpose != (ledger.Purpose{}) {
			kept[a] = purpose
		}
	}
	return kept
}

// remove takes stopped topics out of the mirror, which goes on with the others.
func (r Run) remove(ctx context.Context, moves []Move) error {
	if err := r.Record(ctx, lifecycle.Delete, "", TopicsOf(moves)); err != nil {
		return err
	}
	return r.UpdateTopics(ctx, TopicsOf(moves), func(name string, topic *ledger.Topic) error {
		if topic.Removed {
			return ledger.ErrUnchanged
		}
		_, err := r.next(lifecycle.Delete, name, *topic)
		topic.Removed = true
		return err
	})
}

// ChangeACLs applies change to the ACLs that the mirror owns on the destination. If they stay the same, it sends no request.
func (r Run) ChangeACLs(ctx context.Context, change func(acl.Owned) acl.Owned) error {
	for {
		keeper := acl.Keeper{Client: r.Client, Records: r.Book().ACLs, MayWrite: Unleased}
		before, err := keeper.Load(ctx)
		if err != nil {
			return err
		}
		after := change(before)
		if maps.Equal(before, after) {
			return nil
		}
		existing, err := acl.List(ctx, r.Client)
		if errors.Is(err, acl.ErrNoAuthorizer) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("listing the destination's ACLs: %w", err)
		}
		// An unchanged ACL counts as present even if it was removed by hand: to create it again is the ACL sync's job.
		for a, purpose := range before {
			existing[a] = existing[a] || after[a] == purpose
		}
		// The ACL sync of the topics that are still mirrored writes the same records, so a conflict means starting again.
		if _, err = keeper.Move(ctx, before, after, existing); !errors.Is(err, coordinator.ErrConflict) {
			return err
		}
	}
}
