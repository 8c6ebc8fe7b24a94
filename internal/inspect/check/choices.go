package check

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/copying/route"
	"github.com/clustermirror/clustermirror/internal/plumbing/lists"
)

// mode is how a partition's history will be copied, unless its topic is translated.
type mode int

const (
	padded mode = iota
	tombstoned
	packed
)

// recentHistory is what the proposed start.position keeps of a history that is much longer.
const recentHistory = 24 * time.Hour

// choices gives other ways to copy the topics whose default would be slow or costly, the one that gives up least first. It does no I/O.
// The patterns are the mirror's present ones, which a new line must keep.
func choices(topics []*Topic, packedPatterns, translatedPatterns []string) []Choice {
	costly := lists.Filter(topics, (*Topic).costly)
	unstarted := lists.Filter(costly, func(t *Topic) bool { return t.Plan == PlanCopy })
	onSource := func(keys []string) []string {
		return lists.Map(lists.Filter(costly, func(t *Topic) bool { return slices.Contains(keys, t.Topic) }), (*Topic).SourceTopic)
	}
	pack := choose(unstarted, func(o forecast) forecast {
		o.mode = packed
		return o
	})
	pack.Line = "topics.packed=" + patternsFor(packedPatterns, onSource(pack.Topics))
	pack.GivesUp = "identical offsets in the history that the source has now; groups are translated, and later records keep their offsets"

	position, age := "latest", time.Duration(0)
	if slices.ContainsFunc(unstarted, func(t *Topic) bool { return t.history() > 2*recentHistory }) {
		position, age = "24h", recentHistory
	}
	recent := choose(lists.Filter(unstarted, func(t *Topic) bool { return !t.compacted }), func(o forecast) forecast { return o.keeping(age) })
	recent.Line = "start.position=" + position
	recent.GivesUp = "the older records of every topic that is not compacted and has not been copied yet"

	translate := Choice{Topics: lists.Map(costly, func(t *Topic) string { return t.Topic })}
	translate.Line = "topics.translated=" + patternsFor(translatedPatterns, onSource(translate.Topics))
	translate.GivesUp = "identical offsets for good; groups are translated, and offsets that are kept elsewhere need --translate"
	return lists.Filter([]Choice{pack, recent, translate}, func(c Choice) bool { return len(c.Topics) > 0 })
}

// costly reports whether the topic's default is slow, takes much disk, is over the budget or cannot keep up.
func (t *Topic) costly() bool {
	if t.Cost == nil || t.Translated {
		return false
	}
	live, _ := fastestRates(t.forecasts)
	return t.Cost.large() || live > gapsPerSecond || errors.Is(t.refusal, lifecycle.ErrPaddingBudget)
}

func (t *Topic) history() (longest time.Duration) {
	for _, o := range t.forecasts {
		longest = max(longest, o.gaps.Newest.Sub(o.gaps.Oldest))
	}
	return longest
}

// choose prices a change to each partition's forecast. It leaves out the topics for which that would not halve the time or the disk that stays.
func choose(topics []*Topic, change func(forecast) forecast) (choice Choice) {
	for _, t := range topics {
		if cost := costOf(lists.Map(t.forecasts, change)); 2*cost.Time < t.Cost.Time || 2*cost.Kept < t.Cost.Kept {
			choice.Topics, choice.Cost = append(choice.Topics, t.Topic), choice.Cost.plus(cost)
		}
	}
	return choice
}

// keeping gives the forecast for only the latest part of the history. It takes the records to be spread evenly over time.
func (o forecast) keeping(age time.Duration) forecast {
	share := 0.0
	if history := o.gaps.Newest.Sub(o.gaps.Oldest); age > 0 {
		share = min(1, float64(age)/float64(max(history, 1)))
	}
	part := func(count int64) int64 { return int64(float64(count) * share) }
	o.leadIn = route.Span{Kind: route.Trimmed, To: o.ahead.To - part(o.ahead.Len())}
	o.gaps.Holes, o.gaps.Transactional, o.gaps.Gaps = part(o.gaps.Holes), part(o.gaps.Transactional), part(o.gaps.Gaps)
	return o
}

// patternsFor spells a list of expressions and of names for a properties file, where a backslash is written twice.
func patternsFor(expressions, names []string) string {
	return strings.ReplaceAll(strings.Join(slices.Concat(expressions, lists.Map(names, literal)), ","), `\`, `\\`)
}

var special = regexp.MustCompile(`[^\w-]`)

// literal gives an expression for just one name. A dot goes in brackets, which is easier to read, and a group's name can have anything else.
func literal(name string) string {
	return special.ReplaceAllStringFunc(name, func(char string) string {
		if char == "." {
			return "[.]"
		}
		return fmt.Sprintf(`\x{%x}`, []rune(char)[0])
	})
}
