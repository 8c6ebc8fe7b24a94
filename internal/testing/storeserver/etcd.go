//go:build linux

package storeserver

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// Etcd is a cluster of one member, which ends with the test or its process.
type Etcd struct {
	// Address is HOST:PORT.
	Address string

	t       *testing.T
	command []string
	server  *exec.Cmd
}

// StartEtcd takes the scheme for clients, http or https, and any further flags.
func StartEtcd(t *testing.T, scheme string, flags ...string) *Etcd {
	if testing.Short() {
		t.Skip("needs etcd, which -short leaves out")
	}
	cache, _ := os.UserCacheDir()
	program, err := exec.LookPath(filepath.Join(cache, "clustermirror/etcd/bin/etcd"))
	if err != nil {
		program = "etcd"
	}
	kafkatest.Require(t, program, "install etcd (apt-get install etcd-server)")
	e := &Etcd{Address: fmt.Sprint("127.0.0.1:", freePort(t)), t: t}
	clients, peers := scheme+"://"+e.Address, fmt.Sprint("http://127.0.0.1:", freePort(t))
	e.command = append([]string{
		program, "--data-dir", filepath.Join(t.TempDir(), "data"), "--logger", "zap", "--log-level", "error",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers,
	}, flags...)
	// The signal comes when the starting thread ends, so this goroutine keeps its thread.
	runtime.LockOSThread()
	e.start()
	t.Cleanup(e.kill)
	return e
}

// Restart kills the server, and starts it again on the same data.
func (e *Etcd) Restart() {
	e.kill()
	e.start()
}

func (e *Etcd) start() {
	e.server = exec.Command(e.command[0], e.command[1:]...)
	e.server.SysProcAttr, e.server.Stderr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}, e.t.Output()
	mirrortest.Must(e.t, "start etcd", e.server.Start())
	mirrortest.Eventually(e.t, "etcd to listen", func() error {
		connection, err := net.Dial("tcp", e.Address)
		if err == nil {
			err = connection.Close()
		}
		return err
	})
}

func (e *Etcd) kill() {
	_ = e.server.Process.Kill()
	_ = e.server.Wait()
}
