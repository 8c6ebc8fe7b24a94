package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

const (
	defaultTimeout = 30 * time.Second
	// A change may have to wait out a dead host's lease, or a quiet period.
	changeTimeout = 2 * time.Minute
)

func (c *command) destination() (mirror.ClusterConfig, error) {
	client, err := c.load(c.commandConfig)
	if err != nil {
		return mirror.ClusterConfig{}, err
	}
	if servers, _, err := client.Lookup("bootstrap.servers"); c.bootstrapServer == "" && (servers != "" || err != nil) {
		return client.Cluster()
	}
	destination, err := client.Cluster(c.bootstrapServer)
	if errors.Is(err, properties.ErrBootstrap) {
		err = usagef("--bootstrap-server names the destination, and %w", properties.ErrBootstrap)
	}
	return destination, err
}

// newAdmin is for the actions that need only the destination. The caller closes it.
func (c *command) newAdmin() (*mirror.Admin, error) {
	destination, err := c.destination()
	if err != nil {
		return nil, err
	}
	config, err := c.load(c.mirrorConfig)
	if err != nil {
		return nil, err
	}
	all, err := config.Options()
	if err != nil {
		return nil, err
	}
	// --create may be the first to need the state topic, which replication.factor also covers.
	var options []mirror.AdminOption
	for _, option := range all {
		if shared, ok := option.(mirror.AdminOption); ok {
			options = append(options, shared)
		}
	}
	return mirror.NewAdmin(destination, options...)
}

// newMirror reads --mirror-config and checks all of it, also for the actions that need only the source.
func (c *command) newMirror(more ...mirror.Option) (_ *mirror.Mirror, source mirror.ClusterConfig, _ error) {
	destination, err := c.destination()
	if err != nil {
		return nil, source, err
	}
	config, err := c.load(c.mirrorConfig)
	if err != nil {
		return nil, source, err
	}
	if source, err = config.Cluster(); err != nil {
		return nil, source, err
	}
	options, err := config.Options()
	if err != nil {
		return nil, source, err
	}
	m, err := mirror.New(c.mirror, source, destination, append(options, more...)...)
	if err != nil {
		return nil, source, fmt.Errorf("mirror %q with %s: %w", c.mirror, config, err)
	}
	return m, source, nil
}

// withAdmin is [within] for a job on the destination.
func withAdmin[T any](ctx context.Context, c *command, limit time.Duration, job func(context.Context, *mirror.Admin) (T, error)) (none T, _ error) {
	admin, err := c.newAdmin()
	if err != nil {
		return none, err
	}
	defer admin.Close()
	return within(ctx, c, limit, func(ctx context.Context) (T, error) { return job(ctx, admin) })
}

// within runs a job under --timeout, or else under the action's own limit, where 0 is none.
func within[T any](ctx context.Context, c *command, limit time.Duration, job func(context.Context) (T, error)) (T, error) {
	if limit = cmp.Or(c.timeout, limit); limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	result, err := job(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("not done after %v (see --timeout): %w", limit, err)
	}
	return result, err
}
