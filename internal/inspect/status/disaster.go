package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// RecoveryPoints gives the recovery point of each of the mirror's topics that has one, and the earliest of those that are not stopped.
// That is none if one of them has none. A stopped topic keeps the point that its stop found.
func RecoveryPoints(snapshot ledger.Snapshot) (topics map[string]ledger.Moment, earliest ledger.Moment) {
	measured, live := snapshot.RecoveryPoints(), []ledger.Moment(nil)
	topics = make(map[string]ledger.Moment)
	for key, row := range ledger.Members(snapshot.Topics) {
		if topic := row.Value; topic.State == lifecycle.Stopped && topic.Stop != nil {
			topics[key] = topic.Stop.RecoveryPoint
		} else {
			topics[key], live = measured[key].Point, append(live, measured[key].Point)
		}
	}
	return topics, ledger.Earliest(live)
}

// RecoveryPoint gives a moment in its public form.
func RecoveryPoint(snapshot ledger.Snapshot, moment ledger.Moment, now time.Time) lifecycle.RecoveryPoint {
	age, known := snapshot.Age(moment, now)
	return lifecycle.RecoveryPoint{At: moment.At, Age: age, AgeKnown: known}
}

// Transactions says whether a stop now would leave the atomic set's transactions whole.
func Transactions(snapshot ledger.Snapshot, now time.Time) lifecycle.Transactions {
	set := lifecycle.Transactions{Topics: snapshot.AtomicTopics()}
	leader, _ := hostoptions.Leader(snapshot)
	switch _, wanted := leader.Options[hostoptions.AtomicKey]; {
	case len(set.Topics) > 0:
		set.Reason = obstacle(snapshot, set.Topics, now)
		set.Whole = set.Reason == ""
	case !wanted || ledger.Dormant(snapshot.Topics):
	case !snapshot.HostsAreCurrent():
		set.Reason = "a host of an earlier release is running: upgrade it"
	default:
		set.Reason = "no topic of the mirror matches " + hostoptions.AtomicKey + " yet"
	}
	return set
}

func obstacle(snapshot ledger.Snapshot, topics []string, now time.Time) string {
	cut, reported := snapshot.Cut, snapshot.Reported(now)
	for _, key := range topics {
		switch topic := snapshot.Topics[key].Value; {
		case topic.Handover:
			return fmt.Sprintf("topic %s is just entering the set", key)
		case !topic.Copying():
			return fmt.Sprintf("topic %s is not being copied", key)
		case lacksRecords(snapshot, key):
			return LacksRecords(key)
		case slices.ContainsFunc(snapshot.PartitionsOf(key), func(tp lifecycle.TopicPartition) bool { return !reported[tp].Current }):
			return "no running host has the set, and only such a host can complete a cut"
		}
	}
	copied := make(map[string]int32, len(topics))
	for _, key := range topics {
		copied[key] = snapshot.Topics[key].Value.Partitions
	}
	switch {
	case cut.Err != nil:
		return cut.Err.Error()
	case cut.Value.Obstacle != "":
		return cut.Value.Obstacle
	case !maps.Equal(cut.Value.Topics, copied):
		return "its host has not taken up all of the set's partitions yet"
	}
	keys := snapshot.Keys()
	for _, name := range cut.Value.Inputs {
		if input := snapshot.Topics[string(keys[cluster.SourceTopic(name)])]; input.Exists() && !input.Value.Atomic && !input.Value.Ended() {
			return fmt.Sprintf("a group of the set reads topic %s, whose copy may fall behind its commits: add that to %s", name, hostoptions.AtomicKey)
		}
	}
	return ""
}

// Repartitions reports whether a topic is named like those from which Kafka Streams deletes what it has processed.
func Repartitions(topic cluster.SourceTopic) bool {
	return strings.HasSuffix(string(topic), "-repartition")
}

// LacksRecords words why a topic that has lost some keeps the set's transactions from being whole.
func LacksRecords(topic string) string {
	return fmt.Sprintf("the copy of topic %s lacks records that were dropped on one of the clusters", topic)
}

// lacksRecords passes over what Kafka Streams has deleted, which the cut's groups are past within moments.
func lacksRecords(snapshot ledger.Snapshot, topic string) bool {
	audit := snapshot.Audit(topic)
	return len(audit.Lacking()) > 0 || !Repartitions(snapshot.Names(topic)[0].Source) && slices.ContainsFunc(snapshot.PartitionsOf(topic), func(tp lifecycle.TopicPartition) bool {
		return snapshot.Partition(tp).Value.LostFrom(0, audit.Starts[tp.Partition]) > 0
	})
}
