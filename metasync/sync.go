// Package metasync keeps the destination's metadata in step with the source's.
//
// Each kind of metadata has a [Synchronizer]. A mirror runs them on one of its
// hosts, each on its own schedule, so that none holds up another or the copy.
package metasync

import (
	"context"
	"errors"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// Kind names a kind of sync in options and in status.
type Kind string

// The built-in kinds.
const (
	// KindTopics finds topics on the source, and creates and grows them on the destination.
	KindTopics Kind = "topics"
	// KindConfigs keeps topic configs in step.
	KindConfigs Kind = "configs"
	// KindLogStart deletes from the destination what the source has deleted, after a delay.
	KindLogStart Kind = "log-start"
	// KindGroups keeps the positions of consumer, Streams and share groups in step.
	KindGroups Kind = "groups"
	// KindACLs keeps ACLs in step, and mirror topics read-only.
	KindACLs Kind = "acls"
	// KindPosition commits the mirror's position to a consumer group on the source. It is off by default.
	KindPosition Kind = "position"
)

// ErrLeaseLost is what a round returns when [Round.Held] turns false.
var ErrLeaseLost = errors.New("this host no longer holds the mirror's lease")

// Synchronizer brings one kind of metadata in step.
type Synchronizer interface {
	// Sync does one round, and must return soon after ctx ends. Rounds of one
	// Synchronizer never overlap, but another host may have run some in between.
	// A round that fails in part returns both its report and an error, and is
	// tried again with backoff.
	Sync(ctx context.Context, round Round) (Report, error)
}

// Round is what a [Synchronizer] works with.
type Round struct {
	// Mirror is the mirror's name.
	Mirror string
	// Source and Destination belong to the mirror, which closes them.
	Source, Destination *kgo.Client
	// SourceClusterID is the cluster that the mirror was registered for. The
	// address may lead to another one by now.
	SourceClusterID      string
	DestinationClusterID string
	// Store holds this mirror's state.
	Store coordinator.Store
	// SourceStore holds the state of any mirrors into the source. It is only read.
	SourceStore coordinator.Store
	// Topics lists, by name, the topics that are being copied.
	Topics []string
	// Held reports whether this host may still write. Ask before each write.
	Held   func() bool
	Logger *slog.Logger

	// rehearsing has the destination validate each change and make none.
	rehearsing bool
}

// Report is the outcome of a round.
type Report struct {
	// Changes counts what the round changed on the destination.
	Changes int
	// Skipped lists what the round left undone on purpose.
	Skipped []lifecycle.Skipped
}
