// Package credentials turns the security keys of a Kafka client's file, Java's or librdkafka's, into franz-go options. Start at [Options].
// TLS goes on in tls.go and stores.go, passwords in sasl.go, OAuth in oauth.go, MSK IAM in iam.go, and Kerberos in kerberos.go.
//
// No error or log line of this package quotes a value, because one misplaced backslash in a properties file
// joins a password to the value of the line above.
package credentials

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const keyProtocol = "security.protocol"

type protocol struct{ tls, sasl bool }

var protocols = map[string]protocol{
	"PLAINTEXT":      {},
	"SSL":            {tls: true},
	"SASL_PLAINTEXT": {sasl: true},
	"SASL_SSL":       {tls: true, sasl: true},
}

// Options gives the client options for security.protocol and the ssl.* and sasl.* keys. It reads the
// stores but contacts nobody. Clients that are made from the same options share stores and tokens.
func Options(s Settings, logger *slog.Logger, libraries ...Library) ([]kgo.Opt, error) {
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	name, set, err := s.Lookup(keyProtocol)
	if err != nil {
		return nil, err
	}
	chosen, known := protocols[strings.ToUpper(name)]
	if set && !known {
		return nil, s.Refuse(keyProtocol, "must be one of PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL")
	}
	// Without security.protocol, Java ignores these keys and connects in the clear. A misspelt line must not do that here.
	// librdkafka's keys get only the warning below, since a file with them and no protocol has always been accepted.
	if key, found := firstSet(s, slices.Concat(tlsKeys, saslKeys)); found && !set {
		return nil, s.Refuse(keyProtocol, "is not set, though %s is: set it, to PLAINTEXT if connections are to have no protection", key)
	}
	var (
		options []kgo.Opt
		dial    dialer
	)
	if !chosen.tls {
		warnIfSet(s, logger, slices.Concat(tlsKeys, sortedKeys(librdkafkaTLSKeys)), "has no effect and connections are not encrypted, because security.protocol is not SSL or SASL_SSL")
	} else {
		if dial.tls, err = newTLSClient(s, logger); err != nil {
			return nil, err
		}
		options = append(options, kgo.WithHooks(tlsHook{dial.tls}))
	}
	if !chosen.sasl {
		warnIfSet(s, logger, slices.Concat(saslKeys, sortedKeys(librdkafkaSASLKeys)), "has no effect and there is no SASL login, because security.protocol is not SASL_PLAINTEXT or SASL_SSL")
	} else {
		if dial.login, err = newLogin(s, logger, combine(libraries)); err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(dial.login.mechanism))
	}
	if chosen.tls || chosen.sasl {
		options = append(options, kgo.Dialer(dial.dial))
	}
	return options, nil
}

// Keys lists the keys that Options reads.
func Keys() []string {
	return slices.Concat([]string{keyProtocol}, tlsKeys, saslKeys, []string{keyServiceName}, LibrdkafkaKeys())
}

func warnIfSet(s Settings, logger *slog.Logger, keys []string, consequence string) {
	if key, found := firstSet(s, keys); found {
		logger.Warn("a security setting is not used", "reason", s.Refuse(key, "%s", consequence))
	}
}

func firstSet(s Settings, keys []string) (key string, found bool) {
	for _, key := range keys {
		if value, _, err := s.Lookup(key); value != "" || err != nil {
			return key, true
		}
	}
	return "", false
}
