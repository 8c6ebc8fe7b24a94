package compare

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

var (
	longAgo = time.UnixMilli(1000)
	lately  = time.UnixMilli(9000)
)

// memoryLog may hold records beyond its side's extent, as a live log does.
type memoryLog struct {
	records []*kgo.Record
	start   int64
}

func (l memoryLog) Read(offsets lifecycle.Range) Reader {
	l.records = slices.DeleteFunc(slices.Clone(l.records), func(r *kgo.Record) bool { return !offsets.Contains(r.Offset) })
	return &l
}

func (memoryLog) End(context.Context) (int64, error) { return 1 << 40, nil }
func (l memoryLog) Start() int64                     { return l.start }
func (memoryLog) Close()                             {}

func (l *memoryLog) Next(context.Context) (record *kgo.Record, _ error) {
	if len(l.records) > 0 {
		record, l.records = l.records[0], l.records[1:]
	}
	return record, nil
}

// logOf takes one word an offset: a key, "-" for a gap, "key!" for a fresh tombstone and "key~" for
// an expired one. "[" and "]" mark the start and the end, and "<" a start that moved during the read.
func logOf(script string) Side {
	var log memoryLog
	extent, offset := Extent{End: -1}, int64(0)
	for word := range strings.FieldsSeq(script) {
		switch word {
		case "[":
			extent.Start = offset
		case "<":
			log.start = offset
		case "]":
			extent.End = offset
		case "-":
			offset++
		default:
			record := &kgo.Record{Offset: offset, Key: []byte(strings.TrimRight(word, "!~")), Timestamp: lately}
			if strings.HasSuffix(word, "~") {
				record.Timestamp = longAgo
			} else if !strings.HasSuffix(word, "!") {
				record.Value = []byte("value")
			}
			log.records = append(log.records, record)
			offset++
		}
	}
	if extent.End < 0 {
		extent.End = offset
	}
	extent.Readable = extent.End
	return Side{Log: log, Extent: extent}
}

func summary(r Result) string {
	if d := r.Difference; d != nil {
		return fmt.Sprintf("differs at %d/%d", d.SourceOffset, d.DestinationOffset)
	}
	text := fmt.Sprintf("equal %d", r.Compared)
	for i, count := range []int64{r.NotCompared.Trimmed, r.NotCompared.Lost, r.NotCompared.Compacted, r.NotCompared.Unmapped, r.Lag} {
		if count != 0 {
			text += fmt.Sprintf(", %s %d", []string{"trimmed", "lost", "compacted", "unmapped", "lag"}[i], count)
		}
	}
	return text
}

