package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// restoreConfigs replaces the configs that the mirror needed for copying with the source's own.
func (s *stopping) restoreConfigs(ctx context.Context, topics topicPasses) {
	topics = slices.DeleteFunc(topics, func(t *topicPass) bool { return !t.present })
	if len(topics) == 0 {
		return
	}
	defaults := topicconfig.Probe(ctx, s.Client, topicconfig.UnusedName(topics[0].name))
	have := topicconfig.Describe(ctx, s.Client, cluster.OnDestination(topics.names()...))
	changes := make(map[string][]topicconfig.Change)
	for _, t := range topics {
		if t.err = have[t.name].Err; t.err != nil {
			continue
		}
		plan := topicconfig.Make(t.record.Settings, topicconfig.Writable, have[t.name].Config, defaults.Config)
		if t.record.Settings = plan.After; len(plan.Changes) > 0 {
			changes[t.name] = plan.Changes
		}
		for _, key := range slices.Sorted(maps.Keys(plan.After.Pending)) {
			t.warn("the source's %s=%s could destroy data and was still pending, so it was not applied", key, plan.After.Pending[key].Value)
		}
	}
	outcomes := topicconfig.Apply(ctx, s.Client, changes, control.Unleased)
	for _, t := range topics {
		outcome := outcomes[t.name]
		if t.err = cmp.Or(t.err, outcome.Err); errors.Is(t.err, kerr.UnsupportedVersion) {
			// Trying again cannot help, and applications can work with the copy's configs.
			t.warn("it keeps the configs that it had as a copy, so compare them with the source's: %v", t.err)
			t.err = nil
		} else if t.err != nil {
			t.err = fmt.Errorf("restoring its configs: %w", t.err)
		}
		for _, key := range slices.Sorted(maps.Keys(outcome.Refused)) {
			t.warn("the destination refuses the source's %s: %v", key, outcome.Refused[key])
		}
	}
}

// dropSavedGroups gives up the groups' offsets that a rebuild has saved and not restored yet, and lists them in warnings.
func (s *stopping) dropSavedGroups(ctx context.Context, topics topicPasses) error {
	table := s.Book().SavedGroups
	rows, err := table.List(ctx)
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if i := slices.IndexFunc(topics, func(t *topicPass) bool { return t.name == ledger.TopicOf(name) }); i >= 0 && rows[name].Err == nil {
			topics[i].warn("a rebuild had not restored the offsets of group %q yet, which were %v by partition",
				ledger.GroupOf(name), rows[name].Value.Offsets)
			err = multierr.Append(err, table.Delete(ctx, name, rows[name].Version))
		}
	}
	return err
}

// releaseACLs removes the stopped topics' read-only DENYs, and copies the grants that were withheld, unless those cover a live topic.
func (s *stopping) releaseACLs(ctx context.Context, stopped []string) error {
	live := lists.Keys(s.snapshot.Topics, func(name string, row ledger.Row[ledger.Topic]) bool {
		return !lists.Has(stopped, name) && row.Value.Live()
	})
	return s.ChangeACLs(ctx, func(owned acl.Owned) acl.Owned { return acl.Release(owned, stopped, live) })
}

// unlock lets applications write, and only then stores STOPPED.
func (s *stopping) unlock(ctx context.Context, topics topicPasses) error {
	stopped := topics.names()
	if len(stopped) == 0 {
		return nil
	}
	if err := cmp.Or(s.dropSavedGroups(ctx, topics), s.releaseACLs(ctx, stopped)); err != nil {
		return err
	}
	return s.Complete(ctx, s.action, stopped, lifecycle.Stopping, lifecycle.Stopped, func(name string, record *ledger.Topic) {
		i, _ := slices.BinarySearch(stopped, name)
		t, stop := topics[i], cmp.Or(record.Stop, &ledger.TopicStop{})
		record.Settings, record.Stop, record.Rebuild, stop.Warnings, stop.Unfenced = t.record.Settings, stop, nil, t.warnings, nil
		stop.Aftermath = t.aftermath
		if stop.NoCopy = !t.present || record.Deleting; stop.NoCopy {
			stop.Incomplete = cmp.Or(stop.Incomplete, noCopy)
		}
		for _, p := range t.partitions {
			if p.unfenced {
				stop.Unfenced = append(stop.Unfenced, p.log.Partition)
			}
		}
	})
}
