//go:build !race

package command

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

func (e *estate) testTokenRenewal(t *testing.T) {
	brief := e.overTLS(tokenLogin(e.tokens.HTTP, clientOptions(e.briefOAuth)))
	l := e.newLink(t, brief, brief)
	l.expectJavaAccepts()
	host := l.host()

	issued := e.tokens.Issued(e.briefOAuth.ID)
	last := issued[len(issued)-1]
	mirrortest.Eventually(t, "the brokers to refuse the host's last token", func() error {
		if time.Now().Before(last.Expiry) || e.acceptsToken(t, e.east, last) || e.acceptsToken(t, e.west, last) {
			return errors.New("it is still good")
		}
		return nil
	})
	l.expectCopying()
	host.stop(os.Interrupt)
}

func (e *estate) acceptsToken(t *testing.T, cluster *kafkatest.Cluster, token securetest.Token) bool {
	site := mirrortest.NewSite(t, kgo.SeedBrokers(cluster.ListenerAddrs(saslListener)...), kgo.SASL(oauth.Auth{Token: token.Text}.AsMechanism()), kgo.RequestRetries(0))
	return site.Client.Ping(t.Context()) == nil
}

// testCertificateRenewal moves brokers and clients to another authority. It restarts them, so it comes last.
func (e *estate) testCertificateRenewal(t *testing.T) {
	trust := e.files.Write("in-use.pem", e.files.Read(e.root.Certificate))
	withStore := func(path string) access {
		return via(rotatingListener, kafkatest.SSL, storeSettings("truststore", "PEM", trust, ""), storeSettings("keystore", "PKCS12", path, e.storePassword))
	}
	inUse := e.files.OpenSSLStore("in-use.p12", e.ecClient, e.storePassword)
	stale := e.files.Write("stale.p12", e.files.Read(inUse))
	l := e.newLink(t, withStore(inUse), withStore(inUse))
	host := l.host()

	successor := e.files.Authority("successor")
	renewed := e.files.OpenSSLStore("renewed.p12", e.files.Client("renewed", securetest.EC, successor), e.storePassword)
	for path, replacement := range map[string]string{
		inUse:                 renewed,
		trust:                 e.files.Write("renewed.pem", e.files.Read(successor.Certificate)),
		e.rotatingKeyStore:    e.files.PEMStore("renewed-server.pem", e.files.Server("renewed-server", "IP:127.0.0.1", successor)),
		e.rotatingAuthorities: successor.Certificate,
	} {
		mirrortest.Must(t, "replacing a file", os.Rename(replacement, path))
	}
	var restarts errgroup.Group
	for _, cluster := range []*kafkatest.Cluster{e.east, e.west} {
		restarts.Go(func() error { return cluster.Restart(t.Context(), 1) })
	}
	mirrortest.Must(t, "restarting the brokers", restarts.Wait())

	for _, cluster := range []*kafkatest.Cluster{e.east, e.west} {
		if got := e.java.clusterOf(t, withStore(stale).file(t, cluster)); !strings.Contains(got, "SslAuthenticationException") {
			t.Fatalf("the first certificate should be refused by now, and Java says: %s", got)
		}
	}
	l.expectJavaAccepts()
	l.expectCopying()
	host.stop(os.Interrupt)
}
