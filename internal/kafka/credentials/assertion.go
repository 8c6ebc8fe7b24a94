package credentials

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	jwtlib "github.com/golang-jwt/jwt/v5"
)

const (
	keyAssertionFile       = "sasl.oauthbearer.assertion.file"
	keyAssertionKey        = "sasl.oauthbearer.assertion.private.key.file"
	keyAssertionPassphrase = "sasl.oauthbearer.assertion.private.key.passphrase"
	keyAssertionTemplate   = "sasl.oauthbearer.assertion.template.file"
	keyAssertionAlgorithm  = "sasl.oauthbearer.assertion.algorithm"
	keyAssertionAudience   = "sasl.oauthbearer.assertion.claim.aud"
	keyAssertionIssuer     = "sasl.oauthbearer.assertion.claim.iss"
	keyAssertionSubject    = "sasl.oauthbearer.assertion.claim.sub"
	keyAssertionLifetime   = "sasl.oauthbearer.assertion.claim.exp.seconds"
	keyAssertionNotBefore  = "sasl.oauthbearer.assertion.claim.nbf.seconds"
	keyAssertionID         = "sasl.oauthbearer.assertion.claim.jti.include"
)

var assertionKeys = []string{
	keyAssertionFile, keyAssertionKey, keyAssertionPassphrase, keyAssertionTemplate, keyAssertionAlgorithm,
	keyAssertionAudience, keyAssertionIssuer, keyAssertionSubject, keyAssertionLifetime, keyAssertionNotBefore, keyAssertionID,
}

// assertionSource is a signed JWT by which a client proves who it is, or all that it takes to sign one.
type assertionSource struct {
	// key is the key of the client file from which content came: the JWT itself, or else a private key in PEM.
	key, content                    string
	passphrase, template, algorithm string
	audience, issuer, subject       string
	lifetime, notBefore             int64
	withID                          bool
}

func readAssertion(r *reader) assertionSource {
	if path := r.get(keyAssertionFile); path != "" {
		return assertionSource{key: keyAssertionFile, content: readTokenFile(r, keyAssertionFile, path)}
	}
	const aDay, anHour = 86_400, 3600
	source := assertionSource{
		key: keyAssertionKey, passphrase: r.get(keyAssertionPassphrase), algorithm: strings.ToUpper(cmp.Or(r.get(keyAssertionAlgorithm), "RS256")),
		audience: r.get(keyAssertionAudience), issuer: r.get(keyAssertionIssuer), subject: r.get(keyAssertionSubject),
		lifetime: r.seconds(keyAssertionLifetime, 300, aDay), notBefore: r.seconds(keyAssertionNotBefore, 60, anHour),
		withID: strings.EqualFold(r.get(keyAssertionID), "true"),
	}
	if source.algorithm != "RS256" && source.algorithm != "ES256" {
		r.refuse(keyAssertionAlgorithm, "must be RS256 or ES256")
	}
	if path := r.get(keyAssertionKey); path != "" {
		source.content = r.file(keyAssertionKey, path)
	} else {
		r.refuse(keyAssertionKey, "is needed to sign assertions, unless %s is set", keyAssertionFile)
	}
	if path := r.get(keyAssertionTemplate); path != "" {
		source.template = r.file(keyAssertionTemplate, path)
	}
	return source
}

func (r *reader) seconds(key string, usual, most int64) int64 {
	text := r.get(key)
	if text == "" {
		return usual
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds < 0 || seconds > most {
		r.refuse(key, "must be a number of seconds, up to %d", most)
	}
	return seconds
}

// assertionTemplate is the headers and claims that an identity provider wants besides the usual ones.
type assertionTemplate struct {
	Header  map[string]json.RawMessage `json:"header"`
	Payload map[string]json.RawMessage `json:"payload"`
}

// open gives a function that makes an assertion. It signs one at once, so that a key which does not suit the algorithm is refused early.
func (a assertionSource) open(s Settings) (func() (string, error), error) {
	if a.key == keyAssertionFile {
		return func() (string, error) { return a.content, nil }, nil
	}
	var template assertionTemplate
	if a.template != "" && json.Unmarshal([]byte(strings.TrimPrefix(a.template, "\ufeff")), &template) != nil {
		return nil, s.Refuse(keyAssertionTemplate, `must hold JSON of the form {"header": {...}, "payload": {...}}`)
	}
	store, err := openPEM(a.content)
	if err != nil || len(store.keys) != 1 {
		return nil, s.Refuse(a.key, "%v", cmp.Or(err, errors.New("must hold one private key in PEM")))
	}
	private, err := store.keys[0].open(a.passphrase)
	if errors.Is(err, errKeyPassword) {
		return nil, s.Refuse(keyAssertionPassphrase, "%v", err)
	} else if err != nil {
		return nil, s.Refuse(a.key, "%v", err)
	}
	sign := func() (string, error) { return a.unsigned(template, time.Now()).SignedString(private) }
	if _, err := sign(); err != nil {
		return nil, s.Refuse(a.key, "holds a key that does not suit %s, which takes RSA for RS256 and P-256 for ES256", keyAssertionAlgorithm)
	}
	return sign, nil
}

// unsigned goes by Kafka's order: the template overrides the keys, and the times and the algorithm override the template.
func (a assertionSource) unsigned(template assertionTemplate, now time.Time) *jwtlib.Token {
	claims := make(jwtlib.MapClaims)
	for name, value := range map[string]string{"aud": a.audience, "iss": a.issuer, "sub": a.subject} {
		if value != "" {
			claims[name] = value
		}
	}
	for name, value := range template.Payload {
		claims[name] = value
	}
	maps.Copy(claims, jwtlib.MapClaims{"iat": now.Unix(), "exp": now.Unix() + a.lifetime, "nbf": now.Unix() - a.notBefore})
	if a.withID {
		claims["jti"] = rand.Text()
	}
	token := jwtlib.NewWithClaims(jwtlib.GetSigningMethod(a.algorithm), claims)
	for name, value := range template.Header {
		if token.Header[name] == nil {
			token.Header[name] = value
		}
	}
	return token
}
