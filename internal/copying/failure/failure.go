// Package failure has the wording of every reason for which a partition or a topic is FAILED, with its remedy.
//
// A remedy names the way that keeps all data first. It mentions one that destroys data only if the cause is certain, and then says
// what the operator must make sure of.
package failure

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

const (
	recopy    = "run --recover to copy it again"
	reconcile = "save the stranded records with --export-stranded. Then run --recover with --policy append, which keeps them and copies on, " +
		"or with --policy rebuild, which deletes the destination's topic and copies it again, only if the source still has every other record that you need"
	goesOn = "; copying then goes on by itself"
)

// Whole gives the place for a failure that concerns all partitions of a topic.
func Whole(topic string) lifecycle.TopicPartition {
	return lifecycle.TopicPartition{Topic: topic, Partition: lifecycle.None}
}

func at(tp lifecycle.TopicPartition, offset int64, cause lifecycle.Cause, detail, remedy string) *lifecycle.Failure {
	return &lifecycle.Failure{Topic: tp.Topic, Partition: tp.Partition, Offset: offset, Cause: cause, Detail: detail, Remedy: remedy}
}

// ForeignWrite is for destination offsets that another producer wrote.
func ForeignWrite(tp lifecycle.TopicPartition, offsets lifecycle.Range) *lifecycle.Failure {
	return at(tp, offsets.From, lifecycle.ErrForeignWrite,
		fmt.Sprintf("another producer wrote to the destination within offsets %s", offsets),
		"stop that producer, and "+reconcile)
}

// Diverged is for logs that disagree at a source offset.
func Diverged(tp lifecycle.TopicPartition, offset int64, what string) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrDiverged, what, reconcile)
}

// Restamped is for a batch that the destination has stored with the broker's time.
func Restamped(tp lifecycle.TopicPartition, offset int64) *lifecycle.Failure {
	return Diverged(tp, offset, "the destination replaced the records' timestamps, because its topic was switched to LogAppendTime")
}

// Truncated is for a source that no longer has offsets that were copied.
func Truncated(tp lifecycle.TopicPartition, copied lifecycle.Range, sourceEnd int64) *lifecycle.Failure {
	detail := fmt.Sprintf("the source has dropped offsets %s after they were copied, as in an unclean election", copied)
	if instead := (lifecycle.Range{From: copied.From, To: sourceEnd}); instead.Len() > 0 {
		detail += ", and holds in their place: " + instead.String()
	}
	return Diverged(tp, copied.From, detail)
}

// Stranded is for a destination that has used offsets beyond the last mirrored position.
func Stranded(tp lifecycle.TopicPartition, taken lifecycle.Range, records int64, delta lifecycle.Range, shifts bool) *lifecycle.Failure {
	noun := "records"
	if records == 1 {
		noun = "record"
	}
	detail := fmt.Sprintf("the destination has %d stranded %s in offsets %s, which the source does not have", records, noun, taken)
	if records == 0 {
		detail = fmt.Sprintf("the destination has used offsets %s for markers, aborted records or holes", taken)
	}
	if delta.Len() > 0 {
		detail += "; the source's own new offsets are " + delta.String()
	} else {
		detail += "; the source has nothing new yet"
	}
	effect := ". With append, the source's new records get higher offsets than they have there"
	if !shifts {
		effect = ". With append, offsets stay identical"
	}
	return at(tp, taken.From, lifecycle.ErrDiverged, detail, reconcile+effect)
}

// MissedTombstones is for a compacted topic that was not copied for longer than its tombstones are kept.
func MissedTombstones(tp lifecycle.TopicPartition, offset int64, behind, kept time.Duration) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrDiverged,
		fmt.Sprintf("the copy is %v behind and the source keeps tombstones for %v, so this hole may have held one whose key still has a value on the destination", behind.Round(time.Second), kept),
		"run --recover --policy append, which keeps the copy and accepts that deleted keys may stay, "+
			"or --policy rebuild only if the source still has every record that you need")
}

