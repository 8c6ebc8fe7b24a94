package pooltest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/fetch"
)

var checks = []check{
	{"records", checkRecords},
	{"restart", checkRestart},
	{"crash with a write in flight", checkCrash},
	{"late write of an earlier host", checkLateWrite},
	{"release", checkRelease},
	{"lost lease", func(r *rig) { checkNoWriteAfter(r, "Config.Held is false", func(h *host) { h.lapsed.Store(true) }) }},
	{"ended context", func(r *rig) { checkNoWriteAfter(r, "the pool's context has ended", func(h *host) { h.cancel() }) }},
	{"lag", checkLag},
	{"mask", checkMask},
	{"failing mask", checkFailingMask},
	{"foreign write", checkForeignWrite},
	{"stop", checkStop},
	{"promotion", checkPromotion},
}

// startCaughtUp gives a pool that has copied a log with gaps.
func (r *rig) startCaughtUp() *host {
	r.source.writeWithGaps()
	h := r.start(r.task())
	h.awaitCaughtUp()
	return h
}

func checkRecords(r *rig) {
	r.source.write(r.records(5)...)
	var start kadm.Offsets
	start.AddOffset(sourceTopic, 0, 3, -1)
	_, err := r.source.admin.DeleteRecords(r.ctx, start)
	r.must("trimming the source", err)
	r.source.write(
		&kgo.Record{}, &kgo.Record{Key: []byte{}, Value: []byte{}}, &kgo.Record{Key: []byte("large"), Value: bytes.Repeat([]byte("large"), 100_000)},
		&kgo.Record{Headers: []kgo.RecordHeader{{Key: "twice"}, {Key: "twice", Value: []byte{}}}},
	)
	h := r.startCaughtUp()
	r.checkCopy(r.source.read())
	// A task that the pool has already must change nothing.
	h.Assign([]fetch.Task{r.task()})
	r.source.writeWithGaps()
	h.awaitCaughtUp()
	r.checkCopy(r.source.read())
	if all := h.Progress(); len(all) != 1 {
		r.failf("Progress has %d entries for one partition", len(all))
	}
}

func checkRestart(r *rig) {
	h := r.startCaughtUp()
	r.must("releasing the partition", h.release(patience))
	h.end()
	r.source.writeWithGaps()
	h = r.start(r.task())
	h.awaitProgress("the copy to catch up or fail", func(p lifecycle.Progress) bool { return r.caughtUp(p) || p.State == lifecycle.Failed })
	r.checkCopy(r.source.read())
	h.awaitCaughtUp()
}

// crash ends a pool whose write has yet to land. The write follows a gap, so its records are misplaced unless that was recorded.
func (r *rig) crash() *heldWrite {
	h := r.startCaughtUp()
	held := r.destination.holdNextWrite()
	r.source.begin(2)(kgo.TryAbort)
	r.source.write(r.records(3)...)
	held.await()
	h.end()
	return held
}

func checkCrash(r *rig) {
	r.crash().land()
	originals := r.source.read()
	r.checkCopy(originals[:min(len(originals), len(r.destination.read()))])
	r.source.writeWithGaps()
	r.start(r.task()).awaitCaughtUp()
	r.checkCopy(r.source.read())
}

// checkLateWrite lets a write land after the next pool has copied the same records. That must do no harm, or not go unnoticed.
func checkLateWrite(r *rig) {
	held := r.crash()
	h := r.start(r.task())
	h.awaitCaughtUp()
	end := r.destination.end()
	held.letGo()
	// A broker that drops the write as a duplicate shows nothing to wait for.
	time.Sleep(watchFor / 4)
	r.source.write(r.records(2)...)
	if h.awaitProgress("the copy to catch up or fail", func(p lifecycle.Progress) bool { return r.caughtUp(p) || p.State == lifecycle.Failed }).State != lifecycle.Failed {
		r.checkCopy(r.source.read())
	} else {
		r.checkFork(end)
	}
}

// checkFork makes sure that a stop would count the destination's log as a copy up to an offset, and no further.
func (r *rig) checkFork(want int64) {
	r.await("the divergence to be stored", func() error {
		if fork := r.record().Mirrored(r.destination.end()).Destination; fork != want {
			return fmt.Errorf("the destination counts as a copy up to offset %d, and is one up to %d", fork, want)
		}
		return nil
	})
}

