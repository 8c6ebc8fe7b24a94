package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
)

// sample is what one copy cost.
type sample struct {
	Wall, CPU time.Duration
	// PeakBytes is the highest resident size of the whole process, start-up included.
	PeakBytes int64
}

// stopwatch measures this process from the end of its start-up.
type stopwatch struct {
	began   time.Time
	usage   syscall.Rusage
	profile *os.File
}

func startStopwatch(profile string) (w stopwatch, err error) {
	if profile != "" {
		if w.profile, err = os.Create(profile); err != nil {
			return w, err
		}
		if err := pprof.StartCPUProfile(w.profile); err != nil {
			return w, errors.Join(err, w.profile.Close())
		}
	}
	w.began = time.Now()
	err = syscall.Getrusage(syscall.RUSAGE_SELF, &w.usage)
	return w, err
}

func (w stopwatch) stop() (sample, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	s := sample{Wall: time.Since(w.began), CPU: cpuTime(usage) - cpuTime(w.usage), PeakBytes: peakBytes(usage)}
	if w.profile != nil {
		pprof.StopCPUProfile()
		err = errors.Join(err, w.profile.Close())
	}
	return s, err
}

func cpuTime(usage syscall.Rusage) time.Duration {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// peakBytes prefers /proc, because on Linux a child's rusage starts with its parent's peak.
func peakBytes(usage syscall.Rusage) int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
		return kibibytes << 10
	}
	// macOS counts in bytes.
	return usage.Maxrss
}
