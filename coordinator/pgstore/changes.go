package pgstore

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/clustermirror/clustermirror/coordinator"
)

// A version makes no cursor, since a write can commit after one with a higher version, and would be missed. So a trigger notes the
// transaction that last changed each key, and a cursor is a snapshot, which tells the transactions that had committed from the rest.
// The trigger also notes deletions, and the writes of programs that know nothing of it, whatever their rights.
//
// After a crash or a failover, transaction IDs can be used again. Both empty an unlogged table, so the random ID in one shows that.
const changesSchema = `
CREATE UNLOGGED TABLE IF NOT EXISTS clustermirror_history (
	only_row boolean PRIMARY KEY DEFAULT true,
	id       uuid    NOT NULL DEFAULT gen_random_uuid()
);
DO $do$ BEGIN
IF to_regclass('clustermirror_changes') IS NULL THEN
	CREATE TABLE clustermirror_changes (id bytea PRIMARY KEY, key bytea NOT NULL, changed_by xid8 NOT NULL);
	CREATE INDEX ON clustermirror_changes (changed_by);
END IF;
IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'clustermirror_state'::regclass AND tgname = 'note_change') THEN
	CREATE OR REPLACE FUNCTION clustermirror_note_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $note$ BEGIN
		INSERT INTO clustermirror_changes VALUES (coalesce(NEW.id, OLD.id), coalesce(NEW.key, OLD.key), pg_current_xact_id())
			ON CONFLICT (id) DO UPDATE SET changed_by = excluded.changed_by;
		RETURN NULL;
	END $note$;
	CREATE TRIGGER note_change AFTER INSERT OR UPDATE OR DELETE ON clustermirror_state FOR EACH ROW EXECUTE FUNCTION clustermirror_note_change();
END IF;
END $do$`

// A cursor is a history and a snapshot. The table's file is part of the history, since TRUNCATE and a restored dump give
// it a new one. So is the server's start, since its files may have been replaced by older ones while it was down.
const cursorQuery = `
SELECT concat_ws('/', id, pg_relation_filenode('clustermirror_state'), extract(epoch FROM pg_postmaster_start_time())) || ' ' || pg_current_snapshot()
FROM clustermirror_history`

const changesQuery = `
SELECT c.key, s.value, coalesce(s.version, 0) FROM clustermirror_changes c LEFT JOIN clustermirror_state s USING (id)
WHERE c.changed_by >= pg_snapshot_xmin($3::text::pg_snapshot) AND NOT pg_visible_in_snapshot(c.changed_by, $3::text::pg_snapshot)
	AND c.key >= $1 AND c.key < $2`

// keptDeletions is about how many deleted keys are remembered. Forgetting them starts a new history, which loses every cursor.
const keptDeletions = 1000

const forgetDeletions = `
WITH deleted AS (SELECT id FROM clustermirror_changes c WHERE NOT EXISTS (SELECT FROM clustermirror_state s WHERE s.id = c.id)),
forgotten AS (DELETE FROM clustermirror_changes WHERE id IN (SELECT id FROM deleted) AND (SELECT count(*) FROM deleted) > $1 RETURNING id)
UPDATE clustermirror_history SET id = gen_random_uuid() WHERE EXISTS (SELECT FROM forgotten)`

var _ coordinator.ChangeLister = (*Store)(nil)

// ListChanges implements coordinator.ChangeLister. Its queries share a transaction, so that the cursor is of the same instant as the rows.
func (s *Store) ListChanges(ctx context.Context, prefix string, since coordinator.Cursor) (changes coordinator.Changes, err error) {
	if since == "" {
		if _, err := s.pool.Exec(ctx, `INSERT INTO clustermirror_history DEFAULT VALUES ON CONFLICT DO NOTHING`); err != nil {
			return changes, err
		}
	}
	var entries []coordinator.Entry
	if err := pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, cursorQuery).Scan(&changes.Cursor)
		history, snapshot, _ := strings.Cut(string(since), " ")
		switch {
		case err != nil && (since == "" || !errors.Is(err, pgx.ErrNoRows)):
		case since == "":
			entries, err = queryEntries(ctx, tx, listQuery, prefix)
		case !strings.HasPrefix(string(changes.Cursor), history+" "):
			err = coordinator.ErrCursorLost
		default:
			entries, err = queryEntries(ctx, tx, changesQuery, prefix, snapshot)
		}
		return err
	}); err != nil {
		return coordinator.Changes{}, err
	}
	for _, entry := range entries {
		if entry.Version == coordinator.Absent {
			changes.Deleted = append(changes.Deleted, entry.Key)
		} else {
			changes.Entries = append(changes.Entries, entry)
		}
	}
	return changes, nil
}

// ListsChangesOf implements coordinator.ChangeLister.
func (s *Store) ListsChangesOf(store coordinator.Store) bool { return store == s && s.notesChanges }
