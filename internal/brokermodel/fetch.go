package brokermodel

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	readCommitted = 1
	// followerFetchVersion is the first with which a consumer may read from a follower.
	followerFetchVersion = 11
	// maxFetchBytes is the broker's fetch.max.bytes.
	maxFetchBytes = 55 << 20
)

type fetchAnswer = kmsg.FetchResponseTopicPartition

// A wish is what a client wants of one partition, with what it was last told.
type wish struct {
	kmsg.FetchRequestTopicPartition
	topic                    topicRef
	toldWatermark, toldStart int64
}

type fetchSession struct {
	id, epoch int32
	wishes    []*wish
}

func (s *fetchSession) find(topic topicRef, partition int32) int {
	return slices.IndexFunc(s.wishes, func(w *wish) bool { return w.Partition == partition && w.topic.same(topic) })
}

func (s *fetchSession) update(request *kmsg.FetchRequest) {
	for _, asked := range request.Topics {
		topic := topicRef{asked.Topic, asked.TopicID}
		for _, wanted := range asked.Partitions {
			if i := s.find(topic, wanted.Partition); i >= 0 {
				s.wishes[i].FetchRequestTopicPartition = wanted
			} else {
				s.wishes = append(s.wishes, &wish{wanted, topic, -1, -1})
			}
		}
	}
	for _, forgotten := range request.ForgottenTopics {
		for _, partition := range forgotten.Partitions {
			if i := s.find(topicRef{forgotten.Topic, forgotten.TopicID}, partition); i >= 0 {
				s.wishes = slices.Delete(s.wishes, i, i+1)
			}
		}
	}
}

// session returns the request's fetch session. One with ID 0 lasts for this request only.
func (l *link) session(request *kmsg.FetchRequest) (*fetchSession, *kerr.Error) {
	s := l.broker.sessions[request.SessionID]
	switch {
	case request.SessionEpoch <= 0:
		delete(l.broker.sessions, request.SessionID)
		s = new(fetchSession)
		if request.SessionEpoch == 0 && len(request.Topics) > 0 {
			l.lastSession++
			s.id, l.broker.sessions[l.lastSession] = l.lastSession, s
		}
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.epoch != request.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	}
	s.epoch = s.epoch%math.MaxInt32 + 1
	if s.update(request); len(s.wishes) == 0 {
		delete(l.broker.sessions, s.id)
		s.id = 0
	}
	return s, nil
}

func (l *link) fetch(request *kmsg.FetchRequest, reply *kmsg.FetchResponse) {
	s, err := l.session(request)
	if err != nil {
		reply.ErrorCode = err.Code
		return
	}
	wishes := slices.Clone(s.wishes)
	l.awaitData(request, wishes)

	reply.SessionID = s.id
	room, first := min(int(request.MaxBytes), maxFetchBytes), true
	for _, w := range wishes {
		t, answer := l.source(request, w)
		if t != nil {
			t.read(&answer, w.FetchOffset, min(room, int(w.PartitionMaxBytes)), request.IsolationLevel, first)
		}
		hasData := len(answer.RecordBatches) > 0
		room, first = room-len(answer.RecordBatches), first && !hasData
		news := t == nil || hasData || answer.HighWatermark != w.toldWatermark || answer.LogStartOffset != w.toldStart
		w.toldWatermark, w.toldStart = answer.HighWatermark, answer.LogStartOffset
		if !news && request.SessionEpoch > 0 {
			continue
		}
		if i := slices.Index(s.wishes, w); hasData && i >= 0 && request.SessionEpoch > 0 {
			s.wishes = append(slices.Delete(s.wishes, i, i+1), w) // The others go first next time.
		}
		if n := len(reply.Topics); n == 0 || !w.topic.same(topicRef{reply.Topics[n-1].Topic, reply.Topics[n-1].TopicID}) {
			reply.Topics = append(reply.Topics, kmsg.FetchResponseTopic{Topic: w.topic.name, TopicID: w.topic.id})
		}
		last := &reply.Topics[len(reply.Topics)-1]
		last.Partitions = append(last.Partitions, answer)
	}
}

// awaitData is the long poll. Any data ends it, whatever minimum above 0 the request names.
func (l *link) awaitData(request *kmsg.FetchRequest, wishes []*wish) {
	if request.MinBytes <= 0 || len(wishes) == 0 {
		return
	}
	terms := make([]*term, len(wishes))
	for i, w := range wishes {
		if terms[i], _ = l.source(request, w); terms[i] == nil {
			return
		}
	}
	l.await(time.Now().Add(millis(request.MaxWaitMillis)), func() bool {
		for i, t := range terms {
			if t.over || t.hasData(wishes[i].FetchOffset, request.IsolationLevel) {
				return true
			}
		}
		return false
	})
}

// source returns the term to read from, or nil and an answer that says why there is none.
func (l *link) source(request *kmsg.FetchRequest, w *wish) (*term, fetchAnswer) {
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.Partition, answer.HighWatermark, answer.RecordBatches = w.Partition, -1, []byte{}
	find := l.leading
	if request.Version >= followerFetchVersion {
		find = l.following
	}
	t, err := find(w.topic, w.Partition, w.CurrentLeaderEpoch)
	if err != nil {
		answer.ErrorCode = err.Code
		return nil, answer
	}
	inRange, diverged := t.start <= w.FetchOffset && w.FetchOffset <= t.end, false
	if w.LastFetchedEpoch >= 0 && w.FetchOffset >= t.start {
		epoch, end := t.epochEnd(w.LastFetchedEpoch)
		inRange = end >= 0
		if diverged = inRange && (epoch < w.LastFetchedEpoch || end < w.FetchOffset); diverged {
			answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = epoch, end
		}
	}
	if !inRange {
		answer.ErrorCode = kerr.OffsetOutOfRange.Code
		return nil, answer
	}
	answer.HighWatermark, answer.LastStableOffset, answer.LogStartOffset = t.highWatermark, t.stableEnd(), t.start
	if diverged {
		return nil, answer
	}
	return t, answer
}

// hasData can be false below the end, where an election has cut the log inside a hole that the cleaner left.
func (g *log) hasData(offset int64, isolation int8) bool {
	end := g.readableEnd(isolation)
	if offset >= end {
		return false
	}
	batches := g.from(offset)
	return len(batches) > 0 && batches[0].FirstOffset < end
}

// read gives bytes of one segment, cut off at the limit. Only a reply's first batch may exceed that.
func (g *log) read(answer *fetchAnswer, offset int64, limit int, isolation int8, firstInReply bool) {
	batches, end := g.from(offset), g.readableEnd(isolation)
	if !g.hasData(offset, isolation) || batches[0].size() > limit && !firstInReply {
		return
	}
	limit, end = max(limit, batches[0].size()), min(end, g.segmentEnd(g.segmentOf(batches[0].FirstOffset)))
	count, size := 0, 0
	for ; count < len(batches) && batches[count].FirstOffset < end && size < limit; count++ {
		size += batches[count].size()
	}
	wire := make([]byte, 0, size)
	for _, b := range batches[:count] {
		wire = b.AppendTo(wire)
	}
	answer.RecordBatches = wire[:min(size, limit)]
	if isolation == readCommitted {
		for _, s := range g.abortedIn(offset, batches[count-1].end()) {
			answer.AbortedTransactions = append(answer.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: s.owner.producerID, FirstOffset: s.first})
		}
	}
}
