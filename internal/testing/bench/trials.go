package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// trial is one source log, those who copy it, and what the mirror must reach.
type trial struct {
	Name string
	Log  workload
	// Replicas is the number of destination brokers, each of which has every partition.
	Replicas int16
	// Translated and Packed put the topic in topics.translated and topics.packed.
	Translated, Packed bool
	// Live has the log written while it is copied.
	Live bool
	// Overlapping has several producers write it, in transactions that span all partitions.
	Overlapping bool

	entrants []entrant
	targets  []target
	// charted trials are the headline.
	charted bool
}

// copier is a way to copy.
type copier string

const (
	byMirror      copier = "mirror"
	byLoop        copier = "loop"
	byMirrorMaker copier = "mm2"
	// byReplay has its writes ready in memory, so it shows what the destination can take.
	byReplay copier = "replay"
)

// entrant is a copier under some conditions.
type entrant struct {
	Name   string
	Copier copier
	// Linked sends the source's traffic through a proxy that adds RoundTrip. The clock then starts at the first write.
	Linked    bool
	RoundTrip time.Duration
	// AnswerTime, unless it is 0, sends the destination's traffic through a proxy that adds that round trip.
	AnswerTime time.Duration
	// Stall is for how long the destination takes no batch at first.
	Stall time.Duration
	// Idle is the number of empty partitions that are mirrored as well.
	Idle int32
	// Padded has markers fill a history that would be packed or filled with tombstones. Only its start is copied.
	Padded bool
	// Atomic puts the topic in transactions.atomic.topics.
	Atomic bool
	// Times, unless it is 0, is how often over the log is written, as tiny transactions, for a look at the mirror's state.
	Times int64
}

var (
	ours        = entrant{Name: "mirror", Copier: byMirror}
	loop        = entrant{Name: "loop", Copier: byLoop}
	mirrorMaker = entrant{Name: "mm2", Copier: byMirrorMaker}
	replay      = entrant{Name: "replay", Copier: byReplay}
	stalled     = entrant{Name: "mirror, stalled", Copier: byMirror, Stall: 4 * time.Second}
	near        = entrant{Name: "mirror, 0 ms", Copier: byMirror, Linked: true}
	far         = entrant{Name: "mirror, 100 ms", Copier: byMirror, Linked: true, RoundTrip: 100 * time.Millisecond}
	oursSlowed  = entrant{Name: "mirror, 20 ms", Copier: byMirror, AnswerTime: 20 * time.Millisecond}
	loopSlowed  = entrant{Name: "loop, 20 ms", Copier: byLoop, AnswerTime: 20 * time.Millisecond}
	among500    = entrant{Name: "mirror, 500", Copier: byMirror, Idle: 499}
	among5000   = entrant{Name: "mirror, 5,000", Copier: byMirror, Idle: 4999}
	padding     = entrant{Name: "mirror, padded", Copier: byMirror, Padded: true}
	atomicSet   = entrant{Name: "mirror, atomic", Copier: byMirror, Atomic: true}
	farPlain    = entrant{Name: "mirror, 80 ms", Copier: byMirror, Linked: true, RoundTrip: 80 * time.Millisecond}
	farAtomic   = entrant{Name: "mirror, 80 ms, atomic", Copier: byMirror, Linked: true, RoundTrip: 80 * time.Millisecond, Atomic: true}
	shortRun    = entrant{Name: "mirror, 1 run", Copier: byMirror, Times: 1}
	longRun     = entrant{Name: "mirror, 10 runs", Copier: byMirror, Times: 10}
)

const (
	// bufferBytes is the mirror's default budget, and what the others get too.
	bufferBytes = 128 << 20
	mostMiB     = bufferBytes>>20 + 100
)