// Recreated is for a topic whose ID has changed.
func Recreated(tp lifecycle.TopicPartition, side cluster.Side, was, is fmt.Stringer) *lifecycle.Failure {
	remedy := "make sure that the destination's new topic is empty, and " + recopy + "; delete that topic first only if nobody needs its records"
	if side == cluster.Source {
		remedy = "keep the copy with --stop, or, only if nobody needs its records, delete it on the destination and " + recopy
	}
	return at(tp, lifecycle.None, lifecycle.ErrTopicRecreated,
		fmt.Sprintf("the %s's topic had ID %s and now has %s", side, was, is), remedy)
}

// Deleted is for a topic that is gone.
func Deleted(tp lifecycle.TopicPartition, side cluster.Side) *lifecycle.Failure {
	remedy := recopy
	if side == cluster.Source {
		remedy = "end the mirroring of this topic with --stop, which keeps the copy; --delete --topics then takes the stopped topic out of the mirror"
	}
	return at(tp, lifecycle.None, lifecycle.ErrTopicDeleted, fmt.Sprintf("the %s no longer has it", side), remedy)
}

// ClusterChanged is for an address that leads to another cluster.
func ClusterChanged(tp lifecycle.TopicPartition, side cluster.Side, was, is string) *lifecycle.Failure {
	return at(tp, lifecycle.None, lifecycle.ErrClusterChanged,
		fmt.Sprintf("the %s was cluster %s and is now cluster %s", side, was, is),
		"point the host at the first cluster again, or keep the copy with --stop and give the new cluster a mirror of its own")
}

// Corrupt is for a source batch that cannot be read. The damage may lie on the way and not on the disk, and a
// batch that is only too large is sound, so the remedy never gives up the source's records.
// A mask's failure stays as it is.
func Corrupt(tp lifecycle.TopicPartition, offset int64, err error) *lifecycle.Failure {
	if masking, ok := errors.AsType[*lifecycle.Failure](err); ok {
		return masking
	}
	remedy := "read that offset with an ordinary consumer: if that fails too, move the source's leader to a sound replica, " +
		"and if not, look at what lies between this host and the broker" + goesOn
	if errors.Is(err, batch.ErrTooLarge) || errors.Is(err, cluster.ErrReplyTooLarge) {
		remedy = "have the producer write smaller batches. This one is over the mirror's limits, so the partition waits until the source's retention has passed it"
	}
	return at(tp, offset, lifecycle.ErrCorruptBatch, fmt.Sprintf("the source's batch cannot be read: %v", err), remedy)
}

// TooLarge is for a record that is over the destination's size limit even in a batch of its own. Limit is the size that the config
// sync tries to allow.
func TooLarge(tp lifecycle.TopicPartition, offset int64, bytes int, limit int32, why error) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrRefused,
		fmt.Sprintf("the destination refuses a record whose batch takes %d bytes: %v", bytes, why),
		fmt.Sprintf("have the destination allow max.message.bytes and segment.bytes of at least %d for this topic. The config sync sets them; if it cannot, "+
			"add both to topic.properties.exclude and set them yourself, to at least %d%s", limit, bytes, goesOn))
}

// RequestTooLarge is for a record that is over the limit of the destination's broker on any request.
func RequestTooLarge(tp lifecycle.TopicPartition, offset int64, bytes int, why error) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrRefused, fmt.Sprintf("the destination cannot be sent a record whose batch takes %d bytes: %v", bytes, why),
		"raise socket.request.max.bytes well above that on the destination's brokers, and restart them"+goesOn)
}

// NullKey is for a record without a key that a compacted topic on the destination refuses.
func NullKey(tp lifecycle.TopicPartition, offset int64, why error) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrRefused, fmt.Sprintf("the destination compacts the topic, and so refuses a batch with a null key: %v", why),
		"let the config sync govern how the destination cleans the topic: leave those keys out of topic.properties.exclude, "+
			"give the topic no value of its own for them, and allow the mirror to change them"+goesOn)
}

