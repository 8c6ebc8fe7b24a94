package mirror_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/testing/brokermodel"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

var debits, credits = brokermodel.TopicPartition{Topic: "book"}, brokermodel.TopicPartition{Topic: "book", Partition: 1}

func atomicBook() mirror.Option { return mirror.WithAtomicTopics("book.*") }

// onAtomicSet runs a mirror of one transfer, in a source with transaction version 2.
func onAtomicSet(t *testing.T, test func(t *testing.T, r race, m *mirror.Mirror, stop func())) {
	synctest.Test(t, func(t *testing.T) {
		source := brokermodel.New(brokermodel.Options{Name: "east", Brokers: 3, TransactionVersion2: true})
		r := race{t, source, brokermodel.New(brokermodel.Options{Name: "west", Brokers: 3}), coordinator.NewMemoryStore()}
		t.Cleanup(r.source.Close)
		t.Cleanup(r.destination.Close)
		mirrortest.Must(t, "create the topic", r.source.CreateTopic(debits.Topic, 2, nil))
		r.source.MoveLeader(debits, 1)
		r.source.MoveLeader(credits, 2)
		m, stop := r.run(atomicBook())
		r.transfer()
		settle()
		test(t, r, m, stop)
	})
}

func (r race) transfer() {
	transaction := r.source.Begin("bank")
	transaction.Append(debits, value())
	transaction.Append(credits, value())
	transaction.Commit()
}

// assertWhole stops the mirror, and counts the transfers.
func (r race) assertWhole(least int) {
	r.t.Helper()
	set, debited, credited := r.stop().Transactions, r.destination.Committed(debits, 0), r.destination.Committed(credits, 0)
	if !set.Whole || len(debited) != len(credited) || len(debited) < least {
		r.t.Errorf("there are %d debits and %d credits, and the transactions are %+v", len(debited), len(credited), set)
	}
}

func TestACutOutlastsARestartWithTheSourceDown(t *testing.T) {
	onAtomicSet(t, func(_ *testing.T, r race, _ *mirror.Mirror, stop func()) {
		r.killSource()
		stop()
		r.run(atomicBook())
		r.assertWhole(1)
	})
}

func TestACutOutlastsAnAlignmentThatHoldsTheStopUp(t *testing.T) {
	onAtomicSet(t, func(_ *testing.T, r race, _ *mirror.Mirror, _ func()) {
		r.source.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			if fetch, is := call.Request.(*kmsg.FetchRequest); is && fetch.IsolationLevel == 1 || call.Request.Key() == kmsg.ListOffsets.Int16() {
				return brokermodel.Fate{DelayReply: 9 * time.Second}
			}
			return brokermodel.Fate{}
		})
		r.source.MoveLeader(credits, 3)
		time.Sleep(1500 * time.Millisecond)
		r.assertWhole(1)
	})
}

func TestADeposedLeaderEndsNoRound(t *testing.T) {
	onAtomicSet(t, func(_ *testing.T, r race, _ *mirror.Mirror, _ func()) {
		time.Sleep(10 * time.Millisecond)
		r.source.Depose(credits, 3, time.Hour)
		r.transfer()
		time.Sleep(time.Millisecond)
		r.killSource()
		r.assertWhole(1)
	})
}

func TestAFullSetKeepsItsCutWhileTheSourceIsDown(t *testing.T) {
	onAtomicSet(t, func(_ *testing.T, r race, _ *mirror.Mirror, stop func()) {
		stop()
		r.run(atomicBook(), mirror.WithBufferMemory(16<<20))
		r.source.SetHook("host", func(call brokermodel.Call) brokermodel.Fate { return brokermodel.Fate{DropRequest: call.Broker == 2} })
		for range 40 {
			transaction := r.source.Begin("bank")
			transaction.Append(debits, brokermodel.Record{Value: make([]byte, 256<<10)})
			transaction.Append(credits, value())
			transaction.Commit()
		}
		settle()
		r.killSource()
		time.Sleep(10 * time.Minute)
		r.assertWhole(1)
	})
}

