package properties

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/mirror"
)

// Key describes one of the mirror's keys, for a help text.
type Key struct {
	Name string
	// Summary is one sentence, which ends with the default in brackets.
	Summary string
}

type mirrorKey struct {
	Key
	format
}

var mirrorKeys = []mirrorKey{
	{Key{"topics.include", "Patterns of the topics to mirror (.*)."}, patterns(mirror.WithTopics)},
	{Key{"topics.exclude", "Patterns of the topics to leave out (__.*)."}, patterns(mirror.WithoutTopics)},
	{Key{"topics.prefix", "Put before each topic's name on the destination (none)."}, text(mirror.WithTopicPrefix, prefixRule)},
	{Key{"topics.rename", "Other names for topics on the destination, each as REGEX->REPLACEMENT (none)."}, renames},
	{Key{"topics.translated", "Patterns of the topics that give up identical offsets (none)."}, patterns(mirror.WithTranslatedTopics)},
	{Key{"topics.packed", "Patterns of the topics whose offsets are identical only after their history (none)."}, patterns(mirror.WithPackedTopics)},
	{Key{"start.position", "Where a first copy begins: earliest, latest, an RFC 3339 time or an age such as 24h (earliest)."}, startPosition},
	{Key{"groups.include", "Patterns of the groups to sync (.*)."}, patterns(mirror.WithGroups)},
	{Key{"groups.exclude", "Patterns of the groups to leave out (none)."}, patterns(mirror.WithoutGroups)},
	{Key{"groups.prefix", "Put before each group's name on the destination (none)."}, text(mirror.WithGroupPrefix, prefixRule)},
	{Key{"groups.hold.max.ms", "How long a commit waits for its outputs to be copied; 0 never waits (300000)."}, millis(mirror.WithGroupsMaxHold, "at least 0")},
	{Key{"transactions.atomic.topics", "Patterns of the topics whose transactions fail over whole (none)."}, patterns(mirror.WithAtomicTopics)},
	{Key{"transactions.atomic.groups", "Patterns of the groups that commit in those transactions (none)."}, patterns(mirror.WithAtomicGroups)},
	{Key{"acls.include", "ACLs to sync, each as type;nameRegex;operation;permission;principal (.*)."}, aclRules(mirror.WithACLs)},
	{Key{"acls.exclude", "ACLs to leave out (none)."}, aclRules(mirror.WithoutACLs)},
	{Key{"quotas.include", "Patterns of the users and client IDs whose quotas follow (none)."}, patterns(mirror.WithQuotas)},
	{Key{"schemas.source.url", "The source's schema registry, whose schemas then follow with their IDs (none)."}, registryURLs(sourceRegistry)},
	{Key{"schemas.destination.url", "The destination's schema registry (none)."}, registryURLs(destinationRegistry)},
	{Key{"schemas.include", "Patterns of the subjects that follow (.*)."}, patterns(mirror.WithSchemas)},
	{Key{"topic.properties.exclude", "Patterns of the topic configs left to the destination (those on replicas and tiering)."}, patterns(mirror.WithoutTopicConfigs)},
	{Key{"metadata.refresh.interval.ms", "How often topics, configs and ACLs are synced (30000)."}, millis(mirror.WithMetadataRefreshInterval, "at least 10")},
	{Key{"groups.refresh.interval.ms", "How often groups are synced (1000)."}, millis(mirror.WithGroupsRefreshInterval, "at least 10")},
	{Key{"log.start.offset.sync", "Whether log start offsets follow the source's (true)."}, syncSwitch(mirror.SyncLogStart)},
	{Key{"destructive.sync.delay.ms", "How long a change that drops data waits before it follows (3600000)."}, millis(mirror.WithDestructiveSyncDelay, "at least 0")},
	{Key{"divergence.policy", "What to do about records that only the destination has: halt, append or rebuild (halt)."}, choice(mirror.WithDivergencePolicy, "halt, append or rebuild")},
	{Key{"deleted.topics.policy", "What becomes of the copy of a topic that the source has deleted: halt or delete (halt)."}, choice(mirror.WithDeletedTopicsPolicy, "halt or delete")},
	{Key{"destination.principal", "The mirror's own principal there (from the SASL user)."}, text(mirror.WithDestinationPrincipal, "one principal with its type, such as User:alice")},
	{Key{"admin.principals", "Who else may write to the state topic (none)."}, principals(mirror.WithAdminPrincipals)},
	{Key{"replication.factor", "For the topics that the mirror creates (the destination's default)."}, number(mirror.WithReplicationFactor, "from 1 to 32767")},
	{Key{"padding.max.offsets", "Markers a partition may spend on compaction holes (10000000)."}, number(mirror.WithPaddingBudget, "at least 0")},
	{Key{"throttled.rate", "Bytes a second that each host may fetch (no limit)."}, number(mirror.WithRateLimit, "at least 0")},
	{Key{"position.group", "A consumer group on the source to which the mirror commits its position (none)."}, text(mirror.WithPositionGroup, "the name of a group")},
	{Key{"buffer.memory", "Bytes fetched and not yet written (134217728)."}, number(mirror.WithBufferMemory, "at least 1048576")},
	{Key{"batches.merge", "Whether batches are merged where that is faster; false takes the least CPU (true)."}, boolean(mirror.WithBatchMerging)},
	{Key{"history.retention.ms", "How long the history keeps an entry; 0 is for good (0)."}, millis(mirror.WithHistoryRetention, "at least 0")},
	{Key{"session.timeout.ms", "How long a dead host holds its partitions (10000)."}, millis(mirror.WithSessionTimeout, "from 500 to 3600000")},
}

