package compare

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/masking"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// Cluster is one side of a mirror. The client serves small requests, and the options make consumers.
type Cluster struct {
	Client  cluster.Client
	Options []kgo.Opt
	// Masks are applied to the records that are read.
	Masks masking.Masks
}

// Extents is where some topics' logs started and ended at one time.
type Extents struct {
	cluster                Cluster
	topics                 map[string]cluster.Names
	starts, readable, ends listing
}

type listing struct {
	offsets kadm.ListedOffsets
	// err concerns only the partitions that are missing from offsets.
	err error
}

// lister is one of kadm's methods that list offsets.
type lister func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)

func (c Cluster) list(ctx context.Context, ask lister, topics ...string) listing {
	// With no topics kadm would list them all.
	if len(topics) == 0 {
		return listing{}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*cluster.Timeout)
	defer cancel()
	offsets, err := ask(kadm.NewClient(c.Client.Client), ctx, topics...)
	return listing{offsets, err}
}

// Extents reads the extents of all partitions of the topics. Errors show in [Extents.Side].
func (c Cluster) Extents(ctx context.Context, topics ...cluster.Names) Extents {
	e := Extents{cluster: c, topics: make(map[string]cluster.Names)}
	var asked []string
	for _, names := range topics {
		e.topics[names.Key()], asked = names, append(asked, names.On(c.Client.Side))
	}
	// Offsets only rise, so in this order start <= readable <= end.
	e.starts = c.list(ctx, (*kadm.Client).ListStartOffsets, asked...)
	e.readable = c.list(ctx, readableEnds(c.Client.Side == cluster.Source), asked...)
	e.ends = e.readable
	if c.Client.Side == cluster.Source {
		e.ends = c.list(ctx, (*kadm.Client).ListEndOffsets, asked...)
	}
	return e
}

func readableEnds(committed bool) lister {
	if committed {
		return (*kadm.Client).ListCommittedOffsets
	}
	return (*kadm.Client).ListEndOffsets
}

// Side gives one partition's extent, and its log without the stranded records. The source is read at read_committed, which is
// what a mirror promises to copy, and the destination at read_uncommitted, so that nothing on it stays hidden.
// The exception is a log that a failback has adopted, since it keeps the aborted records of its own writers.
func (e Extents) Side(tp lifecycle.TopicPartition, stranded []lifecycle.Range, adopted bool) (Side, error) {
	log := kafkaLog{e.cluster, tp, e.topics[tp.Topic], e.cluster.Client.Side == cluster.Source || adopted, stranded}
	start, startErr := log.offsetIn(e.starts)
	readable, readableErr := log.offsetIn(e.readable)
	end, endErr := log.offsetIn(e.ends)
	return Side{Log: log, Extent: Extent{Start: start, Readable: readable, End: end}}, cmp.Or(startErr, readableErr, endErr)
}

// kafkaLog is a [Log] on a real cluster.
type kafkaLog struct {
	Cluster
	lifecycle.TopicPartition
	names     cluster.Names
	committed bool
	stranded  []lifecycle.Range
}

// name is what the log's own cluster calls the topic.
func (l kafkaLog) name() string { return l.names.On(l.Client.Side) }

func (l kafkaLog) Read(offsets lifecycle.Range) Reader {
	return &consumer{log: l, unread: offsets, mask: l.Masks.For(l.names)}
}

func (l kafkaLog) End(ctx context.Context) (int64, error) {
	return l.offsetIn(l.list(ctx, readableEnds(l.committed), l.name()))
}

func (l kafkaLog) offsetIn(answers listing) (int64, error) {
	listed, found := answers.offsets.Lookup(l.name(), l.Partition)
	if !found || listed.Err == nil && listed.Offset < 0 {
		return 0, l.fault(cluster.OrNoAnswer(answers.err))
	}
	return listed.Offset, l.fault(listed.Err)
}

func (l kafkaLog) isolation() kgo.IsolationLevel {
	if l.committed {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

func (l kafkaLog) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("reading the %s: %w", l.Client.Side, err)
}
