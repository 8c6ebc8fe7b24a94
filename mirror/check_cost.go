package mirror

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/internal/cluster"
	"github.com/clustermirror/clustermirror/internal/failure"
	"github.com/clustermirror/clustermirror/internal/route"
)

// What a three-broker destination took in a second, on two shared cores: see the contract benchmarks.
const (
	fillerPerSecond  = 10_000_000
	markersPerSecond = 80_000
	// gapsPerSecond is for a batch and a marker in turn, on one partition.
	gapsPerSecond = 500
	// fillerPerByte is rounded down from 1.7, with zstd.
	fillerPerByte = 1.6
)

// sumUp turns a topic's partitions into its cost and findings. It does no I/O.
func (t *topicCheck) sumUp(outlooks []logOutlook, c config) {
	var unread []logOutlook
	for _, o := range outlooks {
		switch {
		case o.err != nil:
			unread = append(unread, o)
		case o.failure != nil:
			finding := failureFinding(o.failure)
			if policy := o.divergence.PolicyUnder(c.policy); finding.Aspect == AspectDivergence && policy != "" {
				finding = warning(AspectDivergence, "%s: %s; the policy %s will reconcile that", TopicPartition{Topic: t.Topic, Partition: o.partition}, o.failure.Detail, policy)
			}
			t.find(finding)
		}
		if size := o.gaps.LargestRecord; t.maxBatchBytes > 0 && size > t.maxBatchBytes {
			t.find(problem(AspectConfig, "partition %d has a record of about %d bytes, and the destination's max.message.bytes will be %d", o.partition, size, t.maxBatchBytes))
		}
		if o.stranded.Len() > 0 {
			if t.Stranded == nil {
				t.Stranded = make(map[int32]Range)
			}
			t.Stranded[o.partition] = o.stranded
		}
		if lost := (Range{From: o.leadIn.From, To: o.leadIn.To}); o.resumed && lost.Len() > 0 {
			t.find(warning(AspectDivergence, "partition %d: the source has dropped offsets %s before they were copied", o.partition, lost))
		}
	}
	if len(unread) == 0 {
		t.price(outlooks, c.topics.PaddingBudget)
		return
	}
	// The check of rights reports a refusal.
	if first := unread[0]; errors.Is(first.err, kerr.TopicAuthorizationFailed) {
		t.refusedRead = first.err
	} else {
		t.find(unchecked(plural(len(unread), "partition"), first.err))
	}
}

func (t *topicCheck) price(outlooks []logOutlook, budget int64) {
	t.Cost = new(Cost)
	if t.Translated {
		return
	}
	var mostGaps int64
	var fastest float64
	for _, o := range outlooks {
		bounded := o.gaps.Holes
		if lead := o.leadIn.To - o.leadIn.From; o.leadIn.Kind == route.Trimmed {
			t.Cost.Filler += lead
		} else {
			t.Cost.Markers, bounded = t.Cost.Markers+lead, max(bounded, lead)
		}
		if bounded > budget && t.refusal == nil {
			t.refusal = failure.OverBudget(TopicPartition{Topic: t.Topic, Partition: o.partition}, -1, "its holes", bounded, budget)
		}
		t.Cost.Markers += o.gaps.Holes + o.gaps.Transactional
		mostGaps = max(mostGaps, o.gaps.Gaps)
		if history := o.gaps.Newest.Sub(o.gaps.Oldest); history >= time.Second && o.gaps.Transactional > 0 {
			fastest = max(fastest, float64(o.gaps.Gaps)/history.Seconds())
		}
	}
	t.Cost.Bytes = t.Cost.Markers*cluster.MarkerBytes + int64(float64(t.Cost.Filler)/fillerPerByte)
	// Partitions share their round trips, so the one with the most gaps sets the time.
	seconds := float64(t.Cost.Filler)/fillerPerSecond + float64(t.Cost.Markers)/markersPerSecond + float64(mostGaps)/gapsPerSecond
	t.Cost.Time = time.Duration(min(seconds, 1e9) * float64(time.Second))
	if t.Cost.Markers > 0 {
		t.find(warning(AspectPadding, "about %s will fill its gaps: in the history that is copied now, lookups by time land early and time retention "+
			"runs late, and segmentio/kafka-go readers get the markers as messages; topics.translated avoids that", plural(t.Cost.Markers, "marker")))
	}
	if fastest > gapsPerSecond {
		t.find(warning(AspectPadding, "one partition has averaged %.0f transactions a second, and a small cluster pads about %d: "+
			"the source may outrun the mirror, unless the topic is in topics.translated", fastest, gapsPerSecond))
	}
}
