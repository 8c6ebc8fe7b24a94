package mirror_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/metasync"
	"github.com/clustermirror/clustermirror/mirror"
)

// These tests hold a stop's verdict to the truth: neither safe when it is not, nor the reverse.

func (r race) assertSafe(report mirror.FailoverReport) {
	r.t.Helper()
	if !report.Safe() {
		r.t.Errorf("the risks are %+v, and the groups %+v", report.Risks, report.Groups)
	}
}

func (r race) killSource() {
	for _, broker := range r.source.BrokerIDs() {
		r.source.Kill(broker)
	}
}

func (r race) promote(topic string) mirror.FailoverReport {
	r.t.Helper()
	ctx, admin := r.admin()
	report, err := admin.Promote(ctx, "dr", r.sourceAsAdmin(), mirror.OnTopics(topic))
	mirrortest.Must(r.t, "promote", err)
	return report
}

func TestAGroupWhoseCommitsFailIsARisk(t *testing.T) {
	for name, key := range map[string]kmsg.Key{"its commit": kmsg.OffsetCommit, "the listing": kmsg.ListGroups} {
		t.Run(name, func(t *testing.T) {
			onModel(t, func(t *testing.T, r race) {
				r.pipeline()
				drop := func(call brokermodel.Call) brokermodel.Fate {
					return brokermodel.Fate{DropRequest: call.Request.Key() == key.Int16()}
				}
				r.destination.SetHook("host", drop)
				r.source.SetHook("host", drop)
				r.source.CommitOffset("app", racedPartition, 3)
				time.Sleep(3 * time.Minute)
				assertMentions(t, "the risks", r.stop(mirror.DryRun()).Risks, "positions")
			})
		})
	}
}

func TestAGroupThatIsHeldBackWhileItsCommitWaitsIsARisk(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r.pipeline()
		r.blockOutput()
		settle()
		r.destination.CommitOffset("app", racedPartition, 2)
		settle()
		assertMentions(t, "the risks", r.stop(mirror.DryRun()).Risks, "not in step for app")
	})
}

func TestAFailoverInStagesNamesAGroupOnlyIfItMaySkipInputs(t *testing.T) {
	for name, c := range map[string]struct {
		first func(race)
		ahead bool
	}{
		"nothing else":           {func(race) {}, false},
		"the output is promoted": {func(r race) { r.assertSafe(r.promote("out")) }, false},
		"the output is stopped":  {func(r race) { r.assertSafe(r.stop(mirror.OnTopics("out"))) }, true},
		"the output is FAILED": {func(r race) {
			r.destination.Append(output, value())
			settle()
			r.source.Append(output, value(), value())
		}, true},
	} {
		for _, selection := range []string{"t", ".*"} {
			t.Run(name+" and "+selection, func(t *testing.T) {
				onModel(t, func(t *testing.T, r race) {
					mirrortest.Must(t, "create a topic", r.source.CreateTopic("other", 1, nil))
					r.source.CommitOffset("bystander", brokermodel.TopicPartition{Topic: "other"}, 0)
					r.pipeline()
					c.first(r)
					settle()
					r.source.CommitOffset("app", racedPartition, 3)
					settle()
					began := time.Now()
					report := r.stop(mirror.OnTopics(selection))
					if r.assertGroupAt(3); strings.Contains(report.Groups[0].Ahead, "copy of out") != c.ahead || report.Safe() == c.ahead {
						t.Errorf("the groups are %+v, and the risks %+v", report.Groups, report.Risks)
					}
					if !c.ahead && report.RecoveryPoint.At.Before(began) {
						t.Errorf("the recovery point is %v before the stop", began.Sub(report.RecoveryPoint.At))
					}
				})
			})
		}
	}
}

func TestAPromotionDoesNotWaitForCommitsInOtherTopics(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		mirrortest.Must(t, "create a topic", r.source.CreateTopic("other", 1, nil))
		r.pipeline()
		r.blockOutput()
		began := time.Now()
		if r.promote("other"); time.Since(began) > time.Minute {
			t.Errorf("it took %v", time.Since(began))
		}
		r.assertGroupAt(1)
	})
}

