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
	// TLS has the copiers use it on both sides.
	TLS bool
	// SlowAnswers has them reach the destination through its slowListener.
	SlowAnswers bool
	// ReplicationTime is the round trip that is added between the destination's brokers.
	ReplicationTime time.Duration
	// Fresh starts new brokers for each run, and has no round to warm up.
	Fresh bool
	// IdleWatch, unless it is 0, is for how long a mirror of idle partitions is watched before it gets the log.
	IdleWatch time.Duration

	entrants []entrant
	targets  []target
	// charted trials are the headline.
	charted bool
	// warmUp is the same trial for the round that is not counted.
	warmUp *trial
}

// copier is a way to copy.
type copier string

const (
	byMirror      copier = "mirror"
	byLoop        copier = "loop"
	byMirrorMaker copier = "mm2"
	// byReplay has its writes ready in memory, so it shows what the destination can take.
	byReplay copier = "replay"
	// byCommand and byRelease are the kafka-mirrors command of the working tree and of releaseCommit.
	byCommand copier = "command"
	byRelease copier = "release"
)

// entrant is a copier under some conditions.
type entrant struct {
	Name   string
	Copier copier
	// Linked sends the source's traffic through a proxy that adds RoundTrip. The clock then starts at the first write.
	Linked    bool
	RoundTrip time.Duration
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
	// Watched has the process timed from outside and from its start, by the destination's ends.
	Watched bool
	// Untuned leaves the loop with franz-go's default settings.
	Untuned bool
	// Once has it run in the first round only, to save time.
	Once bool
}

// isOurs reports whether it is the mirror of the working tree.
func (e entrant) isOurs() bool { return e.Copier == byMirror || e.Copier == byCommand }

var (
	ours        = entrant{Name: "mirror", Copier: byMirror}
	loop        = entrant{Name: "loop", Copier: byLoop}
	mirrorMaker = entrant{Name: "mm2", Copier: byMirrorMaker, Once: true}
	replay      = entrant{Name: "replay", Copier: byReplay}
	stalled     = entrant{Name: "mirror, stalled", Copier: byMirror, Stall: 4 * time.Second, Once: true}
	near        = entrant{Name: "mirror, 0 ms", Copier: byMirror, Linked: true}
	far         = entrant{Name: "mirror, 100 ms", Copier: byMirror, Linked: true, RoundTrip: 100 * time.Millisecond}
	command     = entrant{Name: "command", Copier: byCommand, Watched: true}
	release     = entrant{Name: "release", Copier: byRelease, Watched: true}
	untunedLoop = entrant{Name: "loop, defaults", Copier: byLoop, Watched: true, Untuned: true}
	oursOnce    = entrant{Name: "mirror", Copier: byMirror, Once: true}
	loopOnce    = entrant{Name: "loop", Copier: byLoop, Once: true}
	among500    = entrant{Name: "mirror, 500", Copier: byMirror, Idle: 499}
	among5000   = entrant{Name: "mirror, 5,000", Copier: byMirror, Idle: 4999}
	padding     = entrant{Name: "mirror, padded", Copier: byMirror, Padded: true}
	atomicSet   = entrant{Name: "mirror, atomic", Copier: byMirror, Atomic: true}
	farPlain    = entrant{Name: "mirror, 80 ms", Copier: byMirror, Linked: true, RoundTrip: 80 * time.Millisecond}
	farAtomic   = entrant{Name: "mirror, 80 ms, atomic", Copier: byMirror, Linked: true, RoundTrip: 80 * time.Millisecond, Atomic: true}
	shortRun    = entrant{Name: "mirror, 1 run", Copier: byMirror, Times: 1, Once: true}
	longRun     = entrant{Name: "mirror, 10 runs", Copier: byMirror, Times: 10, Once: true}
)

const (
	// bufferBytes is the mirror's default budget, and what the others get too.
	bufferBytes = 128 << 20
	mostMiB     = bufferBytes>>20 + 100
)

