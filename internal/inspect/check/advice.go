package check

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/multierr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/inspect/status"
	"github.com/clustermirror/clustermirror/internal/metadata/rehearsal"
)

// adviceAspects has the aspect for each kind of sync that gives advice.
var adviceAspects = map[lifecycle.SyncKind]Aspect{
	lifecycle.SyncQuotas: AspectQuota, lifecycle.SyncGroupConfigs: AspectConfig, lifecycle.SyncSchemas: AspectSchemas,
}

// adviceShown bounds the warnings, and the problems, that one kind of sync adds.
const adviceShown = 20

// takeAdvice rehearses the syncs whose work is not by topic.
func (c *check) takeAdvice(ctx context.Context) {
	for _, kind := range slices.Sorted(maps.Keys(c.Advisers)) {
		c.find(adviceFindings(kind, c.Advisers[kind].Advise(ctx, c.stage()))...)
	}
}

func adviceFindings(kind lifecycle.SyncKind, advice rehearsal.Advice) (findings []Finding) {
	aspect, errs := cmp.Or(adviceAspects[kind], AspectConfig), multierr.Errors(advice.Err)
	for _, err := range errs[:min(len(errs), adviceShown)] {
		if right, lacks := errors.AsType[rehearsal.MissingRight](err); lacks {
			findings = append(findings, rightFinding(right))
		} else if errors.Is(err, kerr.UnsupportedVersion) {
			findings = append(findings, problem(AspectAPI, "%s", status.Clip(err.Error())))
		} else {
			findings = append(findings, problem(aspect, "the sync of %s would fail: %s", kind, status.Clip(err.Error())))
		}
	}
	if more := len(errs) - adviceShown; more > 0 {
		findings = append(findings, problem(aspect, "the sync of %s would meet %s", kind, plural(more, "more failure")))
	}
	for _, right := range advice.Optional {
		findings = append(findings, rightFinding(right).problemIf(false))
	}
	for _, skipped := range advice.Skipped[:min(len(advice.Skipped), adviceShown)] {
		findings = append(findings, warning(aspect, "%s will not follow: %s", skipped.Subject, status.Clip(skipped.Reason)))
	}
	if more := len(advice.Skipped) - adviceShown; more > 0 {
		findings = append(findings, warning(aspect, "the sync of %s would skip %d more", kind, more))
	}
	return findings
}

func rightFinding(right rehearsal.MissingRight) Finding {
	if right.Group != "" {
		return missing(right.Side, groupResource, right.Group, right.Purpose, right.Operation)
	}
	return missing(right.Side, clusterResource, clusterName, right.Purpose, right.Operation)
}
