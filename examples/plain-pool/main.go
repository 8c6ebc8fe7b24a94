// Command plain-pool runs a mirror whose pool is an ordinary consumer and producer. Copy pool.go to write a pool of your own.
//
//	plain-pool -source east:9092 -destination west:9092
//
// Its state is in the default store, so kafka-mirrors describes, stops and promotes it like any other mirror.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
)

func main() {
	name := flag.String("mirror", "dr", "the mirror's name")
	source := flag.String("source", "", "the source's bootstrap servers")
	destination := flag.String("destination", "", "the destination's bootstrap servers")
	flag.Parse()
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *name, *source, *destination)
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, name, source, destination string) error {
	if source == "" || destination == "" {
		return errors.New("give -source and -destination")
	}
	cluster := func(servers string) mirror.ClusterConfig {
		return mirror.Cluster(kgo.SeedBrokers(strings.Split(servers, ",")...))
	}
	m, err := mirror.New(name, cluster(source), cluster(destination), mirror.WithPool(NewPool), mirror.WithLogger(slog.Default()))
	if err != nil {
		return err
	}
	return m.Run(ctx)
}
