// Package command is the kafka-mirrors command, which hosts, inspects and fails over mirrors. A program builds it
// around its own store with [Main] and [WithStore]. It uses only the library's public API.
// The table in actions.go leads to the code of each action.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

// The exit statuses, on which scripts depend.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// usageError is a mistake in the arguments or in a file that they name.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command on the process's arguments, streams and signals, and exits.
func Main(options ...Option) {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, restoreSignals)
	os.Exit(Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr, options...))
}

// Run does one call of the command, and gives its exit status: 0 done, 1 failed or found a problem, 2 wrong usage.
// Args lacks the program's name. The end of ctx counts as an interruption.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer, options ...Option) int {
	c := &command{stdin: stdin, files: make(map[string]*properties.File)}
	c.output = output{stdout: stdout, stderr: newConsole(stderr), printed: new(bool)}
	c.stores.openers = make(map[string]func(context.Context, string) (coordinator.Store, error))
	for _, o := range options {
		o.apply(&c.stores)
	}
	defer c.stores.close()
	err := c.parse(args)
	if err != nil {
		c.json = asksForJSON(args)
	}
	if c.jsonLog = c.json && c.action.name == "run"; err == nil {
		err = c.loadFlow()
	}
	if err == nil && c.action.name != "" {
		err = c.openStores(ctx)
	}
	if err == nil {
		err = c.action.do(ctx, c)
	}
	if err == nil {
		return exitDone
	}
	return c.fail(c.stores.explain(err))
}

// fail reports an error and gives the exit status. With --json it makes sure that stdout has a JSON value.
func (c *command) fail(err error) int {
	status := exitFailed
	if errors.As(err, new(usageError)) || errors.Is(err, mirror.ErrInvalid) {
		status = exitUsage
	}
	if c.json && !*c.printed {
		// If stdout is broken, the error still goes to stderr below.
		_ = c.printJSON(c.heading(err))
	}
	if c.jsonLog {
		c.logger().Error("failed", "error", err)
		return status
	}
	if c.notef("kafka-mirrors: %s", foldedError(err)); status == exitUsage {
		c.notef("Run kafka-mirrors --help for usage.")
	} else {
		c.noteLines(c.afterError(err))
	}
	return status
}
