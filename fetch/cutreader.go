package fetch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/cut"
	"github.com/clustermirror/clustermirror/internal/copying/pacing"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/groups"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
	"github.com/clustermirror/clustermirror/internal/plumbing/pattern"
	"github.com/clustermirror/clustermirror/internal/plumbing/retry"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

const (
	// leadersEvery is how often the leaders are confirmed, and afterFault the pause before a request that has failed is made again.
	leadersEvery, afterFault = time.Second, 250 * time.Millisecond
	// While the reading is behind, a round is begun once in roundsApart.
	roundsApart = 50 * time.Millisecond
	// longestRound is how long the reading of a round may take while the source answers.
	longestRound = 30 * time.Second
	// fullFor is how long the set's memory may stay full, with nothing written, while all of the source's leaders answer.
	fullFor = 3 * time.Second
)

// cutReader reads the atomic set's logs and the ends of its rounds. Its requests run in goroutines of their own,
// each of which hands back a function that takes in the answer. So only the cutter's goroutine touches its fields and the cut.
type cutReader struct {
	ctx     context.Context
	sources *sources
	// fetcher serves only the fetches, which would otherwise hold up the alignments' reads.
	fetcher, client cluster.Client
	cut             *cut.Set
	logs            map[lifecycle.TopicPartition]*followedLog
	// metadata is the latest that the source has given.
	metadata cluster.Metadata
	brokers  map[int32]*followedBroker
	answers  chan func() error
	requests sync.WaitGroup

	// endsAsked is when the last round began. Of its logs, answering gave an end, and endsFailed says that this was not enough.
	askingEnds, endsFailed bool
	endsAsked              time.Time
	answering              int
	// healthySince is when a round last ended or none was waiting, or a request last failed.
	healthySince time.Time
	askingLeader bool
	leadersDue   time.Time
}

type followedLog struct {
	cluster.Log
	news sourceNews
}

// sourceNews is the outcome of a log's last fetch. Asked is when the high watermark was last known to hold.
type sourceNews struct {
	highWatermark, stableEnd int64
	asked                    time.Time
	err                      error
	// count rises with each outcome.
	count int64
}

type followedBroker struct {
	session  cluster.Session
	fetching bool
	// turn moves the start of each request, since a broker serves a request in order until the reply is full.
	turn int
}

func newCutReader(ctx context.Context, set *atomicSet, into *cut.Set) (*cutReader, error) {
	env := set.engine.env
	fetcher, err := env.dial(cluster.Source, env.config.Source)
	fetcher.Throttles = env.clients.Source.Throttles
	return &cutReader{
		ctx: ctx, sources: set.engine.sources, fetcher: fetcher, client: env.clients.Source, cut: into, answers: make(chan func() error),
		logs: make(map[lifecycle.TopicPartition]*followedLog), brokers: make(map[int32]*followedBroker),
	}, err
}

// close must follow the end of the reader's context.
func (r *cutReader) close() {
	r.requests.Wait()
	r.fetcher.Close()
}

func (r *cutReader) follow(log cluster.Log, from int64) {
	r.logs[log.TopicPartition] = &followedLog{Log: log}
	r.cut.Follow(log.TopicPartition, log.NameOnCluster, from)
}

func (r *cutReader) log(tp lifecycle.TopicPartition) cluster.Log { return r.logs[tp].Log }
func (r *cutReader) news(tp lifecycle.TopicPartition) sourceNews { return r.logs[tp].news }

func (r *cutReader) allLogs() []cluster.Log {
	return lists.Map(slices.SortedFunc(maps.Keys(r.logs), comparePartitions), r.log)
}

// followGroups adds the partitions of __consumer_offsets that the set's groups can be in, and then asks where those groups stand.
func (r *cutReader) followGroups(inSet pattern.List, expressions []string) error {
	if len(expressions) == 0 {
		return nil
	}
	metadata, err := r.client.Describe(r.ctx, cluster.Alike(cut.OffsetsTopic))
	logs := metadata.Logs(cut.OffsetsTopic)
	if err == nil && len(logs) == 0 {
		err = cluster.OrNoAnswer(metadata.Topics[cut.OffsetsTopic].Err)
	}
	if err != nil {
		return unreadableOffsets(err)
	}
	names, onlyThose := pattern.Literals(expressions)
	listed := make(map[string]groups.Group)
	for _, name := range names {
		listed[name] = groups.Group{}
	}
	if onlyThose {
		all := len(logs)
		logs = lists.Filter(logs, func(log cluster.Log) bool {
			return slices.ContainsFunc(names, func(name string) bool { return cut.PartitionOf(name, all) == log.Partition })
		})
	}
	starts := r.client.StableEnds(r.ctx, logs...)
	for _, log := range logs {
		if err := starts[log.TopicPartition].Err; err != nil {
			return unreadableOffsets(err)
		}
		r.follow(log, starts[log.TopicPartition].Offset)
	}
	if !onlyThose {
		if listed, err = groups.List(r.ctx, r.client); err != nil {
			return fmt.Errorf("listing the source's groups: %w", err)
		}
		maps.DeleteFunc(listed, func(name string, group groups.Group) bool { return group.Share || !inSet.Match(name) })
	}
	for name, positions := range groups.Fetch(r.ctx, r.client, listed) {
		if positions.Err != nil {
			return fmt.Errorf("reading the commits of group %q: %w", name, positions.Err)
		}
		for tp, commit := range positions.Commits {
			r.cut.Assume(ledger.CutCommit{Group: name, TopicPartition: tp, Offset: commit.Offset, Metadata: commit.Metadata})
		}
	}
	return nil
}

