package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.uber.org/multierr"
)

// controllerID is the node ID of a controller that is not also a broker.
const controllerID = 1000

// Cluster is a running Kafka cluster. Its methods are safe for concurrent use.
type Cluster struct {
	opts     Options
	kafka    installation
	javaArgs []string
	guard    *guard
	ports    portClaims
	nodes    []*node // The first is the controller, or ZooKeeper.

	closeOnce sync.Once
	closeErr  error
}

// Start starts a cluster and returns once it serves records, groups and
// transactions. The context bounds only the start; the caller must Close.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	o = o.withDefaults()
	if o.Brokers < 1 {
		return nil, fmt.Errorf("a cluster cannot have %d brokers", o.Brokers)
	}
	kafka, err := install(ctx, o.Version)
	if err != nil {
		return nil, fmt.Errorf("install Kafka %s: %w", o.Version, err)
	}
	return start(ctx, o, kafka, "-XX:SharedArchiveFile="+kafka.classArchive())
}

func start(ctx context.Context, o Options, kafka installation, archiveFlag string) (*Cluster, error) {
	if o.ZooKeeper && !kafka.release.before(4, 0) {
		return nil, fmt.Errorf("there is no ZooKeeper mode in Kafka %s", o.Version)
	}
	o.ZooKeeper = o.ZooKeeper || !kafka.release.hasKRaft()
	guard, err := startGuard()
	if err != nil {
		return nil, err
	}
	c := &Cluster{opts: o, kafka: kafka, guard: guard}
	c.javaArgs = append(o.jvmFlags(), archiveFlag, "-XX:-UsePerfData", "-Djava.io.tmpdir="+guard.dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
		o.allowedURLsFlag(), "-cp", c.nodeClasspath())
	c.javaArgs = append(c.javaArgs, o.JVMFlags...)
	if err := c.boot(ctx); err != nil {
		return nil, multierr.Append(fmt.Errorf("start Kafka %s: %w", o.Version, err), c.Close())
	}
	return c, nil
}

func (c *Cluster) boot(ctx context.Context) error {
	if err := c.planNodes(); err != nil {
		return err
	}
	if err := c.compilePlugin(ctx); err != nil {
		return err
	}
	if c.opts.Tiered {
		if err := c.prepareRemoteStorage(ctx); err != nil {
			return err
		}
	}
	clusterID := newUUID()
	for _, n := range c.nodes {
		if err := c.prepareStorage(n, clusterID); err != nil {
			return err
		}
		if err := os.WriteFile(n.configPath(), []byte(c.properties(n)), 0o600); err != nil {
			return err
		}
		if err := n.launch(c.guard, c.javaArgs); err != nil {
			return err
		}
	}
	return c.awaitServing(ctx, c.nodes)
}

func (c *Cluster) prepareStorage(n *node, clusterID string) error {
	if c.opts.ZooKeeper {
		return os.MkdirAll(n.dataDir(), 0o700)
	}
	return n.format(c.kafka.storageTemplate(), clusterID)
}

func (c *Cluster) planNodes() (err error) {
	claim := func() string {
		addr, claimErr := c.ports.claim()
		err = multierr.Append(err, claimErr)
		return addr
	}
	add := func(id int) *node {
		n := &node{id: int32(id), dir: filepath.Join(c.guard.dir, strconv.Itoa(id)), mainClass: "kafka.Kafka"}
		c.nodes = append(c.nodes, n)
		return n
	}
	if c.opts.ZooKeeper {
		add(controllerID).mainClass = zooKeeperMain
	} else if c.opts.Brokers > 1 {
		add(controllerID)
	}
	for id := 1; id <= c.opts.Brokers; id++ {
		broker := add(id)
		broker.clientAddr, broker.internalAddr = claim(), claim()
		broker.extraAddrs = make(map[string]string)
		for name := range c.opts.Listeners {
			broker.extraAddrs[name] = claim()
		}
		err = multierr.Append(err, c.opts.advertise(broker))
	}
	c.nodes[0].controllerAddr = claim()
	return err
}

// Close kills the cluster and deletes its data. It may be called again.
func (c *Cluster) Close() error {
	c.closeOnce.Do(func() {
		for _, n := range c.nodes {
			if err := n.stop(syscall.SIGKILL); !errors.Is(err, os.ErrProcessDone) {
				c.closeErr = multierr.Append(c.closeErr, err)
			}
		}
		c.closeErr = multierr.Combine(c.closeErr, c.guard.close(), c.ports.release())
	})
	return c.closeErr
}

func (c *Cluster) brokers() []*node { return c.nodes[len(c.nodes)-c.opts.Brokers:] }

// BrokerIDs returns the IDs of all brokers, running or not, in rising order.
func (c *Cluster) BrokerIDs() []int32 {
	var ids []int32
	for _, broker := range c.brokers() {
		ids = append(ids, broker.id)
	}
	return ids
}

// Addrs returns the brokers' client addresses, in the order of BrokerIDs.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, broker := range c.brokers() {
		addrs = append(addrs, broker.clientAddr)
	}
	return addrs
}

// ClientOpts returns the options of a client that may do everything.
func (c *Cluster) ClientOpts() []kgo.Opt { return c.ClientOptsAs(SuperUser) }

// ClientOptsAs returns the options of a client that logs in as one of
// [Options.Users]. On an open cluster the user is ignored.
func (c *Cluster) ClientOptsAs(user string) []kgo.Opt {
	seeds := kgo.SeedBrokers(c.Addrs()...)
	if !c.opts.secured() {
		return []kgo.Opt{seeds}
	}
	return []kgo.Opt{seeds, kgo.SASL(plain.Auth{User: user, Pass: c.opts.password(user)}.AsMechanism())}
}

// Classpath returns the Java class path of the brokers, Kafka's clients included.
func (c *Cluster) Classpath() string { return c.kafka.classpath }
