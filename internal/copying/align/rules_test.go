package align

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

func span(from, to int64) lifecycle.Range { return lifecycle.Range{From: from, To: to} }

func TestForkOf(t *testing.T) {
	copied := ledger.Epochs{{Epoch: 1}, {Epoch: 3, Offset: 50}}
	for name, test := range map[string]struct {
		answer cluster.Offset
		want   int64
	}{
		"the epoch goes on":                      {cluster.Offset{Epoch: 3, Offset: 200}, 200},
		"the epoch was cut short":                {cluster.Offset{Epoch: 3, Offset: 80}, 80},
		"the epoch is gone, with part of the 1":  {cluster.Offset{Epoch: 1, Offset: 40}, 40},
		"the epoch is gone, and 1 ran on longer": {cluster.Offset{Epoch: 1, Offset: 70}, 50},
	} {
		if got := copied.Fork(test.answer); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestProducerOf(t *testing.T) {
	record := ledger.Partition{ProducerIDs: []int64{5, 7}, ProducerEpoch: 9, BatchEpoch: 2}
	data := header{offsets: span(10, 14), producerID: 7, epoch: 2, sequence: 20}
	for name, test := range map[string]struct {
		known map[int64]cluster.ProducerState
		last  header
		want  batch.Producer
	}{
		"the broker knows":               {map[int64]cluster.ProducerState{7: {Epoch: 2, LastSequence: 23}}, data, batch.Producer{ID: 7, Epoch: 2, Sequence: 24}},
		"it knows only a marker":         {map[int64]cluster.ProducerState{7: {Epoch: 2, LastSequence: -1}}, data, batch.Producer{ID: 7, Epoch: 2}},
		"it forgot, the log has data":    {nil, data, batch.Producer{ID: 7, Epoch: 2, Sequence: 24}},
		"it forgot, the log a marker":    {nil, header{offsets: span(14, 15), control: true, producerID: 7, epoch: 3}, batch.Producer{ID: 7, Epoch: 3}},
		"the log has an earlier ID":      {nil, header{offsets: span(10, 14), producerID: 5, epoch: 32000}, batch.Producer{ID: 7, Epoch: 9}},
		"it forgot, the log has nothing": {nil, header{}, batch.Producer{ID: 7, Epoch: 9}},
		"an epoch's first batch is late": {map[int64]cluster.ProducerState{7: {Epoch: 1, LastSequence: 23}}, data, batch.Producer{ID: 7, Epoch: 2}},
		"nor does the log show it":       {nil, header{offsets: span(10, 14), producerID: 7, epoch: 1, sequence: 20}, batch.Producer{ID: 7, Epoch: 2}},
	} {
		if got := producerOf(record, test.known, test.last); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestTheTailShowsAForeignWriteBehindOurLastBatch(t *testing.T) {
	r := tailReader{ours: []int64{7}, dataAt: -1}
	log := []header{
		{offsets: span(0, 5), producerID: 7},
		{offsets: span(5, 6), producerID: 7, control: true},
		{offsets: span(6, 8), producerID: 99},
		{offsets: span(8, 12), producerID: 7},
		{offsets: span(12, 13), producerID: 7, control: true},
		{offsets: span(13, 14), producerID: 7, control: true},
	}
	for i, h := range slices.Backward(log) {
		if complete := r.add(h); complete != (i == 0) {
			t.Fatalf("batch %d: complete is %t", i, complete)
		}
	}
	if r.foreign != span(6, 8) || r.from != 5 || r.dataAt != 8 || !slices.Equal(r.markers, []lifecycle.Range{span(12, 14), span(5, 6)}) {
		t.Errorf("got %+v", r)
	}
}

func TestTheTailReachesBackOverBatchesThatDisagreeWithTheAnchor(t *testing.T) {
	ours := func(from int64, sequence int32) header {
		return header{offsets: span(from, from+2), producerID: 7, sequence: sequence}
	}
	record := ledger.Partition{Anchor: &ledger.Anchor{Producer: ledger.Producer{ID: 7}, Sequence: 2, Offset: 12}}
	restamped := func(h header) header { h.restamped = true; return h }
	for name, c := range map[string]struct {
		log  []header
		want int64
	}{
		"in place":                    {[]header{ours(14, 4), ours(16, 6), ours(18, 8)}, 20},
		"after a foreign write":       {[]header{{offsets: span(14, 16), producerID: 99}, ours(16, 4), ours(18, 6)}, 14},
		"after one that was cleaned":  {[]header{ours(16, 4), ours(18, 6)}, 14},
		"after a batch that was lost": {[]header{ours(14, 6), ours(16, 8), {offsets: span(18, 20), producerID: 99}}, 14},
		"with other timestamps":       {[]header{ours(14, 4), restamped(ours(16, 6)), restamped(ours(18, 8))}, 16},
	} {
		r := tailReader{ours: []int64{7}, anchor: record.Anchor, dataAt: -1}
		for _, h := range slices.Backward(append([]header{ours(10, 0), ours(12, 2)}, c.log...)) {
			if r.add(h) {
				break
			}
		}
		if got, err := r.mirroredEnd(record, 20), checkTail(lifecycle.TopicPartition{}, record, r.tail, 20); got != c.want || (err == nil) != (c.want == 20) {
			t.Errorf("%s: the copy is right up to %d, and the check gives %v", name, got, err)
		}
	}
}

func TestTheTailReachesBackOverBatchesThatLandedBelowTheAnchor(t *testing.T) {
	ours := func(from int64, sequence, leaderEpoch int32) header {
		return header{offsets: span(from, from+2), producerID: 7, sequence: sequence, leaderEpoch: leaderEpoch}
	}
	// The broker lost the offsets from 14 on, and then took the batches that were sent for 30 and 32.
	record := ledger.Partition{DestinationEpoch: 3, Anchor: &ledger.Anchor{Producer: ledger.Producer{ID: 7}, Sequence: 18, Offset: 28}}
	r := tailReader{ours: []int64{7}, anchor: record.Anchor, alignedEpoch: record.DestinationEpoch, dataAt: -1}
	for _, h := range []header{ours(16, 22, 4), ours(14, 20, 4), ours(12, 2, 3), ours(10, 0, 3)} {
		if r.add(h) {
			break
		}
	}
	if got, err := r.mirroredEnd(record, 18), checkTail(lifecycle.TopicPartition{}, record, r.tail, 18); got != 14 || err == nil {
		t.Errorf("the copy is right up to %d, and the check gives %v", got, err)
	}
}

func TestFillerIsOnlyForAnEmptyDestination(t *testing.T) {
	at := route.Cursor{Source: 10, Destination: 10}
	if gap := LeadIn(at, 50, false, false); gap.Kind != route.Lost {
		t.Error("filler and its trim would destroy the destination's records")
	}
	if gap := LeadIn(at, 50, true, false); gap.Kind != route.Trimmed || gap.From != 10 || gap.To != 50 {
		t.Errorf("an empty destination gets %+v", gap)
	}
}

func TestADeposedLeaderIsNotBelieved(t *testing.T) {
	record := ledger.Partition{DestinationEpoch: 4, SourceEpochs: ledger.Epochs{{Epoch: 7}}}
	log := func(epoch int32) cluster.Log { return cluster.Log{TopicID: cluster.TopicID{1}, Epoch: epoch} }
	if checkLeaders(record, log(7), log(4)) != nil || checkLeaders(record, log(6), log(4)) == nil || checkLeaders(record, log(7), log(3)) == nil {
		t.Error("only leaders of at least the epochs seen may pass")
	}
}

func TestAMisplacedFence(t *testing.T) {
	at := func(offset int64, epoch int16, control bool) header {
		return header{offsets: lifecycle.Range{From: offset, To: offset + 1}, control: control, epoch: epoch}
	}
	record := ledger.Partition{ProducerEpoch: 3, FenceBelow: 11}
	for _, test := range []struct {
		name      string
		falling   []header
		misplaced bool
	}{
		{"in its gap", []header{at(10, 3, true), at(9, 2, false)}, false},
		{"after a stray marker", []header{at(11, 3, true), at(10, 2, true), at(9, 2, false)}, true},
		{"after a stray batch", []header{at(11, 3, true), at(10, 2, false), at(9, 2, false)}, true},
		{"a later marker", []header{at(12, 3, true), at(11, 3, false), at(10, 3, true)}, false},
		{"an earlier fence", []header{at(11, 2, true), at(10, 1, false)}, false},
	} {
		r := tailReader{ours: []int64{0}, dataAt: -1}
		for _, h := range test.falling {
			r.add(h)
		}
		if r.misplacedFence(record) != test.misplaced {
			t.Errorf("%s: misplaced is not %v", test.name, test.misplaced)
		}
	}
}

func TestWhereACopyResumes(t *testing.T) {
	gap := func(kind route.Kind, from, to int64) route.Span {
		return route.Span{Kind: kind, Epoch: batch.NoEpoch, From: from, To: to}
	}
	for name, test := range map[string]struct {
		record                ledger.Partition
		position, sourceStart int64
		extent                lifecycle.Range
		fresh, translated     bool
		cursor                route.Cursor
		gap                   route.Span
		fillTo                int64
		lost                  []lifecycle.Range
	}{
		"at the log's end":                 {position: 12, extent: span(0, 10), cursor: route.Cursor{Source: 12, Destination: 10}},
		"a source that starts above 0":     {sourceStart: 50, fresh: true, gap: gap(route.Trimmed, 0, 50), fillTo: 50},
		"a long fill goes in strides":      {sourceStart: 3 * fillStride, fresh: true, gap: gap(route.Trimmed, 0, fillStride), fillTo: 3 * fillStride},
		"a translated topic is not filled": {sourceStart: 50, fresh: true, translated: true, gap: gap(route.Lost, 0, 50)},
		"a fill goes on": {
			record: ledger.Partition{Origin: 50, FillTo: 50}, position: 20, sourceStart: 50, extent: span(0, 20),
			cursor: route.Cursor{Source: 20, Destination: 20}, gap: gap(route.Trimmed, 20, 50), fillTo: 50,
		},
		"a fill is done": {
			record: ledger.Partition{Origin: 50, FillTo: 50}, position: 50, sourceStart: 50, extent: span(0, 50), cursor: route.Cursor{Source: 50, Destination: 50},
		},
		"retention has passed the copy": {
			position: 20, sourceStart: 50, extent: span(0, 20),
			cursor: route.Cursor{Source: 20, Destination: 20}, gap: gap(route.Lost, 20, 50), lost: []lifecycle.Range{span(20, 50)},
		},
		"a failback pads first": {
			record: ledger.Partition{PadTo: 60}, position: 60, sourceStart: 70, extent: span(0, 50),
			cursor: route.Cursor{Source: 50, Destination: 50}, gap: gap(route.Transactional, 50, 60),
		},
	} {
		cursor, got := resume(&test.record, test.position, test.sourceStart, test.extent, test.fresh, test.translated)
		if cursor != test.cursor || !reflect.DeepEqual(got, test.gap) || test.record.FillTo != test.fillTo || !slices.Equal(test.record.Lost, test.lost) {
			t.Errorf("%s: got %+v, %+v and %+v", name, cursor, got, test.record)
		}
	}
}

// built gives a batch from offset 0 on, with a record for each value.
func built(timestamp int64, values ...string) batch.Batch {
	var builder batch.Builder
	for _, value := range values {
		builder.Add(timestamp, batch.AppendBody(nil, nil, []byte(value)))
	}
	return builder.Finish(nil, batch.None)
}

func TestWhatATailMayHold(t *testing.T) {
	filling := ledger.Partition{FillTo: 50}
	for name, test := range map[string]struct {
		record   ledger.Partition
		tail     tail
		end      int64
		cause    error
		fork     int64
		doubtful bool
		mirrored int64
	}{
		"our records":           {tail: tail{data: built(9, "a")}, end: 20, mirrored: 20},
		"filler":                {record: filling, tail: tail{data: batch.Filler(1)}, end: 50, mirrored: 50},
		"a foreign write":       {tail: tail{foreign: span(12, 15)}, end: 20, cause: lifecycle.ErrForeignWrite, fork: 12, mirrored: 12},
		"records among filler":  {record: filling, tail: tail{data: built(9, "a")}, end: 20, cause: lifecycle.ErrDiverged, fork: 20, doubtful: true, mirrored: 20},
		"more than was to fill": {record: filling, end: 51, cause: lifecycle.ErrDiverged, fork: 50, doubtful: true, mirrored: 51},
		"a misplaced fence": {
			record: ledger.Partition{ProducerEpoch: 1, FenceBelow: 19}, end: 20, mirrored: 19,
			tail: tail{last: header{offsets: span(19, 20), control: true, epoch: 1}, beforeLast: header{offsets: span(18, 19)}},
		},
	} {
		err := checkTail(lifecycle.TopicPartition{}, test.record, test.tail, test.end)
		if found, _ := errors.AsType[*Diverged](err); !errors.Is(err, test.cause) || found != nil && (found.Fork.Source != test.fork || found.Doubtful != test.doubtful) {
			t.Errorf("%s: got %+v", name, err)
		}
		if got := test.tail.mirroredEnd(test.record, test.end); got != test.mirrored {
			t.Errorf("%s: it is mirrored up to %d, want %d", name, got, test.mirrored)
		}
	}
}

func TestATruncationIsDoubtfulIfTheTopicMayBeNew(t *testing.T) {
	record := ledger.Partition{SourceEpochs: ledger.Epochs{{Epoch: 3}}}
	for name, test := range map[string]struct {
		source   cluster.Log
		fork     int64
		doubtful bool
	}{
		"the same topic ID":                 {cluster.Log{TopicID: cluster.TopicID{1}, Epoch: 3}, 0, false},
		"no ID, and a newer leader":         {cluster.Log{Epoch: 4}, 40, false},
		"no ID, and no newer leader":        {cluster.Log{Epoch: 3}, 40, true},
		"no ID, and nothing left in common": {cluster.Log{Epoch: 4}, 0, true},
	} {
		if got := truncated(test.source, record, span(test.fork, 50), 45); got.Doubtful != test.doubtful || got.Fork.Source != test.fork {
			t.Errorf("%s: got %+v", name, got.Divergence)
		}
	}
	record.Segments = offsetmap.Map{{Source: 10, Destination: 5, Thinned: true}}
	if got := truncated(cluster.Log{Epoch: 4}, record, span(40, 50), 45); !got.Doubtful || got.Fork.Destination != 5 {
		t.Errorf("a fork in a thinned map gives %+v", got.Divergence)
	}
}

func TestComparingTheSourceWithTheTail(t *testing.T) {
	data := func(b batch.Batch) route.Span { return route.Span{Kind: route.Data, To: b.LastOffset() + 1, Batch: b} }
	copied := tail{data: built(9, "a", "b"), markers: []lifecycle.Range{span(2, 3)}}
	const agrees = -1
	for name, test := range map[string]struct {
		source    route.Span
		holesEnd  int64
		differsAt int64
	}{
		"the same records":                    {data(built(9, "a", "b")), 0, agrees},
		"the source has compacted them":       {route.Span{Kind: route.Hole, To: 3}, 0, agrees},
		"another value":                       {data(built(9, "a", "x")), 0, 1},
		"another timestamp":                   {data(built(8, "a", "b")), 0, 0},
		"a marker where we have a record":     {route.Span{Kind: route.Transactional, From: 1, To: 3}, 0, 1},
		"a marker where we have one":          {route.Span{Kind: route.Transactional, From: 2, To: 3}, 0, agrees},
		"a record where we have a marker":     {data(built(9, "a", "b", "c")), 0, 2},
		"the same, in another replica's hole": {data(built(9, "a", "b", "c")), 3, agrees},
	} {
		c, err := newComparison(Side{}, copied, ledger.Partition{HolesEnd: test.holesEnd})
		if err == nil {
			err = c.check(test.source, 3)
		}
		if differs, ok := errors.AsType[*mismatch](err); ok && differs.offset != test.differsAt || !ok && (err != nil || test.differsAt != agrees) {
			t.Errorf("%s: got %v, want a difference at %d", name, err, test.differsAt)
		}
	}
}

func TestOffsetsThatWereNeverRead(t *testing.T) {
	for want, record := range map[int64]ledger.Partition{0: {}, 5: {Origin: 5}, 7: {Origin: 5, PadTo: 7}, 9: {Origin: 5, Lost: []lifecycle.Range{span(5, 6), span(8, 9)}}} {
		if got := record.NeverRead(); got != want {
			t.Errorf("%+v: got %d, want %d", record, got, want)
		}
	}
}
