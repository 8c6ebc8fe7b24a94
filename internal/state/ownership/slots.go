// Package ownership decides which host of a mirror may write what.
//
// Partitions fall into slots. Kafka's group protocol on the destination says who should hold each slot (member.go). The store says
// who still may: a host lists its slots in a record that it renews, and uses a slot only once no other live record lists it. Start
// at [Keeper], which does both and keeps the [Lease]. An admin waits for the hosts with a barrier (barrier.go).
package ownership

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"math/bits"
	"slices"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/state/ledger"
)

// partitionSlots divides evenly among up to six hosts. Hosts of different
// releases must agree on it, and on SlotOf.
const partitionSlots = 60

// Slots is a set of slots. Hosts share slots and not partitions, so neither a
// new topic nor a dead source causes a rebalance.
type Slots uint64

// MetadataSlot is held by the host that runs the metadata sync and copies the atomic set.
const MetadataSlot Slots = 1 << partitionSlots

// SlotOf gives a partition's slot. A topic's partitions fall in consecutive slots, which go to different hosts in turn.
func SlotOf(tp lifecycle.TopicPartition) Slots {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(tp.Topic))
	return 1 << ((uint64(hash.Sum32()) + uint64(tp.Partition)) % partitionSlots)
}

// OwnerOf gives the slot whose host copies a partition: its own, or the metadata slot if its topic is in the atomic set.
func OwnerOf(tp lifecycle.TopicPartition, topic ledger.Topic) Slots {
	if topic.Atomic {
		return MetadataSlot
	}
	return SlotOf(tp)
}

// Has reports whether the sets share a slot.
func (s Slots) Has(other Slots) bool { return s&other != 0 }

func (s Slots) partitions() int { return bits.OnesCount64(uint64(s &^ MetadataSlot)) }

// assign gives each member an even share, and moves no slot that need not move.
func assign(owned map[string]Slots) map[string]Slots {
	// Where the slots do not divide evenly, the members that hold most get the extra ones, so that they need not give one up.
	members := slices.SortedFunc(maps.Keys(owned), func(a, b string) int {
		return cmp.Or(cmp.Compare(owned[b].partitions(), owned[a].partitions()), cmp.Compare(a, b))
	})
	assigned := make(map[string]Slots, len(members))
	quota := make(map[string]int, len(members))
	var taken Slots
	for i, member := range members {
		quota[member] = (partitionSlots + len(members) - 1 - i) / len(members)
		assigned[member] = keep(owned[member]&^taken, quota[member], i)
		taken |= assigned[member]
	}
	for slot, turn := Slots(1), 0; slot < MetadataSlot; slot <<= 1 {
		for ; !taken.Has(slot); turn++ {
			if member := members[turn%len(members)]; assigned[member].partitions() < quota[member] {
				assigned[member], taken = assigned[member]|slot, taken|slot
			}
		}
	}
	if !taken.Has(MetadataSlot) {
		assigned[members[0]] |= MetadataSlot
	}
	return assigned
}

// keep picks at most quota of the owned partition slots. They are evenly spaced, so that each topic's partitions stay spread over
// the hosts. Phase shifts the pick from member to member, so that the slots they give up are spread too.
func keep(owned Slots, quota, phase int) Slots {
	kept, total, seen := owned&MetadataSlot, owned.partitions(), phase
	for slot := Slots(1); slot < MetadataSlot; slot <<= 1 {
		if owned.Has(slot) {
			if (seen+1)*quota/total > seen*quota/total {
				kept |= slot
			}
			seen++
		}
	}
	return kept
}

// A member's metadata and its assignment both begin with a set of slots in eight bytes. Hosts of the first
// release send and read no more than that, so all that follows is optional.
const slotsBytes = 8

// metadata is what a member sends when it joins: its slots, one byte that is 1 for hasCopies, and then its store's ID.
type metadata struct {
	slots     Slots
	hasCopies bool
	// storeID is empty for a host of the first release.
	storeID string
}

// assignment is what a member gets back: its slots, and one byte that is 1 if it is refused for using another store.
type assignment struct {
	slots   Slots
	refused bool
}

func (c metadata) encode() []byte   { return append(encodeSlots(c.slots, c.hasCopies), c.storeID...) }
func (s assignment) encode() []byte { return encodeSlots(s.slots, s.refused) }

func decodeMetadata(data []byte) metadata {
	slots, hasCopies := decodeSlots(data)
	return metadata{slots, hasCopies, string(data[min(len(data), slotsBytes+1):])}
}

func decodeAssignment(data []byte) assignment {
	slots, refused := decodeSlots(data)
	return assignment{slots, refused}
}

func encodeSlots(slots Slots, flag bool) []byte {
	return append(binary.BigEndian.AppendUint64(nil, uint64(slots)), byte(count(flag)))
}

func decodeSlots(data []byte) (slots Slots, flag bool) {
	if len(data) < slotsBytes {
		return 0, false
	}
	return Slots(binary.BigEndian.Uint64(data)) & (MetadataSlot<<1 - 1), len(data) > slotsBytes && data[slotsBytes] == 1
}

func count(flag bool) int {
	if flag {
		return 1
	}
	return 0
}

// assignByStore shares the slots among the members of one store, and refuses the others. Hosts with different
// stores would not see each other's state, so each would leave the topics in the other's slots uncopied.
func assignByStore(members map[string]metadata) map[string]assignment {
	store := chooseStore(members)
	assignments, owned := make(map[string]assignment, len(members)), make(map[string]Slots, len(members))
	for id, c := range members {
		if c.storeID == store || c.storeID == "" {
			owned[id] = c.slots
		} else {
			assignments[id] = assignment{refused: true}
		}
	}
	for id, slots := range assign(owned) {
		assignments[id] = assignment{slots: slots}
	}
	return assignments
}

// chooseStore picks the mirror's store where members disagree. It prefers one that knows of copied topics, then the one whose hosts
// hold the most slots, and then the one with the most hosts.
func chooseStore(members map[string]metadata) string {
	type claim struct {
		hasCopies bool
		slots     Slots
		hosts     int
	}
	claims := make(map[string]claim)
	for _, c := range members {
		if before := claims[c.storeID]; c.storeID != "" {
			claims[c.storeID] = claim{before.hasCopies || c.hasCopies, before.slots | c.slots, before.hosts + 1}
		}
	}
	if len(claims) == 0 {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(claims)), func(first, second string) int {
		a, b := claims[first], claims[second]
		return cmp.Or(cmp.Compare(count(a.hasCopies), count(b.hasCopies)),
			cmp.Compare(a.slots.partitions(), b.slots.partitions()), cmp.Compare(a.hosts, b.hosts))
	})
}
