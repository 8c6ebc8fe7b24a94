package mirror_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/mirror"
)

func TestNewRefusesBadArguments(t *testing.T) {
	good := mirror.Cluster(kgo.SeedBrokers("127.0.0.1:1"))
	for _, test := range []struct {
		mention string
		name    string
		source  mirror.ClusterConfig
		option  mirror.Option
	}{
		{"mirror name", "", good, mirror.WithTopics()},
		{"mirror name", "a/b", good, mirror.WithTopics()},
		{"mirror name", "..", good, mirror.WithTopics()},
		{"mirror name", strings.Repeat("x", 250), good, mirror.WithTopics()},
		{"source has no options", "dr", mirror.ClusterConfig{}, mirror.WithTopics()},
		{"source's options", "dr", mirror.Cluster(kgo.SeedBrokers("host:port")), mirror.WithTopics()},
		{"an option is nil", "dr", good, nil},
		{"topics.include", "dr", good, mirror.WithTopics("*")},
		{"topics.include", "dr", good, mirror.WithTopics("a)|(b")},
		{"topics.exclude", "dr", good, mirror.WithoutTopics("(")},
		{"topics.translated", "dr", good, mirror.WithTranslatedTopics("[")},
		{"replication.factor", "dr", good, mirror.WithReplicationFactor(0)},
		{"padding.max.offsets", "dr", good, mirror.WithPaddingBudget(-1)},
		{"buffer.memory", "dr", good, mirror.WithBufferMemory(128)},
		{"session.timeout.ms", "dr", good, mirror.WithSessionTimeout(10)},
		{"session.timeout.ms", "dr", good, mirror.WithSessionTimeout(1000 * time.Hour)},
		{"metadata.refresh.interval.ms", "dr", good, mirror.WithMetadataRefreshInterval(0)},
		{"WithStore", "dr", good, mirror.WithStore(nil)},
		{"WithLogger", "dr", good, mirror.WithLogger(nil)},
		{"WithPool", "dr", good, mirror.WithPool(nil)},
		{"WithSynchronizer", "dr", good, mirror.WithSynchronizer("schemas", time.Second, nil)},
	} {
		_, err := mirror.New(test.name, test.source, good, test.option)
		if !errors.Is(err, mirror.ErrInvalid) || !strings.Contains(err.Error(), test.mention) {
			t.Errorf("want an error about %s, got %v", test.mention, err)
		}
	}
}

// Ignoring any of these would have the call do more than was asked for.
func TestActionsRefuseOptionsThatTheyWouldIgnore(t *testing.T) {
	admin, err := mirror.NewAdmin(mirror.Cluster(kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
		t.Error("a refused call has dialled")
		return nil, net.ErrClosed
	})))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	errorOf := func(_ any, err error) error { return err }
	ctx := t.Context()
	for mention, err := range map[string]error{
		"OnTopics was given no pattern": errorOf(admin.Stop(ctx, "dr", mirror.OnTopics())),
		"OnTopics does not apply":       errorOf(admin.Create(ctx, "dr", mirror.Cluster(kgo.SeedBrokers("127.0.0.1:1")), mirror.OnTopics("orders"))),
		"UsingPolicy does not apply":    errorOf(admin.Start(ctx, "dr", mirror.UsingPolicy(mirror.Append))),
		"QuietFor does not apply":       errorOf(admin.Stop(ctx, "dr", mirror.QuietFor(time.Minute))),
		"the headroom must be":          errorOf(admin.Stop(ctx, "dr", mirror.Headroom(-1))),
	} {
		if !errors.Is(err, mirror.ErrInvalid) || !strings.Contains(err.Error(), mention) {
			t.Errorf("want %q, got %v", mention, err)
		}
	}
}
