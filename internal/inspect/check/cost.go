package check

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/inspect/sample"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// These rates were measured on a three-broker destination with two shared cores, by the benchmarks in internal/testing/contract.
const (
	fillerPerSecond  = 10_000_000
	markersPerSecond = 80_000
	// gapsPerSecond is for a batch and a marker in turn, on one partition.
	gapsPerSecond = 500
	// tombstonesPerSecond includes the cleaner's two passes over them, and each takes tombstoneBytes with a short key.
	tombstonesPerSecond = 1_500_000
	tombstoneBytes      = 0.8
	// fillerPerByte is how many filler records fit in a byte of disk with zstd, rounded down from 1.7.
	fillerPerByte = 1.6
)

// A cost above either of these gets a warning.
const (
	longTime        = 10 * time.Minute
	manyMarkerBytes = 1e9
)

// sumUp turns a topic's partitions into its cost and findings. It does no I/O.
func (t *Topic) sumUp(forecasts []forecast, policy lifecycle.Policy, paddingBudget int64) {
	var unread []forecast
	for _, o := range forecasts {
		switch {
		case t.compacted && errors.Is(o.err, sample.ErrNothingServed):
			// A compacted topic cannot be tiered, so the empty reply is no slow read. The samples before it still count.
			t.find(warning(AspectPadding, "partition %d: the source serves nothing near the end of the log, as when compaction has removed its last records: "+
				"the copy will wait there, with its lag unknown, until the next record is written", o.partition))
		case errors.Is(o.err, cluster.ErrReplyTooLarge):
			t.find(problem(AspectConfig, "partition %d has a batch that is larger than the largest reply that the mirror reads, 128 MiB unless kgo.BrokerMaxReadBytes says otherwise: "+
				"no setting of a broker helps, and the partition waits until the source's retention has passed it", o.partition))
		case o.err != nil:
			unread = append(unread, o)
		case o.failure != nil:
			finding := failureFinding(o.failure)
			if policy := o.divergence.PolicyUnder(policy); finding.Aspect == AspectDivergence && policy != "" {
				finding = warning(AspectDivergence, "%s: %s; the policy %s will reconcile that", t.partition(o.partition), o.failure.Detail, policy)
			}
			t.find(finding)
		}
		if o.stranded.Len() > 0 {
			if t.Stranded == nil {
				t.Stranded = make(map[int32]lifecycle.Range)
			}
			t.Stranded[o.partition] = o.stranded
		}
		if lost := (lifecycle.Range{From: o.leadIn.From, To: o.leadIn.To}); o.resumed && lost.Len() > 0 {
			t.find(warning(AspectDivergence, "partition %d: the source has dropped offsets %s before they were copied", o.partition, lost))
		}
	}
	if len(unread) == 0 {
		t.price(forecasts, paddingBudget)
		return
	}
	// checkRights reports a refused read, and can name the missing right.
	if first := unread[0]; errors.Is(first.err, kerr.TopicAuthorizationFailed) {
		t.refusedRead = first.err
	} else {
		t.find(unchecked(plural(len(unread), "partition"), first.err))
	}
}

// price estimates the filler and the markers that identical offsets will take, and warns of a high cost.
func (t *Topic) price(forecasts []forecast, budget int64) {
	t.Cost, t.forecasts = new(Cost), forecasts
	if t.Translated {
		return
	}
	for _, o := range forecasts {
		// The padding budget bounds holes and a padded lead-in, and not the markers of transactions.
		var bounded int64
		if o.mode == padded {
			bounded = o.gaps.Holes
		}
		if o.leadIn.Kind != route.Trimmed && o.mode == padded {
			bounded = max(bounded, o.leadIn.To-o.leadIn.From)
		}
		if bounded > budget && t.refusal == nil {
			t.refusal = failure.OverBudget(t.partition(o.partition), -1, "its holes", bounded, budget)
		}
	}
	*t.Cost = costOf(forecasts)
	if t.Cost.large() {
		t.find(warning(AspectPadding, "identical offsets will take %s, and a partition's first record is copied only after its filler: "+
			"topics.translated does without both and gives up identical offsets, and topics.packed needs no markers for the history; or leave the topic out with topics.exclude", t.Cost.words()))
	}
	if t.Cost.Tombstones > 0 {
		t.find(warning(AspectPadding, "about %s will fill its gaps until the destination's cleaner has removed them: they take up to %.1f MB of each replica's disk, "+
			"%.1f MB stay, and the topic gets no groups or read grants before it is clean", plural(t.Cost.Tombstones, "tombstone"), float64(t.Cost.Bytes)/1e6, float64(t.Cost.Kept)/1e6))
	}
	if t.Cost.Markers > 0 && slices.ContainsFunc(forecasts, func(o forecast) bool { return o.mode == padded }) {
		t.find(warning(AspectPadding, "about %s will fill its gaps: in the history that is copied now, a lookup by time lands at the first marker, which replays "+
			"nearly everything, time retention runs late, and segmentio/kafka-go readers get the markers as messages; topics.packed and topics.translated avoid that", plural(t.Cost.Markers, "marker")))
	}
	if live, past := fastestRates(forecasts); live > gapsPerSecond {
		t.find(warning(AspectPadding, "one partition takes %.0f transactions a second at present, and a small cluster pads about %d: "+
			"padding will not keep up, unless the destination is faster or the topic is in topics.translated", live, gapsPerSecond))
	} else if past > gapsPerSecond {
		t.find(warning(AspectPadding, "one partition has averaged %.0f transactions a second, and a small cluster pads about %d: "+
			"the source may outrun the mirror, unless the topic is in topics.translated", past, gapsPerSecond))
	}
}

