package kafkatest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// kdcSettings are both the KDC's and its clients'. Nothing is looked up in DNS.
const kdcSettings = `[libdefaults]
  default_realm = %[1]s
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  udp_preference_limit = 1
[realms]
  %[1]s = {
    kdc = %[2]s
    kdc_tcp_listen = %[2]s
    kdc_listen = ""
    database_name = %[3]s/database
    key_stash_file = %[3]s/stash
    default_principal_flags = +preauth
  }
[logging]
  kdc = FILE:%[3]s/log
[dbmodules]
  db_module_dir = %[4]s
`

// KDC is MIT's Kerberos server for one realm, on loopback and over TCP. It lasts until the test ends.
type KDC struct {
	Realm, Addr string
	// Conf is the path of a krb5.conf for its clients.
	Conf string

	t     testing.TB
	guard *guard
	// root is where Kerberos is installed or unpacked.
	root string
}

// NewKDC skips the test under -short, and treats a missing Kerberos like [Require].
func NewKDC(t testing.TB, realm string) *KDC {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a real KDC, which -short leaves out")
	}
	k := &KDC{Realm: realm, t: t, root: kerberosRoot()}
	Require(t, k.program("krb5kdc"), "run .ci/run, or install MIT Kerberos (Debian: krb5-kdc krb5-admin-server libsasl2-modules-gssapi-mit)")
	var ports portClaims
	var err error
	k.guard, err = startGuard()
	k.must(err)
	t.Cleanup(func() { _, _ = k.guard.close(), ports.release() })
	k.Addr, err = ports.claim()
	k.must(err)
	k.Conf = filepath.Join(k.guard.dir, "krb5.conf")
	k.must(os.WriteFile(k.Conf, fmt.Appendf(nil, kdcSettings, realm, k.Addr, k.guard.dir, k.libraries("krb5/plugins/kdb")), 0o600))
	k.run("kdb5_util", "create", "-s", "-P", rand.Text())

	server := k.command("krb5kdc", "-n")
	k.must(server.Start())
	go func() { _ = server.Wait() }()
	k.must(backoff.Retry(func() error {
		conn, err := net.Dial("tcp", k.Addr)
		if err != nil {
			return fmt.Errorf("%w\n%s", err, k.Log())
		}
		return conn.Close()
	}, backoff.NewExponentialBackOff(backoff.WithInitialInterval(10*time.Millisecond), backoff.WithMaxElapsedTime(time.Minute))))
	return k
}

// kerberosRoot prefers the packages that .ci/run has unpacked.
func kerberosRoot() string {
	cache, _ := os.UserCacheDir()
	unpacked := filepath.Join(cache, "clustermirror", "krb5")
	if _, err := os.Stat(unpacked); err != nil {
		return "/"
	}
	return unpacked
}

func (k *KDC) program(name string) string { return filepath.Join(k.root, "usr/sbin", name) }

// libraries finds a folder below the one that Debian names for the architecture.
func (k *KDC) libraries(below string) string {
	found, _ := filepath.Glob(filepath.Join(k.root, "usr/lib/*-linux-*", below))
	return strings.Join(found, string(os.PathListSeparator))
}

// Env is the environment in which MIT's programs, and those that link its library, find this KDC.
func (k *KDC) Env() []string {
	return append(os.Environ(), "KRB5_CONFIG="+k.Conf, "KRB5_KDC_PROFILE="+os.DevNull, "KRB5CCNAME=FILE:"+filepath.Join(k.guard.dir, "tickets"),
		"LD_LIBRARY_PATH="+k.libraries(""), "SASL_PATH="+k.libraries("sasl2"),
		"PATH="+filepath.Join(k.root, "usr/bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// JVMFlag makes Java use this KDC.
func (k *KDC) JVMFlag() string { return "-Djava.security.krb5.conf=" + k.Conf }

func (k *KDC) command(name string, args ...string) *exec.Cmd {
	command := k.guard.command(context.Background(), k.program(name), args...)
	command.Env = k.Env()
	return command
}

func (k *KDC) run(name string, args ...string) {
	k.t.Helper()
	if output, err := k.command(name, args...).CombinedOutput(); err != nil {
		k.t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
}

// Admin runs one of kadmin's commands.
func (k *KDC) Admin(command ...string) {
	k.t.Helper()
	k.run("kadmin.local", append([]string{"-p", "admin"}, command...)...)
}

// Keytab adds a principal, with flags for kadmin's addprinc, and gives the path of its keytab.
func (k *KDC) Keytab(principal string, flags ...string) string {
	k.t.Helper()
	path := filepath.Join(k.guard.dir, rand.Text()+".keytab")
	k.Admin(append(append([]string{"addprinc", "-randkey"}, flags...), principal)...)
	k.Admin("ktadd", "-norandkey", "-k", path, principal)
	return path
}

// Log has a line for each request.
func (k *KDC) Log() string {
	log, _ := os.ReadFile(filepath.Join(k.guard.dir, "log"))
	return string(log)
}

func (k *KDC) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatalf("the KDC of %s: %v", k.Realm, err)
	}
}
