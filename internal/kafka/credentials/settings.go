package credentials

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
)

// Settings is one client file. Its methods are called concurrently, for as long as a client lives.
type Settings interface {
	// Lookup gives a key's trimmed value. It resolves references afresh, and its error names the file and the key.
	Lookup(key string) (value string, set bool, err error)
	// Refuse makes an error that names the file and the key.
	Refuse(key, format string, args ...any) error
}

// failure is Refuse for something that a server did. It drops the sentinel that begins Refuse's error,
// because that sentinel tells callers that the file is invalid, and a retry may cure a server's fault.
func failure(s Settings, key, format string, args ...any) error {
	refusal := s.Refuse(key, format, args...)
	text := refusal.Error()
	if wrapper, ok := refusal.(interface{ Unwrap() []error }); ok && len(wrapper.Unwrap()) > 0 {
		text = strings.TrimPrefix(text, wrapper.Unwrap()[0].Error()+": ")
	}
	return errors.New(text)
}

// reader looks several keys up and keeps the first error. An empty value counts as absent.
type reader struct {
	Settings
	err error
}

func (r *reader) get(key string) string {
	value, _, err := r.Lookup(key)
	r.err = cmp.Or(r.err, err)
	return value
}

// keyInUse gives the first of the keys that has a value, or else the first of them all, for a message to name.
func keyInUse(s Settings, keys ...string) string {
	key, _ := firstSet(s, keys)
	return cmp.Or(key, keys[0])
}

func (r *reader) refuse(key, format string, args ...any) {
	r.err = cmp.Or(r.err, r.Refuse(key, format, args...))
}

// class refuses a key that names a Java class, unless this package does what that class does.
func (r *reader) class(key string, builtIn ...string) {
	if value := r.get(key); value != "" && !slices.Contains(builtIn, value) {
		r.refuse(key, "names a Java class that cannot run here; only %s is built in", strings.Join(builtIn, " or "))
	}
}

const maxFileBytes = 1 << 20

var errEmpty = errors.New("it is empty")

// file reads the file that a key points to.
func (r *reader) file(key, path string) string {
	content, err := readFile(path)
	if err != nil {
		r.refuse(key, "names a file that cannot be used: %v", withoutPath(err))
	}
	return string(content)
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func readFile(path string) ([]byte, error) {
	// Opening a pipe could block for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(content) > maxFileBytes:
		return nil, errors.New("it is larger than 1 MiB")
	case len(content) == 0:
		return nil, errEmpty
	}
	return content, nil
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// newRenewable returns a function that gives the current value of a source that may be replaced, such as a key store.
// Each call reads the source, and parses it only if it has changed, since opening a store is slow on purpose.
// Only the first read and parse can fail. After that, a broken source gives the last good value and one warning.
func newRenewable[Source comparable, Value any](s Settings, logger *slog.Logger,
	read func(*reader) Source, parse func(Source) (Value, error),
) (func() Value, error) {
	first := &reader{Settings: s}
	parsed := read(first)
	if first.err != nil {
		return nil, first.err
	}
	lastGood, parseErr := parse(parsed)
	if parseErr != nil {
		return nil, parseErr
	}
	var mutex sync.Mutex
	var warned string
	return func() Value {
		mutex.Lock()
		defer mutex.Unlock()
		r := &reader{Settings: s}
		if source := read(r); r.err == nil && source != parsed {
			value, err := parse(source)
			if parsed, parseErr = source, err; err == nil {
				lastGood = value
			}
		}
		if err := cmp.Or(r.err, parseErr); err == nil {
			warned = ""
		} else if warned != err.Error() {
			warned = err.Error()
			logger.Warn("renewed credentials cannot be used; keeping the last good ones", "error", err)
		}
		return lastGood
	}, nil
}

// unchanged is the parse of a source that needs none.
func unchanged[T any](value T) (T, error) { return value, nil }
