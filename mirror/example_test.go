package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"time"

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
	east.Consume("billing", "orders", 2)
	testkit.Start(t, "dr", east, west).Sync()
	ctx := context.Background()

	east.Down()
	admin, err := mirror.NewAdmin(west.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer admin.Close()
	report, err := admin.Stop(ctx, "dr", mirror.Because("east is down"))
	if err != nil {
		log.Fatal(err)
	}
	for _, topic := range report.Topics {
		fmt.Println(topic.Topic, "is", topic.State, "at offset", topic.Partitions[0].Position)
	}
	fmt.Println("billing goes on with", west.Consume("billing", "orders", 1))
	// Output:
	// orders is STOPPED at offset 3
	// billing goes on with c@2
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

func ExampleMirror_Check() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	east.Write("refunds", "a")
	west.Write("refunds", "not a copy")
	ctx := context.Background()

	m, err := mirror.New("dr", east.Config(), west.Config())
	if err != nil {
		log.Fatal(err)
	}
	found, err := m.Check(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("ready to run:", found.OK())
	for _, topic := range found.Topics {
		fmt.Println(topic.Topic, "can be copied:", topic.OK())
	}
	// Output:
	// ready to run: false
	// orders can be copied: true
	// refunds can be copied: false
}

func ExampleMirror_Run() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")

	m, err := mirror.New("dr", east.Config(), west.Config())
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- m.Run(ctx) }()

	if err := m.WaitCaughtUp(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("west holds", west.Read("orders"))

	cancel()
	fmt.Println("Run has returned", <-ended)
	// Output:
	// west holds a@0 b@1 c@2
	// Run has returned <nil>
}

func ExampleStatus() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	m := testkit.Start(t, "dr", east, west)
	m.Sync()

	status := m.Status()
	for _, p := range status.Partitions {
		if lag, known := p.Lag(); known {
			fmt.Println(p.TopicPartition, "is", p.State, "at offset", p.Position, "with a lag of", lag)
		} else {
			fmt.Println(p.TopicPartition, "is", p.State, "and its lag is unknown:", p.Err())
		}
	}
	fmt.Println("caught up:", status.CaughtUp())
	// Output:
	// orders-0 is MIRRORING at offset 3 with a lag of 0
	// caught up: true
}

func ExampleEvent() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")

	events := make(chan mirror.Event, 100)
	testkit.Start(t, "dr", east, west, mirror.WithEvents(events)).Sync()
	west.Write("orders", "oops") // only the mirror may write to a copy

	for event := range events {
		if e, is := event.(mirror.StateChanged); is && e.To == mirror.Failed {
			fmt.Println(e.TopicPartition, "is", e.To, "at offset", e.Failure.Offset)
			fmt.Println("a foreign write:", errors.Is(e.Failure, mirror.ErrForeignWrite))
			break
		}
	}
	// Output:
	// orders-0 is FAILED at offset 3
	// a foreign write: true
}

// An Admin needs only the destination, so it can run in another process than the mirror.
func ExampleAdmin() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	testkit.Start(t, "dr", east, west).Sync()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	admin, err := mirror.NewAdmin(west.Config())
	if err != nil {
		log.Fatal(err)
	}
	defer admin.Close()
	outcome, err := admin.Pause(ctx, "dr", mirror.OnTopics("orders"), mirror.Because("the link is being moved"))
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range outcome.Topics {
		fmt.Println(change.Topic, "went from", change.From, "to", change.To)
	}
	// Output: orders went from MIRRORING to PAUSED
}

func ExampleAdmin_Promote() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	testkit.Start(t, "dr", east, west).Sync()
	admin := west.Admin()

	east.Write("orders", "d") // the last write before the producers stop
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if _, err := admin.Promote(ctx, "dr", east.Config(), mirror.QuietFor(200*time.Millisecond)); err != nil {
		log.Fatal(err)
	}
	west.Write("orders", "e")
	fmt.Println(west.Read("orders"))
	// Output: a@0 b@1 c@2 d@3 e@4
}

func ExampleMirror_SetFilters() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	east.Write("refunds", "r")

	m := testkit.Start(t, "dr", east, west, mirror.WithTopics("orders"))
	m.Sync()
	fmt.Printf("before: [%s]\n", west.Read("refunds"))

	if err := m.SetFilters(mirror.WithTopics("orders", "refunds")); err != nil {
		log.Fatal(err)
	}
	m.Sync()
	fmt.Printf("after: [%s]\n", west.Read("refunds"))
	// Output:
	// before: []
	// after: [r@0]
}

func ExampleShared() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("shop-orders", "a", "b")
	east.Write("bank-transfers", "c")

	shared, err := mirror.NewShared(256 << 20) // the memory for all of them
	if err != nil {
		log.Fatal(err)
	}
	for _, team := range []string{"shop", "bank"} {
		testkit.Start(t, team, east, west, mirror.WithShared(shared), mirror.WithTopics(team+"-.*")).Sync()
	}

	mirrors, err := west.Admin(mirror.WithShared(shared)).List(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range mirrors {
		fmt.Println(m.Mirror, "copies", m.Topics)
	}
	// Output:
	// bank copies [bank-transfers]
	// shop copies [shop-orders]
}

func ExampleMask() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")

	cardNumber := regexp.MustCompile(`\d{16}`)
	mask := mirror.Mask{
		Topics:  []string{"payments"},
		Version: "1",
		Apply: func(record *kgo.Record) (keep bool, err error) {
			record.Value = cardNumber.ReplaceAll(record.Value, []byte("****"))
			return string(record.Value) != "test", nil
		},
	}
	east.Write("payments", "card=4111111111111111", "test", "cash")
	testkit.Start(t, "dr", east, west, mirror.WithMasks(mask)).Sync()
	fmt.Println(west.Read("payments"))
	// Output: card=****@0 cash@2
}
