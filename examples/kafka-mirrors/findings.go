package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// findings puts a report into words. The verdict comes last, where a long table cannot push it off the screen.
func findings(report mirror.FailoverReport, dryRun, drained bool) []string {
	if len(report.Topics) == 0 {
		return []string{"The mirror has no topics, so nothing was stopped."}
	}
	return slices.Concat(
		lagFindings(report.Topics, drained), topicFindings(report.Topics), groupFindings(report),
		prefixed("WARNING: ", report.Warnings), verdicts(report.Topics, dryRun),
	)
}

func partitionName(topic mirror.TopicReport, p mirror.PartitionReport) string {
	return mirror.TopicPartition{Topic: topic.Topic, Partition: p.Partition}.String()
}

func lagFindings(topics []mirror.TopicReport, drained bool) (lines []string) {
	var total int64
	var behind, unknown, open []string
	var oldest time.Time
	for _, topic := range topics {
		if len(topic.Partitions) == 0 {
			unknown = append(unknown, topic.Topic)
		}
		for _, p := range topic.Partitions {
			lag, known := p.Lag()
			if !known {
				unknown = append(unknown, partitionName(topic, p))
				continue
			}
			if total += lag; lag > 0 {
				behind = append(behind, partitionName(topic, p))
			}
			if open = append(open, partitionName(topic, p)); oldest.IsZero() || p.SourceEnd.At.Before(oldest) {
				oldest = p.SourceEnd.At
			}
		}
	}
	if len(unknown) > 0 {
		lines = append(lines, fmt.Sprintf("LAG UNKNOWN: %s: any number of records may be missing.", some(unknown)))
	}
	if total > 0 {
		lines = append(lines, fmt.Sprintf("NOT COPIED: at least %d offsets, in %s.", total, some(behind)))
	}
	if len(open) > 0 && !drained {
		lines = append(lines, fmt.Sprintf("MAY BE MISSING: %s: whatever the source took after %s, when the lag was last known.", some(open), moment(oldest)))
	}
	return lines
}

func moment(at time.Time) string {
	return fmt.Sprintf("%s (%v ago)", at.UTC().Format(time.RFC3339), age(at))
}

func topicFindings(topics []mirror.TopicReport) (lines []string) {
	var unfenced []string
	for _, topic := range topics {
		if topic.Incomplete != "" {
			lines = append(lines, fmt.Sprintf("INCOMPLETE: %s: %s", topic.Topic, topic.Incomplete))
		}
		for _, p := range topic.Partitions {
			if len(p.Lost) > 0 {
				lines = append(lines, fmt.Sprintf("LOST: %s: the source dropped offsets %v before they were copied.", partitionName(topic, p), p.Lost))
			}
			if p.Unfenced {
				unfenced = append(unfenced, partitionName(topic, p))
			}
		}
		if len(topic.ShutOut) > 0 {
			lines = append(lines, fmt.Sprintf("SHUT OUT: %s: the source denies Write to %s.", topic.Topic, strings.Join(topic.ShutOut, ", ")))
		}
		lines = append(lines, prefixed("WARNING: "+topic.Topic+": ", topic.Warnings)...)
	}
	if len(unfenced) > 0 {
		lines = append(lines, fmt.Sprintf("UNFENCED: %s: the host did not answer, and a write of its own could still land. Make sure that it is dead.", some(unfenced)))
	}
	return lines
}

func groupFindings(report mirror.FailoverReport) []string {
	lines := []string{"GROUPS: it is not known when they were last synced. Check their positions before you start consumers."}
	if !report.GroupsSyncedAt.IsZero() {
		lines[0] = fmt.Sprintf("GROUPS: last synced at %s. Consumers read again what they consumed after that.", moment(report.GroupsSyncedAt))
	}
	for _, group := range report.UnsyncedGroups {
		lines = append(lines, fmt.Sprintf("NOT SYNCED: %s: %s", group.Subject, group.Reason))
	}
	return lines
}

func verdicts(topics []mirror.TopicReport, dryRun bool) (lines []string) {
	if dryRun {
		return []string{"Dry run: nothing was changed."}
	}
	var stopped, others []string
	for _, topic := range topics {
		if topic.State == mirror.Stopped {
			stopped = append(stopped, topic.Topic)
		} else {
			others = append(others, topic.Topic)
		}
	}
	if len(stopped) > 0 {
		lines = append(lines, fmt.Sprintf("STOPPED: applications may write to %s.", some(stopped)))
	}
	if len(others) > 0 {
		lines = append(lines, fmt.Sprintf("NOT STOPPED: do not write to %s yet. Run this again.", some(others)))
	}
	return lines
}

func prefixed(prefix string, texts []string) (lines []string) {
	for _, text := range texts {
		lines = append(lines, prefix+text)
	}
	return lines
}
