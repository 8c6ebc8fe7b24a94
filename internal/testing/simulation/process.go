package simulation

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/simulation/replayable"
	"github.com/clustermirror/clustermirror/mirror"
)

type role string

const (
	host  role = "host"
	admin role = "admin"
	// inspector is the oracle's own admin, which no fault touches.
	inspector role = "inspector"
)

// process is one life of a host or an admin, with its connections to the clusters and the store.
type process struct {
	leg  *leg
	name string
	role role
	// clock is the one that all of the product's code runs on in this process.
	clock  *replayable.Clock
	ctx    context.Context
	cancel context.CancelFunc
	// mirror is a host's.
	mirror *mirror.Mirror

	crashed                     bool
	frozenUntil, storeAwayUntil time.Time
}

// longestOrdinaryWait is more than a request waits behind others on its connection while no fault holds one up.
const longestOrdinaryWait = 200 * time.Millisecond

// delivery is how a request came to be carried out.
type delivery struct {
	sent time.Time
	// held says that a fault kept it back.
	held bool
	// behind says that it was sent before the batch ahead of it was answered.
	behind bool
}

func (l *leg) spawn(role role) *process {
	p := &process{leg: l, role: role, name: fmt.Sprint(role, len(l.processes))}
	p.clock = l.newClock(p.name)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	l.processes[p.name] = p
	for _, s := range l.sites {
		s.SetHook(p.name, func(call brokermodel.Call) brokermodel.Fate { return p.request(s, call) })
	}
	return p
}

func (p *process) cluster(s *site) mirror.ClusterConfig {
	dial := s.Dialer(p.name)
	return mirror.Cluster(kgo.SeedBrokers(s.Addrs()...), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		// Dialing starts the goroutine that serves the connection.
		defer s.clock.Enter()()
		return dial(ctx, network, address)
	}))
}

// end enters the process's clock, since a cancellation can start goroutines.
func (p *process) end() { p.clock.Do(p.cancel) }

func (p *process) status() mirror.Status {
	defer p.clock.Enter()()
	return p.mirror.Status()
}

func (p *process) options() []mirror.AdminOption {
	options := []mirror.AdminOption{mirror.WithLogger(slog.New(slog.NewTextHandler(p, nil)))}
	if !p.leg.plan.topicStore {
		options = append(options, mirror.WithStore(faultyStore{p}))
	}
	return options
}

func (p *process) mirrorOptions() (options []mirror.Option) {
	for _, option := range p.options() {
		options = append(options, option)
	}
	if masked := p.leg.topicsWhere(func(t topicPlan) bool { return t.masked }); len(masked) > 0 {
		options = append(options, mirror.WithMasks(mirror.Mask{Topics: masked, Version: "1", Apply: applyMask}))
	}
	return options
}

// Write puts the process's log into the trace.
func (p *process) Write(line []byte) (int, error) {
	_, message, _ := strings.Cut(strings.TrimSpace(string(line)), " msg=")
	p.leg.print(p.name + " logs " + message)
	return len(line), nil
}

func (p *process) admin() *mirror.Admin {
	defer p.clock.Enter()()
	a, err := mirror.NewAdmin(p.cluster(p.leg.to), p.options()...)
	if err != nil {
		panic(err)
	}
	return a
}

// crash cuts off all that the process does from now on. What it has sent is still on its way.
func (p *process) crash() {
	p.crashed = true
	p.end()
	for _, s := range p.leg.sites {
		s.Disconnect(p.name)
	}
}

// step is a request or a store call, whose fate the faults that it sets off may change.
type step struct {
	brokermodel.Fate
	process *process
	class   stepClass
	// site is nil for a store call.
	site *site
	// partition is one that the step writes to, if any.
	partition *partitionID
	markers   []kmsg.WriteTxnMarkersRequestMarker
	// abandoned has the caller see an error at once, while the step is still held back.
	abandoned bool
	// release, if set, ends the hold early.
	release chan struct{}
}

// begin hashes a step into the trace, and gives it its fate.
func (p *process) begin(s *step, name string, content []byte) {
	w := p.leg.world
	w.counts["requests and store calls"]++
	_, _ = w.trace.Write(append(binary.AppendVarint(append(content, p.name...), time.Now().UnixNano()), name...))
	if w.out != nil {
		w.print(p.name + " " + name)
	}
	if p.role == inspector {
		return
	}
	frozen := time.Until(p.frozenUntil)
	w.releaseAt(s)
	w.spring(s)
	s.DelayRequest = max(s.DelayRequest, frozen)
}

