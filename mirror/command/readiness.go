package command

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// syncFields sums up a mirror's metadata syncs for each row of --describe --json, which has no object for the mirror itself.
type syncFields struct {
	Hosts          int        `json:"hosts"`
	GroupsSyncedAt *time.Time `json:"groupsSyncedAt"`
	SyncError      string     `json:"syncError"`
	SyncSkipped    int        `json:"syncSkipped"`
}

func failing(sync mirror.SyncStatus) bool { return sync.LastErrorAt.After(sync.LastSuccess) }

func syncFieldsOf(status mirror.Status) syncFields {
	fields := syncFields{Hosts: status.Hosts}
	var errs []string
	for _, sync := range status.Syncs {
		if sync.Kind == mirror.SyncGroups {
			fields.GroupsSyncedAt = ifEver(sync.InStepAt())
		}
		if failing(sync) {
			errs = append(errs, string(sync.Kind)+": "+sync.LastError)
		}
		fields.SyncSkipped += len(sync.Skipped) + sync.MoreSkipped
	}
	fields.SyncError = strings.Join(errs, "; ")
	return fields
}

func allStopped(status mirror.Status) bool {
	return len(status.Partitions) > 0 && !slices.ContainsFunc(status.Partitions, func(p mirror.PartitionStatus) bool { return p.State != mirror.Stopped })
}

// noteReadiness tells how ready the destination is to take over, apart from its records.
func (c *command) noteReadiness(status mirror.Status) {
	if status.Hosts == 0 && allStopped(status) {
		c.notef("%s: no host runs this mirror, and it needs none while its topics are STOPPED", status.Mirror)
	} else if status.Hosts == 0 {
		c.notef("%s: no host runs this mirror. To start one: %s", status.Mirror, c.runAHost(status.Mirror))
	} else if allStopped(status) {
		c.notef("%s: its topics are STOPPED, so its hosts copy nothing and look for no new topics. "+
			"If no application writes to them here, --start makes them copies again", status.Mirror)
	}
	c.printNotes(append(c.disasterNotes(status), c.topicNotes(status)...))
	var ages []string
	for _, sync := range status.Syncs {
		if sync.LastSuccess.IsZero() {
			ages = append(ages, string(sync.Kind)+" never")
		} else {
			ages = append(ages, fmt.Sprintf("%s %v ago", sync.Kind, age(sync.LastSuccess)))
		}
	}
	if len(ages) > 0 {
		c.notef("%s: last synced: %s", status.Mirror, strings.Join(ages, ", "))
	}
	c.printNotes(c.syncNotes(status))
}

// disasterNotes gives the earliest recovery point of the selected topics that are not stopped, and says whether transactions are whole.
func (c *command) disasterNotes(status mirror.Status) (notes []note) {
	lead := status.Mirror + ": "
	live := slices.DeleteFunc(slices.Clone(status.Topics), func(t mirror.TopicStatus) bool { return !c.topics.match(t.Topic) || t.ReadOnly == "" })
	for _, topic := range live {
		if topic.RecoveryPoint.At.IsZero() {
			notes = append(notes, note{lead: lead, subject: topic.Topic, topic: topic.Topic, text: "no recovery point yet"})
		}
	}
	if len(live) > 0 && len(notes) == 0 {
		point := status.RecoveryPoint
		if len(c.topics.expressions) > 0 {
			point = slices.MinFunc(live, func(a, b mirror.TopicStatus) int { return a.RecoveryPoint.At.Compare(b.RecoveryPoint.At) }).RecoveryPoint
		}
		notes = append(notes, note{lead: lead + "recovery point: ", text: recoveryText(point)})
	}
	switch set := status.Transactions; {
	case len(set.Topics) > 0 && !slices.ContainsFunc(set.Topics, c.topics.match):
	case set.Whole:
		notes = append(notes, note{lead: lead, text: "transactions are whole in " + some(set.Topics)})
	case set.Reason != "":
		notes = append(notes, note{lead: lead + "WARNING: ", text: "transactions are not whole: " + set.Reason})
	}
	return notes
}

