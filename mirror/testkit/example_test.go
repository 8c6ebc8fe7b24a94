package testkit_test

import (
	"context"
	"fmt"

	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// A consumer group goes on after a disaster where it left off.
func Example() {
	t := new(testkit.Script) // in a test, its *testing.T
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	fmt.Println("on east:", east.Consume("billing", "orders", 2))
	testkit.Start(t, "dr", east, west).Sync()

	east.Down()
	if _, err := west.Admin().Stop(context.Background(), "dr"); err != nil {
		t.Fatalf("failing over: %v", err)
	}
	west.Write("orders", "d")
	fmt.Println("on west:", west.Consume("billing", "orders", 2))
	// Output:
	// on east: a@0 b@1
	// on west: c@2 d@3
}
