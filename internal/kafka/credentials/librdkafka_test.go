package credentials

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func (p party) revoking(t *testing.T, revoked ...party) string {
	template, issuer := &x509.RevocationList{Number: big.NewInt(1), NextUpdate: time.Now().Add(time.Hour)}, *p.chain[0]
	for _, r := range revoked {
		template.RevokedCertificateEntries = append(template.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: r.chain[0].SerialNumber, RevocationTime: time.Now()})
	}
	issuer.KeyUsage = x509.KeyUsageCRLSign
	return save(t, string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: must(x509.CreateRevocationList(rand.Reader, template, &issuer, p.key))})))
}

func TestLibrdkafkasKeysForTLS(t *testing.T) {
	root, other := newRoot("root"), newRoot("other")
	server, ann := root.issue("b", nil, "127.0.0.1"), root.issue("ann", nil)
	address, hashed := serve(t, server.serving(), root), t.TempDir()
	write(t, filepath.Join(hashed, "0a1b2c3d.0"), root.chainPEM())
	trust, both := file{keyCAPEM: root.chainPEM()}, save(t, ann.keyPEM()+ann.chainPEM())
	for name, c := range map[string]struct {
		file          file
		user, failure string
	}{
		"a file":                 {file: file{keyCALocation: save(t, root.chainPEM())}},
		"a directory":            {file: file{keyCALocation: hashed}},
		"a file and inline":      {file: ssl(trust, file{keyCALocation: save(t, other.chainPEM())})},
		"another authority":      {file: file{keyCALocation: save(t, other.chainPEM())}, failure: keyCALocation + " does not vouch"},
		"Java's key wins":        {file: ssl(trust, file{keyTrustCertificates: other.chainPEM()}), failure: keyTrustCertificates + " does not vouch"},
		"no check":               {file: file{keyVerification: "FALSE"}},
		"two files":              {file: ssl(trust, file{keyKeyLocation: save(t, ann.keyPEM()), keyCertificateLocation: save(t, ann.chainPEM())}), user: "ann"},
		"one file for both":      {file: ssl(trust, file{keyKeyLocation: both, keyCertificateLocation: both}), user: "ann"},
		"inline":                 {file: ssl(trust, file{keyKeyPEM: ann.keyPEM(), keyCertificatePEM: ann.chainPEM()}), user: "ann"},
		"another is revoked":     {file: ssl(trust, file{keyCRLLocation: root.revoking(t, ann)})},
		"the server is revoked":  {file: ssl(trust, file{keyCRLLocation: root.revoking(t, server)}), failure: keyCRLLocation + " lists the server's"},
		"another issuer's lists": {file: ssl(trust, file{keyCRLLocation: other.revoking(t)}), failure: keyCRLLocation + " has no list"},
	} {
		t.Run(name, func(t *testing.T) {
			if user, err := greet(newClient(t, ssl(c.file), nil), address); c.failure != "" {
				wantFailure(t, err, c.failure)
			} else if err != nil || user != c.user {
				t.Errorf("the server saw %q, with error %v", user, err)
			}
		})
	}
}

func TestFaultsInLibrdkafkasKeysNameThoseKeys(t *testing.T) {
	ann, plain := newRoot("ann"), file{keyProtocol: "sasl_plaintext", keyMechanisms: "plain"}
	oidc := file{keyProtocol: "sasl_plaintext", keyMechanisms: "OAUTHBEARER", keyTokenURL: "http://127.0.0.1:1", keyOIDCID: "id", keyOIDCSecret: secret}
	for want, f := range map[string]file{
		keyCALocation + " names a directory with no":      ssl(file{keyCALocation: t.TempDir()}),
		keyKeyPEM + " needs its certificate":              ssl(file{keyKeyPEM: ann.keyPEM()}),
		keyCertificatePEM + " needs its private key":      ssl(file{keyCertificatePEM: ann.chainPEM()}),
		keyCertificateLocation + " must hold whole":       ssl(file{keyKeyPEM: ann.keyPEM(), keyCertificateLocation: save(t, secret)}),
		keyCRLLocation + " holds no revocation list":      ssl(file{keyCRLLocation: save(t, secret)}),
		keyVerification + " must be true or false":        ssl(file{keyVerification: secret}),
		keyMechanisms + " must be":                        ssl(plain, file{keyMechanisms: secret}),
		keyPassword + " is not enough":                    ssl(plain, file{keyPassword: secret}),
		keyOIDCID + " is not enough":                      ssl(oidc, file{keyOIDCSecret: ""}),
		keyExtensions + " has an invalid extension":       ssl(oidc, file{keyExtensions: "a=b," + secret}),
		keyGrantType + " must be client_credentials":      ssl(oidc, file{keyGrantType: secret}),
		keyHTTPSCAPlace + " names a file that cannot be ": ssl(oidc, file{keyTokenURL: "https://127.0.0.1:1", keyHTTPSCAPlace: "/" + secret}),
	} {
		_, err := Options(f, nil)
		wantRefusal(t, err, want)
	}
}

func TestLibrdkafkasKeysWithoutAProtocolOnlyWarn(t *testing.T) {
	var log logs
	if options, err := Options(file{keyUsername: "ann", keyPassword: secret}, log.logger()); err != nil || len(options) > 0 {
		t.Errorf("got %d options and error %v", len(options), err)
	}
	log.want(t, 1, keyPassword+" has no effect")
}

func TestLibrdkafkasKeysForOAuth(t *testing.T) {
	root := newRoot("root")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, password, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":"%s:%s"}`, id, password)
	}))
	server.TLS = root.issue("idp", nil, "127.0.0.1").serving()
	server.StartTLS()
	defer server.Close()
	first, err := firstMessage(t, newClient(t, file{
		keyProtocol: "sasl_plaintext", keyMechanisms: "OAUTHBEARER", keyTokenURL: server.URL, keyHTTPSCAPEM: root.chainPEM(),
		keyOIDCID: "id", keyOIDCSecret: "a+b", keyExtensions: "cluster=lkc-1, pool=p,",
	}, nil))
	if !strings.Contains(first, "Bearer id:a+b\x01cluster=lkc-1\x01pool=p\x01") {
		t.Errorf("got %q, with error %v", first, err)
	}
}
