// Package metasync keeps the destination's metadata in step with the source's.
//
// Each kind of metadata has one [Synchronizer]: see [NewTopics], [NewConfigs], [NewGroups], [NewACLs], [NewLogStart] and [NewPosition]. A
// mirror runs them on one of its hosts, each on its own schedule, so that none holds up another or the copy.
//
// A program adds a kind of its own, or replaces a built-in one, with mirror.WithSynchronizer. The repository's
// docs/go/synchronizers.md shows how, and docs/contributing/contributing.md has the steps for a new built-in kind.
package metasync

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
)

// Synchronizer brings one kind of metadata on the destination in step with the source. The mirror calls it at an interval,
// and each call is a round. No release adds a method: extras come as optional interfaces.
type Synchronizer interface {
	// Sync does one round, and must return soon after ctx ends. Rounds of one
	// Synchronizer never overlap, but another host may have run some in between.
	// A round that fails in part returns both its report and an error, and is
	// tried again with backoff. So is one that panics.
	//
	// It is not called while all of the mirror's topics are stopped. A pause
	// waits for a round to return, and a stop for at most one lease.
	Sync(ctx context.Context, round Round) (Report, error)
}

// Round is what a [Synchronizer] works with.
type Round struct {
	// Mirror is the mirror's name.
	Mirror string
	// Source and Destination belong to the mirror, which closes them.
	Source, Destination *kgo.Client
	// SourceClusterID and DestinationClusterID are the clusters that the mirror was registered for. Check them before a write, since an
	// address may lead to another cluster by now.
	SourceClusterID      string
	DestinationClusterID string
	// Store holds this mirror's state, and may hold that of others. It adds no prefix to a key.
	Store coordinator.Store
	// SourceStore holds the state of any mirrors into the source. It is only read.
	SourceStore coordinator.Store
	// Topics lists the topics that are being copied, sorted, by their names on the destination. SourceTopic gives one's name on the source.
	Topics      []string
	SourceTopic func(topic string) string
	// Undiscovered lists the source afresh, and names the topics that the mirror selects and has yet to find. It may be nil.
	Undiscovered func(context.Context) ([]string, error)
	// Admit is set only for a synchronizer that replaces the sync of topics. It has the mirror copy the given topics, by their names on
	// the source: it checks, creates and grows them as the built-in sync does, under the mirror's options. Call it once in each round,
	// with every topic that is wanted, and return its results. A topic that is being copied goes on although a later call leaves it out.
	// mirror.WithTopics does not limit it. A topic that is excluded, or that the source lacks, is listed in the report's Skipped.
	Admit func(ctx context.Context, topics ...string) (Report, error)
	// Exclusions is what the mirror's options leave out. No synchronizer may copy any of it. Do not change the slices.
	Exclusions Exclusions
	// Held reports whether this host still holds its lease, and so whether the round may write. Ask before each write.
	Held   func() bool
	Logger *slog.Logger

	// rehearsing has the destination validate each change and make none.
	rehearsing bool
	// masks is set by the syncs that read records.
	masks masking.Masks
}

// Exclusions holds the lists that the mirror was given, without their defaults.
type Exclusions struct {
	// Topics, Configs and Groups hold RE2 expressions that must match a whole name.
	Topics, Configs, Groups []string
	// ACLs holds rules as in [ACLRules].
	ACLs []string
}

// Report is the outcome of a round.
type Report struct {
	// Changes counts what the round changed on the destination.
	Changes int
	// Skipped lists what the round left undone on purpose.
	Skipped []lifecycle.Skipped
	// NextWithin, unless it is 0, asks for the next round to begin within this time, if the interval is longer.
	NextWithin time.Duration
	// Pending says that the round has read changes which a later round is to apply. AsOf is then the start of the latest round whose
	// changes are all applied, or zero if there is none. A promotion waits until that is one which began after the copy had drained.
	Pending bool
	AsOf    time.Time
}
