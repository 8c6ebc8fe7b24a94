package scenario

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func awaitSynced(t *testing.T, host *mirrortest.Host) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), mirrortest.Patience)
	defer cancel()
	mirrortest.Must(t, "wait until all is synced", host.WaitSynced(ctx))
}

// assertNames holds the mirror's topics, each as "source>destination", against a list in the order of the destination's names.
func assertNames(t *testing.T, host *mirrortest.Host, want ...string) {
	t.Helper()
	got := lists.Map(host.Status().Topics, func(topic mirror.TopicStatus) string { return topic.SourceTopic + ">" + topic.Topic })
	if !slices.Equal(got, want) {
		t.Errorf("the topics are %v, want %v", got, want)
	}
}

func TestARenamedTopicGoesThereAndBackUnderItsOldName(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	orders, legacy := name+"-orders", name+"-old-events"
	eastOrders, events, eastGroup := "east."+orders, name+"-events_v2", "east."+name
	a.CreateFilled(orders, 2, 100, "retention.ms=123456789")
	a.Trim(orders, 0, 40)
	a.CreateTopic(legacy, 1)
	producer := a.NewTransactor()
	producer.Write(legacy, 0, mirrortest.Records(0, 5)...).Abort()
	producer.Write(legacy, 0, mirrortest.Records(5, 5)...).Commit()
	a.DecidedEnds(legacy)
	a.Commit(name, orders, 50, 60)
	// The destination's own topic and group of the same names are none of the mirror's business.
	b.CreateFilled(orders, 1, 7)
	b.Commit(name, orders, 3)
	rules := []mirror.Option{
		mirror.WithTopicPrefix("east."), mirror.WithGroupPrefix("east."), mirror.WithPositionGroup(name + "-position"),
		mirror.WithTopicRenames(mirror.Rename{Pattern: "(.*)-old-(.*)", Replacement: "$1-$2_v2"}),
	}

	found := preflight(t, name, a, b, rules...)
	if assertPasses(t, found); topicOf(t, found, eastOrders).SourceTopic != orders || topicOf(t, found, eastOrders).Cost.Filler != 40 {
		t.Errorf("the check finds %+v", found)
	}
	host := mirrortest.StartSyncing(t, name, a, b, rules...)
	awaitSynced(t, host)

	assertNames(t, host, legacy+">"+events, orders+">"+eastOrders)
	mirrortest.AssertIdenticalAs(t, a, orders, b, eastOrders)
	mirrortest.AssertIdenticalAs(t, a, legacy, b, events)
	b.AwaitConfigs(eastOrders, "retention.ms=123456789")
	b.AwaitCommitted(eastGroup, eastOrders, 50, 60)
	a.AwaitCommitted(name+"-position", orders, 100, 100)
	verified, err := host.Verify(t.Context(), mirror.OnTopics("east.*"))
	if err != nil || !verified.OK() || len(verified.Partitions) != 2 || verified.Partitions[0].SourceTopic != orders || verified.Partitions[0].Compared != 60 {
		t.Errorf("the verification gives %+v and %v", verified, err)
	}

	// Other rules name only the topics that come after them.
	host.Stop()
	later := name + "-later"
	a.CreateFilled(later, 1, 3)
	a.GrowTopic(orders, 3)
	a.Write(orders, 2, mirrortest.Records(0, 4)...)
	a.Commit(name, orders, 55, 65, 1)
	a.Commit(name, later, 2)
	host = mirrortest.StartSyncing(t, name, a, b, mirror.WithTopicPrefix("new."))
	b.AwaitPartitions(eastOrders, 3)
	awaitSynced(t, host)
	assertNames(t, host, legacy+">"+events, orders+">"+eastOrders, later+">new."+later)
	b.AwaitCommitted(eastGroup, eastOrders, 55, 65, 1)
	b.AwaitCommitted(name, "new."+later, 2)

	onB := operatorOn(t, b, name)
	reversal, err := onB.Reverse(onB.ctx(), name, a.Cluster())
	if topics := reversal.Promotion.Topics; err != nil || len(topics) != 3 || topics[1].Topic != eastOrders || topics[1].SourceTopic != orders {
		t.Fatalf("the reversal gives %+v and %v", reversal, err)
	}
	b.Write(eastOrders, 0, mirrortest.Records(100, 10)...)
	b.Commit(eastGroup, eastOrders, 105, 70, 2)
	near, relay := proxied(t, a)
	sent := meter(t, relay, a, orders)
	back := mirrortest.StartSyncing(t, name, b, near, mirror.WithTopics(), mirror.WithGroups(".*"+name))
	awaitSynced(t, back)

	assertNames(t, back, "new."+later+">"+later, events+">"+legacy, eastOrders+">"+orders)
	mirrortest.AssertIdenticalAs(t, b, eastOrders, a, orders)
	sent.assertRecords(t, 10)
	a.AwaitCommitted(name, orders, 105, 70, 2)

	onA := operatorOn(t, a, name)
	_, err = onA.Reverse(onA.ctx(), name, b.Cluster())
	mirrortest.Must(t, "reverse once more", err)
	a.Write(orders, 1, mirrortest.Records(200, 10)...)
	a.Commit(name, orders, 106, 109, 3)
	awaitSynced(t, host)
	mirrortest.AssertIdenticalAs(t, a, orders, b, eastOrders)
	b.AwaitCommitted(eastGroup, eastOrders, 106, 109, 3)
	mirrortest.AssertOffsets(t, "the ends of the destination's own topic", b.Ends(orders), 7)
	mirrortest.AssertOffsets(t, "its own group's commits", b.Committed(name, orders), 3)
}

