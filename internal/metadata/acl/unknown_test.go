package acl

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func ofUnknownPattern(text string) ACL {
	a := parse(text)
	a.Resource.Pattern = "UNKNOWN(9)"
	return a
}

func TestPlansAroundWhatCannotBeCopiedOrReliedOn(t *testing.T) {
	for name, c := range map[string]planCase{
		"an unknown operation is skipped, and a revoked DENY goes": {
			source: []string{"ALLOW app UNKNOWN(99) orders"}, before: purposes{"DENY app READ orders": asCopy}, skipped: 1,
		},
		"an unknown DENY holds back only the grants that it limits": {
			source: []string{"DENY app UNKNOWN(99) GROUP:g", "ALLOW app ALL GROUP:g*", "ALLOW app READ GROUP:g", "ALLOW other ALL GROUP:g", "ALLOW app ALL GROUP:h"},
			before: purposes{"ALLOW app ALL GROUP:g*": asCopy},
			want:   purposes{"ALLOW app READ GROUP:g": asCopy, "ALLOW other ALL GROUP:g": asCopy, "ALLOW app ALL GROUP:h": asCopy}, skipped: 2,
		},
		"a DENY made by hand frees the grant": {
			source: []string{"DENY app TWO_PHASE_COMMIT GROUP:g", "ALLOW app ALL GROUP:g"}, own: []string{"DENY app TWO_PHASE_COMMIT GROUP:g"},
			want: purposes{"ALLOW app ALL GROUP:g": asCopy},
		},
		"an unknown permission may be a DENY": {source: []string{"UNKNOWN(9) * READ orders", "ALLOW app READ orders"}, skipped: 2},
		"an unknown pattern may cover any name": {
			source: []string{"ALLOW app READ orders", "ALLOW app READ GROUP:g"}, want: purposes{"ALLOW app READ GROUP:g": asCopy}, skipped: 2,
			change: func(f *Facts) { f.Source[ofUnknownPattern("DENY app READ x")] = true },
		},
		"a DENY that the filter leaves out is named if it limits a copy": {
			source: []string{"ALLOW app READ *"}, want: purposes{"ALLOW app READ *": asCopy}, skipped: 1,
			change: func(f *Facts) {
				f.LeftOut = setOf("DENY app READ secret", "DENY other READ secret", "ALLOW app READ secret")
			},
		},
		"an unclear grant on the destination": {
			source: []string{"ALLOW app WRITE orders"}, want: writer, detected: "User:other WRITE",
			change: func(f *Facts) { f.Destination[ofUnknownPattern("ALLOW other WRITE x")] = true },
		},
		"guards stay where some principals pass them": {
			source: []string{"ALLOW app WRITE orders"}, want: writer, detected: "IAM", change: func(f *Facts) { f.Bypass = "IAM" },
		},
		"a mirror that logs in by IAM is not told to name its principal": {
			source: []string{"ALLOW app WRITE orders"}, want: purposes{"ALLOW app WRITE orders": asCopy}, detected: "use IAM policies",
			change: func(f *Facts) { withoutOwnGrant(f); f.Principal = iamPrincipal },
		},
		"a mirror that does not log in": {
			source: []string{"ALLOW app WRITE orders"}, own: []string{"ALLOW ANONYMOUS ALL orders"}, want: writer, detected: "does not log in",
			change: func(f *Facts) { withoutOwnGrant(f); f.Principal = anonymousPrincipal },
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := Make(c.facts())
			if want := c.want.owned(); !maps.Equal(plan.Owned, want) || len(plan.Skipped) != c.skipped {
				t.Errorf("got %v, skipping %v\nwant %v, skipping %d", plan.Owned, plan.Skipped, want, c.skipped)
			}
			if got := plan.Protections["orders"]; got.Enforced != (c.detected == "") || !strings.Contains(got.Reason, c.detected) {
				t.Errorf("the protection is %+v, want the reason %q", got, c.detected)
			}
		})
	}
}

func TestAShutOutThatLeavesAWayInIsNotComplete(t *testing.T) {
	for name, c := range map[string]struct {
		more     ACL
		spared   string
		complete bool
	}{
		"a spared login":              {parse("ALLOW mirror WRITE orders"), "User:mirror", true},
		"a spared lack of a login":    {parse("ALLOW ANONYMOUS WRITE orders"), anonymousPrincipal, false},
		"an unknown pattern":          {ofUnknownPattern("ALLOW other WRITE x"), "User:mirror", false},
		"an unknown pattern to read":  {ofUnknownPattern("ALLOW other READ x"), "User:mirror", true},
		"an unknown permission":       {parse("UNKNOWN(9) other ALL ord*"), "User:mirror", false},
		"the same on some other name": {parse("UNKNOWN(9) other ALL x"), "User:mirror", true},
	} {
		existing := setOf("ALLOW app WRITE orders")
		existing[c.more] = true
		if principals, complete := NewWriters(existing).Of("orders", c.spared); complete != c.complete || !slices.Equal(principals, []string{"User:app"}) {
			t.Errorf("%s: got %q, complete: %t", name, principals, complete)
		}
	}
}

func TestRecordsOfACLsThatWereNeverMadeAreDropped(t *testing.T) {
	fake := kfake.MustCluster(kfake.NumBrokers(1))
	defer fake.Close()
	fake.ControlKey(kmsg.DeleteACLs.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		reply := request.ResponseKind().(*kmsg.DeleteACLsResponse)
		reply.Results = []kmsg.DeleteACLsResponseResult{{ErrorCode: kerr.UnsupportedVersion.Code}}
		return reply, nil, true
	})
	client, err := cluster.Dial(cluster.Destination, []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, records := t.Context(), ledger.Open(coordinator.NewMemoryStore(), "west").Book("dr").ACLs
	unmakeable := parse("DENY app UNKNOWN orders")
	record := ledger.ACLs{Resource: unmakeable.Resource, Entries: []ledger.OwnedACL{{Access: unmakeable.Access, Purpose: ledger.Purpose{Guard: true}}}}
	if _, err := records.Set(ctx, ledger.ResourceName(record.Resource), record); err != nil {
		t.Fatal(err)
	}
	if err := AdoptGuards(ctx, records, "orders", []string{"User:app"}); err != nil {
		t.Fatal(err)
	}
	keeper := Keeper{Client: client, Records: records, MayWrite: func() error { return nil }}
	before, err := keeper.Load(ctx)
	if err == nil {
		_, err = keeper.Move(ctx, before, Owned{}, Set{})
	}
	if left, _ := records.List(ctx); err != nil || len(left) > 0 {
		t.Errorf("got %v, and the records %v", err, left)
	}
}
