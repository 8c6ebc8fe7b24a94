package metasync_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// catalogue is a service that knows which team owns each topic of one cluster.
type catalogue interface {
	Owner(ctx context.Context, topic string) (team string, err error)
	SetOwner(ctx context.Context, topic, team string) error
}

// owners gives each copy the owner of its original.
type owners struct{ source, destination catalogue }

func (o owners) Sync(ctx context.Context, round metasync.Round) (report metasync.Report, err error) {
	for _, topic := range round.Topics {
		want, err := o.source.Owner(ctx, round.SourceTopic(topic))
		if err != nil {
			return report, err
		}
		have, err := o.destination.Owner(ctx, topic)
		if err != nil {
			return report, err
		}
		switch {
		case want == "":
			report.Skipped = append(report.Skipped, lifecycle.Skipped{Subject: "topic " + topic, Reason: "it has no owner"})
		case want == have:
		case !round.Held():
			return report, lifecycle.ErrLeaseLost
		default:
			if err := o.destination.SetOwner(ctx, topic, want); err != nil {
				return report, err
			}
			report.Changes++
		}
	}
	return report, nil
}

// memoryCatalogue stands in for the service.
type memoryCatalogue struct{ teams sync.Map }

func catalogueOf(teams map[string]string) *memoryCatalogue {
	c := new(memoryCatalogue)
	for topic, team := range teams {
		c.teams.Store(topic, team)
	}
	return c
}

func (c *memoryCatalogue) Owner(_ context.Context, topic string) (string, error) {
	stored, _ := c.teams.Load(topic)
	team, _ := stored.(string)
	return team, nil
}

func (c *memoryCatalogue) SetOwner(_ context.Context, topic, team string) error {
	c.teams.Store(topic, team)
	return nil
}

// A synchronizer of your own runs beside the built-in ones, and shows in status like them.
func ExampleSynchronizer() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	ctx := context.Background()

	east.Write("orders", "a")
	east.Write("scratch", "b")
	eastOwners, westOwners := catalogueOf(map[string]string{"orders": "shop"}), catalogueOf(nil)

	m := testkit.Start(t, "dr", east, west, mirror.WithSynchronizer("owners", time.Minute, owners{eastOwners, westOwners}))
	m.Sync()

	team, _ := westOwners.Owner(ctx, "orders")
	fmt.Println("on west, orders belongs to", team)
	for _, status := range m.Status().Syncs {
		if status.Kind == "owners" {
			fmt.Println("error:", status.Err(), "skipped:", status.Skipped)
		}
	}
	// Output:
	// on west, orders belongs to shop
	// error: <nil> skipped: [{topic scratch it has no owner}]
}

func TestOwnersAreNotWrittenWithoutTheLease(t *testing.T) {
	source, destination := catalogueOf(map[string]string{"orders": "shop"}), catalogueOf(nil)
	_, err := owners{source, destination}.Sync(t.Context(), metasync.Round{
		Topics:      []string{"orders"},
		SourceTopic: func(topic string) string { return topic },
		Held:        func() bool { return false },
	})
	if team, _ := destination.Owner(t.Context(), "orders"); team != "" || !errors.Is(err, lifecycle.ErrLeaseLost) {
		t.Errorf("the owner is %q, and the error %v", team, err)
	}
}

// counted counts the changes that another synchronizer makes.
type counted struct {
	inner   metasync.Synchronizer
	changes *atomic.Int64
}

func (c counted) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	report, err := c.inner.Sync(ctx, round)
	c.changes.Add(int64(report.Changes))
	return report, err
}

// A wrapper does more around a built-in synchronizer, which keeps all of the mirror's options.
func ExampleSynchronizer_wrapper() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	east.Consume("billing", "orders", 2)

	var changes atomic.Int64
	counting := mirror.WithSyncWrapper(mirror.SyncGroups, func(inner metasync.Synchronizer) metasync.Synchronizer {
		return counted{inner, &changes}
	})
	testkit.Start(t, "dr", east, west, counting).Sync()
	fmt.Println("a group was moved:", changes.Load() > 0)
	// Output: a group was moved: true
}

// chosen has the mirror copy the topics that a function names.
type chosen func(context.Context) ([]string, error)

func (list chosen) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	topics, err := list(ctx)
	if err != nil {
		return metasync.Report{}, err
	}
	return round.Admit(ctx, topics...)
}

// A replacement for the sync of topics chooses what is copied, and leaves the rest to Admit.
func ExampleRound_admit() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")

	east.Write("orders", "a")
	east.Write("scratch", "b")
	list := chosen(func(context.Context) ([]string, error) { return []string{"orders", "refunds"}, nil })
	m := testkit.Start(t, "dr", east, west, mirror.WithSynchronizer(mirror.SyncTopics, time.Minute, list))
	m.Sync()

	status := m.Status()
	for _, topic := range status.Topics {
		fmt.Println("copying", topic.Topic)
	}
	for _, kind := range status.Syncs {
		if kind.Kind == mirror.SyncTopics {
			fmt.Println(kind.Skipped[0].Subject, "is", kind.Skipped[0].Reason)
		}
	}
	// Output:
	// copying orders
	// topic refunds is not mirrored: the source has no topic of this name, or does not let the mirror describe it
}
