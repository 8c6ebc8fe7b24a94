package kerberos

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"go.uber.org/goleak"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

// broker is only named in tickets. It is never looked up or dialled.
const broker = "b1.east.test"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	mirrortest.Must(t, "writing a file", os.WriteFile(path, content, 0o600))
	return path
}

// useKDCs writes a krb5.conf whose default realm, A.TEST, has those KDCs.
func useKDCs(t *testing.T, more string, addresses ...string) {
	t.Setenv("KRB5_CONFIG", save(t, fmt.Appendf(nil,
		"[libdefaults]\ndefault_realm = A.TEST\ndns_lookup_kdc = false\ndns_canonicalize_hostname = false\n[realms]\nA.TEST = {\nkdc = %s\n}\n%s",
		strings.Join(addresses, "\nkdc = "), more)))
}

func javaFile(keytab, principal string) string {
	return fmt.Sprintf("security.protocol=SASL_PLAINTEXT\nsasl.kerberos.service.name=kafka\n"+
		"sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab=%q principal=%q;", keytab, principal)
}

func passwordKeytab(principal, password string, version uint8, keyType int32) []byte {
	keys := keytab.New()
	if err := keys.AddEntry(principal, "A.TEST", password, time.Unix(0, 0), version, keyType); err != nil {
		panic(err)
	}
	return must(keys.Marshal())
}

func options(content string, logins ...properties.Login) ([]kgo.Opt, error) {
	return must(properties.Parse("krb.properties", strings.NewReader(content), properties.WithLogins(logins...))).ClientOptions("127.0.0.1:1")
}

// clientOf connects nowhere, since it sends no request and no metrics.
func clientOf(content string) *kgo.Client {
	client := must(kgo.NewClient(append(must(options(content, Login())), kgo.DisableClientMetrics())...))
	client.Close()
	return client
}

func mechanismOf(content string) sasl.Mechanism {
	return clientOf(content).OptValue(kgo.SASL).([]sasl.Mechanism)[0]
}

// logIn opens the first message with the service's keys, and gives the ticket's owner and end.
func logIn(t *testing.T, mechanism sasl.Mechanism, host, serviceKeytab string) (string, time.Time, error) {
	_, first, err := mechanism.Authenticate(t.Context(), host+":9092")
	if err != nil {
		return "", time.Time{}, err
	}
	var token spnego.KRB5Token
	mirrortest.Must(t, "decoding the login", token.Unmarshal(first))
	ticket := &token.APReq.Ticket
	mirrortest.Must(t, "opening the ticket", ticket.DecryptEncPart(must(keytab.Load(serviceKeytab)), nil))
	mirrortest.Must(t, "opening the authenticator", token.APReq.DecryptAuthenticator(ticket.DecryptedEncPart.Key))
	return ticket.DecryptedEncPart.CName.PrincipalNameString() + "@" + ticket.DecryptedEncPart.CRealm, ticket.DecryptedEncPart.EndTime, nil
}

func expectError(t *testing.T, err error, invalid bool, want string) {
	t.Helper()
	if err == nil || errors.Is(err, mirror.ErrInvalid) != invalid || !strings.Contains(err.Error(), "krb.properties"+want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want %q and no secret", err, want)
	}
}

