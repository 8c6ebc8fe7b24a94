package credentials

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

const (
	keyIdentification = "ssl.endpoint.identification.algorithm"
	keyEngineFactory  = "ssl.engine.factory.class"
)

var tlsKeys = []string{
	keyTrustLocation, keyTrustCertificates, keyStoreLocation, keyStoreKey, keyStoreChain,
	keyTrustPassword, keyTrustType, keyStorePassword, keyStoreType, keyKeyPassword,
	keyIdentification, keyTLSProtocol, keyEnabledProtocols, keyCipherSuites, keyEngineFactory,
}

// tlsClient makes the TLS configuration of each new connection.
type tlsClient struct {
	settings              Settings
	logger                *slog.Logger
	policy                tlsPolicy
	checkChain, checkHost bool
	revocations           func() []*x509.RevocationList
	roots                 func() *x509.CertPool // nil stands for the system's
	identities            func() []tls.Certificate
	warnOnce              sync.Once // for a client certificate that the server would not accept
}

func newTLSClient(s Settings, logger *slog.Logger) (_ *tlsClient, err error) {
	r := &reader{Settings: s}
	r.class(keyEngineFactory, "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory")
	client := &tlsClient{settings: s, logger: logger, policy: readTLSPolicy(r), checkChain: readVerification(r)}
	algorithm, set, err := s.Lookup(keyIdentification)
	if err = cmp.Or(r.err, err); err != nil {
		return nil, err
	}
	client.checkHost = !set || algorithm != "" && !strings.EqualFold(algorithm, "none")
	if set && client.checkHost && !strings.EqualFold(algorithm, "https") {
		return nil, s.Refuse(keyIdentification, "must be https, or empty or none to switch host name checking off")
	}
	if !client.checkChain {
		logger.Warn("anyone can pass for the brokers", "reason", failure(s, keyVerification, "switches off the check of their certificates"))
	}
	stores := stores{s, logger}
	if client.roots, err = newRenewable(s, logger, readTrust, stores.parseTrust); err != nil {
		return nil, err
	}
	if client.identities, err = newRenewable(s, logger, readKeys, stores.parseKeys); err != nil {
		return nil, err
	}
	if client.revocations, err = newRenewable(s, logger, readRevocations, stores.parseRevocations); err != nil {
		return nil, err
	}
	return client, nil
}

func (c *tlsClient) config(host string) *tls.Config {
	return &tls.Config{
		ServerName:           host,
		MinVersion:           c.policy.minVersion,
		MaxVersion:           c.policy.maxVersion,
		CipherSuites:         c.policy.suites,
		GetClientCertificate: c.certificate,
		// VerifyConnection replaces Go's own check, which can neither skip the host name nor take it from a common name.
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return c.verify(state, host) },
	}
}

func (c *tlsClient) verify(state tls.ConnectionState, host string) error {
	// Go offers every TLS 1.3 suite regardless of CipherSuites, so the server's choice has to be checked here.
	if c.policy.suites != nil && !slices.Contains(c.policy.suites, state.CipherSuite) {
		return failure(c.settings, keyCipherSuites, "does not list %s, which the server chose", tls.CipherSuiteName(state.CipherSuite))
	}
	if !c.checkChain {
		return nil
	}
	// There is a first certificate, because crypto/tls refuses a server that sends none.
	leaf := state.PeerCertificates[0]
	options := x509.VerifyOptions{Roots: c.roots(), Intermediates: poolOf(state.PeerCertificates[1:])}
	refuse := func(key, problem string, cause error) error {
		return fmt.Errorf("%w: %w", failure(c.settings, key, "%s", problem), &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: cause})
	}
	chains, err := leaf.Verify(options)
	if err != nil {
		if options.Roots == nil {
			return refuse(keyTrustLocation, "is not set, and the system's authorities do not vouch for the server", err)
		}
		return refuse(keyInUse(c.settings, keyTrustLocation, keyTrustCertificates, keyCALocation, keyCAPEM), "does not vouch for the server", err)
	}
	if lists := c.revocations(); lists != nil {
		if err := checkRevocation(lists, chains[0]); err != nil {
			return failure(c.settings, keyCRLLocation, "%v", err)
		}
	}
	if err := verifyHost(chains[0], host); c.checkHost && err != nil {
		return refuse(keyIdentification, "checks host names, and the server's certificate is for another host", err)
	}
	return nil
}

