// Package ledger defines the records that mirrors keep in a [coordinator.Store]: their keys, types, format version and rules.
//
// Start in ledger.go. A [Ledger] is the state of all mirrors into one cluster, and a [Book] that of one mirror. A book is a set of
// tables ([Table]), and a [Snapshot] is one read of it. The two main records are [Topic] and [Partition].
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
)

// Definition registers a mirror. It holds no secret.
type Definition struct {
	SourceClusterID string   `json:"sourceClusterId"`
	SourceBootstrap []string `json:"sourceBootstrap"`
}

// Identity names a store.
type Identity struct {
	ID string `json:"id"`
}

const identityName = "store"

// Claim says which mirror a destination topic belongs to, or last belonged to.
type Claim struct {
	Mirror string `json:"mirror"`
}

// Ledger is the state of all mirrors into one destination. Its keys start with
// that cluster's ID, so one store can serve several clusters.
type Ledger struct {
	store       timedStore
	prefix      string
	identity    Table[Identity]   // only identityName
	Definitions Table[Definition] // by mirror
	Claims      Table[Claim]      // by topic
	AllACLs     Table[ACLs]       // every mirror's Book.ACLs, for reading
}

// Open gives the ledger for a destination cluster. It does no I/O. A call to the store that hangs fails with [ErrStoreTimeout].
func Open(store coordinator.Store, destinationClusterID string) Ledger {
	return open(timedStore{store: store}, url.PathEscape(destinationClusterID)+"/")
}

// Retrying gives a Ledger that repeats a call which has timed out, for as long as again says so. Admin calls need that, whereas a
// host retries all of its work in a loop anyway.
func (l Ledger) Retrying(again func(timeouts int, err error) bool) Ledger {
	return open(timedStore{store: l.store.store, again: again}, l.prefix)
}

func open(store timedStore, prefix string) Ledger {
	return Ledger{
		store:       store,
		prefix:      prefix,
		identity:    Table[Identity]{store, prefix + "identity/"},
		Definitions: Table[Definition]{store, prefix + "definitions/"},
		Claims:      Table[Claim]{store, prefix + "claims/"},
		AllACLs:     Table[ACLs]{store, prefix + "acls/"},
	}
}

// StoreID gives the random name by which hosts tell whether they share a store. The first call chooses it.
func (l Ledger) StoreID(ctx context.Context) (string, error) {
	row, err := l.identity.Create(ctx, identityName, Identity{ID: rand.Text()})
	return row.Value.ID, err
}

// Holder is the mirror that a topic belongs to or last belonged to, and its record of the topic.
type Holder struct {
	Mirror string
	// Key is the topic's key in that mirror's book.
	Key string
	Topic
}

// Holders is for a Ledger that was opened on a mirror's source. It gives the mirrors into that cluster, for each topic
// that has one. Their destination is the caller's source, so their keys are the caller's source names.
func (l Ledger) Holders(ctx context.Context) (map[cluster.SourceTopic]Holder, error) {
	claims, err := l.Claims.List(ctx)
	if err != nil {
		return nil, err
	}
	books := make(map[string]map[string]Row[Topic])
	holders := make(map[cluster.SourceTopic]Holder, len(claims))
	for topic, claim := range claims {
		if claim.Err != nil {
			return nil, claim.Err
		}
		mirror := claim.Value.Mirror
		if books[mirror] == nil {
			if books[mirror], err = l.Book(mirror).Topics.List(ctx); err != nil {
				return nil, err
			}
		}
		if row := books[mirror][topic]; row.Err != nil {
			return nil, row.Err
		} else if row.Exists() {
			holders[cluster.SourceTopic(topic)] = Holder{Mirror: mirror, Key: topic, Topic: row.Value}
		}
	}
	return holders, nil
}

// Book is the state of one mirror.
type Book struct {
	store        timedStore
	prefix       string
	skipsReports bool
	Topics       Table[Topic]      // by topic
	Partitions   Table[Partition]  // by PartitionName
	Hosts        Table[Host]       // by host ID
	Reports      Table[Report]     // by ReportName
	Protections  Table[Protection] // by topic
	Audits       Table[Audit]      // by topic
	Control      Table[Control]    // only ControlName
	Recovery     Table[Moment]     // only RecoveryName: the latest recovery point of any topic
	Recovered    Reaches           // the topics that have a recovery point
	Cut          Table[Cut]        // only CutName

	// The tables below are large and few readers need them, so they are no part of a Snapshot.
	Pages       Pages                       // by pageName
	Groups      Table[GroupMemory]          // by GroupName
	Outputs     Reaches                     // what the groups' commits have waited for
	ACLs        Table[ACLs]                 // by ResourceName
	SavedGroups Table[SavedGroup]           // by GroupName
	History     Table[lifecycle.Transition] // by time
}

