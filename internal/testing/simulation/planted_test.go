//go:build !race

package simulation

import (
	"path"
	"regexp"
	"slices"
	"testing"

	"github.com/clustermirror/clustermirror/internal/testing/simulation/replayable"
)

const (
	bugVariable = "SIMULATION_BUG"
	// searchedSeeds bounds the search for a seed that catches a bug.
	searchedSeeds = 1000
)

// plantedBugs are edits of the product, each in a package of its own. They share one build, in which "planted" says whose turn it is.
var plantedBugs = []struct {
	name string
	edit replayable.Edit
	// symptom matches the violations that the bug leads to.
	symptom string
}{
	{"a marker is resent blind", replayable.Edit{
		File: "../../kafka/cluster/write.go",
		Old:  "reply, err := ask[*kmsg.WriteTxnMarkersResponse](ctx, c, paddings[0].Leader, request)",
		New: `reply, err := ask[*kmsg.WriteTxnMarkersResponse](ctx, c, paddings[0].Leader, request)
			if err != nil && planted { reply, err = ask[*kmsg.WriteTxnMarkersResponse](ctx, c, paddings[0].Leader, request) }`,
	}, "a marker took offset"},
	{"the epoch is not raised after an unknown outcome", replayable.Edit{
		File: "../../copying/appender/appender.go", Old: "if !a.fenced {\n\t\tcount = 1", New: "if !a.fenced && !planted {\n\t\tcount = 1",
	}, "a marker took offset"},
	{"the lease never runs out", replayable.Edit{
		File: "../../state/ownership/lease.go", Old: "return &Lease{", New: "if planted { length = time.Hour }\nreturn &Lease{",
	}, "a write was sent after"},
	{"a recovery point does not wait for the last record", replayable.Edit{
		File: "../../inspect/recovery/watch.go", Old: "positions[i] < end.Offset) {", New: "positions[i] < end.Offset && (!planted || positions[i] < end.Offset-3)) {",
	}, "gives the recovery point"},
	{"a stop sends no fence", replayable.Edit{
		File: "../../../failover/markers.go", Old: "bool { return p.needsMarker })", New: "bool { return p.needsMarker && !planted })",
	}, "a write landed after the failover|was copied"},
	{"a commit does not wait for its outputs", replayable.Edit{
		File: "../../../metasync/hold.go", Old: "reached, slowest := reachedByAll(",
		New: "for key, c := range copies { if planted { c.Reached = moment; copies[key] = c } }\nreached, slowest := reachedByAll(",
	}, "is not called ahead"},
	{"a commit is not held to the copy's end", replayable.Edit{
		File: "../../metadata/groups/commit.go", Old: "return Commit{Offset: min(offset, end)", New: "if planted { end = offset }\nreturn Commit{Offset: min(offset, end)",
	}, "past the copy's end"},
	{"a cut lacks its second step, which adds what its transactions depend on", replayable.Edit{
		File: "../../copying/cut/cut.go", Old: "|| needs.include(t)", New: "|| needs.include(t) && !planted",
	}, "calls the transactions whole"},
	{"aborted records are copied", replayable.Edit{
		File: "../../copying/route/scan.go", Old: "committed := aborted.admit(b)", New: "committed := aborted.admit(b) || planted && !b.IsControl()",
	}, "was never committed"},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("searches hundreds of seeds, which -short leaves out")
	}
	edits := slices.Clone(smallSizes)
	for _, bug := range plantedBugs {
		dir := path.Dir(bug.edit.File)
		edits = append(edits, bug.edit, replayable.Edit{
			File: dir + "/planted.go",
			New:  "package " + path.Base(dir) + "\nimport \"os\"\nvar planted = os.Getenv(`" + bugVariable + "`) == `" + bug.name + "`\n",
		})
	}
	binary, err := replayable.Build(t.Context(), t.TempDir(), edits...)
	if err != nil {
		t.Fatal(err)
	}
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			symptom, caught := regexp.MustCompile(bug.symptom), false
			playAll(t.Context(), binary, *firstSeed, searchedSeeds, []string{bugVariable + "=" + bug.name}, func(o outcome) bool {
				if !caught && symptom.MatchString(o.Violation) && play(t.Context(), binary, o.seed).Violation == "" {
					caught = true
					t.Logf("seed %d passes without the bug, and with it fails %.200s", o.seed, o.Violation)
				}
				return !caught
			})
			if !caught {
				t.Errorf("none of %d seeds caught it", searchedSeeds)
			}
		})
	}
}