func TestARestartWithTheSourceDownKeepsTheRecoveryPoint(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r, cut := r.cutOff()
		_, stop := r.pipeline()
		for range 57 {
			r.write("more")
			time.Sleep(100 * time.Millisecond)
		}
		cut()
		died := time.Now()
		r.killSource()
		stop()
		r.store = r.store.(*flakyStore).Store
		r.run()
		settle()
		if point := r.stop().RecoveryPoint.At; point.After(died) || died.Sub(point) > 3*time.Second {
			t.Errorf("the recovery point is %v, and the source died at %v", point, died)
		}
	})
}

func TestNothingPassesATopicThatIsYetToBeFound(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		m, _ := r.pipeline(mirror.WithMetadataRefreshInterval(time.Hour))
		fresh := brokermodel.TopicPartition{Topic: "new"}
		mirrortest.Must(t, "create a topic", r.source.CreateTopic(fresh.Topic, 1, nil))
		r.source.Append(fresh, value())
		r.source.CommitOffset("app", racedPartition, 3)
		written := time.Now()
		for len(m.Status().Topics) < 3 {
			if r.assertGroupAt(1); m.Status().RecoveryPoint.At.After(written) || time.Since(written) > 3*time.Second {
				t.Fatalf("after %v the recovery point is %v", time.Since(written), m.Status().RecoveryPoint)
			}
			time.Sleep(time.Millisecond)
		}
		settle()
		r.assertSafe(r.stop())
	})
}

func TestAGroupThatIsNoLongerFollowedDoesNotStayAhead(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		_, stop := r.pipeline(mirror.WithGroupsMaxHold(0))
		unblock := r.blockOutput()
		settle()
		stop()
		r.run(mirror.WithoutGroups("app"))
		assertMentions(t, "the risks", r.stop(mirror.DryRun()).Risks, "may skip inputs", "app")
		unblock()
		settle()
		if groups := r.stop(mirror.DryRun()).Groups; len(groups) != 1 || groups[0].Ahead != "" {
			t.Errorf("the groups are %+v", groups)
		}
	})
}

func TestAFailoverIsNotSafeWithTheGroupSyncOff(t *testing.T) {
	for name, off := range map[string]mirror.Option{
		"no sync": mirror.WithoutSync(mirror.SyncGroups), "no group selected": mirror.WithGroups(), "all excluded": mirror.WithoutGroups(".*"),
	} {
		for _, wasOn := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", after a host that synced: ", wasOn), func(t *testing.T) {
				onModel(t, func(t *testing.T, r race) {
					var end func()
					if wasOn {
						_, end = r.pipeline()
						end()
						_, end = r.run(off)
					} else {
						_, end = r.pipeline(off)
					}
					r.source.CommitOffset("app", racedPartition, 3)
					settle()
					assertMentions(t, "the risks with a host", r.stop(mirror.DryRun()).Risks, "positions")
					end()
					assertMentions(t, "the risks of a stop", r.stop().Risks, "positions")
					assertMentions(t, "the risks of a second stop", r.stop().Risks, "positions")
				})
			})
		}
	}
}

func TestASecondStopSaysThatItIsOne(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r.pipeline()
		if first := r.stop(); len(first.Warnings) > 0 {
			t.Errorf("the first stop warns: %q", first.Warnings)
		}
		second := r.stop(mirror.Headroom(10))
		r.assertSafe(second)
		assertMentions(t, "the warnings", second.Warnings, "STOPPED already", "headroom")
	})
}

