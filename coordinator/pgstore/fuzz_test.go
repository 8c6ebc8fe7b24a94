package pgstore

import (
	"net/url"
	"os"
	"strings"
	"testing"
)

// FuzzPostgresURL puts its input into a password, once percent-encoded and once as a careless user would.
func FuzzPostgresURL(f *testing.F) {
	const secret = "Kq7secret"
	// pgx looks for files in the home directory, and where its variables say.
	f.Setenv("HOME", f.TempDir())
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			f.Setenv(name, "")
		}
	}
	for _, seed := range []string{"", "-", "%41", "é", ":", "%/", "%@"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		password := secret + middle + secret
		config, err := parse("postgres://" + url.UserPassword("ann", password).String() + "@db.test:5433/state")
		if !strings.Contains(middle, "\x00") && (err != nil || config.ConnConfig.Password != password || config.ConnConfig.Host != "db.test") {
			t.Errorf("the encoded password does not come back: %v", err)
		}
		// A made-up parameter must not open a file.
		if strings.Contains(middle, "=") {
			return
		}
		if _, err := parse("postgres://ann:" + password + "@db.test:5433/state"); err != nil && strings.Contains(err.Error(), secret) {
			t.Errorf("the error shows the password: %v", err)
		}
	})
}
