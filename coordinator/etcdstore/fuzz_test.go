package etcdstore

import (
	"strings"
	"testing"
)

func FuzzURL(f *testing.F) {
	const password = "Kq7-secret"
	f.Add("a:2379,[::1]:2379/mirrors/")
	f.Add("a:2379?tls=true")
	f.Fuzz(func(t *testing.T, rest string) {
		// Made-up names must not open files, also if they are escaped.
		_, query, _ := strings.Cut(rest, "?")
		if strings.Contains(query, "cert") || strings.Contains(query, "key") || strings.Contains(query, "%") {
			return
		}
		config, prefix, err := parse("etcd://user:" + password + "@" + rest)
		switch {
		case err != nil && strings.Contains(err.Error(), password):
			t.Errorf("the error shows the password: %v", err)
		case err == nil && (len(config.Endpoints) == 0 || !strings.HasSuffix(prefix, "/")):
			t.Errorf("got the endpoints %q and the prefix %q", config.Endpoints, prefix)
		}
	})
}
