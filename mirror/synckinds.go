package mirror

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/inspect/completeness"
	"github.com/clustermirror/clustermirror/internal/inspect/recovery"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/metasync"
)

// schedule is a synchronizer and how often it runs.
type schedule struct {
	synchronizer metasync.Synchronizer
	interval     time.Duration
	// standard is the built-in synchronizer that this one replaces, if any. Checked is the one that a check looks at.
	standard, checked metasync.Synchronizer
}

// builtIn reports whether package metasync has made a synchronizer that a check tries out.
func builtIn(synchronizer metasync.Synchronizer) bool {
	_, is := synchronizer.(rehearsal.Actor)
	return is
}

// scheduleSyncs gives the syncs that the mirror runs: the built-in kinds, as changed by the options.
// A row in the table here is all that running, retrying, status, metrics and WithoutSync need of a kind.
func (m *Mirror) scheduleSyncs(c config) (map[SyncKind]schedule, error) {
	chosen := maps.Clone(c.synchronizers)
	// The config sync never stops altogether, since filler needs temporary configs even when the source's are not followed.
	if c.switchedOff(SyncConfigs) {
		c.topics.FreezeConfigs = true
		delete(chosen, SyncConfigs)
	}
	if c.positionGroup != "" {
		chosen[SyncPosition] = schedule{synchronizer: metasync.NewPosition(c.positionGroup), interval: c.groupsInterval}
		c.groups.Exclude = append(slices.Clone(c.groups.Exclude), regexp.QuoteMeta(c.positionGroup))
	}
	var errs error
	must := func(synchronizer metasync.Synchronizer, err error) metasync.Synchronizer {
		errs = multierr.Append(errs, err)
		return synchronizer
	}
	table := map[SyncKind]schedule{
		SyncTopics:   {interval: c.metadataInterval, synchronizer: must(metasync.NewTopics(c.topics))},
		SyncConfigs:  {interval: c.metadataInterval, synchronizer: must(metasync.NewConfigs(c.topics))},
		SyncLogStart: {interval: c.metadataInterval, synchronizer: metasync.NewLogStart(c.topics.DestructiveDelay)},
		SyncGroups:   {interval: c.groupsInterval, synchronizer: must(metasync.NewGroups(c.groups))},
		SyncACLs:     {interval: c.metadataInterval, synchronizer: must(metasync.NewACLs(c.acls, c.topics))},

		SyncGroupConfigs: {interval: c.metadataInterval},
		SyncQuotas:       {interval: c.metadataInterval},
		SyncSchemas:      {interval: c.metadataInterval, synchronizer: must(c.schemaSync())},
	}
	switchOn := func(kind SyncKind, synchronizer metasync.Synchronizer) {
		table[kind] = schedule{interval: table[kind].interval, synchronizer: synchronizer}
	}
	// A program that has switched the sync of groups off, or replaced it, has said that the mirror's own rules are not to touch groups.
	if _, changed := chosen[SyncGroups]; !changed {
		switchOn(SyncGroupConfigs, must(metasync.NewGroupConfigs(c.groups)))
	}
	if len(c.quotas) > 0 {
		switchOn(SyncQuotas, must(metasync.NewQuotas(metasync.QuotaRules{Include: c.quotas, Principal: c.acls.Principal, Admins: c.acls.Admins})))
	}
	for kind, s := range chosen {
		if _, known := table[kind]; s.synchronizer == nil && !known {
			errs = multierr.Append(errs, invalid("WithoutSync", "was given %q, which is not one of %q", kind, slices.Sorted(maps.Keys(table))))
		}
	}
	for kind, s := range chosen {
		s.standard = table[kind].synchronizer
		table[kind] = s
	}
	// These two copy nothing. They measure what a failover would lose, and status and a promotion believe them, so no option may displace them.
	for kind, s := range map[SyncKind]schedule{
		recovery.Kind:     {interval: recovery.LongestInterval, synchronizer: &recoverySync{mirror: m}},
		completeness.Kind: {interval: c.metadataInterval, synchronizer: completenessSync{}},
	} {
		if own := table[kind]; own.synchronizer != nil {
			// A program from before these kinds existed may have given their names to its own.
			table["own-"+kind] = own
		}
		table[kind] = s
	}
	maps.DeleteFunc(table, func(_ SyncKind, s schedule) bool { return s.synchronizer == nil })
	return table, multierr.Append(errs, wrap(table, c.wrappers, c.compiledMasks))
}

