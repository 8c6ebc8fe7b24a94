package lifecycle

import (
	"reflect"
	"time"
)

// fault is a status's text as an error. Only texts are stored, so one that another host has reported has no cause.
type fault struct {
	text  string
	cause error
}

func (f *fault) Error() string { return f.text }

func (f *fault) Unwrap() error { return f.cause }

// Err gives the Failure if there is one, or else the Fault as an error, or else nil. A Failure has its [Cause] on every host. A fault wraps
// the original error only on the host that copies the partition: elsewhere, and in a description from the store, it has just the text.
func (p Progress) Err() error {
	switch {
	case p.Failure != nil:
		return p.Failure
	case p.Fault != "":
		return &fault{p.Fault, p.fault}
	}
	return nil
}

// SetFault is for a pool. It sets Fault to the error's text, and keeps the error for [Progress.Err]. Nil clears both.
func (p *Progress) SetFault(err error) {
	if p.Fault, p.fault = "", err; err == nil {
		return
	}
	// Comparing two Progress values would panic on an error that is, say, a slice.
	if p.Fault = err.Error(); !reflect.ValueOf(err).Comparable() {
		p.fault = &fault{p.Fault, err}
	}
}

// Err gives LastError as an error if the last round has failed, and else nil. It wraps the
// round's own error only on the host that ran the round: elsewhere it has just the text.
func (s SyncStatus) Err() error {
	if s.LastError == "" || !s.LastErrorAt.After(s.LastSuccess) {
		return nil
	}
	return &fault{s.LastError, s.lastError}
}

// SetLastError sets LastError and LastErrorAt, and keeps the error for [SyncStatus.Err]. Nil leaves LastError empty.
func (s *SyncStatus) SetLastError(err error, at time.Time) {
	if s.LastError, s.LastErrorAt, s.lastError = "", at, err; err != nil {
		s.LastError = err.Error()
	}
}
