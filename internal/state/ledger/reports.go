package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Report is one page of a host's status, for other processes to read.
type Report struct {
	At time.Time `json:"at"`
	// Sequence is above that of every report which the host had seen, so it orders reports without comparing clocks. A host of the
	// first release leaves it 0.
	Sequence int64 `json:"sequence,omitempty"`
	// ValidMillis is how long after At, by the host's own clock, the figures may be shown as current.
	ValidMillis int64                  `json:"validMs"`
	Partitions  []lifecycle.Progress   `json:"partitions,omitempty"`
	Syncs       []lifecycle.SyncStatus `json:"syncs,omitempty"`
	// Synced holds, for each kind of sync that the host is running, the barrier after which its last good round began.
	Synced map[lifecycle.SyncKind]int64 `json:"synced,omitempty"`
	// Read is Synced for rounds that may have left changes waiting.
	Read map[lifecycle.SyncKind]int64 `json:"read,omitempty"`
	// SkippedAt holds, by kind, the end of the round that the status's Skipped list is from.
	SkippedAt map[lifecycle.SyncKind]time.Time `json:"skippedAt,omitempty"`
	// Confirmed is set only on page 0.
	Confirmed Confirmation `json:"confirmed,omitzero"`
	// Changes is [Host.Changes] as it was when the page was written.
	Changes int64 `json:"changes,omitempty"`
}

// ReportName is a page's name in Book.Reports.
func ReportName(host string, page int) string { return host + "/" + strconv.Itoa(page) }

// reportHost gives the host that wrote a page.
func reportHost(name string) string {
	host, _, _ := strings.Cut(name, "/")
	return host
}

// WithOwnReport puts a host's present figures in place of those that it has stored.
func (s Snapshot) WithOwnReport(id string, own Report) Snapshot {
	reports := maps.Collect(maps.All(s.Reports))
	maps.DeleteFunc(reports, func(name string, _ Row[Report]) bool { return reportHost(name) == id })
	own.Sequence = s.NextSequence()
	reports[ReportName(id, 0)] = Row[Report]{Value: own}
	// These reports are not the store's, so no read may go on from here.
	s.Reports, s.self, s.cursor, s.listed = reports, id, "", stamp{}
	return s
}

// NextSequence gives the Sequence for a report that is made now.
func (s Snapshot) NextSequence() int64 {
	var highest int64
	for _, row := range s.Reports {
		highest = max(highest, row.Value.Sequence)
	}
	return highest + 1
}

// LiveHosts gives the IDs of the hosts that are known to be running, sorted. A single read shows none: see [Book.Watch].
func (s Snapshot) LiveHosts(now time.Time) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Hosts)), func(id string) bool {
		if host := s.Hosts[id].Value; id == s.self {
			return now.Sub(host.At).Milliseconds() >= host.LeaseMillis
		}
		return !s.Census.Alive(id, now)
	})
}

// trust is how far a report can be trusted.
type trust int

const (
	// abandoned means that the report's host has gone, has fallen silent, or has stopped updating the report.
	abandoned trust = iota
	// undecided means that the reader has not watched the host for long enough to tell.
	undecided
	current
)

func (s Snapshot) trustIn(name string, now time.Time) trust {
	id := reportHost(name)
	report, _ := s.page(name)
	switch host := s.Hosts[id]; {
	case id == s.self && host.Exists():
		return current
	// Comparing these two times is safe, since both are from the reporting host's clock.
	case s.Census.Dead(id) || host.Value.At.Sub(report.At).Milliseconds() >= report.ValidMillis:
		return abandoned
	case s.Census.Alive(id, now):
		return current
	case s.watched || !s.Census.hosts[id].writtenAfter.IsZero():
		return abandoned
	}
	return undecided
}

