package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/clustermirror/clustermirror/coordinator"
)

// patience bounds the first contact, and is how often a silent connection is tested.
const patience = 10 * time.Second

// errForm never quotes the URL, since any part of a malformed one may be a password.
var errForm = errors.New("the URL must be etcd://[USER[:PASSWORD]@]HOST:PORT,...[/PREFIX][?tls=true&cacert=FILE&cert=FILE&key=FILE], " +
	"with any special character of the password percent-encoded")

// Open connects, and checks that it can read. Call [Store.Close] when done. The URL is
//
//	etcd://[USER[:PASSWORD]@]HOST:PORT,...[/PREFIX][?tls=true&cacert=FILE&cert=FILE&key=FILE]
//
// Keys begin with PREFIX and a slash, by default "clustermirror/". A user's password may be in $ETCDCTL_PASSWORD instead.
// Each of the four parameters turns TLS on, and the files are PEM.
func Open(ctx context.Context, url string) (*Store, error) {
	config, prefix, err := parse(url)
	if err != nil {
		return nil, err
	}
	// The client logs in under the context that it lives by, so ctx may end that one only until Open returns.
	life, end := context.WithCancel(context.Background())
	detach := context.AfterFunc(ctx, end)
	config.Context = life
	client, err := clientv3.New(config)
	if detach(); err != nil {
		end()
		return nil, fmt.Errorf("logging in to etcd at %s: %w", strings.Join(config.Endpoints, ","), err)
	}
	store := New(client, prefix)
	store.closeClient = func() {
		_ = client.Close() // It fails only if it was closed before.
		end()
	}
	probe, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err = store.Get(probe, "probe"); err == nil || errors.Is(err, coordinator.ErrNotFound) {
		return store, nil
	}
	if store.Close(); probe.Err() != nil {
		err = fmt.Errorf("%w; check that it runs there, and that the URL has TLS if and only if etcd does", err)
	}
	return nil, fmt.Errorf("reading %s from etcd at %s: %w", prefix, strings.Join(config.Endpoints, ","), err)
}

func parse(text string) (config clientv3.Config, prefix string, _ error) {
	config = clientv3.Config{DialTimeout: patience, DialKeepAliveTime: patience, DialKeepAliveTimeout: patience, Logger: zap.NewNop()}
	rest, ours := strings.CutPrefix(text, "etcd://")
	login, rest := rest[:strings.LastIndex(rest, "@")+1], rest[strings.LastIndex(rest, "@")+1:]
	// Package url takes only one host, so it is given the rest around a stand-in.
	hosts := rest[:strings.IndexAny(rest+"/", "/?#")]
	parsed, err := url.Parse("etcd://" + login + "host" + rest[len(hosts):])
	if !ours || err != nil || parsed.Host != "host" || parsed.Fragment != "" {
		return config, "", errForm
	}
	for host := range strings.SplitSeq(hosts, ",") {
		name, port, _ := net.SplitHostPort(host)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || name == "" {
			return config, "", errForm
		}
		config.Endpoints = append(config.Endpoints, host)
	}
	if config.Username = parsed.User.Username(); parsed.User != nil {
		password, _ := parsed.User.Password()
		if config.Password = cmp.Or(password, os.Getenv("ETCDCTL_PASSWORD")); config.Username == "" || config.Password == "" {
			return config, "", errors.New("a login needs a user in the URL, and a password there or in ETCDCTL_PASSWORD")
		}
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return config, "", errForm
	}
	for name, values := range query {
		if file := name == "cacert" || name == "cert" || name == "key"; len(values) != 1 || values[0] == "" || !file && (name != "tls" || values[0] != "true") {
			return config, "", errForm
		}
	}
	if len(query) > 0 {
		files := transport.TLSInfo{TrustedCAFile: query.Get("cacert"), CertFile: query.Get("cert"), KeyFile: query.Get("key")}
		if config.TLS, err = files.ClientConfig(); err != nil {
			return config, "", fmt.Errorf("reading the URL's TLS files: %w", err)
		}
	}
	return config, cmp.Or(strings.TrimSuffix(strings.TrimPrefix(parsed.Path, "/"), "/"), "clustermirror") + "/", nil
}
