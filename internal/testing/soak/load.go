package main

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	burstRecords = 40
	burstPeriod  = 500 * time.Millisecond
)

// write sends bursts of records to all partitions, with a new producer, until it has sent that many or meets an error.
// In a transactional topic each burst is a transaction, and the second of every five is aborted.
func (s *site) write(ctx context.Context, name string, k kind, partitions, bursts int) error {
	options := []kgo.Opt{kgo.DefaultProduceTopic(name), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	if k.transactional() {
		options = append(options, kgo.TransactionalID(name))
	}
	producer, err := s.dial(options...)
	if err != nil {
		return err
	}
	defer producer.Close()
	// A record that is on its way does not heed its context.
	defer context.AfterFunc(ctx, producer.Close)()
	for i := range bursts {
		if k.transactional() {
			if err := producer.BeginTransaction(); err != nil {
				return err
			}
		}
		if err := producer.ProduceSync(ctx, burst(k, partitions)...).FirstErr(); err != nil {
			return err
		}
		if k.transactional() {
			if err := producer.EndTransaction(ctx, i%5 != 1); err != nil {
				return err
			}
		}
		pause(ctx, burstPeriod)
	}
	return nil
}

func burst(k kind, partitions int) []*kgo.Record {
	records := make([]*kgo.Record, burstRecords)
	for i := range records {
		records[i] = &kgo.Record{
			Partition: int32(i % partitions), Key: fmt.Appendf(nil, "key-%d", mathrand.N(500)), Value: []byte(rand.Text() + rand.Text()),
			Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(rand.Text())}},
		}
		if k == compacted && i%10 == 0 {
			records[i].Value = nil
		}
	}
	return records
}

// keepWriting replaces its producer twice a minute, so that producer IDs come and go too.
// It ignores errors, which a broker's restart causes: a round fails if a topic gets no new records.
func (s *site) keepWriting(ctx context.Context, name string, k kind, partitions int) {
	for ctx.Err() == nil {
		if s.write(ctx, name, k, partitions, 60) != nil {
			pause(ctx, burstPeriod)
		}
	}
}
