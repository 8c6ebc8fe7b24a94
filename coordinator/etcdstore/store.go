// Package etcdstore keeps the state of mirrors in etcd 3.4 or later. Start at [Open] or [New].
//
// A host writes a few times a second, so run etcd with --auto-compaction-retention, or its space runs out.
package etcdstore

import (
	"context"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/clustermirror/clustermirror/coordinator"
)

// Store is a [coordinator.Store] and a [coordinator.ChangeLister] under one prefix of etcd's keys.
// A version is the revision of the write, which no other write has.
type Store struct {
	kv     clientv3.KV
	prefix string
	// closeClient is nil if the client is the caller's.
	closeClient func()
}

var _ coordinator.Store = (*Store)(nil)

// New gives a store on a client of yours, which you close. It puts prefix before each key, and does no I/O.
func New(client *clientv3.Client, prefix string) *Store { return &Store{kv: client, prefix: prefix} }

// Close closes the client that [Open] has made. It may be called more than once.
func (s *Store) Close() {
	if s.closeClient != nil {
		s.closeClient()
	}
}

func (s *Store) keyOf(pair *mvccpb.KeyValue) string {
	return strings.TrimPrefix(string(pair.Key), s.prefix)
}

func (s *Store) entries(pairs []*mvccpb.KeyValue) []coordinator.Entry {
	entries := make([]coordinator.Entry, len(pairs))
	for i, pair := range pairs {
		entries[i] = coordinator.Entry{Key: s.keyOf(pair), Value: pair.Value, Version: coordinator.Version(pair.ModRevision)}
	}
	return entries
}

// Get implements [coordinator.Store].
func (s *Store) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	reply, err := s.kv.Get(ctx, s.prefix+key)
	if err != nil {
		return coordinator.Entry{}, err
	}
	if len(reply.Kvs) == 0 {
		return coordinator.Entry{}, coordinator.ErrNotFound
	}
	return s.entries(reply.Kvs)[0], nil
}

// List implements [coordinator.Store].
func (s *Store) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	reply, err := s.under(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return s.entries(reply.Kvs), nil
}

// under reads the keys with a prefix. etcd gives them in byte order.
func (s *Store) under(ctx context.Context, prefix string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return s.kv.Get(ctx, s.prefix+prefix, append(options, clientv3.WithPrefix())...)
}

// Swap implements [coordinator.Store].
func (s *Store) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	return s.write(ctx, key, expected, clientv3.OpPut(s.prefix+key, string(value)))
}

// Delete implements [coordinator.Store].
func (s *Store) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	_, err := s.write(ctx, key, expected, clientv3.OpDelete(s.prefix+key))
	return err
}

// write relies on two things. To etcd a missing key has revision 0, which is Absent. And its client sends
// a transaction again only if it cannot have been applied, so a conflict is never with the call's own write.
func (s *Store) write(ctx context.Context, key string, expected coordinator.Version, change clientv3.Op) (coordinator.Version, error) {
	reply, err := s.kv.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(s.prefix+key), "=", int64(expected))).Then(change).Commit()
	if err != nil {
		return coordinator.Absent, err
	}
	if !reply.Succeeded {
		return coordinator.Absent, coordinator.ErrConflict
	}
	return coordinator.Version(reply.Header.Revision), nil
}
