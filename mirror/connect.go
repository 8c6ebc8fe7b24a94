package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/discovery"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// storeAttempts gives a read from the store about a minute in all, since the first read may have a long state topic to load.
const storeAttempts = 4

// connection is a client of one cluster, with the store that holds the state of the mirrors into that cluster.
type connection struct {
	client cluster.Client
	store  coordinator.Store
	// releaseStore is set unless the store is the user's.
	releaseStore func()
	// knownID is set by the first call of clusterID that succeeds.
	knownID atomic.Pointer[string]
}

func (s *Shared) connect(side cluster.Side, config ClusterConfig, store coordinator.Store, replicas int16) (*connection, error) {
	client, err := s.dial(side, cluster.ForMetadata, config)
	if err != nil {
		return nil, err
	}
	c := &connection{client: client, store: store}
	if store == nil {
		c.store, c.releaseStore = s.topicStore(config, replicas)
	}
	return c, nil
}

// connectBoth gives the mirror's source and destination, which the caller closes.
func (c config) connectBoth(from, to ClusterConfig) (source, destination *connection, err error) {
	if source, err = c.shared.connect(cluster.Source, from, cmp.Or(c.sourceStore, c.store), 0); err != nil {
		return nil, nil, err
	}
	source.client.Masks = c.compiledMasks.OfLog
	if destination, err = c.shared.connect(cluster.Destination, to, c.store, c.topics.ReplicationFactor); err != nil {
		source.close()
		return nil, nil, err
	}
	return source, destination, nil
}

// finder lists the source's topics under the names that they have on the destination.
func (m *Mirror) finder(source *connection, destinationID string) discovery.Finder {
	return discovery.Finder{Rules: m.setup.Load().topics, Source: source.client, SourceStore: source.store, DestinationClusterID: destinationID}
}

func (c *connection) close() {
	if c.releaseStore != nil {
		c.releaseStore()
	}
	c.client.Close()
}

// clusterID asks once, and then remembers.
func (c *connection) clusterID(ctx context.Context) (string, error) {
	if c.knownID.Load() == nil {
		metadata, err := c.client.Describe(ctx)
		if err != nil {
			return "", err
		}
		c.knownID.CompareAndSwap(nil, &metadata.ClusterID)
	}
	return c.id(), nil
}

// id may be called once clusterID has succeeded.
func (c *connection) id() string { return *c.knownID.Load() }

// refuseIfTooOld waits for the source's first answer, and gives an error if its Kafka is too old.
// It runs beside the work, since a registered mirror starts even with its source down.
func (c *connection) refuseIfTooOld(ctx context.Context) error {
	err := retry.Forever(ctx, func() error {
		_, err := c.clusterID(ctx)
		return permanent(err)
	}, nil)
	if errors.Is(err, cluster.ErrTooOld) {
		return fmt.Errorf("reaching the source: %w", err)
	}
	return nil
}

// ledger gives the state of the mirrors into this cluster.
func (c *connection) ledger(ctx context.Context) (ledger.Ledger, error) {
	id, err := c.clusterID(ctx)
	if err != nil {
		return ledger.Ledger{}, fmt.Errorf("reaching the destination: %w", err)
	}
	return ledger.Open(c.store, id).Retrying(func(timeouts int, _ error) bool { return timeouts < storeAttempts }), nil
}

// reading gives a run for a call that changes nothing. Such a call gives up on a store that keeps timing out.
func (c *connection) reading(ctx context.Context, order control.Order) (control.Run, error) {
	if err := validateName(order.Mirror); err != nil {
		return control.Run{}, err
	}
	state, err := c.ledger(ctx)
	return control.Run{Order: order, Client: c.client, Ledger: state}, err
}

// book finds a registered mirror.
func (c *connection) book(ctx context.Context, mirror string) (ledger.Book, ledger.Definition, error) {
	run, err := c.reading(ctx, control.Order{Mirror: mirror})
	if err != nil {
		return ledger.Book{}, ledger.Definition{}, err
	}
	definition, err := run.Ledger.Definition(ctx, mirror)
	return run.Book(), definition.Value, err
}

// permanent marks the errors of registering that retrying cannot mend.
func permanent(err error) error {
	if errors.Is(err, ErrLoop) || errors.Is(err, ErrUnreadableState) || errors.Is(err, cluster.ErrTooOld) || errors.Is(err, cluster.ErrNoTopicIDs) {
		return backoff.Permanent(err)
	}
	return err
}

// ClusterConfig says how to reach one Kafka cluster. [Cluster] makes one.
type ClusterConfig struct{ options []kgo.Opt }

// Cluster takes any franz-go options about connections: seed brokers, TLS, SASL,
// dialers, hooks. The mirror makes several clients from them, and always asks for
// acks=all. Leave out options that make a client consume or join a group.
func Cluster(options ...kgo.Opt) ClusterConfig {
	if len(options) == 0 {
		return ClusterConfig{}
	}
	// With no room to spare, a pool's factory that appends an option gets a list of its own, and so its own clients.
	return ClusterConfig{options: slices.Clip(append(slices.Clone(options), cluster.RememberContact()))}
}

func (c ClusterConfig) with(option kgo.Opt) ClusterConfig {
	return ClusterConfig{options: append(slices.Clone(c.options), option)}
}

func (c ClusterConfig) validate(role cluster.Side) error {
	if len(c.options) == 0 {
		return fmt.Errorf("%w: the %s has no options: give at least kgo.SeedBrokers", ErrInvalid, role)
	}
	if slices.Contains(c.options, nil) {
		return fmt.Errorf("%w: one of the %s's options is nil", ErrInvalid, role)
	}
	if err := kgo.ValidateOpts(cluster.Options(c.options)...); err != nil {
		return fmt.Errorf("%w: the %s's options: %w", ErrInvalid, role, err)
	}
	return nil
}
