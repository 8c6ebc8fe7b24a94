package topicconfig

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// parse reads "key=value" as set on the topic, and "key~value" as inherited.
func parse(text string) Config {
	config := make(Config)
	for field := range strings.FieldsSeq(text) {
		at := strings.IndexAny(field, "=~")
		config[field[:at]] = Setting{Value: field[at+1:], Inherited: field[at] == '~'}
	}
	return config
}

func spell(changes []Change) string {
	var words []string
	for _, change := range changes {
		if change.Remove {
			words = append(words, "-"+change.Key)
		} else {
			words = append(words, change.Key+"="+change.Value)
		}
	}
	return strings.Join(words, " ")
}

func TestMake(t *testing.T) {
	const overrides = " compression.type=producer message.timestamp.type=CreateTime"
	for name, test := range map[string]struct {
		source, have, owned, defaults string
		phase                         Phase
		want, own                     string
	}{
		"nothing new":                {source: "retention.ms=5 segment.ms~7", have: "retention.ms=5 segment.ms~7" + overrides},
		"set and changed":            {source: "retention.ms=5 segment.ms=7", have: "retention.ms=4 segment.ms~7" + overrides, want: "retention.ms=5 segment.ms=7"},
		"the defaults differ":        {source: "retention.ms~30", have: "retention.ms~7" + overrides, want: "retention.ms=30"},
		"removed":                    {source: "retention.ms~7", have: "retention.ms=5" + overrides, owned: "retention.ms", defaults: "retention.ms~7", want: "-retention.ms"},
		"removed, defaults differ":   {source: "retention.ms~30", have: "retention.ms=5" + overrides, owned: "retention.ms", defaults: "retention.ms~7", want: "retention.ms=30"},
		"removed, default unknown":   {source: "retention.ms~30", have: "retention.ms=5" + overrides, owned: "retention.ms", want: "retention.ms=30"},
		"the destination's own":      {source: "retention.ms~7", have: "retention.ms=90 flush.ms=1" + overrides, own: "retention.ms"},
		"a default that it lacks":    {source: "vendor.key~1", have: overrides},
		"the size limit rises":       {source: "max.message.bytes=9", have: "max.message.bytes~5" + overrides, want: "max.message.bytes=9"},
		"the size limit never falls": {source: "max.message.bytes=2", have: "max.message.bytes~5" + overrides},
		"what the copy needs": {
			source: "compression.type=gzip message.timestamp.type=LogAppendTime message.timestamp.before.max.ms=5", have: "message.timestamp.before.max.ms~5",
			want: "compression.type=producer message.timestamp.before.max.ms=9223372036854775807 message.timestamp.type=CreateTime",
		},
		"filling a compacted topic": {
			source: "cleanup.policy=compact retention.ms~7", have: "cleanup.policy=compact retention.ms~7" + overrides, phase: Filling,
			want: "retention.bytes=-1 retention.ms=-1 cleanup.policy=delete",
		},
		"after filling": {
			source: "cleanup.policy=compact retention.ms~7", have: "cleanup.policy=delete retention.ms=-1" + overrides,
			owned: "cleanup.policy retention.ms", defaults: "retention.ms~7", want: "cleanup.policy=compact -retention.ms",
		},
		"closing a segment with filler": {
			source: "cleanup.policy=compact segment.ms=7", have: "cleanup.policy=compact segment.ms=7" + overrides, phase: Rolling,
			want: "min.cleanable.dirty.ratio=0.0 segment.ms=1",
		},
		"cleaning it": {
			source: "cleanup.policy=compact segment.ms=7", have: "cleanup.policy=compact segment.ms=1 min.cleanable.dirty.ratio=0.0" + overrides, phase: Cleaning,
			owned: "segment.ms min.cleanable.dirty.ratio", want: "segment.ms=7",
		},
		"after cleaning": {
			source: "cleanup.policy=compact", have: "cleanup.policy=compact min.cleanable.dirty.ratio=0.0" + overrides,
			owned: "min.cleanable.dirty.ratio", want: "-min.cleanable.dirty.ratio",
		},
		"failover": {
			source: "compression.type=gzip message.timestamp.type~CreateTime", have: "message.timestamp.after.max.ms=9" + overrides, phase: Writable,
			owned: "compression.type message.timestamp.type message.timestamp.after.max.ms", defaults: "message.timestamp.type~CreateTime",
			want: "compression.type=gzip -message.timestamp.after.max.ms -message.timestamp.type",
		},
	} {
		settings := ledger.Settings{Source: parse(test.source).Stored(), Owned: strings.Fields(test.owned)}
		plan := Make(settings, test.phase, parse(test.have), parse(test.defaults))
		if got, own := spell(plan.Changes), strings.Join(plan.Own, " "); got != test.want || own != test.own {
			t.Errorf("%s: got %q with own %q, want %q with own %q", name, got, own, test.want, test.own)
		}
	}
}

