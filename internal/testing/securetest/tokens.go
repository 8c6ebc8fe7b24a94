package securetest

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// Scope is what a client must ask a [TokenServer] for.
const Scope = "kafka"

// OAuthClient is one that a [TokenServer] knows.
type OAuthClient struct {
	ID, Secret string
	// Subject becomes the principal on the broker.
	Subject  string
	Lifetime time.Duration
	// URLEncoded says that the client encodes its secret in the header. By default Kafka's does not.
	URLEncoded bool
	// Certificate, unless it is empty, is a PEM file whose RSA key signs this client's assertions. Their issuer is the ID.
	Certificate string
}

// Token is one that was handed out.
type Token struct {
	Text   string
	Expiry time.Time
}

// TokenServer grants signed tokens for client credentials and for assertions.
type TokenServer struct {
	// HTTP and HTTPS are the token endpoint's two URLs.
	HTTP, HTTPS string
	Issuer      kafkatest.Issuer

	key     *rsa.PrivateKey
	clients []OAuthClient
	secrets *Secrets

	mu     sync.Mutex
	issued map[string][]Token
}

// TokenServer serves on loopback until the test ends. Each token counts as a secret.
func (f *Files) TokenServer(id Identity, clients ...OAuthClient) *TokenServer {
	f.t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	mirrortest.Must(f.t, "make a signing key", err)
	certificate, err := tls.LoadX509KeyPair(id.Chain, id.Key)
	mirrortest.Must(f.t, "load the token server's certificate", err)

	s := &TokenServer{key: key, clients: clients, secrets: f.secrets, issued: make(map[string][]Token)}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /token", s.grant)
	routes.HandleFunc("GET /keys", s.publishKeys)
	plain, secure := newServer(f.t, routes), newServer(f.t, routes)
	plainURL := "http://" + plain.Listener.Addr().String()
	s.Issuer = kafkatest.Issuer{Name: plainURL, Audience: "brokers", KeysURL: plainURL + "/keys"}
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	plain.Start()
	secure.StartTLS()
	s.HTTP, s.HTTPS = plain.URL+"/token", secure.URL+"/token"
	return s
}

func newServer(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests fail handshakes on purpose.
	t.Cleanup(server.Close)
	return server
}

// Issued gives a client's tokens so far, the oldest first.
func (s *TokenServer) Issued(clientID string) []Token {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.issued[clientID])
}

func (s *TokenServer) grant(w http.ResponseWriter, r *http.Request) {
	id, secret, _ := r.BasicAuth()
	known := slices.IndexFunc(s.clients, func(c OAuthClient) bool {
		if assertion := cmp.Or(r.PostFormValue("assertion"), r.PostFormValue("client_assertion")); assertion != "" {
			return c.hasSigned(assertion)
		}
		if c.URLEncoded {
			decoded, err := url.QueryUnescape(secret)
			return err == nil && c.ID == id && c.Secret == decoded
		}
		return c.ID == id && c.Secret == secret
	})
	grantType := "client_credentials"
	if r.PostFormValue("assertion") != "" {
		grantType = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	}
	switch {
	case known < 0:
		// Some servers repeat what they were sent, so a client must not pass their words on.
		reply(w, http.StatusUnauthorized, `{"error":"invalid_client","error_description":%s}`, quoted("refused "+secret+" in "+r.Header.Get("Authorization")))
	case r.PostFormValue("grant_type") != grantType:
		reply(w, http.StatusBadRequest, `{"error":"unsupported_grant_type"}`)
	case r.PostFormValue("scope") != Scope:
		reply(w, http.StatusBadRequest, `{"error":"invalid_scope"}`)
	default:
		client := s.clients[known]
		token, err := s.issue(client)
		if err != nil {
			reply(w, http.StatusInternalServerError, `{"error":"server_error"}`)
			return
		}
		reply(w, http.StatusOK, `{"access_token":%q,"token_type":"Bearer","expires_in":%.0f}`, token, client.Lifetime.Seconds())
	}
}

func (c OAuthClient) hasSigned(assertion string) bool {
	_, err := jwt.Parse(assertion, func(*jwt.Token) (any, error) {
		certificate, err := os.ReadFile(c.Certificate)
		if err != nil {
			return nil, err
		}
		return jwt.ParseRSAPublicKeyFromPEM(certificate)
	}, jwt.WithIssuer(c.ID), jwt.WithExpirationRequired())
	return err == nil
}

func (s *TokenServer) issue(client OAuthClient) (string, error) {
	now := time.Now()
	// A token counts in whole seconds. Rounding up keeps expires_in true.
	expiry := now.Add(client.Lifetime + time.Second).Truncate(time.Second)
	claims := fmt.Appendf(nil, `{"iss":%q,"aud":%q,"sub":%q,"scope":%q,"iat":%d,"exp":%d,"jti":%q}`,
		s.Issuer.Name, s.Issuer.Audience, client.Subject, Scope, now.Unix(), expiry.Unix(), rand.Text())
	signed := encode([]byte(`{"alg":"RS256","typ":"JWT","kid":"only"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, s.key, crypto.SHA256, digest[:])
	if err != nil {
		return "", err
	}
	token := Token{Text: signed + "." + encode(signature), Expiry: expiry}
	s.secrets.Add("a token of "+client.ID, encode(signature)[:32])
	s.secrets.Add("the claims in a token of "+client.ID, encode(claims))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.issued[client.ID] = append(s.issued[client.ID], token)
	return token.Text, nil
}

func (s *TokenServer) publishKeys(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, `{"keys":[{"kty":"RSA","use":"sig","alg":"RS256","kid":"only","n":%q,"e":"AQAB"}]}`, encode(s.key.N.Bytes()))
}

func reply(w http.ResponseWriter, status int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, format, args...) // A client that has gone needs no answer.
}

func quoted(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return quoted
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }
