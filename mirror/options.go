package mirror

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
	"github.com/clustermirror/clustermirror/metasync"
)

// Option configures a [Mirror]. A later option replaces an earlier one of the same kind.
// Patterns are RE2 expressions that must match a whole name, and exclusion wins.
type Option interface{ apply(*config) error }

// AdminOption configures an [Admin] as well as a [Mirror].
type AdminOption interface {
	Option
	forAdmin()
}

type option func(*config) error

func (o option) apply(c *config) error { return o(c) }

type adminOption struct{ option }

func (adminOption) forAdmin() {}

type config struct {
	store, sourceStore         coordinator.Store
	logger                     *slog.Logger
	pool                       fetch.Factory
	bufferMemory               int64
	shared                     *Shared
	passThrough                bool
	sessionTimeout             time.Duration
	historyRetention           time.Duration
	policy                     Policy
	metadataInterval           time.Duration
	events                     chan<- Event
	rateLimit                  int64
	positionGroup              string
	groupsInterval             time.Duration
	topics                     metasync.TopicRules
	groups                     metasync.GroupRules
	acls                       metasync.ACLRules
	atomicTopics, atomicGroups []string
	quotas                     []string
	masks                      []Mask
	compiledMasks              masking.Masks
	schemas                    metasync.SchemaRules
	// exclusions holds the exclusions that options have set, without the defaults. They bind a user's synchronizers too.
	exclusions metasync.Exclusions
	// synchronizers holds the kinds of sync that options have added, replaced or, with a nil synchronizer, switched off.
	synchronizers map[SyncKind]schedule
	wrappers      []syncWrapper
	// selectsTopics says that an option has set topics.include.
	selectsTopics bool
	wording       wording
}

func defaultConfig() config {
	return config{
		logger:           slog.New(slog.DiscardHandler),
		pool:             fetch.NewPool,
		policy:           Halt,
		bufferMemory:     128 << 20,
		sessionTimeout:   10 * time.Second,
		metadataInterval: 30 * time.Second,
		topics:           metasync.DefaultTopicRules(),
		groupsInterval:   time.Second,
		groups:           metasync.GroupRules{Include: []string{".*"}, MaxHold: groups.DefaultMaxHold},
		acls:             metasync.ACLRules{Include: []string{".*"}},
		schemas:          metasync.SchemaRules{Include: []string{".*"}},
		synchronizers:    make(map[SyncKind]schedule),
	}
}

// spelled gives the options that concern the whole mirror, by key, for the host's record. Hosts should agree on them.
func (c config) spelled() map[string]string {
	list := func(items []string) string { return "[" + strings.Join(items, ",") + "]" }
	var synchronizers []string
	for _, kind := range slices.Sorted(maps.Keys(c.synchronizers)) {
		if c.switchedOff(kind) {
			kind = "no " + kind
		}
		synchronizers = append(synchronizers, string(kind))
	}
	return map[string]string{
		hostoptions.PolicyKey: string(c.policy), hostoptions.PaddingKey: fmt.Sprint(c.topics.PaddingBudget),
		"topics.include": list(c.topics.Include), hostoptions.ExcludeKey: list(c.topics.Exclude), "topics.translated": list(c.topics.Translated),
		"topics.prefix": c.topics.Prefix, "groups.prefix": c.topics.GroupPrefix,
		"topics.rename": list(lists.Map(c.topics.Renames, func(r Rename) string { return r.Pattern + "->" + r.Replacement })),
		"topics.packed": list(c.topics.Packed), "start.position": c.topics.Start.String(),
		"topic.properties.exclude": list(c.topics.ExcludeConfigs), "replication.factor": fmt.Sprint(c.topics.ReplicationFactor),
		"destructive.sync.delay.ms": fmt.Sprint(c.topics.DestructiveDelay.Milliseconds()),
		"groups.include":            list(c.groups.Include), "groups.exclude": list(c.groups.Exclude), "position.group": c.positionGroup,
		"acls.include": list(c.acls.Include), "acls.exclude": list(c.acls.Exclude),
		"destination.principal": c.acls.Principal, "admin.principals": list(c.acls.Admins),
		"metadata.refresh.interval.ms": fmt.Sprint(c.metadataInterval.Milliseconds()),
		"groups.refresh.interval.ms":   fmt.Sprint(c.groupsInterval.Milliseconds()),
		"deleted.topics.policy":        map[bool]string{false: "halt", true: "delete"}[c.topics.DeleteCopies],
		"groups.hold.max.ms":           fmt.Sprint(max(0, c.groups.MaxHold.Milliseconds())),
		hostoptions.AtomicKey:          list(c.atomicTopics), "transactions.atomic.groups": list(c.atomicGroups),
		"history.retention.ms": fmt.Sprint(c.historyRetention.Milliseconds()),
		"quotas.include":       list(c.quotas),
		"synchronizers":        list(synchronizers),
		hostoptions.MasksKey:   list(lists.Map(c.masks, func(mask Mask) string { return mask.Version + " for " + list(mask.Topics) })),
		"schemas.include":      list(c.schemas.Include),
		"schemas.source.url":   list(registryURLs(c.schemas.Source)), "schemas.destination.url": list(registryURLs(c.schemas.Destination)),
	}
}