func TestWithARealKDC(t *testing.T) {
	a, b := kafkatest.NewKDC(t, "A.TEST"), kafkatest.NewKDC(t, "B.TEST")
	service, mirrorKeytab := a.Keytab("kafka/"+broker, "-requires_preauth"), a.Keytab("mirror")
	useKDCs(t, "B.TEST = {\nkdc = "+b.Addr+"\n}\n[domain_realm]\n.west.test = B.TEST\n.north.test = C.TEST", a.Addr)
	expectOwner := func(t *testing.T, file, host, service, want string) {
		t.Helper()
		if got, _, err := logIn(t, mechanismOf(file), host, service); got != want {
			t.Errorf("logged in as %q, %v, want %s", got, err, want)
		}
	}

	t.Run("Keytabs", func(t *testing.T) {
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
		a.Admin("addprinc", "-pw", "hunter2", "-kvno", "7", "windows")
		rotated := a.Keytab("rotated")
		a.Admin("ktadd", "-k", rotated, "rotated")
		for principal, keytab := range map[string]string{
			"mirror":       "FILE:" + mirrorKeytab,
			"mirror/host":  a.Keytab("mirror/host"),
			"aes128":       a.Keytab("aes128", "-e", "aes128-cts:normal"),
			"sha2":         a.Keytab("sha2", "-e", "aes256-sha2:normal,aes128-sha2:normal"),
			"unchallenged": a.Keytab("unchallenged", "-requires_preauth"),
			"rotated":      rotated,
			// It has one of the KDC's two keys, under another version and with no time.
			"windows": save(t, passwordKeytab("windows", "hunter2", 1, etypeID.AES128_CTS_HMAC_SHA1_96)),
		} {
			expectOwner(t, javaFile(keytab, principal), broker, service, principal+"@A.TEST")
		}
		expectOwner(t, "security.protocol=sasl_plaintext\nsasl.kerberos.keytab="+a.Keytab("kafkaclient"), "B1.East.Test.", service, "kafkaclient@A.TEST")
	})

	t.Run("FilesAsPeopleSaveThem", func(t *testing.T) {
		for _, file := range []string{javaFile(mirrorKeytab, "mirror"), "security.protocol=SASL_SSL\nsasl.kerberos.principal=mirror\nsasl.kerberos.keytab=" + mirrorKeytab} {
			for _, saved := range securetest.AsSaved(file) {
				expectOwner(t, saved, broker, service, "mirror@A.TEST")
			}
		}
	})

	t.Run("AnotherRealm", func(t *testing.T) {
		for _, kdc := range []*kafkatest.KDC{a, b} {
			kdc.Admin("addprinc", "-pw", "hunter2", "krbtgt/B.TEST@A.TEST")
		}
		expectOwner(t, javaFile(mirrorKeytab, "mirror"), "b1.west.test", b.Keytab("kafka/b1.west.test"), "mirror@A.TEST")

		// Only the KDC knows this domain's realm, as is usual with Active Directory. It notices the change by itself.
		mirrortest.Must(t, "telling the KDC", os.WriteFile(a.Conf, append(must(os.ReadFile(a.Conf)), "[domain_realm]\n.south.test = B.TEST\n"...), 0o600))
		south := b.Keytab("kafka/b1.south.test")
		mirrortest.Eventually(t, "a referral", func() error {
			_, _, err := logIn(t, mechanismOf(javaFile(mirrorKeytab, "mirror")), "b1.south.test", south)
			return err
		})
	})

	t.Run("OnlyTheSecondKDCAnswersAndOnlyOverUDP", func(t *testing.T) {
		useKDCs(t, "", fakeKDC(t, nil), relayUDP(t, a.Addr))
		expectOwner(t, javaFile(mirrorKeytab, "mirror"), broker, service, "mirror@A.TEST")
	})

	t.Run("OneTicketServesAllLogins", func(t *testing.T) {
		mechanism := mechanismOf(javaFile(a.Keytab("thrifty"), "thrifty"))
		for range 3 {
			_, _, err := logIn(t, mechanism, broker, service)
			mirrortest.Must(t, "logging in", err)
		}
		if got := strings.Count(a.Log(), "thrifty@A.TEST for kafka/"); got != 1 {
			t.Errorf("the KDC has issued %d tickets", got)
		}
	})

	t.Run("ATicketIsRenewed", func(t *testing.T) {
		mechanism := mechanismOf(javaFile(a.Keytab("brief", "-maxlife", "3 seconds"), "brief"))
		var first time.Time
		mirrortest.Eventually(t, "a later ticket", func() error {
			_, end, err := logIn(t, mechanism, broker, service)
			if first.IsZero() {
				first = end
			}
			if !end.After(first) {
				return errors.Join(err, errors.New("the first is in use"))
			}
			return nil
		})
	})

	t.Run("Refusals", func(t *testing.T) {
		stale, staleUnchallenged := a.Keytab("stale"), a.Keytab("lax", "-requires_preauth")
		a.Admin("cpw", "-randkey", "stale")
		a.Admin("cpw", "-randkey", "lax")
		const noTicket = ":3: sasl.jaas.config gives no Kerberos ticket: "
		for _, c := range []struct{ keytab, principal, host, want string }{
			{stale, "stale", broker, noTicket + "the keytab's key is not the one that the KDC has"},
			{staleUnchallenged, "lax", broker, noTicket + "the keytab's key is not the one that the KDC has"},
			{save(t, passwordKeytab("hunter2", "a", 1, aesTypes[0])), "hunter2", broker, noTicket + "the KDC does not know the principal"},
			{a.Keytab("locked", "-allow_tix"), "locked", broker, noTicket + "the KDC answers (18) KDC_ERR_CLIENT_REVOKED"},
			{mirrorKeytab, "mirror", "b1.north.test", noTicket + `krb5.conf puts the broker into the realm "C.TEST"`},
			{mirrorKeytab, "mirror", "b2.east.test", `:2: sasl.kerberos.service.name and the host "b2.east.test" make a principal that the KDC does not know`},
		} {
			_, _, err := logIn(t, mechanismOf(javaFile(c.keytab, c.principal)), c.host, service)
			expectError(t, err, false, c.want)
		}
	})

	t.Run("ABrokersMalformedReply", func(t *testing.T) {
		mechanism := mechanismOf(javaFile(mirrorKeytab, "mirror"))
		for _, reply := range [][]byte{nil, {5, 4, 1, 0xff}, append([]byte{5, 4, 1, 0xff, 0xff, 0xff}, make([]byte, 10)...), append([]byte{5, 4, 1, 0xff}, make([]byte, 12)...)} {
			session, _, err := mechanism.Authenticate(t.Context(), broker+":9092")
			mirrortest.Must(t, "logging in", err)
			if done, _, err := session.Challenge(reply); done || err == nil {
				t.Errorf("%x gave %v, %v", reply, done, err)
			}
		}
	})
}

