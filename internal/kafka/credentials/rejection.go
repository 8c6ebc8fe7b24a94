package credentials

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	requestHeadBytes   = 12 // size, key, version, correlation ID
	replyHeadBytes     = 8  // size, correlation ID
	maxLoginReplyBytes = 64 << 10
)

// loginConn watches a connection for the broker's reply to a SASL request, and changes no byte. franz-go tells neither
// the mechanism nor a hook that a login was rejected, so only here can a rejected OAuth token be dropped, and the error
// name the file and the key to mend.
type loginConn struct {
	net.Conn
	login   *login
	awaited atomic.Pointer[[requestHeadBytes]byte]
	unread  []byte
}

func (c *loginConn) Write(request []byte) (int, error) {
	if len(request) >= requestHeadBytes && int(binary.BigEndian.Uint32(request)) == len(request)-4 {
		if key := kmsg.Key(binary.BigEndian.Uint16(request[4:])); key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate {
			c.awaited.Store(new([requestHeadBytes]byte(request)))
		}
	}
	return c.Conn.Write(request)
}

func (c *loginConn) Read(into []byte) (n int, err error) {
	if len(c.unread) == 0 {
		request := c.awaited.Swap(nil)
		if request == nil {
			return c.Conn.Read(into)
		}
		reply, err := c.readLoginReply(request)
		if err != nil {
			return 0, err
		}
		c.unread = reply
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
	key, version := kmsg.Key(binary.BigEndian.Uint16(request[4:])), int16(binary.BigEndian.Uint16(request[6:]))
	return frame, c.login.explain(key, version, frame[replyHeadBytes:])
}

// explain gives an error for a rejection that a change to the client file can mend, and nil for any other reply.
func (l *login) explain(key kmsg.Key, version int16, body []byte) error {
	if key == kmsg.SASLHandshake {
		reply := kmsg.SASLHandshakeResponse{Version: version}
		if reply.ReadFrom(body) != nil {
			return nil
		}
		switch reply.ErrorCode {
		case kerr.IllegalSaslState.Code:
			return fmt.Errorf("%w: %w", failure(l.settings, keyProtocol, "asks for SASL, but the broker's listener takes none"), kerr.IllegalSaslState)
		case kerr.UnsupportedSaslMechanism.Code:
			offered := strings.Join(reply.SupportedMechanisms, ", ")
			return fmt.Errorf("%w: %w", failure(l.settings, mechanismKey(l.settings), "is not one that the broker offers (%.200q)", offered), kerr.UnsupportedSaslMechanism)
		}
		return nil
	}
	reply := kmsg.SASLAuthenticateResponse{Version: version}
	if reply.IsFlexible() {
		body = body[1:] // the header's count of tags, of which brokers send none
	}
	if reply.ReadFrom(body) != nil || reply.ErrorCode != kerr.SaslAuthenticationFailed.Code {
		return nil
	}
	if reply.ErrorMessage == nil {
		return fmt.Errorf("%w: %w", l.rejected(), kerr.SaslAuthenticationFailed)
	}
	return fmt.Errorf("%w (the broker says: %.500q): %w", l.rejected(), *reply.ErrorMessage, kerr.SaslAuthenticationFailed)
}
