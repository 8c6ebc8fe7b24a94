//go:build !race

package simulation

import (
	"fmt"

	"github.com/clustermirror/clustermirror/internal/testing/simulation/replayable"
)

// smallSizes are laid over the product's, so that logs of a few hundred records have checkpoints, pages and several strides of filler.
var smallSizes = []replayable.Edit{
	{File: "../../state/offsetmap/pages.go", Old: "CheckpointRecords = 1000", New: fmt.Sprint("CheckpointRecords = ", checkpointRecords)},
	{File: "../../state/offsetmap/pages.go", Old: "exactSegments = 256", New: "exactSegments = 6"},
	{File: "../../state/offsetmap/pages.go", Old: "pageSegments = 128", New: "pageSegments = 3"},
	{File: "../../copying/appender/checkpoints.go", Old: "MaxUnstoredRecords = 10_000", New: fmt.Sprint("MaxUnstoredRecords = ", unstoredRecords)},
	{File: "../../copying/appender/checkpoints.go", Old: "burstTime = 100_000", New: fmt.Sprint("burstTime = ", burstRecords)},
	{File: "../../copying/appender/checkpoints.go", Old: "= 20, 32 << 10", New: "= 20, 2 << 10"},
	{File: "../../copying/appender/pipeline.go", Old: "pipelineAfter = 8", New: "pipelineAfter = 1"},
	{File: "../../copying/pacing/merging.go", Old: "= 512 << 10, 128 << 10", New: "= 100, 1024"},
	{File: "../../copying/route/merge.go", Old: "LeastRunBytes = 32 << 10", New: "LeastRunBytes = 200"},
	{File: "../../copying/align/refine.go", Old: "windowRecords = 50_000", New: "windowRecords = 100"},
	{File: "../../copying/route/tombstones.go", Old: "batchTombstones = 100_000", New: "batchTombstones = 30"},
	{File: "../../state/ledger/partition_tombstones.go", Old: "progressInterval = 10_000_000", New: "progressInterval = 25"},
	{File: "../../inspect/sample/history.go", Old: "TombstoneStride = 250_000_000", New: "TombstoneStride = 80"},
	{File: "../../copying/partition/cleaning.go", Old: "rollAgainAfter = 3 * time.Minute", New: "rollAgainAfter = 5 * time.Second"},
	{File: "../../../metasync/cleaning.go", Old: "= time.Minute, 3 * time.Minute, 48 * time.Minute", New: "= 10 * time.Second, 20 * time.Second, 20 * time.Second"},
	{File: "../../../coordinator/topic_purge.go", Old: "keptDeletions = 256", New: "keptDeletions = 1"},
	{File: "../../inspect/sample/history.go", Old: "fewGaps = 1000", New: "fewGaps = 25"},
}
