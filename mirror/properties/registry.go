package properties

import (
	"net/http"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/internal/kafka/credentials"
	"github.com/clustermirror/clustermirror/internal/metadata/schema"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/mirror"
)

// Each registry has the keys of Confluent's clients, after one of these prefixes.
const sourceRegistry, destinationRegistry = "schemas.source.", "schemas.destination."

// registryOptions has the option for each registry, by its prefix.
var registryOptions = map[string]func(...sr.ClientOpt) mirror.Option{
	sourceRegistry:      mirror.WithSourceRegistry,
	destinationRegistry: func(options ...sr.ClientOpt) mirror.Option { return mirror.WithDestinationRegistry(options...) },
}

// registryKeys lists the keys for the registries' TLS and logins.
var registryKeys = lists.FlatMap([]string{sourceRegistry, destinationRegistry}, func(prefix string) []string {
	return lists.Map(credentials.RegistryKeys(), func(key string) string { return prefix + key })
})

// registryURLs reads only the URLs. [File.registry] adds the login to them.
func registryURLs(prefix string) format {
	return format{"a comma list of http: or https: URLs, each with a host and no query", func(value string) mirror.Option {
		return registryOptions[prefix](sr.URLs(splitList(value)...))
	}}
}

// registry gives the whole option for one registry, or none if the file has no URL for it.
func (f *File) registry(prefix string, urls format) ([]mirror.Option, error) {
	list, set, err := f.Lookup(prefix + "url")
	if err != nil {
		return nil, err
	}
	if !set {
		if i := slices.IndexFunc(registryKeys, func(key string) bool { return strings.HasPrefix(key, prefix) && f.document().has(key) }); i >= 0 {
			return nil, f.refuse(registryKeys[i], "needs %surl", prefix)
		}
		return nil, nil
	}
	addresses := splitList(list)
	if _, err := schema.Dial("", []sr.ClientOpt{sr.URLs(addresses...)}); err != nil {
		return nil, f.refuse(prefix+"url", "must be %s", urls.rule)
	}
	transport, err := credentials.RegistryTransport(prefixed{f, prefix}, addresses, f.logger)
	if err != nil {
		return nil, err
	}
	return []mirror.Option{registryOptions[prefix](sr.URLs(addresses...), sr.HTTPClient(&http.Client{Transport: transport}))}, nil
}

// prefixed is one registry's keys as package credentials sees them.
type prefixed struct {
	file   *File
	prefix string
}

func (p prefixed) Lookup(key string) (string, bool, error) { return p.file.Lookup(p.prefix + key) }

func (p prefixed) Refuse(key, format string, args ...any) error {
	return p.file.refuse(p.prefix+key, format, args...)
}
