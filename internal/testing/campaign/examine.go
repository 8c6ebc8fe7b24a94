package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.uber.org/multierr"
	"golang.org/x/sync/errgroup"

	"github.com/clustermirror/clustermirror/internal/testing/campaign/checker"
	"github.com/clustermirror/clustermirror/mirror"
)

// clusterState is what ordinary clients find of an episode on one cluster.
type clusterState struct {
	logs     checker.Logs
	ends     checker.Ends
	topicIDs map[string][16]byte
	// commits has both groups', which share no partition.
	commits checker.Ends
}

func (s *side) state(ctx context.Context, n names) (state clusterState, err error) {
	if state.logs, state.ends, err = s.read(ctx, n); err != nil {
		return state, fmt.Errorf("reading %s: %w", s.name, err)
	}
	err = await(ctx, "the groups on "+s.name, func(ctx context.Context) error {
		now, err := s.layout(ctx)
		state.topicIDs, state.commits = now.topicIDs, make(checker.Ends)
		for _, group := range []string{n.readerGroup(), n.bankGroup()} {
			offsets, fetchErr := kadm.NewClient(s.client).FetchOffsets(kadm.RequireStable(ctx), group)
			offsets.Each(func(o kadm.OffsetResponse) {
				state.commits[checker.Partition{Topic: o.Topic, Number: o.Partition}] = o.At
			})
			err = multierr.Combine(err, fetchErr, offsets.Error())
		}
		return err
	})
	return state, err
}

// account is what the mirror says of itself after a failover.
type account struct {
	status  mirror.Status
	history []mirror.Transition
	// exported has the Sum of each stranded record.
	exported map[uint64]bool
}

func (l *leg) account(ctx context.Context) (a account, err error) {
	err = await(ctx, "the mirror's own account", func(ctx context.Context) (err error) {
		a.exported = make(map[uint64]bool)
		if l.last != nil && !l.last.promoted {
			for record, err := range l.admin.Stranded(ctx, l.mirror()) {
				if err != nil {
					return err
				}
				a.exported[checker.RecordOf(record).Sum] = true
			}
		}
		if a.history, err = l.admin.History(ctx, l.mirror()); err == nil {
			a.status, err = l.admin.Describe(ctx, l.mirror())
		}
		return err
	})
	return a, err
}

// examine reads both clusters into end, and adds the leg's verdict to the campaign's.
func (l *leg) examine(ctx context.Context, end *outcome) error {
	var said account
	var reads errgroup.Group
	reads.Go(func() (err error) { end.source, err = l.source.state(ctx, l.names); return err })
	reads.Go(func() (err error) { end.destination, err = l.destination.state(ctx, l.names); return err })
	reads.Go(func() (err error) { said, err = l.account(ctx); return err })
	if err := reads.Wait(); err != nil {
		return err
	}
	l.log.Printf("%v: both clusters are read; the report has the risks %v, the groups %+v and %v not in step", l, end.report.Risks, end.report.Groups, end.report.UnsyncedGroups)
	var v checker.Verdict
	l.checkCopies(&v, end, said)
	halts := append(l.seen.halts, storedHalts(said.history, l.began)...)
	for _, h := range l.hosts {
		log, err := os.ReadFile(h.logPath)
		if err != nil {
			return err
		}
		halts = append(halts, loggedHalts(log)...)
	}
	judgeHalts(&v, halts, l.causes())
	l.count(&v, end)

	for i, finding := range v.Findings {
		v.Findings[i] = fmt.Sprintf("%v: %s", l, finding)
		l.log.Print("FINDING ", v.Findings[i])
	}
	if len(v.Findings) > 0 {
		l.save(fmt.Sprint("leg-", l.number))
	}
	l.verdict.Add(v)
	l.checked = len(l.injected) - l.unchecked
	l.measure()
	l.log.Printf("TOTALS %s", l.summary())
	return nil
}

func (l *leg) checkCopies(v *checker.Verdict, end *outcome, said account) {
	end.left, end.beyond = make(checker.Logs), make(map[checker.Partition]int64)
	outputs := make(map[checker.Stamp]bool)
	for _, r := range end.destination.logs[checker.Partition{Topic: l.topic(receipts)}] {
		outputs[r.ID] = true
	}
	var inputs []checker.SetInput
	var postingCopies []*checker.Copy
	for _, p := range l.partitions() {
		c, r, group := l.evidence(p, end, said), l.role(p.Topic), l.groupEvidence(p, end, outputs)
		var reported bool
		if c.Report, reported = reportOn(p, end, said.status); !reported {
			v.Harm(checker.FalseFigure, p, "the report or the status leaves it out, or does not have it as STOPPED")
		}
		if c.Rebuilt && l.seen.ordered[p.Topic] != mirror.Rebuild {
			v.Harm(checker.Lost, p, "its topic was made anew, and nobody asked for that")
		}
		switch {
		case r.isRead():
			c.Group = &group
		case r == transfers:
			inputs = append(inputs, checker.SetInput{Copy: c, Group: group})
		case r == postings:
			postingCopies = append(postingCopies, c)
		}
		if r == packed && c.Report.IdenticalFrom >= 0 {
			v.Count(countHorizons, 1)
		}
		end.left[p] = c.Check(v, checker.Now())
		end.beyond[p] = max(c.SourceEnd-c.Report.Position, int64(len(end.left[p])))
	}
	if end.promoted || end.report.Transactions.Whole {
		checker.CheckSet(v, inputs, postingCopies, l.began)
	} else if !end.warns("not whole") {
		v.Harm(checker.FalseFigure, "the atomic set", "it is not whole, and the risks are only %v", end.report.Risks)
	}
	for _, g := range end.report.Groups {
		if again := int64(v.Counts[checker.CountAgain]); g.Group == l.readerGroup() && again > g.AgainAtMost && !end.warns("not in step", g.Group) {
			v.Harm(checker.FalseFigure, g.Group, "it reads %d records again, and the report says at most %d", again, g.AgainAtMost)
		}
	}
}

