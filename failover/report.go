package failover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/completeness"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// groupsAtStop gives the group sync's last status for the topics. That status does not cover a
// topic once it is paused or STOPPING, so a stop that is run again takes the one that its first run stored.
func groupsAtStop(snapshot ledger.Snapshot, names []string) lifecycle.SyncStatus {
	has := func(is func(ledger.Topic) bool) bool {
		return slices.ContainsFunc(names, func(name string) bool { return is(snapshot.Topics[name].Value) })
	}
	live := has(ledger.Topic.Copying)
	stopping := has(func(topic ledger.Topic) bool { return topic.State == lifecycle.Stopping })
	switch stored := snapshot.Control.StoppedGroups; {
	case stored != nil && (stopping || !has(func(topic ledger.Topic) bool { return !topic.Ended() })):
		return *stored
	case live:
		return snapshot.Syncs()[lifecycle.SyncGroups]
	}
	return lifecycle.SyncStatus{}
}

func groupsReport(status lifecycle.SyncStatus) Report {
	report := Report{GroupsSyncedAt: status.InStepAt(), UnsyncedGroups: status.Skipped}
	switch {
	case status.Kind == "":
		report.Warnings = append(report.Warnings, "no host was syncing the groups of these topics, so their positions may be old or missing")
	case status.LastErrorAt.After(status.LastSuccess):
		report.Warnings = append(report.Warnings, "the last sync of groups failed: "+status.LastError)
	}
	if status.MoreSkipped > 0 {
		report.Warnings = append(report.Warnings, fmt.Sprintf("%d more groups were not in step", status.MoreSkipped))
	}
	return report
}

func topicReport(snapshot ledger.Snapshot, name string) TopicReport {
	row := snapshot.Topics[name]
	if row.Err != nil {
		return TopicReport{Topic: name, State: lifecycle.Failed, Incomplete: row.Err.Error()}
	}
	records := lists.Map(snapshot.PartitionsOf(name), func(tp lifecycle.TopicPartition) ledger.Partition { return snapshot.Stored(tp).Value })
	return describe(name, row.Value, records)
}

// describe makes a topic's report from its records. It leaves out the partitions that have no position.
func describe(name string, topic ledger.Topic, records []ledger.Partition) TopicReport {
	stop := cmp.Or(topic.Stop, &ledger.TopicStop{})
	report := TopicReport{Topic: name, SourceTopic: string(topic.Names(name).Source), State: topic.State, Incomplete: stop.Incomplete, ShutOut: topic.ShutOut, Warnings: slices.Clone(stop.Warnings)}
	report.RecoveryPoint, report.Torn, report.aftermath = stop.RecoveryPoint.At, stop.Torn, stop.Aftermath
	report.uncovered = stop.Uncovered
	if slices.ContainsFunc(records, func(record ledger.Partition) bool { return record.Stop != nil && record.Stop.Unconfirmed }) {
		report.Warnings = append(report.Warnings, destinationUnconfirmed)
	}
	if stop.SourceUnconfirmed {
		report.Warnings = append(report.Warnings, sourceUnconfirmed)
	}
	for i, record := range records {
		if record.Stop == nil || stop.NoCopy {
			continue
		}
		partition := PartitionReport{
			Partition: int32(i), Position: record.Stop.Source, PositionEstimated: record.Stop.Estimated, End: record.Stop.Destination,
			Lost: record.Lost, Missing: stop.Missing[int32(i)], Unfenced: slices.Contains(stop.Unfenced, int32(i)),
		}
		if i < len(stop.SourceEnds) {
			partition.SourceEnd = stop.SourceEnds[i]
		}
		lag, _ := partition.Lag()
		partition.Undecided = stop.Undecided[int32(i)].Within(lifecycle.Range{From: partition.Position, To: partition.SourceEnd.Offset}).Len()
		if partition.KnownLost = stop.Dropped[int32(i)] + stop.LeftOut[int32(i)] + partition.Missing.Len(); !partition.PositionEstimated {
			partition.KnownLost += lag - partition.Undecided
		}
		if record.MayShowFiller() {
			report.Warnings = append(report.Warnings, fmt.Sprintf("partition %d is not clean: below offset %d consumers can get tombstones that only fill gaps, until "+
				"the cleaner removes them. The record that follows each run restores its key, unless the stop came within the last run", i, record.Stop.Destination))
		}
		if record.Stop.Estimated {
			report.Warnings = append(report.Warnings, fmt.Sprintf("partition %d has records beyond source offset %d, and its host has not said how far they reach: "+
				"less is lost than the position suggests, and a failback finds the true one", i, record.Stop.Source))
		}
		if beyond := (lifecycle.Range{From: record.Stop.Destination, To: record.Stop.End}); beyond.Len() > 0 {
			report.Warnings = append(report.Warnings, fmt.Sprintf("partition %d has offsets %s that are not the source's", i, beyond))
		}
		report.Partitions = append(report.Partitions, partition)
	}
	return report
}

