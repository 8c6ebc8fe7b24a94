package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

const (
	// timeout is short, because one absent coordinator holds up the round for all groups.
	timeout          = 5 * time.Second
	groupsPerRequest = 1000
)

// Group is what a listing says of a group.
type Group struct {
	// Share marks a share group, whose position is a start offset.
	Share bool
	// Active means that it has members. Brokers before Kafka 2.6 do not say.
	Active bool
}

// List gives the groups that can have positions. With an error it gives those of the brokers that answered.
func List(ctx context.Context, client cluster.Client) (map[string]Group, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	all, err := kadm.NewClient(client.Client).ListGroups(ctx)
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
		err = nil
		for _, shard := range shards.Errs {
			err = multierr.Append(err, client.Explain(kmsg.ListGroups, shard.Err))
		}
	}
	listed := make(map[string]Group)
	for name, group := range all {
		if slices.Contains([]string{"", "consumer", "streams", "share"}, group.ProtocolType) {
			listed[name] = Group{Share: strings.EqualFold(group.GroupType, "share"), Active: !slices.Contains([]string{"", "Empty", "Dead"}, group.State)}
		}
	}
	return listed, err
}

// Positions is one group's commits, or why they could not all be read.
type Positions struct {
	Commits map[lifecycle.TopicPartition]Commit
	Err     error
}

// Gone reports whether the group has no commits, or none that the client may see.
func (p Positions) Gone() bool {
	return p.Err == nil && len(p.Commits) == 0 || errors.Is(p.Err, kerr.GroupAuthorizationFailed)
}

func (p *Positions) add(topic string, partition int32, commit Commit, err error) {
	switch {
	case errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.UnknownTopicOrPartition):
		// The commit is in a topic that was deleted.
	case err != nil:
		p.Err = err
	case commit.Offset >= 0:
		if p.Commits == nil {
			p.Commits = make(map[lifecycle.TopicPartition]Commit)
		}
		p.Commits[lifecycle.TopicPartition{Topic: topic, Partition: partition}] = commit
	}
}

// Fetch has an answer or an error for every group. A group that does not exist has no commits.
// All names are the cluster's own, so an answer from the source must go through [Names].
func Fetch(ctx context.Context, client cluster.Client, groups map[string]Group) map[string]Positions {
	all := make(map[string]Positions, len(groups))
	var consumers, shares []string
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if all[name] = (Positions{Err: cluster.ErrNoAnswer}); groups[name].Share {
			shares = append(shares, name)
		} else {
			consumers = append(consumers, name)
		}
	}
	for chunk := range slices.Chunk(consumers, groupsPerRequest) {
		fetchCommits(ctx, client, chunk, all)
	}
	for chunk := range slices.Chunk(shares, groupsPerRequest) {
		fetchShareOffsets(ctx, client, chunk, all)
	}
	for name, positions := range all {
		if errors.Is(positions.Err, kerr.GroupIDNotFound) {
			all[name] = Positions{}
		}
	}
	return all
}

func fetchCommits(ctx context.Context, client cluster.Client, groups []string, into map[string]Positions) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for name, reply := range kadm.NewClient(client.Client).FetchManyOffsets(ctx, groups...) {
		positions := Positions{Err: client.Explain(kmsg.OffsetFetch, reply.Err)}
		reply.Fetched.Each(func(p kadm.OffsetResponse) {
			positions.add(p.Topic, p.Partition, Commit{p.At, p.Metadata}, p.Err)
		})
		into[name] = positions
	}
}

