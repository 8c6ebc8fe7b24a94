package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// Topic is a mirror's record of one topic.
type Topic struct {
	// State is what the operator asked for: MIRRORING unless paused or stopped.
	State lifecycle.State `json:"state"`
	// Ready says that the destination's topic is created and configured, so copying may begin.
	Ready bool `json:"ready"`
	// Failure says why the topic could not be made ready. It is tried again each round.
	Failure *lifecycle.Failure `json:"failure,omitempty"`
	// SourceName is the topic's name on the source, unless that is its key. Groups is how its groups are called on the destination.
	SourceName cluster.SourceTopic `json:"sourceName,omitempty" format:"2"`
	Groups     GroupNaming         `json:"groups,omitzero" format:"2"`
	// Returns says that a reversal has asked for the topic to go back under its old name, which no prefix or rename then changes.
	Returns bool `json:"returns,omitempty" format:"2"`
	// SourceID is zero on sources before Kafka 2.8.
	SourceID      cluster.TopicID `json:"sourceId"`
	DestinationID cluster.TopicID `json:"destinationId"`
	// Partitions counts the source's partitions, and once Ready, those that both clusters have.
	Partitions int32 `json:"partitions"`
	// Lineage lists the clusters that the records came through, the source last.
	Lineage    []string `json:"lineage,omitempty"`
	Translated bool     `json:"translated,omitempty"`
	Settings   Settings `json:"settings"`
	// Tombstones says that the destination can be made to clean the topic, so tombstones may fill the gaps of its history.
	Tombstones bool `json:"tombstones,omitempty"`
	// Packed says that each partition's history is copied with its gaps closed, up to a horizon.
	Packed bool `json:"packed,omitempty" format:"2"`
	// Mask is the version of the mask that all of the copy has passed, if any.
	Mask string `json:"mask,omitempty" format:"2"`
	// Starts holds, by partition, the source offset below which start.position has left the records out.
	Starts []int64 `json:"starts,omitempty" format:"2"`
	// Atomic says that the topic is in the atomic set, all of which the host with the metadata slot copies.
	Atomic bool `json:"atomic,omitempty" format:"2"`
	// Handover says that Atomic has changed, and that no host may copy the topic until all have acted on that.
	Handover bool `json:"handover,omitempty" format:"2"`
	// Requested says that the topic is mirrored whatever the hosts' patterns say.
	Requested bool `json:"requested,omitempty"`
	// Selection is how the topic matched the patterns when a host last looked.
	Selection Selection `json:"selection,omitempty"`
	// Removed says that an operator has taken the stopped topic out of the mirror. The record stays, since
	// a failback needs its positions and discovery must not take the topic again.
	Removed bool `json:"removed,omitempty"`
	// Deleting says that the source has deleted the topic, and that a request to delete the copy may have been sent.
	Deleting bool `json:"deleting,omitempty"`
	// Generation rises each time a mirror of the topic is set up, in either direction. Of two opposite mirrors' records, the one
	// with the higher generation is the later.
	Generation int64 `json:"generation,omitempty"`
	// Stop is set from the start of a stop until the topic is started again.
	Stop    *TopicStop `json:"stop,omitempty"`
	Rebuild *Rebuild   `json:"rebuild,omitempty"`
	// Salvaged says that a rebuild has saved stranded records of the topic.
	Salvaged bool `json:"salvaged,omitempty"`
	// ShutOut lists the principals to which a promotion has denied Write on the source's topic.
	ShutOut []string `json:"shutOut,omitempty"`
}

func (t Topic) needsFormat2() bool {
	return t.Packed || len(t.Starts) > 0 || t.Settings.Forcing || t.Atomic || t.Handover ||
		t.SourceName != "" || t.Groups != GroupNaming{} || t.Returns || t.Mask != ""
}

// Start gives the source offset at which a partition's copy was to begin. A partition that was added later is copied whole.
func (t Topic) Start(partition int32) int64 {
	if int(partition) < len(t.Starts) {
		return t.Starts[partition]
	}
	return 0
}

// LowerStart follows a fork in the source's log. If that lies below the start, the records from it on are new, and are not left out.
func (t *Topic) LowerStart(partition int32, fork int64) (changed bool) {
	if changed = fork < t.Start(partition); changed {
		t.Starts = slices.Clone(t.Starts)
		t.Starts[partition] = fork
	}
	return changed
}

// Live reports whether the mirror writes to the destination's topic, or is about to.
func (t Topic) Live() bool {
	return t.State != "" && t.State != lifecycle.Stopped && (t.Ready || t.Failure == nil)
}

// Restart puts a stopped topic back into mirroring. The topic sync then prepares it again.
func (t *Topic) Restart() {
	t.Request()
	t.State, t.Ready, t.Failure, t.Removed, t.Deleting = lifecycle.Mirroring, false, nil, false, false
}

