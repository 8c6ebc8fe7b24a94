package main

import (
	"context"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// An injector returns once it has healed its fault. Those in this file harm the hosts and their network.
type injector func(context.Context, *leg, *injection) error

func killHost(ctx context.Context, l *leg, in *injection) error {
	h := l.hosts[in.host]
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.end(syscall.SIGKILL); err != nil {
		return err
	}
	pause(ctx, in.duration)
	return h.start()
}

func freezeHost(ctx context.Context, l *leg, in *injection) error {
	h := l.hosts[in.host]
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	pause(ctx, in.duration)
	return h.signal(syscall.SIGCONT)
}

func (l *leg) roll(ctx context.Context, in *injection, between time.Duration, change func(*host)) error {
	for i := range l.hosts {
		h := l.hosts[(in.host+i)%hostCount]
		if err := h.restart(func() { change(h) }); err != nil {
			return err
		}
		pause(ctx, between)
	}
	return nil
}

func rollHosts(ctx context.Context, l *leg, in *injection) error {
	return l.roll(ctx, in, in.duration, func(*host) {})
}

// upgradeHosts does as docs/tasks/upgrade.md says: first the program, and then the keys of the newer modes.
func upgradeHosts(ctx context.Context, l *leg, in *injection) error {
	if err := l.roll(ctx, in, 2*lease, func(h *host) { h.program = l.today }); err != nil {
		return err
	}
	return l.roll(ctx, in, time.Second, func(h *host) { h.order.Keys = l.keys(true) })
}

func cutBefore(ctx context.Context, l *leg, in *injection) error {
	return l.cut(ctx, in, proxy.CutBefore)
}

func cutAfter(ctx context.Context, l *leg, in *injection) error {
	return l.cut(ctx, in, proxy.CutAfter)
}

// cut hits each write for a while, and unless the fault is narrow ends by cutting all else.
func (l *leg) cut(ctx context.Context, in *injection, mode proxy.Mode) error {
	err := l.damage(ctx, in, proxy.Damage{Mode: mode, Chosen: l.traffic.copies})
	if !in.narrow {
		l.hosts[in.host].proxy.Disconnect()
	}
	return err
}

func delay(ctx context.Context, l *leg, in *injection) error {
	return l.damage(ctx, in, proxy.Damage{Mode: proxy.Delay, Delay: in.latency})
}

func blackHole(ctx context.Context, l *leg, in *injection) error {
	return l.damage(ctx, in, proxy.Damage{Mode: proxy.BlackHole})
}

// deliverLate leaves out markers and topics with month-old batches: a broker
// cannot always refuse those, which docs/reference/guarantees.md states as a limit.
func deliverLate(ctx context.Context, l *leg, in *injection) error {
	produces := func(r proxy.Request, roles ...*role) bool {
		return slices.ContainsFunc(roles, func(of *role) bool { return r.Produces(l.traffic.topicID(l.topic(of))) })
	}
	opened, open := context.WithCancel(ctx)
	defer open()
	heal := l.inflict(in, proxy.Damage{Mode: proxy.BlackHole, Chosen: func(r proxy.Request) bool {
		if r.Key != kmsg.Produce || produces(r, monthOld, padded) {
			return false
		}
		if l.traffic.copies(r) {
			open()
		}
		// Once a batch has opened the hole, writes to the state topic come late too.
		return opened.Err() != nil
	}})
	defer heal()
	pause(opened, lease)
	pause(ctx, in.duration)
	return nil
}

func (l *leg) damage(ctx context.Context, in *injection, d proxy.Damage) error {
	defer l.inflict(in, d)()
	pause(ctx, in.duration)
	return nil
}

func (l *leg) inflict(in *injection, d proxy.Damage) (heal func()) {
	if in.narrow {
		d.Broker = l.destination.Addrs()[in.broker]
	}
	end := l.hosts[in.host].proxy.Inflict(d)
	return func() { in.struck = end() > 0 && in.struck }
}

// refuse drops some requests of all hosts. Heal reports whether there were any.
func (l *leg) refuse(refused func(proxy.Request) bool) (heal func() bool) {
	var hit atomic.Bool
	var removers []func()
	for _, h := range l.hosts {
		removers = append(removers, h.proxy.Intercept(func(r proxy.Request) proxy.Verdict {
			if !refused(r) {
				return proxy.Pass
			}
			hit.Store(true)
			return proxy.DropRequest
		}))
	}
	return func() bool {
		for _, remove := range removers {
			remove()
		}
		return hit.Load()
	}
}

func (l *leg) refuseAwhile(ctx context.Context, in *injection, refused func(proxy.Request) bool) error {
	heal := l.refuse(refused)
	pause(ctx, in.duration)
	in.struck = heal() && in.struck
	return nil
}

func goesTo(cluster *side) func(proxy.Request) bool {
	addrs := cluster.Addrs()
	return func(r proxy.Request) bool { return slices.Contains(addrs, r.Broker) }
}

func cutLink(ctx context.Context, l *leg, in *injection) error {
	return l.refuseAwhile(ctx, in, goesTo(l.sideOf(in)))
}

// hideStore leaves the hosts the rest of the destination.
func hideStore(ctx context.Context, l *leg, in *injection) error {
	id, toDestination := l.traffic.topicID(stateTopic), goesTo(l.destination)
	return l.refuseAwhile(ctx, in, func(r proxy.Request) bool {
		return toDestination(r) && r.Key != kmsg.Metadata && (id != [16]byte{} && r.Mentions(id[:]) || r.Mentions([]byte(stateTopic)))
	})
}