func TestOnlyChangesThatCouldDestroyDataWait(t *testing.T) {
	rules, start := Rules{Delay: time.Hour}, time.Now()
	for _, test := range []struct {
		key, before, after string
		waits              bool
	}{
		{retentionMs, "100", "1", true}, {retentionMs, "-1", "100", true}, {retentionMs, "100", "-1", false}, {retentionMs, "1", "100", false},
		{retentionBytes, "-1", "5", true}, {"delete.retention.ms", "9", "0", true}, {"segment.ms", "9", "1", false},
		{cleanupPolicy, "compact", "delete", true}, {cleanupPolicy, "delete", "compact,delete", true}, {cleanupPolicy, "compact,delete", "compact", false},
	} {
		settings := Follow(ledger.Settings{}, parse(test.key+"="+test.before), rules, start)
		for _, minute := range []time.Duration{0, 59, 60} {
			settings = Follow(settings, parse(test.key+"="+test.after), rules, start.Add(minute*time.Minute))
			want, pending := test.after, test.waits && minute < 60
			if pending {
				want = test.before
			}
			if got := settings.Source.Set[test.key]; got != want || (len(settings.Pending) > 0) != pending {
				t.Errorf("%+v: after %d minutes the value is %s, with %v pending", test, minute, got, settings.Pending)
			}
		}
	}
}

func TestAnotherMachinesClockDoesNotCutTheDelayShort(t *testing.T) {
	first, second, now := Rules{Delay: time.Hour, Machine: "first"}, Rules{Delay: time.Hour, Machine: "second"}, time.Now()
	settings := Follow(Follow(ledger.Settings{}, parse(retentionMs+"=100"), first, now), parse(retentionMs+"=1"), first, now)
	for _, step := range []struct {
		ahead time.Duration
		want  string
	}{{2 * time.Hour, "100"}, {3 * time.Hour, "1"}} {
		if settings = Follow(settings, parse(retentionMs+"=1"), second, now.Add(step.ahead)); settings.Source.Set[retentionMs] != step.want {
			t.Errorf("%v later by the second clock the settings are %+v", step.ahead, settings)
		}
	}
}

func TestAChangeThatIsTakenBackNeverFollows(t *testing.T) {
	settings, now := ledger.Settings{}, time.Now()
	for _, value := range []int{100, 1, 100, 1} {
		now = now.Add(40 * time.Minute)
		if settings = Follow(settings, parse(fmt.Sprint("retention.ms=", value)), Rules{Delay: time.Hour}, now); settings.Source.Set[retentionMs] != "100" {
			t.Fatalf("got %+v", settings)
		}
	}
}

func TestNothingIsDroppedWhileAPolicyIsSwapped(t *testing.T) {
	rules := Rules{Delay: time.Hour}
	settings := Follow(ledger.Settings{}, parse("cleanup.policy=delete retention.ms=5"), rules, time.Now())
	settings = Follow(settings, parse("cleanup.policy=compact retention.ms=5"), rules, time.Now())
	if want, _ := desired(settings, Mirroring, nil); want.Compacts() || want[retentionMs].Value != "-1" {
		t.Errorf("got %v", want)
	}
}

func TestExcludedKeysAndMachineDefaultsAreNotFollowed(t *testing.T) {
	excluded, _ := pattern.Compile([]string{`min\.insync\.replicas`})
	settings := Follow(ledger.Settings{Owned: []string{MinInSyncReplicas}}, parse("min.insync.replicas=2 flush.ms~5 flush.messages=1"), Rules{Exclude: excluded}, time.Now())
	if got := Load(settings.Source); !maps.Equal(got, parse("flush.messages=1")) || len(settings.Owned) > 0 {
		t.Errorf("got %+v", settings)
	}
}

func TestAnUpstreamMirrorsOverridesAreNotPassedOn(t *testing.T) {
	upstream := ledger.Settings{Source: parse("message.timestamp.type=LogAppendTime compression.type~producer").Stored(), Owned: []string{TimestampType, compressionType}}
	got := parse("message.timestamp.type=CreateTime compression.type=producer segment.ms=5").WithoutOverrides(upstream)
	if want := parse("message.timestamp.type=LogAppendTime compression.type~producer segment.ms=5"); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheDestinationsOwnValueReturnsAfterFilling(t *testing.T) {
	settings := ledger.Settings{Source: parse("cleanup.policy=compact retention.ms~7").Stored()}
	filling := Make(settings, Filling, parse("cleanup.policy=compact retention.ms=90"), nil)
	after := Make(filling.After, Mirroring, parse("cleanup.policy=delete retention.ms=-1"), parse("retention.ms~7"))
	if got := spell(after.Changes); !strings.Contains(got, "retention.ms=90") {
		t.Errorf("got %s", got)
	}
}
