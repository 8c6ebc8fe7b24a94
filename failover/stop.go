package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/ownership"
)

// Stop fails over. It needs only the destination, works from every state, and can be run
// again after an interruption, with the positions of the first run.
//
// If the source still answers a host, it has the groups synced once more, for up to 3 s. It waits until each host has let go or its lease has run
// out, stores each partition's last mirrored position, fences a silent host, moves the atomic set's groups to its cut, trims filler, pads the headroom, restores the
// source's configs, and removes the read-only DENYs last. A topic that meets a transient fault is
// tried again until ctx ends, and holds up no other. With an error the report is still valid.
func Stop(ctx context.Context, request Request) (Report, error) {
	run, err := request.begin()
	if err != nil {
		return Report{}, err
	}
	return (&stopping{operation: operation{Run: run}, action: lifecycle.Stop}).run(ctx)
}

// run is all of a stop, and the last part of a promotion.
func (s *stopping) run(ctx context.Context) (_ Report, err error) {
	if s.snapshot, err = s.Read(ctx); err != nil {
		return Report{}, err
	}
	moves, err := s.Plan(s.action, s.snapshot.Topics)
	if err != nil {
		return Report{}, err
	}
	if s.DryRun {
		// Only watching shows whether a host runs.
		s.snapshot, err = s.Book().Watch(ctx, s.snapshot)
	} else if s.action == lifecycle.Stop {
		err = s.syncOnceMore(ctx, control.TopicsOf(moves))
	}
	if err != nil {
		return Report{}, err
	}
	s.reported = s.snapshot.Reported(time.Now())
	s.groups = groupsAtStop(s.snapshot, control.TopicsOf(moves))
	s.schemas = schemasAtStop(s.snapshot, control.TopicsOf(moves))
	report := groupsReport(s.groups)
	if err := s.lookAtOtherTopics(ctx, control.TopicsOf(moves)); err != nil {
		return report, err
	}
	if s.DryRun {
		report.Topics, err = s.preview(ctx, control.TopicsOf(moves))
		s.summarize(ctx, &report, err)
		s.releaseSchemas(ctx, &report, err)
		return report, err
	}
	if len(moves) > 0 && !slices.ContainsFunc(moves, func(move control.Move) bool { return move.From != lifecycle.Stopped }) {
		report.Warnings = append(report.Warnings, "the topics were STOPPED already, so this is the report of that stop, and their positions and headroom stay as they were")
	}
	// A stop of all topics also drops the pending requests to start others.
	if _, err := s.Book().Control.Update(ctx, ledger.ControlName, func(row *ledger.Row[ledger.Control]) error {
		if row.Value.StoppedGroups = &s.groups; len(s.Topics) == 0 {
			row.Value.Requests = nil
		}
		return nil
	}); err != nil {
		return report, err
	}
	names, err := s.takeFromHosts(ctx, moves)
	if err == nil {
		err = s.finish(ctx, names)
	}
	if s.lingering != "" {
		report.Warnings = append(report.Warnings, s.lingering+
			": the round was told a lease ago that it may not write, so end that process unless its synchronizer heeds this")
	}
	report.Topics = lists.Map(names, func(name string) TopicReport { return topicReport(s.snapshot, name) })
	s.summarize(ctx, &report, err)
	s.releaseSchemas(ctx, &report, err)
	return report, err
}

// reports holds the latest that the hosts have said of each partition.
type reports = map[lifecycle.TopicPartition]ledger.Reported

// stopping is one run of a stop.
type stopping struct {
	operation
	// action is Stop, or Promote for the last part of a promotion.
	action lifecycle.Action
	// reported is what the hosts said before they let go of the topics.
	reported reports
	groups   lifecycle.SyncStatus
	schemas  schemaSync
	// outputs holds, by topic, the records that the groups' commits rest on. It is read before the logs' ends are.
	outputs map[string]ledger.Reach
	// stoppedBefore lists the topics of earlier stops if this one has others, sorted. Uncovered is for [ledger.TopicStop].
	stoppedBefore []string
	uncovered     string
	// silent holds the slots in which a write may still land: the host did not answer the stop, or a broker did not answer the host.
	silent ownership.Slots
	// lingering describes a sync round that a host could not end, if there is one.
	lingering string
}

