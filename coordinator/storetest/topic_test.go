package storetest_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestTopicStoreWhileTheCleanerRuns(t *testing.T) {
	cluster := kafkatest.New(t, kafkatest.Options{Properties: map[string]string{"log.cleaner.backoff.ms": "20"}})
	site := mirrortest.NewSite(t, cluster.ClientOpts()...)
	site.CreateTopic(coordinator.DefaultTopic, 1, "cleanup.policy=compact", "segment.ms=100", "delete.retention.ms=100",
		"min.cleanable.dirty.ratio=0", "min.compaction.lag.ms=0", "max.message.bytes=2000000")
	open := func(context.Context) (coordinator.Store, func(), error) {
		store := coordinator.NewTopicStore(cluster.ClientOpts())
		return store, store.Close, nil
	}

	// The first record is superseded within the first check, so it is gone once the cleaner is at work.
	mirrortest.Eventually(t, "the cleaner to start", func() error {
		mirrortest.Must(t, "the suite", storetest.Check(t.Context(), open))
		consumer := site.NewClient(kgo.ConsumeTopics(coordinator.DefaultTopic))
		defer consumer.Close()
		fetches := consumer.PollRecords(t.Context(), 1)
		if fetches.NumRecords() == 0 || fetches.Records()[0].Offset == 0 {
			return multierr.Append(fetches.Err(), errors.New("offset 0 is still there"))
		}
		return nil
	})
	storetest.Run(t, open)
}

func TestTopicStoreAcrossBrokenConnections(t *testing.T) {
	var connections sync.Map
	options := append(mirrortest.FakeSite(t).Options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			connections.Store(connection, true)
		}
		return connection, err
	}))
	storetest.RunWithFault(t, func(context.Context) (coordinator.Store, func(), error) {
		store := coordinator.NewTopicStore(options)
		return store, store.Close, nil
	}, func() {
		for connection := range connections.Range {
			_ = connection.(net.Conn).Close()
		}
	})
}