// Recopy has the topic created again, since its copy on the destination is gone.
func (t *Topic) Recopy() {
	t.Request()
	t.Ready, t.DestinationID = false, cluster.TopicID{}
}

// CopyGoneIn reports whether the destination's answer about this topic shows that the copy was deleted, or replaced by another topic.
func (t Topic) CopyGoneIn(destination cluster.Topic) bool {
	return errors.Is(destination.Err, kerr.UnknownTopicOrPartition) || t.DestinationID.Replaced(destination.ID)
}

// DeletedIn reports whether the source's answer about this topic shows that it was deleted, or replaced by another topic. The
// request must have named the topic, since a listing also leaves out what the client may not see.
func (t Topic) DeletedIn(source cluster.Topic) bool {
	return errors.Is(source.Err, kerr.UnknownTopicOrPartition) || source.Err == nil && t.SourceID.Replaced(source.ID)
}

// IntactIn reports whether both clusters still have the topics, by ID, that the record belongs to.
func (t Topic) IntactIn(source, destination cluster.Topic) bool {
	return len(source.Logs) > 0 && len(destination.Logs) > 0 && source.Err == nil && destination.Err == nil &&
		!t.SourceID.Replaced(source.ID) && !t.DestinationID.Replaced(destination.ID)
}

// Ended reports whether a failover of the topic has begun.
func (t Topic) Ended() bool { return t.State == lifecycle.Stopping || t.State == lifecycle.Stopped }

// Copying reports whether hosts should copy the topic.
func (t Topic) Copying() bool { return t.Ready && t.State == lifecycle.Mirroring && t.Rebuild == nil }

