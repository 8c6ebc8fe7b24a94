package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
)

const (
	legsPerEpisode = 3
	// faultsPerLeg is the least that a leg takes before its failover, and faultsPerFailover what it takes during that.
	faultsPerLeg, faultsPerFailover = 30, 3
	// maxBroken is how many episodes in a row may break off, and maxSaved for how many legs with findings the brokers' data is kept.
	maxBroken, maxSaved = 2, 5
)

// campaign is what all episodes share.
type campaign struct {
	closers
	report
	dir    string
	log    *log.Logger
	random *rand.Rand
	sides  [2]*side
	// today and firstRelease are the hosts' programs.
	today, firstRelease string
	// queue holds the faults that are still to come.
	queue     []fault
	began     time.Time
	committed atomic.Int64
	saved     int
}

// run prints the tables to out, also if it is interrupted, and each step to progress. It keeps the logs if it returns an error.
func run(ctx context.Context, faults int, seed uint64, out, progress io.Writer) (_ report, err error) {
	dir, err := os.MkdirTemp("", "campaign-")
	if err != nil {
		return report{}, err
	}
	diary, err := os.Create(filepath.Join(dir, "campaign.log"))
	if err != nil {
		return report{}, err
	}
	c := &campaign{
		dir: dir, log: log.New(io.MultiWriter(diary, progress), "", log.Ltime|log.Lmicroseconds),
		random: rand.New(rand.NewPCG(seed, 1)), queue: draw(faults, seed),
	}
	defer func() {
		if err != nil {
			err = multierr.Append(err, fmt.Errorf("the logs are in %s", dir))
		}
		if err = multierr.Combine(err, c.close(), diary.Close()); err == nil {
			err = os.RemoveAll(dir)
		}
	}()
	c.log.Printf("seed %d, logs in %s", seed, dir)
	if c.today, err = os.Executable(); err != nil {
		return report{}, err
	}
	if c.firstRelease, err = buildFirstRelease(ctx, dir); err != nil {
		return report{}, err
	}
	if c.sides, err = startSides(ctx, &c.closers, clusterOptions); err != nil {
		return report{}, err
	}
	c.began = time.Now()
	err = c.runEpisodes(ctx)
	c.measure()
	_, writeErr := io.WriteString(io.MultiWriter(out, diary), c.String())
	return c.report, multierr.Combine(err, writeErr, c.err())
}

func (c *campaign) measure() { c.records, c.took = c.committed.Load(), time.Since(c.began) }

// runEpisodes goes on after one that has broken off, since the next can still find something else.
func (c *campaign) runEpisodes(ctx context.Context) error {
	for number, broken := 1, 0; len(c.queue) > 0; number++ {
		e := &episode{campaign: c, names: names(fmt.Sprint("e", number)), first: number == 1, shifted: make(map[checker.Partition]bool)}
		err := e.run(ctx, number)
		if ctx.Err() != nil {
			return errors.New("the campaign was interrupted")
		}
		if broken++; err == nil {
			broken = 0
		} else {
			c.log.Printf("FINDING %s broke off: %v", e.names, err)
			c.verdict.Harm(checker.BrokeOff, e.names, "%v", err)
			c.unchecked = len(c.injected) - c.checked
			e.save("end")
		}
		if broken == maxBroken {
			return fmt.Errorf("%d episodes in a row broke off", broken)
		}
		if err := e.remove(ctx, err != nil); err != nil {
			return err
		}
	}
	return nil
}

// episode is one set of topics, from their creation to their deletion.
type episode struct {
	*campaign
	names
	first bool
	// outdated is set while the hosts are those of the first release, and their upgrade has not begun.
	outdated bool
	// shifted has the partitions in which the append policy has had to give up identical offsets.
	shifted map[checker.Partition]bool
}

func (e *episode) run(ctx context.Context, number int) error {
	soon := e.queue[:min(len(e.queue), 2*legsPerEpisode*faultsPerLeg)]
	if i := slices.IndexFunc(soon, func(f fault) bool { return f.kind == upgrade }); i >= 0 {
		soon[0], soon[i], e.outdated = soon[i], soon[0], true
	}
	source, destination := e.sides[(number+1)%2], e.sides[number%2]
	for _, r := range roles {
		if _, err := kadm.NewClient(source.client).CreateTopic(ctx, r.partitions, brokerCount, r.configs, e.topic(r)); err != nil {
			return fmt.Errorf("creating topic %s: %w", e.topic(r), err)
		}
	}
	var last *outcome
	for i := range legsPerEpisode {
		l := &leg{episode: e, number: i + 1, source: source, destination: destination, last: last}
		// The first episode has a failback after each kind of failover.
		l.disaster = e.first && i != 1 || !e.first && e.random.IntN(5) < 3
		var err error
		if last, err = l.run(ctx, min(faultsPerLeg, len(e.queue)/(legsPerEpisode-i))); err != nil {
			return fmt.Errorf("%v: %w", l, err)
		}
		source, destination = destination, source
	}
	e.verdict.Count(countEpisodes, 1)
	return nil
}

// remove deletes the episode's topics. The mirror's own go too: a host of the first release would find no topics while the source
// has a newer mirror's records. After an episode that broke off it first heals whatever fault was under way.
func (e *episode) remove(ctx context.Context, broken bool) error {
	for _, s := range e.sides {
		if err := await(ctx, "the deletion of the topics on "+s.name, func(ctx context.Context) (err error) {
			if broken {
				if err := s.heal(ctx); err != nil {
					return err
				}
			}
			deleted, err := kadm.NewClient(s.client).DeleteTopics(ctx, append(e.topics(), stateTopic, strandedTopic)...)
			for _, topic := range deleted {
				if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
					err = multierr.Append(err, topic.Err)
				}
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *side) heal(ctx context.Context) (err error) {
	for _, id := range s.BrokerIDs() {
		if s.thaw(id) != nil {
			err = multierr.Append(err, s.Restart(ctx, id))
		}
	}
	now, layoutErr := s.layout(ctx)
	whole := make(map[checker.Partition][]int32)
	for name, p := range now.partitions {
		if len(p.Replicas) < brokerCount {
			whole[name] = s.BrokerIDs()
		}
	}
	return multierr.Combine(err, layoutErr, s.assign(ctx, whole, true), s.setQuota(ctx, "producer_byte_rate", 0), s.setQuota(ctx, "consumer_byte_rate", 0))
}

// save keeps the brokers' logs, and one replica of all data, beside the hosts' logs.
func (e *episode) save(label string) {
	if e.saved++; e.saved > maxSaved {
		return
	}
	for _, s := range e.sides {
		to := filepath.Join(e.dir, fmt.Sprint(e.names, "-", label, "-", s.name))
		// Files come and go under a running broker, and what can be copied is still worth having.
		_ = exec.Command("cp", "-R", s.DataDir(1), to).Run()
		for _, id := range s.BrokerIDs() {
			_ = exec.Command("cp", filepath.Join(s.DataDir(id), "..", "server.log"), filepath.Join(to, fmt.Sprintf("broker-%d.log", id))).Run()
		}
	}
}
