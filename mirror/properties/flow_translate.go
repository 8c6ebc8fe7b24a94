package properties

import (
	"cmp"
	"slices"
	"strings"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/mirror"
)

// ownPrefix marks a key as the mirror's where Kafka's clients have one of the same name.
const ownPrefix = "clustermirror."

// MirrorMaker's keys, which a flow may set or else takes from the top of the file.
var (
	topicKeys = []string{
		"topics", "topics.exclude", "topics.blacklist", "topic.filter.class", "heartbeats.replication.enabled",
		"replication.policy.class", "replication.policy.separator", "replication.policy.internal.topic.separator.enabled",
		"source.cluster.alias", "target.cluster.alias", "replication.factor", "refresh.topics.enabled",
		"transforms", "connector.class", "forwarding.admin.class", heartbeatsKey, "emit.checkpoints.enabled",
	}
	// syncKeys are those that a flow which is only the way back also takes from the way there.
	syncKeys = []string{
		"groups", "groups.exclude", "groups.blacklist", "group.filter.class", "refresh.groups.enabled",
		"config.properties.exclude", "config.properties.blacklist", "config.property.filter.class", "use.defaults.from",
		"sync.group.offsets.enabled", "sync.topic.configs.enabled", "sync.topic.acls.enabled",
		"sync.group.offsets.interval.seconds", "sync.topic.configs.interval.seconds", "sync.topic.acls.interval.seconds", "refresh.topics.interval.seconds",
	}
	converterKeys = []string{"key.converter", "value.converter", "header.converter"}
	consumerKeys  = []string{"auto.offset.reset", "isolation.level"}
	flowKeys      = slices.Concat([]string{clustersKey, enabledKey}, topicKeys, syncKeys, converterKeys)

	// counterparts gives MirrorMaker's key for each of the mirror's that has another name there.
	counterparts = map[string]string{"topics.include": "topics", "groups.include": "groups", "topic.properties.exclude": "config.properties.exclude"}
)

// translation fills in a [Flow]. It goes on after a fault, so that one error names them all.
type translation struct {
	*Flow
	file *makerFile
	// keys has MirrorMaker's keys as they hold for this flow.
	keys *File
	// wayBack is set if the file enables only the opposite flow.
	wayBack bool
}

func translateFlow(file *makerFile, d direction, wayBack bool) *Flow {
	// The worker that resolves a connector's references is the target's.
	file.declareProviders(d.target + ".")
	t := &translation{Flow: &Flow{direction: d}, file: file, wayBack: wayBack}
	t.source, t.destination = file.clients(d, wayBack)
	t.gatherKeys()
	t.refuseCode()
	topics := t.selectTopics()
	t.start()
	t.replicas()
	t.syncMetadata(topics)
	t.syncGroups()
	t.accountForLines()
	return t.Flow
}

func (t *translation) gatherKeys() {
	d := t.direction
	levels, syncLevels := []string{d.prefix(), ""}, []string{d.prefix(), ""}
	if t.wayBack {
		syncLevels = []string{d.prefix(), d.opposite().prefix(), ""}
	}
	t.keys = t.file.view(topicKeys, levels...).with(slices.Concat(
		t.file.view(syncKeys, syncLevels...).document().entries,
		t.file.view(converterKeys, d.prefix(), "", d.target+".").document().entries,
		t.file.view(consumerKeys, d.consumerOnlyLevels()...).document().entries,
	)...)

	// A name that MirrorMaker has too has its meaning, and a client's is tuning.
	own := lists.Filter(knownKeys, func(key string) bool {
		return isMirrorKey(key) && !slices.Contains(flowKeys, key) && !slices.Contains(alsoClientKeys, key) && counterparts[key] == ""
	})
	// At the top of the file, a key about the source or the destination was written for the way there, on which they are the other way round.
	sided := func(key string) bool {
		return t.wayBack && (strings.Contains(key, "source.") || strings.Contains(key, "destination."))
	}
	t.own = t.file.view(slices.DeleteFunc(slices.Clone(own), sided), levels...).with(slices.Concat(
		t.file.view(lists.Filter(own, sided), d.prefix()).document().entries,
		t.file.view(alsoClientKeys, d.prefix()+ownPrefix, ownPrefix).document().entries,
	)...)
	for _, key := range mirrorKeys {
		if theirs := counterparts[key.Name]; theirs != "" {
			if view := t.file.view([]string{key.Name}, levels...); view.document().has(key.Name) {
				t.fail(view.refuse(key.Name, "is not MirrorMaker's, which ignores it: in this file the key is %s", theirs))
			}
		}
	}
}

