package streams

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
	"github.com/clustermirror/clustermirror/mirror/properties"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	disasters = flag.Int("disasters", 1, "how many disasters TestDisasters plays")
	seed      = flag.Uint64("seed", 1, "the seed of the transfers, and of the moments of the disasters")
)

const roundTrip = 80 * time.Millisecond

func TestMain(m *testing.M) { os.Exit(kafkatest.Main(m)) }

// estate is the bank with a source of three brokers, and a destination far from it.
type estate struct {
	*bank
	east, west region
	// farEast is the source as a mirror in the west reaches it.
	farEast *mirrortest.Site
}

func build(t *testing.T) *kafkatest.Application {
	// This skips the test, or fails it in CI, if Java or Maven is missing.
	kafkatest.Shared(t, "west", kafkatest.Options{})
	application, err := kafkatest.BuildApplication(t.Context(), "testdata/Bank.java")
	mirrortest.Must(t, "build the application", err)
	t.Cleanup(func() { mirrortest.Must(t, "remove the application", application.Close()) })
	return application
}

func newEstate(t *testing.T, application *kafkatest.Application, run int) *estate {
	east := kafkatest.Shared(t, "east", kafkatest.Options{Brokers: 3, Properties: map[string]string{"min.insync.replicas": "2"}})
	west := kafkatest.Shared(t, "west", kafkatest.Options{})
	e := &estate{
		bank: &bank{
			t: t, application: application, name: fmt.Sprintf("bank%x", rand.Uint32()), random: rand.New(rand.NewPCG(*seed, uint64(run))),
			commitEvery: []time.Duration{100 * time.Millisecond, 500 * time.Millisecond}[run%2],
		},
		east: region{mirrortest.NewSite(t, east.ClientOpts()...), east}, west: region{mirrortest.NewSite(t, west.ClientOpts()...), west},
	}
	e.reviveEast()
	// Topics of earlier runs would make each restart slower.
	for _, r := range []region{e.east, e.west} {
		topics, err := r.Admin.ListTopics(t.Context())
		if earlier := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, "bank") }); len(earlier) > 0 {
			_, err = r.Admin.DeleteTopics(t.Context(), earlier...)
		}
		mirrortest.Must(t, "delete earlier topics", err)
	}
	link := proxy.New()
	t.Cleanup(link.Close)
	link.Inflict(proxy.Damage{Mode: proxy.Delay, Delay: roundTrip / 2})
	e.farEast = e.east.Via(link.Opt())
	t.Cleanup(func() { e.end((*kafkatest.Instance).Kill) })
	e.open(e.east)
	return e
}

func (e *estate) reviveEast() {
	var restarts errgroup.Group
	for _, broker := range e.east.kafka.BrokerIDs() {
		if e.east.kafka.PID(broker) == 0 {
			restarts.Go(func() error { return e.east.kafka.Restart(e.t.Context(), broker) })
		}
	}
	mirrortest.Must(e.t, "restart the source", restarts.Wait())
}

func (e *estate) ctx() context.Context {
	ctx, cancel := context.WithTimeout(e.t.Context(), mirrortest.Patience)
	e.t.Cleanup(cancel)
	return ctx
}

func (e *estate) admin(r region) *mirror.Admin {
	admin, err := mirror.NewAdmin(r.Cluster())
	mirrortest.Must(e.t, "make an admin", err)
	e.t.Cleanup(admin.Close)
	return admin
}

// proposedSet gives the options that --check proposes for the bank, as read from a properties file.
func (e *estate) proposedSet() []mirror.Option {
	m, err := mirror.New(e.name, e.east.Cluster(), e.west.Cluster(), mirrortest.Options(e.name)...)
	mirrortest.Must(e.t, "make a mirror", err)
	var found mirror.Preflight
	mirrortest.Eventually(e.t, "the check to find the bank's five topics", func() (err error) {
		if found, err = m.Check(e.ctx()); err == nil && (len(found.Applications) != 1 || len(found.Applications[0].Topics) != 5) {
			err = fmt.Errorf("it has found %+v", found.Applications)
		}
		return err
	})
	file, err := properties.Parse("the proposal", strings.NewReader(strings.Join(found.AtomicLines, "\n")))
	mirrortest.Must(e.t, "read the proposal", err)
	options, err := file.Options()
	mirrortest.Must(e.t, "take the proposal", err)
	return options
}

