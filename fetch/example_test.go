package fetch_test

import (
	"context"
	"fmt"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

type announcingPool struct{ fetch.Pool }

func (p announcingPool) Assign(tasks []fetch.Task) {
	for _, task := range tasks {
		fmt.Println("copying", task.TopicPartition)
	}
	p.Pool.Assign(tasks)
}

// A Factory can change the Config, and wrap the built-in pool.
func ExampleFactory() {
	var factory fetch.Factory = func(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
		config.BufferMemory /= 2
		pool, err := fetch.NewPool(ctx, config)
		return announcingPool{pool}, err
	}

	t := new(testkit.Script)
	defer t.Close()
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a", "b", "c")
	testkit.Start(t, "dr", east, west, mirror.WithPool(factory)).Sync()
	// Output: copying orders-0
}
