package mirror

import (
	"errors"
	"slices"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/plumbing/gonames"
)

// WithoutGoNames is for a program whose users know only flags and keys, as those of kafka-mirrors do. By default, an error, remedy, finding or
// reason that names any ends with their names in this package, as in "run --recover [in Go: Admin.Recover for --recover]".
func WithoutGoNames() AdminOption {
	return adminOption{func(c *config) error {
		c.wording.plain = true
		return nil
	}}
}

// wording adds Go names to all that this package hands out. Its methods take pointers, so that a call can defer them on its
// results. They replace slices and failures rather than change them, since the mirror's state may share those.
type wording struct{ plain bool }

func (w wording) text(texts ...*string) {
	for _, text := range texts {
		if !w.plain && *text != "" {
			*text = gonames.Add(*text)
		}
	}
}

func reworded[T any](items []T, reword func(*T)) []T {
	items = slices.Clone(items)
	for i := range items {
		reword(&items[i])
	}
	return items
}

func (w wording) lines(lines []string) []string {
	return reworded(lines, func(line *string) { w.text(line) })
}

func (w wording) skipped(skipped []Skipped) []Skipped {
	return reworded(skipped, func(s *Skipped) { w.text(&s.Reason) })
}

func (w wording) failure(failure *Failure) *Failure {
	if w.plain || failure == nil {
		return failure
	}
	failure = new(*failure)
	failure.Remedy = gonames.Add(failure.Remedy, failure.Detail)
	return failure
}

// err leaves an error that names no flag or key as it is.
func (w wording) err(err *error) {
	if w.plain || *err == nil {
		return
	}
	text := (*err).Error()
	failure, direct := (*err).(*Failure) //nolint:errorlint // A caller may assert this type too, so it must stay.
	switch named, parts := gonames.Add(text), multierr.Errors(*err); {
	case named == text:
	case direct:
		*err = w.failure(failure)
	case len(parts) > 1 && multierr.Combine(parts...).Error() == text:
		*err = multierr.Combine(reworded(parts, w.err)...)
	default:
		*err = &namedError{named, *err}
	}
}

// namedError is an error with Go names in its text, and in any [Failure] that it wraps.
type namedError struct {
	text  string
	cause error
}

func (e *namedError) Error() string { return e.text }

func (e *namedError) Unwrap() error { return e.cause }

func (e *namedError) As(target any) bool {
	failure, wanted := target.(**Failure)
	if !wanted || !errors.As(e.cause, failure) {
		return false
	}
	*failure = wording{}.failure(*failure)
	return true
}

func (w wording) status(s *Status) {
	topic := func(t *TopicStatus) { w.text(&t.Reason, &t.Warning) }
	topic(&s.StateTopic)
	w.text(&s.Fault, &s.Transactions.Reason)
	s.Warnings, s.Topics = w.lines(s.Warnings), reworded(s.Topics, topic)
	// Each status has its own slice of partitions, which is too long to copy for nothing.
	for i := range s.Partitions {
		p := &s.Partitions[i]
		w.text(&p.Fault, &p.WaitingFor)
		p.Failure = w.failure(p.Failure)
	}
	s.Syncs = reworded(s.Syncs, func(sync *SyncStatus) {
		w.text(&sync.LastError)
		sync.Skipped = w.skipped(sync.Skipped)
	})
}

func (w wording) preflight(p *Preflight) {
	finding := func(f *Finding) { w.text(&f.Message) }
	p.Findings = reworded(p.Findings, finding)
	p.Topics = reworded(p.Topics, func(t *TopicCheck) { t.Findings = reworded(t.Findings, finding) })
	p.Choices = reworded(p.Choices, func(c *Choice) {
		if !w.plain {
			// The line must stay fit for a file.
			c.GivesUp = gonames.Add(c.GivesUp, c.Line)
		}
	})
}

func (w wording) report(r *FailoverReport) {
	w.text(&r.Transactions.Reason)
	r.Warnings, r.UnsyncedGroups = w.lines(r.Warnings), w.skipped(r.UnsyncedGroups)
	r.Risks = reworded(r.Risks, func(risk *Risk) { w.text(&risk.Problem, &risk.Remedy) })
	r.Groups = reworded(r.Groups, func(g *GroupReport) { w.text(&g.Ahead) })
	r.Topics = reworded(r.Topics, func(t *TopicReport) {
		w.text(&t.Incomplete, &t.Torn)
		t.Warnings = w.lines(t.Warnings)
	})
}

func (w wording) verification(v *Verification) {
	v.Partitions = reworded(v.Partitions, func(p *PartitionVerification) { w.err(&p.Err) })
}

// event has no case for the events that come from a status.
func (w wording) event(event Event) Event {
	switch e := event.(type) {
	case Diverged:
		e.Failure = w.failure(e.Failure)
		return e
	case SyncFailed:
		w.err(&e.Err)
		return e
	}
	return event
}
