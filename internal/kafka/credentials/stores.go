package credentials

import (
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

const (
	keyTrustLocation     = "ssl.truststore.location"
	keyTrustPassword     = "ssl.truststore.password"
	keyTrustType         = "ssl.truststore.type"
	keyTrustCertificates = "ssl.truststore.certificates"
	keyStoreLocation     = "ssl.keystore.location"
	keyStorePassword     = "ssl.keystore.password"
	keyStoreType         = "ssl.keystore.type"
	keyStoreKey          = "ssl.keystore.key"
	keyStoreChain        = "ssl.keystore.certificate.chain"
	keyKeyPassword       = "ssl.key.password"
)

var (
	errStorePassword = errors.New("is missing or wrong, or the store is damaged")
	errKeyPassword   = errors.New("is missing or wrong: it does not decrypt the private key")
	errKeyType       = errors.New("holds a private key that is damaged, or not RSA, EC or Ed25519")
	errNoLeaf        = errors.New("holds a private key without a certificate that matches it")
)

// store is the content of a JKS, PKCS12 or PEM file.
type store struct {
	// certificates are in DER. All of them are trusted if the file is a trust store.
	certificates [][]byte
	keys         []storedKey
}

// storedKey is a private key that may still be encrypted.
type storedKey struct {
	open func(password string) (crypto.PrivateKey, error)
	// chain is nil except in JKS, where each key has certificates of its own.
	chain [][]byte
}

// openStore tells the format by the content, because Java too reads a JKS file whose type is given as PKCS12, and the reverse.
func openStore(content, password string) (store, error) {
	switch {
	case strings.HasPrefix(content, "\xfe\xed\xfe\xed"):
		return openJKS(content, password)
	case len(content) > 1 && content[0] == 0x30 && content[1] >= 0x80: // a long ASN.1 sequence
		return openPKCS12([]byte(content), password)
	case strings.Contains(content, pemBegin):
		return openPEM(content)
	}
	return store{}, errors.New("is not a JKS, PKCS12 or PEM store")
}

// storeSource is everything that opening a store depends on, so a change in it means a renewal. It is zero if no store is set.
type storeSource struct {
	key                            string // the key of the client file from which content came
	content, password, keyPassword string
	// chain is set if the certificates come apart from the private key, from chainKey.
	chainKey, chain string
}

// stores opens the trust store and the key store of a file.
type stores struct {
	Settings
	logger *slog.Logger
}

func readStore(r *reader, typeKey, locationKey, passwordKey, inlineKey string) storeSource {
	location, inline := r.get(locationKey), r.get(inlineKey)
	if location == "" && inline == "" {
		return storeSource{}
	}
	if !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(r.get(typeKey))) {
		r.refuse(typeKey, "must be JKS, PKCS12 or PEM; keytool -importkeystore converts other types")
	}
	if inline == "" {
		return storeSource{key: locationKey, content: r.file(locationKey, location), password: r.get(passwordKey)}
	}
	if location != "" {
		r.refuse(inlineKey, "cannot be set together with %s", locationKey)
	}
	return storeSource{key: inlineKey, content: inline}
}

func readTrust(r *reader) storeSource {
	if source := readStore(r, keyTrustType, keyTrustLocation, keyTrustPassword, keyTrustCertificates); source.key != "" {
		return source
	}
	return readAuthorities(r)
}

func readKeys(r *reader) storeSource {
	source := readStore(r, keyStoreType, keyStoreLocation, keyStorePassword, keyStoreKey)
	source.chainKey, source.chain = keyStoreChain, r.get(keyStoreChain)
	if (source.key == keyStoreKey) != (source.chain != "") {
		r.refuse(keyStoreChain, "and %s must be set together", keyStoreKey)
	}
	if source.key == "" {
		source = readKeyAndCertificate(r)
	}
	if source.key != "" {
		source.keyPassword = r.get(keyKeyPassword)
	}
	return source
}

func (s stores) parseTrust(source storeSource) (*x509.CertPool, error) {
	if source.key == "" {
		return nil, nil
	}
	opened, err := openStore(source.content, source.password)
	if err != nil {
		return nil, s.blame(source, keyTrustPassword, err)
	}
	certificates, unreadable := parseCertificates(opened.certificates)
	switch {
	case len(certificates) > 0:
		s.warnOfSkipped(source, unreadable)
		return poolOf(certificates), nil
	case unreadable != nil:
		return nil, s.Refuse(source.key, "holds no certificate that can be used: %v", unreadable)
	}
	return nil, s.Refuse(source.key, "holds no certificate")
}

