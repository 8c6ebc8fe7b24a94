package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/parallel"
)

const (
	// freshEpochsVersion is the Metadata version of Kafka 2.4. An older broker reports a stale leader epoch during a reassignment.
	freshEpochsVersion = 9
	// maxEpochLag is how far the reported epoch may be behind. A reassignment normally puts it behind by 1.
	maxEpochLag = 4
	// epochProbeTimeout keeps a dead leader from holding up the metadata of the others.
	epochProbeTimeout = 2 * time.Second
)

// mayBeMoving gives the logs that have a replica out of sync, which is how a reassignment shows in metadata.
func mayBeMoving(topic kmsg.MetadataResponseTopic, logs []Log) (moving []Log) {
	for _, p := range topic.Partitions {
		if !topic.IsInternal && len(p.ISR) != len(p.Replicas) && p.Partition >= 0 && int(p.Partition) < len(logs) {
			moving = append(moving, logs[p.Partition])
		}
	}
	return moving
}

// correctEpochs replaces stale epochs, with which a leader would refuse every request until the reassignment is over. A leader accepts
// only its current epoch, so this tries the reported one, the next, and so on.
func (c Client) correctEpochs(ctx context.Context, metadata Metadata, doubted []Log) {
	for lag := 0; lag <= maxEpochLag && len(doubted) > 0; lag++ {
		probe, cancel := context.WithTimeout(ctx, epochProbeTimeout)
		answers := c.Starts(probe, doubted...)
		cancel()
		var fenced []Log
		for _, log := range doubted {
			switch err := answers[log.TopicPartition].Err; {
			case err == nil:
				metadata.Topics[log.Topic].Logs[log.Partition].Epoch = log.Epoch
			case errors.Is(err, kerr.FencedLeaderEpoch):
				log.Epoch++
				fenced = append(fenced, log)
			}
		}
		doubted = fenced
	}
}

// DescribeLatest waits secondOpinionTimeout for two brokers, since a distant one needs time to connect. It then gives the others only
// laterOpinionsTimeout, so that a silent broker does not hold up a failover.
const (
	secondOpinionTimeout = 5 * time.Second
	laterOpinionsTimeout = time.Second
)

// Latest is metadata with the highest leader epoch that any broker knows for each partition.
type Latest struct {
	Metadata
	// Unconfirmed says that the cluster has several brokers, and no two of them answered.
	Unconfirmed bool
}

// DescribeLatest is Describe from every broker. A leader that was replaced without noticing still names itself, and only the other
// brokers know better.
func (c Client) DescribeLatest(ctx context.Context, topics ...Names) (Latest, error) {
	first, err := c.Describe(ctx, topics...)
	if err == nil && len(first.Brokers) == 0 {
		err = errors.New("the broker does not know its cluster yet")
	}
	if err != nil || len(first.Brokers) == 1 {
		return Latest{Metadata: first}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deadline := time.AfterFunc(secondOpinionTimeout, cancel)
	defer deadline.Stop()
	var mu sync.Mutex
	var answers int
	parallel.Do(first.Brokers, func(broker int32) {
		opinion, err := c.DescribeAt(ctx, broker, topics...)
		if err != nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		first.takeLater(opinion)
		if answers++; answers == 2 {
			deadline.Reset(laterOpinionsTimeout)
		}
	})
	return Latest{Metadata: first, Unconfirmed: answers < 2}, nil
}

// DescribeConfirmed is a cheap DescribeLatest, for a caller that asks every second. It takes the word of any two brokers, of which at
// most one is a deposed leader, and fails if the cluster has several and no two answer.
func (c Client) DescribeConfirmed(ctx context.Context, topics ...Names) (Metadata, error) {
	merged, err := c.Describe(ctx, topics...)
	if err != nil || len(merged.Brokers) == 1 {
		return merged, err
	}
	for _, opinion := range c.twoOpinions(ctx, merged.Brokers, topics) {
		if opinion == nil {
			return merged, errors.New("no two of its brokers answer, and one alone may be a leader that was replaced without noticing")
		}
		merged.takeLater(*opinion)
	}
	return merged, nil
}

// StillLead reports whether two of the brokers know of no later leader for any of the logs. It takes one round trip.
func (c Client) StillLead(ctx context.Context, brokers []int32, logs []Log) bool {
	if len(brokers) == 1 {
		return true
	}
	topics := slices.Compact(lists.Map(logs, Log.Names))
	return !slices.ContainsFunc(c.twoOpinions(ctx, brokers, topics), func(opinion *Metadata) bool {
		return opinion == nil || slices.ContainsFunc(logs, func(log Log) bool {
			now, err := opinion.Log(log.TopicPartition)
			return err != nil || now.Epoch > log.Epoch
		})
	})
}

// twoOpinions asks brokers at random until two have answered. It gives nil in place of an answer that it lacks.
func (c Client) twoOpinions(ctx context.Context, brokers []int32, topics []Names) []*Metadata {
	unasked := make(chan int32, len(brokers))
	for _, i := range rand.Perm(len(brokers)) {
		unasked <- brokers[i]
	}
	close(unasked)
	return parallel.Map([]int{1, 2}, func(int) *Metadata {
		for broker := range unasked {
			brief, cancel := context.WithTimeout(ctx, epochProbeTimeout)
			opinion, err := c.DescribeAt(brief, broker, topics...)
			if cancel(); err == nil {
				return &opinion
			}
		}
		return nil
	})
}

// takeLater merges in another broker's later epochs. It skips a topic with another ID, since a re-created topic's epochs start again.
func (m Metadata) takeLater(other Metadata) {
	for name, ours := range m.Topics {
		theirs, listed := other.Topics[name]
		switch {
		case !listed || theirs.Err != nil:
		case ours.Err != nil:
			m.Topics[name] = theirs
		case theirs.ID == ours.ID:
			for i, log := range theirs.Logs {
				if i == len(ours.Logs) {
					ours.Logs = append(ours.Logs, log)
				} else if log.Epoch > ours.Logs[i].Epoch {
					ours.Logs[i] = log
				}
			}
			m.Topics[name] = ours
		}
	}
}
