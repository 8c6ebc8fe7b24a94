package fetch

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Mask changes or drops the records of some topics on their way to the destination. Offsets stay identical, since a dropped record leaves a gap.
type Mask struct {
	// Topics holds RE2 expressions that must match a whole name on the source.
	Topics []string
	// Version names what Apply does, and is stored with each topic when its copy begins. A host with another version copies nothing of that topic.
	Version string
	// Apply may change the record's Key, Value and Headers. It can also read Topic, which is the source's name, Partition, Offset and Timestamp.
	// It must give the same result for the same record every time, on every host, since copies are checked by masking the source again.
	// It is called from several goroutines, for committed records only, and must not block. An error or a panic fails the record's partition.
	Apply func(record *kgo.Record) (keep bool, err error)
}

func (c Config) masks() (masking.Masks, error) {
	return masking.Compile(lists.Map(c.Masks, func(mask Mask) masking.Mask { return masking.Mask(mask) }))
}

// maskOf gives the function that each of a task's records must pass, or nil if there is none. [Copy.Write] applies it, and it must not be applied twice.
// Its errors and those of the function are each a *lifecycle.Failure, with which the partition must be FAILED.
func (c Config) maskOf(task Task) (func(record *kgo.Record) (keep bool, err error), error) {
	masks, err := c.masks()
	if err != nil {
		return nil, err
	}
	names := partition.Task(task).Names()
	return masks.For(names), masks.Check(names, task.Partition, task.MaskVersion)
}
