package ledger

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
)

// RecoveryName is the name of the only record in Book.Recovery.
const RecoveryName = "latest"

// Moment is a time at which the source's ends were read. The zero Moment is none.
type Moment struct {
	// Round rises with each reading, whichever host makes it. So it orders moments without comparing clocks.
	Round int64     `json:"round"`
	At    time.Time `json:"at"`
	// Host is the ID of the host whose clock gave At.
	Host string `json:"host,omitempty"`
}

// Earliest gives the first of some moments, which is none if any of them is none.
func Earliest(moments []Moment) Moment {
	if len(moments) == 0 {
		return Moment{}
	}
	return slices.MinFunc(moments, func(a, b Moment) int { return cmp.Compare(a.Round, b.Round) })
}

// Reach says how far a topic's copy had come when it was seen to cover a reading of the source's ends.
// A stop holds it against the logs, since the destination may have lost its tail since.
type Reach struct {
	DestinationID cluster.TopicID `json:"destinationId"`
	// Ends holds the end of each partition on the destination.
	Ends []int64 `json:"ends"`
	// Point is the topic's recovery point. It is left out while it equals Book.Recovery, so that an idle topic's page is not written again.
	Point Moment `json:"point,omitzero"`
	// Rate is the most offsets a second that one of the topic's partitions has lately taken on the source.
	Rate int64 `json:"rate,omitempty"`
}

// HeldBy reports whether the copy still has all that it had then. Mirrored gives each partition's last mirrored offset on the destination.
func (r Reach) HeldBy(topic Topic, mirrored func(partition int32) int64) bool {
	for partition, end := range r.Ends {
		if mirrored(int32(partition)) < end {
			return false
		}
	}
	return len(r.Ends) > 0 && r.DestinationID == topic.DestinationID
}

// ReachPage holds the reaches of some topics, by key.
type ReachPage struct {
	Topics map[string]Reach `json:"topics"`
}

// ReachPages is a listing of a [Reaches] table.
type ReachPages map[string]Row[ReachPage]

// ByTopic merges the pages. While topics move from one page to the next, one can be on both or on neither.
func (pages ReachPages) ByTopic() map[string]Reach {
	merged := make(map[string]Reach)
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		maps.Copy(merged, pages[name].Value.Topics)
	}
	return merged
}

// Reaches is a table of pages, which only the host with the metadata slot writes.
type Reaches struct{ Table[ReachPage] }

// paginate fills each page with about 500 partitions: a busy one then costs a small write, and many busy ones few writes.
func paginate(topics map[string]Reach) map[string]ReachPage {
	const pagePartitions = 500
	pages, name, filled := make(map[string]ReachPage), "", pagePartitions
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if filled >= pagePartitions {
			name, filled = strconv.Itoa(len(pages)), 0
			pages[name] = ReachPage{Topics: make(map[string]Reach)}
		}
		pages[name].Topics[topic], filled = topics[topic], filled+len(topics[topic].Ends)
	}
	return pages
}

// Replace makes the table hold just these topics. It writes only the pages that differ from a listing, and fails if those have changed since.
func (t Reaches) Replace(ctx context.Context, listed ReachPages, topics map[string]Reach, mayWrite func() error) error {
	pages := paginate(topics)
	for name := range listed {
		if _, needed := pages[name]; !needed {
			pages[name] = ReachPage{}
		}
	}
	return parallel.Each(slices.Sorted(maps.Keys(pages)), func(name string) error {
		before := listed[name]
		if err := cmp.Or(before.Err, mayWrite()); err != nil || reflect.DeepEqual(before.Value, pages[name]) {
			return err
		}
		_, err := t.Put(ctx, name, before.Version, pages[name])
		return err
	})
}

// RecoveryPoints gives the reach of each topic that has a recovery point, with Point filled in.
func (s Snapshot) RecoveryPoints() map[string]Reach {
	points := s.Recovered.ByTopic()
	for topic, reach := range points {
		if reach.Point.Round == 0 {
			reach.Point = s.Recovery.Value
		}
		if points[topic] = reach; reach.Point.Round == 0 || reach.DestinationID != s.Topics[topic].Value.DestinationID {
			delete(points, topic)
		}
	}
	return points
}

// Age gives how long ago a moment was. It is known only while the host that read the time is running, since
// no other clock can tell: it is the time up to that host's last renewal, and the reader's own time since.
func (s Snapshot) Age(moment Moment, now time.Time) (age time.Duration, known bool) {
	switch {
	case moment.Round == 0:
		return 0, false
	case moment.Host == s.self:
		return max(0, now.Sub(moment.At)), true
	case !s.Census.Alive(moment.Host, now):
		return 0, false
	}
	return max(0, s.Hosts[moment.Host].Value.At.Sub(moment.At)+now.Sub(s.Census.hosts[moment.Host].writtenAfter)), true
}