// TopicStop is what was known and asked when a topic's stop began.
type TopicStop struct {
	At       time.Time `json:"at"`
	Headroom int64     `json:"headroom,omitempty"`
	// SourceEnds holds the last that was seen of each partition on the source.
	SourceEnds []lifecycle.Reading `json:"sourceEnds,omitempty"`
	// Undecided holds, by partition, what of that lay behind an open transaction.
	Undecided map[int32]lifecycle.Range `json:"undecided,omitempty"`
	Aftermath
	// Uncovered names some topics that were not part of this stop, and for which the groups' commits had not been waiting.
	Uncovered string `json:"uncovered,omitempty"`
	// Incomplete is empty, or says why the copy lacked more than the latest records, as when it had failed.
	Incomplete string `json:"incomplete,omitempty"`
	// NoCopy says that the destination did not have the copy.
	NoCopy bool `json:"noCopy,omitempty"`
	// Missing is what [Audit.Lacking] gave when the stop began.
	Missing map[int32]lifecycle.Range `json:"missing,omitempty"`
	// Lossless says that a promotion has seen the source end at the stored positions.
	Lossless bool `json:"lossless,omitempty"`
	// SourceUnconfirmed says that no second broker said who led the source when a promotion read SourceEnds.
	SourceUnconfirmed bool `json:"sourceUnconfirmed,omitempty"`
	// Unfenced lists the partitions that the stop could not fence, and Warnings says what else it could not do.
	Unfenced []int32  `json:"unfenced,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// Aftermath is what a stop has found that applications will meet in a topic. A stop of the first release leaves it empty.
type Aftermath struct {
	RecoveryPoint Moment `json:"recoveryPoint,omitzero"`
	// HasOutputs says that the copy has all that the groups' commits were to wait for.
	HasOutputs bool `json:"hasOutputs,omitempty"`
	// Dropped counts, by partition, the offsets that the source dropped before they were copied, and that would still matter.
	Dropped map[int32]int64 `json:"dropped,omitempty"`
	// Whole says that the topic ends at a cut of the atomic set. LeftOut counts, by partition, the committed records that it passes over.
	Whole   bool            `json:"whole,omitempty"`
	LeftOut map[int32]int64 `json:"leftOut,omitempty"`
	// Torn says why a transaction may be in the topic in part.
	Torn string `json:"torn,omitempty"`
}

// Rebuild is how far the deletion and new copy of a diverged topic has come.
type Rebuild struct {
	// Barrier is the barrier that all hosts must acknowledge before the old topic is deleted, or 0 until it is chosen.
	Barrier int64 `json:"barrier,omitempty"`
	// Saved says that the stranded records, the groups' offsets and the configs have been saved.
	Saved             bool  `json:"saved,omitempty"`
	ReplicationFactor int16 `json:"replicationFactor,omitempty"`
}

// Selection is how a topic of the mirror matches topics.include and topics.exclude.
type Selection string

// The selections.
const (
	// Selected is the usual case. Together with Topic.Requested, it means a request by name that no host has looked at yet.
	Selected Selection = ""
	// Started is a topic that was requested without overriding an exclusion, so an exclusion that comes later pauses it.
	Started Selection = "started"
	// Unselected is a topic that no longer matches topics.include. Its copy goes on.
	Unselected Selection = "unselected"
	// Excluded is a topic that is paused for as long as it matches topics.exclude.
	Excluded Selection = "excluded"
	// Named is a topic that was started by its exact name although it is excluded. Its copy goes on.
	Named Selection = "named"
)

// Request has the topic prepared whatever topics.include says.
func (t *Topic) Request() {
	if !t.Requested {
		t.Requested, t.Selection = true, Started
	}
}

// RequestByName has the topic prepared whatever topics.include and topics.exclude say.
func (t *Topic) RequestByName() { t.Requested, t.Selection = true, Selected }

// PausedByExclusion reports whether the topic is paused, and no operator has asked for that.
func (t Topic) PausedByExclusion() bool {
	return t.State == lifecycle.Paused && t.Selection == Excluded
}

// Reselect gives the record for a topic that the patterns now include and exclude as given. It leaves alone a topic that an operator
// has paused or stopped, and one that is neither ready nor requested, which the topic sync simply forgets.
func (t Topic) Reselect(included, excluded bool) Topic {
	if t.State != lifecycle.Mirroring && !t.PausedByExclusion() || !t.Ready && !t.Requested {
		return t
	}
	t.State = lifecycle.Mirroring
	switch {
	case excluded && t.Requested && (t.Selection == Selected || t.Selection == Named):
		t.Selection = Named
	case excluded:
		t.State, t.Selection = lifecycle.Paused, Excluded
	case t.Requested:
		t.Selection = Started
	case !included:
		t.Selection = Unselected
	default:
		t.Selection = Selected
	}
	return t
}

// StrandedTopic is where a rebuild saves stranded records.
const StrandedTopic = "__clustermirror_stranded"

// Config is a topic's configs. No key is in both maps.
type Config struct {
	// Set holds the values that are set on the topic, and Inherited those that come from its cluster.
	Set       map[string]string `json:"set,omitempty"`
	Inherited map[string]string `json:"inherited,omitempty"`
}

// Settings is what a mirror knows of one topic's configs.
type Settings struct {
	// Source holds the source's values, except where a change is pending. The destination gets them all at failover.
	Source Config `json:"source"`
	// Pending holds, by key, the source's changes that could destroy data and are waiting out their delay.
	Pending map[string]PendingChange `json:"pending,omitempty"`
	// Owned lists the keys that the mirror has set on the destination. It removes no others.
	Owned []string `json:"owned,omitempty"`
	// Displaced holds the destination's own values that the mirror had to override. They are restored once it no longer has to.
	Displaced map[string]string `json:"displaced,omitempty"`
	// Holding says that the mirror may have switched off the destination's retention and compaction for now.
	Holding bool `json:"holding,omitempty"`
	// Forcing says that the mirror may have changed when the destination closes and cleans segments, to be rid of filler.
	Forcing bool `json:"forcing,omitempty" format:"2"`
	// Forced says that it has ever done so. Such a change may land late, and must not then pass for the destination's own.
	Forced bool `json:"forced,omitempty"`
	// MaxBatchBytes is the lower of the destination's max.message.bytes and segment.bytes when they were last read.
	MaxBatchBytes int32 `json:"maxBatchBytes,omitempty"`
	Needs         Needs `json:"needs,omitzero"`
}

// Needs is what the destination must allow, beyond the source's present configs, to take the source's older records. The copy adds a
// need when a batch is refused, and the config sync meets it. If a need is lost, the next refusal brings it back.
type Needs struct {
	// BatchBytes is the size of batch that the destination must take.
	BatchBytes int32 `json:"batchBytes,omitempty"`
	// NullKeysBelow holds, by partition, the source offset up to which the destination must take null keys.
	NullKeysBelow map[int32]int64 `json:"nullKeysBelow,omitempty"`
	// BatchBytesUnmet and NullKeysUnmet say why the config sync could not arrange it.
	BatchBytesUnmet string `json:"batchBytesUnmet,omitempty"`
	NullKeysUnmet   string `json:"nullKeysUnmet,omitempty"`
}

// PendingChange is a value that the source has had since some time.
type PendingChange struct {
	Value string    `json:"value"`
	Since time.Time `json:"since"`
	// Machine names the machine whose clock gave Since.
	Machine string `json:"machine,omitempty"`
}

// mostPartitions is far more than a topic can have. Readers make lists by the stored count, so a damaged one must not reach them.
const mostPartitions = 1 << 20

func (t Topic) damage() error {
	if t.Partitions > mostPartitions {
		return fmt.Errorf("it counts %d partitions", t.Partitions)
	}
	return nil
}
