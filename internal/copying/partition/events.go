package partition

import (
	"log/slog"
	"time"

	"github.com/clustermirror/clustermirror/coordinator"
	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/align"
	"github.com/clustermirror/clustermirror/internal/copying/appender"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Event is something that has happened to a partition. Most events answer an [Action].
type Event interface{ isEvent() }

type event struct{}

func (event) isEvent() {}

// StreamID tells a partition's streams apart, so that a late answer for one cannot be taken for the next one's.
type StreamID uint64

// NoStream goes with the events that are about the partition itself.
const NoStream StreamID = 0

// The events about the partition itself.
type (
	// Due answers [Wait].
	Due struct{ event }
	// Located answers [Locate], with each cluster's metadata or error.
	Located struct {
		event
		Metadata *Pair[cluster.Metadata]
		Errs     Pair[error]
	}
	// AlignerReady answers [Queue].
	AlignerReady struct{ event }
	// Aligned answers [Align] when the copy may go on. UnderQuota says that the source's leader throttles the mirror.
	Aligned struct {
		event
		align.Result
		UnderQuota bool
	}
	// NotAligned answers [Align] when the copy may not go on yet. The methods of Align make it.
	NotAligned struct {
		event
		cause setback
	}
	// Release asks the machine to give up the partition. It answers with [Gone], at once or later.
	Release struct{ event }
)

// The events about a stream.
type (
	// Fetched follows each fetch that asked for up to MaxBytes of the stream. Part is nil if the reply left the stream out.
	Fetched struct {
		event
		Reply    *Reply
		Part     *Part
		MaxBytes int32
	}
	// FetchFailed follows a fetch that got no usable reply.
	FetchFailed struct {
		event
		Err error
	}
	// Merged answers [Merge] with the spans that take the run's place.
	Merged struct {
		event
		Spans []route.Span
	}
	// WriterReady answers [Offer].
	WriterReady struct{ event }
	// Shaped answers [Shape], whose method Next makes it. The zero Shaped hands the stream back with no write.
	Shaped struct {
		event
		Step appender.Step
		// Behind holds the batches that follow Step without waiting for its answer.
		Behind []appender.Step
		// markers, unless it is nil, follows Step as soon as the leader has that.
		markers *appender.Step
		// send says that Step is a write. Otherwise Step may still ask for the record to be stored.
		send     bool
		cause    *setback
		diverged *align.Diverged
		// awaitsRecordAfter is the end of a queue that cannot be written before more is fetched.
		awaitsRecordAfter int64
	}
	// MarkersChecked answers [CheckMarkers].
	MarkersChecked struct {
		event
		Refusal error
	}
	// Stored answers [Store].
	Stored struct {
		event
		Version coordinator.Version
		Err     error
	}
	// Acknowledged answers [Produce] or [Pad], with a batch's base offset or the log's end. Sent is a time before the request.
	Acknowledged struct {
		event
		Answer cluster.Offset
		Sent   time.Time
	}
	// Refused answers [Produce] or [Pad] with a broker's error code. [WriteResult] makes it.
	Refused struct {
		event
		err error
		// nullKey says that the batch was found invalid and has a record without a key.
		nullKey bool
	}
	// NoAnswer follows a [Produce] or [Pad] that may still land. RequestLimit is set if the request was over the broker's limit.
	NoAnswer struct {
		event
		Err          error
		RequestLimit int
	}
	// NotSent follows a [Produce] or [Pad] that was held back because the lease has run out.
	NotSent struct {
		event
		Err error
	}
	// EndRead has the end of a log, asked for at a time at which [Machine.EndToRead] gave Before.
	EndRead struct {
		event
		Side   cluster.Side
		Before lifecycle.Reading
		End    cluster.Offset
		Asked  time.Time
	}
	// LeadersRead has one cluster's metadata, which may show that the stream's leader has moved.
	LeadersRead struct {
		event
		Side     cluster.Side
		Metadata *cluster.Metadata
	}
)

// Action is something that the machine wants done.
type Action interface{ isAction() }

type action struct{}

func (action) isAction() {}

// The actions that start or end work elsewhere.
type (
	// Wait asks for [Due] after a fixed Delay. If Backoff is above 0, Delay is
	// ignored: 1 starts a new backoff, and a higher number takes that backoff's next delay.
	Wait struct {
		action
		Delay   time.Duration
		Backoff int
	}
	// Locate asks for fresh metadata from both clusters.
	Locate struct{ action }
	// Queue asks for an aligner.
	Queue struct{ action }
	// OpenStream begins a stream between the leaders that [Machine.Logs] gives.
	OpenStream struct {
		action
		ID StreamID
	}
	// Fetch puts the stream into the fetches of a busy reader or of the quiet one, and takes it out of any other's.
	Fetch struct {
		action
		Busy bool
	}
	// StopFetching takes the stream out of the fetches.
	StopFetching struct{ action }
	// Merge asks for a run's batches to be merged.
	Merge struct {
		action
		Run route.Span
	}
	// Offer asks for a writer.
	Offer struct{ action }
	// Free gives back the memory of what was fetched below a source offset.
	Free struct {
		action
		Below int64
	}
	// CloseStream ends the stream, and gives back all of its memory.
	CloseStream struct{ action }
	// Gone says that the partition is released and has nothing under way.
	Gone struct{ action }
)

// The actions for the goroutine that sent the event, as [Align] and [Shape] are too. An event leads to at most one.
type (
	// CheckMarkers asks whether the broker offers markers, and after a refusal also whether the mirror has the right to them.
	CheckMarkers struct {
		action
		RefusedBefore bool
	}
	// Store replaces the partition's record, if it still has that version.
	Store struct {
		action
		Record ledger.Partition
		// Pages are those of the record's offset map that must be stored first.
		Pages   []offsetmap.Page
		Version coordinator.Version
	}
	// Produce sends a batch and those behind it, once and in order. Each gets an answer of its own.
	Produce struct {
		action
		cluster.Append
		Behind [][]byte
		// MarkersFollow says that [Pad] will answer the acknowledgement, so the batch itself need not wait for the replicas.
		MarkersFollow bool
	}
	// Pad sends markers, once. With ReadEnd the reply proves too little, and the answer is the log's end after it.
	Pad struct {
		action
		cluster.Padding
		ReadEnd bool
	}
	// Rediscover has the writer's client look for a broker that has moved to another address.
	Rediscover struct{ action }
)

// The actions that report.
type (
	// ReportWrite counts an acknowledged write.
	ReportWrite struct {
		action
		Route          route.Route
		Offsets, Bytes int64
	}
	// ReportFault counts a failed attempt.
	ReportFault struct{ action }
	// Log is a line for the host's logger.
	Log struct {
		action
		Level   slog.Level
		Message string
		Detail  slog.Attr
	}
)
