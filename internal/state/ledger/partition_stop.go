package ledger

import (
	"math"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/offsetmap"
)

// Divergence is why a partition is halted.
type Divergence struct {
	// Fork is where the two logs part. What the destination has from there on is stranded.
	Fork Point `json:"fork"`
	// Doubtful means that the logs may part below Fork, so only a person may choose a policy.
	Doubtful bool `json:"doubtful,omitempty"`
	// Policy is the chosen remedy, once there is one.
	Policy lifecycle.Policy `json:"policy,omitempty"`
}

// PolicyUnder gives the remedy under a configured policy, or "" if the partition is to stay halted.
func (d Divergence) PolicyUnder(configured lifecycle.Policy) lifecycle.Policy {
	if d.Policy != "" || d.Doubtful || configured == lifecycle.Halt {
		return d.Policy
	}
	return configured
}

// Diverge halts the partition, always with its cause. It gives the remedy that it has stored with the divergence, or "".
func (p *Partition) Diverge(found Divergence, cause *lifecycle.Failure, configured lifecycle.Policy) lifecycle.Policy {
	if earlier := p.Divergence; earlier != nil && earlier.Policy == lifecycle.Append {
		// Appending has brought an earlier fork to light, and the consent to append covers that fork too.
		found.Policy = found.PolicyUnder(lifecycle.Append)
	}
	found.Policy = found.PolicyUnder(configured)
	p.Divergence, p.Failure = &found, cause
	return found.Policy
}

// Consent notes the policy that an operator has chosen. It reports false, and changes nothing, if there is no divergence.
func (p *Partition) Consent(policy lifecycle.Policy) bool {
	if p.Divergence == nil {
		return false
	}
	chosen := *p.Divergence
	chosen.Policy, p.Divergence = policy, &chosen
	return true
}

// StopMark is a partition's last mirrored position. A stop that is run again keeps it.
type StopMark struct {
	Point
	// End is where the destination's log ended at the stop, and Epoch is the epoch of the leader that said so.
	End   int64 `json:"end"`
	Epoch int32 `json:"epoch"`
	// Unconfirmed says that no second broker confirmed who that leader was.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Estimated says that the offset map was open, so the source offset is only that of its last checkpoint.
	Estimated bool `json:"estimated,omitempty" format:"2"`
	// Fence says that a host's write may still be on its way, so a marker of ProducerEpoch is to shut it out.
	Fence bool `json:"fence,omitempty"`
}

// StopAt ends the copy at a position: the offset map ends there too, and a fence gets an epoch of its own.
// A partition that is stopped already keeps its mark, since applications may have written to it since.
func (p *Partition) StopAt(mark StopMark) {
	if p.Stop != nil {
		return
	}
	if p.Stop, p.Join, p.PadTo = &mark, nil, 0; mark.Estimated {
		p.Segments = p.Segments.Until(mark.Destination)
	} else {
		p.CloseMap(mark.Point)
	}
	if mark.Fence {
		p.ProducerEpoch++
	}
}

// Omit notes the source offsets that a cut is about to pass over. If they are many, it joins the earliest, so none is ever missed.
func (p *Partition) Omit(offsets []lifecycle.Range) (changed bool) {
	var omitted []lifecycle.Range
	for _, r := range offsets {
		omitted = addRange(omitted, r)
	}
	changed, p.Omitted = !slices.Equal(omitted, p.Omitted), omitted
	return changed
}

// PreviewStop gives the record a mark for a dry run to report. Such a record must not be stored.
func (p *Partition) PreviewStop(mark StopMark) { p.Stop = &mark }

// Join is where a copy is to go on in a log that other producers may have written to: at a failback, or after a stop.
type Join struct {
	Point
	// Epochs lists the destination's leader epochs from when it was the source. They show whether it has lost its tail since.
	Epochs Epochs `json:"epochs,omitempty"`
	// SourceEstimated or DestinationEstimated says that this side's offset is too low, since the stop did not know it.
	SourceEstimated      bool `json:"sourceEstimated,omitempty" format:"2"`
	DestinationEstimated bool `json:"destinationEstimated,omitempty" format:"2"`
}

// SettleJoin takes an offset map that is exact at the join, and the join's true offsets.
func (p *Partition) SettleJoin(segments offsetmap.Map, at Point) {
	p.Segments, p.Join = segments, &Join{Point: at, Epochs: p.Join.Epochs}
}

// Inverse gives the record as the opposite mirror would have it, for pairing the logs with their roles swapped.
func (p Partition) Inverse() Partition {
	return Partition{Segments: p.Segments.Inverse(), Stranded: p.SourceStranded, SourceStranded: p.Stranded}
}

// Shared is the part of the source's log that this mirror has not copied: what lay below its origin, or
// what the source copied from the destination before the direction changed.
type Shared struct {
	// End is the source offset after that part.
	End int64 `json:"end"`
	// Epoch is a leader epoch in which the source had all of it. If a later epoch begins below End, the source has lost records.
	Epoch int32 `json:"epoch"`
}

// Restart has a stopped partition go on from its stored position. The next alignment looks at all that lies beyond,
// and finds any divergence again, except a doubtful one, which therefore stays.
func (p *Partition) Restart() {
	if p.Stop == nil {
		return
	}
	p.Join, p.Stop, p.FillTo = &Join{Point: p.Stop.Point, SourceEstimated: p.Stop.Estimated}, nil, 0
	if p.Divergence != nil && !p.Divergence.Doubtful {
		p.Divergence, p.Failure = nil, nil
	}
}

// Reverse has the partition go on from where the opposite mirror stopped, with the two sides of that mirror's record
// swapped. A partition that was added since that stop starts at 0. Stop and start are those of the opposite mirror's topic: stop may be nil,
// and start is where start.position had the copy begin.
func (p *Partition) Reverse(opposite Partition, stop *TopicStop, start int64) {
	began := opposite.CopyBegan
	if start > 0 {
		began.Source = max(start, opposite.Origin)
		began.Destination, _ = opposite.Segments.Translate(began.Source)
	}
	var at Point
	var shared Shared
	estimated := opposite.Stop != nil && opposite.Stop.Estimated
	if mark := opposite.Stop; mark != nil {
		at, shared = mark.Point, Shared{End: min(mark.Destination, mark.End), Epoch: mark.Epoch}
	}
	*p = Partition{
		DestinationID: p.DestinationID, DestinationEpoch: p.DestinationEpoch, Stranded: p.Stranded, SourceStranded: opposite.Stranded,
		Segments: opposite.Segments.Until(at.Destination).Inverse(),
		Join:     &Join{Point: Point{Source: at.Destination, Destination: at.Source}, Epochs: opposite.SourceEpochs, DestinationEstimated: estimated},
		Shared:   shared, Omitted: opposite.SourceOmitted, SourceOmitted: opposite.Omitted,
		CopyBegan: Point{Source: began.Destination, Destination: began.Source},
	}
	if stop != nil {
		p.CompleteAsOf = stop.At
	}
}

// LostFrom counts the lost offsets from a source offset on. It leaves out those that the destination's own
// retention would have removed by now, when its log begins at start.
func (p Partition) LostFrom(from, start int64) (offsets int64) {
	kept, _ := p.Segments.Position(start)
	for _, lost := range p.Lost {
		// A copy that starts just where the loss ends may have been filled over it.
		if lost.To >= kept {
			offsets += lost.Within(lifecycle.Range{From: from, To: math.MaxInt64}).Len()
		}
	}
	return offsets
}
