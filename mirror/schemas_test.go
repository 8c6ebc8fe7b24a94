package mirror_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/registrytest"
	"github.com/clustermirror/clustermirror/mirror"
)

var avro = registrytest.Record

// estate is a cluster with its schema registry.
type estate struct {
	t *testing.T
	*mirrortest.Site
	*registrytest.Registry
}

func newEstate(t *testing.T, topics ...string) estate {
	e := estate{t, mirrortest.FakeSite(t), registrytest.New(t)}
	for _, topic := range topics {
		e.CreateFilled(topic, 1, 3)
	}
	return e
}

func (e estate) optionsTo(to estate, more ...mirror.Option) []mirror.Option {
	return append([]mirror.Option{
		mirror.WithTopics(".*"), mirror.WithMetadataRefreshInterval(100 * time.Millisecond),
		mirror.WithSourceRegistry(sr.URLs(e.URL)), mirror.WithDestinationRegistry(sr.URLs(to.URL)),
	}, more...)
}

func (e estate) mirrorTo(to estate, name string, more ...mirror.Option) *mirrortest.Host {
	return mirrortest.Start(e.t, name, e.Site, to.Site, e.optionsTo(to, more...)...)
}

func (e estate) admin(options ...mirror.AdminOption) *mirror.Admin {
	admin, err := mirror.NewAdmin(e.Cluster(), options...)
	mirrortest.Must(e.t, "make an admin", err)
	e.t.Cleanup(admin.Close)
	return admin
}

// stop gives the risks and warnings that concern schemas.
func (e estate) stop(admin *mirror.Admin, name string, options ...mirror.ActionOption) (risks, warnings string) {
	e.t.Helper()
	report, err := admin.Stop(e.t.Context(), name, options...)
	mirrortest.Must(e.t, "stop", err)
	for _, risk := range report.Risks {
		if strings.Contains(risk.Problem, "schema") || strings.Contains(risk.Problem, "IMPORT") {
			risks += risk.Problem
		}
	}
	return risks, strings.Join(report.Warnings, "\n")
}

func (e estate) assertModes(want sr.Mode, subjects ...string) {
	e.t.Helper()
	for _, subject := range subjects {
		if got := e.Mode(subject); got != want {
			e.t.Errorf("subject %q is in mode %v, want %v", subject, got, want)
		}
	}
}

func (e estate) setLevel(subject string, level sr.CompatibilityLevel) {
	mirrortest.Must(e.t, "set a level", e.Registry.Client.SetCompatibility(e.t.Context(), sr.SetCompatibility{Level: level}, subject)[0].Err)
}

// awaitLevel takes 0 for a subject that has no level of its own.
func (e estate) awaitLevel(subject string, want sr.CompatibilityLevel) {
	e.t.Helper()
	mirrortest.Eventually(e.t, "a level", func() error {
		if got := e.Registry.Client.Compatibility(e.t.Context(), subject)[0]; got.Level != want {
			return fmt.Errorf("%s has %+v, want %v", subject, got, want)
		}
		return nil
	})
}

func (e estate) deleteVersion(subject string, version int, how ...sr.DeleteHow) {
	for _, how := range how {
		mirrortest.Must(e.t, "delete a version", e.Registry.Client.DeleteSchema(e.t.Context(), subject, version, how))
	}
}

func referTo(name, subject string) sr.SchemaReference {
	return sr.SchemaReference{Name: name, Subject: subject, Version: 1}
}

