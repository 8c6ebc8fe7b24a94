package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"

	"go.uber.org/multierr"
)

// taskVariable holds a task in JSON, and makes this program a child that does it.
const taskVariable = "CLUSTERMIRROR_BENCH_TASK"

// task is one copy.
type task struct {
	Trial               trial
	Entrant             entrant
	Source, Destination []string
	StoredBytes         int64
	// Link is the address of the proxy to the source, or empty.
	Link string
	// DestinationLink is the same for the destination.
	DestinationLink string
	// Brokers lists the processes of both clusters.
	Brokers []int
	// Profile is where to write a CPU profile, or empty.
	Profile string
}

// partial reports whether the task leaves something other than a whole copy: the start of one, or one that still has its tombstones.
func (t task) partial() bool {
	return t.Entrant.Padded || t.Entrant.Copier == byReplay && t.Trial.Log.Holes > 0
}

// spawn does a task in a process of its own, whose CPU time and memory are the copier's alone.
func spawn(ctx context.Context, t task) (s sample, _ error) {
	self, selfErr := os.Executable()
	encoded, encodeErr := json.Marshal(t)
	if err := multierr.Append(selfErr, encodeErr); err != nil {
		return s, err
	}
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), taskVariable+"="+string(encoded)), os.Stderr
	// The pipe closes however this process ends, and the child then ends too.
	if _, err := child.StdinPipe(); err != nil {
		return s, err
	}
	output, err := child.Output()
	if err != nil {
		return s, multierr.Append(err, ctx.Err())
	}
	err = json.Unmarshal(output, &s)
	return s, err
}

func runChild(ctx context.Context, encoded string) error {
	var t task
	if err := json.Unmarshal([]byte(encoded), &t); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		cancel()
	}()
	copyAll := map[copier]func(context.Context, task) (sample, error){byMirror: copyByMirror, byLoop: copyByLoop, byReplay: copyByReplay}[t.Entrant.Copier]
	s, err := copyAll(ctx, t)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(s)
}
