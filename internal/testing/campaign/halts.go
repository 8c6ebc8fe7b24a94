package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/mirror"
)

// halt is a partition, or a whole topic, that was FAILED for however short a time.
type halt struct {
	subject, reason string
	at              checker.Stamp
}

func haltsIn(status mirror.Status) (found []halt) {
	for _, p := range status.Partitions {
		if p.Failure != nil {
			found = append(found, halt{subject: p.TopicPartition.String(), reason: p.Failure.Error(), at: checker.StampOf(status.At)})
		}
	}
	return found
}

func storedHalts(history []mirror.Transition, since checker.Stamp) (found []halt) {
	for _, entry := range history {
		for _, subject := range entry.Subjects {
			if at := checker.StampOf(entry.At); entry.State == mirror.Failed && at > since {
				found = append(found, halt{subject: subject, reason: entry.Reason, at: at})
			}
		}
	}
	return found
}

// loggedHalts takes every line at error level, since the status and the history can miss a brief halt.
func loggedHalts(log []byte) (found []halt) {
	for line := range bytes.Lines(log) {
		var entry struct {
			Time                                time.Time
			Level, Msg, Topic, Partition, Error string
		}
		if json.Unmarshal(line, &entry) == nil && entry.Level == "ERROR" {
			found = append(found, halt{subject: cmp.Or(entry.Partition, entry.Topic, "a host"), reason: cmp.Or(entry.Error, entry.Msg), at: checker.StampOf(entry.Time)})
		}
	}
	return found
}

// cause is something that was seen to leave a partition's destination with what its source lacks.
type cause struct {
	// what is the row that counts its halts.
	what    string
	subject string
	// until is when the copy had got past it.
	from, until checker.Stamp
}

// staleTime is how long a host that was frozen or cut off may go on reporting a halt that is over.
const staleTime = 10 * time.Second

// newCause lasts until a sample has a recovery point from after its end.
func newCause(what string, p checker.Partition, began, ended checker.Stamp, samples []checker.Sample) cause {
	c := cause{what: what, subject: p.String(), from: began, until: checker.Now()}
	if i := slices.IndexFunc(samples, func(s checker.Sample) bool { return s.RecoveryPoint > ended }); i >= 0 {
		c.until = samples[i].Read.Add(staleTime)
	}
	return c
}

// judgeHalts counts each cause that has halted its partition once, and each halt without one.
func judgeHalts(v *checker.Verdict, found []halt, causes []cause) {
	counted := make(map[cause]bool)
	uncaused := make(map[halt]bool)
	for _, h := range found {
		// A copy that fell behind the source's tombstones counts as diverged too, and none of these causes does that.
		diverged := strings.Contains(h.reason, mirror.ErrDiverged.Error()) && !strings.Contains(h.reason, "tombstones")
		i := slices.IndexFunc(causes, func(c cause) bool { return diverged && c.subject == h.subject && c.from < h.at && h.at < c.until })
		switch same := (halt{subject: h.subject, reason: h.reason}); {
		case i >= 0 && !counted[causes[i]]:
			counted[causes[i]] = true
			v.Count(causes[i].what, 1)
		case i < 0 && !uncaused[same]:
			uncaused[same] = true
			v.Harm(checker.Uncaused, h.subject, "at %v: %s", h.at, h.reason)
		}
	}
}
