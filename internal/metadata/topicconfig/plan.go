package topicconfig

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

var (
	timestampLimits = []string{"message.timestamp.before.max.ms", "message.timestamp.after.max.ms", "message.timestamp.difference.max.ms"}
	// overridable lists the keys that may differ from the source's while a topic is mirrored.
	overridable = append([]string{TimestampType, compressionType, MaxMessageBytes, segmentBytes, cleanupPolicy, retentionMs, retentionBytes, SegmentMs, dirtyRatio}, timestampLimits...)
)

// Phase is what a destination topic is being used for.
type Phase int

// The phases.
const (
	// Mirroring overrides the keys with which the destination would change or refuse the source's batches.
	Mirroring Phase = iota
	// Filling also suspends compaction, since a compacted topic refuses filler and DeleteRecords.
	Filling
	// Swollen suspends retention.bytes, which tombstones that fill a history's gaps would have delete real records.
	Swollen
	// Cleaning is Swollen, and has the cleaner take up any closed segment at once, to remove those tombstones.
	Cleaning
	// Rolling is Cleaning, and has the next append close the active segment.
	Rolling
	// Writable is a topic after a failover. It has the source's values and no overrides.
	Writable
)

func (p Phase) forces() bool { return p == Swollen || p == Cleaning || p == Rolling }

// ForcedCleaning gives the changes with which the mirror has filler removed from a compacted topic.
// It leaves min.compaction.lag.ms as it is, so the cleaner spares what that protects.
func ForcedCleaning() []Change {
	return []Change{{Key: cleanupPolicy, Value: "compact"}, {Key: dirtyRatio, Value: "0.0"}, {Key: SegmentMs, Value: "1"}}
}

func (c Config) limitsBytes() bool {
	setting, known := c[retentionBytes]
	return known && !strings.HasPrefix(setting.Value, "-")
}

// overriding reports whether a key is one that the mirror overrides for a while, and whether it may be doing so now.
func overriding(key string, settings ledger.Settings) (ever, now bool) {
	forced := key == SegmentMs || key == dirtyRatio || key == retentionBytes
	return forced || governsCleanup(key), forced && settings.Forcing || governsCleanup(key) && settings.Holding
}

// Change sets a key, or removes it.
type Change struct {
	Key, Value string
	Remove     bool
}

// Plan is the way from a destination topic's config to the one that it should have.
type Plan struct {
	// Changes is in an order that is safe even if they are made one by one.
	Changes []Change
	// During must be stored before the changes are made, and After once they all are.
	During, After ledger.Settings
	// Own lists the destination's own settings that differ from the source's, and are left alone.
	Own []string
}

// Make plans the changes to one topic, whose present config is have. Defaults holds what is known of the destination's defaults.
func Make(settings ledger.Settings, phase Phase, have, defaults Config) Plan {
	if phase == Writable {
		settings.Needs = ledger.Needs{}
	}
	want, holding := desired(settings, phase, have)
	for _, forced := range ForcedCleaning() {
		_, followed := want[forced.Key]
		if settings.Forced && followed && forced.Key != cleanupPolicy && have[forced.Key] == (Setting{Value: forced.Value}) {
			settings.Owned = lists.Union(settings.Owned, []string{forced.Key})
		}
	}
	settings.Displaced, settings.Forced = displaced(settings, want, have), settings.Forced || phase.forces()
	var plan Plan
	var owned []string
	for key, setting := range want {
		now, known := have[key]
		ours := slices.Contains(settings.Owned, key)
		fallback, fallbackKnown := defaults[key]
		switch {
		case setting.Inherited && (!known || now.Inherited && now.Value == setting.Value):
		case setting.Inherited && !now.Inherited && !ours:
			if now.Value != setting.Value {
				plan.Own = append(plan.Own, key)
			}
		case setting.Inherited && !now.Inherited && fallbackKnown && fallback.Value == setting.Value:
			plan.Changes = append(plan.Changes, Change{Key: key, Remove: true})
		default:
			owned = append(owned, key)
			if !known || now.Inherited || now.Value != setting.Value {
				plan.Changes = append(plan.Changes, Change{Key: key, Value: setting.Value})
			}
		}
	}
	for _, key := range settings.Owned {
		now, known := have[key]
		if _, wanted := want[key]; !wanted && known && !now.Inherited {
			plan.Changes = append(plan.Changes, Change{Key: key, Remove: true})
		}
	}
	sortSafely(plan.Changes, want)

	plan.During, plan.After = settings, settings
	plan.After.Owned, plan.After.Holding, plan.After.Forcing = lists.Union(owned), holding, phase.forces()
	plan.During.Forcing = settings.Forcing || phase.forces()
	plan.After.MaxBatchBytes = max(have.MaxBatchBytes(), want.MaxBatchBytes())
	if segment := planned(segmentBytes, settings, want, have); segment > 0 {
		plan.After.MaxBatchBytes = int32(min(int64(plan.After.MaxBatchBytes), segment))
	}
	plan.During.Owned, plan.During.Holding = lists.Union(owned, settings.Owned), holding || settings.Holding
	if len(plan.Changes) == 0 {
		plan.During = plan.After
	}
	return plan
}

