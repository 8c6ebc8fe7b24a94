package status

import (
	"cmp"
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Recheck holds the destination's ends in a status against fresh readings, so that a foreign write or
// a lost tail that no host has seen yet cannot pass for "caught up". The zero Recheck is ready for use.
type Recheck struct {
	// doubted holds the end that the status first gave, for each partition that is not borne out yet.
	doubted map[lifecycle.TopicPartition]int64
}

// Topics takes a status that has caught up, and gives the topics whose ends must be read now. With none, all is borne out.
// A partition whose end has moved since the first call needs no reading, since its host has looked again.
func (r *Recheck) Topics(partitions []Partition) []string {
	first := r.doubted == nil
	doubted, topics := make(map[lifecycle.TopicPartition]int64), []string(nil)
	for _, p := range partitions {
		end, was := r.doubted[p.TopicPartition]
		if p.State == lifecycle.Mirroring && (first || was && end == p.Destination.Offset) {
			doubted[p.TopicPartition], topics = p.Destination.Offset, append(topics, p.Topic)
		}
	}
	r.doubted = doubted
	return lists.Union(topics)
}

// Compare takes the ends that were read after Topics, and names a partition that they do not bear out.
func (r *Recheck) Compare(ends cluster.Offsets) (err error) {
	for tp, reported := range r.doubted {
		switch end, read := ends[tp]; {
		case !read || end.Err != nil:
			err = cmp.Or(err, fmt.Errorf("reading the destination's end of partition %s: %w", tp, cluster.OrNoAnswer(end.Err)))
		case end.Offset != reported:
			err = cmp.Or(err, fmt.Errorf("partition %s ends at %d on the destination, and its host last saw %d", tp, end.Offset, reported))
		default:
			delete(r.doubted, tp)
		}
	}
	return err
}
