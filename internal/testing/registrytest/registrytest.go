// Package registrytest gives tests a schema registry on loopback: franz-go's srfake, with the import of IDs that srfake lacks.
//
// The import follows Confluent's registry. It needs IMPORT mode, refuses an ID that stands for another schema, and silently
// overwrites a version that exists. A change to IMPORT mode needs force if the subject has live versions.
package registrytest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// Registry is one registry. Its methods use an ordinary client, which no gate stops.
type Registry struct {
	// URL is for the mirror. Requests to it pass the gate, and are counted.
	URL    string
	Client *sr.Client

	t      testing.TB
	fake   *srfake.Registry
	mu     sync.Mutex
	gate   atomic.Pointer[srfake.Interceptor]
	writes atomic.Int64
}

// New starts a registry that lasts until the test ends.
func New(t testing.TB) *Registry {
	r := &Registry{t: t, fake: srfake.NewRegistry()}
	gated, direct := httptest.NewServer(r), httptest.NewServer(http.HandlerFunc(r.serve))
	t.Cleanup(gated.Close)
	t.Cleanup(direct.Close)
	client, err := sr.NewClient(sr.URLs(direct.URL), sr.HTTPClient(direct.Client()))
	mirrortest.Must(t, "make a client", err)
	r.URL, r.Client = gated.URL, client
	return r
}

// Gate has a function see each of the mirror's requests first, and answer it if it likes. Nil opens the gate.
func (r *Registry) Gate(gate srfake.Interceptor) { r.gate.Store(&gate) }

// Require is a gate that refuses every request without that Authorization header.
func Require(authorization string) srfake.Interceptor {
	return func(w http.ResponseWriter, request *http.Request) bool {
		refused := request.Header.Get("Authorization") != authorization
		if refused {
			Refuse(w, http.StatusUnauthorized, 401, "Unauthorized: "+request.Header.Get("Authorization"))
		}
		return refused
	}
}

// Refuse answers with a registry's error.
func Refuse(w http.ResponseWriter, status, code int, message string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(sr.ResponseError{ErrorCode: code, Message: message})
}

// Writes counts the mirror's requests that could have changed the registry.
func (r *Registry) Writes() int64 { return r.writes.Load() }

// ServeHTTP serves the mirror's requests, and lets a test offer the registry at a further address, as with TLS.
func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if gate := r.gate.Load(); gate != nil && *gate != nil && (*gate)(w, request) {
		return
	}
	if lookup := request.Method == http.MethodPost && !strings.HasSuffix(request.URL.Path, "/versions"); request.Method != http.MethodGet && !lookup {
		r.writes.Add(1)
	}
	r.serve(w, request)
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	var asked struct {
		sr.SubjectSchema
		Mode string
	}
	_ = json.Unmarshal(body, &asked)
	switch path := strings.Split(request.URL.EscapedPath(), "/"); {
	case request.Method == http.MethodPost && len(path) == 4 && asked.ID > 0:
		r.importSchema(w, path[2], asked.SubjectSchema)
	case asked.Mode == "IMPORT" && len(path) == 3 && request.URL.Query().Get("force") != "true" && r.inner(http.MethodGet, "/subjects/"+path[2]+"/versions").Code == http.StatusOK:
		Refuse(w, http.StatusUnprocessableEntity, sr.ErrOperationNotPermitted.Code, "the subject has versions")
	default:
		r.fake.Handler().ServeHTTP(w, request)
	}
}

func (r *Registry) inner(method, path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	r.fake.Handler().ServeHTTP(reply, httptest.NewRequest(method, path, nil))
	return reply
}

