package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/metrics"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
)

// stopwatch measures a copier from the end of its start-up.
type stopwatch struct {
	task task
	// pid is the copier's process.
	pid     int
	began   time.Time
	before  sample
	profile *os.File
}

// warmMemory writes and drops a file as large as the copy. A virtual machine gives free memory back to
// its host within seconds, and the broker would pay for getting it again, the more the longer a copier's start-up.
func warmMemory(t task) error {
	file, err := os.CreateTemp(os.Getenv(kafkatest.DirVariable), "bench-")
	if err != nil {
		return err
	}
	block := make([]byte, 1<<20)
	for left := t.StoredBytes*int64(t.Trial.Replicas) + bufferBytes; left > 0 && err == nil; left -= int64(len(block)) {
		_, err = file.Write(block)
	}
	return multierr.Combine(err, os.Remove(file.Name()), file.Close())
}

func startStopwatch(t task) (stopwatch, error) { return startStopwatchOn(t, os.Getpid()) }

func startStopwatchOn(t task, pid int) (w stopwatch, err error) {
	w = stopwatch{task: t, pid: pid}
	if t.Profile != "" {
		if w.profile, err = os.Create(t.Profile); err != nil {
			return w, err
		}
		if err := pprof.StartCPUProfile(w.profile); err != nil {
			return w, multierr.Append(err, w.profile.Close())
		}
	}
	w.before, err = w.counters()
	w.began = time.Now()
	return w, err
}

func (w stopwatch) stop() (sample, error) {
	elapsed := time.Since(w.began)
	s, err := w.counters()
	for figure := range s {
		s[figure] -= w.before[figure]
	}
	peak, peakErr := peakBytes(w.pid)
	s[seconds], s[peakMiB] = elapsed.Seconds(), float64(peak)/(1<<20)
	s[allSeconds] = s[cpuSeconds] + s[brokerSeconds]
	if spawned := w.task.Spawned; !spawned.IsZero() {
		s[fromStart] = (w.began.Sub(spawned) + elapsed).Seconds()
	}
	if w.profile != nil {
		pprof.StopCPUProfile()
		err = multierr.Append(err, w.profile.Close())
	}
	return s, multierr.Append(err, peakErr)
}

// stopLate is for a stopwatch that was started when some offsets had been copied already. It scales the rest up to the whole.
func (w stopwatch) stopLate(missed, whole int64) (sample, error) {
	s, err := w.stop()
	if missed > whole/2 {
		return nil, errors.New("most of the copy was over before the clock started: raise -size")
	}
	return s.scaled(float64(whole) / float64(whole-missed)), err
}

// scaled gives what that many times the work would have cost.
func (s sample) scaled(factor float64) sample {
	for figure := range s {
		if figure != peakMiB && figure != fromStart {
			s[figure] *= factor
		}
	}
	return s
}

// counters reads the figures that only rise.
func (w stopwatch) counters() (sample, error) {
	own, err := cpuTime(w.pid)
	s := sample{cpuSeconds: own.Seconds()}
	for _, pid := range w.task.Brokers {
		spent, brokerErr := cpuTime(pid)
		s[brokerSeconds], err = s[brokerSeconds]+spent.Seconds(), multierr.Append(err, brokerErr)
	}
	if w.pid == os.Getpid() {
		objects := []metrics.Sample{{Name: "/gc/heap/allocs:objects"}}
		metrics.Read(objects)
		s[allocations] = float64(objects[0].Value.Uint64())
	}
	return s, err
}

// cpuTime gives a process's user and system time.
func cpuTime(pid int) (time.Duration, error) {
	if pid == os.Getpid() {
		var usage syscall.Rusage
		err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
	}
	const tick, fieldsBefore = 10 * time.Millisecond, 11
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	_, afterName, _ := strings.Cut(string(stat), ") ")
	fields := strings.SplitN(afterName, " ", fieldsBefore+1)
	var user, system time.Duration
	_, err = fmt.Sscan(fields[len(fields)-1], &user, &system)
	return (user + system) * tick, err
}

// peakBytes gives a process's highest resident size. A child's rusage would start with its parent's.
func peakBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes << 10, err
}
