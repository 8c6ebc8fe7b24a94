package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Place is one version of a subject.
type Place struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

func (p Place) String() string { return fmt.Sprintf("version %d of subject %s", p.Version, p.Subject) }

// Content is a schema as a registry takes it.
type Content struct {
	Schema     string               `json:"schema"`
	Type       string               `json:"schemaType,omitempty"`
	References []sr.SchemaReference `json:"references,omitempty"`
	Metadata   json.RawMessage      `json:"metadata,omitempty"`
	RuleSet    json.RawMessage      `json:"ruleSet,omitempty"`
}

// Version is a schema in its place.
type Version struct {
	Place
	ID int `json:"id"`
	Content
	// Deleted means soft-deleted. The ID still gives the schema then, which older records need.
	Deleted bool `json:"-"`
}

// Catalog is what a registry has, by subject and version.
type Catalog map[string]map[int]Version

func (c Catalog) add(version Version) {
	if c[version.Subject] == nil {
		c[version.Subject] = make(map[int]Version)
	}
	c[version.Subject][version.Version] = version
}

// versions gives a subject's versions, the oldest first.
func (c Catalog) versions(subject string) []Version {
	return slices.SortedFunc(maps.Values(c[subject]), func(a, b Version) int { return cmp.Compare(a.Version, b.Version) })
}

// schemaID is an ID in its context, since each context counts for itself.
type schemaID struct {
	context string
	id      int
}

func (v Version) schemaID() schemaID {
	context, _ := splitContext(v.Subject)
	return schemaID{context, v.ID}
}

// byID gives, for each ID, one of the versions that have it.
func (c Catalog) byID() map[schemaID]Version {
	index := make(map[schemaID]Version)
	for _, subject := range slices.Sorted(maps.Keys(c)) {
		for _, version := range c.versions(subject) {
			index[version.schemaID()] = version
		}
	}
	return index
}

// splitContext splits ":.shop:orders-value" into ":.shop:" and "orders-value". The default context is "".
func splitContext(subject string) (context, name string) {
	if rest, qualified := strings.CutPrefix(subject, ":."); qualified {
		if context, name, found := strings.Cut(rest, ":"); found && context == "" {
			return "", name
		} else if found {
			return ":." + context + ":", name
		}
	}
	return "", subject
}

// target gives the version that one of a schema's references means. Unless it names a context, it is in the schema's own.
func (v Version) target(reference sr.SchemaReference) Place {
	context, name := splitContext(reference.Subject)
	if name == reference.Subject {
		context, _ = splitContext(v.Subject)
	}
	return Place{context + name, reference.Version}
}

func (v Version) targets() []Place { return lists.Map(v.References, v.target) }

// speltAlike reports whether two schemas are the same but for the layout of their JSON.
func speltAlike(a, b Version) bool {
	if cmp.Or(a.Type, "AVRO") != cmp.Or(b.Type, "AVRO") || !slices.Equal(a.targets(), b.targets()) {
		return false
	}
	if a.Schema == b.Schema {
		return true
	}
	decode := func(text string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		if decoder.UseNumber(); !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
			return text
		}
		return value
	}
	return reflect.DeepEqual(decode(a.Schema), decode(b.Schema))
}

// addressable reports whether a request can name a subject. One for any of these would reach a whole context or registry.
func addressable(subject string) bool {
	_, name := splitContext(subject)
	onlyContext := strings.HasPrefix(subject, ":.") && name == subject
	return !onlyContext && !slices.Contains([]string{"", ".", "..", "__GLOBAL", "__EMPTY"}, name)
}

// TopicOf splits a subject such as "orders-value" around the name of its topic. That is empty if the subject is not named after one.
func TopicOf(subject string) (context, topic, suffix string) {
	context, name := splitContext(subject)
	for _, suffix := range []string{"-key", "-value"} {
		if topic, found := strings.CutSuffix(name, suffix); found {
			return context, topic, suffix
		}
	}
	return context, "", ""
}
