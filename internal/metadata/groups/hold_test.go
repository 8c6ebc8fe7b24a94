package groups

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestACommitWaitsForItsOutputs(t *testing.T) {
	const none = -1
	// The source's commit is 50 throughout.
	for name, c := range map[string]struct {
		// followed is where the mirror has left the group, backed and overdue what has been released, and wasBacked the stored flag.
		followed, backed, overdue int64
		wasBacked, foreign        bool

		commit            int64
		waiting, isBacked bool
	}{
		"a first commit":                     {followed: none, backed: none, overdue: none, commit: 50},
		"a first commit that is backed":      {followed: none, backed: 50, overdue: none, commit: 50, isBacked: true},
		"an earlier first one is backed":     {followed: none, backed: 30, overdue: none, commit: 30, waiting: true, isBacked: true},
		"nothing is released":                {followed: 20, wasBacked: true, backed: none, overdue: none, commit: none, waiting: true, isBacked: true},
		"an earlier commit is released":      {followed: 20, wasBacked: true, backed: 30, overdue: none, commit: 30, waiting: true, isBacked: true},
		"the latest is released":             {followed: 20, wasBacked: true, backed: 50, overdue: none, commit: 50, isBacked: true},
		"an old release takes nobody back":   {followed: 40, wasBacked: true, backed: 30, overdue: none, commit: none, waiting: true, isBacked: true},
		"overdue":                            {followed: 20, wasBacked: true, backed: 30, overdue: 40, commit: 40, waiting: true},
		"ahead until the copy gets there":    {followed: 50, backed: 30, overdue: none, commit: none},
		"ahead no more":                      {followed: 50, backed: 50, overdue: none, commit: none, isBacked: true},
		"a rewind":                           {followed: 80, wasBacked: true, backed: none, overdue: none, commit: 50, isBacked: true},
		"the destination's own from earlier": {followed: none, foreign: true, backed: none, overdue: none, commit: none, waiting: true, isBacked: true},
	} {
		view, key := viewOf(), ledger.GroupName("g", "t")
		view.WaitsFor = "out"
		if c.followed != none {
			view.Destination.Positions["g"] = at(first, c.followed)
			view.Memory[key] = ledger.Row[ledger.GroupMemory]{Version: 1, Value: ledger.GroupMemory{
				DestinationID: copyID, Known: map[int32][]int64{0: {c.followed}}, Source: map[int32]int64{0: c.followed}, Backed: c.wasBacked,
			}}
		} else if c.foreign {
			view.Destination.Positions["g"] = at(first, 10)
		}
		for released, offset := range map[*Commits]int64{&view.Backed: c.backed, &view.Overdue: c.overdue} {
			if offset != none {
				*released = Commits{"g": at(first, offset).Commits}
			}
		}

		plan := view.Plan("g")

		commit, has := plan.Commits[first]
		if !has {
			commit.Offset = none
		}
		memory := view.Memory[key].Value.Clone()
		for _, edit := range plan.edits["t"] {
			edit(&memory)
		}
		if commit.Offset != c.commit || plan.Waiting() != c.waiting || memory.Backed != c.isBacked || (memory.Latest[0] == 50) != c.waiting {
			t.Errorf("%s: commits %d, waiting is %t, and the memory is %+v", name, commit.Offset, plan.Waiting(), memory)
		}
		if reason, _ := plan.Outcome(); strings.Contains(reason, "ahead") != !c.isBacked || (reason == "") != (c.isBacked && !c.waiting) {
			t.Errorf("%s: the reason is %q", name, reason)
		}
	}
}

func TestAGroupThatWaitsAtTheEndOfAFirstCopyIsNotInStep(t *testing.T) {
	// The copy ends at 100.
	for offset, named := range map[int64]bool{50: false, 900: true} {
		view := viewOf()
		view.Source.Positions["g"] = at(first, offset)
		view.Backed, view.Unreached = Commits{"g": at(first, offset).Commits}, []string{"t"}
		plan := view.Plan("g")
		if reason, _ := plan.Outcome(); plan.Commits[first].Offset != min(offset, 100) || (reason != "") != named {
			t.Errorf("a commit of %d gives %v, and the reason %q", offset, plan.Commits, reason)
		}
	}
}

func TestCommitsOfARound(t *testing.T) {
	topics := []string{"t"}
	before, _ := Commits{}.Next(map[string]Positions{"g": at(first, 5), "h": at(first, 5)}, topics)
	if next, changed := before.Next(map[string]Positions{"g": at(first, 5), "h": {Err: kerr.CoordinatorNotAvailable}}, topics); changed || len(next) != 2 {
		t.Errorf("with a group that cannot be read they are %v, and changed is %t", next, changed)
	}
	next, changed := before.Next(map[string]Positions{"g": at(first, 9), "h": at(first, 2)}, topics)
	if rewound := before.Rewound(next); !changed || !slices.Equal(rewound, []string{"h"}) {
		t.Errorf("changed is %t, and %v are rewound", changed, rewound)
	}
	if next, _ := before.Next(map[string]Positions{"g": at(first, 9)}, []string{"other"}); len(next) > 0 {
		t.Errorf("commits in a topic that is not copied are kept: %v", next)
	}
}
