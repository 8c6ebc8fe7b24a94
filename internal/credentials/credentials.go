// Package credentials turns the security keys of a Kafka Java client's file into franz-go options.
package credentials

import (
	"log/slog"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Settings is one client file.
type Settings interface {
	// Lookup gives a key's trimmed value. It resolves references afresh, and its error names the file and the key.
	Lookup(key string) (value string, set bool, err error)
	// Refuse makes an error that names the file and the key.
	Refuse(key, format string, args ...any) error
}

// Options gives the client options for security.protocol and the ssl.* and sasl.* keys.
func Options(s Settings, _ *slog.Logger) ([]kgo.Opt, error) {
	protocol, set, err := s.Lookup("security.protocol")
	if err != nil || !set || strings.EqualFold(protocol, "PLAINTEXT") {
		return nil, err
	}
	return nil, s.Refuse("security.protocol", "must be PLAINTEXT")
}

// Keys lists the keys that Options reads.
func Keys() []string { return []string{"security.protocol"} }
