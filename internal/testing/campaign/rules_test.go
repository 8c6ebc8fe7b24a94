package main

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestTheSeedChoosesTheFaults(t *testing.T) {
	faults := draw(200, 7)
	if len(faults) != 200 || !slices.Equal(faults, draw(200, 7)) || slices.Equal(faults, draw(200, 8)) {
		t.Error("the faults do not follow from the seed")
	}
	for _, k := range kinds {
		if !slices.ContainsFunc(faults[:len(kinds)], func(f fault) bool { return f.kind == k }) {
			t.Errorf("the first round lacks %s", k.name)
		}
	}
}

func TestWhichFaultMayBegin(t *testing.T) {
	both := onBothSides([]kind{{claims: onBrokers | onLeaders, pace: slow}})
	faults := []fault{{kind: upgrade}, {kind: both[0]}, {kind: both[1]}, {kind: &kind{claims: onHosts}}}
	for m, want := range map[moment]int{
		{mayUpgrade: true}:                      0,
		{}:                                      1,
		{busy: onLeaders}:                       2,
		{busy: onBrokers | onBrokers<<toSource}: 3,
		{onlyBrief: true}:                       3,
		{onlyBrief: true, busy: onHosts}:        -1,
	} {
		if got := nextFault(faults, m); got != want {
			t.Errorf("at %+v: fault %d, want %d", m, got, want)
		}
	}
}

func TestOnlyAHaltWhoseCauseWasSeenIsExplained(t *testing.T) {
	now := time.Now()
	stamp := checker.StampOf(now)
	diverged := &mirror.Failure{Topic: "a", Cause: mirror.ErrDiverged}
	var log bytes.Buffer
	logger := slog.New(slog.NewJSONHandler(&log, nil))
	logger.Warn("retrying a partition", "partition", "retried-0", "error", "timed out")
	logger.Error("partition failed", "partition", "forked-0", "error", diverged)
	logger.Error("partition failed", "partition", "sound-0", "error", diverged)
	logger.Error("partition failed", "partition", "compacted-0", "error", failure.MissedTombstones(mirror.TopicPartition{Topic: "compacted"}, 0, time.Hour, time.Minute))
	logger.Error("a synchronizer panicked")
	found := slices.Concat(loggedHalts(log.Bytes()), storedHalts([]mirror.Transition{
		{At: now.Add(-2 * time.Hour), State: mirror.Failed, Subjects: []string{"last-leg-0"}, Reason: diverged.Error()},
		{At: now.Add(-time.Minute), State: mirror.Failed, Subjects: []string{"early-0"}, Reason: diverged.Error()},
		{At: now.Add(time.Minute), State: mirror.Failed, Subjects: []string{"late-0"}, Reason: diverged.Error()},
		{At: now, State: mirror.Failed, Subjects: []string{"forked-0"}, Reason: diverged.Error()},
		{At: now, State: mirror.Mirroring, Subjects: []string{"retried-0"}},
	}, stamp.Add(-time.Hour)), haltsIn(mirror.Status{At: now, Partitions: []mirror.PartitionStatus{
		{Progress: mirror.Progress{TopicPartition: mirror.TopicPartition{Topic: "deleted"}, Failure: &mirror.Failure{Cause: mirror.ErrTopicDeleted}}},
	}}))
	var causes []cause
	for _, topic := range []string{"forked", "compacted", "early", "late", "deleted"} {
		recovered := []checker.Sample{{Read: stamp, RecoveryPoint: stamp - 1}, {Read: stamp.Add(time.Second), RecoveryPoint: stamp + 1}}
		causes = append(causes, newCause(countElectionHalts, checker.Partition{Topic: topic}, stamp.Add(-time.Second), stamp, recovered))
	}

	var v checker.Verdict
	judgeHalts(&v, found, causes)
	uncaused := []string{"sound-0", "compacted-0", "a host", "early-0", "late-0", "deleted-0"}
	if v.Counts[countElectionHalts] != 1 || !slices.EqualFunc(v.Findings, uncaused, strings.Contains) {
		t.Errorf("counted %v, and found:\n%s", v.Counts, strings.Join(v.Findings, "\n"))
	}
}

// A stop marks its topics one by one, and the mirror's point moves up as those that lag drop out of it.
func TestTheMirrorsPointDoesNotSpeakOfAStoppedTopic(t *testing.T) {
	own, whole := time.Now(), time.Now().Add(time.Minute)
	status := mirror.Status{
		RecoveryPoint: mirror.RecoveryPoint{At: whole},
		Topics:        []mirror.TopicStatus{{Topic: "orders", RecoveryPoint: mirror.RecoveryPoint{At: own}}},
	}
	for state, want := range map[mirror.State]time.Time{mirror.Mirroring: whole, mirror.Stopping: whole, mirror.Stopped: own} {
		var p mirror.PartitionStatus
		p.Topic, p.State = "orders", state
		if got := pointOf(status, p); got != checker.StampOf(want) {
			t.Errorf("a partition that is %s is held to %v, want %v", state, got, want)
		}
	}
}

func TestOnlyTheStrandedTopicMayLackAReplica(t *testing.T) {
	for _, c := range []struct {
		topic  string
		inSync []int32
		enough bool
	}{{"e1-plain", []int32{1, 2, 3}, true}, {"e1-plain", []int32{1, 2}, false}, {strandedTopic, []int32{1, 2}, true}, {strandedTopic, []int32{1}, false}} {
		l := layout{partitions: map[checker.Partition]kmsg.MetadataResponseTopicPartition{{Topic: c.topic}: {Leader: 1, ISR: c.inSync}}}
		if err := l.checkInSync(); (err == nil) != c.enough {
			t.Errorf("%s with %v in sync: %v", c.topic, c.inSync, err)
		}
	}
}

func TestAnyHarmFailsTheCampaign(t *testing.T) {
	spoilers := map[string]func(*report){"only 0 of 1": func(r *report) { r.injected[0].struck = false }}
	for _, harm := range checker.Harms {
		spoilers[string(harm)] = func(r *report) {
			var v checker.Verdict
			v.Harm(harm, "a-0", "planted")
			if r.verdict.Add(v); !strings.Contains(r.String(), "| "+string(harm)+" | 1 |") {
				t.Errorf("the tables lack %q:\n%v", harm, r)
			}
		}
	}
	for want, spoil := range spoilers {
		r := report{injected: []*injection{{fault: fault{kind: kinds[0]}, struck: true}}}
		if err := r.err(); err != nil {
			t.Fatal(err)
		}
		if spoil(&r); r.err() == nil || !strings.Contains(r.err().Error(), want) {
			t.Errorf("want %q, got %v", want, r.err())
		}
	}
}

func TestALongRunFailsIfItHasProvedTooLittle(t *testing.T) {
	r := report{injected: slices.Repeat([]*injection{{fault: fault{kind: kinds[0]}, struck: true}}, longRun), records: leastRate - 1, took: time.Second}
	for _, what := range counts {
		if what != countWhole {
			r.verdict.Count(what, 1)
		}
	}
	if found := multierr.Errors(r.err()); len(found) != 2 || !strings.Contains(found[0].Error(), countWhole) || !strings.Contains(found[1].Error(), "records a second") {
		t.Errorf("got %v", found)
	}
}
