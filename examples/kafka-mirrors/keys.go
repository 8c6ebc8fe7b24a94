package main

import (
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
)

// mirrorKey is a key of --mirror-config that stands for an option. The library checks the value's range.
type mirrorKey struct {
	name, summary string
	option        parser
}

type parser func(value string) (mirror.Option, error)

var mirrorKeys = []mirrorKey{
	{"topics.include", "Patterns of the topics to mirror (.*).", patterns(mirror.WithTopics)},
	{"topics.exclude", "Patterns of the topics to leave out (__.*).", patterns(mirror.WithoutTopics)},
	{"topics.translated", "Patterns of the topics that give up identical offsets (none).", patterns(mirror.WithTranslatedTopics)},
	{"groups.include", "Patterns of the groups to sync (.*).", patterns(mirror.WithGroups)},
	{"groups.exclude", "Patterns of the groups to leave out (none).", patterns(mirror.WithoutGroups)},
	{"acls.include", "ACLs to sync, each as type;nameRegex;operation;permission;principal (.*).", patterns(mirror.WithACLs)},
	{"acls.exclude", "ACLs to leave out (none).", patterns(mirror.WithoutACLs)},
	{"topic.properties.exclude", "Patterns of the topic configs left to the destination (those on replicas and tiering).", patterns(mirror.WithoutTopicConfigs)},
	{"metadata.refresh.interval.ms", "How often topics, configs and ACLs are synced (30000).", millis(mirror.WithMetadataRefreshInterval)},
	{"groups.refresh.interval.ms", "How often groups are synced (1000).", millis(mirror.WithGroupsRefreshInterval)},
	{"log.start.offset.sync", "Whether log start offsets follow the source's (true).", syncSwitch(metasync.KindLogStart)},
	{"destructive.sync.delay.ms", "How long a change that drops data waits before it follows (3600000).", millis(mirror.WithDestructiveSyncDelay)},
	{"divergence.policy", "What to do about records that only the destination has: halt, append or rebuild (halt).", policy},
	{"destination.principal", "The mirror's own principal there (from the SASL user).", text(mirror.WithDestinationPrincipal)},
	{"admin.principals", "Who else may write to the state topic (none).", principals(mirror.WithAdminPrincipals)},
	{"replication.factor", "For the topics that the mirror creates (the destination's default).", number(mirror.WithReplicationFactor)},
	{"padding.max.offsets", "Markers a partition may spend on compaction holes (10000000).", number(mirror.WithPaddingBudget)},
	{"throttled.rate", "Bytes a second that each host may fetch (no limit).", number(mirror.WithRateLimit)},
	{"position.group", "A consumer group on the source to which the mirror commits its position (none).", text(mirror.WithPositionGroup)},
	{"buffer.memory", "Bytes fetched and not yet written (134217728).", number(mirror.WithBufferMemory)},
	{"session.timeout.ms", "How long a dead host holds its partitions (10000).", millis(mirror.WithSessionTimeout)},
}

// mirrorPrefixes begin keys that can only be meant for the mirror, and not for a Kafka client.
var mirrorPrefixes = []string{
	"topics.", "topic.", "groups.", "acls.", "metadata.refresh.", "log.start.", "destructive.",
	"replication.", "padding.", "divergence.", "destination.", "admin.", "throttled.", "position.",
}

var errNotNumber = errors.New("is not a whole number, or is too large")

func patterns(with func(...string) mirror.Option) parser {
	return func(value string) (mirror.Option, error) { return with(splitPatterns(value)...), nil }
}

func text(with func(string) mirror.Option) parser {
	return func(value string) (mirror.Option, error) { return with(value), nil }
}

func policy(value string) (mirror.Option, error) {
	chosen := mirror.Policy(strings.ToLower(value))
	if !slices.Contains([]mirror.Policy{mirror.Halt, mirror.Append, mirror.Rebuild}, chosen) {
		return nil, errors.New("must be halt, append or rebuild")
	}
	return mirror.WithDivergencePolicy(chosen), nil
}

func principals(with func(...string) mirror.Option) parser {
	return func(value string) (mirror.Option, error) { return with(splitPrincipals(value)...), nil }
}

var nextPrincipal = regexp.MustCompile(`[,;]\s*(\w+:)`)

// splitPrincipals splits only before a type such as "User:", since a certificate's name has commas of its own.
func splitPrincipals(list string) (names []string) {
	for name := range strings.Lines(nextPrincipal.ReplaceAllString(list, "\n$1")) {
		if name = strings.Trim(name, " \t\n,;"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func syncSwitch(kind metasync.Kind) parser {
	return func(value string) (mirror.Option, error) {
		switch strings.ToLower(value) {
		case "true":
			return mirror.WithoutSync(), nil
		case "false":
			return mirror.WithoutSync(kind), nil
		}
		return nil, errors.New("must be true or false")
	}
}

func number[T int16 | int64, O mirror.Option](with func(T) O) parser {
	return func(value string) (mirror.Option, error) {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || int64(T(n)) != n {
			return nil, errNotNumber
		}
		return with(T(n)), nil
	}
}

func millis(with func(time.Duration) mirror.Option) parser {
	const most = math.MaxInt64 / int64(time.Millisecond)
	return func(value string) (mirror.Option, error) {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n > most || n < -most {
			return nil, errNotNumber
		}
		return with(time.Duration(n) * time.Millisecond), nil
	}
}

func (s settings) mirrorOptions() ([]mirror.Option, error) {
	var options []mirror.Option
	for _, key := range mirrorKeys {
		if value, set := s.values[key.name]; set {
			option, err := key.option(value)
			if err != nil {
				return nil, s.refuse(key.name, "%v", err)
			}
			options = append(options, option)
		}
	}
	return options, nil
}

// strayKeys gives the keys that are meant for the mirror and have no effect, such as misspelt ones.
func (s settings) strayKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.values)), func(name string) bool {
		return slices.ContainsFunc(mirrorKeys, func(key mirrorKey) bool { return key.name == name }) ||
			!slices.ContainsFunc(mirrorPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}