// fetchShareOffsets does without kadm, whose DescribeShareGroupOffsets gives up on all groups when one is not authorized.
func fetchShareOffsets(ctx context.Context, client cluster.Client, groups []string, into map[string]Positions) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := kmsg.NewPtrDescribeShareGroupOffsetsRequest()
	for _, name := range groups {
		request.Groups = append(request.Groups, kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: name})
	}
	// With an error, the reply still has the groups of the coordinators that answered.
	reply, err := request.RequestWith(ctx, client)
	for _, name := range groups {
		into[name] = Positions{Err: cluster.OrNoAnswer(err)}
	}
	if reply == nil {
		return
	}
	for _, group := range reply.Groups {
		positions := Positions{Err: cluster.ErrorOf(group.ErrorCode, group.ErrorMessage)}
		for _, topic := range group.Topics {
			for _, p := range topic.Partitions {
				positions.add(topic.Topic, p.Partition, Commit{Offset: p.StartOffset}, cluster.ErrorOf(p.ErrorCode, p.ErrorMessage))
			}
		}
		into[group.GroupID] = positions
	}
}

// HasShareGroups reports whether a cluster lets a client set a share group's offsets.
func HasShareGroups(ctx context.Context, client cluster.Client) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return client.Supports(ctx, kmsg.AlterShareGroupOffsets)
}

// ErrActive means that a broker refused a commit because the group has members.
var ErrActive = errors.New("the group is active")

// Send makes the commits and remembers nothing. On the destination, use [Committer.Commit]. Topics gives the names and IDs.
func (u *Update) Send(ctx context.Context, client cluster.Client, topics cluster.Metadata, mayWrite func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	send := u.commitOffsets
	if u.Share {
		send = u.alterShareOffsets
	}
	err := send(ctx, client, topics, mayWrite)
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.NonEmptyGroup) ||
		errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
		return fmt.Errorf("%w: %w", ErrActive, err)
	}
	return err
}

// commitOffsets does without kadm, which looks topic IDs up afresh and so could commit in a topic that was just re-created.
func (u *Update) commitOffsets(ctx context.Context, client cluster.Client, topics cluster.Metadata, mayWrite func() error) error {
	byTopic := make(map[string][]kmsg.OffsetCommitRequestTopicPartition)
	for tp, commit := range u.Commits {
		// The source's leader epochs mean nothing on the destination, where a consumer would wait for such an epoch to come.
		byTopic[tp.Topic] = append(byTopic[tp.Topic], kmsg.OffsetCommitRequestTopicPartition{
			Partition: tp.Partition, Offset: commit.Offset, LeaderEpoch: -1, Metadata: &commit.Metadata,
		})
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Generation = u.Name, -1
	for key, partitions := range byTopic {
		topic := topics.Topics[key]
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{
			Topic: topic.Names.On(client.Side), TopicID: topic.ID, Partitions: partitions,
		})
	}
	reply, err := cluster.Change[*kmsg.OffsetCommitResponse](ctx, client, request, mayWrite)
	if err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}

func (u *Update) alterShareOffsets(ctx context.Context, client cluster.Client, topics cluster.Metadata, mayWrite func() error) error {
	if err := mayWrite(); err != nil {
		return err
	}
	if client.Rehearsing {
		return errors.New("AlterShareGroupOffsets cannot be rehearsed")
	}
	var offsets kadm.Offsets
	for tp, commit := range u.Commits {
		offsets.AddOffset(topics.Topics[tp.Topic].Names.On(client.Side), tp.Partition, commit.Offset, -1)
	}
	answers, err := kadm.NewClient(client.Client).AlterShareGroupOffsets(ctx, u.Name, offsets)
	return cmp.Or(client.Explain(kmsg.AlterShareGroupOffsets, err), answers.Error())
}

func (u *Update) deleteWithdrawn(ctx context.Context, client cluster.Client, topics cluster.Metadata) error {
	if len(u.withdrawn) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var partitions kadm.TopicsSet
	for _, tp := range u.withdrawn {
		partitions.Add(topics.Topics[tp.Topic].Names.On(client.Side), tp.Partition)
	}
	answers, err := kadm.NewClient(client.Client).DeleteOffsets(ctx, u.Name, partitions)
	if err = cmp.Or(client.Explain(kmsg.OffsetDelete, err), answers.Error()); errors.Is(err, kerr.GroupSubscribedToTopic) || errors.Is(err, kerr.NonEmptyGroup) {
		return fmt.Errorf("%w: %w", ErrActive, err)
	}
	return err
}
