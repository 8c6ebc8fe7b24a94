package testkit

import (
	"net"
	"sync"
)

// gate is a listener that can be shut. It keeps its port meanwhile, so that no other test takes that.
type gate struct {
	net.Listener
	mu   sync.Mutex
	shut bool
	open map[net.Conn]bool
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if g.admit(conn) {
			return admitted{conn, g}, nil
		}
		_ = conn.Close()
	}
}

func (g *gate) admit(conn net.Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut {
		return false
	}
	if g.open == nil {
		g.open = make(map[net.Conn]bool)
	}
	g.open[conn] = true
	return true
}

func (g *gate) setShut(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut = shut; shut {
		for conn := range g.open {
			_ = conn.Close()
		}
		g.open = nil
	}
}

func (g *gate) isShut() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.shut
}

// admitted is a connection that its gate forgets once it is closed.
type admitted struct {
	net.Conn
	gate *gate
}

func (a admitted) Close() error {
	a.gate.mu.Lock()
	delete(a.gate.open, a.Conn)
	a.gate.mu.Unlock()
	return a.Conn.Close()
}
