package control

import (
	"errors"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
)

var stored = []lifecycle.State{lifecycle.Mirroring, lifecycle.Pausing, lifecycle.Paused, lifecycle.Stopping, lifecycle.Stopped}

func TestStopIsLegalFromEveryState(t *testing.T) {
	for _, from := range stored {
		if to, err := next(lifecycle.Stop, "t", from); err != nil || to != lifecycle.Stopping && to != lifecycle.Stopped {
			t.Errorf("from %s a stop gives %s, %v", from, to, err)
		}
	}
}

func TestEveryActionCanBeRunAgain(t *testing.T) {
	for action, moves := range transitions {
		for from, to := range moves {
			if again, err := next(action, "t", to); err != nil || again != to {
				t.Errorf("%s from %s gives %s, and run again %s, %v", action, from, to, again, err)
			}
		}
	}
}

func TestAnIllegalActionSaysWhatComesFirst(t *testing.T) {
	for action, moves := range transitions {
		for _, from := range stored {
			_, err := next(action, "t", from)
			if _, legal := moves[from]; !legal && (!errors.Is(err, lifecycle.ErrIllegalTransition) || strings.Contains(err.Error(), ";  first")) {
				t.Errorf("%s from %s gives %v", action, from, err)
			}
		}
	}
}
