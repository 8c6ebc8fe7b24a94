package metrics_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/metrics"
)

func ExampleNewCollector() {
	m, _ := mirror.New("dr", mirror.Cluster(kgo.SeedBrokers("east:9092")), mirror.Cluster(kgo.SeedBrokers("west:9092")))
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(m))

	// The mirror is not running, so it is not ready and has no lag to show.
	families, _ := registry.Gather()
	for _, family := range families {
		if name := family.GetName(); name == "clustermirror_ready" || name == "clustermirror_lag_offsets" {
			fmt.Println(name, family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: clustermirror_ready 0
}

// scrape gives each sample by its name and its label values other than the mirror's.
func scrape(t *testing.T, collector prometheus.Collector) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	mirrortest.Must(t, "scrape", err)
	samples := make(map[string]float64)
	for _, family := range families {
		for _, sample := range family.GetMetric() {
			name := family.GetName()
			for _, label := range sample.GetLabel() {
				if label.GetName() != "mirror" {
					name += " " + label.GetValue()
				}
			}
			samples[name] = sample.GetGauge().GetValue() + sample.GetCounter().GetValue()
		}
	}
	return samples
}

func startMirror(t *testing.T) (*mirrortest.Host, *proxy.Proxy) {
	a, b, link := mirrortest.FakeSite(t), mirrortest.FakeSite(t), proxy.New()
	t.Cleanup(link.Close)
	a.CreateTopic("dr", 1)
	a.NewTransactor().Write("dr", 0, mirrortest.Records(0, 10)...).Commit()
	host := mirrortest.Start(t, "dr", a.Via(link.Opt()), b, mirror.WithAtomicTopics("dr"))
	host.Await("a recovery point and a cut", func(status mirror.Status) error {
		if status.RecoveryPoint.At.IsZero() || !status.Transactions.Whole {
			return fmt.Errorf("the point is %+v, and the transactions are %+v", status.RecoveryPoint, status.Transactions)
		}
		return nil
	})
	host.AwaitCaughtUp("dr")
	host.AwaitRound(mirrortest.AllKinds()...)
	return host, link
}

func TestSamples(t *testing.T) {
	began := time.Now()
	host, link := startMirror(t)
	samples := scrape(t, metrics.NewCollector(host.Mirror))
	for name, want := range map[string]float64{
		"ready": 1, "partitions MIRRORING": 1, "partitions FAILED": 0, "lag_offsets": 0, "lag_seconds": 0,
		"written_records_total padding": 1, "written_bytes_total padding": 78, "sync_failing groups": 0,
		"topics_without_recovery_point": 0, "transactions_whole": 1,
	} {
		if got, found := samples["clustermirror_"+name]; !found || got != want {
			t.Errorf("%s is %v (found: %t), want %v", name, got, found, want)
		}
	}
	if records := samples["clustermirror_written_records_total pass-through"] + samples["clustermirror_written_records_total merge"]; records != 10 {
		t.Errorf("%v records were written", records)
	}
	if point := time.UnixMilli(int64(samples["clustermirror_recovery_point_timestamp_seconds"] * 1000)); point.Before(began) || point.After(time.Now()) {
		t.Errorf("the recovery point is %v", point)
	}
	const series = "clustermirror_partition_state 0 MIRRORING dr"
	if _, found := samples[series]; found || scrape(t, metrics.NewCollector(host.Mirror, metrics.PerPartition()))[series] != 1 {
		t.Error("series for partitions must be there only on request")
	}

	link.Cut()
	mirrortest.Eventually(t, "the lag to be unknown and not 0", func() error {
		samples := scrape(t, metrics.NewCollector(host.Mirror))
		if _, found := samples["clustermirror_lag_offsets"]; found || samples["clustermirror_partitions_lag_unknown"] != 1 || samples["clustermirror_copy_errors_total"] == 0 {
			return fmt.Errorf("the samples are %v", samples)
		}
		return nil
	})
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join("../../docs", path))
	mirrortest.Must(t, "read "+path, err)
	return string(text)
}

func TestTheDocsAndTheCollectorNameTheSameMetrics(t *testing.T) {
	host, _ := startMirror(t)
	var exposed []string
	for sample := range scrape(t, metrics.NewCollector(host.Mirror, metrics.PerPartition())) {
		exposed = append(exposed, strings.Fields(sample)[0])
	}
	for _, path := range []string{"monitoring/alerts.yml", "monitoring/dashboard.json", "reference/monitoring.md"} {
		named := regexp.MustCompile(`\bclustermirror_\w+`).FindAllString(read(t, path), -1)
		if missing := slices.DeleteFunc(slices.Clone(named), func(name string) bool { return slices.Contains(exposed, name) }); len(missing) > 0 || len(named) == 0 {
			t.Errorf("%s names %d metrics, and these do not exist: %v", path, len(named), missing)
		}
	}
	for _, name := range exposed {
		if !strings.Contains(read(t, "reference/monitoring.md"), "`"+name+"`") {
			t.Errorf("%s is not documented", name)
		}
	}
}

func TestPromtoolAcceptsTheRulesAndTheDashboardsQueries(t *testing.T) {
	kafkatest.Require(t, "promtool", "install it from Prometheus (on Debian, the package prometheus)")
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	mirrortest.Must(t, "parse the dashboard", json.Unmarshal([]byte(read(t, "monitoring/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, panel.Targets[0].Expr)
	}
	queries := filepath.Join(t.TempDir(), "queries.yml")
	mirrortest.Must(t, "write the queries", os.WriteFile(queries, []byte(rules), 0o600))
	if output, err := exec.CommandContext(t.Context(), "promtool", "check", "rules", "../../docs/monitoring/alerts.yml", queries).CombinedOutput(); err != nil || len(dashboard.Panels) == 0 {
		t.Errorf("%v: %s", err, output)
	}
	if output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "testdata/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("the alerts do not fire as they should: %v: %s", err, output)
	}
}
