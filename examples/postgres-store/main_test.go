//go:build linux

package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/storeserver"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestMirrorAndFailOver(t *testing.T) {
	east, west := kafkatest.NewPair(t, kafkatest.Options{})
	a, b := mirrortest.NewSite(t, east.ClientOpts()...), mirrortest.NewSite(t, west.ClientOpts()...)
	s := settings{database: storeserver.Postgres(t), name: "dr", source: strings.Join(east.Addrs(), ","), destination: strings.Join(west.Addrs(), ",")}
	a.CreateTopic("orders", 1, "compression.type=gzip")
	a.NewTransactor().Write("orders", 0, mirrortest.Records(0, 10)...).Commit()
	a.Commit("billing", "orders", 7)
	ctx, endHost := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- run(ctx, s) }()
	defer func() {
		endHost()
		mirrortest.Must(t, "the host", <-ended)
	}()
	b.AwaitEnd("orders", 0, 11)
	b.AwaitCommitted("billing", "orders", 7)
	mirrortest.AssertIdentical(t, a, b, "orders")
	mirrortest.Must(t, "kill the source", east.Kill(east.BrokerIDs()[0]))

	stop := s
	stop.stop = true
	mirrortest.Must(t, "fail over", run(t.Context(), stop))

	b.AwaitConfigs("orders", "compression.type=gzip")
	admin, err := mirror.NewAdmin(b.Cluster())
	mirrortest.Must(t, "make an admin", err)
	defer admin.Close()
	if _, err := admin.Describe(t.Context(), "dr"); !errors.Is(err, mirror.ErrUnknownMirror) || b.HasTopic(coordinator.DefaultTopic) {
		t.Errorf("some state is in Kafka: %v", err)
	}
}
