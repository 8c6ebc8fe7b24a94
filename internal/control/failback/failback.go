// Package failback decides whether a mirror may go on in a destination topic that already has records, and what it inherits.
//
// Say that east was mirrored to west until a failover at offset 100. A failback is an ordinary mirror from west to east. It
// finds the opposite mirror's stop in west's store, and so knows that east's topic is the original and the same up to offset 100.
// The topic sync asks [Decide], ledger.Partition.Reverse turns each partition's record round, and the alignment checks the logs.
// This is a part of package failover. It is apart only because its stored types must stay out of the public API.
package failback

import (
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Kind is what the destination's topic is to the source's.
type Kind int

const (
	// Unrelated is a topic that shares no known records with the source's, or no topic at all.
	Unrelated Kind = iota
	// OwnCopy is this mirror's own copy, which was stopped.
	OwnCopy
	// Original is the topic of which the source's is a stopped copy. To mirror into it is a failback.
	Original
)

// Evidence is what is known of one topic.
type Evidence struct {
	SourceClusterID, DestinationClusterID string
	Source, Destination                   cluster.Topic
	// Own is this mirror's record, and Upstream that of the mirror into the source's topic. Either may be zero.
	Own, Upstream ledger.Topic
}

// Past is what a new copy inherits.
type Past struct {
	Kind Kind
	// Translated keeps a topic translated, in both directions, once it has been.
	Translated bool
	// Configs are those under which the destination's records were kept so far. A change to them
	// that could destroy records must wait out its delay, as it does while a topic is mirrored.
	Configs ledger.Config
	// ShutOut lists the principals that the opposite mirror's promotion has denied Write on the destination. Those DENYs become
	// this mirror's guards, so that its stop removes them. They are there even if the topic has been deleted.
	ShutOut []string
}

// Decide goes by topic and cluster IDs, never by names. After two changes of direction the
// destination's topic is both a copy and an original, and the later generation decides.
func Decide(e Evidence) (past Past) {
	isCopy := func(record ledger.Topic, now cluster.Topic) bool {
		return record.DestinationID == now.ID && now.ID != cluster.TopicID{}
	}
	opposite := e.Upstream.State == lifecycle.Stopped && e.Upstream.CameFrom(e.DestinationClusterID)
	original := opposite && isCopy(e.Upstream, e.Source) && !e.Upstream.SourceID.Replaced(e.Destination.ID)
	// The cluster is checked since e.Own may be left from a deleted mirror of the same name, with another source.
	ownCopy := e.Own.CameFrom(e.SourceClusterID) && isCopy(e.Own, e.Destination) && !e.Own.SourceID.Replaced(e.Source.ID)
	switch {
	case e.Destination.Err != nil:
	case original && (!ownCopy || e.Upstream.Generation > e.Own.Generation):
		past = Past{Kind: Original, Translated: e.Upstream.Translated, Configs: e.Upstream.Settings.Source}
	case ownCopy:
		return Past{Kind: OwnCopy, Translated: e.Own.Translated, Configs: e.Own.Settings.Source}
	}
	if opposite {
		past.ShutOut = e.Upstream.ShutOut
	}
	return past
}
