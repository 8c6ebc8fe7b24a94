package status

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/clustermirror/clustermirror/coordinator/lifecycle"
	"github.com/clustermirror/clustermirror/internal/kafka/cluster"
)

func TestARecheckWaitsUntilTheLogOrTheHostAgrees(t *testing.T) {
	tp := lifecycle.TopicPartition{Topic: "t"}
	reporting := func(state lifecycle.State, end int64) []Partition {
		return []Partition{{Progress: lifecycle.Progress{TopicPartition: tp, State: state, Destination: lifecycle.Reading{Offset: end}}}}
	}
	for name, test := range map[string]struct {
		ends  cluster.Offsets
		later []Partition
		waits bool
	}{
		"the same end":           {cluster.Offsets{tp: {Offset: 5}}, reporting(lifecycle.Mirroring, 5), false},
		"a foreign write":        {cluster.Offsets{tp: {Offset: 6}}, reporting(lifecycle.Mirroring, 5), true},
		"a lost tail":            {cluster.Offsets{tp: {Offset: 4}}, reporting(lifecycle.Mirroring, 5), true},
		"an error":               {cluster.Offsets{tp: {Offset: 5, Err: kerr.LeaderNotAvailable}}, reporting(lifecycle.Mirroring, 5), true},
		"no such log":            {nil, reporting(lifecycle.Mirroring, 5), true},
		"the host's writes":      {cluster.Offsets{tp: {Offset: 9}}, reporting(lifecycle.Mirroring, 7), false},
		"a stop in the meantime": {cluster.Offsets{tp: {Offset: 9}}, reporting(lifecycle.Stopped, 5), false},
	} {
		var recheck Recheck
		recheck.Topics(reporting(lifecycle.Mirroring, 5))
		err := recheck.Compare(test.ends)
		if waits := len(recheck.Topics(test.later)) > 0; waits != test.waits || waits && err == nil {
			t.Errorf("%s: waits %t, with %v", name, waits, err)
		}
	}
}
