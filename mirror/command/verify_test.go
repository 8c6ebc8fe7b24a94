package command

import (
	"os"
	"strings"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

func TestVerifyNamesTheFirstDifferenceOfEachPartition(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.CreateTopic("wide", 3)
	host := p.host()
	p.await("wide 0 0 0 0 MIRRORING", "wide 1 0 0 0 MIRRORING", "wide 2 0 0 0 MIRRORING")
	host.stop(os.Interrupt)
	for partition, first := range []int{7, 2} {
		records := mirrortest.Records(0, 10)
		p.source.Write("wide", int32(partition), records...)
		copies := mirrortest.Records(0, 10)
		for i := range copies {
			copies[i].Timestamp = records[i].Timestamp
		}
		copies[first].Headers[0].Key, copies[9].Value = hostile, []byte("secret")
		p.destination.Write("wide", int32(partition), copies...)
	}
	call := p.fails("--verify").expectEscaped().
		expectTable(verifyHead, "dr orders 0 5 0 0 VERIFIED", "dr wide 0 7 - - DIFFERENT", "dr wide 1 2 - - DIFFERENT", "dr wide 2 0 0 0 VERIFIED").
		expectNotes("wide-0: at offset 7 header 0 differs", "wide-1: at offset 2 header 0 differs", "2 of 4 partitions")
	if strings.Contains(call.stderr.String(), "offset 9") {
		t.Errorf("a later difference is named: %s", &call.stderr)
	}
}
