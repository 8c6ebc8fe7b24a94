//go:build !race

// The race detector cannot see into the built command, so its pass leaves the secure_ files out.

package command

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

// The listeners of both brokers.
const (
	openListener       = "OPEN"
	tlsListener        = "TLS"
	optionalListener   = "OPTIONAL"
	mutualListener     = "MUTUAL"
	misnamedListener   = "MISNAMED"
	rotatingListener   = "ROTATING"
	saslListener       = "SASL"
	saslTLSListener    = "SASLTLS"
	saslMutualListener = "SASLMUTUAL"
	kerberosListener   = "KERBEROS"
	iamListener        = "MSK"
)

// TestSecuredKafka has subtests so that they can share two brokers.
func TestSecuredKafka(t *testing.T) {
	e := newEstate(t)
	t.Run("Mirrors", e.testMirrors)
	t.Run("TakesKcatsFiles", e.testKcatFiles)
	t.Run("LogsInByKerberos", e.testKerberos)
	t.Run("LogsInByIAM", e.testIAM)
	t.Run("KnowsItsPrincipal", e.testPrincipals)
	t.Run("Refuses", e.testRefusals)
	t.Run("KeepsSecrets", e.testSecrets)
	t.Run("RenewsTokens", e.testTokenRenewal)
	t.Run("RenewsCertificates", e.testCertificateRenewal)
}

// estate is two secured clusters, and all that their operator has to log in with.
type estate struct {
	east, west *kafkatest.Cluster
	java       *javaClient
	secrets    *securetest.Secrets
	files      *securetest.Files
	tokens     *securetest.TokenServer
	kdc        *kafkatest.KDC
	aws        *securetest.AWS

	// Brokers trust only root, so a client has to send its whole chain.
	root, ecClient, rsaClient securetest.Identity
	// These are the files of rotatingListener alone.
	rotatingKeyStore, rotatingAuthorities string

	storePassword, keyPassword, plainPassword, scramPassword string
	oauth, encodingOAuth, briefOAuth, limitedOAuth           securetest.OAuthClient
}

func newEstate(t *testing.T) *estate {
	if testing.Short() {
		t.Skip("needs real Kafka, which -short leaves out")
	}
	e := &estate{secrets: new(securetest.Secrets)}
	e.files = securetest.NewFiles(t, e.secrets)
	e.root = e.files.Authority("root")
	issuer := e.files.Intermediate("issuer", e.root)
	e.ecClient, e.rsaClient = e.files.Client("ec", securetest.EC, issuer), e.files.Client("rsa", securetest.RSA, issuer)
	e.rotatingAuthorities = e.files.Write("rotating.pem", e.files.Read(e.root.Certificate))

	e.storePassword = e.secrets.Password("the store password", `st"o\re #`)
	e.keyPassword = e.secrets.Password("the key password", `k'e\y=`)
	e.plainPassword = e.secrets.Password("the PLAIN password", `a"b\c'd; e=\"`)
	e.scramPassword = e.secrets.Password("the SCRAM password", `\\"=,/* '//`)
	client := func(id string, lifetime time.Duration, encoded bool) securetest.OAuthClient {
		secret := e.secrets.Password("the client secret of "+id, "a+b/c=%~")
		return securetest.OAuthClient{ID: id, Secret: secret, Subject: "service", Lifetime: lifetime, URLEncoded: encoded}
	}
	e.oauth, e.encodingOAuth, e.briefOAuth = client("usual", time.Hour, false), client("encoding", time.Hour, true), client("brief", 3*time.Second, false)
	e.oauth.Certificate = e.rsaClient.Certificate
	e.limitedOAuth = client("limited", time.Hour, false)
	e.limitedOAuth.Subject = "no-super-user"

	server := e.files.Server("server", "IP:127.0.0.1", issuer)
	e.rotatingKeyStore = e.files.PEMStore("rotating-server.pem", server)
	e.tokens = e.files.TokenServer(server, e.oauth, e.encodingOAuth, e.briefOAuth, e.limitedOAuth)
	options := e.brokerOptions(e.files.PEMStore("server.pem", server),
		e.files.PEMStore("misnamed.pem", e.files.Server("misnamed", "DNS:elsewhere.invalid", issuer)))
	e.addKerberos(t, &options)
	e.addIAM(t, &options)
	e.east, e.west = kafkatest.NewPair(t, options)
	t.Setenv(passwordVariable, e.storePassword)
	e.java = startJavaClient(t, e.east.Classpath(), e.kdc.JVMFlag(), e.rsaClient.Key, e.tokens.HTTP, e.tokens.HTTPS)
	for _, cluster := range []*kafkatest.Cluster{e.east, e.west} {
		e.addSCRAMUser(t, cluster, "scram256", kadm.ScramSha256)
		e.addSCRAMUser(t, cluster, "scram512", kadm.ScramSha512)
	}
	return e
}

