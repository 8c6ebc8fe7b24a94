package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const (
	// quietShutOut is the default quiet period if DENYs stop every writer: only requests in flight can still land.
	quietShutOut = time.Second
	// quietOpen is the default quiet period otherwise, when silence is the only sign that the writers have stopped.
	quietOpen = 10 * time.Second
)

// Promote fails over with no loss. It needs the source and a running host.
//
// It shuts out the source's writers with DENYs, or sees that they have stopped. It waits for open
// transactions and for the copy to drain, has the metadata synced a last time, compares the ends
// again, and then does as [Stop] does. If ctx ends before that last part, it undoes its steps.
// It also undoes them, and returns [ErrRecordsMissing], if the destination has dropped records that the source keeps.
func Promote(ctx context.Context, request Request, source *kgo.Client) (Report, error) {
	return new(promotion).run(ctx, request, source)
}

// promotion is one run of [Promote].
type promotion struct {
	operation
	source   cluster.Client
	sourceID string
	// selected lists the order's topics. Pending lists those that the present step works on: until the
	// stop, the topics that are still mirrored and that the source still has. Both are sorted.
	selected, pending []string
	warnings          []string
	// sourceStore is set if a failback is to follow, and holds the opposite mirror.
	sourceStore coordinator.Store
	// deciding is set once a look at the clusters could begin the stop. Every broker is then asked who leads.
	deciding bool
	// unconfirmed says that only one of the source's brokers answered the latest look.
	unconfirmed bool
	// unaudited says that neither the promotion nor the hosts could check for missing records.
	unaudited bool
}

func (p *promotion) run(ctx context.Context, request Request, source *kgo.Client) (_ Report, err error) {
	if p.Run, err = request.begin(); err != nil {
		return Report{}, err
	}
	if source == nil {
		return Report{}, errors.New("a promotion needs a client of the source")
	}
	p.source, p.audits = cluster.Client{Client: source, Side: cluster.Source}, make(map[string]ledger.Audit)
	if err := p.plan(ctx); err != nil {
		return Report{}, err
	}
	if p.sourceStore != nil {
		if err := p.checkReversible(ctx); err != nil {
			return Report{}, err
		}
	}
	if len(p.pending) > 0 {
		if err := p.prepare(ctx); err != nil {
			return Report{}, p.giveUp(ctx, err)
		}
	}
	// The stop takes the topics by name, so that it leaves alone any that a host has discovered since, and that is not drained.
	p.Topics = lists.Map(p.selected, regexp.QuoteMeta)
	report, err := (&stopping{operation: operation{Run: p.Run, audits: p.audits}, action: lifecycle.Promote}).run(ctx)
	if err == nil {
		report.Risks = append(p.checkNotMovedBack(ctx), report.Risks...)
	}
	if report.Warnings = append(report.Warnings, p.warnings...); p.unaudited {
		report.Warnings = append(report.Warnings, unaudited)
	}
	switch {
	case p.DryRun:
		return report, err
	case err != nil:
		return report, p.giveUp(ctx, err)
	}
	return report, p.checkNothingFollowed(ctx, report.Topics)
}

func (p *promotion) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// plan chooses the topics, and refuses a promotion that could not succeed. It changes nothing.
func (p *promotion) plan(ctx context.Context) error {
	definition, err := p.Ledger.Definition(ctx, p.Mirror)
	if err != nil {
		return err
	}
	if err := p.refresh(ctx); err != nil {
		return err
	}
	if len(p.Topics) == 0 && len(p.snapshot.Topics) > 0 {
		// With no pattern Plan would pass over a paused topic, and leave it behind. A pattern makes that an error.
		p.Topics = []string{".*"}
	}
	moves, err := p.Plan(lifecycle.Promote, p.snapshot.Topics)
	if err == nil && len(moves) == 0 {
		return fmt.Errorf("%w: mirror %s has no topics to promote", lifecycle.ErrUnknownTopic, p.Mirror)
	}
	for _, move := range moves {
		if p.selected = append(p.selected, move.Topic); move.From == lifecycle.Mirroring {
			p.pending = append(p.pending, move.Topic)
		}
	}
	if p.sourceID = definition.Value.SourceClusterID; err != nil || len(p.pending) == 0 {
		return err
	}
	deleted, err := p.dropDeleted(ctx)
	if err != nil {
		return err
	}
	if len(deleted) > 0 {
		p.warn("the source has deleted %d of the topics, such as %s, so their copies are stopped as they are", len(deleted), deleted[0])
	}
	if len(p.pending) == 0 {
		return nil
	}
	if err := control.Failures(p.snapshot, p.pending); err != nil {
		return fmt.Errorf("cannot promote while partitions are FAILED: %w", err)
	}
	if err := p.awaitHost(ctx); err != nil {
		return err
	}
	if _, err = p.sourceLogs(ctx); err != nil {
		return err
	}
	return p.awaitComplete(ctx)
}

// awaitHost returns once a host has renewed its lease, or with an error once every lease has run out.
func (p *promotion) awaitHost(ctx context.Context) (err error) {
	p.snapshot, err = p.Await(ctx, func(snapshot ledger.Snapshot) error {
		undecided := slices.ContainsFunc(slices.Collect(maps.Keys(snapshot.Hosts)), func(id string) bool { return !snapshot.Census.Dead(id) })
		if undecided && len(snapshot.LiveHosts(time.Now())) == 0 {
			return errors.New("no host has shown a sign of life yet")
		}
		return nil
	})
	if err == nil && len(p.snapshot.LiveHosts(time.Now())) == 0 {
		return fmt.Errorf("no host runs mirror %s, so nothing would copy the source's last records: start one with --run, or fail over with --stop if the source is lost", p.Mirror)
	}
	return err
}

// prepare returns nil once the source's writers have stopped, and the destination has all of their records and metadata.
func (p *promotion) prepare(ctx context.Context) error {
	p.Tell("shutting out the source's writers", 0, 0)
	complete, err := p.shutOut(ctx)
	if err != nil {
		return err
	}
	if p.Quiet == 0 && complete {
		p.Quiet = quietShutOut
	}
	if p.Quiet = cmp.Or(p.Quiet, quietOpen); !complete {
		p.warn("not all of the source's writers can be shut out: they count as stopped after %v without a write, so make sure that nothing restarts them there", p.Quiet)
	}
	for !p.DryRun {
		drained, err := p.drain(ctx)
		if err == nil {
			err = p.syncLastTime(ctx)
		}
		if err == nil {
			err = p.awaitComplete(ctx)
		}
		if err != nil {
			return err
		}
		warnings := p.groupWarnings(ctx)
		// The last sync took time. If the source was written to meanwhile, the copy must drain again.
		p.deciding = true
		if now, err := p.drained(ctx); err == nil && maps.Equal(now, drained) {
			p.warnings = append(p.warnings, warnings...)
			return nil
		}
	}
	p.warnings = append(p.warnings, p.groupWarnings(ctx)...)
	return nil
}

// giveUp undoes the promotion of the topics whose stop has not begun.
func (p *promotion) giveUp(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*cluster.Timeout)
	defer cancel()
	p.Tell("undoing the promotion", 0, 0)
	switch undone, err := p.undo(ctx); {
	case err != nil:
		return fmt.Errorf("%w; undoing the promotion failed too, so run it again: %w", cause, err)
	case undone == len(p.selected):
		return fmt.Errorf("the promotion was undone, and mirroring goes on: %w", cause)
	}
	return fmt.Errorf("the stop of some topics has begun, so run the promotion again to finish it: %w", cause)
}
