package scenario

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
	"github.com/clustermirror/clustermirror/mirror"
)

// isBatchWith matches a write of the uncompressed record with that number.
func isBatchWith(number int) func(kmsg.Request) bool {
	value := mirrortest.Records(number, 1)[0].Value
	return func(request kmsg.Request) bool {
		produce, ok := request.(*kmsg.ProduceRequest)
		return ok && bytes.Contains(produce.Topics[0].Partitions[0].Records, value)
	}
}

func isLoneMarker(request kmsg.Request) bool {
	markers, ok := request.(*kmsg.WriteTxnMarkersRequest)
	return ok && len(markers.Markers) == 1
}

func isRunOfMarkers(request kmsg.Request) bool {
	markers, ok := request.(*kmsg.WriteTxnMarkersRequest)
	return ok && len(markers.Markers) > 1
}

// write picks one of the mirror's requests: the nth that matches.
type write struct {
	matches func(kmsg.Request) bool
	nth     int32
}

// strike gives that request a fate. The function it returns fails the test if there was no such request.
func (w write) strike(t *testing.T, relay *proxy.Proxy, fate proxy.Verdict) (assertStruck func()) {
	var seen atomic.Int32
	relay.Intercept(func(r proxy.Request) proxy.Verdict {
		if request, err := r.Decode(); err == nil && w.matches(request) && seen.Add(1) == w.nth {
			return fate
		}
		return proxy.Pass
	})
	return func() {
		t.Helper()
		if seen.Load() < w.nth {
			t.Fatalf("the mirror sent %d such requests, and the fault was for number %d", seen.Load(), w.nth)
		}
	}
}

// hold is strike for a request that reaches the broker only when deliver is called.
func (w write) hold(t *testing.T, relay *proxy.Proxy) (deliver func()) {
	release, delivered := make(chan struct{}), make(chan struct{})
	assertStruck := w.strike(t, relay, proxy.Hold(release, delivered))
	return func() {
		t.Helper()
		assertStruck()
		close(release)
		select {
		case <-delivered:
		case <-time.After(mirrortest.Patience):
			t.Fatal("the broker did not answer the held request")
		}
	}
}

// writesOfAGappedLog names each kind of write that createGappedLog leads to.
var writesOfAGappedLog = map[string]write{
	"first batch":         {isBatchWith(0), 1},
	"first marker":        {isLoneMarker, 1},
	"run of markers":      {isRunOfMarkers, 1},
	"last marker of gap":  {isLoneMarker, 2},
	"batch after the gap": {isBatchWith(1000), 1},
	"commit marker":       {isLoneMarker, 3},
	"last batch":          {isBatchWith(2000), 1},
}

// createGappedLog writes 10 records, a gap of 51 offsets, 10 records and a marker.
func createGappedLog(a *mirrortest.Site, topic string) {
	a.CreateTopic(topic, 1, "compression.type=uncompressed")
	a.NewBatcher().Write(topic, 0, mirrortest.Records(0, 10)...)
	producer := a.NewTransactor()
	producer.Write(topic, 0, mirrortest.Records(100, 50)...).Abort()
	producer.Write(topic, 0, mirrortest.Records(1000, 10)...).Commit()
	a.DecidedEnds(topic)
}

func TestLostReplyIsWrittenOnce(t *testing.T) {
	t.Parallel()
	for name, write := range writesOfAGappedLog {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := pair(t)
			b, relay := proxied(t, b)
			createGappedLog(a, topic)
			a.Write(topic, 0, mirrortest.Records(2000, 1)...)
			assertStruck := write.strike(t, relay, proxy.DropReply)

			host := mirrortest.Start(t, topic, a, b)

			assertCopied(t, host, a, b, topic, 21)
			assertStruck()
			assertGoesOn(t, host, a, b, topic, 0)
		})
	}
}

func TestHeldRequestIsWrittenOnce(t *testing.T) {
	t.Parallel()
	for name, write := range writesOfAGappedLog {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := pair(t)
			b, relay := proxied(t, b)
			createGappedLog(a, topic)
			a.Write(topic, 0, mirrortest.Records(2000, 1)...)
			deliver := write.hold(t, relay)
			host := mirrortest.Start(t, topic, a, b)
			assertCopied(t, host, a, b, topic, 21)

			deliver()

			assertCopied(t, host, a, b, topic, 21)
			assertGoesOn(t, host, a, b, topic, 0)
		})
	}
}

