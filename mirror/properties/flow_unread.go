package properties

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// role matches what may stand between the prefix of a cluster or a flow and a client's key.
	role = regexp.MustCompile(`(?i)^((source|target)\.)?((cluster|consumer|producer|admin)\.(override\.)?)?`)
	// tuning matches the keys of MirrorMaker, Connect and their clients. Any other could be the tail of a broken password, and is not shown.
	tuning = regexp.MustCompile(`(?i)^(acks|name|listeners|retries|predicates|(` +
		`admin|auto|batch|buffer|checkpoints?|client|compression|config|connect|connections|connector|consumer|dedicated|delivery|emit|enable|errors|exactly|fetch|` +
		`group|groups|header|heartbeats?|internal|isolation|key|linger|max|metadata|metrics?|offset|offset-syncs|offsets|plugin|predicates|producer|rebalance|receive|reconnect|` +
		`refresh|replication|request|rest|retry|sasl|scheduled|security|send|session|socket|source|ssl|status|sync|target|tasks?|topics?|transaction|transforms|value|worker|add` +
		`)(\.[a-z-]+)+)$`)

	nearestFlowKey = nearestOf(slices.Concat(flowKeys, consumerKeys, slices.DeleteFunc(slices.Clone(knownKeys), func(key string) bool {
		return slices.Contains(alsoClientKeys, key) || slices.Contains(librdkafkaKeys, key)
	})))
)

// accountForLines warns of the lines that look like mistakes, and lists the rest of those that were not read.
// It leaves out the lines of other flows and clusters.
func (t *translation) accountForLines() {
	d := t.direction
	for _, e := range t.file.entries {
		scope, rest := t.file.split(e.key)
		if scope != "" && scope != d.prefix() && scope != d.source+"." && scope != d.target+"." {
			continue
		}
		key, message := t.judge(e, scope, rest)
		if broken := continuationMistake(e); broken != "" {
			t.warnings = append(t.warnings, Warning{t.file.name, e.line, key, broken})
		}
		if _, read := t.file.found[e.line]; message != "" {
			t.warnings = append(t.warnings, Warning{t.file.name, e.line, key, message})
		} else if !read && !t.file.repeats(e) {
			e.written = key
			t.ignore(e)
		}
	}
	slices.SortStableFunc(t.ignored, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
}

func (t *translation) ignore(e entry) {
	t.ignored = append(t.ignored, Warning{t.file.name, e.line, e.written, "ignoring a key that has no effect on this mirror"})
}

// replacement gives the other entry of the same key that is read in an entry's place, if there is one.
func (m *makerFile) replacement(e entry) (_ entry, replaced bool) {
	scope, rest := m.split(e.key)
	for _, other := range []entry{m.exact[e.key], m.exact[scope+strings.ToLower(rest)], m.folded[strings.ToLower(e.key)]} {
		if _, read := m.found[other.line]; read && other.line != e.line {
			return other, true
		}
	}
	return entry{}, false
}

func (m *makerFile) repeats(e entry) bool {
	_, replaced := m.replacement(e)
	return replaced
}

// judge gives an entry's key if it is safe to show, and what is wrong with the entry, if anything.
func (t *translation) judge(e entry, scope, rest string) (key, message string) {
	if wanted, read := t.file.found[e.line]; read {
		switch {
		case strings.HasPrefix(strings.ToLower(rest), providersKey):
			return "", ""
		case wanted != e.key || t.file.document().byKey[e.key].line != e.line:
			message = "reading this as " + wanted + ", though MirrorMaker ignores it for its letter case or spacing"
		case !slices.Contains(javaClientKeys, role.ReplaceAllString(rest, "")) && decoration.MatchString(trim(e.value)):
			message = decorationHint
		}
		return e.key, message
	}
	if last, replaced := t.file.replacement(e); replaced {
		if trim(last.value) != trim(e.value) {
			message = fmt.Sprintf("ignoring a value that line %d replaces", last.line)
		}
		return e.key, message
	}
	if strings.Contains(e.key, "->") && scope == "" {
		return "", "ignoring a flow with an alias that is not in clusters, as MirrorMaker does"
	}
	name := role.ReplaceAllString(rest, "")
	if meant := nearestFlowKey(name); meant != "" || name == "topics.whitelist" {
		return e.key, t.misplaced(e, scope, name, cmp.Or(counterparts[meant], meant, "topics"))
	}
	if tuning.MatchString(rest) {
		return e.key, ""
	}
	return "", ""
}

// misplaced words the warning for a key that is misspelt, or that stands where it does not reach the copy.
func (t *translation) misplaced(e entry, scope, name, meant string) string {
	d, where := t.direction, t.direction.prefix()
	ofTarget := scope == d.target+"." || scope == d.prefix() && strings.HasPrefix(strings.ToLower(e.key[len(scope):]), "target.")
	switch isClients := slices.Contains(javaClientKeys, meant); {
	case isClients && name == meant:
		for _, client := range []*File{t.source, t.destination} {
			if used, set := client.document().byKey[name]; set && trim(used.value) == trim(e.value) {
				return ""
			}
		}
		return "ignoring a value for one of MirrorMaker's other clients: the mirror has one for each cluster, with the keys of the source's consumer or the destination's producer"
	case isClients:
		where = scope
	case slices.Contains(consumerKeys, meant) && ofTarget, slices.Contains(converterKeys, meant) && name == meant:
		// It is meant for the opposite flow.
		return ""
	case slices.Contains(consumerKeys, meant):
		where = d.source + ".consumer."
	}
	return "ignoring a key that MirrorMaker does not read either: did you mean " + where + meant + "?"
}