func checkRelease(r *rig) {
	h := r.startCaughtUp()
	held := r.destination.holdNextWrite()
	r.source.write(r.records(3)...)
	held.await()
	if h.release(watchFor/4) == nil {
		r.failf("Release has returned nil while a write was in flight")
	}
	held.land()
	r.must("releasing the partition again", h.release(patience))
	end := r.destination.end()
	r.source.write(r.records(3)...)
	r.watch("nothing may be written after Release", r.staysAt(end))
	if progress := h.progress(); progress.Topic != "" {
		r.failf("Progress has %q after Release", progress)
	}
	h.Assign([]fetch.Task{r.task()})
	h.awaitCaughtUp()
	r.checkCopy(r.source.read())
}

func checkNoWriteAfter(r *rig, when string, cause func(*host)) {
	cause(r.startCaughtUp())
	end := r.destination.end()
	r.source.write(r.records(3)...)
	r.watch("nothing may be written once "+when, r.staysAt(end))
}

func checkLag(r *rig) {
	h := r.startCaughtUp()
	behind := func(why string, copiedUpTo int64) {
		h.awaitProgress("the lag of "+why+" to show", func(p lifecycle.Progress) bool {
			lag, known := p.Lag()
			return !known || lag > 0
		})
		r.watch("the position must not pass "+why, func() error {
			p := h.progress()
			if lag, known := p.Lag(); p.Destination.Known() && p.Position > copiedUpTo || known && lag == 0 {
				return fmt.Errorf("the pool says %q at position %d, and has copied up to %d", p, p.Position, copiedUpTo)
			}
			return nil
		})
	}
	position := r.source.end()
	endTransaction := r.source.begin(2)
	behind("an open transaction", position)
	held := r.destination.holdNextWrite()
	endTransaction(kgo.TryCommit)
	held.await()
	behind("a write that has not landed", position)
	held.land()
	h.awaitCaughtUp()
	r.checkCopy(r.source.read())
}

// hide drops every third offset and changes the other records. Applied twice, it gives another result.
func hide(record *kgo.Record) (keep bool, err error) {
	record.Value, record.Headers = fmt.Appendf(nil, "%d bytes of %s", len(record.Value), record.Topic), nil
	return record.Offset%3 != 0, nil
}

func checkMask(r *rig) {
	r.masks = []fetch.Mask{{Topics: []string{sourceTopic}, Version: "1", Apply: hide}}
	masked := func() []*kgo.Record {
		return slices.DeleteFunc(r.source.read(), func(record *kgo.Record) bool {
			keep, _ := hide(record)
			return !keep
		})
	}
	for range 2 {
		h := r.startCaughtUp()
		r.checkCopy(masked())
		h.end()
	}
	task, end := r.task(), r.destination.end()
	r.masks = nil
	r.source.write(r.records(3)...)
	r.start(task).awaitFailure(lifecycle.ErrMask)
	r.must("a host without the topic's mask may copy nothing", r.staysAt(end)())
}

func checkFailingMask(r *rig) {
	r.masks = []fetch.Mask{{Topics: []string{sourceTopic}, Version: "1", Apply: func(record *kgo.Record) (bool, error) {
		if string(record.Key) == "bad" {
			return true, errors.New("it cannot be masked")
		}
		return true, nil
	}}}
	h := r.startCaughtUp()
	end := r.destination.end()
	r.source.write(&kgo.Record{Key: []byte("bad")})
	h.awaitFailure(lifecycle.ErrMask)
	r.must("a record on which the mask fails may not be copied", r.staysAt(end)())
}

func checkForeignWrite(r *rig) {
	h := r.startCaughtUp()
	// The foreign record lands after the pool has last looked, and before its own.
	end, held := r.destination.end(), r.destination.holdNextWrite()
	r.source.write(r.records(3)...)
	held.await()
	r.destination.write(r.records(1)...)
	held.land()
	h.awaitFailure(lifecycle.ErrForeignWrite)
	r.checkFork(end)
	h.end()
	r.start(r.task()).awaitFailure(lifecycle.ErrForeignWrite)
}
