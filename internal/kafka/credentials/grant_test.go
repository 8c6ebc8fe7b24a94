package credentials

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	jwtlib "github.com/golang-jwt/jwt/v5"
)

// requestOf logs in once, and gives the form that the token server got, with any login from the header as the field "basic".
func requestOf(t *testing.T, at func(url string) file) url.Values {
	t.Helper()
	forms := make(chan url.Values, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		if id, password, given := r.BasicAuth(); given {
			r.PostForm.Set("basic", id+":"+password)
		}
		forms <- r.PostForm
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"access_token":"granted"}`)
	}))
	defer server.Close()
	if first, err := firstMessage(t, newClient(t, at(server.URL), nil)); !strings.Contains(first, "Bearer granted") {
		t.Fatalf("the login sends %q, with error %v", first, err)
	}
	return <-forms
}

func asserting(url string, more file) file {
	return ssl(more, file{keyProtocol: "SASL_PLAINTEXT", keyMechanism: "OAUTHBEARER", keyTokenURL: url, keyScope: "kafka"})
}

func TestAnAssertionIsSignedByKafkasRules(t *testing.T) {
	for algorithm, signer := range map[string]party{"": newRoot("r").issue("a", must(rsa.GenerateKey(rand.Reader, 2048))), "es256": newRoot("a")} {
		form := requestOf(t, func(url string) file {
			return asserting(url, file{
				keyRetriever: jwtBearerRetriever, keyAssertionKey: save(t, signer.keyPEM()), keyAssertionAlgorithm: algorithm,
				keyAssertionIssuer: "mirror", keyAssertionSubject: "replaced", keyAssertionLifetime: "100", keyAssertionID: "true",
				keyAssertionTemplate: save(t, "\ufeff"+`{"header": {"kid": "k", "alg": "none"},`+"\r\n"+`"payload": {"sub": "s", "exp": 1, "roles": ["a"]}}`),
			})
		})
		claims := make(jwtlib.MapClaims)
		token, err := jwtlib.ParseWithClaims(form.Get("assertion"), claims, func(*jwtlib.Token) (any, error) { return signer.key.Public(), nil })
		if err != nil || form.Get("grant_type") != jwtBearerGrant || form.Get("scope") != "kafka" || len(form) != 3 {
			t.Fatalf("%s: the form is %v, and the error %v", algorithm, form, err)
		}
		issued := claims["iat"].(float64)
		got := fmt.Sprintln(token.Header["kid"], claims["iss"], claims["sub"], claims["aud"], claims["roles"], claims["exp"].(float64)-issued, issued-claims["nbf"].(float64))
		if got != "k mirror s <nil> [a] 100 60\n" || claims["jti"] == nil {
			t.Errorf("%s: the assertion has %v and %v", algorithm, token.Header, claims)
		}
	}
}

func TestAClientAssertionStandsInForAMissingSecret(t *testing.T) {
	ready := file{keyAssertionFile: save(t, jwt("{}")+"\r\n"), keyClientID: "mirror"}
	form := requestOf(t, func(url string) file { return asserting(url, ready) })
	want := url.Values{
		"grant_type": {"client_credentials"}, "client_id": {"mirror"}, "scope": {"kafka"}, "client_assertion": {jwt("{}")}, "client_assertion_type": {jwtBearerAssertion},
	}
	if form.Encode() != want.Encode() {
		t.Errorf("the form is %v", form)
	}
	if form := requestOf(t, func(url string) file { return asserting(url, ssl(ready, file{keyClientSecret: "pw"})) }); form.Get("basic") != "mirror:pw" || form.Has("client_assertion") {
		t.Errorf("with a secret the form is %v", form)
	}
}

func strimziFile(options string) file {
	return file{
		keyProtocol: "SASL_PLAINTEXT", keyMechanism: "OAUTHBEARER", keyLoginHandler: strimziHandler, keyJAAS: oauthPackage + oauthModule + " required " + options + ";",
	}
}

func TestStrimzisGrants(t *testing.T) {
	for options, want := range map[string]string{
		`oauth.client.secret="a+b" oauth.scope="x y" oauth.audience=kafka`: "audience=kafka&basic=id%3Aa%2Bb&grant_type=client_credentials&scope=x+y",
		`oauth.refresh.token=r`: "client_id=id&grant_type=refresh_token&refresh_token=r",
		`oauth.refresh.token=r oauth.client.secret=s oauth.refresh.token.location="` + save(t, "newer\n") + `"`: "basic=id%3As&grant_type=refresh_token&refresh_token=newer",
		`oauth.password.grant.username=ann oauth.password.grant.password=pw`:                                    "client_id=id&grant_type=password&password=pw&username=ann",
		`oauth.client.assertion=a oauth.client.assertion.type=saml`:                                             "client_assertion=a&client_assertion_type=saml&client_id=id&grant_type=client_credentials",
	} {
		form := requestOf(t, func(url string) file {
			return strimziFile(`oauth.token.endpoint.uri="` + url + `" oauth.client.id=id ` + options)
		})
		if form.Encode() != want {
			t.Errorf("%s gives %s", options, form.Encode())
		}
	}
	t.Setenv("OAUTH_CLIENT_SECRET", "other")
	if form := requestOf(t, func(url string) file {
		return strimziFile(`oauth.token.endpoint.uri="` + url + `" oauth.client.id=id oauth.client.secret=s`)
	}); form.Get("basic") != "id:other" {
		t.Errorf("with a variable the form is %v", form)
	}
}

func TestStrimzisAccessTokenIsReadAgain(t *testing.T) {
	path := save(t, "first")
	client := newClient(t, strimziFile(`oauth.access.token.location="`+path+`" oauth.sasl.extension.pool=p`), nil)
	for _, token := range []string{"first", "second"} {
		write(t, path, token)
		if first, err := firstMessage(t, client); !strings.Contains(first, "Bearer "+token+"\x01pool=p\x01") {
			t.Errorf("the login sends %q, with error %v", first, err)
		}
	}
}

func TestFaultsInGrantsNameTheirKeys(t *testing.T) {
	const nowhere, option = "https://127.0.0.1:1", keyJAAS + " option oauth."
	ec := save(t, newRoot("a").keyPEM())
	bearer := func(more file) file { return asserting(nowhere, ssl(file{keyRetriever: jwtBearerRetriever}, more)) }
	strimzi := func(options string) file { return strimziFile(`oauth.token.endpoint.uri="` + nowhere + `" ` + options) }
	for want, f := range map[string]file{
		keyAssertionKey + " is needed":                      bearer(nil),
		keyAssertionKey + " must hold one private key":      bearer(file{keyAssertionKey: save(t, secret)}),
		keyAssertionKey + " holds a key that does not suit": bearer(file{keyAssertionKey: ec}),
		keyAssertionAlgorithm + " must be RS256 or ES256":   bearer(file{keyAssertionKey: ec, keyAssertionAlgorithm: "none"}),
		keyAssertionLifetime + " must be a number":          bearer(file{keyAssertionKey: ec, keyAssertionLifetime: secret}),
		keyAssertionTemplate + " must hold JSON":            bearer(file{keyAssertionKey: ec, keyAssertionTemplate: save(t, secret)}),
		keyAssertionFile + " names a file that does not":    bearer(file{keyAssertionFile: save(t, "eyJ"+secret)}),
		option + "token.endpoint.uri must be":               strimziFile("oauth.client.id=id"),
		option + "client.id is needed":                      strimzi("oauth.client.secret=s"),
		option + "client.secret is needed":                  strimzi("oauth.client.id=id"),
		option + "password.grant.password is needed":        strimzi("oauth.client.id=id oauth.password.grant.username=ann"),
		option + "access.token.location names a file":       strimzi(`oauth.access.token.location="/` + secret + `"`),
		option + "ssl.truststore.location names a file":     strimzi(`oauth.client.id=id oauth.client.secret=s oauth.ssl.truststore.location="/` + secret + `"`),
	} {
		_, err := Options(f, nil)
		wantRefusal(t, err, want)
	}
}
