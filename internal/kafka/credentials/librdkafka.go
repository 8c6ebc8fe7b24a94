package credentials

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// These are the keys of librdkafka and kcat that Java's client lacks. Where a file has Java's key for the same thing, that wins.
const (
	keyCALocation          = "ssl.ca.location"
	keyCAPEM               = "ssl.ca.pem"
	keyCertificateLocation = "ssl.certificate.location"
	keyCertificatePEM      = "ssl.certificate.pem"
	keyKeyLocation         = "ssl.key.location"
	keyKeyPEM              = "ssl.key.pem"
	keyCRLLocation         = "ssl.crl.location"
	keyVerification        = "enable.ssl.certificate.verification"

	keyMechanisms   = "sasl.mechanisms"
	keyUsername     = "sasl.username"
	keyPassword     = "sasl.password"
	keyOIDCID       = "sasl.oauthbearer.client.id"
	keyOIDCSecret   = "sasl.oauthbearer.client.secret"
	keyExtensions   = "sasl.oauthbearer.extensions"
	keyGrantType    = "sasl.oauthbearer.grant.type"
	keyHTTPSCAPlace = "https.ca.location"
	keyHTTPSCAPEM   = "https.ca.pem"
	keyKeytab       = "sasl.kerberos.keytab"
	keyPrincipal    = "sasl.kerberos.principal"
)

// These tables give, for each of those keys, the keys of Java's that take its place.
var (
	librdkafkaTLSKeys = map[string][]string{
		keyCALocation: javaTrustKeys, keyCAPEM: javaTrustKeys, keyCRLLocation: nil, keyVerification: nil,
		keyCertificateLocation: javaStoreKeys, keyCertificatePEM: javaStoreKeys, keyKeyLocation: javaStoreKeys, keyKeyPEM: javaStoreKeys,
	}
	librdkafkaSASLKeys = map[string][]string{
		keyMechanisms: {keyMechanism}, keyUsername: {keyJAAS}, keyPassword: {keyJAAS}, keyOIDCID: {keyClientID}, keyOIDCSecret: {keyClientSecret},
		keyExtensions: nil, keyGrantType: nil, keyHTTPSCAPlace: nil, keyHTTPSCAPEM: nil, keyKeytab: {keyJAAS}, keyPrincipal: {keyJAAS},
	}
	javaTrustKeys = []string{keyTrustLocation, keyTrustCertificates}
	javaStoreKeys = []string{keyStoreLocation, keyStoreKey}
)

// LibrdkafkaKeys lists those of [Keys] that only librdkafka has.
func LibrdkafkaKeys() []string {
	return slices.Concat(sortedKeys(librdkafkaTLSKeys), sortedKeys(librdkafkaSASLKeys))
}

// JavaKeysFor lists the keys that win over one of librdkafka's.
func JavaKeysFor(key string) []string {
	return slices.Concat(librdkafkaTLSKeys[key], librdkafkaSASLKeys[key])
}

func sortedKeys(table map[string][]string) []string { return slices.Sorted(maps.Keys(table)) }

// readAuthorities takes both keys together, as librdkafka does. The location "probe" stands for the system's authorities.
func readAuthorities(r *reader) (source storeSource) {
	if inline := r.get(keyCAPEM); inline != "" {
		source = storeSource{key: keyCAPEM, content: inline}
	}
	location := r.get(keyCALocation)
	if location == "" || location == "probe" {
		return source
	}
	read := r.file
	if info, err := os.Stat(location); err == nil && info.IsDir() {
		read = r.hashedFiles
	}
	return storeSource{key: keyCALocation, content: read(keyCALocation, location) + source.content}
}

// hashedName is how OpenSSL names the certificates that it uses from a directory.
var hashedName = regexp.MustCompile(`^[0-9a-f]{8}\.\d+$`)

func (r *reader) hashedFiles(key, directory string) string {
	entries, err := os.ReadDir(directory)
	var content strings.Builder
	for _, entry := range entries {
		if hashedName.MatchString(entry.Name()) && content.Len() <= maxFileBytes {
			// A link that leads nowhere is common in such a directory, and OpenSSL skips it too.
			certificate, _ := readFile(filepath.Join(directory, entry.Name()))
			content.Write(certificate)
		}
	}
	switch {
	case err != nil || content.Len() == 0:
		r.refuse(key, "names a directory with no certificate that can be read: run openssl rehash on it, or name one file")
	case content.Len() > maxFileBytes:
		r.refuse(key, "names a directory with over 1 MiB of certificates")
	}
	return content.String()
}

// inlineOrFile gives the content that one of two keys leads to, and that key.
func (r *reader) inlineOrFile(inlineKey, locationKey string) (key, content string) {
	if inline := r.get(inlineKey); inline != "" {
		return inlineKey, inline
	}
	if location := r.get(locationKey); location != "" {
		return locationKey, r.file(locationKey, location)
	}
	return "", ""
}

func readKeyAndCertificate(r *reader) (source storeSource) {
	source.key, source.content = r.inlineOrFile(keyKeyPEM, keyKeyLocation)
	source.chainKey, source.chain = r.inlineOrFile(keyCertificatePEM, keyCertificateLocation)
	switch {
	case source.key == "" && source.chainKey != "":
		r.refuse(source.chainKey, "needs its private key, in %s or %s", keyKeyLocation, keyKeyPEM)
	case source.key != "" && source.chainKey == "":
		r.refuse(source.key, "needs its certificate, in %s or %s", keyCertificateLocation, keyCertificatePEM)
	}
	return source
}

// readVerification reports whether the server's certificate is to be checked at all. It takes librdkafka's spellings of a boolean.
func readVerification(r *reader) bool {
	switch strings.ToLower(r.get(keyVerification)) {
	case "false", "f", "0":
		return false
	case "", "true", "t", "1":
	default:
		r.refuse(keyVerification, "must be true or false")
	}
	return true
}

func readRevocations(r *reader) string {
	if location := r.get(keyCRLLocation); location != "" {
		return r.file(keyCRLLocation, location)
	}
	return ""
}

func (s stores) parseRevocations(content string) (lists []*x509.RevocationList, _ error) {
	for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "X509 CRL" {
			list, err := x509.ParseRevocationList(block.Bytes)
			if err != nil {
				return nil, s.Refuse(keyCRLLocation, "holds a revocation list that cannot be read: %v", err)
			}
			lists = append(lists, list)
		}
	}
	if content != "" && len(lists) == 0 {
		return nil, s.Refuse(keyCRLLocation, "holds no revocation list in PEM")
	}
	return lists, nil
}

// checkRevocation goes by OpenSSL's rule: the issuer of the server's certificate must have a list, which must not name it.
func checkRevocation(lists []*x509.RevocationList, chain []*x509.Certificate) error {
	leaf, issuer := chain[0], chain[min(1, len(chain)-1)]
	err := errors.New("has no list from the issuer of the server's certificate")
	for _, list := range lists {
		if list.CheckSignatureFrom(issuer) != nil {
			continue
		}
		if slices.ContainsFunc(list.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(leaf.SerialNumber) == 0 }) {
			return errors.New("lists the server's certificate as revoked")
		}
		err = nil
	}
	return err
}

// listedExtensions reads a comma list of NAME=VALUE.
func listedExtensions(r *reader) map[string]string {
	extensions := make(map[string]string)
	for pair := range strings.SplitSeq(r.get(keyExtensions), ",") {
		name, value, _ := strings.Cut(pair, "=")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); cmp.Or(name, value) != "" {
			checkExtension(r, keyExtensions, name, value)
			extensions[name] = value
		}
	}
	return extensions
}
