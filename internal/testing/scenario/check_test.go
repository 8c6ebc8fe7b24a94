package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func preflight(t *testing.T, name string, a, b *mirrortest.Site, options ...mirror.Option) mirror.Preflight {
	t.Helper()
	own := []mirror.Option{mirror.WithGroups(name + ".*"), mirror.WithACLs(";" + name + ".*")}
	m, err := mirror.New(name, a.Cluster(), b.Cluster(), slices.Concat(mirrortest.Options(name), own, options)...)
	mirrortest.Must(t, "make the mirror", err)
	result, err := m.Check(t.Context())
	mirrortest.Must(t, "check", err)
	return result
}

func topicOf(t *testing.T, p mirror.Preflight, topic string) mirror.TopicCheck {
	t.Helper()
	i := slices.IndexFunc(p.Topics, func(c mirror.TopicCheck) bool { return c.Topic == topic })
	if i < 0 {
		t.Fatalf("the check lacks %s: %+v", topic, p)
	}
	return p.Topics[i]
}

func assertFinding(t *testing.T, findings []mirror.Finding, aspect mirror.Aspect, problem bool, phrase string) {
	t.Helper()
	if !slices.ContainsFunc(findings, func(f mirror.Finding) bool {
		return f.Aspect == aspect && f.Problem == problem && strings.Contains(f.Message, phrase)
	}) {
		t.Errorf("no finding on %s (problem: %v) says %q: %+v", aspect, problem, phrase, findings)
	}
}

func assertPasses(t *testing.T, p mirror.Preflight) {
	t.Helper()
	if !p.OK() {
		t.Fatalf("the check fails: %+v", p)
	}
}

func TestCheckForeseesTheCopyAndChangesNothing(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	plain, gaps, sparse, occupied, empty := name+"-plain", name+"-gaps", name+"-sparse", name+"-occupied", name+"-empty"
	a.CreateFilled(plain, 2, 100)
	a.Trim(plain, 1, 40)
	a.CreateTopic(gaps, 1)
	writer := a.NewTransactor()
	writer.Write(gaps, 0, mirrortest.Records(0, 5)...).Commit()
	writer.Write(gaps, 0, mirrortest.Records(5, 3)...).Abort()
	a.AwaitEnd(gaps, 0, 10)
	a.DecidedEnds(gaps)
	createSparseTopic(t, a, sparse)
	a.SetConfigs(sparse, "cleanup.policy=delete")
	a.CreateFilled(occupied, 1, 5)
	b.CreateFilled(occupied, 1, 1)
	a.CreateFilled(empty, 2, 5, "retention.ms=987654321")
	b.CreateTopic(empty, 1)
	configs, err := b.TryConfigs(empty)
	mirrortest.Must(t, "read the configs", err)
	store := ownStore(t, b, name)

	found := preflight(t, name, a, b, mirror.WithStore(store), mirror.WithPaddingBudget(100))

	if found.OK() || !strings.Contains(found.Source.Version, "v4.") || found.Destination.Brokers != 1 {
		t.Errorf("got %+v", found)
	}
	if c := topicOf(t, found, plain); !c.OK() || c.Plan != mirror.PlanCopy || c.Cost.Filler != 40 || c.Cost.Markers != 0 || c.ReadOnly != mirror.Detected {
		t.Errorf("got %+v, %+v", c, c.Cost)
	}
	if c := topicOf(t, found, gaps); !c.OK() || c.Cost.Markers != 5 || c.Cost.Bytes != 5*78 || c.Cost.Time <= 0 {
		t.Errorf("got %+v, %+v", c, c.Cost)
	}
	assertFinding(t, topicOf(t, found, gaps).Findings, mirror.AspectPadding, false, "kafka-go")
	assertFinding(t, topicOf(t, found, sparse).Findings, mirror.AspectPadding, true, "padding.max.offsets is 100")
	assertFinding(t, topicOf(t, found, occupied).Findings, mirror.AspectClash, true, "records that this mirror did not write")
	if c := topicOf(t, found, empty); !c.OK() {
		t.Errorf("got %+v", c)
	}
	after, err := b.TryConfigs(empty)
	if err != nil || !maps.Equal(configs, after) || len(b.Ends(empty)) != 1 || b.HasTopic(plain) || b.HasTopic(store.Topic()) {
		t.Errorf("the check has changed the destination (%v)", err)
	}

	translated := preflight(t, name, a, b, mirror.WithStore(store), mirror.WithPaddingBudget(100), mirror.WithTranslatedTopics(".*"), mirror.WithoutTopics(occupied))
	if assertPasses(t, translated); *topicOf(t, translated, sparse).Cost != (mirror.Cost{}) {
		t.Errorf("a translated topic costs %+v", topicOf(t, translated, sparse).Cost)
	}
	assertFinding(t, preflight(t, name, a, a).Findings, mirror.AspectReach, true, "both cluster")
	assertFinding(t, topicOf(t, preflight(t, name, a, b, mirror.WithReplicationFactor(3)), plain).Findings, mirror.AspectClash, true, "replication")
}

