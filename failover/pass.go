package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/acl"
	"github.com/clustermirror/clustermirror/internal/align"
	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/ledger"
	"github.com/clustermirror/clustermirror/internal/ownership"
	"github.com/clustermirror/clustermirror/internal/parallel"
	"github.com/clustermirror/clustermirror/internal/retry"
	"github.com/clustermirror/clustermirror/internal/topicconfig"
)

// strayWait is how long logs must stand still after a host has fallen silent.
const strayWait = 300 * time.Millisecond

// topicPass is one topic in one pass. It drops out at the first step that sets its error.
type topicPass struct {
	name       string
	record     ledger.Topic
	partitions []*partitionPass
	// present says that the destination has the topic that the mirror set up.
	present  bool
	warnings []string
	err      error
}

type partitionPass struct {
	topic  *topicPass
	log    cluster.Log
	extent lifecycle.Range
	row    ledger.Row[ledger.Partition]
	// fenced says that an earlier run has sent the marker, and unfenced that it is refused.
	fenced, unfenced bool
	// late says that a write of the host's came before the marker.
	late bool
	err  error
}

type topicPasses []*topicPass

// sound gives the topics that are still in, once it has taken up their partitions' errors.
func (topics topicPasses) sound() topicPasses {
	return slices.DeleteFunc(slices.Clone(topics), func(t *topicPass) bool {
		for _, p := range t.partitions {
			if t.err == nil && p.err != nil {
				t.err = fmt.Errorf("partition %d: %w", p.log.Partition, p.err)
			}
		}
		return t.err != nil
	})
}

func (topics topicPasses) names() []string {
	var names []string
	for _, t := range topics {
		names = append(names, t.name)
	}
	return names
}

func (topics topicPasses) partitions() []*partitionPass {
	var partitions []*partitionPass
	for _, t := range topics.sound() {
		partitions = append(partitions, t.partitions...)
	}
	return partitions
}

func logsOf(partitions []*partitionPass) []cluster.Log {
	logs := make([]cluster.Log, len(partitions))
	for i, p := range partitions {
		logs[i] = p.log
	}
	return logs
}

// pass takes all topics through each step at once.
func (s *stopping) pass(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	topics, err := s.locate(ctx, names)
	if err != nil {
		return err
	}
	s.Tell("storing the positions", 0, 0)
	s.settle(ctx, topics.partitions())
	s.storePositions(ctx, topics.partitions())
	s.fence(ctx, topics.partitions())
	s.warnOfLateWrites(ctx, topics.partitions())
	s.trimFiller(ctx, topics.partitions())
	s.padHeadroom(ctx, topics.partitions())
	if err := s.lowerCommits(ctx, topics.partitions()); err != nil {
		return err
	}
	s.Tell("making the topics writable", 0, 0)
	s.restoreConfigs(ctx, topics.sound())
	err = s.unlock(ctx, topics.sound())
	for _, t := range topics {
		if t.err != nil {
			err = multierr.Append(err, fmt.Errorf("topic %s: %w", t.name, t.err))
		}
	}
	return err
}

func (s *stopping) locate(ctx context.Context, names []string) (topicPasses, error) {
	metadata, err := s.Client.Describe(ctx, names...)
	if err != nil {
		return nil, fmt.Errorf("reaching the destination: %w", err)
	}
	var topics topicPasses
	for _, name := range names {
		t, now := &topicPass{name: name, record: s.snapshot.Topics[name].Value}, metadata.Topics[name]
		topics = append(topics, t)
		// Only a topic that was being created has no ID stored and configs of the mirror's.
		copied := t.record.DestinationID != cluster.TopicID{}
		switch {
		case !copied && len(t.record.Settings.Owned) == 0:
		case errors.Is(now.Err, kerr.UnknownTopicOrPartition) || t.record.DestinationID.Replaced(now.ID):
			t.warnings = append(t.warnings, "the destination no longer has the copy")
		case now.Err != nil:
			t.err = now.Err
		default:
			t.present = true
			for i := 0; copied && i < min(len(now.Logs), int(t.record.Partitions)); i++ {
				row := s.snapshot.Stored(now.Logs[i].TopicPartition)
				t.partitions = append(t.partitions, &partitionPass{topic: t, log: now.Logs[i], row: row, err: row.Err})
			}
		}
	}
	return topics, nil
}

func (s *stopping) isSilent(p *partitionPass) bool {
	return p.row.Value.Stop == nil && len(p.row.Value.ProducerIDs) > 0 && s.silent.Has(ownership.SlotOf(p.log.TopicPartition))
}

// settle reads the ends. Once a position is stored applications may be writing, and the log need not stand still.
func (s *stopping) settle(ctx context.Context, partitions []*partitionPass) {
	if slices.ContainsFunc(partitions, s.isSilent) {
		retry.Wait(ctx, strayWait, nil)
	}
	extents := align.Settled(ctx, s.Client, logsOf(partitions)...)
	for _, p := range partitions {
		extent := extents[p.log.TopicPartition]
		if p.extent = extent.Range; p.row.Value.Stop == nil || !errors.Is(extent.Err, align.ErrUnsettled) {
			p.err = extent.Err
		}
		if p.log.Epoch < p.row.Value.DestinationEpoch {
			p.err = kerr.FencedLeaderEpoch
		}
	}
}

