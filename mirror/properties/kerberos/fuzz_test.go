package kerberos

import (
	"slices"
	"testing"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"

	"github.com/clustermirror/clustermirror/internal/kafka/credentials"
	"github.com/clustermirror/clustermirror/internal/testing/allocation"
)

// FuzzKeytab checks that a keytab is accepted only with a key of each type that the login will offer to the KDC.
func FuzzKeytab(f *testing.F) {
	f.Add(passwordKeytab("ann", "secret", 1, etypeID.AES256_CTS_HMAC_SHA1_96))
	f.Add(passwordKeytab("ann", "secret", 2, etypeID.RC4_HMAC))
	f.Add(passwordKeytab("bob/host", "secret", 3, etypeID.AES128_CTS_HMAC_SHA1_96))
	f.Fuzz(func(t *testing.T, content []byte) {
		var opened credentials.KerberosClient
		var err error
		allocation.Bounded(t, len(content), func() {
			opened, err = library{}.Open(content, credentials.KerberosPrincipal{Name: "ann", Realm: "A.TEST"}, credentials.Realms{})
		})
		if err != nil {
			return
		}
		a := opened.(*account)
		if len(a.keyTypes) == 0 {
			t.Error("it is accepted without a key")
		}
		for _, keyType := range a.keyTypes {
			if _, _, err := a.keys.GetEncryptionKey(a.name, a.realm, 0, keyType); err != nil || !slices.Contains(aesTypes, keyType) {
				t.Errorf("type %d is offered: %v", keyType, err)
			}
		}
	})
}
