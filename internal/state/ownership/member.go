package ownership

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

const (
	// ProtocolType marks the groups of mirrors, so that no consumer can join one.
	ProtocolType = "clustermirror"
	// protocol names the layout of a member's metadata and assignment. See slots.go.
	protocol = "slots-v1"
)

// GroupName is a mirror's consumer group on the destination.
func GroupName(mirror string) string { return "__clustermirror." + mirror }

// ErrSessionTimeout means that the destination does not allow the lease's length.
var ErrSessionTimeout = errors.New("the destination refuses session.timeout.ms: choose a value between its group.min.session.timeout.ms and group.max.session.timeout.ms")

// ErrOtherStore means that the group's other hosts keep the mirror's state elsewhere.
var ErrOtherStore = errors.New("the mirror's other hosts keep its state in another store: give every host of a mirror the same store, or this mirror another name")

// member is one host in its mirror's group. It keeps its slots through a rebalance, since slots that move are handed over through
// the store. Its requests are built by hand: franz-go's group client can only assign a consumer's partitions.
type member struct {
	client  cluster.Client
	group   string
	session time.Duration
	lease   *Lease
	// storeID and hasCopies describe the host's store to the group's leader.
	storeID   string
	hasCopies func() bool
	// changed fires when the assignment has changed. fault is called with each error, and with nil once a request works again.
	changed retry.Signal
	fault   func(error)
	rejoin  retry.Signal

	mu         sync.Mutex
	id         string
	generation int32
	joining    bool
	assigned   Slots
}

func (m *member) slots() Slots {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.assigned
}

// run returns when ctx ends, or with an error that retrying cannot mend.
func (m *member) run(ctx context.Context) error {
	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	interval := min(m.session/10, time.Second)
	retry.StartLoop(ctx, &beating, interval, func() time.Duration {
		m.heartbeat(ctx)
		return interval
	})
	return m.stayJoined(ctx)
}

func (m *member) stayJoined(ctx context.Context) error {
	for {
		// A broker holds a JoinGroup back, and with it any other mirror's on that connection.
		client, done, err := m.client.Alone()
		if err != nil {
			return err
		}
		err = retry.Forever(ctx, func() error { return m.join(ctx, client) }, func(err error) {
			if !errors.Is(err, kerr.RebalanceInProgress) {
				m.fault(fmt.Errorf("joining group %s on the destination: %w", m.group, err))
			}
		})
		if done(); ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		m.fault(nil)
		select {
		case <-ctx.Done():
		case <-m.rejoin:
		}
	}
}

func (m *member) join(ctx context.Context, client cluster.Client) error {
	// A broker holds its answers to JoinGroup and SyncGroup until the other members have come, for up to two sessions each.
	ctx, cancel := context.WithTimeout(ctx, 4*m.session+2*cluster.Timeout)
	defer cancel()
	hasCopies := m.hasCopies()
	m.mu.Lock()
	m.joining = true
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group, request.MemberID, request.ProtocolType = m.group, m.id, ProtocolType
	request.SessionTimeoutMillis, request.RebalanceTimeoutMillis = int32(m.session.Milliseconds()), int32(2*m.session.Milliseconds())
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: protocol, Metadata: metadata{m.assigned, hasCopies, m.storeID}.encode()}}
	m.mu.Unlock()

	joined, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	err = kerr.ErrorForCode(joined.ErrorCode)
	if err == nil || errors.Is(err, kerr.MemberIDRequired) {
		m.mu.Lock()
		m.id, m.generation = joined.MemberID, joined.Generation
		m.mu.Unlock()
	}
	switch {
	case errors.Is(err, kerr.MemberIDRequired) && request.MemberID == "" && joined.MemberID != "":
		return m.join(ctx, client)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return backoff.Permanent(fmt.Errorf("%w (it is %d)", ErrSessionTimeout, m.session.Milliseconds()))
	case err != nil:
		return m.noteEviction(request.MemberID, err)
	}
	return m.noteEviction(joined.MemberID, m.sync(ctx, client, joined))
}

func (m *member) sync(ctx context.Context, client cluster.Client, joined *kmsg.JoinGroupResponse) error {
	request := kmsg.NewPtrSyncGroupRequest()
	request.Group, request.MemberID, request.Generation = m.group, joined.MemberID, joined.Generation
	request.ProtocolType, request.Protocol = new(ProtocolType), new(protocol)
	if joined.LeaderID == joined.MemberID && len(joined.Members) > 0 {
		members := make(map[string]metadata, len(joined.Members))
		for _, other := range joined.Members {
			members[other.MemberID] = decodeMetadata(other.ProtocolMetadata)
		}
		for id, share := range assignByStore(members) {
			request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: share.encode()})
		}
	}
	sent := time.Now()
	synced, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(synced.ErrorCode)
	}
	if err != nil {
		return err
	}
	share := decodeAssignment(synced.MemberAssignment)
	if share.refused {
		return backoff.Permanent(ErrOtherStore)
	}
	m.mu.Lock()
	m.assigned, m.joining = share.slots, false
	m.mu.Unlock()
	m.lease.prove(proofHeartbeat, sent)
	m.changed.Fire()
	return nil
}

// noteEviction gives up the slots if err says that the group has dropped the member. It returns err.
func (m *member) noteEviction(id string, err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(err, kerr.UnknownMemberID) && m.id == id {
		m.id, m.assigned = "", 0
		m.changed.Fire()
	}
	return err
}

// heartbeat goes on during a rebalance, so that the lease lasts and the slots that stay are not paused.
func (m *member) heartbeat(ctx context.Context) {
	m.mu.Lock()
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID, request.Generation = m.group, m.id, m.generation
	joining := m.joining
	m.mu.Unlock()
	if request.MemberID == "" || request.Generation < 0 {
		return
	}

	sent := time.Now()
	attempt, cancel := context.WithTimeout(ctx, m.session/2)
	reply, err := request.RequestWith(attempt, m.client)
	cancel()
	if err == nil {
		err = kerr.ErrorForCode(reply.ErrorCode)
	}
	rebalancing := errors.Is(err, kerr.RebalanceInProgress)
	if err == nil || rebalancing {
		m.lease.prove(proofHeartbeat, sent)
	}
	if joining {
		return
	}
	if rebalancing || errors.Is(err, kerr.IllegalGeneration) || errors.Is(m.noteEviction(request.MemberID, err), kerr.UnknownMemberID) {
		m.rejoin.Fire()
	} else if err != nil {
		m.fault(fmt.Errorf("heartbeat to group %s on the destination: %w", m.group, err))
	} else {
		m.fault(nil)
	}
}

// leave lets the others rebalance at once. If it fails they do so a session later.
func (m *member) leave(ctx context.Context) {
	if m.id == "" {
		return
	}
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID = m.group, m.id
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}
	// The answer waits for the coordinator's replicas, which other mirrors' heartbeats must not.
	if client, done, err := m.client.Alone(); err == nil {
		defer done()
		_, _ = request.RequestWith(ctx, client)
	}
}
