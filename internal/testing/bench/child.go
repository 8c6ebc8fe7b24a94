package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"time"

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
	// Certificate is the brokers' in PEM, if the copier uses TLS.
	Certificate string
	// Spawned is when the copier's process was started, if it has one of its own.
	Spawned time.Time
	// Brokers lists the processes of both clusters.
	Brokers []int
	// Profile is where to write a CPU profile, or empty.
	Profile string
}

// partial reports whether the task leaves something other than a whole copy: the start of one, or one that still has its tombstones.
func (t task) partial() bool {
	return t.Entrant.Padded || t.Entrant.Copier == byReplay && (t.Trial.Log.Holes > 0 || replayShare(t.StoredBytes) < 1)
}

// startsLate reports whether the copy begins so long after the process that the child must warm the memory itself.
func (t task) startsLate() bool { return t.Entrant.Copier == byReplay || t.Trial.IdleWatch > 0 }

// childFor gives a process that will do a task, and whose CPU time and memory are the copier's alone.
func childFor(ctx context.Context, t task) (*exec.Cmd, error) {
	t.Spawned = time.Now()
	self, selfErr := os.Executable()
	encoded, encodeErr := json.Marshal(t)
	if err := multierr.Append(selfErr, encodeErr); err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), taskVariable+"="+string(encoded)), os.Stderr
	// The pipe closes however this process ends, and the child then ends too.
	_, err := child.StdinPipe()
	return child, err
}

// spawn has a child do a task, and time itself.
func spawn(ctx context.Context, t task) (s sample, _ error) {
	if !t.startsLate() {
		if err := warmMemory(t); err != nil {
			return nil, err
		}
	}
	child, err := childFor(ctx, t)
	if err != nil {
		return nil, err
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
	if t.Entrant.Watched {
		// The parent reads this process's CPU time and memory, and then ends it.
		<-ctx.Done()
		return nil
	}
	return json.NewEncoder(os.Stdout).Encode(s)
}
