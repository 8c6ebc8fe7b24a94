package properties

import (
	"regexp"
	"slices"
	"strings"
)

func splitList(list string) []string { return tidy(strings.Split(list, ",")) }

func tidy(items []string) []string {
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

// SplitPatterns splits a comma list of expressions, as in topics.include,
// but not at the commas of "a{1,3}", "[,]" or "\,". It drops empty ones.
func SplitPatterns(list string) []string {
	var patterns []string
	var closer byte
	start := 0
	for i := 0; i < len(list); i++ {
		switch char := list[i]; {
		case char == '\\':
			i++
		case closer != 0:
			if char == closer {
				closer = 0
			}
		case char == '[':
			closer = ']'
		case char == '{':
			closer = '}'
		case char == ',':
			patterns, start = append(patterns, list[start:i]), i+1
		}
	}
	return tidy(append(patterns, list[start:]))
}

var nextPrincipal = regexp.MustCompile(`[,;]\s*(\w+:)`)

// splitPrincipals splits only before a type such as "User:", since a certificate's name has commas of its own.
func splitPrincipals(list string) (names []string) {
	for name := range strings.Lines(nextPrincipal.ReplaceAllString(list, "\n$1")) {
		if name = strings.Trim(name, " \t\n,;"); name != "" {
			names = append(names, name)
		}
	}
	return names
}
