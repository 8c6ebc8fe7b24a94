package clustermirror_test

import (
	"context"
	"fmt"
	"log"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

func Example() {
	// Two clusters in this process. A real one is mirror.Cluster(kgo.SeedBrokers("east:9092")).
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")

	m, err := mirror.New("dr", east.Config(), west.Config(), mirror.WithTopics("orders.*"))
	if err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- m.Run(ctx) }()

	if err := m.WaitCaughtUp(ctx); err != nil {
		log.Fatal(err)
	}
	for _, p := range m.Status().Partitions {
		fmt.Println(p.TopicPartition, p.State, p.Source.Offset, p.Destination.Offset)
	}
	cancel()
	if err := <-ended; err != nil {
		log.Fatal(err)
	}
	// Output: orders-0 MIRRORING 3 3
}
