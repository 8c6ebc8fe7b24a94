package scenario

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/mirror"
)

// censor drops the records whose value begins with "drop". In the others it writes over the value's first byte, which shows if it is done twice.
func censor(record *kgo.Record) (keep bool, _ error) {
	if bytes.HasPrefix(record.Value, []byte("drop")) {
		return false, nil
	}
	record.Value[0]++
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: "from", Value: []byte(record.Topic)})
	return true, nil
}

func censoring(topic, version string) mirror.Option {
	return mirror.WithMasks(mirror.Mask{Topics: []string{topic}, Version: version, Apply: censor})
}

func withValues(values ...string) (records []*kgo.Record) {
	for _, value := range values {
		records = append(records, &kgo.Record{Value: []byte(value)})
	}
	return records
}

func assertVerifies(t *testing.T, host *mirrortest.Host, want bool) {
	t.Helper()
	if verified, err := host.Verify(t.Context()); err != nil || verified.OK() != want {
		t.Errorf("the verification gives %+v and %v", verified, err)
	}
}

func TestMaskedRecordsKeepTheirOffsets(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	plain := name + "-plain"
	a.CreateFilled(plain, 1, 10)
	a.CreateTopic(name, 1)
	a.NewBatcher(kgo.ProducerBatchCompression(kgo.ZstdCompression())).Write(name, 0, withValues("drop", "a1", "a2", "drop", "drop", "a5")...)
	producer := a.NewTransactor()
	// An empty value would make the mask panic, so this shows that it sees no aborted record.
	producer.Write(name, 0, withValues("")...).Abort()
	producer.Write(name, 0, withValues("a8", "drop")...).Commit()
	a.DecidedEnds(name)
	a.Commit(name, name, 4)
	// Dropped records are no holes, and so spend none of the budget.
	options := []mirror.Option{censoring(name, "1"), mirror.WithPaddingBudget(0)}
	assertPasses(t, preflight(t, name, a, b, options...))

	host := mirrortest.StartSyncing(t, name, a, b, options...)
	awaitSynced(t, host)
	host.Stop()
	a.Write(name, 0, withValues("a11")...)
	host = mirrortest.StartSyncing(t, name, a, b, options...)
	awaitSynced(t, host)
	host.Stop()
	// This host must align on a masked record.
	a.Write(name, 0, withValues("a12")...)
	host = mirrortest.StartSyncing(t, name, a, b, options...)
	awaitSynced(t, host)

	assertValues(t, b, name, 0, "1=b1", "2=b2", "5=b5", "8=b8", "11=b11", "12=b12")
	if first, original := b.ReadCommitted(name)[0][0], a.ReadCommitted(name)[0][1]; string(first.Headers[0].Value) != name || !first.Timestamp.Equal(original.Timestamp) {
		t.Errorf("the first record is %+v", first)
	}
	mirrortest.AssertOffsets(t, "the commits", b.Committed(name, name), 4)
	mirrortest.AssertIdentical(t, a, b, plain)
	assertVerifies(t, host, true)
	forgetful, err := mirror.New(name, a.Cluster(), b.Cluster(), append(mirrortest.Options(name), mirror.WithMasks(mirror.Mask{
		Topics: []string{name}, Version: "1", Apply: func(*kgo.Record) (bool, error) { return true, nil },
	}))...)
	mirrortest.Must(t, "make a mirror whose mask does something else", err)
	if verified, err := forgetful.Verify(t.Context()); err != nil || verified.Partitions[0].Difference == nil {
		t.Errorf("with another function the verification gives %+v and %v", verified, err)
	}

	onB := operatorOn(t, b, name)
	if _, err := onB.Reverse(onB.ctx(), name, a.Cluster()); !errors.Is(err, mirror.ErrTopicConflict) {
		t.Errorf("the reversal gives %v", err)
	}
	onB.assertStates(mirror.Mirroring, mirror.Mirroring)
	if report, err := onB.Promote(onB.ctx(), name, a.Cluster()); err != nil || !report.Safe() {
		t.Fatalf("the promotion gives %+v and %v", report, err)
	}
	b.Write(name, 0, withValues("later")...)
	back := mirrortest.Start(t, name, b, a)
	if failure := back.AwaitFailure(name, 0, mirror.ErrTopicConflict); !strings.Contains(failure.Detail, "masked") {
		t.Errorf("the failback has %v", failure)
	}
	back.AwaitCaughtUp(plain)
	mirrortest.AssertOffsets(t, "the original's ends", a.Ends(name), 13)
}

