package mirror

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/copying/stranded"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Admin describes, pauses and fails over the mirrors into one destination. It works through their stored state, so it can be
// in any process. It needs no source and no running host, unless a method says so. Its methods may be called from several goroutines.
type Admin struct {
	destination *connection
	config      config

	mu sync.Mutex
	// described holds each mirror's state as Describe last read it, which tells the next call which hosts have renewed since.
	described map[string]ledger.Snapshot
}

// NewAdmin checks its arguments, and connects on first use. Close the Admin when done.
func NewAdmin(destination ClusterConfig, options ...AdminOption) (_ *Admin, err error) {
	config, err := configure(options)
	defer config.wording.err(&err)
	if err = multierr.Append(destination.validate(cluster.Destination), err); err != nil {
		return nil, err
	}
	connected, err := config.shared.connect(cluster.Destination, destination, config.store, config.topics.ReplicationFactor)
	if err != nil {
		return nil, err
	}
	return &Admin{destination: connected, config: config, described: make(map[string]ledger.Snapshot)}, nil
}

// Close stops everything that the Admin started.
func (a *Admin) Close() { a.destination.close() }

// Summary is one line of [Admin.List].
type Summary struct {
	Mirror string
	// Topics is sorted.
	Topics                 []string
	SourceClusterID        string
	SourceBootstrapServers []string
}

// List gives every mirror into the destination, sorted by name.
func (a *Admin) List(ctx context.Context) ([]Summary, error) {
	state, err := a.destination.ledger(ctx)
	if err != nil {
		return nil, err
	}
	definitions, err := state.Definitions.List(ctx)
	if err != nil {
		return nil, err
	}
	var summaries []Summary
	for _, name := range slices.Sorted(maps.Keys(definitions)) {
		topics, err := state.Book(name).Topics.List(ctx)
		if err = multierr.Append(definitions[name].Err, err); err != nil {
			return nil, err
		}
		definition := definitions[name].Value
		summaries = append(summaries, Summary{
			Mirror: name, Topics: slices.Sorted(maps.Keys(ledger.Members(topics))),
			SourceClusterID: definition.SourceClusterID, SourceBootstrapServers: definition.SourceBootstrap,
		})
	}
	return summaries, nil
}

// Describe gives a mirror's status as its hosts last reported it. If the host that reported
// on a partition is no longer running, that partition's figures are stale and its lag is unknown.
//
// A host counts as live once this Admin has seen it renew its lease, whatever the two machines' clocks say.
// So a call takes about a second, or up to five if a host has died, unless it follows soon after another.
func (a *Admin) Describe(ctx context.Context, mirror string) (described Status, err error) {
	defer a.config.wording.err(&err)
	defer a.config.wording.status(&described)
	book, _, err := a.destination.book(ctx, mirror)
	if err != nil {
		return Status{}, err
	}
	a.mu.Lock()
	earlier := a.described[mirror]
	a.mu.Unlock()
	snapshot, err := book.Watch(ctx, earlier)
	if err != nil {
		return Status{}, err
	}
	a.mu.Lock()
	a.described[mirror] = snapshot
	a.mu.Unlock()
	return statusOf(mirror, snapshot, snapshot.Census.Asked()), nil
}

// History gives who changed what, when and why, oldest first. It outlives [Admin.Delete].
func (a *Admin) History(ctx context.Context, mirror string) ([]Transition, error) {
	run, err := a.destination.reading(ctx, control.Order{Mirror: mirror})
	if err != nil {
		return nil, err
	}
	rows, err := run.Book().History.List(ctx)
	if err == nil && len(rows) == 0 {
		_, err = run.Ledger.Definition(ctx, mirror)
	}
	var history []Transition
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if !multierr.AppendInto(&err, rows[name].Err) {
			history = append(history, rows[name].Value)
		}
	}
	return history, err
}

var errEnough = errors.New("the caller has stopped reading")

// Stranded gives the committed records that only the destination has, with the offsets that they have or had
// there: those of halted partitions, those that the append policy has kept while retention does, and those
// that a rebuild has saved. The sequence ends after the first error. It takes [OnTopics].
func (a *Admin) Stranded(ctx context.Context, mirror string, options ...ActionOption) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		err := a.eachStranded(ctx, mirror, options, func(record stranded.Record) error {
			exported := &kgo.Record{
				Topic: record.Topic, Partition: record.Partition, Offset: record.Offset,
				Timestamp: time.UnixMilli(record.Timestamp), Key: record.Key, Value: record.Value,
				Headers: lists.Map(record.Headers, func(header batch.Header) kgo.RecordHeader { return kgo.RecordHeader(header) }),
			}
			if !yield(exported, nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			a.config.wording.err(&err)
			yield(nil, err)
		}
	}
}

func (a *Admin) eachStranded(ctx context.Context, mirror string, options []ActionOption, visit func(stranded.Record) error) error {
	act, err := newAction(mirror, []optionName{onTopics}, options)
	if err != nil {
		return err
	}
	run, err := a.destination.reading(ctx, act.Order)
	if err != nil {
		return err
	}
	return run.EachStranded(ctx, visit)
}
