package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func atomicSet(name string) []mirror.Option {
	return []mirror.Option{mirror.WithAtomicTopics(name + ".*"), mirror.WithAtomicGroups(name), mirror.WithGroups(name)}
}

func awaitWhole(host *mirrortest.Host, whole bool, reason string) {
	host.Await(fmt.Sprintf("whole to be %t with %q", whole, reason), func(status mirror.Status) error {
		if set := status.Transactions; set.Whole != whole || !strings.Contains(set.Reason, reason) || status.RecoveryPoint.At.IsZero() {
			return fmt.Errorf("the transactions are %+v, and the recovery point is %v", set, status.RecoveryPoint.At)
		}
		return nil
	})
}

func valuesIn(records []*kgo.Record) (values []string) {
	for _, record := range records {
		values = append(values, fmt.Sprintf("%d=%s", record.Offset, record.Value))
	}
	return values
}

func assertValues(t *testing.T, site *mirrortest.Site, topic string, partition int32, want ...string) {
	t.Helper()
	if got := valuesIn(site.ReadCommitted(topic)[partition]); !slices.Equal(got, want) {
		t.Errorf("%s-%d has %v, want %v", topic, partition, got, want)
	}
}

// overlap is a disaster that comes while one transaction is open in partition 0 of the output, and a later one has committed in both partitions.
type overlap struct {
	a, b          *mirrortest.Site
	name, in, out string
	open          *mirrortest.Transactor
	host          *mirrortest.Host
	admin         operator
	// heal brings the source back for the host.
	heal func()
}

func newOverlap(t *testing.T, options ...mirror.Option) overlap {
	a, b, name := pair(t)
	o := overlap{a: a, b: b, name: name, in: name + "-in", out: name + "-out", open: a.NewTransactor(), admin: operatorOn(t, b, name)}
	a.CreateFilled(o.in, 2, 10)
	a.CreateTopic(o.out, 2)
	a.Commit(name, o.in, 1)
	far, link := proxied(t, a)
	o.host, o.heal = mirrortest.Start(t, name, far, b, append(atomicSet(name), options...)...), link.Heal
	awaitWhole(o.host, true, "")
	// A first commit goes no further than the copy has come, so it may take a second round to get there.
	b.AwaitCommitted(name, o.in, 1)

	record := func(value string) *kgo.Record { return &kgo.Record{Value: []byte(value)} }
	o.open.Write(o.out, 0, record("open")).Consume(name, o.in, 1, 9)
	a.NewTransactor().Write(o.out, 0, record("whole")).Write(o.out, 1, record("whole")).Consume(name, o.in, 0, 5).Commit()
	b.AwaitEnd(o.out, 1, 1)
	link.Cut()
	return o
}

func (o overlap) stopWhole(t *testing.T, want ...string) {
	t.Helper()
	if preview := o.admin.stop(mirror.DryRun()); !preview.Transactions.Whole {
		t.Errorf("beforehand the transactions are %+v", preview.Transactions)
	}
	assertValues(t, o.b, o.out, 0)
	for range 2 {
		if report := o.admin.stop(); !report.Safe() || !report.Transactions.Whole || len(report.Groups) != 1 || report.Groups[0].AgainAtMost != 0 {
			t.Errorf("the report is %+v", report)
		}
	}
	assertValues(t, o.b, o.out, 0, want...)
	assertValues(t, o.b, o.out, 1, "0=whole")
	mirrortest.AssertOffsets(t, "the group's commits", o.b.Committed(o.name, o.in), 5)
}

func TestAStopCompletesTheCutAndAFailbackKnowsWhatItPassedOver(t *testing.T) {
	t.Parallel()
	for _, committed := range []bool{false, true} {
		t.Run(fmt.Sprint("committed later ", committed), func(t *testing.T) {
			t.Parallel()
			o := newOverlap(t)
			o.stopWhole(t, "1=whole")
			o.host.Stop()
			if committed {
				o.open.Commit()
			} else {
				o.open.Abort()
			}
			o.a.DecidedEnds(o.out)
			o.b.Write(o.out, 0, &kgo.Record{Value: []byte("after")})

			back := mirrortest.Start(t, o.name, o.b, o.a, atomicSet(o.name)...)

			// Either way the old source has taken markers at offsets that the new one has given to a record.
			back.AwaitFailure(o.out, 0, mirror.ErrDiverged)
			admin, stranded := operatorOn(t, o.a, o.name), map[bool][]string{true: {"0=open", "1=whole"}}[committed]
			if got := valuesIn(admin.stranded()); !slices.Equal(got, stranded) {
				t.Errorf("%v are stranded, want %v", got, stranded)
			}
			admin.do(admin.Recover, mirror.OnTopics(o.out), mirror.UsingPolicy(mirror.Rebuild))
			back.AwaitCaughtUp(o.out)
			awaitWhole(back, true, "")
			mirrortest.AssertIdentical(t, o.b, o.a, o.out)
		})
	}
}