func TestRun(t *testing.T) {
	compacted := Job{Compacted: true, TombstonesExpire: longAgo}
	translated := Job{Translated: true, Map: offsetmap.Map{{Source: 3, Destination: 1}}}
	thinned := Job{Translated: true, Map: offsetmap.Map{{Thinned: true}, {Source: 6, Destination: 3}}}
	both := thinned
	both.Compacted = true
	for name, test := range map[string]struct {
		job                       Job
		source, destination, want string
	}{
		"empty":                    {Job{}, "", "", "equal 0"},
		"identical with gaps":      {Job{}, "a - b - -", "a - b - -", "equal 2"},
		"behind":                   {Job{}, "a b c", "a", "equal 1, lag 2"},
		"behind by padding":        {Job{}, "a -", "a", "equal 1, lag 1"},
		"live":                     {Job{}, "a b c", "a ] b", "equal 1, lag 2"},
		"first of two differences": {Job{}, "a b c", "a x y", "differs at 1/1"},
		"record missing":           {Job{}, "a b c", "a - c", "differs at 1/1"},
		"last record missing":      {Job{}, "a b", "a -", "differs at 1/1"},
		"aborted record copied":    {Job{}, "a - c", "a b c", "differs at 1/1"},
		"surplus record":           {Job{}, "a", "a b", "differs at 1/1"},
		"surplus marker":           {Job{}, "a", "a -", "differs at 1/1"},
		"source trimmed":           {Job{}, "- - [ c", "a b c", "equal 1, trimmed 2"},
		"destination trimmed":      {Job{}, "a b c", "- [ b c", "equal 2, trimmed 1"},
		"source past the copy":     {Job{}, "- - - [ d", "a", "equal 0, trimmed 1, lag 3"},
		"trimmed while reading":    {Job{}, "a - < c", "a b c", "equal 2, trimmed 1"},
		"lost":                     {Job{Lost: []lifecycle.Range{{From: 1, To: 3}}}, "- - - [ d", "a - - d", "equal 1, trimmed 1, lost 2"},
		"lost and back":            {Job{Lost: []lifecycle.Range{{From: 1, To: 2}}}, "a b c", "a - c", "equal 2, lost 1"},

		"superseded but not compacted":   {Job{}, "a a", "- a", "differs at 0/0"},
		"source cleaned":                 {compacted, "- b a", "a b a", "equal 2, compacted 1"},
		"destination cleaned":            {compacted, "a a a", "- - a", "equal 1, compacted 2"},
		"cleaned for an uncopied record": {compacted, "- b a", "a b", "equal 1, compacted 1, lag 1"},
		"cleaned since the end was read": {compacted, "a b a", "- b ] a", "equal 1, compacted 1, lag 1"},
		"uncopied record is no excuse":   {compacted, "a b a", "- b", "differs at 0/0"},
		"whole key missing":              {compacted, "a b a", "- b -", "differs at 0/0"},
		"expired tombstone":              {compacted, "a a~ b", "- - b", "equal 1, compacted 2"},
		"fresh tombstone missing":        {compacted, "b a!", "b -", "differs at 1/1"},
		"tombstone missed":               {compacted, "- - b", "a - b", "differs at 0/0"},
		"tombstone gone, value kept":     {compacted, "- a~ b", "a - b", "differs at 1/1"},
		"explained beyond a difference":  {compacted, "a b a", "- x a", "differs at 1/1"},

		"translated":              {translated, "a - - b c -", "a b c", "equal 3"},
		"translated and behind":   {translated, "a - - b - c", "a b", "equal 2, lag 1"},
		"translated and wrong":    {translated, "a - - b c", "a b x", "differs at 4/2"},
		"record in a skipped gap": {translated, "a x - b", "a b", "differs at 1/1"},
		"stranded":                {Job{Map: offsetmap.Map{{Source: 1, Destination: 2}}}, "a b", "a x b", "differs at 1/1"},
		"thinned":                 {thinned, "a - b - c - d", "a b c d", "equal 4"},
		"thinned from a gap on":   {thinned, "- a - b - c d", "a b c d", "equal 4"},
		"thinned and wrong":       {thinned, "a - b - c - d", "a x c d", "differs at 2/1"},
		"thinned and trimmed":     {thinned, "a - b - c - d", "- [ b c d", "equal 3, unmapped 1"},

		"thinned, source cleaned":      {both, "- - b - a - d", "a b a d", "equal 3, compacted 1"},
		"thinned, destination cleaned": {both, "a - b - a - d", "- b a d", "equal 3, compacted 1"},
		"thinned, key missing":         {both, "a - b - c - d", "a - c d", "differs at 2/0"},
		"thinned, key altered":         {both, "a - b - c - d", "a b! c d", "differs at 0/1"},
	} {
		t.Run(name, func(t *testing.T) {
			test.job.Source, test.job.Destination = logOf(test.source), logOf(test.destination)
			result, err := test.job.Run(t.Context())
			if got := summary(result); err != nil || got != test.want {
				t.Errorf("got %q, %v; want %q", got, err, test.want)
			}
		})
	}
}

func TestMoreSuspectsThanFitInMemory(t *testing.T) {
	var keys []string
	for i := range 300 {
		keys = append(keys, strconv.Itoa(i))
	}
	job := Job{Compacted: true, suspectLimit: 8, Source: logOf(strings.Repeat("- ", 300) + strings.Join(keys, " "))}
	older := slices.Clone(keys)
	for _, want := range []string{"equal 300, compacted 300", "differs at 120/120"} {
		job.Destination = logOf(strings.Join(slices.Concat(older, keys), " "))
		if result, err := job.Run(t.Context()); err != nil || summary(result) != want {
			t.Errorf("got %q, %v; want %q", summary(result), err, want)
		}
		older[120], older[121], older[250] = "x", "y", "z"
	}
}

func TestDisagreement(t *testing.T) {
	record := func() *kgo.Record {
		return &kgo.Record{Key: []byte{}, Value: []byte("secret"), Timestamp: lately, Headers: []kgo.RecordHeader{{Key: "h"}}}
	}
	for want, change := range map[string]func(*kgo.Record){
		"": func(r *kgo.Record) { r.ProducerID = 7 },
		"the key differs (0 bytes on the source, null on the destination)":      func(r *kgo.Record) { r.Key = nil },
		"the value differs (6 bytes on both sides)":                             func(r *kgo.Record) { r.Value = []byte("Secret") },
		"the timestamp differs (9000 on the source, 1000 on the destination)":   func(r *kgo.Record) { r.Timestamp = longAgo },
		"the number of headers differs (1 on the source, 0 on the destination)": func(r *kgo.Record) { r.Headers = nil },
		"header 0 differs": func(r *kgo.Record) { r.Headers[0].Value = []byte{} },
	} {
		changed := record()
		change(changed)
		if got := disagreement(record(), changed); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
