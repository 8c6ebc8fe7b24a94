package credentials

import (
	"context"
	"log/slog"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	keyMechanism     = "sasl.mechanism"
	keyJAAS          = "sasl.jaas.config"
	keyLoginHandler  = "sasl.login.callback.handler.class"
	keyClientHandler = "sasl.client.callback.handler.class"
	keyLoginClass    = "sasl.login.class"

	securityPackage = "org.apache.kafka.common.security."
)

var saslKeys = append([]string{
	keyJAAS, keyMechanism, keyTokenURL, keyClientID, keyClientSecret, keyScope, keyURLEncode, keyRetriever,
	keyConnectTimeout, keyReadTimeout, keyLoginHandler, keyClientHandler, keyLoginClass,
}, assertionKeys...)

// login is how a client authenticates.
type login struct {
	settings  Settings
	mechanism sasl.Mechanism
	// rejected is called when a broker has refused the login. Its error names the key that gave the credentials.
	rejected func() error
}

func newLogin(s Settings, logger *slog.Logger, library Library) (*login, error) {
	const supported = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI"
	r := &reader{Settings: s}
	key := mechanismKey(s)
	name := strings.ToUpper(r.get(key))
	if name == "" && hasKerberosLogin(r) {
		name = gssapi
	}
	loginHandlers := []string{securityPackage + "authenticator.AbstractLogin$DefaultLoginCallbackHandler"}
	loginClasses := []string{securityPackage + "authenticator.DefaultLogin", oauthPackage + "internals.OAuthBearerRefreshingLogin"}
	var (
		clientHandlers []string
		start          func() (*login, error)
	)
	switch {
	case name == "PLAIN", name == "SCRAM-SHA-256", name == "SCRAM-SHA-512":
		clientHandlers = []string{securityPackage + "authenticator.SaslClientCallbackHandler"}
		start = func() (*login, error) { return newPasswordLogin(s, name, logger) }
	case name == iamMechanism:
		clientHandlers = []string{iamClientHandler}
		start = func() (*login, error) { return newIAMLogin(s, name, logger, library.aws) }
	case name == "OAUTHBEARER" && r.get(keyLoginHandler) == iamTokenHandler:
		loginHandlers, clientHandlers = []string{iamTokenHandler}, []string{iamTokenHandler, oauthClientHandler}
		start = func() (*login, error) { return newIAMLogin(s, name, logger, library.aws) }
	case name == "OAUTHBEARER":
		loginHandlers = []string{oauthPackage + "OAuthBearerLoginCallbackHandler", oauthPackage + "secured.OAuthBearerLoginCallbackHandler", strimziHandler, iamTokenHandler}
		clientHandlers = []string{oauthClientHandler}
		r.class(keyRetriever, oauthPackage+"DefaultJwtRetriever", oauthPackage+"ClientCredentialsJwtRetriever", oauthPackage+"FileJwtRetriever", jwtBearerRetriever)
		start = func() (*login, error) { return newOAuthLogin(s, logger) }
	case name == gssapi:
		clientHandlers, loginClasses = []string{securityPackage + "kerberos.KerberosClientCallbackHandler"}, []string{securityPackage + "kerberos.KerberosLogin"}
		start = func() (*login, error) { return newKerberosLogin(s, logger, library.kerberos) }
	case name == "":
		r.refuse(key, "is not set, and Java's default, GSSAPI, does not fit a file without a Kerberos login; set it to %s", supported)
	default:
		r.refuse(key, "must be %s", supported)
	}
	r.class(keyLoginHandler, loginHandlers...)
	r.class(keyClientHandler, clientHandlers...)
	r.class(keyLoginClass, loginClasses...)
	if r.err != nil {
		return nil, r.err
	}
	return start()
}

func mechanismKey(s Settings) string { return keyInUse(s, keyMechanism, keyMechanisms) }

// account is a user and a password, or a delegation token's ID and HMAC.
type account struct {
	user, password string
	token          bool
}

func readAccount(r *reader) account {
	if keyInUse(r, keyJAAS, keyUsername, keyPassword) != keyJAAS {
		given := account{user: r.get(keyUsername), password: r.get(keyPassword)}
		if given.user == "" || given.password == "" {
			r.refuse(keyInUse(r, keyUsername, keyPassword), "is not enough: both %s and %s are needed", keyUsername, keyPassword)
		}
		return given
	}
	// Java takes either module for either mechanism.
	options := r.jaas("PlainLoginModule", "ScramLoginModule")
	if options["username"] == "" || options["password"] == "" {
		r.refuse(keyJAAS, `needs a username and a password, as in %splain.PlainLoginModule required username="NAME" password="SECRET";`, securityPackage)
	}
	return account{user: options["username"], password: options["password"], token: strings.EqualFold(options["tokenauth"], "true")}
}

func newPasswordLogin(s Settings, name string, logger *slog.Logger) (*login, error) {
	current, err := newRenewable(s, logger, readAccount, unchanged)
	if err != nil {
		return nil, err
	}
	scramAuth := func(context.Context) (scram.Auth, error) {
		account := current()
		return scram.Auth{User: account.user, Pass: account.password, IsToken: account.token}, nil
	}
	mechanisms := map[string]sasl.Mechanism{
		"SCRAM-SHA-256": scram.Sha256(scramAuth),
		"SCRAM-SHA-512": scram.Sha512(scramAuth),
		"PLAIN": plain.Plain(func(context.Context) (plain.Auth, error) {
			account := current()
			return plain.Auth{User: account.user, Pass: account.password}, nil
		}),
	}
	rejected := func() error {
		if keyInUse(s, keyJAAS, keyPassword) == keyPassword {
			return failure(s, keyPassword, "or %s is rejected by the broker", keyUsername)
		}
		return failure(s, keyJAAS, "has a username or password that the broker rejects")
	}
	return &login{settings: s, mechanism: mechanisms[name], rejected: rejected}, nil
}
