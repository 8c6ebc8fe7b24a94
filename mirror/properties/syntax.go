package properties

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	javaproperties "github.com/magiconair/properties"
)

const blanks = " \t\f"

// document is a parsed file, with its values as Java reads them: not trimmed, and not resolved.
type document struct {
	entries []entry
	// byKey has the last entry of each key, which is the one that counts.
	byKey map[string]entry
}

type entry struct {
	key, value string
	line       int
	// written is the key as the file has it, if that is not key: "A.ssl.key.password" is read as "ssl.key.password".
	written string
	// parts has the text of each line that the entry spans.
	parts []string
}

func readDocument(reader io.Reader) (document, error) {
	content, err := readBounded(reader)
	if err != nil {
		return document{}, err
	}
	text, err := decode(content)
	if err != nil {
		return document{}, err
	}
	parsed := document{byKey: make(map[string]entry)}
	for _, e := range splitEntries(text) {
		if e.key, e.value, err = parseEntry(strings.Join(e.parts, "")); err != nil {
			return document{}, fmt.Errorf("is not a .properties file: line %d %w", e.line, err)
		}
		if e.key != "" {
			parsed.add(e)
		}
	}
	return parsed, nil
}

func (d *document) add(e entry) { d.entries, d.byKey[e.key] = append(d.entries, e), e }

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// splitEntries drops comments and groups continued lines. The library cannot do this part: it keeps no line
// numbers, and unlike Java it continues a line only within a value, and not over CRLF.
func splitEntries(text string) (entries []entry) {
	number, continued := 0, false
	for line := range strings.SplitSeq(lineEnds.Replace(text), "\n") {
		number++
		// Files that were joined with cat have a byte order mark in the middle.
		line = strings.TrimLeft(line, blanks+byteOrderMark)
		if !continued {
			if line == "" || line == `\` || line[0] == '#' || line[0] == '!' {
				continue
			}
			entries = append(entries, entry{line: number})
		}
		_, _, literal := literalEntry(line)
		if continued = endsInEscape(line) && (continued || !literal); continued {
			line = line[:len(line)-1]
		}
		last := &entries[len(entries)-1]
		last.parts = append(last.parts, line)
	}
	return entries
}

func endsInEscape(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

// parseEntry splits one logical line and undoes its escapes. It gives no key for a ruler such as "=====".
func parseEntry(line string) (key, value string, _ error) {
	if key, value, is := literalEntry(line); is {
		return key, value, nil
	}
	if line[0] == '=' || line[0] == ':' {
		if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '*' }) {
			return "", "", errors.New("has a value and no key: join it to its key, or begin it with #")
		}
		return "", "", nil
	}
	loader := javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(joinSurrogates(line)))
	if err != nil {
		// The library's own message can quote the file.
		return "", "", errors.New(`has a \u without four hex digits: write a backslash twice, as in C:\\users`)
	}
	for key, value := range parsed.Map() {
		return key, value, nil
	}
	return "", "", nil
}

// surrogatePair also matches an escaped backslash, so that a "u" after one is not taken for an escape.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates decodes the likes of \uD83D\uDE00, of which the library makes two broken characters.
func joinSurrogates(line string) string {
	return surrogatePair.ReplaceAllStringFunc(line, func(match string) string {
		if match == `\\` {
			return match
		}
		high, _ := strconv.ParseUint(match[2:6], 16, 16)
		low, _ := strconv.ParseUint(match[8:], 16, 16)
		return string(utf16.DecodeRune(rune(high), rune(low)))
	})
}
