package ledger

import "math"

// Anchor is where a batch with some sequence number belongs. While a record has one, the mirror writes only batches
// that agree with it, so a later batch that does not is out of place. With sequence 7 at offset 100, sequence 9 belongs at 102.
type Anchor struct {
	Producer
	Sequence int32 `json:"sequence"`
	Offset   int64 `json:"offset"`
}

// Covers reports whether a batch is of the anchor's producer and epoch, and not below it. A nil anchor covers none.
func (a *Anchor) Covers(batch Anchor) bool {
	return a != nil && batch.Producer == a.Producer && batch.Offset >= a.Offset
}

// Agrees reports whether the anchor covers a batch, and that lies where its sequence number says.
func (a *Anchor) Agrees(batch Anchor) bool {
	return a.Covers(batch) && (int64(a.Sequence)+batch.Offset-a.Offset)&math.MaxInt32 == int64(batch.Sequence)
}

// Undercuts reports whether a batch lies below the anchor, although its sequence number says that it was sent for the anchor's offset or a later one.
func (a *Anchor) Undercuts(batch Anchor) bool {
	const halfOfAll = 1 << 30
	return a != nil && batch.Producer == a.Producer && batch.Offset < a.Offset && (batch.Sequence-a.Sequence)&math.MaxInt32 < halfOfAll
}

// SetAnchor gives the record an anchor, unless it has one.
func (p *Partition) SetAnchor(anchor Anchor) (changed bool) {
	if changed = p.Anchor == nil; changed {
		p.Anchor = &anchor
	}
	return changed
}

// DropAnchor comes before a write that would disagree with the anchor.
func (p *Partition) DropAnchor() { p.Anchor = nil }

// KeepAnchorOf gives a record that is only to be read the anchor of another.
func (p *Partition) KeepAnchorOf(other Partition) { p.Anchor = other.Anchor }
