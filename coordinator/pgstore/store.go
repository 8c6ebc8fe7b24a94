// Package pgstore keeps the state of mirrors in PostgreSQL. Start at [Open].
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/clustermirror/clustermirror/coordinator"
)

// Keys are bytea so that they sort by bytes. They are indexed by their hash, because the longest keys do not fit into an
// index entry. Versions come from one sequence, so none is used twice, even for a key that is deleted and created again.
const schema = `
SELECT pg_advisory_xact_lock(hashtext('clustermirror_state'));
CREATE SEQUENCE IF NOT EXISTS clustermirror_versions;
CREATE TABLE IF NOT EXISTS clustermirror_state (
	key     bytea  NOT NULL,
	id      bytea  PRIMARY KEY GENERATED ALWAYS AS (sha256(key)) STORED,
	value   bytea  NOT NULL,
	version bigint NOT NULL
)`

// Store is a coordinator.Store in one PostgreSQL table. Each call here is one statement,
// which makes it atomic. Connect to the primary: a replica may give old data.
type Store struct {
	pool *pgxpool.Pool
	// notesChanges says that the database has what ListChanges needs.
	notesChanges bool
}

var _ coordinator.Store = (*Store)(nil)

// Open connects, and creates the table if it is missing. It takes any URL or connection string that pgx does, and
// reads PGPASSWORD and the like. Call [Store.Close] when done.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		pool.Close()
		return nil, fmt.Errorf("opening the state table: %w", err)
	}
	// Before PostgreSQL 13, or for a role that may use only the state table, this fails. Hosts then list everything.
	_, err = pool.Exec(ctx, schema+";"+changesSchema+`; INSERT INTO clustermirror_history DEFAULT VALUES ON CONFLICT DO NOTHING;
		SELECT FROM clustermirror_changes, clustermirror_history LIMIT 0`)
	if _, refused := errors.AsType[*pgconn.PgError](err); err != nil && !refused {
		pool.Close()
		return nil, fmt.Errorf("opening the table of changes: %w", err)
	}
	return &Store{pool: pool, notesChanges: err == nil}, nil
}

func parse(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if malformed, is := errors.AsType[*pgconn.ParseConfigError](err); is {
		// pgx quotes the text, and does not find every password in it.
		malformed.ConnString = "the store's URL"
		// An error of syntax also quotes the part that is wrong, which is often a password with a special character.
		if strings.Contains(malformed.Error(), "failed to parse as") {
			return nil, errors.New("the store's URL is malformed: percent-encode any special character of its login, or quote the value in a connection string")
		}
	}
	return config, err
}

// Close waits for the calls that are under way.
func (s *Store) Close() { s.pool.Close() }

// Get implements coordinator.Store.
func (s *Store) Get(ctx context.Context, key string) (coordinator.Entry, error) {
	entry := coordinator.Entry{Key: key}
	err := s.pool.QueryRow(ctx, `SELECT value, version FROM clustermirror_state WHERE id = sha256($1)`, []byte(key)).Scan(&entry.Value, &entry.Version)
	if errors.Is(err, pgx.ErrNoRows) {
		return coordinator.Entry{}, coordinator.ErrNotFound
	}
	return entry, err
}

// List implements coordinator.Store.
func (s *Store) List(ctx context.Context, prefix string) ([]coordinator.Entry, error) {
	return queryEntries(ctx, s.pool, listQuery, prefix)
}

const listQuery = `SELECT key, value, version FROM clustermirror_state WHERE key >= $1 AND key < $2 ORDER BY key`

// querier is the pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, arguments ...any) (pgx.Rows, error)
}

// queryEntries runs a query whose first two parameters bound the keys.
func queryEntries(ctx context.Context, from querier, query, prefix string, more ...any) ([]coordinator.Entry, error) {
	// No UTF-8 has the byte 0xff, so this range holds exactly the keys with the prefix.
	rows, err := from.Query(ctx, query, append([]any{[]byte(prefix), []byte(prefix + "\xff")}, more...)...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (entry coordinator.Entry, err error) {
		var key []byte
		err = row.Scan(&key, &entry.Value, &entry.Version)
		entry.Key = string(key)
		return entry, err
	})
}

// Swap implements coordinator.Store. It never retries, because if the first try was applied, the second would report a conflict.
func (s *Store) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (version coordinator.Version, err error) {
	if value == nil {
		value = []byte{}
	}
	var row pgx.Row
	if expected == coordinator.Absent {
		row = s.pool.QueryRow(ctx, `INSERT INTO clustermirror_state (key, value, version) VALUES ($1, $2, nextval('clustermirror_versions'))
			ON CONFLICT DO NOTHING RETURNING version`, []byte(key), value)
	} else {
		row = s.pool.QueryRow(ctx, `UPDATE clustermirror_state SET value = $2, version = nextval('clustermirror_versions')
			WHERE id = sha256($1) AND version = $3 RETURNING version`, []byte(key), value, expected)
	}
	if err = row.Scan(&version); errors.Is(err, pgx.ErrNoRows) {
		return coordinator.Absent, coordinator.ErrConflict
	}
	return version, err
}

// Delete implements coordinator.Store.
func (s *Store) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	if expected == coordinator.Absent {
		switch _, err := s.Get(ctx, key); {
		case err == nil:
			return coordinator.ErrConflict
		case !errors.Is(err, coordinator.ErrNotFound):
			return err
		}
		return nil
	}
	deleted, err := s.pool.Exec(ctx, `DELETE FROM clustermirror_state WHERE id = sha256($1) AND version = $2`, []byte(key), expected)
	if err == nil && deleted.RowsAffected() == 0 {
		return coordinator.ErrConflict
	}
	if err == nil && s.notesChanges && rand.N(keptDeletions/10) == 0 {
		// If this fails, a later deletion does it.
		_, _ = s.pool.Exec(ctx, forgetDeletions, keptDeletions)
	}
	return err
}
