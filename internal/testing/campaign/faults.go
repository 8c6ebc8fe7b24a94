package main

import (
	"context"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// An injector returns once it has healed its fault.
type injector func(context.Context, *site, *injection) error

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func killHost(ctx context.Context, s *site, in *injection) error {
	h := s.hosts[in.host]
	if err := h.kill(); err != nil {
		return err
	}
	pause(ctx, in.duration)
	return h.start()
}

func freezeHost(ctx context.Context, s *site, in *injection) error {
	h := s.hosts[in.host]
	if err := h.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	pause(ctx, in.duration)
	return h.signal(syscall.SIGCONT)
}

func (s *site) brokerOf(in *injection) (*kafkatest.Cluster, int32) {
	if in.target == onSource {
		return s.source, s.source.BrokerIDs()[0]
	}
	return s.destination, s.destination.BrokerIDs()[in.broker]
}

func killBroker(ctx context.Context, s *site, in *injection) error {
	cluster, id := s.brokerOf(in)
	if err := cluster.Kill(id); err != nil {
		return err
	}
	pause(ctx, in.duration)
	return cluster.Restart(ctx, id)
}

func freezeBroker(ctx context.Context, s *site, in *injection) error {
	cluster, id := s.brokerOf(in)
	if err := cluster.Freeze(id); err != nil {
		return err
	}
	pause(ctx, in.duration)
	return cluster.Thaw(id)
}

func rollBrokers(ctx context.Context, s *site, in *injection) error {
	ids := s.destination.BrokerIDs()
	for i := range ids {
		id := ids[(in.broker+i)%len(ids)]
		if err := s.destination.Shutdown(id); err != nil {
			return err
		}
		if err := s.destination.Restart(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func cutBefore(ctx context.Context, s *site, in *injection) error {
	return s.cut(ctx, in, proxy.CutBefore)
}

func cutAfter(ctx context.Context, s *site, in *injection) error {
	return s.cut(ctx, in, proxy.CutAfter)
}

// cut hits each write for a while, and unless the fault is narrow ends by cutting all else.
func (s *site) cut(ctx context.Context, in *injection, mode proxy.Mode) error {
	err := s.damage(ctx, in, proxy.Damage{Mode: mode, Chosen: s.traffic.copies})
	if !in.narrow {
		s.hosts[in.host].proxy.Disconnect()
	}
	return err
}

func delay(ctx context.Context, s *site, in *injection) error {
	return s.damage(ctx, in, proxy.Damage{Mode: proxy.Delay, Delay: in.latency})
}

func blackHole(ctx context.Context, s *site, in *injection) error {
	return s.damage(ctx, in, proxy.Damage{Mode: proxy.BlackHole})
}

// deliverLate leaves out markers and topics with month-old batches: a broker cannot
// always refuse those, which docs/reference/guarantees.md states as a limit.
func deliverLate(ctx context.Context, s *site, in *injection) error {
	produces := func(r proxy.Request, topic string) bool { return r.Produces(s.traffic.topicID(topic)) }
	opened, open := context.WithCancel(ctx)
	defer open()
	heal := s.inflict(in, proxy.Damage{Mode: proxy.BlackHole, Chosen: func(r proxy.Request) bool {
		if r.Key != kmsg.Produce || produces(r, monthOldTopic) || produces(r, transactionalTopic) {
			return false
		}
		if produces(r, plainTopic) || produces(r, compactedTopic) {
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

func (s *site) damage(ctx context.Context, in *injection, d proxy.Damage) error {
	defer s.inflict(in, d)()
	pause(ctx, in.duration)
	return nil
}

func (s *site) inflict(in *injection, d proxy.Damage) (heal func()) {
	if in.narrow {
		d.Broker = s.destination.Addrs()[in.broker]
	}
	end := s.hosts[in.host].proxy.Inflict(d)
	return func() { in.struck = end() > 0 && in.struck }
}