var (
	twiceMirrorMaker = target{speed, ours, mirrorMaker, atLeast(2)}
	againstRelease   = []target{{speed, command, release, atLeast(1.7)}, {figure: afterWrite, of: release, against: command}}
)

// with gives the trial with more entrants and targets.
func (t trial) with(entrants []entrant, targets ...target) trial {
	t.entrants, t.targets = slices.Concat(t.entrants, entrants), slices.Concat(t.targets, targets)
	return t
}

// race sets the mirror against the loop and MirrorMaker 2.
func race(t trial, againstLoop bound) trial {
	return t.with([]entrant{ours, loop, mirrorMaker}, target{speed, ours, loop, againstLoop}, twiceMirrorMaker)
}

// headline is a race of all copiers. Both bounds are against the loop, and cpu is the figure that the second is for.
func headline(name string, log workload, leastSpeed bound, cpu figure, mostCPU float64) trial {
	return race(trial{Name: name, Log: log, Replicas: 1, charted: true}, leastSpeed).with([]entrant{replay, stalled},
		target{cpu, ours, loop, atMost(mostCPU)}, target{figure: cpuSeconds, of: ours, against: mirrorMaker}, target{figure: speed, of: ours, against: replay})
}

func padded(replicas int16, transactions int64) trial {
	return trial{
		Name: fmt.Sprint("transactions-", replicas), Replicas: replicas,
		Log:      workload{Partitions: 1, Records: transactions * transactionRecords, ValueBytes: 300, Transactional: true},
		entrants: []entrant{ours, replay}, targets: []target{{speed, ours, replay, atLeast(0.8)}},
	}
}

func translated(replicas int16, transactions int64) trial {
	return trial{
		Name: fmt.Sprint("translated-", replicas), Replicas: replicas, Translated: true,
		Log:      workload{Partitions: 12, Records: transactions * transactionRecords, ValueBytes: 300, Transactional: true},
		entrants: []entrant{ours, loop, mirrorMaker}, targets: []target{{speed, ours, loop, atLeast(1)}, twiceMirrorMaker},
	}
}

func orders(partitions int32, records int64, codec codec, batchBytes int32) workload {
	return workload{Partitions: partitions, Records: records, Codec: codec, ValueBytes: 1000, BatchBytes: batchBytes}
}

var largeBatches = orders(12, 8_000_000, lz4, 256<<10)

