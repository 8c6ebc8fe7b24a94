// Package mskiam lets client files log in to Amazon MSK by AWS IAM, as with AWS's aws-msk-iam-auth for Java.
// It is a package of its own because it links the AWS SDK.
//
//	file, err := properties.Load("msk.properties", properties.WithLogins(mskiam.Login()))
package mskiam

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/clustermirror/clustermirror/internal/kafka/credentials"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

// Login is for [properties.WithLogins]. It serves sasl.mechanism=AWS_MSK_IAM, and OAUTHBEARER with AWS's callback handler.
func Login() properties.Login { return credentials.AWSLibrary(sdk{}) }

const (
	// globalRegion is where STS's global endpoint is, which Java's library uses by default.
	globalRegion = "us-east-1"
	// sessionName is the default of AWS's Java library. The SDK's own changes at each renewal, and a broker
	// closes a connection that logs in again under another name.
	sessionName = "aws-msk-iam-auth"
	// emptySHA256 is the hash of a request without a body.
	emptySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

type sdk struct{}

// load reads the environment and the profile files. It is called for each renewal, so that a changed file takes effect.
func load(ctx context.Context, profile string, more ...func(*config.LoadOptions) error) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx, append(more,
		config.WithSharedConfigProfile(profile), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.DisableKeepAlives = true })),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = cmp.Or(o.RoleSessionName, sessionName) }),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = cmp.Or(o.RoleSessionName, sessionName) }),
	)...)
}

func (sdk) Keys(ctx context.Context, source credentials.AWSSource) (credentials.AWSKeys, time.Time, error) {
	provider, err := providerOf(ctx, source)
	var keys aws.Credentials
	if err == nil {
		keys, err = provider.Retrieve(ctx)
	}
	if err != nil {
		return credentials.AWSKeys{}, time.Time{}, explain(err)
	}
	return credentials.AWSKeys{ID: keys.AccessKeyID, Secret: keys.SecretAccessKey, SessionToken: keys.SessionToken}, keys.Expires, nil
}

func providerOf(ctx context.Context, source credentials.AWSSource) (aws.CredentialsProvider, error) {
	role := source.Role
	options := []func(*config.LoadOptions) error{config.WithDefaultRegion(globalRegion)}
	if keys := role.Keys; keys.ID != "" {
		options = append(options, config.WithCredentialsProvider(awscredentials.NewStaticCredentialsProvider(keys.ID, keys.Secret, keys.SessionToken)))
	}
	settings, err := load(ctx, source.Profile, options...)
	switch {
	case err != nil:
		return nil, err
	case source.Profile != "" && isMachines(settings.Credentials):
		return nil, errEmptyProfile
	case role.ARN == "":
		return settings.Credentials, nil
	}
	// The machine's own region comes before the global endpoint, which is out of reach in a closed VPC.
	client := sts.NewFromConfig(settings, func(o *sts.Options) { o.Region = cmp.Or(role.STSRegion, o.Region) })
	return stscreds.NewAssumeRoleProvider(client, role.ARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = cmp.Or(role.SessionName, sessionName), time.Hour
		if role.ExternalID != "" {
			o.ExternalID = &role.ExternalID
		}
	}), nil
}

// isMachines reports whether the SDK has fallen back to the role of the container or the instance.
func isMachines(provider aws.CredentialsProvider) bool {
	return aws.IsCredentialsProvider(provider, (*ec2rolecreds.Provider)(nil)) || aws.IsCredentialsProvider(provider, (*endpointcreds.Provider)(nil))
}

func (sdk) Region(ctx context.Context, profile string) string {
	for _, profile := range []string{profile, ""} {
		if settings, err := load(ctx, profile); err == nil && settings.Region != "" {
			return settings.Region
		}
	}
	return ""
}

func (sdk) SignedURL(ctx context.Context, keys credentials.AWSKeys, region string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://kafka."+region+".amazonaws.com/?Action=kafka-cluster%3AConnect&X-Amz-Expires=900", nil)
	if err != nil {
		return "", explain(err)
	}
	signing := aws.Credentials{AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.SessionToken}
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, signing, request, emptySHA256, "kafka-cluster", region, time.Now())
	if err != nil {
		return "", explain(err)
	}
	// MSK reads the user agent, which is not signed.
	return signed + "&User-Agent=clustermirror", nil
}
