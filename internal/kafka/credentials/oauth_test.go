package credentials

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
)

func oauthFile(url, options string) file {
	return file{
		keyProtocol: "SASL_PLAINTEXT", keyMechanism: "OAuthBearer", keyTokenURL: url,
		keyLoginHandler: oauthPackage + "secured.OAuthBearerLoginCallbackHandler",
		keyJAAS:         oauthPackage + oauthModule + ` required clientId=mirror clientSecret="` + secret + `+/~" ` + options + ";",
	}
}

func jwt(claims string) string {
	return "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

func firstMessage(t *testing.T, client *kgo.Client) (string, error) {
	_, first, err := client.OptValue(kgo.SASL).([]sasl.Mechanism)[0].Authenticate(t.Context(), "")
	return string(first), err
}

func TestClientCredentials(t *testing.T) {
	root := newRoot("root")
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		id, password, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		subject := strings.Join([]string{id, password, r.PostFormValue("grant_type"), r.PostFormValue("scope")}, " ")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, jwt(`{"sub":"`+subject+`"}`))
	}))
	server.TLS, server.Config.ErrorLog = root.issue("idp", nil, "127.0.0.1").serving(), log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trust := save(t, root.chainPEM())
	base := oauthFile(server.URL, `scope="a b" extension_cluster=lkc-1 ssl.truststore.location="`+trust+`"`)

	for want, f := range map[string]file{
		"mirror " + secret + "+/~ client_credentials a b":     nil,
		"mirror " + secret + "%2B%2F~ client_credentials a b": {keyURLEncode: "true"},
		"id pw client_credentials c":                          {keyClientID: "id", keyClientSecret: "pw", keyScope: "c", keyLoginHandler: oauthPackage + "OAuthBearerLoginCallbackHandler"},
	} {
		requests.Store(0)
		options := must(Options(ssl(base, f), nil))
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				client := newClient(t, nil, nil, options...)
				if got := acl.PrincipalOf(t.Context(), client); got != "User:"+want {
					t.Errorf("the server saw %q, want %q", got, want)
				}
				if first, err := firstMessage(t, client); !strings.Contains(first, "\x01cluster=lkc-1\x01") {
					t.Errorf("no extension in %q: %v", first, err)
				}
			})
		}
		clients.Wait()
		if requests.Load() != 1 {
			t.Errorf("eight clients made %d requests", requests.Load())
		}
	}

	// As in Java, the brokers' trust store is not the token server's.
	_, err := firstMessage(t, newClient(t, ssl(oauthFile(server.URL+"?key="+secret, ""), file{keyTrustLocation: trust}), nil))
	wantFailure(t, err, "sasl.jaas.config option ssl.truststore.location is not set")
}

func TestTokenServerFailuresHideSecrets(t *testing.T) {
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", "/"+secret)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	const url = keyTokenURL + " names a server "
	for want, handler := range map[string]http.HandlerFunc{
		keyJAAS + " has client credentials that the token server rejects (HTTP 400, invalid_client)": answer(400, `{"error":"invalid_client","error_description":"`+secret+`"}`),
		url + "that gave no token (HTTP 500)":                                                        answer(500, `{"error":"`+secret+`"}`),
		url + "that gave no token (HTTP 307)":                                                        answer(307, ""),
		url + "whose reply is not JSON":                                                              answer(200, secret),
		url + "whose reply is not JSON of at":                                                        answer(200, `{"access_token":"`+strings.Repeat("a", maxFileBytes)+`"}`),
		url + "that did not answer": func(_ http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm()
			<-r.Context().Done()
		},
		url + "that hung up": func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, secret+"\r\n\r\n")
			_ = conn.Close()
		},
		url + "that cannot be reached": nil,
	} {
		server := httptest.NewServer(handler)
		f := oauthFile(server.URL+"?key="+secret, "")
		if handler == nil {
			server.Close()
		} else if strings.HasSuffix(want, "answer") {
			f[keyConnectTimeout], f[keyReadTimeout] = "20", "20"
		}
		_, err := firstMessage(t, newClient(t, f, nil))
		wantFailure(t, err, want)
		server.Close()
	}
}

func TestATokenFileRenews(t *testing.T) {
	path := save(t, jwt(`{"sub":"first"}`)+"\n")
	var log logs
	client := newClient(t, oauthFile("file://"+path, ""), log.logger())
	for _, step := range [][2]string{{jwt(`{"sub":"second"}`)[:25], "User:first"}, {jwt(`{"sub":"second"}`), "User:second"}} {
		write(t, path, step[0])
		if got := acl.PrincipalOf(t.Context(), client); got != step[1] {
			t.Errorf("got %s, want %s", got, step[1])
		}
	}
	log.want(t, 1, keyTokenURL)
}

func TestTokensRenewBeforeTheyExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			log     logs
			fetches int
			failure error
		)
		cache := newTokenCache("the token", func(context.Context) (string, time.Duration, error) {
			fetches++
			return fmt.Sprint(fetches), 100 * time.Second, failure
		}, log.logger())
		after := func(seconds time.Duration, want string, wantFetches int) {
			t.Helper()
			time.Sleep(seconds * time.Second)
			if got, err := cache.token(t.Context()); got != want || (err != nil) != (want == "") || fetches != wantFetches {
				t.Fatalf("got %q, %v after %d fetches, want %q after %d", got, err, fetches, want, wantFetches)
			}
		}
		after(0, "1", 1)
		after(79, "1", 1)
		after(1, "2", 2)
		failure = errors.New("down")
		after(80, "2", 3)
		after(1, "2", 3)
		after(10, "2", 4)
		log.want(t, 1, "cannot be renewed")
		after(10, "", 5)
		after(0, "", 5)
		failure = nil
		after(1, "6", 6)
		cache.distrust()
		after(0, "6", 6)
		after(1, "7", 7)
	})
}

func TestLifetimeOf(t *testing.T) {
	now := time.Unix(1000, 0)
	for want, token := range map[time.Duration]accessToken{
		10 * time.Second: {jwt(`{"exp":1010}`), now.Add(time.Hour)},
		20 * time.Second: {value: jwt(`{"exp":1020}`)},
		time.Minute:      {jwt(`{"exp":900}`), now.Add(time.Minute)},
		unknownLifetime:  {value: "opaque"},
	} {
		if got := lifetimeOf(token, now); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
