package properties

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/mirror"
)

const (
	clustersKey   = "clusters"
	enabledKey    = "enabled"
	heartbeatsKey = "emit.heartbeats.enabled"
	providersKey  = "config.providers"

	// maxClusters bounds the pairs of clusters that are looked up.
	maxClusters = 200
)

// makerFile is a file of MirrorMaker's. A key in it holds for all flows, for a cluster ("A.key") or for a flow ("A->B.key").
type makerFile struct {
	*File
	aliases []string
	entries []entry
	// exact has the last entry of each key, and folded the same by the key in small letters. That is empty if two aliases differ only in case.
	exact, folded map[string]entry
	// providers has the entries that declare config providers.
	providers []entry
	// found has, by line, the key under which an entry was looked up. An entry that is not in it has no effect.
	found map[int]string
}

var (
	legalAlias = regexp.MustCompile(`^[\pL\pN_.-]+$`)
	// spacedArrow matches "A -> B.topics", of which Java takes only "A" for the key.
	spacedArrow = regexp.MustCompile(`^([\pL\pN_.-]+?)[ \t]*->[ \t]*`)
)

func readMakerFile(f *File) (*makerFile, error) {
	m := &makerFile{File: f, exact: make(map[string]entry), folded: make(map[string]entry), found: make(map[int]string)}
	for _, e := range f.document().entries {
		if line := strings.Join(e.parts, ""); spacedArrow.MatchString(line) {
			if key, value, err := parseEntry(spacedArrow.ReplaceAllString(line, "$1->")); err == nil {
				e.key, e.value = key, value
			}
		}
		m.entries, m.exact[e.key], m.folded[strings.ToLower(e.key)] = append(m.entries, e), e, e
	}
	m.declareProviders("")
	if err := m.readAliases(); err != nil {
		return nil, err
	}
	return m, m.refuseSwallowedKeys()
}

func (m *makerFile) readAliases() error {
	view := m.view([]string{clustersKey}, "")
	list, set, err := view.Lookup(clustersKey)
	m.aliases = slices.Compact(slices.Sorted(slices.Values(splitList(list))))
	switch _, connector := m.folded["source.cluster.bootstrap.servers"]; {
	case err != nil:
		return err
	case !set && connector:
		return view.refuse(clustersKey, "is not set, and this looks like a connector's config: name the two aliases in clusters, "+
			"write each in place of source.cluster or target.cluster before its client keys, and add A->B.enabled=true")
	case !set:
		return view.refuse(clustersKey, "is not set, so this is not the file of MirrorMaker 2's dedicated mode")
	case len(m.aliases) < 2 || len(m.aliases) > maxClusters || slices.ContainsFunc(m.aliases, func(alias string) bool { return !legalAlias.MatchString(alias) }):
		return view.refuse(clustersKey, "must be a comma list of 2 to %d aliases, each of letters, digits, '.', '_' and '-'", maxClusters)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(lists.Map(m.aliases, strings.ToLower)))); len(distinct) < len(m.aliases) {
		clear(m.folded)
	}
	return nil
}

var assignment = regexp.MustCompile(`^([\pL\pN_.>-]+)[ \t]*=`)

// refuseSwallowedKeys finds a key that a stray backslash has joined to the value above it. The key could be a filter,
// and its value a secret that would end up in a pattern, which status shows.
func (m *makerFile) refuseSwallowedKeys() error {
	for _, e := range m.entries {
		for i, part := range e.parts[1:] {
			key := assignment.FindStringSubmatch(part)
			// A list of renames has arrows too, but no "=".
			if key == nil {
				continue
			}
			if scope, rest := m.split(key[1]); scope != "" || slices.Contains(flowKeys, rest) || isMirrorKey(rest) {
				return fmt.Errorf("%w: %s:%d: the value swallows the key on line %d: remove the backslash before that line", mirror.ErrInvalid, m.name, e.line, e.line+i+1)
			}
		}
	}
	return nil
}

