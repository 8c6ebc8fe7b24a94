package acl

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// PrincipalOf gives the principal that a broker with no mapping rules takes the client for.
// It is a guess, which the planner believes only if the destination's ACLs bear it out.
func PrincipalOf(ctx context.Context, client *kgo.Client) string {
	if mechanisms, _ := client.OptValue(kgo.SASL).([]sasl.Mechanism); len(mechanisms) > 0 {
		// The first message is only built here, and goes nowhere.
		_, first, err := mechanisms[0].Authenticate(ctx, "")
		if err != nil {
			return unknownPrincipal
		}
		return saslPrincipal(mechanisms[0].Name(), string(first))
	}
	config, _ := client.OptValue(kgo.DialTLSConfig).(*tls.Config)
	switch {
	case config != nil && len(config.Certificates) > 0:
		return certificatePrincipal(config.Certificates[0])
	case config != nil && config.GetClientCertificate != nil:
		return unknownPrincipal
	}
	return "User:ANONYMOUS"
}

const unknownPrincipal = "an unknown principal"

func saslPrincipal(mechanism, first string) string {
	if fields := strings.Split(first, "\x00"); mechanism == "PLAIN" && len(fields) >= 3 {
		return "User:" + fields[1]
	}
	if fields := strings.Split(first, ","); strings.HasPrefix(mechanism, "SCRAM-") && len(fields) >= 3 {
		return "User:" + strings.NewReplacer("=2C", ",", "=3D", "=").Replace(strings.TrimPrefix(fields[2], "n="))
	}
	return unknownPrincipal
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
