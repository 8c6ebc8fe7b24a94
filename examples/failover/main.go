// Command failover loses a region, moves to the other one and comes back, on two in-process clusters.
// It needs nothing but Go. It shows each record as value@offset.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// The mirror has the same name in both directions. Each direction keeps its state on its own destination.
const name, topic, group = "dr", "orders", "billing"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

type story struct {
	script     *testkit.Script
	east, west *testkit.Cluster
	// A service runs these with mirror.New and Run.
	toWest, toEast *testkit.Host
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	script := new(testkit.Script)
	defer script.Close()
	s := &story{script: script, east: testkit.NewCluster(script, "east"), west: testkit.NewCluster(script, "west")}
	for i, step := range []struct {
		title string
		play  func(context.Context) error
	}{
		{"Mirror east to west", s.mirrorToWest},
		{"Lose east", s.loseEast},
		{"Fail over to west", s.failOver},
		{"East returns, and the failback halts", s.startFailback},
		{"Export the stranded records, and recover", s.recoverEast},
		{"Restore the original direction", s.reverse},
	} {
		fmt.Printf("%d. %s\n", i+1, step.title)
		if err := step.play(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
	}
	return nil
}

func tell(words ...any) { fmt.Println(append([]any{"  "}, words...)...) }

// tellOfCopy waits for a mirror, and shows what its destination then has.
func tellOfCopy(host *testkit.Host, destination *testkit.Cluster, region string) {
	host.Sync()
	tell(region, "holds", destination.Read(topic))
	tell(group, "stands at offset", destination.Committed(group, topic, 0), "on", region)
}

func (s *story) mirrorToWest(context.Context) error {
	s.toWest = testkit.Start(s.script, name, s.east, s.west, mirror.WithTopics(topic))
	tell("east takes", s.east.Write(topic, "a", "b", "c", "d", "e"))
	tell(group, "reads on east:", s.east.Consume(group, topic, 3))
	tellOfCopy(s.toWest, s.west, "west")
	return nil
}

func (s *story) loseEast(context.Context) error {
	// The mirror ends a moment before east fails, so f and g are stranded: only east has them.
	s.toWest.End()
	tell("east takes", s.east.Write(topic, "f", "g"))
	s.east.Down()
	return nil
}

func (s *story) failOver(ctx context.Context) error {
	// Headroom makes west skip the offsets that east may have used for records that were not copied, so a failback keeps all offsets.
	report, err := s.west.Admin().Stop(ctx, name, mirror.Headroom(10), mirror.Because("east is down"))
	if err != nil {
		return err
	}
	stopped := report.Topics[0]
	tell(topic, "is", stopped.State, "on west, copied up to offset", stopped.Partitions[0].Position)
	tell(group, "reads on west:", s.west.Consume(group, topic, 2))
	tell("west takes", s.west.Write(topic, "h", "i"))
	tell(group, "reads on west:", s.west.Consume(group, topic, 1))
	return nil
}

// startFailback needs no call of its own: a failback is a mirror in the other direction.
func (s *story) startFailback(ctx context.Context) error {
	s.east.Up()
	s.toEast = testkit.Start(s.script, name, s.west, s.east, mirror.WithTopics(topic))
	err := s.toEast.WaitCaughtUp(ctx)
	failure, failed := errors.AsType[*mirror.Failure](err)
	if !failed || !errors.Is(err, mirror.ErrDiverged) {
		return multierr.Append(errors.New("it has not halted"), err)
	}
	fmt.Printf("   %s-%d is FAILED: %s\n", failure.Topic, failure.Partition, failure.Detail)
	return nil
}

func (s *story) recoverEast(ctx context.Context) error {
	admin := s.east.Admin()
	var stranded testkit.Records
	for record, err := range admin.Stranded(ctx, name) {
		if err != nil {
			return err
		}
		stranded = append(stranded, record)
	}
	tell("stranded on east:", stranded)
	if _, err := admin.Recover(ctx, name, mirror.UsingPolicy(mirror.Append)); err != nil {
		return err
	}
	// Only h and i are copied back, and they keep their offsets.
	tellOfCopy(s.toEast, s.east, "east")
	return nil
}

func (s *story) reverse(ctx context.Context) error {
	// West's topic stays STOPPED under this host until Reverse starts it.
	s.toWest = testkit.Start(s.script, name, s.east, s.west, mirror.WithTopics(topic))
	// Without ACLs, Reverse waits for the source to be quiet. A short wait is enough here, since this program is the only writer.
	if _, err := s.east.Admin().Reverse(ctx, name, s.west.Config(), mirror.QuietFor(200*time.Millisecond)); err != nil {
		return err
	}
	tell("east takes", s.east.Write(topic, "j"))
	tell(group, "reads on east:", s.east.Consume(group, topic, 2))
	tellOfCopy(s.toWest, s.west, "west")
	return nil
}
