// Package topicconfig decides which configs a destination topic should have, and applies them.
//
// [Follow] takes the source's config into the topic's stored settings. [Make] lays over them the overrides that the copy needs, and plans
// the changes. [Apply] sends the changes. Only requests.go does I/O.
package topicconfig

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// The keys that the mirror has rules for.
const (
	cleanupPolicy   = "cleanup.policy"
	retentionMs     = "retention.ms"
	retentionBytes  = "retention.bytes"
	segmentBytes    = "segment.bytes"
	compressionType = "compression.type"
	dirtyRatio      = "min.cleanable.dirty.ratio"
	// SegmentMs is 1 while a segment with filler is to be closed.
	SegmentMs = "segment.ms"
	// MaxMessageBytes is the size limit of a batch.
	MaxMessageBytes = "max.message.bytes"
	// TimestampType must be CreateTime for a topic to be mirrored.
	TimestampType = "message.timestamp.type"
	// MinInSyncReplicas is left to the destination, unless a topic could not take acks=all.
	MinInSyncReplicas = "min.insync.replicas"
)

// Setting is one key's value.
type Setting struct {
	Value string
	// Inherited means that the value is the cluster's default.
	Inherited bool
}

// Config is a topic's settings by key.
type Config map[string]Setting

// Stored gives the config as it is kept in a record.
func (c Config) Stored() ledger.Config {
	var stored ledger.Config
	for key, setting := range c {
		into := &stored.Set
		if setting.Inherited {
			into = &stored.Inherited
		}
		if *into == nil {
			*into = make(map[string]string)
		}
		(*into)[key] = setting.Value
	}
	return stored
}

// Load undoes Stored.
func Load(stored ledger.Config) Config {
	c := make(Config, len(stored.Set)+len(stored.Inherited))
	for key, value := range stored.Inherited {
		c[key] = Setting{Value: value, Inherited: true}
	}
	for key, value := range stored.Set {
		c[key] = Setting{Value: value}
	}
	return c
}

// Number gives a key's value, or 0 if it has none or it is no number.
func (c Config) Number(key string) int64 {
	number, _ := strconv.ParseInt(c[key].Value, 10, 64)
	return number
}

// MaxBatchBytes gives the topic's size limit, or 0 if it is unknown.
func (c Config) MaxBatchBytes() int32 { return int32(min(c.Number(MaxMessageBytes), math.MaxInt32)) }

// Compacts reports whether the cleaner works on the topic.
func (c Config) Compacts() bool { return slices.Contains(policies(c[cleanupPolicy].Value), "compact") }

// Deletes reports whether retention and DeleteRecords work on the topic.
func (c Config) Deletes() bool {
	setting, known := c[cleanupPolicy]
	return !known || slices.Contains(policies(setting.Value), "delete")
}

// KeepsTimestamps reports whether the topic stores the timestamps that it is sent.
func (c Config) KeepsTimestamps() bool { return c[TimestampType].Value != "LogAppendTime" }

func policies(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
}

// WithoutOverrides is for a source topic that is itself the copy of an upstream mirror. It undoes that mirror's overrides, so that a
// chain of mirrors passes on the original values.
func (c Config) WithoutOverrides(upstream ledger.Settings) Config {
	original, _ := desired(upstream, Writable, nil)
	corrected := maps.Clone(c)
	for _, key := range upstream.Owned {
		if setting, known := original[key]; known {
			corrected[key] = setting
		} else {
			delete(corrected, key)
		}
	}
	return corrected
}

// TombstoneRetention gives how long a compacted topic keeps tombstones, and 0 for any other topic.
func TombstoneRetention(stored ledger.Config) time.Duration {
	value := func(key string) string { return cmp.Or(stored.Set[key], stored.Inherited[key]) }
	if !slices.Contains(policies(value(cleanupPolicy)), "compact") {
		return 0
	}
	return time.Duration(min(max(limit(value("delete.retention.ms")), 1), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// CompactionLag gives for how long a topic's records are safe from the cleaner.
func CompactionLag(stored ledger.Config) time.Duration {
	millis := Load(stored).Number("min.compaction.lag.ms")
	return time.Duration(min(max(millis, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// Own gives the values that someone other than the mirror has set on a topic, also those that an override has displaced.
func (c Config) Own(settings ledger.Settings) map[string]string {
	own := maps.Collect(maps.All(settings.Displaced))
	for key, setting := range c {
		if !setting.Inherited && !slices.Contains(settings.Owned, key) {
			own[key] = setting.Value
		}
	}
	return own
}
