package ledger

import (
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// ReportName is a page's name in Book.Reports.
func ReportName(host string, page int) string { return host + "/" + strconv.Itoa(page) }

// ReportHost gives the host that wrote a page.
func ReportHost(name string) string {
	host, _, _ := strings.Cut(name, "/")
	return host
}

// LiveHosts counts, for display only, the hosts whose record is younger than their lease by this machine's clock.
func (s Snapshot) LiveHosts(now time.Time) int {
	live := 0
	for _, row := range s.Hosts {
		if now.Sub(row.Value.At).Milliseconds() < row.Value.LeaseMillis {
			live++
		}
	}
	return live
}

// Reported is the latest that any host has said of a partition.
type Reported struct {
	lifecycle.Progress
	// Current is false once the host has gone or fallen silent.
	Current bool
	at      time.Time
	// measured names the report with the latest figures.
	measured string
}

func (s Snapshot) current(name string, now time.Time) bool {
	report := s.Reports[name].Value
	return s.Hosts[ReportHost(name)].Exists() && now.Sub(report.At).Milliseconds() < report.ValidMillis
}

// Reported merges all hosts' reports. A host that has no figures yet, as after
// a restart with the source down, leaves the last known ones in place, as stale.
func (s Snapshot) Reported(now time.Time) map[lifecycle.TopicPartition]Reported {
	merged := make(map[lifecycle.TopicPartition]Reported)
	for name, row := range s.Reports {
		current := s.current(name, now)
		for _, progress := range row.Value.Partitions {
			newer := Reported{Progress: progress, Current: current, at: row.Value.At, measured: name}
			older, both := merged[progress.TopicPartition]
			if both && (older.Current && !current || older.Current == current && older.at.After(newer.at)) {
				newer, older = older, newer
			}
			if both && older.Source.At.After(newer.Source.At) {
				newer.Source, newer.Destination, newer.Position, newer.measured = older.Source, older.Destination, older.Position, older.measured
				newer.Progress = Outdated(newer.Progress)
			}
			merged[progress.TopicPartition] = newer
		}
	}
	return merged
}

// Outdated marks a partition's figures as no longer known to hold.
func Outdated(progress lifecycle.Progress) lifecycle.Progress {
	progress.Source.Stale, progress.Destination.Stale = !progress.Source.At.IsZero(), !progress.Destination.At.IsZero()
	progress.HeldBackBy = ""
	return progress
}

// Syncs gives, for each kind, the status with the latest round.
func (s Snapshot) Syncs() map[string]lifecycle.SyncStatus {
	latest := func(status lifecycle.SyncStatus) time.Time {
		if status.LastErrorAt.After(status.LastSuccess) {
			return status.LastErrorAt
		}
		return status.LastSuccess
	}
	merged := make(map[string]lifecycle.SyncStatus)
	for _, row := range s.Reports {
		for _, status := range row.Value.Syncs {
			if other, both := merged[status.Kind]; !both || latest(status).After(latest(other)) {
				merged[status.Kind] = status
			}
		}
	}
	return merged
}

// ObsoleteReports names the reports of hosts that have gone, if newer ones say all that they do.
func (s Snapshot) ObsoleteReports() []string {
	orphans := make(map[string]bool)
	for name, row := range s.Reports {
		if row.Err == nil && !s.Hosts[ReportHost(name)].Exists() {
			orphans[name] = true
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	for _, reported := range s.Reported(time.Now()) {
		if !reported.Source.At.IsZero() {
			delete(orphans, reported.measured)
		}
	}
	var names []string
	for name := range orphans {
		names = append(names, name)
	}
	return names
}
