package brokermodel

import (
	"context"
	"encoding/binary"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A link is a broker's end of a connection. One goroutine serves it, with the cluster locked except while it waits.
type link struct {
	*Cluster
	broker     *broker
	client     string
	pipe       *pipe
	abandoned  bool
	fate       Fate      // Of the request in hand.
	mutedUntil time.Time // A throttled client's next request waits until then.
	frame      []byte
	// queued says that the request in hand was sent before the last one was answered.
	queued bool
	id     int
}

// Dialer returns a function for kgo.Dialer. Hooks and events know its connections by the client's name.
func (c *Cluster) Dialer(client string) func(ctx context.Context, network, address string) (net.Conn, error) {
	addresses := c.Addrs()
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		p := newPipe(address)
		if err := ctx.Err(); err != nil {
			return nil, p.failure("dial", err)
		}
		c.mu.Lock()
		defer c.unlock()
		i := slices.Index(addresses, address)
		if i < 0 || c.closed || c.brokers[i].down {
			return nil, p.failure("dial", os.NewSyscallError("connect", syscall.ECONNREFUSED))
		}
		c.dialed++
		l := &link{Cluster: c, broker: c.brokers[i], client: client, pipe: p, id: c.dialed}
		c.links = append(c.links, l)
		c.serving.Go(l.serve)
		return p, nil
	}
}

// ClientOpts returns the seed brokers and the dialer for a client of that name.
func (c *Cluster) ClientOpts(client string) []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(c.Addrs()...), kgo.Dialer(c.Dialer(client))}
}

// abandon cuts the connection and drops the requests on it.
func (l *link) abandon() {
	l.abandoned = true
	l.pipe.cut()
}

func (l *link) serve() {
	for l.serveNext() {
	}
	if l.fate.Silent && (l.fate.DropRequest || l.fate.DropReply) {
		for l.pipe.receive() != nil {
		}
	}
	l.mu.Lock()
	defer l.unlock()
	l.abandon()
	l.links = slices.DeleteFunc(l.links, func(other *link) bool { return other == l })
}

// serveNext reports whether the connection lives on.
func (l *link) serveNext() bool {
	request, correlation := decodeRequest(l.pipe.receive())
	if request == nil {
		return false
	}
	reply, alive := l.carryOut(request)
	l.queued = l.pipe.hasRequest()
	if reply != nil {
		l.frame = appendReply(l.frame[:0], reply, correlation)
		l.pipe.reply(l.frame)
	}
	return alive
}

func (l *link) carryOut(request kmsg.Request) (reply kmsg.Response, alive bool) {
	l.mu.Lock()
	defer l.unlock()
	if wait := time.Until(l.mutedUntil); wait > 0 && !l.pause(wait) {
		return nil, false
	}
	l.nameTopics(request)
	l.fate = Fate{}
	if hook := l.hooks[l.client]; hook != nil && !l.abandoned {
		l.unlock()
		l.fate = hook(Call{Client: l.client, Broker: l.broker.id, Request: request, Connection: l.id, Queued: l.queued, SentBy: l.pipe.lastWritten()})
		l.mu.Lock()
	}
	if !l.pause(l.fate.DelayRequest) || l.fate.DropRequest {
		return nil, false
	}
	reply = apis[kmsg.Key(request.Key())].serve(l, request)
	if !l.pause(l.fate.DelayReply) || l.fate.DropReply {
		return nil, false
	}
	return reply, true
}

// pause waits for a time and then for the broker to run. It reports whether the link is still served.
func (l *link) pause(d time.Duration) bool {
	if d > 0 {
		l.await(time.Now().Add(d), func() bool { return false })
	}
	if l.broker.frozen {
		l.await(time.Time{}, func() bool { return !l.broker.frozen })
	}
	return !l.abandoned
}

// await unlocks the cluster until a condition holds, the deadline (if any) has passed or the link is abandoned.
func (l *link) await(deadline time.Time, ready func() bool) {
	over := func() bool { return l.abandoned || ready() }
	for !over() && (deadline.IsZero() || time.Now().Before(deadline)) {
		w := &waiter{ready: over, wake: make(chan struct{})}
		l.waiters = append(l.waiters, w)
		l.unlock()
		if deadline.IsZero() {
			<-w.wake
		} else {
			timer := time.NewTimer(time.Until(deadline))
			select {
			case <-w.wake:
			case <-timer.C:
			}
			timer.Stop()
		}
		l.mu.Lock()
		l.waiters = slices.DeleteFunc(l.waiters, func(other *waiter) bool { return other == w })
	}
}

// decodeRequest returns nil for what makes Kafka close the connection.
func decodeRequest(frame []byte) (request kmsg.Request, correlation int32) {
	r := kbin.Reader{Src: frame}
	key, version, correlation := r.Int16(), r.Int16(), r.Int32()
	r.NullableString() // The client ID.
	api, served := apis[kmsg.Key(key)]
	if !r.Ok() || !served || version < api.min || version > api.max {
		return nil, 0
	}
	request = kmsg.RequestForKey(key)
	request.SetVersion(version)
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if !r.Ok() || request.ReadFrom(r.Src) != nil {
		return nil, 0
	}
	return request, correlation
}

func appendReply(frame []byte, reply kmsg.Response, correlation int32) []byte {
	frame = kbin.AppendInt32(append(frame, 0, 0, 0, 0), correlation)
	if reply.IsFlexible() && reply.Key() != kmsg.ApiVersions.Int16() {
		frame = append(frame, 0) // No tags.
	}
	frame = reply.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
