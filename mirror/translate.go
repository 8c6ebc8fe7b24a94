package mirror

import (
	"context"
	"time"

	"github.com/clustermirror/clustermirror/internal/control"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Translation is where a consumer that stood at a source offset goes on.
type Translation struct {
	Offset int64
	// Exact is false if the offset lies between two checkpoints of the offset map. A consumer then reads some records again, and skips none.
	Exact bool
	// Beyond means that the source offset lies past the last mirrored position, whose Offset this is.
	Beyond bool
}

// Translate gives the destination offset for a source offset. It works with the source dead, and after a stop.
// In a translated or packed topic its answer can be up to 1,000 records early, where that of [Mirror.Translate] is exact.
func (a *Admin) Translate(ctx context.Context, mirror string, partition TopicPartition, offset int64) (Translation, error) {
	return translate(ctx, nil, a.destination, mirror, partition, offset)
}

// Translate is [Admin.Translate] with the source at hand, whose log shows the gaps that the offset map leaves out. It needs no host.
func (m *Mirror) Translate(ctx context.Context, partition TopicPartition, offset int64) (Translation, error) {
	source, destination, err := m.config.connectBoth(m.source, m.destination)
	if err != nil {
		return Translation{}, err
	}
	defer source.close()
	defer destination.close()
	return translate(m.config.compiledMasks.Offer(ctx), &source.client, destination, m.name, partition, offset)
}

func translate(ctx context.Context, source *cluster.Client, destination *connection, mirror string, partition TopicPartition, offset int64) (Translation, error) {
	if offset < 0 {
		return Translation{}, invalid("the offset", "is %d and must not be negative", offset)
	}
	run, err := destination.reading(ctx, control.Order{Mirror: mirror})
	if err != nil {
		return Translation{}, err
	}
	translation, err := run.Translate(ctx, source, partition, offset)
	return Translation(translation), err
}

// TimeOffset is where a consumer begins that wants one partition's records from some time on.
type TimeOffset struct {
	TopicPartition
	// Offset is that of the first committed record whose timestamp is at or after the time. If there is none it is the log's end.
	Offset int64
	// Timestamp is that record's, and zero at the log's end.
	Timestamp time.Time
	// Err says why this partition could not be searched. Offset then means nothing.
	Err error
}

// OffsetsAt looks a time up in each partition of the mirror's topics, and gives them sorted. It takes [OnTopics] and [OnStep].
//
// A broker's own lookup lands at the first marker of a padded history, since markers bear the time of the copy. This one reads
// on from there, so it can take as long as reading that history does. It works with the source dead, and after a stop.
func (a *Admin) OffsetsAt(ctx context.Context, mirror string, at time.Time, options ...ActionOption) ([]TimeOffset, error) {
	act, err := newAction(mirror, []optionName{onTopics, onStep}, options)
	if err != nil {
		return nil, err
	}
	run, err := a.destination.reading(ctx, act.Order)
	if err != nil {
		return nil, err
	}
	found, err := run.OffsetsAt(ctx, at)
	if err != nil {
		return nil, err
	}
	return lists.Map(found, func(f control.TimeOffset) TimeOffset { return TimeOffset(f) }), nil
}
