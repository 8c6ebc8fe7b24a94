package acl

import (
	"maps"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// renamedFacts is for a new mirror of all of these topics.
func renamedFacts(t *testing.T, prefix string, renames []scope.Rename, listed Set, upstream Others) Facts {
	naming, namingErr := scope.NewNaming(prefix, renames)
	everything, filterErr := cluster.NewTopicFilter([]string{".*"}, nil)
	filter, err := NewFilter([]string{".*"}, nil)
	if namingErr != nil || filterErr != nil || err != nil {
		t.Fatal(namingErr, filterErr, err)
	}
	listing := cluster.Listing{Topics: make(map[cluster.SourceTopic]cluster.Topic)}
	for _, name := range []cluster.SourceTopic{"orders", "pay-eu", "pay-us"} {
		listing.Topics[name] = cluster.Topic{Names: cluster.Alike(string(name))}
	}
	facts, source := Facts{Filter: filter, Destination: Set{}}, scope.Rules{Selected: everything, Naming: naming}.Name(listing, ledger.Snapshot{}, scope.Upstream{})
	facts.SetSource(listed, upstream, NewNames(naming, prefix, ledger.Snapshot{}, source))
	return facts
}

func TestACLsFollowUnderTheDestinationsNames(t *testing.T) {
	moved, split := []scope.Rename{{Pattern: "pay-(.*)", Replacement: "core.pay.$1"}}, []scope.Rename{{Pattern: "pay-us", Replacement: "us"}}
	for _, c := range []struct {
		prefix     string
		renames    []scope.Rename
		acl, want  string
		isWithheld bool
	}{
		{acl: "ALLOW app READ pay*", want: "pay*"},
		{prefix: "a.", acl: "ALLOW app READ orders", want: "a.orders"},
		{prefix: "a.", acl: "ALLOW app READ unborn", want: "a.unborn"},
		{prefix: "a.", acl: "ALLOW app READ pay*", want: "a.pay*"},
		{prefix: "a.", acl: "ALLOW app READ *", want: "a.*"},
		{prefix: "a.", acl: "ALLOW app READ GROUP:g", want: "GROUP:a.g"},
		{prefix: "a.", acl: "ALLOW app READ GROUP:g*", want: "GROUP:a.g*"},
		{prefix: "a.", acl: "ALLOW app READ GROUP:*", want: "GROUP:a.*"},
		{prefix: "a.", acl: "ALLOW app WRITE TRANSACTIONAL_ID:t", want: "TRANSACTIONAL_ID:t"},
		{prefix: "a.", renames: split, acl: "ALLOW app READ *", want: "a.* us"},
		{renames: split, acl: "ALLOW app READ *", want: "*"},
		{renames: moved, acl: "ALLOW app READ pay-*", want: "core.pay.*"},
		{renames: moved, acl: "ALLOW app READ pay-e*", want: "core.pay.e*"},
		{renames: moved, acl: "ALLOW app READ ord*", want: "ord*"},
		{renames: split, acl: "ALLOW app READ pay*", isWithheld: true},
		{renames: split, acl: "DENY app READ pay*", want: "pay-eu us", isWithheld: true},
		// These would reach the copies of other topics.
		{renames: moved, acl: "ALLOW app READ core*", isWithheld: true},
		{renames: split, acl: "ALLOW app READ us", isWithheld: true},
	} {
		facts, want := renamedFacts(t, c.prefix, c.renames, setOf(c.acl), Others{}), make(Set)
		for name := range strings.FieldsSeq(c.want) {
			want[ACL{resource(name), parse(c.acl).Access}] = true
		}
		if !maps.Equal(facts.Source, want) || (len(Make(facts).Skipped) > 0 && len(facts.Unmapped) == 1) != c.isWithheld {
			t.Errorf("%s with %q and %v: got %v, and %v are withheld", c.acl, c.prefix, c.renames, facts.Source, facts.Unmapped)
		}
	}
}

func TestNoACLGoesRoundInCircles(t *testing.T) {
	for text, c := range map[string]struct {
		echo, lap bool
		want      string
	}{
		"ALLOW app READ b.pay*":      {echo: true, lap: true},
		"ALLOW app READ *":           {echo: true, lap: true},
		"ALLOW app READ GROUP:b.g":   {echo: true, lap: true},
		"DENY app READ GROUP:g":      {echo: true, lap: true, want: "GROUP:a.g"},
		"DENY app READ GROUP:b.a.g":  {echo: true, lap: true},
		"ALLOW app READ c.b.ord*":    {lap: true},
		"ALLOW app READ GROUP:c.a.g": {lap: true},
		"ALLOW app READ GROUP:c.g":   {lap: true, want: "GROUP:a.c.g"},
		"DENY app READ pay*":         {lap: true, want: "a.pay*"},
		"DENY app READ data.*":       {want: "a.data.*"},
	} {
		a, want := parse(text), make(Set)
		if c.want != "" {
			want[ACL{resource(c.want), a.Access}] = true
		}
		if got := renamedFacts(t, "a.", nil, Set{a: true}, Others{Copies: Set{a: true}, Echoes: Set{a: c.echo}, Laps: Set{a: c.lap}}).Source; !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestAFailbackGivesNoGroupMoreThanItHad(t *testing.T) {
	names := Names{groups: map[ledger.GroupNaming]bool{{Strip: "east."}: true}}
	for text, want := range map[string]string{
		"ALLOW app READ GROUP:east.pay": "pay", "ALLOW app READ GROUP:east.p*": "p", "ALLOW app READ GROUP:pay": "",
		"DENY app READ GROUP:east.*": "*", "DENY app READ GROUP:ea*": "*", "ALLOW app READ GROUP:*": "withheld",
	} {
		copies, obstacle := names.copies(parse(text))
		got := strings.Join(lists.Map(copies, func(a ACL) string { return a.Resource.Name }), " ")
		if obstacle != "" {
			got += "withheld"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestAnACLOfTwoSourcesStaysWhileEitherHasIt(t *testing.T) {
	const group, topics, others = "ALLOW app READ GROUP:g", "ALLOW app READ ord*", "ALLOW app READ other*"
	asShared := ledger.Purpose{Shared: true}
	for name, c := range map[string]struct {
		acl, neighbour     string
		onSource           bool
		mine, theirs, want ledger.Purpose
	}{
		"it is there already":              {acl: group, neighbour: "a", onSource: true, theirs: asCopy, want: asShared},
		"on the topics of both":            {acl: topics, neighbour: "z", onSource: true, theirs: asCopy, want: asShared},
		"only on the other's topics":       {acl: others, neighbour: "a", onSource: true, theirs: asCopy},
		"revoked, and shared":              {acl: group, neighbour: "a", mine: asCopy, theirs: asShared, want: asCopy},
		"revoked, and no longer shared":    {acl: group, neighbour: "a", mine: asCopy},
		"both made it, the other is first": {acl: group, neighbour: "a", mine: asCopy, theirs: asCopy, want: asShared},
		"both made it, this one is first":  {acl: group, neighbour: "z", mine: asCopy, theirs: asCopy, want: asCopy},
		"a shared one is revoked":          {acl: group, neighbour: "a", mine: asShared, theirs: asCopy},
	} {
		a, facts := parse(c.acl), planCase{own: []string{c.acl}, before: purposes{c.acl: c.mine}}.facts()
		if c.onSource {
			facts.Source[a] = true
		}
		record := ledger.ACLs{Resource: a.Resource, Entries: []ledger.OwnedACL{{Access: a.Access, Purpose: c.theirs}}}
		facts.Neighbours = Neighbours(map[string]ledger.Row[ledger.ACLs]{c.neighbour + "/resource": {Value: record}}, "m")
		if plan := Make(facts); plan.Owned[a] != c.want || (len(plan.Skipped) == 1) != (c.want == asCopy) {
			t.Errorf("%s: it is %+v, and %v are named", name, plan.Owned[a], plan.Skipped)
		}
	}
}
