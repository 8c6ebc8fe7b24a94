package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
)

const maxFileBytes = 1 << 20

// settings is the content of a .properties file. Errors about it name the file
// and the key but not the value, since a stray backslash can put a password into any value.
type settings struct {
	path   string
	values map[string]string
}

func (s settings) refuse(key, format string, args ...any) error {
	return usagef("%s: %s %s", s.path, key, fmt.Sprintf(format, args...))
}

// readSettings gives empty settings for an empty path.
func readSettings(path string) (settings, error) {
	if path == "" {
		return settings{}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return settings{}, usageError{err}
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return settings{}, usageError{err}
	}
	return parseSettings(path, content)
}

func parseSettings(path string, content []byte) (settings, error) {
	if len(content) > maxFileBytes {
		return settings{}, usagef("%s is over 1 MiB, too large for a .properties file", path)
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return settings{}, usagef("%s is not text in UTF-8 or ISO 8859-1", path)
	}
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	// The parser does not continue a line that ends in a backslash and CRLF.
	content = bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	if !utf8.Valid(content) {
		loader.Encoding = properties.ISO_8859_1
	}
	parsed, err := loader.LoadBytes(content)
	if err != nil {
		// The parser's own message can quote the file.
		return settings{}, usagef(`%s is not a .properties file: look for a line with no key, a bad \u escape or a backslash at the very end`, path)
	}
	values := parsed.Map()
	for key, value := range values {
		values[key] = strings.TrimSpace(value)
	}
	return settings{path: path, values: values}, nil
}
