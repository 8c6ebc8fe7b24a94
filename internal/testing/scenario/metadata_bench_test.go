package scenario

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/metadata/acl"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
)

const benchName = "bench"

var quiet = mirror.WithLogger(slog.New(slog.DiscardHandler))

// benchSite has a cluster to itself, as a round lists all that a cluster has.
func benchSite(b *testing.B) *mirrortest.Site {
	cluster := kafkatest.New(b, kafkatest.Options{Tuned: true, Users: map[string]string{mirrorUser: "mirror-password"}})
	site := mirrortest.NewSite(b, cluster.ClientOpts()...)
	site.Options = cluster.ClientOptsAs(mirrorUser)
	site.CreateACLs(mirrortest.Allow(mirrorUser, "TOPIC:*", "ALL"), mirrortest.Allow(mirrorUser, "GROUP:*", "ALL"),
		mirrortest.Allow(mirrorUser, mirrortest.WholeCluster, "ALTER"))
	return site
}

func numbered(what string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%s-%s-%04d", benchName, what, i))
	}
	return names
}

func commitOne(ctx context.Context, site *mirrortest.Site, group, topic string, offset int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	return site.Admin.CommitAllOffsets(ctx, group, offsets)
}

// populate gives each topic a record, a writer and five groups, and each group a commit and a grant.
func populate(b *testing.B, site *mirrortest.Site, topics []string) {
	for chunk := range slices.Chunk(topics, 100) {
		created, err := site.Admin.CreateTopics(b.Context(), 1, 1, nil, chunk...)
		mirrortest.Must(b, "create topics", multierr.Append(err, created.Error()))
	}
	var records []*kgo.Record
	var grants []acl.ACL
	topicOf := make(map[string]string)
	groups := numbered("group", 5*len(topics))
	for i, topic := range topics {
		records = append(records, &kgo.Record{Topic: topic})
		grants = append(grants, mirrortest.Allow(appUser, "TOPIC:"+topic, "WRITE")...)
		for _, group := range groups[5*i : 5*i+5] {
			topicOf[group], grants = topic, append(grants, mirrortest.Allow(appUser, "GROUP:"+group, "READ")...)
		}
	}
	mirrortest.Must(b, "write", site.Client.ProduceSync(b.Context(), records...).FirstErr())
	site.CreateACLs(grants)
	mirrortest.Must(b, "commit", parallel.Each(groups, func(group string) error { return commitOne(b.Context(), site, group, topicOf[group], 1) }))
}

// lender takes the place of a kind of sync, and lends its round to the benchmark.
type lender struct {
	round atomic.Pointer[metasync.Round]
}

func (l *lender) Sync(_ context.Context, round metasync.Round) (metasync.Report, error) {
	l.round.Store(&round)
	return metasync.Report{}, nil
}

func builtInSyncs(b *testing.B) map[mirror.SyncKind]metasync.Synchronizer {
	rules := metasync.DefaultTopicRules()
	topics, topicsErr := metasync.NewTopics(rules)
	configs, configsErr := metasync.NewConfigs(rules)
	groups, groupsErr := metasync.NewGroups(metasync.GroupRules{Include: []string{".*"}})
	acls, aclsErr := metasync.NewACLs(metasync.ACLRules{Include: []string{".*"}}, rules)
	groupConfigs, groupConfigsErr := metasync.NewGroupConfigs(metasync.GroupRules{Include: []string{".*"}})
	mirrortest.Must(b, "make the synchronizers", multierr.Combine(topicsErr, configsErr, groupsErr, aclsErr, groupConfigsErr))
	return map[mirror.SyncKind]metasync.Synchronizer{
		mirror.SyncTopics: topics, mirror.SyncConfigs: configs, mirror.SyncLogStart: metasync.NewLogStart(0),
		mirror.SyncGroups: groups, mirror.SyncACLs: acls, mirror.SyncGroupConfigs: groupConfigs,
	}
}

// BenchmarkSyncRound times each kind's first round, and then its rounds with nothing new, beside a running copy.
func BenchmarkSyncRound(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprintf("topics=%d/groups=%d", size, 5*size), func(b *testing.B) { benchmarkRounds(b, numbered("topic", size)) })
	}
}

