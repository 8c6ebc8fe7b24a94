package metasync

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
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/stranded"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// rebuildTopics saves what only the destination has of some diverged topics, and deletes their copies. Admission then creates the topics
// like new ones. Each step can be repeated, since the barrier in quiesce interrupts this very round.
func rebuildTopics(ctx context.Context, round Round, diverged []cluster.Topic) (errs error) {
	if len(diverged) == 0 {
		return nil
	}
	if err := quiesce(ctx, round, keysOf(diverged)); err != nil {
		return err
	}
	snapshot, err := round.book().Read(ctx, ledger.Snapshot{})
	if err != nil {
		return err
	}
	for _, from := range diverged {
		key := from.Names.Key()
		if topic := snapshot.Topics[key].Value; topic.Rebuild != nil && topic.State == lifecycle.Mirroring {
			errs = multierr.Append(errs, about(key, rebuilding{round, snapshot, key, topic, from}.run(ctx)))
		}
	}
	return errs
}

// quiesce marks the topics as being rebuilt, raises a barrier, and waits until every host has stopped copying them. The barrier's number
// is stored, so that a repeated call does not raise another.
func quiesce(ctx context.Context, round Round, names []string) error {
	book := round.book()
	mark := func(_ string, topic *ledger.Topic) { topic.Rebuild = cmp.Or(topic.Rebuild, &ledger.Rebuild{}) }
	if err := round.updateTopics(ctx, names, mark); err != nil {
		return err
	}
	control, err := book.Control.Get(ctx, ledger.ControlName)
	if err != nil {
		return err
	}
	var barrier int64
	for _, name := range names {
		topic, err := round.updateTopic(ctx, name, func(topic *ledger.Topic) {
			if topic.Rebuild != nil && topic.Rebuild.Barrier == 0 {
				topic.Rebuild = &ledger.Rebuild{Barrier: control.Value.Barrier + 1}
			}
		})
		if err = about(name, err); err != nil {
			return err
		}
		if topic.Rebuild != nil {
			barrier = max(barrier, topic.Rebuild.Barrier)
		}
	}
	if barrier > control.Value.Barrier {
		if _, err := ownership.Raise(ctx, book); err != nil {
			return err
		}
	}
	_, err = ownership.Wait{Barrier: barrier}.Await(ctx, book)
	return err
}

// rebuilding is the rebuild of one topic that no host is copying.
type rebuilding struct {
	round    Round
	snapshot ledger.Snapshot
	key      string
	record   ledger.Topic
	source   cluster.Topic
}

func (r rebuilding) run(ctx context.Context) error {
	destination, err := r.round.describeDestination(ctx, r.key)
	if err != nil {
		return err
	}
	switch old := destination.Topics[r.key]; {
	case old.Err == nil && old.ID == r.record.DestinationID:
		if err := r.save(ctx, old); err != nil {
			return err
		}
		if err := deleteTopic(ctx, r.round, r.key, old.ID); err != nil {
			return fmt.Errorf("to rebuild it: %w", err)
		}
	case old.Err != nil && (!r.record.Rebuild.Saved || !errors.Is(old.Err, kerr.UnknownTopicOrPartition)):
		return fmt.Errorf("finding the destination's topic to rebuild it: %w", old.Err)
	}
	_, err = r.round.updateTopic(ctx, r.key, (*ledger.Topic).Recopy)
	return err
}