func TestATopicThatCanHaveNoNameFailsAlone(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	first, second, long, dotted, fine := name+"-v1", name+"-v2", name+strings.Repeat("g", 249-len(name)), name+"-dotted", name+"-fine"
	for _, topic := range []string{first, second, long, dotted, fine} {
		a.CreateFilled(topic, 1, 3)
	}
	b.CreateTopic(name+"_x", 1)
	rules := []mirror.Option{
		mirror.WithTopicPrefix("east."), mirror.WithTopicRenames(mirror.Rename{Pattern: `(.*)-v\d`, Replacement: "$1"}, mirror.Rename{Pattern: "(.*)-dotted", Replacement: "$1.x"}),
	}

	found := preflight(t, name, a, b, rules...)
	assertFinding(t, topicOf(t, found, "unnamed:"+first).Findings, mirror.AspectClash, true, "and so would "+second)
	assertFinding(t, topicOf(t, found, "unnamed:"+second).Findings, mirror.AspectClash, true, "and so would "+first)
	assertFinding(t, topicOf(t, found, "unnamed:"+long).Findings, mirror.AspectClash, true, "1 to 249")
	assertFinding(t, topicOf(t, found, name+".x").Findings, mirror.AspectClash, true, "'.' and '_'")
	if !topicOf(t, found, "east."+fine).OK() {
		t.Errorf("the check finds %+v", found)
	}

	host := mirrortest.Start(t, name, a, b, rules...)
	host.AwaitFailure("unnamed:"+first, 0, mirror.ErrTopicConflict)
	b.AwaitEnd("east."+fine, 0, 3)
	if err := host.WaitCaughtUp(t.Context()); !errors.Is(err, mirror.ErrTopicConflict) && !errors.Is(err, mirror.ErrRefused) {
		t.Errorf("the wait gives %v", err)
	}
	if verified, err := host.Verify(t.Context()); err != nil || verified.OK() {
		t.Errorf("the verification gives %+v and %v", verified, err)
	}

	host.Stop()
	host = mirrortest.Start(t, name, a, b, append(rules, mirror.WithoutTopics(second, dotted))...)
	b.AwaitEnd(name, 0, 3)
	mirrortest.AssertIdenticalAs(t, a, first, b, name)
	host.AwaitRound(mirror.SyncTopics)
	report := operatorOn(t, b, name).stop()
	if got := lists.Map(report.Topics, func(topic mirror.TopicReport) string { return topic.Topic }); report.Safe() || !slices.Equal(got, []string{name, "east." + fine, "unnamed:" + long}) {
		t.Errorf("the report is %+v", report)
	}
}

