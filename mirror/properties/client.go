package properties

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/kafka/credentials"
	"github.com/clustermirror/clustermirror/mirror"
)

const (
	bootstrapKey = "bootstrap.servers"
	clientIDKey  = "client.id"
	protocolKey  = "security.protocol"
)

// ErrBootstrap is wrapped by the error for a bootstrap argument that is not a list of addresses.
var ErrBootstrap = errors.New("must be a comma list of HOST:PORT, with an IPv6 address in brackets")

// clientKeys lists the keys that [File.Cluster] reads.
var clientKeys = append([]string{bootstrapKey, brokerListKey, clientIDKey}, credentials.Keys()...)

// Login is a way to log in that needs a large library, which only the programs that ask for it link.
// Packages mskiam and kerberos, below this one, each give one.
type Login = credentials.Library

// WithLogins lets the file's clients use those logins. A file that needs one which was not given is refused.
func WithLogins(logins ...Login) Option {
	return option(func(f *File) { f.logins = append(f.logins, logins...) })
}

// Cluster says how to reach the cluster of the file's client keys. See [File.ClientOptions].
func (f *File) Cluster(bootstrap ...string) (mirror.ClusterConfig, error) {
	options, err := f.ClientOptions(bootstrap...)
	return mirror.Cluster(options...), err
}

// ClientOptions turns the client keys into options, for a host's own clients or to add to them.
// It reads the key stores that they name, and connects to nothing.
//
// Any bootstrap arguments, each an address or a comma list, replace bootstrap.servers.
// A prefix such as SASL_SSL:// on an address stands in for a missing security.protocol,
// and is refused if it asks for more protection than that key gives.
func (f *File) ClientOptions(bootstrap ...string) ([]kgo.Opt, error) {
	seeds, err := f.seeds(bootstrap)
	if err != nil {
		return nil, err
	}
	settings, err := f.settingsFor(seeds)
	if err != nil {
		return nil, err
	}
	options, err := credentials.Options(settings, f.logger, f.logins...)
	if err != nil {
		return nil, err
	}
	switch id, _, err := f.Lookup(clientIDKey); {
	case err != nil:
		return nil, err
	case kgo.ValidateOpts(kgo.ClientID(id)) != nil:
		return nil, f.refuse(clientIDKey, "is too long")
	case id != "":
		options = append(options, kgo.ClientID(id))
	}
	return append(options, kgo.SeedBrokers(seeds.addresses...)), nil
}

func (f *File) seeds(bootstrap []string) (seeds, error) {
	key, defaultPort := bootstrapKey, ""
	if content := f.document(); content.isLibrdkafkas() {
		if defaultPort = "9092"; content.has(brokerListKey) && content.winnerOver(brokerListKey) == "" {
			key = brokerListKey
		}
	}
	list, set, err := f.Lookup(key)
	own, ownErr := parseSeeds(list, defaultPort)
	if !set {
		ownErr = fmt.Errorf("is not set, and %w", ownErr)
	}
	if len(bootstrap) == 0 {
		if err == nil && ownErr != nil {
			err = f.refuse(key, "%v", ownErr)
		}
		return own, err
	}
	given, err := parseSeeds(strings.Join(bootstrap, ","), "")
	if err != nil {
		return seeds{}, fmt.Errorf("%w: the bootstrap servers %w", mirror.ErrInvalid, err)
	}
	// A file may ask for TLS only by the SSL:// in bootstrap.servers. Replacing its addresses must not switch that off.
	if _, set := f.document().byKey[protocolKey]; !set && len(given.protocols) == 0 {
		given.protocols = own.protocols
	}
	return given, nil
}

// settingsFor makes sure that no prefix asks for more protection than the connection will have.
func (f *File) settingsFor(s seeds) (settings, error) {
	name, set, err := f.Lookup(protocolKey)
	if err == nil && !set && len(s.protocols) == 0 {
		err = f.refuseMisspeltProtocol()
	}
	if err != nil || len(s.protocols) == 0 {
		return settings{File: f}, err
	}
	chosen, implied := protocol(strings.ToUpper(name)), protocol("")
	if !set {
		chosen, implied = s.protocols[0], s.protocols[0]
	}
	for _, prefix := range s.protocols {
		switch {
		case chosen.covers(prefix):
		case !set:
			return settings{}, f.refuse(protocolKey, "is needed, since the addresses begin with both %s:// and %s://", chosen, prefix)
		case chosen == plaintext || slices.Contains(secureProtocols, chosen):
			return settings{}, f.refuse(protocolKey, "gives less protection than the %s:// before an address: set it to that, or drop the prefix", prefix)
		}
	}
	return settings{f, implied}, nil
}

// refuseMisspeltProtocol keeps a typing mistake in the key security.protocol from meaning PLAINTEXT.
func (f *File) refuseMisspeltProtocol() error {
	content := f.document()
	for _, e := range content.entries {
		if content.meantKey(e.key) == protocolKey || strings.Contains(swallowed(e), protocolKey) {
			return f.refuse(protocolKey, "is not set, and line %d misspells or swallows it", e.line)
		}
	}
	return nil
}

// settings is a file as package credentials sees it. implied is the protocol of an address's prefix, if the file sets none.
type settings struct {
	*File
	implied protocol
}

func (s settings) Lookup(key string) (string, bool, error) {
	if key == protocolKey && s.implied != "" {
		return string(s.implied), true, nil
	}
	return s.File.Lookup(key)
}

func (s settings) Refuse(key, format string, args ...any) error {
	return s.refuse(key, format, args...)
}

// protocol is a value of security.protocol, in capitals.
type protocol string

const plaintext protocol = "PLAINTEXT"

var secureProtocols = []protocol{"SSL", "SASL_PLAINTEXT", "SASL_SSL"}

// covers reports whether p gives all the protection that the secure protocol other gives.
func (p protocol) covers(other protocol) bool { return p == other || p == "SASL_SSL" }

// seeds is a list of bootstrap servers.
type seeds struct {
	addresses []string
	// protocols has the secure protocols that prefixes such as SSL:// name.
	protocols []protocol
}

var (
	listenerPrefix = regexp.MustCompile(`^([\w.%+-]*)://`)
	// legalHost keeps out a quote, a login or a joined line. A dial error would print those, secrets included.
	legalHost = regexp.MustCompile(`^[\w.%:-]+$`)
)

// parseSeeds needs a port in each address, unless there is a default one.
func parseSeeds(list, defaultPort string) (s seeds, _ error) {
	for _, address := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if prefix := listenerPrefix.FindStringSubmatch(address); prefix != nil {
			address = address[len(prefix[0]):]
			if named := protocol(strings.ToUpper(prefix[1])); slices.Contains(secureProtocols, named) {
				s.protocols = append(s.protocols, named)
			}
		}
		if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
			address += ":" + defaultPort
		}
		host, port, err := net.SplitHostPort(address)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if err != nil || portErr != nil || number == 0 || !legalHost.MatchString(host) {
			return s, ErrBootstrap
		}
		s.addresses = append(s.addresses, net.JoinHostPort(host, port))
	}
	if len(s.addresses) == 0 {
		return s, ErrBootstrap
	}
	return s, nil
}
