//go:build !race

package command

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

// testMirrors uses each kind of file for the source and for the destination.
func (e *estate) testMirrors(t *testing.T) {
	rows := e.tlsAccesses()
	maps.Copy(rows, e.saslAccesses())
	rows["PLAINTEXT"] = via(openListener, kafkatest.Plaintext)
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := e.newLink(t, rows[name], rows[name])
			l.expectJavaAccepts()
			l.host().stop(os.Interrupt)
		})
	}
	// This is what openssl writes by default. Java 17 cannot read it, so Java is not asked.
	pbes2 := via(mutualListener, kafkatest.SSL, e.trustRoot(), setting("ssl.key.password", e.keyPassword),
		storeSettings("keystore", "PEM", e.files.PEMStore("pbes2.pem", e.files.Encrypted("pbes2.key", e.ecClient, e.keyPassword)), ""))
	t.Run("PEM file encrypted with PBES2", func(t *testing.T) {
		t.Parallel()
		e.newLink(t, pbes2, pbes2).host().stop(os.Interrupt)
	})
	// Kafka's own client does not have this handler, so it is not asked either.
	strimzi := e.overTLS(setting("sasl.login.callback.handler.class", "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler"),
		saslLogin("OAUTHBEARER", "oauthbearer.OAuthBearerLoginModule", fmt.Sprintf(
			"oauth.token.endpoint.uri=%q\noauth.client.id=%q\noauth.client.secret=%q\noauth.scope=%q\noauth.ssl.truststore.location=%q",
			e.tokens.HTTPS, e.oauth.ID, e.oauth.Secret, securetest.Scope, e.root.Certificate)))
	t.Run("Strimzi's handler", func(t *testing.T) {
		t.Parallel()
		e.newLink(t, strimzi, strimzi).host().stop(os.Interrupt)
	})
}

func (e *estate) tlsAccesses() map[string]access {
	f, password := e.files, e.storePassword
	mutual := func(parts ...[]string) access { return via(mutualListener, kafkatest.SSL, parts...) }
	jksTrust, pkcs12Trust := f.TrustStore("trust.jks", "JKS", e.root, password), f.TrustStore("trust.p12", "PKCS12", e.root, password)
	jks := f.KeytoolStore("client.jks", "JKS", e.rsaClient, password, e.keyPassword)
	pkcs12 := f.KeytoolStore("client.p12", "PKCS12", e.ecClient, password, password)
	encrypted := f.Encrypted("encrypted.key", e.rsaClient, e.keyPassword, "-v1", "PBE-SHA1-3DES")
	keyPassword := setting("ssl.key.password", e.keyPassword)
	inline := func(id securetest.Identity) []string {
		return slices.Concat(setting("ssl.keystore.type", "PEM"), setting("ssl.keystore.key", f.Read(id.Key)),
			setting("ssl.keystore.certificate.chain", f.Read(id.Chain)),
			setting("ssl.truststore.type", "PEM"), setting("ssl.truststore.certificates", f.Read(e.root.Certificate)))
	}
	vault := f.Write("vault.properties", setting("key", e.keyPassword)[0])

	return map[string]access{
		"SSL":                     via(tlsListener, kafkatest.SSL, storeSettings("truststore", "", jksTrust, password)),
		"SSL certificate unasked": via(optionalListener, kafkatest.SSL, storeSettings("truststore", "JKS", jksTrust, "")),
		"SSL name unchecked":      via(misnamedListener, kafkatest.SSL, e.trustRoot(), setting("ssl.endpoint.identification.algorithm", "")),
		"SSL TLSv1.2":             mutual(inline(e.rsaClient), setting("ssl.protocol", "TLSv1.2"), setting("ssl.enabled.protocols", "TLSv1.2")),

		"JKS": mutual(storeSettings("truststore", "JKS", jksTrust, password), storeSettings("keystore", "JKS", jks, password), keyPassword),
		"PKCS12 from keytool": mutual(storeSettings("truststore", "PKCS12", pkcs12Trust, password),
			storeSettings("keystore", "PKCS12", pkcs12, password)),
		// keytool writes PKCS12 whatever the file's name, and Java reads that under the default type, JKS.
		"PKCS12 with no type": mutual(storeSettings("truststore", "", pkcs12Trust, password), storeSettings("keystore", "", pkcs12, password)),
		"PKCS12 from openssl": mutual(e.trustRoot(),
			storeSettings("keystore", "PKCS12", f.OpenSSLStore("openssl.p12", e.rsaClient, password), password)),
		"PKCS12 from old openssl": mutual(e.trustRoot(),
			storeSettings("keystore", "PKCS12", f.OpenSSLStore("legacy.p12", e.rsaClient, password, "-legacy"), password)),

		"PEM files":            mutual(e.trustRoot(), storeSettings("keystore", "PEM", f.PEMStore("client.pem", e.ecClient), "")),
		"PEM file encrypted":   mutual(e.trustRoot(), storeSettings("keystore", "PEM", f.PEMStore("encrypted.pem", encrypted), ""), keyPassword),
		"PEM inline":           mutual(inline(e.ecClient)),
		"PEM inline encrypted": mutual(inline(encrypted), keyPassword),

		"env and file providers": mutual(e.trustRoot(), providerSettings(),
			storeSettings("keystore", "JKS", jks, "${env:"+passwordVariable+"}"), setting("ssl.key.password", "${file:"+vault+":key}")),
	}
}

