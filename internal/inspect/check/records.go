package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/copying/partition"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/inspect/rights"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// A source's log can hold records that its present settings would refuse. The mirror then changes the
// destination's settings by itself, so such a record is a problem only where the destination does not allow that.

// defaultRequestBytes is Kafka's default socket.request.max.bytes.
const defaultRequestBytes = 100 << 20

// requestLimit gives the largest request that the destination's brokers take.
func (c *check) requestLimit() int {
	return int(cmp.Or(c.brokerConfig.Number("socket.request.max.bytes"), defaultRequestBytes))
}

func (c *check) limitsOf(t *Topic) sample.Limits {
	sendable := c.requestLimit() - partition.RequestOverhead
	return sample.Limits{BatchBytes: min(cmp.Or(t.maxBatchBytes, sendable), sendable), NeedsKeys: t.config.Compacts()}
}

// sumUpMisfits finds the sampled records that no topic setting can let in. For the others
// it gives what they need of the config sync, and the partitions that need the most.
func (t *Topic) sumUpMisfits(forecasts []forecast, requestLimit int) (needs ledger.Needs, oversized, nullKey forecast) {
	for _, o := range forecasts {
		if m := o.misfits.Unopenable; m != nil {
			t.find(problem(AspectConfig, "partition %d has a batch at offset %d that must be opened and inflates to over %d MiB, the mirror's limit: "+
				"no setting helps, and the partition waits until the source's retention has passed it", o.partition, m.Offset, route.MaxInflatedBytes>>20))
		}
		if m := o.misfits.Oversized; m != nil && m.Bytes+partition.RequestOverhead > requestLimit {
			t.find(problem(AspectConfig, "partition %d has a record of %d bytes at offset %d, and the destination's brokers take requests of up to %d: "+
				"raise their socket.request.max.bytes, which no topic setting can make up for", o.partition, m.Bytes, m.Offset, requestLimit))
		} else if m != nil && topicconfig.NeedBatchBytes(&needs, m.Bytes) {
			oversized = o
		}
		if m := o.misfits.NullKey; m != nil && topicconfig.NeedNullKeys(&needs, o.partition, m.Offset, 0) {
			nullKey = o
		}
	}
	return needs, oversized, nullKey
}

// checkRecords finds the sampled records, and the filler, that the destination cannot be made to take.
func (c *check) checkRecords(ctx context.Context, t *Topic, forecasts []forecast) {
	needs, oversized, nullKey := t.sumUpMisfits(forecasts, c.requestLimit())
	fills := !t.Translated && slices.ContainsFunc(forecasts, func(o forecast) bool {
		return o.leadIn.Kind == route.Trimmed && o.leadIn.To > o.leadIn.From || o.mode == packed && o.gaps.Gaps > 0
	})
	if t.config == nil || t.refusal != nil {
		return
	}
	if limit := c.sourceConfigs[t.Topic].Config.MaxBatchBytes(); int(limit) > c.requestLimit() {
		t.find(warning(AspectConfig, "the source takes records of up to %d bytes, and the destination's brokers no request of over %d: "+
			"one that the samples have missed, or a later one, would fail its partition until socket.request.max.bytes is raised", limit, c.requestLimit()))
	}
	if m := oversized.misfits.Oversized; m != nil {
		if why := c.tryNeeds(ctx, t, ledger.Needs{BatchBytes: needs.BatchBytes}).BatchBytesUnmet; why != "" {
			t.find(problem(AspectConfig, "partition %d has a record of %d bytes at offset %d, over the destination's limit of %d, and %s: have the destination allow "+
				"max.message.bytes and segment.bytes of that size, with room to spare, since the samples may have missed a larger record", oversized.partition, m.Bytes, m.Offset, t.maxBatchBytes, why))
		}
	}
	// Filler has null keys too, so it needs the same change of cleanup.policy, and one finding covers both.
	if m := nullKey.misfits.NullKey; m != nil {
		if why := c.tryNeeds(ctx, t, ledger.Needs{NullKeysBelow: needs.NullKeysBelow}).NullKeysUnmet; why != "" {
			t.find(problem(AspectConfig, "partition %d has a record with a null key at offset %d, which the destination's compacted topic refuses, and %s: "+
				"have the destination allow cleanup.policy=delete with no retention limit while that record is copied", nullKey.partition, m.Offset, why))
		}
	} else if fills && t.compacted && t.config.Compacts() {
		if why := c.tryNeeds(ctx, t, ledger.Needs{NullKeysBelow: map[int32]int64{0: 1}}).NullKeysUnmet; why != "" {
			t.find(problem(AspectConfig, "it starts above offset 0, the destination's compacted topic refuses filler, and %s: "+
				"have the destination allow cleanup.policy=delete with no retention limit during the filling, or use topics.translated", why))
		}
	}
}

// tryNeeds has the destination validate the changes that the config sync would make for some needs.
// It returns the needs, with the reason for each that would stay unmet.
func (c *check) tryNeeds(ctx context.Context, t *Topic, needs ledger.Needs) ledger.Needs {
	note, settings := c.notes.Of(t.Topic), c.after.Topics[t.Topic].Value.Settings
	settings.Needs = needs
	plan := topicconfig.Make(settings, topicconfig.Mirroring, t.config, note.Defaults)
	refused := make(map[string]error)
	for _, change := range plan.Changes {
		if err := c.tryChange(ctx, t.Topic, note.Creation, change); topicconfig.Refused(err) {
			refused[change.Key] = err
		} else if err != nil {
			t.find(unchecked("whether the destination allows a change of "+change.Key, err))
		}
	}
	return plan.Unmet(t.config, refused)
}

// tryChange validates a change of a topic, or, if that does not exist yet, its creation with that setting.
func (c *check) tryChange(ctx context.Context, topic string, creation kmsg.CreateTopicsRequestTopic, change topicconfig.Change) error {
	if creation.Topic != "" {
		creation.Configs = append(slices.Clone(creation.Configs), kmsg.CreateTopicsRequestTopicConfig{Name: change.Key, Value: &change.Value})
		return rights.TryCreating(ctx, c.Destination.Client, []kmsg.CreateTopicsRequestTopic{creation})[topic]
	}
	client := c.Destination.Client
	client.Rehearsing = true
	outcome := topicconfig.Apply(ctx, client, map[string][]topicconfig.Change{topic: {change}}, func() error { return nil })[topic]
	return cmp.Or(outcome.Refused[change.Key], outcome.Err)
}