func TestAStartAfterACutCopiesNothingOverACommittedRecordThatItPassedOver(t *testing.T) {
	t.Parallel()
	for _, committed := range []bool{false, true} {
		t.Run(fmt.Sprint("committed later ", committed), func(t *testing.T) {
			t.Parallel()
			o := newOverlap(t)
			o.stopWhole(t, "1=whole")
			map[bool]func(){true: o.open.Commit, false: o.open.Abort}[committed]()
			o.heal()
			_, err := o.admin.Start(o.admin.ctx(), o.name)
			if committed {
				if failure := o.host.AwaitFailure(o.out, 0, mirror.ErrDiverged); err == nil {
					t.Errorf("the start has succeeded, and the partition has %v", failure)
				}
				return
			}
			mirrortest.Must(t, "start", err)
			o.host.AwaitCaughtUp(o.out)
			mirrortest.AssertIdentical(t, o.a, o.b, o.out)
		})
	}
}

func TestATranslatedTopicIsCutToo(t *testing.T) {
	t.Parallel()
	newOverlap(t, mirror.WithTranslatedTopics(".*-out")).stopWhole(t, "0=whole")
}

func TestACutThatCannotBeCompletedIsReportedWithItsReason(t *testing.T) {
	t.Parallel()
	for reason, prepare := range map[string]func(overlap) []mirror.ActionOption{
		"let the set go":            func(o overlap) []mirror.ActionOption { o.host.Stop(); return nil },
		"not stopped with the rest": func(o overlap) []mirror.ActionOption { return []mirror.ActionOption{mirror.OnTopics(o.out)} },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			o := newOverlap(t)
			options := prepare(o)
			preview, report := o.admin.stop(append(options, mirror.DryRun())...), o.admin.stop(options...)
			if set := report.Transactions; set.Whole || report.Safe() || !strings.Contains(set.Reason, reason) || preview.Transactions.Whole {
				t.Errorf("the transactions are %+v, and beforehand %+v", set, preview.Transactions)
			}
			// The commit has waited for its output in partition 0.
			mirrortest.AssertOffsets(t, "the group's commits", o.b.Committed(o.name, o.in), 1)
		})
	}
}

func TestOneHostTakesTheWholeSetAndHandsItOn(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateTopic(name, 6)
	a.Commit(name, name, 0)
	producer, written := a.NewTransactor(), 0
	transact := func() {
		for partition := range int32(6) {
			producer.Write(name, partition, mirrortest.Records(written, 2)...)
		}
		written += 2
		producer.Consume(name, name, 0, int64(written)).Commit()
	}
	// The topic is copied by two hosts before it enters the set.
	// The host that joins first keeps the metadata slot, and so its options hold for both.
	startCopying := func(options ...mirror.Option) *mirrortest.Host {
		host := mirrortest.Start(t, name, a, b, options...)
		host.Await("the host to copy", func(mirror.Status) error {
			if transact(); len(host.Totals().Written) == 0 {
				return fmt.Errorf("it has written nothing")
			}
			return nil
		})
		return host
	}
	first := startCopying()
	second := startCopying(atomicSet(name)...)
	first.Stop()
	third := mirrortest.Start(t, name, a, b, atomicSet(name)...)
	for _, leaving := range []*mirrortest.Host{second, nil} {
		third.Await("the set to be whole", func(status mirror.Status) error {
			if transact(); !status.Transactions.Whole || leaving == nil && len(third.Totals().Written) == 0 {
				return fmt.Errorf("the transactions are %+v", status.Transactions)
			}
			return nil
		})
		if leaving != nil {
			leaving.Stop()
		}
	}
	a.DecidedEnds(name)
	third.AwaitCaughtUp(name)
	awaitWhole(third, true, "")
	if report := operatorOn(t, b, name).stop(); !report.Transactions.Whole {
		t.Errorf("the transactions are %+v", report.Transactions)
	}
	mirrortest.AssertIdentical(t, a, b, name)
	mirrortest.AssertOffsets(t, "the group's commits", b.Committed(name, name), int64(written))
}

