package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/clustermirror/clustermirror/mirror"
)

func (p *plane) monitoringRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /readyz", p.probe((*mirror.Mirror).Ready))
	routes.Handle("GET /healthz", p.probe(func(m *mirror.Mirror) error {
		// A mirror that is about to start, or that was put with a spec that cannot work, is no reason to restart all others.
		if err := m.Live(); !errors.Is(err, mirror.ErrNotRunning) {
			return err
		}
		return nil
	}))
	return routes
}

func (p *plane) probe(check func(*mirror.Mirror) error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var problems []string
		for _, h := range p.list() {
			if err := check(h.Mirror); err != nil {
				problems = append(problems, h.Name()+": "+err.Error())
			}
		}
		if len(problems) > 0 {
			http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		}
	}
}

func (p *plane) addControlRoutes(routes *http.ServeMux) {
	routes.HandleFunc("GET /mirrors", func(w http.ResponseWriter, _ *http.Request) {
		views := []view{}
		for _, h := range p.list() {
			views = append(views, viewOf(h))
		}
		reply(w, http.StatusOK, views)
	})
	routes.HandleFunc("GET /mirrors/{name}", func(w http.ResponseWriter, r *http.Request) {
		if h, found := p.get(r.PathValue("name")); found {
			reply(w, http.StatusOK, viewOf(h))
		} else {
			refuse(w, http.StatusNotFound, errNoSuchMirror)
		}
	})
	routes.HandleFunc("PUT /mirrors/{name}", p.servePut)
	routes.HandleFunc("DELETE /mirrors/{name}", func(w http.ResponseWriter, r *http.Request) {
		if p.remove(r.PathValue("name")) {
			w.WriteHeader(http.StatusNoContent)
		} else {
			refuse(w, http.StatusNotFound, errNoSuchMirror)
		}
	})
}

var errNoSuchMirror = errors.New("this service has no mirror of that name")

func (p *plane) servePut(w http.ResponseWriter, r *http.Request) {
	s, err := readSpec(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		refuse(w, http.StatusBadRequest, fmt.Errorf("the body must be one mirror's spec in JSON: %w", err))
		return
	}
	switch _, did, err := p.put(r.PathValue("name"), s); {
	case errors.Is(err, mirror.ErrInvalid):
		refuse(w, http.StatusBadRequest, err)
	case err != nil:
		refuse(w, http.StatusServiceUnavailable, err)
	case did == added:
		reply(w, http.StatusCreated, map[string]change{"result": did})
	default:
		reply(w, http.StatusOK, map[string]change{"result": did})
	}
}

// readSpec refuses a field that it does not know, since a misspelt exclusion would otherwise be copied.
func readSpec(body io.Reader) (s spec, err error) {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return s, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return s, errors.New("more follows it")
	}
	return s, nil
}

// view is how a mirror stands.
type view struct {
	Name       string               `json:"name"`
	Spec       spec                 `json:"spec"`
	Partitions map[mirror.State]int `json:"partitions"`
	// Lag is null while it is unknown.
	Lag    *int64   `json:"lag"`
	Errors []string `json:"errors,omitempty"`
}

func viewOf(h hosted) view {
	status := h.Status()
	standing := status.Standing()
	v := view{Name: h.Name(), Spec: h.spec, Partitions: standing.States}
	if standing.LagKnown {
		v.Lag = &standing.Lag
	}
	note := func(place string, err error) {
		// A dead source gives each of thousands of partitions the same fault.
		if err != nil && len(v.Errors) < 20 {
			v.Errors = append(v.Errors, place+": "+err.Error())
		}
	}
	note("this host", status.Err())
	for _, sync := range status.Syncs {
		note("the sync of "+string(sync.Kind), sync.Err())
	}
	for _, partition := range status.Partitions {
		note(partition.TopicPartition.String(), partition.Err())
	}
	return v
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// An error here means that the client has gone.
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, status int, err error) {
	reply(w, status, map[string]string{"error": err.Error()})
}
