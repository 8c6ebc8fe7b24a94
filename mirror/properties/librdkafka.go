package properties

import (
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/kafka/credentials"
)

const brokerListKey = "metadata.broker.list"

// librdkafkaKeys lists the keys that librdkafka and kcat have and Java's client lacks.
var librdkafkaKeys = append([]string{brokerListKey}, credentials.LibrdkafkaKeys()...)

// literalEntry reads a line as kcat does if it has one of those keys: a backslash in a password or a path is just a backslash.
// PEM needs line breaks, which only Java's syntax can write.
func literalEntry(line string) (key, value string, is bool) {
	key, value, is = strings.Cut(line, "=")
	key = trim(key)
	return key, value, is && key != brokerListKey && !strings.HasSuffix(key, ".pem") && slices.Contains(librdkafkaKeys, key)
}

func (d document) has(key string) bool {
	_, set := d.byKey[key]
	return set
}

func (d document) isLibrdkafkas() bool { return slices.ContainsFunc(librdkafkaKeys, d.has) }

// winnerOver gives the key of Java's, if the file has one, that takes the place of one of librdkafka's.
func (d document) winnerOver(key string) string {
	winners := credentials.JavaKeysFor(key)
	if key == brokerListKey {
		winners = []string{bootstrapKey}
	}
	if i := slices.IndexFunc(winners, func(winner string) bool { return trim(d.byKey[winner].value) != "" }); i >= 0 {
		return winners[i]
	}
	return ""
}
