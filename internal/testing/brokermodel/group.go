package brokermodel

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type groupState string

// The states of a classic group, as Kafka names them.
const (
	empty      groupState = "Empty"
	preparing  groupState = "PreparingRebalance"
	completing groupState = "CompletingRebalance"
	stable     groupState = "Stable"
)

type group struct {
	cluster                *Cluster
	coordinator            *broker
	state                  groupState
	generation             int32
	protocolType, protocol string
	// members is in the order of joining, and the first one leads.
	members []*member
	// invited have been given an ID and have not come back with it yet. A rebalance waits for them.
	invited []*member
	// phaseEnd is when those are dropped who have not joined or synced.
	phaseEnd time.Time
	alarm    *time.Timer
	commits  map[TopicPartition]commit
	// share marks a share group, which has no members here, and whose commits are start offsets.
	share bool
}

type member struct {
	id                 string
	session, rebalance time.Duration
	expires            time.Time
	protocols          []kmsg.JoinGroupRequestProtocol
	assignment         []byte
	synced             bool
	// joining and syncing are requests that wait. A member does not expire meanwhile.
	joining *parked[kmsg.JoinGroupResponse]
	syncing *parked[kmsg.SyncGroupResponse]
}

// parked is the reply to a request that waits for the rest of the group.
type parked[Response any] struct {
	reply *Response
	done  bool
}

func (c *Cluster) group(name string) *group {
	if c.groups[name] == nil {
		c.groups[name] = &group{cluster: c, coordinator: c.coordinatorOf(name), state: empty, commits: make(map[TopicPartition]commit)}
	}
	return c.groups[name]
}

func findMember(members []*member, id string) *member {
	if i := slices.IndexFunc(members, func(m *member) bool { return m.id == id }); i >= 0 {
		return members[i]
	}
	return nil
}

func (m *member) touch() { m.expires = time.Now().Add(m.session) }

func (m *member) metadata(protocol string) (metadata []byte, supported bool) {
	for _, p := range m.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

// refuse answers the member's waiting requests with an error.
func (m *member) refuse(err *kerr.Error) {
	if m.joining != nil {
		m.joining.reply.ErrorCode, m.joining.done, m.joining = err.Code, true, nil
		m.touch()
	}
	if m.syncing != nil {
		m.syncing.reply.ErrorCode, m.syncing.done, m.syncing = err.Code, true, nil
		m.touch()
	}
}

// commonProtocol returns the first of the offered protocols that all members but one support.
func (g *group) commonProtocol(offered []kmsg.JoinGroupRequestProtocol, except string) (name string, found bool) {
	for _, p := range offered {
		if !slices.ContainsFunc(g.members, func(m *member) bool {
			_, supported := m.metadata(p.Name)
			return !supported && m.id != except
		}) {
			return p.Name, true
		}
	}
	return "", false
}

func (g *group) enter(state groupState) {
	g.state, g.phaseEnd = state, time.Now()
	for _, m := range g.members {
		if end := time.Now().Add(m.rebalance); end.After(g.phaseEnd) {
			g.phaseEnd = end
		}
	}
}

func (g *group) rebalance() {
	if g.state != preparing {
		for _, m := range g.members {
			m.refuse(kerr.RebalanceInProgress)
		}
		g.enter(preparing)
	}
}

func (g *group) remove(m *member) {
	m.refuse(kerr.UnknownMemberID)
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	g.rebalance()
}

// deadline returns when a member is dropped unless it is heard from. It reports false for one that waits for others.
func (g *group) deadline(m *member) (time.Time, bool) {
	if overdue := g.state == preparing || !m.synced; overdue && g.phaseEnd.Before(m.expires) {
		return g.phaseEnd, m.joining == nil && m.syncing == nil
	}
	return m.expires, m.joining == nil && m.syncing == nil
}

// advance drops those whose time is up, ends the join if it can, and sets the alarm for the next deadline.
func (g *group) advance() {
	now := time.Now()
	g.invited = slices.DeleteFunc(g.invited, func(m *member) bool { return !m.expires.After(now) })
	for _, m := range slices.Clone(g.members) {
		if deadline, applies := g.deadline(m); applies && !deadline.After(now) {
			g.remove(m)
		}
	}
	allJoined := !slices.ContainsFunc(g.members, func(m *member) bool { return m.joining == nil })
	if g.state == preparing && allJoined && (len(g.invited) == 0 || !g.phaseEnd.After(now)) {
		g.nextGeneration()
	}

	var deadlines []time.Time
	if g.state == preparing {
		deadlines = append(deadlines, g.phaseEnd)
	}
	for _, m := range g.invited {
		deadlines = append(deadlines, m.expires)
	}
	for _, m := range g.members {
		if deadline, applies := g.deadline(m); applies {
			deadlines = append(deadlines, deadline)
		}
	}
	if g.cluster.cancel(g.alarm); len(deadlines) > 0 {
		g.alarm = g.cluster.after(slices.MinFunc(deadlines, time.Time.Compare).Sub(now), g.advance)
	}
}

func (g *group) nextGeneration() {
	g.generation++
	if len(g.members) == 0 {
		g.state = empty
		return
	}
	g.enter(completing)
	g.protocol, _ = g.commonProtocol(g.members[0].protocols, "")
	for _, m := range g.members {
		g.welcome(m, m.joining.reply)
		m.joining.done, m.joining, m.assignment, m.synced = true, nil, nil, false
	}
}

func (g *group) welcome(m *member, reply *kmsg.JoinGroupResponse) {
	m.touch()
	reply.Generation, reply.LeaderID = g.generation, g.members[0].id
	reply.ProtocolType, reply.Protocol = new(g.protocolType), new(g.protocol)
	if m == g.members[0] {
		for _, other := range g.members {
			metadata, _ := other.metadata(g.protocol)
			reply.Members = append(reply.Members, kmsg.JoinGroupResponseMember{MemberID: other.id, ProtocolMetadata: metadata})
		}
	}
}

// moveGroups follows a change of brokers. A new coordinator gives every member a whole session.
func (c *Cluster) moveGroups() {
	for _, name := range slices.Sorted(maps.Keys(c.groups)) {
		if g, b := c.groups[name], c.coordinatorOf(name); g.coordinator != b {
			g.coordinator, g.invited = b, nil
			for _, m := range g.members {
				m.refuse(kerr.NotCoordinator)
				m.touch()
			}
			g.enter(g.state)
			g.advance()
		}
	}
}