func configure[O Option](options []O) (config, error) {
	c := defaultConfig()
	var errs error
	for _, o := range options {
		if Option(o) == nil {
			errs = multierr.Append(errs, invalid("an option", "is nil"))
		} else {
			errs = multierr.Append(errs, o.apply(&c))
		}
	}
	return c, errs
}

func invalid(key, format string, args ...any) error {
	return fmt.Errorf("%w: %s %s", ErrInvalid, key, fmt.Sprintf(format, args...))
}

// atLeast makes an option for a number with a lower limit.
func atLeast[T ~int16 | ~int64](key string, value, least T, field func(*config) *T) option {
	return func(c *config) error {
		if value < least {
			return invalid(key, "is %v and must be at least %v", value, least)
		}
		*field(c) = value
		return nil
	}
}

func patterns(key string, expressions []string, field func(*config) *[]string) option {
	expressions = slices.Clone(expressions)
	return func(c *config) error {
		if _, err := pattern.Compile(expressions); err != nil {
			return invalid(key, "has a bad pattern: %v", err)
		}
		*field(c) = expressions
		return nil
	}
}

// exclusion sets a list both for the built-in synchronizer and in the exclusions that every round is given.
func exclusion(list func(string, []string, func(*config) *[]string) option, key string, items []string, fields func(*config) (own, held *[]string)) option {
	set := list(key, items, func(c *config) *[]string { own, _ := fields(c); return own })
	return func(c *config) error {
		err := set(c)
		own, held := fields(c)
		*held = *own
		return err
	}
}

func notNil[T comparable](name string, value T, field func(*config) *T) option {
	return func(c *config) error {
		var none T
		if value == none {
			return invalid(name, "was given nil")
		}
		*field(c) = value
		return nil
	}
}

// WithTopics selects the topics to mirror, new ones too (topics.include). The default is ".*".
// A topic that is being mirrored stays so if these patterns no longer match it, and its status says so.
func WithTopics(expressions ...string) Option {
	return filterOption{patterns("topics.include", expressions, func(c *config) *[]string { c.selectsTopics = true; return &c.topics.Include })}
}

// WithoutTopics leaves topics out (topics.exclude). It replaces the default, "__.*".
// Kafka's internal topics and the state topic are never mirrored. A topic that is being mirrored is
// PAUSED for as long as it is excluded, unless an operator has started it by name in spite of that.
func WithoutTopics(expressions ...string) Option {
	return filterOption{exclusion(patterns, "topics.exclude", expressions, func(c *config) (own, held *[]string) { return &c.topics.Exclude, &c.exclusions.Topics })}
}

// WithTranslatedTopics selects topics that give up identical offsets, and so need
// no filler and no padding (topics.translated). The default is none. A topic that
// was copied as translated stays so.
func WithTranslatedTopics(expressions ...string) Option {
	return patterns("topics.translated", expressions, func(c *config) *[]string { return &c.topics.Translated })
}

