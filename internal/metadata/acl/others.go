package acl

import (
	"strings"

	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// Others is what other mirrors have recorded of one cluster's ACLs.
type Others struct {
	// Guards are DENYs that only keep a topic read-only, and Copies are the ACLs that were copied to the cluster.
	Guards, Copies Set
	// Echoes are the Copies that came from this mirror's destination, by a mirror that is still copying.
	Echoes Set
	// Shared are ACLs that a mirror has found to be there already, and that its source calls for too.
	Shared Set
}

// NewOthers gives an empty Others.
func NewOthers() Others { return Others{make(Set), make(Set), make(Set), make(Set)} }

// Add takes in the records of all mirrors into the cluster, but for one. Opposite holds the mirrors whose copies are echoes.
func (o Others) Add(records map[string]ledger.Row[ledger.ACLs], except string, opposite map[string]bool) error {
	for name, row := range records {
		mirror, _, _ := strings.Cut(name, "/")
		if mirror == except {
			continue
		}
		if row.Err != nil {
			return row.Err
		}
		for _, entry := range row.Value.Entries {
			switch a := (ACL{row.Value.Resource, entry.Access}); {
			case entry.Copy:
				o.Copies[a], o.Echoes[a] = true, o.Echoes[a] || opposite[mirror]
			case entry.Guard:
				o.Guards[a] = true
			case entry.Shared:
				o.Shared[a] = true
			}
		}
	}
	return nil
}
