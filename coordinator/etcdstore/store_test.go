//go:build linux

package etcdstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/storetest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
	"github.com/clustermirror/clustermirror/internal/testing/storeserver"
)

// open waits for a server that has only just begun to listen.
func open(t *testing.T, url string) (store *Store) {
	t.Helper()
	mirrortest.Eventually(t, "the store to open", func() (err error) {
		store, err = Open(t.Context(), url)
		return err
	})
	t.Cleanup(store.Close)
	return store
}

func TestConformance(t *testing.T) {
	t.Parallel()
	server := storeserver.StartEtcd(t, "http")
	url := "etcd://" + server.Address
	opener := func(ctx context.Context) (coordinator.Store, func(), error) {
		store, err := Open(ctx, url)
		if err != nil {
			return nil, nil, err
		}
		return store, store.Close, nil
	}
	open(t, url)
	storetest.Run(t, opener)
	storetest.RunWithFault(t, opener, func() {
		server.Restart()
		open(t, url)
	})
}

func TestChangesThatTheSuiteCannotCause(t *testing.T) {
	t.Parallel()
	address := storeserver.StartEtcd(t, "http").Address
	ctx, store, neighbour := t.Context(), open(t, "etcd://"+address+"/a"), open(t, "etcd://"+address+"/ab")
	create := func(store *Store, key string) coordinator.Version {
		version, err := store.Swap(ctx, key, coordinator.Absent, nil)
		mirrortest.Must(t, "write", err)
		return version
	}
	old := create(store, "old")
	before, err := store.ListChanges(ctx, "", "")
	mirrortest.Must(t, "list", err)
	create(neighbour, "theirs")
	mirrortest.Must(t, "delete", store.Delete(ctx, "old", old))
	latest := create(store, "new")

	changes, err := store.ListChanges(ctx, "", before.Cursor)
	if err != nil || len(changes.Entries) != 1 || !slices.Equal(changes.Deleted, []string{"old"}) {
		t.Errorf("a deletion and a creation, which leave the count as it was, give %+v, %v", changes, err)
	}
	_, err = store.kv.Compact(ctx, int64(latest))
	mirrortest.Must(t, "compact", err)
	if _, err := store.ListChanges(ctx, "", before.Cursor); !errors.Is(err, coordinator.ErrCursorLost) {
		t.Errorf("a deletion that is compacted away gives %v, want a lost cursor", err)
	}
}

func TestTLSAndALogin(t *testing.T) {
	t.Parallel()
	files := securetest.NewFiles(t, new(securetest.Secrets))
	authority := files.Authority("ca")
	server, client := files.Server("etcd", "IP:127.0.0.1", authority), files.Client("host", securetest.EC, authority)
	address := storeserver.StartEtcd(t, "https", "--cert-file", server.Certificate, "--key-file", server.Key,
		"--trusted-ca-file", authority.Certificate, "--client-cert-auth", "--enable-grpc-gateway=false", "--bcrypt-cost", "4").Address
	rest := address + "?cacert=" + authority.Certificate + "&cert=" + client.Certificate + "&key=" + client.Key
	ctx, admin := t.Context(), open(t, "etcd://"+rest).kv.(*clientv3.Client)
	must := func(_ any, err error) { mirrortest.Must(t, "set up the login", err) }
	must(admin.UserAdd(ctx, "root", "s3/cret"))
	must(admin.UserGrantRole(ctx, "root", "root"))
	must(admin.AuthEnable(ctx))

	_, err := open(t, "etcd://root:s3%2Fcret@"+rest).Swap(ctx, "key", coordinator.Absent, nil)
	mirrortest.Must(t, "write", err)
	if _, err := Open(ctx, "etcd://root:wr0ng@"+rest); err == nil || !strings.Contains(err.Error(), "authentication failed") || strings.Contains(err.Error(), "wr0ng") {
		t.Errorf("a wrong password gives %v", err)
	}
}

func TestURLs(t *testing.T) {
	t.Setenv("ETCDCTL_PASSWORD", "")
	config, prefix, err := parse("etcd://u:p%40ss@a:1,[::1]:2/team/dr/?tls=true")
	if err != nil || !slices.Equal(config.Endpoints, []string{"a:1", "[::1]:2"}) || config.Password != "p@ss" || prefix != "team/dr/" || config.TLS == nil {
		t.Errorf("got %+v, %q, %v", config, prefix, err)
	}
	for _, url := range []string{
		"", "etcd://", "http://a:1", "etcd://a", "etcd://u:s3cret", "etcd://u:s3cret/x@a:1", "etcd://u:%s3cret@a:1", "etcd://u@a:1",
		"etcd://a:1,", "etcd://a:1?password=s3cret", "etcd://a:1?tls=false", "etcd://a:1?cacert=", "etcd://a:1?cacert=missing.pem",
	} {
		if _, _, err := parse(url); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gives %v", url, err)
		}
	}
}