// refuseCode refuses the keys that have MirrorMaker run Java classes which could change or drop what is copied.
func (t *translation) refuseCode() {
	if t.text("transforms", "") != "" {
		t.refuse("transforms", "cannot be honoured, since a mirror copies each record as it is: remove it, or leave these topics to MirrorMaker")
	}
	for _, key := range converterKeys {
		t.onlyClass(key, "org.apache.kafka.connect.converters.ByteArrayConverter", "a mirror copies each record as it is, so remove the key or leave these topics to MirrorMaker")
	}
	t.onlyClass("topic.filter.class", mirrorMakerPackage+"DefaultTopicFilter", "select the topics with topics and topics.exclude")
	t.onlyClass("group.filter.class", mirrorMakerPackage+"DefaultGroupFilter", "select the groups with groups and groups.exclude")
	t.onlyClass("config.property.filter.class", mirrorMakerPackage+"DefaultConfigPropertyFilter", "select the configs with config.properties.exclude")
	t.onlyClass("connector.class", mirrorMakerPackage+"MirrorSourceConnector", "remove the key")
	t.onlyClass("forwarding.admin.class", "org.apache.kafka.clients.admin.ForwardingAdmin", "the mirror asks the brokers themselves for topics and ACLs, so remove the key if it may")

	const key = "interceptor.classes"
	d := t.direction
	for _, levels := range [][]string{d.consumerOnlyLevels(), {d.prefix() + "producer.override.", d.target + ".producer."}} {
		view := t.file.view([]string{key}, levels...)
		classes, _, err := view.Lookup(key)
		// Confluent's interceptors for monitoring only count the records.
		if t.fail(err); slices.ContainsFunc(splitList(classes), func(class string) bool { return !strings.HasPrefix(class, "io.confluent.monitoring.") }) {
			t.fail(view.refuse(key, "cannot be honoured, and an interceptor can change or drop records: remove the key if yours does neither"))
		} else if classes != "" {
			t.ignore(view.document().byKey[key])
		}
	}
}

func (t *translation) onlyClass(key, class, remedy string) {
	if !isClass(t.text(key, class), class) {
		t.refuse(key, "names a class that cannot be honoured, as only %s can: %s", class, remedy)
	}
}

// isClass also takes a class's name without its package.
func isClass(value, class string) bool {
	return strings.EqualFold(value, class) || strings.EqualFold(value, class[strings.LastIndexByte(class, '.')+1:])
}

func (t *translation) fail(err error) { t.errs = multierr.Append(t.errs, err) }

func (t *translation) refuse(key, format string, args ...any) {
	t.fail(t.keys.refuse(key, format, args...))
}

func (t *translation) add(options ...mirror.Option) { t.translated = append(t.translated, options...) }

func (t *translation) text(key, otherwise string) string {
	value, set, err := t.keys.Lookup(key)
	if t.fail(err); err != nil || !set {
		return otherwise
	}
	return value
}

func (t *translation) boolean(key string, otherwise bool) bool {
	value, err := t.keys.boolean(key, otherwise)
	t.fail(err)
	return value
}

// patterns reads a filter, which is empty or one expression. A key's old name counts only if the new one is not set at any level.
func (t *translation) patterns(key, oldKey, otherwise string) []string {
	if !t.keys.document().has(key) {
		key = cmp.Or(oldKey, key)
	}
	expressions, err := javaPatterns(t.text(key, otherwise))
	if err != nil {
		t.refuse(key, "%w", err)
	}
	return expressions
}

// differs tells of a difference from MirrorMaker's result, at the line of the key if that is set.
func (t *translation) differs(key, message string) {
	e := t.keys.document().byKey[key]
	t.warnings = append(t.warnings, Warning{t.file.name, e.line, e.written, message})
}
