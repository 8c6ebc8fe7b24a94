package metasync

import (
	"os"
	"slices"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/metadata/startposition"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// TopicRules says which topics are mirrored, and how they are set up on the destination. Patterns are RE2 expressions that must match the
// whole of a name on the source, and exclusion wins. Start from [DefaultTopicRules].
type TopicRules struct {
	Include, Exclude []string
	// Prefix is put before each new topic's name on the destination, unless one of Renames matches it.
	Prefix  string
	Renames []Rename
	// GroupPrefix is put before the names of the groups that read a topic whose first copy begins under these rules.
	GroupPrefix string
	// Translated selects the topics that give up identical offsets.
	Translated []string
	// Packed selects the topics whose history is copied with its gaps closed. Translated wins over it.
	Packed []string
	// Start is where the first copy of a topic begins, unless the topic is compacted.
	Start StartPosition
	// ExcludeConfigs selects the config keys that are left to the destination.
	ExcludeConfigs []string
	// ReplicationFactor is 0 for the destination's default.
	ReplicationFactor int16
	// PaddingBudget bounds the markers that one partition may spend on compaction holes.
	PaddingBudget int64
	// DestructiveDelay is how long a change that could destroy data waits before it follows.
	DestructiveDelay time.Duration
	// FreezeConfigs keeps each topic's configs as they were when it was created.
	FreezeConfigs bool
	// DeleteCopies deletes the copy of a topic that the source has deleted, after DestructiveDelay.
	DeleteCopies bool
}

// Rename gives the topics whose whole name on the source matches an RE2 expression another name on the destination.
type Rename struct {
	Pattern string
	// Replacement can have $1 or ${name} for what a group of the expression has matched.
	Replacement string
}

// StartPosition is where the first copy of a topic begins. Set at most one field. With none it is the start of the log.
type StartPosition struct {
	// Latest is the end of the log, or the start of its oldest open transaction.
	Latest bool
	// At is the first record with that timestamp or a later one. If there is none, it is like Latest.
	At time.Time
	// Age is like At, with a time that long before the topic is prepared.
	Age time.Duration
}

// String spells the position as the value of start.position.
func (p StartPosition) String() string { return startposition.Position(p).String() }

// DefaultTopicRules gives the rules of a mirror with no options.
func DefaultTopicRules() TopicRules {
	return TopicRules{
		Include: []string{".*"},
		Exclude: []string{"__.*"},
		ExcludeConfigs: []string{
			`(leader|follower)\.replication\.throttled\.replicas`, `min\.insync\.replicas`, `unclean\.leader\.election\.enable`,
			`remote\..*`, `local\.retention\..*`,
		},
		PaddingBudget:    10_000_000,
		DestructiveDelay: time.Hour,
	}
}

// topicRules is TopicRules with its patterns compiled.
type topicRules struct {
	TopicRules
	selection scope.Rules
	packed    cluster.TopicFilter
	configs   topicconfig.Rules
}

func (r TopicRules) compile() (topicRules, error) {
	selected, selectedErr := cluster.NewTopicFilter(r.Include, r.Exclude)
	translated, translatedErr := cluster.NewTopicFilter(r.Translated, nil)
	packed, packedErr := cluster.NewTopicFilter(r.Packed, nil)
	excluded, excludedErr := pattern.Compile(r.ExcludeConfigs)
	machine, _ := os.Hostname()
	configs := topicconfig.Rules{Exclude: excluded, Delay: r.DestructiveDelay, Machine: machine}
	naming, namingErr := scope.NewNaming(r.Prefix, lists.Map(r.Renames, func(rename Rename) scope.Rename { return scope.Rename(rename) }))
	topics := scope.Rules{Selected: selected, Translated: translated, Naming: naming}
	return topicRules{r, topics, packed, configs}, multierr.Combine(selectedErr, translatedErr, packedErr, excludedErr, namingErr)
}

// within gives the rules with the mirror's exclusions added.
func (r topicRules) within(exclusions Exclusions) (topicRules, error) {
	rules := r.TopicRules
	rules.Exclude, rules.ExcludeConfigs = union(rules.Exclude, exclusions.Topics), union(rules.ExcludeConfigs, exclusions.Configs)
	if len(rules.Exclude) == len(r.Exclude) && len(rules.ExcludeConfigs) == len(r.ExcludeConfigs) {
		return r, nil
	}
	return rules.compile()
}

func union(own, more []string) []string {
	return slices.Concat(own, slices.DeleteFunc(slices.Clone(more), func(item string) bool { return slices.Contains(own, item) }))
}
