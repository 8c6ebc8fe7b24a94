package command

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// troubledStatus has the sound topic "one" among many of which each has every kind of note.
func troubledStatus(topics int) mirror.Status {
	now := time.Now()
	status := mirror.Status{Mirror: "dr", Hosts: 1, Partitions: []mirror.PartitionStatus{{Progress: mirror.Progress{TopicPartition: mirror.TopicPartition{Topic: "one"}, State: mirror.Mirroring}}}}
	sync := mirror.SyncStatus{Kind: mirror.SyncConfigs, LastSuccess: now.Add(-time.Minute), LastErrorAt: now, Skipped: []mirror.Skipped{
		{Subject: "topic one config retention.ms", Reason: "the destination has a setting of its own"},
		{Subject: "ACL ALLOW User:a READ on PREFIXED TOPIC on", Reason: "withheld"},
		{Subject: "group two\nlines"},
	}}
	var errs []string
	for i := range topics {
		name := fmt.Sprint("other", i)
		status.Partitions = append(status.Partitions, mirror.PartitionStatus{
			Progress: mirror.Progress{TopicPartition: mirror.TopicPartition{Topic: name}, State: mirror.Failed, Failure: &mirror.Failure{
				Topic: name, Offset: int64(i), Cause: mirror.ErrTopicDeleted, Detail: "the source has no topic " + name, Remedy: "stop it",
			}},
			Lost: []mirror.Range{{From: 0, To: int64(i + 1)}},
		})
		sync.Skipped = append(sync.Skipped, mirror.Skipped{Subject: "topic " + name, Reason: "it was deleted"},
			mirror.Skipped{Subject: "partition " + name + "-0", Reason: fmt.Sprint("pending: records below offset ", i)},
			mirror.Skipped{Subject: "ACL ALLOW User:a READ on LITERAL TOPIC " + name, Reason: "withheld"})
		errs = append(errs, "topic "+name+": no answer")
	}
	sync.LastError = strings.Join(errs, "; ")
	status.Syncs = []mirror.SyncStatus{sync}
	return status
}

func describedNotes(t *testing.T, status mirror.Status, topics string) string {
	var table, notes strings.Builder
	c := &command{output: output{stdout: &table, stderr: &notes}}
	if topics != "" {
		mirrortest.Must(t, "--topics", c.topics.Set(topics))
	}
	mirrortest.Must(t, "printing", c.printDescription([]mirror.Status{status}))
	return notes.String()
}

func expectLines(t *testing.T, text string, most int, phrases ...string) {
	t.Helper()
	if lines := strings.Count(text, "\n"); lines > most || len(text) > 300*most {
		t.Fatalf("got %d lines and %d bytes, want at most %d lines:\n%.2000s", lines, len(text), most, text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, text)
		}
	}
}

func TestDescribingOneTopicSaysNothingOfTheOthers(t *testing.T) {
	notes := describedNotes(t, troubledStatus(2000), "one")
	expectLines(t, notes, 5, "topic one config retention.ms", "PREFIXED TOPIC on", "failing for topics outside --topics", "1 more")
	if strings.Contains(notes, "other") {
		t.Errorf("the notes name other topics:\n%s", notes)
	}
}

func TestNotesOfOneKindAreFolded(t *testing.T) {
	expectLines(t, describedNotes(t, troubledStatus(2000), ""), 9,
		"topic other0, topic other1", "and 1995 more: it was deleted", "other0-0 at offset 0", "Likewise other1-0", "LOST", `group two\u000alines: no reason was given`)
	// A few notes keep their own figures.
	expectLines(t, describedNotes(t, troubledStatus(3), ""), 15, "other2-0 at offset 2", "other2-0: LOST: the source dropped offsets [0-2]")

	var report mirror.FailoverReport
	check := jsonCheck{}
	for i := range 2000 {
		name := fmt.Sprint("other", i)
		report.Topics = append(report.Topics, mirror.TopicReport{
			Topic: name, State: mirror.Stopped, Incomplete: "it was paused", ShutOut: []string{"User:shop"}, Warnings: []string{fmt.Sprint("partition 0 has offsets up to ", i)},
			Partitions: []mirror.PartitionReport{{Lost: []mirror.Range{{To: int64(i + 1)}}}},
		})
		report.Warnings = append(report.Warnings, fmt.Sprintf("group %q is still active", name))
		report.UnsyncedGroups = append(report.UnsyncedGroups, mirror.Skipped{Subject: "group " + name, Reason: "it is active"})
		check.Topics = append(check.Topics, checkRow{Topic: name, Findings: []jsonFinding{{Aspect: "rights", Problem: true, Message: "the mirror needs Write on Topic " + name}}})
	}
	expectLines(t, strings.Join(findings(report, false, false), "\n")+"\n", 9, "INCOMPLETE: other0, other1", "SHUT OUT", "LOST", "NOT SYNCED", "is still active")
	expectLines(t, strings.Join(findingLines(check), "\n")+"\n", 1, "PROBLEM  rights: other0: the mirror needs Write on Topic other0", "1994 more")
}

func TestAHealthyPromotionRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Commit("billing", "orders", 5)
	p.host()
	if got := p.done("--promote", "--quiet-period", "100ms").expectOutput("GROUPS: last synced").table(); strings.Contains(got, "again") {
		t.Errorf("the report is %s", got)
	}
}

func TestStopNamesATopicThatTheDestinationHasLost(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.CreateTopic("kept", 1)
	host := p.host()
	p.await("kept 0 0 0 0 MIRRORING")
	host.stop(os.Interrupt)
	p.destination.DeleteTopic("orders")
	p.done("--stop").expectOutput("MISSING TOPIC: the destination does not have orders", "applications may write to kept.")
}

func TestOffsetsThatDifferWithNoLagAreExplained(t *testing.T) {
	for name, c := range map[string]struct {
		row   describeRow
		noted bool
	}{
		"shifted":           {describeRow{SourceOffset: new(int64(10)), DestinationOffset: new(int64(12)), Lag: new(int64(0))}, true},
		"behind":            {describeRow{SourceOffset: new(int64(10)), DestinationOffset: new(int64(7)), Lag: new(int64(3))}, false},
		"level for now":     {describeRow{SourceOffset: new(int64(10)), DestinationOffset: new(int64(10)), Lag: new(int64(0))}, false},
		"unknown":           {describeRow{}, false},
		"a stop's headroom": {describeRow{SourceOffset: new(int64(10)), DestinationOffset: new(int64(12)), Lag: new(int64(0)), IdenticalFrom: new(int64(0))}, false},
	} {
		if notes := partitionNotes([]describeRow{c.row}); len(notes) == 1 != c.noted || c.noted && !strings.Contains(notes[0].text, "--translate") {
			t.Errorf("%s: the notes are %+v", name, notes)
		}
	}
}
