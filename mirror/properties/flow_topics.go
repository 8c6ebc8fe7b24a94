package properties

import (
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/mirror"
)

// replicationPolicy is one of the two ways in which MirrorMaker names a copy.
type replicationPolicy struct {
	// identity keeps each topic's name, unless it ends in "heartbeats".
	identity bool
	// source and target are the aliases as names have them.
	source, target               string
	separator, internalSeparator string
}

// likeHeartbeats matches the names that the identity policy treats as the default one does.
const likeHeartbeats = ".*heartbeats"

func (p replicationPolicy) prefix() string { return p.source + p.separator }

// internal matches the topics that MirrorMaker never copies, whatever its filters say.
func (p replicationPolicy) internal() []string {
	dot := regexp.QuoteMeta(p.internalSeparator)
	return []string{`__.*`, `\..*`, "mm2.*" + dot + "internal", ".*" + dot + "checkpoints" + dot + "internal"}
}

// cycles matches the topics whose names say that they came from the target, such as B.orders and C.B.orders in A->B.
func (p replicationPolicy) cycles() []string {
	// MirrorMaker splits a name at each separator, or with none after each character, and compares the parts with the alias.
	if p.separator == "" && len(p.target) != 1 || p.separator != "" && strings.Contains(p.target, p.separator) {
		return nil
	}
	separator, rest := regexp.QuoteMeta(p.separator), ".+"
	if p.identity {
		rest = likeHeartbeats
	}
	return []string{"(.*" + separator + ")?" + regexp.QuoteMeta(p.target) + separator + rest}
}

// heartbeats matches the topic of that name and its copies, which MirrorMaker takes although no filter selects them.
func (p replicationPolicy) heartbeats() []string {
	if p.separator == "" {
		return nil
	}
	return []string{"(.*" + regexp.QuoteMeta(p.separator) + ")?heartbeats"}
}

var legalInTopicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{0,248}$`)

func (t *translation) policy() replicationPolicy {
	const classKey = "replication.policy.class"
	part := func(key, otherwise string) string {
		value := t.text(key, otherwise)
		if !legalInTopicName.MatchString(value) {
			t.refuse(key, "becomes part of topics' names, so it must be set to letters and digits of ASCII, '.', '_' and '-'")
			return ""
		}
		return value
	}
	class := t.text(classKey, "DefaultReplicationPolicy")
	p := replicationPolicy{
		identity: isClass(class, mirrorMakerPackage+"IdentityReplicationPolicy"), separator: part("replication.policy.separator", "."),
		source: part("source.cluster.alias", t.direction.source), target: part("target.cluster.alias", t.direction.target),
	}
	if !p.identity && !isClass(class, mirrorMakerPackage+"DefaultReplicationPolicy") {
		t.refuse(classKey, "names a class that cannot be honoured, as only DefaultReplicationPolicy and IdentityReplicationPolicy of %s can: "+
			"use one of those, and for other names topics.prefix or topics.rename", strings.TrimSuffix(mirrorMakerPackage, "."))
	}
	if p.internalSeparator = "."; t.boolean("replication.policy.internal.topic.separator.enabled", true) {
		p.internalSeparator = p.separator
	}
	return p
}

// selection is the patterns of the topics that a flow copies.
type selection struct{ include, exclude []string }

// selectTopics sets which topics are copied, and their names.
func (t *translation) selectTopics() selection {
	policy := t.policy()
	t.name(policy)
	include := t.patterns("topics", "", ".*")
	exclude := t.patterns("topics.exclude", "topics.blacklist", `mm2.*\.internal, .*\.replica, __.*`)
	heartbeats := t.boolean("heartbeats.replication.enabled", true)
	if t.wayBack {
		t.differs("", t.direction.String()+" is not enabled, so it copies only the topics that --reverse or --start gives it")
		t.add(mirror.WithTopics(), mirror.WithoutTopics(policy.internal()...))
		return selection{}
	}
	selected := selection{include, slices.Concat(exclude, policy.internal(), policy.cycles())}
	excluded, _ := pattern.Compile(exclude)
	if heartbeats {
		if selected.include = slices.Concat(include, policy.heartbeats()); excluded.Match("heartbeats") {
			t.differs("topics.exclude", "the source's heartbeats are left out, which MirrorMaker copies in spite of an exclusion")
		}
	}
	if strings.ContainsAny(strings.Join(include, ""), "*+") && !excluded.Match("any-internal") {
		t.differs("", "topics that end in .internal or -internal are copied unless they are MirrorMaker's own, as since Kafka 4.0: "+
			"to leave them out as earlier releases did, add .*[-.]internal to topics.exclude")
	}
	t.add(mirror.WithTopics(selected.include...), mirror.WithoutTopics(selected.exclude...))
	return selected
}

// name gives the copies MirrorMaker's names. The mirror's own topics.prefix replaces those, and its own renames come first.
func (t *translation) name(policy replicationPolicy) {
	own := t.own.document()
	switch {
	case own.has("topics.prefix") || policy.prefix() == "":
	case policy.identity:
		renames := own.byKey["topics.rename"]
		if renames.key == "" {
			renames = entry{key: "topics.rename", parts: []string{""}}
		}
		renames.value += ",(" + likeHeartbeats + ")->" + policy.prefix() + "$1"
		t.own = t.own.with(renames)
	default:
		t.add(mirror.WithTopicPrefix(policy.prefix()))
	}
}
