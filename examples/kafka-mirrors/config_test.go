package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
)

func TestParseSettings(t *testing.T) {
	for content, want := range map[string]map[string]string{
		"\uFEFF  a = 1 \t\r\n# note\r\nb: x,\\\r\n   y\r\n": {"a": "1", "b": "x,y"},
		"a=${b}\nb=${":      {"a": "${b}", "b": "${"},
		"a=\xe9\nb=\\u00e9": {"a": "é", "b": "é"},
		"a=é\nb=":           {"a": "é", "b": ""},
	} {
		if got, err := parseSettings("file", []byte(content)); err != nil || !maps.Equal(got.values, want) {
			t.Errorf("%q gave %q, %v; want %q", content, got.values, err, want)
		}
	}
}

func TestParseJAAS(t *testing.T) {
	const module = "org.apache.kafka.common.security.scram.ScramLoginModule required "
	for options, want := range map[string]login{
		`username="ann" password="a b;c=d";`:           {username: "ann", password: "a b;c=d"},
		`password = 'it\'s "so"' username=ann ;`:       {username: "ann", password: `it's "so"`},
		`username="ann" password="\"\\n\t\101\q\\";`:   {username: "ann", password: "\"\\n\tAq\\"},
		`username="id" password="x" tokenauth="true";`: {username: "id", password: "x", token: true},
		`username="ann" password="x"`:                  {},
		`username="ann" password="x"y";`:               {},
		`username="ann" password="x;`:                  {},
		`username="ann";`:                              {},
		`username="ann" password="x"; ` + module + ";": {},
	} {
		if got, err := parseJAAS(module + options); got != want || (err != nil) != (want == login{}) {
			t.Errorf("%s gave %+v, %v; want %+v", options, got, err, want)
		}
	}
}

func TestSplitPatterns(t *testing.T) {
	for list, want := range map[string][]string{
		" , ":              nil,
		"a , b.*,":         {"a", "b.*"},
		`a{1,3},[,{],\,,c`: {"a{1,3}", "[,{]", `\,`, "c"},
	} {
		if got := splitPatterns(list); !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", list, got, want)
		}
	}
}

func TestTopicsMatchWholeNames(t *testing.T) {
	var topics patternList
	if err := topics.Set("a|ab,c.*?"); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"a": true, "ab": true, "cde": true, "abc": false, "ba": false} {
		if topics.match(name) != want {
			t.Errorf("match(%q) is not %v", name, want)
		}
	}
}

func TestSplitPrincipals(t *testing.T) {
	want := []string{"User:CN=ops,OU=it", "User:ann", "Group:sre"}
	if got := splitPrincipals("User:CN=ops,OU=it , User:ann;Group:sre,"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The library names its own key when it refuses a value, which shows a row that leads to the wrong option.
func TestEachKeyReachesItsOption(t *testing.T) {
	cluster := mirror.Cluster(kgo.SeedBrokers("127.0.0.1:1"))
	for _, key := range mirrorKeys {
		bad := "a;("
		if key.name == "position.group" {
			bad = "" // Any other text names a group.
		}
		option, err := key.option(bad)
		if err != nil {
			option, err = key.option("-1")
		}
		if err != nil {
			if key.name != "log.start.offset.sync" && key.name != "divergence.policy" {
				t.Errorf("%s: %v", key.name, err)
			}
			continue
		}
		if _, err := mirror.New("dr", cluster, cluster, option); err == nil || !strings.Contains(err.Error(), key.name) {
			t.Errorf("%s: a bad value gave %v", key.name, err)
		}
	}
}
