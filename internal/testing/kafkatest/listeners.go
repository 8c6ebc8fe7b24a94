package kafkatest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Protocol is a value of security.protocol.
type Protocol string

// The protocols that a [Listener] can speak.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

// Listener is one more port on every broker, with security settings of its own.
type Listener struct {
	Protocol Protocol
	// KeyStore is a PEM file with the broker's key and certificate chain.
	KeyStore string
	// ClientAuthorities is a PEM file. If it is set, clients need a certificate from one of them.
	ClientAuthorities string
	// CertificateOptional makes the broker ask for that certificate, and do without it.
	CertificateOptional bool
	// Issuer adds OAUTHBEARER to the mechanisms of a SASL listener. The others are
	// PLAIN, for [Options.Users], and both SCRAMs, for users that a test creates.
	Issuer *Issuer
}

// Issuer says which tokens a listener accepts. A session ends when its token does.
type Issuer struct {
	Name, Audience string
	// KeysURL serves the JWKS.
	KeysURL string
}

// ListenerAddrs is [Cluster.Addrs] for one of [Options.Listeners].
func (c *Cluster) ListenerAddrs(name string) []string {
	var addrs []string
	for _, broker := range c.brokers() {
		addrs = append(addrs, broker.listenerAddr(name))
	}
	return addrs
}

// listenerAddr is where clients reach one of [Options.Listeners].
func (n *node) listenerAddr(name string) string {
	return cmp.Or(n.advertised[name], n.extraAddrs[name])
}

func (o Options) advertise(broker *node) (err error) {
	if o.Advertise == nil {
		return nil
	}
	broker.advertised = maps.Clone(broker.extraAddrs)
	broker.advertised[InternalListener] = broker.internalAddr
	for name, addr := range broker.advertised {
		if broker.advertised[name], err = o.Advertise(name, addr); err != nil {
			return fmt.Errorf("advertise listener %s: %w", name, err)
		}
	}
	return nil
}

// settings gives the broker's keys, without the listener's prefix.
func (l Listener) settings(o Options) map[string]string {
	settings := make(map[string]string)
	if l.KeyStore != "" {
		settings["ssl.keystore.type"], settings["ssl.keystore.location"] = "PEM", l.KeyStore
	}
	if l.ClientAuthorities != "" {
		settings["ssl.truststore.type"], settings["ssl.truststore.location"] = "PEM", l.ClientAuthorities
		settings["ssl.client.auth"] = "required"
		if l.CertificateOptional {
			settings["ssl.client.auth"] = "requested"
		}
	}
	if l.Protocol == SASLPlaintext || l.Protocol == SASLSSL {
		const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
		settings["sasl.enabled.mechanisms"] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"
		settings["plain.sasl.jaas.config"] = o.plainLogins()
		settings["scram-sha-256.sasl.jaas.config"], settings["scram-sha-512.sasl.jaas.config"] = scram, scram
	}
	if l.Issuer != nil {
		const oauth = "org.apache.kafka.common.security.oauthbearer."
		settings["sasl.enabled.mechanisms"] += ",OAUTHBEARER"
		settings["oauthbearer.sasl.jaas.config"] = oauth + "OAuthBearerLoginModule required;"
		settings["oauthbearer.sasl.server.callback.handler.class"] = oauth + "OAuthBearerValidatorCallbackHandler"
		// Without a limit the broker would let a session outlast its token.
		settings["oauthbearer.connections.max.reauth.ms"] = "3600000"
		settings["sasl.oauthbearer.clock.skew.seconds"] = "0"
		settings["sasl.oauthbearer.expected.audience"] = l.Issuer.Audience
		settings["sasl.oauthbearer.expected.issuer"] = l.Issuer.Name
		settings["sasl.oauthbearer.jwks.endpoint.url"] = l.Issuer.KeysURL
	}
	return settings
}

// addListeners extends settings that already have the harness's own listeners.
func (o Options) addListeners(settings map[string]string, n *node) {
	for _, name := range slices.Sorted(maps.Keys(n.extraAddrs)) {
		listener := o.Listeners[name]
		settings["listeners"] += fmt.Sprintf(",%s://%s", name, n.extraAddrs[name])
		settings["advertised.listeners"] += fmt.Sprintf(",%s://%s", name, n.listenerAddr(name))
		settings["listener.security.protocol.map"] += fmt.Sprintf(",%s:%s", name, listener.Protocol)
		for key, value := range listener.settings(o) {
			settings["listener.name."+strings.ToLower(name)+"."+key] = value
		}
	}
}

// allowedURLsFlag lets brokers fetch the issuers' keys, which Kafka forbids by default.
func (o Options) allowedURLsFlag() string {
	var urls []string
	for _, listener := range o.Listeners {
		if listener.Issuer != nil {
			urls = append(urls, listener.Issuer.KeysURL)
		}
	}
	return "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + strings.Join(urls, ",")
}
