//go:build !race

package versions

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

var cases = map[string]func(pair){
	"codecs": copiesCodecs, "transactions": copiesTransactions, "compacted": copiesCleanedLog, "trimmed": copiesTrimmedLog,
	"append-time": copiesAppendTime, "restart": resumesMidCopy, "configs": syncsConfigs, "promote": checksAndPromotes,
	"stop": stops, "failback": failsBack,
}

var oldFormatCases = map[string]func(pair){
	"formats": copiesChangingFormats, "compacted-0": format0.copiesCleanedLog, "compacted-1": format1.copiesCleanedLog,
	"append-time-1": copiesOldAppendTime,
}

func TestPairs(t *testing.T) {
	for _, source := range sources {
		if source != oldest && !wholeMatrix() {
			continue
		}
		t.Run(source.String(), func(t *testing.T) {
			var a *kafkatest.Cluster
			if source == oldest {
				a = source.shared(t)
			} else {
				a = kafkatest.New(t, source.options())
			}
			for _, destination := range destinations {
				if destination != newest && !wholeMatrix() {
					continue
				}
				t.Run(destination.String(), func(t *testing.T) {
					runCases(t, cases, source, a, destination.shared(t))
					if source.oldFormats {
						runCases(t, oldFormatCases, source, a, destination.shared(t))
					}
				})
			}
		})
	}
	if wholeMatrix() {
		t.Run("oldest destination", testOldestDestination)
		t.Run("oldest with two brokers", testOldestWithTwoBrokers)
	}
}

func testOldestDestination(t *testing.T) {
	runCases(t, cases, newest, newest.shared(t), kafkatest.New(t, kafkatest.Options{Version: "2.8.2"}))
}

func runCases(t *testing.T, cases map[string]func(pair), source release, a, b *kafkatest.Cluster) {
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newPair(t, source, a, b))
		})
	}
}

// oldCodecs are those that every message format has.
var oldCodecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()}

func copiesCodecs(p pair) {
	codecs := oldCodecs
	if !p.source.noZstd {
		codecs = append(slices.Clone(codecs), kgo.ZstdCompression())
	}
	p.create(int32(len(codecs)))
	writeAll := func(first int) {
		for partition, codec := range codecs {
			p.a.NewBatcher(kgo.ProducerBatchCompression(codec)).Write(p.name, int32(partition), mirrortest.Records(first, 500)...)
		}
	}
	writeAll(0)
	host := p.start()
	host.AwaitCaughtUp(p.name)
	writeAll(500)
	p.assertCopied(host, 1000*len(codecs))
	for partition, records := range p.a.ReadCommitted(p.name) {
		if codec := records[0].Attrs.CompressionType(); int(codec) != partition {
			p.Errorf("the source's partition %d has codec %d", partition, codec)
		}
	}
}

func copiesTransactions(p pair) {
	p.create(1)
	first, second := p.a.NewTransactor(), p.a.NewTransactor()
	first.Write(p.name, 0, mirrortest.Records(0, 10)...)
	second.Write(p.name, 0, mirrortest.Records(10, 10)...)
	first.Write(p.name, 0, mirrortest.Records(20, 10)...).Commit()
	second.Abort()
	host := p.start()
	p.assertCopied(host, 20)

	first.Write(p.name, 0, mirrortest.Records(30, 10)...)
	second.Write(p.name, 0, mirrortest.Records(40, 10)...).Commit()
	first.Abort()
	p.assertCopied(host, 30)
}

var eagerCleaning = []string{"cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=100"}

// rewritten gives 30 keys, and then new values for the first two, three in the middle, and the last.
func rewritten() (first, second []*kgo.Record) {
	return mirrortest.Records(0, 30), slices.Concat(mirrortest.Records(0, 2), mirrortest.Records(10, 3), mirrortest.Records(29, 1))
}

// clean closes segments with further keys until each key is left once, and gives the records that remain.
func (p pair) clean(producer *mirrortest.Batcher) (left []*kgo.Record) {
	p.Helper()
	closers := 0
	mirrortest.Eventually(p, "the cleaner", func() error {
		closers++
		producer.Write(p.name, 0, kgo.KeyStringRecord(fmt.Sprint("closer-", closers), "closes a segment"))
		if left = p.a.ReadCommitted(p.name)[0]; len(left) != 30+closers {
			return fmt.Errorf("%d records are left, want %d", len(left), 30+closers)
		}
		return nil
	})
	return left
}

