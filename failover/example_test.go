package failover_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/failover"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

func ExampleStop() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	store := coordinator.NewMemoryStore()
	testkit.Start(t, "dr", east, west, mirror.WithStore(store)).Sync()

	east.Down()
	report, err := failover.Stop(context.Background(), failover.Request{
		Destination: west.Client(), DestinationClusterID: "west", Store: store, Mirror: "dr", Actor: "alice",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Topics[0].State, "at offset", report.Topics[0].Partitions[0].Position)
	// Output: STOPPED at offset 3
}

func ExampleReverse() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	store := coordinator.NewMemoryStore()
	testkit.Start(t, "dr", east, west, mirror.WithStore(store)).Sync()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	reversal, err := failover.Reverse(ctx, failover.Request{
		Destination: west.Client(), DestinationClusterID: "west", Store: store, Mirror: "dr", Quiet: 100 * time.Millisecond,
	}, east.Client(), store)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reversal.Promotion.Topics[0].State, "on west")
	fmt.Println(len(reversal.Started), "topic to copy back, with", reversal.Hosts, "hosts running")
	// Output:
	// STOPPED on west
	// 1 topic to copy back, with 0 hosts running
}
