package scenario

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
)

func allFindings(p mirror.Preflight) []mirror.Finding {
	findings := p.Findings
	for _, topic := range p.Topics {
		findings = slices.Concat(findings, topic.Findings)
	}
	return findings
}

// createWithLateGap makes a log whose only gap lies beyond its first fetch.
func createWithLateGap(a *mirrortest.Site, topic string) {
	a.CreateTopic(topic, 1)
	for i := range 3 {
		a.Write(topic, 0, sized(40_000, mirrortest.Records(i, 1))...)
	}
	a.NewTransactor().Write(topic, 0, mirrortest.Records(3, 1)...).Commit()
	a.AwaitEnd(topic, 0, 5)
	a.DecidedEnds(topic)
}

func TestCheckFindsSettingsThatWouldDropRecords(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	own, compacting, excluded, frozen, followed := name+"-own", name+"-compacting", name+"-excluded", name+"-frozen", name+"-followed"
	a.CreateFilled(own, 1, 1)
	b.CreateTopic(own, 1, "retention.bytes=1000000")
	a.CreateFilled(compacting, 1, 1)
	b.CreateTopic(compacting, 1, "cleanup.policy=compact")
	a.CreateFilled(excluded, 1, 1, "retention.ms=-1")
	a.CreateFilled(followed, 1, 1, "retention.ms=-1")
	b.CreateTopic(followed, 1, "retention.ms=1000")

	found := preflight(t, name, a, b)
	assertFinding(t, topicOf(t, found, own).Findings, mirror.AspectConfig, true, "with retention.bytes=1000000 the destination would drop")
	assertFinding(t, topicOf(t, found, compacting).Findings, mirror.AspectConfig, true, "with cleanup.policy=compact the destination would drop")
	if !topicOf(t, found, excluded).OK() || !topicOf(t, found, followed).OK() {
		t.Errorf("the mirror gives these topics the source's retention: %+v", found)
	}
	found = preflight(t, name, a, b, mirror.WithoutTopicConfigs(`retention\.ms`))
	assertFinding(t, topicOf(t, found, excluded).Findings, mirror.AspectConfig, true, "default of the destination's brokers, and topic.properties.exclude")
	assertFinding(t, topicOf(t, found, followed).Findings, mirror.AspectConfig, true, "with retention.ms=1000 ")

	a.CreateFilled(frozen, 1, 1)
	host := mirrortest.Start(t, frozen, a, b)
	host.AwaitCaughtUp(frozen)
	host.Stop()
	a.SetConfigs(frozen, "retention.ms=-1")
	assertPasses(t, preflight(t, frozen, a, b))
	assertFinding(t, allFindings(preflight(t, frozen, a, b, mirror.WithoutSync(mirror.SyncConfigs))), mirror.AspectConfig, true, "config sync is off")
}

func TestCheckFindsARefusedRetention(t *testing.T) {
	t.Parallel()
	a, direct, name := pair(t)
	a.CreateFilled(name, 1, 1, "retention.ms=-1")
	assertFinding(t, allFindings(preflight(t, name, a, refusingConfig(t, direct, "retention.ms"))), mirror.AspectConfig, true, "keeps with retention.ms=-1: the destination refuses it")
}

func TestCheckNamesTheCostOfAHighStart(t *testing.T) {
	t.Parallel()
	direct, b, name := pair(t)
	direct.CreateTopic(name, 1)
	a, relay := proxied(t, direct)
	// No test can fill a log that far, so an empty one is shown as starting there.
	const start = 1_000_000_000_000
	treat(relay, proxy.Rewrite(func(reply kmsg.Response) {
		if listed := reply.(*kmsg.ListOffsetsResponse); listed.Topics[0].Topic == name {
			listed.Topics[0].Partitions[0].Offset = start
		}
	}), kmsg.ListOffsets)
	relay.Intercept(func(r proxy.Request) proxy.Verdict {
		if request, _ := r.Decode(); r.Key != kmsg.Fetch || request.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset != start {
			return proxy.Pass
		}
		return proxy.Rewrite(func(reply kmsg.Response) {
			log := &reply.(*kmsg.FetchResponse).Topics[0].Partitions[0]
			log.ErrorCode, log.HighWatermark, log.LastStableOffset = 0, start, start
		})
	})
	found := preflight(t, name, a, b)
	assertPasses(t, found)
	for _, phrase := range []string{"about 28 hours", "625.0 GB", "topics.translated"} {
		assertFinding(t, allFindings(found), mirror.AspectPadding, false, phrase)
	}
}

