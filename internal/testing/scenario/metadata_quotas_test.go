package scenario

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

const (
	produceRate, mutationRate = "producer_byte_rate", "controller_mutation_rate"
	theDefault                = "<default>"
)

// quotaOwner is a user, a client ID or a pair of them.
type quotaOwner struct{ user, clientID string }

func (o quotaOwner) entity() (entity kadm.ClientQuotaEntity) {
	for kind, name := range map[string]string{"user": o.user, "client-id": o.clientID} {
		if name == theDefault {
			entity = append(entity, kadm.ClientQuotaEntityComponent{Type: kind})
		} else if name != "" {
			entity = append(entity, kadm.ClientQuotaEntityComponent{Type: kind, Name: &name})
		}
	}
	return entity
}

// set removes the quota if the value is 0.
func (o quotaOwner) set(t *testing.T, site *mirrortest.Site, key string, value float64) {
	t.Helper()
	altered, err := site.Admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{
		{Entity: o.entity(), Ops: []kadm.AlterClientQuotaOp{{Key: key, Value: value, Remove: value == 0}}},
	})
	mirrortest.Must(t, "set a quota", err)
	mirrortest.Must(t, "set a quota", altered[0].Err)
	o.await(t, site, key, value)
}

func (o quotaOwner) has(t *testing.T, site *mirrortest.Site, key string, want float64) error {
	var components []kadm.DescribeClientQuotaComponent
	for _, part := range o.entity() {
		component := kadm.DescribeClientQuotaComponent{Type: part.Type, MatchName: part.Name}
		if part.Name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		}
		components = append(components, component)
	}
	described, err := site.Admin.DescribeClientQuotas(t.Context(), true, components)
	var got float64
	for _, entry := range described {
		for _, value := range entry.Values {
			if value.Key == key {
				got = value.Value
			}
		}
	}
	if err == nil && got != want {
		err = fmt.Errorf("%s of %+v is %v, want %v", key, o, got, want)
	}
	return err
}

func (o quotaOwner) await(t *testing.T, site *mirrortest.Site, key string, want float64) {
	t.Helper()
	mirrortest.Eventually(t, "a quota", func() error { return o.has(t, site, key, want) })
}

func (o quotaOwner) assert(t *testing.T, site *mirrortest.Site, key string, want float64) {
	t.Helper()
	mirrortest.Must(t, "a quota", o.has(t, site, key, want))
}

func TestQuotasFollowAndSpareTheMirror(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	own := name + "-mirror"
	destination, relay := proxied(t, b.Via(kgo.ClientID(own)))
	alice, app, pairing := quotaOwner{user: "CN=" + name + ",O=a b%"}, quotaOwner{clientID: name + "-app"}, quotaOwner{name + "-bob", theDefault}
	operators, unselected := quotaOwner{user: name + "-theirs"}, quotaOwner{user: "other-" + name}
	byClientID, byDefault, exact := quotaOwner{clientID: own}, quotaOwner{theDefault, own}, quotaOwner{"ANONYMOUS", own}
	for _, owner := range []quotaOwner{alice, app, pairing, operators, unselected, byClientID, byDefault, exact} {
		owner.set(t, a, produceRate, 1000)
	}
	alice.set(t, a, mutationRate, 2.5)
	operators.set(t, b, produceRate, 7000)
	a.CreateFilled(name, 1, 10)
	include := mirror.WithQuotas("(CN=)?" + name + ".*")

	found := preflight(t, name, a, destination, include)
	assertPasses(t, found)
	assertFinding(t, found.Findings, mirror.AspectQuota, false, "client-id "+own+" will not follow: it would throttle the mirror")
	alice.assert(t, b, produceRate, 0)

	host := mirrortest.StartSyncing(t, name, a, destination, include)
	for _, owner := range []quotaOwner{alice, app, pairing} {
		owner.await(t, b, produceRate, 1000)
	}
	alice.await(t, b, mutationRate, 2.5)
	host.AwaitSkipped(mirror.SyncQuotas, "user "+operators.user, `set to "7000" on the destination`)
	host.AwaitSkipped(mirror.SyncQuotas, "user <default> with client-id "+own, "would throttle the mirror")
	host.AwaitRound(mirror.SyncQuotas)
	sent := relay.Count(kmsg.AlterClientQuotas)
	if host.AwaitRound(mirror.SyncQuotas); relay.Count(kmsg.AlterClientQuotas) != sent {
		t.Error("a round with nothing new has written")
	}
	for _, owner := range []quotaOwner{unselected, byClientID, byDefault, exact} {
		owner.assert(t, b, produceRate, 0)
	}

	// Behind a quota of the mirror's own the weaker ones follow, and the broker does not hold the mirror to them.
	exact.set(t, b, produceRate, noQuota)
	byClientID.await(t, b, produceRate, 1000)
	byDefault.await(t, b, produceRate, 1000)
	a.Client = a.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 4 {
		a.Write(name, 0, &kgo.Record{Value: make([]byte, 500_000)})
		host.AwaitCaughtUp(name)
	}
	app.set(t, a, produceRate, 2000)
	for _, owner := range []quotaOwner{alice, operators} {
		owner.set(t, a, produceRate, 0)
	}
	app.await(t, b, produceRate, 2000)
	alice.await(t, b, produceRate, 0)
	host.AwaitRound(mirror.SyncQuotas)
	alice.assert(t, b, mutationRate, 2.5)
	operators.assert(t, b, produceRate, 7000)

	operatorOn(t, b, name).stop()
	app.set(t, a, produceRate, 3000)
	host.AwaitRound(mirror.SyncQuotas)
	app.assert(t, b, produceRate, 2000)
}