// displaced extends settings.Displaced with the destination's own values that an override is about to replace. A failover restores them.
func displaced(settings ledger.Settings, want, have Config) map[string]string {
	values := settings.Displaced
	for _, key := range overridable {
		now, known := have[key]
		override, wanted := want[key]
		_, fromSource := settings.Source.Set[key]
		if known && !now.Inherited && !slices.Contains(settings.Owned, key) && wanted && !override.Inherited && !fromSource {
			values = maps.Collect(maps.All(values))
			values[key] = now.Value
		}
	}
	return values
}

// desired lays the copy's overrides over the source's values. Holding means that compaction and retention are suspended.
func desired(settings ledger.Settings, phase Phase, have Config) (want Config, holding bool) {
	want = Load(settings.Source)
	for key, value := range settings.Displaced {
		if _, set := settings.Source.Set[key]; !set {
			want[key] = Setting{Value: value}
		}
	}
	if phase == Writable {
		return want, false
	}
	want[TimestampType], want[compressionType] = Setting{Value: "CreateTime"}, Setting{Value: "producer"}
	for _, key := range timestampLimits {
		delete(want, key)
		if _, known := have[key]; known {
			want[key] = Setting{Value: strconv.FormatInt(math.MaxInt64, 10)}
		}
	}
	raiseSizeLimits(settings, want, have)
	// The source's log may hold batches from before its limit was lowered, so the destination's only rises.
	if have.MaxBatchBytes() > want.MaxBatchBytes() {
		want[MaxMessageBytes] = have[MaxMessageBytes]
	}
	if phase.forces() && want.Deletes() && (want.limitsBytes() || have.limitsBytes()) {
		want[retentionBytes] = Setting{Value: "-1"}
	}
	if phase == Cleaning || phase == Rolling {
		// A broker shows 0 as this.
		want[dirtyRatio] = Setting{Value: "0.0"}
	}
	if phase == Rolling {
		want[SegmentMs] = Setting{Value: "1"}
	}
	// Null keys are let in only if the source compacts too. Otherwise the destination's cleaner would drop what the source keeps.
	// They wait for a cleaning, which would otherwise wait for them.
	nullKeys := len(settings.Needs.NullKeysBelow) > 0 && Load(settings.Source).Compacts() && phase != Cleaning
	if holding = phase == Filling && (want.Compacts() || have.Compacts()) || nullKeys || swapsPolicy(settings, want); holding {
		// Other partitions may hold records already, and under this policy nothing must expire.
		maps.Copy(want, Config{cleanupPolicy: {Value: "delete"}, retentionMs: {Value: "-1"}, retentionBytes: {Value: "-1"}})
	}
	return want, holding
}

// swapsPolicy reports whether a pending change drops a cleanup policy, as from delete to compact. Until the change is due neither is
// safe: delete would drop old records that the source keeps, and compact those that the delay is to protect.
func swapsPolicy(settings ledger.Settings, want Config) bool {
	change, pending := settings.Pending[cleanupPolicy]
	return pending && slices.ContainsFunc(policies(want[cleanupPolicy].Value), func(policy string) bool {
		return !slices.Contains(policies(change.Value), policy)
	})
}

// governsCleanup reports whether a key is one of those that together decide what a broker drops.
func governsCleanup(key string) bool {
	return key == cleanupPolicy || key == retentionMs || key == retentionBytes
}

// sortSafely orders changes so that no step between them loses data. cleanup.policy comes last if the new policy deletes, so that it
// finds its retention in place. Otherwise it comes first, before a shorter retention can act.
func sortSafely(changes []Change, want Config) {
	rank := func(change Change) int {
		switch {
		case change.Key != cleanupPolicy:
			return 0
		case want.Deletes():
			return 1
		}
		return -1
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Key, b.Key)) })
}
