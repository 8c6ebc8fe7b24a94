package metasync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groupconfig"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/metadata/setting"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// NewGroupConfigs gives the synchronizer of [lifecycle.SyncGroupConfigs]. It does nothing unless both clusters have group configs.
// A right that it lacks is in its report and is no error, since a mirror does not ask for this sync and can fail over without it.
func NewGroupConfigs(rules GroupRules) (Synchronizer, error) {
	if _, err := pattern.NewFilter(rules.Include, rules.Exclude); err != nil {
		return nil, err
	}
	return groupConfigSync{rules}, nil
}

type groupConfigSync struct{ rules GroupRules }

func (s groupConfigSync) Sync(ctx context.Context, round Round) (Report, error) {
	if len(round.Topics) == 0 {
		return Report{}, nil
	}
	r := groupConfigRound{Round: round}
	err := r.run(ctx, s.rules)
	for _, right := range r.missing {
		r.report.skip("group configs", right.Error())
	}
	return r.report, err
}

// Advise implements rehearsal.Adviser.
func (s groupConfigSync) Advise(ctx context.Context, stage rehearsal.Stage) rehearsal.Advice {
	r := groupConfigRound{Round: rehearsing(stage)}
	if err := r.run(ctx, s.rules); err != nil {
		r.report.skip("group configs", "they could not be checked: "+err.Error())
	}
	return rehearsal.Advice{Skipped: r.report.Skipped, Optional: r.missing}
}

// groupConfigRound is the state of one round.
type groupConfigRound struct {
	Round
	report  Report
	missing []rehearsal.MissingRight
	// errs has the failures that concern single groups.
	errs error
}

func (r *groupConfigRound) run(ctx context.Context, rules GroupRules) error {
	for _, client := range []cluster.Client{r.source(), r.destination()} {
		if offered, err := groupconfig.Offered(ctx, client); err != nil {
			return fmt.Errorf("reaching the %s: %w", client.Side, err)
		} else if !offered {
			return nil
		}
	}
	filter, err := pattern.NewFilter(rules.Include, union(rules.Exclude, r.Exclusions.Groups))
	if err != nil {
		return err
	}
	keeper := setting.Keeper{
		Mirror: r.Mirror, Records: r.ledger().GroupConfigs(), MayWrite: r.mayWrite,
		Describe: func(group string) string { return "group " + group },
		Alter: func(ctx context.Context, group string, changes []setting.Change) error {
			return groupconfig.Alter(ctx, r.destination(), group, changes, r.mayWrite)
		},
	}
	own, err := keeper.Load(ctx)
	if err != nil {
		return err
	}
	// If a broker is missing from the listing, the round fails, but only after it has served the other brokers' groups.
	listed, err := groupconfig.Candidates(ctx, r.source())
	if err != nil {
		r.errs = fmt.Errorf("listing the source's groups: %w", err)
	}
	if len(own) == 0 && !slices.ContainsFunc(listed, filter.Match) {
		return r.errs
	}
	wanted, err := r.readSource(ctx, filter, listed, own)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		r.report.skip("group configs", err.Error())
		return r.errs
	}
	if err == nil && len(wanted) > 0 {
		err = r.checkClusters(ctx)
	}
	if err != nil {
		return multierr.Append(r.errs, err)
	}
	present := r.describe(ctx, r.destination(), slices.Sorted(maps.Keys(wanted)))
	maps.DeleteFunc(wanted, func(group string, _ map[string]setting.Wanted) bool { return present[group] == nil })
	outcome := keeper.Move(ctx, wanted, present)
	r.report.Changes, r.report.Skipped = outcome.Changes, append(r.report.Skipped, outcome.Skipped...)
	r.lacks(cluster.Destination, kmsg.ACLOperationAlterConfigs, outcome.Denied)
	return multierr.Append(r.errs, outcome.Err)
}

