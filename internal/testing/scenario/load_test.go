package scenario

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
)

// loadPause leaves most of the machine to the mirror and to other tests.
var loadPause = scaled(50*time.Millisecond, 25*time.Millisecond)

// load writes to a topic in the background.
type load struct {
	t          *testing.T
	site       *mirrortest.Site
	topic      string
	partitions int32

	stopping atomic.Bool
	writers  sync.WaitGroup
	// numbered counts the records that were made, and committed those that consumers must see.
	numbered, committed atomic.Int64
	// ceiling, unless it is 0, pauses the load while it has made more records than that.
	ceiling atomic.Int64
	// eased slows the load to a tenth, for a stretch in which the test only needs it to go on.
	eased atomic.Bool
}

func newLoad(t *testing.T, site *mirrortest.Site, topic string) *load {
	l := &load{t: t, site: site, topic: topic, partitions: int32(len(site.Ends(topic)))}
	t.Cleanup(l.writers.Wait)
	return l
}

// startPlainLoad writes a log without gaps.
func startPlainLoad(t *testing.T, site *mirrortest.Site, topic string) *load {
	l := newLoad(t, site, topic)
	random := rand.New(rand.NewPCG(0, 0))
	l.repeat(func(client *kgo.Client) error {
		records := l.records(random, 40)
		err := client.ProduceSync(t.Context(), records...).FirstErr()
		if err == nil {
			l.committed.Add(int64(len(records)))
		}
		return err
	})
	return l
}

// startTransactionalLoad has three producers, each with its own codec, that abort one transaction in three.
func startTransactionalLoad(t *testing.T, site *mirrortest.Site, topic string, seed uint64) *load {
	l := newLoad(t, site, topic)
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		l.repeat(func(client *kgo.Client) error { return l.transact(client, random) },
			kgo.TransactionalID(mirrortest.Name(t)), kgo.ProducerBatchCompression(codec))
	}
	return l
}

func (l *load) transact(client *kgo.Client, random *rand.Rand) error {
	ctx, cancel := context.WithTimeout(l.t.Context(), mirrortest.Patience)
	defer cancel()
	records, commit := l.records(random, scaled(60, 200)), random.IntN(3) > 0
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return multierr.Append(err, client.EndTransaction(ctx, kgo.TryAbort))
	}
	err := client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
	if err == nil && commit {
		l.committed.Add(int64(len(records)))
	}
	return err
}

func (l *load) records(random *rand.Rand, atMost int) []*kgo.Record {
	count := 1 + random.IntN(atMost)
	records := mirrortest.Records(int(l.numbered.Add(int64(count)))-count, count)
	for _, record := range records {
		record.Topic, record.Partition = l.topic, random.Int32N(l.partitions)
	}
	return records
}

// repeat stops only after a step that succeeded, so that it leaves no transaction open.
func (l *load) repeat(step func(*kgo.Client) error, options ...kgo.Opt) {
	client := l.site.NewClient(options...)
	l.writers.Go(func() {
		for ; l.t.Context().Err() == nil; time.Sleep(loadPause) {
			if ceiling := l.ceiling.Load(); ceiling > 0 && l.numbered.Load() > ceiling && !l.stopping.Load() {
				continue
			}
			if l.eased.Load() {
				time.Sleep(9 * loadPause)
			}
			switch err := step(client); {
			case err == nil && l.stopping.Load():
				return
			case err != nil && l.t.Context().Err() == nil:
				l.t.Logf("the load takes a new producer after: %v", err)
				client = l.site.NewClient(options...)
			}
		}
	})
}

func (l *load) stop() {
	l.stopping.Store(true)
	l.writers.Wait()
}

// finish stops the load, and checks that the host has copied all of it to b.
func (l *load) finish(host *mirrortest.Host, b *mirrortest.Site) (records int) {
	l.t.Helper()
	l.stop()
	host.AwaitCaughtUp(l.topic)
	records = mirrortest.AssertIdentical(l.t, l.site, b, l.topic)
	// A commit whose answer was lost adds records that the load did not count.
	if committed := int(l.committed.Load()); committed == 0 || records < committed {
		l.t.Errorf("the clusters have %d records, and the load committed %d", records, committed)
	}
	return records
}

// awaitGrowth waits until every partition of a topic has grown.
func awaitGrowth(site *mirrortest.Site, topic string) {
	for partition, end := range site.Ends(topic) {
		site.AwaitEnd(topic, int32(partition), end+1)
	}
}
