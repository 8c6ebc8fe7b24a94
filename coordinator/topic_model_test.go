package coordinator

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

// topicModel is a log under a cleaner that may remove any replaced record, and then its tombstone, at any moment.
// It fails the test if a key ever changes other than by a write that expected its present version.
type topicModel struct {
	t    *testing.T
	seed uint64
	log  []topicModelRecord
	// whole has read every record as it landed.
	whole *topicView
	// expected holds the version that each write was to replace, by its own.
	expected map[Version]Version
	won      map[Version]bool
	// landedAt holds the offset of each record that is no tombstone.
	landedAt  map[string]int64
	processes []*topicModelProcess
}

type topicModelRecord struct {
	offset int64
	topicWrite
}

var modelKeys = []string{"a", "b"}

func (m *topicModel) append(writes []topicWrite) {
	for _, write := range writes {
		attempt, _ := parseTopicAttempt(write.key)
		before, held := m.whole.version(attempt.key), m.whole.winners[attempt.key].topicAttempt
		if m.log = append(m.log, topicModelRecord{m.whole.next, write}); write.value != nil {
			m.landedAt[write.key] = m.whole.next
		}
		m.whole.apply(m.whole.next, time.Time{}, write.key, write.value)
		switch now := m.whole.winners[attempt.key].topicAttempt; {
		case now == held:
		case write.value == nil && before != Absent:
			m.t.Fatalf("seed %d: a tombstone took the value %s", m.seed, write.key)
		case write.value == nil:
		case m.expected[now.version] != before || m.won[now.version]:
			m.t.Fatalf("seed %d: %s expected version %d, and replaced %d", m.seed, write.key, m.expected[now.version], before)
		default:
			m.won[now.version] = true
		}
	}
}

func (m *topicModel) clean(random *rand.Rand) {
	for i := 0; i < len(m.log); i++ {
		sameKey := func(r topicModelRecord) bool { return r.key == m.log[i].key }
		replaced := slices.ContainsFunc(m.log[i+1:], sameKey)
		expired := m.log[i].value == nil && !slices.ContainsFunc(m.log[:i], sameKey)
		if (replaced || expired) && random.IntN(3) > 0 {
			for _, p := range m.processes {
				p.overslept = p.overslept || expired && p.view != nil && 0 < p.view.next && p.view.next <= m.log[i].offset
			}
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
		v.apply(r.offset, time.Time{}, r.key, r.value)
	}
	v.skipTo(m.whole.next)
	return true
}

// topicModelProcess is a store with at most one write under way.
type topicModelProcess struct {
	view *topicView
	call *topicCall
	// overslept says that a tombstone has come and gone between two of the view's reads.
	overslept bool
}

// raceOnModel has writers race, restart, lag, retry and have their records delayed or lost. It adds up how their calls end.
func raceOnModel(t *testing.T, seed uint64, kept int, outcomes map[error]int) *topicModel {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &topicModel{
		t: t, seed: seed, whole: newTopicView(0), processes: []*topicModelProcess{{}, {}, {}},
		expected: make(map[Version]Version), won: make(map[Version]bool), landedAt: make(map[string]int64),
	}
	var inFlight [][]topicWrite
	refused := make(map[Version]bool)
	for step := range 900 {
		p := m.processes[random.IntN(len(m.processes))]
		// A store that has overslept reads the log again. Until a deletion is purged, it must be right even without that.
		if p.view == nil || p.overslept && m.whole.floor > 0 {
			p.view, p.overslept = newTopicView(0), false
			p.view.keptDeletions = kept
		}
		switch action := random.IntN(40); {
		case action == 0:
			*p = topicModelProcess{}
		case action < 4:
			m.clean(random)
		case action < 18 && len(inFlight) > 0:
			// The oldest are seldom chosen, so some writes are very late.
			i := max(random.IntN(len(inFlight)), random.IntN(len(inFlight)))
			if random.IntN(10) > 0 {
				m.append(inFlight[i])
			}
			inFlight = slices.Delete(inFlight, i, i+1)
		case m.read(p.view, 1+random.IntN(40)):
			for _, key := range modelKeys {
				if got, want := p.view.version(key), m.whole.version(key); got != want {
					t.Fatalf("seed %d: the view has version %d of %s, the model %d", seed, got, key, want)
				}
			}
			if p.call == nil {
				p.call = newModelCall(random, p.view, step)
			}
			claim := p.call.claim
			reply, ok := p.call.answer(p.view)
			if claim != nil && (p.call.claim == nil || errors.Is(reply.err, ErrConflict)) {
				refused[claim.version] = true
			}
			if !ok {
				_, writes := planTopicWrites(p.view, []*topicCall{p.call})
				// The garbage comes first, in the order of a map, which no seed fixes.
				slices.SortFunc(writes[:len(p.view.garbage)], func(a, b topicWrite) int { return cmp.Compare(m.landedAt[a.key], m.landedAt[b.key]) })
				inFlight, m.expected[p.call.claim.version] = append(inFlight, writes), p.call.expected
				continue
			}
			if reply.err == nil && !m.won[reply.version] {
				t.Fatalf("seed %d: a call succeeded whose record has not won", seed)
			}
			outcomes[reply.err]++
			p.call.finish(reply)
			p.call = nil
		}
	}
	for _, writes := range inFlight {
		m.append(writes)
	}
	for version := range refused {
		if m.won[version] {
			t.Fatalf("seed %d: a write that was refused, or begun again, has won", seed)
		}
	}
	return m
}

func newModelCall(random *rand.Rand, v *topicView, step int) *topicCall {
	key := modelKeys[random.IntN(len(modelKeys))]
	call := &topicCall{kind: topicSwap, key: key, expected: v.version(key), reply: make(chan topicReply, 1)}
	call.record = encodeTopicValue(key, []byte(strconv.Itoa(step)))
	if call.expected != Absent && random.IntN(2) == 0 {
		call.kind, call.record = topicDelete, encodeTopicDeletion(key)
	}
	return call
}

func TestTopicViewAgreesWithTheModelUnderCompaction(t *testing.T) {
	outcomes := make(map[error]int)
	for seed := range uint64(100) {
		raceOnModel(t, seed, keptDeletions, outcomes)
	}
	if len(outcomes) != 3 || outcomes[nil] == 0 || outcomes[ErrConflict] == 0 || outcomes[errTopicOutcomeCleaned] == 0 {
		t.Fatalf("the runs did not reach exactly the three outcomes: %v", outcomes)
	}
}

func TestNoLateWriteWinsThoughEveryDeletionIsPurged(t *testing.T) {
	outcomes, purged := make(map[error]int), 0
	for seed := range uint64(200) {
		if m := raceOnModel(t, seed, 0, outcomes); len(m.whole.winners) < len(modelKeys) {
			purged++
		}
	}
	if purged == 0 || outcomes[nil] == 0 || outcomes[ErrConflict] == 0 {
		t.Fatalf("%d runs ended with a purged key, and the calls with %v", purged, outcomes)
	}
}
