package testkit

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
)

// Cluster is a Kafka cluster in this process. Its methods work as an application would, over the network, so
// those that read or write fail the test while it is down.
type Cluster struct {
	t    T
	name string
	fake *kfake.Cluster
	gate *gate
}

// NewCluster starts an empty cluster. The name is its cluster ID, so the two clusters of a mirror need different ones.
func NewCluster(t T, name string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, name: name, gate: new(gate)}
	listen := func(network, address string) (_ net.Listener, err error) {
		c.gate.Listener, err = net.Listen(network, address)
		return c.gate, err
	}
	try(t, "starting "+name, func(context.Context) (err error) {
		// The low minimum lets a test use the shortest lease that mirror.WithSessionTimeout allows.
		c.fake, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID(name), kfake.ListenFn(listen), kfake.GroupMinSessionTimeout(500*time.Millisecond))
		return err
	})
	t.Cleanup(func() {
		c.fake.Close()
		c.Down()
	})
	return c
}

// Address gives the bootstrap server, as host:port, for a service's configuration or any Kafka client.
func (c *Cluster) Address() string { return c.gate.Addr().String() }

// Config gives the cluster as [mirror.New] takes it.
func (c *Cluster) Config() mirror.ClusterConfig { return mirror.Cluster(kgo.SeedBrokers(c.Address())) }

// Fake gives the kfake cluster, with which a test can have single requests fail.
func (c *Cluster) Fake() *kfake.Cluster { return c.fake }

// Down breaks every connection, and hangs up on new ones. The cluster keeps its data and its address.
func (c *Cluster) Down() { c.gate.setShut(true) }

// Up undoes [Cluster.Down].
func (c *Cluster) Up() { c.gate.setShut(false) }

// Client gives an ordinary client with more options, such as for transactions. It is closed when the test ends.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	// Without the context, closing a group's member would wait for a cluster that is down.
	ctx, cancel := context.WithCancel(context.Background())
	c.t.Cleanup(cancel)
	client, err := c.dial(append([]kgo.Opt{kgo.WithContext(ctx)}, options...))
	if err != nil {
		c.t.Fatalf("testkit: making a client of %s: %v", c.name, err)
	}
	c.t.Cleanup(func() {
		cancel()
		client.Close()
	})
	return client
}

// Admin gives an admin of the mirrors into this cluster. It is closed when the test ends.
func (c *Cluster) Admin(options ...mirror.AdminOption) *mirror.Admin {
	c.t.Helper()
	admin, err := mirror.NewAdmin(c.Config(), options...)
	if err != nil {
		c.t.Fatalf("testkit: making an admin of %s: %v", c.name, err)
	}
	c.t.Cleanup(admin.Close)
	return admin
}

func (c *Cluster) dial(options []kgo.Opt) (*kgo.Client, error) {
	// franz-go's own waits suit a network, and would take up most of a test.
	quick := []kgo.Opt{
		kgo.SeedBrokers(c.Address()), kgo.ProducerLinger(0), kgo.FetchMaxWait(50 * time.Millisecond),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.DisableClientMetrics(),
	}
	return kgo.NewClient(slices.Concat(quick, options)...)
}

// use runs one step with a new client, which has no connection from before an outage and no memory of a deleted topic.
func (c *Cluster) use(what string, step func(context.Context, *kgo.Client) error, options ...kgo.Opt) {
	c.t.Helper()
	try(c.t, what+" on "+c.name, func(ctx context.Context) error {
		if c.gate.isShut() {
			return errors.New("the cluster is down")
		}
		client, err := c.dial(options)
		if err != nil {
			return err
		}
		defer client.Close()
		return step(ctx, client)
	})
}
