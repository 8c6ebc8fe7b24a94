package kafkatest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// A node is a broker, a controller, both, or ZooKeeper. It keeps its addresses and data
// from one process to the next.
type node struct {
	id  int32
	dir string
	// mainClass takes the configuration file as its argument.
	mainClass string
	// An address is empty if the node lacks the role that uses it.
	clientAddr, internalAddr, controllerAddr string
	// extraAddrs has a broker's address for each of [Options.Listeners].
	extraAddrs map[string]string
	// advertised has what [Options.Advertise] gave, by listener.
	advertised map[string]string

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
	frozen  bool
}

func (n *node) isBroker() bool     { return n.clientAddr != "" }
func (n *node) dataDir() string    { return filepath.Join(n.dir, "data") }
func (n *node) configPath() string { return filepath.Join(n.dir, "server.properties") }
func (n *node) logPath() string    { return filepath.Join(n.dir, "server.log") }

// format copies formatted storage and gives it a new identity, which saves the
// seconds that Kafka's storage tool takes.
func (n *node) format(template, clusterID string) error {
	if err := os.CopyFS(n.dataDir(), os.DirFS(template)); err != nil {
		return err
	}
	identity := fmt.Sprintf("version=1\ncluster.id=%s\nnode.id=%d\ndirectory.id=%s\n", clusterID, n.id, newUUID())
	return os.WriteFile(filepath.Join(n.dataDir(), "meta.properties"), []byte(identity), 0o600)
}

func newUUID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It never fails.
	id[0] &= 0x7f           // A leading dash would read as a flag.
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func (n *node) launch(g *guard, javaArgs []string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		return fmt.Errorf("node %d is already running", n.id)
	}
	log, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cmd := g.command(context.Background(), "java", javaArgs...)
	cmd.Args = append(cmd.Args, n.mainClass, n.configPath())
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("launch node %d: %w", n.id, err)
	}
	exited := make(chan struct{})
	n.process, n.exited, n.frozen = cmd.Process, exited, false
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The log says more than the exit status.
		n.mu.Lock()
		defer n.mu.Unlock()
		n.process = nil
	}()
	return nil
}

// pid is 0 while the node is down.
func (n *node) pid() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return 0
	}
	return n.process.Pid
}

func (n *node) awake() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process != nil && !n.frozen
}

func (n *node) signal(sig syscall.Signal) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil {
		return fmt.Errorf("node %d: %w", n.id, os.ErrProcessDone)
	}
	wasFrozen := n.frozen
	n.frozen = sig == syscall.SIGSTOP
	err := n.process.Signal(sig)
	if err == nil && n.frozen && !wasFrozen {
		// The threads run on until one of them has handled the signal, which on a busy machine leaves time to serve a request.
		_, err = syscall.Wait4(n.process.Pid, nil, syscall.WUNTRACED, nil)
	}
	return err
}

// stop sends sig and waits for the process to end.
func (n *node) stop(sig syscall.Signal) error {
	n.mu.Lock()
	exited := n.exited
	n.mu.Unlock()
	if err := n.signal(sig); err != nil {
		return err
	}
	_ = n.signal(syscall.SIGCONT) // A frozen process cannot act on SIGTERM.
	<-exited
	return nil
}

func (n *node) logTail() string {
	log, err := os.ReadFile(n.logPath())
	if err != nil {
		return err.Error()
	}
	return tail(log)
}

func tail(output []byte) string {
	const maxLines = 40
	lines := bytes.SplitAfter(output, []byte("\n"))
	return string(bytes.Join(lines[max(0, len(lines)-maxLines):], nil))
}