// Book gives the state of one mirror. It does no I/O.
func (l Ledger) Book(mirror string) Book {
	prefix := l.prefix + "mirrors/" + mirror + "/"
	return Book{
		store:       l.store,
		prefix:      prefix,
		Topics:      Table[Topic]{l.store, prefix + "topics/"},
		Partitions:  Table[Partition]{l.store, prefix + "partitions/"},
		Hosts:       Table[Host]{l.store, prefix + "hosts/"},
		Reports:     Table[Report]{l.store, prefix + "reports/"},
		Protections: Table[Protection]{l.store, prefix + "protections/"},
		Audits:      Table[Audit]{l.store, prefix + "audits/"},
		Recovery:    Table[Moment]{l.store, prefix + "recovery/"},
		Recovered:   Reaches{Table[ReachPage]{l.store, prefix + "recovered/"}},
		Cut:         Table[Cut]{l.store, prefix + "cut/"},
		Outputs:     Reaches{Table[ReachPage]{l.store, l.prefix + "outputs/" + mirror + "/"}},
		Groups:      Table[GroupMemory]{l.store, l.prefix + "groups/" + mirror + "/"},
		ACLs:        Table[ACLs]{l.store, l.prefix + "acls/" + mirror + "/"},
		Pages:       Pages{Table[MapPage]{l.store, l.prefix + "maps/" + mirror + "/"}},
		Control:     Table[Control]{l.store, prefix + "admin/"},
		SavedGroups: Table[SavedGroup]{l.store, l.prefix + "saved-groups/" + mirror + "/"},
		History:     Table[lifecycle.Transition]{l.store, l.prefix + "history/" + mirror + "/"},
	}
}

// WithoutReports gives a Book whose snapshots leave out the reports, which are large and change all the time.
func (b Book) WithoutReports() Book {
	b.skipsReports = true
	return b
}

// Record adds an entry to the mirror's history, or several if it has many subjects.
func (b Book) Record(ctx context.Context, entry lifecycle.Transition) error {
	const subjectsPerEntry = 1000
	entry.At = time.Now().UTC()
	chunks := slices.Collect(slices.Chunk(entry.Subjects, subjectsPerEntry))
	if len(chunks) == 0 {
		chunks = append(chunks, nil)
	}
	for i, chunk := range chunks {
		entry.Subjects = chunk
		name := fmt.Sprintf("%s-%04d-%.6s", historyName(entry.At), i, rand.Text())
		// The key is new, so a conflict can only be with an earlier attempt at this very write.
		if _, err := b.History.Put(ctx, name, coordinator.Absent, entry); err != nil && !errors.Is(err, coordinator.ErrConflict) {
			return err
		}
	}
	return nil
}

// historyName is how the name of an entry from that time begins. Names sort by time.
func historyName(at time.Time) string { return fmt.Sprintf("%020d", max(0, at.UnixNano())) }

// PruneHistory deletes the entries from before a time, except those that cannot be read, which may be a newer release's.
func (b Book) PruneHistory(ctx context.Context, before time.Time) error {
	rows, err := b.History.List(ctx)
	old := lists.Keys(rows, func(name string, row Row[lifecycle.Transition]) bool {
		return row.Err == nil && name < historyName(before)
	})
	return cmp.Or(err, cmp.Or(parallel.Map(old, func(name string) error { return b.History.Delete(ctx, name, rows[name].Version) })...))
}

// PartitionName is a partition's name in Book.Partitions.
func PartitionName(tp lifecycle.TopicPartition) string {
	return tp.Topic + "/" + strconv.Itoa(int(tp.Partition))
}

// Definition gives a registered mirror's definition, or lifecycle.ErrUnknownMirror.
func (l Ledger) Definition(ctx context.Context, mirror string) (Row[Definition], error) {
	row, err := l.Definitions.Get(ctx, mirror)
	if err == nil && !row.Exists() {
		err = fmt.Errorf("%w %q: looked %s; check the name, that the address is the destination's, and that the mirror's hosts use this store",
			lifecycle.ErrUnknownMirror, mirror, l.place())
	}
	return row, err
}

// place names a user's store only by its type, since anything else about it may hold a password.
func (l Ledger) place() string {
	id, _ := url.PathUnescape(strings.TrimSuffix(l.prefix, "/"))
	if store, inKafka := l.store.store.(*coordinator.TopicStore); inKafka {
		return fmt.Sprintf("in the topic %s, among the mirrors into cluster %q", store.Topic(), id)
	}
	return fmt.Sprintf("in the given store (%T), among the mirrors into cluster %q", l.store.store, id)
}

// Draft copies the state into memory, under new versions, for a rehearsal to change.
func (l Ledger) Draft(ctx context.Context) (*coordinator.MemoryStore, error) {
	entries, err := l.store.List(ctx, l.prefix)
	if err != nil {
		return nil, fmt.Errorf("listing state: %w", err)
	}
	draft := coordinator.NewMemoryStore()
	for _, entry := range entries {
		if _, err := draft.Swap(ctx, entry.Key, coordinator.Absent, entry.Value); err != nil {
			return nil, err
		}
	}
	return draft, nil
}

// Forget removes what a mirror has stored of a topic whose copy is gone. The topic's own record, which must still have the given
// version, goes last: after an interruption, that record is how the rest is found again.
func (l Ledger) Forget(ctx context.Context, mirror, topic string, version coordinator.Version, keepPartitions bool) error {
	book := l.Book(mirror)
	err := multierr.Combine(
		book.Groups.under(topic).Clear(ctx), book.SavedGroups.under(topic).Clear(ctx),
		book.Protections.Drop(ctx, topic, nil), book.Audits.Drop(ctx, topic, nil),
		l.Claims.Drop(ctx, topic, func(claim Claim) bool { return claim.Mirror != mirror }),
	)
	if err == nil && !keepPartitions {
		err = cmp.Or(book.Pages.under(topic).Clear(ctx), book.Partitions.under(topic).Clear(ctx))
	}
	if err != nil {
		return err
	}
	return book.Topics.Delete(ctx, topic, version)
}
