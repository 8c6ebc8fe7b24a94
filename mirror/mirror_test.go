package mirror_test

import (
	"errors"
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
