package credentials

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	jwtlib "github.com/golang-jwt/jwt/v5"
	"github.com/pavlo-v-chernykh/keystore-go/v4"

	"github.com/clustermirror/clustermirror/internal/testing/allocation"
)

const fuzzSecret = "Kq7secret"

var quoteJAAS = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace

// literalFile is a client file in which no value stands for the content of another file.
type literalFile struct{ file }

func (f literalFile) Lookup(key string) (string, bool, error) {
	value, set := f.file[key]
	return strings.TrimSpace(value), set, nil
}

func wantDiscreetRefusal(t *testing.T, err error) {
	t.Helper()
	if err != nil && (!errors.Is(err, errInvalid) || strings.Contains(err.Error(), fuzzSecret)) {
		t.Errorf("%v is no refusal of the file, or shows a secret", err)
	}
}

// FuzzTokenClaims holds the expiry against golang-jwt's reading of it.
func FuzzTokenClaims(f *testing.F) {
	for _, seed := range []string{`{"exp":1800000060}`, `{"exp":1800000060.5,"sub":"ann"}`, `{"exp":1e300}`, `{"exp":-1}`, `{"exp":"soon"}`, `[]`} {
		f.Add(seed, int32(3600))
	}
	now := time.Unix(1_800_000_000, 0)
	f.Fuzz(func(t *testing.T, claims string, granted int32) {
		token := "eyJhbGciOiJIUzI1NiJ9." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
		limit := time.Duration(granted) * time.Second
		for _, value := range []string{token, claims} {
			if lifetime := lifetimeOf(accessToken{value, now.Add(limit)}, now); lifetime <= 0 || limit > 0 && lifetime > limit {
				t.Errorf("the server grants %v, and the token is kept for %v", limit, lifetime)
			}
		}
		var reference struct {
			jwtlib.RegisteredClaims
			// golang-jwt also takes a number in quotes.
			Number float64 `json:"exp"`
		}
		if json.Unmarshal([]byte(claims), &reference) != nil {
			return
		}
		if _, _, err := jwtlib.NewParser().ParseUnverified(token, &reference.RegisteredClaims); err != nil || reference.ExpiresAt == nil {
			return
		}
		if left := reference.ExpiresAt.Sub(now); left > 0 && reference.Number < 1e11 && lifetimeOf(accessToken{value: token}, now) != left {
			t.Errorf("it expires in %v, and is kept for %v", left, lifetimeOf(accessToken{value: token}, now))
		}
	})
}

// FuzzAssertionTemplate checks that no template changes an assertion's algorithm or times.
func FuzzAssertionTemplate(f *testing.F) {
	f.Add(`{"header":{"kid":"1","alg":"none"},"payload":{"exp":1,"tenant":["a"]}}`)
	f.Add("\ufeff{}")
	key := newRoot("root").keyPEM()
	f.Fuzz(func(t *testing.T, template string) {
		sign, err := assertionSource{key: keyAssertionKey, content: key, algorithm: "ES256", template: template, lifetime: 300}.open(file{})
		if wantDiscreetRefusal(t, err); err != nil {
			return
		}
		var header, claims map[string]json.RawMessage
		parts := strings.Split(must(sign()), ".")
		for i, into := range []any{&header, &claims} {
			if err := json.Unmarshal(must(base64.RawURLEncoding.DecodeString(parts[i])), into); err != nil {
				t.Fatal(err)
			}
		}
		if issued := must(json.Number(claims["iat"]).Int64()); string(header["alg"]) != `"ES256"` || string(claims["exp"]) != fmt.Sprint(issued+300) {
			t.Errorf("the assertion has the header %s and the claims %s", header, claims)
		}
	})
}

// FuzzLibrdkafkaKeys checks that only librdkafka's words turn verification off, and that no extension can add a field to the login.
func FuzzLibrdkafkaKeys(f *testing.F) {
	f.Add("logicalCluster=lkc-1, identityPoolId=a=b,", "False", "https://login.test/token")
	f.Add("auth=x", "no", "file://host/path")
	f.Fuzz(func(t *testing.T, list, verification, address string) {
		settings := literalFile{file{keyExtensions: list, keyVerification: verification, keyTokenURL: address}}
		r := &reader{Settings: settings}
		extensions := readExtensions(r)
		var pairs []string
		for name, value := range extensions {
			if pairs = append(pairs, name+"="+value); r.err == nil && (name == "auth" || strings.Contains(name+value, "\x01")) {
				t.Errorf("the extension %q is accepted", name+"="+value)
			}
		}
		again := &reader{Settings: literalFile{file{keyExtensions: strings.Join(pairs, ",")}}}
		if got := readExtensions(again); r.err == nil && (again.err != nil || !reflect.DeepEqual(got, extensions)) {
			t.Errorf("%q comes back as %q, %v", extensions, got, again.err)
		}

		word := strings.ToLower(strings.TrimSpace(verification))
		if off := word == "false" || word == "f" || word == "0"; readVerification(r) == off {
			t.Errorf("%q turns verification off: %t", verification, !off)
		}
		r = &reader{Settings: settings}
		if got := readTokenURL(r, keyTokenURL); r.err == nil && (got.User != nil || got.Scheme != "file" && (got.Hostname() == "" || !strings.HasPrefix(got.Scheme, "http"))) {
			t.Errorf("the URL %s is accepted", got)
		}
	})
}

