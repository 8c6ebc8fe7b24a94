package mirror_test

import (
	"strings"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// The group "app" reads racedPartition, and writes to output.
var output = brokermodel.TopicPartition{Topic: "out"}

func value() brokermodel.Record {
	return brokermodel.Record{Key: []byte("key"), Value: []byte("value")}
}

// pipeline runs a mirror whose group has processed the first of three inputs.
func (r race) pipeline(options ...mirror.Option) (m *mirror.Mirror, stop func()) {
	mirrortest.Must(r.t, "create the output", r.source.CreateTopic(output.Topic, 1, nil))
	r.write("second", "third")
	r.source.Append(output, value())
	r.source.CommitOffset("app", racedPartition, 1)
	return r.run(options...)
}

// blockOutput has the group process the other inputs, whose outputs the mirror cannot copy until the result is called.
func (r race) blockOutput() (unblock func()) {
	transaction := r.source.Begin("someone else")
	transaction.Append(output, value())
	r.source.Append(output, value(), value())
	r.source.CommitOffset("app", racedPartition, 3)
	return func() { transaction.Abort() }
}

func (r race) assertGroupAt(want int64) {
	r.t.Helper()
	if got := r.destination.GroupOffset("app", racedPartition); got != want {
		r.t.Errorf("the group is at %d on the destination, want %d", got, want)
	}
}

func (r race) stop(options ...mirror.ActionOption) mirror.FailoverReport {
	r.t.Helper()
	ctx, admin := r.admin()
	report, err := admin.Stop(ctx, "dr", options...)
	mirrortest.Must(r.t, "stop", err)
	return report
}

func TestACommitWaitsUntilItsOutputsAreCopied(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		m, _ := r.pipeline()
		blocked, unblock := time.Now(), r.blockOutput()
		settle()

		r.assertGroupAt(1)
		assertMentions(t, "the sync", mirrortest.SyncOf(m.Status(), mirror.SyncGroups).Skipped, "group app", "wait for the copy of topic out")
		report := r.stop(mirror.DryRun())
		if g := report.Groups[0]; g.Ahead != "" || g.AgainAtLeast != 2 || g.AgainAtMost != 2 || report.GroupsSyncedAt.After(blocked) || report.GroupsSyncedAt.IsZero() {
			t.Errorf("the group is %+v, and was synced at %v", g, report.GroupsSyncedAt)
		}
		if p := report.Topics[0].Partitions[0]; !report.Safe() || p.KnownLost != 0 || p.Undecided != 3 {
			t.Errorf("the output is %+v, and the risks are %+v", p, report.Risks)
		}

		unblock()
		time.Sleep(3 * time.Second)
		r.assertGroupAt(3)
	})
}

func TestOnAMirrorThatKeepsUpACommitArrivesWithinThreeIntervals(t *testing.T) {
	for name, option := range map[string]mirror.Option{"padded": mirror.WithTranslatedTopics(), "translated": mirror.WithTranslatedTopics("out")} {
		t.Run(name, func(t *testing.T) {
			onModel(t, func(t *testing.T, r race) {
				r.pipeline(option)
				for tick := int64(0); tick < 200; tick++ {
					transaction := r.source.Begin("app")
					transaction.Append(output, value())
					transaction.Commit()
					r.write("more")
					r.source.CommitOffset("app", racedPartition, 3+tick)
					if time.Sleep(100 * time.Millisecond); tick >= 29 && r.destination.GroupOffset("app", racedPartition) < 3+tick-29 {
						t.Fatalf("after tick %d the group is at %d", tick, r.destination.GroupOffset("app", racedPartition))
					}
				}
			})
		})
	}
}

func TestAGroupThatHasNotWaitedIsNamedAsAhead(t *testing.T) {
	for name, c := range map[string]struct {
		hold    time.Duration
		disturb func(race, *mirror.Mirror)
		mention string
	}{
		"its wait ran out": {15 * time.Second, func(r race, _ *mirror.Mirror) { r.blockOutput() }, "groups.hold.max.ms"},
		"it never waits":   {0, func(r race, _ *mirror.Mirror) { r.blockOutput() }, "groups.hold.max.ms"},
		"the output is paused": {time.Hour, func(r race, _ *mirror.Mirror) {
			ctx, admin := r.admin()
			_, err := admin.Pause(ctx, "dr", mirror.OnTopics("out"))
			mirrortest.Must(r.t, "pause", err)
			r.blockOutput()
		}, "copy of out"},
		"the output is FAILED": {time.Hour, func(r race, _ *mirror.Mirror) {
			r.destination.Append(output, value())
			settle()
			r.blockOutput()
		}, "copy of out"},
		"the destination has lost the output": {time.Hour, func(r race, _ *mirror.Mirror) {
			r.blockOutput()()
			settle()
			for _, broker := range r.source.BrokerIDs() {
				r.source.Kill(broker)
			}
			r.destination.ElectUnclean(output, 2)
		}, "copy of out"},
	} {
		t.Run(name, func(t *testing.T) {
			onModel(t, func(t *testing.T, r race) {
				m, _ := r.pipeline(mirror.WithGroupsMaxHold(c.hold))
				c.disturb(r, m)
				settle()
				r.assertGroupAt(3)
				report := r.stop()
				if len(report.Groups) != 1 || !strings.Contains(report.Groups[0].Ahead, c.mention) || report.Safe() {
					t.Errorf("the groups are %+v", report.Groups)
				}
				assertMentions(t, "the risks", report.Risks, "may skip inputs", "app")
			})
		})
	}
}

