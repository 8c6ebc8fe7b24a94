package metasync

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/recovery"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// longWait is how long commits wait before status names their groups. On a mirror that keeps up they wait for a round at most.
const longWait = 10 * time.Second

// commitHold keeps the source's commits until their outputs are copied. The rules are in internal/metadata/groups/hold.go.
type commitHold struct {
	limit time.Duration
	watch recovery.Watch[heldCommits]
	// latest is what the last round read. It was first seen in the sample of round changed.
	latest         groups.Commits
	round, changed int64
	// backed is the latest sample that the copy has reached.
	backed recovery.Sample[heldCommits]
	// uncovered says that a topic was left out when that sample was reached, so that a later one must cover it.
	uncovered bool
	// unreached lists the topics whose copies fell short of that sample when they were last looked at.
	unreached []string
	topics    []string
	stored    ledger.Listed[ledger.ReachPage]
	// inStepAt is the start of the latest round whose commits have all been released.
	inStepAt time.Time
	// orphans holds the names of memories that are not backed and whose commits the source no longer gives,
	// each with the first round that knew of it.
	orphans map[string]int64
}

// heldCommits is the commits of the round that began at read.
type heldCommits struct {
	commits groups.Commits
	read    time.Time
}

// release takes the commits that a round has just read, and gives those that may be applied, even with an error.
func (h *commitHold) release(ctx context.Context, round Round, state ledger.Snapshot, read map[string]groups.Positions, began time.Time) (
	release groups.Release, err error,
) {
	h.take(read, round.Topics)
	if len(h.latest) > 0 && (h.backed.Round < h.changed || h.uncovered || len(h.unreached) > 0) || len(h.orphans) > 0 {
		release.WaitsFor, err = h.advance(ctx, round, state, began)
	}
	release.Backed, release.Unreached = h.backed.Waiting.commits, h.unreached
	for _, sample := range h.watch.Samples {
		overdue := time.Since(sample.At) >= h.limit
		if overdue {
			release.Overdue = sample.Waiting.commits
		}
		if (overdue || sample.Round == h.backed.Round) && sample.Waiting.read.After(h.inStepAt) {
			h.inStepAt = sample.Waiting.read
		}
	}
	return release, err
}

func (h *commitHold) take(read map[string]groups.Positions, topics []string) {
	next, changed := h.latest.Next(read, topics)
	for _, name := range h.latest.Rewound(next) {
		delete(h.backed.Waiting.commits, name)
		for _, sample := range h.watch.Samples {
			delete(sample.Waiting.commits, name)
		}
	}
	if h.round++; changed {
		h.changed = h.round
	}
	h.latest, h.uncovered, h.topics = next, h.uncovered || !slices.Equal(topics, h.topics), topics
}

// advance reads the source's ends, and sees which sample the copy has reached. It names a topic that has long held the commits up.
func (h *commitHold) advance(ctx context.Context, round Round, state ledger.Snapshot, began time.Time) (waitsFor string, _ error) {
	mirror := recovery.Mirror{
		Source: round.source(), Destination: round.destination(), SourceClusterID: round.SourceClusterID, Book: round.book(),
		Topics: round.Topics, Undiscovered: round.Undiscovered,
	}
	if slices.ContainsFunc(round.Topics, func(key string) bool { return state.Topics[key].Value.Translated }) {
		// Only its host's report says how far a translated partition is copied.
		mirror.Book = round.ledger().Book(round.Mirror)
	}
	moment := ledger.Moment{Round: h.round, At: time.Now()}
	sourceErr := h.watch.Sample(ctx, mirror, state, moment, heldCommits{maps.Clone(h.latest), began})
	copies, state, err := h.watch.Check(ctx, mirror)
	if err != nil {
		return "", err
	}
	reached, slowest := reachedByAll(state, copies, moment)
	if i := slices.IndexFunc(h.watch.Samples, func(s recovery.Sample[heldCommits]) bool { return s.Round == reached.Round }); reached.Round > h.backed.Round {
		reaches := reachesOf(state, copies, reached)
		if err := h.store(ctx, round, reaches); err != nil {
			return "", err
		}
		h.backed, h.uncovered = h.watch.Samples[i], len(reaches) < len(copies)
		h.watch.DropBefore(reached)
	}
	h.unreached = lists.Keys(copies, func(_ string, c recovery.Copy) bool { return c.Reached.Round < h.backed.Round })
	waiting := slices.DeleteFunc(slices.Clone(h.watch.Samples), func(s recovery.Sample[heldCommits]) bool { return s.Round <= h.backed.Round })
	if len(waiting) > 2 && time.Since(waiting[0].At) >= min(h.limit, longWait) {
		waitsFor = slowest
	}
	return waitsFor, sourceErr
}

// reachedByAll gives the latest sample that every topic has reached, and the topic that is furthest behind.
// A topic that is FAILED or in its first copy could take days, and so holds nobody back. A stop names it instead.
func reachedByAll(state ledger.Snapshot, copies map[string]recovery.Copy, latest ledger.Moment) (_ ledger.Moment, slowest string) {
	for key, topic := range state.Topics {
		if topic.Value.State == lifecycle.Stopping {
			// Its stop has yet to read what the commits rest on, and may be about to take their topics too.
			return ledger.Moment{}, key
		}
	}
	points := state.RecoveryPoints()
	for _, key := range slices.Sorted(maps.Keys(copies)) {
		_, copiedOnce := points[key]
		exempt := !copiedOnce || copies[key].Failed || !state.Topics[key].Value.Copying() || state.AwaitsCleaning(key)
		if !exempt && copies[key].Reached.Round < latest.Round {
			latest, slowest = copies[key].Reached, key
		}
	}
	return latest, slowest
}

// reachesOf gives the topics that have reached a sample.
func reachesOf(state ledger.Snapshot, copies map[string]recovery.Copy, sample ledger.Moment) map[string]ledger.Reach {
	reaches := make(map[string]ledger.Reach, len(copies))
	for key, c := range copies {
		if c.Reached.Round >= sample.Round {
			reaches[key] = ledger.Reach{DestinationID: state.Topics[key].Value.DestinationID, Ends: c.Ends}
		}
	}
	return reaches
}

// store tells a stop which records the commits rest on. It must come before they are applied.
func (h *commitHold) store(ctx context.Context, round Round, reaches map[string]ledger.Reach) (err error) {
	table := round.book().Outputs
	if h.stored, err = table.Refresh(ctx, h.stored); err != nil {
		return err
	}
	return table.Replace(ctx, h.stored.Rows, reaches, round.mayWrite)
}

// backOrphans marks the commits of groups that have expired on the source, or are now excluded. No round plans for those,
// so they would stay ahead for ever, although any later sample covers their outputs.
func (h *commitHold) backOrphans(ctx context.Context, round Round, memory map[string]ledger.Row[ledger.GroupMemory]) error {
	orphans := make(map[string]int64)
	for name, row := range memory {
		topic := ledger.TopicOf(name)
		if row.Err == nil && !row.Value.Backed && len(row.Value.Source) > 0 && lists.Has(round.Topics, topic) && !h.latest.Has(ledger.GroupOf(name), topic) {
			orphans[name] = cmp.Or(h.orphans[name], h.round+1)
		}
	}
	h.orphans = orphans
	return parallel.Each(lists.Keys(orphans, func(_ string, since int64) bool { return since <= h.backed.Round }), func(name string) error {
		row := memory[name]
		row.Value.Backed, row.Value.Latest = true, nil
		if err := round.mayWrite(); err != nil {
			return err
		}
		_, err := round.book().Groups.Put(ctx, name, row.Version, row.Value)
		return err
	})
}