func benchmarkRounds(b *testing.B, topics []string) {
	source, destination := benchSite(b), benchSite(b)
	populate(b, source, topics)
	var lent lender
	options := []mirror.Option{quiet, mirror.WithSessionTimeout(time.Minute)}
	for _, kind := range mirrortest.AllKinds() {
		options = append(options, mirror.WithSynchronizer(kind, time.Hour, &lent))
	}
	host := mirrortest.Start(b, benchName, source, destination, options...)
	host.AwaitSync(mirror.SyncTopics, "to lend its round", func(s mirror.SyncStatus) bool { return !s.LastSuccess.IsZero() })
	syncs := builtInSyncs(b)
	timed := func(kind mirror.SyncKind, changes int) float64 {
		round := *lent.round.Load()
		round.Topics = topics
		began := time.Now()
		report, err := syncs[kind].Sync(b.Context(), round)
		if err != nil || report.Changes < changes || changes == 0 && report.Changes > 0 || len(report.Skipped) > 0 {
			b.Fatalf("%s: %d changes, want %d; %d skipped; error %.1000v", kind, report.Changes, changes, len(report.Skipped), err)
		}
		return time.Since(began).Seconds() * 1000
	}

	figures := map[string]float64{"first-topics-ms": timed(mirror.SyncTopics, len(topics))}
	host.Await("the copy", func(status mirror.Status) error {
		if len(status.Partitions) < len(topics) || !status.CaughtUp() {
			return errors.New("it lags")
		}
		return nil
	})
	// These give the first rounds of configs and log starts a change for each topic.
	var cuts kadm.Offsets
	for _, topic := range topics {
		cuts.AddOffset(topic, 0, 1, -1)
	}
	_, configErr := source.Admin.AlterTopicConfigs(b.Context(), []kadm.AlterConfig{{Name: "segment.ms", Value: new("7200000")}}, topics...)
	_, trimErr := source.Admin.DeleteRecords(b.Context(), cuts)
	mirrortest.Must(b, "change the source", multierr.Append(configErr, trimErr))
	source.AwaitConfigs(topics[len(topics)-1], "segment.ms=7200000")
	perTopic := map[mirror.SyncKind]int{mirror.SyncConfigs: 1, mirror.SyncLogStart: 1, mirror.SyncGroups: 5, mirror.SyncACLs: 7}
	for _, kind := range mirrortest.AllKinds()[1:] {
		figures["first-"+string(kind)+"-ms"] = timed(kind, perTopic[kind]*len(topics))
	}
	destination.AwaitACLs(source.ACLs(func(a acl.ACL) bool { return a.Principal == "User:"+appUser }))

	steady := make(map[mirror.SyncKind][]float64)
	for b.Loop() {
		for _, kind := range mirrortest.AllKinds() {
			steady[kind] = append(steady[kind], timed(kind, 0))
		}
	}
	for kind, times := range steady {
		figures["steady-"+string(kind)+"-ms"] = quantile(times, 0.5)
	}
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
}

func quantile(samples []float64, share float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(share*float64(len(samples)-1))]
}

// BenchmarkCommitDelay has 100 groups commit all the time, and takes one iteration for each second of that.
// A delay runs from the source's acknowledgement to the first poll of the destination that shows that commit or a later one.
func BenchmarkCommitDelay(b *testing.B) {
	const topic, pause = benchName, 250 * time.Millisecond
	source, destination := benchSite(b), benchSite(b)
	source.CreateFilled(topic, 1, 100_000)
	groups := numbered("group", 100)
	mirrortest.Start(b, benchName, source, destination, quiet, mirror.WithSessionTimeout(10*time.Second), mirror.WithMetadataRefreshInterval(30*time.Second)).AwaitCaughtUp(topic)

	log := &commitLog{waiting: make(map[string][]time.Time), arrived: make(map[string]int64)}
	var stopped atomic.Bool
	var committers errgroup.Group
	for _, group := range groups {
		committers.Go(func() error {
			for offset := int64(1); !stopped.Load(); offset++ {
				time.Sleep(rand.N(2 * pause))
				if err := commitOne(b.Context(), source, group, topic, offset); err != nil {
					return err
				}
				log.committed(group)
			}
			return nil
		})
	}
	poll := func() error {
		fetched := destination.Admin.FetchManyOffsets(b.Context(), groups...)
		for group, answer := range fetched {
			log.shows(group, answer.Fetched[topic][0].At)
		}
		return log.unsettled()
	}
	for b.Loop() {
		for began := time.Now(); time.Since(began) < time.Second; time.Sleep(20 * time.Millisecond) {
			_ = poll() // Commits are always on their way here.
		}
	}
	stopped.Store(true)
	mirrortest.Must(b, "commit", committers.Wait())
	mirrortest.Eventually(b, "the last commits", poll)

	b.ReportMetric(float64(len(log.delays)), "commits")
	for unit, share := range map[string]float64{"p50-ms": 0.5, "p99-ms": 0.99, "max-ms": 1} {
		b.ReportMetric(quantile(log.delays, share), unit)
	}
}

// commitLog times groups whose commits count up from 1.
type commitLog struct {
	mu      sync.Mutex
	waiting map[string][]time.Time
	arrived map[string]int64
	delays  []float64
}

func (l *commitLog) committed(group string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting[group] = append(l.waiting[group], time.Now())
}

func (l *commitLog) shows(group string, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; l.arrived[group] < offset && len(l.waiting[group]) > 0; l.arrived[group]++ {
		l.delays, l.waiting[group] = append(l.delays, time.Since(l.waiting[group][0]).Seconds()*1000), l.waiting[group][1:]
	}
}

func (l *commitLog) unsettled() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for group, waiting := range l.waiting {
		if len(waiting) > 0 {
			return fmt.Errorf("%d commits of %s have not arrived", len(waiting), group)
		}
	}
	return nil
}
