package acl

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// FuzzRule holds a rule's name field against package regexp, asked for a match of the whole name.
func FuzzRule(f *testing.F) {
	f.Add("orders.*", "orders-eu")
	f.Add("a|ab", "ab")
	f.Add("a)|(b", "all")
	f.Add("topic;x;alter_configs;deny;User:*", "x")
	f.Fuzz(func(t *testing.T, text, name string) {
		a := denial(name, "User:ann", write)
		if filter, err := NewFilter([]string{text}, []string{text}); err == nil && filter.Match(a) {
			t.Error("exclusion does not win")
		}
		field := strings.TrimSpace(text)
		filter, err := NewFilter([]string{"topic;" + field}, nil)
		if err != nil || strings.Contains(field, ";") || field == "" || field == wildcard || field == anyone {
			return
		}
		reference, err := regexp.Compile("(?s)" + field)
		if err != nil {
			t.Fatalf("the rule is accepted, and its name is no expression: %v", err)
		}
		reference.Longest()
		found := reference.FindStringIndex(name)
		if whole := found != nil && found[0] == 0 && found[1] == len(name); filter.Match(a) != whole {
			t.Errorf("the rule selects the topic: %t, want %t", !whole, whole)
		}
	})
}

// FuzzPrincipal has franz-go write the first message of a login, and reads the user from it.
func FuzzPrincipal(f *testing.F) {
	f.Add("ann")
	f.Add("a,b=2C")
	f.Add("e30.eyJzdWIiOiJhbm4ifQ.c2ln")
	f.Fuzz(func(t *testing.T, user string) {
		if got := tokenPrincipal(user); got != unknownPrincipal && (!strings.HasPrefix(got, "User:") || got == "User:") {
			t.Errorf("as a token it gives %q", got)
		}
		if user == "" || !utf8.ValidString(user) || strings.Contains(user, "\x00") {
			return
		}
		claims, _ := json.Marshal(map[string]string{"sub": user})
		for _, mechanism := range []sasl.Mechanism{
			saslplain.Auth{User: user, Pass: "p"}.AsMechanism(), scram.Auth{User: user, Pass: "p"}.AsSha256Mechanism(),
			oauth.Auth{Token: "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".c2ln"}.AsMechanism(),
		} {
			_, first, err := mechanism.Authenticate(t.Context(), "")
			if got := saslPrincipal(mechanism.Name(), string(first)); err == nil && got != "User:"+user {
				t.Errorf("%s gives %q", mechanism.Name(), got)
			}
		}
	})
}
