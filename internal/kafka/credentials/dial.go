package credentials

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// plainDialer has franz-go's default timeout, which covers the TLS handshake too.
var plainDialer = &net.Dialer{Timeout: 10 * time.Second}

// dialer connects to brokers. kgo.DialTLSConfig cannot follow a renewed trust store: its roots are fixed, and
// a callback that verifies in its place is not told the broker's host when that is an IP address.
type dialer struct {
	tls   *tlsClient
	login *login
}

func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	connect := plainDialer.DialContext
	if d.tls != nil {
		connect = d.tls.dial
	}
	conn, err := connect(ctx, network, address)
	if err != nil || d.login == nil {
		return conn, err
	}
	return &loginConn{Conn: conn, login: d.login}, nil
}

func (c *tlsClient) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	conn, err := (&tls.Dialer{NetDialer: plainDialer, Config: c.config(host)}).DialContext(ctx, network, address)
	if err != nil {
		return nil, c.explainAlert(err)
	}
	return tlsConn{Conn: conn.(*tls.Conn), client: c}, nil
}

// tlsConn explains that the server has rejected the client's certificate, which in TLS 1.3 shows only at the first read.
type tlsConn struct {
	*tls.Conn
	client *tlsClient
}

func (c tlsConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	return n, c.client.explainAlert(err)
}

func (c *tlsClient) explainAlert(err error) error {
	// Only the text tells which alert came, since crypto/tls does not export the type of a received one.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate") {
		return fmt.Errorf("%w: %w", failure(c.settings, c.certificateKey(), "gives no client certificate that the server accepts"), err)
	}
	return err
}

// tlsHook is a franz-go hook on each client whose file asks for TLS.
type tlsHook struct{ client *tlsClient }

// OnBrokerConnect closes an unencrypted connection before anything is sent on it. Such a connection is made
// only if the user has added a kgo.Dialer option, which replaces this package's.
func (h tlsHook) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, conn net.Conn, err error) {
	if err != nil {
		return
	}
	if wrapped, ok := conn.(*loginConn); ok {
		conn = wrapped.Conn
	}
	if _, encrypted := conn.(interface{ ConnectionState() tls.ConnectionState }); !encrypted {
		h.client.logger.Error("closing an unencrypted connection", "reason", h.client.settings.Refuse(keyProtocol, "asks for TLS, but another dialer has replaced the one that speaks it"))
		_ = conn.Close()
	}
}

// ClientCertificates gives package acl the certificates from which it derives the mirror's principal.
func (h tlsHook) ClientCertificates() []tls.Certificate { return h.client.identities() }
