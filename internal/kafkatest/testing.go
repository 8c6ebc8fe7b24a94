package kafkatest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"sync"
	"testing"
)

type sharedCluster struct {
	opts    Options
	once    sync.Once
	cluster *Cluster
	err     error
}

// sharedClusters maps names to *sharedCluster.
var sharedClusters sync.Map

// Shared returns the test binary's cluster of that name, and starts it on first
// use. Every use of a name must give the same options. Shared skips like [New].
func Shared(t testing.TB, name string, o Options) *Cluster {
	t.Helper()
	requireKafka(t)
	o = o.withDefaults()
	entry, _ := sharedClusters.LoadOrStore(name, &sharedCluster{opts: o})
	shared := entry.(*sharedCluster)
	if !reflect.DeepEqual(shared.opts, o) {
		t.Fatalf("shared cluster %q already exists with other options", name)
	}
	shared.once.Do(func() { shared.cluster, shared.err = Start(context.Background(), o) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.cluster
}

// New starts a cluster that is closed when the test ends. It skips the test
// under -short, and treats a missing Java or Maven like [Require].
func New(t testing.TB, o Options) *Cluster {
	t.Helper()
	requireKafka(t)
	c, err := Start(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("close Kafka: %v", err)
		}
	})
	return c
}

// Main runs the tests, closes the shared clusters and returns the exit code.
// Call it from TestMain.
func Main(m *testing.M) int {
	code := m.Run()
	for name, entry := range sharedClusters.Range {
		cluster := entry.(*sharedCluster).cluster
		if cluster == nil {
			continue
		}
		if err := cluster.Close(); err != nil {
			fmt.Fprintf(os.Stderr, "close shared cluster %q: %v\n", name, err)
			code = max(code, 1)
		}
	}
	return code
}

// Require skips the test, naming the remedy, unless program is on the PATH.
// With CI=true in the environment it fails instead, so no test drops out unseen.
func Require(t testing.TB, program, remedy string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		unavailable(t, err, remedy)
	}
}

func requireKafka(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs real Kafka, which -short leaves out")
	}
	if _, err := javaVersion(); err != nil {
		unavailable(t, err, "install Java 17 or later (Debian: default-jdk-headless)")
	}
	Require(t, "mvn", "install Maven (Debian: maven)")
}

func unavailable(t testing.TB, cause error, remedy string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%v: %s", cause, remedy)
	} else {
		t.Skipf("%v: %s", cause, remedy)
	}
}
