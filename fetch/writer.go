package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/inspect/rights"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const (
	// roundStreams is the most streams in one round. They share one request's markers, and each needs at least one.
	roundStreams = min(500, cluster.MaxMarkers)
	// largeRequest is a size that no broker's socket.request.max.bytes is expected to lie below.
	largeRequest = 64 << 10
	// writerLingers is how long a writer's goroutine waits for more work before it ends.
	writerLingers = time.Second
)

// writer sends one round at a time to one destination broker: one write each for many streams.
type writer struct {
	env    *env
	broker *destinationBroker
	// spare writers rest while the broker enforces a produce quota. All but a broker's first writer are spare.
	spare          bool
	client         cluster.Client
	shaper         *route.Shaper
	noteUnanswered func(lifecycle.TopicPartition)
	call           call
	// gathered is set if this writer's round counts in the broker's gathered.
	gathered bool
	// window is what this round may have in flight.
	window int
	// acknowledged is set from a round's last answer until it is reported, if that round shows how fast the broker is.
	acknowledged *timedRound
}

type timedRound struct {
	batches, bytes int
	took           time.Duration
}

// turn is one stream's part in a round: the action that its machine wants next, and then the event that answers it.
type turn struct {
	stream *stream
	action partition.Action
	event  partition.Event
	// earlier holds the answers to the batches before the last.
	earlier []partition.Event
	// mergeBelow is for the stream's Shape.
	mergeBelow route.MergeBelow
}

// wanting gives the turns whose next action is an A.
func wanting[A partition.Action](round []turn) (turns []*turn) {
	for i := range round {
		if _, ok := round[i].action.(A); ok {
			turns = append(turns, &round[i])
		}
	}
	return turns
}

func (w *writer) run() time.Duration {
	ctx, answer := w.broker.ctx, partition.AnswerFrom(cluster.Destination, w.broker.id)
	for ctx.Err() == nil {
		// A quota is waited off with no stream in hand, so that none is kept from being released.
		if pause := pacing.WriterPause(w.spare, w.broker.quota(cluster.ProduceQuota)); pause > 0 {
			// This writer may have taken a wake-up that another can use.
			w.broker.wake.Fire()
			retry.Wait(ctx, pause, nil)
			continue
		}
		round := w.take()
		if len(round) == 0 {
			select {
			case <-w.broker.wake:
			case <-ctx.Done():
			case <-time.After(writerLingers):
				// A writer with a round in flight may have to rest after it, so streams that are ready cannot be left to it.
				if !w.hasWork() {
					return retry.UntilWoken
				}
			}
			continue
		}
		shaped := w.shape(round)
		w.report(round, 0)
		w.call.begin(answer)
		if checks := wanting[partition.CheckMarkers](round); len(checks) > 0 {
			w.checkMarkers(checks)
			w.report(round, 0)
		}
		if stores := wanting[partition.Store](round); len(stores) > 0 {
			w.call.begin(theStore)
			w.store(stores)
			w.report(round, 0)
			w.call.begin(answer)
		}
		allAnswered := w.send(round)
		if slices.ContainsFunc(wanting[partition.Produce](round), leadsMarkers) {
			w.report(round, 0)
			allAnswered = w.send(round) && allAnswered
		}
		w.call.Store(nil)
		// The streams that the round had no room for go back first, so that they are first in the next round.
		for i := range round[shaped:] {
			round[shaped+i].event = partition.Shaped{}
		}
		round = slices.Concat(round[shaped:], round[:shaped])
		w.report(round, len(round))
		if len(wanting[partition.Rediscover](round)) > 0 {
			w.client.Rediscover(ctx)
		}
		// The client may yet read, and send, a batch that it has given up on.
		w.shaper.Reclaim(allAnswered)
	}
	return retry.UntilWoken
}

func (w *writer) hasWork() bool {
	w.env.mu.Lock()
	defer w.env.mu.Unlock()
	return len(w.broker.ready) > 0
}

// take claims a share of the ready streams, so that the writers' requests overlap, or more if their writes are small.
func (w *writer) take() (round []turn) {
	w.env.mu.Lock()
	defer w.env.mu.Unlock()
	b, now := w.broker, time.Now()
	sharing := b.sharing()
	if len(b.ready) == 0 {
		return nil
	}
	smallest := slices.MinFunc(b.ready, func(x, y *stream) int { return cmp.Compare(x.lastWrite, y.lastWrite) })
	rounds := b.allowance.Rounds(sharing, int64(smallest.lastWrite), smallest.pipelined)
	if b.gathered >= rounds {
		// The next writer to finish takes these streams along with its own.
		return nil
	}
	share := (sharing + rounds - 1) / rounds
	round, w.window = make([]turn, 0, share), int(b.window())
	for bytes := 0; len(b.ready) > 0 && len(round) < roundStreams && (len(round) < share || bytes < pacing.WorthARequest); {
		s := b.ready[0]
		b.ready[0], b.ready = nil, b.ready[1:]
		if shape := s.handle(partition.WriterReady{}, now); shape != nil {
			s.owner.call = &w.call
			mergeBelow := s.mergeBelow(s.heldBytes >= route.LeastRunBytes, now)
			round, bytes = append(round, turn{stream: s, action: shape, mergeBelow: mergeBelow}), bytes+s.lastWrite
		}
	}
	if w.gathered = len(round) > 0 && rounds < pacing.Writers; w.gathered {
		b.gathered++
	}
	if b.taken += len(round); len(b.ready) > 0 {
		b.wake.Fire()
	}
	return round
}

