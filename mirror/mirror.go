package mirror

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
)

// To read this package, start at host.go, which is one call of Run, and go on to worker.go. The table of syncs is in synckinds.go.

// Mirror is a named copy of topics from one cluster to another. [New] makes one, and [Mirror.Run] does the copying.
// Other goroutines can watch it meanwhile, as with [Mirror.Status].
type Mirror struct {
	name                string
	source, destination ClusterConfig
	config              config
	rateLimit           atomic.Int64
	atomicTopics        cluster.TopicFilter
	// setup has the present filters, where config has those that New was given. settingUp orders the changes to it.
	setup     atomic.Pointer[setup]
	settingUp sync.Mutex

	totalsMu sync.Mutex
	totals   Totals

	mu   sync.Mutex
	host *host
	// failed is the error with which the last call of Run returned.
	failed error
}

// New checks its arguments. It does no I/O and starts no goroutine.
// The name follows the rules for topic names.
func New(name string, source, destination ClusterConfig, options ...Option) (_ *Mirror, err error) {
	config, err := configure(options)
	defer config.wording.err(&err)
	if err = multierr.Combine(validateName(name), source.validate(cluster.Source), destination.validate(cluster.Destination), err); err != nil {
		return nil, err
	}
	m := &Mirror{name: name, source: source, destination: destination, config: config}
	m.totals = Totals{Written: make(map[fetch.Route]Volume), SyncErrors: make(map[SyncKind]int64), Topics: make(map[string]TopicTotals)}
	first, err := m.newSetup(config)
	m.setup.Store(first)
	if err == nil {
		m.atomicTopics, err = cluster.NewTopicFilter(config.atomicTopics, nil)
	}
	if err == nil && len(config.atomicGroups) > 0 && len(config.atomicTopics) == 0 {
		err = invalid("transactions.atomic.groups", "needs %s, with every topic that those groups read and write", hostoptions.AtomicKey)
	}
	if err != nil {
		return nil, err
	}
	m.SetRateLimit(config.rateLimit)
	return m, nil
}

func validateName(name string) error {
	if !cluster.LegalName(name) {
		return invalid("the mirror name", "%q must be 1 to 249 letters, digits, dots, underscores or hyphens, and not \".\" or \"..\"", name)
	}
	return nil
}

// Name gives the mirror's name.
func (m *Mirror) Name() string { return m.name }

// Run hosts the mirror, and registers it first if it is new. It returns nil once
// ctx has ended and everything that it started has stopped, and may then be called again.
//
// An unreachable cluster or store is retried for ever, and a partition that needs
// a person is FAILED alone: both show in [Mirror.Status]. Run returns an error only
// if the mirror can never work as configured, such as when both addresses name one cluster,
// or the mirror's other hosts use another store.
func (m *Mirror) Run(ctx context.Context) (err error) {
	defer m.config.wording.err(&err)
	h := newHost(m)
	m.mu.Lock()
	if m.host != nil {
		m.mu.Unlock()
		return ErrRunning
	}
	m.host, m.failed = h, nil
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.host, m.failed = nil, err
	}()
	return h.run(ctx)
}

// runError gives the error with which Run has returned, unless it has been called again since.
func (m *Mirror) runError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failed
}

var (
	// ErrInvalid is wrapped by every error about a bad name or option.
	ErrInvalid = errors.New("invalid configuration")
	// ErrRunning means that Run was called while an earlier call on the same Mirror had not returned.
	ErrRunning = errors.New("the mirror is already running")
	// ErrNotRunning means that no call of [Mirror.Run] is under way.
	ErrNotRunning = errors.New("the mirror is not running")
	// ErrUnknownMirror means that the destination has no mirror of that name.
	ErrUnknownMirror = lifecycle.ErrUnknownMirror
	// ErrUnknownTopic means that a pattern matches none of the mirror's topics.
	ErrUnknownTopic = lifecycle.ErrUnknownTopic
	// ErrIllegalTransition is wrapped by every [TransitionError].
	ErrIllegalTransition = lifecycle.ErrIllegalTransition
)
