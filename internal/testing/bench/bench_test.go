package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"hash/maphash"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/kafka/batch"
)

func TestRecordsAreJSONOfTheStatedSize(t *testing.T) {
	random := newRandom()
	for _, trial := range trials {
		for range 1000 {
			if value := order(random, trial.Log.ValueBytes); len(value) != trial.Log.ValueBytes || !json.Valid(value) {
				t.Fatalf("%s has a value of %d bytes: %s", trial.Name, len(value), value)
			}
		}
	}
}

func TestReportJudgesPairedRounds(t *testing.T) {
	either := atLeast(3).or(target{speed, ours, replay, atLeast(0.9)})
	r := result{trial: headline("test", workload{}, either, cpuSeconds, 1./8), volume: volume{plainBytes: 1e9, storedBytes: 4e9}, samples: map[entrant][]sample{
		ours: {
			{speed: 10, cpuSeconds: 3, seconds: 6, fromStart: 7, peakMiB: 50}, {speed: 90, cpuSeconds: 1, seconds: 4, peakMiB: 300},
			{speed: 18, cpuSeconds: 4, seconds: 6, peakMiB: 60},
		},
		loop:   {{speed: 5, cpuSeconds: 10, fromStart: 14}, {speed: 6, cpuSeconds: 10}, {speed: 9, cpuSeconds: 10}},
		replay: {{speed: 10, seconds: 1}},
	}}
	report := r.String()
	for _, want := range []string{
		"records/s of mirror over loop: 2 (2-15), at least 3; or records/s of mirror over replay: 1, at least 0.9: met\n",
		"CPU s of mirror over loop: 0.3 (0.1-0.4), at most 0.125: MISSED\n",
		"from start s of loop over mirror: 2\n",
		"peak MiB of mirror: 60 (50-300), at most 228: MISSED\n",
		"TOO SHORT: a run of mirror took 4 s",
		"replay sent the first 50% of the log",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:%s", want, report)
		}
	}
	if strings.Contains(report, "over mm2") {
		t.Errorf("the report judges a copier that did not run:%s", report)
	}
	var drawn struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(chart([]result{r})), &drawn); err != nil || !strings.HasSuffix(strings.Join(drawn.Texts, " "), "better) 3 10") {
		t.Errorf("the chart says %q, with error %v", drawn.Texts, err)
	}
}

func TestAPostponedBatchIsWholeAndLater(t *testing.T) {
	var builder batch.Builder
	builder.Add(1000, batch.AppendBody(nil, nil, []byte("a")))
	b := builder.Finish(nil, batch.None)
	postpone(b, time.Second)
	builder.Reset()
	builder.Add(2000, batch.AppendBody(nil, nil, []byte("a")))
	if want := builder.Finish(nil, batch.None); !bytes.Equal(b, want) {
		t.Errorf("got %x, want %x", b, want)
	}
}

func TestALongLogHasWholeLaps(t *testing.T) {
	for _, size := range []float64{0.001, 0.013, 0.2, 1, 1.7} {
		if records := largeBatches.scaled(size).Records; records%12 != 0 || records > lapRecords && records%lapRecords != 0 {
			t.Errorf("size %v gives %d records", size, records)
		}
	}
}

func TestADigestSeesEveryField(t *testing.T) {
	seen := make(map[uint64]bool)
	for i, r := range []kgo.Record{
		{}, {Key: []byte("a")}, {Value: []byte("a")}, {Timestamp: time.UnixMilli(1)},
		{Headers: []kgo.RecordHeader{{Key: "a"}}}, {Headers: []kgo.RecordHeader{{Value: []byte("a")}}},
	} {
		var h maphash.Hash
		h.SetSeed(digestSeed)
		if addRecord(&h, &r); seen[h.Sum64()] {
			t.Errorf("record %d hashes like an earlier one", i)
		}
		seen[h.Sum64()] = true
	}
	original, shifted := digest{[]uint64{1}, []uint64{2}}, digest{[]uint64{1}, []uint64{3}}
	if original.check(shifted, false) != nil || original.check(shifted, true) == nil || original.check(digest{}, false) == nil {
		t.Error("only offsets may differ, and only where that is allowed")
	}
}

func TestALargerSetOfIdleTopicsHoldsASmallerOne(t *testing.T) {
	few, many := idleTopics(among500.Idle), idleTopics(among5000.Idle)
	var partitions int32
	for name, count := range many {
		if partitions += count; few[name] != 0 && few[name] != count {
			t.Errorf("%s has %d and %d partitions", name, few[name], count)
		}
	}
	if partitions != among5000.Idle {
		t.Errorf("there are %d partitions", partitions)
	}
}
