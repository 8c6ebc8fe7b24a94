package measures

import (
	"cmp"
	"strconv"
	"time"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/mirror"
)

type scrape struct {
	send         func(measure *Measure, value float64, labels ...string)
	perPartition bool
}

func one(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

// Collect sends the present samples, with their labels' values in the measure's order. It does no I/O.
func Collect(m *mirror.Mirror, perPartition bool, send func(measure *Measure, value float64, labels ...string)) {
	s, status, totals := scrape{send, perPartition}, m.Status(), m.Totals()
	s.send(ready, one(m.Ready() == nil))
	for _, route := range []fetch.Route{fetch.PassThrough, fetch.Merge, fetch.Reencode, fetch.Filler, fetch.Padding} {
		s.send(writtenRecords, float64(totals.Written[route].Records), string(route))
		s.send(writtenBytes, float64(totals.Written[route].Bytes), string(route))
	}
	s.send(copyErrors, float64(totals.CopyErrors))
	s.send(dropped, float64(totals.DroppedEvents))
	// Until this host has read the mirror's state, the gauges below would be zeros that pass for "all is well".
	if status.At.IsZero() {
		return
	}
	s.send(hosts, float64(status.Hosts))
	s.collectStanding(status)
	s.collectRecovery(status)
	if perPartition {
		s.collectPartitions(status.Partitions)
		s.collectTopics(totals.Topics)
	}
	for _, protection := range []mirror.Protection{mirror.Enforced, mirror.Detected} {
		s.send(readOnly, count(status.Topics, func(t mirror.TopicStatus) bool { return t.ReadOnly == protection }), string(protection))
	}
	for _, sync := range status.Syncs {
		if !sync.LastSuccess.IsZero() {
			s.send(syncAge, time.Since(sync.LastSuccess).Seconds(), string(sync.Kind))
		}
		s.send(syncFailing, one(sync.LastErrorAt.After(sync.LastSuccess)), string(sync.Kind))
		s.send(syncSkipped, float64(len(sync.Skipped)+sync.MoreSkipped), string(sync.Kind))
		s.send(syncErrors, float64(totals.SyncErrors[sync.Kind]), string(sync.Kind))
	}
}

func count[T any](items []T, is func(T) bool) (n float64) {
	for _, item := range items {
		n += one(is(item))
	}
	return n
}

func (s scrape) collectStanding(status mirror.Status) {
	standing := status.Standing()
	for _, state := range []mirror.State{mirror.LogAlignment, mirror.Mirroring, mirror.ULERecovery, mirror.Failed, mirror.Pausing, mirror.Paused, mirror.Stopping, mirror.Stopped} {
		s.send(byState, float64(standing.States[state]), string(state))
	}
	for _, by := range []mirror.Bottleneck{
		mirror.BySource, mirror.ByOpenTransaction, mirror.ByRateLimit, mirror.ByDestination, mirror.ByPadding, mirror.ByFiller,
		mirror.BySourceQuota, mirror.ByDestinationQuota,
	} {
		s.send(heldBack, count(status.Partitions, func(p mirror.PartitionStatus) bool { return p.HeldBackBy == by }), string(by))
	}
	s.send(shifted, count(status.Partitions, func(p mirror.PartitionStatus) bool { return !p.OffsetsIdentical }))
	s.send(lost, float64(standing.Lost))
	s.send(missing, float64(standing.Missing))
	s.send(unknownLag, float64(standing.Unknown))
	if offsets := float64(standing.Lag); lagIsShown(offsets, standing) {
		s.send(lag, offsets)
	}
	if seconds := standing.LagTime.Seconds(); lagIsShown(seconds, standing) {
		s.send(lagTime, seconds)
	}
}

func (s scrape) collectRecovery(status mirror.Status) {
	seconds := func(at time.Time) float64 { return float64(at.UnixMilli()) / 1000 }
	var earliest time.Time
	var without float64
	for _, topic := range status.Topics {
		at, stopped := topic.RecoveryPoint.At, topic.ReadOnly == ""
		if s.perPartition && !at.IsZero() {
			s.send(topicRecoveryPoint, seconds(at), topic.Topic)
		}
		if without += one(at.IsZero() && !stopped); !at.IsZero() && !stopped && (earliest.IsZero() || at.Before(earliest)) {
			earliest = at
		}
	}
	s.send(unrecovered, without)
	// A new topic takes the mirror's recovery point away, and must not silence the alert on the others.
	if at := cmp.Or(status.RecoveryPoint.At, earliest); !at.IsZero() {
		s.send(recoveryPoint, seconds(at))
	}
	if set := status.Transactions; set.Whole || set.Reason != "" {
		s.send(whole, one(set.Whole))
	}
}

// lagIsShown decides whether to export a lag that was summed over only the partitions whose lag is known. A lag above 0
// is a lower bound, on which an alert can fire. A lag of 0 reads as "caught up", so it is shown only if no partition's lag
// is unknown, apart from FAILED ones, which can last for weeks and have their own alert.
func lagIsShown(figure float64, standing mirror.Standing) bool {
	copying := standing.States[mirror.LogAlignment] + standing.States[mirror.Mirroring] + standing.States[mirror.ULERecovery]
	return figure > 0 || copying > 0 && standing.Unknown == standing.States[mirror.Failed]
}

func (s scrape) collectPartitions(partitions []mirror.PartitionStatus) {
	for _, p := range partitions {
		number := strconv.Itoa(int(p.Partition))
		s.send(partitionState, 1, p.Topic, number, string(p.State))
		if records, known := p.Lag(); known {
			s.send(partitionLag, float64(records), p.Topic, number)
		}
		if behind, known := p.LagTime(); known {
			s.send(partitionLagTime, behind.Seconds(), p.Topic, number)
		}
	}
}

func (s scrape) collectTopics(topics map[string]mirror.TopicTotals) {
	for name, topic := range topics {
		for route, volume := range topic.Written {
			s.send(topicRecords, float64(volume.Records), name, string(route))
			s.send(topicBytes, float64(volume.Bytes), name, string(route))
		}
		s.send(topicErrors, float64(topic.CopyErrors), name)
	}
}
