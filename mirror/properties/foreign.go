package properties

import (
	"fmt"
	"strings"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
)

// foreignFilter is a key by which another mirroring tool selects what it copies. ours is the key that does its job here.
type foreignFilter struct {
	tool, ours string
	// harmless is the value, if any, with which the key asks for what this mirror does by default.
	harmless string
}

const (
	mirrorMaker    = "MirrorMaker"
	clusterLinking = "Cluster Linking"
	replicator     = "Replicator"
	kip            = "KIP-1279"

	mirrorMakerPackage = "org.apache.kafka.connect.mirror."
)

// foreignFilters leaves out KIP-1279's mirror.topics.include: the first release only warns of that key, so it must keep working.
var foreignFilters = map[string]foreignFilter{
	"topics":                       {mirrorMaker, "topics.include", ""},
	"topics.whitelist":             {mirrorMaker, "topics.include", ""},
	"topics.blacklist":             {mirrorMaker, "topics.exclude", ""},
	"topic.filter.class":           {mirrorMaker, "topics.include", mirrorMakerPackage + "DefaultTopicFilter"},
	"groups":                       {mirrorMaker, "groups.include", ""},
	"groups.blacklist":             {mirrorMaker, "groups.exclude", ""},
	"group.filter.class":           {mirrorMaker, "groups.include", mirrorMakerPackage + "DefaultGroupFilter"},
	"config.properties.exclude":    {mirrorMaker, "topic.properties.exclude", ""},
	"config.properties.blacklist":  {mirrorMaker, "topic.properties.exclude", ""},
	"config.property.filter.class": {mirrorMaker, "topic.properties.exclude", mirrorMakerPackage + "DefaultConfigPropertyFilter"},
	"sync.group.offsets.enabled":   {mirrorMaker, "groups.include", "true"},
	"sync.topic.acls.enabled":      {mirrorMaker, "acls.include", "true"},
	"sync.topic.configs.enabled":   {mirrorMaker, "topic.properties.exclude", "true"},

	"auto.create.mirror.topics.filters": {clusterLinking, "topics.include", ""},
	"auto.create.mirror.topics.enable":  {clusterLinking, "topics.include", "true"},
	"consumer.offset.group.filters":     {clusterLinking, "groups.include", ""},
	"consumer.offset.sync.enable":       {clusterLinking, "groups.include", "true"},
	"acl.filters":                       {clusterLinking, "acls.include", ""},
	"acl.sync.enable":                   {clusterLinking, "acls.include", "true"},
	"topic.config.sync.include":         {clusterLinking, "topic.properties.exclude", ""},

	"topic.whitelist":   {replicator, "topics.include", ""},
	"topic.regex":       {replicator, "topics.include", ""},
	"topic.blacklist":   {replicator, "topics.exclude", ""},
	"topic.config.sync": {replicator, "topic.properties.exclude", "true"},

	"mirror.topics.exclude":           {kip, "topics.exclude", ""},
	"mirror.groups.include":           {kip, "groups.include", ""},
	"mirror.groups.exclude":           {kip, "groups.exclude", ""},
	"mirror.acl.include":              {kip, "acls.include", ""},
	"mirror.topic.properties.exclude": {kip, "topic.properties.exclude", ""},
}

// foreignFilterOf also finds a key behind the prefix of a MirrorMaker flow, as in "a->b.topics". The aliases a and b may hold dots.
func foreignFilterOf(key string) (foreignFilter, bool) {
	_, rest, inFlow := strings.Cut(key, "->")
	if !inFlow {
		filter, found := foreignFilters[key]
		return filter, found
	}
	for more := true; more; {
		_, rest, more = strings.Cut(rest, ".")
		if filter, found := foreignFilters[rest]; found {
			return filter, true
		}
		if isMirrorKey(rest) && (strings.HasSuffix(rest, ".include") || strings.HasSuffix(rest, ".exclude")) {
			return foreignFilter{tool: mirrorMaker, ours: rest}, true
		}
	}
	return foreignFilter{}, false
}

// agrees reports whether ignoring the foreign key is safe, because the mirror selects what that key's value asks for anyway.
func (f foreignFilter) agrees(value string, content document) bool {
	ours, set := content.byKey[f.ours]
	switch {
	case set && trim(ours.value) == value:
		return true
	case f.harmless != "":
		// The value of a switch or a class cannot be compared with patterns, so any value of our key counts as its replacement.
		return set || strings.EqualFold(value, f.harmless)
	}
	return value == "" && !strings.HasSuffix(f.ours, ".include")
}

// refuseForeignFilters gives an error for each filter of another tool. Ignoring one would copy what was meant to stay behind.
func (f *File) refuseForeignFilters() (errs error) {
	content := f.document()
	for _, e := range content.entries {
		if filter, found := foreignFilterOf(e.key); found && content.byKey[e.key].line == e.line && !filter.agrees(trim(e.value), content) {
			remedy := "remove it, and use " + filter.ours
			if filter.tool == mirrorMaker {
				remedy += ", or give MirrorMaker's own file to --mm2-config (in Go, File.Flow)"
			}
			errs = multierr.Append(errs, fmt.Errorf("%w: %s:%d: %+q is a filter of %s, which is not read in this file: %s",
				mirror.ErrInvalid, f.name, e.line, e.key, filter.tool, remedy))
		}
	}
	return errs
}