// verifyHost takes the common name for the host name if the certificate has no DNS name, as Java does. The exception
// is a chain with name constraints, because Go has not checked the common name against them.
func verifyHost(chain []*x509.Certificate, host string) error {
	named := *chain[0]
	limited := slices.ContainsFunc(chain, func(c *x509.Certificate) bool { return len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains) > 0 })
	if len(named.DNSNames) == 0 && named.Subject.CommonName != "" && !limited {
		named.DNSNames = []string{named.Subject.CommonName}
	}
	return named.VerifyHostname(host)
}

// certificate picks the first key of the key store that the server would accept. Like Java, it sends no certificate if none fits.
func (c *tlsClient) certificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	identities := c.identities()
	for _, identity := range identities {
		if request.SupportsCertificate(&identity) == nil {
			return &identity, nil
		}
	}
	if len(identities) > 0 {
		c.warnOnce.Do(func() {
			c.logger.Warn("connecting without a client certificate", "reason", failure(c.settings, c.certificateKey(), "has no certificate of an authority and a key type that the server accepts"))
		})
	}
	return &tls.Certificate{}, nil
}

func (c *tlsClient) certificateKey() string {
	return keyInUse(c.settings, keyStoreLocation, keyStoreChain, keyCertificatePEM, keyCertificateLocation)
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

const (
	keyTLSProtocol      = "ssl.protocol"
	keyEnabledProtocols = "ssl.enabled.protocols"
	keyCipherSuites     = "ssl.cipher.suites"
)

// tlsPolicy is what a connection may negotiate.
type tlsPolicy struct {
	minVersion, maxVersion uint16
	suites                 []uint16 // nil stands for Go's defaults
}

var versionNames = map[uint16]string{tls.VersionTLS12: "TLSV1.2", tls.VersionTLS13: "TLSV1.3"}

// readTLSPolicy starts from TLS 1.2 and 1.3, and each key narrows that. Older versions and insecure suites in a list are ignored.
func readTLSPolicy(r *reader) (policy tlsPolicy) {
	versions := []uint16{tls.VersionTLS12, tls.VersionTLS13}
	switch strings.ToUpper(r.get(keyTLSProtocol)) {
	case "", "TLS", "SSL", "DEFAULT", "TLSV1.3":
	case "TLSV1.2":
		versions = versions[:1]
	default:
		r.refuse(keyTLSProtocol, "must be TLSv1.2 or TLSv1.3")
	}
	if enabled := splitList(strings.ToUpper(r.get(keyEnabledProtocols))); len(enabled) > 0 {
		versions = slices.DeleteFunc(versions, func(version uint16) bool { return !slices.Contains(enabled, versionNames[version]) })
		if len(versions) == 0 {
			r.refuse(keyEnabledProtocols, "must list TLSv1.2, or TLSv1.3 if ssl.protocol allows it")
		}
	}
	if listed := splitList(strings.ToUpper(r.get(keyCipherSuites))); len(listed) > 0 {
		var usable []uint16
		for _, suite := range tls.CipherSuites() {
			if slices.Contains(listed, suite.Name) {
				policy.suites, usable = append(policy.suites, suite.ID), append(usable, suite.SupportedVersions...)
			}
		}
		versions = slices.DeleteFunc(versions, func(version uint16) bool { return !slices.Contains(usable, version) })
		if len(versions) == 0 {
			r.refuse(keyCipherSuites, "lists no secure suite for the enabled TLS versions; add TLS_AES_256_GCM_SHA384 for TLSv1.3 or TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 for TLSv1.2")
		}
	}
	if len(versions) > 0 {
		policy.minVersion, policy.maxVersion = slices.Min(versions), slices.Max(versions)
	}
	return policy
}
