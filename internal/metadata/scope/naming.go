package scope

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Rename is one entry of topics.rename.
type Rename struct{ Pattern, Replacement string }

// Naming holds topics.prefix and topics.rename. The zero Naming leaves each name as it is.
type Naming struct {
	Prefix       string
	patterns     pattern.List
	replacements []string
}

// reference is $1 or ${name}. Go would take "$1_old" for a group called "1_old", so a number ends at its last digit, as in Java.
var reference = regexp.MustCompile(`\$(?:(\d+)|\{(\w+)\})`)

const nameRule = "a topic's name has 1 to 249 letters, digits, dots, underscores and hyphens"

// NewNaming checks and compiles the rules.
func NewNaming(prefix string, renames []Rename) (Naming, error) {
	naming := Naming{Prefix: prefix}
	if !cluster.LegalName(prefix + "x") {
		return naming, fmt.Errorf("the prefix %q must be under 249 letters, digits, dots, underscores and hyphens", prefix)
	}
	for _, rename := range renames {
		compiled, err := pattern.Compile([]string{rename.Pattern})
		if err == nil {
			err = checkReplacement(compiled[0], rename.Replacement)
		}
		if err != nil {
			return naming, fmt.Errorf("the rename %s->%s: %w", rename.Pattern, rename.Replacement, err)
		}
		naming.patterns = append(naming.patterns, compiled[0])
		naming.replacements = append(naming.replacements, reference.ReplaceAllString(rename.Replacement, "$${${1}${2}}"))
	}
	return naming, nil
}

func checkReplacement(expression *regexp.Regexp, replacement string) error {
	for _, match := range reference.FindAllStringSubmatch(replacement, -1) {
		group := match[1] + match[2]
		if number, err := strconv.Atoi(group); (err != nil || number > expression.NumSubexp() || group != strconv.Itoa(number)) && expression.SubexpIndex(group) < 0 {
			return fmt.Errorf("its pattern has no group %s", match[0])
		}
	}
	if !cluster.LegalName(reference.ReplaceAllString(replacement, "x")) {
		return errors.New(nameRule)
	}
	return nil
}

// Changes reports whether there is any rule.
func (n Naming) Changes() bool { return n.Prefix != "" || len(n.patterns) > 0 }

// Apply gives the name that the rules make of a topic's. The first rename that matches wins, and takes no prefix.
func (n Naming) Apply(topic cluster.SourceTopic) cluster.DestinationTopic {
	name := string(topic)
	for i, expression := range n.patterns {
		if match := expression.FindStringSubmatchIndex(name); match != nil {
			return cluster.DestinationTopic(expression.ExpandString(nil, n.replacements[i], name, match))
		}
	}
	return cluster.DestinationTopic(n.Prefix + name)
}

// Circles reports whether a name has this mirror's prefix behind another, as "west.east.orders" has "east.".
// Only that shows a loop through a mirror whose state cannot be read, such as MirrorMaker or one with another store.
func (n Naming) Circles(topic cluster.SourceTopic) bool {
	if n.Prefix == "" || !strings.HasPrefix(string(n.Apply(topic)), n.Prefix) {
		return false
	}
	separator := n.Prefix[len(n.Prefix)-1:]
	return strings.Contains("._-", separator) && strings.Contains(string(topic), separator+n.Prefix)
}

// reserved holds the topics that mirrors and Kafka keep for themselves.
var reserved = []string{coordinator.DefaultTopic, ledger.StrandedTopic, "__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata"}

// refusal says why no copy can have a name, if none can.
func refusal(names cluster.Names) string {
	switch name := string(names.Destination); {
	case !cluster.LegalName(name):
		return fmt.Sprintf("would be called %q, and %s", name, nameRule)
	case name != string(names.Source) && slices.Contains(reserved, name):
		return fmt.Sprintf("would be called %s, which is an internal topic's name", name)
	}
	return ""
}

// unnamedPrefix begins the key of a topic that can have no name on the destination. Its record needs a key to show as FAILED,
// and the colon keeps that apart from every real name.
const unnamedPrefix = "unnamed:"

// Unnamed reports whether a key is that of a topic which can have no name on the destination.
func Unnamed(key string) bool { return strings.HasPrefix(key, unnamedPrefix) }
