package acl

import (
	"slices"
	"strings"

	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Others is what other mirrors have recorded of one cluster's ACLs.
type Others struct {
	// Guards are DENYs that only keep a topic read-only, and Copies are the ACLs that were copied to the cluster.
	Guards, Copies Set
	// Echoes are the Copies of a mirror that is copying from this mirror's destination, and Laps those of one that gets its topics by way of others.
	Echoes, Laps Set
	// Shared are the ACLs that this mirror must not remove, since another mirror's source calls for them too.
	// Senior are those that a mirror with an earlier name has made. Of two mirrors that have both made one, that one owns it.
	Shared, Senior Set
}

// NewOthers gives an empty Others.
func NewOthers() Others {
	return Others{make(Set), make(Set), make(Set), make(Set), make(Set), make(Set)}
}

// AddUpstream takes in the records of the mirrors into the source.
func (o Others) AddUpstream(records map[string]ledger.Row[ledger.ACLs], holders map[cluster.SourceTopic]ledger.Holder, destinationID string) error {
	opposite, ringed := make(map[string]bool), make(map[string]bool)
	for _, holder := range holders {
		if holder.Live() && slices.Contains(holder.Lineage, destinationID) {
			opposite[holder.Mirror], ringed[holder.Mirror] = holder.CameFrom(destinationID) || opposite[holder.Mirror], true
		}
	}
	for _, row := range records {
		if row.Err != nil {
			return row.Err
		}
	}
	eachEntry(records, func(mirror string, a ACL, purpose ledger.Purpose) {
		if purpose.Copy {
			o.Copies[a], o.Echoes[a], o.Laps[a] = true, o.Echoes[a] || opposite[mirror], o.Laps[a] || ringed[mirror]
		} else if purpose.Guard {
			o.Guards[a] = true
		}
	})
	return nil
}

// Neighbours gives what the other mirrors into the destination have recorded. An unreadable record is its own mirror's failure.
func Neighbours(records map[string]ledger.Row[ledger.ACLs], own string) Others {
	o := NewOthers()
	eachEntry(records, func(mirror string, a ACL, purpose ledger.Purpose) {
		if mirror != own && shareable(a) {
			o.Copies[a] = o.Copies[a] || purpose.Copy
			o.Senior[a] = o.Senior[a] || purpose.Copy && mirror < own
			o.Shared[a] = o.Shared[a] || purpose.Shared || purpose.Copy && mirror > own
		}
	})
	return o
}

// shareable is false for an ACL on one topic, since a topic has only one mirror.
func shareable(a ACL) bool {
	_, open := stem(a.Resource)
	return open || a.Resource.Type != topicType
}

func eachEntry(records map[string]ledger.Row[ledger.ACLs], visit func(mirror string, a ACL, purpose ledger.Purpose)) {
	for name, row := range records {
		mirror, _, _ := strings.Cut(name, "/")
		for _, entry := range row.Value.Entries {
			visit(mirror, ACL{row.Value.Resource, entry.Access}, entry.Purpose)
		}
	}
}

// share settles who owns the ACLs that the sources of several mirrors have, so that each stays for as long as one of them has it.
func (p *Plan) share(f Facts) {
	for a, before := range f.Owned {
		after, wanted := p.Owned[a]
		switch {
		case !before.Copy || before.Guard || after.Guard:
		case f.Neighbours.Senior[a]:
			p.Owned[a] = ledger.Purpose{Shared: true}
		case !wanted && f.Neighbours.Shared[a]:
			// The other mirror may have failed over, and could not make it again.
			p.Owned[a] = before
			p.skip(a, "revoked on the source, and kept because the source of another mirror into the destination has it too")
		}
	}
	for a, purpose := range p.Owned {
		switch concerns := a.Resource.Type != topicType || coversAny(a.Resource, f.Guarded) || coversAny(a.Resource, f.Ended); {
		case !f.Destination[a] || made(f.Owned[a]):
		case (purpose.Copy || purpose.Shared) && f.Neighbours.Copies[a] && concerns:
			p.Owned[a] = ledger.Purpose{Shared: true}
		default:
			delete(p.Owned, a)
		}
	}
}
