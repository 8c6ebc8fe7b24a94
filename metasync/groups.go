package metasync

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// GroupRules says which groups are synced.
// Patterns are RE2 expressions that must match a whole name, and exclusion wins.
type GroupRules struct {
	Include, Exclude []string
	// MaxHold is how long a commit waits for the copy to reach the ends that the source had when it was read.
	// With 0 that is five minutes, and below 0 a commit never waits.
	MaxHold time.Duration
}

// NewGroups gives the synchronizer of [lifecycle.SyncGroups].
func NewGroups(rules GroupRules) (Synchronizer, error) {
	filter, err := pattern.NewFilter(rules.Include, rules.Exclude)
	if err != nil {
		return nil, err
	}
	hold := commitHold{limit: cmp.Or(rules.MaxHold, groups.DefaultMaxHold)}
	return &groupSync{rules: rules, filter: filter, watched: make(map[string]cluster.TopicID), hold: hold}, nil
}

type groupSync struct {
	rules    GroupRules
	filter   pattern.Filter
	snapshot ledger.Snapshot
	memory   ledger.Listed[ledger.GroupMemory]
	watched  map[string]cluster.TopicID
	// onSource is the groups that the source had in the last round.
	onSource map[string]groups.Group
	refined  refinedMaps
	hold     commitHold
}

func (g *groupSync) Sync(ctx context.Context, round Round) (report Report, err error) {
	if exclude := union(g.rules.Exclude, round.Exclusions.Groups); len(exclude) > len(g.filter.Exclude) {
		if g.filter, err = pattern.NewFilter(g.rules.Include, exclude); err != nil {
			return report, err
		}
	}
	maps.DeleteFunc(g.watched, func(topic string, _ cluster.TopicID) bool { return !lists.Has(round.Topics, topic) })
	if len(round.Topics) == 0 {
		return report, nil
	}
	// A round that has nothing to do would otherwise pass for one that has brought every group in step.
	if len(g.rules.Include) == 0 {
		report.skip("all groups", "their sync is off, since groups.include is empty or MirrorMaker's sync.group.offsets.enabled is not true")
	} else if slices.Contains(g.rules.Exclude, ".*") {
		report.skip("all groups", "their sync is off, since groups.exclude has .*")
	}
	round.masks = masking.From(ctx)
	view, began := &groups.View{Watched: g.watched}, time.Now()
	// If a broker is missing from a listing, the round fails, but only after it has served the other brokers' groups.
	var sourceErr, destinationErr, holdErr error
	if view.Source.Groups, sourceErr = listGroups(ctx, round.source(), g.filter.Match); sourceErr != nil && len(view.Source.Groups) == 0 {
		return report, sourceErr
	}
	// Read before the commits, so that a round sees a group's own progress either as saved or as restored.
	if view.Restoring, err = groupsToRestore(ctx, round); err != nil {
		return report, err
	}
	if err := dropUnsupported(ctx, round, view.Source.Groups, &report); err != nil {
		return report, err
	}
	if g.snapshot, err = round.book().Glance(ctx, g.snapshot); err != nil {
		return report, err
	}
	names := groups.NamesIn(g.snapshot)
	follows := func(group string) bool { return names.Follows(group, g.filter) }
	view.Destination.Groups, destinationErr = listGroups(ctx, round.destination(), follows)
	view.BeforeCommits, view.Source.Positions = g.snapshot, g.fetchSource(ctx, round, view.Source.Groups)
	for _, group := range names.LeftBehind(view.Source) {
		report.skip("group "+group+" of the source", "not failed back: it lacks the groups.prefix of the groups that came from the destination")
	}
	view.Source = names.Listing(view.Source)
	view.Release, holdErr = g.hold.release(ctx, round, g.snapshot, view.Source.Positions, began)
	// Groups that only the destination has are read too, since any later commit of theirs must count as a consumer's progress.
	both := maps.Clone(view.Source.Groups)
	maps.Copy(both, view.Destination.Groups)
	view.Destination.Positions = groups.Fetch(ctx, round.destination(), both)
	if err := g.readCopies(ctx, round, view, &report); err != nil {
		return report, err
	}
	if err := multierr.Combine(sourceErr, destinationErr, holdErr, commitGroups(ctx, round, view, both, &report)); err != nil {
		return report, err
	}
	if report.Pending {
		report.AsOf = g.hold.inStepAt
	} else {
		g.hold.inStepAt = began
	}
	view.Watch(round.Topics)
	kept, err := g.forget(ctx, round, both, follows)
	if err != nil {
		return report, err
	}
	return report, g.hold.backOrphans(ctx, round, kept)
}

