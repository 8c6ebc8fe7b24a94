package quota

import (
	"reflect"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/metadata/setting"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
)

// byPrecedence is Kafka's order for user m with client ID c, from the weakest.
var byPrecedence = []Entity{
	"client-id=<default>", "client-id=c", "user=<default>", "client-id=<default>,user=<default>",
	"client-id=c,user=<default>", "user=m", "client-id=<default>,user=m", "client-id=c,user=m",
}

func TestAQuotaBindsUnlessAStrongerOneOfItsKindIsThere(t *testing.T) {
	mirror := Client{User: "m", ClientID: "c"}
	for i, copied := range byPrecedence {
		for j, there := range byPrecedence {
			present := map[string]setting.Values{string(there): {"rate": "1"}}
			if got := copied.WouldBind(mirror, "rate", present); got != (j <= i) {
				t.Errorf("%s beside %s binds: %v", copied, there, got)
			}
			if !copied.WouldBind(mirror, "percentage", present) {
				t.Errorf("%s shields from %s, although it is of another kind", there, copied)
			}
		}
	}
	for _, other := range []Entity{"user=x", "client-id=x", "client-id=x,user=m", "client-id=c,user=x", "client-id=x,user=<default>", "user=%3Cdefault%3E"} {
		if other.WouldBind(mirror, "rate", nil) {
			t.Errorf("%s binds", other)
		}
	}
}

func TestAnyUserMayBeAnUnknownOne(t *testing.T) {
	unknown := Client{User: Users("an unknown principal", true)[0], ClientID: "c"}
	present := map[string]setting.Values{"client-id=c,user=x": {"rate": "1"}}
	for entity, want := range map[Entity]bool{"user=x": true, "user=<default>": true, "client-id=other,user=x": false, "client-id=other": false} {
		if got := entity.WouldBind(unknown, "rate", present); got != want {
			t.Errorf("%s binds: %v", entity, got)
		}
	}
}

func TestAGuessedPrincipalMayBeShortened(t *testing.T) {
	for _, principal := range []string{"User:CN=Mirror,O=shop", "User:O=shop,CN=mirror", "User:mirror/host@REALM", "User:mirror@REALM"} {
		if got := Users(principal, true); !slices.Contains(got, "mirror") || !slices.Contains(got, principal[5:]) || len(Users(principal, false)) != 1 {
			t.Errorf("%s gives %q", principal, got)
		}
	}
}

func TestAnEntityKeepsItsNames(t *testing.T) {
	parts := []part{{clientID, new("<default>")}, {user, new("CN=a,user=b %")}}
	if got := entityOf(parts[1], parts[0]).parts(); !reflect.DeepEqual(got, parts) {
		t.Errorf("got %v", got)
	}
	patterns, _ := pattern.Compile([]string{"alice", "<default>"})
	for entity, want := range map[Entity]bool{"user=alice": true, "client-id=app,user=alice": true, "client-id=<default>": true, "user=alice2": false} {
		if entity.SelectedBy(patterns) != want {
			t.Errorf("%s is selected: %v", entity, !want)
		}
	}
}
