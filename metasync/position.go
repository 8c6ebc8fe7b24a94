package metasync

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// NewPosition gives the synchronizer of [lifecycle.SyncPosition]. It commits the mirror's position for a group on the source, so that
// tools for consumer lag show the mirror's lag. No consumer may use that group.
func NewPosition(group string) Synchronizer { return &position{group: group} }

type position struct {
	group    string
	snapshot ledger.Snapshot
}

func (p *position) Sync(ctx context.Context, round Round) (report Report, err error) {
	if p.snapshot, err = round.ledger().Book(round.Mirror).Read(ctx, p.snapshot); err != nil || len(round.Topics) == 0 {
		return report, err
	}
	source, _, topics, err := round.describeIntact(ctx, p.snapshot, round.Topics, &report)
	if err != nil {
		return report, err
	}
	have := groups.NamesIn(p.snapshot).Keyed(groups.Fetch(ctx, round.source(), map[string]groups.Group{p.group: {}})[p.group])
	update := &groups.Update{Name: p.group, Commits: make(map[lifecycle.TopicPartition]groups.Commit), Err: have.Err}
	for tp, reported := range p.snapshot.Reported(time.Now()) {
		commit, has := have.Commits[tp]
		// Without a current report from a host the commit stays where it is, so that the lag grows.
		if lists.Has(topics, tp.Topic) && reported.Current && reported.State == lifecycle.Mirroring && (!has || commit.Offset != reported.Position) {
			update.Commits[tp] = groups.Commit{Offset: reported.Position}
		}
	}
	if update.Err == nil && len(update.Commits) > 0 {
		return report, update.Send(ctx, round.source(), source, round.mayWrite)
	}
	return report, update.Err
}
