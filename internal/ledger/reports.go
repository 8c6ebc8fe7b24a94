package ledger

import (
	"maps"
	"slices"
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
func (s Snapshot) Syncs() map[lifecycle.SyncKind]lifecycle.SyncStatus {
	latest := func(status lifecycle.SyncStatus) time.Time {
		if status.LastErrorAt.After(status.LastSuccess) {
			return status.LastErrorAt
		}
		return status.LastSuccess
	}
	merged := make(map[lifecycle.SyncKind]lifecycle.SyncStatus)
	for _, row := range s.Reports {
		for _, status := range row.Value.Syncs {
			other := merged[status.Kind]
			if latest(other).After(latest(status)) {
				status, other = other, status
			}
			// A host that was restarted with the source down knows of no success, nor what it left undone.
			if other.LastSuccess.After(status.LastSuccess) {
				status.LastSuccess, status.Skipped, status.MoreSkipped = other.LastSuccess, other.Skipped, other.MoreSkipped
			}
			merged[status.Kind] = status
		}
	}
	if running, known := s.RunningSyncs(); known {
		maps.DeleteFunc(merged, func(kind lifecycle.SyncKind, _ lifecycle.SyncStatus) bool { _, on := running[kind]; return !on })
	}
	return merged
}

// RunningSyncs gives Report.Synced of the host that has the metadata slot, if there is one.
func (s Snapshot) RunningSyncs() (map[lifecycle.SyncKind]int64, bool) {
	var latest Report
	for name, row := range s.Reports {
		if len(row.Value.Synced) > 0 && s.Hosts[ReportHost(name)].Exists() && row.Value.At.After(latest.At) {
			latest = row.Value
		}
	}
	return latest.Synced, latest.Synced != nil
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
	syncs := s.Syncs()
	return slices.DeleteFunc(slices.Collect(maps.Keys(orphans)), func(name string) bool {
		return slices.ContainsFunc(s.Reports[name].Value.Syncs, func(status lifecycle.SyncStatus) bool {
			return !status.LastSuccess.IsZero() && status.LastSuccess.Equal(syncs[status.Kind].LastSuccess)
		})
	})
}
