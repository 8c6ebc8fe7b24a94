package scenario

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
)

// loginAs gives a site whose own reads and writes are that user's.
func loginAs(t *testing.T, cluster *kafkatest.Cluster, user string) *mirrortest.Site {
	return mirrortest.NewSite(t, cluster.ClientOptsAs(user)...)
}

func assertUnauthorized(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("%s: got %v, want it refused", what, err)
	}
}

// assertReadOnly tries, as an application might, each way to change a topic.
func assertReadOnly(t *testing.T, user *mirrortest.Site, topic string) {
	t.Helper()
	ctx := t.Context()
	assertUnauthorized(t, "a write", user.NewClient(kgo.DisableIdempotentWrite()).ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr())
	altered, err := user.Admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("1")}}, topic)
	for _, answer := range altered {
		err = multierr.Append(err, answer.Err)
	}
	assertUnauthorized(t, "a change of config", err)
	grown, err := user.Admin.CreatePartitions(ctx, 1, topic)
	assertUnauthorized(t, "a new partition", multierr.Append(err, grown.Error()))
	_, err = user.Admin.DeleteTopic(ctx, topic)
	assertUnauthorized(t, "a deletion", err)
}

func TestApplicationsReadButDoNotWrite(t *testing.T) {
	t.Parallel()
	a, b, name := securedPair(t)
	orders, events, secret := name+"-orders", name+"-team-events", name+"-team-secret"
	for _, topic := range []string{orders, events, secret} {
		a.CreateFilled(topic, 1, 10)
	}
	copied := slices.Concat(
		mirrortest.Allow(appUser, "TOPIC:"+orders, "READ", "WRITE"),
		mirrortest.Allow(appUser, "TOPIC:"+name+"-team*", "ALL"),
		mirrortest.Allow(appUser, "GROUP:"+name, "READ"),
		mirrortest.Allow(appUser, "TRANSACTIONAL_ID:"+name+"*", "WRITE"),
		mirrortest.Deny(appUser, "TOPIC:"+secret, "READ"))
	a.CreateACLs(copied)
	watched, relay := proxied(t, b)
	made := recordCreations(t, relay)

	host := startSecured(t, name, a, watched)

	b.AwaitACLs(copied)
	app := loginAs(t, securedB(t), appUser)
	for _, topic := range []string{orders, events, secret} {
		host.AwaitProtection(topic, mirror.Enforced, "")
		assertReadOnly(t, app, topic)
		assertGoesOn(t, host, a, b, topic, 0)
	}
	mirrortest.AssertRecords(t, a.ReadCommitted(events)[0], app.ReadUncommitted(events)[0])
	mirrortest.AssertOffsets(t, "the group's first record", []int64{joinGroup(t, app, name, orders).consume(5).Offset}, 0)
	assertUnauthorized(t, "a denied read", app.NewClient(kgo.ConsumeTopics(secret)).PollFetches(t.Context()).Err())
	assertDenialsFirst(t, made())

	// A topic that comes later falls under the prefix, and is guarded too.
	later := name + "-team-later"
	a.CreateFilled(later, 1, 10)
	host.AwaitProtection(later, mirror.Enforced, "")
	b.AwaitACLs(copied, mirrortest.Deny(appUser, "TOPIC:"+later, "WRITE", "DELETE", "ALTER", "ALTER_CONFIGS"))
	assertReadOnly(t, app, later)
}

// recordCreations gives the CreateACLs requests so far, in order.
func recordCreations(t *testing.T, relay *proxy.Proxy) func() []*kmsg.CreateACLsRequest {
	var mu sync.Mutex
	var requests []*kmsg.CreateACLsRequest
	relay.Intercept(func(request proxy.Request) proxy.Verdict {
		if request.Key != kmsg.CreateACLs {
			return proxy.Pass
		}
		mu.Lock()
		defer mu.Unlock()
		if decoded, err := request.Decode(); err != nil {
			t.Error(err)
		} else {
			requests = append(requests, decoded.(*kmsg.CreateACLsRequest))
		}
		return proxy.Pass
	})
	return func() []*kmsg.CreateACLsRequest {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(requests)
	}
}