// wrap puts the wrappers around the table's synchronizers, once it has noted those that a check is to try out.
func wrap(table map[SyncKind]schedule, wrappers []syncWrapper, masks masking.Masks) error {
	for kind, s := range table {
		if s.checked = s.synchronizer; kind == SyncTopics && !builtIn(s.synchronizer) {
			// The topics that a replacement admits go through the standard one.
			s.checked = s.standard
		}
		table[kind] = s
	}
	for _, w := range wrappers {
		s, runs := table[w.kind]
		if !runs {
			return invalid("WithSyncWrapper", "was given %q, and the mirror runs only %q", w.kind, slices.Sorted(maps.Keys(table)))
		}
		if s.synchronizer = w.wrap(withMasks{s.synchronizer, masks}); s.synchronizer == nil {
			return invalid("WithSyncWrapper", "has given no synchronizer for %q", w.kind)
		}
		table[w.kind] = s
	}
	return nil
}

// advisers gives the synchronizers that a check can ask what they would meet.
func (present *setup) advisers() map[SyncKind]rehearsal.Adviser {
	advisers := make(map[SyncKind]rehearsal.Adviser)
	for kind, s := range present.schedules {
		if adviser, advises := s.checked.(rehearsal.Adviser); advises {
			advisers[kind] = adviser
		}
	}
	return advisers
}

// withMasks gives a synchronizer the masks although a wrapper has called it with a context of its own.
type withMasks struct {
	inner metasync.Synchronizer
	masks masking.Masks
}

func (w withMasks) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	return w.inner.Sync(w.masks.Offer(ctx), round)
}

func (c config) switchedOff(kind SyncKind) bool {
	s, changed := c.synchronizers[kind]
	return changed && s.synchronizer == nil
}

// completenessSync stores which records the destination has dropped. Status shows that, and so does a stop with the source down.
type completenessSync struct{}

func (completenessSync) Sync(ctx context.Context, round metasync.Round) (report metasync.Report, err error) {
	book := ledger.Open(round.Store, round.DestinationClusterID).Book(round.Mirror).WithoutReports()
	snapshot, err := book.Glance(ctx, ledger.Snapshot{})
	if err != nil || len(round.Topics) == 0 {
		return report, err
	}
	source := cluster.Client{Client: round.Source, Side: cluster.Source}
	destination := cluster.Client{Client: round.Destination, Side: cluster.Destination}
	auditor, topics, err := completeness.Between(ctx, source, destination, snapshot, book.Pages, round.Topics)
	if err != nil {
		return report, err
	}
	if id := auditor.Source.Metadata.ClusterID; id != round.SourceClusterID {
		return report, fmt.Errorf("%w: the source was cluster %s and is now cluster %s", ErrClusterChanged, round.SourceClusterID, id)
	}
	return report, auditor.Store(ctx, book, topics, round.Held, round.Logger)
}

// recoverySync measures the recovery point. It goes by the host's own view, which is up to a second ahead of the stored reports.
type recoverySync struct {
	mirror *Mirror
	meter  recovery.Meter
}

func (r *recoverySync) Sync(ctx context.Context, round metasync.Round) (report metasync.Report, err error) {
	if len(round.Topics) == 0 {
		return report, nil
	}
	h := r.mirror.running()
	watched := recovery.Mirror{
		Source: h.from.client, Destination: h.to.client, SourceClusterID: round.SourceClusterID, Book: h.book.WithoutReports(),
		Topics: round.Topics, Undiscovered: round.Undiscovered,
		Reported: func() map[TopicPartition]ledger.Reported {
			view, _ := r.mirror.currentView()
			return view.Reported(time.Now())
		},
	}
	report.NextWithin, err = r.meter.Measure(ctx, watched, h.keeper.ID, func() error {
		if !round.Held() {
			return lifecycle.ErrLeaseLost
		}
		return nil
	})
	return report, err
}