// report gives the machines the events of a round's last step, and takes their next actions. Done counts the streams that are handed back.
func (w *writer) report(round []turn, done int) {
	w.env.mu.Lock()
	defer w.env.mu.Unlock()
	if w.broker.taken -= done; done > 0 && w.gathered {
		w.broker.gathered--
	}
	now := time.Now()
	if timed := w.acknowledged; timed != nil {
		w.broker.times.Acknowledged(timed.batches, timed.bytes, timed.took, now)
		w.acknowledged = nil
	}
	for i := range round {
		if t := &round[i]; t.event != nil {
			for _, event := range t.earlier {
				t.stream.handle(event, now)
			}
			t.action, t.event, t.earlier = t.stream.handle(t.event, now), nil, nil
		}
	}
}

// shape makes the streams' next writes until the round is full, and gives the number of streams that it has served.
func (w *writer) shape(round []turn) (shaped int) {
	defer w.env.shared.Equip(w.shaper)()
	full, now := int(w.broker.allowance.Bytes()), time.Now()
	rules := route.Rules{BuiltBytes: full, MaxBatchBytes: w.broker.largestRequest() - partition.RequestOverhead}
	limits := appender.Limits{Markers: markersEach(len(round)), Budget: w.env.config.PaddingBudget}
	if w.broker.requestLimit.Load() == 0 {
		limits.PipelinedBytes, limits.BuiltBytes, limits.Depth = w.window/len(round), full/len(round), pacing.Depth(len(round))
	}
	for bytes := 0; shaped < len(round) && bytes < full; shaped++ {
		rules.MergeBelow = round[shaped].mergeBelow
		event := round[shaped].action.(*partition.Shape).Next(w.shaper, rules, limits, now)
		round[shaped].event, bytes = event, bytes+len(event.Step.Batch)
		round[shaped].stream.pipelined = len(event.Behind) > 0
	}
	return shaped
}

func markersEach(streams int) int64 { return int64(cluster.MaxMarkers / streams) }

func (w *writer) checkMarkers(turns []*turn) {
	var refusal error
	if !w.broker.offersMarkers.Load() {
		refusal = w.client.Require(w.broker.ctx, w.broker.id, kmsg.WriteTxnMarkers)
		w.broker.offersMarkers.Store(refusal == nil)
	}
	if refusal == nil && slices.ContainsFunc(turns, func(t *turn) bool { return t.action.(partition.CheckMarkers).RefusedBefore }) {
		refusal, _ = rights.MarkerRefusal(w.broker.ctx, w.client, w.broker.id)
	}
	for _, t := range turns {
		t.event = partition.MarkersChecked{Refusal: refusal}
	}
}

func (w *writer) store(turns []*turn) {
	var storing sync.WaitGroup
	for _, t := range turns {
		storing.Go(func() {
			store, tp := t.action.(partition.Store), t.stream.owner.task.TopicPartition
			var row ledger.Row[ledger.Partition]
			err := w.env.mayWrite()
			if err == nil {
				err = w.env.book.Pages.Store(w.broker.ctx, tp, store.Record.DestinationID, store.Pages)
			}
			if err == nil {
				row, err = w.env.book.Partitions.Put(w.broker.ctx, ledger.PartitionName(tp), store.Version, store.Record)
			}
			t.event = partition.Stored{Version: row.Version, Err: err}
		})
	}
	storing.Wait()
}

// send writes the round's batches and its markers side by side, since they travel on different connections.
func (w *writer) send(round []turn) (allAnswered bool) {
	batches, markers, sent := wanting[partition.Produce](round), wanting[partition.Pad](round), time.Now()
	var sending sync.WaitGroup
	if len(batches) > 0 && len(markers) > 0 {
		sending.Go(func() { w.pad(markers, sent) })
	} else if len(markers) > 0 {
		w.pad(markers, sent)
	}
	if slices.ContainsFunc(batches, func(t *turn) bool { return len(t.action.(partition.Produce).Behind) > 0 }) {
		w.pipeline(batches, sent)
	} else {
		for left := batches; len(left) > 0 && w.leaseHolds(left); {
			left = left[w.produce(left, sent):]
		}
	}
	w.acknowledged = timed(batches, time.Since(sent))
	sending.Wait()

	allAnswered = true
	for _, t := range round {
		// The host must hear of an unanswered write before the machine does, which may then release the partition.
		if unanswered(t.event) || slices.ContainsFunc(t.earlier, unanswered) {
			allAnswered = false
			if w.noteUnanswered(t.stream.owner.task.TopicPartition); w.env.config.Observer.Unanswered != nil {
				w.env.config.Observer.Unanswered(t.stream.owner.task.TopicPartition)
			}
		}
	}
	return allAnswered
}

