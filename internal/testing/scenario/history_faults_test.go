package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
)

// A history is a source log, and a way to copy it that does not simply pad its gaps.
type history struct {
	name    string
	create  func(t *testing.T, a *mirrortest.Site, topic string)
	options func(topic string) []mirror.Option
	// leftOut is the offset at which the copy begins, and shifted says that its records may have other offsets than on the source.
	leftOut int64
	shifted bool
}

// The small size limit makes each of these take several batches.
func createTransactionalHistory(_ *testing.T, a *mirrortest.Site, topic string) {
	a.CreateTopic(topic, 1, "max.message.bytes=4000")
	writeTransactions(a, topic, 0, 120)
}

var histories = []history{
	{
		name: "compacted",
		create: func(t *testing.T, a *mirrortest.Site, topic string) {
			createCompactedHistory(t, a, topic, 100, 100)
			a.SetConfigs(topic, "max.message.bytes=3000")
		},
		options: func(string) []mirror.Option { return []mirror.Option{fewMarkers} },
	},
	{
		name: "packed", create: createTransactionalHistory, shifted: true,
		options: func(topic string) []mirror.Option { return []mirror.Option{mirror.WithPackedTopics(topic)} },
	},
	{
		name: "translated", create: createTransactionalHistory, shifted: true,
		options: func(topic string) []mirror.Option { return []mirror.Option{mirror.WithTranslatedTopics(topic)} },
	},
	{
		name: "left out", leftOut: 5000,
		create: func(_ *testing.T, a *mirrortest.Site, topic string) {
			a.CreateTopic(topic, 1)
			a.Write(topic, 0, slices.Concat(dated(time.Now().Add(-3*time.Hour), mirrortest.Records(0, 5000)), mirrortest.Records(5000, 500))...)
			a.SetConfigs(topic, "max.message.bytes=2000")
		},
		options: func(string) []mirror.Option {
			return []mirror.Option{mirror.WithStartPosition(mirror.StartPosition{Age: time.Hour})}
		},
	},
}

func (h history) setUp(t *testing.T) (a, b *mirrortest.Site, topic string) {
	a, b, topic = pair(t)
	h.create(t, a, topic)
	// A destination's limit never falls.
	b.CreateTopic(topic, 1, "max.message.bytes=1000")
	return a, b, topic
}

func eachHistory(t *testing.T, test func(t *testing.T, h history, a, b *mirrortest.Site, topic string)) {
	for _, h := range histories {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := h.setUp(t)
			test(t, h, a, b, topic)
		})
	}
}

func (h history) assertWhole(t *testing.T, host *mirrortest.Host, a, b *mirrortest.Site, topic string) {
	t.Helper()
	h.assertRecords(t, host, a, b, topic)
	assertGroupFollows(t, a, b, topic, 2)
	assertCopyVerified(t, host, b, topic)
}

func (h history) assertRecords(t *testing.T, host *mirrortest.Host, a, b *mirrortest.Site, topic string) {
	t.Helper()
	host.AwaitCaughtUp(topic)
	compare := mirrortest.AssertRecords
	if h.shifted {
		compare = mirrortest.AssertContents
	}
	compare(t, from(h.leftOut, a.ReadCommitted(topic)[0]), b.ReadUncommitted(topic)[0])
	if status := host.Status().Partitions[0]; len(status.Lost)+len(status.Stranded) > 0 {
		t.Errorf("the status is %+v", status)
	}
}

// mortal cuts a host off from the destination and the store, for good, as soon as one of its changes is on its way.
type mortal struct {
	coordinator.Store
	// fatal says whether a change is the host's last.
	fatal func(kmsg.Key) bool
	dead  atomic.Bool
}

var errKilled = errors.New("the host is dead")

func startMortal(t *testing.T, topic string, a, b *mirrortest.Site, fatal func(kmsg.Key) bool, options ...mirror.Option) (*mortal, *mirrortest.Host) {
	m := &mortal{Store: ownStore(t, b, topic), fatal: fatal}
	via, relay := proxied(t, b)
	relay.Intercept(func(request proxy.Request) proxy.Verdict {
		switch {
		case m.dead.Load():
			return proxy.DropRequest
		case slices.Contains(requestsThatChange, request.Key) && !onlyValidates(request) && fatal(request.Key):
			m.dead.Store(true)
			return proxy.DropReply
		}
		return proxy.Pass
	})
	return m, mirrortest.StartSyncing(t, topic, a, via, append(options, mirror.WithStore(m), mirror.WithSessionTimeout(childLease))...)
}

func onlyValidates(request proxy.Request) bool {
	switch decoded, _ := request.Decode(); decoded := decoded.(type) {
	case *kmsg.CreateTopicsRequest:
		return decoded.ValidateOnly
	case *kmsg.IncrementalAlterConfigsRequest:
		return decoded.ValidateOnly
	case *kmsg.WriteTxnMarkersRequest:
		return len(decoded.Markers) == 0
	}
	return false
}

// storeWrite stands for a write to the store among the kinds of request.
const storeWrite kmsg.Key = -1

func (m *mortal) Swap(ctx context.Context, key string, expected coordinator.Version, value []byte) (coordinator.Version, error) {
	if m.dead.Load() {
		return expected, errKilled
	}
	version, err := m.Store.Swap(ctx, key, expected, value)
	if strings.Contains(key, "/partitions/") && m.fatal(storeWrite) {
		m.dead.Store(true)
		return expected, errKilled
	}
	return version, err
}

func (m *mortal) Delete(ctx context.Context, key string, expected coordinator.Version) error {
	if m.dead.Load() {
		return errKilled
	}
	return m.Store.Delete(ctx, key, expected)
}

