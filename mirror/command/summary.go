package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/mirror"
)

// summary is the few lines that say what a failover does to applications. It is all of --status, and the head of a stop's report.
type summary struct {
	Safe  bool          `json:"safe"`
	Risks []mirror.Risk `json:"risks"`
	recoveryFields
	// KnownLost and Undecided count offsets.
	KnownLost    int64            `json:"knownLost"`
	Undecided    int64            `json:"undecided"`
	Transactions jsonTransactions `json:"transactions"`
	Groups       []jsonGroup      `json:"groups"`
	// ProposedHeadroom is null unless this is a dry run, and a host has measured the source's rates.
	ProposedHeadroom *int64 `json:"proposedHeadroom"`

	report mirror.FailoverReport
}

type recoveryFields struct {
	RecoveryPoint *time.Time `json:"recoveryPoint"`
	// RecoveryAgeMs is null unless the host that measured the recovery point is running.
	RecoveryAgeMs *int64 `json:"recoveryAgeMs"`
}

func recoveryFieldsOf(point mirror.RecoveryPoint) recoveryFields {
	return recoveryFields{ifEver(point.At), ifKnown(point.Age.Milliseconds(), point.AgeKnown)}
}

type jsonTransactions struct {
	Topics []string `json:"topics"`
	Whole  bool     `json:"whole"`
	Reason string   `json:"reason"`
}

func jsonTransactionsOf(set mirror.Transactions) jsonTransactions {
	return jsonTransactions{orEmpty(set.Topics), set.Whole, set.Reason}
}

type jsonGroup struct {
	Group        string `json:"group"`
	AgainAtLeast int64  `json:"againAtLeast"`
	AgainAtMost  int64  `json:"againAtMost"`
	Ahead        string `json:"ahead"`
}

func summaryOf(report mirror.FailoverReport) summary {
	s := summary{
		Safe: report.Safe(), Risks: orEmpty(report.Risks), recoveryFields: recoveryFieldsOf(report.RecoveryPoint),
		Transactions: jsonTransactionsOf(report.Transactions), ProposedHeadroom: ifKnown(report.ProposedHeadroom, report.ProposedHeadroom > 0), report: report,
		Groups: mapped(report.Groups, func(g mirror.GroupReport) jsonGroup {
			return jsonGroup{g.Group, g.AgainAtLeast, g.AgainAtMost, g.Ahead}
		}),
	}
	for _, topic := range report.Topics {
		for _, p := range topic.Partitions {
			s.KnownLost, s.Undecided = s.KnownLost+p.KnownLost, s.Undecided+p.Undecided
		}
	}
	return s
}

