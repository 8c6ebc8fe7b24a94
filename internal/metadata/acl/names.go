package acl

import (
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Names gives the resources of the source's ACLs their names on the destination. The zero Names changes none.
type Names struct {
	rules scope.Naming
	// keys has every topic that the source lists or the mirror has a record of, and taken is its inverse.
	keys  map[cluster.SourceTopic]cluster.DestinationTopic
	taken map[cluster.DestinationTopic]bool
	// returned holds the source's copies of the destination's own topics, unless the mirror copies them back.
	returned map[cluster.SourceTopic]bool
	// mirrored is the topics that the mirror has or is about to have, sorted.
	mirrored []cluster.Names
	renames  bool
	groups   map[ledger.GroupNaming]bool
}

// NewNames does no I/O. GroupPrefix is the present groups.prefix, which holds until a topic has been prepared.
func NewNames(rules scope.Naming, groupPrefix string, snapshot ledger.Snapshot, source scope.Source) Names {
	n := Names{
		rules: rules, renames: rules.Changes(), keys: snapshot.Keys(), groups: snapshot.GroupNamings(),
		taken: make(map[cluster.DestinationTopic]bool), returned: make(map[cluster.SourceTopic]bool),
	}
	for key, topic := range source.Topics {
		_, copied := source.Copies[key]
		n.keys[topic.Names.Source], n.returned[topic.Names.Source] = topic.Names.Destination, copied && !snapshot.Topics[key].Exists()
	}
	for _, key := range n.keys {
		n.taken[key] = true
	}
	n.mirrored = lists.Filter(scope.Expected(snapshot, source), func(names cluster.Names) bool { return !scope.Unnamed(names.Key()) })
	n.renames = n.renames || slices.ContainsFunc(n.mirrored, func(names cluster.Names) bool { return names != cluster.Alike(names.Key()) })
	if len(n.groups) == 0 {
		n.groups = map[ledger.GroupNaming]bool{{Prefix: groupPrefix}: true}
	}
	return n
}

// copies gives the ACLs that do on the destination what one does on the source. If no such ACLs exist it says why. For a DENY it then
// still gives one for each topic that the mirror has now, since the grants that it limits must not give more than on the source.
func (n Names) copies(a ACL) (copies []ACL, obstacle string) {
	resources := []ledger.Resource{a.Resource}
	switch {
	case isUnknown(a.Resource.Pattern):
	case a.Resource.Type == groupType && len(n.groups) > 0:
		resources, obstacle = n.groupResources(a)
	case a.Resource.Type == topicType && n.renames:
		if resources, obstacle = n.topicResources(a.Resource); obstacle != "" && a.Permission != allow {
			resources, obstacle = n.each(a.Resource, ""), obstacle+". It is made for each mirror topic that it covers instead"
		}
	}
	return lists.Map(resources, func(r ledger.Resource) ACL { return ACL{r, a.Access} }), obstacle
}

func (n Names) groupResources(a ACL) (resources []ledger.Resource, obstacle string) {
	text, open := stem(a.Resource)
	for naming := range n.groups {
		r := a.Resource
		switch name, follows := naming.Name(text); {
		case follows:
			r.Name = name
		case !open || !strings.HasPrefix(naming.Strip, text):
			// In a failback these groups are the source's own.
			continue
		case naming.Prefix != "":
			// All of one source's groups are not all groups of the destination.
			r.Pattern, r.Name = prefixed, naming.Prefix
		case naming.Strip != "" && a.Permission == allow:
			obstacle = "without their prefix, the groups that fail back cannot be told from the destination's other groups"
			continue
		default:
			r.Pattern, r.Name = literal, wildcard
		}
		resources = append(resources, r)
	}
	return resources, obstacle
}

func (n Names) topicResources(r ledger.Resource) (_ []ledger.Resource, obstacle string) {
	text, open := stem(r)
	switch key, known := n.keys[cluster.SourceTopic(text)]; {
	case text == "" && n.rules.Prefix == "":
		return []ledger.Resource{r}, ""
	case text == "":
		// All of one source's topics are not all topics of the destination.
		return append(n.each(r, n.rules.Prefix), ledger.Resource{Type: topicType, Pattern: prefixed, Name: n.rules.Prefix}), ""
	case open:
		if prefix, found := n.prefixFor(text); found {
			return []ledger.Resource{{Type: topicType, Pattern: prefixed, Name: prefix}}, ""
		}
		return nil, "no prefix covers just the same topics under their names on the destination"
	case n.returned[cluster.SourceTopic(text)]:
		return nil, ""
	case known && !scope.Unnamed(string(key)):
		return []ledger.Resource{topicResource(string(key))}, ""
	case !known:
		if key = n.rules.Apply(cluster.SourceTopic(text)); cluster.LegalName(string(key)) && !n.taken[key] {
			return []ledger.Resource{topicResource(string(key))}, ""
		}
	}
	return nil, "its topic has no name of its own on the destination"
}

// each gives a resource for each mirror topic that one covers on the source, except for those whose new name has a prefix.
func (n Names) each(r ledger.Resource, except string) (resources []ledger.Resource) {
	for _, names := range n.mirrored {
		if overlap(r, topicResource(string(names.Source))) && (except == "" || !strings.HasPrefix(names.Key(), except)) {
			resources = append(resources, topicResource(names.Key()))
		}
	}
	return resources
}

// prefixFor gives a prefix that the same mirror topics have on the destination as have another on the source.
// If pay-eu is copied as core.pay-eu, then "core.pay" stands for "pay", unless pay-us is copied as us.pay or orders as core.payouts.
func (n Names) prefixFor(source string) (string, bool) {
	candidates := []string{string(n.rules.Apply(cluster.SourceTopic(source))), n.rules.Prefix + source}
	for _, names := range n.mirrored {
		if rest, covered := strings.CutPrefix(string(names.Source), source); covered {
			if prefix, kept := strings.CutSuffix(names.Key(), rest); kept {
				candidates = append(candidates, prefix)
			}
			break
		}
	}
	for _, prefix := range candidates {
		differs := func(names cluster.Names) bool {
			return strings.HasPrefix(string(names.Source), source) != strings.HasPrefix(names.Key(), prefix)
		}
		if prefix != "" && !slices.ContainsFunc(n.mirrored, differs) {
			return prefix, true
		}
	}
	return "", false
}

// circles is for an ACL that has come by a mirror which gets topics from the destination, directly if it is an echo. It reports whether
// the ACL is to go no further. In each lap it would gain a prefix, or come back just as it is being revoked.
func (n Names) circles(a ACL, copies []ACL, echo bool) bool {
	if text, _ := stem(a.Resource); a.Resource.Type == topicType && text != "" {
		return len(n.each(a.Resource, "")) == 0
	}
	for naming := range n.groups {
		if naming.Prefix != "" && strings.Contains(a.Resource.Name, naming.Prefix) {
			return true
		}
	}
	// A DENY that gets another name may have to limit a grant of the source's own.
	return echo && (a.Permission == allow || slices.Equal(copies, []ACL{a}))
}