// parseCertificates skips certificates that Java takes and Go refuses, such as one with a negative serial number, so
// that one odd authority does not spoil a store. The error describes the first that was skipped.
func parseCertificates(ders [][]byte) (certificates []*x509.Certificate, unreadable error) {
	for i, der := range ders {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			certificates = append(certificates, certificate)
		} else if unreadable == nil {
			unreadable = fmt.Errorf("certificate %d of %d cannot be read: %w", i+1, len(ders), err)
		}
	}
	if others := len(ders) - len(certificates) - 1; others > 0 {
		unreadable = fmt.Errorf("%w; nor can %d more", unreadable, others)
	}
	return certificates, unreadable
}

func (s stores) warnOfSkipped(source storeSource, unreadable error) {
	if unreadable != nil {
		s.logger.Warn("skipping part of a store", "reason", failure(s, source.key, "is used without some certificates: %v", unreadable))
	}
}

func (s stores) parseKeys(source storeSource) ([]tls.Certificate, error) {
	if source.key == "" {
		return nil, nil
	}
	// One file may hold both the key and its certificates.
	if source.chain != "" && source.chain != source.content {
		if chain, err := openPEM(source.chain); err != nil || len(chain.certificates) == 0 {
			return nil, s.Refuse(source.chainKey, "must hold whole PEM certificates")
		}
		source.content += "\n" + source.chain
	}
	opened, err := openStore(source.content, source.password)
	if err != nil {
		return nil, s.blame(source, keyStorePassword, err)
	}
	keyPassword := cmp.Or(source.keyPassword, source.password)
	identities, err := opened.identities(keyPassword)
	if errors.Is(err, errKeyPassword) && keyPassword == "" && !strings.Contains(source.content, pemBegin) {
		err = errStorePassword
	}
	_, unreadable := parseCertificates(opened.certificates)
	if errors.Is(err, errNoLeaf) && unreadable != nil {
		err = fmt.Errorf("%w: %w", err, unreadable)
	}
	if err != nil {
		return nil, s.blame(source, keyStorePassword, err)
	}
	if len(identities) == 0 {
		return nil, s.Refuse(source.key, "holds no private key")
	}
	s.warnOfSkipped(source, unreadable)
	// Expired keys go last, because one is often left in a store beside its successor.
	now := time.Now()
	expired := func(identity tls.Certificate) bool { return now.After(identity.Leaf.NotAfter) }
	return slices.Concat(slices.DeleteFunc(slices.Clone(identities), expired), lists.Filter(identities, expired)), nil
}

func (s stores) blame(source storeSource, passwordKey string, err error) error {
	switch {
	case errors.Is(err, errStorePassword):
		return s.Refuse(passwordKey, "%v", err)
	case errors.Is(err, errKeyPassword):
		return s.Refuse(keyKeyPassword, "%v", err)
	}
	return s.Refuse(source.key, "%v", err)
}

// identities decrypts each key of the store, and pairs it with its certificates.
func (s store) identities(password string) ([]tls.Certificate, error) {
	shared, _ := parseCertificates(s.certificates)
	identities := make([]tls.Certificate, len(s.keys))
	for i, stored := range s.keys {
		key, err := stored.open(password)
		if err != nil {
			return nil, err
		}
		certificates := shared
		if stored.chain != nil {
			certificates, _ = parseCertificates(stored.chain)
		}
		if identities[i], err = identityOf(key, certificates); err != nil {
			return nil, err
		}
	}
	return identities, nil
}

const maxChainLength = 10

// identityOf finds a key's certificate, the last to expire if there are several, and the chain of its issuers.
func identityOf(key crypto.PrivateKey, certificates []*x509.Certificate) (tls.Certificate, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return tls.Certificate{}, errors.New("holds a private key that cannot sign")
	}
	var leaf *x509.Certificate
	for _, candidate := range certificates {
		public, ok := candidate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		if ok && public.Equal(signer.Public()) && (leaf == nil || candidate.NotAfter.After(leaf.NotAfter)) {
			leaf = candidate
		}
	}
	if leaf == nil {
		return tls.Certificate{}, errNoLeaf
	}
	chain := []*x509.Certificate{leaf}
	for i := 0; i < len(chain); i++ {
		for _, issuer := range certificates {
			if len(chain) < maxChainLength && issued(issuer, chain[i]) && !slices.ContainsFunc(chain, issuer.Equal) {
				chain = append(chain, issuer)
			}
		}
	}
	return tls.Certificate{PrivateKey: key, Leaf: leaf, Certificate: lists.Map(chain, rawOf)}, nil
}

func rawOf(certificate *x509.Certificate) []byte { return certificate.Raw }

// issued compares only names and key IDs, since the server checks the signatures.
func issued(issuer, certificate *x509.Certificate) bool {
	otherKey := len(certificate.AuthorityKeyId) > 0 && len(issuer.SubjectKeyId) > 0 && !slices.Equal(certificate.AuthorityKeyId, issuer.SubjectKeyId)
	return !otherKey && slices.Equal(issuer.RawSubject, certificate.RawIssuer) && !slices.Equal(certificate.RawSubject, certificate.RawIssuer)
}
