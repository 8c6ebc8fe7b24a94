package mirror

import (
	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/copying/shared"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/refcount"
)

// Shared is what the mirrors and admins of one process can have in common: a memory budget, a rate limit, clients and the
// default store. [NewShared] makes one, and [WithShared] hands it out. Its methods may be called from several goroutines.
//
// Clients and the store are shared only among those that were given the same [ClusterConfig] value, from one call of [Cluster].
// So mirrors with different logins never share a client. Each closes with its last user, and a Shared needs no closing.
type Shared struct {
	resources *shared.Resources
	stores    refcount.Table[storeKey, *coordinator.TopicStore]
}

type storeKey struct {
	cluster  cluster.Identity
	replicas int16
}

// NewShared bounds the bytes that all of its mirrors together have fetched and not yet written, as [WithBufferMemory] does for
// one. The least is 1 MiB. A mirror may take half of what the others leave, so one that is stuck cannot starve the rest.
// It does no I/O and starts no goroutine.
func NewShared(bufferMemory int64) (*Shared, error) {
	if bufferMemory < leastBufferMemory {
		return nil, invalid("the memory of NewShared", "is %d and must be at least %d", bufferMemory, leastBufferMemory)
	}
	return &Shared{resources: shared.New(bufferMemory)}, nil
}

// SetRateLimit bounds the bytes a second that all of its mirrors together fetch, also while they run. 0 or less lifts the limit,
// and at first there is none.
func (s *Shared) SetRateLimit(bytesPerSecond int64) {
	s.resources.BytesPerSecond.Store(max(0, bytesPerSecond))
}

// WithShared has a mirror or an admin use what others in the process use too. A mirror's own [WithBufferMemory] and
// [WithRateLimit] hold as well. By default nothing is shared.
func WithShared(s *Shared) AdminOption {
	return adminOption{option(func(c *config) error {
		if s == nil || s.resources == nil {
			return invalid("WithShared", "needs a Shared from NewShared")
		}
		c.shared = s
		return nil
	})}
}

// forPools, dial and topicStore take a nil Shared for one that shares nothing.
func (s *Shared) forPools() *shared.Resources {
	if s == nil {
		return nil
	}
	return s.resources
}

func (s *Shared) dial(side cluster.Side, purpose cluster.Purpose, config ClusterConfig) (cluster.Client, error) {
	if s == nil {
		return cluster.Dial(side, config.options)
	}
	return s.resources.Clients.Dial(side, purpose, config.options)
}

func (s *Shared) topicStore(config ClusterConfig, replicas int16) (store *coordinator.TopicStore, release func()) {
	if s == nil {
		s = new(Shared)
	}
	store, release, _ = s.stores.Acquire(storeKey{cluster.IdentityOf(config.options), replicas}, func() (*coordinator.TopicStore, error) {
		return coordinator.NewTopicStore(cluster.Options(config.options), coordinator.WithReplicationFactor(replicas)), nil
	})
	return store, release
}
