package securetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// Files is a directory of credentials that lasts until the test ends. Only the test's own goroutine may use it.
type Files struct {
	t       testing.TB
	dir     string
	secrets *Secrets
}

// Identity has the paths of a private key and its certificate, in PEM.
type Identity struct {
	Key, Certificate string
	// Chain has the certificate, followed by those of its issuers.
	Chain string
}

// KeyType is the algorithm of a key.
type KeyType int

// The types of key.
const (
	EC KeyType = iota
	RSA
)

// NewFiles notes in secrets each private key that it makes.
func NewFiles(t testing.TB, secrets *Secrets) *Files {
	t.Helper()
	kafkatest.Require(t, "openssl", "install OpenSSL 3 (Debian: openssl)")
	return &Files{t: t, dir: t.TempDir(), secrets: secrets}
}

// Authority makes a root certificate authority.
func (f *Files) Authority(name string) Identity { return f.certify(name, EC, nil, "CA:TRUE") }

// Intermediate makes an authority below another.
func (f *Files) Intermediate(name string, issuer Identity) Identity {
	return f.certify(name, EC, &issuer, "CA:TRUE")
}

// Server makes a certificate for a host such as "IP:127.0.0.1" or "DNS:east".
func (f *Files) Server(name, host string, issuer Identity) Identity {
	return f.certify(name, EC, &issuer, "CA:FALSE", "-addext", "subjectAltName="+host)
}

// Client makes a certificate whose subject is CN=name.
func (f *Files) Client(name string, key KeyType, issuer Identity) Identity {
	return f.certify(name, key, &issuer, "CA:FALSE", "-addext", "extendedKeyUsage=clientAuth")
}

func (f *Files) certify(name string, key KeyType, issuer *Identity, constraint string, more ...string) Identity {
	f.t.Helper()
	id := Identity{Key: f.path(name + ".key"), Certificate: f.path(name + ".crt")}
	algorithm := []string{"-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"}
	if key == RSA {
		algorithm = []string{"-newkey", "rsa:2048"}
	}
	var issuers string
	if issuer != nil {
		more, issuers = append(more, "-CA", issuer.Certificate, "-CAkey", issuer.Key), f.Read(issuer.Chain)
	}
	f.run("openssl", slices.Concat([]string{"req", "-x509", "-config", os.DevNull, "-noenc", "-days", "2", "-subj", "/CN=" + name,
		"-keyout", id.Key, "-out", id.Certificate, "-addext", "basicConstraints=critical," + constraint}, algorithm, more)...)
	f.secrets.addKey("the key of "+name, f.Read(id.Key))
	id.Chain = f.Write(name+".chain", f.Read(id.Certificate)+issuers)
	return id
}

// Encrypted gives the identity with its key in encrypted PKCS#8. The flags choose the cipher.
func (f *Files) Encrypted(name string, id Identity, password string, flags ...string) Identity {
	f.t.Helper()
	f.run("openssl", append([]string{"pkcs8", "-topk8", "-in", id.Key, "-out", f.path(name), "-passout", "pass:" + password}, flags...)...)
	id.Key = f.path(name)
	f.secrets.addKey(name, f.Read(id.Key))
	return id
}

// PEMStore puts a key and its chain into one file.
func (f *Files) PEMStore(name string, id Identity) string {
	return f.Write(name, f.Read(id.Key)+f.Read(id.Chain))
}

// OpenSSLStore makes a PKCS12 key store with openssl, which also gets the flags.
func (f *Files) OpenSSLStore(name string, id Identity, password string, flags ...string) string {
	f.t.Helper()
	f.run("openssl", append([]string{"pkcs12", "-export", "-name", "client", "-inkey", id.Key, "-in", id.Chain,
		"-out", f.path(name), "-passout", "pass:" + password}, flags...)...)
	return f.path(name)
}

// KeytoolStore makes a key store of type JKS or PKCS12. Only JKS can give the key a password of its own.
func (f *Files) KeytoolStore(name, storeType string, id Identity, password, keyPassword string) string {
	f.t.Helper()
	f.keytool("-importkeystore", "-srckeystore", f.OpenSSLStore(name+".import", id, password), "-srcstorepass", password, "-srcalias", "client",
		"-destkeystore", f.path(name), "-deststoretype", storeType, "-deststorepass", password, "-destkeypass", keyPassword)
	return f.path(name)
}

// TrustStore makes a trust store of type JKS or PKCS12 with keytool.
func (f *Files) TrustStore(name, storeType string, authority Identity, password string) string {
	f.t.Helper()
	f.keytool("-importcert", "-alias", "root", "-file", authority.Certificate, "-keystore", f.path(name), "-storetype", storeType, "-storepass", password)
	return f.path(name)
}

// Write makes a file, and gives its path.
func (f *Files) Write(name, content string) string {
	f.t.Helper()
	mirrortest.Must(f.t, "write "+name, os.WriteFile(f.path(name), []byte(content), 0o600))
	return f.path(name)
}

// AsSaved gives a client file's text as editors and people leave it, by the name of the change.
func AsSaved(text string) map[string]string {
	return map[string]string{
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"spacing":         strings.NewReplacer("\n", " \n\n\t", "=", " = ", " required ", " required \\\n  ").Replace(text),
		"no-break spaces": strings.ReplaceAll(text, " required ", "\u00a0required\u00a0"),
		"letter case": strings.NewReplacer("SASL_", "sasl_", "AWS_MSK_IAM", "aws_msk_iam", "OAUTHBEARER", "OAuthBearer", "required", "Required",
			"=true", "=TRUE", "keyTab=", "keytab=", "awsProfileName", "AWSProfileName").Replace(text),
	}
}

// Read gives the content of the file at a path.
func (f *Files) Read(path string) string {
	f.t.Helper()
	content, err := os.ReadFile(path)
	mirrortest.Must(f.t, "read a file", err)
	return string(content)
}

func (f *Files) path(name string) string { return filepath.Join(f.dir, name) }

func (f *Files) keytool(args ...string) {
	f.t.Helper()
	kafkatest.Require(f.t, "keytool", "install Java 17 or later (Debian: default-jdk-headless)")
	f.run("keytool", append(args, "-noprompt", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC")...)
}

func (f *Files) run(program string, args ...string) {
	f.t.Helper()
	if output, err := exec.CommandContext(f.t.Context(), program, args...).CombinedOutput(); err != nil {
		f.t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
}
