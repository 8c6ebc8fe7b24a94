//go:build !race

package command

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

// iamRoles has a role for each mechanism. The brokers count both among their super users, as MSK does all IAM identities.
var iamRoles = map[string]string{"AWS_MSK_IAM": "signing", "OAUTHBEARER": "bearing"}

func (e *estate) addIAM(t *testing.T, o *kafkatest.Options) {
	var roles []securetest.Role
	for _, name := range iamRoles {
		roles = append(roles, securetest.Role{Name: name, Lifetime: 5 * time.Second})
		o.Properties["super.users"] += ";User:" + name
	}
	e.aws = securetest.NewAWS(t, e.secrets, roles...)
	e.aws.AddListener(o, iamListener)
	t.Setenv("AWS_REGION", "eu-west-1")
	impostor := e.aws.User("impostor")
	impostor.Secret = e.secrets.Password("the wrong secret key", "")
	e.aws.WriteProfiles(e.aws.User("operator").Profile("default"), impostor.Profile("impostor"))
}

// iamLogin has the lines that AWS documents.
func iamLogin(mechanism, options string) access {
	const library = "software.amazon.msk.auth.iam."
	if mechanism == "OAUTHBEARER" {
		const handler = library + "IAMOAuthBearerLoginCallbackHandler"
		return via(iamListener, kafkatest.SASLPlaintext, saslLogin(mechanism, "oauthbearer.OAuthBearerLoginModule", options),
			setting("sasl.login.callback.handler.class", handler), setting("sasl.client.callback.handler.class", handler))
	}
	return via(iamListener, kafkatest.SASLPlaintext, setting("sasl.mechanism", mechanism),
		setting("sasl.jaas.config", library+"IAMLoginModule required "+options+";"), setting("sasl.client.callback.handler.class", library+"IAMClientCallbackHandler"))
}

// testIAM runs a mirror for longer than its role's credentials last.
func (e *estate) testIAM(t *testing.T) {
	for mechanism, role := range iamRoles {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			row := iamLogin(mechanism, fmt.Sprintf("awsRoleArn=%q", securetest.RoleARN(role)))
			l := e.newLink(t, row, row)
			host := l.host()
			sessions := e.aws.Sessions(role)
			mirrortest.Eventually(t, "all credentials so far to expire", func() error {
				if time.Now().Before(sessions[len(sessions)-1].Keys.Expiry) {
					return errors.New("some are still good")
				}
				return nil
			})
			l.expectCopying()

			// On any other login the DENY for this application would count as enforced.
			topic := "TOPIC:" + l.name
			l.destination.CreateACLs(mirrortest.Allow("application", topic, "WRITE"))
			l.destination.AwaitACLs(mirrortest.Deny("application", topic, "WRITE"))
			mirrortest.Eventually(t, "status to name IAM", func() error {
				rows := l.start("--describe", "--json").wait(exitDone).rows()
				if len(rows) == 0 || rows[0]["readOnly"] != "detected" || !strings.Contains(fmt.Sprint(rows[0]["readOnlyReason"]), "logins by AWS IAM") {
					return fmt.Errorf("it shows %v", rows)
				}
				return nil
			})
			l.start("--check").wait(exitDone).expectOutput("detected", "logins by AWS IAM")
			host.stop(os.Interrupt)
		})
	}
}
