package kafkatest

import (
	"context"
	"fmt"
	"syscall"
)

// PID returns a broker's process ID, or 0 if it is down or unknown.
func (c *Cluster) PID(broker int32) int {
	n, err := c.broker(broker)
	if err != nil {
		return 0
	}
	return n.pid()
}

// DataDir returns a broker's log directory, or "" if the broker is unknown.
func (c *Cluster) DataDir(broker int32) string {
	n, err := c.broker(broker)
	if err != nil {
		return ""
	}
	return n.dataDir()
}

// Kill crashes a broker and waits until its process is gone.
func (c *Cluster) Kill(broker int32) error { return c.stop(broker, syscall.SIGKILL) }

// Shutdown lets a broker hand over its partitions, and waits until it is gone.
func (c *Cluster) Shutdown(broker int32) error { return c.stop(broker, syscall.SIGTERM) }

// Freeze suspends a broker, and waits until all of its threads stand still. Its connections stay open and go unanswered.
func (c *Cluster) Freeze(broker int32) error { return c.signal(broker, syscall.SIGSTOP) }

// Thaw resumes a frozen broker. It does not wait for the broker to catch up.
func (c *Cluster) Thaw(broker int32) error { return c.signal(broker, syscall.SIGCONT) }

// Restart starts a broker again on the same ports and data, after killing it if
// it still runs, and returns once it serves. If no other broker is down or
// frozen, it also waits until every replica is in sync.
func (c *Cluster) Restart(ctx context.Context, broker int32) error {
	n, err := c.broker(broker)
	if err != nil {
		return err
	}
	_ = n.stop(syscall.SIGKILL) // If the process survives, launch says so.
	if c.opts.ZooKeeper {
		if err := c.awaitDeregistered(ctx, n); err != nil {
			return fmt.Errorf("restart broker %d: %w", broker, err)
		}
	}
	if err := n.launch(c.guard, c.javaArgs); err != nil {
		return err
	}
	if err := c.awaitServing(ctx, []*node{n}); err != nil {
		return fmt.Errorf("restart broker %d: %w", broker, err)
	}
	return nil
}

func (c *Cluster) stop(broker int32, sig syscall.Signal) error {
	n, err := c.broker(broker)
	if err != nil {
		return err
	}
	return n.stop(sig)
}

func (c *Cluster) signal(broker int32, sig syscall.Signal) error {
	n, err := c.broker(broker)
	if err != nil {
		return err
	}
	return n.signal(sig)
}

func (c *Cluster) broker(id int32) (*node, error) {
	if id < 1 || int(id) > c.opts.Brokers {
		return nil, fmt.Errorf("no broker %d among %v", id, c.BrokerIDs())
	}
	return c.brokers()[id-1], nil
}