func TestCheckNamesEachMissingAPIOnce(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateFilled(name, 1, 3)
	a.Commit(name, name, 1)
	// The state topic exists, as on a cluster where it was made by hand.
	host := mirrortest.Start(t, name+"-other", a, b)
	host.AwaitRound(mirror.SyncTopics)
	host.Stop()
	b.CreateTopic(name, 1)
	for _, test := range []struct {
		side    string
		problem bool
		keys    []kmsg.Key
	}{
		{"source", true, []kmsg.Key{
			kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DescribeConfigs, kmsg.FindCoordinator, kmsg.ListGroups, kmsg.OffsetFetch,
		}},
		{"source", false, []kmsg.Key{kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.ListTransactions, kmsg.DescribeTransactions}},
		{"destination", true, []kmsg.Key{
			kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DescribeConfigs, kmsg.DescribeProducers, kmsg.InitProducerID,
			kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.IncrementalAlterConfigs, kmsg.DeleteRecords,
			kmsg.ListGroups, kmsg.OffsetFetch, kmsg.OffsetCommit, kmsg.CreateACLs, kmsg.DeleteACLs,
		}},
		{"destination", false, []kmsg.Key{kmsg.WriteTxnMarkers, kmsg.LeaveGroup, kmsg.CreateTopics, kmsg.CreatePartitions, kmsg.DeleteTopics, kmsg.DescribeCluster, kmsg.DescribeACLs}},
	} {
		for _, key := range test.keys {
			sites := map[string]*mirrortest.Site{"source": a, "destination": b}
			sites[test.side] = withoutAPIs(t, sites[test.side], key)
			found := preflight(t, name, sites["source"], sites["destination"])
			named := slices.DeleteFunc(slices.Clone(found.Findings), func(f mirror.Finding) bool {
				return !strings.HasPrefix(f.Message, "the "+test.side) || !strings.Contains(f.Message, "does not offer "+key.Name())
			})
			unchecked := slices.ContainsFunc(allFindings(found), func(f mirror.Finding) bool { return f.Aspect == mirror.AspectUnchecked })
			if len(found.Findings) != 1 || len(named) != 1 || found.OK() == test.problem || unchecked {
				t.Errorf("without %s on the %s: %+v", key.Name(), test.side, found)
			}
		}
	}
	quiet := preflight(t, name, withoutAPIs(t, a, kmsg.DescribeClientQuotas, kmsg.ListGroups), withoutAPIs(t, b, kmsg.DescribeClientQuotas, kmsg.DescribeACLs),
		mirror.WithoutSync(mirror.SyncGroups, mirror.SyncACLs))
	if assertPasses(t, quiet); len(quiet.Findings) > 0 {
		t.Errorf("requests that this mirror does without are named: %+v", quiet.Findings)
	}
	untried := preflight(t, name, withoutAPIs(t, a, kmsg.Heartbeat), b, mirror.WithPositionGroup(name))
	if !slices.ContainsFunc(untried.Findings, func(f mirror.Finding) bool { return f.Aspect == mirror.AspectUnchecked }) {
		t.Errorf("the right on position.group passes although it cannot be tried: %+v", untried.Findings)
	}
}

