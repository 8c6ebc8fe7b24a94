package cluster

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/plumbing/refcount"
)

// Identity is the same only for one and the same slice of options. Options cannot be
// compared, and two lists that look alike may log in as different users.
type Identity struct {
	first *kgo.Opt
	count int
}

// IdentityOf keeps the options from being collected, so that no other list can take their address.
func IdentityOf(options []kgo.Opt) Identity {
	if len(options) == 0 {
		return Identity{}
	}
	return Identity{&options[0], len(options)}
}

// Purpose keeps apart requests that must not wait for each other. Each has a shared client of its own.
type Purpose int

// The purposes.
const (
	ForMetadata Purpose = iota
	ForCopying
	ForHeartbeats
)

// Clients holds the clients that several mirrors share. The zero Clients is ready for use.
type Clients struct {
	table refcount.Table[clientKey, Client]
}

type clientKey struct {
	options Identity
	side    Side
	purpose Purpose
}

// Dial gives the one client for these very options. It is closed when all who got it have closed it.
// Only short requests share its connections: the others borrow one, as lanes.go tells.
func (s *Clients) Dial(side Side, purpose Purpose, options []kgo.Opt) (Client, error) {
	client, release, err := s.table.Acquire(clientKey{IdentityOf(options), side, purpose}, func() (Client, error) {
		client, err := Dial(side, options)
		client.lanes = newLanes(side, options)
		return client, err
	})
	client.release = release
	return client, err
}

// Close closes the client, or lets go of it if it is shared.
func (c Client) Close() {
	if c.release != nil {
		c.release()
		return
	}
	if c.lanes != nil {
		c.lanes.close()
	}
	c.Client.Close()
}

// Alone gives a client whose connections no other mirror uses, until done is called. That is c itself, unless c is shared.
func (c Client) Alone() (alone Client, done func(), err error) {
	if c.lanes == nil {
		return c, func() {}, nil
	}
	alone, err = Dial(c.Side, c.lanes.options)
	return alone, alone.Close, err
}

type offerKey struct{ client *kgo.Client }

// Offer lets [Client.AloneIn] find c for code that is only given its kgo.Client.
func (c Client) Offer(ctx context.Context) context.Context {
	return context.WithValue(ctx, offerKey{c.Client}, c)
}

// AloneIn is [Client.Alone] for a client that was made from an offered one's kgo.Client.
func (c Client) AloneIn(ctx context.Context) (_ Client, done func(), _ error) {
	offered, ok := ctx.Value(offerKey{c.Client}).(Client)
	if !ok {
		return c, func() {}, nil
	}
	alone, done, err := offered.Alone()
	c.Client = alone.Client
	return c, done, err
}