// save keeps the topic's stranded records, commits and own configs. It inspects every partition, since one may have diverged without its
// host having noticed yet.
func (r rebuilding) save(ctx context.Context, old cluster.Topic) error {
	if len(old.Logs) > len(r.source.Logs) {
		return fmt.Errorf("the destination has %d partitions and the source %d: add partitions on the source, so that none is dropped unseen", len(old.Logs), len(r.source.Logs))
	}
	client := r.round.destination()
	saver := stranded.Saver{Client: client, MayWrite: r.round.mayWrite}
	extents := align.Settled(ctx, client, old.Logs...)
	copies, count := make(map[lifecycle.TopicPartition]groups.Copy), 0
	for i, log := range old.Logs {
		side, extent := align.Side{Client: client, Log: log}, extents[log.TopicPartition]
		record, err := r.inspect(ctx, side, extent)
		if err != nil {
			return fmt.Errorf("partition %d: %w", i, err)
		}
		if record, err = r.round.book().Pages.Whole(ctx, log.TopicPartition, record); err != nil {
			return err
		}
		copies[log.TopicPartition] = groups.Copy{Record: record, End: extent.To}
		ranges := stranded.Ranges(record, extent.Range)
		if record.Divergence != nil && record.Divergence.Doubtful {
			ranges = []lifecycle.Range{extent.Range}
		}
		if err := stranded.Each(ctx, r.round.Mirror, side, r.record.Settings, ranges, func(record stranded.Record) error {
			count++
			return saver.Add(ctx, record)
		}); err != nil {
			return err
		}
	}
	configs := topicconfig.Describe(ctx, client, cluster.OnDestination(r.key))[r.key]
	if err := multierr.Combine(saver.Flush(ctx), configs.Err, saveGroups(ctx, r.round, r.key, copies)); err != nil {
		return err
	}
	for tp, now := range align.Settled(ctx, client, old.Logs...) {
		if now.Err != nil || now.To != extents[tp].To {
			return multierr.Append(now.Err, fmt.Errorf("partition %d is still being written to: stop its producer, so that the rebuild loses nothing", tp.Partition))
		}
	}
	// The history is written before Saved is set, so that no rebuild goes unrecorded and a host that takes over adds no second entry.
	if !r.record.Rebuild.Saved {
		if err := r.round.book().Record(ctx, lifecycle.Transition{
			Actor: "host", Action: lifecycle.Recover, Subjects: []string{r.key}, State: lifecycle.ULERecovery,
			Reason: fmt.Sprintf("policy rebuild saved %d stranded records, and re-creates the topic", count),
		}); err != nil {
			return err
		}
	}
	_, err := r.round.updateTopic(ctx, r.key, func(topic *ledger.Topic) {
		topic.Salvaged = topic.Salvaged || count > 0
		topic.Settings.Displaced = configs.Config.Own(topic.Settings)
		topic.Rebuild = &ledger.Rebuild{Barrier: r.record.Rebuild.Barrier, Saved: true, ReplicationFactor: old.Replicas}
	})
	return err
}

// inspect gives a partition's record with any divergence that it has.
func (r rebuilding) inspect(ctx context.Context, destination align.Side, extent align.Extent) (ledger.Partition, error) {
	row := r.snapshot.Stored(destination.Log.TopicPartition)
	otherMask := r.round.masks.Check(r.source.Names, destination.Log.Partition, r.record.Mask)
	if err := multierr.Combine(row.Err, extent.Err, otherMask); err != nil {
		return row.Value, err
	}
	err := align.Job{
		Source: align.Side{Client: r.round.source(), Log: r.source.Logs[destination.Log.Partition]}, Destination: destination,
		Pages: r.round.book().Pages, Extent: extent.Range, Translated: r.record.Translated,
		Compacted: topicconfig.Load(r.record.Settings.Source).Compacts(),
	}.Inspect(ctx, row.Value)
	if found, ok := errors.AsType[*align.Diverged](err); ok {
		row.Value.Diverge(found.Divergence, found.Failure, lifecycle.Halt)
		err = nil
	}
	return row.Value, err
}