func copiesCleanedLog(p pair) {
	p.create(1, eagerCleaning...)
	producer := p.a.NewBatcher(kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	first, second := rewritten()
	second[0].Value = nil
	producer.Write(p.name, 0, first...)
	producer.Write(p.name, 0, second...)
	left := p.clean(producer)
	p.assertCopied(p.start(), len(left))
}

func copiesTrimmedLog(p pair) {
	p.create(1)
	p.write(0, 100)
	p.a.Trim(p.name, 0, 37)
	p.assertCopied(p.start(), 63)
}

func copiesAppendTime(p pair) {
	p.create(1, "message.timestamp.type=LogAppendTime")
	for _, codec := range oldCodecs {
		p.a.NewBatcher(kgo.ProducerBatchCompression(codec)).Write(p.name, 0, mirrortest.Records(0, 20)...)
	}
	p.assertCopied(p.start(), 20*len(oldCodecs))
}

func resumesMidCopy(p pair) {
	const batches, perBatch = 40, 10
	p.create(1)
	producer := p.a.NewTransactor(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range batches {
		records := mirrortest.Records(i*perBatch, perBatch)
		for _, record := range records {
			record.Value = slices.Repeat(record.Value, 1000)
		}
		if producer.Write(p.name, 0, records...); i%10 == 9 {
			producer.Commit()
		}
	}
	end := p.a.DecidedEnds(p.name)[0]
	slow := p.start(mirror.WithRateLimit(100 << 10))
	slow.AwaitPartition(p.name, 0, "to begin", func(s mirror.PartitionStatus) bool { return s.Position > 0 })
	slow.Stop()
	if reached := p.b.Ends(p.name)[0]; reached >= end {
		p.Fatalf("the first host copied all %d offsets", reached)
	}
	p.assertCopied(p.start(), batches*perBatch)
}

func syncsConfigs(p pair) {
	configs := []string{"retention.ms=123456789", "max.message.bytes=2000000"}
	set := configs
	if p.source.oldFormats {
		// Kafka 4 knows none of these keys.
		set = append(slices.Clone(configs), "message.format.version=0.11.0", "message.downconversion.enable=false", "message.timestamp.difference.max.ms=3600000")
	}
	p.create(1, set...)
	p.write(0, 10)
	p.a.Commit(p.name, p.name, 7)
	host := p.start()
	p.assertCopied(host, 10)
	p.b.AwaitConfigs(p.name, configs...)

	p.setConfigs(append(slices.Clone(set), "segment.ms=7200000")...)
	p.b.AwaitConfigs(p.name, "segment.ms=7200000")
	p.a.GrowTopic(p.name, 2)
	p.a.Write(p.name, 1, mirrortest.Records(10, 5)...)
	p.assertCopied(host, 15)
	host.AwaitRound(mirrortest.AllKinds()...)
	for _, skipped := range mirrortest.SyncOf(host.Status(), mirror.SyncConfigs).Skipped {
		if !p.source.oldFormats || !strings.HasSuffix(skipped.Subject, "message.downconversion.enable") {
			p.Errorf("the sync skipped %v", skipped)
		}
	}
	if sync := mirrortest.SyncOf(host.Status(), mirror.SyncGroupConfigs); sync.LastError != "" || len(sync.Skipped) > 0 {
		p.Errorf("the sync of group configs is not silent: %+v", sync)
	}
	p.assertFormatNotCopied()
	p.assertWritable(p.admin().Stop(p.ctx(), p.name))
}

func (p pair) assertFormatNotCopied() {
	p.Helper()
	const key = "message.format.version"
	configs, err := p.b.TryConfigs(p.name)
	if mirrortest.Must(p, "read the configs", err); strings.HasPrefix(configs[key], "0.") {
		p.Errorf("the destination has %s=%s", key, configs[key])
	}
}

// assertWritable takes the result of a failover.
func (p pair) assertWritable(report mirror.FailoverReport, err error) {
	p.Helper()
	mirrortest.Must(p, "fail over", err)
	if len(report.Topics) != 1 || report.Topics[0].State != mirror.Stopped || report.Topics[0].Incomplete != "" {
		p.Fatalf("the report is %+v", report)
	}
	if got, want := report.Topics[0].Partitions[0].Position, p.a.Ends(p.name)[0]; got != want {
		p.Fatalf("it stopped at %d, want %d", got, want)
	}
	p.b.Write(p.name, 0, mirrortest.Records(9000, 1)...)
}

func checksAndPromotes(p pair) {
	p.create(1)
	p.a.NewTransactor().Write(p.name, 0, mirrortest.Records(0, 20)...).Commit()
	p.a.DecidedEnds(p.name)
	if preflight := p.check(); !preflight.OK() || len(preflight.Topics) != 1 || preflight.Topics[0].Cost == nil {
		p.Fatalf("Check gives %+v", preflight)
	}
	host := p.start()
	p.a.Commit(p.name+"-1", p.name, 5)
	p.a.Commit(p.name+"-2", p.name, 7)
	p.b.AwaitCommitted(p.name+"-1", p.name, 5)
	p.b.AwaitCommitted(p.name+"-2", p.name, 7)
	p.assertCopied(host, 20)

	p.write(20, 10)
	p.a.Commit(p.name+"-1", p.name, 25)
	p.assertWritable(p.admin().Promote(p.ctx(), p.name, p.a.Cluster(), mirror.QuietFor(200*time.Millisecond)))
	if got := p.b.Committed(p.name+"-1", p.name); !slices.Equal(got, []int64{25}) {
		p.Errorf("after the promotion the group stands at %v, want 25", got)
	}
	mirrortest.AssertRecords(p, p.a.ReadCommitted(p.name)[0], p.b.ReadCommitted(p.name)[0][:30])
}

func stops(p pair) {
	p.create(1, "message.timestamp.type=LogAppendTime")
	p.write(0, 20)
	host := p.start()
	p.assertCopied(host, 20)
	host.Stop()
	p.assertWritable(p.admin().Stop(p.ctx(), p.name))
	p.b.AwaitConfigs(p.name, "message.timestamp.type=LogAppendTime")
}

// failsBack needs the source to serve as a destination, and expects a refusal where it cannot.
func failsBack(p pair) {
	p.create(1)
	p.write(0, 20)
	host := p.start()
	p.assertCopied(host, 20)
	p.assertWritable(p.admin().Stop(p.ctx(), p.name))
	host.Stop()

	back := p
	back.a, back.b = p.b, p.a
	if p.source == oldest || p.source.protocol != "" {
		back.assertRefused("destination", "2.8")
		return
	}
	host = back.start()
	host.AwaitCaughtUp(p.name)
	mirrortest.AssertRecords(p, p.b.ReadCommitted(p.name)[0], p.a.ReadCommitted(p.name)[0])
}
