// Command soak runs a mirror on real Kafka while topics and groups come and go and hosts and brokers restart.
// It exits with 1 if a copy differs, or if memory, goroutines, connections or state grow over the run's second half.
//
// Start with soak.round in round.go. The rule for "flat" is in flat.go, and docs/contributing/soak.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/multierr"
)

func main() {
	run := runSoak
	if os.Getenv(hostVariable) != "" {
		run = runHost
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func runSoak() (err error) {
	length := flag.Duration("for", time.Hour, "how long to run")
	dir := flag.String("dir", "", "an existing directory for the samples and the hosts' logs and profiles (default: a new temporary one)")
	flag.Parse()
	if *dir == "" {
		if *dir, err = os.MkdirTemp("", "soak"); err != nil {
			return err
		}
	}
	fmt.Fprintln(os.Stderr, "Samples, logs and profiles are in", *dir)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	s := &soak{length: *length, dir: *dir, progress: os.Stderr}
	err = s.run(ctx)
	// The figures are worth printing even if the run broke off.
	text, verdict := s.report()
	fmt.Print(text)
	return multierr.Append(err, verdict)
}
