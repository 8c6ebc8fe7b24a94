package mirror

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/clustermirror/clustermirror/failover"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// action turns a call's options into an order for this Admin's destination.
func (a *Admin) action(ctx context.Context, mirror string, takes []optionName, options []ActionOption) (action, error) {
	act, err := newAction(mirror, takes, options)
	if err != nil {
		return act, err
	}
	act.Destination, act.Store, act.Registry = a.destination.client.Client, a.destination.store, a.config.schemas.Destination
	if act.DestinationClusterID, err = a.destination.clusterID(ctx); err != nil {
		err = fmt.Errorf("reaching the destination: %w", err)
	}
	return act, err
}

// openSource connects to a mirror's source, for the calls that need one. The caller closes the connection.
func (a *Admin) openSource(source ClusterConfig) (*connection, error) {
	if err := source.validate(cluster.Source); err != nil {
		return nil, err
	}
	return a.config.shared.connect(cluster.Source, source, cmp.Or(a.config.sourceStore, a.config.store), 0)
}

// Outcome is what an action did, or in a dry run would do.
type Outcome struct {
	Topics []TopicChange
	// Hosts counts the mirror's running hosts. With none, the change is stored and takes effect once one runs.
	Hosts int
}

// TopicChange is one topic's part of an [Outcome]. From is empty for a topic that is new to the mirror.
type TopicChange struct {
	Topic    string
	From, To State
}

// do hands an action to package control.
func (a *Admin) do(ctx context.Context, mirror string, takes []optionName, options []ActionOption,
	run func(action) (control.Outcome, error),
) (_ Outcome, err error) {
	defer a.config.wording.err(&err)
	act, err := a.action(ctx, mirror, takes, options)
	if err != nil {
		return Outcome{}, err
	}
	done, err := run(act)
	return Outcome{Topics: lists.Map(done.Moves, func(move control.Move) TopicChange { return TopicChange(move) }), Hosts: done.Hosts}, err
}

// Create registers a mirror, which [Mirror.Run] also does. Registering it again is no error.
func (a *Admin) Create(ctx context.Context, mirror string, source ClusterConfig, options ...ActionOption) (Outcome, error) {
	from, err := a.openSource(source)
	if err != nil {
		return Outcome{}, err
	}
	defer from.close()
	return a.do(ctx, mirror, changing(), options, func(act action) (control.Outcome, error) { return act.Begin().Create(ctx, from.client) })
}

// Start has stopped topics mirrored again, and with [OnTopics] also the source's other topics that match,
// whatever the hosts' patterns say. A stopped topic that has been written to since is a divergence.
// If a host is running, Start returns once each partition is aligned, with the failures of any that are not.
func (a *Admin) Start(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, changing(onTopics), options, func(act action) (control.Outcome, error) { return act.Begin().Start(ctx) })
}

// Pause returns once nothing more is copied or synced for the topics. They stay read-only, and no restart resumes them.
// It waits for a host that is running and has not let go, so give ctx a deadline.
func (a *Admin) Pause(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, changing(onTopics), options, func(act action) (control.Outcome, error) { return act.Begin().Pause(ctx) })
}

// Resume undoes [Admin.Pause].
func (a *Admin) Resume(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, changing(onTopics), options, func(act action) (control.Outcome, error) { return act.Begin().Resume(ctx) })
}

// Recover retries FAILED partitions, and has a topic that the destination has lost copied again. A diverged
// partition needs [UsingPolicy]: without it Recover returns that [Failure] and changes nothing.
// If a host is running, Recover returns once the partitions are sound.
func (a *Admin) Recover(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, changing(onTopics, usingPolicy), options, func(act action) (control.Outcome, error) {
		return act.Begin().Recover(ctx, act.policy)
	})
}

// Delete unregisters a mirror whose topics are all STOPPED. It leaves the data, the history, and the positions to fail back from.
// With [OnTopics] it only takes those topics out of the mirror. They must be STOPPED, and keep their data.
func (a *Admin) Delete(ctx context.Context, mirror string, options ...ActionOption) (Outcome, error) {
	return a.do(ctx, mirror, changing(onTopics), options, func(act action) (control.Outcome, error) { return act.Begin().Delete(ctx) })
}

// What a failover did, and what may have been lost. Package failover documents them.
type (
	// FailoverReport is the result of a stop or a promotion.
	FailoverReport = failover.Report
	// TopicReport is one topic's part of a [FailoverReport].
	TopicReport = failover.TopicReport
	// GroupReport is one group's part of a [FailoverReport].
	GroupReport = failover.GroupReport
	// Risk is something that keeps a failover from being safe.
	Risk = failover.Risk
	// PartitionReport is one partition's part of a [TopicReport].
	PartitionReport = failover.PartitionReport
)

// ErrLateWrite means that the source took a write after a promotion had stopped the mirror.
var ErrLateWrite = failover.ErrLateWrite

// ErrRecordsMissing means that the destination has dropped records that the source still keeps.
var ErrRecordsMissing = failover.ErrRecordsMissing

// Stop fails over after a disaster: when it returns nil, applications may write to the topics.
// It needs no source and no host, and can be run again after an interruption. See [failover.Stop].
func (a *Admin) Stop(ctx context.Context, mirror string, options ...ActionOption) (report FailoverReport, err error) {
	defer a.config.wording.err(&err)
	defer a.config.wording.report(&report)
	act, err := a.action(ctx, mirror, changing(onTopics, headroom), options)
	if err != nil {
		return FailoverReport{}, err
	}
	return failover.Stop(ctx, failover.Request(act.Order))
}

func promoting() []optionName { return changing(onTopics, headroom, quietFor, acceptLoss) }

// Promote fails over with no loss, or undoes its steps when ctx ends, so give ctx a deadline.
// It needs the source and a running host. See [failover.Promote].
func (a *Admin) Promote(ctx context.Context, mirror string, source ClusterConfig, options ...ActionOption) (report FailoverReport, err error) {
	defer a.config.wording.err(&err)
	defer a.config.wording.report(&report)
	from, err := a.openSource(source)
	if err != nil {
		return FailoverReport{}, err
	}
	defer from.close()
	act, err := a.action(ctx, mirror, promoting(), options)
	if err != nil {
		return FailoverReport{}, err
	}
	return failover.Promote(ctx, failover.Request(act.Order), from.client.Client)
}

// Reversal is the result of [Admin.Reverse].
type Reversal struct {
	Promotion FailoverReport
	// Opposite is the start of the topics in the mirror of the same name on the old source.
	// If it has no Hosts, nothing is copied back until one is run with the two clusters swapped.
	Opposite Outcome
}

// Reverse promotes the topics, and registers and starts them in the opposite mirror. It can be run again. See [failover.Reverse].
func (a *Admin) Reverse(ctx context.Context, mirror string, source ClusterConfig, options ...ActionOption) (reversal Reversal, err error) {
	defer a.config.wording.err(&err)
	defer a.config.wording.report(&reversal.Promotion)
	from, err := a.openSource(source)
	if err != nil {
		return reversal, err
	}
	defer from.close()
	act, err := a.action(ctx, mirror, promoting(), options)
	if err != nil {
		return reversal, err
	}
	done, err := failover.Reverse(ctx, failover.Request(act.Order), from.client.Client, from.store)
	started := lists.Map(slices.Sorted(maps.Keys(done.Started)), func(topic string) TopicChange {
		return TopicChange{Topic: topic, From: done.Started[topic], To: Mirroring}
	})
	return Reversal{Promotion: done.Promotion, Opposite: Outcome{Topics: started, Hosts: done.Hosts}}, err
}