// fakeKDC answers every request over TCP with the same bytes. With none it hangs up.
func fakeKDC(t *testing.T, reply []byte) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, maxReplyBytes))
			_, _ = conn.Write(reply)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func relayUDP(t *testing.T, kdc string) string {
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		request := make([]byte, maxReplyBytes)
		for size, from, err := socket.ReadFrom(request); err == nil; size, from, err = socket.ReadFrom(request) {
			reply, _ := send(t.Context(), "tcp", kdc, request[:size])
			_, _ = socket.WriteTo(reply, from)
		}
	}()
	return socket.LocalAddr().String()
}

func TestAServerThatIsNoKDC(t *testing.T) {
	file := javaFile(save(t, passwordKeytab("mirror", "hunter2", 1, aesTypes[0])), "mirror")
	for reply, want := range map[string]string{
		"":                         io.EOF.Error(),
		"HTTP/1.1 400 Bad Request": "it does not speak Kerberos",
		string(binary.BigEndian.AppendUint32(nil, 2)) + "\x6b\x00": "the KDC's reply is malformed",
	} {
		useKDCs(t, "", fakeKDC(t, []byte(reply)))
		_, _, err := mechanismOf(file).Authenticate(t.Context(), broker+":9092")
		if expectError(t, err, false, ":3: sasl.jaas.config gives no Kerberos ticket"); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = silent.Close() }()
	useKDCs(t, "", silent.Addr().String())
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, _, err := mechanismOf(file).Authenticate(ctx, broker+":9092"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a cancelled login gave %v", err)
	}
}

func TestFaults(t *testing.T) {
	useKDCs(t, "", fakeKDC(t, nil))
	content := passwordKeytab("mirror/host", "hunter2", 1, aesTypes[0])
	good := javaFile(save(t, content), "mirror/host")
	change := func(old, new string) string { return strings.Replace(good, old, new, 1) }
	const jaas = ":3: sasl.jaas.config "
	for file, want := range map[string]string{
		javaFile("/missing/hunter2", "mirror"):                                             jaas + "names a file that cannot be used: no such file",
		javaFile(save(t, bytes.Join([][]byte{content[:20], []byte("hunter2")}, nil)), "a"): jaas + "names a keytab that is damaged",
		javaFile(save(t, passwordKeytab("old", "hunter2", 1, etypeID.RC4_HMAC)), "old"):    jaas + "names a keytab that has no AES key",
		change(`"mirror/host"`, "hunter2"):                                                 jaas + `names a keytab that has no key for the principal, but has for ["mirror/host@A.TEST"]`,
		change("useKeyTab=true", "useTicketCache=true"):                                    jaas + "needs a keytab and a principal",
		change("required", "required serviceName=hunter2"):                                 ":2: sasl.kerberos.service.name differs from",
		change("sasl.kerberos.service.name=kafka", ""):                                     ": sasl.kerberos.service.name is needed",
		"security.protocol=sasl_ssl\nsasl.mechanisms=gssapi":                               ":2: sasl.mechanisms needs a keytab",
		"security.protocol=sasl_ssl\nsasl.kerberos.principal=hunter2":                      ":2: sasl.kerberos.principal needs a keytab",
		"security.protocol=sasl_ssl\nsasl.kerberos.keytab=" + save(t, []byte("hunter2")):   ":2: sasl.kerberos.keytab names a keytab that is damaged",
	} {
		_, err := options(file, Login())
		expectError(t, err, true, want)
	}
	_, err := options(good)
	expectError(t, err, true, jaas+"needs Kerberos, which this program has not asked for: "+
		"import github.com/clustermirror/clustermirror/mirror/properties/kerberos, and load the file with properties.WithLogins(kerberos.Login())")
	if got := acl.PrincipalOf(t.Context(), clientOf(good)); got != "User:mirror" {
		t.Errorf("the principal is %s", got)
	}

	// The first release took this file.
	if _, err := options("sasl.kerberos.service.name=kafka"); err != nil {
		t.Error(err)
	}
	t.Setenv("KRB5_CONFIG", save(t, []byte("[libdefaults]\ndns_lookup_kdc = false")))
	_, err = options(good, Login())
	expectError(t, err, true, jaas+"gives a principal without a realm")
	_, _, err = mechanismOf(change("mirror/host", "mirror/host@A.TEST")).Authenticate(t.Context(), broker+":9092")
	expectError(t, err, false, jaas+"gives no Kerberos ticket: no KDC is known for the realm")
}
