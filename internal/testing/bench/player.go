package main

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// playerConnections is how many requests a player has in flight to one broker.
const playerConnections = 4

// script is all writes to one partition.
type script []batch.Batch

// marker stands for one in a script.
var marker batch.Batch

// fillerScript has batches of the mirror's size.
func fillerScript(offsets int64) (s script) {
	const records = 100_000
	whole := batch.Filler(records)
	for ; offsets >= records; offsets -= records {
		s = append(s, slices.Clone(whole))
	}
	if offsets > 0 {
		s = append(s, batch.Filler(int32(offsets)))
	}
	return s
}

// player is a bare loop that sends ready writes: one at a time to a partition, with acks=all, and with no check but for errors.
type player struct {
	producerID int64
	scripts    []script
	// sequences has the next one of each partition.
	sequences map[int32]int32
	clients   [playerConnections]cluster.Client
	// groups holds, for each client and leader, the logs that share requests.
	groups map[[2]int32][]cluster.Log
}

func newPlayer(ctx context.Context, brokers []string, scripts []script) (_ *player, err error) {
	p := &player{sequences: make(map[int32]int32), groups: make(map[[2]int32][]cluster.Log)}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	var logs []cluster.Log
	for i := range p.clients {
		if p.clients[i], err = cluster.Dial(cluster.Destination, []kgo.Opt{kgo.SeedBrokers(brokers...)}); err != nil {
			return nil, err
		}
		if logs, err = logsOf(ctx, p.clients[i], topic); err != nil {
			return nil, err
		}
	}
	if p.producerID, err = p.clients[0].NewProducerID(ctx, logs[0].Leader); err != nil {
		return nil, err
	}
	for _, log := range logs {
		group := [2]int32{log.Partition % playerConnections, log.Leader}
		p.groups[group] = append(p.groups[group], log)
	}
	p.load(scripts)
	return p, nil
}

// load readies the scripts to follow all that was loaded before.
func (p *player) load(scripts []script) {
	p.scripts = scripts
	for i, s := range scripts {
		for _, b := range s {
			if partition := int32(i); b != nil {
				b.Stamp(batch.Producer{ID: p.producerID, Sequence: p.sequences[partition]})
				p.sequences[partition] = appender.NextSequence(p.sequences[partition], int64(b.Count()))
			}
		}
	}
}

func (p *player) close() {
	for _, client := range p.clients {
		if client.Client != nil {
			client.Close()
		}
	}
}

func (p *player) play(ctx context.Context) error {
	playing, ctx := errgroup.WithContext(ctx)
	for group, logs := range p.groups {
		playing.Go(func() error { return p.playGroup(ctx, p.clients[group[0]], logs) })
	}
	return playing.Wait()
}

func (p *player) playGroup(ctx context.Context, client cluster.Client, logs []cluster.Log) (err error) {
	for step := 0; err == nil; step++ {
		var appends []cluster.Append
		var paddings []cluster.Padding
		for _, log := range logs {
			switch s := p.scripts[log.Partition]; {
			case step >= len(s):
			case s[step] == nil:
				paddings = append(paddings, cluster.Padding{Log: log, ProducerID: p.producerID, Count: 1})
			default:
				appends = append(appends, cluster.Append{Log: log, Batch: s[step]})
			}
		}
		if len(appends)+len(paddings) == 0 {
			break
		}
		if len(appends) > 0 {
			_, err = total(client.Produce(ctx, appends))
		}
		if len(paddings) > 0 && err == nil {
			_, err = total(client.Pad(ctx, paddings))
		}
	}
	return err
}
