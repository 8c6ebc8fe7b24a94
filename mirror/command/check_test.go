package command

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestCheck(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.Trim("orders", 0, 3)
	check := func(args ...string) *process { return p.start(append([]string{"--check"}, args...)...) }
	check().wait(exitDone).expectOutput("SOURCE cluster east", "DESTINATION cluster west", "orders 1 copy detected 3 0")

	p.destination.CreateTopic("orders", 1)
	p.destination.Write("orders", 0, mirrortest.Records(0, 1)...)
	check().wait(exitFailed).expectOutput("PROBLEM clash: orders: ", "records that this mirror did not write")
	var result jsonCheck
	mirrortest.Must(t, "decoding", json.Unmarshal(check("--json").wait(exitFailed).stdout.Bytes(), &result))
	if result.OK || len(result.Topics) != 1 || result.Topics[0].OK || result.Source.ID != "east" {
		t.Errorf("got %+v", result)
	}
	check("--topics", "payments").wait(exitFailed).expectOutput(`PROBLEM selection: "payments" selects no topic`)
}

func TestCheckNamesAnUnreachableSource(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.config = writeFile(t, "bootstrap.servers="+unusedAddress(t))
	output := p.start("--check").wait(exitFailed).expectOutput("SOURCE -", "DESTINATION cluster west", "PROBLEM reach: the source").table()
	if strings.Contains(output, "OK") {
		t.Errorf("something passes without a source:\n%s", output)
	}
}

func TestAChoiceIsPrintedAsLinesForTheFile(t *testing.T) {
	choice := jsonChoice{Line: "topics.packed=orders", TimeMillis: 61_500, DiskBytes: 40e6, KeptBytes: 2e6, GivesUp: "old offsets"}
	want := "\n# Beyond the records themselves, this takes 1m2s and up to 40.0MB of disk, of which 2.0MB stay.\n# Gives up old offsets.\ntopics.packed=orders"
	if got := strings.Join(choice.lines(), "\n"); got != want {
		t.Errorf("got %q", got)
	}
}
