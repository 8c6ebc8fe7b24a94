// Package shared holds what the pools of several mirrors in one process have in common: clients, memory, a rate limit, codecs,
// and one long poll for the idle partitions of each source broker.
package shared

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/refcount"
)

// MemoryPerCodec keeps the codecs, at about 4 MiB each, to a quarter of the memory.
const MemoryPerCodec = 16 << 20

// Resources has no goroutine and no connection while no pool uses it.
type Resources struct {
	Clients cluster.Clients
	Memory  *Memory
	// BytesPerSecond is the limit of Rate, or 0 for none.
	BytesPerSecond atomic.Int64
	Rate           *Rate
	Shaping        route.Shared

	tools chan *route.Tools
	polls refcount.Table[pollKey, *idlePoll]
}

// New takes the memory that all pools together may use, with their garbage.
func New(bufferMemory int64) *Resources {
	r := &Resources{Memory: newMemory(bufferMemory)}
	r.Rate = NewRate(r.BytesPerSecond.Load)
	// There is one more than there are cores, so that a batch which passes through seldom waits for a merge.
	r.tools = make(chan *route.Tools, min(runtime.GOMAXPROCS(0)+1, max(2, int(bufferMemory/MemoryPerCodec))))
	for range cap(r.tools) {
		r.tools <- route.NewTools()
	}
	return r
}

// Equip lends a Shaper codecs until done is called, which must be before any I/O. With nil Resources the Shaper keeps its own.
func (r *Resources) Equip(shaper *route.Shaper) (done func()) {
	if r == nil {
		return func() {}
	}
	shaper.Tools = <-r.tools
	return func() {
		r.tools <- shaper.Tools
		shaper.Tools = nil
	}
}

type contextKey struct{}

// Offer hands the resources, which may be nil, to the built-in pool, through any factory that wraps it.
func Offer(ctx context.Context, r *Resources) context.Context {
	return context.WithValue(ctx, contextKey{}, r)
}

// Offered gives nil for a mirror that shares nothing.
func Offered(ctx context.Context) *Resources {
	r, _ := ctx.Value(contextKey{}).(*Resources)
	return r
}
