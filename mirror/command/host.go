package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/metrics"
)

const (
	// shutdownGrace is how long HTTP requests in progress may go on after the host has stopped.
	shutdownGrace  = 5 * time.Second
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

// host does --run. A signal ends ctx, and Run then hands its partitions over to the other hosts.
func host(ctx context.Context, c *command) error {
	logger := c.logger()
	m, _, err := c.newMirror(mirror.WithLogger(logger))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopServing := func() error { return nil }
	if c.metricsAddr != "" {
		if stopServing, err = serve(c.metricsAddr, m, logger, cancel); err != nil {
			return err
		}
	}
	logger.Info("starting", "mirror", m.Name())
	var showing sync.WaitGroup
	showing.Go(func() { c.showCatchUp(ctx, m, logger) })
	err = m.Run(ctx)
	cancel()
	if showing.Wait(); err == nil {
		logger.Info("stopped", "mirror", m.Name())
	}
	return multierr.Append(err, stopServing())
}

// serve serves --metrics-addr until stop is called. It calls broken when it can accept no more connections.
func serve(address string, m *mirror.Mirror, logger *slog.Logger, broken func()) (stop func() error, _ error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve on --metrics-addr, so give a free port on one of this machine's addresses: %w", err)
	}
	server := &http.Server{
		Handler: routes(m), ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
	}
	logger.Info("serving /metrics, /healthz and /readyz", "address", listener.Addr().String())
	ended := make(chan error, 1)
	go func() {
		ended <- server.Serve(listener)
		broken()
	}()
	return func() error {
		grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		// A client that outlasts the grace period is cut off, and that is not an error of the host.
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
		if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving on --metrics-addr: %w", err)
		}
		return nil
	}, nil
}

func routes(m *mirror.Mirror) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(m), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(m.Live))
	mux.Handle("GET /readyz", probe(m.Ready))
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, escape(err.Error()), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
