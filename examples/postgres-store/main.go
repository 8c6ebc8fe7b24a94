// Command postgres-store runs a mirror whose state is in PostgreSQL. To write a backend of your own, start from package pgstore.
//
//	DATABASE_URL=postgres://... postgres-store -source east:9092 -destination west:9092
//	DATABASE_URL=postgres://... postgres-store -destination west:9092 -stop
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

	"github.com/clustermirror/clustermirror/coordinator/pgstore"
	"github.com/clustermirror/clustermirror/mirror"
)

type settings struct {
	database, name, source, destination string
	stop                                bool
}

func main() {
	s := settings{database: os.Getenv("DATABASE_URL")}
	flag.StringVar(&s.name, "mirror", "dr", "the mirror's name")
	flag.StringVar(&s.source, "source", "", "the source's bootstrap servers")
	flag.StringVar(&s.destination, "destination", "", "the destination's bootstrap servers")
	flag.BoolVar(&s.stop, "stop", false, "fail over instead of mirroring")
	flag.Parse()
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s)
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func cluster(servers string) mirror.ClusterConfig {
	return mirror.Cluster(kgo.SeedBrokers(strings.Split(servers, ",")...))
}

func run(ctx context.Context, s settings) error {
	if s.database == "" || s.destination == "" || s.source == "" && !s.stop {
		return errors.New("set DATABASE_URL, and give -destination with -source or -stop")
	}
	store, err := pgstore.Open(ctx, s.database)
	if err != nil {
		return err
	}
	defer store.Close()

	if !s.stop {
		m, err := mirror.New(s.name, cluster(s.source), cluster(s.destination), mirror.WithStore(store), mirror.WithLogger(slog.Default()))
		if err != nil {
			return err
		}
		return m.Run(ctx)
	}
	admin, err := mirror.NewAdmin(cluster(s.destination), mirror.WithStore(store))
	if err != nil {
		return err
	}
	defer admin.Close()
	report, err := admin.Stop(ctx, s.name)
	for _, topic := range report.Topics {
		fmt.Println(topic.Topic, topic.State, topic.Incomplete)
	}
	return err
}
