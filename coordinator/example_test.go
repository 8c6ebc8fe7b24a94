package coordinator_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/clustermirror/clustermirror/coordinator"
)

func ExampleStore() {
	var store coordinator.Store = coordinator.NewMemoryStore()
	ctx := context.Background()
	first, _ := store.Swap(ctx, "key", coordinator.Absent, []byte("one"))
	_, won := store.Swap(ctx, "key", first, []byte("two"))
	_, lost := store.Swap(ctx, "key", first, []byte("three"))
	entry, _ := store.Get(ctx, "key")
	fmt.Println(won, errors.Is(lost, coordinator.ErrConflict), string(entry.Value))
	// Output: <nil> true two
}
