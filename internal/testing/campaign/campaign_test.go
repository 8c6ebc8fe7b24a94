//go:build !race

package main

import (
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

func TestMain(m *testing.M) {
	becomeHost(proxy.Dialer)
	m.Run()
}

func requireKafka(t *testing.T) {
	if testing.Short() {
		t.Skip("needs real Kafka, which -short leaves out")
	}
	kafkatest.Require(t, "java", "install Java 17 or later (Debian: default-jdk-headless)")
	kafkatest.Require(t, "mvn", "install Maven (Debian: maven)")
}

func TestShortSteadyRun(t *testing.T) {
	requireKafka(t)
	if err := runSteady(t.Context(), 5*time.Second, 1, t.Output(), t.Output()); err != nil {
		t.Fatal(err)
	}
}

func TestShortCampaign(t *testing.T) {
	requireKafka(t)
	result, err := run(t.Context(), len(kinds), 1, t.Output(), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	for _, what := range []string{
		countStops, countPromotions, countFailbacks, countStrandedHalts, countAborted, checker.CountIdentical, checker.CountFollowed,
		checker.CountCleaned, checker.CountExported, checker.CountPoints, checker.CountFigures, checker.CountGroups, checker.CountOnce,
	} {
		if result.verdict.Counts[what] == 0 {
			t.Errorf("the campaign counted none of: %s", what)
		}
	}
	if result.tally("").overlapped == 0 {
		t.Error("no faults overlapped")
	}
	for _, k := range kinds {
		if injected := result.tally(k.name).injected; injected != 1 {
			t.Errorf("%s came %d times", k.name, injected)
		}
	}
}