// readSource gives the configs that should follow, by the destination's group. Own lists the groups for which the mirror has set some.
// A group is left out if there is nothing to do for it, if its configs are unknown, or if it has failed over.
func (r *groupConfigRound) readSource(ctx context.Context, filter pattern.Filter, listed, own []string) (map[string]map[string]setting.Wanted, error) {
	snapshot, err := r.book().Glance(ctx, ledger.Snapshot{})
	if err != nil {
		return nil, err
	}
	names := groups.NamesIn(snapshot)
	listed = lists.Filter(lists.Union(listed, lists.FlatMap(own, names.Origins)), filter.Match)
	var source map[string]setting.Values
	origins, err := readOrigins(ctx, r.sourceLedger().GroupConfigs(), func() error {
		source = r.describe(ctx, r.source(), listed)
		return nil
	})
	if err != nil {
		return nil, err
	}
	wanted, unknown := make(map[string]map[string]setting.Wanted), make(map[string]bool)
	for _, group := range listed {
		traced := origins.Trace(group, source[group], r.SourceClusterID, r.DestinationClusterID)
		for _, name := range names.Of(group) {
			wanted[name], unknown[name] = maps.Collect(maps.All(wanted[name])), unknown[name] || source[group] == nil
			maps.Copy(wanted[name], traced)
		}
	}
	own = lists.Union(own)
	maps.DeleteFunc(wanted, func(name string, values map[string]setting.Wanted) bool {
		return unknown[name] || len(values) == 0 && !lists.Has(own, name)
	})
	return wanted, r.dropFailedOver(ctx, snapshot, wanted)
}

// dropFailedOver removes the groups whose topics have all been stopped, while the mirror goes on with others.
func (r *groupConfigRound) dropFailedOver(ctx context.Context, snapshot ledger.Snapshot, wanted map[string]map[string]setting.Wanted) error {
	ended := func(row ledger.Row[ledger.Topic]) bool { return row.Value.Ended() }
	if len(wanted) == 0 || !slices.ContainsFunc(slices.Collect(maps.Values(snapshot.Topics)), ended) {
		return nil
	}
	memory, err := r.book().Groups.List(ctx)
	stopped, live := make(map[string]bool), make(map[string]bool)
	for name := range memory {
		if ended(snapshot.Topics[ledger.TopicOf(name)]) {
			stopped[ledger.GroupOf(name)] = true
		} else {
			live[ledger.GroupOf(name)] = true
		}
	}
	maps.DeleteFunc(wanted, func(group string, _ map[string]setting.Wanted) bool { return stopped[group] && !live[group] })
	return err
}

// describe gives the configs of those groups for which a cluster tells them.
func (r *groupConfigRound) describe(ctx context.Context, client cluster.Client, names []string) map[string]setting.Values {
	described, known := groupconfig.Describe(ctx, client, names), make(map[string]setting.Values)
	var denied, failed []string
	for _, group := range names {
		switch d := described[group]; {
		case d.Err == nil:
			known[group] = d.Values
		case setting.Denied(d.Err):
			denied = append(denied, group)
		case !d.Unoffered():
			failed = append(failed, group)
		}
	}
	if r.lacks(client.Side, kmsg.ACLOperationDescribeConfigs, denied); len(failed) > 0 {
		r.errs = multierr.Append(r.errs, fmt.Errorf("reading the configs of %s on the %s: %w", lists.Some(failed), client.Side, described[failed[0]].Err))
	}
	return known
}

// lacks notes a missing right once, for all the groups that it concerns.
func (r *groupConfigRound) lacks(side cluster.Side, operation kmsg.ACLOperation, names []string) {
	if len(names) > 0 {
		purpose := "if group configs are to follow (it lacks that for " + lists.Some(names) + ")"
		r.missing = append(r.missing, rehearsal.MissingRight{Side: side, Operation: operation, Group: names[0], Purpose: purpose})
	}
}
