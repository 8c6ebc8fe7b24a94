package cut

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/batchtest"
)

type partition = lifecycle.TopicPartition

var (
	a, b    = partition{Topic: "a"}, partition{Topic: "b"}
	offsets = partition{Topic: OffsetsTopic}
)

// source is some logs of one batch for each offset, and a set that reads them.
type source struct {
	*Set
	t    *testing.T
	logs map[partition][][]byte
}

func newSource(t *testing.T, partitions ...partition) *source {
	s := &source{New(func(group string) bool { return group == "app" }), t, make(map[partition][][]byte)}
	for _, tp := range partitions {
		s.Follow(tp, tp.Topic, 0)
		s.logs[tp] = nil
	}
	return s
}

var plain = producerEpoch{producer: -1}

func (s *source) write(tp partition, by producerEpoch, key, value []byte) (offset int64) {
	offset = int64(len(s.logs[tp]))
	s.logs[tp] = append(s.logs[tp], batchtest.Encode(batchtest.Spec{
		Magic: 2, BaseOffset: offset, LastOffset: offset, ProducerID: by.producer, ProducerEpoch: by.epoch, Transactional: by != plain,
		Records: []batchtest.Record{{Offset: offset, Key: key, Value: value}},
	}))
	return offset
}

func (s *source) record(by producerEpoch, in ...partition) {
	for _, tp := range in {
		s.write(tp, by, nil, []byte("record"))
	}
}

func (s *source) commit(by producerEpoch, group string, tp partition, offset int64) {
	key, value := kmsg.OffsetCommitKey{Version: 1, Group: group, Topic: tp.Topic, Partition: tp.Partition}, kmsg.OffsetCommitValue{Version: 3, Offset: offset}
	if offset == ledger.NoCommit {
		s.write(offsets, by, key.AppendTo(nil), nil)
	} else {
		s.write(offsets, by, key.AppendTo(nil), value.AppendTo(nil))
	}
}

func (s *source) end(by producerEpoch, commit bool, in ...partition) {
	for _, tp := range in {
		s.logs[tp] = append(s.logs[tp], batchtest.MarkerOfEpoch(int64(len(s.logs[tp])), by.producer, by.epoch+1, commit))
	}
}

func (s *source) read(partitions ...partition) {
	s.t.Helper()
	for _, tp := range partitions {
		if err := s.Read(tp, slices.Concat(s.logs[tp][s.Next(tp):]...)); err != nil {
			s.t.Fatal(err)
		}
	}
}

func (s *source) ends() Ends {
	ends := make(Ends)
	for tp, log := range s.logs {
		ends[tp] = int64(len(log))
	}
	return ends
}

// round has the set see all that is written, though only what it had read before counts as due.
func (s *source) round() {
	s.t.Helper()
	s.BeginRound()
	for tp := range s.logs {
		s.read(tp)
	}
	if s.NoteEnds(s.ends()); !s.EndRounds() {
		s.t.Fatal("the round does not end")
	}
}

// inCut gives the offsets of the records that a stop would leave in a log, from an offset on.
func (s *source) inCut(tp partition, from int64) (kept []int64) {
	s.t.Helper()
	spans, err := route.Scan(from, s.Serve(tp, from, s.Remainder(tp).End, math.MaxInt))
	if err != nil {
		s.t.Fatal(err)
	}
	for _, span := range spans {
		if span.Kind == route.Data {
			kept = append(kept, span.From)
		}
	}
	return kept
}

func (s *source) expect(tp partition, prefix int64, kept ...int64) {
	s.t.Helper()
	if got := s.inCut(tp, 0); s.Prefix(tp) != prefix || !slices.Equal(got, kept) {
		s.t.Errorf("%v has the prefix %d and the records %v, want %d and %v", tp, s.Prefix(tp), got, prefix, kept)
	}
}

func (s *source) position(tp partition) int64 {
	for _, commit := range s.Commits() {
		if commit.TopicPartition == tp {
			return commit.Offset
		}
	}
	return ledger.NoCommit
}

