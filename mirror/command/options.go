package command

import (
	"context"
	"io"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator"
)

// Option adds to the command. A later option replaces an earlier one of the same kind and scheme.
type Option interface{ apply(*stores) }

type option func(*stores)

func (o option) apply(s *stores) { o(s) }

// WithStore lets --store and --source-store take URLs that begin with scheme and "://". Open gets the whole URL, and a context that
// may end once it has returned. When the command is done it calls the store's Close method, if there is one without parameters.
func WithStore[S coordinator.Store](scheme string, open func(ctx context.Context, url string) (S, error)) Option {
	return option(func(s *stores) {
		s.openers[strings.ToLower(scheme)] = func(ctx context.Context, url string) (coordinator.Store, error) { return open(ctx, url) }
	})
}

// WithDefaultStore sets the URL that holds without --store, so that nobody has to find it in a disaster. The empty one is the default topic.
func WithDefaultStore(url string) Option {
	return option(func(s *stores) { s.fallback = storeURL(url) })
}

func closeStore(store coordinator.Store) {
	switch store := store.(type) {
	case interface{ Close() }:
		store.Close()
	case io.Closer:
		// Each write was durable when it returned, so nothing rests on this.
		_ = store.Close()
	}
}