// byTrust names the reports, with the one to believe first: those of running hosts, and among equals the latest.
func (s Snapshot) byTrust(now time.Time) []string {
	trusts, uncounted := make(map[string]trust, len(s.Reports)), make(map[trust]bool)
	for name, row := range s.Reports {
		if trusts[name] = s.trustIn(name, now); row.Value.Sequence == 0 && row.Err == nil {
			uncounted[trusts[name]] = true
		}
	}
	return slices.SortedFunc(maps.Keys(s.Reports), func(a, b string) int {
		first, _ := s.page(a)
		second, _ := s.page(b)
		later := cmp.Compare(second.Sequence, first.Sequence)
		if uncounted[trusts[a]] {
			// A report from the first release has no Sequence, so only the times can order it and its equals.
			later = second.At.Compare(first.At)
		}
		return cmp.Or(cmp.Compare(trusts[b], trusts[a]), later, cmp.Compare(a, b))
	})
}

// Reported is the latest that any host has said of a partition.
type Reported struct {
	lifecycle.Progress
	// Current is false once the host has gone or fallen silent. The figures are marked stale unless the host is known to be running.
	Current bool
	// measured names the report with the latest figures.
	measured string
}

// Reported merges all hosts' reports. A host that has no figures yet, as after
// a restart with the source down, leaves the last known ones in place, as stale.
func (s Snapshot) Reported(now time.Time) map[lifecycle.TopicPartition]Reported {
	size := 0
	for _, row := range s.Reports {
		size += len(row.Value.Partitions)
	}
	merged := make(map[lifecycle.TopicPartition]Reported, size)
	for _, name := range s.byTrust(now) {
		trusted := s.trustIn(name, now)
		report, confirmed := s.page(name)
		for _, progress := range report.Partitions {
			progress = confirmed.applyTo(progress)
			reported, seen := merged[progress.TopicPartition]
			switch {
			case !seen && trusted == current:
				reported = Reported{Progress: progress, Current: true, measured: name}
			case !seen:
				reported = Reported{Progress: Outdated(progress), Current: trusted == undecided, measured: name}
			case reported.Source.At.IsZero() && !progress.Source.At.IsZero():
				reported.Source, reported.Destination, reported.Position = progress.Source, progress.Destination, progress.Position
				reported.Undecided = progress.Undecided
				// Only the figures are borrowed. What the present host waits for is still true.
				waitingFor := reported.WaitingFor
				reported.Progress, reported.measured = Outdated(reported.Progress), name
				reported.WaitingFor = waitingFor
			}
			merged[progress.TopicPartition] = reported
		}
	}
	return merged
}

// Outdated marks a partition's figures as no longer known to hold.
func Outdated(progress lifecycle.Progress) lifecycle.Progress {
	progress.Source.Stale, progress.Destination.Stale = !progress.Source.At.IsZero(), !progress.Destination.At.IsZero()
	progress.HeldBackBy, progress.WaitingFor = "", ""
	return progress
}

// Syncs gives, for each kind, the status from the host that ran it last.
func (s Snapshot) Syncs() map[lifecycle.SyncKind]lifecycle.SyncStatus {
	now := time.Now()
	names := s.byTrust(now)
	syncer := slices.IndexFunc(names, s.isSyncing)
	if syncer > 0 {
		names, syncer = slices.Concat(names[syncer:syncer+1], names[:syncer], names[syncer+1:]), 0
	}
	merged := make(map[lifecycle.SyncKind]lifecycle.SyncStatus)
	for i, name := range names {
		report := s.Reports[name].Value
		for _, status := range report.Syncs {
			skippedAt := cmp.Or(report.SkippedAt[status.Kind], status.LastSuccess)
			if i != syncer || s.trustIn(name, now) == abandoned || status.LastErrorAt.After(skippedAt) {
				status.Skipped = dated(status.Skipped, skippedAt)
			}
			// A host that restarted with the source down has had no good round, so it borrows from the earlier host's status.
			if later, seen := merged[status.Kind]; !seen {
				merged[status.Kind] = status
			} else if later.LastSuccess.IsZero() && !status.LastSuccess.IsZero() {
				// Whatever its clock says, the later host's error must follow that success, or the sync would look healthy.
				later.LastSuccess, later.Pending, later.AsOf = status.LastSuccess, status.Pending, status.AsOf
				if earliest := status.LastSuccess.Add(time.Millisecond); later.LastErrorAt.Before(earliest) {
					later.LastErrorAt = earliest
				}
				if len(later.Skipped) == 0 {
					later.Skipped, later.MoreSkipped = status.Skipped, status.MoreSkipped
				}
				merged[status.Kind] = later
			}
		}
	}
	if syncer == 0 {
		running := s.Reports[names[0]].Value.Synced
		maps.DeleteFunc(merged, func(kind lifecycle.SyncKind, _ lifecycle.SyncStatus) bool { _, on := running[kind]; return !on })
	}
	return merged
}

