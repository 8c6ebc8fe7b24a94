package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

var reportColumns = []string{"TOPIC", "PARTITION", "STATE", "COPIED-UP-TO", "LAST-SOURCE-OFFSET", "LAST-KNOWN-LAG", "LAG-AGE"}

// jsonReport is what --stop, --promote and --reverse print with --json.
type jsonReport struct {
	heading
	summary
	Topics         []jsonTopic      `json:"topics"`
	GroupsSyncedAt *time.Time       `json:"groupsSyncedAt"`
	UnsyncedGroups []mirror.Skipped `json:"unsyncedGroups"`
	Warnings       []string         `json:"warnings"`
	Opposite       *changes         `json:"opposite,omitempty"`
}

type jsonTopic struct {
	Topic         string          `json:"topic"`
	SourceTopic   string          `json:"sourceTopic"`
	State         mirror.State    `json:"state"`
	Incomplete    string          `json:"incomplete"`
	ShutOut       []string        `json:"shutOut"`
	Warnings      []string        `json:"warnings"`
	Partitions    []jsonPartition `json:"partitions"`
	RecoveryPoint *time.Time      `json:"recoveryPoint"`
	Torn          string          `json:"torn"`
}

type jsonPartition struct {
	Partition         int32          `json:"partition"`
	CopiedUpTo        int64          `json:"copiedUpTo"`
	DestinationOffset int64          `json:"destinationOffset"`
	LastSourceOffset  *int64         `json:"lastSourceOffset"`
	LastKnownLag      *int64         `json:"lastKnownLag"`
	LagAt             *time.Time     `json:"lagAt"`
	Lost              []mirror.Range `json:"lost"`
	Unfenced          bool           `json:"unfenced"`
	Missing           *mirror.Range  `json:"missing"`
	PositionEstimated bool           `json:"positionEstimated"`
	KnownLost         int64          `json:"knownLost"`
	Undecided         int64          `json:"undecided"`
}

func jsonTopicOf(topic mirror.TopicReport) jsonTopic {
	partitions := []jsonPartition{}
	for _, p := range topic.Partitions {
		lag, known := p.Lag()
		partitions = append(partitions, jsonPartition{
			Partition: p.Partition, CopiedUpTo: p.Position, DestinationOffset: p.End,
			LastSourceOffset: ifKnown(p.SourceEnd.Offset, known), LastKnownLag: ifKnown(lag, known), LagAt: ifEver(p.SourceEnd.At),
			Lost: orEmpty(p.Lost), Missing: ifKnown(p.Missing, p.Missing.Len() > 0), Unfenced: p.Unfenced, PositionEstimated: p.PositionEstimated,
			KnownLost: p.KnownLost, Undecided: p.Undecided,
		})
	}
	return jsonTopic{topic.Topic, topic.SourceTopic, topic.State, topic.Incomplete, orEmpty(topic.ShutOut), orEmpty(topic.Warnings), partitions, ifEver(topic.RecoveryPoint), topic.Torn}
}

type reportRow []any

func (r reportRow) cells() []any { return r }

// inOrder reports whether a partition lacks nothing that the source is known to have decided.
func inOrder(topic mirror.TopicReport, p mirror.PartitionReport, dryRun bool) bool {
	_, known := p.Lag()
	return known && p.KnownLost == 0 && !p.PositionEstimated && !p.Unfenced && topic.Incomplete == "" && (dryRun || topic.State == mirror.Stopped)
}

// reportRows leaves out the partitions that are in order if there are many, and counts those.
func reportRows(topics []mirror.TopicReport, dryRun bool) (rows []reportRow, leftOut int) {
	const many = 20
	total := 0
	for _, topic := range topics {
		total += len(topic.Partitions)
	}
	for _, topic := range topics {
		if len(topic.Partitions) == 0 {
			rows = append(rows, reportRow{topic.Topic, "", topic.State, "", "", "", ""})
		}
		for _, p := range topic.Partitions {
			if total > many && inOrder(topic, p, dryRun) {
				leftOut++
				continue
			}
			row := reportRow{topic.Topic, p.Partition, topic.State, p.Position, "", "", ""}
			if lag, known := p.Lag(); known {
				row[4], row[5], row[6] = p.SourceEnd.Offset, lag, age(p.SourceEnd.At)
			}
			rows = append(rows, row)
		}
	}
	return rows, leftOut
}

