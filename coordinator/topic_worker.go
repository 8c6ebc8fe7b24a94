package coordinator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// topicWorker is the one goroutine that talks to the topic. It works in rounds:
// read to the log's end, answer what can be answered, append one batch for the
// rest. Calls that arrive during a round share the next one. See topicView for how
// an append to a log becomes a compare-and-swap.
type topicWorker struct {
	log     *topicLog
	pending []*topicCall

	wake    retry.Signal
	cancel  context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	arrived []*topicCall
	fault   error // why the last round failed, for callers that give up
}

func startTopicWorker(log *topicLog) *topicWorker {
	ctx, cancel := context.WithCancel(context.Background())
	w := &topicWorker{log: log, wake: retry.NewSignal(), cancel: cancel, stopped: make(chan struct{})}
	go func() {
		defer close(w.stopped)
		defer log.client.Close()
		w.run(ctx)
	}()
	return w
}

func (w *topicWorker) stop() {
	w.cancel()
	<-w.stopped
}

func (w *topicWorker) do(ctx context.Context, call *topicCall) topicReply {
	if err := ctx.Err(); err != nil {
		return topicReply{err: err}
	}
	call.ctx, call.reply = ctx, make(chan topicReply, 1)
	w.mu.Lock()
	w.arrived = append(w.arrived, call)
	w.mu.Unlock()
	w.wake.Fire()
	select {
	case reply := <-call.reply:
		return reply
	case <-w.stopped:
		return topicReply{err: errStoreClosed}
	case <-ctx.Done():
		return topicReply{err: w.withFault(ctx.Err())}
	}
}

func (w *topicWorker) withFault(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault == nil {
		return err
	}
	return fmt.Errorf("%w; the last fault was: %w", err, w.fault)
}

func (w *topicWorker) run(ctx context.Context) {
	delays := backoff.WithContext(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(5*time.Millisecond),
		backoff.WithMaxInterval(500*time.Millisecond),
		backoff.WithMaxElapsedTime(0),
	), ctx)
	for ctx.Err() == nil {
		if len(w.pending) == 0 {
			select {
			case <-w.wake:
			case <-ctx.Done():
				return
			}
		}
		// Retry returns an error only when ctx has ended, which the loop sees.
		_ = backoff.Retry(func() error { return w.step(ctx) }, delays)
	}
}

// step takes in the new calls and runs one round. It returns passing faults.
func (w *topicWorker) step(ctx context.Context) error {
	w.mu.Lock()
	w.pending, w.arrived = append(w.pending, w.arrived...), nil
	w.mu.Unlock()
	if w.prune(); len(w.pending) == 0 {
		return nil
	}
	affected, err := w.round(ctx)
	w.mu.Lock()
	w.fault = err
	w.mu.Unlock()
	if !isTopicRefusal(err) {
		return err
	}
	for _, call := range affected {
		call.finish(topicReply{err: err})
	}
	w.prune()
	return nil
}

// round runs one round. With an error it gives the calls that the error concerns.
func (w *topicWorker) round(ctx context.Context) (affected []*topicCall, err error) {
	if err := w.log.catchUp(ctx); err != nil {
		return w.pending, err
	}
	for _, call := range w.pending {
		if reply, ok := call.answer(w.log.view); ok {
			call.finish(reply)
		}
	}
	if w.prune(); len(w.pending) == 0 {
		return nil, nil
	}
	if !w.log.location.exists() {
		return w.pending, w.log.create(ctx)
	}
	// Whether or not this append lands, the next round's read tells who won.
	writers, writes := planTopicWrites(w.log.view, w.pending)
	return writers, w.log.append(ctx, writes)
}

// prune drops the calls that were answered or given up.
func (w *topicWorker) prune() {
	w.pending = slices.DeleteFunc(w.pending, func(call *topicCall) bool {
		if err := call.ctx.Err(); err != nil && !call.done {
			call.finish(topicReply{err: w.withFault(err)})
		}
		return call.done
	})
}

// topicRefusal is an error that waiting will not mend.
type topicRefusal struct{ error }