// assertDenialsFirst checks that no grant was sent before, or along with, a DENY on a topic that it covers.
func assertDenialsFirst(t *testing.T, requests []*kmsg.CreateACLsRequest) {
	t.Helper()
	var grants []kmsg.CreateACLsRequestCreation
	denied := make(map[string]bool)
	for _, request := range requests {
		for _, c := range request.Creations {
			if c.PermissionType == kmsg.ACLPermissionTypeAllow && c.ResourceType == kmsg.ACLResourceTypeTopic {
				grants = append(grants, c)
			}
		}
		for _, c := range request.Creations {
			// A broker whose listing lags has an ACL sent twice.
			if key := c.ResourceName + " " + c.Operation.String(); c.PermissionType == kmsg.ACLPermissionTypeDeny && !denied[key] {
				denied[key] = true
				if slices.ContainsFunc(grants, func(grant kmsg.CreateACLsRequestCreation) bool {
					return strings.HasPrefix(c.ResourceName, grant.ResourceName)
				}) {
					t.Errorf("the DENY on %s came after a grant that it limits", key)
				}
			}
		}
	}
	if len(grants) == 0 || len(denied) == 0 {
		t.Errorf("saw %d grants and %d DENYs", len(grants), len(denied))
	}
}

func TestRevocationFollowsAndAFailedListingRemovesNothing(t *testing.T) {
	t.Parallel()
	a, b, name := securedPair(t)
	a.CreateFilled(name, 1, 10)
	on := "TOPIC:" + name
	revoked, kept, shared := mirrortest.Allow("revoked", on, "WRITE"), mirrortest.Allow("kept", on, "READ", "WRITE"), mirrortest.Allow("shared", on, "READ")
	own := slices.Concat(mirrortest.Allow("own", on, "READ", "WRITE"), mirrortest.Deny("own", on, "WRITE"))
	a.CreateACLs(revoked, kept, shared)
	b.CreateACLs(own, shared)
	flaky, relay := proxied(t, a)
	host := startSecured(t, name, flaky, b)
	b.AwaitACLs(revoked, kept, mirrortest.Deny("revoked", on, "WRITE"))

	// What is whose is known to the next host too.
	host.Stop()
	a.DeleteACLs(revoked, shared)
	host = startSecured(t, name, flaky, b)
	b.AwaitNoACLs(revoked, mirrortest.Deny("revoked", on, "WRITE"))
	host.AwaitRound(mirror.SyncACLs)
	b.AssertACLs(kept, own, shared)

	for _, code := range []*kerr.Error{kerr.ClusterAuthorizationFailed, kerr.UnknownServerError, kerr.SecurityDisabled} {
		mend := treat(relay, proxy.Rewrite(func(response kmsg.Response) {
			reply := response.(*kmsg.DescribeACLsResponse)
			reply.ErrorCode, reply.Resources = code.Code, nil
		}), kmsg.DescribeACLs)
		if code == kerr.SecurityDisabled {
			host.AwaitRound(mirror.SyncACLs)
		} else {
			host.AwaitSyncError(mirror.SyncACLs, code.Message)
		}
		b.AssertACLs(kept, own, shared, mirrortest.Deny("kept", on, "WRITE"))
		host.AwaitProtection(name, mirror.Enforced, "")
		mend()
	}

	// One that someone removes from the destination comes back.
	mirrortest.Must(t, "remove ACLs", acl.Delete(t.Context(), cluster.Client{Client: b.Client}, slices.Concat(kept, mirrortest.Deny("kept", on, "WRITE")), func() error { return nil }))
	host.AwaitRound(mirror.SyncACLs)
	b.AwaitACLs(kept, mirrortest.Deny("kept", on, "WRITE"))
}

