package topicconfig

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// tuning matches the keys whose defaults suit a cluster's machines or version and
// say nothing about the data. They are followed only when set on the topic.
var tuning = regexp.MustCompile(`^(flush\..*|preallocate|file\.delete\.delay\.ms|index\.interval\.bytes|segment\.(index\.bytes|jitter\.ms)|` +
	`message\.downconversion\.enable|compression\..*\.level|internal\..*)$`)

// messageFormat is never followed: a topic in format 0 or 1 takes neither producer IDs nor markers.
const messageFormat = "message.format.version"

// Rules says what is followed, and how soon.
type Rules struct {
	Exclude pattern.List
	// Delay is how long a change that could destroy data waits.
	Delay time.Duration
	// Machine names the host whose clock measures the delay. Another host starts the delay again: its clock could be ahead.
	Machine string
}

// Follow takes the source's present config into a topic's settings. A destructive change stays pending for the rules' delay.
func Follow(settings ledger.Settings, source Config, rules Rules, now time.Time) ledger.Settings {
	before, after := Load(settings.Source), make(Config, len(source))
	earlier := settings.Pending
	settings.Pending = nil
	for key, setting := range source {
		if key == messageFormat || rules.Exclude.Match(key) || setting.Inherited && tuning.MatchString(key) {
			continue
		}
		after[key] = setting
		old, known := before[key]
		if !known || !destructive(key, old.Value, setting.Value) {
			continue
		}
		change := earlier[key]
		if change.Since.IsZero() || change.Value != setting.Value || change.Machine != rules.Machine {
			change = ledger.PendingChange{Value: setting.Value, Since: now.UTC(), Machine: rules.Machine}
		}
		if now.Sub(change.Since) < rules.Delay {
			if settings.Pending == nil {
				settings.Pending = make(map[string]ledger.PendingChange)
			}
			settings.Pending[key], after[key] = change, old
		}
	}
	settings.Source = after.Stored()
	// The mirror gives up an excluded key, which keeps its present value, unless the copy needs to override it.
	settings.Owned = slices.DeleteFunc(slices.Clone(settings.Owned), func(key string) bool {
		ever, now := overriding(key, settings)
		unneeded := ever && !now || key == segmentBytes && settings.Needs.BatchBytes == 0
		return rules.Exclude.Match(key) && (!slices.Contains(overridable, key) || unneeded)
	})
	return settings
}

// destructive reports whether a change lets a broker drop records that it kept before.
func destructive(key, before, after string) bool {
	switch key {
	case retentionMs, retentionBytes, "delete.retention.ms", "min.compaction.lag.ms":
		return limit(after) < limit(before)
	case cleanupPolicy:
		return slices.ContainsFunc(policies(after), func(policy string) bool { return !slices.Contains(policies(before), policy) })
	}
	return false
}

// limit parses a retention setting, in which a negative number means no limit.
func limit(value string) int64 {
	number, err := strconv.ParseInt(value, 10, 64)
	if err != nil || number < 0 {
		return math.MaxInt64
	}
	return number
}

// Waiting describes a topic's pending changes.
func Waiting(topic string, settings ledger.Settings, delay time.Duration) []lifecycle.Skipped {
	var waiting []lifecycle.Skipped
	for key, change := range settings.Pending {
		waiting = append(waiting, lifecycle.Skipped{
			Subject: Subject(topic, key),
			Reason: fmt.Sprintf("pending: the source's new value %s could destroy data, and follows at %s unless it is taken back",
				change.Value, change.Since.Add(delay).Format(time.RFC3339)),
		})
	}
	return waiting
}

// Subject names a topic's key in a report.
func Subject(topic, key string) string { return "topic " + topic + " config " + key }

// ParseSubject undoes Subject.
func ParseSubject(subject string) (topic, key string, ok bool) {
	return strings.Cut(strings.TrimPrefix(subject, "topic "), " config ")
}

// Cede is for a topic whose configs are frozen. If someone has changed a key on the destination, Cede drops the stored source value of
// that key. Otherwise the next plan, or a failover, would put the old value back.
func Cede(settings ledger.Settings, have Config) ledger.Settings {
	source := Load(settings.Source)
	// A need for null keys may not have been met yet, so only settings.Holding says whether the cleanup keys are overridden.
	settled := settings
	settled.Needs.NullKeysBelow = nil
	planned, _ := desired(settled, Mirroring, have)
	var ceded []string
	for key, stored := range source {
		_, overridden := overriding(key, settings)
		overridden = overridden || planned[key].Value != stored.Value
		if now, known := have[key]; known && !overridden && now.Value != stored.Value {
			delete(source, key)
			ceded = append(ceded, key)
		}
	}
	if len(ceded) > 0 {
		settings.Source = source.Stored()
		settings.Owned = slices.DeleteFunc(slices.Clone(settings.Owned), func(key string) bool { return slices.Contains(ceded, key) })
	}
	return settings
}
