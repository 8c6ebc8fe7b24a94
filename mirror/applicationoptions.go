package mirror

import (
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/schema"
	"github.com/clustermirror/clustermirror/metasync"
)

// WithQuotas selects the users and client IDs whose quotas follow the source (quotas.include). A default one is called
// "<default>". By default none follows. A quota that would bind the mirror itself, or one of [WithAdminPrincipals], is withheld.
func WithQuotas(expressions ...string) Option {
	return patterns("quotas.include", expressions, func(c *config) *[]string { return &c.quotas })
}

// WithSourceRegistry says how to reach the source's schema registry (schemas.source.url), by any options of franz-go's
// package sr, such as sr.URLs, sr.BasicAuth and sr.DialTLSConfig. With it and [WithDestinationRegistry], schemas follow with their IDs.
func WithSourceRegistry(options ...sr.ClientOpt) Option {
	return registry(cluster.Source, options, func(c *config) *[]sr.ClientOpt { return &c.schemas.Source })
}

// WithDestinationRegistry is like [WithSourceRegistry] for the destination's (schemas.destination.url). Applications cannot change the subjects that
// follow until a stop. An [Admin] without this option asks for that with no login, at the URLs that the hosts have stored.
func WithDestinationRegistry(options ...sr.ClientOpt) AdminOption {
	return adminOption{registry(cluster.Destination, options, func(c *config) *[]sr.ClientOpt { return &c.schemas.Destination })}
}

func registry(side cluster.Side, options []sr.ClientOpt, field func(*config) *[]sr.ClientOpt) option {
	options = slices.Clone(options)
	return func(c *config) error {
		if _, err := schema.Dial(side, options); err != nil {
			return invalid("schemas."+string(side)+".url", "%v", err)
		}
		*field(c) = options
		return nil
	}
}

// WithSchemas selects the subjects that follow, by their names on the source (schemas.include).
// The default is ".*". The subjects that their schemas refer to follow too.
func WithSchemas(expressions ...string) Option {
	return patterns("schemas.include", expressions, func(c *config) *[]string { return &c.schemas.Include })
}

// schemaSync gives nil for a mirror without registries.
func (c config) schemaSync() (metasync.Synchronizer, error) {
	switch source, destination := len(c.schemas.Source) > 0, len(c.schemas.Destination) > 0; {
	case source != destination:
		return nil, invalid("schemas.source.url", "and schemas.destination.url are both needed for schemas to follow")
	case !source:
		return nil, nil
	}
	synchronizer, err := metasync.NewSchemas(c.schemas, c.topics)
	if err != nil {
		return nil, invalid("schemas.source.url", "and schemas.destination.url cannot be used: %v", err)
	}
	return synchronizer, nil
}

// registryURLs gives a registry's URLs without their passwords.
func registryURLs(options []sr.ClientOpt) []string {
	client, err := schema.Dial("", options)
	if err != nil {
		return nil
	}
	return client.URLs
}
