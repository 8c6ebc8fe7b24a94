package main

// This file is compiled against today's library and against the first release's, so it uses only what both have.

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
)

const (
	// hostVariable holds a hostOrder in JSON, and makes this program a host.
	hostVariable = "CLUSTERMIRROR_CAMPAIGN_HOST"
	// hostClientID is what quotas apply to.
	hostClientID = "campaign-host"
)

type hostOrder struct {
	Mirror, Keys, Proxy string
	Source, Destination []string
}

type proxyDialer = func(proxy string) func(ctx context.Context, network, broker string) (net.Conn, error)

// becomeHost returns only if this process is not meant to be a host.
func becomeHost(dialer proxyDialer) {
	if order, isHost := os.LookupEnv(hostVariable); isHost {
		if err := runHost(order, dialer); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
}

func runHost(encoded string, dialer proxyDialer) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var order hostOrder
	if err := json.Unmarshal([]byte(encoded), &order); err != nil {
		return err
	}
	file, err := properties.Parse("the campaign's keys", strings.NewReader(order.Keys))
	if err != nil {
		return err
	}
	options, err := file.Options()
	if err != nil {
		return err
	}
	through := func(brokers []string) mirror.ClusterConfig {
		return mirror.Cluster(kgo.SeedBrokers(brokers...), kgo.Dialer(dialer(order.Proxy)), kgo.ClientID(hostClientID))
	}
	m, err := mirror.New(order.Mirror, through(order.Source), through(order.Destination),
		append(options, mirror.WithLogger(slog.New(slog.NewJSONHandler(os.Stderr, nil))))...)
	if err != nil {
		return err
	}
	go func() {
		// Standard input ends when the campaign does, however that ends.
		_, _ = io.Copy(io.Discard, os.Stdin)
		log.Fatal("the campaign has ended")
	}()
	if err := m.Run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}
