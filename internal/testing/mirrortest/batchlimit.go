package mirrortest

import (
	"context"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/mirror"
)

// WithBatchLimit keeps the mirror from building larger batches, so that a short log takes many writes.
func WithBatchLimit(bytes int32) mirror.Option {
	return mirror.WithPool(func(ctx context.Context, config fetch.Config) (fetch.Pool, error) {
		pool, err := fetch.NewPool(ctx, config)
		return limitedPool{pool, bytes}, err
	})
}

type limitedPool struct {
	fetch.Pool
	bytes int32
}

func (p limitedPool) Assign(tasks []fetch.Task) {
	for i := range tasks {
		tasks[i].MaxBatchBytes = p.bytes
	}
	p.Pool.Assign(tasks)
}