func (e *estate) mirrorWest(options ...mirror.Option) *mirrortest.Host {
	host := mirrortest.Start(e.t, e.name, e.farEast, e.west.Site, append(options, mirror.WithGroups(e.name), mirror.WithoutSync(mirror.SyncACLs))...)
	host.Await("the mirror to keep up", func(status mirror.Status) error {
		if set := status.Transactions; len(status.Topics) != 5 || status.RecoveryPoint.At.IsZero() || len(options) > 0 && (!set.Whole || len(set.Topics) != 5) {
			return fmt.Errorf("its recovery point is %v, and its transactions are %+v", status.RecoveryPoint.At, set)
		}
		return nil
	})
	return host
}

// How a disaster comes about.
const (
	atOnce    = "all brokers at once"
	oneByOne  = "brokers one by one"
	lagging   = "a lagging mirror"
	farBehind = "a mirror too far behind for its memory"
)

// strike runs the bank in the east for a random while, kills that cluster and the bank, and stops the mirror.
func (e *estate) strike(host *mirrortest.Host, kind string, options ...mirror.ActionOption) mirror.FailoverReport {
	if kind == lagging || kind == farBehind {
		host.SetRateLimit(4 << 10)
	}
	// The moment is the test's random input, and no wait for a condition.
	time.Sleep(2*time.Second + time.Duration(e.random.Int64N(int64(3*time.Second))))
	if kind == farBehind {
		host.SetRateLimit(0)
		e.flood(host)
	}
	var kills errgroup.Group
	for i, index := range e.random.Perm(3) {
		if kind == oneByOne && i > 0 {
			// The cluster takes 4 s to notice a death, so some of these leave time for new leaders.
			time.Sleep(time.Duration(e.random.Int64N(int64(8 * time.Second))))
		}
		kills.Go(func() error { return e.east.kafka.Kill(e.east.kafka.BrokerIDs()[index]) })
	}
	mirrortest.Must(e.t, "kill the source", kills.Wait())
	e.end((*kafkatest.Instance).Kill)
	report, err := e.admin(e.west).Stop(e.ctx(), e.name, options...)
	mirrortest.Must(e.t, "stop", err)
	return report
}

// flood has an open transaction hold up more records than the set has memory for, until status says that transactions are not whole.
func (e *estate) flood(host *mirrortest.Host) {
	bulk := []*kgo.Record{{Key: []byte("never committed"), Value: make([]byte, 900<<10)}}
	for i := range bulk[0].Value {
		bulk[0].Value[i] = byte(rand.Uint32())
	}
	e.east.NewTransactor().Write(e.topic("posted"), 0, bulk...)
	host.Await("status to say so beforehand", func(status mirror.Status) error {
		if status.Transactions.Whole {
			return errors.New("transactions are whole")
		}
		return nil
	})
}

func (e *estate) disaster(kind string, options ...mirror.Option) (mirror.FailoverReport, books) {
	stopTrading := e.trade(e.east)
	if options != nil {
		options = append(options, e.proposedSet()...)
	}
	host := e.mirrorWest(options...)
	report := e.strike(host, kind, mirror.Headroom(1000))
	stopTrading()
	host.Stop()
	e.start(e.west)
	found := e.audit(e.west)
	e.t.Logf("%s, commits every %v: whole %v, safe %v, %v", kind, e.commitEvery, report.Transactions.Whole, report.Safe(), found)
	if !report.Safe() {
		e.t.Logf("risks: %+v", report.Risks)
	}
	return report, found
}

// withSet gives options to which the proposed set is added.
func withSet(kind string) []mirror.Option {
	if kind == farBehind {
		return []mirror.Option{mirror.WithBufferMemory(1 << 20)}
	}
	return []mirror.Option{}
}

