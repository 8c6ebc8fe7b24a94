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
	keyClientID       = "sasl.oauthbearer.client.credentials.client.id"
	keyClientSecret   = "sasl.oauthbearer.client.credentials.client.secret"
	keyScope          = "sasl.oauthbearer.scope"
	keyURLEncode      = "sasl.oauthbearer.header.urlencode"
	keyConnectTimeout = "sasl.login.connect.timeout.ms"
	keyReadTimeout    = "sasl.login.read.timeout.ms"

	defaultLoginTimeout = 10 * time.Second
)

// oauthClient holds the credentials with which a token is requested.
type oauthClient struct {
	id, secret, scope string
	secretKey         string // the key of the client file from which the secret came
	urlEncode         bool
}

func readOAuthClient(r *reader) oauthClient {
	options := r.jaas(oauthModule)
	client := oauthClient{
		id:        cmp.Or(r.get(keyClientID), strings.TrimSpace(options["clientId"]), r.get(keyOIDCID)),
		scope:     cmp.Or(r.get(keyScope), options["scope"]),
		secret:    r.get(keyClientSecret),
		secretKey: keyClientSecret,
		urlEncode: strings.EqualFold(r.get(keyURLEncode), "true"),
	}
	if client.secret == "" {
		client.secret, client.secretKey = strings.TrimSpace(options["clientSecret"]), keyJAAS
	}
	if client.secret == "" {
		client.secret, client.secretKey = r.get(keyOIDCSecret), keyOIDCSecret
	}
	if grant := r.get(keyGrantType); grant != "" && grant != "client_credentials" {
		r.refuse(keyGrantType, "must be client_credentials")
	}
	switch key := keyInUse(r, keyJAAS, keyOIDCID, keyOIDCSecret); {
	case client.id != "" && client.secret != "":
	case key == keyJAAS:
		r.refuse(key, "needs clientId and clientSecret, unless %s and %s are set", keyClientID, keyClientSecret)
	default:
		r.refuse(key, "is not enough: both %s and %s are needed", keyOIDCID, keyOIDCSecret)
	}
	return client
}

// tokenServer asks for tokens with the client credentials grant.
type tokenServer struct {
	settings Settings
	address  *url.URL
	timeout  time.Duration
	client   func() oauthClient
	tls      *tlsClient // nil for http:
}

func newTokenServer(s Settings, address *url.URL, logger *slog.Logger) (_ *tokenCache, err error) {
	r := &reader{Settings: s}
	server := tokenServer{settings: s, address: address, timeout: readTimeout(r, keyConnectTimeout) + readTimeout(r, keyReadTimeout)}
	if r.err != nil {
		return nil, r.err
	}
	if server.client, err = newRenewable(s, logger, readOAuthClient, unchanged); err != nil {
		return nil, err
	}
	if host := address.Hostname(); address.Scheme == "https" {
		server.tls, err = newTLSClient(jaasSettings{s}, logger)
	} else if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		logger.Warn("the client secret travels unencrypted", "reason", s.Refuse(keyTokenURL, "is an http: URL"))
	}
	return newTokenCache(server.fetch, logger), err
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
	client := t.client()
	transport := &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxFileBytes}
	if t.tls != nil {
		transport.Proxy, transport.TLSClientConfig = http.ProxyFromEnvironment, t.tls.config(t.address.Hostname())
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	config := clientcredentials.Config{
		TokenURL: t.address.String(), AuthStyle: oauth2.AuthStyleInHeader,
		ClientID: client.id, ClientSecret: client.secret, Scopes: strings.Fields(client.scope),
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport: kafkaHeaders{next: transport, client: client},
		// A redirect would take the secret to a place that the file does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	switch {
	case err == nil && wellFormed(token.AccessToken):
		return accessToken{value: token.AccessToken, expiry: token.Expiry}, nil
	case ctx.Err() != nil:
		return accessToken{}, failure(t.settings, keyTokenURL, "names a server that did not answer within %v", t.timeout)
	}
	return accessToken{}, t.explain(err, client)
}

// oauthErrors are the error codes of RFC 6749, which are safe to quote.
var oauthErrors = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope", "access_denied"}

// explain quotes no free text from the server and no part of the URL but the host, since both can hold secrets.
func (t tokenServer) explain(err error, client oauthClient) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := refusal.Response.StatusCode
		answer := "HTTP " + strconv.Itoa(status)
		if slices.Contains(oauthErrors, refusal.ErrorCode) {
			answer += ", " + refusal.ErrorCode
		}
		if status == http.StatusUnauthorized || refusal.ErrorCode == "invalid_client" {
			return failure(t.settings, client.secretKey, "has client credentials that the token server rejects (%s)", answer)
		}
		return failure(t.settings, keyTokenURL, "names a server that gave no token (%s)", answer)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return request.Err
		}
		if network, ok := errors.AsType[*net.OpError](err); ok {
			return failure(t.settings, keyTokenURL, "names a server that cannot be reached: %v", network)
		}
		return failure(t.settings, keyTokenURL, "names a server that hung up, or does not speak %s as configured", t.address.Scheme)
	}
	return failure(t.settings, keyTokenURL, "names a server whose reply is not JSON of at most 1 MiB with an access_token")
}

// kafkaHeaders sends the headers that Java's client sends. Package oauth2 always URL-encodes the ID and the secret, and Java only if asked.
type kafkaHeaders struct {
	next   http.RoundTripper
	client oauthClient
}

func (h kafkaHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json")
	if !h.client.urlEncode {
		request.SetBasicAuth(h.client.id, h.client.secret)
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
