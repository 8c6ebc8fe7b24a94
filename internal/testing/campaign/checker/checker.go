// Package checker judges a copy by what the applications were told and what
// ordinary consumers read. It shares no code with the mirror.
//
// Start at [Copy], which holds the evidence on one partition. [Copy.Check] judges its records (records.go),
// the mirror's figures (figures.go) and a group (groups.go). [CheckSet] judges the atomic set.
package checker

import (
	"fmt"
	"slices"
	"time"
)

// Partition names one partition.
type Partition struct {
	Topic  string
	Number int32
}

func (p Partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Number) }

// Stamp is a time in microseconds, or 0 for none. All of a campaign's processes have one clock.
type Stamp int64

// StampOf gives 0 for the zero time.
func StampOf(t time.Time) Stamp {
	if t.IsZero() {
		return 0
	}
	return Stamp(t.UnixMicro())
}

// Now is the present.
func Now() Stamp { return StampOf(time.Now()) }

// Add gives a later stamp.
func (s Stamp) Add(d time.Duration) Stamp { return s + Stamp(d.Microseconds()) }

func (s Stamp) String() string { return time.UnixMicro(int64(s)).Format("15:04:05.000000") }

// Record is small, since a campaign keeps millions.
type Record struct {
	Offset int64
	// ID is when the record was made, and no two records share one. It is 0 if no application has made the record.
	ID Stamp
	// Sum is a hash of all that must be the same on both clusters, but for the offset. Key is a hash of the key.
	Sum, Key uint64
	// Ref names the record's transaction, or the input of which it is the output.
	Ref Stamp
	// Acked is when its producer learnt that it was written and committed. A consumer leaves it 0.
	Acked     Stamp
	Tombstone bool
}

func (r Record) String() string { return fmt.Sprintf("the record of %s at offset %d", r.ID, r.Offset) }

// Election is an unclean election, from when the new leader began to fall behind until the old ones were back.
type Election struct{ Began, Ended Stamp }

// Copy is the evidence on one partition, from a mirror's start to its failover. Each log is as a read_committed consumer read it.
type Copy struct {
	Partition
	// TombstonesKept is delete.retention.ms, or 0 if the topic is not compacted.
	TombstonesKept time.Duration
	// MayShift says that the topic's mode, or an operator's choice, has given up identical offsets.
	MayShift bool

	// SourceBefore and DestinationBefore are the logs at the start, and SourceStart is where the first then ended.
	// All are empty unless the mirror is a failback.
	SourceBefore, DestinationBefore []Record
	SourceStart                     int64
	// LeftBehind is what the last failover did not bring over from DestinationBefore.
	LeftBehind []Record

	// Acknowledged is what the source accepted and, in a transaction, committed. Aborted has the IDs that nobody asked to commit.
	Acknowledged []Record
	Aborted      map[Stamp]bool
	// SourceElections and DestinationElections are the unclean ones. SourceMoves has the times at which a new leader was seen.
	SourceElections, DestinationElections []Election
	SourceMoves                           []Stamp
	// Rebuilt says that the destination's topic was made anew.
	Rebuilt bool

	// Source and Destination are the logs after the failover, and SourceEnd is where the first ends.
	Source, Destination []Record
	SourceEnd           int64
	// Followed is what a consumer got from the destination while the faults lasted.
	Followed []Record

	// Samples, Report and Exported are what the mirror said. Exported has the Sum of each record that it gives as stranded.
	Samples  []Sample
	Report   Report
	Exported map[uint64]bool
	// Group is nil if none reads the partition.
	Group *Group

	// acked is made when it is first needed, and goes by Sum.
	acked map[uint64]Stamp
}

// Range is the offsets from From up to, but not including, To.
type Range struct{ From, To int64 }

// Report is what a failover, and the status after it, said of a partition.
type Report struct {
	// Promoted promises that nothing is lost.
	Promoted bool
	// Position is the first source offset that was not copied, or if it is Estimated no higher than that.
	Position  int64
	Estimated bool
	KnownLost int64
	// Cut says that the partition ends at a cut of the atomic set.
	Cut           bool
	RecoveryPoint Stamp
	// IdenticalFrom is the source offset from which offsets are identical, or -1.
	IdenticalFrom int64
	// Stranded has the destination offsets that the append policy has kept.
	Stranded []Range
}

// Harm is something that fails a campaign.
type Harm string

