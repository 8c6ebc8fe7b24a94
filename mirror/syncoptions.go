package mirror

import (
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/metasync"
)

// minInterval is the shortest time between two rounds of a sync.
const minInterval = 10 * time.Millisecond

// WithSynchronizer adds a kind of metadata sync, or replaces the built-in kind of that name. One of the mirror's hosts calls
// the synchronizer at the given interval, which is at least 10 ms. While its rounds fail, [Mirror.WaitSynced] and a promotion wait for it.
//
// A replacement gets none of the mirror's options but the exclusions, which are in its round. The synchronizers of package
// metasync add those to their own rules. To keep a built-in kind as it is and do more around it, use [WithSyncWrapper].
// A replacement for [SyncTopics] chooses the topics, and has them copied through [metasync.Round].Admit.
// [Mirror.Check] cannot try out a synchronizer of your own, and warns if one has replaced the sync of configs or ACLs.
//
// The kinds "recovery-point" and "completeness" cannot be replaced, since status relies on what they measure. A synchronizer
// with such a name runs beside the built-in one, and status lists it as "own-recovery-point" or "own-completeness".
func WithSynchronizer(kind SyncKind, interval time.Duration, synchronizer metasync.Synchronizer) Option {
	return option(func(c *config) error {
		if kind == "" || synchronizer == nil || interval < minInterval {
			return invalid("WithSynchronizer", "needs a kind, a synchronizer and an interval of at least %v", minInterval)
		}
		c.synchronizers[kind] = schedule{synchronizer: synchronizer, interval: interval}
		return nil
	})
}

// WithSyncWrapper puts a synchronizer of yours around that of a kind, as to trace or time its rounds, or to do more after each.
// The inner one has all of the mirror's options and its usual interval, and [Mirror.Check] tries it out without the wrapper.
// Call the inner one in each round, and return its report and its error: status takes a round without an error for work that is done.
// Several calls add up, the first innermost. Wrap is called by [New], and again by [Mirror.SetFilters].
func WithSyncWrapper(kind SyncKind, wrap func(inner metasync.Synchronizer) metasync.Synchronizer) Option {
	return option(func(c *config) error {
		if wrap == nil {
			return invalid("WithSyncWrapper", "was given nil")
		}
		c.wrappers = append(c.wrappers, syncWrapper{kind, wrap})
		return nil
	})
}

type syncWrapper struct {
	kind SyncKind
	wrap func(metasync.Synchronizer) metasync.Synchronizer
}

// WithoutSync switches built-in kinds of sync off. Without [SyncTopics] no new topic is
// mirrored. Without [SyncACLs] mirror topics are not made read-only either: to keep
// that and copy no ACL, use [WithACLs] with no rule. Without [SyncConfigs] a topic keeps the configs
// that it was created with, or was given on the destination since. [SyncLogStart] is log.start.offset.sync. [SyncPosition] is off unless
// [WithPositionGroup] is given, and is not named here. Without [SyncGroups] no group config follows either. Several calls add up.
func WithoutSync(kinds ...SyncKind) Option {
	kinds = slices.Clone(kinds)
	return option(func(c *config) error {
		for _, kind := range kinds {
			c.synchronizers[kind] = schedule{}
		}
		return nil
	})
}

// WithoutTopicConfigs selects the config keys that are left to the destination (topic.properties.exclude).
// It replaces the default: throttled replicas, min.insync.replicas, unclean election and tiered storage.
func WithoutTopicConfigs(expressions ...string) Option {
	return exclusion(patterns, "topic.properties.exclude", expressions, func(c *config) (own, held *[]string) {
		return &c.topics.ExcludeConfigs, &c.exclusions.Configs
	})
}

// WithDestructiveSyncDelay sets how long a higher log start offset, a shorter retention or a cleanup policy
// that drops data waits before it follows (destructive.sync.delay.ms). The default is an hour: the time
// that you have to notice an accident on the source.
func WithDestructiveSyncDelay(delay time.Duration) Option {
	return atLeast("destructive.sync.delay.ms", delay, 0, func(c *config) *time.Duration { return &c.topics.DestructiveDelay })
}

