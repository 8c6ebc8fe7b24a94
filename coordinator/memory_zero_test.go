package coordinator_test

import (
	"errors"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
)

func TestAZeroMemoryStoreWorks(t *testing.T) {
	var store, other coordinator.MemoryStore
	empty, err := store.ListChanges(t.Context(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := store.Swap(t.Context(), "key", coordinator.Absent, []byte("value")); err != nil {
		t.Fatal(err)
	}
	if changes, err := store.ListChanges(t.Context(), "", empty.Cursor); err != nil || len(changes.Entries) != 1 {
		t.Errorf("the changes are %v, %v", changes, err)
	}
	if _, err := other.ListChanges(t.Context(), "", empty.Cursor); !errors.Is(err, coordinator.ErrCursorLost) {
		t.Errorf("another store takes the cursor: %v", err)
	}
}
