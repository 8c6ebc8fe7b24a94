package metasync

import (
	"cmp"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// With segment.ms=1 each append to any partition of the topic can make a segment. So if a partition does not get its own append
// done within rollWindow, the override goes. It comes back after firstRollPeriod, and then ever more rarely.
const rollWindow, firstRollPeriod, lastRollPeriod = time.Minute, 3 * time.Minute, 48 * time.Minute

func inRollWindow(waited time.Duration) bool {
	period := firstRollPeriod
	for period < lastRollPeriod && waited >= 2*period {
		period *= 2
	}
	return waited%period < rollWindow
}

// rollRequest is one partition's wish to have the segment closed in which its filler ends.
type rollRequest struct {
	lifecycle.TopicPartition
	fillerEnd int64
}

// rollRequests holds when this host first saw each request that still stands.
type rollRequests map[rollRequest]time.Time

// phaseOf gives what a topic's configs must allow, and enters its requests in next.
func (seen rollRequests) phaseOf(snapshot ledger.Snapshot, topic string, next rollRequests, now time.Time) topicconfig.Phase {
	if snapshot.Filling(topic) {
		return topicconfig.Filling
	}
	phase := topicconfig.Mirroring
	stored, stages := snapshot.Topics[topic].Value, snapshot.FillerStages(topic)
	if (len(stages) > 0 || stored.Tombstones && !snapshot.Readable(topic)) && topicconfig.Load(stored.Settings.Source).Deletes() {
		phase = topicconfig.Swollen
	}
	for partition, stage := range stages {
		tp := lifecycle.TopicPartition{Topic: topic, Partition: partition}
		record := snapshot.Partition(tp).Value
		if stage == ledger.Filling || stage == ledger.Superseding || record.Failure != nil {
			continue
		}
		phase = max(phase, topicconfig.Cleaning)
		if request := (rollRequest{tp, record.Tombstones.Dirty.To}); stage == ledger.Rolling {
			if next[request] = cmp.Or(seen[request], now); inRollWindow(now.Sub(next[request])) {
				phase = topicconfig.Rolling
			}
		}
	}
	return phase
}
