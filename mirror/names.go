package mirror

import (
	"slices"

	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/metasync"
)

// Rename gives the topics that match a pattern another name on the destination.
type Rename = metasync.Rename

// WithTopicPrefix puts a prefix, such as "east.", before each topic's name on the destination (topics.prefix). The default is none.
// A topic keeps the name that it was first given, and fails back under its old one.
// The patterns in options still match the source's names, whereas [OnTopics] and all results go by the destination's.
func WithTopicPrefix(prefix string) Option {
	return option(func(c *config) error {
		if _, err := scope.NewNaming(prefix, nil); err != nil {
			return invalid("topics.prefix", "is refused: %v", err)
		}
		c.topics.Prefix = prefix
		return nil
	})
}

// WithTopicRenames gives topics other names on the destination (topics.rename), as [WithTopicPrefix] does.
// The first that matches wins, and takes no prefix. The default is none.
func WithTopicRenames(renames ...Rename) Option {
	renames = slices.Clone(renames)
	return option(func(c *config) error {
		c.topics.Renames = renames
		if _, err := c.naming(); err != nil {
			return invalid("topics.rename", "is refused: %v", err)
		}
		return nil
	})
}

// WithGroupPrefix puts a prefix before each group's name on the destination (groups.prefix). The default is none.
// It holds for the topics whose first copy begins from now on, and a failback takes it off again.
func WithGroupPrefix(prefix string) Option {
	return option(func(c *config) error {
		if _, err := scope.NewNaming(prefix, nil); err != nil {
			return invalid("groups.prefix", "is refused: %v", err)
		}
		c.topics.GroupPrefix = prefix
		return nil
	})
}

func (c config) naming() (scope.Naming, error) {
	return scope.NewNaming(c.topics.Prefix, lists.Map(c.topics.Renames, func(rename Rename) scope.Rename { return scope.Rename(rename) }))
}
