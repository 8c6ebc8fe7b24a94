package credentials

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	// keyServiceName is not among saslKeys: files for plain listeners often have it, and those have always been accepted.
	keyServiceName = "sasl.kerberos.service.name"

	gssapi         = "GSSAPI"
	kerberosModule = "Krb5LoginModule"
)

// Kerberos is what a login by GSSAPI needs of a Kerberos library. No error of it quotes a key or a value of the file.
type Kerberos interface {
	// Open finds the principal's keys in a keytab, and contacts nobody. Its error follows the words "names a keytab that".
	Open(keytab []byte, principal KerberosPrincipal, realms Realms) (KerberosClient, error)
}

// KerberosClient is a principal with its keys.
type KerberosClient interface {
	// Ticket asks the KDC for a new ticket, and gives a mechanism that logs in with it as often as needed.
	Ticket(ctx context.Context, service, host string) (_ sasl.Mechanism, lifetime time.Duration, _ error)
}

// KerberosPrincipal is the likes of mirror/host@EXAMPLE.COM, split at the @.
type KerberosPrincipal struct{ Name, Realm string }

// ErrUnknownService is the error of [KerberosClient] for a service and host that the KDC has no principal for.
var ErrUnknownService = errors.New("the KDC does not know the service")

// keytabOptions are what a file says of a Kerberos login. key is the key that names the keytab.
type keytabOptions struct{ key, keytab, principal, service string }

// hasKerberosLogin tells a file that relies on the default mechanism from one that has lost its sasl.mechanism.
func hasKerberosLogin(r *reader) bool {
	return strings.Contains(r.get(keyJAAS), kerberosModule) || cmp.Or(r.get(keyKeytab), r.get(keyPrincipal)) != ""
}

func readKeytabOptions(r *reader) keytabOptions {
	const example = `com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab="PATH" principal="NAME@REALM";`
	if r.get(keyJAAS) == "" {
		// The defaults are librdkafka's.
		o := keytabOptions{keyKeytab, r.get(keyKeytab), cmp.Or(r.get(keyPrincipal), "kafkaclient"), cmp.Or(r.get(keyServiceName), "kafka")}
		if o.keytab == "" {
			r.refuse(keyInUse(r, keyMechanism, keyMechanisms, keyPrincipal), "needs a keytab, since neither a JAAS file nor a ticket cache is read: set %s, or set %s to %s", keyKeytab, keyJAAS, example)
		}
		return o
	}
	given := r.moduleOptions(kerberosModule)
	o := keytabOptions{keyJAAS, given.get("keyTab"), given.get("principal"), cmp.Or(given.get("serviceName"), r.get(keyServiceName))}
	switch own := r.get(keyServiceName); {
	case !strings.EqualFold(given.get("useKeyTab"), "true") || o.principal == "":
		r.refuse(keyJAAS, "needs a keytab and a principal, since no ticket cache is read, as in %s", example)
	case o.service == "":
		r.refuse(keyServiceName, "is needed: set it to the first part of the brokers' principal, which is usually kafka")
	case own != "" && own != o.service:
		r.refuse(keyServiceName, "differs from the option serviceName in %s: remove one", keyJAAS)
	}
	return o
}

// keytabAccount is a principal that is ready to ask for tickets.
type keytabAccount struct {
	keytabOptions
	client KerberosClient
}

func readKeytabAccount(r *reader, library Kerberos) keytabAccount {
	o := readKeytabOptions(r)
	if library == nil {
		r.refuse(keyInUse(r, keyMechanism, keyMechanisms, o.key), "%s", missingLibrary("Kerberos", "kerberos"))
	}
	if r.err != nil {
		return keytabAccount{}
	}
	realms, err := loadRealms(os.Getenv(krb5Variable))
	if err != nil {
		r.refuse(o.key, "needs Kerberos's own settings, and %v", err)
	}
	name, realm, _ := strings.Cut(o.principal, "@")
	principal := KerberosPrincipal{Name: name, Realm: cmp.Or(realm, realms.Default)}
	if principal.Realm == "" {
		r.refuse(keyInUse(r, keyJAAS, keyPrincipal, keyKeytab), "gives a principal without a realm: write NAME@REALM, or set default_realm in krb5.conf")
	}
	path := cmp.Or(o.keytab, realms.defaultKeytab, "/etc/krb5.keytab")
	for _, kind := range []string{"FILE:", "WRFILE:", "file:"} {
		path = strings.TrimPrefix(path, kind)
	}
	keytab := r.file(o.key, path)
	if r.err != nil {
		return keytabAccount{}
	}
	client, err := library.Open([]byte(keytab), principal, realms)
	if err != nil {
		r.refuse(o.key, "names a keytab that %v", err)
	}
	return keytabAccount{o, client}
}

// kerberosLogin holds one ticket for each broker's host, which all connections to it share.
type kerberosLogin struct {
	settings Settings
	logger   *slog.Logger
	account  func() keytabAccount

	mutex   sync.Mutex
	tickets map[string]*tokenCache[sasl.Mechanism]
}

func newKerberosLogin(s Settings, logger *slog.Logger, library Kerberos) (_ *login, err error) {
	l := &kerberosLogin{settings: s, logger: logger, tickets: make(map[string]*tokenCache[sasl.Mechanism])}
	if l.account, err = newRenewable(s, logger, func(r *reader) keytabAccount { return readKeytabAccount(r, library) }, unchanged); err != nil {
		return nil, err
	}
	return &login{settings: s, mechanism: l, rejected: l.rejected}, nil
}

// rejected drops the tickets, since a broker that has got a new key refuses those that were made for its old one.
func (l *kerberosLogin) rejected() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, ticket := range l.tickets {
		ticket.distrust()
	}
	return failure(l.settings, keyInUse(l.settings, keyJAAS, keyKeytab),
		"gives a Kerberos ticket that the broker rejects; check %s, the broker's principal and keytab, and both clocks", keyServiceName)
}

// Name implements [sasl.Mechanism].
func (*kerberosLogin) Name() string { return gssapi }

// User gives package acl the name that Kafka's default rule makes of the principal, which is its first part.
func (l *kerberosLogin) User() string {
	principal := l.account().principal
	return principal[:strings.IndexAny(principal+"@", "/@")]
}

// Authenticate implements [sasl.Mechanism].
func (l *kerberosLogin) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	ticket, err := l.ticketFor(host).token(ctx)
	if err != nil {
		return nil, nil, err
	}
	return ticket.Authenticate(ctx, address)
}

func (l *kerberosLogin) ticketFor(host string) *tokenCache[sasl.Mechanism] {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.tickets[host] == nil {
		l.tickets[host] = newTokenCache("a Kerberos ticket", func(ctx context.Context) (sasl.Mechanism, time.Duration, error) { return l.fetch(ctx, host) }, l.logger)
	}
	return l.tickets[host]
}

func (l *kerberosLogin) fetch(ctx context.Context, host string) (sasl.Mechanism, time.Duration, error) {
	account := l.account()
	ticket, lifetime, err := account.client.Ticket(ctx, account.service, host)
	if errors.Is(err, ErrUnknownService) {
		err = failure(l.settings, keyServiceName, "and the host %.200q make a principal that the KDC does not know: check both, and [domain_realm] in krb5.conf", host)
	} else if err != nil {
		err = failure(l.settings, account.key, "gives no Kerberos ticket: %v", err)
	}
	return ticket, lifetime, err
}