func TestSeveralSourcesFeedOneDestinationAndFailOverOneByOne(t *testing.T) {
	t.Parallel()
	east, hub, name := pair(t)
	west := siteOf(t, strictCluster(t))
	hosts := make(map[*mirrortest.Site]*mirrortest.Host)
	for prefix, site := range map[string]*mirrortest.Site{"east": east, "west": west} {
		site.CreateFilled(name, 1, 10*len(hosts)+10)
		hosts[site] = mirrortest.StartSyncing(t, name+"-"+prefix, site, hub,
			mirror.WithTopics(name), mirror.WithGroups(name), mirror.WithTopicPrefix(prefix+"."), mirror.WithoutSync(mirror.SyncACLs))
	}
	east.Commit(name, name, 4)
	west.Commit(name, name, 7)
	hub.AwaitCommitted(name, "east."+name, 4)
	hub.AwaitCommitted(name, "west."+name, 7)
	awaitSynced(t, hosts[east])
	mirrortest.AssertIdenticalAs(t, east, name, hub, "east."+name)

	if report := operatorOn(t, hub, name+"-east").stop(); !report.Safe() || len(report.Topics) != 1 {
		t.Errorf("the report is %+v", report)
	}
	hub.Write("east."+name, 0, mirrortest.Records(50, 5)...)
	hub.Commit(name, "east."+name, 12)
	west.Write(name, 0, mirrortest.Records(60, 5)...)
	west.Commit(name, name, 13)

	awaitSynced(t, hosts[west])
	mirrortest.AssertIdenticalAs(t, west, name, hub, "west."+name)
	mirrortest.AssertOffsets(t, "the commit that still follows", hub.Committed(name, "west."+name), 13)
	mirrortest.AssertOffsets(t, "the commit that has failed over", hub.Committed(name, "east."+name), 12)
}

func TestTwoClustersMirrorEachOthersOwnTopics(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateFilled(name, 1, 10)
	b.CreateFilled(name, 1, 20)
	a.Commit(name, name, 3)
	b.Commit(name, name, 15)
	half := func(prefix string, from, to *mirrortest.Site) *mirrortest.Host {
		return mirrortest.StartSyncing(t, name+"-"+prefix, from, to, mirror.WithTopics(".*"+name), mirror.WithGroups(name), mirror.WithTopicPrefix(prefix+"."))
	}

	forth, back := half("a", a, b), half("b", b, a)

	// The second wait is for rounds that have seen the other half's copy.
	for range 2 {
		awaitSynced(t, forth)
		awaitSynced(t, back)
	}
	assertNames(t, forth, name+">a."+name)
	assertNames(t, back, name+">b."+name)
	mirrortest.AssertIdenticalAs(t, a, name, b, "a."+name)
	mirrortest.AssertIdenticalAs(t, b, name, a, "b."+name)
	for site, want := range map[*mirrortest.Site]map[string]int64{a: {name: 3, "b." + name: 15}, b: {name: 15, "a." + name: 3}} {
		for topic, offset := range want {
			mirrortest.AssertOffsets(t, "the commit in "+topic, site.Committed(name, topic), offset)
		}
	}
	if found, err := back.Check(t.Context()); err != nil || !found.OK() || len(found.Topics) != 1 {
		t.Errorf("the check finds %+v and %v", found, err)
	}

	onA := operatorOn(t, a, name+"-b")
	if _, err := onA.Start(onA.ctx(), onA.name, mirror.OnTopics(name)); !errors.Is(err, mirror.ErrLoop) {
		t.Errorf("asking for the live copy gives %v", err)
	}
	operatorOn(t, b, name+"-a").stop()
	b.Write("a."+name, 0, mirrortest.Records(10, 5)...)
	b.Commit(name, "a."+name, 12)
	onA.do(onA.Start, mirror.OnTopics(name))
	awaitSynced(t, back)
	assertNames(t, back, "a."+name+">"+name, name+">b."+name)
	mirrortest.AssertIdenticalAs(t, b, "a."+name, a, name)
	mirrortest.AssertOffsets(t, "the commit that has failed back", a.Committed(name, name), 12)
}

func TestAStoppedCopyGoesBackOnlyOnRequestIfTheMirrorRenames(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateFilled(name, 1, 10)
	awaitSynced(t, mirrortest.StartSyncing(t, name+"-a", a, b, mirror.WithTopics(name), mirror.WithTopicPrefix("a.")))
	operatorOn(t, b, name+"-a").stop()

	back := mirrortest.StartSyncing(t, name+"-b", b, a, mirror.WithTopics(".*"+name), mirror.WithTopicPrefix("b."))

	back.AwaitSkipped(mirror.SyncTopics, name, "to fail back, run --start")
	assertNames(t, back)
}