// NotOffered is for a request that the copy needs and a broker does not offer. The error names the request.
func NotOffered(tp lifecycle.TopicPartition, offset int64, why error) *lifecycle.Failure {
	remedy := "use brokers that offer this request" + goesOn
	if errors.Is(why, cluster.Unoffered(kmsg.DeleteRecords)) {
		remedy = "add the topic to topics.translated, which needs no filler below the source's first offset, or " + remedy
	}
	return at(tp, offset, lifecycle.ErrRefused, why.Error(), remedy)
}

// RecordRefused is for a batch that the destination finds invalid.
func RecordRefused(tp lifecycle.TopicPartition, offset int64, why error) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrRefused, fmt.Sprintf("the destination refuses the batch: %v", why),
		"add the topic setting that refuses it to topic.properties.exclude, and relax it on the destination"+goesOn)
}

// MarkersRefused is for a destination that takes no padding.
func MarkersRefused(tp lifecycle.TopicPartition, offset int64, why error) *lifecycle.Failure {
	remedy := "add the topic to topics.translated"
	if !errors.Is(why, kerr.UnsupportedVersion) {
		remedy = "grant the mirror's principal Alter on the destination cluster, or " + remedy
	}
	return at(tp, offset, lifecycle.ErrRefused, fmt.Sprintf("the destination refuses the marker that would fill this gap: %v", why), remedy+goesOn)
}

// Unauthorized is for a missing right on a topic.
func Unauthorized(tp lifecycle.TopicPartition, offset int64, why error) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrRefused, why.Error(),
		"grant the mirror's principal Read and DescribeConfigs on the source's topic, and those with Write, Delete and AlterConfigs on the destination's"+goesOn)
}

// OverBudget is for gaps that would take too many markers. What names the gaps.
func OverBudget(tp lifecycle.TopicPartition, offset int64, what string, markers, budget int64) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrPaddingBudget,
		fmt.Sprintf("%s would take about %d markers in one partition (%.1f MB a replica), and padding.max.offsets is %d",
			what, markers, float64(markers)*cluster.MarkerBytes/1e6, budget),
		"raise padding.max.offsets, or add the topic to topics.translated, which gives up identical offsets. "+
			"Before its first copy there is also topics.packed, which gives them up only in its history")
}

// NotCleaned is for tombstones that filled a compacted history's gaps, and that the destination does not remove.
func NotCleaned(tp lifecycle.TopicPartition, offset int64, waitingFor string, waited time.Duration) *lifecycle.Failure {
	return at(tp, offset, lifecycle.ErrRefused, fmt.Sprintf("the copy has waited over %v for %s", waited, waitingFor),
		"see that the log cleaner runs on each of the partition's brokers (log.cleaner.enable, log.cleaner.threads, and the metric uncleanable-partitions-count), "+
			"and that the destination compacts the topic, has no longer a min.compaction.lag.ms than the source, and lets the mirror set segment.ms and min.cleanable.dirty.ratio"+goesOn)
}

// Unreadable is for a stored record that is damaged or newer than this release.
func Unreadable(tp lifecycle.TopicPartition, err error) *lifecycle.Failure {
	return at(tp, lifecycle.None, lifecycle.ErrUnreadableState, err.Error(), "do as that says: the record is left as it is")
}

// Occupied is for a destination topic that has records of its own.
func Occupied(topic, what string) *lifecycle.Failure {
	return at(Whole(topic), lifecycle.None, lifecycle.ErrTopicConflict,
		"the destination already has this topic, "+what+"; it was left untouched",
		"give the copy another name with topics.prefix or topics.rename, or add the source's topic to topics.exclude. "+
			"Or end whatever writes to it, such as MirrorMaker, whose copies cannot be taken over, and delete it on the destination only if nobody needs its records"+goesOn)
}

// Unnamed is for a topic that can have no name on the destination.
func Unnamed(key, why string) *lifecycle.Failure {
	return at(Whole(key), lifecycle.None, lifecycle.ErrTopicConflict, why, "give it another name with topics.rename, or add it to topics.exclude")
}

