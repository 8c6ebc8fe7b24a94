// Package kerberos lets client files log in by Kerberos with a keytab: Java's with Krb5LoginModule, and librdkafka's
// with sasl.kerberos.keytab. It is a package of its own because it links gokrb5.
//
//	file, err := properties.Load("client.properties", properties.WithLogins(kerberos.Login()))
package kerberos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	krbcredentials "github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"

	"github.com/clustermirror/clustermirror/internal/kafka/credentials"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

// Login is for [properties.WithLogins]. It serves sasl.mechanism=GSSAPI.
func Login() properties.Login { return credentials.KerberosLibrary(library{}) }

// aesTypes are the encryption types that Java uses by default, in its order.
var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

type library struct{}

// account is a principal with its keys.
type account struct {
	name  types.PrincipalName
	realm string
	keys  *keytab.Keytab
	// keyTypes are those of aesTypes that keys has for the principal.
	keyTypes []int32
	realms   credentials.Realms
	// config is what gokrb5 builds and checks messages by.
	config *config.Config
}

func (library) Open(content []byte, principal credentials.KerberosPrincipal, realms credentials.Realms) (credentials.KerberosClient, error) {
	a := &account{
		name: types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, principal.Name), realm: principal.Realm,
		keys: keytab.New(), realms: realms, config: config.New(),
	}
	// The library's error can quote the keys.
	if a.keys.Unmarshal(content) != nil || len(a.keys.Entries) == 0 {
		return nil, errors.New("is damaged, or is no keytab")
	}
	var owners []string
	var held []int32
	for i := range a.keys.Entries {
		entry := &a.keys.Entries[i]
		// gokrb5 takes the key with the latest time for the newest. Only its version tells: Windows writes no time.
		entry.Timestamp = time.Unix(int64(entry.KVNO), 0)
		if owner := entry.Principal.String(); owner == principal.Name+"@"+principal.Realm {
			held = append(held, entry.Key.KeyType)
		} else if !slices.Contains(owners, owner) && len(owners) < 5 {
			owners = append(owners, owner)
		}
	}
	a.keyTypes = slices.DeleteFunc(slices.Clone(aesTypes), func(keyType int32) bool { return !slices.Contains(held, keyType) })
	switch {
	case len(held) == 0:
		return nil, fmt.Errorf("has no key for the principal, but has for %.100q", owners)
	case len(a.keyTypes) == 0:
		return nil, errors.New("has no AES key for the principal: export it again with aes256-cts")
	}
	// The KDC encrypts its reply by the first type that fits. It may need one of the others for the session key.
	others := slices.DeleteFunc(slices.Clone(aesTypes), func(keyType int32) bool { return slices.Contains(held, keyType) })
	a.config.LibDefaults.DefaultTktEnctypeIDs, a.config.LibDefaults.DefaultTGSEnctypeIDs = slices.Concat(a.keyTypes, others), aesTypes
	return a, nil
}

// Ticket begins with the keytab each time. That is one more request than renewing a ticket takes, and never meets the limit on renewals.
func (a *account) Ticket(ctx context.Context, service, host string) (_ sasl.Mechanism, _ time.Duration, err error) {
	defer survive(&err, "the KDC's reply")
	granting, err := a.logIn(ctx)
	if err != nil {
		return nil, 0, err
	}
	host = normalHost(host)
	granted, err := a.serviceTicket(ctx, granting, service, host)
	if errors.Is(err, credentials.ErrUnknownService) {
		if known := a.nameInDNS(ctx, host); known != "" && known != host {
			granted, err = a.serviceTicket(ctx, granting, service, known)
		}
	}
	if err != nil {
		return nil, 0, err
	}
	mechanism, err := a.mechanism(granting, granted)
	return mechanism, granted.lifetime(), err
}

func normalHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// nameInDNS gives the name behind an address, an alias or a short name, which is the one that a broker's principal usually has.
func (a *account) nameInDNS(ctx context.Context, host string) (name string) {
	if net.ParseIP(host) != nil {
		if names, _ := net.DefaultResolver.LookupAddr(ctx, host); len(names) > 0 {
			name = names[0]
		}
	} else if a.realms.FindHostsInDNS {
		name, _ = net.DefaultResolver.LookupCNAME(ctx, host)
	}
	return normalHost(name)
}

// mechanism hands franz-go a client that already has the tickets. They never expire there, so that client
// starts no goroutine and contacts nobody: the caller replaces the whole mechanism in time.
func (a *account) mechanism(granting, granted ticket) (sasl.Mechanism, error) {
	var cache krbcredentials.CCache
	cache.DefaultPrincipal.PrincipalName, cache.DefaultPrincipal.Realm = a.name, a.realm
	for _, t := range []ticket{granting, granted} {
		encoded, err := t.Marshal()
		if err != nil {
			return nil, err
		}
		held := &krbcredentials.Credential{Ticket: encoded, Key: t.terms.Key, AuthTime: time.Now(), EndTime: time.Now().AddDate(100, 0, 0)}
		held.Server.PrincipalName = t.SName
		cache.Credentials = append(cache.Credentials, held)
	}
	holder, err := client.NewFromCCache(&cache, a.config)
	service, host, _ := strings.Cut(granted.SName.PrincipalNameString(), "/")
	return ticketLogin{kerberos.Auth{Client: holder, Service: service}.AsMechanism(), host}, err
}

// ticketLogin logs in under the host name that its ticket has, whatever address was dialled.
type ticketLogin struct {
	sasl.Mechanism
	host string
}

func (l ticketLogin) Authenticate(ctx context.Context, _ string) (sasl.Session, []byte, error) {
	session, first, err := l.Mechanism.Authenticate(ctx, l.host)
	return guardedSession{session}, first, err
}

type guardedSession struct{ sasl.Session }

func (s guardedSession) Challenge(reply []byte) (done bool, next []byte, err error) {
	defer survive(&err, "the broker's reply to a Kerberos login")
	return s.Session.Challenge(reply)
}

// survive turns a panic into an error. gokrb5 indexes into what it has received without looking at its length.
func survive(err *error, what string) {
	if recover() != nil {
		*err = errors.New(what + " is malformed")
	}
}