func TestACutMovesRenamedGroupsInRenamedTopics(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	in, out := name+"-in", name+"-out"
	a.CreateFilled(in, 1, 10)
	a.CreateTopic(out, 2)
	a.Commit(name, in, 1)
	far, link := proxied(t, a)
	host := mirrortest.Start(t, name, far, b, append(atomicSet(name), mirror.WithTopicPrefix("east."), mirror.WithGroupPrefix("east."))...)
	awaitWhole(host, true, "")
	a.NewTransactor().Write(out, 0, &kgo.Record{Value: []byte("open")})
	a.NewTransactor().Write(out, 0, &kgo.Record{Value: []byte("whole")}).Write(out, 1, &kgo.Record{Value: []byte("whole")}).Consume(name, in, 0, 5).Commit()
	b.AwaitEnd("east."+out, 1, 1)
	link.Cut()

	report := operatorOn(t, b, name).stop()

	if !report.Safe() || !report.Transactions.Whole || len(report.Groups) != 1 || report.Groups[0].Group != "east."+name {
		t.Errorf("the report is %+v", report)
	}
	assertValues(t, b, "east."+out, 0, "1=whole")
	mirrortest.AssertOffsets(t, "the group's commit", b.Committed("east."+name, "east."+in), 5)
}

func TestACLsAndGuardsFollowRenamedTopics(t *testing.T) {
	t.Parallel()
	a, b, name := securedPair(t)
	orders, kept, moved, prefix := name+"-orders", name+"-team-kept", name+"-team-moved", name+"."
	for _, topic := range []string{orders, kept, moved} {
		a.CreateFilled(topic, 1, 10)
	}
	unmappable := mirrortest.Allow(outsiderUser, "TOPIC:"+name+"-team*", "READ")
	a.CreateACLs(mirrortest.Allow(appUser, "TOPIC:"+name+"-ord*", "READ", "WRITE"), mirrortest.Allow(appUser, "TOPIC:"+moved, "READ"),
		mirrortest.Allow(appUser, "GROUP:"+name, "READ"), unmappable, mirrortest.Deny(operatorUser, "TOPIC:"+name+"-team*", "READ"))
	store := ownStore(t, b, name)

	host := mirrortest.StartSyncing(t, name, a, b, mirror.WithStore(store), mirror.WithSourceStore(coordinator.NewMemoryStore()),
		mirror.WithTopicPrefix(prefix), mirror.WithGroupPrefix(prefix), mirror.WithTopicRenames(mirror.Rename{Pattern: moved, Replacement: name + "-elsewhere"}))

	b.AwaitACLs(mirrortest.Allow(appUser, "TOPIC:"+prefix+name+"-ord*", "READ", "WRITE"), mirrortest.Allow(appUser, "TOPIC:"+name+"-elsewhere", "READ"),
		mirrortest.Allow(appUser, "GROUP:"+prefix+name, "READ"),
		mirrortest.Deny(operatorUser, "TOPIC:"+prefix+kept, "READ"), mirrortest.Deny(operatorUser, "TOPIC:"+name+"-elsewhere", "READ"))
	host.AwaitSkipped(mirror.SyncACLs, unmappable[0].String(), "withheld: no prefix")
	host.AwaitProtection(prefix+orders, mirror.Enforced, "")
	b.AssertNoACLs(unmappable, mirrortest.Allow(outsiderUser, "TOPIC:"+prefix+name+"-team*", "READ"))
	app := loginAs(t, securedB(t), appUser)
	assertReadOnly(t, app, prefix+orders)

	onB := operatorOn(t, b, name, mirror.WithStore(store))
	_, err := onB.Promote(onB.ctx(), name, a.Cluster())
	mirrortest.Must(t, "promote", err)
	a.AssertACLs(mirrortest.Deny(appUser, "TOPIC:"+orders, "WRITE"))
	b.AwaitNoACLs(mirrortest.Deny(appUser, "TOPIC:"+prefix+orders, "WRITE"))
	app.Write(prefix+orders, 0, mirrortest.Records(10, 1)...)
}
