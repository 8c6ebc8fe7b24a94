//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// startPostgres gives the URL of a new server on loopback, which ends with the test or its process.
func startPostgres(t *testing.T) string {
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

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	mirrortest.Must(t, "find a port", err)
	port := listener.Addr().(*net.TCPAddr).Port
	mirrortest.Must(t, "free the port", listener.Close())
	server := command(filepath.Join(filepath.Dir(initdb), "postgres"), "-D", dir, "-h", "127.0.0.1", "-p", fmt.Sprint(port), "-k", "", "-F")
	mirrortest.Must(t, "start PostgreSQL", server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT)
		_ = server.Wait()
	})
	url := fmt.Sprintf("postgres://test@127.0.0.1:%d/postgres?sslmode=disable", port)
	mirrortest.Eventually(t, "PostgreSQL to serve", func() error {
		store, err := Open(t.Context(), url)
		if err == nil {
			store.Close()
		}
		return err
	})
	return url
}

func opener(url string) storetest.Open {
	return func(ctx context.Context) (coordinator.Store, func(), error) {
		store, err := Open(ctx, url)
		if err != nil {
			return nil, nil, err
		}
		return store, store.Close, nil
	}
}

func open(t *testing.T, url string) *Store {
	store, err := Open(t.Context(), url)
	mirrortest.Must(t, "open the store", err)
	t.Cleanup(store.Close)
	return store
}

func TestConformance(t *testing.T) {
	url := startPostgres(t)
	storetest.Run(t, opener(url))
	storetest.RunWithFault(t, opener(url), func() {
		_, err := open(t, url).pool.Exec(t.Context(),
			`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`)
		mirrortest.Must(t, "break the connections", err)
	})
}

func TestChangesThatTheSuiteCannotCause(t *testing.T) {
	ctx, store := t.Context(), open(t, startPostgres(t))
	list := func(since coordinator.Cursor) coordinator.Changes {
		changes, err := store.ListChanges(ctx, "", since)
		mirrortest.Must(t, "list the changes", err)
		return changes
	}
	slow, err := store.pool.Begin(ctx)
	mirrortest.Must(t, "begin", err)
	defer func() { _ = slow.Rollback(ctx) }()
	_, err = slow.Exec(ctx, `INSERT INTO clustermirror_state (key, value, version) VALUES ('slow', '', nextval('clustermirror_versions'))`)
	mirrortest.Must(t, "write slowly", err)
	_, err = store.Swap(ctx, "quick", coordinator.Absent, nil)
	mirrortest.Must(t, "write quickly", err)
	cursor := list("").Cursor
	mirrortest.Must(t, "commit", slow.Commit(ctx))
	if got := list(cursor).Entries; len(got) != 1 || got[0].Key != "slow" {
		t.Errorf("a write that commits after a later one gives the changes %v", got)
	}

	// Emptying the history is what a crash does.
	for _, loss := range []string{"TRUNCATE clustermirror_history", "TRUNCATE clustermirror_state"} {
		cursor = list("").Cursor
		_, err = store.pool.Exec(ctx, loss)
		mirrortest.Must(t, loss, err)
		for range 2 {
			if _, err := store.ListChanges(ctx, "", cursor); !errors.Is(err, coordinator.ErrCursorLost) {
				t.Errorf("after %s: %v, want a lost cursor", loss, err)
			}
			list("")
		}
	}
}

func TestARoleThatMayUseOnlyTheStateTableStillWorks(t *testing.T) {
	url := startPostgres(t)
	ctx, owner := t.Context(), open(t, url)
	_, err := owner.pool.Exec(ctx, `CREATE ROLE host LOGIN; GRANT CREATE ON SCHEMA public TO host; GRANT ALL ON clustermirror_state, clustermirror_versions TO host`)
	mirrortest.Must(t, "make the role", err)
	before, err := owner.ListChanges(ctx, "", "")
	mirrortest.Must(t, "list", err)

	host := open(t, strings.Replace(url, "test@", "host@", 1))
	_, err = host.Swap(ctx, "key", coordinator.Absent, nil)
	mirrortest.Must(t, "write", err)

	changes, err := owner.ListChanges(ctx, "", before.Cursor)
	if err != nil || len(changes.Entries) != 1 || host.ListsChangesOf(host) || !owner.ListsChangesOf(owner) {
		t.Errorf("the changes are %v, with error %v, and the role lists them: %t", changes.Entries, err, host.ListsChangesOf(host))
	}
}

func TestMirrorAndFailOver(t *testing.T) {
	east, west := kafkatest.NewPair(t, kafkatest.Options{})
	a, b := mirrortest.NewSite(t, east.ClientOpts()...), mirrortest.NewSite(t, west.ClientOpts()...)
	s := settings{database: startPostgres(t), name: "dr", source: strings.Join(east.Addrs(), ","), destination: strings.Join(west.Addrs(), ",")}
	a.CreateTopic("orders", 1, "compression.type=gzip")
	a.NewTransactor().Write("orders", 0, mirrortest.Records(0, 10)...).Commit()
	a.Commit("billing", "orders", 7)
	ctx, endHost := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- run(ctx, s) }()
	defer func() {
		endHost()
		mirrortest.Must(t, "the host", <-ended)
	}()
	b.AwaitEnd("orders", 0, 11)
	b.AwaitCommitted("billing", "orders", 7)
	mirrortest.AssertIdentical(t, a, b, "orders")
	mirrortest.Must(t, "kill the source", east.Kill(east.BrokerIDs()[0]))

	stop := s
	stop.stop = true
	mirrortest.Must(t, "fail over", run(t.Context(), stop))

	b.AwaitConfigs("orders", "compression.type=gzip")
	admin, err := mirror.NewAdmin(b.Cluster())
	mirrortest.Must(t, "make an admin", err)
	defer admin.Close()
	if _, err := admin.Describe(t.Context(), "dr"); !errors.Is(err, mirror.ErrUnknownMirror) || b.HasTopic(coordinator.DefaultTopic) {
		t.Errorf("some state is in Kafka: %v", err)
	}
}
