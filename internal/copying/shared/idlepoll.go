package shared

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// checksAtOnce bounds the connections that idle readers take for their own fetches from one broker.
const checksAtOnce = 8

// idlePoll is one long poll for the idle partitions that all mirrors have on one source broker. It is only an alarm: it
// wakes a reader, which then fetches for itself. Nothing that it reads is copied, and no status rests on it.
type idlePoll struct {
	client  cluster.Client
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	loop    *retry.Loop
	checks  *semaphore.Weighted
	session cluster.Session
	wants   []cluster.Want

	mu sync.Mutex
	// waiting holds the wants of each reader that waits, under the source's names. Changed says that wants is out of date.
	waiting map[*Alarm][]cluster.Want
	changed bool
}

type pollKey struct {
	client *kgo.Client
	broker int32
}

// Alarm wakes one reader when its idle partitions have news.
type Alarm struct {
	poll    *idlePoll
	ring    func()
	release func()
	// closed needs poll.mu.
	closed bool
}

// NewAlarm takes a client from r.Clients, which must stay open until the Alarm is closed. Ring must not block.
func (r *Resources) NewAlarm(client cluster.Client, broker int32, ring func()) *Alarm {
	poll, release, _ := r.polls.Acquire(pollKey{client.Client, broker}, func() (*idlePoll, error) {
		p := &idlePoll{client: client, checks: semaphore.NewWeighted(checksAtOnce), waiting: make(map[*Alarm][]cluster.Want)}
		p.ctx, p.cancel = context.WithCancel(context.Background())
		p.loop = retry.StartLoop(p.ctx, &p.running, retry.UntilWoken, p.run)
		return p, nil
	})
	return &Alarm{poll: poll, ring: ring, release: release}
}

// Set has the alarm ring once, when one of the wants can be served or the broker has trouble.
func (a *Alarm) Set(wants []cluster.Want) {
	wants = slices.Clone(wants)
	for i := range wants {
		// Mirrors may have different names for one topic. A broker gives the first batch whole, however little is asked for.
		wants[i].Topic, wants[i].MaxBytes = wants[i].NameOnCluster, 1
	}
	a.poll.mu.Lock()
	defer a.poll.mu.Unlock()
	if !a.closed {
		a.poll.waiting[a], a.poll.changed = wants, true
		a.poll.loop.Wake()
	}
}

// IsSet is false once the alarm has rung.
func (a *Alarm) IsSet() bool {
	a.poll.mu.Lock()
	defer a.poll.mu.Unlock()
	return a.poll.waiting[a] != nil
}

// Clear undoes Set.
func (a *Alarm) Clear() {
	a.poll.mu.Lock()
	defer a.poll.mu.Unlock()
	a.poll.forget(a)
}

// AwaitCheck waits until the reader may make a fetch of its own that does not wait for records.
func (a *Alarm) AwaitCheck(ctx context.Context) (done func(), err error) {
	return func() { a.poll.checks.Release(1) }, a.poll.checks.Acquire(ctx, 1)
}

// Close ends the poll if this was its last alarm.
func (a *Alarm) Close() {
	a.poll.mu.Lock()
	a.closed = true
	a.poll.forget(a)
	a.poll.mu.Unlock()
	a.release()
}

func (p *idlePoll) Close() {
	p.cancel()
	p.running.Wait()
}

// forget needs mu.
func (p *idlePoll) forget(a *Alarm) {
	p.changed = p.changed || p.waiting[a] != nil
	delete(p.waiting, a)
}

func (p *idlePoll) run() time.Duration {
	fetch := p.session.FetchAgain
	if p.plan() {
		fetch = p.session.Fetch
	}
	if len(p.wants) == 0 {
		return retry.UntilWoken
	}
	parts, err := fetch(p.ctx, p.client, p.wants, 1, pacing.LongestPoll)
	for _, part := range parts {
		if part.Err != nil {
			// A deleted topic could otherwise stay in the session under its old ID, and end every poll at once.
			p.session.Reset()
		}
	}
	p.ring(parts, err != nil || p.session.Throttled)
	return 0
}

// plan reports whether the wants have changed. Of two mirrors' wants for one partition it takes the lower, which is served first.
func (p *idlePoll) plan() (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if changed, p.changed = p.changed, false; !changed {
		return false
	}
	lowest := make(map[lifecycle.TopicPartition]cluster.Want, len(p.wants))
	for _, wants := range p.waiting {
		for _, want := range wants {
			if other, found := lowest[want.TopicPartition]; !found || want.Offset < other.Offset {
				lowest[want.TopicPartition] = want
			}
		}
	}
	p.wants = slices.Collect(maps.Values(lowest))
	return true
}

// ring wakes the readers that have news. After trouble it wakes all, since each has its own rules for faults and quotas.
func (p *idlePoll) ring(parts map[lifecycle.TopicPartition]cluster.Fetched, trouble bool) {
	if len(parts) == 0 && !trouble {
		return
	}
	hasNews := func(want cluster.Want) bool {
		part := parts[want.TopicPartition]
		return part.Err != nil || len(part.Batches) > 0 || part.StableEnd > want.Offset
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for a, wants := range p.waiting {
		if trouble || slices.ContainsFunc(wants, hasNews) {
			p.forget(a)
			a.ring()
		}
	}
}
