package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
)

// endsInterval is how often the destination is asked how far a copier has come that does not time itself.
const endsInterval = 20 * time.Millisecond

// awaitEnds returns once the logs' ends add up to at least so much, and gives their sum.
func awaitEnds(ctx context.Context, destination cluster.Client, logs []cluster.Log, least int64) (int64, error) {
	for retry.Wait(ctx, endsInterval, nil) {
		if ends, err := total(destination.HighWatermarks(ctx, logs...)); err != nil || ends >= least {
			return ends, err
		}
	}
	return 0, ctx.Err()
}

// copyWatched times a process from outside: from its start until the destination has the whole log.
func (b *bench) copyWatched(ctx context.Context, t task) (sample, error) {
	logs, err := logsOf(ctx, b.destination.client, topic)
	if err != nil {
		return nil, err
	}
	if err := warmMemory(t); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	process, err := b.processFor(ctx, t)
	if err != nil {
		return nil, err
	}
	var output strings.Builder
	process.Stdout, process.Stderr = &output, &output
	t.Spawned = time.Now()
	if err := process.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error)
	go func() {
		err := process.Wait()
		stop()
		ended <- err
	}()
	s, err := b.watchProcess(ctx, t, process.Process.Pid, logs)
	stop()
	if exit := <-ended; err != nil {
		return nil, fmt.Errorf("%w; the process ended with %w:\n%s", err, exit, &output)
	}
	return s, nil
}

func (b *bench) watchProcess(ctx context.Context, t task, pid int, logs []cluster.Log) (sample, error) {
	watch, err := startStopwatchOn(t, pid)
	if err != nil {
		return nil, err
	}
	if _, err := awaitEnds(ctx, b.destination.client, logs, 1); err != nil {
		return nil, err
	}
	first := time.Since(t.Spawned).Seconds()
	if _, err := awaitEnds(ctx, b.destination.client, logs, t.Trial.Log.ends()); err != nil {
		return nil, err
	}
	s, err := watch.stop()
	s[seconds], s[untilWrite], s[afterWrite] = s[fromStart], first, s[fromStart]-first
	return s, err
}

// processFor gives the loop, or a kafka-mirrors command as the README runs it.
func (b *bench) processFor(ctx context.Context, t task) (*exec.Cmd, error) {
	if t.Entrant.Copier == byLoop {
		return childFor(ctx, t)
	}
	config := filepath.Join(b.dir, "source.properties")
	command := exec.CommandContext(ctx, b.commands[t.Entrant.Copier],
		"--bootstrap-server", strings.Join(t.Destination, ","), "--run", "--mirror", "bench", "--mirror-config", config)
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	return command, os.WriteFile(config, fmt.Appendf(nil, "bootstrap.servers=%s\ntopics.include=%s\n", strings.Join(t.Source, ","), topic), 0o600)
}
