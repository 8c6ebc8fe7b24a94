package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

const (
	// keptLanes stay open, so that a rare record need not wait for a new client. The others close after spareLaneLife without use.
	keptLanes     = 4
	spareLaneLife = 5 * time.Second
	// readsAtOnce bounds the single reads that are under way to one broker. Hundreds of alignments can begin together.
	readsAtOnce = 8
)

// lanes are the further clients behind a shared one. A broker serves a connection's requests in order, and cancelling a request
// can close its connection. So a request that may take long borrows a lane: it then has that client's connections to
// one broker to itself. Nobody waits for a lane, since another is made if all are lent.
type lanes struct {
	side    Side
	options []kgo.Opt
	closing sync.WaitGroup

	mu     sync.Mutex
	open   []*lane
	closed bool
	sweep  *time.Timer
	// addresses holds where each broker was last said to be.
	addresses map[int32]address
	reads     map[int32]*semaphore.Weighted
}

type address struct {
	host string
	port int32
}

type lane struct {
	client Client
	// lent holds the brokers for which the lane is borrowed, and doubted those whose address it may have wrong.
	lent, doubted map[int32]bool
	returned      time.Time
	// spoiled is set once a request has been abandoned on a connection that stays open. The lane is then closed as soon as it is free.
	spoiled bool
}

func newLanes(side Side, options []kgo.Opt) *lanes {
	return &lanes{side: side, options: options, addresses: make(map[int32]address), reads: make(map[int32]*semaphore.Weighted)}
}

// takesLong is true of the requests for which a broker waits, for records or for its replicas.
func takesLong(request kmsg.Request) bool {
	switch kmsg.Key(request.Key()) {
	case kmsg.Fetch, kmsg.Produce, kmsg.WriteTxnMarkers, kmsg.DeleteRecords:
		return true
	}
	return false
}

// laneRequestor sends a shared client's requests to one broker.
type laneRequestor struct {
	lanes  *lanes
	broker int32
	common kmsg.Requestor
}

func (r laneRequestor) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	if !takesLong(request) {
		return r.common.Request(ctx, request)
	}
	borrowed, err := r.lanes.borrow(ctx, r.broker)
	if err != nil {
		return nil, err
	}
	response, err := borrowed.client.Client.Broker(int(r.broker)).Request(ctx, request)
	// franz-go closes the connection of any other request that is cancelled.
	abandoned := err != nil && ctx.Err() != nil && request.Key() == kmsg.WriteTxnMarkers.Int16()
	r.lanes.giveBack(borrowed, r.broker, err != nil, abandoned)
	return response, err
}

// borrow takes the oldest lane that is free, so that the spare ones fall out of use.
func (l *lanes) borrow(ctx context.Context, broker int32) (*lane, error) {
	l.mu.Lock()
	i := slices.IndexFunc(l.open, func(candidate *lane) bool { return !candidate.lent[broker] && !candidate.spoiled })
	if i < 0 {
		if err := l.add(); err != nil {
			l.mu.Unlock()
			return nil, err
		}
		i = len(l.open) - 1
	}
	borrowed := l.open[i]
	doubted := borrowed.doubted[broker]
	borrowed.lent[broker] = true
	delete(borrowed.doubted, broker)
	l.mu.Unlock()
	if doubted && borrowed.client.rediscover(ctx) != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		borrowed.doubted[broker] = true
	}
	return borrowed, nil
}

func (l *lanes) add() error {
	if l.closed {
		return kgo.ErrClientClosed
	}
	client, err := Dial(l.side, l.options)
	if err == nil {
		l.open = append(l.open, &lane{client: client, lent: make(map[int32]bool), doubted: make(map[int32]bool)})
		l.sweepLater()
	}
	return err
}

func (l *lanes) giveBack(borrowed *lane, broker int32, failed, abandoned bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(borrowed.lent, broker)
	if borrowed.returned = time.Now(); failed {
		borrowed.doubted[broker] = true
	}
	if borrowed.spoiled = borrowed.spoiled || abandoned; borrowed.spoiled {
		l.closeSpares()
	}
}

// sweepLater and closeSpares need mu.
func (l *lanes) sweepLater() {
	if l.sweep == nil && len(l.open) > keptLanes {
		l.sweep = time.AfterFunc(time.Second, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.sweep = nil
			l.closeSpares()
			l.sweepLater()
		})
	}
}

func (l *lanes) closeSpares() {
	var kept []*lane
	for _, candidate := range l.open {
		spare := len(kept) >= keptLanes && time.Since(candidate.returned) >= spareLaneLife
		if l.closed || len(candidate.lent) == 0 && (spare || candidate.spoiled) {
			l.closing.Go(candidate.client.Close)
		} else {
			kept = append(kept, candidate)
		}
	}
	l.open = kept
}

func (l *lanes) close() {
	l.mu.Lock()
	if l.closed = true; l.sweep != nil {
		l.sweep.Stop()
	}
	l.closeSpares()
	l.mu.Unlock()
	l.closing.Wait()
}

// noteAddresses has the lanes look up a broker that has moved. Another broker may answer at its old address, so no request need fail.
func (l *lanes) noteAddresses(brokers []kmsg.MetadataResponseBroker) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, broker := range brokers {
		now := address{broker.Host, broker.Port}
		if before, known := l.addresses[broker.NodeID]; known && before != now {
			for _, each := range l.open {
				each.doubted[broker.NodeID] = true
			}
		}
		l.addresses[broker.NodeID] = now
	}
}

// awaitRead waits until a single read from a broker may begin. On a client that is not shared, those queue on one connection.
func (l *lanes) awaitRead(ctx context.Context, broker int32) (done func(), err error) {
	if l == nil {
		return func() {}, nil
	}
	l.mu.Lock()
	if l.reads[broker] == nil {
		l.reads[broker] = semaphore.NewWeighted(readsAtOnce)
	}
	turns := l.reads[broker]
	l.mu.Unlock()
	// The queue behind a silent broker must not make the wait longer than a request of one's own would be.
	ctx, cancel := context.WithTimeout(ctx, 2*Timeout)
	defer cancel()
	return func() { turns.Release(1) }, turns.Acquire(ctx, 1)
}

// onOneConnection gives a client whose Produce requests to a broker all go down one connection, with no other mirror's between them.
func (c Client) onOneConnection(ctx context.Context, broker int32) (_ Client, done func(failed bool), _ error) {
	shared := c.lanes
	if shared == nil {
		return c, func(bool) {}, nil
	}
	borrowed, err := shared.borrow(ctx, broker)
	if err != nil {
		return c, nil, err
	}
	c.Client, c.lanes = borrowed.client.Client, nil
	return c, func(failed bool) { shared.giveBack(borrowed, broker, failed, false) }, nil
}
