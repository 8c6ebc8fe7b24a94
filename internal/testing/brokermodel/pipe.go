package brokermodel

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// maxRequestBytes is Kafka's socket.request.max.bytes.
const maxRequestBytes = 100 << 20

// A pipe is a connection whose writes never wait. As a net.Conn it is the client's end.
type pipe struct {
	address

	mu                   sync.Mutex
	forBroker, forClient sync.Cond
	requests, replies    bytes.Buffer
	closed               bool // By the client.
	broken               bool // By the broker or the network.
	deadline, lastWrite  time.Time
	alarm                *time.Timer
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

func newPipe(to string) *pipe {
	p := &pipe{address: address(to)}
	p.forBroker.L, p.forClient.L = &p.mu, &p.mu
	return p
}

func (p *pipe) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: p.Network(), Addr: p.address, Err: err}
}

func (p *pipe) Read(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch {
		case p.closed:
			return 0, p.failure("read", net.ErrClosed)
		case !p.deadline.IsZero() && !time.Now().Before(p.deadline):
			return 0, p.failure("read", os.ErrDeadlineExceeded)
		case p.replies.Len() > 0:
			return p.replies.Read(into)
		case p.broken:
			return 0, io.EOF
		}
		p.awaitReply()
	}
}

func (p *pipe) awaitReply() {
	if p.deadline.IsZero() {
		p.forClient.Wait()
		return
	}
	if p.alarm == nil {
		p.alarm = time.AfterFunc(time.Until(p.deadline), func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.forClient.Broadcast()
		})
	} else {
		p.alarm.Reset(time.Until(p.deadline))
	}
	p.forClient.Wait()
	p.alarm.Stop()
}

func (p *pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		return 0, p.failure("write", net.ErrClosed)
	case p.broken:
		return 0, p.failure("write", os.NewSyscallError("write", syscall.EPIPE))
	}
	p.lastWrite = time.Now()
	p.forBroker.Signal()
	return p.requests.Write(data)
}

func (p *pipe) Close() error {
	p.end(&p.closed)
	return nil
}

func (p *pipe) cut() { p.end(&p.broken) }

func (p *pipe) end(how *bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*how = true
	p.forBroker.Signal()
	p.forClient.Broadcast()
}

func (p *pipe) LocalAddr() net.Addr              { return address("client.invalid:1") }
func (p *pipe) RemoteAddr() net.Addr             { return p.address }
func (p *pipe) SetDeadline(t time.Time) error    { return p.SetReadDeadline(t) }
func (p *pipe) SetWriteDeadline(time.Time) error { return nil }

func (p *pipe) SetReadDeadline(t time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deadline = t
	p.forClient.Broadcast()
	return nil
}

// receive returns the next request without its length, or nil if no more can come.
func (p *pipe) receive() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if sent := p.requests.Bytes(); len(sent) >= 4 {
			size := binary.BigEndian.Uint32(sent)
			if size > maxRequestBytes {
				return nil
			}
			if len(sent) >= 4+int(size) {
				return bytes.Clone(p.requests.Next(4 + int(size))[4:])
			}
		}
		if p.closed || p.broken {
			return nil
		}
		p.forBroker.Wait()
	}
}

func (p *pipe) reply(frame []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed && !p.broken {
		p.replies.Write(frame)
		p.forClient.Broadcast()
	}
}

func (p *pipe) lastWritten() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastWrite
}

func (p *pipe) hasRequest() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests.Len() > 0
}
