package scenario

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/fetch"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

func TestABacklogOfSmallBatchesIsMergedUnlessThatIsSwitchedOff(t *testing.T) {
	t.Parallel()
	const records = 400
	for name, codec := range map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()} {
		for suffix, merging := range map[string]bool{" merged": true, " pinned": false} {
			t.Run(name+suffix, func(t *testing.T) {
				t.Parallel()
				a, b, topic := pair(t)
				a.CreateTopic(topic, 1)
				batcher := a.NewBatcher(kgo.ProducerBatchCompression(codec))
				for _, record := range mirrortest.Records(0, records) {
					record.Value = bytes.Repeat(record.Value, 30)
					batcher.Write(topic, 0, record)
				}

				host := mirrortest.Start(t, topic, a, b, mirror.WithBatchMerging(merging))

				assertCopied(t, host, a, b, topic, records)
				if written := host.Totals().Written; (written[fetch.Merge].Records > 0) != merging {
					t.Errorf("the routes are %+v", written)
				}
			})
		}
	}
}