// printReport prints the report, even the partial one of a failed action. All of it goes to stdout, so that a saved report is whole.
func (c *command) printReport(report mirror.FailoverReport, opposite *changes, failed error) error {
	if failed != nil && len(report.Topics) == 0 {
		return nil
	}
	if c.json {
		topics := mapped(report.Topics, jsonTopicOf)
		return c.printJSON(jsonReport{
			c.heading(failed), summaryOf(report), topics, ifEver(report.GroupsSyncedAt), orEmpty(report.UnsyncedGroups), orEmpty(report.Warnings), opposite,
		})
	}
	// Only a promotion that succeeded knows that the source has no further records. A dry run on stopped topics has not asked the source.
	drained := c.action.name != "stop" && failed == nil && (!c.dryRun || !everyTopicStopped(report))
	var err error
	if len(report.Topics) > 0 {
		err = c.printLines(append(c.summaryLines(summaryOf(report), drained), "")...)
	}
	rows, leftOut := reportRows(report.Topics, c.dryRun)
	if len(rows) > 0 {
		err = cmp.Or(err, printRows(c.output, reportColumns, rows))
	}
	if leftOut > 0 {
		err = cmp.Or(err, c.printLines(fmt.Sprintf("%d partitions are in order, and not shown. --json lists them.", leftOut)))
	}
	return cmp.Or(err, c.printLines(append([]string{""}, findings(report, c.dryRun, drained)...)...))
}

// findings puts a report's details into words. Whether applications may write comes last, where it stays on the screen.
// drained is set if the source is known to have no records beyond the copy.
func findings(report mirror.FailoverReport, dryRun, drained bool) []string {
	if len(report.Topics) == 0 {
		return []string{"The mirror has no topics, so nothing was stopped."}
	}
	warnings := mapped(report.Warnings, func(warning string) note { return note{lead: "WARNING: ", text: warning} })
	return slices.Concat(
		lagFindings(report.Topics, drained), topicFindings(report.Topics), groupFindings(report, drained),
		fold(warnings), verdicts(report.Topics, dryRun),
	)
}

func partitionName(topic mirror.TopicReport, p mirror.PartitionReport) string {
	return mirror.TopicPartition{Topic: topic.Topic, Partition: p.Partition}.String()
}

func lagFindings(topics []mirror.TopicReport, drained bool) []string {
	var total int64
	var behind, unknown, estimated, measured []string
	var oldest time.Time
	for _, topic := range topics {
		if len(topic.Partitions) == 0 {
			unknown = append(unknown, topic.Topic)
		}
		for _, p := range topic.Partitions {
			lag, known := p.Lag()
			if lag -= p.Undecided; !known {
				unknown = append(unknown, partitionName(topic, p))
				continue
			}
			if p.PositionEstimated {
				estimated = append(estimated, partitionName(topic, p))
			} else if total += lag; lag > 0 {
				behind = append(behind, partitionName(topic, p))
			}
			// An idle partition's lag is stored less often than the recovery point, and either vouches for what came before it.
			accounted := slices.MaxFunc([]time.Time{p.SourceEnd.At, topic.RecoveryPoint}, time.Time.Compare)
			if measured = append(measured, partitionName(topic, p)); oldest.IsZero() || accounted.Before(oldest) {
				oldest = accounted
			}
		}
	}
	lines := lineAbout(unknown, "LAG UNKNOWN: %s: any number of records may be missing.")
	lines = append(lines, lineAbout(estimated, "LAG OVERSTATED: %s: more was copied than COPIED-UP-TO shows.")...)
	if total > 0 {
		lines = append(lines, fmt.Sprintf("NOT COPIED: at least %d offsets, in %s.", total, some(behind)))
	}
	if len(measured) > 0 && !drained {
		lines = append(lines, fmt.Sprintf("MAY BE MISSING: %s: whatever the source took after %s.", some(measured), moment(oldest)))
	}
	return lines
}

