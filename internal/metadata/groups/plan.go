package groups

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// The reasons for which a whole group is held back.
const (
	activeOnDestination = "held back: it has members on the destination"
	movedOnDestination  = "held back: it has made progress of its own on the destination; delete the group there to have it follow the source again"
	otherKind           = "held back: it is a share group on only one of the clusters"
)

// Listing is what one cluster says of the selected groups.
type Listing struct {
	Groups    map[string]Group
	Positions map[string]Positions
}

// View is everything that a round of the group sync has read. The fields are in the order in which they must be read.
type View struct {
	// Restoring holds the groups whose commits a rebuild has saved and has yet to restore, and says whether any is their own progress.
	Restoring map[string]bool
	// BeforeCommits is the mirror's state from before the source's commits were read.
	BeforeCommits       ledger.Snapshot
	Source, Destination Listing
	Release
	// Metadata and Ends are the destination's. Ends has only the topics that are intact.
	Metadata cluster.Metadata
	Ends     cluster.Offsets
	// Snapshot has offset maps that cover all records below Ends. Filling holds its topics that may show filler.
	Snapshot ledger.Snapshot
	Filling  map[string]bool
	Memory   map[string]ledger.Row[ledger.GroupMemory]
	// Refined holds the answers for [View.Unmapped].
	Refined map[SourceOffset]Refined

	// Watched comes from earlier rounds. It holds the IDs of the topics in which they saw all commits on the destination.
	Watched map[string]cluster.TopicID
}

// SourceOffset is an offset in one of the source's partitions.
type SourceOffset struct {
	lifecycle.TopicPartition
	Offset int64
}

// Refined is an offset map with more detail around one offset than the stored one has. With Err it may have less.
type Refined struct {
	Segments offsetmap.Map
	// Ahead says that the copy has no record from the offset on. Segments is then empty.
	Ahead bool
	Err   error
}

