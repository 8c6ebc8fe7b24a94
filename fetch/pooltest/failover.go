package pooltest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/mirror"
)

// These checks run the pool in a whole mirror.

const group = "billing"

func (r *rig) runMirror() (*mirror.Mirror, *mirror.Admin) {
	destination := mirror.Cluster(r.destination.options...)
	m, err := mirror.New(mirrorName, mirror.Cluster(r.source.options...), destination, mirror.WithPool(r.factory), mirror.WithStore(r.store),
		mirror.WithTopicPrefix("east."), mirror.WithMetadataRefreshInterval(time.Second))
	r.must("making a mirror", err)
	admin, err := mirror.NewAdmin(destination, mirror.WithStore(r.store))
	r.must("making an admin", err)
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	// An error of Run shows in what the check then waits for.
	running.Go(func() { _ = m.Run(ctx) })
	r.atEnd(func() {
		cancel()
		running.Wait()
		admin.Close()
	})
	r.must("waiting for the mirror to catch up", m.WaitCaughtUp(r.patiently()))
	return m, admin
}

// patiently gives the context for one long call.
func (r *rig) patiently() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	r.atEnd(cancel)
	return ctx
}

// commitAtLastRecord has the group stand before the source's last record.
func (r *rig) commitAtLastRecord() {
	originals := r.source.read()
	var offsets kadm.Offsets
	offsets.AddOffset(sourceTopic, 0, originals[len(originals)-1].Offset, -1)
	r.must("committing on the source", r.source.admin.CommitAllOffsets(r.ctx, group, offsets))
}

// standsAt gives a check of the group's commit on the destination.
func (r *rig) standsAt(record *kgo.Record) func() error {
	return func() error {
		commits, err := r.destination.admin.FetchOffsets(r.ctx, group)
		if commit, has := commits.Lookup(destinationTopic, 0); err == nil && (!has || commit.At != record.Offset) {
			return fmt.Errorf("the group stands at offset %d on the destination (has a commit: %t), and its next record is at %d", commit.At, has, record.Offset)
		}
		return err
	}
}

func checkStop(r *rig) {
	r.source.writeWithGaps()
	r.commitAtLastRecord()
	m, admin := r.runMirror()
	originals, copies, caughtUpAt := r.source.read(), r.destination.read(), time.Now()
	r.checkCopy(originals)
	r.await("the group to be synced", r.standsAt(copies[len(copies)-1]))
	for i, original := range originals {
		at, err := m.Translate(r.patiently(), copied, original.Offset)
		if r.must("translating an offset", err); !at.Exact || at.Offset != copies[i].Offset {
			r.failf("the source's offset %d was copied to %d, and Translate gives %+v", original.Offset, copies[i].Offset, at)
		}
	}
	identical := slices.EqualFunc(originals, copies, func(a, b *kgo.Record) bool { return a.Offset == b.Offset })
	r.await("a true status with a recovery point", func() error {
		status := m.Status()
		if len(status.Partitions) != 1 || status.Partitions[0].OffsetsIdentical != identical || status.RecoveryPoint.At.Before(caughtUpAt) {
			return fmt.Errorf("offsets are identical: %t, and the status has %+v with the recovery point %+v", identical, status.Partitions, status.RecoveryPoint)
		}
		return nil
	})
	verification, err := m.Verify(r.patiently())
	if r.must("verifying", err); !verification.OK() || verification.Partitions[0].Compared != int64(len(originals)) {
		r.failf("Verify of %d records gives %v", len(originals), verification.Partitions)
	}
	report, err := admin.Stop(r.patiently(), mirrorName)
	r.must("stopping", err)
	r.checkFailedOver(report)
}

func checkPromotion(r *rig) {
	r.source.writeWithGaps()
	_, admin := r.runMirror()
	r.source.writeWithGaps()
	r.commitAtLastRecord()
	report, err := admin.Promote(r.patiently(), mirrorName, mirror.Cluster(r.source.options...), mirror.QuietFor(100*time.Millisecond))
	r.must("promoting", err)
	r.checkFailedOver(report)
}

// checkFailedOver is for a failover that should have lost nothing.
func (r *rig) checkFailedOver(report mirror.FailoverReport) {
	if len(report.Topics) != 1 || len(report.Topics[0].Partitions) != 1 {
		r.failf("the report should have one partition: %+v", report.Topics)
	}
	topic := report.Topics[0]
	if p := topic.Partitions[0]; topic.State != lifecycle.Stopped || topic.Incomplete != "" || p.Position != r.source.end() || p.KnownLost != 0 {
		r.failf("all is copied up to the source's offset %d, and the report says %+v", r.source.end(), topic)
	}
	r.checkCopy(r.source.read())
	copies := r.destination.read()
	r.must("after the failover", r.standsAt(copies[len(copies)-1])())
	end := r.destination.end()
	r.source.write(r.records(3)...)
	r.watch("nothing may be written after a failover", r.staysAt(end))
}
