package contract

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const joinVersion = 9

// A member of the group that is named after a partition's topic.
type member struct {
	partition
	id         string
	generation int32
	session    time.Duration
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: m.topic, MemberID: m.id, ProtocolType: "contract", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "only"}},
		SessionTimeoutMillis: int32(m.session.Milliseconds()), RebalanceTimeoutMillis: 60_000,
	}
}

func invite(p partition, session time.Duration) *member {
	m := &member{partition: p, session: session}
	reply := ask[*kmsg.JoinGroupResponse](p, m.joinRequest())
	expectError(p.t, "a first join", kerr.ErrorForCode(reply.ErrorCode), kerr.MemberIDRequired)
	m.id = reply.MemberID
	return m
}

// join returns the way to wait for the reply.
func (m *member) join() func() kmsg.JoinGroupResponse {
	conn := m.connect()
	conn.send(m.joinRequest(), joinVersion)
	return func() (reply kmsg.JoinGroupResponse) {
		conn.receive(&reply, joinVersion)
		must(m.t, kerr.ErrorForCode(reply.ErrorCode))
		m.generation = reply.Generation
		return reply
	}
}

func (m *member) sync(shares ...kmsg.SyncGroupRequestGroupAssignment) string {
	reply := ask[*kmsg.SyncGroupResponse](m.partition, &kmsg.SyncGroupRequest{
		Group: m.topic, MemberID: m.id, Generation: m.generation, GroupAssignment: shares, ProtocolType: new("contract"), Protocol: new("only"),
	})
	must(m.t, kerr.ErrorForCode(reply.ErrorCode))
	return string(reply.MemberAssignment)
}

func (m *member) heartbeat() error {
	return kerr.ErrorForCode(ask[*kmsg.HeartbeatResponse](m.partition, &kmsg.HeartbeatRequest{Group: m.topic, MemberID: m.id, Generation: m.generation}).ErrorCode)
}

func (p partition) commitAsOutsider(offset int64) error {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: p.topic, At: offset, LeaderEpoch: -1, Metadata: "note"})
	replies, err := kadm.NewClient(p.client).CommitOffsets(p.t.Context(), p.topic, offsets)
	must(p.t, err)
	return replies.Error()
}

func TestGroupRebalancesAndDropsASilentMember(t *testing.T) {
	p := newPartition(t, singleBroker(t))
	first := invite(p, time.Minute)
	expect(t, "leader", first.join()().LeaderID, first.id)
	first.sync()
	expectError(t, "heartbeat", first.heartbeat(), nil)

	second := invite(p, 2*time.Second)
	secondJoined := second.join()
	eventually(t, "a rebalance", func() bool { return errors.Is(first.heartbeat(), kerr.RebalanceInProgress) })
	outdated := *first
	expect(t, "members told to the leader", len(first.join()().Members), 2)
	expect(t, "members told to the other", len(secondJoined().Members), 0)
	expect(t, "generation", second.generation, outdated.generation+1)
	expectError(t, "heartbeat before the assignment", first.heartbeat(), nil)
	expectError(t, "heartbeat of the old generation", outdated.heartbeat(), kerr.IllegalGeneration)
	first.sync(kmsg.SyncGroupRequestGroupAssignment{MemberID: second.id, MemberAssignment: []byte("share")})
	expect(t, "assignment", second.sync(), "share")

	eventually(t, "the session's end", func() bool { return errors.Is(first.heartbeat(), kerr.RebalanceInProgress) })
	expectError(t, "heartbeat of the dropped member", second.heartbeat(), kerr.UnknownMemberID)
	expect(t, "members left", len(first.join()().Members), 1)
}

func TestOutsiderCommitsOnlyToAnEmptyGroup(t *testing.T) {
	p := newPartition(t, singleBroker(t))
	admin := kadm.NewClient(p.client)
	state := func() string {
		listed, err := admin.ListGroups(t.Context())
		must(t, err)
		return listed[p.topic].State
	}
	expectError(t, "a new group, past the log's end", p.commitAsOutsider(7), nil)
	expect(t, "state", state(), "Empty")

	m := invite(p, time.Minute)
	m.join()()
	m.sync()
	expectError(t, "an active group", p.commitAsOutsider(8), kerr.UnknownMemberID)
	eventually(t, "a stable group", func() bool { return state() == "Stable" })
	commits, err := admin.FetchOffsets(t.Context(), p.topic)
	must(t, err)
	expect(t, "offset", commits[p.topic][0].At, 7)
	expect(t, "metadata", commits[p.topic][0].Metadata, "note")

	ask[*kmsg.LeaveGroupResponse](p, &kmsg.LeaveGroupRequest{Group: p.topic, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}})
	expectError(t, "once the member has left", p.commitAsOutsider(8), nil)
}

func TestOutsiderDeletesACommitOfAnEmptyGroup(t *testing.T) {
	p := newPartition(t, singleBroker(t))
	admin := kadm.NewClient(p.client)
	expectError(t, "the commit", p.commitAsOutsider(7), nil)

	deleted, err := admin.DeleteOffsets(t.Context(), p.topic, kadm.TopicsSet{p.topic: {0: {}}})
	must(t, err)
	must(t, deleted.Error())

	commits, err := admin.FetchOffsetsForTopics(t.Context(), p.topic, p.topic)
	must(t, err)
	expect(t, "offset", commits[p.topic][0].At, -1)
}

func TestOutsiderSetsTheStartOffsetOfAShareGroup(t *testing.T) {
	broker := singleBroker(t)
	p, consumers := newPartition(t, broker), newPartition(t, broker)
	alter := func(group string, offset int64) error {
		var offsets kadm.Offsets
		offsets.AddOffset(p.topic, 0, offset, -1)
		answers, err := kadm.NewClient(p.client).AlterShareGroupOffsets(t.Context(), group, offsets)
		return cmp.Or(err, answers.Error())
	}
	described := func(group string) []kmsg.DescribeShareGroupOffsetsResponseGroupTopic {
		request := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
		reply, err := request.RequestWith(t.Context(), p.client)
		must(t, err)
		must(t, kerr.ErrorForCode(reply.Groups[0].ErrorCode))
		return reply.Groups[0].Topics
	}
	// The first request also makes the topic that holds share groups' state.
	eventually(t, "a new share group", func() bool { return alter(p.topic, 7) == nil })
	expectError(t, "a lower offset", alter(p.topic, 3), nil)
	expect(t, "start offset", described(p.topic)[0].Partitions[0].StartOffset, 3)

	admin := kadm.NewClient(p.client)
	listed, err := admin.ListGroups(t.Context())
	must(t, err)
	expect(t, "listing", listed[p.topic].GroupType+" "+listed[p.topic].ProtocolType+" "+listed[p.topic].State, "share share Empty")
	expectError(t, "a commit in a share group", p.commitAsOutsider(8), kerr.GroupIDNotFound)
	commits, err := admin.FetchOffsets(t.Context(), p.topic)
	must(t, err)
	expect(t, "a share group's commits", len(commits), 0)

	must(t, consumers.commitAsOutsider(1))
	expectError(t, "a start offset for a consumer group", alter(consumers.topic, 3), kerr.GroupIDNotFound)
	expect(t, "a consumer group's start offsets", len(described(consumers.topic)), 0)
}
