package securetest

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

//go:embed testdata/IAMPlugin.java
var iamPlugin string

// AddListener gives brokers a listener that takes both of MSK's IAM logins. A session ends when its keys do.
func (a *AWS) AddListener(o *kafkatest.Options, name string) {
	const plugin = "securetest.IAMPlugin"
	o.Plugin, o.JVMFlags = iamPlugin, append(o.JVMFlags, "-Dsecuretest.verifier="+a.url+"/verify")
	o.Listeners[name] = kafkatest.Listener{Protocol: kafkatest.SASLPlaintext}
	for key, value := range map[string]string{
		"sasl.enabled.mechanisms":                        "AWS_MSK_IAM,OAUTHBEARER",
		"aws_msk_iam.sasl.jaas.config":                   `"` + plugin + `$Module" required;`,
		"aws_msk_iam.connections.max.reauth.ms":          "3600000",
		"oauthbearer.sasl.jaas.config":                   "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;",
		"oauthbearer.sasl.server.callback.handler.class": plugin + "$Tokens",
		"oauthbearer.connections.max.reauth.ms":          "3600000",
	} {
		o.Properties["listener.name."+strings.ToLower(name)+"."+key] = value
	}
}

func (a *AWS) serveSigner(w http.ResponseWriter, r *http.Request) {
	message, _ := io.ReadAll(r.Body)
	keys, err := a.Signer(string(message))
	if err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	_, _ = fmt.Fprintf(w, "%s %d", keys.Owner, cmp.Or(keys.Expiry, time.Now().Add(time.Hour)).UnixMilli())
}

// SignedFields reads the first message of either login, or a bearer token. The names are in lower case.
func SignedFields(message string) (fields map[string]string) {
	if json.Unmarshal([]byte(message), &fields) == nil {
		return fields
	}
	decoded, _ := base64.RawURLEncoding.DecodeString(strings.Trim(strings.TrimPrefix(message, "n,,\x01auth=Bearer "), "\x01"))
	signed, err := url.Parse(string(decoded))
	if err != nil {
		return nil
	}
	fields = map[string]string{"scheme": signed.Scheme, "host": signed.Host, "path": cmp.Or(signed.Path, "/")}
	for name, values := range signed.Query() {
		fields[strings.ToLower(name)] = values[0]
	}
	return fields
}

// Signer checks a login by Signature Version 4, and gives the keys that made it.
func (a *AWS) Signer(message string) (AWSKeys, error) {
	fields := SignedFields(message)
	id, scope, _ := strings.Cut(fields["x-amz-credential"], "/")
	a.mu.Lock()
	keys, known := a.keys[id]
	a.mu.Unlock()
	switch {
	case !known || keys.SessionToken != fields["x-amz-security-token"]:
		return AWSKeys{}, errors.New("the keys are unknown")
	case !keys.Expiry.IsZero() && time.Now().After(keys.Expiry):
		return AWSKeys{}, errors.New("the keys have expired")
	}
	query := make(url.Values)
	for _, name := range strings.Fields("Action X-Amz-Algorithm X-Amz-Credential X-Amz-Date X-Amz-Expires X-Amz-Security-Token X-Amz-SignedHeaders") {
		if value := fields[strings.ToLower(name)]; value != "" {
			query.Set(name, value)
		}
	}
	request := fmt.Sprintf("GET\n/\n%s\nhost:%s\n\nhost\n%x", query.Encode(), fields["host"], sha256.Sum256(nil))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", fields["x-amz-date"], scope, sha256.Sum256([]byte(request)))
	signature := []byte("AWS4" + keys.Secret)
	for _, part := range append(strings.Split(scope, "/"), signed) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(part))
		signature = mac.Sum(nil)
	}
	if hex.EncodeToString(signature) != fields["x-amz-signature"] {
		return AWSKeys{}, errors.New("the signature is wrong")
	}
	return keys, nil
}
