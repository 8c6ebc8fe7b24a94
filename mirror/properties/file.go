package properties

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/clustermirror/clustermirror/mirror"
)

// File is the content of a .properties file. It is safe for concurrent use,
// and prints as its name. The zero File has no keys.
type File struct {
	name   string
	logger *slog.Logger
	logins []Login
	// scope is what a message puts before a key that is not set, such as "A." for a cluster of MirrorMaker's file.
	scope string
	// content is a function so that no printer can reach the secrets by reflection.
	content func() document
}

// Option configures [Load] and [Parse].
type Option interface{ apply(*File) }

type option func(*File)

func (o option) apply(f *File) { o(f) }

// WithLogger sets where the file's clients log about renewing their credentials. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option { return option(func(f *File) { f.logger = logger }) }

// Load reads the file at path, which may be a pipe. See [Parse].
func Load(path string, options ...Option) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %s %w", mirror.ErrInvalid, path, unreadable(err))
	}
	defer func() { _ = file.Close() }()
	return Parse(path, file, options...)
}

// Parse reads up to 1 MiB in UTF-8, ISO 8859-1, or UTF-16 with a byte order mark.
// It checks only the syntax. The name stands for the file in messages.
func Parse(name string, reader io.Reader, options ...Option) (*File, error) {
	content, err := readDocument(reader)
	if err != nil {
		return nil, fmt.Errorf("%w: %s %w", mirror.ErrInvalid, name, err)
	}
	f := &File{name: name, content: func() document { return content }}
	for _, option := range options {
		if option != nil {
			option.apply(f)
		}
	}
	return f, nil
}

// String gives the file's name.
func (f File) String() string { return f.name }

// LogValue gives the file's name.
func (f File) LogValue() slog.Value { return slog.StringValue(f.name) }

// Lookup gives the value of any key, such as one of the host's own, without the spaces
// around it. It resolves references afresh at each call, so it sees a renewed secret.
func (f *File) Lookup(key string) (value string, set bool, err error) {
	content := f.document()
	found, set := content.byKey[key]
	if !set {
		return "", false, nil
	}
	if value, err = content.resolve(found.value); err != nil {
		return "", true, f.refuse(key, "%w", err)
	}
	if mistake := swallowed(found); mistake != "" {
		return "", true, f.refuse(key, "is broken: %s", mistake)
	}
	// An empty trust store means the system's authorities, and an empty algorithm means no check of host names.
	// A reference to an empty variable or file must not choose either by accident.
	if weakens := strings.HasPrefix(strings.TrimPrefix(strings.TrimPrefix(key, sourceRegistry), destinationRegistry), "ssl.") && !strings.HasSuffix(key, ".password"); weakens && trim(value) == "" && trim(found.value) != "" {
		return "", true, f.refuse(key, "refers to something that is empty")
	}
	return trim(value), true, nil
}

func (f *File) document() document {
	if f.content == nil {
		return document{}
	}
	return f.content()
}

func (f *File) refuse(key, format string, args ...any) error {
	place, name, hint := f.name, f.scope+key, ""
	if found, set := f.document().byKey[key]; set {
		place, name = fmt.Sprintf("%s:%d", f.name, found.line), cmp.Or(found.written, key)
		if decoration.MatchString(trim(found.value)) {
			hint = " (" + decorationHint + ")"
		}
	}
	if place != "" {
		place += ": "
	}
	return fmt.Errorf("%w: %s%s %w%s", mirror.ErrInvalid, place, name, fmt.Errorf(format, args...), hint)
}

// trim is Java's String.trim, which Kafka applies to every value. Unlike strings.TrimSpace, it leaves a no-break space in a password.
func trim(value string) string {
	return strings.TrimFunc(value, func(r rune) bool { return r <= ' ' })
}

// unreadable drops the path from an error, since the path may come from a value, and values can hold secrets.
func unreadable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}