func TestTwoClustersThatMirrorEachOtherEchoNoQuotaOrGroupConfig(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateFilled(name+"-a", 1, 1)
	b.CreateFilled(name+"-b", 1, 1)
	options := []mirror.Option{mirror.WithQuotas(name), mirror.WithGroups(name)}
	forth, back := mirrortest.Start(t, name+"-a", a, b, options...), mirrortest.Start(t, name+"-b", b, a, options...)
	owner := quotaOwner{user: name}
	owner.set(t, a, produceRate, 1000)
	setGroupConfig(t, a, name, sessionTimeout, "50000")
	owner.await(t, b, produceRate, 1000)
	awaitGroupConfig(t, b, name, sessionTimeout, "50000")

	// While the first mirror is away, the second sees the copies and a cluster that lacks them.
	forth.Stop()
	owner.set(t, a, produceRate, 0)
	setGroupConfig(t, a, name, sessionTimeout, "")
	back.AwaitCaughtUp(name + "-b")
	back.AwaitRound(mirror.SyncQuotas, mirror.SyncGroupConfigs)
	owner.assert(t, a, produceRate, 0)
	assertGroupConfig(t, a, name, sessionTimeout, "")
	mirrortest.Start(t, name+"-a", a, b, options...)
	owner.await(t, b, produceRate, 0)
	awaitGroupConfig(t, b, name, sessionTimeout, "")
}

// The rights are those of docs/reference/security.md. The check must name each, and the mirror must need no other.
func TestRightsForQuotasAndGroupConfigs(t *testing.T) {
	t.Parallel()
	a, b, name := siteAs(t, securedA(t), settingsUser), siteAs(t, securedB(t), settingsUser), mirrortest.Name(t)
	sites := map[string]*mirrortest.Site{"source": a, "destination": b}
	for _, site := range sites {
		site.CreateACLs(mirrortest.Allow(settingsUser, "TOPIC:"+name, "ALL"), mirrortest.Allow(settingsUser, "TOPIC:"+stateTopicOf(name), "ALL"),
			mirrortest.Allow(settingsUser, "GROUP:"+name, "READ"), mirrortest.Allow(settingsUser, "GROUP:__clustermirror."+name, "READ"))
	}
	a.CreateFilled(name, 1, 10)
	a.Commit(name, name, 3)
	owner := quotaOwner{user: name}
	owner.set(t, a, produceRate, 1000)
	setGroupConfig(t, a, name, sessionTimeout, "50000")
	options := []mirror.Option{
		mirror.WithStore(ownStore(t, b, name)), mirror.WithSourceStore(ownStore(t, a, name)), mirror.WithoutSync(mirror.SyncACLs), mirror.WithQuotas(name),
	}
	host := mirrortest.StartSyncing(t, name, a, b, options...)
	b.AwaitCommitted(name, name, 3)
	host.AwaitSyncError(mirror.SyncQuotas, "grant the mirror's principal DescribeConfigs on the source cluster")
	host.AwaitSkipped(mirror.SyncGroupConfigs, "group configs", "DescribeConfigs on group "+name+" of the source")

	documented := documentedRights(t, "Rights for quotas and group configs", name)
	if features := slices.Sorted(maps.Keys(documented)); !slices.Equal(features, []string{"group-configs", "quotas"}) {
		t.Fatalf("the docs list %q", features)
	}
	for _, feature := range []string{"quotas", "group-configs"} {
		for _, side := range []string{"source", "destination"} {
			for _, right := range documented[feature][side] {
				right.Principal = "User:" + settingsUser
				if found := preflight(t, name, a, b, options...); !namesRight(found, side, right) || found.OK() != (feature == "group-configs") {
					t.Errorf("without %s on the %s: %+v", right, side, found)
				}
				sites[side].CreateACLs([]acl.ACL{right})
				defer sites[side].DeleteACLs([]acl.ACL{right})
			}
		}
	}
	owner.await(t, b, produceRate, 1000)
	awaitGroupConfig(t, b, name, sessionTimeout, "50000")
	host.AwaitNothingSkipped(mirror.SyncGroupConfigs)
	if sync := mirrortest.SyncOf(host.Status(), mirror.SyncGroupConfigs); sync.LastError != "" {
		t.Errorf("a missing right has failed the sync of group configs: %s", sync.LastError)
	}
	host.Stop()
}