// MirrorKeys lists the keys that [File.Options] reads.
func MirrorKeys() []Key {
	return lists.Map(mirrorKeys, func(key mirrorKey) Key { return key.Key })
}

// Options gives an option for each of the mirror's keys that the file sets. Those that are a [mirror.AdminOption] also suit
// [mirror.NewAdmin]. The error names each bad value, and each filter of another mirroring tool, such as topics.blacklist.
func (f *File) Options() ([]mirror.Option, error) {
	return f.options(sourceRegistry, destinationRegistry)
}

// AdminOptions gives those of [File.Options] that suit [mirror.NewAdmin]. It does not read the
// login of the source's schema registry, whose secrets may be out of reach in a disaster.
func (f *File) AdminOptions() ([]mirror.AdminOption, error) {
	all, err := f.options(destinationRegistry)
	return forAdmin(all), err
}

func forAdmin(all []mirror.Option) (options []mirror.AdminOption) {
	for _, option := range all {
		if shared, ok := option.(mirror.AdminOption); ok {
			options = append(options, shared)
		}
	}
	return options
}

// options leaves out each schema registry whose prefix it is not given.
func (f *File) options(registries ...string) ([]mirror.Option, error) {
	var options []mirror.Option
	errs := f.refuseForeignFilters()
	for _, key := range mirrorKeys {
		if prefix := strings.TrimSuffix(key.Name, "url"); registryOptions[prefix] != nil {
			if slices.Contains(registries, prefix) {
				option, err := f.registry(prefix, key.format)
				options, errs = append(options, option...), multierr.Append(errs, err)
			}
			continue
		}
		value, set, err := f.Lookup(key.Name)
		if err != nil || !set {
			errs = multierr.Append(errs, err)
		} else if option := key.parse(value); option != nil && accepted(option) {
			options = append(options, option)
		} else {
			errs = multierr.Append(errs, f.refuse(key.Name, "must be %s", key.rule))
		}
	}
	if errs != nil {
		return nil, errs
	}
	return options, nil
}

// accepted asks mirror.New, which does no I/O, whether an option is valid. Its error is dropped, because it quotes the value.
func accepted(option mirror.Option) bool {
	nowhere := mirror.Cluster(kgo.SeedBrokers("localhost"))
	_, err := mirror.New("trial", nowhere, nowhere, mirror.WithAtomicTopics("needed-by-the-groups"), option)
	return err == nil
}

// format is how the value of a mirror's key is written.
type format struct {
	// rule completes "must be".
	rule string
	// parse gives nil for a value that it cannot read. Package mirror checks the range.
	parse func(value string) mirror.Option
}

