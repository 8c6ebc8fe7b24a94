package checker

import "slices"

// Commit is one that an application tried to make on the source, after it had written its output.
type Commit struct {
	Offset int64
	// Acked is when it succeeded, or 0.
	Acked Stamp
	// Output is the output's ID.
	Output Stamp
}

// Group is the evidence on one group in one partition.
type Group struct {
	// Initial is where it stood on the source at the start. OnSource and OnDestination are where it stands after the failover. Each is 0 for no commit.
	Initial, OnSource, OnDestination int64
	// Commits is in order, and Outputs has the IDs of the outputs that the destination has.
	Commits []Commit
	Outputs map[Stamp]bool
	// SyncedAt is the time up to which the report says that commits have followed. Ahead and Unsynced say that it names the group as such.
	SyncedAt        Stamp
	Ahead, Unsynced bool
}

// checkGroup goes by the records on either side of the group's position, so it needs no offset map.
func (m *matching) checkGroup() {
	g := m.Group
	read, answered := g.Initial, g.Initial
	for _, commit := range g.Commits {
		if read = max(read, commit.Offset); g.Outputs[commit.Output] {
			answered = max(answered, commit.Offset)
		}
	}
	promised := g.promised(m.Report.Promoted)
	m.v.Count(CountGroups, 1)
	for _, p := range m.pairs {
		if p.source == none || p.destination == none {
			continue
		}
		passed := p.destination < g.OnDestination
		if !passed && p.source < g.OnSource {
			m.v.Count(CountAgain, 1)
		}
		switch {
		case passed && p.source >= read:
			m.v.Harm(Skipped, m.Partition, "the group stands at %d, past %v, and had read the source only up to %d", g.OnDestination, p.Record, read)
		case passed && p.source >= answered && g.Ahead:
			m.v.excuse(NamedAhead)
		case passed && p.source >= answered:
			m.v.Harm(Skipped, m.Partition, "the group stands at %d, past %v, whose output the destination lacks", g.OnDestination, p.Record)
		case !passed && p.source < promised && g.Unsynced && !m.Report.Promoted:
			m.v.excuse(NamedUnsynced)
		case !passed && p.source < promised:
			m.v.Harm(Repeated, m.Partition, "the group stands at %d, before %v, and had committed %d by %v", g.OnDestination, p.Record, promised, g.SyncedAt)
		}
	}
}

// promised gives the source offset below which the report rules out that the group reads anything again.
func (g *Group) promised(promoted bool) int64 {
	if promoted {
		return g.OnSource
	}
	// A later commit can be lower, as after an unclean election.
	lowest := g.OnSource
	for _, commit := range slices.Backward(g.Commits) {
		if lowest = min(lowest, commit.Offset); commit.Acked > 0 && commit.Acked < g.SyncedAt {
			return lowest
		}
	}
	return 0
}

// SetInput is an input partition of the atomic set, with the positions of the group that reads it.
type SetInput struct {
	*Copy
	Group
}

// CheckSet judges an atomic set that a report has called whole. An application has written one output for each input, in
// transactions with its commits. Began is when it started on the source.
func CheckSet(v *Verdict, inputs []SetInput, outputs []*Copy, began Stamp) {
	lacking := make(map[Stamp]int)
	for _, in := range inputs {
		for _, r := range in.Source {
			lacking[r.Ref]++
		}
	}
	begun := make(map[Stamp]*Copy)
	for _, in := range inputs {
		for _, r := range in.Destination {
			lacking[r.Ref]--
			begun[r.Ref] = in.Copy
		}
	}
	for transaction, c := range begun {
		if lacking[transaction] > 0 && transaction > began {
			v.Harm(Torn, c.Topic, "the transaction of %v lacks %d records", transaction, lacking[transaction])
		}
	}
	checkOnce(v, SourceBroken, inputs, outputs, began, func(c *Copy) []Record { return c.Source }, func(g Group) int64 { return g.OnSource })
	v.Count(CountOnce, checkOnce(v, Torn, inputs, outputs, began, func(c *Copy) []Record { return c.Destination }, func(g Group) int64 { return g.OnDestination }))
}

// checkOnce holds one cluster to having one new output for each input that the group has passed since it began, and no other.
func checkOnce(v *Verdict, harm Harm, inputs []SetInput, outputs []*Copy, began Stamp, log func(*Copy) []Record, position func(Group) int64) (passed int) {
	surplus := make(map[Stamp]int)
	for _, in := range inputs {
		for _, r := range log(in.Copy) {
			// The set's offsets are identical, or Check has found that they are not.
			if in.Initial <= r.Offset && r.Offset < position(in.Group) {
				surplus[r.ID]--
				passed++
			}
		}
	}
	for _, out := range outputs {
		for _, r := range log(out) {
			if r.ID > began {
				surplus[r.Ref]++
			}
		}
	}
	for input, n := range surplus {
		if n != 0 {
			v.Harm(harm, inputs[0].Topic, "the input of %v has %+d outputs beyond what the group's position implies", input, n)
		}
	}
	return passed
}
