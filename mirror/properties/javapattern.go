package properties

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// javaPatterns turns one of MirrorMaker's filters into RE2 expressions that match the same names. Its errors do not quote the filter.
//
// MirrorMaker puts a "|" in the place of every comma and compiles the whole, so "(a,b)" is valid and a "(?i)" also holds for the items after it.
func javaPatterns(list string) ([]string, error) {
	if len(splitList(list)) == 0 {
		return nil, nil
	}
	joined := strings.Join(lists.Map(strings.Split(list, ","), strings.TrimSpace), "|")
	if construct := readOtherwise(joined); construct != "" {
		return nil, fmt.Errorf("has %s: write the pattern without it", construct)
	}
	if _, err := pattern.Compile([]string{joined}); err != nil {
		cause := syntax.ErrInternalError
		if parsing, ok := errors.AsType[*syntax.Error](err); ok {
			cause = parsing.Code
		}
		return nil, fmt.Errorf("is not an RE2 expression (%s): RE2 has no lookaround, possessive quantifier or atomic group, "+
			"so put what is to be left out in the filter's exclusion. Any text is matched by .*", cause)
	}
	return []string{joined}, nil
}

var (
	// sameEscape matches an escape with braces, or a quotation, that both read alike. Of the classes those are Unicode's categories.
	sameEscape  = regexp.MustCompile(`^\\(?:[pP]\{[A-Z][a-z]?\}|x\{[[:xdigit:]]+\}|Q(?s:.*?)\\E)`)
	otherEscape = regexp.MustCompile(`^\\(?:[0-9vk]|[pP]\{)`)
	repetition  = regexp.MustCompile(`^\{(?:0|[1-9][0-9]*)\}`)
	otherFlag   = regexp.MustCompile(`^\(\?[a-zA-Z-]*(?:U|\)(?:\\Q\\E)*\{)`)
)

// readOtherwise names the first construct that RE2 would accept with another meaning than it has in Java, or gives "".
func readOtherwise(expression string) string {
	inClass := false
	for rest := expression; rest != ""; {
		step := 1
		switch {
		case rest[0] == '\\':
			if same := sameEscape.FindString(rest); same != "" {
				step = len(same)
			} else if strings.HasPrefix(rest, `\Q`) {
				return `a \Q with no \E`
			} else if step = min(2, len(rest)); otherEscape.MatchString(rest) {
				return `a back reference, an octal escape, \v or a named class such as \p{Alpha}, which RE2 lacks or reads otherwise than Java`
			}
		case inClass && (rest[0] == '[' || strings.HasPrefix(rest, "&&")):
			return "a [ or && within a character class, which RE2 reads otherwise than Java"
		case inClass:
			inClass = rest[0] != ']'
		case rest[0] == '[':
			// A "]" that comes first is a member of the class.
			members := strings.TrimPrefix(strings.TrimPrefix(rest[1:], "^"), "]")
			inClass, step = true, len(rest)-len(members)
		case rest[0] == '{' && !repetition.MatchString(rest):
			return "a { that begins no plain count such as {3} (MirrorMaker splits a filter at every comma, that of {1,3} too)"
		case rest[0] == '(' && otherFlag.MatchString(rest):
			return "the flag U or a count after a flag, which RE2 reads otherwise than Java"
		}
		rest = rest[step:]
	}
	return ""
}
