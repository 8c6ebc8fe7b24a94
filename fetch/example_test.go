package fetch_test

import (
	"context"
	"fmt"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// announcingPool is the built-in pool with one method changed.
type announcingPool struct{ fetch.Pool }

func (p announcingPool) Assign(tasks []fetch.Task) {
	for _, task := range tasks {
		fmt.Println("copying", task.TopicPartition)
	}
	p.Pool.Assign(tasks)
}

func newAnnouncingPool(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
	pool, err := fetch.NewPool(ctx, config)
	if err != nil {
		return nil, err
	}
	return announcingPool{pool}, nil
}

// A pool of your own can wrap the built-in one. The program examples/plain-pool has one that does the copying by itself.
func ExamplePool() {
	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	testkit.Start(t, "dr", east, west, mirror.WithPool(newAnnouncingPool)).Sync()
	// Output: copying orders-0
}

// A Factory can change the Config before it builds the pool.
func ExampleFactory() {
	var factory fetch.Factory = func(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
		config.BufferMemory /= 2
		fmt.Println("the pool gets", config.BufferMemory>>20, "MiB")
		return fetch.NewPool(ctx, config)
	}

	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	testkit.Start(t, "dr", east, west, mirror.WithPool(factory)).Sync()
	// Output: the pool gets 64 MiB
}
