package ledger

import "net/url"

// CopiedValue says which mirror has set one quota or config of an entity, and so may change or remove it.
type CopiedValue struct {
	Mirror string `json:"mirror"`
	// Values lists the values that the mirror may have written. Any other value on the destination is its operator's.
	Values []string `json:"values"`
	// Via lists the IDs of the clusters that the value has come through. It is never copied back to one of them.
	Via []string `json:"via"`
}

// Copies holds what mirrors have set for one entity, by key. All mirrors into a
// destination share the record, so that only one of them can take a key.
type Copies struct {
	Keys map[string]CopiedValue `json:"keys"`
}

// Quotas gives the client quotas that mirrors have set, by the [EntityName] of the user or client ID.
func (l Ledger) Quotas() Table[Copies] { return Table[Copies]{l.store, l.prefix + "quotas/"} }

// GroupConfigs gives the group configs that mirrors have set, by the [EntityName] of the destination's group.
func (l Ledger) GroupConfigs() Table[Copies] {
	return Table[Copies]{l.store, l.prefix + "group-configs/"}
}

// EntityName is the name in a table of something whose own name can be any text.
func EntityName(entity string) string { return url.PathEscape(entity) }

// EntityOf is the inverse of [EntityName].
func EntityOf(name string) string {
	entity, _ := url.PathUnescape(name)
	return entity
}