func (r *Registry) importSchema(w http.ResponseWriter, escaped string, schema sr.SubjectSchema) {
	// SeedSchema panics at an ID that stands for another schema, and at a bad schema or reference.
	defer func() {
		if cause := recover(); cause != nil {
			Refuse(w, http.StatusUnprocessableEntity, sr.ErrOperationNotPermitted.Code, fmt.Sprint(cause))
		}
	}()
	if !strings.Contains(r.inner(http.MethodGet, "/mode/"+escaped+"?defaultToGlobal=true").Body.String(), "IMPORT") {
		Refuse(w, http.StatusUnprocessableEntity, sr.ErrOperationNotPermitted.Code, "the subject is not in IMPORT mode")
		return
	}
	subject, _ := url.PathUnescape(escaped)
	version := fmt.Sprintf("/subjects/%s/versions/%d", escaped, schema.Version)
	r.inner(http.MethodDelete, version)
	r.inner(http.MethodDelete, version+"?permanent=true")
	r.fake.SeedSchema(subject, schema.Version, schema.ID, schema.Schema)
	_ = r.fake.SetMode(subject, sr.ModeImport)
	_ = json.NewEncoder(w).Encode(map[string]int{"id": schema.ID})
}

// Record gives an Avro record with optional fields, which is compatible with any other of its name. It has one more field for each reference.
func Record(name, field string, references ...sr.SchemaReference) sr.Schema {
	fields := fmt.Sprintf(`{"name":%q,"type":"string","default":""}`, field)
	for _, reference := range references {
		fields += fmt.Sprintf(`,{"name":"a%s","type":["null",%[1]q],"default":null}`, reference.Name)
	}
	return sr.Schema{Schema: fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, fields), References: references}
}

// TryRegister registers a schema as an application does.
func (r *Registry) TryRegister(subject string, schema sr.Schema) (id int, err error) {
	return r.Client.RegisterSchema(r.t.Context(), subject, schema, -1, -1)
}

// Register is TryRegister for a schema that must be taken.
func (r *Registry) Register(subject string, schema sr.Schema) int {
	r.t.Helper()
	id, err := r.TryRegister(subject, schema)
	mirrortest.Must(r.t, "register under "+subject, err)
	return id
}

// SetMode sets a subject's mode, or with no subject the whole registry's.
func (r *Registry) SetMode(subject string, mode sr.Mode) {
	r.t.Helper()
	mirrortest.Must(r.t, "set a mode", r.Client.SetMode(sr.WithParams(r.t.Context(), sr.Force), mode, subject)[0].Err)
}

// Mode gives the mode that applies to a subject.
func (r *Registry) Mode(subject string) sr.Mode {
	r.t.Helper()
	result := r.Client.Mode(sr.WithParams(r.t.Context(), sr.DefaultToGlobal), subject)[0]
	mirrortest.Must(r.t, "read a mode", result.Err)
	return result.Mode
}

// Describe spells a subject's versions with their IDs and references, as in "1=7 2=9(address@1) 3=12-deleted".
func (r *Registry) Describe(subject string) string {
	r.t.Helper()
	all, err := r.Client.Schemas(sr.WithParams(r.t.Context(), sr.ShowDeleted), subject)
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok && answer.StatusCode == http.StatusNotFound {
		return ""
	}
	mirrortest.Must(r.t, "list "+subject, err)
	// The error says that all versions are deleted.
	live, _ := r.Client.SubjectVersions(r.t.Context(), subject)
	var words []string
	for _, schema := range all {
		word := fmt.Sprintf("%d=%d", schema.Version, schema.ID)
		for _, reference := range schema.References {
			word += fmt.Sprintf("(%s@%d)", reference.Subject, reference.Version)
		}
		if !slices.Contains(live, schema.Version) {
			word += "-deleted"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (r *Registry) has(subject, want string) error {
	if got := r.Describe(subject); got != want {
		return fmt.Errorf("subject %s has %q, want %q", subject, got, want)
	}
	return nil
}

// Assert checks what [Registry.Describe] gives.
func (r *Registry) Assert(subject, want string) {
	r.t.Helper()
	mirrortest.Must(r.t, "the registry", r.has(subject, want))
}

// Await waits until [Registry.Describe] gives that.
func (r *Registry) Await(subject, want string) {
	r.t.Helper()
	mirrortest.Eventually(r.t, "the registry", func() error { return r.has(subject, want) })
}
