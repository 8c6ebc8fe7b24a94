package failure

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/batch"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

// everyFailure gives the forms that each constructor can return.
func everyFailure() map[string][]*lifecycle.Failure {
	tp, offsets, why, id := Whole("t"), lifecycle.Range{From: 1, To: 2}, errors.New("why"), cluster.TopicID{}
	return map[string][]*lifecycle.Failure{
		"ForeignWrite":     {ForeignWrite(tp, offsets)},
		"Diverged":         {Diverged(tp, 1, "what")},
		"Restamped":        {Restamped(tp, 1)},
		"NeedsBuiltInPool": {NeedsBuiltInPool(tp, "why")},
		"PoolRefused":      {PoolRefused(tp, 1, why)},
		"Truncated":        {Truncated(tp, offsets, 2)},
		"Stranded":         {Stranded(tp, offsets, 1, offsets, true), Stranded(tp, offsets, 0, offsets, false)},
		"MissedTombstones": {MissedTombstones(tp, 1, time.Hour, time.Minute)},
		"Recreated":        {Recreated(tp, cluster.Source, id, id), Recreated(tp, cluster.Destination, id, id)},
		"Deleted":          {Deleted(tp, cluster.Source), Deleted(tp, cluster.Destination)},
		"ClusterChanged":   {ClusterChanged(tp, cluster.Source, "a", "b")},
		"Corrupt":          {Corrupt(tp, 1, batch.ErrCorrupt), Corrupt(tp, 1, batch.ErrTooLarge), Corrupt(tp, 1, cluster.ErrReplyTooLarge)},
		"TooLarge":         {TooLarge(tp, 1, 2, 3, why)},
		"RecordRefused":    {RecordRefused(tp, 1, why)},
		"MarkersRefused":   {MarkersRefused(tp, 1, why), MarkersRefused(tp, 1, kerr.UnsupportedVersion)},
		"RequestTooLarge":  {RequestTooLarge(tp, 1, 2, why)},
		"NullKey":          {NullKey(tp, 1, why)},
		"NotOffered":       {NotOffered(tp, 1, why), NotOffered(tp, 1, cluster.Unoffered(kmsg.DeleteRecords))},
		"WouldRestamp":     {WouldRestamp("t", why)},
		"NotCreated": {
			NotCreated("t", 1, kerr.TopicAuthorizationFailed), NotCreated("t", 1, kerr.InvalidReplicationFactor),
			NotCreated("t", 1, kerr.InvalidTopicException), NotCreated("t", 1, kerr.PolicyViolation), NotCreated("t", 1, kerr.UnsupportedVersion),
		},
		"Unauthorized": {Unauthorized(tp, 1, why)},
		"OverBudget":   {OverBudget(tp, 1, "what", 2, 1)},
		"NotCleaned":   {NotCleaned(tp, 1, "what", time.Minute)},
		"Unreadable":   {Unreadable(tp, why)},
		"Occupied":     {Occupied("t", "with records")},
		"Unnamed":      {Unnamed("t", "why")},
		"SeemsToLoop":  {SeemsToLoop("t", "a.")},
		"MaskFailed":   {MaskFailed(tp, 1, "panicked")},
		"OtherMask":    {OtherMask(tp, "", "1"), OtherMask(tp, "1", ""), OtherMask(tp, "1", "2")},
		"MaskedCopy":   {MaskedCopy("t")},
		"Claimed":      {Claimed("t", "other")},
		"Loop":         {Loop("t", "other", "b")},
	}
}

// A flag such as --delete, which keeps the topics, does not count.
var destroys = regexp.MustCompile(`(^|[^-])\b(delete|remove|drop|truncate|trim|rebuild|purge)\b|cleanup\.policy|retention\.`)

func TestNoRemedyAdvisesDestroyingDataUnconditionally(t *testing.T) {
	// Only for these is it a fact that the destination's topic cannot stay as it is and be an identical copy.
	mayOffer := map[lifecycle.Cause]bool{
		lifecycle.ErrForeignWrite: true, lifecycle.ErrDiverged: true, lifecycle.ErrTopicRecreated: true, lifecycle.ErrTopicConflict: true,
		lifecycle.ErrMask: true,
	}
	for name, forms := range everyFailure() {
		for _, f := range forms {
			switch at := destroys.FindStringIndex(f.Remedy); {
			case f.Detail == "" || f.Remedy == "":
				t.Errorf("%s lacks a detail or a remedy: %v", name, f)
			case at == nil:
			case !mayOffer[f.Cause] || strings.Contains(f.Remedy, "delete the source"):
				t.Errorf("%s advises destroying data: %s", name, f.Remedy)
			case at[0] == 0 || !strings.Contains(f.Remedy, "only if"):
				t.Errorf("%s must name a way that keeps the data first, and say when the other is safe: %s", name, f.Remedy)
			}
		}
	}
}

func TestEveryConstructorsRemedyIsChecked(t *testing.T) {
	checked := everyFailure()
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			f, ok := declaration.(*ast.FuncDecl)
			if ok && f.Name.IsExported() && f.Type.Results != nil && types.ExprString(f.Type.Results.List[0].Type) == "*lifecycle.Failure" && checked[f.Name.Name] == nil {
				t.Errorf("add %s to everyFailure", f.Name.Name)
			}
		}
	}
}

func TestOnlyAMissingDeleteRecordsIsMendedByTranslating(t *testing.T) {
	for key, want := range map[kmsg.Key]bool{kmsg.DeleteRecords: true, kmsg.DescribeProducers: false} {
		why := fmt.Errorf("aligning: %w", cluster.Unoffered(key))
		if got := NotOffered(Whole("t"), 1, why); strings.Contains(got.Remedy, "topics.translated") != want || !strings.Contains(got.Detail, key.Name()) {
			t.Errorf("without %s: %v", key.Name(), got)
		}
	}
}