var one, two = producerEpoch{1, 5}, producerEpoch{2, 0}

func TestATransactionIsTakenOnlyInTheRoundAfterItsMarker(t *testing.T) {
	s := newSource(t, a, b)
	s.round()
	s.record(one, a, b)
	s.end(one, true, a)
	s.read(a)
	if s.expect(a, 0); !s.RoundDue() {
		t.Error("no round is due")
	}
	s.BeginRound()
	if s.NoteEnds(s.ends()); s.EndRounds() {
		t.Fatal("the round has ended before its other record was read")
	}
	s.round()
	s.expect(a, 2, 0)
	// The copy waits for the marker, and a stop would not.
	s.expect(b, 0, 0)
	s.end(one, true, b)
	s.read(b)
	s.expect(b, 2, 0)
}

func TestASetThatLagsIsCutByTheEndsOfEarlierRounds(t *testing.T) {
	s := newSource(t, a, b)
	for epoch := range int16(3 * mostRounds) {
		s.record(producerEpoch{1, epoch}, a, b)
		s.end(producerEpoch{1, epoch}, true, a, b)
		s.BeginRound()
		s.NoteEnds(s.ends())
	}
	for _, tp := range []partition{a, b} {
		if err := s.Read(tp, slices.Concat(s.logs[tp][:300]...)); err != nil {
			t.Fatal(err)
		}
	}
	if s.EndRounds(); s.Waiting() > mostRounds || s.Prefix(a) < 250 || s.Prefix(a) != s.Prefix(b) || !s.HoldsUp(a) {
		t.Errorf("%d rounds wait, and the prefixes are %d and %d", s.Waiting(), s.Prefix(a), s.Prefix(b))
	}
}

func TestAStopPassesOverWhatIsOutsideTheCut(t *testing.T) {
	s, late, aborted := newSource(t, a), producerEpoch{3, 0}, producerEpoch{4, 0}
	s.record(plain, a)
	s.record(two, a)
	s.record(aborted, a)
	s.record(late, a)
	s.record(one, a)
	s.record(two, a)
	s.end(aborted, false, a)
	s.end(one, true, a)
	s.read(a)
	s.end(late, true, a)
	s.round()

	s.expect(a, 1, 0, 4)
	if got := fmt.Sprint(s.Remainder(a)); got != "{5 [1-1 3-3] 1}" {
		t.Errorf("the remainder is %s", got)
	}
	if s.Whole() {
		t.Error("it is whole although a transaction from before the first round is open")
	}
	s.end(two, false, a)
	s.round()
	if s.expect(a, 10, 0, 3, 4); !s.Whole() {
		t.Error("it is not whole")
	}
	if s.Written(a, 10); s.Bytes() != 0 || s.Has(a, 9) || !s.Has(a, 10) {
		t.Errorf("it holds %d bytes after all is written", s.Bytes())
	}
}

func TestWhatATransactionMayDependOnComesWithIt(t *testing.T) {
	next := producerEpoch{one.producer, one.epoch + 1}
	for name, c := range map[string]struct {
		later producerEpoch
		after func(*source, producerEpoch)
		taken bool
	}{
		"nothing":                   {two, func(*source, producerEpoch) {}, false},
		"it wrote after the marker": {two, func(s *source, by producerEpoch) { s.record(by, a) }, true},
		"it has read the record":    {two, func(s *source, by producerEpoch) { s.commit(by, "app", a, 1) }, true},
		"another group has":         {two, func(s *source, by producerEpoch) { s.commit(by, "other", a, 1) }, false},
		"it is the same producer":   {next, func(*source, producerEpoch) {}, true},
	} {
		s := newSource(t, a, b, offsets)
		s.record(one, a)
		s.end(one, true, a)
		c.after(s, c.later)
		s.record(c.later, b)
		s.end(c.later, true, b)
		s.read(b)
		s.round()
		if got := slices.Contains(s.inCut(a, 0), 0); got != c.taken || len(s.inCut(b, 0)) != 1 {
			t.Errorf("%s: the earlier transaction is in the cut: %t", name, got)
		}
	}
}