// WithPackedTopics selects topics whose history is copied with its gaps closed (topics.packed). That is fast, and keeps lookups by
// time right. Offsets are identical from the source's end at the first copy on. The default is none, and a topic that has begun keeps its mode.
func WithPackedTopics(expressions ...string) Option {
	return patterns("topics.packed", expressions, func(c *config) *[]string { return &c.topics.Packed })
}

// WithAtomicTopics selects the topics whose transactions fail over whole (transactions.atomic.topics). Name all that an
// application reads and writes, and its groups in [WithAtomicGroups]. One host copies them all. The default is none.
func WithAtomicTopics(expressions ...string) Option {
	return patterns(hostoptions.AtomicKey, expressions, func(c *config) *[]string { return &c.atomicTopics })
}

// WithAtomicGroups selects the groups whose commits belong to those transactions (transactions.atomic.groups). The mirror
// then needs Read on the source's __consumer_offsets. It reads all of that topic, unless each expression matches only one name.
func WithAtomicGroups(expressions ...string) Option {
	return patterns("transactions.atomic.groups", expressions, func(c *config) *[]string { return &c.atomicGroups })
}

// WithStartPosition leaves out the history of each topic whose first copy begins from now on (start.position). Offsets are identical
// from there. A group that stands before it is committed at it. The default is the start of the log, and compacted topics are always copied whole.
func WithStartPosition(position StartPosition) Option {
	return option(func(c *config) error {
		c.topics.Start = position
		if timed, aged := !position.At.IsZero(), position.Age != 0; position.Age < 0 || timed && aged || position.Latest && (timed || aged) {
			return invalid("start.position", "must be just one of the end, a time and an age above 0")
		}
		return nil
	})
}

// StartPosition is where the first copy of a topic begins.
type StartPosition = metasync.StartPosition

// WithReplicationFactor sets the replication factor of the topics that the mirror creates, the state
// topic too (replication.factor). The default is the destination's, and for the state topic up to 3.
func WithReplicationFactor(replicas int16) AdminOption {
	return adminOption{atLeast("replication.factor", replicas, 1, func(c *config) *int16 { return &c.topics.ReplicationFactor })}
}

// WithPaddingBudget bounds the markers that one partition may spend on the holes of a
// compacted history (padding.max.offsets). The default is 10 million, or 780 MB a replica.
func WithPaddingBudget(offsets int64) Option {
	return atLeast("padding.max.offsets", offsets, 0, func(c *config) *int64 { return &c.topics.PaddingBudget })
}

// WithDivergencePolicy says what to do when the destination holds what the source does not
// (divergence.policy). The default is [Halt]. [Rebuild] deletes the destination's topic without asking again.
func WithDivergencePolicy(policy Policy) Option {
	return option(func(c *config) error {
		c.policy = policy
		return checkPolicy("divergence.policy", policy)
	})
}

// WithDeletedTopicsPolicy says what becomes of the copy of a topic that the source has deleted (deleted.topics.policy).
// The default is [HaltDeletedTopics]. With [DeleteCopies], an accident on the source reaches the destination after [WithDestructiveSyncDelay].
func WithDeletedTopicsPolicy(policy DeletedTopicsPolicy) Option {
	return option(func(c *config) error {
		if c.topics.DeleteCopies = policy == DeleteCopies; policy != DeleteCopies && policy != HaltDeletedTopics {
			return invalid("deleted.topics.policy", "is %q and must be halt or delete", policy)
		}
		return nil
	})
}

// DeletedTopicsPolicy is what to do about a topic that the source has deleted.
type DeletedTopicsPolicy string

// The policies for deleted topics.
const (
	// HaltDeletedTopics keeps the copy, and leaves the topic FAILED until an operator stops it.
	HaltDeletedTopics DeletedTopicsPolicy = "halt"
	// DeleteCopies deletes the copy too, and takes the topic out of the mirror. A new topic of that name is then mirrored like any other.
	DeleteCopies DeletedTopicsPolicy = "delete"
)

const leastBufferMemory = 1 << 20