// headline is a race of all copiers. Each pair of bounds is against the loop and against MirrorMaker 2.
func headline(name string, log workload, leastSpeed, mostCPU [2]float64) trial {
	return trial{
		Name: name, Log: log, Replicas: 1, charted: true, entrants: []entrant{ours, loop, mirrorMaker, replay, stalled},
		targets: []target{
			{speed, ours, loop, atLeast(leastSpeed[0])}, {speed, ours, mirrorMaker, atLeast(leastSpeed[1])},
			{cpuSeconds, ours, loop, atMost(mostCPU[0])}, {cpuSeconds, ours, mirrorMaker, atMost(mostCPU[1])},
			{figure: speed, of: ours, against: replay},
			{figure: peakMiB, of: ours, bound: atMost(mostMiB)}, {figure: peakMiB, of: stalled, bound: atMost(mostMiB)},
		},
	}
}

func padded(replicas int16, transactions int64) trial {
	return trial{
		Name: fmt.Sprint("transactions-", replicas), Replicas: replicas,
		Log:      workload{Partitions: 1, Records: transactions * transactionRecords, ValueBytes: 300, Transactional: true},
		entrants: []entrant{ours, replay}, targets: []target{{speed, ours, replay, atLeast(0.8)}},
	}
}

func translated(replicas int16) trial {
	return trial{
		Name: fmt.Sprint("translated-", replicas), Replicas: replicas, Translated: true,
		Log:      workload{Partitions: 12, Records: 240_000 * transactionRecords, ValueBytes: 300, Transactional: true},
		entrants: []entrant{ours, loop}, targets: []target{{speed, ours, loop, atLeast(1)}},
	}
}

func orders(partitions int32, records int64, codec codec, batchBytes int32) workload {
	return workload{Partitions: partitions, Records: records, Codec: codec, ValueBytes: 1000, BatchBytes: batchBytes}
}