// lineAbout gives a line that names the first few subjects in place of the %s, or no line if there are none.
func lineAbout(subjects []string, text string) []string {
	if len(subjects) == 0 {
		return nil
	}
	return []string{strings.Replace(text, "%s", some(subjects), 1)}
}

func moment(at time.Time) string {
	return fmt.Sprintf("%s (%v ago)", at.UTC().Format(time.RFC3339), age(at))
}

func topicFindings(topics []mirror.TopicReport) []string {
	var notes []note
	var unfenced []string
	for _, topic := range topics {
		add := func(lead, subject, text string) {
			notes = append(notes, note{lead: lead, subject: subject, topic: topic.Topic, text: text})
		}
		if topic.Incomplete != "" {
			add("INCOMPLETE: ", topic.Topic, topic.Incomplete)
		}
		for _, p := range topic.Partitions {
			if len(p.Lost) > 0 {
				add("LOST: ", partitionName(topic, p), fmt.Sprintf("the source dropped offsets %v before they were copied.", p.Lost))
			}
			if p.Unfenced {
				unfenced = append(unfenced, partitionName(topic, p))
			}
		}
		if len(topic.ShutOut) > 0 {
			add("SHUT OUT: ", topic.Topic, fmt.Sprintf("the source denies Write to %s.", strings.Join(topic.ShutOut, ", ")))
		}
		for _, warning := range topic.Warnings {
			add("WARNING: ", topic.Topic, warning)
		}
	}
	const warning = "UNFENCED: %s: the host did not answer, and a write of its own could still land. Make sure that it is dead."
	return append(fold(notes), lineAbout(unfenced, warning)...)
}

func groupFindings(report mirror.FailoverReport, drained bool) []string {
	var line string
	switch at := report.GroupsSyncedAt; {
	case at.IsZero():
		line = "GROUPS: it is not known when they were last synced. Check their positions before you start consumers."
	case drained:
		// A promotion syncs the groups after the last record, and warns of each group that could still commit on the source.
		line = fmt.Sprintf("GROUPS: last synced at %s. Consumers resume at what they had committed by then.", moment(at))
	case report.Transactions.Whole:
		line = fmt.Sprintf("GROUPS: last synced at %s. Consumers outside the atomic set read again what they consumed after that.", moment(at))
	default:
		line = fmt.Sprintf("GROUPS: last synced at %s. Consumers read again what they consumed after that.", moment(at))
	}
	notes := mapped(report.UnsyncedGroups, func(group mirror.Skipped) note {
		return note{lead: "NOT SYNCED: ", subject: group.Subject, topic: topicOf(group.Subject), text: group.Reason}
	})
	for _, group := range report.Groups {
		if group.Ahead != "" {
			notes = append(notes, note{lead: "AHEAD: ", subject: "group " + group.Group, text: group.Ahead})
		}
	}
	return append([]string{line}, fold(notes)...)
}

func verdicts(topics []mirror.TopicReport, dryRun bool) []string {
	if dryRun {
		return []string{"Dry run: nothing was changed."}
	}
	var stopped, missing, others []string
	for _, topic := range topics {
		switch {
		case topic.State != mirror.Stopped:
			others = append(others, topic.Topic)
		case len(topic.Partitions) == 0:
			missing = append(missing, topic.Topic)
		default:
			stopped = append(stopped, topic.Topic)
		}
	}
	return slices.Concat(
		lineAbout(stopped, "STOPPED: applications may write to %s."),
		lineAbout(missing, "MISSING TOPIC: the destination does not have %s. Restore or create what applications need before you move them."),
		lineAbout(others, "NOT STOPPED: do not write to %s yet. Mend what the error names, and run this again."),
	)
}
