package schema

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/testing/allocation"
)

// FuzzSubject checks that a subject's parts add up to it, and that a request for it reaches that subject alone.
func FuzzSubject(f *testing.F) {
	for _, seed := range []string{"orders-value", ":.shop:orders-key", ":.:a", ":.shop", ":.shop:", "../a?b#c", "..", "-key"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, subject string) {
		context, name := splitContext(subject)
		if context+name != subject && (context != "" || ":.:"+name != subject) {
			t.Errorf("it is split into %q and %q", context, name)
		}
		if same, topic, suffix := TopicOf(subject); same != context || suffix != "" && topic+suffix != name || suffix == "" && topic != "" {
			t.Errorf("it is split into %q, %q and %q", same, topic, suffix)
		}
		if !addressable(subject) {
			return
		}
		for _, request := range []string{subjectPath(subject), settingPath("mode", subject)} {
			parsed, err := url.Parse("http://registry.test" + request)
			if err != nil {
				t.Fatal(err)
			}
			segments := strings.Split(path.Clean(parsed.EscapedPath()), "/")
			if reached, _ := url.PathUnescape(segments[len(segments)-1]); len(segments) != 3 || reached != subject {
				t.Errorf("the request goes to %s", parsed)
			}
		}
	})
}

// cannedRegistry answers every listing with the same page, in process.
type cannedRegistry struct {
	status int
	page   []byte
}

func (c cannedRegistry) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Path == "/contexts" {
		c = cannedRegistry{http.StatusOK, []byte(`["."]`)}
	}
	return &http.Response{StatusCode: c.status, Body: io.NopCloser(bytes.NewReader(c.page)), Request: request}, nil
}

// FuzzRegistryReply checks that a listing ends, and has just the versions that the reply has.
func FuzzRegistryReply(f *testing.F) {
	f.Add(true, []byte(`[{"subject":"a-value","version":1,"id":7,"schema":"{\"type\": \"int\"}","references":[{"name":"b","subject":":.c:b","version":2}],"ruleSet":{}}]`))
	f.Add(false, []byte(`{"error_code":50001,"message":"no store"}`))
	f.Fuzz(func(t *testing.T, succeeds bool, page []byte) {
		registry := cannedRegistry{http.StatusInternalServerError, page}
		if succeeds {
			registry.status = http.StatusOK
		}
		client, err := Dial(cluster.Source, []sr.ClientOpt{sr.URLs("http://registry.test"), sr.HTTPClient(&http.Client{Transport: registry})})
		if err != nil {
			t.Fatal(err)
		}
		var catalog Catalog
		allocation.Bounded(t, 4*len(page), func() { catalog, err = client.Catalog(t.Context()) })
		var sent []Version
		if readable := succeeds && json.Unmarshal(page, &sent) == nil; readable != (err == nil) {
			t.Fatalf("the reply is a listing: %t, and gives %v", readable, err)
		}
		if err != nil {
			if !succeeds && len(err.Error()) > 2000 {
				t.Errorf("the error has %d bytes", len(err.Error()))
			}
			return
		}
		places := make(map[Place]bool)
		for _, version := range sent {
			if places[version.Place] {
				continue
			}
			places[version.Place] = true
			got := catalog[version.Subject][version.Version]
			var indented bytes.Buffer
			if json.Indent(&indented, []byte(version.Schema), "", "") == nil {
				version.Schema = indented.String()
			}
			if got.ID != version.ID || got.Deleted || !speltAlike(got, version) {
				t.Errorf("%+v is listed as %+v", version, got)
			}
		}
		listed := 0
		for _, versions := range catalog {
			listed += len(versions)
		}
		if listed != len(places) {
			t.Errorf("%d versions are listed as %d", len(places), listed)
		}
	})
}

// FuzzRegistryURL checks that the password is neither in an error nor in the URLs, which are stored.
func FuzzRegistryURL(f *testing.F) {
	const secret = "Kq7secret"
	for _, seed := range []string{"", "/", "?", "#", "@", "%", "@a/"} {
		f.Add("12", seed)
	}
	f.Fuzz(func(t *testing.T, before, middle string) {
		if strings.Contains(before+middle, secret) {
			return
		}
		client, err := Dial(cluster.Source, []sr.ClientOpt{sr.URLs("https://ann:" + before + middle + secret + "@registry.test/path")})
		if err != nil && strings.Contains(err.Error(), secret) || err == nil && strings.Contains(client.URLs[0], secret) {
			t.Errorf("the password shows in %+v or %v", client, err)
		}
	})
}
