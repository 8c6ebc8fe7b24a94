package brokermodel

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxCommitMetadata is the broker's offset.metadata.max.bytes.
	maxCommitMetadata = 4096
	// manyGroupsVersion is the first OffsetFetch version with a list of groups.
	manyGroupsVersion = 8
)

type commit struct {
	offset      int64
	leaderEpoch int32
	metadata    string
}

// CommitOffset stores a group's offset, whatever the group's state.
func (c *Cluster) CommitOffset(group string, tp TopicPartition, offset int64) {
	c.mu.Lock()
	defer c.unlock()
	c.commit(group, c.mustPartition(tp), commit{offset: offset, leaderEpoch: -1}, "")
}

// GroupOffset returns a group's committed offset, or -1.
func (c *Cluster) GroupOffset(group string, tp TopicPartition) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.groups[group].committed(tp).offset
}

func (c *Cluster) commit(group string, p *partition, position commit, client string) {
	c.group(group).commits[p.TopicPartition] = position
	c.tell(Event{Kind: OffsetCommitted, Client: client, TopicPartition: p.TopicPartition, Offset: position.offset, Group: group})
}

func (g *group) committed(tp TopicPartition) commit {
	if g != nil {
		if position, known := g.commits[tp]; known {
			return position
		}
	}
	return commit{offset: -1, leaderEpoch: -1}
}

// mayCommit lets an outsider commit only to a group without members.
func (l *link) mayCommit(request *kmsg.OffsetCommitRequest) *kerr.Error {
	if g := l.groups[request.Group]; g.isShare() {
		return cmp.Or(l.coordinates(request.Group), kerr.GroupIDNotFound)
	} else if request.Generation < 0 && (g == nil || g.state == empty) {
		return l.coordinates(request.Group)
	}
	g, m, err := l.identify(request.Group, request.MemberID, request.Generation)
	if err != nil {
		return err
	}
	if g.state == completing {
		return kerr.RebalanceInProgress
	}
	m.touch()
	return nil
}

func (l *link) offsetCommit(request *kmsg.OffsetCommitRequest, reply *kmsg.OffsetCommitResponse) {
	refusal := l.mayCommit(request)
	for _, sent := range request.Topics {
		answers := kmsg.OffsetCommitResponseTopic{Topic: sent.Topic, TopicID: sent.TopicID}
		for _, part := range sent.Partitions {
			position := commit{part.Offset, part.LeaderEpoch, *cmp.Or(part.Metadata, new(""))}
			p, err := l.findPartition(topicRef{sent.Topic, sent.TopicID}, part.Partition)
			if err = cmp.Or(err, refusal); err == nil && len(position.metadata) > maxCommitMetadata {
				err = kerr.OffsetMetadataTooLarge
			}
			if err == nil {
				l.commit(request.Group, p, position, l.client)
			}
			answers.Partitions = append(answers.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: part.Partition, ErrorCode: codeOf(err)})
		}
		reply.Topics = append(reply.Topics, answers)
	}
}

// offsetDelete refuses any group with members. Kafka lets through a consumer group's topics that no member subscribes to.
func (l *link) offsetDelete(request *kmsg.OffsetDeleteRequest, reply *kmsg.OffsetDeleteResponse) {
	g, err := l.groups[request.Group], l.coordinates(request.Group)
	if err == nil && (g == nil || g.share) {
		err = kerr.GroupIDNotFound
	} else if err == nil && g.state != empty {
		err = kerr.NonEmptyGroup
	}
	if reply.ErrorCode = codeOf(err); err != nil {
		return
	}
	for _, sent := range request.Topics {
		answers := kmsg.OffsetDeleteResponseTopic{Topic: sent.Topic}
		for _, part := range sent.Partitions {
			delete(g.commits, TopicPartition{sent.Topic, part.Partition})
			answers.Partitions = append(answers.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: part.Partition})
		}
		reply.Topics = append(reply.Topics, answers)
	}
}

func (l *link) offsetFetch(request *kmsg.OffsetFetchRequest, reply *kmsg.OffsetFetchResponse) {
	if request.Version >= manyGroupsVersion {
		for _, asked := range request.Groups {
			reply.Groups = append(reply.Groups, l.commitsOf(asked))
		}
		return
	}
	asked := kmsg.OffsetFetchRequestGroup{Group: request.Group}
	for _, topic := range request.Topics {
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	found := l.commitsOf(asked)
	reply.ErrorCode = found.ErrorCode
	for _, topic := range found.Topics {
		answers := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, part := range topic.Partitions {
			answers.Partitions = append(answers.Partitions, kmsg.OffsetFetchResponseTopicPartition(part))
		}
		reply.Topics = append(reply.Topics, answers)
	}
}

func (l *link) commitsOf(asked kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	found := kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: codeOf(l.coordinates(asked.Group))}
	g := l.groups[asked.Group]
	if found.ErrorCode != 0 {
		return found
	}
	if g.isShare() {
		g = nil
	}
	if asked.Topics == nil && g != nil {
		asked.Topics = l.committedTopics(g)
	}
	for _, topic := range asked.Topics {
		answers := kmsg.OffsetFetchResponseGroupTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, index := range topic.Partitions {
			position := g.committed(TopicPartition{topic.Topic, index})
			answer := kmsg.OffsetFetchResponseGroupTopicPartition{Partition: index, Offset: position.offset, LeaderEpoch: position.leaderEpoch, Metadata: &position.metadata}
			if _, err := l.findTopic(topicRef{topic.Topic, topic.TopicID}); err == kerr.UnknownTopicID {
				answer.ErrorCode = err.Code
			}
			answers.Partitions = append(answers.Partitions, answer)
		}
		found.Topics = append(found.Topics, answers)
	}
	return found
}

// committedTopics lists the partitions in which a group has commits, in order.
func (c *Cluster) committedTopics(g *group) (topics []kmsg.OffsetFetchRequestGroupTopic) {
	byTopic := make(map[string][]int32)
	for tp := range g.commits {
		byTopic[tp.Topic] = append(byTopic[tp.Topic], tp.Partition)
	}
	for _, name := range slices.Sorted(maps.Keys(byTopic)) {
		slices.Sort(byTopic[name])
		topics = append(topics, kmsg.OffsetFetchRequestGroupTopic{Topic: name, TopicID: c.topics[name].id, Partitions: byTopic[name]})
	}
	return topics
}
