package credentials

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// jaasEntry is the login module of sasl.jaas.config.
type jaasEntry struct {
	module  string
	options map[string]string
}

// jaasToken is a word or a quoted string, or else one sign such as = or ;.
type jaasToken struct {
	text string
	sign bool
}

var (
	// jaasLexeme follows Java's StreamTokenizer as Kafka sets it up: any slash outside quotes starts a comment, and a line
	// break ends a quoted string. It takes some unquoted words that Kafka 4.4 refuses.
	jaasLexeme = regexp.MustCompile(`(?s)[\x00- ]+|/\*.*?(?:\*/|\z)|/.?[^\r\n]*` +
		`|"((?:[^"\\\r\n]|\\.)*)"?|'((?:[^'\\\r\n]|\\.)*)'?|([^\x00- ;=/"'\x{81}-\x{9f}]+)|(.)`)
	jaasEscape = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)

	errSecondModule = errors.New("must hold one login module and nothing after its semicolon")
	errJAAS         = errors.New(`must have the form MODULE required name="value" ...; with a semicolon at the end; ` +
		`in a properties file, write a quote inside a value as \\" and a backslash as \\\\`)
)

func tokenizeJAAS(text string) (tokens []jaasToken) {
	for _, match := range jaasLexeme.FindAllStringSubmatch(text, -1) {
		switch lexeme, word, sign := match[0], match[3], match[4]; {
		case lexeme[0] == '"' || lexeme[0] == '\'':
			tokens = append(tokens, jaasToken{text: jaasEscape.ReplaceAllStringFunc(match[1]+match[2], unescapeJAAS)})
		case word != "" || sign != "":
			tokens = append(tokens, jaasToken{text: lexeme, sign: sign != ""})
		}
	}
	return tokens
}

func unescapeJAAS(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}

// noBreakSpace comes with an entry that was copied from a web page. Java takes it for a letter.
const noBreakSpace = "\u00a0"

// parseJAAS takes a no-break space outside quotes for a space, unless the entry makes sense with it in a value.
func parseJAAS(text string) (jaasEntry, error) {
	entry, err := parseJAASTokens(tokenizeJAAS(text))
	if names := entry.module + strings.Join(slices.Collect(maps.Keys(entry.options)), ""); err == nil && !strings.Contains(names, noBreakSpace) {
		return entry, nil
	}
	return parseJAASTokens(tokenizeJAAS(jaasLexeme.ReplaceAllStringFunc(text, func(lexeme string) string {
		if lexeme[0] == '"' || lexeme[0] == '\'' {
			return lexeme
		}
		return strings.ReplaceAll(lexeme, noBreakSpace, " ")
	})))
}

func parseJAASTokens(tokens []jaasToken) (jaasEntry, error) {
	if len(tokens) < 3 || tokens[0].sign || !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(tokens[1].text)) {
		return jaasEntry{}, errJAAS
	}
	entry := jaasEntry{module: tokens[0].text, options: make(map[string]string)}
	for tokens = tokens[2:]; len(tokens) >= 3 && !tokens[0].sign && tokens[1] == (jaasToken{"=", true}) && !tokens[2].sign; tokens = tokens[3:] {
		entry.options[tokens[0].text] = tokens[2].text
	}
	if len(tokens) == 0 || tokens[0] != (jaasToken{";", true}) {
		return jaasEntry{}, errJAAS
	}
	if len(tokens) > 1 {
		return jaasEntry{}, errSecondModule
	}
	return entry, nil
}

// jaas gives the options of the login module in sasl.jaas.config. If that key is set, it must name one of modules.
func (r *reader) jaas(modules ...string) map[string]string {
	text := r.get(keyJAAS)
	if text == "" {
		return nil
	}
	entry, err := parseJAAS(text)
	if err != nil {
		r.refuse(keyJAAS, "%v", err)
	} else if !slices.ContainsFunc(modules, func(module string) bool { return strings.HasSuffix(entry.module, "."+module) }) {
		r.refuse(keyJAAS, "must name %s for this sasl.mechanism", strings.Join(modules, " or "))
	}
	return entry.options
}

// moduleOptions are a login module's options by their names in lower case. Java overlooks an option in another
// letter case, and may then log in as somebody else, which is never what the file's author meant.
type moduleOptions map[string]string

func (r *reader) moduleOptions(module string) moduleOptions {
	options := make(moduleOptions)
	for name, value := range r.jaas(module) {
		name, value = strings.ToLower(name), strings.TrimSpace(value)
		if other, twice := options[name]; twice && other != value {
			r.refuse(keyJAAS, "has an option twice, in different letter case: remove one")
		}
		options[name] = value
	}
	return options
}

func (o moduleOptions) get(name string) string { return o[strings.ToLower(name)] }