// preview is a dry run: it goes through those of a pass's steps that only read.
func (s *stopping) preview(ctx context.Context, names []string) ([]TopicReport, error) {
	topics, err := s.locate(ctx, names)
	if err != nil {
		return nil, err
	}
	s.settle(ctx, topics.partitions())
	each(topics.partitions(), func(p *partitionPass) error {
		if p.row.Value.Stop != nil {
			return nil
		}
		mark, _, err := s.position(ctx, p)
		p.row.Value.PreviewStop(mark)
		return err
	})
	mirrored := slices.DeleteFunc(topics.remaining(), func(t *topicPass) bool { return t.record.Ended() })
	s.warnOfDroppedRecords(mirrored)
	if err := s.noteAftermath(ctx, mirrored); err != nil {
		return nil, err
	}
	s.judgeTransactions(ctx, mirrored)
	var reports []TopicReport
	for _, t := range topics {
		t.err = cmp.Or(s.snapshot.Topics[t.name].Err, t.err)
		if !t.record.Ended() {
			t.record.Stop = s.assess(t.name)
			t.record.Stop.Aftermath = t.aftermath
		}
		report := describe(t.name, t.record, lists.Map(t.partitions, func(p *partitionPass) ledger.Partition { return p.row.Value }))
		report.Warnings = append(report.Warnings, slices.DeleteFunc(t.warnings, func(warning string) bool { return slices.Contains(report.Warnings, warning) })...)
		if !t.present && t.err == nil {
			report.Incomplete = cmp.Or(report.Incomplete, noCopy)
		}
		reports = append(reports, report)
	}
	return reports, topics.errors()
}

const (
	noHeadroom             = "it has no headroom, as the destination refuses markers"
	noCopy                 = "the destination has no copy of it"
	destinationUnconfirmed = "only one of the destination's brokers said who leads: if it is cut off from the others, the positions may be too early"
	sourceUnconfirmed      = "only one of the source's brokers said who leads: if it is cut off from the others, they may have later records"
)

// assess judges how complete a topic's copy is from what the hosts last said, which they forget once it is stopped.
func (s *stopping) assess(name string) *ledger.TopicStop {
	topic := s.snapshot.Topics[name].Value
	if !topic.Ready && topic.Stop != nil {
		// The topic was started again but never prepared, so its positions are still those of the stop before.
		stop := *topic.Stop
		stop.Incomplete = "it was started again and never got going, so it lacks all that the source has taken since the stop before"
		stop.Lossless = false
		return &stop
	}
	stop := &ledger.TopicStop{At: time.Now().UTC(), Headroom: s.Headroom, Missing: s.audit(name).Lacking(), Uncovered: s.uncovered}
	for _, tp := range s.snapshot.PartitionsOf(name) {
		seen := s.reported[tp].Source
		stop.SourceEnds = append(stop.SourceEnds, lifecycle.Reading{Offset: seen.Offset, At: seen.At})
		if undecided := s.reported[tp].Undecided; undecided.Len() > 0 {
			// What the source has taken since it was last fetched lies behind that transaction too.
			stop.Undecided = with(stop.Undecided, tp.Partition, lifecycle.Range{From: undecided.From, To: max(undecided.To, seen.Offset)})
		}
		stop.Incomplete = cmp.Or(stop.Incomplete, incomplete(tp, topic, s.snapshot.Partition(tp), s.reported[tp].Failure))
	}
	if topic.Deleting {
		stop.Incomplete = "its copy was already being deleted under deleted.topics.policy, and can still vanish with whatever is written to it"
	}
	if len(stop.SourceEnds) == 0 {
		stop.Incomplete = "it was never copied"
	}
	stop.Incomplete = cmp.Or(stop.Incomplete, strings.Join(completeness.Losses(s.audit(name)), "; "))
	return stop
}

// incomplete says why a partition lacks more than its last moments, or gives "".
func incomplete(tp lifecycle.TopicPartition, topic ledger.Topic, stored ledger.Row[ledger.Partition], reported *lifecycle.Failure) string {
	switch failed := cmp.Or(topic.Failure, stored.Value.Failure, reported); {
	case failed != nil:
		return fmt.Sprintf("partition %d was FAILED (%s: %s)", tp.Partition, failed.Cause, failed.Detail)
	case topic.Rebuild != nil:
		return "it was being rebuilt"
	case !topic.Ready || !stored.Exists():
		return fmt.Sprintf("partition %d was never copied", tp.Partition)
	case stored.Value.FillTo > 0:
		return fmt.Sprintf("partition %d was still being filled, and has none of its records", tp.Partition)
	case stored.Value.Tombstones.Stage != "":
		return fmt.Sprintf("the first copy of partition %d was not finished, so no group's position had been synced", tp.Partition)
	case topic.State != lifecycle.Mirroring:
		return "it was paused, and lacks the records and commits that the source has taken since"
	}
	return ""
}

// audit gives the latest that is known of a topic: a promotion's own finding, or else the hosts'.
func (s *stopping) audit(name string) ledger.Audit {
	if audit, fresh := s.audits[name]; fresh {
		return audit
	}
	return s.snapshot.Audit(name)
}

// warnOfDroppedRecords names what the destination has dropped since the last audit. Only the source could tell if that is a loss.
func (s *stopping) warnOfDroppedRecords(topics topicPasses) {
	for _, t := range topics {
		audit, dropped := s.audit(t.name), make(map[int32]lifecycle.Range)
		for _, p := range t.partitions {
			record := p.row.Value
			judged, _ := record.Segments.Position(audit.Starts[p.log.Partition])
			if since := completeness.Dropped(record, judged, p.extent.From); since.Len() > 0 {
				dropped[p.log.Partition] = since
			}
		}
		if len(dropped) > 0 {
			t.warn("since it was last compared with the source, the destination has dropped %s: "+
				"that is a loss unless the source's retention had reached them too", completeness.List(dropped))
		}
	}
}
