package cut

import (
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

// Rounds go on being begun while the reading is behind. So a set that lags needs memory only for what lies between two of them.

// mostRounds bounds those that wait. Beyond it every other one is dropped, which only makes the steps of the cut larger.
const mostRounds = 128

// Ends holds the high watermark of each of the set's logs.
type Ends map[lifecycle.TopicPartition]int64

type round struct {
	number int64
	ends   Ends
}

// RoundDue reports whether a new round could take the cut further than those that wait.
func (s *Set) RoundDue() bool { return s.news || s.firstEnds == nil && len(s.rounds) == 0 }

// BeginRound must be called before the high watermarks are asked for, and not before the last ones have come or failed.
func (s *Set) BeginRound() { s.news, s.begun = false, s.begun+1 }

// NoteEnds takes the high watermarks of the round that was begun last.
func (s *Set) NoteEnds(ends Ends) {
	if len(s.rounds) == mostRounds {
		for i := range mostRounds / 2 {
			s.rounds[i] = s.rounds[2*i]
		}
		s.rounds = slices.Delete(s.rounds, mostRounds/2, mostRounds)
	}
	s.rounds = append(s.rounds, round{s.begun, ends})
}

// Waiting counts the rounds whose ends are yet to be read.
func (s *Set) Waiting() int { return len(s.rounds) }

// HoldsUp reports whether the oldest of those rounds needs more of a log.
func (s *Set) HoldsUp(tp lifecycle.TopicPartition) bool {
	return len(s.rounds) > 0 && s.logs[tp].next < s.rounds[0].ends[tp]
}

// EndRounds ends those for which every log has been read far enough, and reports whether there was one.
func (s *Set) EndRounds() (ended bool) {
	for ; len(s.rounds) > 0; ended = true {
		for tp := range s.logs {
			if s.HoldsUp(tp) {
				return ended
			}
		}
		if s.firstEnds == nil {
			s.firstEnds = s.rounds[0].ends
		}
		s.take(s.rounds[0].number)
		s.rounds = slices.Delete(s.rounds, 0, 1)
	}
	return ended
}

// commit takes a commit marker that has just been read. It was written before any round that is begun
// from now on, and also before any that followed one whose end lies above it.
func (s *Set) commit(t *transaction, in *log, marker int64) {
	dueIn := s.begun + 1
	if i := slices.IndexFunc(s.rounds, func(r round) bool { return r.ends[in.partition] > marker }); i >= 0 {
		dueIn = s.rounds[i].number + 1
	}
	if !t.committed || dueIn < t.dueIn {
		t.committed, t.dueIn = true, dueIn
	}
}