func unreadableOffsets(err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("the mirror may not read the groups' commits: grant it Read on the source's topic %s", cut.OffsetsTopic)
	}
	return fmt.Errorf("reading the source's topic %s: %w", cut.OffsetsTopic, err)
}

// step starts the requests that are due, and takes in the next answer, if one comes soon. Limit is the memory that the cut may hold.
func (r *cutReader) step(limit int64, wake retry.Signal) error {
	now, waiting := time.Now(), r.cut.Waiting()
	if held := r.cut.Bytes(); held < limit {
		// Logs that are ahead must leave room for those without which nothing can be written.
		r.startFetches(held > limit/2 && waiting > 0)
	}
	due := r.endsFailed || r.cut.RoundDue() && waiting < 2 || waiting > 0 && now.Sub(r.endsAsked) >= roundsApart
	if due && !r.askingEnds && len(r.metadata.Brokers) > 0 {
		r.askEnds()
	}
	if !r.askingLeader && !now.Before(r.leadersDue) {
		r.askLeaders()
	}
	patience := time.NewTimer(setPoll)
	defer patience.Stop()
	select {
	case take := <-r.answers:
		if err := take(); err != nil {
			return err
		}
	case <-wake:
	case <-patience.C:
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
	if r.cut.EndRounds() || waiting == 0 {
		r.healthySince = now
	} else if now.Sub(r.healthySince) > longestRound {
		return fmt.Errorf("the set's latest records could not be read within %v: look for a quota on the source, or a throttled.rate that is too low", longestRound)
	}
	return nil
}

// hopeless reports whether the set should go on without cuts, once its memory has been full for so long.
// An election is worth waiting for, and from a source that is gone there is nothing more to copy.
func (r *cutReader) hopeless(full time.Duration) bool {
	if r.endsFailed || r.askingEnds && time.Since(r.endsAsked) > fullFor/2 {
		return full > longestRound && r.answering > 0
	}
	return full > fullFor
}

// ask makes a request in a goroutine of its own.
func (r *cutReader) ask(request func() (take func() error)) {
	r.requests.Go(func() {
		select {
		case r.answers <- request():
		case <-r.ctx.Done():
		}
	})
}

// faulted follows a request that may succeed with another leader.
func (r *cutReader) faulted() { r.healthySince, r.leadersDue = time.Now(), time.Time{} }

func (r *cutReader) startFetches(onlyNeeded bool) {
	limit := r.sources.memory.limit()
	wants := make(map[int32][]cluster.Want)
	for tp, log := range r.logs {
		if b := r.brokers[log.Leader]; (b == nil || !b.fetching) && (!onlyNeeded || r.cut.HoldsUp(tp)) {
			wants[log.Leader] = append(wants[log.Leader], cluster.Want{Log: log.Log, Offset: r.cut.Next(tp), MaxBytes: feedBytes})
		}
	}
	for id, wanted := range wants {
		if r.brokers[id] == nil {
			r.brokers[id] = &followedBroker{session: cluster.Session{Uncommitted: true}}
		}
		b := r.brokers[id]
		b.fetching, b.turn = true, b.turn+1
		slices.SortFunc(wanted, func(x, y cluster.Want) int { return comparePartitions(x.TopicPartition, y.TopicPartition) })
		wanted = slices.Concat(wanted[b.turn%len(wanted):], wanted[:b.turn%len(wanted)])
		size := min(pacing.FetchBytes(limit/int64(len(r.brokers)), r.fetcher.ReplyLimit(), 0, false), r.sources.rate.step())
		r.ask(func() func() error { return r.fetch(b, wanted, size) })
	}
}

// fetch runs beside the cutter's goroutine, and has the broker's session to itself.
func (r *cutReader) fetch(b *followedBroker, wants []cluster.Want, size int64) (take func() error) {
	asked := time.Now()
	parts, err := b.session.Fetch(r.ctx, r.fetcher, wants, int32(size), pacing.LongestPoll)
	var bytes int64
	troubled, throttled := err != nil, b.session.Throttled
	for _, part := range parts {
		bytes, troubled = bytes+int64(len(part.Batches)), troubled || part.Err != nil
	}
	r.sources.rate.waitOff(r.ctx, bytes, new(atomic.Bool))
	if bytes == 0 && (troubled || throttled) {
		retry.Wait(r.ctx, afterFault, nil)
	}
	if err != nil {
		r.fetcher.Rediscover(r.ctx)
	}
	return func() error {
		if b.fetching = false; errors.Is(err, cluster.ErrReplyTooLarge) {
			return err
		} else if errors.Is(err, kerr.FetchSessionIDNotFound) || errors.Is(err, kerr.InvalidFetchSessionEpoch) {
			return nil
		}
		for _, want := range wants {
			// A reply for a leader that has moved since may have records that its successor lacks.
			if log := r.logs[want.TopicPartition]; log.Log == want.Log && r.cut.Next(want.TopicPartition) == want.Offset {
				part, answered := parts[want.TopicPartition]
				if err != nil {
					part.Err, answered = err, true
				}
				if err := r.receive(log, part, answered, asked, throttled); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// receive takes one log's part of a reply. A session leaves out a log for which nothing has changed.
func (r *cutReader) receive(log *followedLog, part cluster.Fetched, answered bool, asked time.Time, throttled bool) error {
	log.news.count++
	code, refused := errors.AsType[*kerr.Error](part.Err)
	switch {
	case refused && !code.Retriable && code != kerr.FencedLeaderEpoch && log.Topic == cut.OffsetsTopic:
		return unreadableOffsets(part.Err)
	case refused && (!code.Retriable && code != kerr.FencedLeaderEpoch || code == kerr.CorruptMessage):
		return fmt.Errorf("fetching partition %s: %w", log.TopicPartition, part.Err)
	case part.Err != nil:
		r.faulted()
		log.news.err = part.Err
	case answered:
		log.news = sourceNews{highWatermark: part.HighWatermark, stableEnd: part.StableEnd, asked: asked, count: log.news.count}
		return r.cut.Read(log.TopicPartition, part.Batches)
	case !throttled && !log.news.asked.IsZero():
		log.news.asked, log.news.err = asked, nil
	}
	return nil
}

// askEnds begins a round. It uses ListOffsets, since a new leader answers a fetch before it knows its high watermark.
func (r *cutReader) askEnds() {
	r.askingEnds, r.endsAsked = true, time.Now()
	r.cut.BeginRound()
	logs, brokers := r.allLogs(), r.metadata.Brokers
	r.ask(func() func() error {
		// A leader that was replaced without noticing would give an end from before a transaction's records.
		var confirmed bool
		var confirming sync.WaitGroup
		confirming.Go(func() { confirmed = r.client.StillLead(r.ctx, brokers, logs) })
		ends := make(cut.Ends, len(logs))
		for tp, answer := range r.client.HighWatermarks(r.ctx, logs...) {
			if answer.Err == nil {
				ends[tp] = answer.Offset
			}
		}
		if confirming.Wait(); len(ends) < len(logs) || !confirmed {
			retry.Wait(r.ctx, afterFault, nil)
		}
		return func() error {
			if r.askingEnds, r.answering, r.endsFailed = false, len(ends), len(ends) < len(logs) || !confirmed; r.endsFailed {
				r.faulted()
			} else {
				r.cut.NoteEnds(ends)
			}
			return nil
		}
	})
}

// askLeaders finds the logs whose leader has changed, and asks each new leader where the old one's epoch ended.
func (r *cutReader) askLeaders() {
	r.askingLeader, r.leadersDue = true, time.Now().Add(leadersEvery)
	before := make(map[lifecycle.TopicPartition]cluster.Log, len(r.logs))
	for tp, log := range r.logs {
		before[tp] = log.Log
	}
	names := slices.Compact(lists.Map(r.allLogs(), cluster.Log.Names))
	topics := lists.Map(names, cluster.Names.Key)
	r.ask(func() func() error {
		metadata, err := r.client.DescribeConfirmed(r.ctx, names...)
		if err != nil || metadata.ClusterID != r.sources.env.config.SourceClusterID {
			retry.Wait(r.ctx, afterFault, nil)
			metadata = cluster.Metadata{}
		}
		moved := lists.Filter(metadata.Logs(topics...), func(log cluster.Log) bool {
			was, followed := before[log.TopicPartition]
			return followed && log.Leader >= 0 && log.TopicID == was.TopicID && log.Epoch > was.Epoch
		})
		kept := r.client.EpochEnds(r.ctx, moved, func(log cluster.Log) int32 { return before[log.TopicPartition].Epoch })
		return func() error {
			r.askingLeader = false
			return r.takeLeaders(metadata, topics, moved, kept)
		}
	})
}

func (r *cutReader) takeLeaders(metadata cluster.Metadata, topics []string, moved []cluster.Log, kept cluster.Offsets) error {
	if metadata.ClusterID != "" {
		r.metadata = metadata
	}
	for _, log := range metadata.Logs(topics...) {
		if _, followed := r.logs[log.TopicPartition]; !followed && log.Topic != cut.OffsetsTopic {
			return fmt.Errorf("the source's topic %s has partitions that the mirror does not copy yet", log.NameOnCluster)
		}
	}
	for _, log := range moved {
		switch answer, read := kept[log.TopicPartition], r.cut.Next(log.TopicPartition); {
		case answer.Err != nil:
		case answer.Offset >= 0 && answer.Offset < read:
			return fmt.Errorf("the source has lost offsets %s of partition %s", lifecycle.Range{From: answer.Offset, To: read}, log.TopicPartition)
		default:
			r.logs[log.TopicPartition].Log = log
		}
	}
	return nil
}
