package mirror

import (
	"slices"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Mask changes or drops the records of some topics. Give it to [WithMasks]. [fetch.Mask] describes its fields and their rules.
type Mask = fetch.Mask

// WithMasks has a function change or drop each record of some topics. The first mask that matches a topic counts, and
// all other topics pass through unopened. Give every host the same masks. A masked topic cannot fail back over its original.
func WithMasks(masks ...Mask) Option {
	masks = slices.Clone(masks)
	return option(func(c *config) (err error) {
		c.masks = masks
		if c.compiledMasks, err = masking.Compile(lists.Map(masks, func(mask Mask) masking.Mask { return masking.Mask(mask) })); err != nil {
			return invalid("WithMasks", "is refused: %v", err)
		}
		return nil
	})
}
