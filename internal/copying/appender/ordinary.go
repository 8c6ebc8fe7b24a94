package appender

import (
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// This file is for a pool that writes with an ordinary producer. It closes every gap, and stores each before the write that closes it.

// Origin is where a record stood in the source's log.
type Origin struct {
	Offset        int64
	Epoch         int32
	Transactional bool
}

// FitInBatch gives how many of the first records make one write, which is at least one. A producer that refuses a record for
// its size would go on with the next, which would then land in its place. So such a record goes alone.
func FitInBatch[R any](records []R, limit int, size func(R) int) int {
	// mostRecords bounds the gaps that one write adds to the stored map.
	const batchFraming, mostRecords = 128, 5000
	n, bytes := 1, batchFraming+size(records[0])
	for ; n < min(len(records), mostRecords); n++ {
		if bytes += size(records[n]); bytes > limit {
			break
		}
	}
	return n
}

// FromFirstGap gives the source offsets from the first gap before or among the next records to their end. It is empty if they have no gap.
func (a *Appender) FromFirstGap(next []Origin) lifecycle.Range {
	for i, origin := range next {
		if want := a.Cursor.Source + int64(i); origin.Offset != want {
			return lifecycle.Range{From: want, To: next[len(next)-1].Offset + 1}
		}
	}
	return lifecycle.Range{}
}

// Map enters the next records in Record, and gives the cursor that holds once they have landed.
func (a *Appender) Map(next []Origin) route.Cursor {
	at := a.Cursor
	a.copied = a.copied || len(next) > 0
	var jumps []offsetmap.Segment
	for _, origin := range next {
		// A gap counts to the epoch of the record after it. Under the one before, the source would seem to have lost the gap.
		a.see(origin.Epoch, at.Source, origin.Transactional)
		if origin.Offset != at.Source {
			jumps = append(jumps, offsetmap.Segment{Source: origin.Offset, Destination: at.Destination})
		}
		at = route.Cursor{Source: origin.Offset + 1, Destination: at.Destination + 1}
	}
	a.Unstored = a.Record.MapWrite(ledger.Point(a.Cursor), jumps, false) || a.Unstored
	return at
}

// Pass enters gaps that follow the cursor in Record, and gives the cursor that holds once that is stored.
func (a *Appender) Pass(gaps []route.Span) route.Cursor {
	at := a.Cursor
	for _, gap := range gaps {
		a.see(gap.Epoch, at.Source, gap.InTransaction || a.endsTransaction(gap.Kind, gap.Epoch))
		at.Source = gap.To
	}
	a.Unstored = a.Record.MapWrite(ledger.Point(at), nil, false) || a.Unstored
	return at
}

func (a *Appender) see(epoch int32, offset int64, transactional bool) {
	a.Unstored = a.Record.EnterSourceEpoch(epoch, offset) || a.Unstored
	a.Unstored = transactional && a.Record.SeeTransaction() || a.Unstored
}
