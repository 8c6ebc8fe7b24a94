package properties

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// Warning is about a line that probably does not do what its author meant.
type Warning struct {
	File string
	// Line is 0 if the warning is about a default.
	Line int
	// Key is empty unless it is close to a known key, because any other could be the tail of a password that a line break has cut.
	Key     string
	Message string
}

// String gives the warning as one line that is safe for a terminal.
func (w Warning) String() string {
	switch {
	case w.Line == 0:
		return fmt.Sprintf("%s: %s", w.File, w.Message)
	case w.Key == "":
		return fmt.Sprintf("%s:%d: %s", w.File, w.Line, w.Message)
	}
	return fmt.Sprintf("%s:%d: %+q: %s", w.File, w.Line, w.Key, w.Message)
}

// Warnings lists the likely mistakes in a file that is used for both [File.Cluster] and
// [File.Options]: near misses of known keys, keys that are set twice, and broken continuations.
func (f *File) Warnings() []Warning { return f.warnings(true) }

// ClientWarnings is [File.Warnings] for a file that is used only for [File.Cluster], so that a mirror's key in it is a mistake too.
func (f *File) ClientWarnings() []Warning { return f.warnings(false) }

func (f *File) warnings(forMirror bool) (warnings []Warning) {
	content := f.document()
	for _, e := range content.entries {
		warn := func(key, message string) {
			if message != "" {
				warnings = append(warnings, Warning{f.name, e.line, key, message})
			}
		}
		key, known := e.key, slices.Contains(knownKeys, e.key)
		meant := key
		if !known {
			key, meant = "", content.meantKey(e.key)
		}
		switch {
		case !forMirror && isMirrorKey(meant) && !slices.Contains(alsoClientKeys, meant):
			warn(e.key, "ignoring a key that belongs in the mirror's file, as "+meant)
		case content.winnerOver(key) != "":
			warn(key, "ignoring a key of librdkafka's, since "+content.winnerOver(key)+" is set")
		case known:
			warn(key, valueMistake(e, content.byKey[key]))
		case meant != "":
			warn(e.key, "ignoring an unknown key: did you mean "+meant+"?")
		case forMirror && mirrorPrefix.MatchString(e.key):
			warn("", "ignoring an unknown key that begins like one of the mirror's")
		}
		warn(key, continuationMistake(e))
	}
	return warnings
}

// alsoClientKeys are the mirror's keys that Kafka's clients have too.
var alsoClientKeys = []string{"buffer.memory", "session.timeout.ms"}

var (
	mirrorPrefix = regexp.MustCompile(`^(mirror|topics?|groups|acls|quotas|schemas|metadata\.refresh|log\.start|destructive|replication|padding|divergence|destination|admin|throttled|position)\.`)
	// decoration matches quotes and trailing comments. Other formats strip them, but here they stay in a pattern, which then matches nothing.
	decoration = regexp.MustCompile(`\s#|^["'“‘].*["'”’]$`)
)

const decorationHint = "quotes around a value, and a # comment after it, are part of the value"

func isMirrorKey(name string) bool {
	return slices.Contains(registryKeys, name) || slices.ContainsFunc(mirrorKeys, func(key mirrorKey) bool { return key.Name == name })
}

func valueMistake(e, last entry) string {
	switch {
	case trim(e.value) != trim(last.value):
		return fmt.Sprintf("ignoring a value that line %d replaces", last.line)
	case isMirrorKey(e.key) && decoration.MatchString(trim(e.value)):
		return decorationHint
	}
	return ""
}

// swallowed describes a known key that a stray backslash has joined to the value above it, or gives "".
// Such a key has no effect, and its value, which may be a secret, becomes part of the other.
func swallowed(e entry) string {
	for i, part := range e.parts[1:] {
		key, _, _ := strings.Cut(strings.ReplaceAll(part, ":", "="), "=")
		key = trim(key)
		// A login module has options that are named like the ssl keys.
		loginOption := e.key == "sasl.jaas.config" && strings.HasPrefix(key, "ssl.")
		if slices.Contains(knownKeys, key) && !loginOption {
			return fmt.Sprintf("the value swallows %s on line %d: remove the backslash before that line", key, e.line+i+1)
		}
	}
	return ""
}

func continuationMistake(e entry) string {
	if mistake := swallowed(e); mistake != "" {
		return mistake
	}
	if endsInEscape(strings.TrimRight(e.parts[len(e.parts)-1], blanks)) {
		return fmt.Sprintf("the value ends on line %d, because a space follows the backslash: remove the space", e.line+len(e.parts)-1)
	}
	return ""
}

// otherSpellings has the names that MirrorMaker and Kafka's tools give to our keys.
var otherSpellings = map[string]string{
	"broker.list":               "bootstrap.servers",
	"topics":                    "topics.include",
	"topics.whitelist":          "topics.include",
	"topics.blacklist":          "topics.exclude",
	"groups":                    "groups.include",
	"groups.blacklist":          "groups.exclude",
	"config.properties.exclude": "topic.properties.exclude",
}

// scope matches the prefixes that other programs put before a key, such as "spring.kafka.".
var scope = regexp.MustCompile(`(?i)^((mirror|source|cluster|consumer|producer|admin|spring|kafka|properties)[._-])+`)

// knownKeys lists every key that is read.
var (
	nearestKnown = nearestOf(knownKeys)
	knownKeys    = slices.Concat(clientKeys, registryKeys, lists.Map(mirrorKeys, func(key mirrorKey) string { return key.Name }))
)

// meantKey gives the known key of which a key is a near miss, or "".
func (d document) meantKey(key string) string {
	if meant := nearestKey(key); meant != "" {
		return meant
	}
	// A Connect worker's file rightly repeats its client keys after "producer." and the like.
	meant := nearestKey(scope.ReplaceAllString(key, ""))
	if _, set := d.byKey[meant]; set && !isMirrorKey(meant) {
		return ""
	}
	return meant
}

func nearestKey(key string) string {
	if meant, known := otherSpellings[key]; known {
		return meant
	}
	return nearestKnown(key)
}

// nearestOf makes a function that gives the one of keys of which a key is a near miss, or "". Case and punctuation do not count.
func nearestOf(keys []string) func(key string) string {
	bareKeys := lists.Map(keys, bare)
	return func(key string) (nearest string) {
		typed := bare(key)
		// A near miss is one edit away, or two in a key of ten letters or more. Swapping two letters takes two edits.
		least := 2
		if len(typed) >= 10 {
			least = 3
		}
		for i, candidate := range bareKeys {
			if max(len(typed)-len(candidate), len(candidate)-len(typed)) >= least || len(key) > 2*len(keys[i]) {
				continue
			}
			if distance := levenshtein.ComputeDistance(typed, candidate); distance < least {
				nearest, least = keys[i], distance
			}
		}
		return nearest
	}
}

func bare(key string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, key)
}
