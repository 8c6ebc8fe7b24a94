package main

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/metrics"
)

// plane runs a changing set of mirrors into one destination.
type plane struct {
	// ctx ends every mirror.
	ctx         context.Context
	cancel      context.CancelFunc
	destination mirror.ClusterConfig
	shared      *mirror.Shared
	logger      *slog.Logger
	events      chan mirror.Event
	registry    *prometheus.Registry

	// changing orders the changes, which may wait for a mirror to end. Probes need only mu, and so never wait for that.
	changing sync.Mutex
	mu       sync.Mutex
	mirrors  map[string]hosted
}

// hosted is a mirror with what it was last asked to do.
type hosted struct {
	*mirror.Mirror
	spec      spec
	source    mirror.ClusterConfig
	collector prometheus.Collector
	cancel    context.CancelFunc
	// ended is closed once Run has returned, and wait then gives its error.
	ended chan struct{}
	wait  func() error
}

func newPlane(ctx context.Context, s settings, logger *slog.Logger) (*plane, error) {
	shared, err := mirror.NewShared(s.memory)
	if err != nil {
		return nil, err
	}
	shared.SetRateLimit(s.rateLimit)
	ctx, cancel := context.WithCancel(ctx)
	return &plane{
		ctx: ctx, cancel: cancel, destination: cluster(s.destination), shared: shared, logger: logger,
		events: make(chan mirror.Event, 1024), registry: prometheus.NewRegistry(), mirrors: make(map[string]hosted),
	}, nil
}

// change is what a put has done.
type change string

const (
	added     change = "added"
	changed   change = "changed"
	restarted change = "restarted"
)

var errClosing = errors.New("the service is shutting down")

// put adds a mirror or changes it, with no restart if it can. With a bad spec, what runs stays as it is.
func (p *plane) put(name string, s spec) (hosted, change, error) {
	p.changing.Lock()
	defer p.changing.Unlock()
	if p.ctx.Err() != nil {
		return hosted{}, "", errClosing
	}
	if err := s.check(); err != nil {
		return hosted{}, "", err
	}
	// New starts nothing, so it also serves to check a change.
	source := p.sourceAt(s.Source)
	m, err := mirror.New(name, source, p.destination, append(s.options(), mirror.WithShared(p.shared), mirror.WithLogger(p.logger), mirror.WithEvents(p.events))...)
	if err != nil {
		return hosted{}, "", err
	}

	h, exists := p.get(name)
	did := added
	switch {
	case exists && !h.spec.needsRestartFor(s) && !h.hasEnded():
		if err := h.SetFilters(s.filters()...); err != nil {
			return hosted{}, "", err
		}
		h.SetRateLimit(s.RateLimit)
		did = changed
	case exists:
		p.end(h)
		h, did = p.start(m), restarted
	default:
		h = p.start(m)
	}
	h.spec, h.source = s, source
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mirrors[name] = h
	return h, did, nil
}

// sourceAt gives mirrors of one source the same value, without which they would not share clients.
func (p *plane) sourceAt(servers string) mirror.ClusterConfig {
	for _, h := range p.list() {
		if h.spec.Source == servers {
			return h.source
		}
	}
	return cluster(servers)
}

func (p *plane) start(m *mirror.Mirror) hosted {
	ctx, cancel := context.WithCancel(p.ctx)
	ended, collector := make(chan struct{}), metrics.NewCollector(m)
	p.registry.MustRegister(collector)
	var err error
	go func() {
		defer close(ended)
		if err = m.Run(ctx); err != nil {
			p.logger.Error("the mirror cannot work as it is configured", "mirror", m.Name(), "error", err)
		}
	}()
	return hosted{Mirror: m, collector: collector, cancel: cancel, ended: ended, wait: func() error { <-ended; return err }}
}

// end waits for Run, which hands its partitions over, so that the next host takes them at once.
func (p *plane) end(h hosted) {
	h.cancel()
	<-h.ended
	p.registry.Unregister(h.collector)
}

func (h hosted) hasEnded() bool {
	select {
	case <-h.ended:
		return true
	default:
		return false
	}
}

// remove ends this service's part in a mirror. It does not fail over: the copy and the mirror's state stay, and a later put goes on from there.
func (p *plane) remove(name string) (found bool) {
	p.changing.Lock()
	defer p.changing.Unlock()
	p.mu.Lock()
	h, found := p.mirrors[name]
	delete(p.mirrors, name)
	p.mu.Unlock()
	if found {
		p.end(h)
	}
	return found
}

// close ends all mirrors at once, and waits for them.
func (p *plane) close() {
	p.cancel()
	p.changing.Lock()
	defer p.changing.Unlock()
	for _, h := range p.list() {
		p.end(h)
	}
}

func (p *plane) get(name string) (hosted, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h, found := p.mirrors[name]
	return h, found
}

func (p *plane) list() []hosted {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.mirrors), func(a, b hosted) int { return strings.Compare(a.Name(), b.Name()) })
}
