//go:build !race

package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/simulation/replayable"
)

const (
	traceVariable = "SIMULATION_TRACE"
	cpuSeconds    = 60
)

// playHere is the process that plays one seed. It prints the result as its last line.
func playHere(t *testing.T, seed uint64) {
	var out io.Writer
	if os.Getenv(traceVariable) != "" {
		out = os.Stdout
	}
	// A seed that spins is ended by its CPU time, which does not depend on how busy the machine is.
	if err := syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: cpuSeconds, Max: cpuSeconds}); err != nil {
		t.Fatal(err)
	}
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, func(t *testing.T) {
		if err := json.NewEncoder(os.Stdout).Encode(Run(seed, out)); err != nil {
			t.Fatal(err)
		}
		os.Exit(0)
	})
}

var buildDir string

func TestMain(m *testing.M) {
	flag.Parse()
	if *seeds == 0 {
		*seeds = usualSeeds
		if testing.Short() {
			*seeds = shortSeeds
		}
	}
	m.Run()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
}

var buildOnce = sync.OnceValues(func() (_ replayable.Binary, err error) {
	if buildDir, err = os.MkdirTemp("", "simulation"); err != nil {
		return "", err
	}
	return replayable.Build(context.Background(), buildDir, smallSizes...)
})

func build(t *testing.T) replayable.Binary {
	t.Helper()
	binary, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// outcome is a seed's result, with what its process printed and cost.
type outcome struct {
	Result
	seed   uint64
	output []byte
	cpu    time.Duration
}

// play counts a process that panics, spins or hangs as a violation.
func play(ctx context.Context, binary replayable.Binary, seed uint64, env ...string) outcome {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	command := binary.Command(ctx, "TestReplay", seed, env...)
	output, err := command.CombinedOutput()
	o := outcome{seed: seed, output: output}
	if err == nil {
		o.cpu = command.ProcessState.UserTime() + command.ProcessState.SystemTime()
		output = bytes.TrimSpace(output)
		err = json.Unmarshal(output[bytes.LastIndexByte(output, '\n')+1:], &o.Result)
	}
	if err != nil {
		o.Violation = fmt.Sprintf("the process failed: %v\n%.2000s", err, output)
	}
	return o
}

// playAll plays seeds on all cores, until each returns false. It calls each for one seed at a time.
func playAll(ctx context.Context, binary replayable.Binary, first, count uint64, env []string, each func(outcome) bool) {
	var taken atomic.Uint64
	var mu sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := taken.Add(1); n <= count; n = taken.Add(1) {
				o := play(ctx, binary, first+n-1, env...)
				mu.Lock()
				if !each(o) {
					taken.Store(count)
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
}
