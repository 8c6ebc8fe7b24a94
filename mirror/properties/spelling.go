package properties

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// otherSpellings has the names that librdkafka, MirrorMaker and Kafka's tools give to our keys.
var otherSpellings = map[string]string{
	"metadata.broker.list":                "bootstrap.servers",
	"broker.list":                         "bootstrap.servers",
	"sasl.username":                       "sasl.jaas.config",
	"sasl.password":                       "sasl.jaas.config",
	"sasl.oauthbearer.client.id":          "sasl.jaas.config",
	"sasl.oauthbearer.client.secret":      "sasl.jaas.config",
	"ssl.ca.location":                     "ssl.truststore.location",
	"ssl.ca.pem":                          "ssl.truststore.certificates",
	"ssl.certificate.location":            "ssl.keystore.location",
	"ssl.certificate.pem":                 "ssl.keystore.certificate.chain",
	"ssl.key.location":                    "ssl.keystore.location",
	"ssl.key.pem":                         "ssl.keystore.key",
	"enable.ssl.certificate.verification": "ssl.truststore.location",
	"topics":                              "topics.include",
	"topics.whitelist":                    "topics.include",
	"topics.blacklist":                    "topics.exclude",
	"groups":                              "groups.include",
	"groups.blacklist":                    "groups.exclude",
	"config.properties.exclude":           "topic.properties.exclude",
}

// scope is what other programs put before a key.
var scope = regexp.MustCompile(`(?i)^((mirror|source|cluster|consumer|producer|admin|spring|kafka|properties)[._-])+`)

// vocabulary has the keys that are read, and the same without case and punctuation.
type vocabulary struct{ keys, bare []string }

func newVocabulary() vocabulary {
	v := vocabulary{keys: clientKeys()}
	for _, key := range mirrorKeys {
		v.keys = append(v.keys, key.Name)
	}
	for _, key := range v.keys {
		v.bare = append(v.bare, bare(key))
	}
	return v
}

// meant gives the key of which an unknown one is a near miss, if any.
func (v vocabulary) meant(key string, content document) string {
	if meant := v.nearest(key); meant != "" {
		return meant
	}
	unscoped := scope.ReplaceAllString(key, "")
	if unscoped == key {
		return ""
	}
	// A Connect worker's file rightly repeats its client keys after "producer." and the like.
	meant := v.nearest(unscoped)
	if _, set := content.byKey[meant]; set && !isMirrorKey(meant) {
		return ""
	}
	return meant
}

func (v vocabulary) nearest(key string) (nearest string) {
	if meant, known := otherSpellings[key]; known {
		return meant
	}
	typed := bare(key)
	// One slip is allowed in a short key, and two, which is also one swap, in a longer one.
	least := 2
	if len(typed) >= 10 {
		least = 3
	}
	for i, candidate := range v.bare {
		if max(len(typed)-len(candidate), len(candidate)-len(typed)) >= least || len(key) > 2*len(v.keys[i]) {
			continue
		}
		if distance := levenshtein.ComputeDistance(typed, candidate); distance < least {
			nearest, least = v.keys[i], distance
		}
	}
	return nearest
}

func bare(key string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, key)
}
