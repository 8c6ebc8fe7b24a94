package acl

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// superKeeper logs in to an empty cluster as a super user.
func superKeeper(t *testing.T) (*kfake.Cluster, *Keeper) {
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "mirror", "secret"))
	t.Cleanup(fake.Close)
	login := kgo.SASL(saslplain.Auth{User: "mirror", Pass: "secret"}.AsMechanism())
	client, err := cluster.Dial(cluster.Destination, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...), login})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	records := ledger.Open(coordinator.NewMemoryStore(), "west").Book("dr").ACLs
	return fake, &Keeper{Client: client, Records: records, MayWrite: func() error { return nil }}
}

func ownedAndListed(t *testing.T, k *Keeper) (Owned, Set) {
	owned, err := k.Load(t.Context())
	listed, listErr := List(t.Context(), k.Client)
	if err != nil || listErr != nil {
		t.Fatal(err, listErr)
	}
	return owned, listed
}

func TestAGuardComesBeforeItsGrantAndGoesAfterIt(t *testing.T) {
	fake, keeper := superKeeper(t)
	steps := make(chan string, 10)
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch request := request.(type) {
		case *kmsg.CreateACLsRequest:
			steps <- "+" + request.Creations[0].PermissionType.String()
		case *kmsg.DeleteACLsRequest:
			steps <- "-" + request.Filters[0].PermissionType.String()
		}
		return nil, nil, false
	})
	for _, want := range []Owned{writer.owned(), {}} {
		before, listed := ownedAndListed(t, keeper)
		if changes, err := keeper.Move(t.Context(), before, want, listed); changes != 2 || err != nil {
			t.Fatal(changes, err)
		}
		if owned, listed := ownedAndListed(t, keeper); !maps.Equal(owned, want) || len(listed) != len(want) {
			t.Errorf("recorded %v and listed %v, want %v", owned, listed, want)
		}
	}
	if got := []string{<-steps, <-steps, <-steps, <-steps}; !slices.Equal(got, []string{"+DENY", "+ALLOW", "-ALLOW", "-DENY"}) {
		t.Errorf("the steps were %v", got)
	}
}

func TestTheCanaryFindsASuperUserAndIsNotMadeInARehearsal(t *testing.T) {
	_, keeper := superKeeper(t)
	for _, c := range []struct {
		rehearsing bool
		want       Privilege
		err        error
	}{{true, OpenCluster, ErrPrivilegeUnknown}, {false, SuperUser, nil}, {true, SuperUser, nil}} {
		facts := Facts{Principal: "User:mirror"}
		facts.Owned, facts.Destination = ownedAndListed(t, keeper)
		keeper.Client.Rehearsing = c.rehearsing
		err := keeper.FindPrivilege(t.Context(), &facts)
		if owned, listed := ownedAndListed(t, keeper); !errors.Is(err, c.err) || facts.Privilege != c.want || facts.Bypass != "" ||
			listed[Canary] != (c.err == nil) || owned[Canary].Guard != listed[Canary] {
			t.Errorf("%+v: got %+v and %v, with %v listed", c, facts, err, listed)
		}
	}
}

func TestTopicsAreSortedByWhatTheirGuardsNeed(t *testing.T) {
	row := func(state lifecycle.State, ready bool, partitions int32) ledger.Row[ledger.Topic] {
		return ledger.Row[ledger.Topic]{Version: 1, Value: ledger.Topic{State: state, Ready: ready, Partitions: partitions}}
	}
	var facts Facts
	facts.SetTopics(ledger.Snapshot{Topics: map[string]ledger.Row[ledger.Topic]{
		"paused": row(lifecycle.Paused, true, 0), "unaligned": row(lifecycle.Mirroring, true, 1), "new": row(lifecycle.Mirroring, false, 1),
		"stopping": row(lifecycle.Stopping, true, 1), "damaged": {Version: 1, Err: errors.New("unreadable")},
	}})
	got := [][]string{facts.Guarded, facts.Unreadable, facts.Unready, facts.Ended}
	if !slices.EqualFunc(got, [][]string{{"paused", "unaligned"}, {"unaligned"}, {"new"}, {"damaged", "stopping"}}, slices.Equal) {
		t.Errorf("got %v", got)
	}
}

func TestAPromotionsDenialsAreNotPassedOn(t *testing.T) {
	filter, err := NewFilter([]string{"topic"}, nil)
	facts, guard := Facts{Filter: filter}, ShutOut("orders", []string{"User:app"})[0]
	facts.SetSource(setOf("DENY app WRITE orders", "ALLOW app WRITE *", "ALLOW app READ GROUP:g"), Others{Guards: Set{guard: true}}, Names{})
	if err != nil || !maps.Equal(facts.Source, setOf("ALLOW app WRITE *")) || !maps.Equal(facts.LeftOut, setOf("ALLOW app READ GROUP:g")) {
		t.Errorf("selected %v and left out %v: %v", facts.Source, facts.LeftOut, err)
	}
}