func TestATransactionThatHasReadUndecidedRecordsWaitsForThem(t *testing.T) {
	s := newSource(t, a, offsets)
	s.record(one, a)
	s.commit(two, "app", a, 1)
	s.end(two, true, offsets)
	s.read(offsets)
	if s.round(); s.position(a) != ledger.NoCommit {
		t.Errorf("the commits are %v", s.Commits())
	}
	s.end(one, true, a)
	if s.round(); s.position(a) != 1 {
		t.Errorf("the commits are %v", s.Commits())
	}
}

func TestTheLaterCommitInTheLogCounts(t *testing.T) {
	s := newSource(t, offsets)
	s.Assume(ledger.CutCommit{Group: "app", TopicPartition: a, Offset: 3})
	s.Assume(ledger.CutCommit{Group: "app", TopicPartition: b, Offset: 4})
	s.commit(one, "app", a, 10)
	s.write(offsets, plain, []byte{0, 2, 0, 3, 'a', 'p', 'p'}, []byte("a group's members"))
	expect := func(inA, inB int64) {
		t.Helper()
		s.read(offsets)
		if s.round(); s.position(a) != inA || s.position(b) != inB {
			t.Errorf("the commits are %v, want %d and %d", s.Commits(), inA, inB)
		}
	}
	expect(3, 4)
	s.commit(plain, "app", a, 20)
	expect(20, 4)
	s.end(one, true, offsets)
	s.commit(two, "app", a, 30)
	s.end(two, false, offsets)
	s.commit(plain, "app", b, ledger.NoCommit)
	expect(20, ledger.NoCommit)
}

func TestWhatCannotBeCutIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		write func(*source)
		want  error
	}{
		"version 1":         {func(s *source) { s.record(one, a); s.end(producerEpoch{one.producer, one.epoch - 1}, true, a) }, ErrVersion1},
		"no marker between": {func(s *source) { s.record(one, a); s.record(producerEpoch{one.producer, one.epoch + 1}, a) }, nil},
		"a damaged batch":   {func(s *source) { s.record(one, a); s.logs[a][0][40]++ }, nil},
		"a damaged key":     {func(s *source) { s.write(offsets, plain, []byte{0, 1, 9}, nil) }, nil},
		"a damaged commit": {func(s *source) {
			s.write(offsets, plain, (&kmsg.OffsetCommitKey{Version: 1, Group: "app"}).AppendTo(nil), []byte{0, 3})
		}, nil},
	} {
		s := newSource(t, a, offsets)
		c.write(s)
		err := errors.Join(s.Read(a, slices.Concat(s.logs[a]...)), s.Read(offsets, slices.Concat(s.logs[offsets]...)))
		if err == nil || c.want != nil && !errors.Is(err, c.want) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func TestPartitionOfFollowsJavasHash(t *testing.T) {
	// The hashes are 99162322, -1354837162, 1772899 and the lowest integer.
	for group, want := range map[string]int32{"hello": 22, "column": 12, "😀": 49, "polygenelubricants": 0} {
		if got := PartitionOf(group, 50); got != want {
			t.Errorf("%q is in partition %d, want %d", group, got, want)
		}
	}
}

// worker is an exactly-once stage. Each of its transactions reads one record of its input, and writes one record to each of its outputs.
type worker struct {
	id      producerEpoch
	input   partition
	outputs []partition
	next    int64
	// steps is what is left of the open transaction.
	steps []func()
}

// TestEveryCutOfAPipelineHasCommitsAndOutputsThatAgree runs two stages of two workers, and the set's reads and rounds, in a random order.
func TestEveryCutOfAPipelineHasCommitsAndOutputsThatAgree(t *testing.T) {
	named := func(topic string) []partition { return []partition{{Topic: topic}, {Topic: topic, Partition: 1}} }
	in, middle, out := named("in"), named("middle"), named("out")
	all, beyondPrefix, checked := slices.Concat(in, middle, out, []partition{offsets}), 0, 0
	for seed := range uint64(60) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newSource(t, all...)
		// fate says of each record whether it is committed or aborted, once its log has the marker. origin is the record that it was made from.
		type place struct {
			partition
			offset int64
		}
		fate, origin := make(map[place]bool), make(map[place]place)
		workers := []*worker{{input: in[0], outputs: middle}, {input: in[1], outputs: middle}, {input: middle[0], outputs: out}, {input: middle[1], outputs: out}}
		begin := func(w *worker) {
			committed, decided := fate[place{w.input, w.next}]
			if !decided || !committed {
				if decided {
					w.next++
				}
				return
			}
			from, id, commit, written := place{w.input, w.next}, w.id, random.IntN(6) > 0, make(map[partition]int64)
			for _, tp := range w.outputs {
				w.steps = append(w.steps, func() { written[tp] = s.write(tp, id, nil, []byte("x")); origin[place{tp, written[tp]}] = from })
			}
			w.steps = append(w.steps, func() { s.commit(id, "app", w.input, from.offset+1) })
			targets := append(slices.Clone(w.outputs), offsets)
			for _, i := range random.Perm(len(targets)) {
				tp := targets[i]
				w.steps = append(w.steps, func() {
					fate[place{tp, int64(len(s.logs[tp]))}], fate[place{tp, written[tp]}] = false, commit
					s.end(id, commit, tp)
				})
			}
			if w.id.epoch++; commit {
				w.next++
			}
		}
		for i, w := range workers {
			w.id.producer = int64(i)
		}
		// The ends of a round are read one after another, while the workers go on.
		var ends Ends
		for range 1500 {
			switch w, tp := workers[random.IntN(len(workers))], all[random.IntN(len(all))]; random.IntN(10) {
			case 0:
				input := in[random.IntN(2)]
				fate[place{input, s.write(input, plain, nil, []byte("x"))}] = true
			case 1, 2:
				// With an odd seed the reading falls behind.
				if unread := s.logs[tp][s.Next(tp):]; seed%2 == 0 {
					s.read(tp)
				} else if err := s.Read(tp, slices.Concat(unread[:min(len(unread), random.IntN(6))]...)); err != nil {
					t.Fatal(err)
				}
			case 3, 4:
				if ends == nil {
					s.BeginRound()
					ends = make(Ends)
				} else if _, asked := ends[tp]; !asked {
					ends[tp] = int64(len(s.logs[tp]))
				}
			default:
				if len(w.steps) == 0 {
					begin(w)
				} else {
					w.steps[0]()
					w.steps = w.steps[1:]
				}
			}
			if len(ends) == len(all) {
				s.NoteEnds(ends)
				ends = nil
			}
			if !s.EndRounds() {
				continue
			}
			checked++
			kept, outputs := make(map[place]bool), make(map[place]int)
			for _, tp := range all[:len(all)-1] {
				beyondPrefix += len(s.Remainder(tp).Omitted)
				for _, offset := range s.inCut(tp, 0) {
					kept[place{tp, offset}] = true
				}
			}
			for record := range kept {
				if from, made := origin[record]; made {
					if outputs[from]++; !kept[from] {
						t.Fatalf("seed %d: the cut has %v without its input %v", seed, record, from)
					}
				}
			}
			for record := range kept {
				want := 0
				if record.Topic != "out" && record.offset < s.position(record.partition) {
					want = 2
				}
				if outputs[record] != want {
					t.Fatalf("seed %d: %v has %d outputs in the cut, and its group is at %d", seed, record, outputs[record], s.position(record.partition))
				}
			}
		}
	}
	if checked < 500 || beyondPrefix < 50 {
		t.Errorf("only %d cuts were checked, which passed over %d records", checked, beyondPrefix)
	}
}