func TestATopicOfTheSetThatCannotBeCreatedKeepsItFromBeingWhole(t *testing.T) {
	onAtomicSet(t, func(t *testing.T, r race, m *mirror.Mirror, _ func()) {
		taken := brokermodel.TopicPartition{Topic: "book-changelog"}
		mirrortest.Must(t, "create a topic", r.destination.CreateTopic(taken.Topic, 1, nil))
		r.destination.Append(taken, value())
		mirrortest.Must(t, "create a topic", r.source.CreateTopic(taken.Topic, 1, nil))
		settle()
		if before, after := m.Status().Transactions, r.stop().Transactions; before.Whole || after.Whole {
			t.Errorf("the transactions are %+v, and beforehand %+v", after, before)
		}
	})
}

// The alignment finds no partner for the last two records, and guesses a position that is one too low. The source
// no longer has a record there, but the cut's memory does.
func TestACutDoesNotRepeatRecordsThatTheSourceHasCompactedAway(t *testing.T) {
	onAtomicSet(t, func(t *testing.T, r race, _ *mirror.Mirror, stop func()) {
		stop()
		r.run(atomicBook(), mirror.WithTranslatedTopics("book.*"))
		changelog := brokermodel.TopicPartition{Topic: "book-changelog"}
		mirrortest.Must(t, "create a topic", r.source.CreateTopic(changelog.Topic, 1, map[string]string{"cleanup.policy": "compact"}))
		commit := func(value string, keys ...string) {
			transaction := r.source.Begin("bank")
			transaction.Append(changelog, lists.Map(keys, func(key string) brokermodel.Record { return brokermodel.Record{Key: []byte(key), Value: []byte(value)} })...)
			transaction.Commit()
		}
		commit("first", "a")
		settle()
		settle()
		commit("second", "b")
		time.Sleep(10 * time.Millisecond)
		var dropped atomic.Bool
		r.destination.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			if call.Request.Key() != kmsg.Produce.Int16() || dropped.Swap(true) {
				return brokermodel.Fate{}
			}
			commit("new", "c", "d")
			r.source.Compact(changelog)
			return brokermodel.Fate{DropReply: true}
		})

		commit("old", "c")
		commit("old", "d")
		settle()

		got := lists.Map(r.destination.Committed(changelog, 0), func(r brokermodel.Record) string { return fmt.Sprintf("%s=%s", r.Key, r.Value) })
		if want := []string{"a=first", "b=second", "c=old", "d=old", "c=new", "d=new"}; !slices.Equal(got, want) {
			t.Errorf("the copy has %v", got)
		}
	})
}

func TestAStopWithdrawsAFirstCommitThatTheCutHasNotRead(t *testing.T) {
	onAtomicSet(t, func(t *testing.T, r race, _ *mirror.Mirror, stop func()) {
		stop()
		outside := r.source.Begin("someone else")
		outside.CommitOffset("bystander", debits, 1)
		outside.Commit()
		r.run(atomicBook(), mirror.WithAtomicGroups("app"), mirror.WithGroupsMaxHold(0))
		r.source.SetHook("host", func(call brokermodel.Call) brokermodel.Fate {
			return brokermodel.Fate{DropRequest: call.Request.Key() == kmsg.Fetch.Int16()}
		})
		time.Sleep(2 * time.Second)
		transaction := r.source.Begin("bank")
		transaction.Append(credits, value())
		transaction.CommitOffset("app", debits, 1)
		transaction.Commit()
		time.Sleep(3 * time.Second)
		if synced := r.destination.GroupOffset("app", debits); synced != 1 {
			t.Fatalf("the group sync has committed %d", synced)
		}

		r.assertWhole(1)

		if app, bystander := r.destination.GroupOffset("app", debits), r.destination.GroupOffset("bystander", debits); app != -1 || bystander != 1 {
			t.Errorf("the set's group is at %d without its output, and the other at %d", app, bystander)
		}
	})
}

func TestACutFromBeforeAGroupJoinedTheSetIsNotWhole(t *testing.T) {
	onAtomicSet(t, func(t *testing.T, r race, _ *mirror.Mirror, stop func()) {
		stop()
		r.killSource()
		r.run(atomicBook(), mirror.WithAtomicGroups("app"))
		if set := r.stop().Transactions; set.Whole {
			t.Errorf("the transactions are %+v", set)
		}
	})
}
