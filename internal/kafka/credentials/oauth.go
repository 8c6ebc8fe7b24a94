package credentials

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

const (
	keyTokenURL  = "sasl.oauthbearer.token.endpoint.url"
	keyRetriever = "sasl.oauthbearer.jwt.retriever.class"

	oauthPackage       = securityPackage + "oauthbearer."
	oauthClientHandler = oauthPackage + "internals.OAuthBearerSaslClientCallbackHandler"
	oauthModule        = "OAuthBearerLoginModule"
)

// RFC 7628 gives the syntax of the SASL extensions that a client sends with its token.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[ -~\t\r\n]+$`)
)

// tokenSource is where a login's tokens come from.
type tokenSource struct {
	token func(context.Context) (string, error)
	// distrust is called when a broker has rejected a token. It is nil if no other could be asked for.
	distrust func()
	// key is the key of settings to name then.
	settings Settings
	key      string
}

func newOAuthLogin(s Settings, logger *slog.Logger) (*login, error) {
	r, newTokens := &reader{Settings: s}, newKafkaTokens
	extensions := readExtensions(r)
	if r.get(keyLoginHandler) == strimziHandler {
		newTokens = newStrimziTokens
	}
	if r.err != nil {
		return nil, r.err
	}
	source, err := newTokens(s, logger)
	if err != nil {
		return nil, err
	}
	return &login{
		settings: s,
		mechanism: oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			value, err := source.token(ctx)
			return oauth.Auth{Token: value, Extensions: extensions}, err
		}),
		rejected: func() error {
			if source.distrust != nil {
				source.distrust()
			}
			return failure(source.settings, source.key, "gives a token that the broker rejects; check its audience, issuer, scope and expiry")
		},
	}, nil
}

func newKafkaTokens(s Settings, logger *slog.Logger) (tokenSource, error) {
	r := &reader{Settings: s}
	address := readTokenURL(r, keyTokenURL)
	if r.err == nil && address.Scheme == "file" {
		// Another program keeps the file fresh.
		current, err := newRenewable(s, logger, func(r *reader) string { return readTokenFile(r, keyTokenURL, cmp.Or(address.Path, address.Opaque)) }, unchanged)
		return tokenSource{settings: s, key: keyTokenURL, token: func(context.Context) (string, error) { return current(), nil }}, err
	}
	server := tokenServer{settings: s, urlKey: keyTokenURL, address: address, timeout: readTimeout(r, keyConnectTimeout) + readTimeout(r, keyReadTimeout)}
	if r.err != nil {
		return tokenSource{}, r.err
	}
	return server.start(readGrant, jaasSettings{s}, logger)
}

func readTokenURL(r *reader, key string) *url.URL {
	address, err := url.Parse(r.get(key))
	switch {
	case err != nil, address.Scheme != "file" && (address.Scheme != "https" && address.Scheme != "http" || address.Hostname() == ""):
		r.refuse(key, "must be an https:, http: or file: URL; unsecured tokens are not supported")
	case address.Scheme == "file" && address.Host != "" && address.Host != "localhost":
		r.refuse(key, "must have the form file:///PATH")
	case address.User != nil:
		r.refuse(key, "must not hold a user or a password; give the client's ID and secret by their own keys")
	}
	return address
}

func readExtensions(r *reader) map[string]string {
	extensions := listedExtensions(r)
	for option, value := range r.jaas(oauthModule) {
		for _, prefix := range []string{"extension_", strimziExtensionPrefix} {
			if name, ok := strings.CutPrefix(option, prefix); ok {
				checkExtension(r, keyJAAS, name, value)
				extensions[name] = value
			}
		}
	}
	return extensions
}

func checkExtension(r *reader, key, name, value string) {
	if name == "auth" || !extensionName.MatchString(name) || !extensionValue.MatchString(value) {
		r.refuse(key, "has an invalid extension: its name must be letters and not auth, and its value printable ASCII")
	}
}

func readTokenFile(r *reader, key, path string) string {
	token := strings.TrimSpace(r.file(key, path))
	if !wellFormed(token) {
		r.refuse(key, "names a file that does not hold one whole token")
	}
	return token
}

var bearerToken = regexp.MustCompile(`^[!-~]+$`)

// wellFormed accepts any printable token, except a JWT that is cut short, as in a file that is still being written.
func wellFormed(token string) bool {
	return bearerToken.MatchString(token) && (!strings.HasPrefix(token, "eyJ") || strings.Count(token, ".") >= 2)
}
