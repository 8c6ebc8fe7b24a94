package lifecycle

import (
	"errors"
	"strings"
	"testing"
)

var stored = []State{Mirroring, Pausing, Paused, Stopping, Stopped}

func TestStopIsLegalFromEveryState(t *testing.T) {
	for _, from := range stored {
		if to, err := Stop.Next("t", from); err != nil || to != Stopping && to != Stopped {
			t.Errorf("from %s a stop gives %s, %v", from, to, err)
		}
	}
}

func TestEveryActionCanBeRunAgain(t *testing.T) {
	for action, moves := range transitions {
		for from, to := range moves {
			if again, err := action.Next("t", to); err != nil || again != to {
				t.Errorf("%s from %s gives %s, and run again %s, %v", action, from, to, again, err)
			}
		}
	}
}

func TestAnIllegalActionSaysWhatComesFirst(t *testing.T) {
	for action, moves := range transitions {
		for _, from := range stored {
			_, err := action.Next("t", from)
			if _, legal := moves[from]; !legal && (!errors.Is(err, ErrIllegalTransition) || strings.Contains(err.Error(), ";  first")) {
				t.Errorf("%s from %s gives %v", action, from, err)
			}
		}
	}
}
