package scenario

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/proxy"
)

func isBatchInFlight(request kmsg.Request) bool {
	produce, ok := request.(*kmsg.ProduceRequest)
	return ok && produce.Acks == 1
}

func TestAFaultAmongBatchesInFlightLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, fate := range map[string]proxy.Verdict{"lost request": proxy.DropRequest, "lost reply": proxy.DropReply} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := pair(t)
			b, relay := proxied(t, b)
			a.CreateTopic(topic, 1, "compression.type=uncompressed")
			batcher := a.NewBatcher()
			for _, record := range mirrortest.Records(0, 40) {
				batcher.Write(topic, 0, &kgo.Record{Key: record.Value, Value: make([]byte, 600)})
			}
			assertStruck := write{isBatchInFlight, 3}.strike(t, relay, fate)

			host := mirrortest.Start(t, topic, a, b, mirrortest.WithBatchLimit(1000))

			assertCopied(t, host, a, b, topic, 40)
			assertStruck()
			assertGoesOn(t, host, a, b, topic, 0)
		})
	}
}

func TestAFaultBetweenABatchAndItsMarkerLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		write
		fate proxy.Verdict
	}{
		"lost batch":             {write{isBatchInFlight, 2}, proxy.DropRequest},
		"lost reply to a batch":  {write{isBatchInFlight, 2}, proxy.DropReply},
		"lost marker":            {write{isLoneMarker, 3}, proxy.DropRequest},
		"lost reply to a marker": {write{isLoneMarker, 3}, proxy.DropReply},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, topic := pair(t)
			b, relay := proxied(t, b)
			a.CreateTopic(topic, 1)
			producer := a.NewTransactor()
			for i := range 8 {
				producer.Write(topic, 0, mirrortest.Records(2*i, 2)...).Commit()
			}
			a.DecidedEnds(topic)
			assertStruck := c.strike(t, relay, c.fate)

			host := mirrortest.Start(t, topic, a, b)

			assertCopied(t, host, a, b, topic, 16)
			assertStruck()
			assertGoesOn(t, host, a, b, topic, 0)
		})
	}
}
