package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
	"github.com/clustermirror/clustermirror/mirror/properties/kerberos"
	"github.com/clustermirror/clustermirror/mirror/properties/mskiam"
)

const (
	defaultTimeout = 30 * time.Second
	// changeTimeout is longer, because a change may have to wait for a dead host's lease to expire, or for a quiet period.
	changeTimeout = 2 * time.Minute
)

// logins goes to every file that the command reads.
var logins = properties.WithLogins(mskiam.Login(), kerberos.Login())

// load reads each file only once, and logs its warnings then. A pipe would be empty at a second read, and empty
// settings mean a connection with no protection. An empty path gives an empty file.
func (c *command) load(path string) (*properties.File, error) {
	if path == "" {
		return new(properties.File), nil
	}
	if file, done := c.files[path]; done {
		return file, nil
	}
	file, err := properties.Load(path, properties.WithLogger(c.logger()), logins)
	if err != nil {
		return nil, err
	}
	c.files[path] = file
	warnings := file.ClientWarnings
	if path == c.mirrorConfig {
		warnings = file.Warnings
	}
	for _, w := range warnings() {
		c.logger().Warn(w.Message, "file", w.File, "line", w.Line, "key", w.Key)
	}
	return file, nil
}

func (c *command) destination() (mirror.ClusterConfig, error) {
	client, err := c.load(c.commandConfig)
	if err != nil {
		return mirror.ClusterConfig{}, err
	}
	for _, key := range []string{"bootstrap.servers", "metadata.broker.list"} {
		if servers, _, err := client.Lookup(key); c.bootstrapServer == "" && (servers != "" || err != nil) {
			return client.Cluster()
		}
	}
	destination, err := client.Cluster(c.bootstrapServer)
	if errors.Is(err, properties.ErrBootstrap) {
		err = usagef("--bootstrap-server names the destination, and %w", properties.ErrBootstrap)
	}
	return destination, err
}

// configs reads the destination's settings and the file of --mirror-config, which is empty without that flag.
func (c *command) configs() (destination mirror.ClusterConfig, config *properties.File, err error) {
	if destination, err = c.destination(); err == nil {
		config, err = c.load(c.mirrorConfig)
	}
	return destination, config, err
}

// newAdmin is for the actions that need only the destination. The caller closes it.
func (c *command) newAdmin() (*mirror.Admin, error) {
	destination, config, err := c.configs()
	if err != nil {
		return nil, err
	}
	all, err := config.Options()
	if err != nil {
		return nil, err
	}
	// --create may be what creates the state topic, so the admin gets the file's options too, such as replication.factor.
	var options []mirror.AdminOption
	for _, option := range all {
		if shared, ok := option.(mirror.AdminOption); ok {
			options = append(options, shared)
		}
	}
	return mirror.NewAdmin(destination, options...)
}

// newMirror validates all of --mirror-config, so it is called also by the actions that need only the source.
func (c *command) newMirror(more ...mirror.Option) (_ *mirror.Mirror, source mirror.ClusterConfig, _ error) {
	destination, config, err := c.configs()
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

// withAdmin runs a job with an Admin for the destination, under the time limit of [within].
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
