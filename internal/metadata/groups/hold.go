package groups

import (
	"maps"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// A group that reads one topic and writes another commits after it has written. Were that commit to reach the destination
// before the output, a failover would skip the input for good. So a commit waits until the copy has reached the ends that
// the source had after it was read. It is then "backed". One that is applied without that leaves its group "ahead".

// DefaultMaxHold is how long a commit waits for its outputs, unless groups.hold.max.ms says otherwise.
const DefaultMaxHold = 5 * time.Minute

// Commits holds the commits of many groups, by name.
type Commits map[string]map[lifecycle.TopicPartition]Commit

// Next gives the commits in some topics as a round has read them, and whether they differ. A group that could not be
// read keeps its commits, and one that has not moved shares them, so that keeping many rounds costs little.
func (c Commits) Next(read map[string]Positions, topics []string) (next Commits, changed bool) {
	next = make(Commits, len(read))
	for name, positions := range read {
		commits := maps.Clone(positions.Commits)
		maps.DeleteFunc(commits, func(tp lifecycle.TopicPartition, _ Commit) bool { return !lists.Has(topics, tp.Topic) })
		if positions.Err != nil || maps.Equal(commits, c[name]) {
			commits = c[name]
		} else {
			changed = true
		}
		if len(commits) > 0 {
			next[name] = commits
		}
	}
	return next, changed
}

// Has reports whether a group has a commit in a topic.
func (c Commits) Has(group, topic string) bool {
	for tp := range c[group] {
		if tp.Topic == topic {
			return true
		}
	}
	return false
}

// Rewound names the groups that have gone back in some partition. Their earlier commits say nothing about the outputs that they write now.
func (c Commits) Rewound(next Commits) []string {
	return lists.Keys(next, func(name string, commits map[lifecycle.TopicPartition]Commit) bool {
		for tp, commit := range commits {
			if commit.Offset < c[name][tp].Offset {
				return true
			}
		}
		return false
	})
}

// Release says which of the source's commits have waited long enough.
type Release struct {
	// Backed holds the latest commits whose outputs are copied, and Overdue the latest that have waited for groups.hold.max.ms.
	Backed, Overdue Commits
	// Unreached lists the topics that Backed has not waited for, such as one in its first copy. A commit in one can lie beyond its copy.
	Unreached []string
	// WaitsFor names a topic that has held the others up for long, if one has.
	WaitsFor string
}

// allowed gives the commit to follow, when the source's is latest. It reports false if the destination's is to stay as it is.
// A rewind skips nothing, and follows at once. So does a first commit, since a group without one may start at the log's end.
func (v *View) allowed(group string, tp lifecycle.TopicPartition, latest Commit) (Commit, bool) {
	present, onDestination := v.Destination.Positions[group].Commits[tp]
	memory := MemoryFor(v.Memory[ledger.GroupName(group, tp.Topic)].Value, v.Snapshot.Topics[tp.Topic].Value.DestinationID)
	followed, found := memory.Source[tp.Partition]
	best := Commit{Offset: followed, Metadata: present.Metadata}
	for _, released := range []Commits{v.Backed, v.Overdue} {
		if commit, has := released[group][tp]; has && (!found || commit.Offset >= best.Offset) {
			best, found = commit, true
		}
	}
	if !found && !onDestination || found && latest.Offset <= best.Offset {
		return latest, true
	}
	return best, found
}

// noteBacking plans to store whether the commits that the destination has or gets are backed, and how far the source's are beyond them.
func (p *Plan) noteBacking(want Positions) {
	backed, beyond := make(map[string]bool), make(map[string]map[int32]int64)
	for tp, latest := range want.Commits {
		if !p.view.mirrored(tp) {
			continue
		}
		stored := p.stored(tp.Topic)
		before, followedBefore := stored.Source[tp.Partition]
		now, follows := p.following[tp]
		if !follows && !followedBefore && !p.waiting[tp] {
			continue
		} else if !follows {
			now = before
		}
		if beyond[tp.Topic] == nil {
			backed[tp.Topic], beyond[tp.Topic] = true, make(map[int32]int64)
		}
		if latest.Offset > now {
			beyond[tp.Topic][tp.Partition] = latest.Offset
		}
		if proven, has := p.view.Backed[p.Name][tp]; follows || followedBefore {
			backed[tp.Topic] = backed[tp.Topic] && (has && proven.Offset >= min(now, latest.Offset) || followedBefore && stored.Backed && now <= before)
		}
	}
	ahead := false
	for topic, isBacked := range backed {
		if stored := p.stored(topic); stored.Backed != isBacked || stored.AtCut || !maps.Equal(stored.Latest, beyond[topic]) {
			p.edit(topic, func(memory *ledger.GroupMemory) {
				memory.Backed, memory.Latest, memory.AtCut = isBacked, beyond[topic], false
			})
		}
		ahead = ahead || !isBacked
	}
	switch topic := p.view.WaitsFor; {
	case topic == "" || p.reason != "":
	case ahead:
		p.reason = aheadOf + topic + ": a failover now could skip inputs whose outputs the destination lacks"
	case p.Waiting():
		p.reason = waitsFor + topic + ", which may hold their outputs"
	}
}

const aheadOf, waitsFor = "ahead of the copy of topic ", "its latest commits wait for the copy of topic "

// AboutOutputs reports whether the reason that a sync has stored for a group says no more than the group's memory does.
func AboutOutputs(reason string) bool {
	return strings.HasPrefix(reason, aheadOf) || strings.HasPrefix(reason, waitsFor)
}

// Waiting reports whether the source has later commits, which wait for their outputs.
func (p *Plan) Waiting() bool { return len(p.waiting) > 0 }