func TestCheckForeseesAGapThatCannotBePadded(t *testing.T) {
	t.Parallel()
	a, direct, name := pair(t)
	dense, gaps, open := name+"-dense", name+"-gaps", name+"-open"
	a.CreateFilled(dense, 1, 3)
	createWithLateGap(a, gaps)
	a.CreateFilled(open, 1, 3)
	defer a.NewTransactor().Write(open, 0, mirrortest.Records(3, 1)...).Abort()

	found := preflight(t, name, a, withoutAPIs(t, direct, kmsg.WriteTxnMarkers))
	assertFinding(t, found.Findings, mirror.AspectAPI, false, "does not offer WriteTxnMarkers")
	assertFinding(t, topicOf(t, found, gaps).Findings, mirror.AspectPadding, true, "topics.translated")
	assertFinding(t, topicOf(t, found, gaps).Findings, mirror.AspectPadding, false, "lands at the first marker, which replays nearly everything")
	assertFinding(t, topicOf(t, found, open).Findings, mirror.AspectPadding, true, "topics.translated")
	if c := topicOf(t, found, dense); !c.OK() {
		t.Errorf("got %+v", c)
	}

	silent, relay := proxied(t, direct)
	relay.Intercept(func(r proxy.Request) proxy.Verdict {
		if r.Key == kmsg.WriteTxnMarkers {
			<-t.Context().Done()
		}
		return proxy.Pass
	})
	found = preflight(t, dense, a, silent)
	assertPasses(t, found)
	assertFinding(t, found.Findings, mirror.AspectUnchecked, false, "takes markers")
}

func TestCheckTakesNoEmptyReplyForTheEndOfTheLog(t *testing.T) {
	t.Parallel()
	direct, b, name := pair(t)
	createWithLateGap(direct, name)
	a, relay := proxied(t, direct)
	var slowReads atomic.Int32
	// A broker answers in this way when a read from tiered storage takes too long.
	relay.Intercept(func(r proxy.Request) proxy.Verdict {
		if request, _ := r.Decode(); r.Key != kmsg.Fetch || request.(*kmsg.FetchRequest).Topics[0].Partitions[0].PartitionMaxBytes != 32<<10 || slowReads.Add(-1) < 0 {
			return proxy.Pass
		}
		return proxy.Rewrite(func(reply kmsg.Response) { reply.(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches = nil })
	})
	slowReads.Store(2)
	if c := topicOf(t, preflight(t, name, a, b), name); !c.OK() || c.Cost.Markers != 1 {
		t.Errorf("after two slow reads: %+v, %+v", c, c.Cost)
	}
	slowReads.Store(1000)
	assertFinding(t, allFindings(preflight(t, name, a, b)), mirror.AspectUnchecked, true, "tiered storage")

	direct.SetConfigs(name, "cleanup.policy=compact")
	compacted := topicOf(t, preflight(t, name, a, b), name)
	if assertFinding(t, compacted.Findings, mirror.AspectPadding, false, "compaction has removed its last records"); compacted.Cost.Markers != 5 {
		t.Errorf("what is not served is not counted as a hole: %+v", compacted.Cost)
	}
}

func TestCheckNamesQuotasAndSamplesUnderThem(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	createWithLateGap(a, name)
	// The broker averages over 10 seconds, so the third of the large records is over this quota.
	a = limitedClient(t, a, name, "consumer_byte_rate", 11_000)
	b = limitedClient(t, b, name, "producer_byte_rate", 1_000_000)
	// The source's state topic has other tests' records, which would take too long to read under this quota.
	found := preflight(t, name, withoutAPIs(t, a, kmsg.DescribeClientQuotas), b, mirror.WithSourceStore(coordinator.NewMemoryStore()))
	if c := topicOf(t, found, name); !c.OK() || c.Cost.Markers != 1 {
		t.Errorf("got %+v, %+v", c, c.Cost)
	}
	assertFinding(t, found.Findings, mirror.AspectQuota, false, "the source has throttled this check")
	assertFinding(t, found.Findings, mirror.AspectQuota, false, "the destination has the quota producer_byte_rate=1000000 for client-id "+name)
}

func TestCheckPassesUnderAMutationQuota(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateTopic(name+"-a", 12)
	a.CreateTopic(name+"-b", 1)
	found := preflight(t, name, a, limitedClient(t, b, name, "controller_mutation_rate", 1))
	assertPasses(t, found)
	assertFinding(t, found.Findings, mirror.AspectQuota, false, "controller_mutation_rate=1 ")
}
