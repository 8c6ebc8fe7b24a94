package acl

import (
	"maps"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/scope"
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
	echo, lapped, chained := "ALLOW app READ b.pay*", "ALLOW app READ c.a.pay*", "ALLOW app READ c.pay*"
	facts := renamedFacts(t, "a.", nil, setOf(echo, lapped, chained), Others{Copies: setOf(echo, lapped, chained), Echoes: setOf(echo)})
	if want := setOf("ALLOW app READ a.c.pay*"); !maps.Equal(facts.Source, want) {
		t.Errorf("got %v, want %v", facts.Source, want)
	}
}

func TestAnACLOfTwoSourcesStaysWhileEitherHasIt(t *testing.T) {
	const grant = "ALLOW app READ GROUP:g"
	second := planCase{source: []string{grant}, own: []string{grant}}.facts()
	second.Neighbours.Copies = setOf(grant)
	if got := Make(second).Owned[parse(grant)]; got != (ledger.Purpose{Shared: true}) {
		t.Errorf("the second mirror has it as %+v", got)
	}
	first := planCase{before: purposes{grant: {Copy: true}}}.facts()
	for _, shared := range []Set{setOf(grant), nil} {
		first.Neighbours.Shared = shared
		if got := Make(first).Owned[parse(grant)]; got.Copy != (shared != nil) {
			t.Errorf("revoked on the first source, with %v shared, it is %+v", shared, got)
		}
	}
}
