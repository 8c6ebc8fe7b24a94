package groups

import (
	"fmt"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestEachTopicNamesItsGroups(t *testing.T) {
	row := func(source cluster.SourceTopic, naming ledger.GroupNaming) ledger.Row[ledger.Topic] {
		return ledger.Row[ledger.Topic]{Version: 1, Value: ledger.Topic{State: lifecycle.Mirroring, Ready: true, SourceName: source, Groups: naming}}
	}
	names := NamesIn(ledger.Snapshot{Topics: map[string]ledger.Row[ledger.Topic]{
		"east.own": row("own", ledger.GroupNaming{Prefix: "east."}), "back": row("west.back", ledger.GroupNaming{Strip: "west."}),
	}})
	at := func(offset int64, topics ...string) (positions Positions) {
		for _, topic := range topics {
			positions.add(topic, 0, Commit{Offset: offset}, nil)
		}
		return positions
	}
	// The source's topic "back" is not the one that has that name on the destination.
	source := Listing{Positions: map[string]Positions{"g": at(1, "own", "west.back"), "west.g": at(2, "west.back"), "west.h": at(3, "back"), "i": at(4, "west.back")}}
	if got := fmt.Sprint(names.LeftBehind(source)); got != "[g i]" {
		t.Errorf("%s are left behind", got)
	}
	listing := names.Listing(source)
	for group, want := range map[string]string{"east.g": "map[east.own-0:{1 }]", "g": "map[back-0:{2 }]", "h": "map[]", "i": "map[]", "east.west.g": "map[]"} {
		if got := fmt.Sprint(listing.Positions[group].Commits); got != want {
			t.Errorf("%s has %s, want %s", group, got, want)
		}
	}
	filter, _ := pattern.NewFilter([]string{`west\.g`}, nil)
	for group, want := range map[string]bool{"g": true, "east.west.g": true, "east.g": false} {
		if names.Follows(group, filter) != want {
			t.Errorf("%s follows: want %t", group, want)
		}
	}
}
