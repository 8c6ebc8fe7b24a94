package credentials

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// dialTimeout is franz-go's default, and covers the TLS handshake too.
const dialTimeout = 10 * time.Second

// dialer connects to brokers. kgo.DialTLSConfig would not do: its roots are fixed, and a callback that
// verifies against renewed roots is not told the host when that is an IP address.
type dialer struct {
	tls   *tlsClient
	login *login
}

func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: dialTimeout}
	connect := plain.DialContext
	if d.tls != nil {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		connect = (&tls.Dialer{NetDialer: plain, Config: d.tls.config(host)}).DialContext
	}
	conn, err := connect(ctx, network, address)
	if err != nil || d.login == nil {
		return conn, err
	}
	return &loginConn{Conn: conn, rejected: d.login.rejected}, nil
}

// tlsHook marks a client whose dialer speaks TLS.
type tlsHook struct{ client *tlsClient }

// OnBrokerConnect closes an unencrypted connection before anything is sent on it. There is one only
// if a later kgo.Dialer option has replaced ours.
func (h tlsHook) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, conn net.Conn, err error) {
	if err != nil {
		return
	}
	if wrapped, ok := conn.(*loginConn); ok {
		conn = wrapped.Conn
	}
	if _, encrypted := conn.(*tls.Conn); !encrypted {
		h.client.logger.Error("closing an unencrypted connection", "reason", h.client.settings.Refuse(keyProtocol, "asks for TLS, but another dialer has replaced the one that speaks it"))
		_ = conn.Close()
	}
}

// ClientCertificates tells package acl what the client can present.
func (h tlsHook) ClientCertificates() []tls.Certificate { return h.client.identities() }
