package mirrortest

import (
	"context"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Costs counts what mirrors take of their process. As a franz-go hook it sees their connections.
type Costs struct{ connections atomic.Int64 }

// Cost is a count at one moment. The goroutines are those of the whole process, but for the broker model's.
type Cost struct{ Clients, Connections, Goroutines int }

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (c *Costs) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		c.connections.Add(1)
	}
}

// OnBrokerDisconnect implements [kgo.HookBrokerDisconnect].
func (c *Costs) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) { c.connections.Add(-1) }

// Now stops the world for a moment.
func (c *Costs) Now() Cost {
	stacks := make([]byte, 16<<20)
	cost := Cost{Connections: int(c.connections.Load())}
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if !strings.Contains(stack, "brokermodel.(*link)") {
			cost.Goroutines++
		}
		if strings.Contains(stack, ").reapConnectionsLoop(") {
			cost.Clients++
		}
	}
	return cost
}

// WatchHeap samples the heap, garbage included, until peak is called. That gives its greatest growth in bytes.
func WatchHeap() (peak func() int64) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	runtime.GC()
	before, most := heap(), int64(0)
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			most = max(most, heap()-before)
		}
	})
	return func() int64 {
		stop()
		watching.Wait()
		return most
	}
}