// fastestRates gives the most transactions a second in any partition: as the check has watched them, and over the history.
func fastestRates(forecasts []forecast) (live, past float64) {
	for _, o := range forecasts {
		if history := o.gaps.Newest.Sub(o.gaps.Oldest); history >= time.Second && o.gaps.Transactional > 0 {
			past = max(past, float64(o.gaps.Gaps)/history.Seconds())
		}
		live = max(live, o.liveGapsPerSecond)
	}
	return live, past
}

// costOf adds up what the partitions' present records will take.
func costOf(forecasts []forecast) (cost Cost) {
	var mostGaps, tombstonesAtOnce int64
	for _, o := range forecasts {
		lead, gaps := o.leadIn.To-o.leadIn.From, o.gaps.Holes+o.gaps.Transactional
		if o.leadIn.Kind == route.Trimmed {
			cost.Filler = addCapped(cost.Filler, lead)
		} else {
			gaps = addCapped(gaps, lead)
		}
		switch o.mode {
		case packed:
			// The estimate errs low by about a hundredth, which takes markers at the horizon.
			cost.Filler, cost.Markers = addCapped(cost.Filler, gaps), addCapped(cost.Markers, gaps/100)
		case tombstoned:
			cost.Tombstones, tombstonesAtOnce = addCapped(cost.Tombstones, gaps), tombstonesAtOnce+min(gaps, sample.TombstoneStride)
		default:
			cost.Markers, mostGaps = addCapped(cost.Markers, gaps), max(mostGaps, o.gaps.Gaps)
		}
	}
	cost.Kept = cost.markerBytes()
	cost.Bytes = addCapped(addCapped(cost.Kept, cost.fillerBytes()), int64(float64(tombstonesAtOnce)*tombstoneBytes))
	// Partitions share their round trips, so the one with the most gaps sets the time.
	cost.Time = cost.timeWith(mostGaps)
	return cost
}

// totalCostFindings warns of many topics whose costs are large only together.
func totalCostFindings(topics []*Topic) []Finding {
	var total Cost
	count := 0
	for _, t := range topics {
		if cost := t.Cost; cost != nil && cost.Bytes > 0 && !cost.large() {
			total, count = total.plus(*cost), count+1
		}
	}
	// Topics share their round trips, so only the volume adds up.
	total.Time = total.timeWith(0)
	if !total.large() {
		return nil
	}
	return []Finding{warning(AspectPadding, "identical offsets for %s, of which none costs much alone, will take %s: "+
		"topics.translated does without that, and gives up identical offsets", plural(count, "topic"), total.words())}
}

func (t *Topic) needsFiller() bool  { return t.Cost != nil && t.Cost.Filler > 0 }
func (t *Topic) needsMarkers() bool { return t.Cost != nil && t.Cost.Markers > 0 }

// plus adds the volumes. Topics share their round trips, so the time is at least the longer one.
func (c Cost) plus(other Cost) Cost {
	sum := Cost{
		Filler: addCapped(c.Filler, other.Filler), Markers: addCapped(c.Markers, other.Markers), Tombstones: addCapped(c.Tombstones, other.Tombstones),
		Bytes: addCapped(c.Bytes, other.Bytes), Kept: addCapped(c.Kept, other.Kept),
	}
	sum.Time = max(c.Time, other.Time, sum.timeWith(0))
	return sum
}

func (c Cost) timeWith(gaps int64) time.Duration {
	seconds := float64(c.Filler)/fillerPerSecond + float64(c.Tombstones)/tombstonesPerSecond + float64(c.Markers)/markersPerSecond + float64(gaps)/gapsPerSecond
	return time.Duration(min(seconds, 1e9) * float64(time.Second))
}

func (c Cost) markerBytes() int64 {
	return min(c.Markers, math.MaxInt64/cluster.MarkerBytes) * cluster.MarkerBytes
}

func (c Cost) fillerBytes() int64 { return int64(float64(c.Filler) / fillerPerByte) }

func (c Cost) large() bool { return c.Time >= longTime || c.markerBytes() >= manyMarkerBytes }

func (c Cost) words() string {
	words := fmt.Sprintf("about %.0f minutes", c.Time.Minutes())
	if c.Time >= 2*time.Hour {
		words = fmt.Sprintf("about %.0f hours", c.Time.Hours())
	}
	words += " on a small cluster"
	if c.Filler > 0 {
		words += fmt.Sprintf(", %d filler records that write %s to each replica's disk and are deleted again", c.Filler, size(c.fillerBytes()))
	}
	if c.Tombstones > 0 {
		words += fmt.Sprintf(", %s that the destination's cleaner removes again", plural(c.Tombstones, "tombstone"))
	}
	if c.Markers > 0 {
		words += fmt.Sprintf(", %s that keep %s of each replica's disk", plural(c.Markers, "marker"), size(c.markerBytes()))
	}
	return words
}

func size(bytes int64) string {
	if bytes < 1e8 {
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%.1f GB", float64(bytes)/1e9)
}

// addCapped adds without overflow: a log can start at any offset, so the sum of two counts can exceed an int64.
func addCapped(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
