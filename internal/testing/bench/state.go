package main

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/mirror"
)

// tinyRate is how many transactions of one record are written a second.
const tinyRate = 100

// measureState mirrors tiny transactions as they come, in a translated topic. It then weighs all that the
// mirror has written to its state topic against the copy, and times an operator's look and stop.
func (b *bench) measureState(ctx context.Context, t task) (_ sample, err error) {
	destination := mirror.Cluster(b.destination.kafka.ClientOpts()...)
	host, err := mirror.New("bench", mirror.Cluster(b.source.kafka.ClientOpts()...), destination, mirror.WithTopics(topic), mirror.WithTranslatedTopics(topic))
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- host.Run(running) }()
	defer func() {
		stop()
		err = multierr.Append(err, <-done)
	}()
	w, began := t.Trial.Log, time.Now()
	if err := transactSteadily(ctx, b.source, w, w.Records*t.Entrant.Times); err != nil {
		return nil, err
	}
	s := sample{seconds: time.Since(began).Seconds()}
	if err := host.WaitCaughtUp(ctx); err != nil {
		return nil, err
	}
	state, stateErr := logBytes(b.destination, coordinator.DefaultTopic)
	data, dataErr := logBytes(b.destination, topic)
	if s[stateShare] = state / data; stateErr != nil || dataErr != nil {
		return nil, multierr.Append(stateErr, dataErr)
	}
	// A look waits for the host's next sign of life, so it takes many to average that out.
	const looks = 20
	for range looks {
		retry.Wait(ctx, rand.N(time.Second), nil)
		took, err := timeAdmin(destination, func(a *mirror.Admin) error { _, err := a.Describe(ctx, "bench"); return err })
		if s[describeSeconds] += took / looks; err != nil {
			return nil, err
		}
	}
	s[stopSeconds], err = timeAdmin(destination, func(a *mirror.Admin) error { _, err := a.Stop(ctx, "bench"); return err })
	return s, err
}

func transactSteadily(ctx context.Context, source site, w workload, transactions int64) error {
	client, err := source.producer(w, kgo.TransactionalID(topic), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	random, began := newRandom(), time.Now()
	for i := int64(0); i < transactions && err == nil; i++ {
		retry.Wait(ctx, time.Until(began.Add(time.Duration(i)*time.Second/tinyRate)), nil)
		if err = client.BeginTransaction(); err == nil {
			err = multierr.Append(client.ProduceSync(ctx, w.record(random, i)).FirstErr(), client.EndTransaction(ctx, kgo.TryCommit))
		}
	}
	return err
}

// timeAdmin includes the reading of the state topic, as a command's time does.
func timeAdmin(destination mirror.ClusterConfig, act func(*mirror.Admin) error) (seconds float64, _ error) {
	began := time.Now()
	admin, err := mirror.NewAdmin(destination)
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	err = act(admin)
	return time.Since(began).Seconds(), err
}

// logBytes gives the size of a topic's first partition.
func logBytes(s site, name string) (bytes float64, _ error) {
	segments, err := filepath.Glob(filepath.Join(s.kafka.DataDir(1), name+"-0", "*.log"))
	for _, segment := range segments {
		info, err := os.Stat(segment)
		if err != nil {
			return 0, err
		}
		bytes += float64(info.Size())
	}
	return bytes, err
}