func TestSchemasFollowWithTheirIDs(t *testing.T) {
	t.Parallel()
	a, b := newEstate(t, "orders"), newEstate(t)
	a.Register("left-out", avro("Other", "x"))
	a.Register("z/address", avro("Address", "street"))
	a.Register("orders-value", avro("Order", "first"))
	a.Register("orders-value", avro("Order", "second", referTo("Address", "z/address")))
	a.Register("orders-key", sr.Schema{Type: sr.TypeProtobuf, Schema: "syntax = \"proto3\";\n\nmessage Key {\n  string id = 1;\n}\n"})
	a.Register(":.shop:orders-value", sr.Schema{Type: sr.TypeJSON, Schema: `{"type":"object"}`})
	a.deleteVersion("orders-value", 1, sr.SoftDelete)
	a.setLevel("orders-value", sr.CompatFull)
	a.setLevel("orders-key", sr.CompatNone)
	b.setLevel("orders-key", sr.CompatForward)
	options := []mirror.Option{mirror.WithSchemas(".*orders-.*"), mirror.WithDestructiveSyncDelay(time.Hour)}

	m, err := mirror.New("dr", a.Cluster(), b.Cluster(), a.optionsTo(b, options...)...)
	mirrortest.Must(t, "make the mirror", err)
	if found, err := m.Check(t.Context()); err != nil || !found.OK() || b.Writes() > 0 {
		t.Errorf("the check gives %+v, %v, and has made %d writes", found, err, b.Writes())
	}
	host := a.mirrorTo(b, "dr", options...)
	b.Await("orders-value", "1=3-deleted 2=4(z/address@1)")
	host.AwaitSkipped(mirror.SyncSchemas, "subject orders-key", "FORWARD in the destination's registry and NONE")
	for subject, want := range map[string]string{"z/address": "1=2", "orders-key": "1=5", ":.shop:orders-value": a.Describe(":.shop:orders-value"), "left-out": ""} {
		b.Assert(subject, want)
	}
	for id := 2; id <= 5; id++ {
		want, _ := a.Registry.Client.SchemaByID(t.Context(), id)
		if got, err := b.Registry.Client.SchemaByID(t.Context(), id); err != nil || got.Schema != want.Schema || got.Type != want.Type {
			t.Errorf("ID %d gives %+v, %v, want %+v", id, got, err, want)
		}
	}
	b.awaitLevel("orders-value", sr.CompatFull)
	if _, err := b.TryRegister("orders-value", avro("Order", "foreign")); err == nil {
		t.Error("an application can add to a subject that follows")
	}
	b.assertModes(sr.ModeReadWrite, "", "left-out")
	host.AwaitRound(mirror.SyncSchemas)
	writes := b.Writes()
	if host.AwaitRound(mirror.SyncSchemas); b.Writes() != writes || a.Writes() > 0 {
		t.Errorf("with nothing new the destination got %d writes, and the source has got %d", b.Writes()-writes, a.Writes())
	}

	mirrortest.Must(t, "remove a level", a.Registry.Client.ResetCompatibility(t.Context(), "orders-value")[0].Err)
	b.awaitLevel("orders-value", 0)
	a.setLevel("", sr.CompatNone)
	b.awaitLevel("orders-value", sr.CompatNone)
	b.awaitLevel("orders-key", sr.CompatForward)
	b.awaitLevel("", sr.CompatBackward)

	// What vanishes from the source waits for the delay, and even then keeps its ID.
	a.Register("orders-value", avro("Order", "third"))
	b.Await("orders-value", "1=3-deleted 2=4(z/address@1) 3=6")
	host.Stop()
	a.deleteVersion("orders-value", 3, sr.SoftDelete, sr.HardDelete)
	host = a.mirrorTo(b, "dr", options...)
	host.AwaitSkipped(mirror.SyncSchemas, "subject orders-value", "pending: the source's registry no longer has version 3")
	b.Assert("orders-value", "1=3-deleted 2=4(z/address@1) 3=6")
	host.Stop()
	a.mirrorTo(b, "dr", append(options, mirror.WithDestructiveSyncDelay(0))...)
	b.Await("orders-value", "1=3-deleted 2=4(z/address@1) 3=6-deleted")

	// A version that someone deletes on the destination comes back.
	b.deleteVersion("orders-value", 2, sr.SoftDelete)
	b.Await("orders-value", "1=3-deleted 2=4(z/address@1) 3=6-deleted")
}