// FuzzStrimziOptions takes its input both as the options, and as a password that must reach the token server's form as it is.
func FuzzStrimziOptions(f *testing.F) {
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "OAUTH_") {
			f.Skip("an OAUTH_ variable is set, and would win over the options")
		}
	}
	f.Add(`oauth.client.id=ann oauth.audience="a&b=c"`)
	f.Add(`oauth.client.id=ann oauth.refresh.token=r OAUTH.Scope=s`)
	f.Add(`oauth.client.id=ann oauth.password.grant.username=u oauth.password.grant.password=p`)
	read := func(options string) (grant, url.Values, error) {
		r := &reader{Settings: strimziSettings{literalFile{file{keyJAAS: "a." + oauthModule + " required " + options + ";"}}}}
		g := readStrimziGrant(r)
		return g, must(url.ParseQuery(g.form)), r.err
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, form, err := read(`oauth.client.id=ann oauth.password.grant.username=ann oauth.password.grant.password="` + quoteJAAS(text) + `"`)
		if want := strings.TrimSpace(text); want != "" && utf8.ValidString(text) && (err != nil || form.Get("password") != want || len(form) != 3) {
			t.Errorf("as a password it gives the form %q, %v", form, err)
		}
		options := text + " oauth.client.secret=" + fuzzSecret
		// A made-up location must not open a file.
		entry, _ := parseJAAS("a required " + options + ";")
		if strings.Contains(strings.ToLower(fmt.Sprint(entry.options)), "location") {
			return
		}
		g, form, err := read(options)
		if wantDiscreetRefusal(t, err); err == nil && (g.id == "" || len(form["grant_type"]) != 1) {
			t.Errorf("it gives the client %q and the form %q", g.id, form)
		}
	})
}

// FuzzIAMOptions checks that what is accepted names a source of keys, and a region that cannot lead a request to another host.
func FuzzIAMOptions(f *testing.F) {
	f.Add(`awsRoleArn="arn:aws:iam::1:role/mirror" awsStsRegion=EU-west-1 awsRoleAccessKeyId=id`, "b-1.shop.c2.kafka.eu-west-1.amazonaws.com")
	f.Add(`awsProfileName=p awsAddDefaultProviders=false`, "kafka.us-gov-west-1.api.aws.")
	f.Fuzz(func(t *testing.T, options, host string) {
		settings := literalFile{file{keyJAAS: "a." + iamModule + " required " + options + " awsRoleSecretAccessKey=" + fuzzSecret + ";"}}
		r := &reader{Settings: settings}
		o := readIAMOptions(r, iamModule)
		var log bytes.Buffer
		warnOfUnusedIAMOptions(settings, iamModule, o, slog.New(slog.NewTextHandler(&log, nil)))
		if wantDiscreetRefusal(t, r.err); strings.Contains(log.String(), fuzzSecret) {
			t.Errorf("the log shows the secret: %s", &log)
		}
		isLabel := func(region string) bool { return strings.Trim(region, "abcdefghijklmnopqrstuvwxyz0123456789-") == "" }
		if r.err == nil && (len(o.sources()) == 0 || !isLabel(o.role.STSRegion) || o.role.ARN != "" && (o.role.Keys.ID == "") != (o.role.Keys.Secret == "")) {
			t.Errorf("%+v is accepted", o)
		}
		if region := regionOf(host); !isLabel(region) || region != "" && !strings.Contains(strings.ToLower(host), "."+region+".") {
			t.Errorf("the host's region is %q", region)
		}
	})
}

// FuzzPEM holds openPEM against encoding/pem, also with the line breaks gone, as they are in a properties file.
func FuzzPEM(f *testing.F) {
	owner := newRoot("root")
	f.Add([]byte(owner.keyPEM() + owner.chainPEM()))
	f.Add([]byte("-----BEGIN X509 CRL-----\nMAA=\n-----END X509 CRL-----\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		written := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: content}))
		for _, text := range []string{written, strings.ReplaceAll(written, "\n", ""), strings.ReplaceAll(written, "\n", "\r\n  ")} {
			if opened, err := openPEM(text); err != nil || len(opened.certificates) != 1 || !bytes.Equal(opened.certificates[0], content) {
				t.Errorf("%q gives %q, %v", text, opened.certificates, err)
			}
		}
		allocation.Bounded(t, len(content), func() {
			// A list that is set and yields nothing would turn the check of revocations off.
			lists, err := stores{Settings: file{}}.parseRevocations(string(content))
			if wantDiscreetRefusal(t, err); err == nil && len(content) > 0 && len(lists) == 0 {
				t.Error("it passes for an empty revocation list")
			}
		})
	})
}

// FuzzJKS takes its input both as a trust store, and as a password, with which a store must open and with another must not.
func FuzzJKS(f *testing.F) {
	certificate := newRoot("root").chain[0].Raw
	storeOf := func(password []byte) string {
		written, content := keystore.New(), new(strings.Builder)
		entry := keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: certificate}}
		if err := errors.Join(written.SetTrustedCertificateEntry("root", entry), written.Store(content, password)); err != nil {
			panic(err)
		}
		return content.String()
	}
	f.Add(storeOf(nil))
	f.Add("\xfe\xed\xfe\xed\x00\x00\x00\x02\xff\xff\xff\xff\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff")
	f.Add("pässword")
	f.Fuzz(func(t *testing.T, text string) {
		allocation.Bounded(t, len(text), func() {
			if opened, err := openJKS(text, ""); err == nil && len(bytes.Join(opened.certificates, nil)) > len(text) {
				t.Error("the certificates are longer than their store")
			}
		})
		if encoded, err := jksPassword(text); err == nil {
			content := storeOf(encoded)
			opened, err := openStore(content, text)
			if _, wrong := openStore(content, text+"x"); err != nil || !reflect.DeepEqual(opened.certificates, [][]byte{certificate}) || !errors.Is(wrong, errStorePassword) {
				t.Errorf("the password gives %v, and another %v", err, wrong)
			}
		}
	})
}
