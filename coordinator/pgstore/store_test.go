//go:build linux

package pgstore

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/storeserver"
)

func opener(url string) storetest.Open {
	return func(ctx context.Context) (coordinator.Store, func(), error) {
		store, err := Open(ctx, url)
		if err != nil {
			return nil, nil, err
		}
		return store, store.Close, nil
	}
}

func open(t *testing.T, url string) *Store {
	store, err := Open(t.Context(), url)
	mirrortest.Must(t, "open the store", err)
	t.Cleanup(store.Close)
	return store
}

func TestConformance(t *testing.T) {
	url := storeserver.Postgres(t)
	storetest.Run(t, opener(url))
	storetest.RunWithFault(t, opener(url), func() {
		_, err := open(t, url).pool.Exec(t.Context(),
			`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`)
		mirrortest.Must(t, "break the connections", err)
	})
}

func TestChangesThatTheSuiteCannotCause(t *testing.T) {
	ctx, store := t.Context(), open(t, storeserver.Postgres(t))
	list := func(since coordinator.Cursor) coordinator.Changes {
		changes, err := store.ListChanges(ctx, "", since)
		mirrortest.Must(t, "list the changes", err)
		return changes
	}
	slow, err := store.pool.Begin(ctx)
	mirrortest.Must(t, "begin", err)
	defer func() { _ = slow.Rollback(ctx) }()
	_, err = slow.Exec(ctx, `INSERT INTO clustermirror_state (key, value, version) VALUES ('slow', '', nextval('clustermirror_versions'))`)
	mirrortest.Must(t, "write slowly", err)
	_, err = store.Swap(ctx, "quick", coordinator.Absent, nil)
	mirrortest.Must(t, "write quickly", err)
	cursor := list("").Cursor
	mirrortest.Must(t, "commit", slow.Commit(ctx))
	if got := list(cursor).Entries; len(got) != 1 || got[0].Key != "slow" {
		t.Errorf("a write that commits after a later one gives the changes %v", got)
	}

	// Emptying the history is what a crash does.
	for _, loss := range []string{"TRUNCATE clustermirror_history", "TRUNCATE clustermirror_state"} {
		cursor = list("").Cursor
		_, err = store.pool.Exec(ctx, loss)
		mirrortest.Must(t, loss, err)
		for range 2 {
			if _, err := store.ListChanges(ctx, "", cursor); !errors.Is(err, coordinator.ErrCursorLost) {
				t.Errorf("after %s: %v, want a lost cursor", loss, err)
			}
			list("")
		}
	}
}

func TestARoleThatMayUseOnlyTheStateTableStillWorks(t *testing.T) {
	url := storeserver.Postgres(t)
	ctx, owner := t.Context(), open(t, url)
	_, err := owner.pool.Exec(ctx, `CREATE ROLE host LOGIN; GRANT CREATE ON SCHEMA public TO host; GRANT ALL ON clustermirror_state, clustermirror_versions TO host`)
	mirrortest.Must(t, "make the role", err)
	before, err := owner.ListChanges(ctx, "", "")
	mirrortest.Must(t, "list", err)

	host := open(t, strings.Replace(url, "test@", "host@", 1))
	_, err = host.Swap(ctx, "key", coordinator.Absent, nil)
	mirrortest.Must(t, "write", err)

	changes, err := owner.ListChanges(ctx, "", before.Cursor)
	if err != nil || len(changes.Entries) != 1 || host.ListsChangesOf(host) || !owner.ListsChangesOf(owner) {
		t.Errorf("the changes are %v, with error %v, and the role lists them: %t", changes.Entries, err, host.ListsChangesOf(host))
	}
}

func TestDeletedKeysAreForgottenAtThePriceOfTheCursors(t *testing.T) {
	ctx, store := t.Context(), open(t, storeserver.Postgres(t))
	_, err := store.Swap(ctx, "kept", coordinator.Absent, nil)
	mirrortest.Must(t, "write", err)
	before, err := store.ListChanges(ctx, "", "")
	mirrortest.Must(t, "list", err)
	_, err = store.pool.Exec(ctx, `INSERT INTO clustermirror_state (key, value, version) SELECT i::text::bytea, '', 0 FROM generate_series(1, 5000) i;
		DELETE FROM clustermirror_state WHERE version = 0`)
	mirrortest.Must(t, "write and delete many", err)
	for rows, tries := keptDeletions, 0; rows >= keptDeletions; tries++ {
		version, err := store.Swap(ctx, "brief", coordinator.Absent, nil)
		mirrortest.Must(t, "write and delete one", errors.Join(err, store.Delete(ctx, "brief", version)))
		mirrortest.Must(t, "count", store.pool.QueryRow(ctx, `SELECT count(*) FROM clustermirror_changes`).Scan(&rows))
		if tries > 5000 {
			t.Fatalf("%d rows are left", rows)
		}
	}
	if _, err := store.ListChanges(ctx, "", before.Cursor); !errors.Is(err, coordinator.ErrCursorLost) {
		t.Errorf("got %v, want a lost cursor", err)
	}
}

func TestAMalformedURLKeepsItsPassword(t *testing.T) {
	for _, url := range []string{
		"postgres://u:s3cret@127.0.0.1:port/db", "postgres://127.0.0.1/db?password=s3cret&sslmode=wrong", "host=127.0.0.1 password='s3cret' sslmode=wrong",
	} {
		if _, err := Open(t.Context(), url); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s gives %v", url, err)
		}
	}
}