func providerSettings() []string {
	const classes = "org.apache.kafka.common.config.provider."
	return []string{"config.providers=env,file",
		"config.providers.env.class=" + classes + "EnvVarConfigProvider", "config.providers.file.class=" + classes + "FileConfigProvider"}
}

func (e *estate) saslAccesses() map[string]access {
	rows := make(map[string]access)
	for mechanism, login := range map[string][]string{
		"PLAIN":         passwordLogin("PLAIN", "plain", e.plainPassword),
		"SCRAM-SHA-256": passwordLogin("SCRAM-SHA-256", "scram256", e.scramPassword),
		"SCRAM-SHA-512": passwordLogin("SCRAM-SHA-512", "scram512", e.scramPassword),
		"OAUTHBEARER":   tokenLogin(e.tokens.HTTP, clientOptions(e.oauth)),
	} {
		rows["SASL_PLAINTEXT "+mechanism] = via(saslListener, kafkatest.SASLPlaintext, login)
		rows["SASL_SSL "+mechanism] = e.overTLS(login)
	}
	rows["SASL_SSL with a certificate"] = e.everyPassword()
	rows["OAUTHBEARER over HTTPS"] = e.overTLS(tokenLogin(e.tokens.HTTPS,
		clientOptions(e.oauth)+fmt.Sprintf("\nssl.truststore.type=PEM\nssl.truststore.location=%q", e.root.Certificate)))
	vault := e.files.Write("oauth.properties", setting("secret", e.encodingOAuth.Secret)[0])
	rows["OAUTHBEARER with keys of its own"] = e.overTLS(tokenLogin(e.tokens.HTTP, ""), providerSettings(),
		setting("sasl.oauthbearer.client.credentials.client.id", e.encodingOAuth.ID),
		setting("sasl.oauthbearer.client.credentials.client.secret", "${file:"+vault+":secret}"),
		setting("sasl.oauthbearer.scope", securetest.Scope), setting("sasl.oauthbearer.header.urlencode", "true"))
	asserting := slices.Concat(tokenLogin(e.tokens.HTTP, ""), setting("sasl.oauthbearer.scope", securetest.Scope),
		setting("sasl.oauthbearer.assertion.private.key.file", e.rsaClient.Key), setting("sasl.oauthbearer.assertion.claim.iss", e.oauth.ID),
		setting("sasl.oauthbearer.assertion.claim.sub", e.oauth.ID), setting("sasl.oauthbearer.assertion.claim.aud", e.tokens.HTTP))
	rows["OAUTHBEARER with a client assertion"] = e.overTLS(asserting)
	rows["OAUTHBEARER with the JWT bearer grant"] = e.overTLS(asserting,
		setting("sasl.oauthbearer.jwt.retriever.class", "org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever"))
	return rows
}

func (e *estate) overTLS(parts ...[]string) access {
	return via(saslTLSListener, kafkatest.SASLSSL, e.trustRoot(), slices.Concat(parts...))
}

// everyPassword needs a store's password and a user's.
func (e *estate) everyPassword() access {
	return via(saslMutualListener, kafkatest.SASLSSL, e.trustRoot(), passwordLogin("SCRAM-SHA-512", "scram512", e.scramPassword),
		storeSettings("keystore", "PKCS12", e.files.OpenSSLStore("sasl.p12", e.ecClient, e.storePassword), e.storePassword))
}

// testPrincipals has mirrors that are no super users make their topics read-only for all but themselves.
// They take turns, since each would shut the other out of the state topic.
func (e *estate) testPrincipals(t *testing.T) {
	certificate := e.files.PEMStore("limited.pem", e.files.Client("limited", securetest.EC, e.root))
	for user, destination := range map[string]access{
		"CN=limited":           via(optionalListener, kafkatest.SSL, e.trustRoot(), storeSettings("keystore", "PEM", certificate, "")),
		"kerberized":           e.overKerberos(keytabLogin(e.kdc.Keytab("kerberized/host.example"), "kerberized/host.example@"+e.kdc.Realm)),
		e.limitedOAuth.Subject: e.overTLS(tokenLogin(e.tokens.HTTP, clientOptions(e.limitedOAuth))),
	} {
		t.Run(user, func(t *testing.T) {
			l := e.newLink(t, via(openListener, kafkatest.Plaintext), destination)
			topic := "TOPIC:" + l.name
			l.destination.CreateACLs(mirrortest.Allow("application", topic, "WRITE"),
				mirrortest.Allow(user, topic, "ALL"), mirrortest.Allow(user, "TOPIC:"+stateTopicName, "ALL"),
				mirrortest.Allow(user, "GROUP:__clustermirror."+l.name, "READ"), mirrortest.Allow(user, mirrortest.WholeCluster, "ALTER"))
			host := l.host()
			l.destination.AwaitACLs(mirrortest.Deny("application", topic, "WRITE"))
			l.destination.AssertNoACLs(mirrortest.Deny(user, topic, "WRITE"))
			l.expectCopying()
			host.stop(os.Interrupt)
		})
	}
}
