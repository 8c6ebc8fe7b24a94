package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Scope decides which of the source's subjects follow, and under which names. It does no I/O.
type Scope struct {
	Mirror, SourceClusterID, DestinationClusterID string
	Include                                       pattern.List
	// Topics is the mirror's topics, and Keys their keys by the source's names.
	Topics map[string]ledger.Row[ledger.Topic]
	Keys   map[cluster.SourceTopic]cluster.DestinationTopic
	// Foresee gives the name that a topic would get which the mirror does not have yet. Schemas are often registered before their topic exists.
	Foresee func(cluster.SourceTopic) cluster.DestinationTopic
	// Claims says which mirror each of the destination's topics belongs to.
	Claims map[string]ledger.Row[ledger.Claim]
	// Upstream is the records of the mirrors into the source.
	Upstream map[string]ledger.Row[ledger.Subject]
}

// standing is what a mirror may do with a subject.
type standing int

const (
	// followed is kept in step.
	followed standing = iota
	// paused stays exactly as it is.
	paused
	// left is not this mirror's to write, and is released if the mirror holds it.
	left
)

// course is what becomes of one of the source's subjects.
type course struct {
	source, name string
	// topic is the key of the mirror's topic that the subject belongs to, if any.
	topic    string
	standing standing
	// why is to be told if a subject that is left lacks versions.
	why string
	via []string
	// returns says that a mirror from the destination has imported the subject into the source's registry.
	returns bool
	err     error
}

func (s Scope) courseOf(subject string) course {
	c, upstream := course{source: subject, name: subject}, s.Upstream[ledger.EntityName(subject)]
	c.returns, c.err = slices.Contains(upstream.Value.Via, s.DestinationClusterID), upstream.Err
	if c.via = []string{s.SourceClusterID}; upstream.Value.Held {
		c.via = lists.Union(c.via, upstream.Value.Via)
	}
	context, topic, suffix := TopicOf(subject)
	key, mirrored := s.Keys[cluster.SourceTopic(topic)]
	switch {
	case mirrored && cluster.LegalName(string(key)):
		c.name, c.topic = context+string(key)+suffix, string(key)
	case c.returns:
		c.name = upstream.Value.SourceName
	case cluster.LegalName(topic):
		c.name = context + string(s.Foresee(cluster.SourceTopic(topic))) + suffix
	}
	_, copied, _ := TopicOf(c.name)
	switch state, owner := s.Topics[c.topic].Value, s.Claims[copied].Value.Mirror; {
	case c.returns && (upstream.Value.Held || upstream.Value.Topic != "" && c.topic == ""):
		// It is a copy of the destination's subject. One that belongs to a topic goes back only with that topic.
		c.standing = left
	case state.Ended():
		c.standing = left
	case state.State == lifecycle.Paused || state.State == lifecycle.Pausing:
		c.standing = paused
	case owner != "" && owner != s.Mirror:
		c.standing, c.why = left, fmt.Sprintf("topic %s belongs to mirror %s, so give that mirror the keys for schemas", copied, owner)
	}
	if !addressable(subject) || !addressable(c.name) {
		c.err = fmt.Errorf("no request can name the subject %q: leave it out of schemas.include", subject)
	}
	return c
}

// courses gives, by the destination's name, the subjects that the patterns select and all that they refer to.
// Held lists subjects that the mirror has imported from, which the source may have deleted since.
func (s Scope) courses(source Catalog, held []string) map[string]course {
	byName, seen := make(map[string]course), make(map[string]bool)
	queue := lists.Filter(lists.Union(slices.Collect(maps.Keys(source)), held), s.Include.Match)
	for ; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		c := s.courseOf(queue[0])
		if rival, taken := byName[c.name]; taken {
			c = prevailing(rival, c)
		}
		if byName[c.name] = c; c.standing != followed {
			continue
		}
		for _, version := range source.versions(queue[0]) {
			queue = append(queue, lists.Map(version.targets(), func(place Place) string { return place.Subject })...)
		}
	}
	return byName
}

// prevailing settles which of two subjects gets a name. That of a mirrored topic does, and otherwise neither.
func prevailing(a, b course) course {
	switch {
	case a.topic != "" && b.topic == "", a.standing == followed && b.standing == left:
		return a
	case b.topic != "" && a.topic == "", b.standing == followed && a.standing == left:
		return b
	case a.standing == followed:
		a.err = fmt.Errorf("the source's subjects %s and %s would both get this name: leave one out of schemas.include", a.source, b.source)
	}
	return a
}

// renamed gives a version of the source as the destination should have it.
func (s Scope) renamed(version Version, name string) Version {
	references := slices.Clone(version.References)
	for i, reference := range references {
		target := version.target(reference).Subject
		_, old := splitContext(target)
		_, now := splitContext(s.courseOf(target).name)
		references[i].Subject = strings.TrimSuffix(reference.Subject, old) + now
	}
	version.Subject, version.References = name, references
	return version
}