func patterns(with func(...string) mirror.Option) format {
	return format{`a comma list of RE2 expressions, in which ".*" matches any text, with each backslash written twice and no lookahead`,
		func(value string) mirror.Option { return with(SplitPatterns(value)...) }}
}

func aclRules(with func(...string) mirror.Option) format {
	return format{"a comma list of rules of the form type;nameRegex;operation;permission;principal, such as topic;orders.*;read", patterns(with).parse}
}

const prefixRule = "made of letters, digits, dots, underscores and hyphens"

var renames = format{
	"a comma list such as legacy-(.*)->core.$1, in which each entry has an RE2 expression, an arrow, and a topic's name with $1 for a group of that expression",
	func(value string) mirror.Option {
		var renames []mirror.Rename
		for _, entry := range SplitPatterns(value) {
			arrow := strings.LastIndex(entry, "->")
			if arrow < 1 {
				return nil
			}
			renames = append(renames, mirror.Rename{Pattern: strings.TrimSpace(entry[:arrow]), Replacement: strings.TrimSpace(entry[arrow+len("->"):])})
		}
		return mirror.WithTopicRenames(renames...)
	},
}

func principals(with func(...string) mirror.Option) format {
	return format{"a comma list of principals, each with its type, such as User:alice",
		func(value string) mirror.Option { return with(splitPrincipals(value)...) }}
}

func text(with func(string) mirror.Option, rule string) format { return format{rule, with} }

func choice[T ~string](with func(T) mirror.Option, rule string) format {
	return format{rule, func(value string) mirror.Option { return with(T(strings.ToLower(value))) }}
}

var startPosition = format{
	"earliest, latest, a time with its zone such as 2026-03-01T00:00:00Z, or an age in hours or less such as 168h",
	func(value string) mirror.Option {
		if at, err := time.Parse(time.RFC3339, value); err == nil {
			return mirror.WithStartPosition(mirror.StartPosition{At: at})
		}
		if age, err := time.ParseDuration(value); err == nil && age > 0 {
			return mirror.WithStartPosition(mirror.StartPosition{Age: age})
		}
		return map[string]mirror.Option{
			"earliest": mirror.WithStartPosition(mirror.StartPosition{}), "latest": mirror.WithStartPosition(mirror.StartPosition{Latest: true}),
		}[strings.ToLower(value)]
	},
}

func boolean(with func(bool) mirror.Option) format {
	return format{"true or false", func(value string) mirror.Option {
		return map[string]mirror.Option{"true": with(true), "false": with(false)}[strings.ToLower(value)]
	}}
}

func syncSwitch(kind mirror.SyncKind) format {
	return boolean(func(on bool) mirror.Option {
		if on {
			return mirror.WithoutSync()
		}
		return mirror.WithoutSync(kind)
	})
}

func number[T int16 | int64, O mirror.Option](with func(T) O, limits string) format {
	return format{"a whole number with no unit, " + limits, func(value string) mirror.Option {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || int64(T(n)) != n {
			return nil
		}
		return with(T(n))
	}}
}

func millis(with func(time.Duration) mirror.Option, limits string) format {
	const most = math.MaxInt64 / int64(time.Millisecond)
	return number(func(n int64) mirror.Option {
		if n > most || n < -most {
			return nil
		}
		return with(time.Duration(n) * time.Millisecond)
	}, limits)
}

func splitList(list string) []string { return tidy(strings.Split(list, ",")) }

func tidy(items []string) []string {
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// SplitPatterns splits a comma list of expressions, as in topics.include,
// but not at the commas of "a{1,3}", "[,]" or "\,". It drops empty ones.
func SplitPatterns(list string) []string {
	var patterns []string
	var closer byte
	start := 0
	for i := 0; i < len(list); i++ {
		switch char := list[i]; {
		case char == '\\':
			i++
		case closer != 0:
			if char == closer {
				closer = 0
			}
		case char == '[':
			closer = ']'
		case char == '{':
			closer = '}'
		case char == ',':
			patterns, start = append(patterns, list[start:i]), i+1
		}
	}
	return tidy(append(patterns, list[start:]))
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
