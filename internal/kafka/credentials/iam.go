package credentials

import (
	"cmp"
	"context"
	"encoding/base64"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

const (
	iamMechanism     = "AWS_MSK_IAM"
	iamModule        = "IAMLoginModule"
	iamClientHandler = "software.amazon.msk.auth.iam.IAMClientCallbackHandler"
	iamTokenHandler  = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"

	awsTimeout = 20 * time.Second
)

// AWS is what a login by IAM needs of the AWS SDK. No error of it quotes a key or a value of the file.
type AWS interface {
	// Keys asks a source afresh. The expiry is zero for keys that have none.
	Keys(ctx context.Context, source AWSSource) (_ AWSKeys, expiry time.Time, _ error)
	// Region gives the region that the environment or the profile sets, or "".
	Region(ctx context.Context, profile string) string
	// SignedURL gives the URL that MSK takes as a bearer token.
	SignedURL(ctx context.Context, keys AWSKeys, region string) (string, error)
}

// AWSKeys sign requests.
type AWSKeys struct{ ID, Secret, SessionToken string }

// AWSSource is one place to get keys: a profile, a role, or if it names neither, the SDK's usual places.
type AWSSource struct {
	Profile string
	Role    AWSRole
}

// AWSRole is a role to assume.
type AWSRole struct {
	ARN, SessionName, ExternalID, STSRegion string
	// Keys assume the role. If they are empty, those in the SDK's usual places do.
	Keys AWSKeys
}

// iamOptions are the options of AWS's login module.
type iamOptions struct {
	profile string
	role    AWSRole
	// usualPlaces is set if the SDK's usual places are tried last.
	usualPlaces bool
}

var (
	knownIAMOptions = strings.Fields(strings.ToLower(`awsProfileName awsRoleArn awsRoleSessionName awsRoleExternalId awsRoleAccessKeyId
		awsRoleSecretAccessKey awsRoleSessionToken awsStsRegion awsAddDefaultProviders awsDebugCreds awsShouldUseFips awsMaxRetries awsMaxBackOffTimeMs`))
	roleARN    = regexp.MustCompile(`^arn:[a-z-]+:iam::\d+:role/[!-~]+$`)
	regionName = regexp.MustCompile(`^[a-z]+(-[a-z0-9]+)+$`)
	// awsHost finds the region in the name that AWS gives to a broker.
	awsHost = regexp.MustCompile(`\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:vpce\.)?(?:amazonaws\.(?:com|com\.cn|eu)|api\.aws)\.?$`)
)

func readIAMOptions(r *reader, module string) iamOptions {
	given := r.moduleOptions(module)
	usualPlaces := strings.ToLower(given.get("awsAddDefaultProviders"))
	o := iamOptions{profile: given.get("awsProfileName"), usualPlaces: usualPlaces != "false", role: AWSRole{
		ARN: given.get("awsRoleArn"), SessionName: given.get("awsRoleSessionName"), ExternalID: given.get("awsRoleExternalId"),
		STSRegion: strings.ToLower(given.get("awsStsRegion")),
		Keys:      AWSKeys{given.get("awsRoleAccessKeyId"), given.get("awsRoleSecretAccessKey"), given.get("awsRoleSessionToken")},
	}}
	switch {
	case o.role.ARN != "" && !roleARN.MatchString(o.role.ARN):
		r.refuse(keyJAAS, "option awsRoleArn must have the form arn:aws:iam::ACCOUNT:role/NAME, in quotes")
	case o.role.STSRegion != "" && !regionName.MatchString(o.role.STSRegion):
		r.refuse(keyJAAS, "option awsStsRegion must be a region, such as eu-west-1")
	case o.role.ARN != "" && (o.role.Keys.ID == "") != (o.role.Keys.Secret == ""):
		r.refuse(keyJAAS, "needs both awsRoleAccessKeyId and awsRoleSecretAccessKey, or neither")
	case !slices.Contains([]string{"", "true", "false"}, usualPlaces):
		r.refuse(keyJAAS, "option awsAddDefaultProviders must be true or false")
	case len(o.sources()) == 0:
		r.refuse(keyJAAS, "needs awsProfileName or awsRoleArn, since awsAddDefaultProviders is false")
	case given.get("awsMskRegionProvider") != "":
		r.refuse(keyJAAS, "option awsMskRegionProvider names a Java class that cannot run here: remove it, and set AWS_REGION")
	}
	return o
}

// sources lists where to look for keys, in the order of AWS's Java library.
func (o iamOptions) sources() (sources []AWSSource) {
	if o.profile != "" {
		sources = append(sources, AWSSource{Profile: o.profile})
	}
	if o.role.ARN != "" {
		sources = append(sources, AWSSource{Role: o.role})
	}
	if o.usualPlaces {
		sources = append(sources, AWSSource{})
	}
	return sources
}

// warnOfUnusedIAMOptions covers the mistakes after which Java, and so this package, logs in as somebody else.
func warnOfUnusedIAMOptions(s Settings, module string, o iamOptions, logger *slog.Logger) {
	var reason string
	for name := range (&reader{Settings: s}).moduleOptions(module) {
		if strings.HasPrefix(name, "aws") && !slices.Contains(knownIAMOptions, name) {
			reason = "has an unknown option that begins with aws: check the spelling of each"
		}
	}
	switch {
	case o.role.ARN == "" && o.role.Keys != AWSKeys{}:
		reason = "has access keys and no awsRoleArn, and they serve only to assume a role"
	case o.role.ARN != "" && o.profile != "":
		reason = "has awsProfileName, so awsRoleArn is used only if that profile gives no credentials"
	}
	if reason != "" {
		logger.Warn("a security setting is not used", "reason", s.Refuse(keyJAAS, "%s", reason))
	}
}

// iamLogin signs each login anew with keys that all connections share.
type iamLogin struct {
	settings Settings
	name     string
	aws      AWS
	logger   *slog.Logger
	options  func() iamOptions
	keys     *tokenCache[AWSKeys]
	// proven is the place, counted from 1, of the best source that has given keys. The lock of keys guards it.
	proven int
}

func newIAMLogin(s Settings, name string, logger *slog.Logger, library AWS) (_ *login, err error) {
	module := oauthModule
	if name == iamMechanism {
		module = iamModule
	}
	l := &iamLogin{settings: s, name: name, aws: library, logger: logger}
	if l.options, err = newRenewable(s, logger, func(r *reader) iamOptions { return readIAMOptions(r, module) }, unchanged); err != nil {
		return nil, err
	}
	if library == nil {
		return nil, s.Refuse(mechanismKey(s), "%s", missingLibrary("the login by AWS IAM", "mskiam"))
	}
	warnOfUnusedIAMOptions(s, module, l.options(), logger)
	l.keys = newTokenCache("the AWS credentials", l.fetch, logger)
	return &login{settings: s, mechanism: l, rejected: func() error {
		l.keys.distrust()
		return l.failure("gives AWS credentials that the broker rejects; check that their IAM policy allows kafka-cluster:Connect, and this machine's clock")
	}}, nil
}

func (l *iamLogin) failure(format string, args ...any) error {
	return failure(l.settings, keyInUse(l.settings, keyJAAS, keyMechanism, keyMechanisms), format, args...)
}

// fetch takes the first source that gives keys. It never goes on past one that has worked before,
// since a short outage of STS would then turn the mirror into another principal.
func (l *iamLogin) fetch(ctx context.Context) (AWSKeys, time.Duration, error) {
	var reasons []string
	for i, source := range l.options().sources() {
		limited, cancel := context.WithTimeout(ctx, awsTimeout)
		keys, expiry, err := l.aws.Keys(limited, source)
		cancel()
		if err == nil {
			if l.proven == 0 && i > 0 {
				l.logger.Warn("using other AWS credentials, from "+source.place(), "reason", l.failure("gives none from %s", strings.Join(reasons, ", or from ")))
			}
			l.proven = i + 1
			return keys, lifetimeOf(accessToken{expiry: expiry}, time.Now()), nil
		}
		if reasons = append(reasons, source.place()+" ("+err.Error()+")"); l.proven == i+1 || ctx.Err() != nil {
			break
		}
	}
	return AWSKeys{}, 0, l.failure("gives no AWS credentials from %s", strings.Join(reasons, ", or from "))
}

func (s AWSSource) place() string {
	switch {
	case s.Profile != "":
		return "awsProfileName"
	case s.Role.ARN != "":
		return "awsRoleArn"
	}
	return "the environment, the default profile or the machine's role"
}

// Name implements [sasl.Mechanism].
func (l *iamLogin) Name() string { return l.name }

// LogsInByIAM tells package acl that Kafka's ACLs do not bind the clients of this cluster.
func (*iamLogin) LogsInByIAM() {}

// Authenticate implements [sasl.Mechanism].
func (l *iamLogin) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	keys, err := l.keys.token(ctx)
	if err != nil {
		return nil, nil, err
	}
	host, _, _ := net.SplitHostPort(address)
	noRegion := l.failure("needs a region, which the broker's name %.200q does not show: set AWS_REGION", host)
	if l.name == iamMechanism {
		auth := aws.Auth{AccessKey: keys.ID, SecretKey: keys.Secret, SessionToken: keys.SessionToken}
		session, first, err := auth.AsManagedStreamingIAMMechanism().Authenticate(ctx, address)
		if err != nil {
			return nil, nil, noRegion
		}
		return session, first, nil
	}
	// Java goes by the environment alone. The broker's name comes first here, since a mirror's clusters are often in two regions.
	region := cmp.Or(regionOf(host), os.Getenv("AWS_REGION"))
	if region == "" {
		region = l.aws.Region(ctx, l.options().profile)
	}
	if !regionName.MatchString(region) {
		return nil, nil, noRegion
	}
	signed, err := l.aws.SignedURL(ctx, keys, region)
	if err != nil {
		return nil, nil, l.failure("gives AWS credentials that cannot sign: %v", err)
	}
	return oauth.Auth{Token: base64.RawURLEncoding.EncodeToString([]byte(signed))}.AsMechanism().Authenticate(ctx, address)
}

func regionOf(host string) string {
	if match := awsHost.FindStringSubmatch(strings.ToLower(host)); match != nil {
		return match[1]
	}
	return ""
}
