package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
)

// countingStore counts the writes of all records but those that tell the time: leases, reports and the recovery point.
type countingStore struct {
	coordinator.Store
	writes atomic.Int64
}

func (s *countingStore) count(key string) {
	if !strings.Contains(key, "/hosts/") && !strings.Contains(key, "/reports/") && !strings.Contains(key, "/recover") {
		s.writes.Add(1)
	}
}

func (s *countingStore) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	s.count(key)
	return s.Store.Swap(ctx, key, expected, value)
}

func (s *countingStore) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	s.count(key)
	return s.Store.Delete(ctx, key, expected)
}

var requestsThatChange = []kmsg.Key{
	kmsg.Produce, kmsg.WriteTxnMarkers, kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.DeleteRecords,
	kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.CreateACLs, kmsg.DeleteACLs,
	kmsg.OffsetCommit, kmsg.OffsetDelete, kmsg.DeleteGroups, kmsg.AlterShareGroupOffsets,
}

func changesSent(relay *proxy.Proxy) map[string]int {
	sent := make(map[string]int)
	for _, key := range requestsThatChange {
		if count := relay.Count(key); count > 0 {
			sent[key.Name()] = count
		}
	}
	return sent
}

func TestRoundWithNothingNewWritesNothing(t *testing.T) {
	t.Parallel()
	a, b, name := securedPair(t)
	topics := []string{name, name + "-1", name + "-2", name + "-3"}
	for _, topic := range topics {
		a.CreateFilled(topic, 2, 10, "segment.ms=7200000", "message.timestamp.type=LogAppendTime")
		a.Commit(name, topic, 5, 6)
	}
	setShareStart(t, a, name+"-share", name, 3)
	grants := mirrortest.Allow(appUser, "TOPIC:"+name+"*", "ALL")
	a.CreateACLs(grants)
	source, sourceProxy := proxied(t, a)
	destination, relay := proxied(t, b)
	store := &countingStore{Store: ownStore(t, b, name)}
	// A lease that runs out has the partitions aligned again, which writes.
	host := mirrortest.StartSyncing(t, name, source, destination, mirror.WithStore(store), mirror.WithSessionTimeout(30*time.Second))
	for _, topic := range topics {
		host.AwaitCaughtUp(topic)
		b.AwaitCommitted(name, topic, 5, 6)
	}
	awaitShareStart(t, b, name+"-share", name, 3)
	b.AwaitACLs(grants)
	a.SetConfigs(name, "retention.ms=3600000")
	a.Trim(name, 0, 2)
	host.AwaitRound(mirrortest.AllKinds()...)

	sent, stored := changesSent(relay), store.writes.Load()
	for range 3 {
		host.AwaitRound(mirrortest.AllKinds()...)
	}
	if now := changesSent(relay); !maps.Equal(now, sent) || len(sent) == 0 {
		t.Errorf("the requests that change the destination went from %v to %v", sent, now)
	}
	if now := store.writes.Load(); now != stored || stored == 0 {
		t.Errorf("the writes to the store went from %d to %d", stored, now)
	}

	// A group's partitions go in one request, and only if one has moved.
	a.Commit(name, name, 8, 9)
	b.AwaitCommitted(name, name, 8, 9)
	host.AwaitRound(mirror.SyncGroups)
	sent[kmsg.OffsetCommit.Name()]++
	if now := changesSent(relay); !maps.Equal(now, sent) {
		t.Errorf("after one commit the requests are %v, want %v", now, sent)
	}
	if changes := changesSent(sourceProxy); len(changes) > 0 {
		t.Errorf("the source was sent %v", changes)
	}
}

func failListing(response kmsg.Response) {
	code := kerr.UnknownServerError.Code
	switch reply := response.(type) {
	case *kmsg.ListGroupsResponse:
		reply.ErrorCode, reply.Groups = code, nil
	case *kmsg.DescribeACLsResponse:
		reply.ErrorCode, reply.Resources = code, nil
	}
}

