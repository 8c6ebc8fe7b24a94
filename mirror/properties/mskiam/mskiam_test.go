package mskiam

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

// broker is only signed for, and never dialled.
const broker = "b-1.dr.abc123.c2.kafka.eu-west-1.amazonaws.com"

func iamFile(options string) string {
	return `security.protocol = SASL_SSL
sasl.mechanism = AWS_MSK_IAM
sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required ` + options + `;
sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler`
}

func bearerFile(options string) string {
	return `security.protocol=SASL_SSL
sasl.mechanism=OAUTHBEARER
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required ` + options + `;
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler`
}

func role(name string) string { return fmt.Sprintf("awsRoleArn=%q ", securetest.RoleARN(name)) }

type world struct {
	*securetest.AWS
	t       *testing.T
	secrets securetest.Secrets
	log     strings.Builder
}

func newWorld(t *testing.T, roles ...securetest.Role) *world {
	w := &world{t: t}
	w.AWS = securetest.NewAWS(t, &w.secrets, roles...)
	t.Cleanup(func() { mirrortest.Must(t, "the log", w.secrets.Check(w.log.String())) })
	return w
}

func (w *world) putInEnvironment(keys securetest.AWSKeys) {
	w.t.Setenv("AWS_ACCESS_KEY_ID", keys.ID)
	w.t.Setenv("AWS_SECRET_ACCESS_KEY", keys.Secret)
}

func (w *world) options(content string, logins ...properties.Login) ([]kgo.Opt, error) {
	file, err := properties.Parse("msk.properties", strings.NewReader(content), properties.WithLogins(logins...), properties.WithLogger(slog.New(slog.NewTextHandler(&w.log, nil))))
	mirrortest.Must(w.t, "parsing", err)
	return file.ClientOptions("127.0.0.1:1")
}

// client connects nowhere, since it sends no request and no metrics.
func (w *world) client(content string) *kgo.Client {
	w.t.Helper()
	options, err := w.options(content, Login())
	mirrortest.Must(w.t, "reading the file", err)
	client, err := kgo.NewClient(append(options, kgo.DisableClientMetrics())...)
	mirrortest.Must(w.t, "making a client", err)
	w.t.Cleanup(client.Close)
	return client
}

func (w *world) mechanism(content string) sasl.Mechanism {
	return w.client(content).OptValue(kgo.SASL).([]sasl.Mechanism)[0]
}

func (w *world) signer(mechanism sasl.Mechanism) (securetest.AWSKeys, error) {
	_, first, err := mechanism.Authenticate(w.t.Context(), broker+":9098")
	if err != nil {
		return securetest.AWSKeys{}, err
	}
	return w.Signer(string(first))
}

func (w *world) expectOwner(content, want string) {
	w.t.Helper()
	if keys, err := w.signer(w.mechanism(content)); keys.Owner != want {
		w.t.Errorf("%q logs in as %q, %v, want %s", content, keys.Owner, err, want)
	}
}

func (w *world) expectError(err error, invalid bool, want string) {
	w.t.Helper()
	if err == nil || errors.Is(err, mirror.ErrInvalid) != invalid || !strings.Contains(err.Error(), want) || w.secrets.Check(err.Error()) != nil {
		w.t.Errorf("got %v, want %q and no secret", err, want)
	}
}