func leadsMarkers(t *turn) bool { return t.action.(partition.Produce).MarkersFollow }

// acksFor waits for the replicas unless markers will do so for each of the batches.
func acksFor(turns []*turn) cluster.Acks {
	if slices.ContainsFunc(turns, func(t *turn) bool { return !leadsMarkers(t) }) {
		return cluster.AllReplicas
	}
	return cluster.LeaderOnly
}

// timed gives nil for a round that has not waited for the replicas, or in which a batch has failed.
func timed(turns []*turn, took time.Duration) *timedRound {
	if acksFor(turns) == cluster.LeaderOnly {
		return nil
	}
	round := &timedRound{took: took}
	for _, t := range turns {
		if _, acknowledged := t.event.(partition.Acknowledged); !acknowledged {
			return nil
		}
		produce := t.action.(partition.Produce)
		round.batches, round.bytes = round.batches+1+len(produce.Behind), round.bytes+len(produce.Batch)
		for _, b := range produce.Behind {
			round.bytes += len(b)
		}
	}
	return round
}

func unanswered(event partition.Event) bool {
	_, is := event.(partition.NoAnswer)
	return is
}

// leaseHolds is asked before each request. If the lease is gone, it answers the turns itself.
func (w *writer) leaseHolds(turns []*turn) bool {
	err := w.env.mayWrite()
	if err != nil {
		for _, t := range turns {
			t.event = partition.NotSent{Err: err}
		}
	}
	return err == nil
}

func (w *writer) pad(turns []*turn, sent time.Time) {
	if !w.leaseHolds(turns) {
		return
	}
	paddings := make([]cluster.Padding, len(turns))
	for i, t := range turns {
		paddings[i], t.stream.lastWrite = t.action.(partition.Pad).Padding, 0
	}
	answers := w.client.Pad(w.broker.ctx, paddings)
	var unproven []cluster.Log
	for _, t := range turns {
		if pad := t.action.(partition.Pad); pad.ReadEnd && answers[pad.TopicPartition].Err == nil {
			unproven = append(unproven, pad.Log)
		}
	}
	maps.Copy(answers, w.client.Ends(w.broker.ctx, unproven...))
	for i, t := range turns {
		t.event = partition.WriteResult(nil, answers[paddings[i].TopicPartition], sent)
	}
}

// produce sends as many of the batches as fit into one request, at least one, and gives their number.
func (w *writer) produce(turns []*turn, sent time.Time) int {
	appends, bytes := make([]cluster.Append, 0, len(turns)), 0
	for _, t := range turns {
		next := t.action.(partition.Produce).Append
		size := len(next.Batch) + partition.RequestOverhead
		if len(appends) > 0 && bytes+size > w.broker.largestRequest() {
			break
		}
		appends, bytes, t.stream.lastWrite = append(appends, next), bytes+size, len(next.Batch)
	}
	answers := w.client.ProduceWith(w.broker.ctx, appends, acksFor(turns))
	w.broker.allowance.AfterWrite(int64(bytes), w.broker.quota(cluster.ProduceQuota))
	for i, a := range appends {
		turns[i].event = partition.WriteResult(a.Batch, answers[a.TopicPartition], sent)
	}
	if silence, ok := turns[0].event.(partition.NoAnswer); ok && !errors.Is(silence.Err, cluster.ErrNoAnswer) && bytes >= largeRequest {
		silence = w.explainSilence(silence, bytes)
		for _, t := range turns[:len(appends)] {
			t.event = silence
		}
	}
	return len(appends)
}

// explainSilence looks into a large request that got no reply at all. A broker closes the connection if a request is over its limit.
func (w *writer) explainSilence(silence partition.NoAnswer, bytes int) partition.NoAnswer {
	limit, err := w.client.RequestLimit(w.broker.ctx, w.broker.id)
	if err != nil {
		w.broker.allowance.Shrink(int64(bytes))
		silence.Err = fmt.Errorf("%w (the request held %d bytes: if only large ones fail, look at the broker's socket.request.max.bytes)",
			silence.Err, bytes)
	} else if w.broker.requestLimit.Store(int64(limit)); bytes > limit {
		silence.RequestLimit = limit
	}
	return silence
}