// awaitEnd reports whether the host has died, or else has caught up.
func (m *mortal) awaitEnd(host *mirrortest.Host, topic string, sourceEnd int64) (died bool) {
	host.Await("the host's death, or the end of its work", func(status mirror.Status) error {
		p, err := mirrortest.PartitionOf(status, topic, 0)
		if died = m.dead.Load(); died || err == nil && p.State == mirror.Mirroring && p.Position == sourceEnd {
			return nil
		}
		return fmt.Errorf("it is %+v", p)
	})
	host.Stop()
	return died
}

// For each change that a first copy makes to the destination or to the partition's record, one copy is killed at just that change.
func TestHistoriesSurviveAKillAtEveryStep(t *testing.T) {
	t.Parallel()
	// Without Kafka this skips the whole test. The steps below would each be skipped, and never end.
	clusterA(t)
	for _, h := range histories {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			last := int32(0)
			for died := true; died && !t.Failed(); {
				last++
				t.Run(fmt.Sprint(last), func(t *testing.T) {
					a, b, topic := h.setUp(t)
					var steps atomic.Int32
					m, host := startMortal(t, topic, a, b, func(kmsg.Key) bool { return steps.Add(1) == last }, h.options(topic)...)
					died = m.awaitEnd(host, topic, a.Ends(topic)[0])
					h.assertRecords(t, startSecured(t, topic, a, b, h.options(topic)...), a, b, topic)
				})
			}
			if last < 6 {
				t.Errorf("the copy took only %d steps", last)
			}
		})
	}
}

func TestHistoriesSurviveAStopInTheMiddleAFailoverAndAFailback(t *testing.T) {
	t.Parallel()
	eachHistory(t, func(t *testing.T, h history, a, b *mirrortest.Site, topic string) {
		originals, admin := from(h.leftOut, a.ReadCommitted(topic)[0]), operatorOn(t, b, topic, mirror.WithStore(ownStore(t, b, topic)))
		// A history that begins with filler is stopped inside that first, and then among its records.
		for _, lastBatch := range []int32{2, 4} {
			var batches atomic.Int32
			m, host := startMortal(t, topic, a, b, func(key kmsg.Key) bool { return key == kmsg.Produce && batches.Add(1) == lastBatch }, h.options(topic)...)
			if !m.awaitEnd(host, topic, a.Ends(topic)[0]) {
				t.Fatal("the copy took too few batches")
			}

			stopped := admin.stop().Topics[0].Partitions[0]

			copies := slices.DeleteFunc(b.ReadUncommitted(topic)[0], func(r *kgo.Record) bool { return r.Value == nil })
			mirrortest.AssertContents(t, originals[:len(copies)], copies)
			if reported := int(recordsBefore(stopped.Position, originals)); len(copies) == len(originals) || reported > len(copies) || reported < len(copies) && !stopped.PositionEstimated {
				t.Errorf("%d of %d records were copied, and the stop reports %+v", len(copies), len(originals), stopped)
			}

			admin.do(admin.Start)
		}
		host := startSecured(t, topic, a, b, h.options(topic)...)
		h.assertWhole(t, host, a, b, topic)
		admin.stop()
		host.Stop()

		h.assertFailsBack(t, a, b, topic)
	})
}

// assertFailsBack has the applications work on the destination, and checks that only their records go back, and that the group follows.
func (h history) assertFailsBack(t *testing.T, a, b *mirrortest.Site, topic string) {
	t.Helper()
	before, delta := a.ReadCommitted(topic)[0], mirrortest.Records(1_000_000, 20)
	b.Write(topic, 0, delta...)
	b.Commit(topic, topic, delta[10].Offset)
	metered, relay := proxied(t, a)
	sent := meter(t, relay, a, topic)
	options := append(h.options(topic), mirror.WithStore(ownStore(t, a, topic)), mirror.WithSourceStore(ownStore(t, b, topic)))

	mirrortest.StartSyncing(t, topic, b, metered, options...).AwaitCaughtUp(topic)

	after := a.ReadCommitted(topic)[0]
	mirrortest.AssertContents(t, slices.Concat(before, delta), after)
	sent.assertRecords(t, len(delta))
	a.AwaitCommitted(topic, topic, after[len(before)+10].Offset)
	if h.name != "translated" {
		mirrortest.AssertRecords(t, delta, after[len(before):])
	}
}

func TestFailbackFindsThePositionThatAStopCouldOnlyEstimate(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	a.CreateFilled(topic, 1, 5)
	b.CreateTopic(topic, 1)
	translated := history{name: "translated", options: func(string) []mirror.Option { return nil }}
	var batches atomic.Int32
	m, host := startMortal(t, topic, a, b, func(key kmsg.Key) bool { return key == kmsg.Produce && batches.Add(1) == 2 }, mirror.WithTranslatedTopics(topic))
	host.AwaitCaughtUp(topic)
	// The open transaction holds the others back, so that they all come in the host's last batch.
	open := a.NewTransactor().Write(topic, 0, mirrortest.Records(500, 5)...)
	a.NewTransactor().Write(topic, 0, mirrortest.Records(10, 10)...).Commit()
	a.AwaitEnd(topic, 0, 21)
	a.Write(topic, 0, mirrortest.Records(20, 10)...)
	open.Commit()
	m.awaitEnd(host, topic, a.DecidedEnds(topic)[0])
	b.AwaitEnd(topic, 0, 30)

	report := operatorOn(t, b, topic, mirror.WithStore(ownStore(t, b, topic))).stop().Topics[0]

	if p := report.Partitions[0]; !p.PositionEstimated || p.Position != 5 || p.End != 30 {
		t.Errorf("the stop reports %+v", report)
	}
	translated.assertFailsBack(t, a, b, topic)
}