func TestEachKindFailsAlone(t *testing.T) {
	t.Parallel()
	// Each change needs its right on the destination, or its request to the source.
	type outage struct {
		denied string
		broken kmsg.Key
	}
	for kind, cause := range map[mirror.SyncKind]outage{
		mirror.SyncTopics: {denied: "ALTER"}, mirror.SyncConfigs: {denied: "ALTER_CONFIGS"}, mirror.SyncLogStart: {denied: "DELETE"},
		mirror.SyncGroups: {broken: kmsg.ListGroups}, mirror.SyncACLs: {broken: kmsg.DescribeACLs},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			a, b, name := securedPair(t)
			a.CreateFilled(name, 1, 10)
			flaky, relay := proxied(t, a)
			host := startSecured(t, name, flaky, b, mirror.WithDestructiveSyncDelay(0))
			host.AwaitCaughtUp(name)
			host.AwaitRound(kind)

			phrase := kerr.UnknownServerError.Message
			var mend func()
			if cause.denied == "" {
				mend = treat(relay, proxy.Rewrite(failListing), cause.broken)
			} else {
				denial := mirrortest.Deny(mirrorUser, "TOPIC:"+name, cause.denied)
				b.CreateACLs(denial)
				mend, phrase = func() { b.DeleteACLs(denial) }, kerr.TopicAuthorizationFailed.Message
			}
			follows := changeEveryKind(t, a, b, name)

			failing := host.AwaitSyncError(kind, phrase)
			for other, await := range follows {
				if other != kind {
					await()
					host.AwaitRound(other)
				}
			}
			a.Write(name, 0, mirrortest.Records(10, 1)...)
			host.AwaitCaughtUp(name, 0)
			if now := mirrortest.SyncOf(host.Status(), kind); now.LastSuccess.IsZero() || !now.LastSuccess.Equal(failing.LastSuccess) {
				t.Errorf("the last success went from %v to %v while the sync failed", failing.LastSuccess, now.LastSuccess)
			}
			awaitDescribed(t, b, name, kind, phrase)

			mend()
			follows[kind]()
			host.AwaitRound(kind)
			assertCopied(t, host, a, b, name, 8)
		})
	}
}

// changeEveryKind makes a change of each kind on the source, and gives the waits for them to follow.
func changeEveryKind(t *testing.T, a, b *mirrortest.Site, name string) map[mirror.SyncKind]func() {
	grant := mirrortest.Allow(appUser, "TOPIC:"+name, "READ")
	a.GrowTopic(name, 2)
	a.SetConfigs(name, "segment.ms=7200000")
	a.Trim(name, 0, 3)
	a.Commit(name, name, 5)
	a.CreateACLs(grant)
	return map[mirror.SyncKind]func(){
		mirror.SyncTopics:   func() { b.AwaitPartitions(name, 2) },
		mirror.SyncConfigs:  func() { b.AwaitConfigs(name, "segment.ms=7200000") },
		mirror.SyncLogStart: func() { awaitFirstStart(t, b, name, 3) },
		mirror.SyncGroups:   func() { b.AwaitCommitted(name, name, 5) },
		mirror.SyncACLs:     func() { b.AwaitACLs(grant) },
	}
}

func awaitFirstStart(t *testing.T, site *mirrortest.Site, topic string, want int64) {
	t.Helper()
	mirrortest.Eventually(t, "the log start to follow", func() error {
		if got := site.Starts(topic)[0]; got != want {
			return fmt.Errorf("it is %d, want %d", got, want)
		}
		return nil
	})
}

