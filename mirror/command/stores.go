package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/mirror"
)

// stores is where the command looks for the state of mirrors.
type stores struct {
	// openers holds the kinds of store that the program knows, by scheme.
	openers map[string]func(context.Context, string) (coordinator.Store, error)
	// own and source are from the flags, and fallback from [WithDefaultStore].
	own, source, fallback storeURL

	// options hands the open stores to each mirror and admin.
	options []mirror.AdminOption
	opened  []coordinator.Store
}

func (s *stores) chosen() storeURL { return cmp.Or(s.own, s.fallback, topicStore) }

// known lists what the flags take.
func (s *stores) known() string {
	return strings.Join(append(mapped(slices.Sorted(maps.Keys(s.openers)), func(scheme string) string { return scheme + "://..." }), string(topicStore)), ", ")
}

func (s *stores) check(flag string, url storeURL) error {
	switch {
	case url == "" || url == topicStore || s.openers[url.scheme()] != nil:
		return nil
	case url.scheme() == "":
		return usagef("--%s must be one of %s, with any special character of a login percent-encoded", flag, s.known())
	}
	return usagef("--%s names a store of the kind %s, and this program knows %s", flag, url.scheme(), s.known())
}

func (s *stores) open(ctx context.Context, flag string, url storeURL) (coordinator.Store, error) {
	store, err := s.openers[url.scheme()](ctx, url.scheme()+string(url[len(url.scheme()):]))
	if err != nil {
		return nil, fmt.Errorf("opening --%s %s: %w", flag, url, url.hide(err))
	}
	return store, nil
}

// openStores opens the mirror's store at once. The source's may be lost with the source, so it is opened only when it is used.
func (c *command) openStores(ctx context.Context) error {
	s := &c.stores
	if err := cmp.Or(s.check("store", s.chosen()), s.check("source-store", s.source)); err != nil {
		return err
	}
	if s.chosen() != topicStore {
		store, err := within(ctx, c, defaultTimeout, func(ctx context.Context) (coordinator.Store, error) { return s.open(ctx, "store", s.chosen()) })
		if err != nil {
			return err
		}
		s.opened, s.options = append(s.opened, store), append(s.options, mirror.WithStore(store))
	}
	if s.source == "" || s.source == s.chosen() {
		return nil
	}
	source := newLateStore(func(ctx context.Context) (coordinator.Store, error) { return s.open(ctx, "source-store", s.source) })
	if s.source == topicStore {
		// The files are read before the action's goroutines start. A fault in them matters only to an action that uses the source.
		store, err := c.topicOnSource()
		source = newLateStore(func(context.Context) (coordinator.Store, error) { return store, err })
	}
	s.opened, s.options = append(s.opened, source), append(s.options, mirror.WithSourceStore(source))
	return nil
}

func (c *command) topicOnSource() (coordinator.Store, error) {
	file, err := c.load(c.mirrorConfig)
	if c.flow != nil {
		file = c.flow.Source()
	}
	if err != nil {
		return nil, err
	}
	options, err := file.ClientOptions()
	return coordinator.NewTopicStore(options), err
}

func (s *stores) close() {
	for _, store := range s.opened {
		closeStore(store)
	}
}

// place says where the command looks.
func (s *stores) place() string {
	if s.chosen() == topicStore {
		return "the topic " + coordinator.DefaultTopic + " on the destination"
	}
	return s.chosen().String()
}

const otherStore = "If the mirror's hosts keep its state elsewhere, give --store."

// explain adds to "unknown mirror" what only the command knows.
func (s *stores) explain(err error) error {
	switch {
	case !errors.Is(err, mirror.ErrUnknownMirror):
		return err
	case s.chosen() == topicStore:
		return fmt.Errorf("%w. %s", err, otherStore)
	case strings.Contains(err.Error(), s.place()):
		return err
	}
	return fmt.Errorf("%w (the store is %s)", err, s.place())
}

// noteNoMirrors keeps an empty table from passing for the whole truth.
func (c *command) noteNoMirrors() {
	if !c.json {
		c.notef("There is no mirror into this cluster in %s. %s", c.stores.place(), otherStore)
	}
}
