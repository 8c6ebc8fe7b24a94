package scope

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestWhatTheRulesMakeOfAName(t *testing.T) {
	naming, err := NewNaming("east.", []Rename{{`old-(.*)`, "$1_v2"}, {`old.*`, "second"}, {`(?P<team>\w+)\.logs`, "logs.${team}"}})
	if err != nil {
		t.Fatal(err)
	}
	for from, want := range map[cluster.SourceTopic]cluster.DestinationTopic{
		"orders": "east.orders", "old-orders": "orders_v2", "older": "second", "pay.logs": "logs.pay", "bold-orders": "east.bold-orders",
	} {
		if got := naming.Apply(from); got != want {
			t.Errorf("%s becomes %s, want %s", from, got, want)
		}
	}
}

func TestRulesThatCanGiveNoNameAreRefused(t *testing.T) {
	for _, rename := range []Rename{{"(", "x"}, {"a(.*)", "$2"}, {"a(.*)", "$01"}, {"a(.*)", "${rest}"}, {"a", ""}, {"a", "b/c"}, {"a", "$"}} {
		if _, err := NewNaming("", []Rename{rename}); err == nil {
			t.Errorf("%v was taken", rename)
		}
	}
	for _, prefix := range []string{"east ", "öst.", strings.Repeat("x", 249)} {
		if _, err := NewNaming(prefix, nil); err == nil {
			t.Errorf("the prefix %q was taken", prefix)
		}
	}
}

func TestEachTopicOfTheSourceGetsOneName(t *testing.T) {
	copyOf := func(original cluster.SourceTopic, state lifecycle.State, lineage ...string) ledger.Topic {
		return ledger.Topic{State: state, Ready: true, SourceName: original, Lineage: lineage, Generation: 1, DestinationID: presentID}
	}
	live, ended := topics{"west.x": copyOf("x", lifecycle.Mirroring, "west")}, topics{"west.x": copyOf("x", lifecycle.Stopped, "west")}
	replaced, refused := ended["west.x"], live["west.x"]
	replaced.DestinationID, refused.Ready, refused.Failure = oldID, false, &lifecycle.Failure{}
	toOne := []Rename{{"a|b|private", "one"}}
	for name, c := range map[string]struct {
		prefix          string
		renames         []Rename
		listed          string
		state, upstream topics
		// want has "source>key" for each topic, with a plus if the mirror takes it up by itself.
		want, forgotten string
	}{
		"no rules":                      {listed: "a", want: "a>a+"},
		"a prefix":                      {prefix: "east.", listed: "a private", want: "a>east.a+ private>east.private"},
		"a name is kept":                {prefix: "east.", listed: "a b", state: topics{"a": copying}, want: "a>a+ b>east.b+"},
		"also without its prefix":       {listed: "a", state: topics{"east.a": copyOf("a", lifecycle.Stopped)}, want: "a>east.a+"},
		"but not before the first copy": {prefix: "east.", listed: "a", state: topics{"a": {State: lifecycle.Mirroring, Requested: true}}, want: "a>east.a+", forgotten: "a"},
		"two rivals":                    {renames: toOne, listed: "a b", want: "a>unnamed:a+ b>unnamed:b+"},
		"a rival that is not selected":  {renames: toOne, listed: "a private", want: "a>one+ private>unnamed:private"},
		"a later rival":                 {renames: toOne, listed: "a b", state: topics{"one": copyOf("b", lifecycle.Mirroring)}, want: "a>unnamed:a+ b>one+"},
		"a rival of a deleted topic":    {renames: toOne, listed: "a", state: topics{"one": copyOf("b", lifecycle.Mirroring)}, want: "a>unnamed:a+"},
		"a rival that has gone":         {renames: toOne, listed: "a", state: topics{"unnamed:a": {State: lifecycle.Mirroring, SourceName: "a"}}, want: "a>one+", forgotten: "unnamed:a"},
		"too long":                      {prefix: strings.Repeat("p", 248), listed: "ab", want: "ab>unnamed:ab+"},
		"empty":                         {renames: []Rename{{"a(.*)", "$1"}}, listed: "a", want: "a>unnamed:a+"},
		"internal":                      {renames: []Rename{{"a", "__consumer_offsets"}}, listed: "a", want: "a>unnamed:a+"},
		"a failback":                    {listed: "west.x", upstream: ended, want: "west.x>x+"},
		"before a topic of that name":   {listed: "west.x x", upstream: ended, want: "west.x>x+ x>unnamed:x+"},
		"a loop, to be refused":         {listed: "west.x", upstream: live, want: "west.x>x+"},
		"active-active":                 {prefix: "east.", listed: "west.x x", upstream: live, want: "west.x>x x>east.x+"},
		"with its other half stopped":   {prefix: "east.", listed: "west.x", upstream: ended, want: "west.x>x"},
		"a copy that failed to start":   {prefix: "east.", listed: "west.x", upstream: topics{"west.x": refused}, want: "west.x>x"},
		"a topic in a copy's place":     {prefix: "east.", listed: "west.x", upstream: topics{"west.x": replaced}, want: "west.x>east.west.x+"},
		"a ring":                        {prefix: "east.", listed: "y", upstream: topics{"y": copyOf("x", lifecycle.Mirroring, "west", "north")}, want: "y>east.y"},
		"a chain":                       {prefix: "east.", listed: "y", upstream: topics{"y": copyOf("x", lifecycle.Mirroring, "north")}, want: "y>east.y+"},
	} {
		naming, err := NewNaming(c.prefix, c.renames)
		if err != nil {
			t.Fatal(err)
		}
		upstream := Upstream{DestinationClusterID: "west", Holders: make(map[cluster.SourceTopic]ledger.Holder)}
		for key, record := range c.upstream {
			upstream.Holders[cluster.SourceTopic(key)] = ledger.Holder{Mirror: "opposite", Key: key, Topic: record}
		}
		rules, state := Rules{Selected: filter(t, ".*", "private"), Naming: naming}, stateOf(c.state)
		source := rules.Name(sourceWith(strings.Fields(c.listed)...), state, upstream)
		var got []string
		for _, key := range slices.Sorted(maps.Keys(source.Topics)) {
			named := source.Topics[key]
			got = append(got, string(named.Names.Source)+">"+key+map[bool]string{true: "+"}[source.Wants(key)])
			if named.Logs[0].Topic != key || Unnamed(key) != (source.Obstacles[key] != "") {
				t.Errorf("%s: %s has %v, and the obstacle %q", name, key, named.Logs, source.Obstacles[key])
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
		if forgotten := strings.Join(rules.Work(source, state).Forget, " "); forgotten != c.forgotten {
			t.Errorf("%s: %q is forgotten, want %q", name, forgotten, c.forgotten)
		}
	}
}
