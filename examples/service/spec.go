package main

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
)

// spec is what a mirror is asked to do. A put gives all of it, so a field that it leaves out goes back to its default.
type spec struct {
	// Source is a comma list of bootstrap servers. A change to it or to TopicPrefix restarts the mirror.
	Source      string `json:"source"`
	TopicPrefix string `json:"topicPrefix,omitempty"`

	// These change while the mirror runs.
	Topics        []string `json:"topics"`
	ExcludeTopics []string `json:"excludeTopics,omitempty"`
	// Groups selects all if it is left out, and none if it is empty.
	Groups        []string `json:"groups,omitzero"`
	ExcludeGroups []string `json:"excludeGroups,omitempty"`
	RateLimit     int64    `json:"rateLimit,omitempty"`
}

func (s spec) check() error {
	if s.Source == "" || len(s.Topics) == 0 {
		return fmt.Errorf(`%w: a mirror needs "source" and "topics"`, mirror.ErrInvalid)
	}
	return nil
}

// filters sets all four lists, since SetFilters leaves one as it is unless it is given.
func (s spec) filters() []mirror.Option {
	groups := s.Groups
	if groups == nil {
		groups = []string{".*"}
	}
	return []mirror.Option{
		mirror.WithTopics(s.Topics...), mirror.WithoutTopics(append([]string{"__.*"}, s.ExcludeTopics...)...),
		mirror.WithGroups(groups...), mirror.WithoutGroups(s.ExcludeGroups...),
	}
}

func (s spec) options() []mirror.Option {
	return append(s.filters(), mirror.WithTopicPrefix(s.TopicPrefix), mirror.WithRateLimit(s.RateLimit))
}

func (s spec) needsRestartFor(next spec) bool {
	return s.Source != next.Source || s.TopicPrefix != next.TopicPrefix
}

func cluster(servers string) mirror.ClusterConfig {
	return mirror.Cluster(kgo.SeedBrokers(strings.Split(strings.ReplaceAll(servers, " ", ""), ",")...))
}
