package kafkatest

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// guardScript waits for its input to close, which the kernel sees to however
// this program ends. HUP is what an orphaned group with a frozen member gets.
const guardScript = `trap '' HUP; read -r _; rm -rf "$1"; kill -s KILL 0`

// A guard owns a scratch directory and a process group, and destroys both when
// it is closed or this program dies. Unlike Pdeathsig it works on macOS, covers
// grandchildren, and does not fire when the Go runtime retires a thread.
type guard struct {
	dir      string
	shell    *exec.Cmd
	lifeline io.Closer
}

func startGuard() (*guard, error) {
	dir, err := os.MkdirTemp(os.Getenv(DirVariable), "kafkatest-")
	if err != nil {
		return nil, err
	}
	shell := exec.Command("/bin/sh", "-c", guardScript, "kafkatest-guard", dir)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := shell.StdinPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		_ = os.Remove(dir)
		return nil, fmt.Errorf("start the process guard: %w", err)
	}
	return &guard{dir: dir, shell: shell, lifeline: lifeline}, nil
}

// command prepares a process that cannot outlive the guard.
func (g *guard) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = g.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.shell.Process.Pid}
	return cmd
}

// run runs a program to its end, and puts its last output into any error.
func (g *guard) run(ctx context.Context, program string, args ...string) error {
	if output, err := g.command(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, tail(output))
	}
	return nil
}

func (g *guard) close() error {
	err := g.lifeline.Close()
	_ = g.shell.Wait() // It always ends by its own signal.
	return err
}
