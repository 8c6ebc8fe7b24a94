package status

import (
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/hostoptions"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

func TestTheMirrorsRecoveryPointIsThatOfItsSlowestLiveTopic(t *testing.T) {
	stopped := ledger.Topic{State: lifecycle.Stopped, Stop: &ledger.TopicStop{Aftermath: ledger.Aftermath{RecoveryPoint: ledger.Moment{Round: 1}}}}
	snapshot := ledger.Snapshot{
		Topics:    map[string]ledger.Row[ledger.Topic]{"fast": {Value: copying}, "slow": {Value: copying}, "stopped": {Value: stopped}},
		Recovery:  ledger.Row[ledger.Moment]{Value: ledger.Moment{Round: 9}},
		Recovered: ledger.ReachPages{"0": {Value: ledger.ReachPage{Topics: map[string]ledger.Reach{"fast": {}, "slow": {Point: ledger.Moment{Round: 4, At: start}}}}}},
	}
	topics, earliest := RecoveryPoints(snapshot)
	if topics["fast"].Round != 9 || topics["stopped"].Round != 1 || earliest.Round != 4 {
		t.Errorf("the points are %v, and the earliest is %v", topics, earliest)
	}
	snapshot.Topics["new"] = ledger.Row[ledger.Topic]{Value: copying}
	if _, earliest = RecoveryPoints(snapshot); earliest.Round != 0 {
		t.Errorf("with a topic in its first copy it is %v", earliest)
	}
}

func TestWhyTransactionsAreNotWhole(t *testing.T) {
	type set struct {
		topic     ledger.Topic
		partition ledger.Partition
		cut       ledger.Cut
		reported  []lifecycle.Progress
	}
	for reason, change := range map[string]func(*set){
		"":                         func(*set) {},
		"just entering":            func(s *set) { s.topic.Handover = true },
		"not being copied":         func(s *set) { s.topic.State = lifecycle.Paused },
		"lacks records":            func(s *set) { s.partition.Lost = []lifecycle.Range{{From: 3, To: 5}} },
		"no running host":          func(s *set) { s.reported = nil },
		"as the host says":         func(s *set) { s.cut.Obstacle = "as the host says" },
		"has not taken up":         func(s *set) { s.cut.Topics = nil },
		"reads topic input":        func(s *set) { s.cut.Inputs = []string{"input"} },
		"no topic of the mirror m": func(s *set) { s.topic.Atomic = false },
	} {
		s := set{topic: copying, cut: ledger.Cut{Topics: map[string]int32{orders.Topic: 1}}, reported: []lifecycle.Progress{at(lifecycle.Mirroring, 10)}}
		s.topic.Atomic = true
		change(&s)
		snapshot := stateOf(s.topic, s.partition)
		snapshot.Cut.Value, snapshot.Topics["input"] = s.cut, ledger.Row[ledger.Topic]{Value: copying, Version: 1}
		host := ledger.Host{Slots: ^uint64(0), At: start, LeaseMillis: 10_000, Format: ledger.Format, Options: map[string]string{hostoptions.AtomicKey: "orders"}}
		snapshot.Hosts = map[string]ledger.Row[ledger.Host]{"self": {Value: host, Version: 1}}
		snapshot.Census = snapshot.Census.Observe(snapshot.Hosts, start, start)
		snapshot = snapshot.WithOwnReport("self", ledger.Report{At: start, ValidMillis: 10_000, Partitions: s.reported})
		if got := Transactions(snapshot, start); got.Whole != (reason == "") || !strings.Contains(got.Reason, reason) {
			t.Errorf("got %+v, want the reason %q", got, reason)
		}
	}
}
