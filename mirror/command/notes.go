package command

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/mirror"
)

// mostVariants is how many different texts of one kind get a line each. With more, the first stands for all.
const mostVariants = 3

// note is something to tell a person about one of many topics, partitions, groups or ACLs.
type note struct {
	// lead begins the line, such as "LOST: ". Notes with different leads are never folded.
	lead string
	// subject is what the note is about, such as "orders-3", and topic is that subject's topic. Both may be empty.
	subject, topic string
	text           string
	// namesSubject is set if the text begins with the subject already.
	namesSubject bool
}

// word matches a quoted name, or a run of the characters that topic names and numbers have.
var word = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[\w-]+(?:\.[\w-]+)*`)

// kind is the note with its topic, quoted names and figures masked, so that "lost 3 of orders" and "lost 5 of users" are one kind.
func (n note) kind() string {
	return n.lead + word.ReplaceAllStringFunc(n.text, func(word string) string {
		if word == n.topic || strings.ContainsAny(word, `"0123456789`) {
			return "#"
		}
		return word
	})
}

// fold gives one line for the notes that have the same text, and one for many that differ only in names and figures.
func fold(notes []note) (lines []string) {
	for _, kind := range groupBy(notes, note.kind) {
		variants := groupBy(kind, func(n note) string { return n.text })
		if len(variants) <= mostVariants {
			lines = append(lines, mapped(variants, lineOf)...)
			continue
		}
		rest := kind[1:]
		others := cmp.Or(subjectsOf(rest), fmt.Sprintf("%d more", len(rest)))
		lines = append(lines, fmt.Sprintf("%s. Likewise %s.", strings.TrimSuffix(lineOf(kind[:1]), "."), others))
	}
	return lines
}

// lineOf gives one line for notes with the same lead and text.
func lineOf(same []note) string {
	first := same[0]
	text := cmp.Or(first.text, "no reason was given")
	if subjects := subjectsOf(same); subjects != "" && !first.namesSubject {
		return first.lead + subjects + ": " + text
	}
	return first.lead + text
}

func subjectsOf(notes []note) string {
	subjects := mapped(groupBy(notes, func(n note) string { return n.subject }), func(same []note) string { return same[0].subject })
	return some(slices.DeleteFunc(subjects, func(subject string) bool { return subject == "" }))
}

// groupBy groups notes by a key, in the order in which the keys first appear.
func groupBy(notes []note, keyOf func(note) string) (groups [][]note) {
	places := make(map[string]int)
	for _, n := range notes {
		key := keyOf(n)
		if _, seen := places[key]; !seen {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], n)
	}
	return groups
}

// foldedError is an error's text, with its failures folded as notes are. Each repeats its remedy, so a few would fill a screen.
func foldedError(err error) string {
	failures := failuresIn(err)
	if len(failures) <= mostVariants {
		return err.Error()
	}
	notes := mapped(failures, func(f *mirror.Failure) note {
		subject := f.Topic
		if f.Partition >= 0 {
			subject = mirror.TopicPartition{Topic: f.Topic, Partition: f.Partition}.String()
		}
		return note{subject: subject, topic: f.Topic, text: f.Error(), namesSubject: true}
	})
	whole := strings.Join(mapped(failures, (*mirror.Failure).Error), "; ")
	return strings.Replace(err.Error(), whole, strings.Join(fold(notes), "; "), 1)
}

// failuresIn gives all the failures that an error wraps, where errors.As would give the first.
func failuresIn(err error) []*mirror.Failure {
	switch err := err.(type) { //nolint:errorlint // This is the walk through the wrapped errors.
	case *mirror.Failure:
		return []*mirror.Failure{err}
	case interface{ Unwrap() error }:
		return failuresIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		return slices.Concat(mapped(err.Unwrap(), failuresIn)...)
	}
	return nil
}

// printNotes writes the folded notes to stderr.
func (o output) printNotes(notes []note) { o.noteLines(fold(notes)) }