func (r topicRefusal) Unwrap() error { return r.error }

func isTopicRefusal(err error) bool {
	if _, ok := errors.AsType[topicRefusal](err); ok || errors.Is(err, cluster.ErrTooOld) {
		return true
	}
	brokerErr, ok := errors.AsType[*kerr.Error](err)
	return ok && !brokerErr.Retriable
}

type topicCallKind int

const (
	topicGet topicCallKind = iota
	topicList
	topicListChanges
	topicSwap
	topicDelete
)

// topicCall is one call of a Store method on its way through the worker.
type topicCall struct {
	kind     topicCallKind
	key      string // or prefix
	since    Cursor
	expected Version
	record   []byte // the encoded record of a write

	ctx   context.Context
	reply chan topicReply // has room for the one reply

	claim *topicClaim // set once a write has passed its version check
	done  bool
}

type topicReply struct {
	entry   Entry
	entries []Entry
	changes Changes
	version Version
	err     error
}

func (c *topicCall) finish(reply topicReply) {
	if c.claim != nil {
		c.claim.release()
	}
	c.done = true
	c.reply <- reply
}

// answer gives the call's reply, if a view at the log's end is enough for that. Otherwise the call has a record to write.
func (c *topicCall) answer(v *topicView) (reply topicReply, ok bool) {
	switch c.kind {
	case topicGet:
		reply.entry, reply.err = v.get(c.key)
		return reply, true
	case topicList:
		reply.entries, reply.err = v.list(c.key)
		return reply, true
	case topicListChanges:
		reply.changes, reply.err = v.changes(c.key, c.since)
		return reply, true
	}
	if err := v.checkKey(c.key); err != nil {
		return topicReply{err: err}, true
	}
	if c.claim != nil && v.voided(c.claim) {
		c.claim.release()
		c.claim = nil
	}
	switch {
	case c.claim != nil:
		if ok, reply.err = v.outcome(c.claim); ok && reply.err == nil {
			reply.version = c.claim.version
		}
		return reply, ok
	case v.version(c.key) != c.expected:
		return topicReply{err: ErrConflict}, true
	default:
		return topicReply{}, c.kind == topicDelete && c.expected == Absent
	}
}

// topicWrite is one record to append. A nil value is a tombstone.
type topicWrite struct {
	key   string
	value []byte
}

// topicWriteBudget bounds the bytes of a batch's attempts, and separately those of its tombstones. Even a value of the largest size
// with a full budget of tombstones then stays under 1 MiB.
const topicWriteBudget = 192 << 10

// planTopicWrites picks the calls whose records go into the next batch, oldest first and one for each key, and claims their
// generations. Tombstones and floors are only ever added to such a batch, so a store that only reads never writes.
func planTopicWrites(v *topicView, calls []*topicCall) (writers []*topicCall, writes []topicWrite) {
	writes = topicTombstones(v)
	size := 0
	for _, call := range calls {
		if call.claim == nil && v.claims[call.key] != nil {
			continue
		}
		size += topicRecordOverhead + len(call.key) + len(call.record)
		if size > topicWriteBudget && len(writers) > 0 {
			break
		}
		if call.claim == nil {
			// A random version does not repeat even if the topic is made anew.
			call.claim = v.claim(call.key, 1+rand.N[Version](math.MaxInt64))
		}
		call.claim.try++
		writers = append(writers, call)
		writes = append(writes, topicWrite{key: call.claim.recordKey(), value: call.record})
	}
	// A floor comes last, since it would void the attempts behind it.
	if floor, due := v.nextFloor(); due {
		writes = append(writes, newTopicFloor(floor))
	}
	return writers, writes
}

// topicRecordOverhead covers a record's framing and the suffix of its key.
const topicRecordOverhead = 64

func topicTombstones(v *topicView) []topicWrite {
	var tombstones []topicWrite
	size := 0
	for recordKey := range v.needless {
		if size += topicRecordOverhead + len(recordKey); size > topicWriteBudget {
			break
		}
		tombstones = append(tombstones, topicWrite{key: recordKey})
	}
	return tombstones
}
