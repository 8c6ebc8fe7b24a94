package scenario

import (
	"sync"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

// restrictedUser has no rights on the strict cluster but those that a test grants.
const restrictedUser = "restricted"

func clusterA(t *testing.T) *kafkatest.Cluster { return kafkatest.Shared(t, "a", kafkatest.Options{}) }
func clusterB(t *testing.T) *kafkatest.Cluster { return kafkatest.Shared(t, "b", kafkatest.Options{}) }

// strictCluster has SASL and ACLs, and by default takes no record older than an hour.
func strictCluster(t *testing.T) *kafkatest.Cluster {
	return kafkatest.Shared(t, "strict", kafkatest.Options{
		Users:      map[string]string{restrictedUser: "restricted-password"},
		Properties: map[string]string{"log.message.timestamp.before.max.ms": "3600000"},
	})
}

var threeBrokersInUse sync.Mutex

// threeBrokers is the test's alone until it ends, so it may stop brokers. It must restart them.
func threeBrokers(t *testing.T) *kafkatest.Cluster {
	threeBrokersInUse.Lock()
	t.Cleanup(threeBrokersInUse.Unlock)
	return kafkatest.Shared(t, "three", kafkatest.Options{Brokers: 3, Properties: map[string]string{"min.insync.replicas": "2"}})
}

func siteOf(t *testing.T, cluster *kafkatest.Cluster) *mirrortest.Site {
	site := mirrortest.NewSite(t, cluster.ClientOpts()...)
	site.DeleteTopicsAtEnd()
	return site
}

// pair gives the usual source and destination, and a name for the test's mirror and topic.
func pair(t *testing.T) (a, b *mirrortest.Site, name string) {
	a, b = siteOf(t, clusterA(t)), siteOf(t, clusterB(t))
	stateTopicOfB.Do(func() { cleanStateTopicSoon(t, b) })
	return a, b, mirrortest.Name(t)
}

var stateTopicOfB sync.Once

// cleanStateTopicSoon keeps the state topic short. Every host and admin reads all of it, with the reports of all earlier tests.
func cleanStateTopicSoon(t *testing.T, site *mirrortest.Site) {
	store := coordinator.NewTopicStore(site.Options)
	defer store.Close()
	_, err := store.Swap(t.Context(), "created-by-a-test", coordinator.Absent, nil)
	mirrortest.Must(t, "create the state topic", err)
	site.SetConfigs(coordinator.DefaultTopic, "segment.ms=10000", "delete.retention.ms=10000", "min.compaction.lag.ms=10000")
}

// proxied puts a fault proxy between a site and the mirrors that are started on the result.
func proxied(t *testing.T, site *mirrortest.Site) (*mirrortest.Site, *proxy.Proxy) {
	relay := proxy.New()
	t.Cleanup(relay.Close)
	return site.Via(relay.Opt()), relay
}
