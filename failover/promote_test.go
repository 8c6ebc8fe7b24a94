package failover

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

var first = lifecycle.TopicPartition{Topic: "t"}

func row[T any](value T) ledger.Row[T] { return ledger.Row[T]{Value: value, Version: 1} }

// snapshotOf gives the state of a mirror with one partition, first.
func snapshotOf(topic ledger.Topic, partition ledger.Partition) ledger.Snapshot {
	return ledger.Snapshot{
		Topics:     map[string]ledger.Row[ledger.Topic]{"t": row(topic)},
		Partitions: map[string]ledger.Row[ledger.Partition]{"t/0": row(partition)},
	}
}

// says reports whether text has the words, where no words mean that it must be empty.
func says(text, words string) bool {
	return strings.Contains(text, words) && (text == "") == (words == "")
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestAPartitionIsDrainedOnlyIfItsHostVouchesForTheSourcesVeryEnd(t *testing.T) {
	type situation struct {
		record   ledger.Partition
		host     ledger.Reported
		from, to cluster.Offsets
	}
	for name, test := range map[string]struct {
		change  func(*situation)
		drained bool
		lacks   int64
	}{
		"level": {func(*situation) {}, true, 0},
		"level through the offset map": {func(s *situation) {
			s.record.Segments, s.from[first] = offsetmap.Map{{Source: 100}}, cluster.Offset{Offset: 110}
		}, true, 0},
		"behind":                          {func(s *situation) { s.from[first] = cluster.Offset{Offset: 14} }, false, 4},
		"ahead of a truncated source":     {func(s *situation) { s.from[first] = cluster.Offset{Offset: 8} }, false, 0},
		"a foreign write levels the ends": {func(s *situation) { s.host.Destination.Offset = 9 }, false, 0},
		"the host has gone":               {func(s *situation) { s.host.Current = false }, false, 0},
		"the host's reading is stale":     {func(s *situation) { s.host.Destination.Stale = true }, false, 0},
		"the host is aligning":            {func(s *situation) { s.host.State = lifecycle.LogAlignment }, false, 0},
		"never aligned":                   {func(s *situation) { s.record = ledger.Partition{} }, false, 0},
		"the destination lacks it":        {func(s *situation) { s.to = nil }, false, 10},
		"the source's end cannot be read": {func(s *situation) { s.from[first] = cluster.Offset{Offset: 10, Err: kerr.NotLeaderForPartition} }, false, 0},
	} {
		s := situation{
			record: ledger.Partition{ProducerIDs: []int64{1}},
			host: ledger.Reported{Current: true, Progress: lifecycle.Progress{
				State: lifecycle.Mirroring, Destination: lifecycle.Reading{Offset: 10, At: time.Now()},
			}},
			from: cluster.Offsets{first: {Offset: 10}}, to: cluster.Offsets{first: {Offset: 10}},
		}
		test.change(&s)
		reached, err := caughtUp(snapshotOf(ledger.Topic{}, s.record), reports{first: s.host}, []cluster.Log{{TopicPartition: first}}, s.from, s.to)
		behind, _ := errors.AsType[backlog](err)
		if (err == nil) != test.drained || behind.offsets != test.lacks || test.drained && reached[first] != s.from[first].Offset {
			t.Errorf("%s: got %v, %v, with %d offsets to copy", name, reached, err, behind.offsets)
		}
	}
}

func TestEveryKindMustSyncAfterTheBarrier(t *testing.T) {
	type rounds = map[lifecycle.SyncKind]int64
	failing := []lifecycle.SyncStatus{{Kind: lifecycle.SyncGroups, LastError: "refused", LastErrorAt: time.Now()}}
	for want, report := range map[string]ledger.Report{
		"":                   {Synced: rounds{lifecycle.SyncGroups: 5, lifecycle.SyncACLs: 6}},
		"no host is syncing": {},
		"is under way":       {Synced: rounds{lifecycle.SyncGroups: 4, lifecycle.SyncACLs: 6}},
		"fails (refused)":    {Synced: rounds{lifecycle.SyncGroups: 4}, Syncs: failing},
	} {
		snapshot := ledger.Snapshot{
			Hosts:   map[string]ledger.Row[ledger.Host]{"h": row(ledger.Host{})},
			Reports: map[string]ledger.Row[ledger.Report]{ledger.ReportName("h", 0): row(report)},
		}
		if got := textOf(snapshot.Unsynced(5)); !says(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatTheSourceHasBeyondAPositionIsStranded(t *testing.T) {
	added, other := lifecycle.TopicPartition{Topic: "t", Partition: 1}, lifecycle.TopicPartition{Topic: "other"}
	logs := []cluster.Log{{TopicPartition: other}, {TopicPartition: first}, {TopicPartition: added}}
	for name, test := range map[string]struct {
		answers cluster.Offsets
		err     error
		end     int64
	}{
		"nothing followed":             {cluster.Offsets{first: {Offset: 7}, other: {Offset: 99}}, nil, 7},
		"a write followed":             {cluster.Offsets{first: {Offset: 8}}, ErrLateWrite, 8},
		"a new partition has a record": {cluster.Offsets{first: {Offset: 7}, added: {Offset: 1}}, ErrLateWrite, 7},
		"no answer":                    {cluster.Offsets{first: {Err: kerr.LeaderNotAvailable}}, kerr.LeaderNotAvailable, 6},
	} {
		topic := TopicReport{Topic: "t", Partitions: []PartitionReport{{Position: 7, SourceEnd: lifecycle.Reading{Offset: 6}}}}
		ends, err := compareEnds(topic, logs, test.answers, time.Now(), nil)
		if !errors.Is(err, test.err) || len(ends) != 2 || ends[0].Offset != test.end || topic.Partitions[0].SourceEnd != ends[0] {
			t.Errorf("%s: got %v, %v", name, ends, err)
		}
	}
}

func TestAnEstimatedPositionStrandsNothingByItself(t *testing.T) {
	for name, test := range map[string]struct {
		copied       bool
		unread, want error
	}{
		"the copy has it all":     {copied: true},
		"a write followed":        {want: ErrLateWrite},
		"the logs cannot be read": {unread: kerr.TopicAuthorizationFailed, want: kerr.TopicAuthorizationFailed},
	} {
		topic := TopicReport{Topic: "t", Partitions: []PartitionReport{{Position: 7, PositionEstimated: true}}}
		_, err := compareEnds(topic, []cluster.Log{{TopicPartition: first}}, cluster.Offsets{first: {Offset: 20}}, time.Now(),
			func(cluster.Log, int64) (bool, error) { return test.copied, test.unread })
		if !errors.Is(err, test.want) || test.unread != nil && errors.Is(err, ErrLateWrite) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