func TestACLFilters(t *testing.T) {
	t.Parallel()
	a, b, name := securedPair(t)
	a.CreateFilled(name, 1, 1)
	user := name
	topicRead, topicDescribe := mirrortest.Allow(user, "TOPIC:"+name, "READ"), mirrortest.Allow(user, "TOPIC:"+name, "DESCRIBE_CONFIGS")
	group, onCluster := mirrortest.Allow(user, "GROUP:"+name, "READ"), mirrortest.Allow(user, mirrortest.WholeCluster, "DESCRIBE")
	stranger := mirrortest.Allow("stranger", "TOPIC:"+name, "READ")
	a.CreateACLs(topicRead, topicDescribe, group, onCluster, stranger)

	host := startSecured(t, name, a, b, mirror.WithACLs(";;;;User:"+user), mirror.WithoutACLs("topic;.*;DescribeConfigs"))
	b.AwaitACLs(topicRead, group)
	host.AwaitRound(mirror.SyncACLs)
	b.AssertNoACLs(topicDescribe, onCluster, stranger)
	host.Stop()

	host = startSecured(t, name, a, b, mirror.WithACLs("cluster;;;;User:"+user, "group;"+name))
	b.AwaitACLs(onCluster, group)
	b.AwaitNoACLs(topicRead)
	host.Stop()

	host = startSecured(t, name, a, b, mirror.WithACLs())
	b.AwaitNoACLs(onCluster, group)
	host.AwaitProtection(name, mirror.Enforced, "")
}

func TestNothingIsReadableWhileFillerShows(t *testing.T) {
	t.Parallel()
	a, b, name := securedPair(t)
	a.CreateFilled(name, 2, 100)
	a.Trim(name, 1, 50)
	read := mirrortest.Allow(appUser, "TOPIC:"+name, "READ")
	a.CreateACLs(read)
	stuck, relay := proxied(t, b)
	mend := treat(relay, proxy.DropRequest, kmsg.DeleteRecords)

	host := startSecured(t, name, a, stuck)

	b.AwaitEnd(name, 1, 1)
	// An earlier commit could follow in partition 0 before the mirror has found that partition 1 needs filler.
	a.Commit(name, name, 70, 70)
	host.AwaitCaughtUp(name, 0)
	host.AwaitSkipped(mirror.SyncGroups, name, "not readable yet")
	host.AwaitSkipped(mirror.SyncACLs, name, "filler")
	mirrortest.AssertOffsets(t, "the destination's starts", b.Starts(name), 0, 0)
	mirrortest.AssertOffsets(t, "the destination's commits", b.Committed(name, name))
	b.AssertNoACLs(read)

	mend()
	b.AwaitCommitted(name, name, 70, 70)
	b.AwaitACLs(read)
	assertCopied(t, host, a, b, name, 150)
}

func TestChainPassesOnNoGuardAndNoOverride(t *testing.T) {
	t.Parallel()
	b, c, name := securedPair(t)
	a := siteOf(t, lenientCluster(t))
	on := "TOPIC:" + name
	truth := map[string]string{"message.timestamp.type": "LogAppendTime", "compression.type": "gzip"}
	a.CreateFilled(name, 1, 10, "message.timestamp.type=LogAppendTime", "compression.type=gzip")
	copied := slices.Concat(mirrortest.Allow(appUser, on, "READ", "WRITE", "DELETE"), mirrortest.Deny(outsiderUser, on, "WRITE"))
	a.CreateACLs(copied)
	startSecured(t, name, a, b)
	b.AwaitACLs(copied, mirrortest.Deny(appUser, on, "WRITE", "DELETE"))
	b.AwaitConfigs(name, "message.timestamp.type=CreateTime", "compression.type=producer")

	// This mirror spares the user, so a DENY of Delete on c could only be a copy.
	store := ownStore(t, c, name)
	second := mirrortest.StartSyncing(t, name, b, c, mirror.WithStore(store), mirror.WithSourceStore(ownStore(t, b, name)), mirror.WithAdminPrincipals("User:"+appUser))

	c.AwaitACLs(copied, mirrortest.Deny(appUser, on, "WRITE"))
	c.AwaitEnd(name, 0, 10)
	mirrortest.AssertIdentical(t, a, c, name)
	second.AwaitRound(mirror.SyncACLs, mirror.SyncConfigs)
	c.AssertNoACLs(mirrortest.Deny(appUser, on, "DELETE"))

	// What c gets at failover shows only in the state.
	metadata, err := c.Admin.BrokerMetadata(t.Context())
	mirrortest.Must(t, "read the cluster ID", err)
	row, err := ledger.Open(store, metadata.Cluster).Book(name).Topics.Get(t.Context(), name)
	mirrortest.Must(t, "read the state", err)
	if got := row.Value.Settings.Source.Set; !maps.Equal(got, truth) {
		t.Errorf("c takes %v for the topic's own configs, want %v", got, truth)
	}
}