// awaitForgottenProducers waits for what a broker does soon after a batch with old timestamps.
func awaitForgottenProducers(t *testing.T, site *mirrortest.Site, topic string) {
	t.Helper()
	mirrortest.Eventually(t, "the broker to forget its producers", func() error {
		described, err := site.Admin.DescribeProducers(t.Context(), map[string]map[int32]struct{}{topic: {0: {}}})
		partition := described[topic].Partitions[0]
		if err = multierr.Append(err, partition.Err); err == nil && len(partition.ActiveProducers) > 0 {
			err = fmt.Errorf("it knows %v", partition.ActiveProducers)
		}
		return err
	})
}

func TestLostReplyIsWrittenOnceThoughTheBrokerForgetsTheProducer(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	b, relay := proxied(t, b)
	a.CreateTopic(topic, 1, "retention.ms=-1")
	a.NewBatcher().Write(topic, 0, dated(monthAgo(), mirrortest.Records(0, 10))...)
	assertStruck := write{isBatchWith(0), 1}.strike(t, relay, proxy.DropReply)
	var forgotten atomic.Bool
	relay.Intercept(func(r proxy.Request) proxy.Verdict {
		if r.Key == kmsg.DescribeProducers && !forgotten.Load() {
			return proxy.DropRequest
		}
		return proxy.Pass
	})

	host := mirrortest.Start(t, topic, a, b)
	b.AwaitEnd(topic, 0, 10)
	awaitForgottenProducers(t, b, topic)
	forgotten.Store(true)

	assertCopied(t, host, a, b, topic, 10)
	assertStruck()
	assertGoesOn(t, host, a, b, topic, 0)
}

// Nothing can stop this duplicate, so it has to be found.
func TestHeldBatchThatLandsAfterTheBrokerForgotTheProducerIsDetected(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	b, relay := proxied(t, b)
	a.CreateTopic(topic, 1, "retention.ms=-1")
	a.NewBatcher().Write(topic, 0, dated(monthAgo(), mirrortest.Records(0, 10))...)
	deliver := write{isBatchWith(0), 1}.hold(t, relay)
	host := mirrortest.Start(t, topic, a, b)
	assertCopied(t, host, a, b, topic, 10)
	awaitForgottenProducers(t, b, topic)

	deliver()

	mirrortest.AssertOffsets(t, "the end after the duplicate", b.Ends(topic), 20)
	assertFailure(t, host.AwaitFailure(topic, 0, mirror.ErrDiverged), 10)
}

// A marker may stand for a record that another replica has cleaned, but not for one of the leader that the holes came from.
func TestLateMarkerJustAfterTheHolesOfACompactedTopicIsDetected(t *testing.T) {
	t.Parallel()
	a, b, topic := pair(t)
	watched, relay := proxied(t, b)
	// So few holes take markers.
	createCompactedHistory(t, a, topic, 100, 10)
	var latest atomic.Pointer[kmsg.WriteTxnMarkersRequest]
	relay.Intercept(func(r proxy.Request) proxy.Verdict {
		if request, err := r.Decode(); err == nil && isLoneMarker(request) {
			latest.Store(request.(*kmsg.WriteTxnMarkersRequest))
		}
		return proxy.Pass
	})
	host := mirrortest.Start(t, topic, a, watched)
	assertCopied(t, host, a, b, topic, 101)
	host.Stop()

	// Both logs grow by one, so their ends alone give nothing away.
	_, err := latest.Load().RequestWith(t.Context(), b.Client)
	mirrortest.Must(t, "send the marker's duplicate", err)
	a.Write(topic, 0, mirrortest.Records(0, 1)...)
	mirrortest.AssertOffsets(t, "the ends after the duplicate", b.Ends(topic), a.Ends(topic)...)

	assertFailure(t, mirrortest.Start(t, topic, a, b).AwaitFailure(topic, 0, mirror.ErrDiverged), 1001, "marker")
}
