package command

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// strand fails over with records left behind at offset 5, writes three others there, and gives the way back.
func strand(t *testing.T, records []*kgo.Record, keys ...string) pair {
	forth := newPair(t)
	forth.host().stop(os.Interrupt)
	forth.source.Write("orders", 0, records...)
	forth.done("--stop")
	forth.destination.Write("orders", 0, mirrortest.Records(100, 3)...)
	return forth.opposite(keys...)
}

func awkwardRecords() []*kgo.Record {
	at := time.UnixMilli(4102444800000)
	return []*kgo.Record{
		{Timestamp: at, Key: nil, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "\xff", Value: []byte{}}}},
		{Timestamp: at, Key: []byte("\xff\n"), Value: nil},
	}
}

const awkwardExport = `{"topic":"orders","partition":0,"offset":5,"timestamp":4102444800000,"key":null,"value":"",` +
	`"headers":[{"key":"null","value":null},{"key":"` + "\uFFFD" + `","keyBytes":"/w==","value":""}]}
{"topic":"orders","partition":0,"offset":6,"timestamp":4102444800000,"key":"/wo=","value":null,"headers":[]}
`

// expectOnlyFile also finds a draft that was left behind.
func expectOnlyFile(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil || strings.ReplaceAll(string(got), `\ufffd`, "\uFFFD") != want {
		t.Errorf("the file holds\n%s(%v), want\n%s", got, err, want)
	}
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("its folder holds %v (%v)", entries, err)
	}
}

func TestFailbackWithAppend(t *testing.T) {
	t.Parallel()
	back := strand(t, awkwardRecords())
	back.start("--run")
	back.await("FAILED")
	back.done("--describe", "--failed").expectNotes("2 stranded records in offsets 5-6")

	file := filepath.Join(t.TempDir(), "stranded.jsonl")
	back.done("--export-stranded", file).expectTable("TOPIC PARTITION RECORDS", "orders 0 2")
	expectOnlyFile(t, file, awkwardExport)
	back.fails("--export-stranded", file, "--topics", "other").expectNotes("nothing was written", "unknown topic")
	expectOnlyFile(t, file, awkwardExport)

	back.fails("--promote").expectNotes("FAILED")
	back.fails("--recover").expectTable().expectNotes("logs diverged", "--policy")
	back.done("--recover", "--policy", "append", "--dry-run").expectTable(changeHead, "dr orders FAILED MIRRORING").expectNotes(dryRun)
	back.expectOperations("create")
	back.done("--recover", "--policy", "append").expectTable(changeHead, "dr orders FAILED MIRRORING")
	back.await("orders 0 8 10 0 MIRRORING")
	back.done("--verify").expectNotes("2 stranded")
	back.done("--describe").expectNotes("orders-0: only the destination has offsets [5-6]")
	back.done("--export-stranded", file, "--json").expectTable(`[{"topic":"orders","partition":0,"records":2}]`)

	back.done("--translate", "--partition", "0", "--offset", "6").expectTable(translateHead, "orders 0 6 8 EXACT")

	// Once retention has taken a record, the first export is its only copy.
	back.destination.Trim("orders", 0, 6)
	back.fails("--export-stranded", file).expectNotes("lacks 1 of the lines")
	expectOnlyFile(t, file, awkwardExport)
}

func TestFailbackWithRebuild(t *testing.T) {
	t.Parallel()
	back := strand(t, awkwardRecords())
	back.start("--run")
	back.await("FAILED")
	back.done("--recover", "--policy", "rebuild")
	back.await("orders 0 8 8 0 MIRRORING")
	back.done("--verify")
	file := filepath.Join(t.TempDir(), "stranded.jsonl")
	back.done("--export-stranded", file)
	expectOnlyFile(t, file, awkwardExport)
}

func TestTranslate(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.source.CreateTopic("other", 1)
	host := p.host()
	p.await("other 0 0 0 0 MIRRORING")
	host.stop(os.Interrupt)
	feed := func(input string, args ...string) *process {
		process := p.prepare(append([]string{"--translate"}, args...)...)
		process.Stdin = strings.NewReader(input)
		mirrortest.Must(t, "starting the command", process.Start())
		return process
	}

	p.done("--translate", "--topics", "orders", "--partition", "0", "--offset", "3", "--json").
		expectTable(`[{"topic":"orders","partition":0,"sourceOffset":3,"destinationOffset":3,"result":"EXACT","errorMessage":""}]`)
	p.start("--translate", "--partition", "0", "--offset", "3").wait(exitUsage).expectNotes("name one topic")
	p.fails("--translate", "--topics", "none", "--partition", "0", "--offset", "3").expectNotes("unknown topic")

	feed("orders 0 2\r\n\nother,0,0\norders:0:9").wait(exitDone).expectTable(translateHead, "orders 0 2 2 EXACT", "other 0 0 0 EXACT", "orders 0 9 5 NOT_COPIED")
	feed("0 4\nother 0 0\n", "--topics", "orders").wait(exitDone).expectTable(translateHead, "orders 0 4 4 EXACT")
	feed("orders 7 1\norders 0 1\n").wait(exitFailed).expectTable(translateHead, "orders 7 1 - UNKNOWN", "orders 0 1 1 EXACT").expectNotes("orders-7")
	feed("orders 0 1\norders 0 -1\n").wait(exitUsage).expectTable().expectNotes("line 2")
}

func TestExportOfNothing(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.done("--create")
	file := filepath.Join(t.TempDir(), "stranded.jsonl")
	p.done("--export-stranded", file).expectNotes("No stranded records")
	expectOnlyFile(t, file, "")
	p.start("--export-stranded", t.TempDir()).wait(exitUsage).expectNotes("not a regular file")
}

func TestHalfAnExportReplacesNothing(t *testing.T) {
	file := writeFile(t, "first\n")
	err := replaceFile(file, func(draft io.Writer) error {
		_, _ = io.WriteString(draft, strings.Repeat("first\n", 10000))
		return io.ErrUnexpectedEOF
	})
	if err == nil {
		t.Error("the failure was not passed on")
	}
	expectOnlyFile(t, file, "first\n")
}
