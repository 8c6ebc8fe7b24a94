package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	krbcredentials "github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/iana/patype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/clustermirror/clustermirror/internal/kafka/credentials"
)

// gokrb5 builds, decrypts and verifies the messages here. Its own client does not send them, because that
// cannot be cancelled, allocates whatever length a server announces, and leaves goroutines behind.

const (
	grantingService = "krbtgt"
	maxReferrals    = 5
)

var errStaleKeytab = errors.New("the keytab's key is not the one that the KDC has, or the clocks differ by over five minutes: export the keytab again")

// ticket is a ticket with the session key and the times that came with it.
type ticket struct {
	messages.Ticket
	terms messages.EncKDCRepPart
}

// lifetime goes by the KDC's clock alone.
func (t ticket) lifetime() time.Duration {
	return max(t.terms.EndTime.Sub(cmp.Or(t.terms.StartTime, t.terms.AuthTime)), time.Second)
}

// logIn gets a ticket-granting ticket.
func (a *account) logIn(ctx context.Context) (ticket, error) {
	request, err := messages.NewASReqForTGT(a.realm, a.config, a.name)
	if err != nil {
		return ticket{}, err
	}
	encoded, err := a.ask(ctx, a.realm, &request)
	if demand, ok := errors.AsType[messages.KRBError](err); ok && demand.ErrorCode == errorcode.KDC_ERR_PREAUTH_REQUIRED {
		if request.PAData, err = a.proof(demand); err == nil {
			encoded, err = a.ask(ctx, a.realm, &request)
		}
	}
	if err != nil {
		return ticket{}, explain(err)
	}
	var reply messages.ASRep
	if reply.Unmarshal(encoded) != nil {
		return ticket{}, errMalformed
	}
	// A keytab that ktutil has made from a password has the right key under any version. Java then takes the newest too.
	if _, _, err := a.keys.GetEncryptionKey(a.name, a.realm, reply.EncPart.KVNO, reply.EncPart.EType); err != nil {
		reply.EncPart.KVNO = 0
	}
	if ok, _ := reply.Verify(a.config, krbcredentials.NewFromPrincipalName(a.name, a.realm).WithKeytab(a.keys), request); !ok {
		return ticket{}, errStaleKeytab
	}
	return ticket{reply.Ticket, reply.DecryptedEncPart}, nil
}

// proof encrypts the time with a key of the first type that the KDC names and the keytab has.
func (a *account) proof(demand messages.KRBError) (types.PADataSequence, error) {
	var hints types.PADataSequence
	if hints.Unmarshal(demand.EData) != nil {
		return nil, errMalformed
	}
	keyType := a.keyTypes[0]
	for _, hint := range hints {
		// Hints of other kinds give no entries.
		named, _ := hint.GetETypeInfo2()
		if i := slices.IndexFunc(named, func(e types.ETypeInfo2Entry) bool { return slices.Contains(a.keyTypes, e.EType) }); i >= 0 {
			keyType = named[i].EType
		}
	}
	key, version, err := a.keys.GetEncryptionKey(a.name, a.realm, 0, keyType)
	if err != nil {
		return nil, errStaleKeytab
	}
	now, err := types.GetPAEncTSEncAsnMarshalled()
	if err != nil {
		return nil, err
	}
	encrypted, err := crypto.GetEncryptedData(now, key, keyusage.AS_REQ_PA_ENC_TIMESTAMP, version)
	if err != nil {
		return nil, errStaleKeytab
	}
	encoded, err := encrypted.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: encoded}}, err
}

// serviceTicket goes to the host's realm if krb5.conf names one, and follows the KDCs' referrals.
func (a *account) serviceTicket(ctx context.Context, granting ticket, service, host string) (_ ticket, err error) {
	realm := cmp.Or(a.realms.Of(host), a.realm)
	if realm != a.realm {
		granting, err = a.exchange(ctx, a.realm, granting, types.PrincipalName{NameType: nametype.KRB_NT_SRV_INST, NameString: []string{grantingService, realm}})
		if errors.Is(err, credentials.ErrUnknownService) {
			return ticket{}, fmt.Errorf("krb5.conf puts the broker into the realm %q, to which the principal's realm has no direct trust", realm)
		} else if err != nil {
			return ticket{}, err
		}
	}
	for range maxReferrals {
		realm = granting.SName.NameString[len(granting.SName.NameString)-1]
		granted, err := a.exchange(ctx, realm, granting, types.PrincipalName{NameType: nametype.KRB_NT_SRV_HST, NameString: []string{service, host}})
		if err != nil || granted.SName.NameString[0] != grantingService {
			return granted, err
		}
		granting = granted
	}
	return ticket{}, errors.New("the KDCs refer to each other without end")
}

func (a *account) exchange(ctx context.Context, realm string, granting ticket, service types.PrincipalName) (ticket, error) {
	// Only with this flag does a KDC refer to another realm. At the login it would let the KDC rename the principal.
	referring := *a.config
	referring.LibDefaults.Canonicalize = true
	request, err := messages.NewTGSReq(a.name, realm, &referring, granting.Ticket, granting.terms.Key, service, false)
	if err != nil {
		return ticket{}, err
	}
	encoded, err := a.ask(ctx, realm, &request)
	if err != nil {
		return ticket{}, explain(err)
	}
	var reply messages.TGSRep
	if reply.Unmarshal(encoded) != nil || reply.DecryptEncPart(granting.terms.Key) != nil {
		return ticket{}, errMalformed
	}
	if ok, _ := reply.Verify(a.config, request); !ok {
		return ticket{}, errors.New("the KDC's reply does not match the request")
	}
	return ticket{reply.Ticket, reply.DecryptedEncPart}, nil
}

// explain words a KDC's refusal. Its own text repeats the principal, which is a value of the file.
func explain(err error) error {
	refusal, ok := errors.AsType[messages.KRBError](err)
	if !ok {
		return err
	}
	switch refusal.ErrorCode {
	case errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN:
		return credentials.ErrUnknownService
	case errorcode.KDC_ERR_C_PRINCIPAL_UNKNOWN:
		return errors.New("the KDC does not know the principal")
	case errorcode.KDC_ERR_PREAUTH_FAILED, errorcode.KRB_AP_ERR_BAD_INTEGRITY:
		return errStaleKeytab
	case errorcode.KRB_AP_ERR_SKEW:
		return errors.New("this machine's clock is too far from the KDC's")
	}
	return fmt.Errorf("the KDC answers %s", errorcode.Lookup(refusal.ErrorCode))
}
