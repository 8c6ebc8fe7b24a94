package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wires makes and counts a copier's connections.
type wires struct {
	// certificate, unless it is empty, is the brokers' in PEM, and has every connection use TLS.
	certificate string
	open        atomic.Int64
	// produced counts the bytes of Produce requests.
	produced atomic.Int64
}

// dialer connects to via, if that is set, and holds all Produce requests until stall after the first.
func (w *wires) dialer(via string, stall time.Duration) kgo.Opt {
	hold := sync.OnceFunc(func() { time.Sleep(stall) })
	dial := new(net.Dialer).DialContext
	if w.certificate != "" {
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM([]byte(w.certificate))
		dial = (&tls.Dialer{Config: &tls.Config{RootCAs: trusted}}).DialContext
	}
	return kgo.Dialer(func(ctx context.Context, network, broker string) (net.Conn, error) {
		conn, err := dial(ctx, network, cmp.Or(via, broker))
		if err != nil {
			return nil, err
		}
		w.open.Add(1)
		return wire{conn, hold, sync.OnceFunc(func() { w.open.Add(-1) }), &w.produced}, nil
	})
}

type wire struct {
	net.Conn
	hold, closed func()
	produced     *atomic.Int64
}

// Write relies on franz-go to write each request in one call.
func (w wire) Write(request []byte) (int, error) {
	const keyAt = 4
	if len(request) > keyAt+2 && kmsg.Key(binary.BigEndian.Uint16(request[keyAt:])) == kmsg.Produce {
		w.hold()
		w.produced.Add(int64(len(request)))
	}
	return w.Conn.Write(request)
}

func (w wire) Close() error {
	w.closed()
	return w.Conn.Close()
}
