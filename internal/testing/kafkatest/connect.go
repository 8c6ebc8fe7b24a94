package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"go.uber.org/multierr"
)

// Worker is a Kafka Connect worker that has MirrorMaker 2's connectors.
type Worker struct {
	guard *guard
	ports portClaims
	node  *node
}

// StartWorker launches a standalone worker of a connect-mirror release, which writes to the brokers. Its URL answers once it is up.
func StartWorker(ctx context.Context, version string, brokers []string) (*Worker, error) {
	// The heap is that of Kafka's own scripts. The collector is the one with the most throughput.
	jvmFlags := []string{"-Xms256m", "-Xmx2g", "-XX:+UseParallelGC"}
	return startWorker(ctx, version, "org.apache.kafka.connect.cli.ConnectStandalone", jvmFlags, func(w *Worker) (_ string, err error) {
		const bytes = "org.apache.kafka.connect.converters.ByteArrayConverter"
		w.node.clientAddr, err = w.ports.claim()
		return formatProperties(map[string]string{
			"bootstrap.servers": strings.Join(brokers, ","), "listeners": w.URL(), "plugin.discovery": "service_load",
			"offset.storage.file.filename": filepath.Join(w.guard.dir, "offsets"),
			"key.converter":                bytes, "value.converter": bytes, "header.converter": bytes,
		}), err
	})
}

// StartMirrorMaker launches MirrorMaker 2 in its dedicated mode, as connect-mirror-maker.sh does, on a file with that content. It has no URL.
func StartMirrorMaker(ctx context.Context, version, file string) (*Worker, error) {
	return startWorker(ctx, version, "org.apache.kafka.connect.mirror.MirrorMaker", Options{}.jvmFlags(), func(*Worker) (string, error) { return file, nil })
}

func startWorker(ctx context.Context, version, mainClass string, jvmFlags []string, config func(*Worker) (string, error)) (_ *Worker, err error) {
	w := &Worker{}
	if w.guard, err = startGuard(); err != nil {
		return nil, err
	}
	w.node = &node{dir: w.guard.dir, mainClass: mainClass}
	if err := w.launch(ctx, version, jvmFlags, config); err != nil {
		return nil, multierr.Append(fmt.Errorf("start connect-mirror %s: %w", version, err), w.Close())
	}
	return w, nil
}

func (w *Worker) launch(ctx context.Context, version string, jvmFlags []string, config func(*Worker) (string, error)) error {
	classpath, err := resolveJars(ctx, w.guard, "connect-mirror", version, "")
	if err != nil {
		return err
	}
	content, err := config(w)
	if err != nil {
		return err
	}
	if err := os.WriteFile(w.node.configPath(), []byte(content), 0o600); err != nil {
		return err
	}
	return w.node.launch(w.guard, append(jvmFlags, "-XX:-UsePerfData",
		"-Djava.io.tmpdir="+w.guard.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath))
}

// URL is the root of the worker's REST interface.
func (w *Worker) URL() string { return "http://" + w.node.clientAddr }

// PID returns the worker's process ID, or 0 if it has ended.
func (w *Worker) PID() int { return w.node.pid() }

// LogTail returns the last lines of the worker's log.
func (w *Worker) LogTail() string { return w.node.logTail() }

// Close kills the worker and deletes its files.
func (w *Worker) Close() error {
	err := w.node.stop(syscall.SIGKILL)
	if errors.Is(err, os.ErrProcessDone) {
		err = nil
	}
	return multierr.Combine(err, w.guard.close(), w.ports.release())
}