func TestACopyOfACopyWarnsOfTransactionsToo(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		changelog := brokermodel.TopicPartition{Topic: "changelog"}
		mirrortest.Must(t, "create a topic", r.source.CreateTopic(changelog.Topic, 1, map[string]string{"cleanup.policy": "compact"}))
		r.run()
		onward := race{t, r.destination, brokermodel.New(brokermodel.Options{Name: "north", Brokers: 3}), r.store}
		t.Cleanup(onward.destination.Close)
		onward.run(mirror.WithTopics(changelog.Topic))
		transaction := r.source.Begin("bank")
		transaction.Append(changelog, value())
		transaction.Commit()
		settle()
		assertMentions(t, "the risks", onward.stop(mirror.DryRun()).Risks, "transactions may be torn in changelog")
	})
}

func TestAFailbackDoesNotTakeHeadroomForTransactions(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		_, end := r.run()
		r.stop(mirror.Headroom(10))
		end()
		back := r
		back.source, back.destination = r.destination, r.source
		back.write("after the failover")
		back.run()
		if got := back.destination.Committed(racedPartition, 10); len(got) != 1 {
			t.Fatalf("beyond the headroom the old source has %v", got)
		}
		back.assertSafe(back.stop(mirror.DryRun()))

		transaction := back.source.Begin("bank")
		transaction.Append(racedPartition, value())
		transaction.Commit()
		settle()
		assertMentions(t, "the risks", back.stop(mirror.DryRun()).Risks, "transactions may be torn")
	})
}

func TestASynchronizerWithTheNameOfAMeasurementRunsBesideIt(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		own := syncFunc(func(metasync.Round) (metasync.Report, error) { return metasync.Report{}, nil })
		m, _ := r.pipeline(mirror.WithSynchronizer("recovery-point", time.Second, own))
		if status := m.Status(); mirrortest.SyncOf(status, "own-recovery-point").LastSuccess.IsZero() || status.RecoveryPoint.At.IsZero() {
			t.Errorf("the syncs are %+v, and the recovery point is %+v", status.Syncs, status.RecoveryPoint)
		}
	})
}

func TestACommitThatNeverLandedCountsAsReadAgain(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		r.pipeline()
		r.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			return brokermodel.Fate{DropRequest: call.Request.Key() == kmsg.OffsetCommit.Int16()}
		})
		r.source.CommitOffset("app", racedPartition, 3)
		settle()
		r.killSource()
		for _, options := range [][]mirror.ActionOption{{mirror.DryRun()}, nil} {
			if g := r.stop(options...).Groups[0]; g.AgainAtMost != 2 {
				t.Errorf("the group stands at 1 of 3, and the report has %+v", g)
			}
		}
		r.assertGroupAt(1)
	})
}

func TestAHostThatHasNotAlignedYetSaysWhatItWaitsFor(t *testing.T) {
	onModel(t, func(t *testing.T, r race) {
		_, end := r.run()
		end()
		tp, book := mirror.TopicPartition{Topic: racedPartition.Topic}, r.book()
		_, err := book.Hosts.Set(t.Context(), "next", ledger.Host{LeaseMillis: 60_000, At: time.Now(), Format: ledger.Format})
		mirrortest.Must(t, "store a host", err)
		waiting := []mirror.Progress{{TopicPartition: tp, State: mirror.LogAlignment, WaitingFor: "the cleaner"}}
		var state ledger.Snapshot
		// A report counts as current once it has been seen to change.
		for sequence := range int64(2) {
			time.Sleep(time.Second)
			_, err = book.Hosts.Set(t.Context(), "next", ledger.Host{LeaseMillis: 60_000, At: time.Now(), Format: ledger.Format})
			mirrortest.Must(t, "renew the host", err)
			_, err = book.Reports.Set(t.Context(), ledger.ReportName("next", 0), ledger.Report{At: time.Now(), Sequence: 100 + sequence, ValidMillis: 60_000, Partitions: waiting})
			mirrortest.Must(t, "store a report", err)
			state, err = book.Read(t.Context(), state)
			mirrortest.Must(t, "read the state", err)
		}
		if p := state.Reported(time.Now())[tp]; p.WaitingFor != "the cleaner" || p.Position != 1 || !p.Source.Stale {
			t.Errorf("the partition is reported as %#v", p)
		}
	})
}