// awaitDescribed waits until another process sees a kind's error.
func awaitDescribed(t *testing.T, b *mirrortest.Site, name string, kind mirror.SyncKind, phrase string) {
	t.Helper()
	admin, err := mirror.NewAdmin(b.Cluster(), mirror.WithStore(ownStore(t, b, name)))
	mirrortest.Must(t, "make an admin", err)
	defer admin.Close()
	mirrortest.Eventually(t, "the error to be described", func() error {
		status, err := admin.Describe(t.Context(), name)
		if sync := mirrortest.SyncOf(status, kind); err == nil && (!strings.Contains(sync.LastError, phrase) || sync.LastSuccess.IsZero()) {
			err = fmt.Errorf("the sync is %+v", sync)
		}
		return err
	})
}

// scriptedSync is a host's own synchronizer, which does each round as the test says.
type scriptedSync chan func(metasync.Round) (metasync.Report, error)

func (s scriptedSync) Sync(ctx context.Context, round metasync.Round) (metasync.Report, error) {
	select {
	case step := <-s:
		return step(round)
	case <-ctx.Done():
		return metasync.Report{}, ctx.Err()
	}
}

func TestKindsAreSwitchedOffReplacedAndAdded(t *testing.T) {
	t.Parallel()
	const added mirror.SyncKind = "schemas"
	a, b, name := securedPair(t)
	a.CreateFilled(name, 1, 10)
	script, stuck := make(scriptedSync), make(scriptedSync)
	host := startSecured(t, name, a, b, mirror.WithDestructiveSyncDelay(0), mirror.WithSessionTimeout(30*time.Second),
		mirror.WithoutSync(mirror.SyncConfigs, mirror.SyncLogStart, mirror.SyncACLs),
		mirror.WithSynchronizer(mirror.SyncGroups, time.Second, stuck), mirror.WithSynchronizer(added, 10*time.Millisecond, script))

	// Two kinds hang in their first round all this while.
	assertCopied(t, host, a, b, name, 10)
	changeEveryKind(t, a, b, name)[mirror.SyncTopics]()
	for range 3 {
		host.AwaitRound(mirror.SyncTopics)
	}
	b.AssertOwnConfig(name, "segment.ms", "")
	mirrortest.AssertOffsets(t, "the destination's starts", b.Starts(name), 0, 0)
	mirrortest.AssertOffsets(t, "the destination's commits", b.Committed(name, name))
	b.AssertNoACLs(mirrortest.Allow(appUser, "TOPIC:"+name, "READ"))
	host.AwaitProtection(name, mirror.Detected, "ACL sync is off")

	script <- func(metasync.Round) (metasync.Report, error) { return metasync.Report{}, errors.New("no registry") }
	host.AwaitSync(added, "to fail", func(s mirror.SyncStatus) bool { return s.LastError == "no registry" && s.LastSuccess.IsZero() })
	script <- func(round metasync.Round) (metasync.Report, error) {
		if round.Mirror != name || !slices.Equal(round.Topics, []string{name}) || !round.Held() {
			t.Errorf("the round is for mirror %s and topics %q, held: %t", round.Mirror, round.Topics, round.Held())
		}
		skipped := []mirror.Skipped{{Subject: "schema 7", Reason: "it is private"}}
		return metasync.Report{Skipped: skipped}, multierr.Append(round.Source.Ping(t.Context()), round.Destination.Ping(t.Context()))
	}
	host.AwaitSkipped(added, "schema 7", "private")
	if sync := mirrortest.SyncOf(host.Status(), added); sync.LastSuccess.IsZero() || sync.LastError != "no registry" {
		t.Errorf("want a success and the earlier error, got %+v", sync)
	}
	host.Stop()

	host = startSecured(t, name, a, b, mirror.WithDestructiveSyncDelay(0), mirror.WithoutSync(mirror.SyncTopics))
	a.CreateFilled(name+"-new", 1, 1)
	b.AwaitCommitted(name, name, 5)
	awaitFirstStart(t, b, name, 3)
	host.AwaitRound(mirror.SyncConfigs)
	assertGoesOn(t, host, a, b, name, 0)
	if b.HasTopic(name + "-new") {
		t.Error("a new topic was mirrored with topic sync off")
	}
}
