package mirrortest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
)

// AllKinds gives the built-in kinds of sync.
func AllKinds() []mirror.SyncKind {
	return []mirror.SyncKind{mirror.SyncTopics, mirror.SyncConfigs, mirror.SyncLogStart, mirror.SyncGroups, mirror.SyncACLs, mirror.SyncGroupConfigs}
}

// SyncOf finds one kind in a status. It is zero if that kind has had no round.
func SyncOf(status mirror.Status, kind mirror.SyncKind) mirror.SyncStatus {
	for _, sync := range status.Syncs {
		if sync.Kind == kind {
			return sync
		}
	}
	return mirror.SyncStatus{}
}

// AwaitSync waits until a kind's status is as wanted, and gives it.
func (h *Host) AwaitSync(kind mirror.SyncKind, what string, wanted func(mirror.SyncStatus) bool) mirror.SyncStatus {
	h.t.Helper()
	return SyncOf(h.Await(fmt.Sprintf("the %s sync %s", kind, what), func(status mirror.Status) error {
		if sync := SyncOf(status, kind); !wanted(sync) {
			return fmt.Errorf("it is %+v, and the host's fault is %q", sync, status.Fault)
		}
		return nil
	}), kind)
}

// AwaitRound waits until each kind has had a whole round without an error.
// What those rounds have left undone, a test may take as not going to happen.
func (h *Host) AwaitRound(kinds ...mirror.SyncKind) {
	h.t.Helper()
	asked := time.Now()
	for _, kind := range kinds {
		h.AwaitSync(kind, "to succeed", func(s mirror.SyncStatus) bool { return s.LastSuccess.After(asked) })
	}
}

// AwaitSyncError waits until a whole round has failed with the phrase in its error.
func (h *Host) AwaitSyncError(kind mirror.SyncKind, phrase string) (sync mirror.SyncStatus) {
	h.t.Helper()
	// The first round to fail may have begun before the call.
	for range 2 {
		asked := time.Now()
		sync = h.AwaitSync(kind, fmt.Sprintf("to fail with %q", phrase), func(s mirror.SyncStatus) bool {
			return s.LastErrorAt.After(asked) && strings.Contains(s.LastError, phrase)
		})
	}
	return sync
}

// AwaitSkipped waits until a kind reports a subject that ends as given, with the phrase in its reason.
func (h *Host) AwaitSkipped(kind mirror.SyncKind, subject, phrase string) {
	h.t.Helper()
	h.AwaitSync(kind, fmt.Sprintf("to skip %s with %q", subject, phrase), func(s mirror.SyncStatus) bool {
		return slices.ContainsFunc(s.Skipped, func(skipped mirror.Skipped) bool {
			return strings.HasSuffix(skipped.Subject, subject) && strings.Contains(skipped.Reason, phrase)
		})
	})
}

// AwaitNothingSkipped waits for a round of the kind that leaves nothing undone.
func (h *Host) AwaitNothingSkipped(kind mirror.SyncKind) {
	h.t.Helper()
	asked := time.Now()
	h.AwaitSync(kind, "to skip nothing", func(s mirror.SyncStatus) bool { return s.LastSuccess.After(asked) && len(s.Skipped) == 0 })
}

// AwaitProtection waits until a mirror topic or the state topic is protected so, with the phrase in the reason.
func (h *Host) AwaitProtection(topic string, protection mirror.Protection, phrase string) {
	h.t.Helper()
	h.Await(fmt.Sprintf("%s to be %s with %q", topic, protection, phrase), func(status mirror.Status) error {
		all := append(slices.Clone(status.Topics), status.StateTopic)
		if !slices.ContainsFunc(all, func(t mirror.TopicStatus) bool {
			return t.Topic == topic && t.ReadOnly == protection && strings.Contains(t.Reason, phrase)
		}) {
			return fmt.Errorf("the topics are %+v, and the sync is %+v", all, SyncOf(status, mirror.SyncACLs))
		}
		return nil
	})
}

// StartSyncing is [Start] with quick group syncs, for only the groups and ACLs whose names begin with the mirror's.
func StartSyncing(t testing.TB, name string, source, destination *Site, options ...mirror.Option) *Host {
	t.Helper()
	own := []mirror.Option{
		mirror.WithGroups(name + ".*"), mirror.WithACLs(";" + name + ".*"), mirror.WithGroupsRefreshInterval(200 * time.Millisecond),
	}
	return Start(t, name, source, destination, append(own, options...)...)
}
