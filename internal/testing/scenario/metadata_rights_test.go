package scenario

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/copying/stranded"
	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// featureRights is what one feature needs, by "source" and "destination".
type featureRights map[string][]acl.ACL

// documentedRights reads the table under a heading of docs/reference/security.md, for a mirror whose topics and groups begin with its name.
func documentedRights(t *testing.T, heading, name string) map[string]featureRights {
	t.Helper()
	page, err := os.ReadFile("../../../docs/reference/security.md")
	mirrortest.Must(t, "read the docs", err)
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	users := map[string]string{"source": leastOnSource, "destination": leastOnDestination}
	resources := map[string]string{
		"mirrored topics": "TOPIC:" + name + "*", "synced groups": "GROUP:" + name + "*", "cluster": mirrortest.WholeCluster,
		"state topic": "TOPIC:" + coordinator.DefaultTopic, "hosts' group": "GROUP:__clustermirror." + name,
		"transactional IDs": "TRANSACTIONAL_ID:" + name + "*", "stranded topic": "TOPIC:" + stranded.Topic,
	}
	rights := make(map[string]featureRights)
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\| (.+?) \\| (.+?) \\| (.+?) \\|").FindAllStringSubmatch(section, -1) {
		feature, side, resource := row[1], row[2], row[3]
		if users[side] == "" || resources[resource] == "" {
			t.Fatalf("unknown cluster or resource in %q", row[0])
		}
		if rights[feature] == nil {
			rights[feature] = make(featureRights)
		}
		operations := strings.Split(strings.ToUpper(strings.ReplaceAll(row[4], "Configs", "_Configs")), ", ")
		rights[feature][side] = append(rights[feature][side], mirrortest.Allow(users[side], resources[resource], operations...)...)
	}
	return rights
}

func TestLeastRights(t *testing.T) {
	t.Parallel()
	a, b, name := siteAs(t, securedA(t), leastOnSource), siteAs(t, securedB(t), leastOnDestination), mirrortest.Name(t)
	rights := documentedRights(t, "Least rights", name)
	give := func(feature string) {
		a.CreateACLs(rights[feature]["source"])
		b.CreateACLs(rights[feature]["destination"])
	}
	take := func(feature string) {
		a.DeleteACLs(rights[feature]["source"])
		b.DeleteACLs(rights[feature]["destination"])
	}
	give("copy")
	defer take("copy")
	a.CreateFilled(name, 1, 10)
	host := mirrortest.StartSyncing(t, name, a, b, mirror.WithDestructiveSyncDelay(0))
	assertCopied(t, host, a, b, name, 10)
	a.SetConfigs(name, "segment.ms=7200000")
	b.AwaitConfigs(name, "segment.ms=7200000")
	host.AwaitRound(mirror.SyncTopics, mirror.SyncConfigs)

	// Each feature is first seen to need its rights, and then to need no more.
	features := map[string]func(give func()){
		"growth": func(give func()) {
			a.GrowTopic(name, int32(len(a.Ends(name))+1))
			host.AwaitSyncError(mirror.SyncTopics, "AUTHORIZATION_FAILED")
			give()
			host.AwaitCaughtUp(name)
		},
		"filler": func(give func()) {
			// The mirror must not see the topic before it is trimmed.
			topic := name + "-filler"
			hidden := mirrortest.Deny(leastOnSource, "TOPIC:"+topic, "ALL")
			a.CreateACLs(hidden)
			a.CreateFilled(topic, 1, 10)
			a.Trim(topic, 0, 5)
			a.SetConfigs(topic, "cleanup.policy=compact")
			a.DeleteACLs(hidden)
			host.AwaitFailure(topic, 0, mirror.ErrRefused)
			give()
			assertCopied(t, host, a, b, topic, 5)
			b.AwaitConfigs(topic, "cleanup.policy=compact")
		},
		"gaps": func(give func()) {
			topic := name + "-gaps"
			a.CreateTopic(topic, 1)
			a.NewTransactor().Write(topic, 0, mirrortest.Records(0, 5)...).Commit()
			host.AwaitFailure(topic, 0, mirror.ErrRefused)
			give()
			assertCopied(t, host, a, b, topic, 5)
		},
		"log-start": func(give func()) {
			a.Trim(name, 0, 3)
			host.AwaitSyncError(mirror.SyncLogStart, "AUTHORIZATION_FAILED")
			give()
			b.AwaitStarts(name, a.Starts(name)...)
		},
		"groups": func(give func()) {
			a.Commit(name, name, 7)
			setShareStart(t, a, name+"-share", name, 8)
			host.AwaitRound(mirror.SyncGroups)
			mirrortest.AssertOffsets(t, "the destination's commit", b.Committed(name, name))
			give()
			b.AwaitCommitted(name, name, 7)
			awaitShareStart(t, b, name+"-share", name, 8)
			host.AwaitRound(mirror.SyncGroups)
		},
		"acls": func(give func()) {
			granted := mirrortest.Allow(appUser, "TOPIC:"+name, "WRITE")
			a.CreateACLs(granted)
			host.AwaitSyncError(mirror.SyncACLs, "AUTHORIZATION_FAILED")
			give()
			b.AwaitACLs(granted, mirrortest.Deny(appUser, "TOPIC:"+name, "WRITE"))
			host.AwaitProtection(name, mirror.Enforced, "")
			host.AwaitProtection(coordinator.DefaultTopic, mirror.Enforced, "")
			a.DeleteACLs(granted)
			b.AwaitNoACLs(granted, mirrortest.Deny(appUser, "TOPIC:"+name, "WRITE"))
		},
	}
	exercised := slices.Sorted(maps.Keys(features))
	if documented := slices.Sorted(maps.Keys(rights)); !slices.Equal(documented, slices.Sorted(slices.Values(append(exercised, "copy")))) {
		t.Fatalf("the docs list the features %q, and the test has %q and copy", documented, exercised)
	}
	for _, feature := range exercised {
		t.Log("feature", feature)
		features[feature](func() { give(feature) })
		take(feature)
	}

	for _, feature := range exercised {
		give(feature)
		defer take(feature)
	}
	host.AwaitRound(mirrortest.AllKinds()...)
	assertGoesOn(t, host, a, b, name, 0)
	host.Stop()
}
