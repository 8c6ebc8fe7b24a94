package setting

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// site is a cluster with one entity, "e".
type site struct {
	id      string
	values  Values
	records ledger.Table[ledger.Copies]
	// answer, if set, is asked before each request is carried out.
	answer func([]Change) error
}

func newSite(id string, values Values) *site {
	return &site{id: id, values: maps.Collect(maps.All(values)), records: ledger.Open(coordinator.NewMemoryStore(), id).Quotas()}
}

// round is one round of the mirror that is named after its source.
func round(t *testing.T, from, to *site) Outcome {
	t.Helper()
	keeper := Keeper{Mirror: from.id, Records: to.records, MayWrite: func() error { return nil }, Describe: func(e string) string { return e }}
	keeper.Alter = func(_ context.Context, _ string, changes []Change) error {
		if to.answer != nil {
			if err := to.answer(changes); err != nil {
				return err
			}
		}
		for _, change := range changes {
			if to.values[change.Key] = change.Value; change.Remove {
				delete(to.values, change.Key)
			}
		}
		return nil
	}
	origins := make(Origins)
	rows, listErr := from.records.List(t.Context())
	_, loadErr := keeper.Load(t.Context())
	if err := errors.Join(listErr, loadErr, origins.Add(rows)); err != nil {
		t.Fatal(err)
	}
	wanted := map[string]map[string]Wanted{"e": origins.Trace("e", from.values, from.id, to.id)}
	return keeper.Move(t.Context(), wanted, map[string]Values{"e": maps.Clone(to.values)})
}

func (s *site) expect(t *testing.T, want Values) {
	t.Helper()
	if !maps.Equal(s.values, want) {
		t.Errorf("%s has %v, want %v", s.id, s.values, want)
	}
}

func TestOnlyOurOwnValuesAreChangedAndRemoved(t *testing.T) {
	a, b := newSite("a", Values{"ours": "1", "theirs": "1", "same": "1", "taken": "1"}), newSite("b", Values{"theirs": "2", "same": "1", "other": "1"})
	if got := round(t, a, b); got.Changes != 2 || len(got.Skipped) != 1 || got.Skipped[0].Subject != "theirs of e" {
		t.Errorf("got %+v", got)
	}
	a.values["ours"], b.values["taken"] = "3", "9"
	if got := round(t, a, b); got.Changes != 1 || len(got.Skipped) != 2 {
		t.Errorf("got %+v", got)
	}
	if got := round(t, a, b); got.Changes != 0 {
		t.Errorf("a round with nothing new gives %+v", got)
	}
	b.expect(t, Values{"ours": "3", "theirs": "2", "same": "1", "other": "1", "taken": "9"})
	clear(a.values)
	round(t, a, b)
	b.expect(t, Values{"theirs": "2", "same": "1", "other": "1", "taken": "9"})
	if rows, err := b.records.List(t.Context()); len(rows) > 0 || err != nil {
		t.Errorf("records are left: %v, %v", rows, err)
	}
}

func TestTwoSourcesDoNotFight(t *testing.T) {
	a, b, hub := newSite("a", Values{"k": "1"}), newSite("b", Values{"k": "2"}), newSite("hub", nil)
	round(t, a, hub)
	for range 2 {
		if got := round(t, b, hub); got.Changes > 0 || len(got.Skipped) != 1 || !strings.Contains(got.Skipped[0].Reason, "mirror a has set it") {
			t.Errorf("got %+v", got)
		}
		round(t, a, hub)
	}
	hub.expect(t, Values{"k": "1"})
	clear(a.values)
	for range 2 {
		round(t, a, hub)
		round(t, b, hub)
	}
	hub.expect(t, Values{"k": "2"})
}

func TestAValueGoesRoundARingOnceAndCanBeRemoved(t *testing.T) {
	for _, ids := range []string{"ab", "abc"} {
		var ring []*site
		for _, id := range ids {
			ring = append(ring, newSite(string(id), nil))
		}
		// The mirror back into the first cluster runs first, while the others still have the old value.
		settle := func(want Values) {
			for range ring {
				for i := len(ring) - 1; i >= 0; i-- {
					round(t, ring[i], ring[(i+1)%len(ring)])
				}
			}
			for _, s := range ring {
				s.expect(t, want)
			}
		}
		for _, values := range []Values{{"k": "1"}, {"k": "2"}, {}} {
			ring[0].values = maps.Clone(values)
			settle(values)
		}
	}
}

func TestAWriteWhoseReplyIsLostStillCountsAsOurs(t *testing.T) {
	a, b := newSite("a", Values{"k": "1"}), newSite("b", nil)
	b.answer = func([]Change) error { return kerr.RequestTimedOut }
	if got := round(t, a, b); !errors.Is(got.Err, kerr.RequestTimedOut) {
		t.Errorf("got %+v", got)
	}
	a.values["k"] = "2"
	round(t, a, b)
	b.values["k"], b.answer = "1", nil
	round(t, a, b)
	b.expect(t, Values{"k": "2"})
}

func TestARefusedKeyHoldsUpNoOther(t *testing.T) {
	a, b := newSite("a", Values{"bad": "1", "good": "1"}), newSite("b", nil)
	b.answer = func(changes []Change) error {
		if changes[0].Key == "bad" {
			return kerr.InvalidConfig
		}
		return nil
	}
	if got := round(t, a, b); got.Err != nil || len(got.Skipped) != 1 || got.Skipped[0].Subject != "bad of e" {
		t.Errorf("got %+v", got)
	}
	b.expect(t, Values{"good": "1"})
	b.answer = func([]Change) error { return kerr.GroupAuthorizationFailed }
	if got := round(t, a, b); got.Err != nil || !reflect.DeepEqual(got.Denied, []string{"e"}) {
		t.Errorf("got %+v", got)
	}
}