func listGroups(ctx context.Context, client cluster.Client, wanted func(string) bool) (map[string]groups.Group, error) {
	listed, err := groups.List(ctx, client)
	maps.DeleteFunc(listed, func(name string, _ groups.Group) bool { return !wanted(name) })
	if err != nil {
		err = fmt.Errorf("listing the %s's groups: %w", client.Side, err)
	}
	return listed, err
}

// fetchSource also asks for the groups that were listed in the last round, and adds those that still exist to listed.
// A listing silently lacks the groups of a coordinator that is down.
func (g *groupSync) fetchSource(ctx context.Context, round Round, listed map[string]groups.Group) map[string]groups.Positions {
	asked := maps.Collect(maps.All(g.onSource))
	maps.Copy(asked, listed)
	positions := groups.Fetch(ctx, round.source(), asked)
	for name, group := range asked {
		if !positions[name].Gone() {
			listed[name] = group
		}
	}
	g.onSource = listed
	return positions
}

// dropUnsupported removes the share groups from a listing if the destination cannot take their offsets.
func dropUnsupported(ctx context.Context, round Round, listed map[string]groups.Group, report *Report) error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(listed)), func(group groups.Group) bool { return group.Share }) {
		return nil
	}
	supported, err := groups.HasShareGroups(ctx, round.destination())
	for name, group := range listed {
		if group.Share && !supported && err == nil {
			delete(listed, name)
			report.skip("group "+name, "the destination has no share groups")
		}
	}
	return err
}

// readCopies completes the view. It reads the ends before the offset maps, so that each map covers all records below its end.
func (g *groupSync) readCopies(ctx context.Context, round Round, view *groups.View, report *Report) (err error) {
	read := view.TopicsRead()
	topics := slices.DeleteFunc(slices.Clone(round.Topics), func(topic string) bool { return !read[topic] })
	var source cluster.Metadata
	if source, view.Metadata, topics, err = round.describeIntact(ctx, g.snapshot, topics, report); err != nil {
		return err
	}
	logs := view.Metadata.Logs(topics...)
	view.Ends = round.destination().HighWatermarks(ctx, logs...)
	if g.snapshot, err = round.book().ReadCovering(ctx, g.snapshot, logs, view.Ends); err != nil {
		return err
	}
	g.memory, err = round.book().Groups.Glance(ctx, g.memory)
	view.Snapshot, view.Memory, view.Filling = g.snapshot, g.memory.Rows, make(map[string]bool)
	for _, key := range topics {
		view.Filling[key] = g.snapshot.Filling(key) || g.snapshot.AwaitsCleaning(key)
	}
	g.refined = g.refined.refine(ctx, round, source, view)
	return err
}

// commitGroups keeps many requests in flight, since a request can commit for only one group.
func commitGroups(ctx context.Context, round Round, view *groups.View, listed map[string]groups.Group, report *Report) (errs error) {
	plans := lists.Map(slices.Sorted(maps.Keys(listed)), view.Plan)
	committer, done, err := round.committer(ctx, view.Metadata)
	if err != nil {
		return err
	}
	defer done()
	commits := parallel.Map(plans, func(plan *groups.Plan) int {
		made, err := committer.Commit(ctx, &plan.Update)
		plan.Err = cmp.Or(plan.Err, err)
		return made
	})
	for i, plan := range plans {
		report.Changes, report.Pending = report.Changes+commits[i], report.Pending || plan.Waiting()
		reason, err := plan.Outcome()
		if err != nil {
			errs = multierr.Append(errs, fmt.Errorf("group %s: %w", plan.Name, err))
		}
		if reason != "" {
			report.skip("group "+plan.Name, reason)
		}
	}
	return errs
}

// forget removes the memory of groups that neither cluster has any more, and gives the rest.
func (g *groupSync) forget(ctx context.Context, round Round, listed map[string]groups.Group, follows func(string) bool) (map[string]ledger.Row[ledger.GroupMemory], error) {
	gone := lists.Keys(g.memory.Rows, func(name string, row ledger.Row[ledger.GroupMemory]) bool {
		_, exists := listed[ledger.GroupOf(name)]
		return !exists && row.Err == nil && follows(ledger.GroupOf(name))
	})
	kept := maps.Clone(g.memory.Rows)
	maps.DeleteFunc(kept, func(name string, _ ledger.Row[ledger.GroupMemory]) bool { return lists.Has(gone, name) })
	return kept, deleteRows(ctx, round, round.book().Groups, g.memory.Rows, gone)
}
