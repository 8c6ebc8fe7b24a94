package metasync_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// schemas stands for a synchronizer that copies each topic's schemas to another registry.
type schemas struct{ synced chan<- string }

func (s schemas) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	for _, topic := range round.Topics {
		if !round.Held() {
			return metasync.Report{}, lifecycle.ErrLeaseLost
		}
		select {
		case s.synced <- topic:
		case <-ctx.Done():
			return metasync.Report{}, ctx.Err()
		}
	}
	return metasync.Report{Changes: len(round.Topics)}, nil
}

func ExampleSynchronizer() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	synced := make(chan string)
	m, err := mirror.New("dr", east.Config(), west.Config(), mirror.WithSynchronizer("schemas", time.Minute, schemas{synced}))
	if err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		fmt.Println("synced the schemas of", <-synced)
		cancel()
	}()
	if err := m.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: synced the schemas of orders
}
