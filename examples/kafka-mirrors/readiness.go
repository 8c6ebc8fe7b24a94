package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// syncFields sums a mirror's syncs up, since the rows of --describe --json are flat.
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
			fields.GroupsSyncedAt = ifEver(sync.LastSuccess)
		}
		if failing(sync) {
			errs = append(errs, string(sync.Kind)+": "+sync.LastError)
		}
		fields.SyncSkipped += len(sync.Skipped) + sync.MoreSkipped
	}
	fields.SyncError = strings.Join(errs, "; ")
	return fields
}

// noteReadiness tells how ready the destination is to take over, apart from its records.
func (c *command) noteReadiness(status mirror.Status) {
	if status.Hosts == 0 {
		c.notef("%s: no host runs this mirror", status.Mirror)
	}
	c.noteProtections(status)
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
	for _, sync := range status.Syncs {
		if failing(sync) {
			c.notef("%s: the sync of %s is failing: %s", status.Mirror, sync.Kind, sync.LastError)
		}
		for _, skipped := range sync.Skipped {
			c.notef("%s: the sync of %s skipped %s: %s", status.Mirror, sync.Kind, skipped.Subject, skipped.Reason)
		}
		if sync.MoreSkipped > 0 {
			c.notef("%s: the sync of %s skipped %d more", status.Mirror, sync.Kind, sync.MoreSkipped)
		}
	}
}

func (c *command) noteProtections(status mirror.Status) {
	sharing := make(map[string][]string)
	for _, topic := range status.Topics {
		switch {
		case !c.topics.match(topic.Topic):
		case topic.ReadOnly == mirror.Enforced:
			sharing["read-only is enforced"] = append(sharing["read-only is enforced"], topic.Topic)
		case topic.ReadOnly == mirror.Detected:
			note := "other writers are only detected, not kept out: " + topic.Reason
			sharing[note] = append(sharing[note], topic.Topic)
		}
	}
	for _, note := range slices.Sorted(maps.Keys(sharing)) {
		c.notef("%s: %s: %s", status.Mirror, some(sharing[note]), note)
	}
}
