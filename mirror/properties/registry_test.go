package properties

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/registrytest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestRegistryKeysAreRefusedWithTheirLine(t *testing.T) {
	const url = "schemas.source.url=https://127.0.0.1:1"
	for want, lines := range map[string][]string{
		":1: schemas.source.url must be":                              {"schemas.source.url=https://user:1/" + secret + "@127.0.0.1"},
		":1: schemas.source.url must be a comma list of http":         {"schemas.source.url=127.0.0.1:8081"},
		":1: schemas.destination.url must be":                         {"schemas.destination.url="},
		":1: schemas.source.bearer.auth.token needs":                  {"schemas.source.bearer.auth.token=" + secret},
		":2: schemas.source.basic.auth.user.info must have the form":  {url, "schemas.source.basic.auth.user.info=" + secret},
		":2: schemas.source.basic.auth.credentials.source must be":    {url, "schemas.source.basic.auth.credentials.source=SASL_INHERIT"},
		":2: schemas.source.bearer.auth.credentials.source must be":   {url, "schemas.source.bearer.auth.credentials.source=" + secret},
		"schemas.source.bearer.auth.token must be one whole token":    {url, "schemas.source.bearer.auth.credentials.source=static_token"},
		":2: schemas.source.basic.auth.user.info cannot be used":      {url, "schemas.source.basic.auth.user.info=a:" + secret, "schemas.source.bearer.auth.token=" + secret},
		":2: schemas.source.bearer.auth.issuer.endpoint.url needs":    {url, "schemas.source.bearer.auth.issuer.endpoint.url=https://127.0.0.1:1"},
		":2: schemas.source.ssl.truststore.location names a file":     {url, "schemas.source.ssl.truststore.location=/nowhere/" + secret},
		"swallows schemas.source.basic.auth.user.info":                {url + "\\", "schemas.source.basic.auth.user.info=a:" + secret},
		":2: schemas.source.ssl.truststore.location refers to someth": {url, "schemas.source.ssl.truststore.location=${directory:" + filepath.Dir(write(t, t.TempDir()+"/empty", " ")) + ":empty}"},
	} {
		_, err := parse(t, lines...).Options()
		expectRefusal(t, err, want)
	}
	if warnings := parse(t, url, "schemas.source.basic.auth.userinfo=a:"+secret).Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0].Message, "basic.auth.user.info?") {
		t.Errorf("a near miss gives %v", warnings)
	}
}

func TestAnAdminNeedsNoSecretOfTheSourcesRegistry(t *testing.T) {
	file := parse(t, "schemas.source.url=http://127.0.0.1:1", "schemas.source.bearer.auth.token=${file:/nowhere:token}", "schemas.destination.url=http://127.0.0.1:2")
	if options, err := file.AdminOptions(); len(options) != 1 || err != nil {
		t.Errorf("got %d options, %v", len(options), err)
	}
	_, err := file.Options()
	expectRefusal(t, err, ":2: schemas.source.bearer.auth.token")
}

func TestEachLoginReachesARegistry(t *testing.T) {
	if testing.Short() {
		t.Skip("needs OpenSSL, which -short does without")
	}
	secrets := new(securetest.Secrets)
	files, password := securetest.NewFiles(t, secrets), secrets.Password("the registry's", "pw")
	authority := files.Authority("ca")
	server, client := files.Server("registry", "IP:127.0.0.1", authority), files.Client("mirror", securetest.EC, authority)
	issuer := files.TokenServer(server, securetest.OAuthClient{ID: "mirror", Secret: password, Subject: "mirror", Lifetime: time.Hour})
	a, b := mirrortest.FakeSite(t), mirrortest.FakeSite(t)
	a.CreateFilled("orders", 1, 1)
	source, destination := registrytest.New(t), registrytest.New(t)

	secure := httptest.NewUnstartedServer(source)
	certificate, err := tls.LoadX509KeyPair(server.Chain, server.Key)
	mirrortest.Must(t, "load a certificate", err)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	secure.TLS.ClientCAs.AppendCertsFromPEM([]byte(files.Read(authority.Certificate)))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()

	// said gives what a check says of schemas. The keys are the source registry's.
	said := func(keys ...string) (text string) {
		lines := []string{"schemas.destination.url=" + destination.URL}
		for _, key := range keys {
			lines = append(lines, "schemas.source."+key)
		}
		options, err := parse(t, lines...).Options()
		mirrortest.Must(t, "read the keys", err)
		m, err := mirror.New("dr", a.Cluster(), b.Cluster(), options...)
		mirrortest.Must(t, "make the mirror", err)
		found, err := m.Check(t.Context())
		mirrortest.Must(t, "check", err)
		mirrortest.Must(t, "the findings", secrets.Check(fmt.Sprint(found)))
		for _, finding := range found.Findings {
			if finding.Aspect == mirror.AspectSchemas {
				text += finding.Message
			}
		}
		return text
	}
	plain, https := "url="+source.URL, "url="+secure.URL
	trust := []string{https, "ssl.truststore.type=PEM", "ssl.truststore.location=" + authority.Certificate}
	basic := registrytest.Require("Basic " + base64.StdEncoding.EncodeToString([]byte("mirror:"+password)))
	issued := func(w http.ResponseWriter, request *http.Request) bool {
		tokens := issuer.Issued("mirror")
		if request.Header.Get("target-sr-cluster") != "lsrc-1" || request.Header.Get("Confluent-Identity-Pool-Id") != "pool-1" || len(tokens) == 0 {
			return registrytest.Require("nothing")(w, request)
		}
		return registrytest.Require("Bearer "+tokens[len(tokens)-1].Text)(w, request)
	}
	for name, test := range map[string]struct {
		gate func(http.ResponseWriter, *http.Request) bool
		keys []string
		want string
	}{
		"user info":     {basic, []string{plain, "basic.auth.credentials.source=user_info", "basic.auth.user.info=mirror:" + password}, ""},
		"in the URL":    {basic, []string{strings.Replace(plain, "//", "//mirror:"+password+"@", 1)}, ""},
		"no login":      {basic, []string{plain}, "HTTP 401"},
		"a wrong token": {basic, []string{plain, "bearer.auth.token=" + password}, "HTTP 401"},
		"a token":       {registrytest.Require("Bearer " + password), []string{plain, "bearer.auth.token=" + password}, ""},
		"OAuth": {issued, []string{
			plain, "bearer.auth.credentials.source=OAUTHBEARER", "bearer.auth.issuer.endpoint.url=" + issuer.HTTP, "bearer.auth.client.id=mirror",
			"bearer.auth.client.secret=" + password, "bearer.auth.scope=" + securetest.Scope, "bearer.auth.logical.cluster=lsrc-1", "bearer.auth.identity.pool.id=pool-1",
		}, ""},
		"Java's stores":     {nil, append(trust, "ssl.keystore.type=PEM", "ssl.keystore.location="+files.PEMStore("store", client)), ""},
		"librdkafka's keys": {nil, []string{https, "ssl.ca.location=" + authority.Certificate, "ssl.certificate.location=" + client.Chain, "ssl.key.location=" + client.Key}, ""},
		"no trust":          {nil, []string{https}, "schemas.source.ssl.truststore.location is not set"},
		"no certificate":    {nil, trust, "does not answer"},
		"a dead first URL":  {basic, []string{"url=http://mirror:" + password + "@127.0.0.1:1, " + source.URL}, ""},
	} {
		source.Gate(test.gate)
		if got := said(test.keys...); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: the check says %q, want %q", name, got, test.want)
		}
	}
}
