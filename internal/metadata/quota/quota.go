// Package quota decides which client quotas may follow the source, and lists and changes them. Package setting decides who owns a value.
package quota

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/metadata/setting"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// The types of entity that follow, and the name by which patterns and messages know a default one.
const (
	user, clientID = "user", "client-id"
	defaultName    = "<default>"
)

// part is a user or a client ID. Without a name it stands for each that has no quota of its own.
type part struct {
	kind string
	name *string
}

// Entity is a user, a client ID or a pair of them, such as "client-id=<default>,user=alice".
// Its names are escaped, so that a user who is called "<default>" is not the default one.
type Entity string

func entityOf(parts ...part) Entity {
	spelt := lists.Map(parts, func(p part) string {
		if p.name == nil {
			return p.kind + "=" + defaultName
		}
		return p.kind + "=" + url.PathEscape(*p.name)
	})
	slices.Sort(spelt)
	return Entity(strings.Join(spelt, ","))
}

func (e Entity) parts() []part {
	return lists.Map(strings.Split(string(e), ","), func(spelt string) part {
		kind, escaped, _ := strings.Cut(spelt, "=")
		if name, _ := url.PathUnescape(escaped); escaped != defaultName {
			return part{kind, &name}
		}
		return part{kind: kind}
	})
}

func (p part) shown() string {
	if p.name == nil {
		return defaultName
	}
	return *p.name
}

// String gives words such as "user alice with client-id <default>".
func (e Entity) String() string {
	words := lists.Map(e.parts(), func(p part) string { return p.kind + " " + p.shown() })
	slices.Reverse(words)
	return strings.Join(words, " with ")
}

// SelectedBy reports whether the patterns match the entity's user or its client ID.
func (e Entity) SelectedBy(patterns pattern.List) bool {
	return slices.ContainsFunc(e.parts(), func(p part) bool { return patterns.Match(p.shown()) })
}

// Client is someone whom the copied quotas must spare.
type Client struct {
	// User is empty if it is unknown. Then any user's quota may be this client's.
	User, ClientID string
}

// rank places an entity in Kafka's order of precedence for a client, with 0 for one that is not about that client.
// A name beats a default, which beats no mention, and any match of the user beats any match of the client ID.
func (e Entity) rank(c Client) (rank int) {
	for _, p := range e.parts() {
		own, weight := c.ClientID, 1
		if p.kind == user {
			own, weight = c.User, 3
		}
		switch {
		case p.name == nil:
			rank += weight
		case *p.name == own, p.kind == user && c.User == "":
			rank += 2 * weight
		default:
			return 0
		}
	}
	return rank
}

// WouldBind reports whether a quota of the entity would apply to the client. It would
// not if the destination has that kind of quota for an entity that takes precedence.
func (e Entity) WouldBind(c Client, key string, present map[string]setting.Values) bool {
	rank := e.rank(c)
	if rank == 0 {
		return false
	}
	users := []*string{nil}
	if c.User != "" {
		users = append(users, &c.User)
	}
	candidates := []Entity{entityOf(part{clientID, &c.ClientID})}
	for _, name := range users {
		u := part{user, name}
		candidates = append(candidates, entityOf(u), entityOf(u, part{kind: clientID}), entityOf(u, part{clientID, &c.ClientID}))
	}
	return !slices.ContainsFunc(candidates, func(other Entity) bool {
		_, isSet := present[string(other)][key]
		return isSet && other.rank(c) > rank
	})
}

var shortName = regexp.MustCompile(`(?:^|,)CN=([^,]+)|^([^/@=]+)[/@]`)

// Users gives the names that brokers may have for a principal such as "User:CN=mirror,O=shop". If that is a guess, their
// mapping rules may well shorten it. It gives the empty name for a principal that is unknown.
func Users(principal string, guessed bool) []string {
	_, name, _ := strings.Cut(principal, ":")
	if found := shortName.FindStringSubmatch(name); guessed && found != nil {
		short := found[1] + found[2]
		return lists.Union([]string{name, short, strings.ToLower(short), strings.ToUpper(short)})
	}
	return []string{name}
}
