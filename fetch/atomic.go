package fetch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/cut"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// The partitions of the atomic set have machines like any other. While they are behind, the readers fetch for them as usual. Once all
// keep up, a cutter (cutter.go) takes their streams from the readers, and gives them only what is in the cut. When the last of them
// is released, finish.go writes what is left of the cut.

const (
	// setPoll is how often the set is looked at when nothing happens.
	setPoll = 100 * time.Millisecond
	// A cutter that has failed is tried again after a pause, which doubles while the failures follow each other closely.
	shortestCutterPause, longestCutterPause = time.Second, time.Minute
)

var (
	errSetChanged = errors.New("the set's partitions have just changed")
	errStarting   = errors.New("the transactions that were open when the host took up the set have not all ended yet")
)

// atomicSet is the partitions whose transactions are to fail over whole.
type atomicSet struct {
	engine *engine
	groups pattern.List
	wake   retry.Signal
	// members, cutting and windingUp need env.mu. While cutting is set, no reader fetches for the members.
	members map[lifecycle.TopicPartition]*assignment
	cutting bool
	// windingUp is made when the last member has gone, and closed once nothing more is written for the set.
	windingUp chan struct{}
	started   bool
	// pastGuesses counts the guesses of machines that have left. It needs env.mu.
	pastGuesses int
	// stored is the record as the set's goroutine last wrote it.
	stored *ledger.Cut
}

// join needs env.mu, and so does leave.
func (s *atomicSet) join(a *assignment) {
	if s.members[a.task.TopicPartition] = a; !s.started {
		s.started = true
		s.engine.env.running.Go(s.run)
	}
	s.wake.Fire()
}

func (s *atomicSet) leave(a *assignment) {
	s.pastGuesses += a.machine.Guesses()
	if delete(s.members, a.task.TopicPartition); len(s.members) == 0 && s.windingUp == nil {
		s.windingUp = make(chan struct{})
	}
	s.wake.Fire()
}

// guesses counts the alignments after which records in a cut's memory may have been written already. It needs env.mu.
func (s *atomicSet) guesses() int {
	total := s.pastGuesses
	for _, a := range s.members {
		total += a.machine.Guesses()
	}
	return total
}

// awaitWoundUp returns once a set that has no members left has made its last write.
func (s *atomicSet) awaitWoundUp(ctx context.Context) error {
	s.engine.env.mu.Lock()
	windingUp := s.windingUp
	s.engine.env.mu.Unlock()
	if windingUp == nil {
		return nil
	}
	select {
	case <-windingUp:
		return nil
	case <-s.engine.env.ctx.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *atomicSet) run() {
	ctx := s.engine.env.ctx
	var failure error
	var pause time.Duration
	var retryAt time.Time
	for retry.Wait(ctx, setPoll, s.wake) {
		members, behind := s.survey()
		switch {
		case len(members) == 0:
			// Another host may write the record now.
			s.stored = nil
		case time.Now().Before(retryAt):
			s.obstructed(failure)
		case behind != nil:
			s.obstructed(behind)
		default:
			began := time.Now()
			if failure = runCutter(s, members); failure != nil && !errors.Is(failure, errSetChanged) && ctx.Err() == nil {
				s.engine.env.config.Logger.Warn("transactions are not kept whole for now", "error", failure)
				if pause *= 2; time.Since(began) > 2*longestCutterPause {
					pause = 0
				}
				pause = min(max(pause, shortestCutterPause), longestCutterPause)
				if errors.Is(failure, cut.ErrVersion1) {
					// That lasts until someone upgrades the producer. Between two of its transactions all would seem well.
					pause = longestCutterPause
				}
				retryAt = time.Now().Add(pause)
			}
			if failure != nil {
				s.obstructed(failure)
			}
			s.wake.Fire()
		}
	}
}

// survey gives the members, and names one that does not keep up with the source. No cutter runs, so it also ends a winding up.
func (s *atomicSet) survey() (members []lifecycle.TopicPartition, behind error) {
	s.engine.env.mu.Lock()
	defer s.engine.env.mu.Unlock()
	if s.windingUp != nil {
		close(s.windingUp)
		s.windingUp = nil
	}
	members, now := slices.SortedFunc(maps.Keys(s.members), comparePartitions), time.Now()
	for _, tp := range members {
		if machine := s.members[tp].machine; machine.Failed() {
			return members, failedMember(tp)
		} else if !machine.KeepsUp(now) && behind == nil {
			behind = fmt.Errorf("the copy of topic %s has not caught up with the source", tp.Topic)
		}
	}
	return members, behind
}

func failedMember(tp lifecycle.TopicPartition) error { return fmt.Errorf("partition %s is FAILED", tp) }

func (s *atomicSet) obstructed(why error) {
	// An error is dropped, since the set's goroutine tries again at its next look.
	_ = s.store(ledger.Cut{Obstacle: status.Clip(why.Error())})
}

// store tells status and a stop how the set stands, if that is news.
func (s *atomicSet) store(record ledger.Cut) error {
	if s.stored != nil && reflect.DeepEqual(*s.stored, record) {
		return nil
	}
	env := s.engine.env
	s.stored = nil
	_, err := env.book.Cut.Update(env.ctx, ledger.CutName, func(row *ledger.Row[ledger.Cut]) error {
		// An earlier cut of the same groups stays one, and a stop can use it for as long as the logs end there.
		if record.Obstacle == "" || !slices.Equal(row.Value.Groups, env.config.AtomicGroups) {
			row.Value = record
		}
		row.Value.Obstacle = record.Obstacle
		return env.mayWrite()
	})
	if err == nil {
		s.stored = &record
	}
	return err
}
