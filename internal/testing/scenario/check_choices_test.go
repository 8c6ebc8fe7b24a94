package scenario

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestCheckProposesLinesForACostlyTopic(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	createCompactedHistory(t, a, topic, 100, 100)
	a.SetConfigs(topic, "cleanup.policy=delete")

	checked := preflight(t, topic, a, b, fewMarkers)

	var lines []string
	for _, choice := range checked.Choices {
		if lines = append(lines, choice.Line); choice.GivesUp == "" || choice.Cost.Kept >= topicOf(t, checked, topic).Cost.Kept {
			t.Errorf("the default costs %+v, and a choice is %+v", topicOf(t, checked, topic).Cost, choice)
		}
	}
	if want := fmt.Sprintf("topics.packed=%s start.position=latest topics.translated=%[1]s", topic); checked.OK() || strings.Join(lines, " ") != want {
		t.Errorf("the check proposes %q, want %q", lines, want)
	}
	for _, option := range []mirror.Option{mirror.WithPackedTopics(topic), mirror.WithStartPosition(mirror.StartPosition{Latest: true}), mirror.WithTranslatedTopics(topic)} {
		if chosen := preflight(t, topic, a, b, fewMarkers, option); !chosen.OK() || len(chosen.Choices) > 0 {
			t.Errorf("with a proposed line the check gives %+v", chosen)
		}
	}
}

func TestCheckWarnsOfTransactionsThatPaddingCannotKeepUpWith(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateTopic(topic, 1)
	writeTransactions(a, topic, 0, 1)
	if calm := preflight(t, topic, a, b); len(calm.Choices) > 0 {
		t.Errorf("a quiet topic gets the choices %+v", calm.Choices)
	}
	startRawTransactions(t, a, topic)

	// On a starved machine the writer itself can fall short of the rate for a while.
	mirrortest.Eventually(t, "a check to see the rate", func() error {
		checked := preflight(t, topic, a, b)
		warned := slices.ContainsFunc(topicOf(t, checked, topic).Findings, func(f mirror.Finding) bool { return strings.Contains(f.Message, "padding will not keep up") })
		if !warned || !slices.ContainsFunc(checked.Choices, func(c mirror.Choice) bool { return c.Line == "topics.translated="+topic }) {
			return fmt.Errorf("it gives %+v", checked)
		}
		return nil
	})
}

// startRawTransactions has partition 0 take a batch and a marker in turn until the test ends, faster than a transaction coordinator could.
func startRawTransactions(t *testing.T, site *mirrortest.Site, topic string) {
	client := cluster.Client{Client: site.Client}
	metadata, err := client.Describe(t.Context(), cluster.Alike(topic))
	mirrortest.Must(t, "describe "+topic, err)
	log := metadata.Topics[topic].Logs[0]
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	writers.Go(func() {
		b := batch.Filler(1)
		b.Stamp(batch.Producer{ID: -1, Epoch: -1, Sequence: -1})
		for t.Context().Err() == nil {
			client.Produce(t.Context(), []cluster.Append{{Log: log, Batch: b}})
			client.Pad(t.Context(), []cluster.Padding{{Log: log, ProducerID: 1 << 40, Count: 1}})
		}
	})
}
