package mskiam

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/ssocreds"
	"github.com/aws/smithy-go"
)

var (
	errEmptyProfile = errors.New("the profile has no credentials")
	errorCode       = regexp.MustCompile(`^[A-Za-z.]{1,64}$`)
)

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

// explain puts the SDK's error into words of our own. The SDK's can quote a signed request, or all that a credential_process has printed.
func explain(err error) error {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && errorCode.MatchString(refusal.ErrorCode()) {
		return fmt.Errorf("AWS answers %s", refusal.ErrorCode())
	}
	network, unreachable := errors.AsType[*net.OpError](err)
	file, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, errEmptyProfile):
		return err
	case is[config.SharedConfigAssumeRoleError](err):
		return errors.New("the profile's source_profile is missing or has no credentials")
	case is[config.SharedConfigProfileNotExistError](err):
		return errors.New("AWS's config and credentials files have no such profile")
	case is[*processcreds.ProviderError](err):
		return errors.New("the profile's credential_process fails or prints no credentials")
	case is[*ssocreds.InvalidTokenError](err):
		return errors.New("the SSO session has ended: run aws sso login")
	// Only the text tells that the SDK has come to the last of its places.
	case strings.Contains(err.Error(), "no EC2 IMDS role found"):
		return errors.New("none is set up")
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("AWS does not answer in time")
	case is[*tls.CertificateVerificationError](err):
		return errors.New("the certificate of AWS's server is not trusted: see AWS_CA_BUNDLE")
	case unreachable:
		return fmt.Errorf("AWS cannot be reached: %w", network)
	case unreadable:
		return fmt.Errorf("a file cannot be read: %w", file)
	}
	return errors.New("the AWS SDK fails: aws sts get-caller-identity, with the same settings, shows why")
}