// The harms. A campaign counts the last two by itself.
const (
	Lost         Harm = "Records lost"
	Duplicated   Harm = "Records duplicated"
	Reordered    Harm = "Records reordered"
	Misplaced    Harm = "Records misplaced"
	NotExported  Harm = "Stranded records that the mirror did not give back"
	Skipped      Harm = "Records that a group would skip"
	Repeated     Harm = "Records that a group would read again, against the report"
	Torn         Harm = "Transactions torn, against the report"
	FalsePoint   Harm = "Recovery points that were too late"
	FalseFigure  Harm = "Other false figures"
	SourceBroken Harm = "Records on which the source contradicts itself"
	Uncaused     Harm = "FAILED without a cause"
	BrokeOff     Harm = "Episodes that broke off"
)

// Harms lists them all.
var Harms = []Harm{Lost, Duplicated, Reordered, Misplaced, NotExported, Skipped, Repeated, Torn, FalsePoint, FalseFigure, SourceBroken, Uncaused, BrokeOff}

// Excuse is a stated limit that accounts for a finding, because its cause was seen.
type Excuse string

// The excuses.
const (
	DestinationLostTail Excuse = "Figures that held until the destination lost its tail"
	SourceLostTail      Excuse = "Figures that held until the source lost its tail"
	DeposedLeader       Excuse = "Source ends that were too low just when the leader changed"
	TrimmedFiller       Excuse = "Filler that a consumer got before it was trimmed"
	PassedOver          Excuse = "Records that a cut passed over, and the report counted as lost"
	NamedAhead          Excuse = "Inputs without their output, of a group that the report named as ahead"
	NamedUnsynced       Excuse = "Records read again by a group that the report named as not in step"
)

// Excuses lists them all.
var Excuses = []Excuse{DestinationLostTail, SourceLostTail, DeposedLeader, TrimmedFiller, PassedOver, NamedAhead, NamedUnsynced}

// Verdict adds up what checks find. The zero Verdict has found nothing.
type Verdict struct {
	Harms   map[Harm]int
	Excuses map[Excuse]int
	// Findings words the first harm of each kind in each place.
	Findings []string
	// Counts says how much was checked, by what it was.
	Counts map[string]int

	worded map[string]bool
}

func add[K comparable](counts *map[K]int, key K, n int) {
	if *counts == nil {
		*counts = make(map[K]int)
	}
	(*counts)[key] += n
}

// Harm counts one harm in a place, such as a partition.
func (v *Verdict) Harm(harm Harm, place any, format string, args ...any) {
	add(&v.Harms, harm, 1)
	if v.worded == nil {
		v.worded = make(map[string]bool)
	}
	if key := fmt.Sprintf("%s: %s: ", harm, place); !v.worded[key+format] {
		v.worded[key+format], v.Findings = true, append(v.Findings, key+fmt.Sprintf(format, args...))
	}
}

func (v *Verdict) excuse(excuse Excuse) { add(&v.Excuses, excuse, 1) }

// Count notes how much of something there was.
func (v *Verdict) Count(what string, n int) { add(&v.Counts, what, n) }

// Add takes in another verdict.
func (v *Verdict) Add(other Verdict) {
	for harm, n := range other.Harms {
		add(&v.Harms, harm, n)
	}
	for excuse, n := range other.Excuses {
		add(&v.Excuses, excuse, n)
	}
	for what, n := range other.Counts {
		v.Count(what, n)
	}
	v.Findings = append(v.Findings, other.Findings...)
}

// What the checks count.
const (
	CountCompared  = "Records compared"
	CountIdentical = "Of those, held to identical offsets"
	CountFollowed  = "Records that a consumer got during the faults"
	CountCleaned   = "Records compacted away"
	CountFiller    = "Tombstones seen that fill a compacted history"
	CountElected   = "Records that an unclean election took from the source"
	CountLeft      = "Records that a disaster left on the source"
	CountExported  = "Stranded records that the mirror gave back"
	CountPoints    = "Recovery points checked"
	CountFigures   = "Positions, ends and lags in time checked"
	CountGroups    = "Positions of a group checked"
	CountAgain     = "Records that a group reads again"
	CountOnce      = "Inputs checked for exactly one output"
)

// Check adds what it finds to v, and returns the records that the failover has left on the source.
func (c *Copy) Check(v *Verdict, now Stamp) (left []Record) {
	m := c.match(v)
	left = m.checkAbsent(now)
	m.checkFollowed()
	m.checkExported()
	m.checkFigures()
	if c.Group != nil {
		m.checkGroup()
	}
	return left
}

// at finds the record at an offset of a log.
func at(log []Record, offset int64) (int, bool) {
	return slices.BinarySearchFunc(log, offset, func(r Record, offset int64) int { return int(r.Offset - offset) })
}

// has reports whether a log has this very record in its place.
func has(log []Record, r Record) bool {
	i, found := at(log, r.Offset)
	return found && log[i].Sum == r.Sum
}