// position looks for foreign writes at the log's end, unless a host has vouched for that very end.
func (s *stopping) position(ctx context.Context, p *partitionPass) (ledger.Point, error) {
	if seen := s.reported[p.log.TopicPartition].Destination; !seen.At.IsZero() && seen.Offset == p.extent.To {
		return p.row.Value.Mirrored(p.extent.To), nil
	}
	return align.Mirrored(ctx, align.Side{Client: s.Client, Log: p.log}, p.extent, p.row.Value)
}

func (s *stopping) storePositions(ctx context.Context, partitions []*partitionPass) {
	// Each partition keeps its own error.
	_ = parallel.Each(partitions, func(p *partitionPass) error {
		record := p.row.Value
		if record.Stop != nil {
			return nil
		}
		var at ledger.Point
		if at, p.err = s.position(ctx, p); p.err != nil {
			return nil
		}
		record.Stop = &ledger.StopMark{Point: at, End: p.extent.To, Fence: s.isSilent(p)}
		record.Segments, record.Join, record.PadTo = record.Segments.Through(at.Source, at.Destination), nil, 0
		if record.Stop.Fence {
			record.ProducerEpoch++
		}
		if row, err := s.Book().Partitions.Put(ctx, ledger.PartitionName(p.log.TopicPartition), p.row.Version, record); err != nil {
			p.err = err
		} else {
			p.row = row
		}
		return nil
	})
}

// trimFiller deletes no further than the stored position, so it is safe once applications write.
func (s *stopping) trimFiller(ctx context.Context, partitions []*partitionPass) {
	var cuts []cluster.Cut
	for _, p := range partitions {
		if record := p.row.Value; record.FillTo > 0 && p.extent.From < min(record.Stop.Destination, record.FillTo) {
			cuts = append(cuts, cluster.Cut{Log: p.log, Before: min(record.Stop.Destination, record.FillTo)})
		}
	}
	answers := s.Client.Trim(ctx, cuts...)
	for _, p := range partitions {
		if err := answers[p.log.TopicPartition].Err; err != nil {
			p.err = fmt.Errorf("trimming filler: %w", err)
		}
	}
}

func (s *stopping) restoreConfigs(ctx context.Context, topics topicPasses) {
	topics = slices.DeleteFunc(topics, func(t *topicPass) bool { return !t.present })
	if len(topics) == 0 {
		return
	}
	defaults := topicconfig.Probe(ctx, s.Client, topicconfig.UnusedName(topics[0].name))
	have := topicconfig.Describe(ctx, s.Client, topics.names())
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
			t.warnings = append(t.warnings, fmt.Sprintf("the source's %s=%s could destroy data and was still pending, so it was not applied", key, plan.After.Pending[key].Value))
		}
	}
	outcomes := topicconfig.Apply(ctx, s.Client, changes, control.Unleased)
	for _, t := range topics {
		outcome := outcomes[t.name]
		if t.err = cmp.Or(t.err, outcome.Err); t.err != nil {
			t.err = fmt.Errorf("restoring its configs: %w", t.err)
		}
		for _, key := range slices.Sorted(maps.Keys(outcome.Refused)) {
			t.warnings = append(t.warnings, fmt.Sprintf("the destination refuses the source's %s: %v", key, outcome.Refused[key]))
		}
	}
}

// dropSavedGroups gives up the offsets that a rebuild has not brought back yet, and says so.
func (s *stopping) dropSavedGroups(ctx context.Context, topics topicPasses) error {
	table := s.Book().SavedGroups
	rows, err := table.List(ctx)
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		topic, _, _ := strings.Cut(name, "/")
		if i := slices.IndexFunc(topics, func(t *topicPass) bool { return t.name == topic }); i >= 0 && rows[name].Err == nil {
			warning := fmt.Sprintf("a rebuild had not restored the offsets of group %q yet, which were %v by partition", ledger.GroupOf(name), rows[name].Value.Offsets)
			topics[i].warnings, err = append(topics[i].warnings, warning), multierr.Append(err, table.Delete(ctx, name, rows[name].Version))
		}
	}
	return err
}

func (s *stopping) releaseACLs(ctx context.Context, stopped []string) error {
	var live []string
	for _, name := range slices.Sorted(maps.Keys(s.snapshot.Topics)) {
		if _, found := slices.BinarySearch(stopped, name); !found && s.snapshot.Topics[name].Value.Live() {
			live = append(live, name)
		}
	}
	return s.ChangeACLs(ctx, func(owned acl.Owned) acl.Owned { return acl.Release(owned, stopped, live) })
}

// unlock lets applications write, and only then says STOPPED.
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
		if !t.present {
			stop.Incomplete = cmp.Or(stop.Incomplete, noCopy)
		}
		for _, p := range t.partitions {
			if p.unfenced {
				stop.Unfenced = append(stop.Unfenced, p.log.Partition)
			}
		}
	})
}