func TestAProducerOfVersion1IsCopiedAndNamed(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateTopic(name, 2)
	a.Commit(name, name, 0)
	host := mirrortest.Start(t, name, a, b, atomicSet(name)...)
	awaitWhole(host, true, "")
	if found := preflight(t, name, a, b, atomicSet(name)...); !found.OK() {
		t.Errorf("the check finds %+v", found)
	}
	old := a.NewTransactor(kgo.MaxVersions(kversion.V3_9_0()))
	old.Write(name, 0, mirrortest.Records(0, 3)...).Write(name, 1, mirrortest.Records(3, 3)...).Commit()
	old.Write(name, 0, mirrortest.Records(6, 3)...).Abort()
	a.DecidedEnds(name)

	awaitWhole(host, false, "transaction version 1")
	host.AwaitCaughtUp(name)
	mirrortest.AssertIdentical(t, a, b, name)
	assertFinding(t, topicOf(t, preflight(t, name, a, b, atomicSet(name)...), name).Findings, mirror.AspectTransactions, true, "version 1")
	if set := operatorOn(t, b, name).stop().Transactions; set.Whole || !strings.Contains(set.Reason, "version 1") {
		t.Errorf("the transactions are %+v", set)
	}
}

func TestTheSetNeedsTheRightToReadTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	strict, b, name := strictCluster(t), siteOf(t, clusterB(t)), mirrortest.Name(t)
	a := siteOf(t, strict)
	a.CreateFilled(name, 1, 3)
	a.Commit(name, name, 1)
	grants := slices.Concat(mirrortest.Allow(restrictedUser, "TOPIC:"+name, "READ", "DESCRIBE_CONFIGS"), mirrortest.Allow(restrictedUser, "GROUP:"+name, "DESCRIBE"))
	a.CreateACLs(grants)
	limited := mirrortest.NewSite(t, strict.ClientOptsAs(restrictedUser)...)
	options := append(atomicSet(name), mirror.WithoutSync(mirror.SyncACLs), mirror.WithSourceStore(coordinator.NewMemoryStore()))

	assertFinding(t, preflight(t, name, limited, b, options...).Findings, mirror.AspectRights, true, "Read on Topic __consumer_offsets")
	host := mirrortest.Start(t, name, limited, b, options...)
	awaitWhole(host, false, "grant it Read on the source's topic __consumer_offsets")

	right := mirrortest.Allow(restrictedUser, "TOPIC:__consumer_offsets", "READ")
	a.CreateACLs(right)
	defer a.DeleteACLs(right)
	awaitWhole(host, true, "")
}

func TestACommitArrivesOnlyAfterItsOutputs(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	in, out := name+"-in", name+"-out"
	a.CreateFilled(in, 1, 10)
	a.CreateTopic(out, 1)
	a.Commit(name, in, 2)
	host := mirrortest.StartSyncing(t, name, a, b)
	awaitWhole(host, false, "")
	b.AwaitCommitted(name, in, 2)
	before := host.Status().RecoveryPoint.At

	blocker := a.NewTransactor().Write(out, 0, mirrortest.Records(0, 1)...)
	blocked := time.Now()
	a.Write(out, 0, mirrortest.Records(1, 5)...)
	a.Commit(name, in, 7)
	host.AwaitSync(mirror.SyncGroups, "to hold the commit", func(s mirror.SyncStatus) bool { return s.Pending })
	host.AwaitRound(mirror.SyncGroups, "recovery-point")

	mirrortest.AssertOffsets(t, "the group's commits", b.Committed(name, in), 2)
	if point := host.Status().RecoveryPoint.At; point.Before(before) || point.After(blocked) {
		t.Errorf("the recovery point is %v, and the output was blocked at %v", point, blocked)
	}
	blocker.Abort()
	mirrortest.Must(t, "wait", host.WaitSynced(operatorOn(t, b, name).ctx()))
	mirrortest.AssertOffsets(t, "the group's commits", b.Committed(name, in), 7)
}

func TestAGroupAtTheEndOfALogMovesOverTheHeadroom(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateTopic(name, 3)
	a.Write(name, 0, mirrortest.Records(0, 5)...)
	a.Write(name, 1, mirrortest.Records(0, 5)...)
	a.NewTransactor().Write(name, 2, mirrortest.Records(0, 5)...).Commit()
	a.DecidedEnds(name)
	// The group is at the end, one record before it, and just before the last marker.
	a.Commit(name, name, 5, 4, 5)
	host := mirrortest.StartSyncing(t, name, a, b)
	host.AwaitCaughtUp(name)
	b.AwaitCommitted(name, name, 5, 4, 5)

	operatorOn(t, b, name).stop(mirror.Headroom(10_000))

	mirrortest.AssertOffsets(t, "the group's commits", b.Committed(name, name), 10_005, 4, 10_006)
	mirrortest.AssertOffsets(t, "the ends", b.Ends(name), 10_005, 10_005, 10_006)
}
