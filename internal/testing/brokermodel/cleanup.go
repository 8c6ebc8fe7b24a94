package brokermodel

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Trim raises a log's start, at most to the high watermark, whatever the cleanup policy.
func (c *Cluster) Trim(tp TopicPartition, below int64) {
	c.mu.Lock()
	defer c.unlock()
	t := c.mustPartition(tp).term
	c.trim(t, min(below, t.highWatermark), "")
}

func (c *Cluster) trim(t *term, below int64, client string) {
	if below > t.start {
		t.raiseStart(below)
		c.planChores()
		c.tell(Event{Kind: RecordsDeleted, Client: client, TopicPartition: t.partition.TopicPartition, Offset: below})
	}
}

func (l *link) deleteRecords(request *kmsg.DeleteRecordsRequest, reply *kmsg.DeleteRecordsResponse) {
	for _, asked := range request.Topics {
		answers := kmsg.DeleteRecordsResponseTopic{Topic: asked.Topic}
		for _, wanted := range asked.Partitions {
			start, err := l.deleteBelow(asked.Topic, wanted.Partition, wanted.Offset)
			answers.Partitions = append(answers.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: wanted.Partition, LowWatermark: start, ErrorCode: codeOf(err)})
		}
		reply.Topics = append(reply.Topics, answers)
	}
}

func (l *link) deleteBelow(topic string, index int32, offset int64) (start int64, err *kerr.Error) {
	t, err := l.leading(topicRef{name: topic}, index, anyEpoch)
	switch {
	case err != nil:
		return -1, err
	case t != t.partition.term:
		return -1, kerr.NotLeaderForPartition // No follower would ever confirm it.
	case !t.partition.topic.rules.deletes:
		return -1, kerr.PolicyViolation
	case offset == latest:
		offset = t.highWatermark
	case offset < 0 || offset > t.highWatermark:
		return -1, kerr.OffsetOutOfRange
	}
	l.trim(t, offset, l.client)
	return t.start, nil
}

func (c *Cluster) planChores() {
	if c.opts.Housekeeping <= 0 || c.chores != nil {
		return
	}
	c.chores = c.after(c.opts.Housekeeping, func() {
		for _, p := range c.partitions {
			c.applyRetention(p.term)
			c.cleanIfDue(p.term)
			p.term.expireProducers(producerLifetime)
		}
		c.chores = nil
	})
}

// ApplyRetention runs Kafka's periodic check of retention.ms and retention.bytes now.
func (c *Cluster) ApplyRetention() {
	c.mu.Lock()
	defer c.unlock()
	for _, p := range c.partitions {
		c.applyRetention(p.term)
	}
}

func (c *Cluster) applyRetention(t *term) {
	rules, now, bytes := &t.partition.topic.rules, nowMillis(), 0
	for _, s := range t.segments {
		bytes += s.bytes
	}
	for t.segments[0].base < t.end && t.segmentEnd(0) <= t.highWatermark {
		oldest, end := t.segments[0], t.segmentEnd(0)
		written := oldest.newest
		if written < 0 {
			written = oldest.created
		}
		trimmed := len(t.segments) > 1 && end <= t.start
		tooOld := rules.retentionMs >= 0 && now-written > rules.retentionMs
		tooBig := rules.retentionBytes >= 0 && int64(bytes-oldest.bytes) >= rules.retentionBytes
		if expired := rules.deletes && (tooOld || tooBig); !trimmed && !expired {
			return
		}
		if len(t.segments) == 1 {
			t.roll()
		}
		t.segments, t.batches, bytes = t.segments[1:], t.from(end), bytes-oldest.bytes
		c.trim(t, end, "")
	}
}

// Compact rolls the log and runs the cleaner once, up to the last stable offset, whatever the cleanup policy.
// Tombstones and spent markers go in a pass that comes delete.retention.ms after the one that first met them.
func (c *Cluster) Compact(tp TopicPartition) {
	c.mu.Lock()
	defer c.unlock()
	t := c.mustPartition(tp).term
	t.roll()
	c.cleanBelow(t, t.stableEnd())
}

// RunCleaner does what Kafka's cleaner would do to a log now, and reports whether that is anything.
func (c *Cluster) RunCleaner(tp TopicPartition) bool {
	c.mu.Lock()
	defer c.unlock()
	return c.cleanIfDue(c.mustPartition(tp).term)
}

