package command

import (
	"os"
	"testing"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestTranslateToDatetime(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	later := mirrortest.Records(5, 2)
	at := time.Now().Add(time.Minute).Truncate(time.Second)
	later[0].Timestamp, later[1].Timestamp = at, at.Add(time.Second)
	p.source.Write("orders", 0, later...)
	host := p.start("--run")
	p.await("orders 0 7 7 0 MIRRORING")
	host.stop(os.Interrupt)
	lookUp := func(datetime string, args ...string) *process {
		return p.start(append([]string{"--translate", "--to-datetime", datetime}, args...)...)
	}

	lookUp(at.In(time.FixedZone("", 3600)).Format(time.RFC3339)).wait(exitDone).expectTable("orders,0,5")
	lookUp(at.UTC().Format(kafkaDatetime) + ".001").wait(exitDone).expectTable("orders,0,6")
	lookUp("2100-01-01T00:00:00Z", "--json").wait(exitDone).expectTable(`[{"topic":"orders","partition":0,"offset":7,"timestamp":null,"errorMessage":""}]`)
	lookUp("yesterday").wait(exitUsage).expectNotes("a date and a time")
	lookUp("2100-01-01T00:00:00Z", "--offset", "3").wait(exitUsage).expectNotes("neither")
	lookUp("2100-01-01T00:00:00Z", "--topics", "none").wait(exitFailed).expectNotes("unknown topic")
}
