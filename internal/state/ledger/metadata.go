package ledger

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// GroupMemory is how the mirror tells its own commits on the destination from a consumer's, for one group and topic.
type GroupMemory struct {
	DestinationID cluster.TopicID `json:"destinationId"`
	// Known lists, by partition, the committed offsets that the mirror first found on the destination or may have written there.
	Known map[int32][]int64 `json:"known"`
	// Source holds, by partition, the source offset that the mirror last followed. A shifted copy that
	// loses its tail can come back at other offsets, and a commit must then be translated again.
	Source map[int32]int64 `json:"source,omitempty"`
	// Inexact has the partitions in which the commit lies before the place of Source, since that was not copied yet or could not be translated exactly.
	Inexact map[int32]bool `json:"inexact,omitempty"`
	// Latest holds, by partition, the source's commit where that was beyond Source, and waiting for its outputs.
	Latest map[int32]int64 `json:"latest,omitempty"`
	// Backed says that the commits have waited for the topics in Book.Outputs. A host of the first release waits for nothing, and drops this.
	Backed bool `json:"backed,omitempty"`
	// AtCut says that a stop has moved the group to its position in a cut, so that it processes nothing twice.
	AtCut bool `json:"atCut,omitempty"`
}

// Clone gives a copy whose maps can be written to.
func (g GroupMemory) Clone() GroupMemory {
	g.Known, g.Source, g.Latest = maps.Collect(maps.All(g.Known)), maps.Collect(maps.All(g.Source)), maps.Collect(maps.All(g.Latest))
	g.Inexact = maps.Collect(maps.All(g.Inexact))
	return g
}

// Follow notes the source offset that the commit in a partition stands for. G must be a clone.
func (g *GroupMemory) Follow(partition int32, source int64, exact bool) {
	g.Source[partition] = source
	if delete(g.Inexact, partition); !exact {
		g.Inexact[partition] = true
	}
}

// Same reports whether two memories of one copy say the same.
func (g GroupMemory) Same(other GroupMemory) bool {
	return maps.EqualFunc(g.Known, other.Known, slices.Equal) && maps.Equal(g.Source, other.Source) && maps.Equal(g.Latest, other.Latest) &&
		maps.Equal(g.Inexact, other.Inexact) && g.Backed == other.Backed && g.AtCut == other.AtCut
}

// GroupName is a group's and topic's name in Book.Groups. The topic comes first, since a topic's name cannot have a slash.
func GroupName(group, topic string) string { return topic + "/" + url.PathEscape(group) }

// Resource is what an ACL applies to. Its fields are spelled as Kafka's tools do.
type Resource struct {
	Type    string `json:"type"`
	Pattern string `json:"pattern"`
	Name    string `json:"name"`
}

// ResourceName is a resource's name in Book.ACLs.
func ResourceName(r Resource) string { return r.Type + "/" + r.Pattern + "/" + url.PathEscape(r.Name) }

// Access is an ACL without its resource.
type Access struct {
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  string `json:"operation"`
	Permission string `json:"permission"`
}

// Purpose is why a mirror has recorded an ACL.
type Purpose struct {
	// Copy says that the ACL is copied from the source, and Guard that it keeps a topic read-only. An ACL can be both.
	Copy  bool `json:"copy,omitempty"`
	Guard bool `json:"guard,omitempty"`
	// Withheld says that the copy has not been created on the destination yet. A failover creates it at the latest.
	Withheld bool `json:"withheld,omitempty"`
	// Shared says that another mirror has made the ACL, and must not remove it, since this mirror's source has it too.
	Shared bool `json:"shared,omitempty"`
}

// OwnedACL is an ACL that a mirror may have made, and so may remove.
type OwnedACL struct {
	Access
	Purpose
}

// ACLs is a mirror's ACLs on one resource.
type ACLs struct {
	Resource Resource   `json:"resource"`
	Entries  []OwnedACL `json:"entries"`
}

// Protection says whether ACLs keep other writers from a topic.
type Protection struct {
	Enforced bool `json:"enforced"`
	// Reason says why the topic is not protected.
	Reason string `json:"reason,omitempty"`
}

// TopicOf gives the topic in a GroupName.
func TopicOf(name string) string { return name[:max(0, strings.IndexByte(name, '/'))] }

// GroupOf gives the group in a GroupName.
func GroupOf(name string) string {
	_, escaped, _ := strings.Cut(name, "/")
	group, _ := url.PathUnescape(escaped)
	return group
}

// SavedGroup is a group's commits in a topic that is being rebuilt, as source offsets, by partition.
type SavedGroup struct {
	Share    bool             `json:"share,omitempty"`
	Offsets  map[int32]int64  `json:"offsets"`
	Metadata map[int32]string `json:"metadata,omitempty"`
	// Epochs holds the source's leader epoch just below each offset, where it is known.
	Epochs map[int32]EpochStart `json:"epochs,omitempty"`
	// Own says that the group had made progress of its own on the destination, so the source's commits must not take their place.
	Own bool `json:"own,omitempty"`
}

// Audit is what the last comparison of a copy's log start offsets with the source found. A topic with nothing to report has none.
type Audit struct {
	DestinationID cluster.TopicID `json:"destinationId"`
	// Starts holds, by partition, the destination's log start offset that was checked, unless it was 0.
	Starts map[int32]int64 `json:"starts,omitempty"`
	// Missing holds, by partition, the source offsets below that start whose records the source keeps.
	Missing map[int32]lifecycle.Range `json:"missing,omitempty"`
	// Compacts says that the destination compacts the topic and the source does not.
	Compacts bool `json:"compacts,omitempty"`
	// Cleaned holds, by partition, source offsets among which such compaction is known to have removed records. There may be more.
	Cleaned map[int32]lifecycle.Range `json:"cleaned,omitempty"`
}

// Lacking gives, by partition, source offsets whose records the destination lacks in whole or in part.
func (a Audit) Lacking() map[int32]lifecycle.Range {
	if len(a.Cleaned) == 0 {
		return a.Missing
	}
	lacking := maps.Clone(a.Cleaned)
	maps.Copy(lacking, a.Missing)
	return lacking
}

// Same reports whether two audits of one copy say the same.
func (a Audit) Same(b Audit) bool {
	return a.Compacts == b.Compacts && maps.Equal(a.Starts, b.Starts) && maps.Equal(a.Missing, b.Missing) && maps.Equal(a.Cleaned, b.Cleaned)
}

// Audit gives a topic's audit. It is empty if the stored one is of an earlier copy, or if the topic is stopped, since its
// applications may then delete what they like.
func (s Snapshot) Audit(topic string) Audit {
	if audit, record := s.Audits[topic].Value, s.Topics[topic].Value; audit.DestinationID == record.DestinationID && record.State != lifecycle.Stopped {
		return audit
	}
	return Audit{}
}
