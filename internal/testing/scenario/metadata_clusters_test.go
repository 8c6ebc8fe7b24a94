package scenario

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
)

// The users of the secured clusters. None is a super user.
const (
	mirrorUser   = "mirror"
	appUser      = "app"
	outsiderUser = "outsider"
	operatorUser = "operator"
	// These have only what docs/reference/security.md lists.
	leastOnSource      = "least-on-source"
	leastOnDestination = "least-on-destination"
	leastOperator      = "least-operator"
	checkerUser        = "checker"
	settingsUser       = "settings"
)

func securedCluster(t *testing.T, name string, properties map[string]string) *kafkatest.Cluster {
	users := make(map[string]string)
	for _, user := range []string{mirrorUser, appUser, outsiderUser, operatorUser, leastOnSource, leastOnDestination, leastOperator, checkerUser, settingsUser} {
		users[user] = user + "-password"
	}
	return kafkatest.Shared(t, name, kafkatest.Options{Users: users, Properties: properties})
}

func securedA(t *testing.T) *kafkatest.Cluster { return securedCluster(t, "secured-a", nil) }
func securedB(t *testing.T) *kafkatest.Cluster { return securedCluster(t, "secured-b", nil) }

// lenientCluster lets everyone at what has no ACL, and keeps records for 30 days by default.
func lenientCluster(t *testing.T) *kafkatest.Cluster {
	return securedCluster(t, "lenient", map[string]string{
		"allow.everyone.if.no.acl.found": "true", "log.retention.hours": "720", "group.share.max.record.lock.duration.ms": "120000",
	})
}

// siteAs gives a site that the test uses as a super user, and a mirror as the given one.
func siteAs(t *testing.T, cluster *kafkatest.Cluster, user string) *mirrortest.Site {
	site := siteOf(t, cluster)
	site.Options = cluster.ClientOptsAs(user)
	return site
}

// securedSite gives mirrorUser what a source or a destination needs for the names that begin with name.
func securedSite(t *testing.T, cluster *kafkatest.Cluster, name string) *mirrortest.Site {
	site := siteAs(t, cluster, mirrorUser)
	site.CreateACLs(
		mirrortest.Allow(mirrorUser, "TOPIC:"+name+"*", "ALL"),
		mirrortest.Allow(mirrorUser, "TOPIC:"+stateTopicOf(name), "ALL"),
		mirrortest.Allow(mirrorUser, "GROUP:"+name+"*", "READ"),
		mirrortest.Allow(mirrorUser, "GROUP:__clustermirror."+name+"*", "READ"),
		mirrortest.Allow(mirrorUser, mirrortest.WholeCluster, "ALTER"))
	return site
}

// securedPair is pair with SASL and ACLs on both sides.
func securedPair(t *testing.T) (a, b *mirrortest.Site, name string) {
	name = mirrortest.Name(t)
	return securedSite(t, securedA(t), name), securedSite(t, securedB(t), name), name
}

func stateTopicOf(name string) string { return "__state-" + name }

// ownStore has a topic to itself, as the DENYs on a state topic concern all who use it.
func ownStore(t *testing.T, site *mirrortest.Site, name string) *coordinator.TopicStore {
	store := coordinator.NewTopicStore(site.Options, coordinator.WithTopic(stateTopicOf(name)))
	t.Cleanup(store.Close)
	return store
}

// startSecured is startSyncing with a state topic of its own.
func startSecured(t *testing.T, name string, a, b *mirrortest.Site, options ...mirror.Option) *mirrortest.Host {
	t.Helper()
	return mirrortest.StartSyncing(t, name, a, b, append([]mirror.Option{mirror.WithStore(ownStore(t, b, name))}, options...)...)
}

// treat gives all requests of some kinds one fate, until the result is called.
func treat(relay *proxy.Proxy, fate proxy.Verdict, keys ...kmsg.Key) (mend func()) {
	return relay.Intercept(func(request proxy.Request) proxy.Verdict {
		if slices.Contains(keys, request.Key) {
			return fate
		}
		return proxy.Pass
	})
}
