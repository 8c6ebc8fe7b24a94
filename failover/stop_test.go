package failover

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

func TestASilentHostsLogMustStandStill(t *testing.T) {
	for name, test := range map[string]struct {
		silent bool
		// ends holds the log's end at each reading, of which the stop must take the last.
		ends []int64
	}{
		"the host has answered":       {false, []int64{5}},
		"nothing is on its way":       {true, []int64{5, 5}},
		"late writes keep landing":    {true, []int64{5, 6, 7, 7}},
		"a foreign writer never ends": {true, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
			defer fake.Close()
			// A reading asks for the start and the high watermark, and last for the end of the leader's epoch.
			var done atomic.Int64
			end := func() int64 { return test.ends[min(int(done.Load()), len(test.ends)-1)] }
			fake.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				return &kmsg.ListOffsetsResponse{Version: request.GetVersion(), Topics: []kmsg.ListOffsetsResponseTopic{{
					Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end()}},
				}}}, nil, true
			})
			fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				defer done.Add(1)
				return &kmsg.OffsetForLeaderEpochResponse{Version: request.GetVersion(), Topics: []kmsg.OffsetForLeaderEpochResponseTopic{{
					Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: end()}},
				}}}, nil, true
			})
			client, err := cluster.Dial(cluster.Destination, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)})
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			metadata, err := client.Describe(t.Context(), cluster.OnDestination("t")...)
			if err != nil {
				t.Fatal(err)
			}
			var s stopping
			if s.Client = client; test.silent {
				s.silent = ^ownership.Slots(0)
			}
			p := &partitionPass{topic: new(topicPass), log: metadata.Topics["t"].Logs[0], row: row(ledger.Partition{ProducerIDs: []int64{1}})}

			s.settle(t.Context(), []*partitionPass{p})

			if readings := int(done.Load()); p.err != nil || readings != len(test.ends) || p.extent.To != test.ends[readings-1] {
				t.Errorf("after %d readings the log ends at %d, %v", readings, p.extent.To, p.err)
			}
		})
	}
}

func TestAStopSaysWhyACopyIsIncomplete(t *testing.T) {
	failed := &lifecycle.Failure{Cause: lifecycle.ErrRefused, Detail: "too large"}
	type situation struct {
		topic     ledger.Topic
		partition ledger.Partition
		host      ledger.Reported
	}
	for name, test := range map[string]struct {
		change func(*situation)
		want   string
	}{
		"mirrored":           {func(*situation) {}, ""},
		"a refused topic":    {func(s *situation) { s.topic.Failure = failed }, "was FAILED"},
		"a stored failure":   {func(s *situation) { s.partition.Failure = failed }, "too large"},
		"a reported failure": {func(s *situation) { s.host.Failure = failed }, "was FAILED"},
		"a rebuild":          {func(s *situation) { s.topic.Rebuild = &ledger.Rebuild{} }, "being rebuilt"},
		"never aligned":      {func(s *situation) { s.partition.ProducerIDs = nil }, "partition 0 was never copied"},
		"no partitions":      {func(s *situation) { s.topic.Partitions = 0 }, "it was never copied"},
		"filling":            {func(s *situation) { s.partition.FillTo = 9 }, "still being filled"},
		"paused":             {func(s *situation) { s.topic.State = lifecycle.Paused }, "it was paused"},
		"being deleted":      {func(s *situation) { s.topic.Deleting = true }, "already being deleted"},
		"started in vain":    {func(s *situation) { s.topic.Ready, s.topic.Stop = false, &ledger.TopicStop{Lossless: true} }, "never got going"},
	} {
		given := situation{topic: ledger.Topic{State: lifecycle.Mirroring, Ready: true, Partitions: 1}, partition: ledger.Partition{ProducerIDs: []int64{1}}}
		test.change(&given)
		s := stopping{operation: operation{snapshot: snapshotOf(given.topic, given.partition)}, reported: reports{first: given.host}}
		if got := s.assess("t"); !says(got.Incomplete, test.want) || got.Lossless {
			t.Errorf("%s: got %+v, want %q", name, got, test.want)
		}
	}
}

