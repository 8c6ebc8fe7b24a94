package recovery

import (
	"context"
	"time"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Kind is the sync that measures the recovery point. It cannot be switched off.
const Kind lifecycle.SyncKind = "recovery-point"

// LongestInterval is the most time between two of its rounds.
const LongestInterval = 10 * time.Second

// Meter measures and stores the recovery point of each topic. The zero Meter is ready for use.
type Meter struct {
	watch    Watch[struct{}]
	snapshot ledger.Snapshot
	// round is that of the last sample, and stored the version of the latest recovery point as this meter has left it.
	round  int64
	stored coordinator.Version
	peaks  map[string]peak
	last   Sample[struct{}]
}

// Measure does one round for the host with that ID, and says when the next is due: after a second, or a millisecond for each partition.
func (p *Meter) Measure(ctx context.Context, m Mirror, host string, mayWrite func() error) (next time.Duration, err error) {
	if p.snapshot, err = m.Book.Glance(ctx, p.snapshot); err != nil {
		return 0, err
	}
	if p.snapshot.Recovery.Version != p.stored {
		// Another host has measured meanwhile, and its rounds must not be ordered among these older samples.
		p.watch.Samples, p.stored = nil, p.snapshot.Recovery.Version
	}
	for _, reach := range p.snapshot.RecoveryPoints() {
		p.round = max(p.round, reach.Point.Round)
	}
	p.round = max(p.round, p.snapshot.Recovery.Value.Round) + 1
	sourceErr := p.watch.Sample(ctx, m, p.snapshot, ledger.Moment{Round: p.round, At: time.Now(), Host: host}, struct{}{})
	p.noteRates(p.watch.Samples[len(p.watch.Samples)-1])
	copies, snapshot, err := p.watch.Check(ctx, m)
	if err != nil {
		return 0, multierr.Append(sourceErr, err)
	}
	var reached []ledger.Moment
	for _, c := range copies {
		reached = append(reached, c.Reached)
	}
	p.watch.DropBefore(ledger.Earliest(reached))
	next = max(time.Second, time.Duration(len(snapshot.Partitions))*time.Millisecond)
	return next, multierr.Append(sourceErr, p.store(ctx, m.Book, snapshot, copies, mayWrite))
}

func (p *Meter) noteRates(sample Sample[struct{}]) {
	if len(sample.Ends) == 0 {
		return
	}
	peaks := make(map[string]peak, len(sample.Ends))
	for key, ends := range sample.Ends {
		peaks[key] = p.peaks[key].after(p.last.Ends[key], ends, sample.At.Sub(p.last.At), sample.At)
	}
	p.peaks, p.last = peaks, sample
}

// store writes the pages before the latest point, so that a topic which has fallen behind never seems to share it.
func (p *Meter) store(ctx context.Context, book ledger.Book, snapshot ledger.Snapshot, copies map[string]Copy, mayWrite func() error) error {
	reaches, latest := advance(snapshot, copies, p.peaks)
	err := multierr.Append(snapshot.Recovery.Err, book.Recovered.Replace(ctx, snapshot.Recovered, reaches, mayWrite))
	if err != nil || latest.Round == snapshot.Recovery.Value.Round {
		return err
	}
	if err := mayWrite(); err != nil {
		return err
	}
	row, err := book.Recovery.Put(ctx, ledger.RecoveryName, p.stored, latest)
	if err == nil {
		p.stored = row.Version
	}
	return err
}

// advance gives what to store for each topic, and the latest recovery point of any.
func advance(snapshot ledger.Snapshot, copies map[string]Copy, peaks map[string]peak) (_ map[string]ledger.Reach, latest ledger.Moment) {
	reaches, latest := snapshot.RecoveryPoints(), snapshot.Recovery.Value
	for key, c := range copies {
		topic := snapshot.Topics[key].Value
		reach, has := reaches[key]
		if has && len(c.Kept) >= len(reach.Ends) && !reach.HeldBy(topic, func(partition int32) int64 { return c.Kept[partition] }) {
			// The copy has lost its tail, or some of it has turned out not to be the source's.
			reach, has = ledger.Reach{}, false
			delete(reaches, key)
		}
		if c.Reached.Round > reach.Point.Round && !c.Failed {
			reach.DestinationID, reach.Ends, reach.Point, has = topic.DestinationID, c.Ends, c.Reached, true
		}
		if measured, sampled := peaks[key]; sampled {
			reach.Rate = measured.rate
		}
		if has {
			reaches[key] = reach
		}
		if reach.Point.Round > latest.Round {
			latest = reach.Point
		}
	}
	for key, reach := range reaches {
		if reach.Point.Round == latest.Round {
			reach.Point = ledger.Moment{}
			reaches[key] = reach
		}
	}
	return reaches, latest
}
