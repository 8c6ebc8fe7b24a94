package coordinator

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// topicModel is a log under a cleaner that may remove any replaced record, and
// then its tombstone, at any moment. It knows who really won each generation.
type topicModel struct {
	t       *testing.T
	log     []topicModelRecord
	end     int64
	winners []topicRecord // by generation - 1
}

type topicModelRecord struct {
	offset int64
	topicWrite
}

func (m *topicModel) append(writes []topicWrite) {
	for _, write := range writes {
		m.log = append(m.log, topicModelRecord{m.end, write})
		m.end++
		if write.value == nil {
			continue
		}
		record, err := decodeTopicRecord(write.key, write.value)
		if err != nil || record.generation > int64(len(m.winners))+1 {
			m.t.Fatalf("record %s follows generation %d: %v", write.key, len(m.winners), err)
		}
		if record.generation > int64(len(m.winners)) {
			m.winners = append(m.winners, record)
		}
	}
}

func (m *topicModel) clean(random *rand.Rand) {
	for i := 0; i < len(m.log); i++ {
		sameKey := func(r topicModelRecord) bool { return r.key == m.log[i].key }
		replaced := slices.ContainsFunc(m.log[i+1:], sameKey)
		expired := m.log[i].value == nil && !slices.ContainsFunc(m.log[:i], sameKey)
		if (replaced || expired) && random.IntN(3) > 0 {
			m.log = slices.Delete(m.log, i, i+1)
			i--
		}
	}
}

// read feeds the view at most limit records, and reports whether it is at the end.
func (m *topicModel) read(v *topicView, limit int) bool {
	for _, r := range m.log {
		if r.offset < v.next {
			continue
		}
		if limit--; limit < 0 {
			return false
		}
		v.apply(r.offset, r.key, r.value)
	}
	v.skipTo(m.end)
	return true
}

func (m *topicModel) version() Version {
	if len(m.winners) == 0 || m.winners[len(m.winners)-1].deleted {
		return Absent
	}
	return m.winners[len(m.winners)-1].version
}

func (m *topicModel) won(version Version) bool {
	return slices.ContainsFunc(m.winners, func(r topicRecord) bool { return r.version == version })
}

// Writers race, restart, lag, retry and have their records delayed or lost.
func TestTopicViewAgreesWithTheModelUnderCompaction(t *testing.T) {
	outcomes := map[error]int{}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &topicModel{t: t}
		type process struct {
			view *topicView
			call *topicCall
		}
		processes := []*process{{view: newTopicView(0)}, {view: newTopicView(0)}, {view: newTopicView(0)}}
		var inFlight [][]topicWrite
		for step := range 600 {
			p := processes[random.IntN(len(processes))]
			switch action := random.IntN(20); {
			case action == 0:
				*p = process{view: newTopicView(0)}
			case action < 4:
				m.clean(random)
			case action < 11 && len(inFlight) > 0:
				i := random.IntN(len(inFlight))
				if random.IntN(10) > 0 {
					m.append(inFlight[i])
				}
				inFlight = slices.Delete(inFlight, i, i+1)
			case m.read(p.view, 1+random.IntN(12)):
				if got := p.view.version("k"); got != m.version() {
					t.Fatalf("seed %d: the view has version %d, the model %d", seed, got, m.version())
				}
				if p.call == nil {
					p.call = &topicCall{kind: topicSwap, key: "k", expected: m.version(), reply: make(chan topicReply, 1)}
					p.call.record = encodeTopicValue("k", []byte(strconv.Itoa(step)))
					if p.call.expected != Absent && random.IntN(3) == 0 {
						p.call.kind, p.call.record = topicDelete, encodeTopicDeletion("k")
					}
				}
				reply, ok := p.call.answer(p.view)
				if !ok {
					_, writes := planTopicWrites(p.view, []*topicCall{p.call})
					inFlight = append(inFlight, writes)
					continue
				}
				won, open := m.won(p.call.claim.version), p.call.claim.generation > int64(len(m.winners))
				if reply.err == nil && !won || errors.Is(reply.err, ErrConflict) && (won || open) {
					t.Fatalf("seed %d: the call got %v, but won = %v", seed, reply.err, won)
				}
				outcomes[reply.err]++
				p.call.finish(reply)
				p.call = nil
			}
		}
	}
	if len(outcomes) != 3 || outcomes[nil] == 0 || outcomes[ErrConflict] == 0 || outcomes[errTopicOutcomeCleaned] == 0 {
		t.Fatalf("the runs did not reach exactly the three outcomes: %v", outcomes)
	}
}

func TestWhoMustConfirmTheLeader(t *testing.T) {
	led := cluster.Log{Leader: 1}
	for _, test := range []struct {
		location   topicLocation
		candidates []int32
		needed     int
	}{
		{topicLocation{log: led, inSync: []int32{1}}, []int32{1}, 1},
		{topicLocation{log: led, inSync: []int32{2, 1}}, []int32{2}, 1},
		{topicLocation{log: led, inSync: []int32{1, 2, 3}}, []int32{2, 3}, 1},
		{topicLocation{log: led, inSync: []int32{1, 2, 3, 4, 5}}, []int32{2, 3, 4, 5}, 2},
		{topicLocation{brokers: []int32{1}}, []int32{1}, 1},
		{topicLocation{brokers: []int32{1, 2, 3}}, []int32{1, 2, 3}, 2},
	} {
		if candidates, needed := test.location.confirmers(); !slices.Equal(candidates, test.candidates) || needed != test.needed {
			t.Errorf("%+v needs %d of %v, want %d of %v", test.location, needed, candidates, test.needed, test.candidates)
		}
	}
}

func TestWhatMetadataSaysOfTheTopic(t *testing.T) {
	led := cluster.Log{Leader: 1}
	for name, test := range map[string]struct {
		topic           cluster.Topic
		exists, refusal bool
		err             error
	}{
		"it has a leader":         {topic: cluster.Topic{Logs: []cluster.Log{led}, InSync: [][]int32{{1}}}, exists: true},
		"it is missing":           {topic: cluster.Topic{Err: kerr.UnknownTopicOrPartition}},
		"the reply leaves it out": {err: cluster.ErrNoAnswer},
		"it has no leader":        {topic: cluster.Topic{Logs: []cluster.Log{{Leader: -1}}}, err: kerr.LeaderNotAvailable},
		"it may not be seen":      {topic: cluster.Topic{Err: kerr.TopicAuthorizationFailed}, err: kerr.TopicAuthorizationFailed, refusal: true},
	} {
		got, err := locationIn(cluster.Metadata{Topics: map[string]cluster.Topic{"state": test.topic}}, "state")
		if got.exists() != test.exists || !errors.Is(err, test.err) || isTopicRefusal(err) != test.refusal {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