// travel waits out a step's way to its server.
func (w *world) travel(s *step) {
	if s.DelayRequest > 0 {
		w.holding, w.longestHold = w.holding+1, max(w.longestHold, s.DelayRequest)
		defer func() { w.holding-- }()
	}
	latency := time.NewTimer(s.DelayRequest + w.between(100*time.Microsecond, 3*time.Millisecond))
	defer latency.Stop()
	select {
	case <-latency.C:
	case <-s.release:
	}
}

func (p *process) request(to *site, call brokermodel.Call) brokermodel.Fate {
	defer trueClock.Enter()()
	// A batch in flight behind another was sent with it, and shares its delay.
	ahead, behind := to.lastBatch[call.Connection]
	behind = behind && call.Queued
	if p.crashed && !behind || to.cutOff {
		return brokermodel.Fate{DropRequest: true}
	}
	l, s := p.leg, &step{process: p, site: to}
	s.classify(call.Request)
	p.begin(s, fmt.Sprintf("%s to %s %d", kmsg.NameForKey(call.Request.Key()), to.name, call.Broker), call.Request.AppendTo(nil))
	if p.role == host && !l.over && l.oneIn(30) {
		l.checkStatus(p.name, p.status())
	}
	arrival := delivery{sent: time.Now(), held: s.DelayRequest > 0}
	if behind {
		l.counts["batches in flight behind another"]++
		arrival = delivery{sent: ahead.sent, held: ahead.held || arrival.held, behind: true}
	}
	// A commit or a change of a topic shares its connection with other requests, and waits if one of those is held.
	if call.Queued && s.class == metadataWrite {
		if sent := l.trueTime(call.SentBy); time.Since(sent) > longestOrdinaryWait {
			arrival.sent, arrival.held = sent, true
		}
	}
	if s.partition != nil {
		if s.class == markerWrite && to.leaderOnly[*s.partition] {
			l.counts["markers that share a batch's wait"]++
		}
		produce, isBatch := call.Request.(*kmsg.ProduceRequest)
		to.leaderOnly[*s.partition] = isBatch && produce.Acks == 1
	}
	if s.abandoned {
		to.Disconnect(p.name)
	}
	l.travel(s)
	l.audit()
	if to == l.to {
		l.noteLook(call.Request)
	}
	if time.Now().Before(to.slowReadsUntil) {
		s.DelayRead = l.between(time.Millisecond, 100*time.Millisecond)
	}
	if call.Broker == to.farBroker && call.Request.Key() == kmsg.Fetch.Int16() {
		s.DelayReply += l.between(5*time.Millisecond, 15*time.Millisecond)
	}
	to.serving = arrival
	s.DelayRequest, s.DelayReply = 0, max(s.DelayReply, time.Until(p.frozenUntil))
	if delete(to.lastBatch, call.Connection); s.class == batchWrite {
		// A broker reads the next request only once this one's reply has gone, so a late reply holds that up too.
		to.lastBatch[call.Connection] = delivery{sent: arrival.sent, held: arrival.held || s.DelayReply > 0}
	}
	return s.Fate
}

func (s *step) classify(request kmsg.Request) {
	switch request := request.(type) {
	case *kmsg.ProduceRequest:
		s.class = storeWrite
		if tp := s.site.idOf(request.Topics[0].Topic, request.Topics[0].Partitions[0].Partition); s.site.logs[tp] != nil {
			s.class, s.partition = batchWrite, &tp
		}
	case *kmsg.WriteTxnMarkersRequest:
		topic := request.Markers[0].Topics[0]
		s.class = otherStep
		if tp := s.site.idOf(topic.Topic, topic.Partitions[0]); s.site.logs[tp] != nil {
			s.class, s.partition, s.markers = markerWrite, &tp, request.Markers
		}
	case *kmsg.OffsetCommitRequest, *kmsg.AlterShareGroupOffsetsRequest,
		*kmsg.CreateTopicsRequest, *kmsg.DeleteTopicsRequest, *kmsg.DeleteRecordsRequest, *kmsg.IncrementalAlterConfigsRequest:
		s.class = metadataWrite
	case *kmsg.OffsetForLeaderEpochRequest, *kmsg.DescribeProducersRequest, *kmsg.ListOffsetsRequest:
		s.class = look
	default:
		s.class = otherStep
	}
}
