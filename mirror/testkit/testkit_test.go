package testkit_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func expect(t *testing.T, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestReadEndsAtAnAbortedRecordBeforeAnOpenTransaction(t *testing.T) {
	east := testkit.NewCluster(t, "east")
	expect(t, east.Read("orders"), "")
	east.Write("orders", "a")
	aborting, open := east.Client(kgo.TransactionalID("aborting")), east.Client(kgo.TransactionalID("open"))
	begin := func(client *kgo.Client, value string) error {
		return multierr.Append(client.BeginTransaction(), client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte(value)}).FirstErr())
	}
	expect(t, multierr.Combine(begin(aborting, "b"), begin(open, "c"), aborting.EndTransaction(t.Context(), kgo.TryAbort)), "<nil>")
	expect(t, east.Read("orders"), "a@0")
	expect(t, open.EndTransaction(t.Context(), kgo.TryCommit), "<nil>")
	expect(t, east.Read("orders"), "a@0 c@2")
}

func TestReadTakesEveryPartitionAndMoreThanOneFetch(t *testing.T) {
	east := testkit.NewCluster(t, "east")
	east.Produce(&kgo.Record{Topic: "orders", Partition: 2, Value: []byte("b")}, &kgo.Record{Topic: "orders", Value: []byte("a")})
	expect(t, east.Read("orders"), "a@0 b@2:0")

	east.CreateTopic("large", 2)
	value := make([]byte, 600<<10)
	_, _ = rand.Read(value)
	east.Write("large", string(value), string(value), string(value))
	expect(t, len(east.Read("large")), "3")
}

func TestAMirrorSeesAnOutageAndGoesOn(t *testing.T) {
	east, west := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west")
	east.Write("orders", "a")
	host := testkit.Start(t, "dr", east, west)
	host.Sync()
	expect(t, west.Committed("billing", "orders", 0), "-1")

	east.Down()
	testkit.Eventually(t, func() error {
		if host.Status().Standing().LagKnown {
			return errors.New("the lag is still known")
		}
		return nil
	})
	east.Up()
	east.Write("orders", "b")
	east.Consume("billing", "orders", 1)
	host.Sync()
	expect(t, west.Read("orders"), "a@0 b@1")
	expect(t, west.Committed("billing", "orders", 0), "1")

	host.End()
	if err := host.Live(); !errors.Is(err, mirror.ErrNotRunning) {
		t.Errorf("after End: %v", err)
	}
}

func TestDownBreaksOpenConnections(t *testing.T) {
	east := testkit.NewCluster(t, "east")
	client := east.Client(kgo.RequestRetries(0))
	expect(t, client.Ping(t.Context()), "<nil>")
	east.Down()
	if client.Ping(t.Context()) == nil {
		t.Error("the cluster still answers")
	}
}

func TestAFailingCallSaysWhy(t *testing.T) {
	for want, play := range map[string]func(testkit.T, *testkit.Cluster){
		"writing on east: the cluster is down": func(_ testkit.T, c *testkit.Cluster) { c.Down(); c.Write("orders", "a") },
		"TOPIC_ALREADY_EXISTS":                 func(_ testkit.T, c *testkit.Cluster) { c.Write("orders", "a"); c.CreateTopic("orders", 1) },
		"making mirror dr: invalid":            func(t testkit.T, c *testkit.Cluster) { testkit.Start(t, "dr", c, c, mirror.WithTopics("(")) },
		"running mirror dr: mirror loop": func(t testkit.T, c *testkit.Cluster) {
			// The error of Run fails the script when that is closed.
			_ = testkit.Start(t, "dr", c, c).WaitCaughtUp(context.Background())
		},
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the script ended with %s", got)
				}
			}()
			script := new(testkit.Script)
			defer script.Close()
			play(script, testkit.NewCluster(script, "east"))
		})
	}
}
