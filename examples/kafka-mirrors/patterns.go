package main

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// splitPatterns splits a comma list, but not at the commas of "a{1,3}", "[,]" or "\,".
func splitPatterns(list string) []string {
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
			patterns, start = append(patterns, strings.TrimSpace(list[start:i])), i+1
		}
	}
	patterns = append(patterns, strings.TrimSpace(list[start:]))
	return slices.DeleteFunc(patterns, func(pattern string) bool { return pattern == "" })
}

// patternList is the value of --topics. The empty list matches every name.
type patternList struct {
	expressions []string
	compiled    []*regexp.Regexp
}

func (l *patternList) String() string { return strings.Join(l.expressions, ",") }

func (l *patternList) Set(list string) error {
	expressions := splitPatterns(list)
	if len(expressions) == 0 {
		return errors.New("it is empty")
	}
	for _, expression := range expressions {
		compiled, err := regexp.Compile(expression)
		if err != nil {
			return err
		}
		compiled.Longest()
		l.expressions, l.compiled = append(l.expressions, expression), append(l.compiled, compiled)
	}
	return nil
}

func (l *patternList) match(name string) bool {
	return len(l.compiled) == 0 || slices.ContainsFunc(l.compiled, func(r *regexp.Regexp) bool { return r.FindString(name) == name })
}
