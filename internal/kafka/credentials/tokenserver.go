package credentials

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	keyConnectTimeout = "sasl.login.connect.timeout.ms"
	keyReadTimeout    = "sasl.login.read.timeout.ms"

	defaultLoginTimeout = 10 * time.Second
)

// tokenServer asks for tokens.
type tokenServer struct {
	settings Settings
	// urlKey is the key that gave address.
	urlKey  string
	address *url.URL
	timeout time.Duration
	grant   func() openGrant
	tls     *tlsClient // nil for http:
}

// start reads the grant, and the keys for TLS from trust. It contacts nobody.
func (t tokenServer) start(read func(*reader) grant, trust Settings, logger *slog.Logger) (_ tokenSource, err error) {
	if t.grant, err = newRenewable(t.settings, logger, read, func(g grant) (openGrant, error) { return g.open(t.settings) }); err != nil {
		return tokenSource{}, err
	}
	if host := t.address.Hostname(); t.address.Scheme == "https" {
		t.tls, err = newTLSClient(trust, logger)
	} else if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		logger.Warn("the client secret travels unencrypted", "reason", t.settings.Refuse(t.urlKey, "is an http: URL"))
	}
	cache := newTokenCache("the access token", func(ctx context.Context) (string, time.Duration, error) {
		token, err := t.fetch(ctx)
		return token.value, lifetimeOf(token, time.Now()), err
	}, logger)
	return tokenSource{token: cache.token, distrust: cache.distrust, settings: t.settings, key: t.urlKey}, err
}

func readTimeout(r *reader, key string) time.Duration {
	text := r.get(key)
	if text == "" {
		return defaultLoginTimeout
	}
	milliseconds, err := strconv.ParseInt(text, 10, 32)
	if err != nil || milliseconds < 0 {
		r.refuse(key, "must be a number of milliseconds")
	}
	return cmp.Or(time.Duration(milliseconds)*time.Millisecond, defaultLoginTimeout)
}

// fetch asks the server for one token. Package oauth2 reads at most 1 MiB of the reply.
func (t tokenServer) fetch(ctx context.Context) (accessToken, error) {
	g := t.grant()
	fields, err := g.fields()
	if err != nil {
		return accessToken{}, failure(t.settings, g.key, "cannot sign an assertion")
	}
	transport := &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxFileBytes}
	if t.tls != nil {
		transport.Proxy, transport.TLSClientConfig = http.ProxyFromEnvironment, t.tls.config(t.address.Hostname())
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	config := clientcredentials.Config{
		TokenURL: t.address.String(), AuthStyle: oauth2.AuthStyleInHeader,
		ClientID: g.id, ClientSecret: g.secret, Scopes: strings.Fields(g.scope), EndpointParams: fields,
	}
	if g.secret == "" {
		config.AuthStyle = oauth2.AuthStyleInParams
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport: kafkaHeaders{next: transport, grant: g.grant},
		// A redirect would take the secret to a place that the file does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	switch {
	case err == nil && wellFormed(token.AccessToken):
		return accessToken{value: token.AccessToken, expiry: token.Expiry}, nil
	case ctx.Err() != nil:
		return accessToken{}, failure(t.settings, t.urlKey, "names a server that did not answer within %v", t.timeout)
	}
	return accessToken{}, t.explain(err, g.key)
}

// oauthErrors are the error codes of RFC 6749, which are safe to quote.
var oauthErrors = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope", "access_denied"}

// explain quotes no free text from the server and no part of the URL but the host, since both can hold secrets.
func (t tokenServer) explain(err error, grantKey string) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		answer := "HTTP " + strconv.Itoa(status)
		if slices.Contains(oauthErrors, refusal.ErrorCode) {
			answer += ", " + refusal.ErrorCode
		}
		if status == http.StatusUnauthorized || refusal.ErrorCode == "invalid_client" || refusal.ErrorCode == "invalid_grant" {
			return failure(t.settings, grantKey, "has client credentials that the token server rejects (%s)", answer)
		}
		return failure(t.settings, t.urlKey, "names a server that gave no token (%s)", answer)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return request.Err
		}
		if network, ok := errors.AsType[*net.OpError](err); ok {
			return failure(t.settings, t.urlKey, "names a server that cannot be reached: %v", network)
		}
		return failure(t.settings, t.urlKey, "names a server that hung up, or does not speak %s as configured", t.address.Scheme)
	}
	return failure(t.settings, t.urlKey, "names a server whose reply is not JSON of at most 1 MiB with an access_token")
}

// kafkaHeaders sends the headers that Java's client sends. Package oauth2 always URL-encodes the ID and the secret, and Java only if asked.
type kafkaHeaders struct {
	next  http.RoundTripper
	grant grant
}

func (h kafkaHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json")
	if h.grant.secret != "" && !h.grant.urlEncode {
		request.SetBasicAuth(h.grant.id, h.grant.secret)
	}
	return h.next.RoundTrip(request)
}

// jaasSettings are the options inside sasl.jaas.config, whose ssl.* keys are for the token server.
type jaasSettings struct{ file Settings }

// httpsKeys has librdkafka's keys for the token server's authorities, by its keys for the brokers'.
var httpsKeys = map[string]string{keyCALocation: keyHTTPSCAPlace, keyCAPEM: keyHTTPSCAPEM}

func (s jaasSettings) Lookup(key string) (string, bool, error) {
	if _, ofLibrdkafka := librdkafkaTLSKeys[key]; httpsKeys[key] != "" {
		return s.file.Lookup(httpsKeys[key])
	} else if ofLibrdkafka {
		return "", false, nil
	}
	r := &reader{Settings: s.file}
	value, set := r.jaas(oauthModule)[key]
	return strings.TrimSpace(value), set, r.err
}

func (s jaasSettings) Refuse(key, format string, args ...any) error {
	if own := httpsKeys[key]; own != "" {
		return s.file.Refuse(own, format, args...)
	}
	if key == keyTrustLocation && keyInUse(s.file, keyJAAS, keyOIDCID) == keyOIDCID {
		return s.file.Refuse(keyHTTPSCAPlace, format, args...)
	}
	return s.file.Refuse(keyJAAS, "option "+key+" "+format, args...)
}