// topicNotes gives the warnings of a mirror and of its topics, and then how each topic is kept read-only.
func (c *command) topicNotes(status mirror.Status) []note {
	var protections []note
	lead := status.Mirror + ": "
	warnings := mapped(status.Warnings, func(warning string) note { return note{lead: lead + "WARNING: ", text: warning} })
	for _, topic := range status.Topics {
		if !c.topics.match(topic.Topic) {
			continue
		}
		if topic.Warning != "" {
			warnings = append(warnings, note{lead: lead + "WARNING: ", subject: topic.Topic, topic: topic.Topic, text: topic.Warning})
		}
		text := "read-only is enforced"
		if topic.ReadOnly == mirror.Detected {
			text = "other writers are only detected, not kept out: " + topic.Reason
		}
		if topic.ReadOnly != "" {
			protections = append(protections, note{lead: lead, subject: topic.Topic, topic: topic.Topic, text: text})
		}
	}
	return append(warnings, protections...)
}

// syncNotes gives what the syncs have failed at and skipped. With --topics it leaves out what
// concerns other topics, and only counts what cannot be traced to a topic.
func (c *command) syncNotes(status mirror.Status) (notes []note) {
	narrowed, untraced := len(c.topics.expressions) > 0, 0
	selected := slices.Compact(mapped(status.Partitions, func(p mirror.PartitionStatus) string { return p.Topic }))
	selected = slices.DeleteFunc(selected, func(topic string) bool { return !c.topics.match(topic) })
	for _, sync := range status.Syncs {
		lead := fmt.Sprintf("%s: the sync of %s ", status.Mirror, sync.Kind)
		if failing(sync) {
			notes = append(notes, c.failureNotes(lead, sync.LastError)...)
		}
		for _, skipped := range sync.Skipped {
			topic := topicOf(skipped.Subject)
			switch covers, onTopics := aclCovers(skipped.Subject, selected); {
			case !narrowed || covers || topic != "" && c.topics.match(topic):
				notes = append(notes, note{lead: lead + "skipped ", subject: skipped.Subject, topic: topic, text: skipped.Reason})
			case topic == "" && !onTopics:
				untraced++
			}
		}
		if narrowed {
			untraced += sync.MoreSkipped
		} else if sync.MoreSkipped > 0 {
			notes = append(notes, note{lead: lead, text: fmt.Sprintf("skipped %d more", sync.MoreSkipped)})
		}
	}
	if untraced > 0 {
		notes = append(notes, note{lead: status.Mirror + ": ", text: fmt.Sprintf("the syncs skipped %d more, such as groups, that may concern these topics: leave out --topics to see", untraced)})
	}
	return notes
}

func (c *command) failureNotes(lead, lastError string) (notes []note) {
	for _, part := range splitSyncError(lastError) {
		if part.lead = lead + "is failing: "; part.topic == "" || c.topics.match(part.topic) {
			notes = append(notes, part)
		}
	}
	if len(notes) == 0 {
		return []note{{lead: lead, text: "is failing for topics outside --topics"}}
	}
	return notes
}

// The library gives a skipped item's subject only as text. These match the forms that concern a topic.
var (
	topicSubject    = regexp.MustCompile(`^topic ([\w.-]+)|^partition ([\w.-]+)-\d+$`)
	topicACLSubject = regexp.MustCompile(`^ACL .* on (LITERAL|PREFIXED) TOPIC (\S+)$`)
)

// topicOf gives the topic of a subject such as "topic orders config retention.ms" or "partition orders-3", or "".
func topicOf(subject string) string {
	if match := topicSubject.FindStringSubmatch(subject); match != nil {
		return match[1] + match[2]
	}
	return ""
}

// aclCovers reports whether a subject is an ACL on one of the given topics, and whether it is an ACL on any topic at all.
func aclCovers(subject string, topics []string) (covers, onTopics bool) {
	match := topicACLSubject.FindStringSubmatch(subject)
	if match == nil {
		return false, false
	}
	prefixed, name := match[1] == "PREFIXED", match[2]
	return slices.ContainsFunc(topics, func(topic string) bool {
		return topic == name || name == "*" || prefixed && strings.HasPrefix(topic, name)
	}), true
}

// splitSyncError splits a sync's last error, which the status holds only as text: "topic a: cause; topic b: cause".
func splitSyncError(text string) (parts []note) {
	for i, part := range strings.Split(text, "; topic ") {
		if i > 0 {
			part = "topic " + part
		}
		if subject, cause, found := strings.Cut(part, ": "); found && subject == "topic "+topicOf(subject) {
			parts = append(parts, note{subject: subject, topic: topicOf(subject), text: cause})
		} else {
			parts = append(parts, note{text: part})
		}
	}
	return parts
}
