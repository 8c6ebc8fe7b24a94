package proxy

import (
	"context"
	"net"
	"sync"
)

// Gate listens on loopback in place of one listener of a broker, for callers that take no dialer, such as other brokers.
type Gate struct {
	listener *listener

	mu sync.Mutex
	// opened is closed while the gate is open.
	opened chan struct{}
}

// StartGate starts an open gate to a broker. The caller must Close it.
func StartGate(broker string) (g *Gate, err error) {
	g = &Gate{opened: make(chan struct{})}
	close(g.opened)
	if g.listener, err = listen(func(ctx context.Context, client net.Conn) { g.serve(ctx, client, broker) }); err != nil {
		return nil, err
	}
	return g, nil
}

// Addr is the address to dial in place of the broker's.
func (g *Gate) Addr() string { return g.listener.addr() }

// Close ends all connections and waits for the gate's goroutines.
func (g *Gate) Close() { g.listener.close() }

// Shut holds up all bytes until open is called, which must happen once and before the next Shut.
// They then arrive, as TCP has them do after a partition of the network.
func (g *Gate) Shut() (open func()) {
	opened := make(chan struct{})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened = opened
	return func() { close(opened) }
}

func (g *Gate) serve(ctx context.Context, client net.Conn, broker string) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", broker)
	if err != nil {
		return
	}
	var both sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		both.Go(func() {
			g.carry(ctx, ends[0], ends[1])
			_, _ = client.Close(), server.Close()
		})
	}
	both.Wait()
}

func (g *Gate) carry(ctx context.Context, from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		length, readErr := from.Read(buffer)
		g.mu.Lock()
		opened := g.opened
		g.mu.Unlock()
		select {
		case <-opened:
		case <-ctx.Done():
			return
		}
		if _, err := to.Write(buffer[:length]); err != nil || readErr != nil {
			return
		}
	}
}
