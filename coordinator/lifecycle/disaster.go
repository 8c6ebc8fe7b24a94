package lifecycle

import "time"

// RecoveryPoint is a time before which everything that the source acknowledged is on the destination. That leaves
// out only what start.position has, and what status lists as lost or missing.
type RecoveryPoint struct {
	// At is by the clock of the host that read the source's ends. It is zero if there is no recovery point, as during a first copy.
	At time.Time
	// Age is how long ago that was. It rests on no comparison of clocks, and is known only while that host runs.
	// It can be about a second too high, and too low by the time that the store has taken over one write.
	Age      time.Duration
	AgeKnown bool
}

// Transactions says whether the transactions of the atomic set fail over whole: each wholly or not at all, with its
// commits, and none without those that it depends on. It is zero if the mirror has no such set.
type Transactions struct {
	// Topics lists the set's topics, sorted.
	Topics []string
	Whole  bool
	// Reason says why they are not whole.
	Reason string
}
