package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	if c.flow != nil {
		return c.flow.Destination().Cluster()
	}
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

// mirrorOptions gives the mirror's keys, and the file with the source's client settings. Both are empty if no flag names a file.
func (c *command) mirrorOptions() (_ []mirror.Option, source *properties.File, err error) {
	if c.flow != nil {
		options, err := c.flow.Options()
		return options, c.flow.Source(), err
	}
	if source, err = c.load(c.mirrorConfig); err != nil {
		return nil, nil, err
	}
	options, err := source.Options()
	return options, source, err
}

// adminOptions gives the keys that an admin needs too: --create may be what creates the state topic, and --stop logs in to the schema registry.
func (c *command) adminOptions() ([]mirror.AdminOption, error) {
	if c.flow != nil {
		return c.flow.AdminOptions()
	}
	file, err := c.load(c.mirrorConfig)
	if err != nil {
		return nil, err
	}
	return file.AdminOptions()
}

// newAdmin is for the actions that need only the destination. The caller closes it.
func (c *command) newAdmin() (*mirror.Admin, error) {
	destination, err := c.destination()
	if err != nil {
		return nil, err
	}
	options, err := c.adminOptions()
	// MirrorMaker's file is given to every action, and a fault in its filters must not stand in the way of a failover.
	if err != nil && (c.flow == nil || slices.Contains(c.action.needs, "mirror-config")) {
		return nil, err
	}
	return mirror.NewAdmin(destination, slices.Concat([]mirror.AdminOption{mirror.WithoutGoNames()}, options, c.stores.options)...)
}

// newMirror validates all of the mirror's file, so it is called also by the actions that need only the source.
func (c *command) newMirror(more ...mirror.Option) (_ *mirror.Mirror, source mirror.ClusterConfig, _ error) {
	destination, err := c.destination()
	if err != nil {
		return nil, source, err
	}
	options, config, err := c.mirrorOptions()
	if err != nil {
		return nil, source, err
	}
	if source, err = config.Cluster(); err != nil {
		return nil, source, err
	}
	for _, store := range c.stores.options {
		options = append(options, store)
	}
	options = append(options, mirror.WithoutGoNames())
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
		err = timedOut{limit, err}
	}
	return result, err
}

// timedOut is the error of a job that has reached its time limit.
type timedOut struct {
	limit time.Duration
	cause error
}

// Error leaves out Go's own words for a time-out, which would stand where an operator looks for the remedy.
func (e timedOut) Error() string {
	cause := e.cause.Error()
	for _, joint := range []string{"; ", ": "} {
		cause = strings.TrimSuffix(cause, joint+context.DeadlineExceeded.Error())
	}
	return fmt.Sprintf("not done after %v (see --timeout): %s", e.limit, cause)
}

func (e timedOut) Unwrap() error { return e.cause }
