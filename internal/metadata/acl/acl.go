// Package acl decides which ACLs a destination should have, and makes and removes them.
//
// A mirror owns two kinds. A copy is one of the source's ACLs. A guard is a DENY that keeps another principal from changing a mirror
// topic, until a failover removes it. Start with [Make] in plan.go, which turns [Facts] into the ACLs that the mirror should own.
// [Keeper.Move] then changes the cluster and the mirror's record.
package acl

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// The words of an ACL that the rules name, as kmsg spells them.
const (
	topicType   = "TOPIC"
	groupType   = "GROUP"
	clusterType = "CLUSTER"
	literal     = "LITERAL"
	prefixed    = "PREFIXED"
	allow       = "ALLOW"
	deny        = "DENY"
	all         = "ALL"
	write       = "WRITE"
	read        = "READ"
	remove      = "DELETE"
	alter       = "ALTER"
	configure   = "ALTER_CONFIGS"
	anyone      = "User:*"
	wildcard    = "*"
)

// ACL is one grant or denial.
type ACL struct {
	Resource ledger.Resource
	ledger.Access
}

// Set is a set of ACLs.
type Set map[ACL]bool

// sorted gives the wanted ACLs in a fixed order.
func (s Set) sorted(wanted func(ACL) bool) []ACL {
	acls := lists.Filter(slices.Collect(maps.Keys(s)), wanted)
	slices.SortFunc(acls, func(a, b ACL) int { return strings.Compare(a.String(), b.String()) })
	return acls
}

func (a ACL) String() string {
	return fmt.Sprintf("ACL %s %s %s on %s %s %s", a.Permission, a.Principal, a.Operation, a.Resource.Pattern, a.Resource.Type, a.Resource.Name)
}

func (a ACL) includes(operation string) bool { return a.Operation == all || a.Operation == operation }

// implies is includes with the operations that Kafka grants implicitly: READ implies DESCRIBE, for example.
func (a ACL) implies(operation string) bool {
	return a.includes(operation) || operation == "DESCRIBE_CONFIGS" && a.Operation == configure ||
		operation == "DESCRIBE" && slices.Contains([]string{read, write, remove, alter}, a.Operation)
}

// denial shuts a principal out of an operation on one topic.
func denial(topic, principal, operation string) ACL {
	return ACL{topicResource(topic), ledger.Access{Principal: principal, Host: wildcard, Operation: operation, Permission: deny}}
}

func topicResource(topic string) ledger.Resource {
	return ledger.Resource{Type: topicType, Pattern: literal, Name: topic}
}

// stem gives the text that a resource's names start with. Open means that longer names match too.
func stem(r ledger.Resource) (text string, open bool) {
	if r.Pattern == literal && r.Name == wildcard {
		return "", true
	}
	return r.Name, r.Pattern == prefixed
}

// overlap reports whether some name lies in both resources.
func overlap(a, b ledger.Resource) bool {
	first, firstOpen := stem(a)
	second, secondOpen := stem(b)
	return a.Type == b.Type && (first == second || firstOpen && strings.HasPrefix(second, first) || secondOpen && strings.HasPrefix(first, second))
}

// coversAny reports whether the resource holds one of the topics, which are sorted.
func coversAny(r ledger.Resource, topics []string) bool {
	text, _ := stem(r)
	i, _ := slices.BinarySearch(topics, text)
	return i < len(topics) && overlap(r, topicResource(topics[i]))
}

// index finds the ACLs on a topic, literal, prefixed or wildcard, without a scan of all ACLs.
type index map[ledger.Resource][]ACL

func indexOf(sets ...Set) index {
	byResource := make(index)
	for _, set := range sets {
		for a := range set {
			byResource[a.Resource] = append(byResource[a.Resource], a)
		}
	}
	return byResource
}

func (x index) on(topic string) []ACL {
	found := slices.Concat(x[topicResource(topic)], x[topicResource(wildcard)])
	for length := range len(topic) {
		found = append(found, x[ledger.Resource{Type: topicType, Pattern: prefixed, Name: topic[:length+1]}]...)
	}
	return found
}

// rule selects ACLs by type;nameRegex;operation;permission;principal.
type rule struct {
	fields []*regexp.Regexp
	// cluster is set if the rule asks for cluster ACLs by name.
	cluster bool
}

// vocabulary lists the valid words of a rule's type, operation and permission, by the field's index.
var vocabulary = map[int][]string{
	0: {topicType, groupType, "TRANSACTIONAL_ID", clusterType},
	2: {all, read, write, "CREATE", remove, alter, "DESCRIBE", "CLUSTER_ACTION", "DESCRIBE_CONFIGS", configure, "IDEMPOTENT_WRITE", twoPhaseCommit},
	3: {allow, deny},
}

// parseRule takes each field as a whole-text expression. A missing or empty field, or "*", matches all.
func parseRule(text string) (rule, error) {
	fields := strings.SplitN(text, ";", 5)
	parsed := rule{cluster: strings.EqualFold(strings.TrimSpace(fields[0]), clusterType)}
	for i, field := range fields {
		field = strings.TrimSpace(field)
		words, isWord := vocabulary[i]
		switch {
		case field == "" || field == wildcard:
			field = ".*"
		case field == anyone:
			field = regexp.QuoteMeta(field)
		case isWord:
			field = "(?i)" + plain(field)
		}
		expression, err := pattern.Compile([]string{field})
		if err != nil {
			return rule{}, fmt.Errorf("rule %q: field %d is not an RE2 expression: %w", text, i+1, errors.Unwrap(err))
		}
		if isWord && !slices.ContainsFunc(words, func(word string) bool { return expression.Match(plain(word)) }) {
			return rule{}, fmt.Errorf("rule %q: field %d of type;nameRegex;operation;permission;principal must be one of %s", text, i+1, strings.Join(words, ", "))
		}
		parsed.fields = append(parsed.fields, expression...)
	}
	return parsed, nil
}

// plain drops underscores, so that ALTER_CONFIGS and AlterConfigs match each other.
func plain(word string) string { return strings.ReplaceAll(word, "_", "") }

func (r rule) matches(a ACL) bool {
	values := []string{plain(a.Resource.Type), a.Resource.Name, plain(a.Operation), a.Permission, a.Principal}
	for i, field := range r.fields {
		if !field.MatchString(values[i]) {
			return false
		}
	}
	return true
}

// Filter selects what an included rule matches and no excluded one does.
type Filter struct{ include, exclude []rule }

// NewFilter parses both lists of rules.
func NewFilter(include, exclude []string) (Filter, error) {
	var rules []rule
	for _, text := range slices.Concat(include, exclude) {
		parsed, err := parseRule(text)
		if err != nil {
			return Filter{}, err
		}
		rules = append(rules, parsed)
	}
	return Filter{include: rules[:len(include)], exclude: rules[len(include):]}, nil
}

// Empty reports whether the filter selects nothing.
func (f Filter) Empty() bool { return len(f.include) == 0 }

// Match selects a cluster ACL only through a rule that names that type. It selects an ACL of an unknown type like any other, so that the
// plan can report it as skipped.
func (f Filter) Match(a ACL) bool {
	return (slices.Contains(vocabulary[0], a.Resource.Type) || isUnknown(a.Resource.Type)) &&
		slices.ContainsFunc(f.include, func(r rule) bool { return r.matches(a) && (r.cluster || a.Resource.Type != clusterType) }) &&
		!slices.ContainsFunc(f.exclude, func(r rule) bool { return r.matches(a) })
}
