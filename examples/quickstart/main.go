// Command quickstart mirrors three topics between two in-process clusters, and
// shows that every record keeps its offset. It needs nothing but Go.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

var topics = []string{"plain", "transactional", "trimmed"}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	script := new(testkit.Script)
	defer script.Close()
	east, west := testkit.NewCluster(script, "east"), testkit.NewCluster(script, "west")
	if err := writeSamples(ctx, east); err != nil {
		return err
	}

	// With real clusters, these are mirror.Cluster(kgo.SeedBrokers("east:9092")) and so on.
	m, err := mirror.New("quickstart", east.Config(), west.Config(), mirror.WithTopics(topics...))
	if err != nil {
		return err
	}
	if err := runUntilCaughtUp(ctx, m); err != nil {
		return err
	}

	showOffsets(east, west)
	return verify(ctx, m)
}

// writeSamples fills the topics. A mirror that only consumes and produces would give the last two topics' records other offsets.
func writeSamples(ctx context.Context, source *testkit.Cluster) error {
	source.Write("plain", "one", "two", "three")
	source.Write("trimmed", "monday", "tuesday", "wednesday", "thursday", "friday")
	source.CreateTopic("transactional", 1)
	client := source.Client(kgo.TransactionalID("quickstart"), kgo.DefaultProduceTopic("transactional"))
	transact := func(outcome kgo.TransactionEndTry, records ...*kgo.Record) error {
		return multierr.Combine(client.BeginTransaction(), client.ProduceSync(ctx, records...).FirstErr(), client.EndTransaction(ctx, outcome))
	}
	return multierr.Combine(
		// Aborted records take offsets, and so does the end of each transaction.
		transact(kgo.TryCommit, kgo.StringRecord("ordered"), kgo.StringRecord("paid")),
		transact(kgo.TryAbort, kgo.StringRecord("charged twice")),
		transact(kgo.TryCommit, kgo.StringRecord("shipped")),
		// As after retention, this log does not start at 0.
		source.Fake().DeleteRecords("trimmed", 0, 3),
	)
}

// runUntilCaughtUp stops the mirror once it has no lag. A service just calls m.Run(ctx).
func runUntilCaughtUp(ctx context.Context, m *mirror.Mirror) error {
	running, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- m.Run(running) }()

	err := m.WaitCaughtUp(ctx)
	stop()
	return cmp.Or(<-done, err)
}

// showOffsets prints where a consumer finds each record on each cluster.
func showOffsets(source, destination *testkit.Cluster) {
	const line = "%-15s%-10s%15v%20v\n"
	fmt.Printf(line, "TOPIC", "RECORD", "SOURCE-OFFSET", "DESTINATION-OFFSET")
	for _, topic := range topics {
		originals, copies := source.Read(topic), destination.Read(topic)
		for i := range min(len(originals), len(copies)) {
			fmt.Printf(line, topic, copies[i].Value, originals[i].Offset, copies[i].Offset)
		}
	}
}

// verify compares both clusters record by record.
func verify(ctx context.Context, m *mirror.Mirror) error {
	verification, err := m.Verify(ctx)
	if err != nil {
		return err
	}
	var records int64
	for _, p := range verification.Partitions {
		if !p.OK() || p.Lag > 0 {
			return fmt.Errorf("not verified: %v", p)
		}
		records += p.Compared
	}
	fmt.Printf("\nVerified: all %d records have the same offset, key, value, headers and timestamp.\n", records)
	return nil
}
