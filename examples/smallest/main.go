// Command smallest is the least that embeds a mirror. It copies the topics whose names begin with "orders", until it is interrupted.
//
//	smallest east:9092 west:9092
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: smallest SOURCE DESTINATION")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], os.Args[2])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, from, to string) error {
	source, destination := mirror.Cluster(kgo.SeedBrokers(from)), mirror.Cluster(kgo.SeedBrokers(to))
	m, err := mirror.New("dr", source, destination, mirror.WithTopics("orders.*"), mirror.WithLogger(slog.Default()))
	if err != nil {
		return err
	}
	return m.Run(ctx)
}
