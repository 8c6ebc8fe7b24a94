package groups

import (
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Copy is one partition's copy on the destination: its record, and where its log ends.
type Copy struct {
	Record ledger.Partition
	End    int64
}

// Save keeps a group's commits in a topic that a rebuild is about to delete. The new copy may have other offsets,
// so they are kept as the source's offsets, and none is later than the fork.
func Save(group Group, have Positions, memory ledger.GroupMemory, copies map[lifecycle.TopicPartition]Copy) ledger.SavedGroup {
	saved := ledger.SavedGroup{
		Share: group.Share, Offsets: make(map[int32]int64), Metadata: make(map[int32]string), Epochs: make(map[int32]ledger.EpochStart),
	}
	for tp, commit := range have.Commits {
		c, inTopic := copies[tp]
		if !inTopic {
			continue
		}
		saved.Own = saved.Own || Moved(commit, MemoryFor(memory, c.Record.DestinationID).Known[tp.Partition])
		mirrored := c.Record.Mirrored(c.End)
		position, _ := c.Record.Segments.Position(min(commit.Offset, mirrored.Destination))
		saved.Offsets[tp.Partition], saved.Metadata[tp.Partition] = min(position, mirrored.Source), commit.Metadata
		if last := c.Record.EpochBefore(saved.Offsets[tp.Partition]); last.Epoch != batch.NoEpoch {
			saved.Epochs[tp.Partition] = last
		}
	}
	return saved
}

// Restore gives the update that brings saved commits back, or nil until the new copies have reached all of them.
// It leaves alone a commit that the destination has by then, from the source or from a consumer.
func Restore(group string, saved ledger.SavedGroup, have Positions, copies map[lifecycle.TopicPartition]Copy) *Update {
	update := &Update{Name: group, Share: saved.Share, racing: true}
	for tp, c := range copies {
		offset, isSaved := saved.Offsets[tp.Partition]
		if _, has := have.Commits[tp]; has || !isSaved {
			continue
		}
		if c.Record.Mirrored(c.End).Source < offset {
			return nil
		}
		if read, known := saved.Epochs[tp.Partition]; known {
			offset = stillRead(offset, read, c.Record.SourceEpochs)
		}
		target, _ := Target(Commit{Offset: offset, Metadata: saved.Metadata[tp.Partition]}, c.Record.Segments, c.End)
		update.Set(tp, target, have)
		update.edit(tp.Topic, func(memory *ledger.GroupMemory) {
			// The group sync must go on seeing a consumer's progress as the consumer's.
			if memory.Source[tp.Partition] = offset; saved.Own {
				memory.Known[tp.Partition] = []int64{absent}
			}
		})
	}
	return update
}

// stillRead lowers a saved offset if the source has since replaced records below it. Copied lists the new copy's epochs. If a group had
// read to 55 in epoch 2, and the new copy has epoch 5 from offset 51, the group goes on at 51.
func stillRead(offset int64, read ledger.EpochStart, copied ledger.Epochs) int64 {
	if now := copied.At(offset - 1); now.Epoch == batch.NoEpoch || now.Epoch == read.Epoch {
		return offset
	}
	if !slices.ContainsFunc(copied, func(start ledger.EpochStart) bool { return start.Epoch == read.Epoch }) {
		offset = min(offset, read.Offset)
	}
	if later := slices.IndexFunc(copied, func(start ledger.EpochStart) bool { return start.Epoch > read.Epoch }); later >= 0 {
		offset = min(offset, copied[later].Offset)
	}
	return offset
}
