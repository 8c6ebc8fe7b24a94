package quota

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// FuzzEntity checks that no name, from a broker or a principal, can pass for another entity or for the default one.
func FuzzEntity(f *testing.F) {
	f.Add("CN=mirror,O=shop", "<default>")
	f.Add("mirror/host@EXAMPLE.COM", "a,user=b%")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, name, id string) {
		for _, parts := range [][]part{{{user, &name}}, {{clientID, &id}}, {{clientID, &id}, {user, &name}}, {{clientID, nil}, {user, &name}}} {
			entity := entityOf(parts...)
			if !reflect.DeepEqual(entity.parts(), parts) {
				t.Errorf("%q does not give back its parts", string(entity))
			}
			if !entity.WouldBind(Client{User: name, ClientID: id}, "rate", nil) {
				t.Errorf("%q does not bind its own client", string(entity))
			}
			if entity.WouldBind(Client{User: name + "x", ClientID: id + "x"}, "rate", nil) {
				t.Errorf("%q binds another client", string(entity))
			}
		}
		if users := Users("User:"+name, true); !slices.Contains(users, name) || len(users) > 4 {
			t.Errorf("the principal's users are %q", users)
		}
		// What is read from a stored key can be spelt again.
		if once := entityOf(Entity(name).parts()...); entityOf(once.parts()...) != once || strings.Count(string(once), ",") != strings.Count(name, ",") {
			t.Errorf("the stored entity %q is spelt %q", name, string(once))
		}
	})
}
