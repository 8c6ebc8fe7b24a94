package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/testkit"
)

// endpoint is one of the service's addresses.
type endpoint struct {
	t       *testing.T
	address string
}

// seemingPublic listens on loopback, and says that it listens on all addresses.
type seemingPublic struct{ net.Listener }

func (seemingPublic) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8080} }

// start runs the service with free ports in place of those in its flags. Stop gives the error with which it has ended.
func start(t *testing.T, args ...string) (listen, control endpoint, stop func() error) {
	s, err := parse(args)
	if err != nil {
		t.Fatal(err)
	}
	listeners := make(map[string]net.Listener)
	open := func(address string) endpoint {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		if listeners[address] = listener; strings.HasPrefix(address, ":") {
			listeners[address] = seemingPublic{listener}
		}
		return endpoint{t, listener.Addr().String()}
	}
	listen, control = open(s.listen), open(s.control)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, s, slog.New(slog.NewTextHandler(t.Output(), nil)), func(address string) (net.Listener, error) { return listeners[address], nil })
	}()
	stop = sync.OnceValue(func() error { cancel(); return <-ended })
	t.Cleanup(func() { _ = stop() })
	return listen, control, stop
}

// call gives the status and the body, as in "200 ok".
func (e endpoint) call(method, path, body string) string {
	request, _ := http.NewRequest(method, "http://"+e.address+path, strings.NewReader(body))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func (e endpoint) expect(method, path, body, phrase string) {
	e.t.Helper()
	if got := e.call(method, path, body); !strings.Contains(got, phrase) {
		e.t.Fatalf("%s %s %.80s gives %s, want %s", method, path, body, got, phrase)
	}
}

func (e endpoint) await(path, phrase string) {
	e.t.Helper()
	testkit.Eventually(e.t, func() error {
		if got := e.call("GET", path, ""); !strings.Contains(got, phrase) {
			return fmt.Errorf("%s gives %s, want %s", path, got, phrase)
		}
		return nil
	})
}

func awaitRecords(t *testing.T, cluster *testkit.Cluster, topic, want string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if got := cluster.Read(topic).String(); got != want {
			return fmt.Errorf("%s has [%s], want [%s]", topic, got, want)
		}
		return nil
	})
}

func specOf(source *testkit.Cluster, more string) string {
	return fmt.Sprintf(`{"source": %q, %s}`, source.Address(), more)
}

func TestTheFlagsStartTwoMirrors(t *testing.T) {
	t.Parallel()
	east, west, central := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "west"), testkit.NewCluster(t, "central")
	east.Write("orders", "a", "b")
	west.Write("payments", "c")
	service, _, stop := start(t, "-destination", central.Address(), "-orders", east.Address(), "-payments", west.Address(), "-listen", ":8080")

	awaitRecords(t, central, "orders", "a@0 b@1")
	awaitRecords(t, central, "payments", "c@0")
	service.await("/metrics", `clustermirror_lag_offsets{mirror="orders"} 0`)
	service.await("/metrics", `clustermirror_lag_offsets{mirror="payments"} 0`)
	service.expect("GET", "/healthz", "", "200 ")
	service.await("/readyz", "200 ")
	service.expect("DELETE", "/mirrors/orders", "", "404 page not found")

	if err := stop(); err != nil {
		t.Error(err)
	}
	if strings.HasPrefix(service.call("GET", "/healthz", ""), "200 ") {
		t.Error("it still serves")
	}
}

