package align

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/failure"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// proofOffsets is how far below the fork the two logs are compared. Topic IDs and leader epochs vouch for the rest.
const proofOffsets = 200

var errFound = errors.New("found")

// join checks a log that other producers may have written to. It gives the record to go on with if no record is stranded and none
// would be shifted. Otherwise going on needs consent, and it returns a *Diverged.
func (j Job) join(ctx context.Context, record ledger.Partition, source lifecycle.Range) (ledger.Partition, error) {
	tp := j.Source.Log.TopicPartition
	if err := j.awaitTransactions(ctx); err != nil {
		return record, err
	}
	record, unpaired, err := j.settleJoin(ctx, record)
	if err != nil {
		return record, err
	}
	fork := record.Join.Point
	kept, err := forkIn(ctx, j.Destination, record.Join.Epochs, fork.Destination, j.Extent)
	if err != nil {
		return record, fmt.Errorf("reading the destination's leader epochs: %w", err)
	}
	if kept = min(kept, j.Extent.To); kept < fork.Destination {
		if record, err = j.refiner().Refine(ctx, record, offsetmap.Place{Offset: kept, OnDestination: true}, j.Extent.To); err != nil {
			return record, err
		}
		position, exact := record.Segments.Position(kept)
		if fork = (ledger.Point{Source: position, Destination: kept}); !exact {
			return record, beyondMap(tp, record, position)
		}
	}
	if unpaired != nil && fork.Source > unpaired.Source && fork.Destination > unpaired.Destination {
		// One of the two has lost records since. Beyond the last pair, the logs share nothing.
		fork = *unpaired
	}
	if fork, err = j.belowOmitted(ctx, record, fork, source); err != nil {
		return record, err
	}
	if err := j.checkShared(ctx, record, fork, source); err != nil {
		return record, err
	}

	extra := lifecycle.Range{From: max(fork.Destination, j.Extent.From), To: j.Extent.To}
	var stranded int64
	err = EachRecord(ctx, j.Destination, extra, func(batch.Record) error { stranded++; return nil })
	// A hole at the end stays unreadable, as nobody writes here. It may be damage that hides records, so it needs consent.
	unserved := EndsInHole(j.Compacted, err)
	if err != nil && !unserved {
		return record, fmt.Errorf("counting stranded records: %w", err)
	}
	if stranded == 0 && !unserved && !j.Translated && record.FillOn(fork, j.Extent, j.Start) {
		return record, nil
	}
	shifts, err := j.shifts(ctx, fork, source)
	if err != nil {
		return record, err
	}
	// In a packed history the records are shifted anyway, and a later gap takes up the offset of a stop's fence.
	shifts = shifts && (fork.Source >= record.Packing.Horizon || extra.Len() != 1)
	if stranded > 0 || shifts || unserved {
		taken := lifecycle.Range{From: fork.Destination, To: j.Extent.To}
		found := failure.Stranded(tp, taken, stranded, lifecycle.Range{From: fork.Source, To: source.To}, shifts)
		if unserved {
			found.Detail += "; the destination serves nothing for its last offsets, as when compaction has removed them"
		}
		return record, &Diverged{Divergence: ledger.Divergence{Fork: fork}, Failure: found}
	}
	record.ContinueFrom(fork, j.Extent.To, j.Translated)
	return record, nil
}

// awaitTransactions fails while an earlier producer has a transaction open on the destination, as its marker is still to come.
func (j Job) awaitTransactions(ctx context.Context) error {
	want := cluster.Want{Log: j.Destination.Log, Offset: j.Extent.To, MaxBytes: 1}
	fetched, err := j.Destination.Client.Fetch(ctx, want, cluster.ReadCommitted)
	if err == nil && fetched.StableEnd < j.Extent.To {
		return fmt.Errorf("waiting for a transaction on the destination, open since offset %d, to end or time out", fetched.StableEnd)
	}
	return err
}

// shifts reports whether the source's new records would get other offsets, because the destination has used theirs up.
func (j Job) shifts(ctx context.Context, fork ledger.Point, source lifecycle.Range) (bool, error) {
	if j.Translated || j.Extent.To == fork.Destination || j.Extent.To <= fork.Source {
		return false, nil
	}
	if source.To < j.Extent.To {
		return true, nil
	}
	err := EachRecord(ctx, j.Source, lifecycle.Range{From: max(fork.Source, source.From, j.Start), To: j.Extent.To}, func(batch.Record) error { return errFound })
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// checkShared turns a difference below the fork into a divergence.
func (j Job) checkShared(ctx context.Context, record ledger.Partition, fork ledger.Point, source lifecycle.Range) error {
	err := j.proveShared(ctx, record, fork, source)
	if differs, ok := errors.AsType[*mismatch](err); ok {
		return divergedAt(record, failure.Diverged(j.Source.Log.TopicPartition, differs.offset, differs.what+", where they should share their past"), true)
	}
	if err != nil && !EndsInHole(j.Compacted, err) {
		return fmt.Errorf("comparing the shared past: %w", err)
	}
	return nil
}

// proveShared compares the records just below the fork that both logs still have.
func (j Job) proveShared(ctx context.Context, record ledger.Partition, fork ledger.Point, source lifecycle.Range) error {
	seed := maphash.MakeSeed()
	type digest struct {
		timestamp int64
		body      uint64
	}
	theirs := make(map[int64]digest)
	below := lifecycle.Range{From: max(fork.Destination-proofOffsets, j.Extent.From), To: fork.Destination}
	if err := EachRecord(ctx, j.Destination, below, func(r batch.Record) error {
		theirs[r.Offset] = digest{r.Timestamp, maphash.Bytes(seed, r.Body)}
		return nil
	}); err != nil && !EndsInHole(j.Compacted, err) {
		return j.Source.unlessTooLarge(err)
	}
	below = lifecycle.Range{From: max(fork.Source-proofOffsets, source.From, record.Origin), To: min(fork.Source, source.To)}
	return j.Source.unlessTooLarge(EachRecord(ctx, j.Source, below, func(r batch.Record) error {
		at, exact := record.Segments.Translate(r.Offset)
		// A record that is stranded on the source translates to the offset of the next shared record, so it does not map back.
		back, _ := record.Segments.Position(at)
		if other, has := theirs[at]; has && exact && back == r.Offset && other != (digest{r.Timestamp, maphash.Bytes(seed, r.Body)}) {
			return &mismatch{r.Offset, "the two clusters have different records"}
		}
		return nil
	}))
}