func TestAClashOfIDsOverwritesNothingAndHoldsUpNoOtherSubject(t *testing.T) {
	t.Parallel()
	a, b := newEstate(t, "orders"), newEstate(t)
	a.Register("same-id", avro("A", "source"))
	a.Register("same-version", avro("B", "source"))
	a.Register("refers", avro("C", "x", referTo("B", "same-version")))
	a.Register("read-only", avro("D", "x"))
	a.Register("sound", avro("E", "x"))
	b.Register("theirs", avro("A", "destination"))
	b.Register("same-version", avro("B", "destination"))
	b.SetMode("read-only", sr.ModeReadOnly)

	m, err := mirror.New("dr", a.Cluster(), b.Cluster(), a.optionsTo(b)...)
	mirrortest.Must(t, "make the mirror", err)
	found, err := m.Check(t.Context())
	if mirrortest.Must(t, "check", err); found.OK() || b.Writes() > 0 {
		t.Errorf("the check gives %+v, and has made %d writes", found, b.Writes())
	}
	assertMentions(t, "the check", fmt.Sprint(found.Findings), "schemas true", "subject same-id: clash of IDs: version 1 has ID 1", "version 1 of subject theirs",
		"subject same-version: clash of IDs", "subject refers: version 1 refers to", "subject read-only: an operator has put it in READONLY mode")
	host := a.mirrorTo(b, "dr")
	host.AwaitSyncError(mirror.SyncSchemas, "clash of IDs")
	for subject, want := range map[string]string{"sound": "1=5", "same-id": "", "refers": "", "read-only": "", "theirs": "1=1", "same-version": "1=2"} {
		b.Assert(subject, want)
	}
	if got, err := b.Registry.Client.SchemaByID(t.Context(), 2); err != nil || !strings.Contains(got.Schema, "destination") {
		t.Errorf("ID 2 gives %+v, %v", got, err)
	}
	b.assertModes(sr.ModeReadWrite, "theirs", "same-version")
	host.AwaitCaughtUp("orders")
	risks, _ := b.stop(b.admin(), "dr", mirror.DryRun())
	assertMentions(t, "the risks", risks, "read-only, refers, same-id, same-version are not in step")

	// The remedy works.
	b.deleteVersion("theirs", 1, sr.SoftDelete, sr.HardDelete)
	b.deleteVersion("same-version", 1, sr.SoftDelete, sr.HardDelete)
	mirrortest.Must(t, "remove a mode", b.Registry.Client.ResetMode(t.Context(), "read-only")[0].Err)
	b.Await("refers", "1=3(same-version@1)")
	host.AwaitRound(mirror.SyncSchemas)
	if risks, _ = b.stop(b.admin(), "dr"); risks != "" {
		t.Errorf("the stop still says: %s", risks)
	}
}

func TestAStopMakesTheRegistryWritableWithNoSourceAndNoHost(t *testing.T) {
	t.Parallel()
	const password = "registry-password"
	a, b := newEstate(t, "orders", "payments"), newEstate(t)
	for i, subject := range []string{"orders-value", "payments-value", "shared"} {
		a.Register(subject, avro(fmt.Sprint("R", i), "first"))
	}
	b.Gate(registrytest.Require("Basic " + base64.StdEncoding.EncodeToString([]byte("mirror:"+password))))
	login := mirror.WithDestinationRegistry(sr.URLs(strings.Replace(b.URL, "//", "//mirror:"+password+"@", 1)))
	host := a.mirrorTo(b, "dr", login)
	mirrortest.Must(t, "catch up", host.WaitSynced(t.Context()))

	risks, warnings := b.stop(b.admin(login), "dr", mirror.OnTopics("orders"))
	assertMentions(t, "the warnings", warnings, "stays in IMPORT mode for payments-value, shared", "schemas were last in step at")
	a.Register("orders-value", avro("R0", "second"))
	a.Register("payments-value", avro("R1", "second"))
	b.Await("payments-value", "1=2 2=5")
	host.AwaitRound(mirror.SyncSchemas)
	b.Assert("orders-value", "1=1")
	b.assertModes(sr.ModeReadWrite, "orders-value")
	if b.assertModes(sr.ModeImport, "payments-value", "shared"); risks != "" {
		t.Errorf("the stop of one topic says: %s", risks)
	}
	store := coordinator.NewTopicStore(b.Options)
	defer store.Close()
	entries, err := store.List(t.Context(), "")
	for _, entry := range entries {
		if strings.Contains(string(entry.Value), password) {
			t.Errorf("%s holds the password", entry.Key)
		}
	}
	mirrortest.Must(t, "list the state", err)
	host.Stop()

	// Without the login, or at another registry, the topics are stopped all the same, and the report says what is missing.
	risks, _ = b.stop(b.admin(), "dr", mirror.DryRun())
	assertMentions(t, "the risks", risks, "would not become writable for payments-value, shared", "HTTP 401")
	risks, _ = b.stop(b.admin(), "dr")
	assertMentions(t, "the risks", risks, "is not writable for payments-value, shared", "schemas.destination.basic.auth.user.info")
	risks, _ = b.stop(b.admin(mirror.WithDestinationRegistry(sr.URLs(registrytest.New(t).URL))), "dr")
	assertMentions(t, "the risks", risks, "the mirror wrote to the one at ["+b.URL)
	b.assertModes(sr.ModeImport, "payments-value", "shared")
	for range 2 {
		if risks, _ = b.stop(b.admin(login), "dr"); risks != "" {
			t.Errorf("the stop says: %s", risks)
		}
	}
	if id := b.Register("shared", avro("R2", "after")); id <= 5 {
		t.Errorf("a new schema has got the ID %d", id)
	}
}

