package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
	"github.com/clustermirror/clustermirror/internal/metadata/topicconfig"
)

// Result is what a check has found. Package mirror copies it into mirror.Preflight, and documents each exported field and constant.
type Result struct {
	Findings     []Finding
	Topics       []*Topic
	Choices      []Choice
	Applications []Application
	AtomicLines  []string
}

// Choice becomes a mirror.Choice.
type Choice struct {
	Line    string
	Topics  []string
	Cost    Cost
	GivesUp string
}

// Topic is the part of a [Result] for one topic. Its unexported fields pass facts from one step of the check to the next.
type Topic struct {
	Topic      string
	Partitions int32
	Plan       Plan
	Translated bool
	ReadOnly   status.Protection
	Cost       *Cost
	Stranded   map[int32]lifecycle.Range
	Findings   []Finding

	names     cluster.Names
	forecasts []forecast
	// refusal is why the topic would not be made ready for copying.
	refusal error
	// refusedRead is set if one of the clusters would not let the topic's logs be read.
	refusedRead error
	// grows means that the destination's topic needs more partitions, and compacted that the source compacts the topic.
	grows, compacted bool
	// maxBatchBytes is the destination's limit, or 0 if it is unknown.
	maxBatchBytes int
	// config is the config that the destination's topic will have, or nil if that cannot be known.
	config topicconfig.Config
}

// Cost becomes a mirror.Cost.
type Cost struct {
	Filler, Markers, Bytes int64
	Time                   time.Duration
	Tombstones, Kept       int64
}

// Finding becomes a mirror.Finding.
type Finding struct {
	Aspect  Aspect
	Problem bool
	Message string
	Right   *Right
}

// Right becomes a mirror.Right.
type Right struct {
	Cluster, Resource, Name string
	Operations              []string
}

type (
	// Plan becomes a mirror.Plan.
	Plan string
	// Aspect becomes a mirror.Aspect.
	Aspect string
)

// The values of mirror.Plan and mirror.Aspect.
const (
	PlanCopy     Plan = "copy"
	PlanContinue Plan = "continue"
	PlanFailback Plan = "failback"
	PlanRestart  Plan = "restart"

	AspectReach        Aspect = "reach"
	AspectSelection    Aspect = "selection"
	AspectRights       Aspect = "rights"
	AspectClash        Aspect = "clash"
	AspectConfig       Aspect = "config"
	AspectReadOnly     Aspect = "read-only"
	AspectPadding      Aspect = "padding"
	AspectDivergence   Aspect = "divergence"
	AspectAPI          Aspect = "api"
	AspectQuota        Aspect = "quota"
	AspectTransactions Aspect = "transactions"
	AspectCredentials  Aspect = "credentials"
	AspectSchemas      Aspect = "schemas"
	AspectUnchecked    Aspect = "unchecked"
)

func (r *Result) find(findings ...Finding) { r.Findings = append(r.Findings, findings...) }

func (t *Topic) find(findings ...Finding) { t.Findings = append(t.Findings, findings...) }

func hasProblem(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Problem })
}

func problem(aspect Aspect, format string, args ...any) Finding {
	return Finding{Aspect: aspect, Problem: true, Message: fmt.Sprintf(format, args...)}
}

func warning(aspect Aspect, format string, args ...any) Finding {
	return Finding{Aspect: aspect, Message: fmt.Sprintf(format, args...)}
}

func unchecked(what string, err error) Finding {
	return problem(AspectUnchecked, "%s could not be checked: %s", what, status.Clip(err.Error()))
}

// problemIf makes a finding a problem if the condition holds, and a warning otherwise.
func (f Finding) problemIf(condition bool) Finding {
	f.Problem = condition
	return f
}

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