func TestUnexplainedGapsCountAsTransactions(t *testing.T) {
	compacted := ledger.Topic{Settings: ledger.Settings{Source: ledger.Config{Set: map[string]string{"cleanup.policy": "compact"}}}}
	for name, test := range map[string]struct {
		record ledger.Partition
		topic  ledger.Topic
		want   bool
	}{
		"no gaps":                  {ledger.Partition{}, ledger.Topic{}, false},
		"stored":                   {ledger.Partition{Transactional: true}, compacted, true},
		"a padded gap":             {ledger.Partition{FenceBelow: 4}, ledger.Topic{}, true},
		"a translated gap":         {ledger.Partition{Segments: offsetmap.Map{{}, {Source: 5, Destination: 4}}}, ledger.Topic{Translated: true}, true},
		"a gap in a compacted log": {ledger.Partition{FenceBelow: 4}, compacted, false},
		"a gap of lost records":    {ledger.Partition{FenceBelow: 4, Lost: []lifecycle.Range{{To: 4}}}, ledger.Topic{}, false},
	} {
		if got := hadTransactions(test.record, test.topic); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAStopThatIsRunAgainReportsTheFirstRunsGroups(t *testing.T) {
	for state, want := range map[lifecycle.State]string{
		lifecycle.Mirroring: "live", lifecycle.Paused: "", lifecycle.Stopping: "stored", lifecycle.Stopped: "stored",
	} {
		snapshot := snapshotOf(ledger.Topic{State: state, Ready: true}, ledger.Partition{})
		snapshot.Control.StoppedGroups = &lifecycle.SyncStatus{LastError: "stored"}
		live := ledger.Report{Syncs: []lifecycle.SyncStatus{{Kind: lifecycle.SyncGroups, LastError: "live"}}}
		snapshot.Reports = map[string]ledger.Row[ledger.Report]{ledger.ReportName("h", 0): row(live)}
		if got := groupsAtStop(snapshot, []string{"t"}).LastError; got != want {
			t.Errorf("%s: got %q, want %q", state, got, want)
		}
	}
}

func TestTheReportWarnsOfGroupsThatAreNotInStep(t *testing.T) {
	groups, now := lifecycle.SyncGroups, time.Now()
	for want, status := range map[string]lifecycle.SyncStatus{
		"":                    {Kind: groups, LastSuccess: now, LastErrorAt: now.Add(-time.Second)},
		"no host was syncing": {},
		"failed: refused":     {Kind: groups, LastErrorAt: now, LastError: "refused"},
		"3 more groups":       {Kind: groups, MoreSkipped: 3},
	} {
		if got := groupsReport(status); !says(strings.Join(got.Warnings, "\n"), want) || !got.GroupsSyncedAt.Equal(status.LastSuccess) {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestATopicsReportComesFromItsRecords(t *testing.T) {
	stop := &ledger.TopicStop{
		SourceEnds: []lifecycle.Reading{{Offset: 1}, {Offset: 25}}, Unfenced: []int32{1},
		Missing: map[int32]lifecycle.Range{1: {To: 3}}, SourceUnconfirmed: true,
	}
	records := []ledger.Partition{{}, {Stop: &ledger.StopMark{Point: ledger.Point{Source: 20, Destination: 10}, End: 12, Unconfirmed: true}}}

	got := describe("t", ledger.Topic{State: lifecycle.Stopped, Stop: stop}, records)

	want := TopicReport{
		Topic: "t", SourceTopic: "t", State: lifecycle.Stopped,
		Partitions: []PartitionReport{{Partition: 1, Position: 20, End: 10, SourceEnd: stop.SourceEnds[1], KnownLost: 5 + 3, Missing: stop.Missing[1], Unfenced: true}},
		Warnings: []string{
			destinationUnconfirmed, sourceUnconfirmed, fmt.Sprintf("partition 1 has offsets %s that are not the source's", lifecycle.Range{From: 10, To: 12}),
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := describe("t", ledger.Topic{Stop: &ledger.TopicStop{NoCopy: true}}, records); len(got.Partitions) > 0 {
		t.Errorf("with no copy it has the partitions %+v", got.Partitions)
	}
}

func TestRefusedMarkersCostTheHeadroomAndOtherErrorsThePass(t *testing.T) {
	for name, test := range map[string]struct {
		answer, err error
		goOn        int
		warnings    []string
	}{
		"written":      {goOn: 2},
		"refused":      {answer: kerr.ClusterAuthorizationFailed, warnings: []string{noHeadroom}},
		"a new leader": {answer: kerr.NotLeaderForPartition, err: kerr.NotLeaderForPartition},
	} {
		topic, answers := &topicPass{name: "t"}, make(cluster.Offsets)
		for i := range int32(2) {
			tp := lifecycle.TopicPartition{Topic: "t", Partition: i}
			topic.partitions = append(topic.partitions, &partitionPass{topic: topic, log: cluster.Log{TopicPartition: tp}})
			answers[tp] = cluster.Offset{Err: test.answer}
		}
		topics := topicPasses{topic}
		goOn := afterPadding(topics.partitions(), answers)
		if dropped := len(topics.remaining()) == 0; len(goOn) != test.goOn || !slices.Equal(topic.warnings, test.warnings) ||
			dropped != (test.err != nil) || !errors.Is(topics.errors(), test.err) {
			t.Errorf("%s: %d go on, with %v and %v", name, len(goOn), topic.warnings, topics.errors())
		}
	}
}

func TestOnlyWhatNeedsAPersonEndsTheRetries(t *testing.T) {
	for err, want := range map[error]bool{
		kerr.NotLeaderForPartition: true, cluster.ErrNoAnswer: true,
		kerr.TopicAuthorizationFailed: false, kerr.ClusterAuthorizationFailed: false, kerr.UnsupportedVersion: false, lifecycle.ErrUnreadableState: false,
	} {
		if got := transient(fmt.Errorf("topic t: %w", err)); got != want {
			t.Errorf("%v: got %t", err, got)
		}
	}
}

func TestADeadlineDoesNotHideTheFaultThatWasRetried(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	attempts := 0
	err := new(operation).keepTrying(ctx, func() error {
		if attempts++; attempts == 1 {
			return kerr.NotLeaderForPartition
		}
		cancel()
		return ctx.Err()
	}, transient)
	if !errors.Is(err, kerr.NotLeaderForPartition) || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
