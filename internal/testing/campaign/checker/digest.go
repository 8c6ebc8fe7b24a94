package checker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Digest stands for all records of one partition, in logs that are too long to keep in memory.
type Digest struct {
	Records int64
	Sum     [sha256.Size]byte
}

// Digests reads a topic up to its ends with an ordinary consumer.
func Digests(ctx context.Context, cluster []kgo.Opt, isolation kgo.IsolationLevel, topic string, ends Ends) (map[Partition]Digest, error) {
	// Markers are asked for only because a log may end in one.
	client, err := kgo.NewClient(append(slices.Clone(cluster), kgo.ConsumeTopics(topic), kgo.KeepControlRecords(), kgo.FetchIsolationLevel(isolation))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	unread, hashes, counts := maps.Clone(ends), make(map[Partition]hash.Hash), make(map[Partition]int64)
	for p := range ends {
		hashes[p] = sha256.New()
	}
	for maps.DeleteFunc(unread, func(_ Partition, end int64) bool { return end == 0 }); len(unread) > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("with %d partitions left to read: %w", len(unread), err)
		}
		for record := range fetches.RecordsAll() {
			p := Partition{record.Topic, record.Partition}
			if record.Offset >= ends[p] {
				return nil, fmt.Errorf("offset %d lies beyond the end of %s", record.Offset, p)
			}
			if !record.Attrs.IsControl() {
				counts[p]++
				_, _ = fmt.Fprintln(hashes[p], record.Offset, RecordOf(record).Sum)
			}
			if record.Offset+1 == ends[p] {
				delete(unread, p)
			}
		}
	}
	digests := make(map[Partition]Digest, len(ends))
	for p, h := range hashes {
		digests[p] = Digest{Records: counts[p], Sum: [sha256.Size]byte(h.Sum(nil))}
	}
	return digests, nil
}
