package lists

import (
	"reflect"
	"strings"
	"testing"
)

func TestEachOperationLeavesItsInputAlone(t *testing.T) {
	items, none := []string{"b", "aa", "b"}, []string(nil)
	short := func(item string) bool { return len(item) == 1 }
	for name, c := range map[string]struct{ got, want []string }{
		"Map":            {Map(items, strings.ToUpper), []string{"B", "AA", "B"}},
		"Map of none":    {Map([]string{}, strings.ToUpper), none},
		"Filter":         {Filter(items, short), []string{"b", "b"}},
		"Filter to none": {Filter(items[1:2], short), none},
		"Keys":           {Keys(map[string]int{"c": 1, "b": 0, "a": 1}, func(_ string, n int) bool { return n > 0 }), []string{"a", "c"}},
		"Union":          {Union(items, []string{"c", "aa"}), []string{"aa", "b", "c"}},
		"Union of none":  {Union(nil, nil), none},
		"the input":      {items, []string{"b", "aa", "b"}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %#v, want %#v", name, c.got, c.want)
		}
	}
	if sorted := Union(items); !Has(sorted, "b") || Has(sorted, "a") {
		t.Errorf("Has is wrong about %q", sorted)
	}
}

func TestSomeNamesAFew(t *testing.T) {
	for items, want := range map[string]string{"": "", "abcd": "a, b, c, d", "abcde": "a, b, c and 2 more"} {
		if got := Some(strings.Split(items, "")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
