package credentials

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	requestHeadBytes   = 12 // size, key, version, correlation ID
	replyHeadBytes     = 8  // size, correlation ID
	maxLoginReplyBytes = 64 << 10
)

// loginConn adds the file and the key to the message with which a broker rejects a login. franz-go
// tells neither the mechanism nor a hook of a rejection, so the connection is the only place for it.
// All other bytes pass unchanged.
type loginConn struct {
	net.Conn
	rejected func() error
	awaited  atomic.Pointer[[requestHeadBytes]byte]
	unread   []byte
}

func (c *loginConn) Write(request []byte) (int, error) {
	if len(request) >= requestHeadBytes && int(binary.BigEndian.Uint32(request)) == len(request)-4 &&
		kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.SASLAuthenticate {
		head := [requestHeadBytes]byte(request)
		c.awaited.Store(&head)
	}
	return c.Conn.Write(request)
}

func (c *loginConn) Read(into []byte) (n int, err error) {
	if len(c.unread) == 0 {
		request := c.awaited.Swap(nil)
		if request == nil {
			return c.Conn.Read(into)
		}
		if c.unread, err = c.readLoginReply(request); err != nil {
			return 0, err
		}
	}
	n = copy(into, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *loginConn) readLoginReply(request *[requestHeadBytes]byte) ([]byte, error) {
	head := make([]byte, replyHeadBytes)
	if _, err := io.ReadFull(c.Conn, head); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head)
	if size <= 4 || size > maxLoginReplyBytes || !bytes.Equal(head[4:], request[8:]) {
		return head, nil
	}
	frame := append(head, make([]byte, size-4)...)
	if _, err := io.ReadFull(c.Conn, frame[replyHeadBytes:]); err != nil {
		return nil, err
	}
	return explainRejection(frame, int16(binary.BigEndian.Uint16(request[6:])), c.rejected), nil
}

func explainRejection(frame []byte, version int16, rejected func() error) []byte {
	reply := kmsg.SASLAuthenticateResponse{Version: version}
	body := replyHeadBytes
	if reply.IsFlexible() {
		if frame[body] != 0 { // the header has tags, which no broker sends
			return frame
		}
		body++
	}
	if reply.ReadFrom(frame[body:]) != nil || reply.ErrorCode != kerr.SaslAuthenticationFailed.Code {
		return frame
	}
	message := rejected().Error()
	if reply.ErrorMessage != nil {
		message += " (the broker says: " + (*reply.ErrorMessage)[:min(len(*reply.ErrorMessage), 1024)] + ")"
	}
	reply.ErrorMessage = &message
	frame = reply.AppendTo(slices.Clone(frame[:body]))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
