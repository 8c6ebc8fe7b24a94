package brokermodel

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// The bounds of a session time-out. The lower one is that of internal/testing/kafkatest's brokers, not Kafka's 6 s.
	minSession = 500 * time.Millisecond
	maxSession = 30 * time.Minute
	// invitationVersion is the first JoinGroup version in which a new member must come back with its ID.
	invitationVersion = 4
	// namedProtocolVersion is the first SyncGroup version that must name the protocol.
	namedProtocolVersion = 5
	// leaveManyVersion is the first LeaveGroup version with a list of members.
	leaveManyVersion = 3
)

func (l *link) coordinates(group string) *kerr.Error {
	if l.coordinatorOf(group) != l.broker {
		return kerr.NotCoordinator
	}
	return nil
}

// identify returns a member of the current generation.
func (l *link) identify(name, memberID string, generation int32) (*group, *member, *kerr.Error) {
	if err := l.coordinates(name); err != nil {
		return nil, nil, err
	}
	g := l.groups[name]
	if g == nil || findMember(g.members, memberID) == nil {
		return nil, nil, kerr.UnknownMemberID
	}
	if generation != g.generation {
		return nil, nil, kerr.IllegalGeneration
	}
	return g, findMember(g.members, memberID), nil
}

func (l *link) joinGroup(request *kmsg.JoinGroupRequest, reply *kmsg.JoinGroupResponse) {
	reply.MemberID, reply.Generation = request.MemberID, -1
	g, m, err := l.admit(request, reply)
	if err != nil {
		reply.ErrorCode = err.Code
		return
	}
	unchanged := slices.EqualFunc(m.protocols, request.Protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	if unchanged && (g.state == completing || g.state == stable && m != g.members[0]) {
		g.welcome(m, reply)
		return
	}
	m.protocols, m.session, m.rebalance = request.Protocols, millis(request.SessionTimeoutMillis), millis(request.RebalanceTimeoutMillis)
	if m.rebalance < 0 {
		m.rebalance = m.session
	}
	g.protocolType = request.ProtocolType
	g.rebalance()
	m.refuse(kerr.RebalanceInProgress)
	waiting := &parked[kmsg.JoinGroupResponse]{reply: reply}
	m.joining = waiting
	g.advance()
	l.await(time.Time{}, func() bool { return waiting.done })
}

// admit returns the member that joins, which it adds to the group if it is new.
func (l *link) admit(request *kmsg.JoinGroupRequest, reply *kmsg.JoinGroupResponse) (*group, *member, *kerr.Error) {
	session := millis(request.SessionTimeoutMillis)
	if err := l.coordinates(request.Group); err != nil {
		return nil, nil, err
	}
	if session < minSession || session > maxSession {
		return nil, nil, kerr.InvalidSessionTimeout
	}
	g := l.group(request.Group)
	if _, found := g.commonProtocol(request.Protocols, request.MemberID); !found || len(g.members) > 0 && g.protocolType != request.ProtocolType {
		return nil, nil, kerr.InconsistentGroupProtocol
	}
	if request.MemberID == "" {
		l.lastMember++
		reply.MemberID = fmt.Sprintf("%s-%06d", l.client, l.lastMember)
		g.invited = append(g.invited, &member{id: reply.MemberID, expires: time.Now().Add(session)})
		if request.Version >= invitationVersion {
			g.advance()
			return nil, nil, kerr.MemberIDRequired
		}
	}
	if m := g.uninvite(reply.MemberID); m != nil {
		g.members = append(g.members, m)
	}
	if m := findMember(g.members, reply.MemberID); m != nil {
		return g, m, nil
	}
	return nil, nil, kerr.UnknownMemberID
}

func (g *group) uninvite(id string) *member {
	m := findMember(g.invited, id)
	g.invited = slices.DeleteFunc(g.invited, func(other *member) bool { return other == m })
	return m
}

func (l *link) syncGroup(request *kmsg.SyncGroupRequest, reply *kmsg.SyncGroupResponse) {
	g, m, err := l.identify(request.Group, request.MemberID, request.Generation)
	switch {
	case request.Version >= namedProtocolVersion && (request.ProtocolType == nil || request.Protocol == nil):
		err = kerr.InconsistentGroupProtocol
	case err == nil && g.state == preparing:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		reply.ErrorCode = err.Code
		return
	}
	reply.ProtocolType, reply.Protocol = new(g.protocolType), new(g.protocol)
	m.refuse(kerr.RebalanceInProgress)
	waiting := &parked[kmsg.SyncGroupResponse]{reply: reply}
	m.syncing, m.synced = waiting, true
	if g.state == completing && m == g.members[0] {
		for _, share := range request.GroupAssignment {
			if other := findMember(g.members, share.MemberID); other != nil {
				other.assignment = share.MemberAssignment
			}
		}
		g.state = stable
	}
	for _, other := range g.members {
		if g.state == stable && other.syncing != nil {
			other.syncing.reply.MemberAssignment, other.syncing.done, other.syncing = other.assignment, true, nil
			other.touch()
		}
	}
	g.advance()
	l.await(time.Time{}, func() bool { return waiting.done })
}

func (l *link) heartbeat(request *kmsg.HeartbeatRequest, reply *kmsg.HeartbeatResponse) {
	g, m, err := l.identify(request.Group, request.MemberID, request.Generation)
	if err == nil {
		if m.touch(); g.state == preparing {
			err = kerr.RebalanceInProgress
		}
	}
	reply.ErrorCode = codeOf(err)
}

func (l *link) leaveGroup(request *kmsg.LeaveGroupRequest, reply *kmsg.LeaveGroupResponse) {
	if reply.ErrorCode = codeOf(l.coordinates(request.Group)); reply.ErrorCode != 0 {
		return
	}
	if request.Version < leaveManyVersion {
		reply.ErrorCode = codeOf(l.groups[request.Group].leave(request.MemberID))
	}
	for _, leaving := range request.Members {
		err := l.groups[request.Group].leave(leaving.MemberID)
		reply.Members = append(reply.Members, kmsg.LeaveGroupResponseMember{MemberID: leaving.MemberID, ErrorCode: codeOf(err)})
	}
}

func (g *group) leave(id string) *kerr.Error {
	if g == nil || cmp.Or(findMember(g.members, id), g.uninvite(id)) == nil {
		return kerr.UnknownMemberID
	}
	if m := findMember(g.members, id); m != nil {
		g.remove(m)
	}
	g.advance()
	return nil
}

func (l *link) listGroups(request *kmsg.ListGroupsRequest, reply *kmsg.ListGroupsResponse) {
	for _, name := range slices.Sorted(maps.Keys(l.groups)) {
		g, groupType := l.groups[name], "classic"
		if g.share {
			groupType = "share"
		}
		if g.coordinator == l.broker && passes(request.StatesFilter, string(g.state)) && passes(request.TypesFilter, groupType) {
			reply.Groups = append(reply.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: g.protocolType, GroupState: string(g.state), GroupType: groupType})
		}
	}
}
