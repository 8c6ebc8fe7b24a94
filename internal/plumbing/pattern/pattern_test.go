package pattern

import "testing"

func TestAFilterMatchesWholeNamesAndExclusionWins(t *testing.T) {
	filter, err := NewFilter([]string{"orders|app.*"}, []string{".*-test"})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"orders": true, "orders-eu": false, "my-app": false, "app\n2": true, "app-test": false} {
		if filter.Match(name) != want {
			t.Errorf("%q: want %t", name, want)
		}
	}
}

func TestAnExpressionCannotEscapeItsAnchors(t *testing.T) {
	for _, lists := range [][2][]string{{{"a)|(b"}, nil}, {nil, {"*"}}} {
		if _, err := NewFilter(lists[0], lists[1]); err == nil {
			t.Errorf("%q was taken", lists)
		}
	}
}

func TestLiteralsAreExpressionsThatMatchOneName(t *testing.T) {
	if names, all := Literals([]string{`pay\.eu`, "bank"}); !all || len(names) != 2 || names[0] != "pay.eu" {
		t.Errorf("got %q, %t", names, all)
	}
	if names, all := Literals([]string{"bank", "pay.eu", "(?i)shop", "("}); all || len(names) != 1 {
		t.Errorf("got %q, %t", names, all)
	}
}
