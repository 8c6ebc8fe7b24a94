package schema

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestWhatBecomesOfASubject(t *testing.T) {
	include, _ := pattern.Compile([]string{".*"})
	topic := func(state lifecycle.State) ledger.Row[ledger.Topic] {
		return ledger.Row[ledger.Topic]{Value: ledger.Topic{State: state}}
	}
	s := Scope{
		Mirror: "dr", SourceClusterID: "a", DestinationClusterID: "b", Include: include,
		Topics: map[string]ledger.Row[ledger.Topic]{"kept": topic(lifecycle.Mirroring), "a.paused": topic(lifecycle.Paused), "a.stopped": topic(lifecycle.Stopped)},
		Keys:   map[cluster.SourceTopic]cluster.DestinationTopic{"old": "kept", "paused": "a.paused", "stopped": "a.stopped"},
		Foresee: func(topic cluster.SourceTopic) cluster.DestinationTopic {
			return cluster.DestinationTopic("a." + topic)
		},
		Claims: map[string]ledger.Row[ledger.Claim]{"a.theirs": {Value: ledger.Claim{Mirror: "other"}}},
		Upstream: map[string]ledger.Row[ledger.Subject]{
			"echo":      {Value: ledger.Subject{SourceName: "echo", Held: true, Via: []string{"b", "c"}}},
			"chained":   {Value: ledger.Subject{SourceName: "chained", Held: true, Via: []string{"c"}}},
			"b.x-value": {Value: ledger.Subject{SourceName: "x-value", Topic: "b.x", Via: []string{"b"}}},
			"b.y-value": {Value: ledger.Subject{SourceName: "y-value", Via: []string{"b"}}},
		},
	}
	for subject, want := range map[string]course{
		"old-key": {name: "kept-key"}, ":.ctx:old-value": {name: ":.ctx:kept-value"}, "new-value": {name: "a.new-value"}, "com.Record": {name: "com.Record"},
		"not a topic-value": {name: "not a topic-value"}, "paused-value": {name: "a.paused-value", standing: paused},
		"stopped-value": {name: "a.stopped-value", standing: left}, "theirs-value": {name: "a.theirs-value", standing: left},
		"echo": {name: "echo", standing: left}, "chained": {name: "chained"}, "b.x-value": {name: "x-value", standing: left}, "b.y-value": {name: "y-value"},
	} {
		if got := s.courseOf(subject); got.name != want.name || got.standing != want.standing || got.err != nil {
			t.Errorf("%s gives %+v, want %+v", subject, got, want)
		}
	}
	for _, subject := range []string{"", ".", "..", ":.ctx:", ":.ctx", "__GLOBAL"} {
		if s.courseOf(subject).err == nil {
			t.Errorf("a request would be sent for the subject %q", subject)
		}
	}
	s.Foresee = func(cluster.SourceTopic) cluster.DestinationTopic { return "kept" }
	if got := s.courses(Catalog{"kept-key": nil, "old-key": nil, "x-value": nil, "y-value": nil}, nil); got["kept-key"].source != "old-key" || got["kept-value"].err == nil {
		t.Errorf("rivals for a name give %+v", got)
	}
}

func TestASubjectWithANewerVersionOfItsOwnGetsNoOlderOne(t *testing.T) {
	version := func(number, id int) Version { return Version{Place: Place{"s", number}, ID: id} }
	destination := Catalog{"s": {1: version(1, 1), 3: version(3, 9)}}
	with := comparison{destination: destination, byID: destination.byID(), same: func(a, b Version) (bool, error) { return speltAlike(a, b), nil }}
	if d := with.compare("s", []Version{version(1, 1), version(2, 2)}, ledger.Subject{}); !d.diverged || len(d.missing) > 0 {
		t.Errorf("got %+v", d)
	}
	if d := with.compare("s", []Version{version(1, 1)}, ledger.Subject{}); d.clashes != nil || len(d.kept) != 1 || len(d.vanished) > 0 {
		t.Errorf("a version that the mirror did not import gives %+v", d)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := Dial(cluster.Source, []sr.ClientOpt{sr.URLs(server.URL)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestAListingTakesEveryPageAndAnyType(t *testing.T) {
	for name, pageOf := range map[string]func(offset int) (from, to int){
		"a limit":   func(offset int) (int, int) { return offset, min(offset+2, 5) },
		"no paging": func(int) (int, int) { return 0, 5 },
	} {
		catalog, err := serve(t, func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Path != "/schemas" {
				http.NotFound(w, request)
				return
			}
			offset, _ := strconv.Atoi(request.URL.Query().Get("offset"))
			page := []json.RawMessage{}
			for i, to := pageOf(offset); i < to; i++ {
				page = append(page, fmt.Appendf(nil, `{"subject":"s","version":%d,"id":7,"schemaType":"NEW","ruleSet":{"newRules":[]}}`, i+1))
			}
			_ = json.NewEncoder(w).Encode(page)
		}).Catalog(t.Context())
		if last := catalog["s"][5]; err != nil || len(catalog["s"]) != 5 || last.Deleted || string(last.RuleSet) != `{"newRules":[]}` {
			t.Errorf("%s: got %v, %v", name, catalog, err)
		}
	}
}

func TestAClientIsBoundedAndQuotesNoProxy(t *testing.T) {
	var requests atomic.Int32
	client := serve(t, func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		switch request.URL.Path {
		case "/mode/moved":
			http.Redirect(w, request, "/mode/secret", http.StatusFound)
		case "/mode/proxy":
			http.Error(w, "secret", http.StatusBadGateway)
		default:
			_, _ = io.WriteString(w, "garbage")
		}
	})
	for _, subject := range []string{"moved", "proxy"} {
		if _, err := client.mode(t.Context(), subject); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", subject, err)
		}
	}
	for range 10 {
		_, _ = client.mode(t.Context(), "garbage")
	}
	if got := requests.Load(); got != 2+silenceLimit {
		t.Errorf("the registry has got %d requests", got)
	}
	var read atomic.Int64
	read.Store(maxBytes - 2)
	if _, err := io.ReadAll(boundedBody{io.NopCloser(strings.NewReader("abc")), &read}); err == nil {
		t.Error("a reply may pass the limit")
	}
}
