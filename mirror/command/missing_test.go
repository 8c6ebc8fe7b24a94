package command

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestACopyThatLacksRecordsPassesNothing(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.host()

	p.destination.Trim("orders", 0, 3)

	p.fails("--verify").expectOutput("UNVERIFIED").expectNotes("has dropped records within offsets 0-2")
	p.fails("--promote").expectNotes("offsets 0-2 of partition 0", "--accept-loss")
	mirrortest.Eventually(t, "the description to name the range", func() error {
		if row := p.done("--describe", "--json").rows()[0]; fmt.Sprint(row["missing"]) != "map[from:0 to:3]" {
			return fmt.Errorf("it is %v", row)
		}
		return nil
	})
	p.done("--describe").expectNotes("WARNING: orders: the destination has dropped records that the source keeps: offsets 0-2")
	p.done("--promote", "--accept-loss", "--quiet-period", "1ms").expectOutput("INCOMPLETE: orders: the destination has dropped", "applications may write to orders")
}

func TestDeleteTakesStoppedTopicsOut(t *testing.T) {
	t.Parallel()
	p := newPair(t, "deleted.topics.policy=Halt")
	p.source.CreateTopic("kept", 1)
	p.host()
	p.fails("--delete", "--topics", "orders").expectNotes("stop it first")
	p.done("--stop", "--topics", "orders")

	p.done("--delete", "--topics", "orders").expectNotes("is without orders")

	if table := p.describe(); strings.Contains(table, "orders") || !strings.Contains(table, "kept") || p.destination.Ends("orders")[0] != 5 {
		t.Errorf("the mirror has %s", table)
	}
	if table := p.done("--check").table(); strings.Contains(table, "orders") {
		t.Errorf("the check covers a topic that was taken out: %s", table)
	}
}