// takeFromHosts marks the topics STOPPING and waits for the hosts. A stop of
// all topics also takes those that a host has discovered meanwhile.
func (s *stopping) takeFromHosts(ctx context.Context, moves []control.Move) ([]string, error) {
	for {
		names := control.TopicsOf(moves)
		moves = slices.DeleteFunc(moves, func(move control.Move) bool { return s.snapshot.Topics[move.Topic].Err != nil })
		err := s.Apply(ctx, s.action, moves, func(name string, topic *ledger.Topic) { topic.Stop = s.assess(name) })
		if err = cmp.Or(err, s.refresh(ctx)); err != nil {
			return names, err
		}
		if slices.ContainsFunc(names, s.lacksPositions) {
			answer, err := s.FailoverBarrier(ctx)
			if s.silent, s.lingering = s.silent|answer.Silent, answer.Lingering; err != nil {
				return names, err
			}
		}
		if err := s.refresh(ctx); err != nil {
			return names, err
		}
		// A promotion has drained the source, so a write that got no answer can only be a duplicate of one that has landed.
		if s.action != lifecycle.Promote {
			s.silent |= ownership.Slots(s.snapshot.Control.Unanswered.Slots)
		}
		if len(s.Topics) > 0 {
			return names, nil
		}
		if moves, err = s.Plan(s.action, s.snapshot.Topics); err != nil || len(moves) == len(names) {
			return names, err
		}
	}
}

// lacksPositions reports whether a topic still has positions to be stored, which a host's write could move.
func (s *stopping) lacksPositions(name string) bool {
	row := s.snapshot.Topics[name]
	return row.Value.State == lifecycle.Stopping && (!row.Value.Ready ||
		slices.ContainsFunc(s.snapshot.PartitionsOf(name), func(tp lifecycle.TopicPartition) bool { return s.snapshot.Stored(tp).Value.Stop == nil }))
}

// finish repeats passes over the topics that are still STOPPING, until none is left or only lasting errors are.
func (s *stopping) finish(ctx context.Context, names []string) error {
	in := func(state lifecycle.State) []string {
		return lists.Filter(names, func(name string) bool { return s.snapshot.Topics[name].Value.State == state })
	}
	err := s.keepTrying(ctx, func() error {
		if err := multierr.Append(s.pass(ctx, in(lifecycle.Stopping)), s.refresh(ctx)); err != nil {
			return err
		}
		// Another admin may have stopped the other topics meanwhile, and still withheld the grants that also cover these.
		return s.releaseACLs(ctx, in(lifecycle.Stopped))
	}, func(err error) bool { return slices.ContainsFunc(multierr.Errors(err), transient) })
	for _, name := range names {
		err = multierr.Append(err, s.snapshot.Topics[name].Err)
	}
	if err != nil {
		return fmt.Errorf("not every topic is stopped; run the stop again once this is mended: %w", err)
	}
	return nil
}

// keepTrying repeats an attempt for as long as its error is worth it. If ctx ends, the error says what was failing.
func (o *operation) keepTrying(ctx context.Context, attempt func() error, worthRetrying func(error) bool) error {
	var last error
	err := retry.Forever(ctx, func() error {
		err := attempt()
		// An attempt that the end of ctx cuts short must not hide the fault before it.
		if last == nil || !errors.Is(err, ctx.Err()) {
			last = err
		}
		if err != nil && !worthRetrying(err) {
			return backoff.Permanent(err)
		}
		return err
	}, o.Retrying)
	if ctx.Err() != nil && err != nil {
		return multierr.Append(last, ctx.Err())
	}
	return err
}

// transient reports whether trying again can help.
func transient(err error) bool {
	lasting := []error{kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.UnsupportedVersion, lifecycle.ErrUnreadableState, lifecycle.ErrMask}
	return !slices.ContainsFunc(lasting, func(kind error) bool { return errors.Is(err, kind) })
}
