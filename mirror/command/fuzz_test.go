package command

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// FuzzDatetime checks that a time with no zone is UTC, and that any instant comes back from its spelling in any zone.
func FuzzDatetime(f *testing.F) {
	f.Add("2026-03-01T09:30:00", int64(1772357400250), int8(4))
	f.Add("2026-03-01T10:30:00.250+01:00", int64(0), int8(-22))
	f.Fuzz(func(t *testing.T, text string, millis int64, quarterHours int8) {
		var given, inUTC command
		if err := given.setDatetime(text); (err == nil) != (given.datetime != nil) {
			t.Fatalf("it gives %v and %v", given.datetime, err)
		}
		if inUTC.setDatetime(text+"Z") == nil && (given.datetime == nil || !given.datetime.Equal(*inUTC.datetime)) {
			t.Errorf("it gives %v, and with a Z %v", given.datetime, inUTC.datetime)
		}
		// That keeps the year within four digits.
		at := time.UnixMilli(millis % 5e13).In(time.FixedZone("", int(quarterHours)%57*15*60))
		for _, spelt := range []string{at.Format(time.RFC3339Nano), at.UTC().Format(kafkaDatetime + ".000")} {
			if err := given.setDatetime(spelt); err != nil || !given.datetime.Equal(at) {
				t.Errorf("%s gives %v, %v", spelt, given.datetime, err)
			}
		}
	})
}

// FuzzStoreURL checks that no part of a password is printed, whether or not the user has percent-encoded it.
func FuzzStoreURL(f *testing.F) {
	const secret, place = "Kq7secret", "postgres://db.test:5432/state"
	for _, seed := range []string{"", "/", "?", "#", "@", "@a/", "%41", "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		password := secret + middle + secret
		encoded := storeURL("postgres://" + url.UserPassword("ann", password).String() + "@db.test:5432/state?sslmode=require")
		if encoded.String() != place {
			t.Errorf("with an encoded password it is shown as %s", encoded)
		}
		if hidden := encoded.hide(fmt.Errorf("%s: no login with %s", string(encoded), password)); strings.Contains(hidden.Error(), secret) {
			t.Errorf("a driver's error is shown as %v", hidden)
		}
		for _, careless := range []string{"postgres://ann:" + password + "@db.test:5432/state", place + "?password=" + password} {
			if shown := storeURL(careless).String(); strings.Contains(shown, secret) {
				t.Errorf("it is shown as %s", shown)
			}
		}
	})
}

// FuzzArguments parses a command line, with one argument on each line of the input. It runs no action.
func FuzzArguments(f *testing.F) {
	for _, seed := range []string{
		"--stop --bootstrap-server west:9092 --mirror dr --topics a|ab,c{1,2} --headroom 10 --timeout 90s --reason drill --dry-run",
		"--status --mm2-config f --flow A->B --max-loss=5m --json=true", "--recover --policy append", "--run --metrics-addr :0", "-h",
	} {
		f.Add(strings.ReplaceAll(seed, " ", "\n"), "ab")
	}
	f.Fuzz(func(t *testing.T, lines, topic string) {
		var c command
		args := strings.Split(lines, "\n")
		if err := c.parse(args); err != nil {
			if !errors.As(err, new(usageError)) {
				t.Errorf("%v would not end with the status for wrong usage", err)
			}
			return
		}
		if c.action.name == "" {
			return
		}
		if !slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "-"+c.action.name) }) {
			t.Errorf("--%s runs unasked", c.action.name)
		}
		if c.timeout < 0 || c.quietPeriod < 0 || c.maxLoss < 0 || slices.ContainsFunc([]*int64{c.headroom, c.partition, c.offset}, func(n *int64) bool { return n != nil && *n < 0 }) {
			t.Errorf("a negative number is accepted: %+v", c)
		}
		// Some actions match --topics here, and others hand it to the library. Both must select the same topics, whose names have no line breaks.
		if library, err := pattern.Compile(c.topics.expressions); err == nil && len(library) > 0 && topic != "" && !strings.Contains(topic, "\n") && library.Match(topic) != c.topics.match(topic) {
			t.Errorf("--topics selects the topic here: %t, and the library does not agree", c.topics.match(topic))
		}
	})
}