func TestAMaskThatFailsLetsNothingThroughAndHoldsUpNoOtherPartition(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateTopic(name, 3)
	for partition, value := range []string{"error", "panic", "fine"} {
		a.Write(name, int32(partition), withValues("a0")...)
		a.NewBatcher().Write(name, int32(partition), withValues("a1", value)...)
		a.Write(name, int32(partition), withValues("a3")...)
	}
	var mended atomic.Bool
	host := mirrortest.Start(t, name, a, b, mirror.WithMasks(mirror.Mask{Topics: []string{name}, Version: "1", Apply: func(record *kgo.Record) (bool, error) {
		switch value := string(record.Value); {
		case mended.Load():
		case value == "error":
			return true, errors.New("a secret")
		case value == "panic":
			panic("a secret")
		}
		return censor(record)
	}}))

	for partition, phrase := range []string{"returned a *errors.errorString", "panicked with a string"} {
		failure := host.AwaitFailure(name, int32(partition), mirror.ErrMask)
		if assertFailure(t, failure, 2, phrase); strings.Contains(failure.Error(), "secret") {
			t.Errorf("the failure quotes the record: %v", failure)
		}
		b.AwaitEnd(name, int32(partition), 1)
	}
	host.AwaitCaughtUp(name, 2)
	mirrortest.AssertOffsets(t, "the ends", b.Ends(name), 1, 1, 4)

	mended.Store(true)
	host.AwaitCaughtUp(name)
	assertValues(t, b, name, 0, "0=b0", "1=b1", "2=frror", "3=b3")
}

func TestAHostWithAnotherMaskCopiesNothing(t *testing.T) {
	t.Parallel()
	a, b, name := pair(t)
	a.CreateTopic(name, 1)
	a.Write(name, 0, withValues("a0")...)
	host := mirrortest.Start(t, name, a, b, censoring(name, "1"))
	host.AwaitCaughtUp(name)
	a.Write(name, 0, withValues("drop")...)
	host.AwaitCaughtUp(name)

	for i, options := range [][]mirror.Option{nil, {censoring(name, "2")}} {
		host.Stop()
		a.Write(name, 0, withValues("a")...)
		host = mirrortest.Start(t, name, a, b, options...)
		host.AwaitPartition(name, 0, "to name its own mask", func(p mirror.PartitionStatus) bool {
			return p.Failure != nil && p.Failure.Cause == mirror.ErrMask && strings.HasSuffix(p.Failure.Detail, []string{"no mask", `"2"`}[i])
		})
		assertVerifies(t, host, false)
		assertFinding(t, topicOf(t, preflight(t, name, a, b, options...), name).Findings, mirror.AspectClash, true, "was begun with the mask")
		mirrortest.AssertOffsets(t, "the ends", b.Ends(name), 2)
	}

	b.DeleteTopic(name)
	onB := operatorOn(t, b, name)
	onB.do(onB.Recover)
	host.AwaitCaughtUp(name)
	assertValues(t, b, name, 0, "0=b0", "2=b", "3=b")
}

func TestAMaskedTopicCanBeTranslatedOrInTheAtomicSet(t *testing.T) {
	t.Parallel()
	t.Run("translated", func(t *testing.T) {
		t.Parallel()
		a, b, name := pair(t)
		a.CreateTopic(name, 1)
		a.NewBatcher().Write(name, 0, withValues(slices.Repeat([]string{"drop", "a"}, 2000)...)...)
		a.Commit(name, name, 101)
		host := mirrortest.StartSyncing(t, name, a, b, censoring(name, "1"), mirror.WithTranslatedTopics(name))
		awaitSynced(t, host)
		mirrortest.AssertOffsets(t, "the ends", b.Ends(name), 2000)
		mirrortest.AssertOffsets(t, "the commits", b.Committed(name, name), 50)
		assertVerifies(t, host, true)
	})
	t.Run("atomic", func(t *testing.T) {
		t.Parallel()
		o := newOverlap(t, mirror.WithMasks(mirror.Mask{Topics: []string{".*-out"}, Version: "1", Apply: censor}))
		if report := o.admin.stop(); !report.Transactions.Whole {
			t.Errorf("the report is %+v", report)
		}
		assertValues(t, o.b, o.out, 0, "1=xhole")
		assertValues(t, o.b, o.out, 1, "0=xhole")
	})
}