func TestDisasters(t *testing.T) {
	application := build(t)
	for run := range *disasters {
		kind := []string{atOnce, oneByOne, lagging, atOnce, oneByOne, atOnce, oneByOne, lagging, atOnce, farBehind}[run%10]
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			report, found := newEstate(t, application, run+run/10).disaster(kind, withSet(kind)...)
			switch whole := report.Transactions.Whole; {
			case whole && !found.exact():
				t.Errorf("the report says that transactions are whole, and the books have %v", found)
			case !whole && (kind == atOnce || kind == oneByOne):
				t.Errorf("the host lived and kept up, and transactions are not whole: %s", report.Transactions.Reason)
			case !whole && (report.Safe() || report.Transactions.Reason == ""):
				t.Errorf("transactions are not whole, and the report does not warn: %+v", report)
			}
		})
	}
}

func TestWithoutTheSetBalancesGoWrongAndTheReportWarns(t *testing.T) {
	application, wrong := build(t), 0
	for run := range 4 {
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			report, found := newEstate(t, application, run).disaster([]string{atOnce, atOnce, lagging, oneByOne}[run])
			wrong += found.wrongBalances
			if !slices.ContainsFunc(report.Risks, func(risk mirror.Risk) bool { return strings.Contains(risk.Problem, "may be torn") }) {
				t.Errorf("the risks are %+v", report.Risks)
			}
			if len(report.Groups) != 1 || report.Groups[0].Ahead == "" && found.never > 0 {
				t.Errorf("outputs did not come before commits: the groups are %+v, and the books have %v", report.Groups, found)
			}
		})
	}
	if wrong == 0 {
		t.Error("no balance was wrong in any run, so the audit proves nothing")
	}
}

func TestAPromotionWithStateToRestoreIsExact(t *testing.T) {
	e := newEstate(t, build(t), 0)
	stopTrading := e.trade(e.east)
	e.mirrorWest(e.proposedSet()...)
	// The bank closes with transfers left to process.
	e.end((*kafkatest.Instance).Shutdown)
	stopTrading()
	report, err := e.admin(e.west).Promote(e.ctx(), e.name, e.east.Cluster(), mirror.QuietFor(time.Second))
	mirrortest.Must(t, "promote", err)
	if restored := len(slices.Concat(e.west.ReadCommitted(e.name + "-balances-changelog")...)); !report.Safe() || !report.Transactions.Whole || restored == 0 {
		t.Errorf("there are %d balances to restore, and the report is %+v", restored, report)
	}
	e.start(e.west)
	if found := e.audit(e.west); !found.exact() {
		t.Errorf("the books have %v", found)
	} else {
		t.Log(found)
	}
}

func TestAFailbackAfterADisasterIsExact(t *testing.T) {
	e := newEstate(t, build(t), 0)
	if report, found := e.disaster(atOnce, withSet(atOnce)...); !report.Transactions.Whole || !found.exact() {
		t.Fatalf("the transactions are %+v, and the books have %v", report.Transactions, found)
	}
	stopTrading := e.trade(e.west)
	e.reviveEast()
	// What only the east has was processed again in the west, so it must go.
	back := mirrortest.Start(t, e.name, e.west.Site, e.east.Site, mirror.WithDivergencePolicy(mirror.Rebuild), mirror.WithoutSync(mirror.SyncACLs),
		mirror.WithGroups(e.name), mirror.WithAtomicTopics(e.name+".*"), mirror.WithAtomicGroups(e.name))
	back.Await("the failback to keep up", func(status mirror.Status) error {
		if !status.Transactions.Whole || len(status.Transactions.Topics) != 5 {
			return fmt.Errorf("its transactions are %+v, and its partitions %v", status.Transactions, status.Partitions)
		}
		return nil
	})
	e.end((*kafkatest.Instance).Shutdown)
	stopTrading()
	report, err := e.admin(e.east).Promote(e.ctx(), e.name, e.west.Cluster(), mirror.QuietFor(time.Second))
	mirrortest.Must(t, "promote", err)
	e.start(e.east)
	if found := e.audit(e.east); !found.exact() || !report.Safe() {
		t.Errorf("the books have %v, and the risks are %+v", found, report.Risks)
	} else {
		t.Log(found)
	}
}
