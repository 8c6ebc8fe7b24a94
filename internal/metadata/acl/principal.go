package acl

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// PrincipalOf gives the client's principal, as a broker with no mapping rules would see it. That is a guess, so [Make] relies on it only
// if the destination's ACLs let that principal write.
func PrincipalOf(ctx context.Context, client *kgo.Client) string {
	if mechanisms, _ := client.OptValue(kgo.SASL).([]sasl.Mechanism); len(mechanisms) > 0 {
		if login, ok := mechanisms[0].(userHolder); ok {
			return "User:" + login.User()
		}
		if logsInByIAM(ctx, client) {
			return iamPrincipal
		}
		// Authenticate only builds the first SASL message. Nothing is sent.
		_, first, err := mechanisms[0].Authenticate(ctx, "")
		if err != nil {
			return unknownPrincipal
		}
		return saslPrincipal(mechanisms[0].Name(), string(first))
	}
	hooks, _ := client.OptValue(kgo.WithHooks).([]kgo.Hook)
	for _, hook := range hooks {
		if holder, ok := hook.(certificateHolder); ok {
			return commonPrincipal(holder.ClientCertificates())
		}
	}
	config, _ := client.OptValue(kgo.DialTLSConfig).(*tls.Config)
	switch {
	case config != nil && len(config.Certificates) > 0:
		return certificatePrincipal(config.Certificates[0])
	case config != nil && config.GetClientCertificate != nil:
		return unknownPrincipal
	}
	return anonymousPrincipal
}

// CertainPrincipalOf is [PrincipalOf] for a caller that cannot check the result. Only the brokers know which of a token's claims names its user.
func CertainPrincipalOf(ctx context.Context, client *kgo.Client) string {
	if mechanisms, _ := client.OptValue(kgo.SASL).([]sasl.Mechanism); len(mechanisms) > 0 && mechanisms[0].Name() == "OAUTHBEARER" {
		return unknownPrincipal
	}
	return PrincipalOf(ctx, client)
}

const (
	anonymousPrincipal = "User:ANONYMOUS"
	unknownPrincipal   = "an unknown principal"
	// iamPrincipal has its rights from IAM policies, and no ACL can name it.
	iamPrincipal = "an IAM identity"
)

// userHolder is a SASL mechanism whose first message does not show its user, such as Kerberos.
type userHolder interface {
	User() string
}

// certificateHolder is the hook by which a client with its own TLS dialer shows its current certificates.
type certificateHolder interface {
	ClientCertificates() []tls.Certificate
}

// commonPrincipal is unknown if the subjects differ: which certificate is sent depends on the authorities that the broker trusts.
func commonPrincipal(certificates []tls.Certificate) string {
	if len(certificates) == 0 {
		return anonymousPrincipal
	}
	principal := certificatePrincipal(certificates[0])
	for _, other := range certificates[1:] {
		if certificatePrincipal(other) != principal {
			return unknownPrincipal
		}
	}
	return principal
}

func saslPrincipal(mechanism, first string) string {
	if fields := strings.Split(first, "\x00"); mechanism == "PLAIN" && len(fields) >= 3 {
		return "User:" + fields[1]
	}
	// A delegation token acts as its owner, whom only the broker knows.
	if fields := strings.Split(first, ","); strings.HasPrefix(mechanism, "SCRAM-") && len(fields) >= 3 && !slices.Contains(fields, "tokenauth=true") {
		return "User:" + strings.NewReplacer("=2C", ",", "=3D", "=").Replace(strings.TrimPrefix(fields[2], "n="))
	}
	if mechanism == "OAUTHBEARER" {
		return tokenPrincipal(bearerToken(first))
	}
	return unknownPrincipal
}

// bearerToken takes the token out of the first message of OAUTHBEARER.
func bearerToken(first string) string {
	_, rest, _ := strings.Cut(first, "\x01auth=Bearer ")
	token, _, _ := strings.Cut(rest, "\x01")
	return token
}

// tokenPrincipal reads the sub claim of a JWT.
func tokenPrincipal(token string) string {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return unknownPrincipal
	}
	var claims struct {
		Subject string `json:"sub"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Subject == "" {
		return unknownPrincipal
	}
	return "User:" + claims.Subject
}

func certificatePrincipal(certificate tls.Certificate) string {
	if len(certificate.Certificate) == 0 {
		return unknownPrincipal
	}
	leaf, err := x509.ParseCertificate(certificate.Certificate[0])
	if err != nil {
		return unknownPrincipal
	}
	// The raw subject keeps the order of its parts, as the broker does.
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(leaf.RawSubject, &subject); err != nil {
		return unknownPrincipal
	}
	return "User:" + subject.String()
}