// dated adds a date to the reasons for skipping that the latest round has not confirmed.
func dated(skipped []lifecycle.Skipped, at time.Time) []lifecycle.Skipped {
	if skipped = slices.Clone(skipped); !at.IsZero() {
		for i := range skipped {
			skipped[i].Reason += fmt.Sprintf(" (as of %s, and not confirmed since)", at.UTC().Format(time.RFC3339))
		}
	}
	return skipped
}

func (s Snapshot) isSyncing(report string) bool {
	return len(s.Reports[report].Value.Synced) > 0 && s.Hosts[reportHost(report)].Exists()
}

// RunningSyncs gives Report.Synced of the host that has the metadata slot, if there is one.
func (s Snapshot) RunningSyncs() (map[lifecycle.SyncKind]int64, bool) {
	for _, name := range s.byTrust(time.Now()) {
		if s.isSyncing(name) {
			return s.Reports[name].Value.Synced, true
		}
	}
	return nil, false
}

// OnlyWaits reports whether a kind of sync has had a good round since a barrier, and all others are in step.
func (s Snapshot) OnlyWaits(barrier int64, kind lifecycle.SyncKind) bool {
	for _, name := range s.byTrust(time.Now()) {
		if report := s.Reports[name].Value; s.isSyncing(name) {
			behind := lists.Keys(report.Synced, func(_ lifecycle.SyncKind, synced int64) bool { return synced < barrier })
			return report.Read[kind] >= barrier && slices.Equal(behind, []lifecycle.SyncKind{kind})
		}
	}
	return false
}

// Unsynced names one of some kinds of sync, or of all, that has not been in step since a barrier, if there is one.
func (s Snapshot) Unsynced(barrier int64, kinds ...lifecycle.SyncKind) error {
	synced, running := s.RunningSyncs()
	if !running {
		return errors.New("no host is syncing the metadata")
	}
	for _, kind := range slices.Sorted(maps.Keys(synced)) {
		if synced[kind] >= barrier || len(kinds) > 0 && !slices.Contains(kinds, kind) {
			continue
		}
		switch status := s.Syncs()[kind]; {
		case status.LastErrorAt.After(status.LastSuccess):
			return fmt.Errorf("the sync of %s fails (%s)", kind, status.LastError)
		case status.Pending && len(status.Skipped) > 0:
			return fmt.Errorf("the sync of %s has changes that wait (%s: %s)", kind, status.Skipped[0].Subject, status.Skipped[0].Reason)
		}
		return fmt.Errorf("the last round of the %s sync is under way", kind)
	}
	return nil
}

// ObsoleteReports names the reports that can be deleted: their hosts have gone, and newer reports have replaced all their figures,
// or the topics have left the mirror.
func (s Snapshot) ObsoleteReports() []string {
	orphans := make(map[string]bool)
	for name, row := range s.Reports {
		if row.Err == nil && !s.Hosts[reportHost(name)].Exists() {
			orphans[name] = true
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	for _, reported := range s.Reported(time.Now()) {
		if !reported.Source.At.IsZero() && orphans[reported.measured] && s.Topics[reported.Topic].Exists() {
			// Page 0 says when the host last confirmed the figures.
			delete(orphans, reported.measured)
			delete(orphans, ReportName(reportHost(reported.measured), 0))
		}
	}
	syncs := s.Syncs()
	return slices.DeleteFunc(slices.Collect(maps.Keys(orphans)), func(name string) bool {
		return slices.ContainsFunc(s.Reports[name].Value.Syncs, func(status lifecycle.SyncStatus) bool {
			return !status.LastSuccess.IsZero() && status.LastSuccess.Equal(syncs[status.Kind].LastSuccess)
		})
	})
}
