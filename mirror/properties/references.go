package properties

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// reference is ${PROVIDER:NAME} or ${PROVIDER:PATH:NAME}.
var reference = regexp.MustCompile(`\$\{([^:}]*):(?:([^:}]*):)?([^}]*)\}`)

// provider is one of Kafka's config providers, with the limits that the file sets for it.
type provider struct {
	class                      string
	allowedNames, allowedPaths string
}

const (
	envClass       = "EnvVarConfigProvider"
	fileClass      = "FileConfigProvider"
	directoryClass = "DirectoryConfigProvider"
)

// provider looks up the alias with which a reference begins. The aliases env, file and directory need no declaration.
func (d document) provider(alias string) (_ provider, known bool) {
	setting := func(name string) string { return trim(d.byKey["config.providers."+alias+"."+name].value) }
	class := setting("class")
	builtIn := map[string]string{"env": envClass, "file": fileClass, "directory": directoryClass}
	class = cmp.Or(class[strings.LastIndexByte(class, '.')+1:], builtIn[alias])
	known = class != "" || slices.Contains(splitList(d.byKey["config.providers"].value), alias)
	return provider{class, setting("param.allowlist.pattern"), setting("param.allowed.paths")}, known
}

// resolve replaces the references in a value, but none in the text that replaces them.
// A ${...} that names no provider stays as it is, since a password may contain "${".
func (d document) resolve(value string) (string, error) {
	var resolved strings.Builder
	done, count := 0, 0
	for _, at := range reference.FindAllStringSubmatchIndex(value, -1) {
		source, known := d.provider(value[at[2]:at[3]])
		if !known {
			continue
		}
		count++
		text, err := source.get(value[max(at[4], 0):max(at[5], 0)], value[at[6]:at[7]])
		if err != nil {
			return "", fmt.Errorf("cannot be resolved: its ${...} number %d %w", count, err)
		}
		resolved.WriteString(value[done:at[0]] + text)
		if done = at[1]; resolved.Len() > maxFileBytes {
			return "", errors.New("is over 1 MiB once its references are resolved")
		}
	}
	return resolved.String() + value[done:], nil
}

func (p provider) get(path, name string) (string, error) {
	switch p.class {
	case envClass:
		return p.variable(path, name)
	case fileClass:
		content, err := readReferenced(p, path, readDocument)
		found, set := content.byKey[name]
		if err == nil && !set {
			err = errors.New("names a key that its file does not have")
		}
		return found.value, err
	case directoryClass:
		if path == "" || name != filepath.Base(name) {
			return "", errors.New("must have the form ${directory:PATH:NAME}, where NAME is a file in PATH")
		}
		content, err := readReferenced(p, filepath.Join(path, name), readBounded)
		return string(content), err
	}
	return "", fmt.Errorf("names a provider whose class is not %s, %s or %s: no other is supported", envClass, fileClass, directoryClass)
}

func (p provider) variable(path, name string) (string, error) {
	if path != "" {
		return "", errors.New("must have the form ${env:NAME}, with no path and no default")
	}
	if p.allowedNames != "" {
		if allowed, err := pattern.Compile([]string{p.allowedNames}); err != nil || !allowed.Match(name) {
			return "", errors.New("names a variable that the provider's allowlist.pattern does not match")
		}
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", errors.New("names an environment variable that is not set")
	}
	return value, nil
}

func readReferenced[T any](p provider, path string, read func(io.Reader) (T, error)) (content T, err error) {
	if path == "" {
		return content, errors.New("must have the form ${file:PATH:KEY}")
	}
	if !p.allows(path) {
		return content, errors.New("names a file outside the provider's allowed.paths")
	}
	// A pipe could block for ever, and would be empty at the next renewal.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return content, errors.New("names a directory, a pipe or a device, and needs a plain file of up to 1 MiB")
	}
	file, err := os.Open(path)
	if err != nil {
		return content, fmt.Errorf("names a file that %w", unreadable(err))
	}
	defer func() { _ = file.Close() }()
	if content, err = read(file); err != nil {
		return content, fmt.Errorf("names a file that %w", err)
	}
	return content, nil
}

func (p provider) allows(path string) bool {
	return p.allowedPaths == "" || slices.ContainsFunc(splitList(p.allowedPaths), func(root string) bool {
		within, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(within)
	})
}
