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

	"github.com/jackc/pgx/v5"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// Postgres gives the URL of a new server on loopback, which ends with the test or its process.
func Postgres(t *testing.T) string {
	if testing.Short() {
		t.Skip("needs PostgreSQL, which -short leaves out")
	}
	initdb := "initdb"
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		initdb = debian[len(debian)-1]
	}
	kafkatest.Require(t, initdb, "install PostgreSQL (apt-get install postgresql)")
	initdb, _ = exec.LookPath(initdb)
	dir, err := os.MkdirTemp("", "clustermirror-postgres")
	mirrortest.Must(t, "make a directory", err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	// The signal comes when the starting thread ends, so this goroutine keeps its thread.
	runtime.LockOSThread()
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		const nobody = 65534 // PostgreSQL refuses to run as root.
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		mirrortest.Must(t, "hand over the directory", os.Chown(dir, nobody, nobody))
	}
	command := func(program string, arguments ...string) *exec.Cmd {
		c := exec.Command(program, arguments...)
		c.Dir, c.SysProcAttr, c.Stderr = dir, attributes, t.Output()
		return c
	}
	mirrortest.Must(t, "initdb", command(initdb, "-D", dir, "-U", "test", "-A", "trust", "--no-sync", "--no-locale").Run())

	port := freePort(t)
	server := command(filepath.Join(filepath.Dir(initdb), "postgres"), "-D", dir, "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-k", "", "-F")
	mirrortest.Must(t, "start PostgreSQL", server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT)
		_ = server.Wait()
	})
	url := fmt.Sprintf("postgres://test@127.0.0.1:%d/postgres?sslmode=disable", port)
	mirrortest.Eventually(t, "PostgreSQL to serve", func() error {
		connection, err := pgx.Connect(t.Context(), url)
		if err == nil {
			err = connection.Close(t.Context())
		}
		return err
	})
	return url
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	mirrortest.Must(t, "find a port", err)
	mirrortest.Must(t, "free the port", listener.Close())
	return listener.Addr().(*net.TCPAddr).Port
}
