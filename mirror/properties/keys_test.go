package properties

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
)

func TestSplitPatterns(t *testing.T) {
	for list, want := range map[string][]string{
		" , ":              nil,
		"a , b.*,":         {"a", "b.*"},
		`a{1,3},[,{],\,,c`: {"a{1,3}", "[,{]", `\,`, "c"},
	} {
		if got := SplitPatterns(list); !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", list, got, want)
		}
	}
}

func TestSplitPrincipals(t *testing.T) {
	want := []string{"User:CN=ops,OU=it", "User:ann", "Group:sre"}
	if got := splitPrincipals("User:CN=ops,OU=it , User:ann;Group:sre,"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// Package mirror names its own key when it refuses a value, which shows a row that leads to the wrong option.
func TestEachKeyReachesItsOption(t *testing.T) {
	cluster := mirror.Cluster(kgo.SeedBrokers("127.0.0.1:1"))
	for _, key := range mirrorKeys {
		bad := secret + ";("
		switch {
		case key.Name == "position.group":
			bad = ""
		case key.Name == "topics.rename":
			bad += "->name"
		case key.parse("-1") != nil && key.parse(bad) == nil:
			bad = "-1"
		}
		_, err := parse(t, "", key.Name+"="+bad).Options()
		expectRefusal(t, err, "dr.properties:2: "+key.Name+" must be")
		if key.rule != "true or false" && key.Name != "start.position" {
			_, err = mirror.New("dr", cluster, cluster, key.parse(bad))
			if err == nil || !strings.Contains(err.Error(), key.Name) {
				t.Errorf("%s: a bad value gave %v", key.Name, err)
			}
		}
	}
}

func TestRulesStateTheRealLimits(t *testing.T) {
	limits := regexp.MustCompile(`(?:at least|from) (\d+)(?: to (\d+))?`)
	for _, key := range mirrorKeys {
		found := limits.FindStringSubmatch(key.rule)
		for i, step := range []int{-1, 1} {
			if found == nil || found[i+1] == "" {
				continue
			}
			limit, _ := strconv.Atoi(found[i+1])
			_, inside := parse(t, key.Name+"="+strconv.Itoa(limit)).Options()
			_, outside := parse(t, key.Name+"="+strconv.Itoa(limit+step)).Options()
			if inside != nil || outside == nil {
				t.Errorf("%s: %d gave %v, and %d gave %v", key.Name, limit, inside, limit+step, outside)
			}
		}
	}
}

func TestOptionsReportsEveryBadValue(t *testing.T) {
	if options, err := parse(t, "divergence.policy=Append", "log.start.offset.sync=FALSE").Options(); len(options) != 2 || err != nil {
		t.Errorf("got %d options, %v", len(options), err)
	}
	_, err := parse(t, "replication.factor=65537", "destructive.sync.delay.ms=18446744073710", "topics.include=${env:"+secret+"}").Options()
	expectRefusal(t, err, ":1: replication.factor", ":2: destructive.sync.delay.ms", ":3: topics.include")
}

func TestTheManualListsTheKeys(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "## The mirror's keys")
	section, _, _ = strings.Cut(section, "\n## ")
	defaults := make(map[string]string)
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|.+?\\| (.+?) \\|").FindAllStringSubmatch(section, -1) {
		defaults[row[1]] = strings.Trim(row[2], "`")
	}
	for _, key := range MirrorKeys() {
		documented, listed := defaults[key.Name]
		if !listed || !strings.Contains(documented, " ") && !strings.HasSuffix(key.Summary, "("+documented+").") {
			t.Errorf("%s: the manual has the default %q, and the code says %q", key.Name, documented, key.Summary)
		}
		delete(defaults, key.Name)
	}
	if len(defaults) > 0 {
		t.Errorf("the code lacks %v", defaults)
	}
}

func TestStartPositionTakesOnlyWhatIsUnambiguous(t *testing.T) {
	for value, valid := range map[string]bool{
		"earliest": true, "Latest": true, "24h": true, "90m": true, "2026-03-01T00:00:00Z": true, "2026-03-01T01:00:00.5+01:00": true,
		"": false, "0s": false, "-1h": false, "7d": false, "1700000000": false, "2026-03-01": false, "2026-03-01T00:00:00": false,
	} {
		if _, err := parse(t, "start.position="+value).Options(); (err == nil) != valid {
			t.Errorf("%q gives %v", value, err)
		}
	}
}

func TestRenamesAsPeopleWriteThem(t *testing.T) {
	for _, value := range []string{`a-(.*)->b.$1`, ` a{1,3} -> b , (?P<rest>.*)-old->${rest},`, ``} {
		if _, err := parse(t, "topics.rename="+value).Options(); err != nil {
			t.Errorf("%q: %v", value, err)
		}
	}
	for _, value := range []string{`a`, `a=b`, `->b`, `a->`, `a->$1`, `a->b c`} {
		_, err := parse(t, "topics.rename="+value).Options()
		expectRefusal(t, err, "dr.properties:1: topics.rename must be")
	}
}
