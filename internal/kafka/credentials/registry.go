package credentials

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The keys of Confluent's clients for a schema registry.
const (
	keyRegistryURL   = "url"
	keyBasicSource   = "basic.auth.credentials.source"
	keyUserInfo      = "basic.auth.user.info"
	keyBearerSource  = "bearer.auth.credentials.source"
	keyBearerToken   = "bearer.auth.token"
	keyIssuerURL     = "bearer.auth.issuer.endpoint.url"
	keyIssuerID      = "bearer.auth.client.id"
	keyIssuerSecret  = "bearer.auth.client.secret"
	keyIssuerScope   = "bearer.auth.scope"
	keyLogicalTarget = "bearer.auth.logical.cluster"
	keyIdentityPool  = "bearer.auth.identity.pool.id"
)

// registryHeaders has the keys whose values Confluent Cloud wants as headers beside a token.
var registryHeaders = map[string]string{keyLogicalTarget: "target-sr-cluster", keyIdentityPool: "Confluent-Identity-Pool-Id"}

// RegistryKeys lists the keys that [RegistryTransport] reads, apart from the URL's.
func RegistryKeys() []string {
	return slices.Concat([]string{
		keyBasicSource, keyUserInfo, keyBearerSource, keyBearerToken, keyIssuerURL, keyIssuerID, keyIssuerSecret, keyIssuerScope, keyLogicalTarget, keyIdentityPool,
	}, tlsKeys, sortedKeys(librdkafkaTLSKeys))
}

// RegistryTransport gives the transport for the schema registry at some URLs, with the TLS and the login that the keys of
// Confluent's clients ask for. It reads the stores but contacts nobody. Like a Kafka client's, its secrets are renewed.
func RegistryTransport(s Settings, addresses []string, logger *slog.Logger) (_ http.RoundTripper, err error) {
	logger = cmp.Or(logger, slog.New(slog.DiscardHandler))
	t, r := &registryTransport{Transport: &http.Transport{MaxResponseHeaderBytes: maxFileBytes}, headers: make(http.Header)}, &reader{Settings: s}
	for key, header := range registryHeaders {
		if value := r.get(key); value != "" && !bearerToken.MatchString(value) {
			r.refuse(key, "must be one word")
		} else if value != "" {
			t.headers.Set(header, value)
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	if t.authorize, t.distrust, err = readRegistryLogin(s, logger); err != nil {
		return nil, err
	}
	secure := false
	for _, address := range addresses {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, s.Refuse(keyRegistryURL, "must be a comma list of http: or https: URLs")
		}
		if host := parsed.Hostname(); parsed.Scheme == "https" {
			secure = true
		} else if (t.authorize != nil || parsed.User != nil) && host != "localhost" && !net.ParseIP(host).IsLoopback() {
			logger.Warn("the registry's login travels unencrypted", "reason", s.Refuse(keyRegistryURL, "has an http: URL"))
		}
	}
	if !secure {
		warnIfSet(s, logger, slices.Concat(tlsKeys, sortedKeys(librdkafkaTLSKeys)), "has no effect and connections are not encrypted, because the registry's URL is not https:")
		return t, nil
	}
	client, err := newTLSClient(s, logger)
	t.DialTLSContext = client.dial
	return t, err
}

// readRegistryLogin gives nil if there is no login, or if it is in the URL. Without a credentials source, the keys that are set choose one.
func readRegistryLogin(s Settings, logger *slog.Logger) (authorize func(*http.Request) error, distrust func(), _ error) {
	r := &reader{Settings: s}
	basic, bearer := strings.ToUpper(r.get(keyBasicSource)), strings.ToUpper(r.get(keyBearerSource))
	isBasic := basic == "USER_INFO" || basic == "" && r.get(keyUserInfo) != ""
	isIssued := bearer == "OAUTHBEARER" || bearer == "" && r.get(keyIssuerURL) != ""
	isStatic := bearer == "STATIC_TOKEN" || bearer == "" && !isIssued && r.get(keyBearerToken) != ""
	switch {
	case !isBasic && basic != "" && basic != "URL":
		r.refuse(keyBasicSource, "must be USER_INFO or URL")
	case !isIssued && !isStatic && bearer != "":
		r.refuse(keyBearerSource, "must be STATIC_TOKEN or OAUTHBEARER")
	case isBasic && (isIssued || isStatic):
		r.refuse(keyUserInfo, "cannot be used beside a bearer token: keep only one login")
	}
	switch {
	case r.err != nil:
		return nil, nil, r.err
	case isBasic:
		current, err := newRenewable(s, logger, readUserInfo, unchanged)
		return func(request *http.Request) error {
			user, password, _ := strings.Cut(current(), ":")
			request.SetBasicAuth(user, password)
			return nil
		}, nil, err
	case isStatic:
		current, err := newRenewable(s, logger, readStaticToken, unchanged)
		return bearerOf(func(context.Context) (string, error) { return current(), nil }), nil, err
	case isIssued:
		server := tokenServer{settings: s, urlKey: keyIssuerURL, address: readTokenURL(r, keyIssuerURL), timeout: 2 * defaultLoginTimeout}
		if r.err == nil && server.address.Scheme == "file" {
			r.refuse(keyIssuerURL, "must be an https: or http: URL; for a file, give the token as a reference in %s", keyBearerToken)
		}
		if r.err != nil {
			return nil, nil, r.err
		}
		tokens, err := server.start(readIssuerGrant, s, logger)
		return bearerOf(tokens.token), tokens.distrust, err
	}
	return nil, nil, nil
}

func readUserInfo(r *reader) string {
	info := r.get(keyUserInfo)
	if !strings.Contains(info, ":") {
		r.refuse(keyUserInfo, "must have the form USER:PASSWORD")
	}
	return info
}

func readStaticToken(r *reader) string {
	token := r.get(keyBearerToken)
	if !wellFormed(token) {
		r.refuse(keyBearerToken, "must be one whole token")
	}
	return token
}

func readIssuerGrant(r *reader) grant {
	g := grant{id: r.get(keyIssuerID), secret: r.get(keyIssuerSecret), scope: r.get(keyIssuerScope), key: keyIssuerSecret}
	if g.id == "" || g.secret == "" {
		r.refuse(keyIssuerURL, "needs both %s and %s", keyIssuerID, keyIssuerSecret)
	}
	return g
}

func bearerOf(token func(context.Context) (string, error)) func(*http.Request) error {
	return func(request *http.Request) error {
		value, err := token(request.Context())
		request.Header.Set("Authorization", "Bearer "+value)
		return err
	}
}

// registryTransport adds the login to each request.
type registryTransport struct {
	*http.Transport
	headers   http.Header
	authorize func(*http.Request) error
	// distrust, if it is set, is called when the registry has rejected a token.
	distrust func()
}

func (t *registryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, values := range t.headers {
		request.Header[name] = values
	}
	if t.authorize != nil {
		if err := t.authorize(request); err != nil {
			return nil, err
		}
	}
	response, err := t.Transport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized && t.distrust != nil {
		t.distrust()
	}
	return response, err
}
