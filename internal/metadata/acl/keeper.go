package acl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Keeper changes a destination's ACLs and a mirror's record of them together.
type Keeper struct {
	Client   cluster.Client
	Records  ledger.Table[ledger.ACLs]
	MayWrite func() error
	rows     map[string]ledger.Row[ledger.ACLs]
}

// Load reads the mirror's record of its ACLs. An unreadable row is an error: the mirror could not tell its ACLs from other people's.
func (k *Keeper) Load(ctx context.Context) (owned Owned, err error) {
	if k.rows, err = k.Records.List(ctx); err != nil {
		return nil, err
	}
	owned = make(Owned)
	for _, row := range k.rows {
		if row.Err != nil {
			return nil, row.Err
		}
		for _, entry := range row.Value.Entries {
			// An older record can list an ACL of an unknown kind, which was never made.
			if a := (ACL{row.Value.Resource, entry.Access}); !slices.Contains(a.words(), unknown) {
				owned[a] = entry.Purpose
			}
		}
	}
	return owned, nil
}

// Move takes the destination from the ACLs that the mirror owned at Load to those that it should own, and counts the changes. It records
// an ACL before it makes it, and forgets one only after it is gone. The steps are so ordered that nobody holds a right in between that
// they have neither before nor after.
func (k *Keeper) Move(ctx context.Context, before, after Owned, destination Set) (changes int, err error) {
	during := maps.Clone(after)
	// Both hold ACLs by whether they are DENYs.
	create, revoke := make(map[bool][]ACL), make(map[bool][]ACL)
	for a, purpose := range after {
		if made(purpose) && !destination[a] {
			create[a.Permission == deny] = append(create[a.Permission == deny], a)
		}
	}
	for a, purpose := range before {
		if made(purpose) && !made(after[a]) && !after[a].Shared {
			// The ACL is removed even if the listing lacks it, since the listing may come from a broker that lags.
			during[a] = purpose
			revoke[a.Permission == deny] = append(revoke[a.Permission == deny], a)
		}
	}
	if err := k.store(ctx, during); err != nil {
		return 0, err
	}
	withdraw := func(ctx context.Context, client cluster.Client, acls []ACL, mayWrite func() error) error {
		err := Delete(ctx, client, acls, mayWrite)
		// A cluster that lists ACLs but cannot change them never got the recorded ones. Failing here would hold up a stop.
		if errors.Is(err, kerr.UnsupportedVersion) && !slices.ContainsFunc(acls, func(a ACL) bool { return destination[a] }) {
			return nil
		}
		return err
	}
	var ungranted error
	for _, step := range []struct {
		what  string
		acls  []ACL
		apply func(context.Context, cluster.Client, []ACL, func() error) error
		// A grant that is not made widens nobody's rights, so the next step need not wait for it.
		mayFail bool
	}{
		{"revoking grants", revoke[false], withdraw, false}, {"adding denials", create[true], Create, false},
		{"adding grants", create[false], Create, true}, {"removing denials", revoke[true], withdraw, false},
	} {
		if err := step.apply(ctx, k.Client, step.acls, k.MayWrite); err == nil {
			changes += len(step.acls)
		} else if err = fmt.Errorf("%s on the destination: %w", step.what, err); step.mayFail {
			ungranted = err
		} else {
			return changes, multierr.Append(ungranted, err)
		}
	}
	if ungranted != nil {
		// The record stays as it is, so that the next move makes the same steps again.
		return changes, ungranted
	}
	return changes, k.store(ctx, after)
}

// store writes the resources whose entries have changed. It fails with a conflict if someone else has written one since Load.
func (k *Keeper) store(ctx context.Context, owned Owned) error {
	records := make(map[string]*ledger.ACLs, len(k.rows))
	for name := range k.rows {
		records[name] = &ledger.ACLs{}
	}
	for a, purpose := range owned {
		name := ledger.ResourceName(a.Resource)
		if records[name] == nil {
			records[name] = &ledger.ACLs{}
		}
		records[name].Resource, records[name].Entries = a.Resource, append(records[name].Entries, ledger.OwnedACL{Access: a.Access, Purpose: purpose})
	}
	maps.DeleteFunc(records, func(name string, record *ledger.ACLs) bool {
		slices.SortFunc(record.Entries, func(a, b ledger.OwnedACL) int {
			return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host),
				cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
		})
		return slices.Equal(record.Entries, k.rows[name].Value.Entries)
	})
	before := maps.Clone(k.rows)
	var mu sync.Mutex
	return parallel.Each(slices.Collect(maps.Keys(records)), func(name string) (err error) {
		var row ledger.Row[ledger.ACLs]
		switch err = k.MayWrite(); {
		case err != nil:
		case len(records[name].Entries) == 0:
			err = k.Records.Delete(ctx, name, before[name].Version)
		default:
			row, err = k.Records.Put(ctx, name, before[name].Version, *records[name])
		}
		mu.Lock()
		defer mu.Unlock()
		k.rows[name] = row
		return err
	})
}
