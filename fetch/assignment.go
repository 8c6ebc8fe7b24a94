package fetch

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// assignment connects one partition's machine to the engine. Its methods, and those of stream, need env.mu.
type assignment struct {
	engine  *engine
	task    partition.Task
	machine *partition.Machine
	stream  *stream
	timer   *time.Timer
	backoff backoff.BackOff
	// call belongs to the aligner or writer that last had the partition.
	call *call
	gone chan struct{}
}

// call lets status see what a goroutine is waiting for, although that goroutine holds no lock.
type call struct{ atomic.Pointer[partition.Call] }

func (c *call) begin(what string) { c.Store(&partition.Call{What: what, Since: time.Now()}) }

const theStore = "the store"

// handle gives the machine an event, and carries out its actions. It returns the one action,
// if any, that the caller must do after unlocking, such as Shape or Produce.
func (a *assignment) handle(event partition.Event, about partition.StreamID, now time.Time) (forCaller partition.Action) {
	if a.engine.env.ctx.Err() != nil {
		// Releasing first keeps a closing pool from starting work, and from counting its cancelled requests as faults.
		a.perform(a.machine.Handle(partition.Release{}, partition.NoStream, now))
	}
	return a.perform(a.machine.Handle(event, about, now))
}

func (a *assignment) perform(actions []partition.Action) (forCaller partition.Action) {
	e, config := a.engine, &a.engine.env.config
	for _, action := range actions {
		switch action := action.(type) {
		case partition.Wait:
			a.wait(action)
		case partition.Locate:
			e.locator.add(a)
		case partition.Queue:
			e.aligners.add(a, a.machine.Logs())
		case partition.OpenStream:
			a.stream = &stream{id: action.ID, owner: a, logs: a.machine.Logs(), mask: e.env.masks.OfLog(a.machine.Logs().Source)}
			e.destinations.add(a.stream)
		case partition.Fetch:
			if !a.task.Atomic || !e.atomic.cutting {
				e.sources.place(a.stream, action.Busy)
			}
		case partition.StopFetching:
			a.stream.leaveReader()
		case partition.Merge:
			e.destinations.mergers.add(a.stream, action.Run)
		case partition.Offer:
			a.stream.destination.offer(a.stream)
		case partition.Free:
			if a.stream.free(action.Below, true); a.task.Atomic && e.atomic.cutting {
				e.atomic.wake.Fire()
			}
		case partition.CloseStream:
			a.stream.close()
			a.stream = nil
		case partition.Gone:
			a.end()
		case partition.ReportWrite:
			config.Observer.wrote(a.task.TopicPartition, routeNames[action.Route], action.Offsets, action.Bytes)
		case partition.ReportFault:
			config.Observer.faulted(a.task.TopicPartition)
		case partition.Log:
			config.Logger.Log(context.Background(), action.Level, action.Message, "partition", a.task.String(), action.Detail)
		default:
			forCaller = action
		}
	}
	// The machine keeps the slice, which must not keep a batch alive.
	clear(actions)
	return forCaller
}

var routeNames = [...]Route{
	route.PassThrough: PassThrough, route.Merge: Merge, route.Reencode: Reencode, route.Filler: Filler, route.Tombstones: Filler, route.Padding: Padding,
}

func (a *assignment) wait(wait partition.Wait) {
	if wait.Backoff == 1 {
		a.backoff = retry.Backoff()
	}
	if wait.Backoff > 0 {
		wait.Delay = a.backoff.NextBackOff()
	}
	a.timer = time.AfterFunc(wait.Delay, func() {
		a.engine.env.mu.Lock()
		defer a.engine.env.mu.Unlock()
		a.handle(partition.Due{}, partition.NoStream, time.Now())
	})
}

func (a *assignment) end() {
	if a.timer != nil {
		a.timer.Stop()
	}
	// A pool that has lost its lease goes on listing its partitions until it is closed.
	if a.engine.env.ctx.Err() == nil {
		delete(a.engine.partitions, a.task.TopicPartition)
	}
	if a.task.Atomic {
		a.engine.atomic.leave(a)
	}
	close(a.gone)
}

// stream is the engine's side of a machine's stream: who serves it, and what memory it holds.
type stream struct {
	id          partition.StreamID
	owner       *assignment
	logs        partition.Pair[cluster.Log]
	destination *destinationBroker
	mask        batch.Mask
	// reader is nil while the stream is not fetched. inSession is set once that reader has asked for the stream.
	reader    *reader
	inSession bool
	chunks    []chunk
	heldBytes int64
	// lastWrite is the size of the last batch that was sent, and pipelined says that it went with others.
	lastWrite int
	pipelined bool
}

func (s *stream) open() bool { return s.owner.stream == s }

func (s *stream) handle(event partition.Event, now time.Time) partition.Action {
	return s.owner.handle(event, s.id, now)
}

// tell takes the lock, and gives each of the streams the same event. The list may change while it does.
func (e *env) tell(streams *[]*stream, event partition.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	for _, s := range slices.Clone(*streams) {
		s.handle(event, now)
	}
}

func (s *stream) leaveReader() {
	if r := s.reader; r != nil {
		i := slices.Index(r.streams, s)
		r.streams, r.unchanged, s.reader = slices.Delete(r.streams, i, i+1), false, nil
		delete(r.broker.streams, s)
	}
}

func (s *stream) close() {
	s.leaveReader()
	delete(s.destination.streams, s)
	s.free(math.MaxInt64, false)
}
