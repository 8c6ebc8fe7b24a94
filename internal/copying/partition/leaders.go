package partition

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// missingFor is how long a topic must be unknown to count as deleted: news of a new topic takes time to reach every broker.
const missingFor = 3 * time.Second

// leader is what one cluster's metadata has said about the partition.
type leader struct {
	// log is where the partition was when both leaders were last found.
	log cluster.Log
	// epoch is the latest leader epoch that was seen.
	epoch        int32
	missingSince time.Time
}

// Logs gives the partition's logs as they were last located.
func (m *Machine) Logs() Pair[cluster.Log] {
	return Pair[cluster.Log]{m.leaders.Source.log, m.leaders.Destination.log}
}

func (m *Machine) located(e Located) {
	source, sourceErr := m.locate(cluster.Source, m.task.SourceTopicID, e)
	destination, destinationErr := m.locate(cluster.Destination, m.task.DestinationTopicID, e)
	if err := multierr.Append(sourceErr, destinationErr); err != nil {
		m.restart(setback{fault: Explain(m.task.TopicPartition, lifecycle.None, err)})
		return
	}
	m.leaders.Source.log, m.leaders.Destination.log = source, destination
	m.enter(queued{})
	m.do(Queue{})
}

// locate finds the partition in one cluster's metadata, if cluster and topic are still those that the copy belongs to.
func (m *Machine) locate(side cluster.Side, topicID cluster.TopicID, e Located) (cluster.Log, error) {
	tp, seen, metadata := m.task.TopicPartition, m.leaders.On(side), e.Metadata.On(side)
	if err := *e.Errs.On(side); err != nil {
		return cluster.Log{}, fmt.Errorf("reaching the %s: %w", side, err)
	}
	if clusterID := *m.clusterIDs.On(side); metadata.ClusterID != clusterID {
		return cluster.Log{}, failure.ClusterChanged(tp, side, clusterID, metadata.ClusterID)
	}
	if id := metadata.Topics[tp.Topic].ID; topicID.Replaced(id) {
		return cluster.Log{}, failure.Recreated(tp, side, topicID, id)
	}
	log, err := metadata.Log(tp)
	if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		seen.missingSince = time.Time{}
	} else if seen.missingSince.IsZero() {
		seen.missingSince = m.now
	} else if m.now.Sub(seen.missingSince) >= missingFor {
		return cluster.Log{}, failure.Deleted(tp, side)
	}
	// Without topic IDs a lower epoch may belong to a new topic of the same name, which the alignment's comparison notices.
	if err == nil && log.Epoch < seen.epoch && log.TopicID != (cluster.TopicID{}) {
		err = kerr.FencedLeaderEpoch
	}
	if err != nil {
		return cluster.Log{}, fmt.Errorf("finding the %s's leader: %w", side, err)
	}
	seen.epoch = log.Epoch
	return log, nil
}

// leadersRead ends a stream whose leader has moved. The stream's own requests would not tell: a deposed leader
// goes on answering, and a dead one says nothing. Metadata can be old too, so a lower epoch in it means nothing.
func (m *Machine) leadersRead(s *stream, e LeadersRead) {
	was := m.leaders.On(e.Side).log
	log, err := e.Metadata.Log(was.TopicPartition)
	if e.Metadata.ClusterID == *m.clusterIDs.On(e.Side) && err == nil && log.TopicID == was.TopicID && log.Epoch <= was.Epoch {
		return
	}
	if cause := faultf("on the %s: the leader has moved", e.Side); e.Side == cluster.Source {
		m.drain(s, cause)
	} else {
		m.stop(s, cause)
	}
}