// WithGroups selects the groups whose positions are synced (groups.include). The default is ".*".
func WithGroups(expressions ...string) Option {
	return filterOption{patterns("groups.include", expressions, func(c *config) *[]string { return &c.groups.Include })}
}

// WithoutGroups leaves groups out (groups.exclude). The default is none.
func WithoutGroups(expressions ...string) Option {
	return filterOption{exclusion(patterns, "groups.exclude", expressions, func(c *config) (own, held *[]string) { return &c.groups.Exclude, &c.exclusions.Groups })}
}

// WithGroupsRefreshInterval sets how often groups are synced (groups.refresh.interval.ms).
// The default is 1 s. After a failover, consumers read again what they consumed in about that time.
func WithGroupsRefreshInterval(interval time.Duration) Option {
	return atLeast("groups.refresh.interval.ms", interval, minInterval, func(c *config) *time.Duration { return &c.groupsInterval })
}

// WithGroupsMaxHold sets how long a commit waits until all that the source had before it is copied (groups.hold.max.ms), so that
// a failover skips no input whose output it lacks. After that it is applied, and its group is named as ahead. The default is 5 minutes, and 0 never waits.
func WithGroupsMaxHold(limit time.Duration) Option {
	set := atLeast("groups.hold.max.ms", limit, 0, func(c *config) *time.Duration { return &c.groups.MaxHold })
	return option(func(c *config) error {
		err := set(c)
		if limit == 0 {
			// To metasync, 0 means the default.
			c.groups.MaxHold = -1
		}
		return err
	})
}

// WithPositionGroup has the mirror commit its position to a consumer group on the source (position.group), so that
// existing lag dashboards show it. Name a group that no consumer uses. By default the source is only read.
func WithPositionGroup(group string) Option {
	return option(func(c *config) error {
		if c.positionGroup = group; group == "" {
			return invalid("position.group", "is empty")
		}
		return nil
	})
}

// WithACLs selects the ACLs that follow the source (acls.include), by rules of the form
// type;nameRegex;operation;permission;principal, whose missing fields match all. The default, ".*",
// takes those on topics, groups and transactional IDs. Cluster ACLs need a rule with the type "cluster".
func WithACLs(rules ...string) Option {
	return aclRules("acls.include", rules, func(c *config) *[]string { return &c.acls.Include })
}

// WithoutACLs leaves ACLs out (acls.exclude), by the rules of [WithACLs]. The default is none.
// Leaving out a DENY widens the grants that it limits.
func WithoutACLs(rules ...string) Option {
	return exclusion(aclRules, "acls.exclude", rules, func(c *config) (own, held *[]string) { return &c.acls.Exclude, &c.exclusions.ACLs })
}

func aclRules(key string, rules []string, field func(*config) *[]string) option {
	rules = slices.Clone(rules)
	return func(c *config) error {
		if _, err := acl.NewFilter(rules, nil); err != nil {
			return invalid(key, "has a bad %v", err)
		}
		*field(c) = rules
		return nil
	}
}

// WithDestinationPrincipal names the mirror's own principal there, such as "User:mirror" (destination.principal).
// The default comes from the SASL user or the client certificate. The read-only DENYs spare this principal.
func WithDestinationPrincipal(principal string) Option {
	return option(func(c *config) error {
		c.acls.Principal = principal
		return checkPrincipals("destination.principal", principal)
	})
}

// WithAdminPrincipals names who else may write to the state topic, and change and trim mirror topics
// (admin.principals): those who are to fail over, and the principals of other mirrors into the same
// destination. The default is none. It grants nothing: it only spares them the read-only DENYs.
func WithAdminPrincipals(principals ...string) Option {
	principals = slices.Clone(principals)
	return option(func(c *config) error {
		c.acls.Admins = principals
		return checkPrincipals("admin.principals", principals...)
	})
}

func checkPrincipals(key string, principals ...string) error {
	for _, principal := range principals {
		if kind, name, _ := strings.Cut(principal, ":"); kind == "" || name == "" || name == "*" {
			return invalid(key, "has %q, and needs one principal with its type, such as User:alice", principal)
		}
	}
	return nil
}