func TestAMirrorFromTheFlagsThatCannotWorkEndsTheService(t *testing.T) {
	t.Parallel()
	central := testkit.NewCluster(t, "central")
	s := settings{destination: central.Address(), orders: central.Address(), memory: 1 << 20}
	err := run(t.Context(), s, slog.New(slog.DiscardHandler), func(string) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
	if !errors.Is(err, mirror.ErrLoop) {
		t.Errorf("it has ended with %v", err)
	}
}

func TestMirrorsAreAddedChangedAndRemoved(t *testing.T) {
	t.Parallel()
	east, central := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "central")
	for _, topic := range []string{"orders", "refunds", "returns", "logs"} {
		east.Write(topic, "a")
	}
	service, _, _ := start(t, "-destination", central.Address())
	service.expect("GET", "/mirrors", "", "200 []")
	service.expect("PUT", "/mirrors/shop", specOf(east, `"topics": ["orders"]`), `201 {"result":"added"}`)
	service.expect("PUT", "/mirrors/ops", specOf(east, `"topics": ["logs"]`), `201 {"result":"added"}`)
	awaitRecords(t, central, "orders", "a@0")
	service.await("/mirrors/shop", `"partitions":{"MIRRORING":1},"lag":0}`)

	// After a restart, the counter would have started again from 0.
	service.expect("PUT", "/mirrors/shop", specOf(east, `"topics": ["orders", "refunds"]`), `200 {"result":"changed"}`)
	awaitRecords(t, central, "refunds", "a@0")
	service.await("/metrics", `clustermirror_written_records_total{mirror="shop",route="pass-through"} 2`)

	service.expect("PUT", "/mirrors/shop", specOf(east, `"topics": ["orders", "refunds"], "rateLimit": 1`), `200 {"result":"changed"}`)
	written := east.Read("orders")
	testkit.Eventually(t, func() error {
		if strings.Contains(service.call("GET", "/metrics", ""), `held_back{by="rate limit",mirror="shop"} 1`) {
			return nil
		}
		written = append(written, east.Write("orders", "b")...)
		return errors.New("the limit does not hold the mirror back")
	})

	service.expect("PUT", "/mirrors/shop", specOf(east, `"topics": ["orders", "refunds", "returns"], "topicPrefix": "east."`), `200 {"result":"restarted"}`)
	awaitRecords(t, central, "east.returns", "a@0")
	awaitRecords(t, central, "orders", written.String())
	service.await("/metrics", `clustermirror_partitions{mirror="shop",state="MIRRORING"} 3`)

	service.expect("DELETE", "/mirrors/shop", "", "204 ")
	service.expect("DELETE", "/mirrors/shop", "", "404 ")
	service.expect("GET", "/mirrors/shop", "", "404 ")
	if strings.Contains(service.call("GET", "/metrics", ""), `mirror="shop"`) {
		t.Error("a removed mirror still has metrics")
	}
	east.Write("refunds", "b")
	east.Write("logs", "b")
	awaitRecords(t, central, "logs", "a@0 b@1")
	awaitRecords(t, central, "refunds", "a@0")

	service.expect("PUT", "/mirrors/shop", specOf(east, `"topics": ["orders", "refunds", "returns"], "topicPrefix": "east."`), "201 ")
	awaitRecords(t, central, "refunds", "a@0 b@1")
}

func TestABadSpecHarmsNoRunningMirror(t *testing.T) {
	t.Parallel()
	east, central := testkit.NewCluster(t, "east"), testkit.NewCluster(t, "central")
	east.Write("orders", "a")
	service, control, _ := start(t, "-destination", central.Address(), "-control", "127.0.0.1:8081")
	good := specOf(east, `"topics": ["orders"]`)
	service.expect("PUT", "/mirrors/shop", good, "404 ")
	control.expect("PUT", "/mirrors/shop", good, "201 ")
	control.expect("PUT", "/mirrors/no%20name", good, "400 ")
	for body, phrase := range map[string]string{
		"":                                "must be one mirror's spec",
		good + good:                       "more follows",
		`{"topics": ["orders"]}`:          "needs",
		specOf(east, `"topics": ["("]`):   "bad pattern",
		specOf(east, `"topicz": ["x"]`):   "unknown field",
		strings.Repeat(" ", 1<<20) + good: "too large",
		specOf(east, `"topics": ["orders"], "rateLimit": -1`):    "at least 0",
		specOf(east, `"topics": ["orders"], "topicPrefix": "/"`): "refused",
	} {
		if got := control.call("PUT", "/mirrors/shop", body); !strings.HasPrefix(got, "400 ") || !strings.Contains(got, phrase) {
			t.Errorf("%.80s gives %s, want 400 and %s", body, got, phrase)
		}
	}

	// Only its run can tell that this one's source is its destination.
	loop := specOf(central, `"topics": ["orders"]`)
	control.expect("PUT", "/mirrors/loop", loop, "201 ")
	control.await("/mirrors/loop", "mirror loop")
	service.expect("GET", "/healthz", "", "200 ")
	service.expect("GET", "/readyz", "", "503 loop: ")
	control.expect("DELETE", "/mirrors/loop", "", "204 ")
	service.await("/readyz", "200 ")

	east.Write("orders", "b")
	awaitRecords(t, central, "orders", "a@0 b@1")
	control.expect("GET", "/mirrors", "", `"topics":["orders"]}`)
}
