package credentials

import (
	"cmp"
	"net/url"
	"strings"
)

const (
	keyClientID     = "sasl.oauthbearer.client.credentials.client.id"
	keyClientSecret = "sasl.oauthbearer.client.credentials.client.secret"
	keyScope        = "sasl.oauthbearer.scope"
	keyURLEncode    = "sasl.oauthbearer.header.urlencode"

	jwtBearerRetriever = oauthPackage + "JwtBearerJwtRetriever"
	// RFC 7523 has these two names.
	jwtBearerGrant     = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	jwtBearerAssertion = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
)

// grant is what a token is requested with. It is comparable, so that a change in it means a renewal.
type grant struct {
	// With a secret the ID goes in the request's header, and otherwise in its form.
	id, secret, scope string
	urlEncode         bool
	// form holds further fields, URL-encoded. Without a grant_type among them, that is client_credentials.
	form string
	// assertionField, unless it is empty, is one more field, which takes a fresh assertion for each request.
	assertionField string
	assertion      assertionSource
	// key is the key to name if the token server rejects all this.
	key string
}

// readGrant reads the keys of Kafka's own client, and librdkafka's.
func readGrant(r *reader) grant {
	options := r.jaas(oauthModule)
	scope := cmp.Or(r.get(keyScope), options["scope"])
	if r.get(keyRetriever) == jwtBearerRetriever {
		assertion := readAssertion(r)
		form := url.Values{"grant_type": {jwtBearerGrant}}
		return grant{scope: scope, form: form.Encode(), assertionField: "assertion", assertion: assertion, key: assertion.key}
	}
	if kind := r.get(keyGrantType); kind != "" && kind != "client_credentials" {
		r.refuse(keyGrantType, "must be client_credentials")
	}
	g := grant{
		id:    cmp.Or(r.get(keyClientID), strings.TrimSpace(options["clientId"]), r.get(keyOIDCID)),
		scope: scope, secret: r.get(keyClientSecret), key: keyClientSecret, urlEncode: strings.EqualFold(r.get(keyURLEncode), "true"),
	}
	if g.secret == "" {
		g.secret, g.key = strings.TrimSpace(options["clientSecret"]), keyJAAS
	}
	if g.secret == "" {
		g.secret, g.key = r.get(keyOIDCSecret), keyOIDCSecret
	}
	switch key := keyInUse(r, keyJAAS, keyOIDCID, keyOIDCSecret); {
	case g.id != "" && g.secret != "":
	case g.secret == "" && cmp.Or(r.get(keyAssertionFile), r.get(keyAssertionIssuer)) != "":
		g.form, g.assertionField = url.Values{"client_assertion_type": {jwtBearerAssertion}}.Encode(), "client_assertion"
		g.assertion = readAssertion(r)
		g.key = g.assertion.key
	case key == keyJAAS:
		r.refuse(key, "needs clientId and clientSecret, unless %s and %s are set", keyClientID, keyClientSecret)
	default:
		r.refuse(key, "is not enough: both %s and %s are needed", keyOIDCID, keyOIDCSecret)
	}
	return g
}

// openGrant is a grant whose private key, if it has one, has been opened.
type openGrant struct {
	grant
	assert func() (string, error)
}

func (g grant) open(s Settings) (opened openGrant, err error) {
	if opened.grant = g; g.assertionField != "" {
		opened.assert, err = g.assertion.open(s)
	}
	return opened, err
}

// fields gives what one request's form has besides the client's ID and the scope.
func (g openGrant) fields() (url.Values, error) {
	form, err := url.ParseQuery(g.form)
	if err != nil || g.assertionField == "" {
		return form, err
	}
	assertion, err := g.assert()
	form.Set(g.assertionField, assertion)
	return form, err
}