// Unmapped gives the offsets of the commits to follow that lie between two checkpoints of their offset maps.
func (v *View) Unmapped() []SourceOffset {
	unmapped := make(map[SourceOffset]bool)
	for name, positions := range v.Source.Positions {
		for tp, latest := range positions.Commits {
			if v.mirrored(tp) && v.Ends[tp].Err == nil {
				commit, _ := v.allowed(name, tp, latest)
				at, record := SourceOffset{tp, max(commit.Offset, v.start(tp))}, v.Snapshot.Partition(tp)
				unmapped[at] = record.Err == nil && record.Value.Failure == nil && !record.Value.Segments.ExactAt(offsetmap.Place{Offset: at.Offset})
			}
		}
	}
	maps.DeleteFunc(unmapped, func(_ SourceOffset, wanted bool) bool { return !wanted })
	return slices.SortedFunc(maps.Keys(unmapped), func(a, b SourceOffset) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
}

func (v *View) start(tp lifecycle.TopicPartition) int64 {
	return v.Snapshot.Topics[tp.Topic].Value.Start(tp.Partition)
}

// TopicsRead gives the topics in which a group has a position on either cluster.
func (v *View) TopicsRead() map[string]bool {
	read := make(map[string]bool)
	for _, side := range []Listing{v.Source, v.Destination} {
		for _, positions := range side.Positions {
			for tp := range positions.Commits {
				read[tp.Topic] = true
			}
		}
	}
	return read
}

// Watch adds to Watched those of the topics in which this round has seen all commits on the destination.
func (v *View) Watch(topics []string) {
	for _, positions := range v.Destination.Positions {
		if positions.Err != nil && !positions.Gone() {
			return
		}
	}
	read := v.TopicsRead()
	for _, topic := range topics {
		if !read[topic] || v.mirrored(lifecycle.TopicPartition{Topic: topic}) {
			v.Watched[topic] = v.Snapshot.Topics[topic].Value.DestinationID
		}
	}
}

// lookedBefore reports whether the mirror knows where a group stood in a topic on the destination.
func (v *View) lookedBefore(group, topic string) bool {
	id := v.Snapshot.Topics[topic].Value.DestinationID
	row := v.Memory[ledger.GroupName(group, topic)]
	watchedID, watched := v.Watched[topic]
	return watched && watchedID == id || row.Exists() && row.Value.DestinationID == id
}

// mirrored reports whether the partition is being copied, and neither cluster has re-created its topic.
func (v *View) mirrored(tp lifecycle.TopicPartition) bool {
	_, intact := v.Ends[tp]
	topic := v.Snapshot.Topics[tp.Topic].Value
	return intact && topic.Copying() && tp.Partition < topic.Partitions
}

// Plan is what a round does for one group.
type Plan struct {
	Update
	view *View
	// waiting holds the partitions in which the source has a later commit, which waits for its outputs.
	waiting map[lifecycle.TopicPartition]bool
	// following holds the source offsets that the plan follows.
	following map[lifecycle.TopicPartition]int64
	// reason says why the group is not wholly in step, if it is not.
	reason string
	// fault fails the round although the group's other partitions are committed. A promotion waits for a round with no fault.
	fault error
}

// Plan decides what to commit for a group, and what to remember of it.
func (v *View) Plan(name string) *Plan {
	from, onSource := v.Source.Groups[name]
	to, onDestination := v.Destination.Groups[name]
	want, have := v.Source.Positions[name], v.Destination.Positions[name]
	plan := &Plan{
		Update: Update{Name: name, Share: from.Share, read: make(map[string]ledger.Row[ledger.GroupMemory])},
		view:   v, following: make(map[lifecycle.TopicPartition]int64), waiting: make(map[lifecycle.TopicPartition]bool),
	}
	if errors.Is(want.Err, kerr.GroupAuthorizationFailed) {
		// Describe on the cluster lists every group, also those that the mirror has no right to.
		plan.reason = "not synced: the mirror may not describe it on the source"
		return plan
	}
	if err := cmp.Or(want.Err, have.Err); err != nil {
		if onSource {
			plan.Err = err
		}
		return plan
	}

	progressed, restoring := v.Restoring[name]
	plan.racing = restoring
	for tp, commit := range have.Commits {
		if !v.mirrored(tp) {
			continue
		}
		known := plan.stored(tp.Topic).Known[tp.Partition]
		if len(known) == 0 {
			known = firstSeen(commit, v.lookedBefore(name, tp.Topic))
			plan.editKnown(tp, func([]int64) []int64 { return known })
		}
		progressed = progressed || Moved(commit, known)
	}
	// A group is held back as a whole. Otherwise its consumer on the destination would skip records in the other partitions.
	switch {
	case !slices.ContainsFunc(slices.Collect(maps.Keys(want.Commits)), v.mirrored):
	case to.Active:
		plan.reason = activeOnDestination
	case progressed:
		plan.reason = movedOnDestination
	case onDestination && from.Share != to.Share:
		plan.reason = otherKind
	default:
		for tp, commit := range want.Commits {
			if v.mirrored(tp) {
				plan.follow(tp, commit, have)
			}
		}
		plan.noteBacking(want)
	}
	return plan
}

// follow plans the commit in one partition.
func (p *Plan) follow(tp lifecycle.TopicPartition, latest Commit, have Positions) {
	record, end := p.view.Snapshot.Partition(tp), p.view.Ends[tp]
	if reason, fault := p.view.obstacle(tp, record); reason != "" {
		p.hold(reason)
		p.fault = cmp.Or(fault, p.fault)
		return
	}
	source, released := p.view.allowed(p.Name, tp, latest)
	if source.Offset < latest.Offset {
		p.waiting[tp] = true
	}
	if !released {
		return
	}
	if start := p.view.start(tp); source.Offset < start {
		source.Offset = start
		p.hold(fmt.Sprintf("committed at start.position in topic %s: on the source it has yet to read records that the copy leaves out", tp.Topic))
	}
	segments := record.Value.Segments
	if refined, has := p.view.Refined[SourceOffset{tp, source.Offset}]; refined.Err != nil {
		// The commit stays where it is. One from the checkpoint before could take the group back.
		p.hold(fmt.Sprintf("held back in partition %s, where its offset cannot be translated: %v", tp, refined.Err))
		p.fault = cmp.Or(p.fault, refined.Err)
		return
	} else if has {
		segments = refined.Segments
	}
	target, exact := Target(source, segments, end.Offset)
	place, _ := segments.Translate(source.Offset)
	// A commit that is cut down to the copy's end falls short of its place once the copy has grown.
	inPlace := exact && place <= end.Offset
	if p.view.Refined[SourceOffset{tp, source.Offset}].Ahead {
		target.Offset, inPlace = end.Offset, false
	}
	if target.Offset == end.Offset && slices.Contains(p.view.Unreached, tp.Topic) {
		// The sync's time would otherwise vouch for a commit that has not followed.
		p.hold(fmt.Sprintf("at the end of the copy of topic %s, which has yet to catch up: on the source it may have read further", tp.Topic))
	}
	if !exact {
		p.hold(fmt.Sprintf("not exact in topic %s: the logs no longer show the gaps before its offset, and it would read some records again", tp.Topic))
	}
	stored := p.stored(tp.Topic)
	p.following[tp] = source.Offset
	if followed, has := stored.Source[tp.Partition]; !has || followed != source.Offset || stored.Inexact[tp.Partition] == inPlace {
		p.edit(tp.Topic, func(memory *ledger.GroupMemory) { memory.Follow(tp.Partition, source.Offset, inPlace) })
	}
	if now, has := have.Commits[tp]; !has || now != target {
		p.Set(tp, target, have)
	} else if known := stored.Known[tp.Partition]; !p.racing && !slices.Equal(known, afterCommit(known, target.Offset)) {
		p.editKnown(tp, func(known []int64) []int64 { return afterCommit(known, target.Offset) })
	}
}

// obstacle says why no commit can be made in a partition, if none can.
func (v *View) obstacle(tp lifecycle.TopicPartition, record ledger.Row[ledger.Partition]) (reason string, fault error) {
	switch log, leaderless := v.Metadata.Log(tp); {
	case v.Filling[tp.Topic] || !record.Exists():
		return fmt.Sprintf("held back in topic %s, which is not readable yet", tp.Topic), nil
	case record.Err != nil || record.Value.Failure != nil:
		return fmt.Sprintf("held back in partition %s, which is FAILED", tp), nil
	case !slices.Equal(record.Value.Stranded, v.BeforeCommits.Partition(tp).Value.Stranded):
		// The commit may point into records that the source has lost since. The new map would take it to point into their successors.
		return fmt.Sprintf("held back in partition %s, which has just recovered from a divergence", tp),
			fmt.Errorf("%s recovered from a divergence during the round", tp)
	case v.Ends[tp].Err != nil:
		return fmt.Sprintf("held back in partition %s, whose end on the destination cannot be read: %v", tp, v.Ends[tp].Err),
			fmt.Errorf("reading the end of %s on the destination: %w", tp, v.Ends[tp].Err)
	case leaderless == nil && record.Value.Deposed(log):
		// A deposed leader may give an old end, which would pull the group back.
		return fmt.Sprintf("held back in partition %s, whose leader on the destination has just changed", tp),
			fmt.Errorf("the end of %s on the destination came from an earlier leader", tp)
	}
	return "", nil
}

// hold keeps the reason that sorts first, so that the report does not change from round to round.
func (p *Plan) hold(reason string) {
	if p.reason == "" || reason < p.reason {
		p.reason = reason
	}
}

// stored gives the memory of a topic as the view has it, without the plan's edits.
func (p *Plan) stored(topic string) ledger.GroupMemory {
	row, seen := p.read[topic]
	if !seen {
		row = p.view.Memory[ledger.GroupName(p.Name, topic)]
		row.Value = MemoryFor(row.Value, p.view.Snapshot.Topics[topic].Value.DestinationID)
		p.read[topic], p.Err = row, cmp.Or(p.Err, row.Err)
	}
	return row.Value
}

// Outcome is for a plan that has been committed. It says why the group is not wholly in step, and what fails the round.
func (p *Plan) Outcome() (reason string, err error) {
	switch {
	case errors.Is(p.Err, ErrActive):
		return activeOnDestination, p.fault
	case p.Err != nil && p.view.Source.Positions[p.Name].Err == nil:
		// Unlike a source that is down, this leaves the group behind while the records go on.
		return "not synced: " + p.Err.Error(), p.Err
	case p.Err != nil:
		return "", p.Err
	}
	return p.reason, p.fault
}