func TestSchemasFailOverAndBackUnderTheirTopicsNames(t *testing.T) {
	t.Parallel()
	a, b := newEstate(t, "orders", "people"), newEstate(t)
	a.Register("people-value", avro("Person", "name"))
	a.Register("orders-value", avro("Order", "first", referTo("Person", "people-value")))
	a.Register("planned-value", avro("Planned", "x"))
	a.Register("shared", avro("Shared", "first"))
	// The destination's operator keeps everyone else from taking IDs.
	b.SetMode("", sr.ModeReadOnly)
	forth := a.mirrorTo(b, "dr", mirror.WithTopicPrefix("east."))
	b.Await("east.orders-value", "1=2(east.people-value@1)")
	b.Await("east.planned-value", "1=3")
	mirrortest.Must(t, "catch up", forth.WaitSynced(t.Context()))
	b.Assert("orders-value", "")

	// A promotion waits for a last round.
	a.Register("shared", avro("Shared", "second"))
	report, err := b.admin().Promote(t.Context(), "dr", a.Cluster(), mirror.QuietFor(100*time.Millisecond))
	mirrortest.Must(t, "promote", err)
	assertMentions(t, "the risks", fmt.Sprint(report.Risks), "whole schema registry in READONLY mode")
	b.Assert("shared", "1=4 2=5")
	b.Register("east.orders-value", avro("Order", "second", referTo("Person", "east.people-value")))
	b.Register("shared", avro("Shared", "third"))
	writes := b.Writes()
	if forth.AwaitRound(mirror.SyncSchemas); b.Writes() != writes {
		t.Error("the sync has written after the stop")
	}

	back := b.mirrorTo(a, "dr")
	a.Await("orders-value", "1=2(people-value@1) 2=6(people-value@1)")
	a.Await("shared", "1=4 2=5 3=7")
	mirrortest.Must(t, "catch up", back.WaitSynced(t.Context()))
	a.Assert("east.orders-value", "")
	a.Assert("east.planned-value", "")
	if risks, _ := a.stop(a.admin(), "dr"); risks != "" {
		t.Errorf("the stop says: %s", risks)
	}

	_, err = b.admin().Start(t.Context(), "dr")
	mirrortest.Must(t, "start", err)
	a.Register("shared", avro("Shared", "fourth"))
	b.Await("shared", "1=4 2=5 3=7 4=8")
	forth.AwaitRound(mirror.SyncSchemas)
	b.assertModes(sr.ModeImport, "east.orders-value", "east.people-value", "shared")
	a.assertModes(sr.ModeReadWrite, "orders-value", "people-value", "shared")
}

func TestTwoRegistriesThatFollowEachOtherEchoNothing(t *testing.T) {
	t.Parallel()
	a, b := newEstate(t, "orders"), newEstate(t, "orders")
	a.Register("shared", avro("Shared", "first"))
	b.Register("shared", avro("Shared", "first"))
	a.Register("orders-value", avro("Order", "east"))
	hosts := []*mirrortest.Host{a.mirrorTo(b, "ab", mirror.WithTopicPrefix("a.")), b.mirrorTo(a, "ba", mirror.WithTopicPrefix("b."))}
	settle := func() {
		for _, host := range append(hosts, hosts...) {
			host.AwaitRound(mirror.SyncSchemas)
		}
	}
	b.Await("a.orders-value", "1=2")
	b.Register("orders-value", avro("Order", "west"))
	a.Await("b.orders-value", "1=3")
	settle()
	for _, e := range []estate{a, b} {
		e.assertModes(sr.ModeReadWrite, "orders-value", "shared")
		if subjects, err := e.Registry.Client.Subjects(t.Context()); len(subjects) != 3 || err != nil {
			t.Errorf("the subjects are %q, %v", subjects, err)
		}
	}
	a.Register("shared", avro("Shared", "second"))
	b.Await("shared", "1=1 2=4")
	a.deleteVersion("shared", 2, sr.SoftDelete)
	b.Await("shared", "1=1 2=4-deleted")
	settle()
	a.Assert("shared", "1=1 2=4-deleted")
	a.assertModes(sr.ModeReadWrite, "shared")
}