// cleanIfDue spares the active segment, and all from the first with an open transaction or a record within min.compaction.lag.ms.
func (c *Cluster) cleanIfDue(t *term) bool {
	rules, below := &t.partition.topic.rules, int64(0)
	var dirty, all float64
	for i, s := range t.segments[:len(t.segments)-1] {
		isDirty := s.base >= t.cleanedBelow
		if t.segmentEnd(i) > t.stableEnd() || isDirty && rules.compactionLagMs > 0 && s.newest > nowMillis()-rules.compactionLagMs {
			break
		}
		if below, all = t.segmentEnd(i), all+float64(s.bytes); isDirty {
			dirty += float64(s.bytes)
		}
	}
	if !rules.compacts || dirty <= all*rules.dirtyRatio {
		return false
	}
	c.cleanBelow(t, below)
	return true
}

func (c *Cluster) cleanBelow(t *term, below int64) {
	t.cleanedBelow = below
	pass := cleaning{
		log: t.log, codecs: &c.codecs, below: below, aborted: t.abortedIn(0, t.end),
		now: nowMillis(), grace: t.partition.topic.rules.deleteRetentionMs,
		newest: make(map[string]int64), hasData: make(map[int64]bool),
	}
	pass.run()
}

// A cleaning is one pass of the cleaner.
type cleaning struct {
	*log
	codecs     *codecs
	below      int64
	aborted    []span
	now, grace int64
	newest     map[string]int64 // The offset of each key's last record.
	hasData    map[int64]bool   // By producer, since its last marker.
}

func (c *cleaning) run() {
	rest := c.from(c.below)
	dirty := c.batches[:len(c.batches)-len(rest)]
	for _, b := range dirty {
		if !b.is(controlBit) && !inAny(c.aborted, b) {
			c.codecs.eachStored(b, func(r record) { c.newest[string(r.Key)] = b.offsetOf(r) })
		}
	}
	var kept []batch
	for i, b := range dirty {
		// The last batch stays, if need be empty, so that a reader can reach the end.
		if cleaned := c.clean(b); cleaned.NumRecords > 0 || i == len(dirty)-1 || c.isProducersLast(b) {
			kept = append(kept, cleaned)
		}
	}
	c.batches = append(kept, rest...)
	c.remeasure()
}

func (c *cleaning) isProducersLast(b batch) bool {
	p, known := c.producer(b.ProducerID)
	if last := p.recent[0]; last.RecordBatch != nil {
		return last.end() == b.end()
	}
	return known && b.is(controlBit) && b.ProducerEpoch == p.epoch
}

func (c *cleaning) clean(b batch) batch {
	if b.is(controlBit) {
		spent := !c.hasData[b.ProducerID]
		delete(c.hasData, b.ProducerID)
		if !spent {
			return b
		}
		c.spans, c.settled = slices.DeleteFunc(c.spans, func(s span) bool { return s.marker == b.FirstOffset }), 0
	} else if b.is(transactionalBit) {
		c.hasData[b.ProducerID] = true
	}
	aborted, overdue := inAny(c.aborted, b), b.is(deleteHorizonBit) && b.FirstTimestamp <= c.now
	var kept []record
	var doomed bool
	c.codecs.eachStored(b, func(r record) {
		transient := b.is(controlBit) || r.Value == nil
		current := b.is(controlBit) || !aborted && r.Key != nil && c.newest[string(r.Key)] == b.offsetOf(r)
		if current && (!transient || !overdue) {
			kept, doomed = append(kept, r), doomed || transient
		}
	})
	if len(kept) == int(b.NumRecords) && (!doomed || b.is(deleteHorizonBit)) {
		return b
	}
	return c.rewrite(b, kept, doomed)
}

// rewrite keeps the batch's range of offsets and sequences. One with doomed records gets a delete horizon.
func (c *cleaning) rewrite(old batch, kept []record, doomed bool) batch {
	b := old.clone()
	b.NumRecords = int32(len(kept))
	switch {
	case len(kept) == 0:
		b.Records, b.FirstTimestamp, b.Attributes = nil, noTimestamp, b.Attributes&^(codecBits|deleteHorizonBit)
		return b.seal()
	case old.is(deleteHorizonBit):
	case doomed:
		b.FirstTimestamp, b.Attributes = c.now+min(c.grace, undecided-c.now), b.Attributes|deleteHorizonBit
	default:
		b.FirstTimestamp = old.timestampOf(kept[0])
	}
	b.MaxTimestamp = noTimestamp
	for i, r := range kept {
		b.MaxTimestamp, kept[i].TimestampDelta64 = max(b.MaxTimestamp, old.timestampOf(r)), old.timestampOf(r)-b.FirstTimestamp
	}
	c.codecs.fill(b, encodeRecords(kept), codecSettings[old.codec()])
	return b.seal()
}
