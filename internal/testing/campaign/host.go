package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/internal/testing/release"
)

const (
	hostCount = 3
	// exitTime is how long a host gets to leave cleanly, which other faults can keep it from.
	exitTime = 2 * lease
)

//go:embed host_process.go
var hostSource string

// buildFirstRelease gives a host of that release, which has the proxy's dialer in another place.
func buildFirstRelease(ctx context.Context, dir string) (program string, _ error) {
	return release.BuildWithFirst(ctx, dir, map[string]string{"host_process.go": hostSource, "main.go": `package main
import "github.com/clustermirror/clustermirror/internal/campaign/proxy"
func main() { becomeHost(proxy.Dialer) }
`})
}

// host keeps its proxy and its log from one process to the next.
type host struct {
	proxy   *proxy.Proxy
	logPath string

	// mu is held by whoever ends, starts or freezes the process, for as long as that lasts.
	mu      sync.Mutex
	program string
	order   hostOrder
	process *exec.Cmd
	// retired keeps a fault from starting the process again.
	retired bool
}

func (h *host) start() error {
	if h.retired {
		return nil
	}
	order, encodeErr := json.Marshal(h.order)
	log, logErr := os.OpenFile(h.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	defer func() { _ = log.Close() }()
	if err := multierr.Append(encodeErr, logErr); err != nil {
		return err
	}
	process := exec.Command(h.program)
	process.Env, process.Stderr = append(os.Environ(), hostVariable+"="+string(order)), log
	// A group of its own gets SIGHUP if the campaign dies while the host is frozen.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := process.StdinPipe(); err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	h.process = process
	return nil
}

func (h *host) signal(sig syscall.Signal) error {
	if h.process == nil {
		return nil
	}
	return h.process.Process.Signal(sig)
}

// end takes SIGTERM or SIGKILL. It returns an error if the host had failed by itself.
func (h *host) end(sig syscall.Signal) error {
	process := h.process
	if h.process = nil; process == nil {
		return nil
	}
	_ = process.Process.Signal(sig) // Wait tells more.
	defer time.AfterFunc(exitTime, func() { _ = process.Process.Kill() }).Stop()
	if err := process.Wait(); process.ProcessState.Exited() && (err != nil || sig == syscall.SIGKILL) {
		return fmt.Errorf("a host ended by itself (%s): see %s", process.ProcessState, h.logPath)
	}
	return nil
}

// restart ends the process cleanly, lets change have its say, and starts it again.
func (h *host) restart(change func()) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.end(syscall.SIGTERM); err != nil {
		return err
	}
	change()
	return h.start()
}

func (h *host) retire(sig syscall.Signal) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retired = true
	return h.end(sig)
}