// Claimed is for a topic that another live mirror writes.
func Claimed(topic, owner string) *lifecycle.Failure {
	return at(Whole(topic), lifecycle.None, lifecycle.ErrTopicConflict,
		fmt.Sprintf("mirror %q already copies a topic of this name to the destination", owner),
		"give each mirror a topics.prefix of its own, add the topic to topics.exclude of one, or stop it in the other")
}

// Loop is for a topic whose records came from the destination.
func Loop(topic, mirror, destinationID string) *lifecycle.Failure {
	return at(Whole(topic), lifecycle.None, lifecycle.ErrLoop,
		fmt.Sprintf("the source's topic is itself a copy, by mirror %q, of records from the destination (cluster %s)", mirror, destinationID),
		"add it to topics.exclude, or stop it in that mirror before mirroring it back")
}

// SeemsToLoop is for a topic whose name shows that it has been through this mirror before.
func SeemsToLoop(topic, prefix string) *lifecycle.Failure {
	return at(Whole(topic), lifecycle.None, lifecycle.ErrLoop,
		fmt.Sprintf("the source's topic already has the prefix %s, and no mirror that this one can see has made it", prefix),
		"add it to topics.exclude, and let each mirror read the other's state (WithSourceStore). If it is no copy, run --start --topics "+topic)
}

// Lasting reports whether no policy and no retry can end a failure, because a topic or a cluster is not the one that the copy began
// with.
func Lasting(failure *lifecycle.Failure) bool {
	return slices.Contains([]lifecycle.Cause{lifecycle.ErrTopicDeleted, lifecycle.ErrTopicRecreated, lifecycle.ErrClusterChanged}, failure.Cause)
}

// OneCluster refuses a mirror whose two addresses lead to the same cluster.
func OneCluster(id string) error {
	return fmt.Errorf("%w: the source and the destination are both cluster %s: correct one of the two addresses", lifecycle.ErrLoop, id)
}

// NotCreated is for a topic that the destination will not create with, or grow to, that many partitions.
// It gives nil for an objection that may pass by itself.
func NotCreated(topic string, partitions int, why error) *lifecycle.Failure {
	byHand := fmt.Sprintf("have the destination's administrator give it an empty topic of this name with %d partitions, or add partitions up to that count to the one it has", partitions)
	var remedy string
	switch {
	case errors.Is(why, kerr.TopicAuthorizationFailed), errors.Is(why, kerr.ClusterAuthorizationFailed):
		remedy = "give the mirror's principal Create, Alter, AlterConfigs and DescribeConfigs on it"
	case errors.Is(why, kerr.InvalidReplicationFactor):
		remedy = "bring the destination's brokers back, or set replication.factor to a number that it allows"
	case errors.Is(why, kerr.InvalidTopicException):
		remedy = "the destination cannot have a topic of this name, as when it has one that differs only in '.' and '_': add this one to topics.exclude, or resolve that clash"
	case errors.Is(why, kerr.UnsupportedVersion):
		remedy = byHand
	case errors.Is(why, kerr.PolicyViolation), errors.Is(why, kerr.InvalidPartitions), errors.Is(why, kerr.InvalidRequest), errors.Is(why, kerr.InvalidConfig):
		remedy = "change the destination's topic policy or limit, or replication.factor if that is what it objects to, or " + byHand
	default:
		return nil
	}
	return at(Whole(topic), lifecycle.None, lifecycle.ErrRefused, fmt.Sprintf("the destination refuses to prepare the topic: %v", why), remedy+goesOn)
}

// WouldRestamp is for a destination topic that cannot be switched from LogAppendTime.
func WouldRestamp(topic string, why error) *lifecycle.Failure {
	return at(Whole(topic), lifecycle.None, lifecycle.ErrRefused,
		fmt.Sprintf("the destination would replace the records' timestamps, and refuses to change that: %v", why),
		"allow message.timestamp.type=CreateTime for this topic on the destination"+goesOn)
}
