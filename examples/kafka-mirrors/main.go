// Command kafka-mirrors hosts, inspects and fails over mirrors. It uses only the
// library's public API. Run it with --help for its actions.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/clustermirror/clustermirror/mirror"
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

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the program at once.
	context.AfterFunc(ctx, restoreSignals)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &command{stdin: stdin, output: output{stdout: stdout, stderr: newConsole(stderr)}}
	err := c.parse(args)
	if err == nil {
		err = c.action.do(ctx, c)
	}
	if err == nil {
		return exitDone
	}
	c.notef("kafka-mirrors: %v", err)
	if errors.As(err, new(usageError)) || errors.Is(err, mirror.ErrInvalid) {
		c.notef("Run kafka-mirrors --help for usage.")
		return exitUsage
	}
	return exitFailed
}