// trials begins with those that send the most requests, which warm up the brokers for the rest.
var trials = []trial{
	padded(1, 5000),
	translated(1),
	{
		Name: "filler", Replicas: 1, Log: workload{Partitions: 1, Start: 60_000_000, Records: 1, ValueBytes: 300, BatchBytes: 512},
		entrants: []entrant{ours, replay}, targets: []target{{speed, ours, replay, atLeast(0.8)}},
	},
	{
		Name: "delay", Replicas: 1, Live: true, Log: orders(12, 6*liveRate, lz4, 256<<10),
		entrants: []entrant{ours, loop}, targets: []target{{medianDelay, ours, loop, atMost(1)}, {tailDelay, ours, loop, atMost(1)}},
	},
	headline("lz4-256k", orders(12, 1_200_000, lz4, 256<<10), [2]float64{2.5, 5}, [2]float64{1. / 6, 1. / 14}),
	headline("zstd-16k", orders(12, 600_000, zstd, 16<<10), [2]float64{1.7, 2}, [2]float64{1. / 5, 1. / 7}),
	headline("plain-16k", orders(12, 600_000, plain, 16<<10), [2]float64{1.2, 2}, [2]float64{2. / 3, 1. / 4}),
	headline("one-record", workload{Partitions: 1, Records: 1_500_000, ValueBytes: 300, LaidBatch: 1}, [2]float64{1, 4}, [2]float64{1, 1. / 7}),
	{
		Name: "distance", Replicas: 1, Log: orders(12, 2_000_000, lz4, 256<<10),
		entrants: []entrant{near, far}, targets: []target{{speed, far, near, atLeast(0.7)}, {figure: peakMiB, of: far, bound: atMost(mostMiB)}},
	},
	{
		Name: "slow-answers", Replicas: 1, Log: orders(1, 2_000_000, lz4, 128<<10),
		entrants: []entrant{oursSlowed, loopSlowed}, targets: []target{{speed, oursSlowed, loopSlowed, atLeast(1.5)}},
	},
	{
		Name: "partitions", Replicas: 1, Log: orders(1, 1_000_000, lz4, 256<<10),
		entrants: []entrant{ours, among500, among5000},
		targets: []target{
			{startSeconds, among5000, among500, atMost(10)}, {idleCPU, among5000, among500, atMost(10)}, {peakMiB, among5000, among500, atMost(10)},
			// These leave a tenth for noise.
			{goroutines, among5000, among500, atMost(1.1)}, {connections, among5000, among500, atMost(1.1)},
			{speed, among500, ours, atLeast(0.9)}, {speed, among5000, ours, atLeast(0.9)},
			{figure: peakMiB, of: among5000, bound: atMost(mostMiB)},
		},
	},
	{
		Name: "compacted", Replicas: 1, Log: workload{Partitions: 1, Records: 20_001, Holes: 4999, LaidBatch: 1, ValueBytes: 300},
		entrants: []entrant{ours, replay},
		targets: []target{
			{speed, ours, replay, atLeast(0.8)}, {figure: extraDisk, of: ours, bound: atMost(10)}, {figure: exactLookups, of: ours, bound: atLeast(100)},
		},
	},
	{
		Name: "small-holes", Replicas: 1, Log: workload{Partitions: 1, Records: 1_000_001, Holes: 1, LaidBatch: 50, ValueBytes: 300},
		entrants: []entrant{ours, padding},
		targets:  []target{{speed, ours, padding, atLeast(20)}, {cleanSeconds, padding, ours, atLeast(20)}, {figure: exactLookups, of: ours, bound: atLeast(100)}},
	},
	{
		Name: "state", Replicas: 1, Live: true, Translated: true, Log: workload{Partitions: 1, Records: 30 * tinyRate, ValueBytes: 160, BatchBytes: 512},
		entrants: []entrant{shortRun, longRun},
		targets: []target{
			{figure: stateShare, of: longRun, bound: atMost(0.2)},
			// These leave a fifth for noise.
			{describeSeconds, longRun, shortRun, atMost(1.2)}, {stopSeconds, longRun, shortRun, atMost(1.2)},
		},
	},
	{
		Name: "atomic", Replicas: 1, Live: true, Overlapping: true, Log: workload{Partitions: 12, Records: 1_200_000, LaidBatch: 2400, ValueBytes: 300, BatchBytes: 256 << 10, Transactional: true},
		entrants: []entrant{ours, atomicSet}, targets: []target{{speed, atomicSet, ours, atLeast(0.7)}},
	},
	{
		Name: "atomic-delay", Replicas: 1, Live: true, Overlapping: true, Log: workload{Partitions: 12, Records: 7200, LaidBatch: 24, ValueBytes: 300, BatchBytes: 256 << 10, Transactional: true},
		entrants: []entrant{farPlain, farAtomic}, targets: []target{{medianDelay, farAtomic, farPlain, atMostMore(4 * 80)}, {tailDelay, farAtomic, farPlain, atMostMore(4 * 80)}},
	},
	padded(3, 2000),
	translated(3),
	{
		Name: "packed", Replicas: 3, Packed: true, Log: workload{Partitions: 1, Records: 2_000_000, LaidBatch: 2, Transactional: true, ValueBytes: 300},
		entrants: []entrant{ours, padding}, targets: []target{{speed, ours, padding, atLeast(50)}, {figure: exactLookups, of: ours, bound: atLeast(100)}},
	},
}

func trialNames() string {
	var names []string
	for _, t := range trials {
		names = append(names, t.Name)
	}
	return strings.Join(names, ",")
}

// pickTrials scales each log by size, and leaves out the entrants of other copiers.
func pickTrials(names string, copiers []string, size float64) (picked []trial, _ error) {
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(trials, func(t trial) bool { return t.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no trial %q: choose from %s", name, trialNames())
		}
		t := trials[i]
		t.Log = t.Log.scaled(size)
		t.entrants = slices.DeleteFunc(slices.Clone(t.entrants), func(e entrant) bool { return !slices.Contains(copiers, string(e.Copier)) })
		if len(t.entrants) == 0 {
			return nil, fmt.Errorf("trial %s has none of the copiers %s", name, strings.Join(copiers, ","))
		}
		picked = append(picked, t)
	}
	return picked, nil
}
