package statetopic

import (
	"crypto/rand"
	"testing"
)

func TestOnlyAMirrorsOwnRandomKeysAreDisposable(t *testing.T) {
	for key, want := range map[string]bool{
		"c/mirrors/dr/hosts/" + rand.Text(): true, "c/mirrors/dr/reports/" + rand.Text() + "/12": true,
		"c/history/dr/01798181433504000000-0000-" + rand.Text()[:6]: true,
		"app/history/order-1": false, "app/mirrors/dr/hosts/leader": false, "c/mirrors/dr/topics/" + rand.Text(): false,
	} {
		if Disposable(key) != want {
			t.Errorf("%s: want %t", key, want)
		}
	}
}
