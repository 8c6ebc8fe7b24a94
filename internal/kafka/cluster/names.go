package cluster

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// Side is the part that a cluster plays in a mirror, as messages spell it.
type Side string

// The sides.
const (
	Source      Side = "source"
	Destination Side = "destination"
)

// SourceTopic is a topic's name on the source. The patterns in a mirror's options match it.
type SourceTopic string

// DestinationTopic is a topic's name on the destination.
type DestinationTopic string

// Names is what a mirrored topic is called on each cluster. A request that names
// a topic takes both, and the client sends the one for its own [Side].
type Names struct {
	Source      SourceTopic
	Destination DestinationTopic
}

// Alike gives the names of a topic that both clusters call the same.
func Alike(name string) Names {
	return Names{Source: SourceTopic(name), Destination: DestinationTopic(name)}
}

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// LegalName reports whether Kafka allows a topic to have a name.
func LegalName(name string) bool { return legalName.MatchString(name) && name != "." && name != ".." }

// OnDestination gives names, from keys, that serve only for requests to the destination.
func OnDestination(keys ...string) []Names {
	return lists.Map(keys, func(key string) Names { return Names{Destination: DestinationTopic(key)} })
}

// Key is the one string that stands for the topic in the store, in status, in the
// public API and in the results of requests to either cluster. It is the destination's name.
func (n Names) Key() string { return string(n.Destination) }

// On gives the name to put into a request to one side.
func (n Names) On(side Side) string {
	if side == Source {
		return string(n.Source)
	}
	return string(n.Destination)
}

// Advise completes advice that names one of the mirror's keys, if its pattern needs another name than the one that the operator sees.
func (n Names) Advise(text string) string {
	if string(n.Source) == n.Key() || !strings.Contains(text, "topics.") {
		return text
	}
	return fmt.Sprintf("%s (in the mirror's file this topic is %s)", text, n.Source)
}

// Names gives the names by which to ask the log's own cluster for its topic.
func (l Log) Names() Names {
	return Names{Source: SourceTopic(l.NameOnCluster), Destination: DestinationTopic(l.Topic)}
}

// Listing is all topics of a source, by its own names. They need their keys before anything else can use them.
type Listing struct {
	ClusterID string
	Brokers   []int32
	Topics    map[SourceTopic]Topic
}

// Named gives the listing with each topic under its key. Keys must have all of the topics.
func (l Listing) Named(keys map[SourceTopic]DestinationTopic) Metadata {
	metadata := Metadata{ClusterID: l.ClusterID, Brokers: l.Brokers, Topics: make(map[string]Topic, len(l.Topics))}
	for name, topic := range l.Topics {
		if key := keys[name]; key != topic.Names.Destination {
			topic.Names.Destination, topic.Logs = key, slices.Clone(topic.Logs)
			for i := range topic.Logs {
				topic.Logs[i].Topic = string(key)
			}
		}
		metadata.Topics[topic.Names.Key()] = topic
	}
	return metadata
}

// TopicFilter selects topics by the patterns in a mirror's options, which are written for the source's names.
// The zero TopicFilter selects nothing.
type TopicFilter struct{ patterns pattern.Filter }

// NewTopicFilter compiles RE2 expressions that must match a whole name.
func NewTopicFilter(include, exclude []string) (TopicFilter, error) {
	patterns, err := pattern.NewFilter(include, exclude)
	return TopicFilter{patterns}, err
}

// Match reports whether the topic is included and not excluded.
func (f TopicFilter) Match(topic SourceTopic) bool { return f.patterns.Match(string(topic)) }

// Includes reports whether an include pattern matches the topic, whatever the exclusions say.
func (f TopicFilter) Includes(topic SourceTopic) bool { return f.patterns.Include.Match(string(topic)) }

// Excludes reports whether an exclude pattern matches the topic.
func (f TopicFilter) Excludes(topic SourceTopic) bool { return f.patterns.Exclude.Match(string(topic)) }
