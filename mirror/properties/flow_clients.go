package properties

import (
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// javaClientKeys lists the client keys that MirrorMaker's clients have too.
var javaClientKeys = lists.Filter(clientKeys, func(key string) bool { return !slices.Contains(librdkafkaKeys, key) })

// consumerLevels gives the prefixes of a connection's key for the consumer of the source, the strongest first.
// The last two lose although they name the flow, since MirrorMaker has copied the three before them to the first.
func (d direction) consumerLevels() []string {
	return []string{d.prefix() + "source.consumer.", d.source + ".consumer.", d.source + ".", "", d.prefix() + "consumer.", d.prefix() + "source.cluster."}
}

// consumerOnlyLevels is the same for a key that is not about the connection, such as auto.offset.reset.
func (d direction) consumerOnlyLevels() []string {
	return []string{d.prefix() + "source.consumer.", d.source + ".consumer.", d.prefix() + "consumer."}
}

// producerLevels gives the prefixes for the producer to the destination, which is the Connect worker's.
// The last three reach only MirrorMaker's other clients there. The mirror has one for all, so they fill in what is not set.
func (d direction) producerLevels() []string {
	return []string{
		d.prefix() + "producer.override.", d.target + ".producer.", d.target + ".", "",
		d.prefix() + "target.producer.", d.prefix() + "producer.", d.prefix() + "target.cluster.",
	}
}

// clients gives the client keys of both clusters. A flow that is only the way back may have none of its own,
// so it falls back on those of the way there.
func (m *makerFile) clients(d direction, wayBack bool) (source, destination *File) {
	reading, writing := d.consumerLevels(), d.producerLevels()
	if wayBack {
		reading, writing = append(reading, d.opposite().producerLevels()...), append(writing, d.opposite().consumerLevels()...)
	}
	return m.client(d.source, reading), m.client(d.target, writing)
}

func (m *makerFile) client(alias string, levels []string) *File {
	// A misspelt security.protocol is passed on, so that it is refused as in any client's file, and does not mean PLAINTEXT.
	var misspelt []entry
	for _, e := range m.entries {
		scope, rest := m.split(e.key)
		for _, level := range levels {
			key, within := strings.CutPrefix(scope+rest, level)
			// A key that ends in the right spelling is another cluster's, or another client's.
			if within && strings.HasPrefix(level, scope) && !strings.HasSuffix(strings.ToLower(key), protocolKey) && nearestKey(key) == protocolKey {
				e.key = key
				misspelt = append(misspelt, e)
			}
		}
	}
	client := m.view(javaClientKeys, levels...).with(misspelt...)
	client.scope = alias + "."
	return client
}
