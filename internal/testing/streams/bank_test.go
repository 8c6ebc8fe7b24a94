package streams

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

const partitions, accounts, transfersPerSecond = 4, 200, 500

// region is a cluster on which the bank can run.
type region struct {
	*mirrortest.Site
	kafka *kafkatest.Cluster
}

// bank is one deployment of the application, whose name is its application.id and begins all of its topics.
type bank struct {
	t           *testing.T
	application *kafkatest.Application
	name        string
	commitEvery time.Duration
	random      *rand.Rand
	// written counts the transfers so far, and so gives each its ID.
	written   int
	instances []*kafkatest.Instance
}

func (b *bank) topic(kind string) string { return b.name + "." + kind }

// open creates the bank's topics and starts it. It returns once both instances are at work.
func (b *bank) open(r region) {
	for _, kind := range []string{"transfers", "posted", "balances"} {
		r.CreateTopic(b.topic(kind), partitions)
	}
	b.start(r)
	mirrortest.Eventually(b.t, "both instances to have work", func() error {
		described, err := r.Admin.DescribeGroups(b.t.Context(), b.name)
		if group := described[b.name]; err != nil || group.State != "Stable" || len(group.Members) != 2 || len(group.AssignedPartitions()) < 2 {
			return fmt.Errorf("the group is %+v (%w)%s", group, err, b.logs())
		}
		return nil
	})
}

// start runs two instances with no local state.
func (b *bank) start(r region) {
	for range 2 {
		instance, err := b.application.Start(map[string]string{
			"application.id": b.name, "bootstrap.servers": strings.Join(r.kafka.Addrs(), ","), "processing.guarantee": "exactly_once_v2",
			"commit.interval.ms": fmt.Sprint(b.commitEvery.Milliseconds()), "repartition.purge.interval.ms": "5000",
			"session.timeout.ms": "6000", "heartbeat.interval.ms": "500", "enable.metrics.push": "false", "producer.linger.ms": "5",
		})
		mirrortest.Must(b.t, "start an instance", err)
		b.instances = append(b.instances, instance)
	}
}

func (b *bank) logs() (tails string) {
	for _, instance := range b.instances {
		tails += "\n" + instance.LogTail()
	}
	return tails
}

func (b *bank) end(how func(*kafkatest.Instance) error) {
	var ending sync.WaitGroup
	for _, instance := range b.instances {
		ending.Go(func() {
			if err := how(instance); err != nil {
				b.t.Error(err)
			}
		})
	}
	ending.Wait()
	b.instances = nil
}

func (b *bank) transfer(partition int32, from, to string, amount int) *kgo.Record {
	b.written++
	return &kgo.Record{Topic: b.topic("transfers"), Partition: partition, Key: fmt.Append(nil, b.written), Value: fmt.Appendf(nil, "%s %s %d", from, to, amount)}
}

// trade writes transfers at a steady rate until stop is called. Those that a dying cluster does not take are of no interest.
func (b *bank) trade(r region) (stop func()) {
	ctx, cancel := context.WithCancel(b.t.Context())
	client, random := r.NewClient(), rand.New(rand.NewPCG(b.random.Uint64(), 0))
	var trading sync.WaitGroup
	trading.Go(func() {
		ticks := time.NewTicker(10 * time.Second / transfersPerSecond)
		defer ticks.Stop()
		for ; ctx.Err() == nil; <-ticks.C {
			for range 10 {
				from, to := strconv.Itoa(random.IntN(accounts)), strconv.Itoa(random.IntN(accounts))
				client.TryProduce(ctx, b.transfer(random.Int32N(partitions), from, to, 1+random.IntN(1000)), nil)
			}
		}
	})
	return func() {
		cancel()
		trading.Wait()
		client.Close()
	}
}

// books is how a cluster's results differ from what its transfers demand.
type books struct{ transfers, twice, never, wrongBalances int }

func (k books) exact() bool { return k == books{transfers: k.transfers} && k.transfers > 0 }

func (k books) String() string {
	return fmt.Sprintf("%d transfers, %d posted twice, %d never, %d wrong balances of %d", k.transfers, k.twice, k.never, k.wrongBalances, accounts)
}

// audit waits until the running bank has processed all of a cluster's transfers, and reads the results as an ordinary consumer.
func (b *bank) audit(r region) (found books) {
	// Each partition gets transfers to so many new accounts that some take each way through the repartition topic. Once
	// those accounts have a balance, all before them is processed.
	var last []string
	for partition := range int32(partitions) {
		var records []*kgo.Record
		for range 40 {
			from, to := fmt.Sprint("last-from-", b.written), fmt.Sprint("last-to-", b.written)
			last, records = append(last, from, to), append(records, b.transfer(partition, from, to, 0))
		}
		r.Write(b.topic("transfers"), partition, records...)
	}
	balances := make(map[string]string)
	consumer := r.NewClient(kgo.ConsumeTopics(b.topic("balances")), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), mirrortest.Patience)
	defer cancel()
	for slices.ContainsFunc(last, func(account string) bool { return balances[account] == "" }) {
		if ctx.Err() != nil {
			b.t.Fatalf("the bank has not processed its last transfers%s", b.logs())
		}
		consumer.PollFetches(ctx).EachRecord(func(record *kgo.Record) { balances[string(record.Key)] = string(record.Value) })
	}

	posted, want := make(map[string]int), make(map[string]int)
	for _, record := range slices.Concat(r.ReadCommitted(b.topic("posted"))...) {
		posted[string(record.Key)]++
	}
	for _, record := range slices.Concat(r.ReadCommitted(b.topic("transfers"))...) {
		var from, to string
		var amount int
		_, err := fmt.Sscan(string(record.Value), &from, &to, &amount)
		mirrortest.Must(b.t, "read a transfer", err)
		want[from] -= amount
		want[to] += amount
		if found.transfers++; posted[string(record.Key)] == 0 {
			found.never++
		}
		posted[string(record.Key)]--
	}
	for _, surplus := range posted {
		found.twice += max(0, surplus)
	}
	for account := range accounts {
		if got, _ := strconv.Atoi(balances[strconv.Itoa(account)]); got != want[strconv.Itoa(account)] {
			found.wrongBalances++
		}
	}
	return found
}