func TestAFirstCopyHoldsNoCommitBack(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		m, _ := r.pipeline()
		fresh := brokermodel.TopicPartition{Topic: "new"}
		mirrortest.Must(t, "create a topic", r.source.CreateTopic(fresh.Topic, 1, nil))
		open := r.source.Begin("someone")
		open.Append(fresh, value())
		settle()
		r.source.CommitOffset("app", racedPartition, 3)
		settle()

		r.assertGroupAt(3)
		if report := r.stop(mirror.DryRun()); !m.Status().RecoveryPoint.At.IsZero() || !strings.Contains(report.Groups[0].Ahead, "copy of new") {
			t.Errorf("the recovery point is %v, and the groups are %+v", m.Status().RecoveryPoint, report.Groups)
		}
		open.Commit()
		settle()
		if report := r.stop(mirror.DryRun()); report.Groups[0].Ahead != "" || report.RecoveryPoint.At.IsZero() {
			t.Errorf("once it has caught up, the report is %+v", report)
		}
	})
}

func TestTheRecoveryPointNeedsNoCommonClock(t *testing.T) {
	forEachSkew(t, func(t *testing.T, r race, skew time.Duration) {
		mirrortest.Must(t, "create a topic", r.source.CreateTopic("wide", 6, nil))
		_, stopFirst := r.pipeline()
		second, _ := r.ahead(skew).run()
		blocked, unblock := time.Now(), r.blockOutput()
		settle()
		ctx, admin := r.ahead(-skew).admin()
		described, err := admin.Describe(ctx, "dr")
		mirrortest.Must(t, "describe", err)
		for _, status := range []mirror.Status{described, second.Status()} {
			held, flowing := status.RecoveryPoint, status.Topics[2].RecoveryPoint
			if least := time.Since(blocked); !held.AgeKnown || held.Age < least || held.Age > least+4*time.Second || !flowing.AgeKnown || flowing.Age > 4*time.Second {
				t.Errorf("after %v the points are %+v and %+v", least, held, flowing)
			}
		}

		// The other topics now get points by another clock, and the blocked one must stay the earliest.
		before := second.Status().RecoveryPoint.At
		stopFirst()
		settle()
		if point := second.Status().RecoveryPoint; !point.At.Equal(before) || point.AgeKnown {
			t.Errorf("the point was %v and is %+v", before, point)
		}
		unblock()
		settle()
		if point := second.Status().RecoveryPoint; !point.AgeKnown || point.Age > 2*time.Second {
			t.Errorf("at last the point is %+v", point)
		}
	})
}

func TestRecordsThatReplaceCopiedOnesMoveNoRecoveryPoint(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		m, _ := r.pipeline()
		// The old leader goes on serving the copy, which sees no reason to doubt its position.
		r.source.Append(output, value(), value())
		settle()
		lost := time.Now()
		r.source.ElectUnclean(output, 2)
		r.source.Append(output, value())
		for range 200 {
			if time.Sleep(50 * time.Millisecond); m.Status().RecoveryPoint.At.After(lost) {
				t.Fatalf("the recovery point has passed the election by %v", m.Status().RecoveryPoint.At.Sub(lost))
			}
		}
	})
}

func TestAStopWithTheSourceAliveSyncsTheGroupsOnceMore(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r.pipeline(mirror.WithGroupsRefreshInterval(time.Hour))
		r.source.CommitOffset("app", racedPartition, 3)
		began := time.Now()
		report := r.stop()
		if r.assertGroupAt(3); !report.Safe() || report.RecoveryPoint.At.Before(began) || report.GroupsSyncedAt.Before(began) {
			t.Errorf("the report is %+v", report)
		}
	})
}

func TestASourceThatHasJustFallenSilentHoldsAStopUpOnlyBriefly(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r.pipeline()
		for _, broker := range r.source.BrokerIDs() {
			r.source.Freeze(broker)
		}
		began := time.Now()
		if report := r.stop(); time.Since(began) > 5*time.Second || !report.Safe() || report.RecoveryPoint.At.After(began) {
			t.Errorf("after %v the report is %+v", time.Since(began), report)
		}
	})
}

func TestWaitSyncedCoversTheSyncsOfAnotherHost(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		slow := []mirror.Option{mirror.WithGroupsRefreshInterval(time.Hour), mirror.WithMetadataRefreshInterval(time.Hour)}
		r.pipeline(slow...)
		second, _ := r.run(slow...)
		r.configure(r.source, output.Topic, "max.message.bytes", "2000000")
		time.AfterFunc(time.Minute, r.blockOutput())
		ctx, _ := r.admin()

		mirrortest.Must(t, "wait", second.WaitSynced(ctx))

		if r.assertGroupAt(3); r.destination.Configs(output.Topic)["max.message.bytes"] != "2000000" {
			t.Errorf("the configs are %v", r.destination.Configs(output.Topic))
		}
	})
}

func TestADryRunProposesHeadroomFromTheRatesThatWereSeen(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r.pipeline()
		if report := r.stop(mirror.DryRun()); report.ProposedHeadroom != 100 {
			t.Errorf("with no traffic it proposes %d", report.ProposedHeadroom)
		}
		for range 400 {
			r.source.Append(output, value(), value())
			time.Sleep(25 * time.Millisecond)
		}
		settle()
		if report := r.stop(mirror.DryRun()); report.ProposedHeadroom != 2000 || report.PeakRate < 78 || report.PeakRate > 84 {
			t.Errorf("at 80 a second it proposes %d, for a rate of %d", report.ProposedHeadroom, report.PeakRate)
		}
	})
}
