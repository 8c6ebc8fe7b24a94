package storetest

import (
	"context"
	"errors"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
)

// forgetful has a ListChanges of its own, and inherits a ListsChangesOf that is true only of the inner store.
type forgetful struct{ *coordinator.MemoryStore }

func (forgetful) ListChanges(context.Context, string, coordinator.Cursor) (coordinator.Changes, error) {
	return coordinator.Changes{}, nil
}

func TestAStoreWhoseChangesAreNotAskedForDoesNotPassTheirChecks(t *testing.T) {
	for name, store := range map[string]coordinator.Store{
		"a wrapper that hides the methods":       struct{ coordinator.Store }{coordinator.NewMemoryStore()},
		"a wrapper that inherits ListsChangesOf": forgetful{coordinator.NewMemoryStore()},
	} {
		handles := 0
		open := func(context.Context) (coordinator.Store, func(), error) {
			handles++
			return store, func() { handles-- }, nil
		}
		if skipped, err := (check{"changes", ifListsChanges(checkChanges)}).run(t.Context(), open); !errors.Is(skipped, errNoChanges) || err != nil {
			t.Errorf("%s: the check is skipped for %v, with the error %v", name, skipped, err)
		}
		if err := Check(t.Context(), RequireChanges(open)); !errors.Is(err, errNoChanges) || handles != 0 {
			t.Errorf("%s: with changes required the suite gives %v, and leaves %d handles open", name, err, handles)
		}
	}
}
