package credentials

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"
)

const strimziHandler = "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler"

// These are options of Strimzi's handler, without the "oauth." that begins each.
const (
	strimziURL             = "token.endpoint.uri"
	strimziID              = "client.id"
	strimziSecret          = "client.secret"
	strimziAccessToken     = "access.token"
	strimziRefreshToken    = "refresh.token"
	strimziAssertion       = "client.assertion"
	strimziUsername        = "password.grant.username"
	strimziPassword        = "password.grant.password"
	strimziExtensionPrefix = "oauth.sasl.extension."
)

// strimziSettings are those options. As in Strimzi, a variable such as OAUTH_CLIENT_ID wins over the option inside sasl.jaas.config.
type strimziSettings struct{ file Settings }

func strimziVariable(key string) string {
	return "OAUTH_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

func (s strimziSettings) Lookup(key string) (string, bool, error) {
	if _, ofLibrdkafka := librdkafkaTLSKeys[key]; ofLibrdkafka {
		return "", false, nil
	}
	if value, set := os.LookupEnv(strimziVariable(key)); set {
		return strings.TrimSpace(value), true, nil
	}
	r := &reader{Settings: s.file}
	value, set := r.moduleOptions(oauthModule)["oauth."+key]
	return value, set, r.err
}

func (s strimziSettings) Refuse(key, format string, args ...any) error {
	if _, set := os.LookupEnv(strimziVariable(key)); set {
		return s.file.Refuse(keyJAAS, "option oauth."+key+", which "+strimziVariable(key)+" sets, "+format, args...)
	}
	return s.file.Refuse(keyJAAS, "option oauth."+key+" "+format, args...)
}

func newStrimziTokens(file Settings, logger *slog.Logger) (tokenSource, error) {
	s := strimziSettings{file}
	r := &reader{Settings: s}
	if key, token := readStrimziToken(r, strimziAccessToken); token != "" || r.err != nil {
		current, err := newRenewable(s, logger, func(r *reader) string {
			_, token := readStrimziToken(r, strimziAccessToken)
			return token
		}, unchanged)
		return tokenSource{settings: s, key: key, token: func(context.Context) (string, error) { return current(), nil }}, err
	}
	const usualSeconds, mostSeconds = 60, 3600
	seconds := r.seconds("connect.timeout.seconds", usualSeconds, mostSeconds) + r.seconds("read.timeout.seconds", usualSeconds, mostSeconds)
	address := readTokenURL(r, strimziURL)
	if r.err == nil && address.Scheme == "file" {
		r.refuse(strimziURL, "must be an https: or http: URL; a token in a file goes in oauth.access.token.location")
	}
	if r.err != nil {
		return tokenSource{}, r.err
	}
	server := tokenServer{settings: s, urlKey: strimziURL, address: address, timeout: cmp.Or(time.Duration(seconds)*time.Second, defaultLoginTimeout)}
	return server.start(readStrimziGrant, s, logger)
}

// readStrimziToken gives a token and the option that it came from. A file that the option's location names wins.
func readStrimziToken(r *reader, option string) (key, token string) {
	if key := option + ".location"; r.get(key) != "" {
		return key, readTokenFile(r, key, r.get(key))
	}
	if token = r.get(option); token != "" && !wellFormed(token) {
		r.refuse(option, "is not one whole token")
	}
	return option, token
}

// readStrimziGrant takes the first way that is set up, in Strimzi's order.
func readStrimziGrant(r *reader) grant {
	g, form := grant{id: r.get(strimziID), secret: r.get(strimziSecret), scope: r.get("scope"), key: strimziSecret}, make(url.Values)
	refreshKey, refreshToken := readStrimziToken(r, strimziRefreshToken)
	assertionKey, assertion := readStrimziToken(r, strimziAssertion)
	clientGrant := cmp.Or(r.get("client.credentials.grant.type"), "client_credentials")
	switch {
	case g.id == "":
		r.refuse(strimziID, "is needed, unless there is an oauth.access.token")
	case refreshToken != "":
		g.key, form = refreshKey, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}}
	case r.get(strimziUsername) != "":
		g.key, form = strimziPassword, url.Values{"grant_type": {"password"}, "username": {r.get(strimziUsername)}, "password": {r.get(strimziPassword)}}
		if form.Get("password") == "" {
			r.refuse(strimziPassword, "is needed with oauth.%s", strimziUsername)
		}
	case g.secret != "":
		form.Set("grant_type", clientGrant)
	case assertion != "":
		kind := cmp.Or(r.get(strimziAssertion+".type"), jwtBearerAssertion)
		g.key, form = assertionKey, url.Values{"grant_type": {clientGrant}, "client_assertion": {assertion}, "client_assertion_type": {kind}}
	default:
		r.refuse(strimziSecret, "is needed, unless there is a refresh token, a client assertion, or a username and a password")
	}
	if audience := r.get("audience"); audience != "" {
		form.Set("audience", audience)
	}
	g.form = form.Encode()
	return g
}