// split takes the prefix of a cluster or a flow off a key, and gives it as the aliases are spelt in clusters.
// Aliases may hold dots, so the longest one wins.
func (m *makerFile) split(key string) (scope, rest string) {
	source, after, inFlow := strings.Cut(key, "->")
	if !inFlow {
		return m.cutAlias(key)
	}
	from, extra := m.cutAlias(source + ".")
	to, rest := m.cutAlias(after)
	if from == "" || extra != "" || to == "" {
		return "", key
	}
	return strings.TrimSuffix(from, ".") + "->" + to, rest
}

func (m *makerFile) cutAlias(key string) (scope, rest string) {
	for _, alias := range m.aliases {
		if n := len(alias); n >= len(scope) && n < len(key) && key[n] == '.' && (key[:n] == alias || len(m.folded) > 0 && strings.EqualFold(key[:n], alias)) {
			scope = alias + "."
		}
	}
	return scope, key[len(scope):]
}

// find looks a key up after each of the prefixes, of which the first wins.
func (m *makerFile) find(key string, prefixes ...string) (winner entry, set bool) {
	for _, prefix := range prefixes {
		e, has := m.exact[prefix+key]
		if !has {
			e, has = m.folded[strings.ToLower(prefix+key)]
		}
		if !has {
			continue
		}
		if m.found[e.line] = prefix + key; !set {
			e.key, e.written = key, e.key
			winner, set = e, true
		}
	}
	return winner, set
}

// view gives a file that has each of the keys as [makerFile.find] finds it, with no prefix. Its messages name the keys as they are written.
func (m *makerFile) view(keys []string, prefixes ...string) *File {
	var entries []entry
	for _, key := range keys {
		if e, set := m.find(key, prefixes...); set {
			entries = append(entries, e)
		}
	}
	empty := *m.File
	empty.content = nil
	return empty.with(slices.Concat(m.providers, entries)...)
}

// with gives a copy of the file in which the entries replace those of the same keys.
func (f *File) with(entries ...entry) *File {
	content := document{byKey: make(map[string]entry)}
	for _, e := range slices.Concat(f.document().entries, entries) {
		content.add(e)
	}
	extended := *f
	extended.content = func() document { return content }
	return &extended
}

// declareProviders adds the config providers of one scope. Those that are declared already win.
func (m *makerFile) declareProviders(scope string) {
	var declared []entry
	for _, e := range m.entries {
		if own, rest := m.split(e.key); own == scope && strings.HasPrefix(strings.ToLower(rest), providersKey) {
			m.found[e.line] = e.key
			// A reference spells the provider's alias as the key does, or else in small letters.
			for _, e.key = range []string{strings.ToLower(rest), providersKey + rest[len(providersKey):]} {
				declared = append(declared, e)
			}
		}
	}
	m.providers = append(declared, m.providers...)
}

// enabled gives the flows that MirrorMaker copies.
func (m *makerFile) enabled() (flows []direction, _ error) {
	for _, source := range m.aliases {
		for _, target := range m.aliases {
			d := direction{source, target}
			if _, set := m.find(enabledKey, d.prefix(), ""); !set || source == target {
				continue
			}
			view := m.view([]string{enabledKey, heartbeatsKey}, d.prefix(), "")
			on, err := view.boolean(enabledKey, false)
			// A bare "enabled=true" reaches only the flows that get a worker, which otherwise they have for their heartbeats.
			if _, own := m.find(enabledKey, d.prefix()); on && !own {
				on, err = view.boolean(heartbeatsKey, true)
			}
			if err != nil {
				return nil, err
			}
			if on {
				flows = append(flows, d)
			}
		}
	}
	return flows, nil
}

func (f *File) boolean(key string, otherwise bool) (bool, error) {
	value, set, err := f.Lookup(key)
	switch {
	case err != nil || !set:
		return otherwise, err
	case !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false"):
		return otherwise, f.refuse(key, "must be true or false")
	}
	return strings.EqualFold(value, "true"), nil
}
