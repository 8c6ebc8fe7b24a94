package securetest

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// AWS stands in for STS, and for the part of IAM that tells who has signed a login. It listens on loopback.
type AWS struct {
	t       testing.TB
	secrets *Secrets
	url     string

	mu       sync.Mutex
	keys     map[string]AWSKeys
	roles    map[string]Role
	sessions []RoleSession
	down     bool
}

// AWSKeys are a user's, or those of a role's session.
type AWSKeys struct {
	Owner                    string
	ID, Secret, SessionToken string
	Expiry                   time.Time
}

// Role can be assumed by any known keys, and with any web identity.
type Role struct {
	Name, ExternalID string
	Lifetime         time.Duration
}

// RoleSession is what STS was asked for, and what it gave. Caller is the owner of the keys that asked.
type RoleSession struct {
	Caller, Name, Region string
	Keys                 AWSKeys
}

// RoleARN gives the ARN of a role.
func RoleARN(name string) string { return "arn:aws:iam::123456789012:role/" + name }

// NewAWS replaces all of AWS's variables for the rest of the test, in this process and in those that it starts. The SDKs then
// have no credentials, do not ask the instance or the container for any, and send every request to this server.
func NewAWS(t testing.TB, secrets *Secrets, roles ...Role) *AWS {
	a := &AWS{t: t, secrets: secrets, keys: make(map[string]AWSKeys), roles: make(map[string]Role)}
	for _, role := range roles {
		a.roles[RoleARN(role.Name)] = role
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /{$}", a.assumeRole)
	routes.HandleFunc("POST /verify", a.serveSigner)
	routes.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) { t.Errorf("AWS was asked for %s", r.URL.Path) })
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	a.url = server.URL

	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
			mirrortest.Must(t, "unsetting "+name, os.Unsetenv(name))
		}
	}
	dir := t.TempDir()
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", a.url)
	t.Setenv("AWS_ENDPOINT_URL", a.url)
	// Go's SDK overlooks the variable above when a profile or a web identity assumes a role.
	t.Setenv("AWS_ENDPOINT_URL_STS", a.url)
	// Whatever still goes to one of AWS's own names ends here, without a look-up.
	for name, value := range map[string]string{"HTTPS_PROXY": a.url, "HTTP_PROXY": a.url, "NO_PROXY": "localhost"} {
		t.Setenv(name, value)
	}
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "credentials"))
	return a
}

// User makes keys that do not expire.
func (a *AWS) User(name string) AWSKeys {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.issue(AWSKeys{Owner: name})
}

func (a *AWS) issue(keys AWSKeys) AWSKeys {
	keys.ID, keys.Secret = "AKIA"+rand.Text()[:16], a.secrets.Password("the secret key of "+keys.Owner, "a/b+")
	a.keys[keys.ID] = keys
	return keys
}

// Profile gives the lines of a profile with these keys.
func (k AWSKeys) Profile(name string) string {
	profile := fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", name, k.ID, k.Secret)
	if k.SessionToken != "" {
		profile += "aws_session_token = " + k.SessionToken + "\n"
	}
	return profile
}

// WriteProfiles replaces the credentials file.
func (a *AWS) WriteProfiles(profiles ...string) {
	mirrortest.Must(a.t, "writing the profiles", os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(strings.Join(profiles, "\n")), 0o600))
}

// SetDown makes STS refuse every request, or serve again.
func (a *AWS) SetDown(down bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.down = down
}

// Sessions lists a role's sessions, oldest first.
func (a *AWS) Sessions(role string) []RoleSession {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.sessions), func(s RoleSession) bool { return s.Keys.Owner != role })
}

// credentialScope has the key's ID and the region.
var credentialScope = regexp.MustCompile(`(\w*)/\d{8}/([\w-]+)/|$`)

func (a *AWS) assumeRole(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	action, scope := r.FormValue("Action"), credentialScope.FindStringSubmatch(r.Header.Get("Authorization"))
	caller := a.keys[scope[1]].Owner
	if action == "AssumeRoleWithWebIdentity" {
		caller = r.FormValue("WebIdentityToken")
	}
	role, exists := a.roles[r.FormValue("RoleArn")]
	if a.down || caller == "" || !exists || role.ExternalID != r.FormValue("ExternalId") {
		w.WriteHeader(http.StatusForbidden)
		// STS can quote the request too.
		_, _ = fmt.Fprintf(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>%s</Message></Error></ErrorResponse>", r.FormValue("ExternalId"))
		return
	}
	keys := a.issue(AWSKeys{Owner: role.Name, SessionToken: a.secrets.Password("a session token", "a+/="), Expiry: time.Now().Add(role.Lifetime)})
	a.sessions = append(a.sessions, RoleSession{Caller: caller, Name: r.FormValue("RoleSessionName"), Region: scope[2], Keys: keys})
	_, _ = fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>
		<SessionToken>%s</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
		action, keys.ID, keys.Secret, keys.SessionToken, keys.Expiry.UTC().Format("2006-01-02T15:04:05.000Z"))
}
