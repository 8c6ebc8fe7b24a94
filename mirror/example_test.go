package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

func ExampleNew() {
	east, west := mirror.Cluster(kgo.SeedBrokers("east:9092")), mirror.Cluster(kgo.SeedBrokers("west:9092"))
	_, err := mirror.New("dr", east, west, mirror.WithTopics("orders.*"), mirror.WithBufferMemory(100))
	fmt.Println(errors.Is(err, mirror.ErrInvalid), err)
	// Output: true invalid configuration: buffer.memory is 100 and must be at least 1048576 [in Go: WithBufferMemory for buffer.memory]
}

func ExampleAdmin_Stop() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	testkit.Start(t, "dr", east, west).Sync()

	east.Down()
	admin, err := mirror.NewAdmin(west.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer admin.Close()
	report, err := admin.Stop(context.Background(), "dr", mirror.OnTopics("orders.*"), mirror.Because("east is down"))
	if err != nil {
		log.Fatal(err)
	}
	for _, topic := range report.Topics {
		fmt.Println(topic.Topic, topic.State, "at offset", topic.Partitions[0].Position)
	}
	// Output: orders STOPPED at offset 3
}

func ExampleMirror_Verify() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	m := testkit.Start(t, "dr", east, west)
	m.Sync()

	verification, err := m.Verify(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(verification.OK(), verification.Partitions[0].Compared)
	// Output: true 3
}