// trials begins with those that send the most requests, which warm up the brokers for the rest.
// The logs are sized for a mirror to take some 6 s on two cores, and for all copies of one to fit in 24 GiB of memory.
var trials = []trial{
	padded(1, 30_000),
	translated(1, 780_000),
	{
		Name: "filler", Replicas: 1, Log: workload{Partitions: 1, Start: 120_000_000, Records: 1, ValueBytes: 300, BatchBytes: 512},
		entrants: []entrant{ours, replay}, targets: []target{{speed, ours, replay, atLeast(0.8)}},
	},
	{
		Name: "delay", Replicas: 1, Live: true, Log: orders(12, 6*liveRate, lz4, 256<<10),
		entrants: []entrant{ours, loop}, targets: []target{{medianDelay, ours, loop, atMost(1)}, {tailDelay, ours, loop, atMost(1)}},
	},
	headline("lz4-256k", largeBatches, atLeast(3).or(target{speed, ours, replay, atLeast(0.9)}), cpuSeconds, 1./8),
	headline("zstd-16k", orders(12, 4_000_000, zstd, 16<<10), atLeast(1.5), allSeconds, 2./3),
	headline("plain-16k", orders(12, 6_000_000, plain, 16<<10), atLeast(1.4), cpuSeconds, 2./3),
	headline("one-record", workload{Partitions: 1, Records: 12_000_000, ValueBytes: 300, LaidBatch: 1}, atLeast(1.8), cpuSeconds, 1./2),
	race(trial{Name: "tls", Replicas: 1, TLS: true, Log: orders(12, 6_000_000, lz4, 256<<10)}, atLeast(2.5)),
	{Name: "distance", Replicas: 1, Log: largeBatches, entrants: []entrant{near, far}, targets: []target{{speed, far, near, atLeast(0.85)}}},
	race(trial{Name: "slow-answers", Replicas: 1, SlowAnswers: true, Log: orders(1, 3_000_000, lz4, 128<<10)}, atLeast(1.5)),
	{
		Name: "partitions", Replicas: 1, Log: orders(1, 4_000_000, lz4, 256<<10), IdleWatch: idleWatch,
		entrants: []entrant{ours, among500, among5000},
		targets: []target{
			{startSeconds, among5000, among500, atMost(10)}, {idleCPU, among5000, among500, atMost(10)}, {peakMiB, among5000, among500, atMost(10)},
			// These leave a tenth for noise.
			{goroutines, among5000, among500, atMost(1.1)}, {connections, among5000, among500, atMost(1.1)},
			{speed, among500, ours, atLeast(0.9)}, {speed, among5000, ours, atLeast(0.9)},
			{figure: idleCPU, of: among5000, bound: atMost(3)}, {figure: stateRate, of: among5000, bound: atMost(5)},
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
	padded(3, 6000).with([]entrant{command, release}, againstRelease...),
	translated(3, 300_000),
	{
		Name: "packed", Replicas: 3, Packed: true, Log: workload{Partitions: 1, Records: 2_000_000, LaidBatch: 2, Transactional: true, ValueBytes: 300},
		entrants: []entrant{ours, padding}, targets: []target{{speed, ours, padding, atLeast(50)}, {figure: exactLookups, of: ours, bound: atLeast(100)}},
	},
	race(trial{Name: "slow-replicas", Replicas: 3, ReplicationTime: 5 * time.Millisecond, Log: orders(1, 2_000_000, lz4, 128<<10)}, atLeast(1.2)),
	{
		Name: "transactions-slow", Replicas: 3, ReplicationTime: 5 * time.Millisecond, Log: padded(3, 800).Log,
		entrants: []entrant{command, release}, targets: againstRelease,
	},
	{
		// The last two entrants tell the effect of cold brokers from those of the command and of the loop's settings.
		Name: "command", Replicas: 1, Fresh: true, Log: largeBatches, entrants: []entrant{command, untunedLoop, oursOnce, loopOnce},
		targets: []target{
			{figure: speed, of: command, against: untunedLoop}, {figure: afterWrite, of: untunedLoop, against: command},
			{figure: cpuSeconds, of: command, against: untunedLoop}, {figure: brokerSeconds, of: command, against: untunedLoop},
			{figure: speed, of: oursOnce, against: loopOnce},
		},
	},
}

// profiled gives the last entrant that is a mirror at work in a child of the benchmark.
func (t trial) profiled() (_ entrant, found bool) {
	for _, e := range slices.Backward(t.entrants) {
		if e.Copier == byMirror && e.Stall == 0 && !e.Padded && e.Times == 0 {
			return e, true
		}
	}
	return entrant{}, false
}

func (t trial) scaled(size float64) trial {
	t.Log, t.IdleWatch = t.Log.scaled(size), time.Duration(float64(t.IdleWatch)*min(1, size))
	return t
}

// warmUpSize is the largest size of a preloaded log in the round that is not counted.
const warmUpSize = 0.2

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
		t.entrants = slices.DeleteFunc(slices.Clone(t.entrants), func(e entrant) bool { return !slices.Contains(copiers, string(e.Copier)) })
		if len(t.entrants) == 0 {
			return nil, fmt.Errorf("trial %s has none of the copiers %s", name, strings.Join(copiers, ","))
		}
		warmUp := t.scaled(min(size, warmUpSize))
		if t = t.scaled(size); t.Live {
			warmUp = t
		}
		t.warmUp = &warmUp
		picked = append(picked, t)
	}
	return picked, nil
}