// saveGroups stores the destination's commits in a topic, since the deletion of the topic deletes them too.
func saveGroups(ctx context.Context, round Round, topic string, copies map[lifecycle.TopicPartition]groups.Copy) error {
	listed, err := groups.List(ctx, round.destination())
	if err != nil {
		return fmt.Errorf("listing the destination's groups: %w", err)
	}
	positions := groups.Fetch(ctx, round.destination(), listed)
	memory, err := round.book().Groups.List(ctx)
	if err != nil {
		return err
	}
	return parallel.Each(slices.Collect(maps.Keys(positions)), func(group string) error {
		// Describe on the cluster lists every group, also those that the mirror has no right to.
		if errors.Is(positions[group].Err, kerr.GroupAuthorizationFailed) {
			round.Logger.Warn("a rebuild cannot save the offsets of a group that the mirror may not describe", "topic", topic, "group", group)
			return nil
		}
		saved := groups.Save(listed[group], positions[group], memory[ledger.GroupName(group, topic)].Value, copies)
		err := multierr.Append(positions[group].Err, round.mayWrite())
		if err == nil && len(saved.Offsets) > 0 {
			_, err = round.book().SavedGroups.Set(ctx, ledger.GroupName(group, topic), saved)
		}
		if err != nil {
			return fmt.Errorf("saving the offsets of group %s: %w", group, err)
		}
		return nil
	})
}

// groupsToRestore gives [groups.View.Restoring].
func groupsToRestore(ctx context.Context, round Round) (map[string]bool, error) {
	rows, err := round.book().SavedGroups.List(ctx)
	restoring := make(map[string]bool)
	for name, row := range rows {
		group := ledger.GroupOf(name)
		restoring[group] = restoring[group] || row.Value.Own
	}
	return restoring, err
}

// restoreGroups commits the saved offsets that the rebuilt copies have reached, and reports the others.
func restoreGroups(ctx context.Context, round Round, snapshot ledger.Snapshot, report *Report) error {
	rows, errs := round.book().SavedGroups.List(ctx)
	for name, row := range rows {
		topic := ledger.TopicOf(name)
		done, err := false, row.Err
		if err == nil && snapshot.Topics[topic].Value.Copying() && snapshot.Readable(topic) {
			done, err = restoreGroup(ctx, round, ledger.GroupOf(name), topic, row.Value)
		}
		if done {
			report.Changes++
			err = round.book().SavedGroups.Delete(ctx, name, row.Version)
		} else if err == nil {
			report.skip("group "+ledger.GroupOf(name), "its saved offsets in topic "+topic+" return once the rebuilt copy has reached them and the group has no members")
		}
		errs = multierr.Append(errs, about(topic, err))
	}
	return errs
}

func restoreGroup(ctx context.Context, round Round, group, topic string, saved ledger.SavedGroup) (done bool, err error) {
	client := round.destination()
	metadata, err := round.describeDestination(ctx, topic)
	if err != nil {
		return false, err
	}
	ends := client.HighWatermarks(ctx, metadata.Topics[topic].Logs...)
	have := groups.Fetch(ctx, client, map[string]groups.Group{group: {Share: saved.Share}})[group]
	copies := make(map[lifecycle.TopicPartition]groups.Copy)
	for partition := range saved.Offsets {
		tp := lifecycle.TopicPartition{Topic: topic, Partition: partition}
		record, err := round.book().Partitions.Get(ctx, ledger.PartitionName(tp))
		if err = multierr.Combine(err, have.Err, ends[tp].Err); err != nil {
			return false, err
		}
		if record.Value, err = round.book().Pages.Around(ctx, tp, record.Value, offsetmap.Place{Offset: saved.Offsets[partition]}); err != nil {
			return false, err
		}
		copies[tp] = groups.Copy{Record: record.Value, End: ends[tp].Offset}
	}
	update := groups.Restore(group, saved, have, copies)
	if update == nil {
		return false, nil
	}
	committer, release, err := round.committer(ctx, metadata)
	if err != nil {
		return false, err
	}
	defer release()
	if _, err := committer.Commit(ctx, update); err != nil || errors.Is(update.Err, groups.ErrActive) {
		return false, err
	}
	return update.Err == nil, update.Err
}