// WithBufferMemory bounds the bytes that are fetched and not yet written, with the garbage that they leave
// for Go's collector (buffer.memory). The default is 128 MiB, and the least 1 MiB.
func WithBufferMemory(bytes int64) Option {
	return atLeast("buffer.memory", bytes, leastBufferMemory, func(c *config) *int64 { return &c.bufferMemory })
}

// WithBatchMerging says whether this host may merge batches where that is faster (batches.merge). It may by default. Without merging
// it takes the least CPU, but a log of small batches is copied more slowly, and costs the destination's brokers more.
func WithBatchMerging(allowed bool) Option {
	return option(func(c *config) error {
		c.passThrough = !allowed
		return nil
	})
}

// WithRateLimit bounds the bytes a second that each host fetches from the source, as they are
// on the wire (throttled.rate). The default, 0, is no limit. A batch is always fetched whole.
func WithRateLimit(bytesPerSecond int64) Option {
	return atLeast("throttled.rate", bytesPerSecond, 0, func(c *config) *int64 { return &c.rateLimit })
}

// SetRateLimit changes the limit of [WithRateLimit] on this host, also while it runs. 0 or less lifts it.
func (m *Mirror) SetRateLimit(bytesPerSecond int64) { m.rateLimit.Store(max(0, bytesPerSecond)) }

// WithSessionTimeout sets the lease: how long a dead host holds its partitions
// (session.timeout.ms). The default is 10 s. The destination must allow it, and
// by default allows no less than 6 s. A host that stalls for longer must align its partitions again.
func WithSessionTimeout(timeout time.Duration) Option {
	if timeout > time.Hour {
		return option(func(*config) error { return invalid("session.timeout.ms", "is %v and must be at most 1h", timeout) })
	}
	return atLeast("session.timeout.ms", timeout, 500*time.Millisecond, func(c *config) *time.Duration { return &c.sessionTimeout })
}

// WithMetadataRefreshInterval sets how often topics and their metadata are
// synced (metadata.refresh.interval.ms). The default is 30 s.
func WithMetadataRefreshInterval(interval time.Duration) Option {
	return atLeast("metadata.refresh.interval.ms", interval, minInterval, func(c *config) *time.Duration { return &c.metadataInterval })
}

// WithHistoryRetention has the entries of [Admin.History] deleted once they are that old (history.retention.ms).
// The default, 0, keeps them for good. The host that syncs the metadata deletes them, and goes by its own clock.
func WithHistoryRetention(retention time.Duration) Option {
	return atLeast("history.retention.ms", retention, 0, func(c *config) *time.Duration { return &c.historyRetention })
}

// WithLogger sets where to log. By default nothing is logged.
// Its handler must not call the mirror, and copying waits while it blocks.
func WithLogger(logger *slog.Logger) AdminOption {
	return adminOption{notNil("WithLogger", logger, func(c *config) **slog.Logger { return &c.logger })}
}

// WithStore keeps the state in a store of the host's, which the host also closes.
// The default is the topic [coordinator.DefaultTopic] on the destination. All hosts
// and admins of a destination must use one store, and it must outlive the source.
func WithStore(store coordinator.Store) AdminOption {
	return adminOption{notNil("WithStore", store, func(c *config) *coordinator.Store { return &c.store })}
}

// WithSourceStore names the store of any mirrors into the source, which tells of loops, chains and the
// position to fail back from. The default is the store of [WithStore] if there is one, and else
// the topic [coordinator.DefaultTopic] on the source. Only [Admin.Reverse] writes to it.
func WithSourceStore(store coordinator.Store) AdminOption {
	return adminOption{notNil("WithSourceStore", store, func(c *config) *coordinator.Store { return &c.sourceStore })}
}

// WithPool replaces [fetch.NewPool], to tune, wrap or replace the pool that copies partitions. A pool that does the copying
// by itself writes through a [fetch.Tracker], which stores the positions that groups, a failover and a failback need.
func WithPool(factory fetch.Factory) Option {
	return option(func(c *config) error {
		if factory == nil {
			return invalid("WithPool", "was given nil")
		}
		c.pool = factory
		return nil
	})
}
