package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
)

// hostVariable holds a hostOrder in JSON, and makes this program a host.
const hostVariable = "CLUSTERMIRROR_SOAK_HOST"

type hostOrder struct{ Source, Destination []string }

// usage is what a host holds.
type usage struct{ HeapBytes, Goroutines, Connections int64 }

// runHost runs the mirror until standard input ends, which it does at the latest with the soak.
// Each JSON string that comes in asks for the usage, and says where to write profiles.
func runHost() error {
	// The default rate would miss a leak of some hundred kilobytes.
	runtime.MemProfileRate = 8 << 10
	var order hostOrder
	if err := json.Unmarshal([]byte(os.Getenv(hostVariable)), &order); err != nil {
		return err
	}
	m, err := mirror.New(mirrorName, mirror.Cluster(kgo.SeedBrokers(order.Source...)), mirror.Cluster(kgo.SeedBrokers(order.Destination...)),
		mirror.WithTranslatedTopics(".*-"+string(translated)), mirror.WithPackedTopics(".*-"+string(packed)), mirror.WithAtomicTopics(".*-"+string(atomicSet)),
		mirror.WithDeletedTopicsPolicy(mirror.DeleteCopies), mirror.WithDestructiveSyncDelay(time.Second),
		mirror.WithMetadataRefreshInterval(3*time.Second),
		// With a longer history, the state's size would follow the pace of the rounds.
		mirror.WithHistoryRetention(5*time.Second),
		mirror.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	answered := make(chan error, 1)
	go func() {
		defer cancel()
		answered <- answerUntilInputEnds()
	}()
	if err := m.Run(ctx); err != nil || ctx.Err() == nil {
		return multierr.Append(errors.New("the mirror has ended"), err)
	}
	return <-answered
}

func answerUntilInputEnds() error {
	questions, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for questions.More() {
		var profiles string
		if err := questions.Decode(&profiles); err != nil {
			return err
		}
		now, err := measure()
		if err := multierr.Combine(err, writeProfile("heap", profiles), writeProfile("goroutine", profiles), answers.Encode(now)); err != nil {
			return err
		}
	}
	return nil
}

func measure() (usage, error) {
	// What lies in a sync.Pool outlives one collection.
	runtime.GC()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	now := usage{HeapBytes: int64(memory.HeapAlloc), Goroutines: int64(runtime.NumGoroutine())}
	// The system's count also has a socket that its client has forgotten.
	files, err := os.ReadDir("/dev/fd")
	for _, file := range files {
		var stat syscall.Stat_t
		if fd, err := strconv.Atoi(file.Name()); err == nil && syscall.Fstat(fd, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFSOCK {
			now.Connections++
		}
	}
	return now, err
}

func writeProfile(kind, prefix string) error {
	file, err := os.Create(fmt.Sprintf("%s.%s", prefix, kind))
	if err != nil {
		return err
	}
	return multierr.Append(pprof.Lookup(kind).WriteTo(file, 0), file.Close())
}