func TestWhoLogsIn(t *testing.T) {
	w := newWorld(t, securetest.Role{Name: "mirror", Lifetime: time.Hour}, securetest.Role{Name: "partner", ExternalID: "agreed", Lifetime: time.Hour})
	w.WriteProfiles(w.User("default").Profile("default"), w.User("named").Profile("named"),
		"[chained]\nsource_profile = named\nrole_arn = "+securetest.RoleARN("mirror"))
	w.expectOwner(iamFile(""), "default")
	w.putInEnvironment(w.User("variables"))
	given := w.User("given")
	for options, want := range map[string]struct{ owner, caller, session, region string }{
		"": {owner: "variables"},
		"awsProfileName=named awsDebugCreds=true": {owner: "named"},
		"awsProfileName=missing":                  {owner: "variables"},
		role("mirror") + "awsProfileName=named":   {owner: "named"},
		role("unknown"):                           {owner: "variables"},

		"awsProfileName=chained": {"mirror", "named", "aws-msk-iam-auth", "us-east-1"},
		role("mirror"):           {"mirror", "variables", "aws-msk-iam-auth", "us-east-1"},
		role("partner") + `awsRoleExternalId=agreed awsRoleSessionName="dr" awsStsRegion="us-west-2"`:           {"partner", "variables", "dr", "us-west-2"},
		role("mirror") + fmt.Sprintf("awsRoleAccessKeyId=%q awsRoleSecretAccessKey=%q", given.ID, given.Secret): {"mirror", "given", "aws-msk-iam-auth", "us-east-1"},
	} {
		for _, file := range []string{iamFile(options), bearerFile(options)} {
			w.expectOwner(file, want.owner)
			if all := w.Sessions(want.owner); len(all) > 0 {
				if last := all[len(all)-1]; last.Caller != want.caller || last.Name != want.session || last.Region != want.region {
					t.Errorf("%s: STS was asked by %s for %s in %s, want %v", options, last.Caller, last.Name, last.Region, want)
				}
			}
		}
	}
	for _, warning := range []string{"gives none from awsProfileName (AWS's config and credentials files have no such profile)", "gives none from awsRoleArn (AWS answers AccessDenied)", "awsRoleArn is used only if"} {
		if !strings.Contains(w.log.String(), warning) {
			t.Errorf("the log lacks %q:\n%s", warning, &w.log)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	w := newWorld(t)
	w.WriteProfiles(w.User("default").Profile("default"), w.User("named").Profile("named"))
	for _, file := range []string{iamFile(`awsProfileName="named"`), bearerFile(`awsProfileName="named"`)} {
		for _, saved := range securetest.AsSaved(file) {
			w.expectOwner(saved, "named")
		}
	}
}

func TestAPodsWebIdentityKeepsOneSessionName(t *testing.T) {
	w := newWorld(t, securetest.Role{Name: "pod", Lifetime: time.Hour})
	token := filepath.Join(t.TempDir(), "token")
	mirrortest.Must(t, "writing the token", os.WriteFile(token, []byte("account"), 0o600))
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
	t.Setenv("AWS_ROLE_ARN", securetest.RoleARN("pod"))
	w.expectOwner(iamFile(""), "pod")
	if sessions := w.Sessions("pod"); len(sessions) != 1 || sessions[0].Name != sessionName {
		t.Errorf("got the sessions %v", sessions)
	}
}

func TestARoleIsRenewedInTimeAndNeverSwapped(t *testing.T) {
	w := newWorld(t, securetest.Role{Name: "brief", Lifetime: 2 * time.Second}, securetest.Role{Name: "long", Lifetime: time.Hour})
	w.putInEnvironment(w.User("variables"))
	long := w.mechanism(iamFile(role("long")))
	for range 3 {
		_, err := w.signer(long)
		mirrortest.Must(t, "logging in", err)
	}
	if got := len(w.Sessions("long")); got != 1 {
		t.Errorf("three logins took %d sessions", got)
	}

	brief := w.mechanism(iamFile(role("brief")))
	mirrortest.Eventually(t, "a second session", func() error {
		if keys, err := w.signer(brief); err != nil || keys == w.Sessions("brief")[0].Keys {
			return errors.Join(err, errors.New("the first is in use"))
		}
		return nil
	})
	w.SetDown(true)
	mirrortest.Eventually(t, "the outage to show", func() error {
		keys, err := w.signer(brief)
		if keys.Owner == "variables" {
			t.Fatal("the login has become another principal's")
		}
		if err == nil || !strings.Contains(err.Error(), "msk.properties:3: sasl.jaas.config gives no AWS credentials from awsRoleArn") {
			return errors.Join(err, errors.New("it does not"))
		}
		return nil
	})
	w.SetDown(false)
	mirrortest.Eventually(t, "the role to be back", func() error {
		_, err := w.signer(brief)
		return err
	})
}

func TestTheTokensRegion(t *testing.T) {
	w := newWorld(t)
	w.WriteProfiles(w.User("default").Profile("default"), w.User("named").Profile("named")+"region = sa-east-1")
	expect := func(options, host, want string) {
		t.Helper()
		_, first, err := w.mechanism(bearerFile(options)).Authenticate(t.Context(), host+":9098")
		if got := securetest.SignedFields(string(first))["host"]; got != "kafka."+want+".amazonaws.com" {
			t.Errorf("%s with %q is signed for %q, %v, want %s", host, options, got, err, want)
		}
	}
	for _, file := range []string{iamFile(""), bearerFile("")} {
		_, _, err := w.mechanism(file).Authenticate(t.Context(), "kafka.example.com:9098")
		w.expectError(err, false, `needs a region, which the broker's name "kafka.example.com" does not show: set AWS_REGION`)
	}
	expect("awsProfileName=named", "kafka.example.com", "sa-east-1")
	t.Setenv("AWS_REGION", "us-east-1")
	expect("awsProfileName=named", "kafka.example.com", "us-east-1")
	expect("", broker, "eu-west-1")
	expect("", "b-1.dr.x.c2.kafka.us-gov-west-1.amazonaws.com", "us-gov-west-1")
}

func TestFaults(t *testing.T) {
	w := newWorld(t)
	secret := w.secrets.Password("a misplaced secret", "")
	for options, want := range map[string]string{
		"awsRoleArn=" + secret:                         "option awsRoleArn must have the form",
		"awsRoleArn=" + securetest.RoleARN("unquoted"): "must have the form MODULE",
		"awsStsRegion=" + secret:                       "option awsStsRegion must be a region",
		role("a") + "awsRoleSecretAccessKey=" + secret: "needs both awsRoleAccessKeyId and",
		"awsAddDefaultProviders=" + secret:             "option awsAddDefaultProviders must be true or false",
		"awsAddDefaultProviders=False":                 "needs awsProfileName or awsRoleArn",
		"awsMskRegionProvider=" + secret:               "option awsMskRegionProvider names a Java class",
		"awsProfileName=a awsprofilename=" + secret:    "has an option twice",
	} {
		_, err := w.options(iamFile(options), Login())
		w.expectError(err, true, "msk.properties:3: sasl.jaas.config "+want)
	}
	for _, file := range []string{iamFile(""), bearerFile("")} {
		_, err := w.options(file)
		w.expectError(err, true, "msk.properties:2: sasl.mechanism needs the login by AWS IAM, which this program has not asked for: "+
			"import github.com/clustermirror/clustermirror/mirror/properties/mskiam, and load the file with properties.WithLogins(mskiam.Login())")
	}

	given := w.User("given")
	w.WriteProfiles("[empty]\nregion = eu-west-1", "[talkative]\ncredential_process = echo "+secret, "[orphan]\nsource_profile = gone\nrole_arn = "+securetest.RoleARN("a"))
	for options, want := range map[string]string{
		"":                         "the environment, the default profile or the machine's role (none is set up)",
		"awsProfileName=empty":     "awsProfileName (the profile has no credentials)",
		"awsProfileName=talkative": "awsProfileName (the profile's credential_process fails",
		"awsProfileName=orphan":    "awsProfileName (the profile's source_profile is missing",
		"awsProfileName=" + secret: "awsProfileName (AWS's config and credentials files have no such profile)",
		role("a") + fmt.Sprintf("awsRoleAccessKeyId=%q awsRoleSecretAccessKey=%q awsRoleExternalId=%s", given.ID, given.Secret, secret): "awsRoleArn (AWS answers AccessDenied)",
	} {
		_, err := w.signer(w.mechanism(iamFile(options)))
		w.expectError(err, false, "msk.properties:3: sasl.jaas.config gives no AWS credentials from "+want)
	}
	if w.mechanism(iamFile("awsRoleAnr=" + secret)); !strings.Contains(w.log.String(), "has an unknown option that begins with aws") {
		t.Errorf("a misspelt option logs %s", &w.log)
	}
}

// Without credentials there is no token to look into.
func TestACLsKnowTheLoginWhileAWSIsOutOfReach(t *testing.T) {
	w := newWorld(t)
	for _, file := range []string{iamFile(""), bearerFile("")} {
		if got := acl.PrincipalOf(t.Context(), w.client(file)); got != "an IAM identity" {
			t.Errorf("the principal is %s", got)
		}
	}
}
