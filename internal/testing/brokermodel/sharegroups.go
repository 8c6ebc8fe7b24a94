package brokermodel

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SetStartOffset stores a share group's start offset, which [Cluster.GroupOffset] then gives. It panics for a group of the other kind.
func (c *Cluster) SetStartOffset(group string, tp TopicPartition, offset int64) {
	c.mu.Lock()
	defer c.unlock()
	if err := c.makeShareGroup(group); err != nil {
		panic(group + " is a consumer group")
	}
	c.commit(group, c.mustPartition(tp), commit{offset: offset}, "")
}

func (c *Cluster) makeShareGroup(name string) *kerr.Error {
	if g := c.groups[name]; g != nil && !g.share {
		return kerr.GroupIDNotFound
	}
	g := c.group(name)
	g.share, g.protocolType = true, "share"
	return nil
}

func (g *group) isShare() bool { return g != nil && g.share }

func (l *link) alterShareGroupOffsets(request *kmsg.AlterShareGroupOffsetsRequest, reply *kmsg.AlterShareGroupOffsetsResponse) {
	refusal := l.coordinates(request.GroupID)
	if refusal == nil {
		refusal = l.makeShareGroup(request.GroupID)
	}
	if reply.ErrorCode = codeOf(refusal); refusal != nil {
		return
	}
	for _, sent := range request.Topics {
		answers := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: sent.Topic}
		for _, part := range sent.Partitions {
			p, err := l.findPartition(topicRef{name: sent.Topic}, part.Partition)
			if err == nil {
				l.commit(request.GroupID, p, commit{offset: part.StartOffset}, l.client)
			}
			answers.Partitions = append(answers.Partitions, kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: part.Partition, ErrorCode: codeOf(err)})
		}
		reply.Topics = append(reply.Topics, answers)
	}
}

// describeShareGroupOffsets gives all of a group's topics, whichever were asked for.
func (l *link) describeShareGroupOffsets(request *kmsg.DescribeShareGroupOffsetsRequest, reply *kmsg.DescribeShareGroupOffsetsResponse) {
	for _, asked := range request.Groups {
		found := kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: asked.GroupID, ErrorCode: codeOf(l.coordinates(asked.GroupID))}
		if g := l.groups[asked.GroupID]; found.ErrorCode == 0 && g.isShare() {
			for _, topic := range l.committedTopics(g) {
				answers := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: topic.Topic, TopicID: topic.TopicID}
				for _, index := range topic.Partitions {
					answers.Partitions = append(answers.Partitions, kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{
						Partition: index, StartOffset: g.committed(TopicPartition{topic.Topic, index}).offset,
					})
				}
				found.Topics = append(found.Topics, answers)
			}
		}
		reply.Groups = append(reply.Groups, found)
	}
}