// warns reports whether the failover was called unsafe for a risk with all of these words. Only that excuses anything, since an operator goes by the verdict.
func (o *outcome) warns(words ...string) bool {
	return !o.report.Safe() && slices.ContainsFunc(o.report.Risks, func(risk mirror.Risk) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(risk.Problem, word) })
	})
}

// evidence also notes whether the partition's offsets may be shifted from now on.
func (l *leg) evidence(p checker.Partition, end *outcome, said account) *checker.Copy {
	r, seen := l.role(p.Topic), l.seen
	c := &checker.Copy{
		Partition: p, Acknowledged: l.load.acknowledged[p], Aborted: l.load.aborted,
		SourceElections: seen.sourceElections[p], DestinationElections: seen.destinationElections[p], SourceMoves: seen.sourceMoves[p],
		Source: end.source.logs[p], Destination: end.destination.logs[p], SourceEnd: end.source.ends[p], Followed: seen.followed[p],
		Rebuilt: seen.rebuiltAt[p.Topic] > 0, Exported: said.exported,
		Samples: slices.DeleteFunc(slices.Clone(seen.samples[p]), func(s checker.Sample) bool { return s.Asked < seen.rebuiltAt[p.Topic] }),
	}
	if r == compacted {
		c.TombstonesKept = tombstonesKept
	}
	forked := len(c.SourceElections) > 0
	if last := l.last; last != nil {
		c.SourceBefore, c.SourceStart, c.DestinationBefore, c.LeftBehind = last.destination.logs[p], last.destination.ends[p], last.source.logs[p], last.left[p]
		forked = forked || last.beyond[p] > last.headroom
	}
	l.shifted[p] = !c.Rebuilt && l.shifted[p] || forked && seen.ordered[p.Topic] == mirror.Append
	c.MayShift = l.shifted[p] || r == packed || r == translated
	return c
}

func (l *leg) groupEvidence(p checker.Partition, end *outcome, outputs map[checker.Stamp]bool) checker.Group {
	g := checker.Group{
		OnSource: end.source.commits[p], OnDestination: end.destination.commits[p], Commits: l.load.commits[p],
		Outputs: outputs, SyncedAt: checker.StampOf(end.report.GroupsSyncedAt),
		Ahead: end.warns("may skip inputs", l.readerGroup()), Unsynced: end.warns("not in step", l.readerGroup()),
	}
	if l.last != nil {
		g.Initial = l.last.destination.commits[p]
	}
	return g
}

func reportOn(p checker.Partition, end *outcome, status mirror.Status) (r checker.Report, found bool) {
	r.Promoted = end.promoted
	r.Cut = !end.promoted && end.report.Transactions.Whole && slices.Contains(end.report.Transactions.Topics, p.Topic)
	for _, topic := range end.report.Topics {
		for _, stopped := range topic.Partitions {
			if topic.Topic == p.Topic && stopped.Partition == p.Number {
				r.Position, r.Estimated, r.KnownLost = stopped.Position, stopped.PositionEstimated, stopped.KnownLost
				r.RecoveryPoint = max(checker.StampOf(topic.RecoveryPoint), checker.StampOf(end.report.RecoveryPoint.At))
				found = topic.State == mirror.Stopped
			}
		}
	}
	i := slices.IndexFunc(status.Partitions, func(s mirror.PartitionStatus) bool { return s.Topic == p.Topic && s.Partition == p.Number })
	if i < 0 {
		return r, false
	}
	r.IdenticalFrom = status.Partitions[i].IdenticalFrom
	for _, stranded := range status.Partitions[i].Stranded {
		r.Stranded = append(r.Stranded, checker.Range(stranded))
	}
	return r, found
}

// causes lists what may have halted a partition in this leg.
func (l *leg) causes() (causes []cause) {
	for _, p := range l.partitions() {
		if l.last != nil && l.last.beyond[p] > 0 {
			causes = append(causes, newCause(countStrandedHalts, p, l.began, l.began, l.seen.samples[p]))
		}
		for _, e := range l.seen.sourceElections[p] {
			causes = append(causes, newCause(countElectionHalts, p, e.Began, e.Ended, l.seen.samples[p]))
		}
	}
	return causes
}

// count notes what the leg has gone through.
func (l *leg) count(v *checker.Verdict, end *outcome) {
	one := map[bool]int{true: 1}
	v.Count(countStops, one[!end.promoted])
	v.Count(countPromotions, one[end.promoted])
	v.Count(countWhole, one[!end.promoted && end.report.Transactions.Whole])
	v.Count(countGroupSafe, one[!end.promoted && !end.warns(l.readerGroup())])
	v.Count(countFailbacks, one[l.last != nil])
	v.Count(countRebuilds, len(l.seen.rebuiltAt))
	for _, policy := range l.seen.ordered {
		v.Count(countAppends, one[policy == mirror.Append])
	}
	v.Count(countTaken, l.seen.takenFromDestination)
	v.Count(countAborted, len(l.load.aborted))
	v.Count(countLeaderOnly, int(l.traffic.leaderOnly.Load()))
	v.Count(countThrottled, l.seen.heldBack[mirror.BySourceQuota]+l.seen.heldBack[mirror.ByDestinationQuota])
}