func TestCheckOfARunningMirrorAndOfItsFailback(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateFilled(name, 2, 100)
	host := mirrortest.StartSyncing(t, name, a, b)
	host.AwaitCaughtUp(name)
	finish := steadyWriter(t, a, name)
	for range 5 {
		found := preflight(t, name, a, b)
		if assertPasses(t, found); found.Topics[0].Plan != mirror.PlanContinue {
			t.Fatalf("got %+v", found)
		}
	}
	_, _ = finish()
	host.AwaitCaughtUp(name)
	assertFinding(t, topicOf(t, preflight(t, name+"-rival", a, b, mirror.WithTopics(name)), name).Findings, mirror.AspectClash, true, "already copies")
	assertFinding(t, topicOf(t, preflight(t, name, b, a), name).Findings, mirror.AspectClash, true, "loop")

	host.Stop()
	copied := a.Ends(name)[1]
	operatorOn(t, b, name).stop()
	b.Write(name, 1, mirrortest.Records(0, 20)...)
	clean := preflight(t, name, b, a)
	if assertPasses(t, clean); clean.Topics[0].Plan != mirror.PlanFailback || len(clean.Topics[0].Stranded) > 0 {
		t.Errorf("got %+v", clean)
	}

	a.Write(name, 1, mirrortest.Records(100, 50)...)
	back := topicOf(t, preflight(t, name, b, a), name)
	if want := map[int32]mirror.Range{1: {From: copied, To: copied + 50}}; !maps.Equal(back.Stranded, want) {
		t.Errorf("stranded: %v, want %v", back.Stranded, want)
	}
	assertFinding(t, back.Findings, mirror.AspectDivergence, true, "50 stranded records")
	assertPasses(t, preflight(t, name, b, a, mirror.WithDivergencePolicy(mirror.Append)))
	if again := topicOf(t, preflight(t, name, a, b), name); again.Plan != mirror.PlanRestart || again.Stranded[1].Len() < 20 {
		t.Errorf("a restart: %+v", again)
	}
	if admin := operatorOn(t, a, name); slices.ContainsFunc(mirrorsInto(t, admin), func(m string) bool { return m == name }) {
		t.Error("the check has registered the failback")
	}
}

func mirrorsInto(t *testing.T, o operator) (names []string) {
	list, err := o.List(o.ctx())
	mirrortest.Must(t, "list", err)
	for _, m := range list {
		names = append(names, m.Mirror)
	}
	return names
}

// The check must agree with the table in docs/reference/security.md, which TestLeastRights holds against a running mirror.
func TestCheckNamesEachMissingRight(t *testing.T) {
	t.Parallel()
	a, b, name := siteAs(t, securedA(t), checkerUser), siteAs(t, securedB(t), checkerUser), mirrortest.Name(t)
	a.CreateFilled(name, 1, 10)
	a.NewTransactor().Write(name, 0, mirrortest.Records(10, 5)...).Commit()
	a.Commit(name, name, 7)
	// Without Describe, the source would not even list the topic.
	a.CreateACLs(mirrortest.Allow(appUser, "TOPIC:"+name, "WRITE"), mirrortest.Allow(checkerUser, "TOPIC:"+name, "DESCRIBE"))
	sites, needed := map[string]*mirrortest.Site{"source": a, "destination": b}, make(map[string]acl.Set)
	for _, feature := range documentedRights(t, "Least rights", name) {
		for side, acls := range feature {
			for _, right := range acls {
				if right.Principal = "User:" + checkerUser; right.Resource.Name == coordinator.DefaultTopic {
					right.Resource.Name = stateTopicOf(name)
				}
				if needed[side] == nil {
					needed[side] = make(acl.Set)
				}
				needed[side][right] = true
			}
		}
	}
	for side, acls := range needed {
		sites[side].CreateACLs(slices.Collect(maps.Keys(acls)))
	}
	check := func() mirror.Preflight {
		return preflight(t, name, a, b, mirror.WithStore(ownStore(t, b, name)), mirror.WithSourceStore(ownStore(t, a, name)))
	}
	// TestRightsForQuotasAndGroupConfigs covers this one, which is in another table.
	a.CreateACLs(mirrortest.Allow(checkerUser, "GROUP:"+name, "DESCRIBE_CONFIGS"))
	whole := check()
	if assertPasses(t, whole); len(whole.Findings) > 0 || whole.Topics[0].ReadOnly != mirror.Enforced {
		t.Errorf("with all rights: %+v", whole)
	}
	for side, acls := range needed {
		for right := range acls {
			// AlterConfigs brings DescribeConfigs with it.
			if side == "destination" && right.Operation == "DESCRIBE_CONFIGS" {
				continue
			}
			sites[side].DeleteACLs([]acl.ACL{right})
			if found := check(); !namesRight(found, side, right) {
				t.Errorf("without %s on the %s: %+v", right, side, found)
			} else if optional := right.Operation == "ALTER" && right.Resource.Type == "TOPIC" || side == "source" && right.Resource.Type == "GROUP"; found.OK() != optional {
				t.Errorf("without %s on the %s the check gives OK = %v", right, side, found.OK())
			}
			sites[side].CreateACLs([]acl.ACL{right})
		}
	}
	a.CreateTopic("hidden-"+name, 1)
	assertFinding(t, preflight(t, name, a, b, mirror.WithTopics("hidden-"+name)).Findings, mirror.AspectRights, true, "Read, DescribeConfigs on Topic hidden-")
	a.CreateACLs(mirrortest.Allow("*", "TOPIC:"+name, "WRITE"))
	assertFinding(t, check().Topics[0].Findings, mirror.AspectReadOnly, false, "User:*")
}

func namesRight(p mirror.Preflight, side string, right acl.ACL) bool {
	findings := p.Findings
	for _, topic := range p.Topics {
		findings = slices.Concat(findings, topic.Findings)
	}
	return slices.ContainsFunc(findings, func(f mirror.Finding) bool {
		return f.Right != nil && f.Right.Cluster == side && strings.EqualFold(f.Right.Resource, right.Resource.Type) && strings.HasPrefix(f.Right.Name, right.Resource.Name) &&
			strings.EqualFold(fmt.Sprint(f.Right.Operations), "["+strings.ReplaceAll(right.Operation, "_", "")+"]")
	})
}
