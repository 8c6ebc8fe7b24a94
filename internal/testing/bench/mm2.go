package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

const mirrorMakerVersion = "4.3.2"

// connectWorker runs MirrorMaker 2. It lives through all runs, so its code is compiled when the clock starts.
type connectWorker struct {
	*kafkatest.Worker
	// runs names the connectors: one with a new name has no stored offsets.
	runs int
}

func startConnectWorker(ctx context.Context, destination []string) (*connectWorker, error) {
	log.Printf("starting MirrorMaker 2 from Kafka %s", mirrorMakerVersion)
	worker, err := kafkatest.StartWorker(ctx, mirrorMakerVersion, destination)
	if err != nil {
		return nil, fmt.Errorf("%w\nto go without it, pass -copiers mirror,loop,replay,command,release", err)
	}
	w := &connectWorker{Worker: worker}
	for w.call(ctx, http.MethodGet, "/connectors", nil) != nil {
		if w.PID() == 0 || !retry.Wait(ctx, 200*time.Millisecond, nil) {
			defer w.close()
			return nil, fmt.Errorf("MirrorMaker 2 did not start:\n%s", w.LogTail())
		}
	}
	return w, nil
}

func (w *connectWorker) close() {
	if w == nil {
		return
	}
	if err := w.Close(); err != nil {
		log.Printf("stopping MirrorMaker 2: %v", err)
	}
}

// connectorConfig is tuned for catching up, and leaves out all work but the copy.
func connectorConfig(t task) map[string]string {
	config := map[string]string{
		"connector.class":          "org.apache.kafka.connect.mirror.MirrorSourceConnector",
		"replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
		"tasks.max":                "2", "topics": topic, "replication.factor": fmt.Sprint(t.Trial.Replicas),
		"source.cluster.alias": "source", "source.cluster.bootstrap.servers": strings.Join(t.Source, ","),
		"target.cluster.alias": "target", "target.cluster.bootstrap.servers": strings.Join(t.Destination, ","),
		"emit.offset-syncs.enabled": "false", "sync.topic.configs.enabled": "false", "sync.topic.acls.enabled": "false",

		"source.consumer.isolation.level": "read_committed", "source.consumer.max.poll.records": "10000",
		"source.consumer.max.partition.fetch.bytes": fmt.Sprint(partitionFetchBytes(t.Trial.Log)),
		"source.consumer.receive.buffer.bytes":      "-1",

		"producer.override.acks": "all", "producer.override.enable.idempotence": "true",
		"producer.override.max.in.flight.requests.per.connection": "5",
		"producer.override.compression.type":                      t.Trial.Log.Codec.String(),
		"producer.override.batch.size":                            fmt.Sprint(256 << 10), "producer.override.linger.ms": "10",
		"producer.override.buffer.memory": fmt.Sprint(bufferBytes / 2), "producer.override.max.request.size": fmt.Sprint(4 << 20),
		"producer.override.send.buffer.bytes": "-1", "producer.override.compression.zstd.level": "1",
		"producer.override.bootstrap.servers": strings.Join(t.Destination, ","),
	}
	if t.Certificate != "" {
		for _, client := range []string{"source.cluster.", "target.cluster.", "producer.override."} {
			config[client+"security.protocol"] = "SSL"
			config[client+"ssl.truststore.type"], config[client+"ssl.truststore.certificates"] = "PEM", t.Certificate
		}
	}
	return config
}

// copy starts the clock when the first records show on the destination.
func (w *connectWorker) copy(ctx context.Context, t task, destination cluster.Client) (_ sample, err error) {
	logs, err := logsOf(ctx, destination, topic)
	if err != nil {
		return nil, err
	}
	if err := warmMemory(t); err != nil {
		return nil, err
	}
	// This resets the peak resident size, to what the heap has kept from earlier runs.
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", w.PID()), []byte("5"), 0); err != nil {
		return nil, err
	}
	w.runs++
	connector := fmt.Sprint("/connectors/run-", w.runs)
	if err := w.call(ctx, http.MethodPut, connector+"/config", connectorConfig(t)); err != nil {
		return nil, err
	}
	defer func() { err = multierr.Append(err, w.call(ctx, http.MethodDelete, connector, nil)) }()
	missed, err := awaitEnds(ctx, destination, logs, 1)
	if err != nil {
		return nil, fmt.Errorf("%w:\n%s", err, w.LogTail())
	}
	watch, err := startStopwatchOn(t, w.PID())
	if err == nil {
		_, err = awaitEnds(ctx, destination, logs, t.Trial.Log.Records)
	}
	if err != nil {
		return nil, fmt.Errorf("%w:\n%s", err, w.LogTail())
	}
	return watch.stopLate(missed, t.Trial.Log.Records)
}

func (w *connectWorker) call(ctx context.Context, method, path string, config map[string]string) error {
	var body bytes.Buffer
	if config != nil {
		if err := json.NewEncoder(&body).Encode(config); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, w.URL()+path, &body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(reply.Body, 4<<10))
	if reply.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, text)
	}
	return err
}