func (e *estate) brokerOptions(keyStore, misnamed string) kafkatest.Options {
	root, issuer := e.root.Certificate, &e.tokens.Issuer
	superUsers := []string{"ANONYMOUS", kafkatest.SuperUser, "plain", "scram256", "scram512", "service", "keytab", "brief", "CN=ec", "CN=rsa", "CN=renewed"}
	return kafkatest.Options{
		Users:      map[string]string{"plain": e.plainPassword},
		Properties: map[string]string{"super.users": "User:" + strings.Join(superUsers, ";User:"), "num.network.threads": "1"},
		Listeners: map[string]kafkatest.Listener{
			openListener:       {Protocol: kafkatest.Plaintext},
			tlsListener:        {Protocol: kafkatest.SSL, KeyStore: keyStore},
			optionalListener:   {Protocol: kafkatest.SSL, KeyStore: keyStore, ClientAuthorities: root, CertificateOptional: true},
			mutualListener:     {Protocol: kafkatest.SSL, KeyStore: keyStore, ClientAuthorities: root},
			misnamedListener:   {Protocol: kafkatest.SSL, KeyStore: misnamed},
			rotatingListener:   {Protocol: kafkatest.SSL, KeyStore: e.rotatingKeyStore, ClientAuthorities: e.rotatingAuthorities},
			saslListener:       {Protocol: kafkatest.SASLPlaintext, Issuer: issuer},
			saslTLSListener:    {Protocol: kafkatest.SASLSSL, KeyStore: keyStore, Issuer: issuer},
			saslMutualListener: {Protocol: kafkatest.SASLSSL, KeyStore: keyStore, ClientAuthorities: root},
		},
	}
}

func (e *estate) addSCRAMUser(t *testing.T, cluster *kafkatest.Cluster, user string, mechanism kadm.ScramMechanism) {
	admin := mirrortest.NewSite(t, cluster.ClientOpts()...).Admin
	altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: e.scramPassword}})
	mirrortest.Must(t, "adding "+user, err)
	mirrortest.Must(t, "adding "+user, altered.Error())
	mirrortest.Eventually(t, user, func() error {
		described, err := admin.DescribeUserSCRAMs(t.Context(), user)
		if err != nil {
			return err
		}
		return described.Error()
	})
}

// javaClient is Kafka's own client, in one JVM for all files.
type javaClient struct {
	mu      sync.Mutex
	paths   io.Writer
	answers *bufio.Reader
}

func startJavaClient(t *testing.T, classpath, kerberosFlag, signingKey string, tokenURLs ...string) *javaClient {
	ctx, cancel := context.WithCancel(t.Context())
	java := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
		"-Dorg.apache.kafka.sasl.oauthbearer.allowed.files="+signingKey, kerberosFlag,
		"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+strings.Join(tokenURLs, ","), "-cp", classpath, "testdata/ClusterOf.java")
	java.Stderr = os.Stderr
	t.Cleanup(func() {
		cancel()
		_ = java.Wait()
	})
	paths, err := java.StdinPipe()
	mirrortest.Must(t, "piping to Java", err)
	answers, err := java.StdoutPipe()
	mirrortest.Must(t, "piping from Java", err)
	mirrortest.Must(t, "starting Java", java.Start())
	return &javaClient{paths: paths, answers: bufio.NewReader(answers)}
}

// clusterOf gives the ID of the cluster that a file logs in to, or "refused: " and the causes.
func (j *javaClient) clusterOf(t *testing.T, path string) string {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	_, err := fmt.Fprintln(j.paths, path)
	mirrortest.Must(t, "asking Java", err)
	answer, err := j.answers.ReadString('\n')
	mirrortest.Must(t, "reading Java's answer", err)
	return strings.TrimSpace(answer)
}
