package mirrortest

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// Name gives a new name for a topic, a mirror or a group, so that tests can share a cluster.
func Name(t testing.TB) string {
	test := notInNames.ReplaceAllString(strings.TrimPrefix(t.Name(), "Test"), "-")
	name := test[:min(len(test), 80)] + "-" + strings.ToLower(rand.Text()[:8])
	nameOwners.Store(name, t)
	return name
}

// nameOwners maps each result of Name to its test.
var nameOwners sync.Map

// DeleteTopicsAtEnd deletes, once the test has ended, the topics whose names contain one that [Name] has given to it.
// On a shared cluster they would slow every later test: brokers look after each log, and each mirror lists all topics.
func (s *Site) DeleteTopicsAtEnd() {
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		// A topic that is left behind only costs time, so errors are dropped.
		listed, _ := s.Admin.ListTopics(ctx)
		var own []string
		for name, owner := range nameOwners.Range {
			if owner == s.t {
				own = append(own, lists.Filter(listed.Names(), func(topic string) bool { return strings.Contains(topic, name.(string)) })...)
			}
		}
		_, _ = s.Admin.DeleteTopics(ctx, own...)
	})
}
