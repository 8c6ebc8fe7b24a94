// Command service is a small control plane. It hosts mirrors into one cluster, which can be added, changed
// and removed over HTTP while it runs, with logs, metrics, probes and a graceful shutdown.
//
//	service -destination central:9092
//	curl -X PUT localhost:8080/mirrors/orders -d '{"source": "east:9092", "topics": ["orders.*"]}'
//
// It keeps the list of mirrors in memory, so put them again after a restart: each goes on where it was.
// Read plane.go for the mirrors, and routes.go for the HTTP side.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/mirror"
)

type settings struct {
	destination, listen, control string
	orders, payments             string
	memory, rateLimit            int64
}

func parse(args []string) (s settings, err error) {
	flags := flag.NewFlagSet("service", flag.ContinueOnError)
	flags.StringVar(&s.destination, "destination", "", "the destination's bootstrap servers (required)")
	flags.StringVar(&s.orders, "orders", "", "start with a mirror of the topics orders.* from these bootstrap servers")
	flags.StringVar(&s.payments, "payments", "", "start with a mirror of the topics payments.* from these bootstrap servers")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:8080", "where to serve /metrics, /healthz and /readyz, and on loopback also /mirrors")
	flags.StringVar(&s.control, "control", "", "where to serve /mirrors instead, which asks for no login")
	flags.Int64Var(&s.memory, "memory", 256<<20, "the bytes that all mirrors together may have fetched and not yet written")
	flags.Int64Var(&s.rateLimit, "rate-limit", 0, "the bytes a second that all mirrors together may fetch, or 0 for no limit")
	if err = flags.Parse(args); err == nil && (s.destination == "" || s.rateLimit < 0 || flags.NArg() > 0) {
		flags.Usage()
		err = errors.New("bad arguments")
	}
	return s, err
}

func main() {
	s, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, s, logger, func(address string) (net.Listener, error) { return net.Listen("tcp", address) })
	stop()
	if err != nil {
		logger.Error("the service has failed", "error", err)
		os.Exit(1)
	}
}

// run serves until ctx ends, and returns once every mirror has handed its partitions over.
func run(ctx context.Context, s settings, logger *slog.Logger, listen func(address string) (net.Listener, error)) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	defer func() {
		cancel()
		err = cmp.Or(group.Wait(), err)
	}()
	p, err := newPlane(ctx, s, logger)
	if err != nil {
		return err
	}
	defer p.close()

	for name, source := range map[string]string{"orders": s.orders, "payments": s.payments} {
		if source == "" {
			continue
		}
		h, _, err := p.put(name, spec{Source: source, Topics: []string{name + ".*"}})
		if err != nil {
			return err
		}
		// A mirror from the flags that can never work ends the service. One that was put over HTTP only shows its error.
		group.Go(h.wait)
	}

	listener, err := listen(s.listen)
	if err != nil {
		return err
	}
	routes := p.monitoringRoutes()
	if s.control == "" && onLoopback(listener.Addr()) {
		p.addControlRoutes(routes)
	}
	serve(ctx, group, listener, routes)
	if s.control != "" {
		if listener, err = listen(s.control); err != nil {
			return err
		}
		routes := http.NewServeMux()
		p.addControlRoutes(routes)
		serve(ctx, group, listener, routes)
	}
	logEvents(ctx, logger, p.events)
	return nil
}

// onLoopback keeps an address that was opened for scrapes and probes from also taking orders.
func onLoopback(address net.Addr) bool {
	tcp, is := address.(*net.TCPAddr)
	return is && tcp.IP.IsLoopback()
}

func serve(ctx context.Context, group *errgroup.Group, listener net.Listener, routes http.Handler) {
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second}
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		return server.Shutdown(grace)
	})
}

// logEvents returns when ctx ends. It is where a real service would page someone.
func logEvents(ctx context.Context, logger *slog.Logger, events <-chan mirror.Event) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			switch e := event.(type) {
			case mirror.StateChanged:
				logger.Info("state changed", "mirror", e.Mirror, "partition", e.TopicPartition.String(), "to", e.To)
			case mirror.Diverged:
				logger.Error("diverged", "mirror", e.Mirror, "policy", e.Policy, "error", e.Failure)
			case mirror.RecordsLost:
				logger.Error("records lost", "mirror", e.Mirror, "partition", e.TopicPartition.String(), "offsets", e.Offsets.String())
			}
		}
	}
}
