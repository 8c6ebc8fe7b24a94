// Package pattern selects names by lists of regular expressions.
package pattern

import (
	"fmt"
	"regexp"
	"slices"
)

// List matches a name if one of its expressions matches the whole of it. The zero List matches nothing.
type List []*regexp.Regexp

// Compile turns RE2 expressions into a List. A dot matches a line break too, since a group's name can hold one.
func Compile(expressions []string) (List, error) {
	list := make(List, len(expressions))
	for i, expression := range expressions {
		// The expression must compile by itself too, or "a)|(b" would escape the anchors.
		_, err := regexp.Compile(expression)
		if err == nil {
			list[i], err = regexp.Compile(`^(?s:` + expression + `)$`)
		}
		if err != nil {
			return nil, fmt.Errorf("%q is not an RE2 expression (\".*\" matches any text): %w", expression, err)
		}
	}
	return list, nil
}

// Match reports whether any expression matches the whole name.
func (l List) Match(name string) bool {
	return slices.ContainsFunc(l, func(r *regexp.Regexp) bool { return r.MatchString(name) })
}

// Filter selects what Include matches and Exclude does not.
type Filter struct{ Include, Exclude List }

// NewFilter compiles both lists.
func NewFilter(include, exclude []string) (filter Filter, err error) {
	if filter.Include, err = Compile(include); err != nil {
		return Filter{}, err
	}
	filter.Exclude, err = Compile(exclude)
	return filter, err
}

// Match reports whether the filter selects the name.
func (f Filter) Match(name string) bool { return f.Include.Match(name) && !f.Exclude.Match(name) }

// Literals gives the names of the expressions that match only one, and whether all of them are such.
func Literals(expressions []string) (names []string, all bool) {
	for _, expression := range expressions {
		if compiled, err := regexp.Compile(expression); err == nil {
			if name, complete := compiled.LiteralPrefix(); complete {
				names = append(names, name)
			}
		}
	}
	return names, len(names) == len(expressions)
}
