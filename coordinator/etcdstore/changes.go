package etcdstore

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/clustermirror/clustermirror/coordinator"
)

// position is what a cursor holds. A watch would not do, since it can lag. etcd can list the keys that were written since a
// revision, but not those that were deleted. So a cursor also counts the keys, and a count that falls short shows a deletion.
type position struct {
	// A cluster that was restored uses revisions again. It starts its terms anew too, so another term is taken for a restore.
	cluster, term  uint64
	revision, keys int64
}

const cursorFormat = "%d/%d/%d/%d"

func positionOf(reply *clientv3.GetResponse) position {
	return position{reply.Header.ClusterId, reply.Header.RaftTerm, reply.Header.Revision, reply.Count}
}

func (p position) cursor() coordinator.Cursor {
	return coordinator.Cursor(fmt.Sprintf(cursorFormat, p.cluster, p.term, p.revision, p.keys))
}

var _ coordinator.ChangeLister = (*Store)(nil)

// ListChanges implements [coordinator.ChangeLister]. A cursor is lost at an election, and at a deletion once its revision is compacted.
func (s *Store) ListChanges(ctx context.Context, prefix string, since coordinator.Cursor) (coordinator.Changes, error) {
	if since == "" {
		reply, err := s.under(ctx, prefix)
		if err != nil {
			return coordinator.Changes{}, err
		}
		return coordinator.Changes{Entries: s.entries(reply.Kvs), Cursor: positionOf(reply).cursor()}, nil
	}
	var then position
	if _, err := fmt.Sscanf(string(since), cursorFormat, &then.cluster, &then.term, &then.revision, &then.keys); err != nil || then.revision < 1 {
		return coordinator.Changes{}, coordinator.ErrCursorLost
	}
	changes, err := s.changesSince(ctx, prefix, then)
	if errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev) {
		err = coordinator.ErrCursorLost
	}
	return changes, err
}

// changesSince first counts the keys, which etcd does from its index. All later reads are as of that call's revision.
func (s *Store) changesSince(ctx context.Context, prefix string, then position) (none coordinator.Changes, _ error) {
	counted, err := s.under(ctx, prefix, clientv3.WithCountOnly())
	if err != nil {
		return none, err
	}
	now := positionOf(counted)
	if now.cluster != then.cluster || now.term != then.term || now.revision < then.revision {
		return none, coordinator.ErrCursorLost
	}
	changes := coordinator.Changes{Cursor: now.cursor()}
	if now == then {
		return changes, nil
	}
	written, err := s.under(ctx, prefix, clientv3.WithRev(now.revision), clientv3.WithMinModRev(then.revision+1))
	if err != nil {
		return none, err
	}
	survivors := now.keys
	for _, pair := range written.Kvs {
		if pair.CreateRevision > then.revision {
			survivors--
		}
	}
	if changes.Entries = s.entries(written.Kvs); survivors != then.keys {
		if changes.Deleted, err = s.deletedBetween(ctx, prefix, then.revision, now.revision); err != nil {
			return none, err
		}
	}
	return changes, nil
}

func (s *Store) deletedBetween(ctx context.Context, prefix string, then, now int64) (deleted []string, _ error) {
	before, err := s.under(ctx, prefix, clientv3.WithRev(then), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	after, err := s.under(ctx, prefix, clientv3.WithRev(now), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	left := make(map[string]bool, len(after.Kvs))
	for _, pair := range after.Kvs {
		left[string(pair.Key)] = true
	}
	for _, pair := range before.Kvs {
		if !left[string(pair.Key)] {
			deleted = append(deleted, s.keyOf(pair))
		}
	}
	return deleted, nil
}

// ListsChangesOf implements [coordinator.ChangeLister].
func (s *Store) ListsChangesOf(store coordinator.Store) bool { return store == s }