// summaryLines words the summary. Drained is set if the source is known to have no records beyond the copy.
func (c *command) summaryLines(s summary, drained bool) []string {
	labelled := func(label string, texts ...string) (lines []string) {
		for _, text := range texts {
			lines, label = append(lines, fmt.Sprintf("%-16s%s", label, text)), ""
		}
		return lines
	}
	safety := labelled("SAFE", "Applications find consistent state, and lack only what the source took after the recovery point.")
	if drained {
		safety = labelled("SAFE", "Applications find all that the source had.")
	}
	if !s.Safe {
		safety = labelled("NOT SAFE", mapped(s.Risks, func(risk mirror.Risk) string { return sentence(risk.Problem) })...)
	}
	return slices.Concat(
		safety, labelled("RECOVERY POINT", recoveryText(s.report.RecoveryPoint)), labelled("KNOWN LOST", s.lossText()),
		labelled("READ AGAIN", s.groupTexts(drained)...), labelled("TRANSACTIONS", s.transactionTexts()...), labelled("NEXT", c.nextSteps(s, drained)...),
	)
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

func recoveryText(point mirror.RecoveryPoint) string {
	switch at := point.At.UTC().Format(time.RFC3339); {
	case point.At.IsZero():
		return "None is known."
	case point.AgeKnown:
		return fmt.Sprintf("%s, %v ago.", at, rounded(point.Age))
	default:
		return fmt.Sprintf("%s, about %v ago by this machine's clock.", at, age(point.At))
	}
}

func (s summary) lossText() string {
	var lacking []string
	for _, topic := range s.report.Topics {
		for _, p := range topic.Partitions {
			if p.KnownLost > 0 {
				lacking = append(lacking, partitionName(topic, p))
			}
		}
	}
	text := "No committed record."
	if s.KnownLost > 0 {
		text = fmt.Sprintf("%d committed offsets, in %s.", s.KnownLost, some(lacking))
	}
	if s.Undecided > 0 {
		text += fmt.Sprintf(" %d offsets lie in or behind open transactions.", s.Undecided)
	}
	return text
}

// groupTexts has a line for each of the few groups that read most again, and one for the rest.
func (s summary) groupTexts(drained bool) (texts []string) {
	const shown = 5
	if len(s.Groups) == 0 {
		return []string{"The mirror has synced no consumer group in these topics."}
	}
	// AgainAtMost allows for commits that the mirror never saw, and a safe promotion has seen them all.
	if drained && s.Safe && !slices.ContainsFunc(s.Groups, func(g jsonGroup) bool { return g.AgainAtLeast > 0 }) {
		return []string{"Only what a group had read on the source and not yet committed."}
	}
	again := slices.DeleteFunc(slices.Clone(s.Groups), func(g jsonGroup) bool { return g.AgainAtMost == 0 })
	slices.SortStableFunc(again, func(a, b jsonGroup) int { return cmp.Compare(b.AgainAtMost, a.AgainAtMost) })
	for _, g := range again[:min(shown, len(again))] {
		texts = append(texts, fmt.Sprintf("Group %q reads between %d and %d offsets a second time.", g.Group, g.AgainAtLeast, g.AgainAtMost))
	}
	if len(again) > shown {
		texts = append(texts, fmt.Sprintf("%d more groups: at most %d offsets each. --json lists them.", len(again)-shown, again[shown].AgainAtMost))
	}
	if exact := slices.DeleteFunc(slices.Clone(s.Groups), func(g jsonGroup) bool { return g.AgainAtMost > 0 }); len(exact) > 0 {
		texts = append(texts, fmt.Sprintf("Nothing is read again by %s.", some(mapped(exact, func(g jsonGroup) string { return strconv.Quote(g.Group) }))))
	}
	return texts
}

func (s summary) transactionTexts() (texts []string) {
	set := s.Transactions
	if set.Whole {
		texts = lineAbout(set.Topics, "Whole, with their commits, in %s.")
	} else {
		texts = lineAbout(set.Topics, "NOT WHOLE in %s.")
	}
	var torn []string
	for _, topic := range s.report.Topics {
		if topic.Torn != "" && !slices.Contains(set.Topics, topic.Topic) {
			torn = append(torn, topic.Topic)
		}
	}
	if texts = append(texts, lineAbout(torn, "MAY BE TORN in %s.")...); len(texts) == 0 {
		return []string{"None can be torn."}
	}
	return texts
}

func everyTopicStopped(report mirror.FailoverReport) bool {
	return !slices.ContainsFunc(report.Topics, func(t mirror.TopicReport) bool { return t.State != mirror.Stopped })
}

func repeatsAnEarlierStop(report mirror.FailoverReport) bool {
	return slices.ContainsFunc(report.Warnings, func(warning string) bool { return strings.Contains(warning, "STOPPED already") })
}

// nextSteps gives the remedy for each risk, and then what to do or to run.
func (c *command) nextSteps(s summary, drained bool) []string {
	steps := mapped(s.Risks, func(risk mirror.Risk) string { return sentence(risk.Remedy) })
	looking := c.dryRun || c.action.name == "status"
	switch stopped := everyTopicStopped(s.report); {
	case stopped && (looking || drained && repeatsAnEarlierStop(s.report)):
		// The stop may be long past, and the applications may have moved again since.
		return append(steps, "The topics are STOPPED already, so nothing is copied to this cluster. The lines above are about that stop.",
			"Unless the applications have moved again since, they belong here, and whatever they write to the old source is stranded.",
			"To ask about a copy from this cluster to the other one, give that one as --bootstrap-server.")
	case stopped:
		steps = append(steps, "Start the applications on the destination. Those of Kafka Streams need an empty state.dir.",
			"Keep them from starting on the old source: whatever they write there is stranded.")
		if !drained {
			steps = append(steps, fmt.Sprintf("To fail back once it is up, use --run --mirror %s, with %s.", quoted(c.mirror), c.oppositeFlags()))
		}
		return steps
	case !looking:
		return steps
	case drained:
		return append(steps, "Stop the applications on the source, and run this again without --dry-run.")
	}
	stop := []string{"--stop"}
	if s.report.ProposedHeadroom > 0 {
		stop = append(stop, "--headroom", strconv.FormatInt(s.report.ProposedHeadroom, 10))
	}
	steps = append(steps, "To move with no loss, while the source is up: "+c.onTopics(c.mirror, c.needingSource("--promote")...),
		"To fail over, if the source is lost: "+c.onTopics(c.mirror, stop...))
	if s.report.ProposedHeadroom > 0 && s.report.PeakRate > 0 {
		steps = append(steps, fmt.Sprintf("If producers can still write to the source, add %d to that headroom for each second that they go on.", s.report.PeakRate))
	}
	return steps
}

// status is a dry run of a stop, of which it prints only the summary.
func status(ctx context.Context, c *command) error {
	report, err := withAdmin(ctx, c, defaultTimeout, func(ctx context.Context, admin *mirror.Admin) (mirror.FailoverReport, error) {
		return admin.Stop(ctx, c.mirror, c.topics.options(mirror.DryRun())...)
	})
	if len(report.Topics) == 0 {
		return cmp.Or(err, errors.New("the mirror has no topics, so there is nothing to fail over. A host adds those that topics.include selects, and --start --topics adds others"))
	}
	s := summaryOf(report)
	if err == nil {
		err = s.objection(c.maxLoss)
	}
	if c.json {
		return multierr.Append(err, c.printJSON(struct {
			heading
			summary
		}{c.heading(err), s}))
	}
	return multierr.Append(err, c.printLines(c.summaryLines(s, false)...))
}

// objection says why --status ends with exit status 1, if it does. MaxLoss is 0 for no limit.
func (s summary) objection(maxLoss time.Duration) error {
	switch point := s.report.RecoveryPoint; {
	case !s.Safe:
		return errors.New("a failover now is not safe. --stop works all the same, with the risks that are listed")
	case maxLoss == 0:
		return nil
	case !point.AgeKnown:
		return errors.New("the host that measured the recovery point is not running, so nothing shows that a failover would lose less than --max-loss")
	case point.Age > maxLoss:
		return fmt.Errorf("a failover now could lose the source's last %v, which is more than --max-loss", rounded(point.Age))
	}
	return nil
}