func TestTwoSourcesDoNotFightOverASubject(t *testing.T) {
	t.Parallel()
	a, c, hub := newEstate(t, "a"), newEstate(t, "c"), newEstate(t)
	a.Register("shared", avro("Shared", "first"))
	c.Register("shared", avro("Shared", "first"))
	first := a.mirrorTo(hub, "from-a")
	hub.Await("shared", "1=1")
	second := c.mirrorTo(hub, "from-c")
	second.AwaitNothingSkipped(mirror.SyncSchemas)
	c.Register("shared", avro("Shared", "second"))
	second.AwaitSyncError(mirror.SyncSchemas, "mirror from-a imports into it")
	hub.Assert("shared", "1=1")
	first.AwaitCaughtUp("a")
	hub.stop(hub.admin(), "from-a")
	hub.Await("shared", "1=1 2=2")
	hub.stop(hub.admin(), "from-a")
	hub.assertModes(sr.ModeImport, "shared")

	// A mirror that is deleted holds nothing, even if its stop could not reach the registry.
	second.AwaitCaughtUp("c")
	hub.stop(hub.admin(mirror.WithDestinationRegistry(sr.URLs("http://127.0.0.1:1"))), "from-c")
	_, err := hub.admin().Delete(t.Context(), "from-c")
	mirrortest.Must(t, "delete", err)
	a.Register("shared", avro("Shared", "second"))
	a.Register("shared", avro("Shared", "third"))
	_, err = hub.admin().Start(t.Context(), "from-a")
	mirrortest.Must(t, "start", err)
	hub.Await("shared", "1=1 2=2 3=3")
}

func TestOneRegistryUnderTwoURLsGetsNoEndlessCopies(t *testing.T) {
	t.Parallel()
	a, b := newEstate(t, "orders"), newEstate(t)
	b.Registry = a.Registry
	a.Register("orders-value", avro("Order", "x"))
	host := a.mirrorTo(b, "dr", mirror.WithTopicPrefix("a."), mirror.WithDestinationRegistry(sr.URLs(a.URL+"/")))
	host.AwaitSkipped(mirror.SyncSchemas, "subject a.a.orders-value", "one registry")
	a.Assert("a.a.orders-value", "")
	a.assertModes(sr.ModeReadWrite, "orders-value")
}

func TestRegistriesThatListOnlyBySubjectOrFailAreTold(t *testing.T) {
	t.Parallel()
	a, b := newEstate(t, "orders"), newEstate(t)
	a.Register("orders-value", avro("Order", "first"))
	a.Register("orders-value", avro("Order", "second"))
	a.deleteVersion("orders-value", 1, sr.SoftDelete)
	lacking := func(paths ...string) func(http.ResponseWriter, *http.Request) bool {
		return func(w http.ResponseWriter, request *http.Request) bool {
			lacks := strings.Contains(strings.Join(paths, " ")+" ", request.URL.Path+" ")
			if lacks {
				http.NotFound(w, request)
			}
			return lacks
		}
	}
	a.Gate(lacking("/schemas", "/contexts"))
	b.Gate(lacking("/mode"))
	host := a.mirrorTo(b, "dr")
	host.AwaitSyncError(mirror.SyncSchemas, "has no modes")
	risks, _ := b.stop(b.admin(), "dr", mirror.DryRun())
	assertMentions(t, "the risks", risks, "schemas of all subjects are not in step")
	b.Gate(func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = w.Write([]byte("<html>a login page</html>"))
		return true
	})
	host.AwaitSyncError(mirror.SyncSchemas, "check schemas.destination.url")
	b.Gate(lacking("/schemas"))
	b.Await("orders-value", "1=1-deleted 2=2")
}

func TestRegistryOptionsAreChecked(t *testing.T) {
	nowhere := mirror.Cluster(kgo.SeedBrokers("127.0.0.1:1"))
	source := mirror.WithSourceRegistry(sr.URLs("http://127.0.0.1:1"))
	for want, options := range map[string][]sr.ClientOpt{
		"needs one or more":   {sr.BasicAuth("user", "secret")},
		"with a host":         {sr.URLs("https://user:12/secret@127.0.0.1")},
		"no query":            {sr.URLs("https://127.0.0.1?token=secret")},
		"is nil":              {nil},
		"share a registry":    {sr.URLs("http://user:secret@127.0.0.1:1")},
		"http: or https: URL": {sr.URLs("http://user:%secret@127.0.0.1")},
	} {
		_, err := mirror.New("dr", nowhere, nowhere, source, mirror.WithDestinationRegistry(options...))
		if !errors.Is(err, mirror.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
	if _, err := mirror.New("dr", nowhere, nowhere, source); !errors.Is(err, mirror.ErrInvalid) {
		t.Errorf("one registry alone gives %v", err)
	}
}
