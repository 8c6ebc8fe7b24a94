package scenario

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/kafkaproxy"
	"github.com/clustermirror/clustermirror/internal/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// watchedHost shows which partitions a host itself copies, where its status covers all hosts.
type watchedHost struct {
	*mirrortest.Host
	pool atomic.Pointer[fetch.Pool]
}

func startWatched(t *testing.T, name string, a, b *mirrortest.Site) *watchedHost {
	w := &watchedHost{}
	w.Host = mirrortest.Start(t, name, a, b, mirror.WithPool(func(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
		pool, err := fetch.NewPool(ctx, config)
		if err == nil {
			w.pool.Store(&pool)
		}
		return pool, err
	}))
	return w
}

func (w *watchedHost) mirroring() (partitions []int32) {
	if pool := w.pool.Load(); pool != nil {
		for _, p := range (*pool).Progress() {
			if p.State == mirror.Mirroring {
				partitions = append(partitions, p.Partition)
			}
		}
	}
	return partitions
}

// awaitShared waits until each host copies some partitions, and each partition has one host.
func awaitShared(t *testing.T, partitions int, hosts []*watchedHost) {
	t.Helper()
	mirrortest.Eventually(t, fmt.Sprint(len(hosts), " hosts to share the partitions"), func() error {
		total, distinct := 0, make(map[int32]bool)
		for i, host := range hosts {
			own := host.mirroring()
			if len(own) == 0 {
				return fmt.Errorf("host %d has none", i)
			}
			for _, partition := range own {
				total, distinct[partition] = total+1, true
			}
		}
		if counted := hosts[0].Status().Hosts; total != partitions || len(distinct) != partitions || counted != len(hosts) {
			return fmt.Errorf("%d hosts have %d partitions, %d of them distinct", counted, total, len(distinct))
		}
		return nil
	})
}

func TestHostsJoinAndLeaveUnderLoad(t *testing.T) {
	t.Parallel()
	const partitions = 12
	a, b, topic := pair(t)
	a.CreateTopic(topic, partitions)
	load := startTransactionalLoad(t, a, topic, 1)

	var hosts []*watchedHost
	for range 3 {
		hosts = append(hosts, startWatched(t, topic, a, b))
		awaitShared(t, partitions, hosts)
		awaitGrowth(b, topic)
	}
	for len(hosts) > 1 {
		hosts[0].Stop()
		hosts = hosts[1:]
		awaitShared(t, partitions, hosts)
		awaitGrowth(b, topic)
	}

	load.finish(hosts[0].Host, b)
}

func TestCleanStopHandsOverWithoutWaitingOutTheLease(t *testing.T) {
	t.Parallel()
	const lease = time.Minute
	a, b, topic := pair(t)
	a.CreateTopic(topic, 2)
	first := mirrortest.Start(t, topic, a, b, mirror.WithSessionTimeout(lease))
	assertGoesOn(t, first, a, b, topic, 0)

	first.Stop()
	stopped := time.Now()
	assertGoesOn(t, mirrortest.Start(t, topic, a, b), a, b, topic, 0)

	if took := time.Since(stopped); took > lease/2 {
		t.Errorf("the successor took %v, with a lease of %v", took, lease)
	}
}

// This test is not parallel, so every new goroutine is its own.
func TestNothingRunsAfterRun(t *testing.T) {
	type stage struct {
		a, b                *mirrortest.Site
		topic               string
		source, destination *kafkaproxy.Proxy
	}
	cases := map[string]func(*testing.T, stage) *mirrortest.Host{
		"caught up": func(t *testing.T, s stage) *mirrortest.Host {
			host := mirrortest.Start(t, s.topic, s.a, s.b)
			host.AwaitCaughtUp(s.topic)
			return host
		},
		"cancelled at once": func(t *testing.T, s stage) *mirrortest.Host { return mirrortest.Start(t, s.topic, s.a, s.b) },
		"source unreachable at the start": func(t *testing.T, s stage) *mirrortest.Host {
			s.source.Cut()
			host := mirrortest.Start(t, s.topic, s.a, s.b)
			awaitStartFault(t, host, "source")
			return host
		},
		"destination unreachable at the start": func(t *testing.T, s stage) *mirrortest.Host {
			s.destination.Cut()
			host := mirrortest.Start(t, s.topic, s.a, s.b)
			awaitStartFault(t, host, "destination")
			return host
		},
		"both unreachable later": func(t *testing.T, s stage) *mirrortest.Host {
			host := mirrortest.Start(t, s.topic, s.a, s.b)
			host.AwaitCaughtUp(s.topic)
			s.source.Cut()
			s.destination.Cut()
			awaitUnknownLag(t, host, s.topic)
			return host
		},
	}
	for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.JoinGroup, kmsg.InitProducerID, kmsg.WriteTxnMarkers} {
		cases["cancelled at the first "+key.Name()] = func(t *testing.T, s stage) *mirrortest.Host {
			// The request never succeeds, so the host gets no further.
			s.destination.Intercept(func(r kafkaproxy.Request) kafkaproxy.Verdict {
				if r.Key == key {
					return kafkaproxy.DropRequest
				}
				return kafkaproxy.Pass
			})
			host := mirrortest.Start(t, s.topic, s.a, s.b)
			host.Await("the request", func(status mirror.Status) error {
				if s.destination.Count(key) == 0 {
					return fmt.Errorf("the host stands at %+v", status)
				}
				return nil
			})
			return host
		}
	}
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			var s stage
			s.a, s.b, s.topic = pair(t)
			s.a, s.source = proxied(t, s.a)
			s.b, s.destination = proxied(t, s.b)
			createGappedLog(s.a, s.topic)
			before := goleak.IgnoreCurrent()

			run(t, s).Stop()

			// The proxies' goroutines count too: they end when the mirror closes its connections.
			goleak.VerifyNone(t, before)
		})
	}
}
